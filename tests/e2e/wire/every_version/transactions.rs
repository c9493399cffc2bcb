//! Transactions. Each exercise is given a topic with two records, whose name is also its transactional id.

use klamm_protocol::messages::*;
use klamm_protocol::{ApiKey, Offset};

use super::OK;
use crate::harness::*;

pub fn exercise_of(key: ApiKey) -> Option<fn(&mut Connection, &Topic, i16)> {
    Some(match key {
        ApiKey::ADD_PARTITIONS_TO_TXN => add_partitions_to_txn,
        ApiKey::ADD_OFFSETS_TO_TXN => add_offsets_to_txn,
        ApiKey::END_TXN => end_txn,
        ApiKey::WRITE_TXN_MARKERS => write_txn_markers,
        ApiKey::LIST_TRANSACTIONS => list_transactions,
        ApiKey::DESCRIBE_TRANSACTIONS => describe_transactions,
        ApiKey::DESCRIBE_PRODUCERS => describe_producers,
        _ => return None,
    })
}

/// A transaction that has one record, at offset 2.
fn open(connection: &mut Connection, topic: &Topic, add_version: i16) -> Transactor {
    let producer = Transactor::new(connection, &topic.name, KEEPS_EPOCH);
    assert_eq!(producer.add(connection, topic, add_version), OK);
    assert_eq!(producer.write(connection, topic, 0, "c"), OK);
    producer
}

fn add_partitions_to_txn(connection: &mut Connection, topic: &Topic, version: i16) {
    open(connection, topic, version);
}

fn add_offsets_to_txn(connection: &mut Connection, topic: &Topic, version: i16) {
    let Transactor { id, producer_id, epoch, .. } = Transactor::new(connection, &topic.name, KEEPS_EPOCH);
    let request = AddOffsetsToTxnRequest {
        transactional_id: id,
        producer_id,
        producer_epoch: epoch,
        group_id: "a".into(),
    };
    assert_eq!(connection.call_at(&request, version).error_code, OK);
    let added = only(connection.describe_transaction(&topic.name).topics);
    assert_eq!((&*added.topic, added.partitions), ("__consumer_offsets", vec![1]));
}

fn end_txn(connection: &mut Connection, topic: &Topic, version: i16) {
    let mut producer = open(connection, topic, 3);
    producer.versions.1 = version;
    assert_eq!((producer.end(connection, true), producer.epoch.0), (OK, (version >= 5).into()));
    connection.await_stable(topic, 4, &[]);
}

fn write_txn_markers(connection: &mut Connection, topic: &Topic, version: i16) {
    assert_eq!(open(connection, topic, 3).abort_by_force(connection, topic, version), OK);
    assert_eq!(connection.stable(topic), (4, vec![2]));
}

fn list_transactions(connection: &mut Connection, topic: &Topic, version: i16) {
    let producer_id_filters = vec![open(connection, topic, 3).producer_id];
    let request = ListTransactionsRequest { producer_id_filters, ..rest() };
    until("every shard has loaded", || connection.call_at(&request, version).error_code == OK);
    let listed = only(connection.call_at(&request, version).transaction_states);
    assert_eq!((&listed.transactional_id, &*listed.transaction_state), (&topic.name, "Ongoing"));
}

fn describe_transactions(connection: &mut Connection, topic: &Topic, _: i16) {
    let producer = open(connection, topic, 3);
    let described = connection.describe_transaction(&topic.name);
    assert_eq!((described.producer_id, &only(described.topics).topic), (producer.producer_id, &topic.name));
}

fn describe_producers(connection: &mut Connection, topic: &Topic, _: i16) {
    let producer = open(connection, topic, 3);
    let described = only(connection.describe_producers(topic));
    assert_eq!(
        (described.producer_id, described.current_txn_start_offset),
        (producer.producer_id, Offset(2))
    );
}
