use klamm_protocol::codec::{Message, Writer};
use klamm_protocol::records::group::OffsetCommitValue;

use super::*;

#[test]
fn a_partition_has_open_only_what_the_coordinator_has() {
    let mut saga = Saga::new(false);
    let (aborted, _) = saga.transact(Abort);
    assert_eq!(broken(saga.write_as(aborted, 0, 0)), "T3");

    let mut saga = Saga::new(true);
    let (aborted, _) = saga.transact(Abort);
    saga.begin();
    assert_eq!(broken(saga.write_as(aborted, 1, 0)), "T3");

    let mut saga = Saga::new(true);
    let txn = saga.begin();
    saga.ask(txn, Abort).unwrap();
    saga.write_as(txn, 1, 0).expect("its marker is still to come");
    assert_eq!(broken(saga.complete(Abort)), "T3");
}

#[test]
fn a_marker_follows_a_logged_decision_of_the_latest_coordinator() {
    let mut saga = Saga::new(true);
    saga.begin();
    assert_eq!(broken(saga.mark(0, Commit)), "T4");

    let repeat = |epoch, coordinator_epoch| {
        let mut saga = Saga::new(true);
        saga.transact(Commit);
        saga.transact(Commit);
        saga.on("t", 0);
        saga.commit(marker(Commit, epoch, coordinator_epoch))
    };
    repeat(2, 3).unwrap();
    assert_eq!(broken(repeat(1, 3)), "T4");
    assert_eq!(broken(repeat(2, 2)), "T4");
}

#[test]
fn a_late_marker_may_end_the_next_transaction_only_under_the_old_protocol() {
    let late_marker = |is_bumping| {
        let mut saga = Saga::new(is_bumping);
        saga.transact(Abort);
        let next = saga.begin();
        saga.write(next, 0);
        saga.mark(0, Abort)
    };
    late_marker(false).unwrap();
    assert_eq!(broken(late_marker(true)), "T1");
}

#[test]
fn a_batch_of_an_aborted_transaction_is_not_committed_with_the_next() {
    let mut saga = Saga::new(false);
    let (aborted, _) = saga.transact(Abort);
    let next = saga.begin();
    saga.write(aborted, 0);
    saga.ask(next, Commit).unwrap();
    assert_eq!(broken(saga.mark(0, Commit)), "T1");
}

#[test]
fn offsets_share_the_outcome_of_their_transaction() {
    let mut saga = Saga::new(true);
    saga.transact(Abort);
    let txn = saga.begin();
    let mut value = Writer::new();
    value.raw(&3_i16.to_be_bytes());
    OffsetCommitValue { metadata: txn.0.to_string(), ..Default::default() }.encode(&mut value, 3);
    let mut batch = BatchBuilder::new().producer(identity(1).producer, identity(1).epoch, 0).transactional();
    saga.on(OFFSETS_TOPIC, 0);
    saga.commit(batch.push(1, Some(b"key"), Some(&value.into_bytes())).build()).unwrap();
    assert_eq!(broken(saga.commit(marker(Abort, 1, 3))), "T1");
}

#[test]
fn a_marker_leaves_the_sequence_of_its_epoch_as_it_was() {
    let mut saga = Saga::new(false);
    saga.transact(Commit);
    let txn = saga.begin();
    saga.sequences.clear();
    assert_eq!(broken(saga.write_as(txn, 0, 0)), "P2");
    saga.write(txn, 0);
}
