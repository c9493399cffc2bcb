//! The committed part of a log, which only grows.

use std::collections::BTreeMap;

use klamm_protocol::batch::RecordBatch;
use klamm_protocol::{LeaderEpoch, Offset};

use super::store;

#[derive(Default)]
pub struct History {
    /// Deleted ones too.
    batches: Vec<RecordBatch>,
    end: Offset,
    /// How far the leader of each epoch has committed.
    reached: BTreeMap<LeaderEpoch, Offset>,
}

impl History {
    pub fn batches(&self) -> &[RecordBatch] {
        &self.batches
    }

    pub fn end(&self) -> Offset {
        self.end
    }

    /// The epoch of the batch that ends exactly at `end`.
    pub fn epoch_ending_at(&self, end: Offset) -> Option<LeaderEpoch> {
        let header = store::at(&self.batches, end - 1)?.header();
        (header.next_offset() == end).then_some(header.leader_epoch)
    }

    /// What was committed up to `epoch`. One who is still in that epoch need know of nothing later.
    pub fn end_by(&self, epoch: LeaderEpoch) -> Offset {
        self.reached.range(..=epoch).map(|(_, &end)| end).max().unwrap_or_default()
    }

    /// Whether `batch` was committed in `epoch` or before.
    pub fn had_by(&self, epoch: LeaderEpoch, batch: &RecordBatch) -> bool {
        store::holds(&self.batches, batch) && batch.header().next_offset() <= self.end_by(epoch)
    }

    /// The offset up to which `log` is the same as this from `from` on.
    pub fn agreement(&self, log: &[RecordBatch], from: Offset) -> Offset {
        let pairs = store::from(&self.batches, from).iter().zip(store::from(log, from));
        let same = pairs.take_while(|(ours, theirs)| ours.header() == theirs.header());
        same.last().map_or(from, |(batch, _)| batch.header().next_offset())
    }

    /// The leader of `epoch` commits its `log` below `end`. Gives the batches that are new, which stop short of
    /// `end` if the log does not continue this history that far.
    pub fn commit(&mut self, epoch: LeaderEpoch, log: &[RecordBatch], end: Offset) -> &[RecordBatch] {
        let before = self.batches.len();
        for batch in store::from(log, self.end) {
            if batch.header().base_offset != self.end || batch.header().next_offset() > end {
                break;
            }
            self.end = batch.header().next_offset();
            self.batches.push(batch.clone());
        }
        let reached = self.reached.entry(epoch).or_default();
        *reached = end.min(self.end).max(*reached);
        &self.batches[before..]
    }

    /// The next batch comes at `offset`.
    pub fn skip_to(&mut self, offset: Offset) {
        self.end = offset;
    }

    /// A history that shares with this one what lies below `end`.
    pub fn fork(&self, end: Offset) -> Self {
        let shared = self.batches.len() - store::from(&self.batches, end).len();
        Self { batches: self.batches[..shared].to_vec(), end, reached: [(LeaderEpoch::NONE, end)].into() }
    }
}
