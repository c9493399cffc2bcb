//! Every batch as its leader wrote it, so that the checks see each log as if it had no cleaner.
//!
//! Whether a cleaner was right to remove what it did is for the ghost to say.

use std::collections::BTreeMap;

use klamm_protocol::Offset;
use klamm_protocol::batch::RecordBatch;
use klamm_replication::PartitionId;

use super::lineage::{Name, name};
use crate::ghost::Remains;

/// Each with the name of the batch before it.
#[derive(Default)]
pub struct Originals(BTreeMap<(PartitionId, Name), (RecordBatch, Option<Name>)>);

impl Originals {
    /// Notes a batch that is appended after `previous`, unless it is a copy.
    pub fn note(&mut self, log: PartitionId, batch: &RecordBatch, previous: Option<Name>) {
        if self.find(log, batch).is_none() {
            self.0.insert((log, name(batch)), (batch.clone(), previous));
        }
    }

    /// The batches that `found` stands for in a segment that has reached `from`: its own, and those in the gap.
    pub fn restore(&self, log: PartitionId, from: Offset, found: RecordBatch) -> Vec<RecordBatch> {
        let Some((original, previous)) = self.find(log, &found) else { return vec![found] };
        let (mut batches, mut previous) = (vec![original.clone()], *previous);
        while batches.last().is_some_and(|first| first.header().base_offset > from)
            && let Some((batch, before)) = previous.and_then(|name| self.0.get(&(log, name)))
        {
            batches.push(batch.clone());
            previous = *before;
        }
        batches.reverse();
        batches
    }

    fn find(&self, log: PartitionId, found: &RecordBatch) -> Option<&(RecordBatch, Option<Name>)> {
        let stands_for = |original: &RecordBatch| {
            original.header() == found.header() || Remains::of(original, found).is_some()
        };
        self.0.get(&(log, name(found))).filter(|(original, _)| stands_for(original))
    }
}
