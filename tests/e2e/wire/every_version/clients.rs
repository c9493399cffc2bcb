//! What clients ask of a broker. Each exercise is given a topic with two records, whose name is also its group's.

use klamm_protocol::messages::*;
use klamm_protocol::{ApiKey, ErrorCode, LeaderEpoch, NodeId, Offset, ProducerId};

use super::OK;
use crate::harness::*;

pub fn exercise_of(key: ApiKey) -> Option<fn(&mut Connection, &Topic, i16)> {
    Some(match key {
        ApiKey::API_VERSIONS => api_versions,
        ApiKey::METADATA => metadata,
        ApiKey::DESCRIBE_CLUSTER => describe_cluster,
        ApiKey::DESCRIBE_TOPIC_PARTITIONS => describe_topic_partitions,
        ApiKey::DESCRIBE_CONFIGS => describe_configs,
        ApiKey::CREATE_TOPICS => create_topics,
        ApiKey::CREATE_PARTITIONS => create_partitions,
        ApiKey::DELETE_TOPICS => delete_topics,
        ApiKey::PRODUCE => produce,
        ApiKey::INIT_PRODUCER_ID => init_producer_id,
        ApiKey::FETCH => fetch,
        ApiKey::LIST_OFFSETS => list_offsets,
        ApiKey::OFFSET_FOR_LEADER_EPOCH => offset_for_leader_epoch,
        ApiKey::DELETE_RECORDS => delete_records,
        ApiKey::FIND_COORDINATOR => find_coordinator,
        ApiKey::JOIN_GROUP => join_group,
        ApiKey::SYNC_GROUP => sync_group,
        ApiKey::HEARTBEAT => heartbeat,
        ApiKey::LEAVE_GROUP => leave_group,
        ApiKey::DESCRIBE_GROUPS => describe_groups,
        ApiKey::LIST_GROUPS => list_groups,
        ApiKey::DELETE_GROUPS => delete_groups,
        ApiKey::OFFSET_COMMIT => offset_commit,
        ApiKey::OFFSET_FETCH => offset_fetch,
        ApiKey::OFFSET_DELETE => offset_delete,
        _ => return None,
    })
}

fn api_versions(connection: &mut Connection, _: &Topic, version: i16) {
    let request =
        ApiVersionsRequest { client_software_name: "test".into(), client_software_version: "1".into() };
    let answer = connection.call_at(&request, version);
    assert!(answer.error_code == OK && answer.api_keys.len() > 20, "{answer:?}");
}

fn metadata(connection: &mut Connection, topic: &Topic, version: i16) {
    let topics = Some(vec![MetadataRequestTopic { name: Some(topic.name.clone()), ..rest() }]);
    let partition =
        only(only(connection.call_at(&MetadataRequest { topics, ..rest() }, version).topics).partitions);
    assert_eq!((partition.leader_id, partition.isr_nodes), (NodeId(1), vec![NodeId(1)]));
}

fn describe_cluster(connection: &mut Connection, _: &Topic, version: i16) {
    let answer = connection.call_at(&DescribeClusterRequest::default(), version);
    assert_eq!((&*answer.cluster_id, only(answer.brokers).broker_id), (CLUSTER_ID, NodeId(1)));
}

fn describe_topic_partitions(connection: &mut Connection, topic: &Topic, version: i16) {
    let topics = vec![DescribeTopicPartitionsTopicRequest { name: topic.name.clone() }];
    let answer =
        only(connection.call_at(&DescribeTopicPartitionsRequest { topics, ..rest() }, version).topics);
    assert_eq!((answer.topic_id, only(answer.partitions).leader_id), (topic.id, NodeId(1)));
}

fn describe_configs(connection: &mut Connection, topic: &Topic, version: i16) {
    let configuration_keys = Some(vec!["retention.ms".into()]);
    let resources = vec![DescribeConfigsResource {
        resource_type: 2,
        resource_name: topic.name.clone(),
        configuration_keys,
    }];
    let answer = only(connection.call_at(&DescribeConfigsRequest { resources, ..rest() }, version).results);
    let setting = only(answer.configs);
    assert_eq!((setting.value.as_deref(), setting.is_default), (Some("3600000"), false));
}

fn create_topics(connection: &mut Connection, topic: &Topic, version: i16) {
    let name = format!("{}-made", topic.name);
    assert_eq!(only(connection.call_at(&new_topic(&name, 2, &[]), version).topics).error_code, OK);
    assert_eq!(connection.metadata(&name).partitions.len(), 2);
}

fn create_partitions(connection: &mut Connection, topic: &Topic, version: i16) {
    let topics = vec![CreatePartitionsTopic { name: topic.name.clone(), count: 3, assignments: None }];
    let request = CreatePartitionsRequest { topics, timeout_ms: 30_000, validate_only: false };
    assert_eq!(only(connection.call_at(&request, version).results).error_code, OK);
    assert_eq!(connection.metadata(&topic.name).partitions.len(), 3);
}

fn delete_topics(connection: &mut Connection, topic: &Topic, version: i16) {
    let topics = vec![DeleteTopicState { name: None, topic_id: topic.id }];
    let request = DeleteTopicsRequest { topics, topic_names: vec![topic.name.clone()], timeout_ms: 30_000 };
    assert_eq!(only(connection.call_at(&request, version).responses).error_code, OK);
    assert_eq!(connection.metadata(&topic.name).error_code, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
}

fn produce(connection: &mut Connection, topic: &Topic, version: i16) {
    let answer = only(connection.call_at(&produce_request(topic, batch(&["c"])), version).responses);
    assert_eq!(only(answer.partition_responses).base_offset, Offset(2));
    assert_eq!(connection.values(topic), ["a", "b", "c"]);
}

fn init_producer_id(connection: &mut Connection, _: &Topic, version: i16) {
    let request = InitProducerIdRequest { transactional_id: None, ..rest() };
    until("an id is given", || connection.call_at(&request, version).producer_id >= ProducerId(0));
}

fn fetch(connection: &mut Connection, topic: &Topic, version: i16) {
    let answer = only(only(connection.call_at(&fetch_request(topic, 0, 1000), version).responses).partitions);
    assert_eq!((values_in(&answer).concat(), answer.high_watermark), ("ab".into(), Offset(2)));
}

fn list_offsets(connection: &mut Connection, topic: &Topic, version: i16) {
    assert_eq!(connection.list_offset_at(topic, LATEST, version).offset, Offset(2));
}

fn offset_for_leader_epoch(connection: &mut Connection, topic: &Topic, version: i16) {
    let partitions = vec![OffsetForLeaderPartition { leader_epoch: LeaderEpoch(0), ..rest() }];
    let topics = vec![OffsetForLeaderTopic { topic: topic.name.clone(), partitions }];
    let answer = only(connection.call_at(&OffsetForLeaderEpochRequest { topics, ..rest() }, version).topics);
    assert_eq!(only(answer.partitions).end_offset, Offset(2));
}

fn delete_records(connection: &mut Connection, topic: &Topic, version: i16) {
    assert_eq!(connection.delete_records(topic, 1, version).low_watermark, Offset(1));
    assert_eq!(connection.list_offset(topic, EARLIEST).offset, Offset(1));
}

fn find_coordinator(connection: &mut Connection, _: &Topic, version: i16) {
    let request = FindCoordinatorRequest { key: "g".into(), key_type: 0, coordinator_keys: vec!["g".into()] };
    let answer = connection.call_at(&request, version);
    assert_eq!(if version < 4 { answer.node_id } else { only(answer.coordinators).node_id }, NodeId(1));
}

fn stable_member(connection: &mut Connection, group: &str, sync_version: i16) -> Member {
    let member = connection.join_alone(group, 9);
    assert_eq!(
        connection.call_at(&member.sync_request(&[(&member.id, "share")]), sync_version).assignment,
        "share"
    );
    member
}

fn join_group(connection: &mut Connection, topic: &Topic, version: i16) {
    assert_eq!(connection.join_alone(&topic.name, version).generation, 1);
}

fn sync_group(connection: &mut Connection, topic: &Topic, version: i16) {
    stable_member(connection, &topic.name, version);
    assert_eq!(connection.describe_group(&topic.name, 6).group_state, "Stable");
}

fn heartbeat(connection: &mut Connection, topic: &Topic, version: i16) {
    let member = stable_member(connection, &topic.name, 5);
    assert_eq!(connection.call_at(&member.heartbeat_request(), version).error_code, OK);
    let stranger = Member { id: "stranger".into(), ..member };
    assert_eq!(
        connection.call_at(&stranger.heartbeat_request(), version).error_code,
        ErrorCode::UNKNOWN_MEMBER_ID
    );
}

fn leave_group(connection: &mut Connection, topic: &Topic, version: i16) {
    let Member { group, id, .. } = stable_member(connection, &topic.name, 5);
    let members = vec![MemberIdentity { member_id: id.clone(), ..rest() }];
    let request = LeaveGroupRequest { group_id: group, member_id: id, members };
    assert_eq!(connection.call_at(&request, version).error_code, OK);
    assert_eq!(connection.describe_group(&topic.name, 6).group_state, "Empty");
}

fn describe_groups(connection: &mut Connection, topic: &Topic, version: i16) {
    let member = stable_member(connection, &topic.name, 5);
    let described = only(connection.describe_group(&topic.name, version).members);
    assert_eq!((described.member_id, &*described.client_host), (member.id, "/127.0.0.1"));
}

fn is_listed(connection: &mut Connection, group: &str, version: i16) -> bool {
    connection
        .call_at(&ListGroupsRequest::default(), version)
        .groups
        .iter()
        .any(|listed| listed.group_id == group)
}

fn list_groups(connection: &mut Connection, topic: &Topic, version: i16) {
    stable_member(connection, &topic.name, 5);
    assert!(is_listed(connection, &topic.name, version));
}

fn delete_groups(connection: &mut Connection, topic: &Topic, version: i16) {
    connection.commit(&topic.name, topic, (1, None), 8);
    let request = DeleteGroupsRequest { groups_names: vec![topic.name.clone()] };
    assert_eq!(only(connection.call_at(&request, version).results).error_code, OK);
    assert!(!is_listed(connection, &topic.name, 5));
}

fn offset_commit(connection: &mut Connection, topic: &Topic, version: i16) {
    assert_eq!(connection.commit(&topic.name, topic, (1, Some("note")), version), OK);
    assert_eq!(connection.committed(&topic.name, topic, 7), (1, Some("note".into())));
}

fn offset_fetch(connection: &mut Connection, topic: &Topic, version: i16) {
    connection.commit(&topic.name, topic, (1, Some("note")), 8);
    assert_eq!(connection.committed(&topic.name, topic, version), (1, Some("note".into())));
}

fn offset_delete(connection: &mut Connection, topic: &Topic, version: i16) {
    connection.commit(&topic.name, topic, (1, None), 8);
    let topics = vec![OffsetDeleteRequestTopic { name: topic.name.clone(), partitions: vec![rest()] }];
    let answer = connection.call_at(&OffsetDeleteRequest { group_id: topic.name.clone(), topics }, version);
    assert_eq!(only(only(answer.topics).partitions).error_code, OK);
    assert_eq!(connection.committed(&topic.name, topic, 7).0, -1);
}
