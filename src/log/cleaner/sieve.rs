//! What becomes of each batch. The sieve is shown the dirty batches first, and then the log from its start.
//!
//! - A record goes if a later one has its key, if its transaction was aborted, or if it has no key.
//! - A tombstone or a marker is first given a horizon, and goes in a round after that time (KIP-534).
//! - A marker takes no part in the matching of keys (KAFKA-14055), and outlives every batch of its transaction,
//!   however the segments are grouped (KAFKA-8351).
//! - A producer's last batch stays, if need be without records, so that a replica can learn its sequence
//!   (KAFKA-5490).
//! - So does the first batch of each leader epoch: a replica that copies this log takes its epoch history from
//!   the batches, and would otherwise miss where another has diverged.

use std::collections::{BTreeMap, BTreeSet};

use klamm_hooks::{mutant, probe};
use klamm_protocol::batch::{BatchError, BatchHeader, RecordBatch, ValidBatch};
use klamm_protocol::{LeaderEpoch, Offset, ProducerEpoch, ProducerId};

use super::keys::{Digested, KeyMap};
use crate::segment::AbortedTransaction;

/// Which of a live producer's batches tells its state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LastBatch {
    /// The one that ends at this offset.
    At(Offset),
    /// It has no data under this epoch, so the markers that have it.
    Marker(ProducerEpoch),
    /// One that is not committed. It may be cut, so the last that is cleaned stands in: this one, or else any.
    Uncommitted(Option<Offset>),
}

/// What a round knows of its log besides the batches.
pub(crate) struct Terms {
    pub now_ms: i64,
    pub delete_retention_ms: i64,
    /// Whether every replica is known to have the tombstones and markers, so that they may go.
    pub may_purge: bool,
    /// That knowledge ends here.
    pub spared_from: Offset,
    pub producers: BTreeMap<ProducerId, LastBatch>,
    /// By producer and marker.
    pub aborted: BTreeMap<(ProducerId, Offset), AbortedTransaction>,
}

pub(super) enum Remains {
    Whole,
    Part(ValidBatch),
    Nothing,
}

pub(super) struct Sifted {
    pub remains: Remains,
    /// Whether a tombstone or a marker has gone for good.
    pub purged: bool,
    /// The transaction that the batch ends, if readers must still be told to skip it.
    pub aborted: Option<AbortedTransaction>,
}

pub(super) struct Sieve {
    terms: Terms,
    keys: KeyMap,
    /// The keys of all records before this offset have been mapped, in this round or an earlier one.
    pub mapped_until: Offset,
    /// The producers that have a batch left whose marker has not come yet.
    unmarked: BTreeSet<ProducerId>,
    last_epoch: Option<LeaderEpoch>,
    /// For each record of the present batch, whether it stays.
    keep: Vec<bool>,
    /// The first time at which a further round could remove a tombstone or a marker.
    pub next_horizon: Option<i64>,
    pub keyless: u64,
}

impl Sieve {
    pub fn new(terms: Terms, keys: KeyMap, dirty_from: Offset) -> Self {
        let (unmarked, last_epoch, keep, next_horizon, keyless) = Default::default();
        Self { terms, keys, mapped_until: dirty_from, unmarked, last_epoch, keep, next_horizon, keyless }
    }

    /// Takes note of a dirty batch's keys, and says whether there was room for all.
    pub fn map(&mut self, batch: &RecordBatch) -> Result<bool, BatchError> {
        let header = batch.header();
        let (from, mut first_left_out) = (self.mapped_until, None);
        if (!header.is_control() || mutant!("marker-matched-as-key")) && !self.is_aborted(header) {
            self.keys.visit(batch, |keys, Digested { offset, key, .. }| {
                let is_due = offset >= from && first_left_out.is_none();
                if is_due && key.is_some_and(|key| !keys.insert(key, offset)) {
                    probe!("cleaner.map_full");
                    first_left_out = Some(offset);
                }
            })?;
        }
        if let Some(LastBatch::Uncommitted(last)) = self.terms.producers.get_mut(&header.producer_id)
            && !header.is_control()
        {
            *last = Some(header.last_offset());
        }
        self.mapped_until = first_left_out.unwrap_or(header.next_offset()).max(from);
        Ok(first_left_out.is_none())
    }

    pub fn begin_segment(&mut self) {
        if mutant!("transactions-forgotten-between-segments") {
            self.unmarked.clear();
        }
    }

    /// Something is left of a batch that `is_last` in its new segment, which then ends where the old ones did.
    pub fn sift(&mut self, batch: &RecordBatch, is_last: bool) -> Result<Sifted, BatchError> {
        let header = batch.header();
        let begins_epoch = self.last_epoch.replace(header.leader_epoch) != Some(header.leader_epoch);
        let mut sifted = if header.is_control() { self.sift_marker(batch)? } else { self.sift_data(batch)? };
        if matches!(sifted.remains, Remains::Nothing) && (is_last || begins_epoch) {
            sifted.remains = Remains::Part(header.placeholder());
        }
        if matches!(&sifted.remains, Remains::Part(part) if part.header() == header) {
            sifted.remains = Remains::Whole;
        }
        Ok(sifted)
    }

    fn sift_marker(&mut self, batch: &RecordBatch) -> Result<Sifted, BatchError> {
        let (header, id) = (batch.header(), batch.header().producer_id);
        let kept = |remains, aborted| Ok(Sifted { remains, purged: false, aborted });
        // Kafka's cleaner leaves empty ones, which end nothing.
        if header.record_count > 0 && self.unmarked.remove(&id) {
            return kept(Remains::Whole, self.terms.aborted.get(&(id, header.last_offset())).copied());
        }
        let tells_epoch = self.terms.producers.get(&id) == Some(&LastBatch::Marker(header.producer_epoch));
        if tells_epoch || header.base_offset >= self.mapped_until || !header.is_transactional() {
            return kept(Remains::Whole, None);
        }
        if header.record_count == 0 || self.has_expired(header) {
            probe!("cleaner.marker_removed");
            return Ok(Sifted { remains: Remains::Nothing, purged: true, aborted: None });
        }
        match self.await_horizon(header) {
            None => kept(Remains::Whole, None),
            horizon => kept(Remains::Part(batch.retain(&[true], horizon)?), None),
        }
    }

    fn sift_data(&mut self, batch: &RecordBatch) -> Result<Sifted, BatchError> {
        let header = batch.header();
        let (mut purged, mut keeps_tombstone) = (false, false);
        self.keep.clear();
        let remains = if header.base_offset >= self.mapped_until {
            Remains::Whole
        } else if self.is_aborted(header) {
            probe!("cleaner.aborted_batch_removed");
            self.without_records(header)
        } else {
            let has_expired = self.has_expired(header);
            self.keys.visit(batch, |keys, Digested { offset, key, has_value }| {
                let is_latest = key.is_some_and(|key| keys.get(key).is_none_or(|last| last <= offset));
                let is_mapped = offset < self.mapped_until;
                let is_tombstone = is_mapped && is_latest && !has_value;
                self.keyless += u64::from(is_mapped && key.is_none());
                purged |= is_tombstone && has_expired;
                keeps_tombstone |= is_tombstone && !has_expired;
                self.keep.push(!is_mapped || (is_latest && !(is_tombstone && has_expired)));
            })?;
            // A horizon speaks for the whole batch, so it waits until all of that has been mapped.
            let needs_horizon = keeps_tombstone && header.last_offset() < self.mapped_until;
            let horizon = if needs_horizon { self.await_horizon(header) } else { None };
            if !self.keep.contains(&true) {
                self.without_records(header)
            } else if horizon.is_some() || self.keep.contains(&false) {
                Remains::Part(batch.retain(&self.keep, horizon)?)
            } else {
                Remains::Whole
            }
        };
        if purged {
            probe!("cleaner.tombstone_removed");
        }
        if header.is_transactional() && !matches!(remains, Remains::Nothing) {
            self.unmarked.insert(header.producer_id);
        }
        Ok(Sifted { remains, purged, aborted: None })
    }

    fn without_records(&self, header: &BatchHeader) -> Remains {
        let is_last = match self.terms.producers.get(&header.producer_id) {
            Some(&(LastBatch::At(last) | LastBatch::Uncommitted(Some(last)))) => last == header.last_offset(),
            Some(LastBatch::Uncommitted(None)) => true,
            Some(LastBatch::Marker(_)) | None => false,
        };
        if is_last && !mutant!("last-batch-not-kept") {
            probe!("cleaner.last_batch_kept_empty");
            return Remains::Part(header.emptied());
        }
        Remains::Nothing
    }

    fn is_aborted(&self, header: &BatchHeader) -> bool {
        let mut later = self.terms.aborted.range((header.producer_id, header.base_offset)..);
        header.is_transactional()
            && later.next().is_some_and(|(&(id, _), transaction)| {
                id == header.producer_id && transaction.first_offset <= header.last_offset()
            })
    }

    fn has_expired(&self, header: &BatchHeader) -> bool {
        let Terms { may_purge, spared_from, now_ms, .. } = self.terms;
        may_purge
            && header.last_offset() < spared_from
            && header.delete_horizon().is_some_and(|horizon| horizon <= now_ms)
    }

    /// Notes that the batch waits for its horizon. Gives that, unless the batch has it already.
    fn await_horizon(&mut self, header: &BatchHeader) -> Option<i64> {
        let fresh = self.terms.now_ms.saturating_add(self.terms.delete_retention_ms);
        let horizon = header.delete_horizon().unwrap_or(fresh);
        self.next_horizon = Some(self.next_horizon.map_or(horizon, |next| next.min(horizon)));
        (!header.has_delete_horizon()).then_some(horizon)
    }
}
