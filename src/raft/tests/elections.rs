use super::*;

fn without_fast_failover(count: i32) -> Quorum {
    let mut quorum = Quorum::stopped(count);
    (1..=count).for_each(|id| quorum.node(id).settings.fast_failover = false);
    let mut quorum = quorum.started();
    quorum.run(LONG);
    quorum
}

#[test]
fn a_new_quorum_elects_a_leader_at_once_and_keeps_it() {
    for count in [1, 2, 3, 5] {
        let mut quorum = Quorum::fixed(count);
        assert_eq!(quorum.leader(), Some(1));
        quorum.run(LONG);
        for id in 1..=count {
            assert_eq!((quorum.raft(id).epoch().0, quorum.raft(id).leader()), (1, Some(NodeId(1))));
            assert_eq!(quorum.raft(id).high_watermark(), Offset(1));
        }
    }
}

#[test]
fn half_of_the_voters_elect_nobody_and_open_no_epoch() {
    let mut quorum = Quorum::stopped(4);
    quorum.start(1);
    quorum.start(2);
    quorum.run(LONG);
    assert_eq!((quorum.leader(), quorum.raft(1).epoch().0), (None, 0));
    quorum.start(3);
    quorum.run(MOMENT);
    assert!(quorum.leader().is_some());
}

#[test]
fn a_dead_leader_is_replaced_without_waiting_for_a_timeout() {
    let mut quorum = Quorum::fixed(5);
    for (dead, successor) in [(1, 2), (2, 3)] {
        quorum.kill(dead);
        quorum.run(MOMENT);
        assert_eq!(quorum.leader(), Some(successor));
        assert!(quorum.has_committed_all(successor));
    }
}

#[test]
fn a_voter_with_a_shorter_log_makes_way_at_once() {
    let mut quorum = Quorum::fixed(3);
    quorum.kill(2);
    quorum.write(1, "committed by 1 and 3");
    quorum.kill(1);
    quorum.start(2);
    quorum.run(MOMENT);
    assert_eq!(quorum.leader(), Some(3));
    assert_eq!(quorum.values(2), ["committed by 1 and 3"]);
}

#[test]
fn without_fast_failover_a_dead_leader_gets_the_fetch_timeout() {
    let mut quorum = without_fast_failover(3);
    quorum.kill(quorum.leader().unwrap());
    quorum.run(FETCH_TIMEOUT / 2);
    assert_eq!(quorum.leader(), None);
    quorum.run(FETCH_TIMEOUT);
    assert!(quorum.leader().is_some());
}

#[test]
fn a_silent_leader_gets_the_fetch_timeout_and_resigns_by_itself() {
    let mut quorum = Quorum::fixed(3);
    quorum.isolated.insert(1);
    quorum.run(FETCH_TIMEOUT / 2);
    assert_eq!(quorum.leader(), Some(1));
    quorum.run(FETCH_TIMEOUT + MOMENT);
    assert_eq!(quorum.leader(), Some(2));
    assert_ne!(quorum.raft(1).role(), RoleName::Leader);

    quorum.isolated.clear();
    quorum.run(LONG);
    assert_eq!((quorum.raft(1).leader(), quorum.raft(1).epoch().0), (Some(NodeId(2)), 2));
}

#[test]
fn a_voter_that_was_cut_off_does_not_unseat_the_leader() {
    let mut quorum = Quorum::fixed(3);
    quorum.isolated.insert(3);
    quorum.run(LONG);
    quorum.isolated.clear();
    quorum.run(LONG);
    assert_eq!((quorum.leader(), quorum.raft(3).epoch().0), (Some(1), 1));
    assert!(quorum.raft(3).is_in_touch());
}

#[test]
fn a_pre_vote_is_refused_while_the_leader_answers_and_binds_nobody() {
    let mut quorum = Quorum::fixed(3);
    let Request::Vote(ballot) = ballot(3, 1, end(1, 1)) else { unreachable!() };
    let pre_vote = Request::Vote(Ballot { pre_vote: true, ..ballot });
    assert_eq!(quorum.ask(2, pre_vote.clone()).body, Body::Empty);

    // Node 2 has no reason to know yet, and finds out by trying.
    quorum.refusing.insert(1);
    assert_eq!(quorum.ask(2, pre_vote).body, Body::VoteGranted);
}

#[test]
fn a_leader_that_stops_hands_over_at_once_even_without_fast_failover() {
    let mut quorum = without_fast_failover(3);
    let old = quorum.leader().unwrap();
    quorum.raft(old).retire();
    quorum.run(MOMENT);
    assert!(quorum.raft(old).has_retired());
    assert!(quorum.leader().is_some_and(|new| new != old));
}

#[test]
fn a_restarted_leader_never_resumes_its_epoch() {
    for count in [1, 3] {
        let mut quorum = Quorum::fixed(count);
        quorum.kill(1);
        quorum.start(1);
        assert_eq!((quorum.raft(1).role(), quorum.raft(1).leader()), (RoleName::Resigned, None));
        quorum.run(MOMENT);
        let leader = quorum.leader().unwrap();
        assert_eq!(quorum.raft(leader).epoch().0, 2);
    }
}

#[test]
fn a_vote_survives_a_restart() {
    let mut quorum = Quorum::stopped(3);
    quorum.start(1);
    assert_eq!(quorum.ask(1, ballot(2, 7, LogEnd::EMPTY)).body, Body::VoteGranted);
    quorum.kill(1);
    quorum.start(1);
    assert_eq!(quorum.ask(1, ballot(3, 7, LogEnd::EMPTY)).body, Body::Empty);
    assert_eq!(quorum.ask(1, ballot(2, 7, LogEnd::EMPTY)).body, Body::VoteGranted);
}

#[test]
fn a_vote_goes_to_the_later_epoch_before_the_longer_log() {
    let mut quorum = Quorum::fixed(3);
    quorum.write(1, "a");
    quorum.isolated.insert(3);
    assert_eq!(quorum.ask(3, ballot(2, 5, end(1, 1))).body, Body::Empty);
    assert_eq!(quorum.ask(3, ballot(2, 6, end(9, 0))).body, Body::Empty);
    assert_eq!(quorum.ask(3, ballot(2, 7, end(1, 2))).body, Body::VoteGranted);
}

#[test]
fn stale_and_impossible_requests_change_nothing() {
    let mut quorum = Quorum::fixed(3);
    quorum.kill(1);
    quorum.run(MOMENT);
    let begin = |epoch, leader| Request::BeginEpoch {
        epoch: LeaderEpoch(epoch),
        leader: NodeId(leader),
        endpoints: vec![endpoint(leader)],
        voter: None,
    };
    let resign =
        Request::EndEpoch { epoch: LeaderEpoch(1), leader: NodeId(1), endpoints: vec![], successors: vec![] };
    for (request, error) in [
        (ballot(1, 1, LogEnd::EMPTY), ErrorCode::FENCED_LEADER_EPOCH),
        (begin(1, 1), ErrorCode::FENCED_LEADER_EPOCH),
        (resign, ErrorCode::FENCED_LEADER_EPOCH),
        (fetch(1, 1, end(1, 1)), ErrorCode::FENCED_LEADER_EPOCH),
        (fetch(1, 3, end(1, 1)), ErrorCode::UNKNOWN_LEADER_EPOCH),
        (fetch(1, 2, end(-1, 1)), ErrorCode::INVALID_REQUEST),
        (ballot(1, 3, end(1, 3)), ErrorCode::INVALID_REQUEST),
        (ballot(-1, 3, LogEnd::EMPTY), ErrorCode::INVALID_REQUEST),
        (ballot(1, i32::MAX, LogEnd::EMPTY), ErrorCode::INVALID_REQUEST),
        (begin(2, 1), ErrorCode::INVALID_REQUEST),
    ] {
        for id in [2, 3] {
            let response = quorum.ask(id, request.clone());
            assert_eq!(
                (response.error, response.epoch.0, response.leader),
                (error, 2, Some(NodeId(2))),
                "{request:?}"
            );
        }
    }
}

#[test]
fn the_log_gives_the_epoch_when_the_file_is_lost_and_the_last_epoch_does_not_wrap() {
    let mut quorum = Quorum::fixed(1);
    let (settings, membership) = (quorum.node(1).settings.clone(), quorum.raft(1).membership().clone());
    let restore = |epoch| {
        let disk = Recovered {
            election: None,
            log: Outline::starting_at(end(9, epoch)),
            membership: membership.clone(),
        };
        Raft::restore(settings.clone(), disk, 0, Default::default()).map(|raft| raft.epoch().0)
    };
    assert_eq!((restore(4), restore(i32::MAX)), (Ok(4), Err(RestoreError::EpochsExhausted)));
}

#[test]
fn a_peer_that_knows_no_pre_votes_is_asked_for_a_real_one() {
    let mut quorum = Quorum::stopped(3);
    quorum.start(1);
    let (raft, now) = (quorum.raft(1), Default::default());
    let Some(Effect::Send { id, .. }) = raft.poll(now) else { panic!("it asks for pre-votes") };
    raft.handle_outcome(id, Err(Failure::Unsupported), now);
    assert_eq!((raft.role(), raft.epoch().0), (RoleName::Candidate, 1));
}
