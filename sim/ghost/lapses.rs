//! What a replica may forget of the batches that it has: producers that have expired, and whatever was in a batch
//! that has rotted on it.

use std::collections::BTreeSet;

use klamm_protocol::{NodeId, Offset};

use super::{Entry, Ghost, History, LogId};

#[derive(Default)]
pub struct Lapses {
    /// A producer whose last batch is stamped this or earlier has expired by some node's clock.
    expired_up_to_ms: Option<i64>,
    /// The batches that have rotted on any replica, by their first offsets.
    rotten: BTreeSet<Offset>,
}

impl Lapses {
    pub(super) fn note_time(&mut self, wall_ms: i64, producer_expiry_ms: Option<i64>) {
        self.expired_up_to_ms = producer_expiry_ms.map(|expiry| wall_ms.saturating_sub(expiry));
    }

    pub fn note_rot(&mut self, offset: Offset) {
        self.rotten.insert(offset);
    }

    pub fn is_rotten(&self, entry: &Entry) -> bool {
        self.rotten.contains(&entry.base())
    }

    fn concern(&self, entry: &Entry, may_be_compacted: bool) -> bool {
        // A cleaner may leave only the oldest of its records.
        let oldest = entry.timestamps.iter().copied().min().filter(|_| may_be_compacted);
        self.is_rotten(entry) || oldest.or(Some(entry.header().max_timestamp)) <= self.expired_up_to_ms
    }
}

impl History {
    /// Whether a node that has this batch must still know it as one of its producer's. A producer is forgotten
    /// with all its batches, and timestamps are in no order, so any later batch of it can be the reason.
    pub fn must_remember(&self, entry: &Entry) -> bool {
        let Lapses { expired_up_to_ms, rotten } = &self.lapses;
        let is_own_since = |other: &Entry| {
            other.header().producer_id == entry.header().producer_id && other.base() >= entry.base()
        };
        let may_have_lapsed = || {
            self.written
                .values()
                .any(|other| is_own_since(other) && self.lapses.concern(other, self.may_be_compacted()))
        };
        self.must_keep(entry) && !((expired_up_to_ms.is_some() || !rotten.is_empty()) && may_have_lapsed())
    }
}

impl Ghost {
    /// A node's next recovery cannot tell the batch at `offset` from a torn tail.
    pub fn may_be_cut(&mut self, node: NodeId, log: &LogId, offset: Offset) {
        self.log(log).replica(node).doubt_from(offset, false);
    }
}
