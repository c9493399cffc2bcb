use super::*;

#[test]
fn a_restarted_member_gets_its_assignment_back_and_fences_its_former_self() {
    let mut bench = Bench::new();
    let [leader, before] = bench.settle([instance("one"), instance("two")]);
    let after = bench.join_now(instance("two"), 9);
    assert_eq!((after.generation_id, &after.leader), (1, &leader.member_id));
    assert!(after.member_id.starts_with("two-") && after.member_id != before.member_id);

    bench.fail_over();
    let ticket = bench.send_sync(&sync(&after));
    assert_eq!(bench.synced(ticket).assignment, before.member_id);
    assert_eq!(bench.heartbeat(&leader), Ok(()));
    assert_eq!(bench.heartbeat_as(&before, Some("two")), Err(ErrorCode::FENCED_INSTANCE_ID));
    assert_eq!(bench.heartbeat_as(&after, Some("three")), Err(ErrorCode::UNKNOWN_MEMBER_ID));
}

#[test]
fn a_restarted_leader_makes_no_new_assignment() {
    let mut bench = Bench::new();
    bench.settle([instance("one"), instance("two")]);
    let modern = bench.join_now(instance("one"), 9);
    assert_eq!((&modern.leader, modern.skip_assignment, modern.members.len()), (&modern.member_id, true, 2));
    let older = bench.join_now(instance("one"), 8);
    assert_eq!((&older.leader, older.skip_assignment, older.members.len()), (&modern.member_id, false, 0));
    assert_eq!(bench.state(), "Stable");
}

#[test]
fn a_restart_that_changes_the_protocol_rebalances() {
    let mut bench = Bench::new();
    bench.settle([instance("one")]);
    let upgraded =
        JoinGroupRequest { protocols: speaking(&["sticky", "range"]).protocols, ..instance("one") };
    let member = bench.join_now(upgraded, 9);
    assert_eq!((member.generation_id, member.protocol_name.as_deref()), (2, Some("sticky")));
}

#[test]
fn a_restart_during_a_rebalance_fences_the_requests_left_behind() {
    let mut bench = Bench::new();
    let [_, follower] = bench.gather([instance("one"), instance("two")]);
    let old_sync = bench.send_sync(&sync(&follower));
    let old_join = bench.send_join(instance("two"), 9);
    assert_eq!(bench.synced(old_sync).error_code, ErrorCode::FENCED_INSTANCE_ID);
    assert_eq!(bench.state(), "PreparingRebalance");
    bench.send_join(instance("two"), 9);
    assert_eq!(bench.joined(old_join).error_code, ErrorCode::FENCED_INSTANCE_ID);
}

#[test]
fn an_absent_member_keeps_its_place_but_not_the_lead() {
    let mut bench = Bench::new();
    let [absent] = bench.settle([instance("one")]);
    let waiting = bench.send_join(newcomer(), 3);
    bench.wait_beating(REBALANCE, &[&absent]);
    let joined = bench.joined(waiting);
    assert_eq!((&joined.leader, joined.members.len()), (&joined.member_id, 2));
}

#[test]
fn a_group_of_absent_members_with_no_rebalance_timeout_waits_without_spinning() {
    let mut bench = Bench::new();
    let [_, leaver] = bench.settle([instance("one"), newcomer()]);
    bench.join_now(JoinGroupRequest { rebalance_timeout_ms: 0, ..instance("one") }, 9);
    bench.leave(&[(&leaver.member_id, None)]);
    bench.wait(SESSION - MOMENT);
    assert_eq!(bench.state(), "PreparingRebalance");
    bench.wait(MOMENT);
    assert_eq!(bench.state(), "Empty");
}

#[test]
fn an_operator_removes_a_member_by_its_instance_id() {
    let mut bench = Bench::new();
    bench.settle([instance("one")]);
    let codes = bench.leave(&[("wrong", Some("one")), ("", Some("two")), ("", None), ("", Some("one"))]);
    let unknown = ErrorCode::UNKNOWN_MEMBER_ID;
    assert_eq!(codes, [ErrorCode::FENCED_INSTANCE_ID, unknown, unknown, ErrorCode::NONE]);
    assert_eq!(bench.state(), "Empty");
}

#[test]
fn a_takeover_that_cannot_be_stored_leaves_the_old_member_in_place() {
    let mut bench = Bench::new();
    let [before] = bench.settle([instance("one")]);
    bench.log.max_batch_bytes = 10;
    assert_eq!(bench.join_now(instance("one"), 9).error_code, ErrorCode::UNKNOWN_SERVER_ERROR);
    assert_eq!(bench.heartbeat_as(&before, Some("one")), Ok(()));
}

#[test]
fn the_longest_instance_id_gives_a_member_id_that_can_be_stored() {
    let mut bench = Bench::new();
    let [member] = bench.settle([instance(&"€".repeat(10_922))]);
    bench.fail_over();
    assert_eq!(bench.heartbeat(&member), Ok(()));
}
