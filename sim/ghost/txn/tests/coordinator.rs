use klamm_protocol::ErrorCode;

use super::*;

#[test]
fn a_decision_never_flips_and_completes_once() {
    let prepared = || {
        let mut saga = Saga::new(true);
        let txn = saga.begin();
        saga.ask(txn, Commit).unwrap();
        saga
    };
    for wrong in [PREPARE_ABORT, COMPLETE_ABORT, ONGOING, EMPTY] {
        assert_eq!(broken(prepared().log(wrong, 1)), "T4");
    }
    assert_eq!(broken(prepared().record(None)), "T4");
    let mut saga = prepared();
    saga.complete(Commit).unwrap();
    assert_eq!(broken(saga.complete(Commit)), "T4");
}

#[test]
fn the_old_protocol_may_log_a_completion_again_but_only_the_same() {
    let completed = || {
        let mut saga = Saga::new(false);
        saga.transact(Commit);
        saga
    };
    completed().log(COMPLETE_COMMIT, 0).unwrap();
    assert_eq!(broken(completed().log(COMPLETE_ABORT, 0)), "T4");
    assert_eq!(broken(completed().log(COMPLETE_COMMIT, 1)), "T4");
}

#[test]
fn a_partition_is_said_to_be_added_only_if_the_log_has_it_in_an_open_transaction() {
    let mut saga = Saga::new(false);
    let txn = saga.begin();
    let told = |saga: &mut Saga, epoch, index| {
        let changes = saga.txns().changes(ID);
        saga.txns().added(ID, changes, identity(epoch), &[TopicPartition::new("t", index)])
    };
    told(&mut saga, 0, 1).unwrap();
    assert_eq!(broken(told(&mut saga, 0, 2)), "T4");
    assert_eq!(broken(told(&mut saga, 1, 1)), "T4");
    saga.ask(txn, Commit).unwrap();
    assert_eq!(broken(told(&mut saga, 0, 1)), "T4");
}

#[test]
fn an_epoch_rises_by_one_and_gives_way_to_a_new_producer_id_before_it_overflows() {
    assert_eq!(broken(Saga::new(true).log(EMPTY, 2)), "T4");
    let last = || Saga::with(true, Durability::Replicated, i16::MAX - 1);
    let mut saga = last();
    saga.log(EMPTY, i16::MAX).unwrap();
    assert_eq!(broken(saga.txns().granted(ID, identity(i16::MAX))), "T4");

    let renew = |mut saga: Saga| {
        let state = TransactionLogValue { producer_id: ProducerId(6), ..saga.state(EMPTY, 0) };
        saga.record(Some(state))
    };
    renew(last()).unwrap();
    assert_eq!(broken(renew(Saga::new(true))), "T4");
}

#[test]
fn an_identity_is_logged_first_and_handed_out_once() {
    let mut saga = Saga::new(true);
    assert_eq!(broken(saga.txns().granted(ID, identity(0))), "T4");
    assert_eq!(broken(saga.txns().granted(ID, identity(1))), "T4");
    saga.log(EMPTY, 1).unwrap();
    assert_eq!(broken(saga.txns().granted("jade", identity(1))), "T4");
    saga.txns().granted(ID, identity(1)).unwrap();
}

#[test]
fn a_producer_that_was_replaced_gets_no_new_epoch() {
    let mut saga = Saga::new(true);
    saga.log(EMPTY, 1).unwrap();
    saga.txns().renewed(identity(0), identity(2)).unwrap();
    saga.txns().granted(ID, identity(1)).unwrap();
    saga.txns().renewed(identity(1), identity(2)).unwrap();
    assert_eq!(broken(saga.txns().renewed(identity(0), identity(2))), "T4");
}

#[test]
fn a_client_is_told_only_what_is_decided() {
    let mut saga = Saga::new(true);
    let txn = saga.begin();
    saga.txns().end_sent(txn, Commit);
    assert_eq!(broken(saga.txns().ended(txn, Commit)), "T4");
    saga.prepare(Abort).expect("it may have timed out");
    assert_eq!(broken(saga.txns().ended(txn, Commit)), "T1");
}

#[test]
fn a_late_end_is_excused_only_under_the_old_protocol_and_only_if_one_was_unanswered() {
    let late_commit = |is_bumping, unanswered| {
        let mut saga = Saga::new(false);
        let (first, _) = saga.transact(Commit);
        saga.txns().end_sent(first, unanswered);
        saga.is_bumping = is_bumping;
        let second = saga.begin();
        saga.write(second, 0);
        saga.log(PREPARE_COMMIT, 0)?;
        saga.txns().ended(second, Abort)
    };
    late_commit(false, Commit).unwrap();
    assert_eq!(broken(late_commit(false, Abort)), "T1");
    assert_eq!(broken(late_commit(true, Commit)), "T1");
}

#[test]
fn a_producer_is_turned_away_only_once_it_is_replaced() {
    let mut saga = Saga::new(true);
    let (txn, code) = (saga.begin(), ErrorCode::PRODUCER_FENCED);
    assert_eq!(broken(saga.txns().turned_away(identity(0), code, false)), "T4");
    saga.ask(txn, Commit).and_then(|()| saga.complete(Commit)).unwrap();
    saga.txns().turned_away(identity(0), code, false).unwrap();
    assert_eq!(broken(saga.txns().turned_away(identity(0), code, true)), "T4");
    saga.log(EMPTY, 2).unwrap();
    saga.txns().turned_away(identity(0), code, true).unwrap();
}
