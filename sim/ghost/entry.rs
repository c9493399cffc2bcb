//! A batch as some leader stored it. All the replicas that copy it share one value.

use std::cell::Cell;
use std::ops::Deref;

use klamm_protocol::batch::{BatchHeader, RecordBatch};
use klamm_protocol::{LeaderEpoch, Offset};

use super::BatchId;

pub struct Entry {
    pub batch: RecordBatch,
    pub timestamps: Vec<i64>,
    /// `None` for what a node writes of its own accord.
    pub sent_as: Option<BatchId>,
    /// The epoch of the batch before it in its leader's log.
    pub follows: Option<LeaderEpoch>,
    /// The epoch in which it was committed, for as long as it is part of the committed history.
    pub committed_in: Cell<Option<LeaderEpoch>>,
}

impl Entry {
    pub fn header(&self) -> &BatchHeader {
        self.batch.header()
    }

    pub fn base(&self) -> Offset {
        self.header().base_offset
    }

    pub fn end(&self) -> Offset {
        self.header().next_offset()
    }

    pub fn epoch(&self) -> LeaderEpoch {
        self.header().leader_epoch
    }
}

/// Batches in the order of their offsets.
pub trait Entries<T> {
    /// The batch that holds `offset`, and all after it.
    fn onwards(&self, offset: Offset) -> &[T];

    fn at(&self, offset: Offset) -> Option<&Entry>;
}

impl<T: Deref<Target = Entry>> Entries<T> for [T] {
    fn onwards(&self, offset: Offset) -> &[T] {
        &self[self.partition_point(|entry| entry.end() <= offset)..]
    }

    fn at(&self, offset: Offset) -> Option<&Entry> {
        self.onwards(offset).first().map(Deref::deref).filter(|entry| entry.base() <= offset)
    }
}
