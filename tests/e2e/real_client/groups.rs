use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::KafkaError;

use crate::harness::clients::*;
use crate::harness::*;

fn members_share_the_partitions_and_take_over_from_each_other(strategy: &str) {
    let (node, values) = (Node::started(&[]), numbered(0..400, 3));
    node.connect().create("t", 4, &[]);
    let mut group = Group::new(&node, strategy);
    group.join(None);
    until("one holds all", || group.shares() == [4]);
    group.join(None);
    until("each holds two", || group.shares() == [2, 2]);
    write_spread(&node, &values[..200]);
    group.expect(&values[..200]);

    for member in &group.members {
        member.commit_consumer_state(CommitMode::Sync).or_else(already_committed).unwrap();
    }
    group.members.pop();
    until("the survivor holds all", || group.shares() == [4]);
    write_spread(&node, &values[200..]);
    group.expect(&values);
}

/// The client's own periodic commit may have come first.
fn already_committed(error: KafkaError) -> Result<(), KafkaError> {
    if error.rdkafka_error_code() == Some(rdkafka::error::RDKafkaErrorCode::NoOffset) {
        Ok(())
    } else {
        Err(error)
    }
}

#[test]
fn an_eager_group_shares_and_takes_over() {
    members_share_the_partitions_and_take_over_from_each_other("range");
}

#[test]
fn a_cooperative_group_shares_and_takes_over() {
    members_share_the_partitions_and_take_over_from_each_other("cooperative-sticky");
}

#[test]
fn a_static_member_comes_back_without_a_rebalance() {
    let node = Node::started(&[]);
    let mut connection = node.connect();
    connection.create("t", 4, &[]);
    let mut group = Group::new(&node, "range");
    group.join(Some("stays"));
    until("one holds all", || group.shares() == [4]);
    group.join(Some("bounces"));
    until("each holds two", || group.shares() == [2, 2]);

    // A heartbeat in the name of the member that stays tells which generation the group is in.
    let members = connection.describe_group("g", 6).members;
    let stayer =
        members.into_iter().find(|member| member.group_instance_id.as_deref() == Some("stays")).unwrap();
    let mut generation = || {
        let member = |generation| Member { group: "g".into(), id: stayer.member_id.clone(), generation };
        (1..100)
            .find(|&generation| connection.call(&member(generation).heartbeat_request()).error_code.is_ok())
            .unwrap()
    };
    let before = generation();
    group.members.pop();
    group.join(Some("bounces"));
    until("it has its share again", || group.shares() == [2, 2]);
    assert_eq!(generation(), before);
}

#[test]
fn a_group_resumes_from_its_offsets_after_a_crash() {
    let (mut node, values) = (Node::started(&[]), numbered(0..400, 3));
    node.connect().create("t", 4, &[]);
    write_spread(&node, &values[..200]);
    let mut group = Group::new(&node, "range");
    group.join(None);
    group.expect(&values[..200]);
    // Closing commits.
    group.members.clear();

    node.kill();
    node.start();
    write_spread(&node, &values[200..]);
    group.join(None);
    group.expect(&values);
}

#[test]
fn a_member_that_falls_silent_is_expelled() {
    let node = Node::started(&[("group.min.session.timeout.ms", "10")]);
    let mut connection = node.connect();
    connection.create("t", 4, &[]);
    connection.await_coordinator();
    let mut silent =
        klamm_protocol::messages::JoinGroupRequest { session_timeout_ms: 200, ..join_request("g", "") };
    (silent.protocol_type, silent.protocols[0].name) = ("consumer".into(), "range".into());
    // Version 0 of a subscription, to no topics and with no user data.
    silent.protocols[0].metadata = vec![0; 10].into();
    assert!(connection.call_at(&silent, 3).error_code.is_ok());

    let mut group = Group::new(&node, "range");
    group.join(None);
    until("the live member holds all", || group.shares() == [4]);
    assert_eq!(connection.describe_group("g", 6).members.len(), 1);
}
