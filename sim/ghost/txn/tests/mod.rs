//! Each check is shown a history that is legal, and then one that is not.

mod coordinator;
mod partitions;
mod readers;

use std::collections::BTreeMap;

use klamm_metadata::{OFFSETS_TOPIC, TRANSACTIONS_TOPIC};
use klamm_protocol::batch::{BatchBuilder, EndMarker, RecordBatch, ValidBatch};
use klamm_protocol::records::transaction::{
    TransactionLogPartitions, TransactionLogValue, TransactionRecord,
};
use klamm_protocol::{Offset, ProducerEpoch, ProducerId, TopicPartition};

use super::Outcome::{Abort, Commit};
use super::{Identity, Outcome, TxnId};
use crate::ghost::tests::{Story, broken};
use crate::ghost::{Durability, LogId, Retention, Sequence, Verdict};

const ID: &str = "amber";
const EMPTY: i8 = 0;
const ONGOING: i8 = 1;
const PREPARE_COMMIT: i8 = 2;
const PREPARE_ABORT: i8 = 3;
const COMPLETE_COMMIT: i8 = 4;
const COMPLETE_ABORT: i8 = 5;

fn identity(epoch: i16) -> Identity {
    Identity { producer: ProducerId(5), epoch: ProducerEpoch(epoch) }
}

/// One transactional id, its coordinator's log, two partitions and the offsets, all led by one node.
struct Saga {
    story: Story,
    /// Whether the producer follows KIP-890.
    is_bumping: bool,
    /// The producer's epoch, and its next sequence on each partition.
    epoch: i16,
    sequences: BTreeMap<(i32, i16), i32>,
}

impl Saga {
    fn new(is_bumping: bool) -> Self {
        Self::with(is_bumping, Durability::Replicated, 0)
    }

    fn with(is_bumping: bool, durability: Durability, epoch: i16) -> Self {
        let story = Story::with(Retention::default(), durability);
        let mut saga = Self { story, is_bumping, epoch, sequences: BTreeMap::new() };
        for (topic, index) in [("t", 1), (OFFSETS_TOPIC, 0), (TRANSACTIONS_TOPIC, 0)] {
            let story = saga.on(topic, index);
            story.lead(story.node, story.epoch.0).unwrap();
        }
        saga.log(EMPTY, epoch).unwrap();
        saga.txns().granted(ID, identity(epoch)).unwrap();
        saga
    }

    fn txns(&mut self) -> &mut super::Transactions {
        &mut self.story.ghost.txns
    }

    fn on(&mut self, topic: &str, index: i32) -> &mut Story {
        self.story.log = LogId { partition: TopicPartition::new(topic, index), ..self.story.log.clone() };
        &mut self.story
    }

    /// Appends to the log that was last turned to, without committing.
    fn append(&mut self, mut batch: ValidBatch) -> Verdict<RecordBatch> {
        batch.assign(self.story.replica().end(), self.story.epoch);
        self.story.store(self.story.node, batch.to_batch()).map(|()| batch.to_batch())
    }

    fn commit(&mut self, batch: ValidBatch) -> Verdict<RecordBatch> {
        let stored = self.append(batch)?;
        self.story.commit(stored.header().next_offset().0).map(|()| stored)
    }

    fn state(&self, status: i8, epoch: i16) -> TransactionLogValue {
        let partitions = [("t", vec![0, 1]), (OFFSETS_TOPIC, vec![0])]
            .map(|(topic, partition_ids)| TransactionLogPartitions { topic: topic.into(), partition_ids });
        TransactionLogValue {
            producer_id: identity(epoch).producer,
            producer_epoch: ProducerEpoch(epoch),
            transaction_status: status,
            transaction_partitions: (ONGOING..=PREPARE_ABORT).contains(&status).then(|| partitions.to_vec()),
            client_transaction_version: if self.is_bumping { 2 } else { 0 },
            ..Default::default()
        }
    }

    fn record(&mut self, value: Option<TransactionLogValue>) -> Verdict {
        let (key, value) = TransactionRecord { transactional_id: ID.into(), value }.encode(1);
        self.on(TRANSACTIONS_TOPIC, 0);
        self.commit(BatchBuilder::new().push(1, Some(&key), value.as_deref()).build()).map(drop)
    }

    fn log(&mut self, status: i8, epoch: i16) -> Verdict {
        self.record(Some(self.state(status, epoch)))
    }

    fn begin(&mut self) -> TxnId {
        let (now, is_bumping, epoch) = (self.story.ghost.now(), self.is_bumping, self.epoch);
        self.log(ONGOING, epoch).unwrap();
        self.txns().begin(identity(epoch), is_bumping, now)
    }

    /// A batch of two records.
    fn write_as(&mut self, txn: TxnId, index: i32, epoch: i16) -> Verdict<RecordBatch> {
        let (Identity { producer, epoch }, next) =
            (identity(epoch), self.sequences.entry((index, epoch)).or_default());
        let first = std::mem::replace(next, *next + 2);
        let batch = self.on("t", index).send(10, Some(Sequence { producer, epoch, first, after: None }));
        self.txns().include(txn, batch.id);
        let mut builder = BatchBuilder::new().producer(producer, epoch, first).transactional();
        for (timestamp, value) in &batch.records {
            builder.push(*timestamp, None, Some(value));
        }
        self.commit(builder.build())
    }

    fn write(&mut self, txn: TxnId, index: i32) -> RecordBatch {
        self.write_as(txn, index, self.epoch).unwrap()
    }

    /// The coordinator decides, whoever has asked.
    fn prepare(&mut self, outcome: Outcome) -> Verdict {
        self.epoch += i16::from(self.is_bumping);
        self.log(if outcome == Commit { PREPARE_COMMIT } else { PREPARE_ABORT }, self.epoch)
    }

    fn ask(&mut self, txn: TxnId, outcome: Outcome) -> Verdict {
        self.txns().end_sent(txn, outcome);
        self.prepare(outcome)?;
        self.txns().end_answered(txn, outcome);
        self.txns().ended(txn, outcome)
    }

    fn mark(&mut self, index: i32, outcome: Outcome) -> Verdict<RecordBatch> {
        self.on("t", index);
        self.commit(marker(outcome, self.epoch, 3))
    }

    fn complete(&mut self, outcome: Outcome) -> Verdict {
        self.log(if outcome == Commit { COMPLETE_COMMIT } else { COMPLETE_ABORT }, self.epoch)
    }

    /// A whole transaction on the first partition. Gives its batch and its marker.
    fn transact(&mut self, outcome: Outcome) -> (TxnId, [RecordBatch; 2]) {
        let txn = self.begin();
        let data = self.write(txn, 0);
        let marker = self.ask(txn, outcome).and_then(|()| self.mark(0, outcome)).unwrap();
        self.complete(outcome).unwrap();
        (txn, [data, marker])
    }
}

fn marker(outcome: Outcome, epoch: i16, coordinator_epoch: i32) -> ValidBatch {
    let Identity { producer, epoch } = identity(epoch);
    EndMarker { committed: outcome == Commit, coordinator_epoch }.to_batch(producer, epoch, 10)
}

#[test]
fn transactions_must_resume_after_the_faults_and_end_with_the_run() {
    let mut saga = Saga::new(true);
    saga.txns().expect_commits(ID);
    saga.transact(Commit);
    let healed = saga.story.ghost.now();
    saga.transact(Abort);
    assert_eq!(broken(saga.txns().check_resumed(healed)), "L5");
    let txn = saga.begin();
    assert_eq!(broken(saga.txns().check_ended()), "L5");
    saga.ask(txn, Commit).and_then(|()| saga.txns().check_resumed(healed)).unwrap();
    assert_eq!(broken(saga.txns().check_ended()), "L5");
    saga.complete(Commit).and_then(|()| saga.txns().check_ended()).unwrap();

    saga.txns().enrol("copier", "copiers", true);
    assert_eq!(broken(saga.txns().check_resumed(healed)), "L5");
}

#[test]
fn a_loss_excuses_only_a_producer_that_it_has_taken_something_from() {
    let complete_after_loss_on = |index| {
        let mut saga = Saga::with(true, Durability::Lossy, 0);
        let txn = saga.begin();
        saga.write(txn, 0);
        let story = saga.on("t", index);
        story.write(&[10]);
        let (node, log) = (story.node, story.log.clone());
        story.ghost.wiped(node, |other| *other != log);
        story.lead(node, 4).unwrap();
        saga.story.epoch.0 = 3;
        saga.txns().end_sent(txn, Abort);
        saga.prepare(Abort).and_then(|()| saga.complete(Commit))
    };
    complete_after_loss_on(0).unwrap();
    assert_eq!(broken(complete_after_loss_on(1)), "T4");
}

fn offsets(range: std::ops::Range<i64>) -> std::ops::Range<Offset> {
    Offset(range.start)..Offset(range.end)
}
