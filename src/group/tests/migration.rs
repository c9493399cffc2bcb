use klamm_protocol::codec::Message;

use super::consumers::Consumer;
use super::*;
use crate::record::prefixed;

const REJOIN: Result<(), ErrorCode> = Err(ErrorCode::REBALANCE_IN_PROGRESS);

fn assignment(partitions: &[i32], user_data: Option<Bytes>) -> Bytes {
    let topic = ConsumerProtocolAssignmentTopicPartition { topic: "a".into(), partitions: partitions.into() };
    prefixed(0, &ConsumerProtocolAssignment { assigned_partitions: vec![topic], user_data }, 0)
}

/// A cooperative consumer of topic `a`.
fn owning(member_id: &str, partitions: &[i32]) -> JoinGroupRequest {
    let owned =
        ConsumerProtocolSubscriptionTopicPartition { topic: "a".into(), partitions: partitions.into() };
    let subscription = ConsumerProtocolSubscription {
        topics: vec!["a".into()],
        owned_partitions: vec![owned],
        ..Default::default()
    };
    let protocols =
        vec![JoinGroupRequestProtocol { name: "range".into(), metadata: prefixed(1, &subscription, 1) }];
    JoinGroupRequest { member_id: member_id.into(), protocols, ..newcomer() }
}

impl Bench {
    /// A classic group of one.
    fn lone_classic(&mut self, assignment: Bytes) -> JoinGroupResponse {
        let [member] = self.gather([newcomer()]);
        let assignments =
            vec![SyncGroupRequestAssignment { member_id: member.member_id.clone(), assignment }];
        self.send_sync(&SyncGroupRequest { assignments, ..sync(&member) });
        member
    }

    /// Joins and syncs, and gives the partitions that it is assigned.
    fn rejoin(&mut self, member: &mut JoinGroupResponse, request: JoinGroupRequest) -> Vec<i32> {
        *member = self.join_now(request, 9);
        let ticket = self.send_sync(&sync(member));
        let assignment = ConsumerProtocolAssignment::from_bytes(self.synced(ticket).assignment.slice(2..), 0);
        assignment.unwrap().assigned_partitions.into_iter().flat_map(|topic| topic.partitions).collect()
    }
}

#[test]
fn a_live_group_moves_to_the_consumer_protocol_and_back() {
    for fails_over in [false, true] {
        let mut bench = Bench::new();
        let mut old = bench.lone_classic(assignment(&[0, 1, 2, 3], None));
        let id = old.member_id.clone();
        let mut new = Consumer::new("new").joined(&mut bench);
        assert_eq!(
            (new.owned.len(), bench.heartbeat(&old), bench.commit_as(&old, "a", 5)),
            (0, REJOIN, ErrorCode::NONE)
        );
        assert_eq!(bench.rejoin(&mut old, owning(&id, &[0, 1, 2, 3])), [0, 1]);
        assert_eq!((new.beat(&mut bench), bench.heartbeat(&old)), (Ok(0), REJOIN));
        assert_eq!(bench.rejoin(&mut old, owning(&id, &[0, 1])), [0, 1]);
        assert_eq!((new.beat(&mut bench), bench.heartbeat(&old)), (Ok(2), Ok(())));
        assert_eq!(Vec::from_iter(bench.described().members.iter().map(|member| member.member_type)), [0, 1]);

        new.leave(&mut bench, -1);
        if fails_over {
            bench.fail_over();
            bench.wait_beating(SESSION, &[&old]);
        }
        assert_eq!(bench.heartbeat(&old), REJOIN, "the leaver's partitions need an owner");
        let led = bench.join_now(again(&old), 9);
        assert_eq!((led.generation_id, led.leader, bench.offset("a")), (old.generation_id + 1, id, 5));
    }
}

#[test]
fn what_a_cooperative_member_keeps_through_a_rebalance_is_not_given_away() {
    let mut bench = Bench::new();
    let old = bench.lone_classic(assignment(&[0, 1, 2, 3], None));
    bench.join_now(owning(&old.member_id, &[0, 1, 2, 3]), 9);
    assert_eq!(bench.state(), "CompletingRebalance");
    assert_eq!(Consumer::new("new").beat(&mut bench), Ok(0));
}

#[test]
fn joins_that_wait_are_sent_on_to_the_new_group() {
    let mut bench = Bench::new();
    bench.lone_classic(assignment(&[0], None));
    let waiting = bench.send_join(newcomer(), 3);
    Consumer::new("new").joined(&mut bench);
    assert_eq!(bench.joined(waiting).error_code, ErrorCode::REBALANCE_IN_PROGRESS);
    assert_eq!(bench.join_now(speaking(&["other"]), 3).error_code, ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
}

#[test]
fn a_group_that_cannot_move_is_left_as_it_was() {
    let custom = assignment(&[0], Some("state".into()));
    for (allows_upgrade, assignment) in
        [(false, assignment(&[0], None)), (true, custom), (true, "junk".into())]
    {
        let mut bench = Bench::with(|settings| settings.allows_upgrade = allows_upgrade);
        let old = bench.lone_classic(assignment);
        assert_eq!(Consumer::new("new").beat(&mut bench), Err(ErrorCode::GROUP_ID_NOT_FOUND));
        assert_eq!(bench.heartbeat(&old), Ok(()));
    }
}

#[test]
fn an_empty_group_takes_either_protocol_whatever_the_policy() {
    let mut bench =
        Bench::with(|settings| (settings.allows_upgrade, settings.allows_downgrade) = (false, false));
    bench.commit("a", 5);
    Consumer::new("m").joined(&mut bench).leave(&mut bench, -1);
    bench.settle([newcomer()]);
    assert_eq!(bench.offset("a"), 5);
}

#[test]
fn classic_members_alone_still_follow_their_topics_and_must_rejoin_in_time() {
    let mut bench = Bench::with(|settings| settings.allows_downgrade = false);
    let mut old = bench.lone_classic(assignment(&[0], None));
    Consumer::new("new").joined(&mut bench).leave(&mut bench, -1);
    let request = again(&old);
    assert_eq!(bench.rejoin(&mut old, request).len(), 4);
    bench.topics.1 = 5;
    bench.wait_beating(REBALANCE, &[&old]);
    assert_eq!(bench.heartbeat(&old), REJOIN);
    bench.wait(Duration::from_secs(1));
    assert_eq!(bench.heartbeat(&old), Err(ErrorCode::UNKNOWN_MEMBER_ID));
}

#[test]
fn a_static_member_that_returns_as_a_classic_one_takes_the_group_back_without_a_rebalance() {
    let mut bench = Bench::new();
    Consumer::new("m")
        .with(|request| request.instance_id = Some("i".into()))
        .joined(&mut bench)
        .leave(&mut bench, -2);
    let mut member = JoinGroupResponse::default();
    assert_eq!(bench.rejoin(&mut member, instance("i")).len(), 4);
    assert_eq!((&*bench.state(), bench.heartbeat_as(&member, Some("i"))), ("Stable", Ok(())));
}
