//! The consumer protocol, and offsets in transactions. Each exercise is given a topic, whose name is also its group.

use klamm_protocol::messages::*;
use klamm_protocol::{ApiKey, Offset};

use super::OK;
use crate::harness::*;

pub fn exercise_of(key: ApiKey) -> Option<fn(&mut Connection, &Topic, i16)> {
    Some(match key {
        ApiKey::CONSUMER_GROUP_HEARTBEAT => heartbeat,
        ApiKey::CONSUMER_GROUP_DESCRIBE => describe,
        ApiKey::TXN_OFFSET_COMMIT => txn_offset_commit,
        _ => return None,
    })
}

fn heartbeat(connection: &mut Connection, topic: &Topic, version: i16) {
    // At first it was the coordinator that made up a member's id.
    let request = subscribe_request(&topic.name, if version == 0 { "" } else { "m" }, &topic.name);
    let joined = connection.call_at(&request, version);
    let assigned = only(joined.assignment.unwrap().topic_partitions);
    assert_eq!((assigned.topic_id, assigned.partitions), (topic.id, vec![0]));
    let leave =
        ConsumerGroupHeartbeatRequest { member_id: joined.member_id.unwrap(), member_epoch: -1, ..request };
    assert_eq!(connection.call_at(&leave, version).error_code, OK);
}

fn describe(connection: &mut Connection, topic: &Topic, version: i16) {
    connection.call(&subscribe_request(&topic.name, "m", &topic.name));
    let request = ConsumerGroupDescribeRequest { group_ids: vec![topic.name.clone()], ..rest() };
    let group = only(connection.call_at(&request, version).groups);
    assert_eq!((&*group.group_state, &*group.assignor_name), ("Stable", "uniform"));
    assert_eq!(only(only(group.members).assignment.topic_partitions).topic_name, topic.name);
}

fn txn_offset_commit(connection: &mut Connection, topic: &Topic, version: i16) {
    let joins_by_itself = version >= 5;
    let mut producer =
        Transactor::new(connection, &topic.name, if joins_by_itself { BUMPS_EPOCH } else { KEEPS_EPOCH });
    let (name, producer_id, producer_epoch) = (|| topic.name.clone(), producer.producer_id, producer.epoch);
    if !joins_by_itself {
        let add = AddOffsetsToTxnRequest {
            transactional_id: name(),
            producer_id,
            producer_epoch,
            group_id: name(),
        };
        assert_eq!(connection.call(&add).error_code, OK);
    }
    let partitions = vec![TxnOffsetCommitRequestPartition { committed_offset: Offset(2), ..rest() }];
    let topics = vec![TxnOffsetCommitRequestTopic { name: name(), partitions }];
    let request = TxnOffsetCommitRequest {
        transactional_id: name(),
        group_id: name(),
        producer_id,
        producer_epoch,
        topics,
        ..rest()
    };
    assert_eq!(only(only(connection.call_at(&request, version).topics).partitions).error_code, OK);
    assert_eq!(connection.committed(&topic.name, topic, 9).0, -1);
    assert_eq!(producer.end(connection, true), OK);
    until("the offset counts", || connection.committed(&topic.name, topic, 9).0 == 2);
}
