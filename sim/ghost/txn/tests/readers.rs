use klamm_protocol::messages::AbortedTransaction;

use super::*;
use crate::ghost::txn::accounts::Account;
use crate::ghost::{Fetched, Stretch};

fn read(saga: &mut Saga, batches: &[&RecordBatch], last_stable: i64, aborted_from: &[i64]) -> Verdict {
    let records: Vec<u8> = batches.iter().flat_map(|batch| batch.bytes().to_vec()).collect();
    let fetched = Fetched { last_stable: Offset(last_stable), records: records.into(), ..Default::default() };
    let abort =
        |&first| AbortedTransaction { producer_id: identity(0).producer, first_offset: Offset(first) };
    let promise = saga.on("t", 0).promise();
    saga.story.ghost.read_committed(&promise, &fetched, &Vec::from_iter(aborted_from.iter().map(abort)))
}

fn show(saga: &mut Saga, last_stable: i64, high_watermark: i64) -> Verdict {
    let promise = saga.on("t", 0).promise();
    saga.story.ghost.stable_shown(&promise, Offset(last_stable), Offset(high_watermark))
}

#[test]
fn read_committed_yields_all_that_is_committed_and_nothing_else() {
    let mut saga = Saga::new(true);
    let ((_, [aborted, abort]), (_, [committed, commit])) = (saga.transact(Abort), saga.transact(Commit));
    let txn = saga.begin();
    let (undecided, decided) = (saga.write(txn, 0), [&aborted, &abort, &committed, &commit]);
    read(&mut saga, &decided, 6, &[0]).unwrap();
    assert_eq!(broken(read(&mut saga, &decided, 6, &[])), "T2");
    assert_eq!(broken(read(&mut saga, &decided, 6, &[0, 3])), "T2");
    assert_eq!(broken(read(&mut saga, &[&undecided], 6, &[])), "T2");
    assert_eq!(broken(read(&mut saga, &[&undecided], 8, &[])), "T2");
}

#[test]
fn the_last_stable_offset_is_where_the_first_undecided_transaction_begins() {
    let mut saga = Saga::new(true);
    saga.transact(Commit);
    let txn = saga.begin();
    saga.write(txn, 0);
    show(&mut saga, 0, 2).expect("a follower may lag");
    show(&mut saga, 3, 5).unwrap();
    assert_eq!(broken(show(&mut saga, 0, 5)), "D4");
    assert_eq!(broken(show(&mut saga, 5, 5)), "D4");

    saga.ask(txn, Commit).unwrap();
    saga.on("t", 0);
    saga.append(marker(Commit, 2, 3)).unwrap();
    show(&mut saga, 5, 5).expect("it may have recovered with the marker");
    saga.story.commit(6).unwrap();
    assert_eq!(broken(show(&mut saga, 3, 6)), "D4");
}

#[test]
fn each_input_is_copied_once() {
    let copy = |saga: &mut Saga, range, outcome| {
        let txn = saga.begin();
        saga.txns().copies(txn, Stretch { group: "copiers".into(), partition: 0, offsets: offsets(range) });
        saga.ask(txn, outcome).and_then(|()| saga.complete(outcome))
    };
    let after_five = || {
        let mut saga = Saga::new(true);
        copy(&mut saga, 0..5, Commit).and_then(|()| copy(&mut saga, 5..8, Abort)).unwrap();
        saga
    };
    copy(&mut after_five(), 5..9, Commit).unwrap();
    assert_eq!(broken(copy(&mut after_five(), 0..9, Commit)), "T5");
    assert_eq!(broken(copy(&mut after_five(), 8..9, Commit)), "T5");

    let mut saga = after_five();
    let copied = saga.txns().copied("copiers", 0);
    saga.txns().stable_offset_read("copiers", Offset(5), copied..=copied).unwrap();
    for wrong in [0, 8] {
        assert_eq!(broken(saga.txns().stable_offset_read("copiers", Offset(wrong), copied..=copied)), "T5");
    }
}

#[test]
fn no_offset_is_stable_while_a_transaction_has_another_pending() {
    let mut saga = Saga::new(true);
    let txn = saga.begin();
    saga.txns().copies(txn, Stretch { group: "copiers".into(), partition: 0, offsets: offsets(0..5) });
    saga.txns().offset_offered(txn);
    let [own, other] = [0, 1].map(|partition| saga.txns().last_offer("copiers", partition));
    saga.txns().found_stable("copiers", other).unwrap();
    assert_eq!(broken(saga.txns().found_stable("copiers", own)), "T5");
    saga.ask(txn, Abort).and_then(|()| saga.txns().found_stable("copiers", own)).unwrap();
}

#[test]
fn an_operator_is_told_what_the_coordinator_has_logged() {
    let mut saga = Saga::new(true);
    let earlier = saga.txns().changes(ID);
    saga.transact(Abort);
    let (now, txns, producer) = (saga.txns().changes(ID), saga.txns(), identity(1).producer);
    let account = |state: &str, epoch| {
        Some(Account { state: state.into(), identity: identity(epoch), partitions: [].into() })
    };
    txns.described(ID, now, account("CompleteAbort", 1)).unwrap();
    txns.described(ID, earlier, account("Empty", 0)).expect("it has changed since the question");
    for wrong in [account("CompleteAbort", 0), account("CompleteCommit", 1), None] {
        assert_eq!(broken(txns.described(ID, now, wrong)), "T4");
    }
    txns.listed(ID, now, producer, "CompleteAbort").unwrap();
    assert_eq!(broken(txns.listed(ID, now, producer, "Ongoing")), "T4");
}

#[test]
fn an_operator_is_told_where_an_open_transaction_begins() {
    let mut saga = Saga::new(true);
    saga.transact(Commit);
    let txn = saga.begin();
    saga.write(txn, 0);
    saga.write(txn, 0);
    let promise = saga.on("t", 0).promise();
    let describe = |open| saga.story.ghost.producer_described(&promise, txn, open);
    describe(Some((1, Offset(3)))).unwrap();
    for wrong in [Some((0, Offset(3))), Some((1, Offset(5))), None] {
        assert_eq!(broken(describe(wrong)), "T3");
    }
}

#[test]
fn offsets_from_a_generation_that_is_over_stay_out_of_a_transaction() {
    let mut saga = Saga::new(true);
    saga.txns().generation_synced("copiers", 2);
    let latest = saga.txns().generation("copiers");
    saga.txns().offsets_accepted("copiers", 2, latest).unwrap();
    assert_eq!(broken(saga.txns().offsets_accepted("copiers", 1, latest)), "G2");
}
