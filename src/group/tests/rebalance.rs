use super::*;
use crate::{check_join, check_sync};

#[test]
fn a_new_member_is_told_its_id_and_joins_with_it() {
    let mut bench = Bench::new();
    let told = bench.join_now(newcomer(), 9);
    assert_eq!(told.error_code, ErrorCode::MEMBER_ID_REQUIRED);
    assert_eq!(told.member_id, "client-00000000-0000-0000-0000-000000000001");
    assert_eq!(bench.state(), "Empty");

    let member = bench.join_now(again(&told), 9);
    assert_eq!((member.error_code, member.generation_id), (ErrorCode::NONE, 1));
    assert_eq!((&member.leader, member.protocol_name.as_deref()), (&told.member_id, Some("range")));
    assert_eq!(member.members[0].metadata, subscription("a"));
}

#[test]
fn an_id_that_is_never_used_holds_up_a_rebalance_for_one_session() {
    let mut bench = Bench::new();
    let [leader] = bench.settle([newcomer()]);
    let told = bench.join_now(newcomer(), 9);
    let rejoin = bench.send_join(again(&leader), 9);
    bench.wait(SESSION - MOMENT);
    assert!(bench.is_parked(rejoin));
    bench.wait(MOMENT);
    assert_eq!(bench.joined(rejoin).generation_id, 2);
    assert_eq!(bench.join_now(again(&told), 9).error_code, ErrorCode::UNKNOWN_MEMBER_ID);
}

#[test]
fn newcomers_prolong_the_initial_delay_but_not_past_the_rebalance_timeout() {
    let mut bench = Bench::with(|settings| settings.initial_rebalance_delay = Duration::from_secs(3));
    let hasty = || JoinGroupRequest { rebalance_timeout_ms: 7000, ..newcomer() };
    let first = bench.send_join(hasty(), 3);
    for _ in 0..3 {
        bench.wait(Duration::from_millis(2200));
        bench.send_join(hasty(), 3);
    }
    bench.wait(Duration::from_millis(399));
    assert!(bench.is_parked(first));
    bench.wait(MOMENT);
    assert_eq!(bench.joined(first).members.len(), 4);
}

#[test]
fn followers_wait_for_the_leaders_assignment_and_get_only_their_own() {
    let mut bench = Bench::new();
    let [leader, follower, forgotten] = bench.gather([newcomer(), newcomer(), newcomer()]);
    assert_eq!((leader.members.len(), follower.members.len()), (3, 0));
    let waiting = bench.send_sync(&sync(&follower));
    assert!(bench.is_parked(waiting));

    let mut assignment = sync(&leader);
    assignment.assignments.pop();
    bench.send_sync(&assignment);
    assert_eq!(bench.synced(waiting).assignment, follower.member_id);
    let late = bench.send_sync(&sync(&forgotten));
    assert_eq!((bench.synced(late).error_code, bench.synced(late).assignment.len()), (ErrorCode::NONE, 0));
}

#[test]
fn members_vote_among_the_protocols_that_all_speak() {
    let mut bench = Bench::new();
    let [leader, ..] =
        bench.settle([speaking(&["x", "y", "z"]), speaking(&["z", "y"]), speaking(&["w", "z", "z", "y"])]);
    assert_eq!(leader.protocol_name.as_deref(), Some("z"));
    for stranger in [
        speaking(&["x"]),
        speaking(&[]),
        JoinGroupRequest { protocol_type: "connect".into(), ..speaking(&["z"]) },
    ] {
        assert_eq!(bench.join_now(stranger, 9).error_code, ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
    }
    assert_eq!(bench.state(), "Stable");
}

#[test]
fn a_follower_rebalances_the_group_only_by_changing_its_metadata() {
    let mut bench = Bench::new();
    let [leader, follower] = bench.settle([newcomer(), newcomer()]);
    assert_eq!(bench.join_now(again(&follower), 9), follower);
    assert_eq!(bench.heartbeat(&leader), Ok(()));

    // A cooperative member that has given up partitions says so in its metadata.
    let mut changed = again(&follower);
    changed.protocols[0].metadata = subscription("b");
    bench.send_join(changed, 9);
    let described = bench.coordinator.describe(GROUP, 6).members.remove(0);
    assert_eq!(
        (described.member_metadata.len(), described.member_assignment),
        (0, leader.member_id.clone().into())
    );
    assert_eq!(bench.heartbeat(&leader), Err(ErrorCode::REBALANCE_IN_PROGRESS));
    assert_eq!(bench.join_now(again(&leader), 9).members[1].metadata, subscription("b"));
    assert_eq!(bench.heartbeat(&leader), Err(ErrorCode::ILLEGAL_GENERATION));
}

#[test]
fn heartbeats_do_not_save_a_member_that_will_not_rejoin() {
    let mut bench = Bench::new();
    let [idle] = bench.settle([newcomer()]);
    let waiting = bench.send_join(newcomer(), 3);
    bench.wait_beating(REBALANCE, &[&idle]);
    let survivor = bench.joined(waiting);
    assert_eq!((&survivor.leader, survivor.members.len()), (&survivor.member_id, 1));
    assert_eq!(bench.heartbeat(&idle), Err(ErrorCode::UNKNOWN_MEMBER_ID));
}

#[test]
fn version_0_waits_for_a_rejoin_as_long_as_a_session() {
    let mut bench = Bench::new();
    let old = || JoinGroupRequest { rebalance_timeout_ms: -1, ..newcomer() };
    let first = bench.join_now(old(), 0);
    bench.send_sync(&sync(&first));
    let waiting = bench.send_join(old(), 0);
    bench.wait_beating(SESSION - Duration::from_secs(1), &[&first]);
    assert!(bench.is_parked(waiting));
    bench.wait_beating(Duration::from_secs(1), &[&first]);
    assert_eq!(bench.joined(waiting).members.len(), 1);
}

/// KAFKA-12890.
#[test]
fn heartbeats_do_not_save_a_leader_that_never_syncs() {
    let mut bench = Bench::new();
    let [leader, follower] = bench.gather([newcomer(), newcomer()]);
    let waiting = bench.send_sync(&sync(&follower));
    bench.wait_beating(REBALANCE, &[&leader]);
    assert_eq!(bench.synced(waiting).error_code, ErrorCode::REBALANCE_IN_PROGRESS);
    assert_eq!(bench.member_ids(), [follower.member_id]);
}

#[test]
fn heartbeats_do_not_save_a_follower_that_never_syncs() {
    let mut bench = Bench::new();
    let [leader, follower] = bench.gather([newcomer(), newcomer()]);
    bench.send_sync(&sync(&leader));
    bench.wait_beating(REBALANCE, &[&leader, &follower]);
    assert_eq!(bench.heartbeat(&follower), Err(ErrorCode::UNKNOWN_MEMBER_ID));
    assert_eq!(bench.heartbeat(&leader), Err(ErrorCode::REBALANCE_IN_PROGRESS));
}

#[test]
fn a_session_starts_with_the_assignment_whether_or_not_the_member_waited_for_it() {
    let mut bench = Bench::new();
    let [leader, early, late] = bench.gather([newcomer(), newcomer(), newcomer()]);
    bench.send_sync(&sync(&early));
    bench.wait_beating(SESSION / 2, &[&leader]);
    bench.send_sync(&sync(&leader));
    bench.send_sync(&sync(&late));
    bench.wait_beating(SESSION - Duration::from_secs(1), &[&leader]);
    assert_eq!((bench.heartbeat(&early), bench.heartbeat(&late)), (Ok(()), Ok(())));
}

#[test]
fn silent_members_are_removed_until_the_group_is_empty() {
    let mut bench = Bench::new();
    let [talker, _] = bench.settle([newcomer(), newcomer()]);
    bench.wait_beating(SESSION, &[&talker]);
    assert_eq!((&*bench.state(), bench.member_ids()), ("PreparingRebalance", vec![talker.member_id]));
    bench.wait(SESSION);
    assert_eq!(bench.state(), "Empty");
    assert_eq!(bench.join_now(newcomer(), 3).generation_id, 3);
}

#[test]
fn several_members_leave_in_one_rebalance() {
    let mut bench = Bench::new();
    let [first, second, stayer] = bench.gather([newcomer(), newcomer(), newcomer()]);
    let waiting = bench.send_sync(&sync(&second));
    let codes = bench.leave(&[(&first.member_id, None), ("nobody", None), (&second.member_id, None)]);
    assert_eq!(codes, [ErrorCode::NONE, ErrorCode::UNKNOWN_MEMBER_ID, ErrorCode::NONE]);
    assert_eq!(bench.synced(waiting).error_code, ErrorCode::UNKNOWN_MEMBER_ID);
    let next = bench.join_now(again(&stayer), 9);
    assert_eq!((next.generation_id, next.leader), (2, stayer.member_id));
}

#[test]
fn a_full_group_turns_newcomers_away_and_shrinks_to_a_lower_limit() {
    let mut bench = Bench::with(|settings| settings.max_group_size = 2);
    let [slow, quick] = bench.settle([newcomer(), newcomer()]);
    assert_eq!(bench.join_now(newcomer(), 9).error_code, ErrorCode::GROUP_MAX_SIZE_REACHED);

    bench.coordinator.settings.max_group_size = 1;
    bench.fail_over();
    let waiting = bench.send_join(again(&quick), 9);
    assert_eq!(bench.join_now(again(&slow), 9).error_code, ErrorCode::GROUP_MAX_SIZE_REACHED);
    assert_eq!(bench.joined(waiting).members.len(), 1);
}

#[test]
fn an_assignment_that_cannot_be_stored_is_given_to_nobody() {
    let mut bench = Bench::new();
    let [leader, follower] = bench.gather([newcomer(), newcomer()]);
    bench.log.max_batch_bytes = 100;
    let tickets = [bench.send_sync(&sync(&follower)), bench.send_sync(&sync(&leader))];
    for response in tickets.map(|ticket| bench.synced(ticket)) {
        assert_eq!((response.error_code, response.assignment.len()), (ErrorCode::UNKNOWN_SERVER_ERROR, 0));
    }
    assert_eq!(bench.state(), "PreparingRebalance");
}

#[test]
fn a_group_whose_emptiness_cannot_be_stored_empties_again_after_a_failover() {
    let mut bench = Bench::new();
    let [member] = bench.settle([newcomer()]);
    (bench.log.max_batch_bytes, bench.checks_replay) = (1, false);
    bench.leave(&[(&member.member_id, None)]);
    assert_eq!(bench.state(), "Empty");
    bench.fail_over();
    assert_eq!(bench.state(), "Stable");
    bench.wait(SESSION);
    assert_eq!(bench.state(), "Empty");
}

#[test]
fn a_sync_must_name_the_right_member_generation_and_protocol() {
    let mut bench = Bench::new();
    let [member] = bench.gather([newcomer()]);
    for (request, code) in [
        (SyncGroupRequest { group_id: "other".into(), ..sync(&member) }, ErrorCode::UNKNOWN_MEMBER_ID),
        (SyncGroupRequest { member_id: "other".into(), ..sync(&member) }, ErrorCode::UNKNOWN_MEMBER_ID),
        (SyncGroupRequest { generation_id: 7, ..sync(&member) }, ErrorCode::ILLEGAL_GENERATION),
        (
            SyncGroupRequest { protocol_name: Some("x".into()), ..sync(&member) },
            ErrorCode::INCONSISTENT_GROUP_PROTOCOL,
        ),
    ] {
        let ticket = bench.send_sync(&request);
        assert_eq!(bench.synced(ticket).error_code, code);
    }
    assert_eq!(check_sync(&sync(&member), 4), Ok(()));
    assert_eq!(check_sync(&sync(&member), 5), Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL));
}

#[test]
fn a_join_needs_a_group_id_and_a_session_within_bounds() {
    let check = |request| check_join(&request, &Settings::default());
    assert_eq!(
        check(JoinGroupRequest { group_id: String::new(), ..newcomer() }),
        Err(ErrorCode::INVALID_GROUP_ID)
    );
    for (session_timeout_ms, allowed) in
        [(-1, false), (5999, false), (6000, true), (1_800_000, true), (1_800_001, false)]
    {
        let expected = if allowed { Ok(()) } else { Err(ErrorCode::INVALID_SESSION_TIMEOUT) };
        assert_eq!(check(JoinGroupRequest { session_timeout_ms, ..newcomer() }), expected);
    }
}

#[test]
fn groups_are_listed_by_state_and_type() {
    let mut bench = Bench::new();
    bench.settle([newcomer()]);
    bench.send_commit(&OffsetCommitRequest { group_id: "tool".into(), ..bench.commit_request("a", 1) }, 9);
    let list = |states: &[&str], types: &[&str]| {
        let owned = |names: &[&str]| names.iter().map(|name| name.to_string()).collect();
        let request = ListGroupsRequest { states_filter: owned(states), types_filter: owned(types) };
        bench.coordinator.list(&request).into_iter().map(|group| group.group_id).collect::<Vec<_>>()
    };
    assert_eq!(list(&[], &[]), ["g", "tool"]);
    assert_eq!(list(&[" STABLE "], &["Classic"]), ["g"]);
    assert_eq!(list(&["empty", "Dead"], &[]), ["tool"]);
    assert!(list(&[], &["consumer"]).is_empty());
}

#[test]
fn a_thousand_members_settle_in_one_generation() {
    let mut bench = Bench { checks_replay: false, ..Bench::new() };
    let members = bench.settle::<1000>(std::array::from_fn(|_| newcomer()));
    bench.fail_over();
    assert!(members.iter().all(|member| member.generation_id == 1 && bench.heartbeat(member).is_ok()));
    assert_eq!(bench.log.records.len(), 2);
}
