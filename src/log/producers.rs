//! What a partition remembers of idempotent producers (KIP-98), and its `.snapshot` files.
//!
//! A producer is remembered until it expires, whatever happens to its records (KIP-360). Memory
//! holds its last five batches, as many as a client may have in flight. A snapshot holds only one.

use std::collections::BTreeMap;

use bytes::{Buf, BufMut};
use klamm_hooks::mutant;
use klamm_protocol::batch::{BatchHeader, add_to_sequence};
use klamm_protocol::{ErrorCode, Offset, ProducerEpoch, ProducerId};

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
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    New,
    Retry(Appended),
    /// It may be a retry of a batch that lies before this offset. See [`Producers::recall`].
    Unsure(Offset),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Producers(BTreeMap<ProducerId, Producer>);

impl Producers {
    pub fn judge(&self, header: &BatchHeader, log_end: Offset) -> Result<Verdict> {
        if !header.has_producer_id() {
            return Ok(Verdict::New);
        }
        let (id, epoch, sequence) = (header.producer_id, header.producer_epoch, header.base_sequence);
        let expected = match self.0.get(&id) {
            // Its state may have expired, unless there has never been any (KAFKA-15591).
            None if log_end > Offset(0) || mutant!("first-sequence-unchecked") => sequence,
            None => 0,
            Some(known) if epoch < known.epoch => {
                let message = format!("Producer {id} has moved on from epoch {epoch} to {}.", known.epoch);
                return Err(Error::refused(ErrorCode::INVALID_PRODUCER_EPOCH, message));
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

    /// Takes note of a batch that is in the log.
    pub fn apply(&mut self, header: &BatchHeader) {
        if !header.has_producer_id() {
            return;
        }
        let producer = self.0.entry(header.producer_id).or_insert_with(|| Producer {
            epoch: header.producer_epoch,
            batches: Vec::with_capacity(REMEMBERED_BATCHES),
            abridged: false,
            timestamp: header.max_timestamp,
            coordinator_epoch: -1,
            open_transaction: None,
        });
        if producer.epoch != header.producer_epoch {
            producer.epoch = header.producer_epoch;
            producer.batches.clear();
            producer.abridged = false;
        }
        producer.timestamp = header.max_timestamp;
        if header.is_control() {
            producer.open_transaction = None;
            return;
        }
        if header.is_transactional() {
            producer.open_transaction.get_or_insert(header.base_offset);
        }
        if producer.batches.len() == REMEMBERED_BATCHES {
            producer.batches.remove(0);
        }
        producer.batches.push(Batch::of(header));
        producer.abridged &= producer.batches.len() < REMEMBERED_BATCHES;
    }

    /// Completes a producer's history with the batches that came before it, oldest first.
    pub fn recall(&mut self, id: ProducerId, earlier: &[BatchHeader]) {
        let Some(producer) = self.0.get_mut(&id) else { return };
        let room = REMEMBERED_BATCHES - producer.batches.len();
        producer.batches.splice(..0, earlier[earlier.len().saturating_sub(room)..].iter().map(Batch::of));
        producer.abridged = false;
    }

    pub fn expire(&mut self, now_ms: i64, expiration_ms: i64) {
        self.0.retain(|_, producer| now_ms.saturating_sub(producer.timestamp) < expiration_ms);
    }

    /// Takes from a later snapshot the producers that have written nothing since `offset`.
    pub fn adopt_idle(&mut self, later: Self, offset: Offset) {
        let is_idle = |producer: &Producer| producer.batches.iter().all(|batch| batch.last_offset < offset);
        self.0.extend(later.0.into_iter().filter(|(_, producer)| is_idle(producer)));
    }

    pub fn first_open_transaction(&self) -> Option<Offset> {
        self.0.values().filter_map(|producer| producer.open_transaction).min()
    }

    pub fn to_snapshot(&self) -> Vec<u8> {
        const NO_BATCH: Batch =
            Batch { last_sequence: -1, last_offset: Offset::NONE, offset_delta: 0, timestamp: -1 };
        let mut bytes =
            Vec::with_capacity(SNAPSHOT_CHECKSUMMED_FROM + 4 + self.0.len() * SNAPSHOT_ENTRY_BYTES);
        bytes.put_i16(SNAPSHOT_VERSION);
        bytes.put_u32(0);
        bytes.put_i32(self.0.len().try_into().expect("memory runs out first"));
        for (id, producer) in &self.0 {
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
        (entries.len() == count).then(|| Self(entries.iter().map(|entry| Producer::decode(entry)).collect()))
    }
}

impl Producer {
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
        };
        (id, producer)
    }
}
