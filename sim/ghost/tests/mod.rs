//! Each check is shown a history that is legal, and then one that is not.

mod compaction;
mod groups;
mod reads;
mod replicas;
mod writes;

use klamm_protocol::batch::{BatchBuilder, RecordBatch};
use klamm_protocol::{LeaderEpoch, NodeId, Offset, TopicId, TopicPartition, Uuid};
use klamm_replication::Fact;

use super::*;

pub const FIRST: NodeId = NodeId(1);
pub const SECOND: NodeId = NodeId(2);

/// A ghost with one log, which the test writes to as its leader would.
pub struct Story {
    pub ghost: Ghost,
    pub log: LogId,
    /// The node that acts, and the epoch in which it leads.
    pub node: NodeId,
    pub epoch: LeaderEpoch,
}

impl Story {
    pub fn new() -> Self {
        Self::with(Retention::default(), Durability::Replicated)
    }

    pub fn with(retention: Retention, durability: Durability) -> Self {
        let rules = TopicRules { fate: Fate::Kept, retention, log_append_time: false, compacted: false };
        let log = LogId { partition: TopicPartition::new("t", 0), topic_id: TopicId(Uuid::from_random(7)) };
        let ghost = Ghost::new([("t".to_owned(), rules)].into(), durability);
        let mut story = Self { ghost, log, node: FIRST, epoch: LeaderEpoch(3) };
        story.lead(FIRST, 3).unwrap();
        story
    }

    pub fn lead(&mut self, node: NodeId, epoch: i32) -> Verdict {
        (self.node, self.epoch) = (node, LeaderEpoch(epoch));
        let start = self.replica().end();
        self.ghost.hear(node, &self.log, &Fact::Leads { epoch: self.epoch, start, high_watermark: Offset(0) })
    }

    pub fn follow(&mut self, node: NodeId) {
        let fact = Fact::Follows { epoch: self.epoch, leader: Some(self.node), high_watermark: Offset(0) };
        self.ghost.hear(node, &self.log, &fact).unwrap();
    }

    pub fn commit(&mut self, end: i64) -> Verdict {
        let (epoch, high_watermark) = (self.epoch, Offset(end));
        let fact = Fact::Committed { epoch, high_watermark, isr: Vec::new(), waited_for: Vec::new() };
        self.ghost.hear(self.node, &self.log, &fact)
    }

    /// Sends a batch of two records, stamped `timestamp` and one millisecond later.
    pub fn send(&mut self, timestamp: i64, sequence: Option<Sequence>) -> Batch {
        let batch = self.ghost.compose(&self.log.partition, sequence, &[(timestamp, 0), (timestamp + 1, 0)]);
        self.ghost.attempted(batch.id);
        batch
    }

    pub fn append(&mut self, batch: &Batch, offset: i64) -> Verdict {
        self.store(self.node, stored_in(self.epoch, batch, offset))
    }

    /// Each batch gets a segment of its own.
    pub fn store(&mut self, node: NodeId, batch: RecordBatch) -> Verdict {
        let place = Place { segment: batch.header().base_offset, end: batch.size() };
        self.ghost.appended(&self.log, node, batch, place)
    }

    pub fn ack(&mut self, batch: &Batch, offset: i64) -> Verdict {
        let asked = self.ghost.now();
        self.ghost.acknowledged(batch.id, (self.node, asked), Offset(offset), true)
    }

    /// Sends, appends, commits and acknowledges a batch for each timestamp.
    pub fn write(&mut self, timestamps: &[i64]) -> Vec<RecordBatch> {
        let write_one = |&timestamp: &i64| {
            let (batch, offset) = (self.send(timestamp, None), self.replica().end().0);
            self.append(&batch, offset).unwrap();
            self.commit(offset + 2).and_then(|()| self.ack(&batch, offset)).unwrap();
            stored_in(self.epoch, &batch, offset)
        };
        timestamps.iter().map(write_one).collect()
    }

    pub fn history(&mut self) -> &mut History {
        self.ghost.log(&self.log)
    }

    pub fn replica(&mut self) -> &mut Replica {
        self.ghost.log(&self.log).replica(self.node)
    }

    pub fn promise(&mut self) -> Promise {
        self.ghost.promise(&self.log, self.node)
    }
}

pub fn stored(batch: &Batch, offset: i64) -> RecordBatch {
    stored_in(LeaderEpoch(3), batch, offset)
}

fn stored_in(epoch: LeaderEpoch, batch: &Batch, offset: i64) -> RecordBatch {
    let mut builder = BatchBuilder::new();
    if let Some(Sequence { producer, epoch, first, .. }) = batch.sequence {
        builder = builder.producer(producer, epoch, first);
    }
    for (timestamp, value) in &batch.records {
        builder.push(*timestamp, None, Some(value));
    }
    let mut built = builder.build();
    built.assign(Offset(offset), epoch);
    built.to_batch()
}

/// The name of the invariant that is broken.
#[track_caller]
pub fn broken<T: std::fmt::Debug>(verdict: Verdict<T>) -> String {
    verdict.unwrap_err().invariant
}
