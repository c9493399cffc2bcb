//! Groups whose coordinator dies, is deposed, or cannot commit.

use klamm_protocol::messages::{FindCoordinatorRequest, JoinGroupRequest, ListGroupsRequest};
use klamm_protocol::{ErrorCode, NodeId};
use rdkafka::consumer::{CommitMode, Consumer};

use super::{SAFE, SHORT_SESSIONS, assert_listed_in_new_epochs};
use crate::harness::clients::*;
use crate::harness::*;

const OFFSETS: &str = "__consumer_offsets";

fn member_ids(coordinator: &Node) -> Vec<String> {
    let members = coordinator.connect().describe_group("g", 6).members;
    let mut ids = Vec::from_iter(members.into_iter().map(|member| member.member_id));
    ids.sort();
    ids
}

#[test]
fn a_group_keeps_its_members_and_offsets_when_its_coordinator_is_killed() {
    let (mut cluster, values) = (Cluster::started(&[COMBINED; 3], &SAFE), numbered(0..600, 3));
    cluster.create("t", &[&[1, 2, 3], &[2, 3, 1], &[3, 1, 2], &[1, 3, 2]], &[]);
    let mut group = Group::new(&cluster, "range");
    group.config.set("enable.auto.commit", "false");
    let commit = |group: &Group| {
        for member in &group.members {
            until("the offsets are committed", || member.commit_consumer_state(CommitMode::Sync).is_ok());
        }
    };
    group.join(None);
    until("one holds all", || group.shares() == [4]);
    group.join(None);
    until("each holds two", || group.shares() == [2, 2]);
    write_spread(&cluster, &values[..200]);
    group.expect(&values[..200]);
    commit(&group);

    let first = cluster.coordinator("g");
    let members = member_ids(&cluster[first]);
    cluster[first].kill();
    write_spread(&cluster, &values[200..400]);
    group.expect(&values[..400]);
    commit(&group);
    let second = cluster.coordinator("g");
    assert_eq!(member_ids(&cluster[second]), members);

    // What the second coordinator acknowledged last is where new members begin under a third.
    cluster.start();
    cluster.await_isr(OFFSETS, &[1, 2, 3]);
    group.members.clear();
    cluster[second].kill();
    write_spread(&cluster, &values[400..]);
    group.join(None);
    group.expect(&values);
}

#[test]
fn a_deposed_coordinator_tells_a_waiting_join_and_its_successor_knows_the_group() {
    let mut cluster = Cluster::started(&[CONTROLLER, BROKER, BROKER], &SHORT_SESSIONS);
    let deposed = cluster.coordinator("g");
    let mut connection = cluster[deposed].connect();
    let member = connection.join_alone("g", 9);
    connection.call(&member.sync_request(&[(&member.id, "share")]));
    let mut waiting = cluster[deposed].connect();
    let sent = waiting.send(&join_request("g", ""), 3).unwrap();
    until("the second member waits", || {
        connection.describe_group("g", 6).group_state == "PreparingRebalance"
    });

    cluster[deposed].pause();
    cluster.await_brokers();
    cluster[deposed].resume();
    assert_eq!(waiting.receive::<JoinGroupRequest>(sent, 3).unwrap().error_code, ErrorCode::NOT_COORDINATOR);
    let successor = cluster.coordinator("g");
    assert_ne!(successor, deposed);
    assert_eq!(cluster[successor].connect().call(&member.heartbeat_request()).error_code, ErrorCode::NONE);
}

#[test]
fn a_group_is_listed_while_its_coordinator_takes_new_leader_epochs() {
    let cluster = Cluster::started(&[COMBINED, BROKER], &[("offsets.topic.num.partitions", "1")]);
    let (topic, coordinator) = (cluster.create("t", &[&[1]], &[]), cluster.coordinator("g"));
    let mut connection = cluster[coordinator].connect();
    until("an offset is committed", || connection.commit("g", &topic, (1, None), 8).is_ok());
    assert_listed_in_new_epochs(&cluster, OFFSETS, || {
        let answer = connection.call(&ListGroupsRequest::default());
        (answer.error_code, answer.groups.len())
    });
}

#[test]
fn a_commit_is_acknowledged_only_once_it_is_replicated() {
    let settings = [SAFE[0], ("offsets.commit.timeout.ms", "500")];
    let mut cluster = Cluster::started(&[CONTROLLER, BROKER, BROKER], &settings);
    let (topic, coordinator) = (cluster.create("t", &[&[2, 3]], &[]), cluster.coordinator("g"));
    let (mut connection, follower) = (cluster[coordinator].connect(), NodeId(5 - coordinator.0));
    until("an offset is committed", || connection.commit("g", &topic, (1, None), 8).is_ok());

    cluster[follower].pause();
    assert_eq!(connection.commit("g", &topic, (2, None), 8), ErrorCode::COORDINATOR_NOT_AVAILABLE);
    cluster[follower].resume();
    until("an offset is committed", || connection.commit("g", &topic, (3, None), 8).is_ok());

    cluster[follower].stop();
    cluster.await_isr(OFFSETS, &[coordinator.0]);
    assert_eq!(connection.commit("g", &topic, (4, None), 8), ErrorCode::COORDINATOR_NOT_AVAILABLE);
    assert_eq!(connection.committed("g", &topic, 7).0, 3);

    cluster.start();
    until("an offset is committed", || connection.commit("g", &topic, (5, None), 8).is_ok());
    assert_eq!(cluster[follower].connect().commit("g", &topic, (6, None), 8), ErrorCode::NOT_COORDINATOR);
}

#[test]
fn the_offsets_topic_waits_for_as_many_brokers_as_it_needs_replicas() {
    let mut cluster = Cluster::started(&[COMBINED, BROKER], &[("offsets.topic.replication.factor", "3")]);
    let find = FindCoordinatorRequest { key: "g".into(), ..rest() };
    assert_eq!(cluster.connect().call_at(&find, 3).error_code, ErrorCode::COORDINATOR_NOT_AVAILABLE);
    assert_eq!(cluster.connect().metadata(OFFSETS).error_code, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);

    cluster.add(BROKER);
    cluster.coordinator("g");
    cluster.await_isr(OFFSETS, &[1, 2, 3]);
}
