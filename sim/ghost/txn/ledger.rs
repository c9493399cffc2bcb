//! The transactions in one log's committed history, as a consumer would pair data with markers.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use klamm_protocol::batch::{BatchHeader, EndMarker, RecordBatch};
use klamm_protocol::{Offset, ProducerEpoch, ProducerId};

use super::{Identity, TxnId};
use crate::ghost::Entry;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Abort,
    Commit,
}

impl Outcome {
    /// What a marker says, and the epoch of the coordinator that sent it. `None` for any other batch.
    pub fn marked_by(batch: &RecordBatch) -> Option<(Self, i32)> {
        let record = batch.header().is_control().then(|| batch.records().next())??.ok()?;
        let EndMarker { committed, coordinator_epoch } = EndMarker::of(&record).ok()??;
        Some((if committed { Self::Commit } else { Self::Abort }, coordinator_epoch))
    }
}

impl Identity {
    pub(super) fn of(header: &BatchHeader) -> Self {
        Self { producer: header.producer_id, epoch: header.producer_epoch }
    }
}

/// One producer's batches between two of its markers.
#[derive(Default)]
pub(super) struct Span {
    /// Their base offsets. There is at least one.
    pub batches: Vec<Offset>,
    /// The transactions that they were sent in: one, unless something is amiss.
    pub txns: BTreeSet<TxnId>,
}

struct Closed {
    producer: ProducerId,
    first: Offset,
    marker: Offset,
    outcome: Outcome,
}

#[derive(Default)]
pub(super) struct Ledger {
    /// The committed batches so far, each with the transaction that it counts for.
    taken: Vec<(Rc<Entry>, Option<TxnId>)>,
    pub open: BTreeMap<ProducerId, Span>,
    /// In the order of their markers.
    closed: Vec<Closed>,
    /// Each producer's last epoch, and the last coordinator's epoch among its markers, with their offsets.
    pub epochs: BTreeMap<ProducerId, (Offset, ProducerEpoch)>,
    pub coordinators: BTreeMap<ProducerId, (Offset, i32)>,
    pub markers: BTreeSet<(Identity, Outcome)>,
}

impl Ledger {
    pub fn taken(&self) -> usize {
        self.taken.len()
    }

    pub fn take(&mut self, entry: Rc<Entry>, txn: Option<TxnId>) {
        let (header, offset) = (entry.header(), entry.base());
        let producer = header.producer_id;
        if header.is_transactional() {
            self.epochs.insert(producer, (offset, header.producer_epoch));
        }
        if let Some((outcome, coordinator_epoch)) = Outcome::marked_by(&entry.batch) {
            self.coordinators.insert(producer, (offset, coordinator_epoch));
            self.markers.insert((Identity::of(header), outcome));
            let close = |span: Span| Closed { producer, first: span.batches[0], marker: offset, outcome };
            self.closed.extend(self.open.remove(&producer).map(close));
        } else if header.is_transactional() {
            let span = self.open.entry(producer).or_default();
            span.batches.push(offset);
            span.txns.extend(txn);
        }
        self.taken.push((entry, txn));
    }

    /// Forgets what a fork has taken out of the history.
    pub fn rewind(&mut self) {
        let taken = std::mem::take(self).taken.into_iter();
        for (entry, txn) in taken.take_while(|(entry, _)| entry.committed_in.get().is_some()) {
            self.take(entry, txn);
        }
    }

    fn closed_from(&self, offset: Offset) -> &[Closed] {
        &self.closed[self.closed.partition_point(|closed| closed.marker < offset)..]
    }

    /// The last stable offset of a log that is committed up to `end`.
    pub fn stable(&self, end: Offset) -> Offset {
        let open = self.open.values().map(|span| span.batches[0]);
        self.closed_from(end).iter().map(|closed| closed.first).chain(open).fold(end, Offset::min)
    }

    /// What became of a producer's transactional batch at `offset`.
    pub fn outcome_at(&self, producer: ProducerId, offset: Offset) -> Option<Outcome> {
        self.closed_from(offset)
            .iter()
            .find(|closed| closed.producer == producer)
            .map(|closed| closed.outcome)
    }
}
