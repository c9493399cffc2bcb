use klamm_protocol::batch::batches;
use klamm_protocol::codec::Message;
use klamm_protocol::messages::*;
use klamm_protocol::records::group::{OffsetCommitKey, OffsetCommitValue};
use klamm_protocol::{ErrorCode, Offset};

use crate::harness::*;

#[test]
fn the_metadata_of_an_offset_comes_back_and_is_never_null() {
    let node = Node::started(&[("offset.metadata.max.bytes", "10")]);
    let mut connection = node.connect();
    let topic = connection.create("t", 1, &[]);
    connection.await_coordinator();
    assert_eq!(connection.committed("g", &topic, 7), (-1, Some(String::new())));

    for (metadata, expected) in [(None, ""), (Some("note"), "note")] {
        assert_eq!(connection.commit("g", &topic, (5, metadata), 8), ErrorCode::NONE);
        assert_eq!(connection.committed("g", &topic, 7), (5, Some(expected.into())));
    }
    assert_eq!(
        connection.commit("g", &topic, (6, Some("far too long")), 8),
        ErrorCode::OFFSET_METADATA_TOO_LARGE
    );
}

#[test]
fn each_member_gets_the_leaders_bytes_and_one_that_was_left_out_gets_none() {
    let node = Node::started(&[]);
    let (mut first, mut second) = (node.connect(), node.connect());
    first.await_coordinator();
    let mut leader = first.join_alone("g", 3);
    assert_eq!(first.call(&leader.sync_request(&[(&leader.id, "all")])).assignment, "all");

    let waiting = second.send(&join_request("g", ""), 3).unwrap();
    until("the leader hears of it", || {
        first.call(&leader.heartbeat_request()).error_code == ErrorCode::REBALANCE_IN_PROGRESS
    });
    let stale = leader.clone();
    leader.generation = first.call_at(&join_request("g", &leader.id), 3).generation_id;
    let joined = second.receive::<JoinGroupRequest>(waiting, 3).unwrap();
    let follower = Member { id: joined.member_id, ..leader.clone() };
    assert_eq!((joined.leader, joined.generation_id, joined.members), (leader.id.clone(), 2, vec![]));

    let waiting = second.send(&follower.sync_request(&[]), 5).unwrap();
    assert_eq!(first.call(&leader.sync_request(&[(&leader.id, "still all")])).assignment, "still all");
    let synced = second.receive::<SyncGroupRequest>(waiting, 5).unwrap();
    assert_eq!((synced.error_code, synced.assignment.len()), (ErrorCode::NONE, 0));
    assert_eq!(first.call(&stale.heartbeat_request()).error_code, ErrorCode::ILLEGAL_GENERATION);
}

/// Older releases of sarama do not retry a join that is told to wait for the coordinator.
#[test]
fn the_first_join_after_finding_a_new_coordinator_is_served() {
    let node = Node::started(&[("offsets.topic.num.partitions", "50")]);
    let mut connection = node.connect();
    let find = FindCoordinatorRequest { key: "g".into(), ..rest() };
    until("a coordinator is named", || connection.call_at(&find, 0).error_code.is_ok());
    assert_eq!(connection.join_alone("g", 1).generation, 1);
}

#[test]
fn a_group_and_its_offsets_outlive_a_crash() {
    let mut node = Node::started(&[]);
    let mut connection = node.connect();
    let topic = connection.create("t", 1, &[]);
    connection.await_coordinator();
    connection.commit("g", &topic, (42, Some("note")), 8);
    let member = connection.join_alone("g", 9);
    connection.call(&member.sync_request(&[(&member.id, "share")]));
    node.kill();
    node.start();

    let mut connection = node.connect();
    connection.await_coordinator();
    assert_eq!(connection.call(&member.heartbeat_request()).error_code, ErrorCode::NONE);
    assert_eq!(only(connection.describe_group("g", 6).members).member_assignment, "share");
    assert_eq!(connection.committed("g", &topic, 9), (42, Some("note".into())));
}

/// Lag monitors read the offsets topic themselves.
#[test]
fn a_commit_can_be_read_from_the_offsets_topic_which_clients_cannot_write() {
    let node = Node::started(&[("offsets.topic.num.partitions", "1")]);
    let mut connection = node.connect();
    let topic = connection.create("t", 1, &[]);
    connection.await_coordinator();
    connection.commit("g", &topic, (42, None), 8);

    let described = connection.metadata("__consumer_offsets");
    assert!(described.is_internal);
    let offsets = Topic { name: described.name.unwrap(), id: described.topic_id };
    let stored = only(batches(connection.fetch(&offsets, 0, 10_000).records.unwrap().into_bytes())).unwrap();
    let record = only(stored.records()).unwrap();
    let (key, value) = (record.key.unwrap(), record.value.unwrap());

    assert_eq!(key[..2], [0, 1]);
    let expected = OffsetCommitKey { group: "g".into(), topic: "t".into(), partition: 0 };
    assert_eq!(OffsetCommitKey::from_bytes(key.slice(2..), 0), Ok(expected));
    assert_eq!(OffsetCommitValue::from_bytes(value.slice(2..), value[1].into()).unwrap().offset, Offset(42));
    assert_eq!(
        connection.produce(&offsets, batch(&["forged"])).error_code,
        ErrorCode::INVALID_TOPIC_EXCEPTION
    );
}

#[test]
fn offsets_go_with_their_topic() {
    let node = Node::started(&[]);
    let mut connection = node.connect();
    let topic = connection.create("t", 1, &[]);
    connection.await_coordinator();
    assert_eq!(connection.commit("g", &topic, (42, None), 8), ErrorCode::NONE);

    connection
        .call_at(&DeleteTopicsRequest { topic_names: vec!["t".into()], timeout_ms: 30_000, ..rest() }, 5);
    until("the offset is gone", || connection.committed("g", &topic, 7).0 == -1);
}
