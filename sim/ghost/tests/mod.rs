//! Each check is shown a history that is legal, and then one that is not.

mod groups;
mod reads;
mod writes;

use klamm_protocol::batch::{BatchBuilder, RecordBatch};
use klamm_protocol::{LeaderEpoch, Offset, TopicId, TopicPartition, Uuid};

use super::*;

/// A ghost with one log, which the test writes to as a node would.
pub struct Story {
    pub ghost: Ghost,
    pub log: LogId,
}

impl Story {
    pub fn new() -> Self {
        Self::with(Retention::default(), false)
    }

    pub fn with(retention: Retention, may_lose_unsynced: bool) -> Self {
        let rules = TopicRules { fate: Fate::Kept, retention, log_append_time: false };
        let log = LogId { partition: TopicPartition::new("t", 0), topic_id: TopicId(Uuid::from_random(7)) };
        Self { ghost: Ghost::new([("t".to_owned(), rules)].into(), may_lose_unsynced), log }
    }

    /// Sends a batch of two records, stamped `timestamp` and one millisecond later.
    pub fn send(&mut self, timestamp: i64, sequence: Option<Sequence>) -> Batch {
        let batch = self.ghost.compose(&self.log.partition, sequence, &[(timestamp, 0), (timestamp + 1, 0)]);
        self.ghost.attempted(batch.id);
        batch
    }

    /// Each batch gets a segment of its own.
    pub fn append(&mut self, batch: &Batch, offset: i64) -> Verdict {
        let stored = stored(batch, offset);
        let place = Place { segment: Offset(offset), end: stored.size() };
        self.ghost.appended(&self.log, stored, place)
    }

    pub fn ack(&mut self, batch: &Batch, offset: i64) -> Verdict {
        let asked = self.ghost.now();
        self.ghost.acknowledged(batch.id, asked, Offset(offset), true)
    }

    /// Sends, appends and acknowledges a batch for each timestamp.
    pub fn write(&mut self, timestamps: &[i64]) -> Vec<RecordBatch> {
        let write_one = |&timestamp: &i64| {
            let (batch, offset) = (self.send(timestamp, None), self.history().end().0);
            self.append(&batch, offset).and_then(|()| self.ack(&batch, offset)).unwrap();
            stored(&batch, offset)
        };
        timestamps.iter().map(write_one).collect()
    }

    pub fn history(&mut self) -> &mut History {
        self.ghost.log(&self.log)
    }

    pub fn promise(&mut self) -> Promise {
        self.ghost.promise(&self.log)
    }
}

pub fn stored(batch: &Batch, offset: i64) -> RecordBatch {
    let mut builder = BatchBuilder::new();
    if let Some(Sequence { producer, epoch, first, .. }) = batch.sequence {
        builder = builder.producer(producer, epoch, first);
    }
    for (timestamp, value) in &batch.records {
        builder.push(*timestamp, None, Some(value));
    }
    let mut built = builder.build();
    built.assign(Offset(offset), LeaderEpoch(3));
    built.to_batch()
}

/// The name of the invariant that is broken.
#[track_caller]
pub fn broken<T: std::fmt::Debug>(verdict: Verdict<T>) -> String {
    verdict.unwrap_err().invariant
}
