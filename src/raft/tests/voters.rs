use super::*;

fn add(id: i32) -> Request {
    Request::AddVoter { voter: voter(id), timeout: LONG, wait_for_commit: true }
}

fn remove(id: i32) -> Request {
    Request::RemoveVoter(voter(id).key)
}

fn with_observer(mut quorum: Quorum, id: i32) -> Quorum {
    quorum.add(id);
    quorum.start(id);
    quorum.run(MOMENT);
    quorum
}

#[test]
fn a_quorum_grows_from_one_and_outlives_its_founder() {
    let mut quorum = with_observer(with_observer(Quorum::dynamic(1), 2), 3);
    assert_eq!(quorum.voters(3), [1], "the first leader copies the formatter's voters into the log");
    for id in [2, 3] {
        assert_eq!(quorum.ask(1, add(id)).error, ErrorCode::NONE);
    }
    quorum.kill(1);
    quorum.run(MOMENT);
    assert_eq!((quorum.leader(), quorum.voters(2)), (Some(2), vec![1, 2, 3]));
}

#[test]
fn a_change_that_cannot_work_is_refused_with_its_reason() {
    let mut quorum = with_observer(Quorum::dynamic(3), 4);
    quorum.add(5).settings.bootstrap_servers = vec![endpoint(99)];
    quorum.start(5);
    let stranger = Request::RemoveVoter(ReplicaKey { id: NodeId(2), ..voter(9).key });
    for (to, request, error, reason) in [
        (2, add(4), ErrorCode::NOT_LEADER_OR_FOLLOWER, "does not lead"),
        (1, add(2), ErrorCode::DUPLICATE_VOTER, "remove it first"),
        (1, add(5), ErrorCode::REQUEST_TIMED_OUT, "has caught up"),
        (1, add(6), ErrorCode::REQUEST_TIMED_OUT, "cannot reach"),
        (1, remove(4), ErrorCode::VOTER_NOT_FOUND, "No voter"),
        (1, stranger, ErrorCode::VOTER_NOT_FOUND, "No voter"),
    ] {
        let response = quorum.ask(to, request);
        assert_eq!(response.error, error);
        assert!(matches!(&response.body, Body::Reason(text) if text.contains(reason)), "{response:?}");
    }
    assert_eq!(quorum.voters(1), [1, 2, 3]);
    assert_eq!(Quorum::dynamic(1).ask(1, remove(1)).error, ErrorCode::VOTER_NOT_FOUND);
    assert_eq!(Quorum::fixed(3).ask(1, remove(3)).error, ErrorCode::UNSUPPORTED_VERSION);
}

#[test]
fn a_removal_that_would_leave_no_majority_running_is_refused() {
    let mut quorum = Quorum::dynamic(3);
    quorum.kill(3);
    quorum.run(LONG);
    for id in [1, 2] {
        let response = quorum.ask(1, remove(id));
        assert_eq!((response.error, quorum.voters(1)), (ErrorCode::REQUEST_TIMED_OUT, vec![1, 2, 3]));
        assert!(matches!(&response.body, Body::Reason(text) if text.contains("no majority")), "{response:?}");
    }
    for id in [3, 2] {
        assert_eq!(quorum.ask(1, remove(id)).error, ErrorCode::NONE);
    }
}

#[test]
fn a_removal_does_not_count_on_a_voter_that_has_only_just_died_or_lost_its_disk() {
    for is_back_on_new_disk in [false, true] {
        let mut quorum = Quorum::dynamic(3);
        quorum.kill(3);
        if is_back_on_new_disk {
            quorum.add(3).settings.local.key.directory = voter(9).key.directory;
            quorum.start(3);
        }
        let removal = quorum.submit(1, remove(2));
        quorum.run(LONG);
        let response = quorum.answer(removal).unwrap().clone();
        assert_eq!((response.error, quorum.voters(1)), (ErrorCode::REQUEST_TIMED_OUT, vec![1, 2, 3]));
        assert!(matches!(&response.body, Body::Reason(text) if text.contains("no majority")), "{response:?}");
        assert_eq!(quorum.ask(1, remove(3)).error, ErrorCode::NONE);
    }
}

#[test]
fn a_removal_waits_for_a_voter_that_is_restarting() {
    let mut quorum = Quorum::dynamic(3);
    quorum.kill(3);
    let removal = quorum.submit(1, remove(2));
    quorum.run(MOMENT);
    assert_eq!((quorum.answer(removal).is_none(), quorum.voters(1)), (true, vec![1, 2, 3]));
    quorum.start(3);
    quorum.run(FETCH_TIMEOUT);
    assert_eq!((quorum.answer(removal).unwrap().error, quorum.voters(1)), (ErrorCode::NONE, vec![1, 3]));
}

#[test]
fn changes_go_one_at_a_time_and_one_that_is_cut_off_is_undone() {
    let mut quorum = Quorum::dynamic(3);
    let first = quorum.submit_until(1, remove(3), |quorum| quorum.voters(1) == [1, 2]);
    quorum.isolated.insert(1);
    assert_eq!((quorum.answer(first).is_none(), quorum.voters(1)), (true, vec![1, 2]));
    assert_eq!(quorum.ask(1, remove(2)).error, ErrorCode::REQUEST_TIMED_OUT);

    quorum.run(LONG);
    quorum.isolated.clear();
    quorum.run(LONG);
    assert!(quorum.answer(first).unwrap().error.is_error());
    assert_eq!(quorum.voters(1), [1, 2, 3]);
}

#[test]
fn a_leader_that_removes_itself_hands_over_and_observes() {
    let mut quorum = Quorum::dynamic(3);
    assert_eq!(quorum.ask(1, remove(1)).error, ErrorCode::NONE);
    quorum.run(MOMENT);
    let leader = quorum.leader().unwrap();
    assert_ne!(leader, 1);
    quorum.run(LONG);
    quorum.write(leader, "a");
    assert_eq!((quorum.raft(1).is_voter(), quorum.values(1)), (false, vec!["a".into()]));
}

#[test]
fn a_leader_that_has_removed_itself_waits_for_no_timeout_even_without_fast_failover() {
    let mut quorum = Quorum::dynamic(3);
    (1..=3).for_each(|id| quorum.node(id).settings.fast_failover = false);
    assert_eq!(quorum.ask(1, remove(1)).error, ErrorCode::NONE);
    quorum.run(MOMENT);
    quorum.write(quorum.leader().unwrap(), "a");
    quorum.run(MOMENT);
    assert_eq!(quorum.values(1), ["a"]);
}

#[test]
fn a_voter_whose_fellows_were_all_replaced_finds_the_quorum_through_a_bootstrap_server() {
    let mut quorum = with_observer(Quorum::dynamic(3), 4);
    quorum.kill(3);
    for change in [remove(3), add(4), remove(2), remove(1)] {
        assert_eq!(quorum.ask(1, change).error, ErrorCode::NONE);
    }
    quorum.run(MOMENT);
    quorum.kill(1);
    quorum.kill(2);
    quorum.node(3).settings.bootstrap_servers = vec![endpoint(4)];
    quorum.start(3);
    quorum.run(LONG);
    assert_eq!((quorum.raft(3).leader(), quorum.voters(3)), (Some(NodeId(4)), vec![4]));
}

#[test]
fn a_late_answer_vets_nobody_else() {
    let mut quorum = with_observer(with_observer(Quorum::dynamic(1), 2), 3);
    quorum.isolated.insert(2);
    quorum.submit(1, Request::AddVoter { voter: voter(2), timeout: Duration::ZERO, wait_for_commit: true });
    quorum.run(MOMENT);
    quorum.isolated.insert(3);
    let second = quorum.submit(1, add(3));
    // The question to node 2 runs out a moment before that to node 3.
    quorum.run(FETCH_TIMEOUT - MOMENT / 2);
    assert_eq!(quorum.answer(second), None);
}

#[test]
fn a_voter_on_a_replaced_disk_is_only_an_observer() {
    let mut quorum = Quorum::dynamic(3);
    quorum.kill(3);
    quorum.add(3).settings.local.key.directory = voter(33).key.directory;
    quorum.start(3);
    quorum.run(MOMENT);
    quorum.kill(2);
    quorum.write(1, "a");
    assert_eq!(quorum.values(3), ["a"]);
    assert!(!quorum.has_committed_all(1));
}

#[test]
fn a_controller_joins_by_itself_if_told_to_and_takes_the_place_of_its_old_disk() {
    let mut quorum = Quorum::dynamic(2);
    for directory in [voter(3).key.directory, voter(33).key.directory] {
        let settings = &mut quorum.add(3).settings;
        (settings.auto_join, settings.local.key.directory) = (true, directory);
        quorum.start(3);
        quorum.run(LONG);
        assert!(quorum.raft(1).voter(ReplicaKey { id: NodeId(3), directory }).is_some());
        quorum.kill(3);
    }
    let broker = &mut quorum.add(4).settings;
    (broker.auto_join, broker.is_controller) = (true, false);
    quorum.start(4);
    quorum.run(LONG);
    assert_eq!(quorum.voters(1), [1, 2, 3]);
}

#[test]
fn a_voter_that_has_moved_has_its_new_address_recorded() {
    for (count, moved) in [(1, 1), (3, 3)] {
        let mut quorum = Quorum::dynamic(count);
        quorum.kill(moved);
        quorum.node(moved).settings.local.endpoints[0].host = "elsewhere".into();
        quorum.start(moved);
        quorum.run(FETCH_TIMEOUT);
        assert_eq!(quorum.raft(1).voter(voter(moved).key).unwrap().endpoints[0].host, "elsewhere");
    }
}

#[test]
fn a_static_quorum_becomes_dynamic_once_every_voter_has_reported() {
    let mut quorum = Quorum::stopped(3);
    quorum.start(1);
    quorum.start(2);
    quorum.run(LONG);
    assert!(quorum.raft(1).upgrade_obstacle().unwrap().contains("voter 3"));
    quorum.start(3);
    quorum.run(FETCH_TIMEOUT);
    assert_eq!(quorum.raft(1).upgrade_obstacle(), None);

    quorum.raft(1).upgrade();
    quorum.run(MOMENT);
    assert_eq!((quorum.leader(), quorum.raft(1).epoch().0), (Some(1), 1));
    assert_eq!(quorum.raft(3).membership().voters(), VoterSet::new((1..=3).map(voter)).ok().as_ref());
    assert_eq!(quorum.ask(1, remove(3)).error, ErrorCode::NONE);
}

#[test]
fn a_second_process_with_a_voters_id_is_told_so_and_counts_for_nothing() {
    for twin_of in [1, 2] {
        let mut quorum = Quorum::fixed(3);
        quorum.add(9).settings.local.key.id = NodeId(twin_of);
        quorum.start(9);
        quorum.run(LONG);
        assert!(quorum.node(9).notices.contains(&Notice::DuplicateId(NodeId(twin_of))));
        assert_eq!((quorum.leader(), quorum.raft(1).epoch().0), (Some(1), 1));

        quorum.kill(3);
        quorum.node(2).disk_hangs = true;
        quorum.write(1, "a");
        quorum.run(MOMENT);
        assert!(!quorum.has_committed_all(1));
    }
}
