//! What a partition remembers of idempotent producers (KIP-98), and its `.snapshot` files.
//!
//! A producer is remembered until it expires, whatever happens to its records (KIP-360). Memory
//! holds its last five batches, as many as a client may have in flight. A snapshot holds only one.
//! A producer with an open transaction does not expire.

mod transactions;

use std::collections::{BTreeMap, BTreeSet};

use bytes::{Buf, BufMut};
use klamm_hooks::mutant;
use klamm_protocol::batch::{BatchHeader, EndMarker, add_to_sequence};
use klamm_protocol::messages::ProducerState;
use klamm_protocol::{ErrorCode, Offset, ProducerEpoch, ProducerId};
use transactions::Expected;

use crate::segment::AbortedTransaction;
use crate::{Appended, Error, Result};

pub(crate) const REMEMBERED_BATCHES: usize = 5;

const SNAPSHOT_VERSION: i16 = 1;
const SNAPSHOT_CHECKSUMMED_FROM: usize = 6;
const SNAPSHOT_ENTRY_BYTES: usize = 46;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Batch {
    last_sequence: i32,
    last_offset: Offset,
    offset_delta: i32,
    timestamp: i64,
}

impl Batch {
    fn of(header: &BatchHeader) -> Self {
        Self {
            last_sequence: header.last_sequence(),
            last_offset: header.last_offset(),
            offset_delta: header.last_offset_delta,
            timestamp: header.max_timestamp,
        }
    }

    fn base_offset(&self) -> Offset {
        self.last_offset - i64::from(self.offset_delta)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Producer {
    epoch: ProducerEpoch,
    /// Of this epoch, oldest first.
    batches: Vec<Batch>,
    /// Whether the log may hold batches that belong in `batches` and that a snapshot left out.
    abridged: bool,
    timestamp: i64,
    coordinator_epoch: i32,
    open_transaction: Option<Offset>,
    /// The offset after its last marker since the log was opened, or any later one.
    closed_since: Offset,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    New,
    Retry(Appended),
    /// It may be a retry of a batch that lies before this offset. See [`Producers::recall`].
    Unsure(Offset),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Producers {
    known: BTreeMap<ProducerId, Producer>,
    /// Where the open transactions began.
    open: BTreeSet<Offset>,
    /// The first offsets and markers of ended transactions, for as long as a marker may be uncommitted.
    ending: BTreeMap<Offset, Offset>,
    /// No producer that has expired had a marker at this offset or later.
    expired_closed_since: Offset,
    /// Unknown producers whose first batch is being verified.
    expected: BTreeMap<ProducerId, Expected>,
}

impl Producers {
    pub fn judge(&self, header: &BatchHeader, may_have_overtaken: bool) -> Result<Verdict> {
        if !header.has_producer_id() {
            return Ok(Verdict::New);
        }
        let (id, epoch, sequence) = (header.producer_id, header.producer_epoch, header.base_sequence);
        let expected = match self.known.get(&id) {
            None if mutant!("first-sequence-unchecked") => sequence,
            // Not even at 0, which also follows the highest sequence.
            None if may_have_overtaken => {
                let message = format!("The batch of producer {id} before sequence {sequence} is missing.");
                return Err(Error::refused(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER, message));
            }
            // Its state may have expired, unless there has never been any (KAFKA-15591).
            None if header.base_offset > Offset(0) => {
                let expected = self.expected.get(&id).filter(|expected| expected.epoch == epoch);
                expected.map_or(sequence, |expected| expected.sequence.min(sequence))
            }
            None => 0,
            Some(known) if epoch < known.epoch => return Err(known.fences(id, epoch)),
            Some(known) if known.open_transaction.is_some() && !header.is_transactional() => {
                let message =
                    format!("Producer {id} has a transaction open, and the batch is no part of it.");
                return Err(Error::refused(ErrorCode::INVALID_TXN_STATE, message));
            }
            Some(known) if epoch > known.epoch => 0,
            Some(known) => {
                if let Some(original) = known.original_of(header) {
                    return Ok(Verdict::Retry(original));
                }
                let next = known.batches.last().map_or(0, |last| add_to_sequence(last.last_sequence, 1));
                match known.batches.first() {
                    Some(oldest) if known.abridged && sequence != next => {
                        return Ok(Verdict::Unsure(oldest.base_offset()));
                    }
                    _ => next,
                }
            }
        };
        if sequence != expected {
            let message =
                format!("Producer {id} at epoch {epoch} sent sequence {sequence}, but {expected} is next.");
            return Err(Error::refused(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER, message));
        }
        Ok(Verdict::New)
    }

    /// To forget a producer for a new one would let its retries be stored twice, so the new one is refused.
    pub fn check_room(&self, header: &BatchHeader, limit: usize) -> Result<()> {
        if self.known.len() < limit
            || !header.has_producer_id()
            || self.known.contains_key(&header.producer_id)
        {
            return Ok(());
        }
        let message = format!(
            "The partition has as many producers as klamm.max.producers.per.partition={limit} allows. \
             It forgets one after producer.id.expiration.ms."
        );
        Err(Error::refused(ErrorCode::POLICY_VIOLATION, message))
    }

    /// Takes note of a batch that is in the log, and of the marker in it. Gives the transaction that this aborts.
    pub fn apply(&mut self, header: &BatchHeader, marker: Option<EndMarker>) -> Option<AbortedTransaction> {
        if !header.has_producer_id() {
            return None;
        }
        self.expected.remove(&header.producer_id);
        let producer = self.known.entry(header.producer_id).or_insert_with(|| Producer {
            epoch: header.producer_epoch,
            batches: Vec::with_capacity(REMEMBERED_BATCHES),
            abridged: false,
            timestamp: header.max_timestamp,
            coordinator_epoch: -1,
            open_transaction: None,
            closed_since: self.expired_closed_since,
        });
        if producer.epoch != header.producer_epoch {
            producer.epoch = header.producer_epoch;
            producer.batches.clear();
            producer.abridged = false;
        }
        producer.timestamp = header.max_timestamp;
        if header.is_control() {
            // A cleaner may have left only the header, for its epoch.
            return self.end_transaction(header, marker?);
        }
        if header.is_transactional() && producer.open_transaction.is_none() {
            producer.open_transaction = Some(header.base_offset);
            self.open.insert(header.base_offset);
        }
        if producer.batches.len() == REMEMBERED_BATCHES {
            producer.batches.remove(0);
        }
        producer.batches.push(Batch::of(header));
        producer.abridged &= producer.batches.len() < REMEMBERED_BATCHES;
        None
    }

    /// Completes a producer's history with the batches that came before it, oldest first.
    pub fn recall(&mut self, id: ProducerId, earlier: &[BatchHeader]) {
        let Some(producer) = self.known.get_mut(&id) else { return };
        let room = REMEMBERED_BATCHES - producer.batches.len();
        producer.batches.splice(..0, earlier[earlier.len().saturating_sub(room)..].iter().map(Batch::of));
        producer.abridged = false;
    }

    pub fn expire(&mut self, now_ms: i64, expiration_ms: i64) {
        let is_old = |timestamp| now_ms.saturating_sub(timestamp) >= expiration_ms;
        let is_over =
            |_: &_, known: &mut Producer| known.open_transaction.is_none() && is_old(known.timestamp);
        for (_, expired) in self.known.extract_if(.., is_over) {
            self.expired_closed_since = self.expired_closed_since.max(expired.closed_since);
        }
        self.expected.retain(|_, expected| !is_old(expected.since_ms));
    }

    /// Takes from a later snapshot the producers that have written nothing since `offset`.
    pub fn adopt_idle(&mut self, later: Self, offset: Offset) {
        let is_idle = |producer: &Producer| producer.batches.iter().all(|batch| batch.last_offset < offset);
        let mut known = std::mem::take(&mut self.known);
        known.extend(later.known.into_iter().filter(|(_, producer)| is_idle(producer)));
        *self = Self::of(known);
    }

    fn of(known: BTreeMap<ProducerId, Producer>) -> Self {
        let open = known.values().filter_map(|producer| producer.open_transaction).collect();
        Self { known, open, ..Self::default() }
    }

    /// Each producer's epoch, and where its last batch of records in that epoch ends.
    pub fn last_batches(&self) -> BTreeMap<ProducerId, (ProducerEpoch, Option<Offset>)> {
        let last = |producer: &Producer| producer.batches.last().map(|batch| batch.last_offset);
        self.known.iter().map(|(&id, producer)| (id, (producer.epoch, last(producer)))).collect()
    }

    pub fn describe(&self) -> Vec<ProducerState> {
        let describe = |(&producer_id, producer): (_, &Producer)| ProducerState {
            producer_id,
            producer_epoch: producer.epoch.0.into(),
            last_sequence: producer.batches.last().map_or(-1, |batch| batch.last_sequence),
            last_timestamp: producer.timestamp,
            coordinator_epoch: producer.coordinator_epoch,
            current_txn_start_offset: producer.open_transaction.unwrap_or(Offset::NONE),
        };
        self.known.iter().map(describe).collect()
    }

    pub fn to_snapshot(&self) -> Vec<u8> {
        const NO_BATCH: Batch =
            Batch { last_sequence: -1, last_offset: Offset::NONE, offset_delta: 0, timestamp: -1 };
        let mut bytes =
            Vec::with_capacity(SNAPSHOT_CHECKSUMMED_FROM + 4 + self.known.len() * SNAPSHOT_ENTRY_BYTES);
        bytes.put_i16(SNAPSHOT_VERSION);
        bytes.put_u32(0);
        bytes.put_i32(self.known.len().try_into().expect("memory runs out first"));
        for (id, producer) in &self.known {
            let last = producer.batches.last().unwrap_or(&NO_BATCH);
            bytes.put_i64(id.0);
            bytes.put_i16(producer.epoch.0);
            bytes.put_i32(last.last_sequence);
            bytes.put_i64(last.last_offset.0);
            bytes.put_i32(last.offset_delta);
            bytes.put_i64(producer.timestamp);
            bytes.put_i32(producer.coordinator_epoch);
            bytes.put_i64(producer.open_transaction.unwrap_or(Offset::NONE).0);
        }
        let (head, checksummed) = bytes.split_at_mut(SNAPSHOT_CHECKSUMMED_FROM);
        head[size_of::<i16>()..].copy_from_slice(&crc32c::crc32c(checksummed).to_be_bytes());
        bytes
    }

    pub fn from_snapshot(mut bytes: &[u8]) -> Option<Self> {
        let (version, checksum) = (bytes.try_get_i16().ok()?, bytes.try_get_u32().ok()?);
        if version != SNAPSHOT_VERSION || checksum != crc32c::crc32c(bytes) {
            return None;
        }
        let count = usize::try_from(bytes.try_get_i32().ok()?).ok()?;
        let (entries, []) = bytes.as_chunks::<SNAPSHOT_ENTRY_BYTES>() else { return None };
        (entries.len() == count)
            .then(|| Self::of(entries.iter().map(|entry| Producer::decode(entry)).collect()))
    }
}

impl Producer {
    fn fences(&self, id: ProducerId, stale: ProducerEpoch) -> Error {
        let message = format!("Producer {id} has moved on from epoch {stale} to {}.", self.epoch);
        Error::refused(ErrorCode::INVALID_PRODUCER_EPOCH, message)
    }

    fn original_of(&self, retry: &BatchHeader) -> Option<Appended> {
        let identity = (retry.last_sequence(), retry.last_offset_delta);
        let depth = if mutant!("only-last-batch-remembered") { 1 } else { REMEMBERED_BATCHES };
        let mut recent = self.batches.iter().rev().take(depth);
        let batch = recent.find(|batch| (batch.last_sequence, batch.offset_delta) == identity)?;
        Some(Appended {
            base_offset: batch.base_offset(),
            last_offset: batch.last_offset,
            max_timestamp: batch.timestamp,
            duplicate: true,
        })
    }

    fn decode(mut entry: &[u8]) -> (ProducerId, Self) {
        let (id, epoch) = (ProducerId(entry.get_i64()), ProducerEpoch(entry.get_i16()));
        let batch = Batch {
            last_sequence: entry.get_i32(),
            last_offset: Offset(entry.get_i64()),
            offset_delta: entry.get_i32(),
            timestamp: entry.get_i64(),
        };
        let producer = Self {
            epoch,
            batches: batch.last_offset.known().map(|_| batch).into_iter().collect(),
            abridged: true,
            timestamp: batch.timestamp,
            coordinator_epoch: entry.get_i32(),
            open_transaction: Offset(entry.get_i64()).known(),
            closed_since: Offset(0),
        };
        (id, producer)
    }
}
