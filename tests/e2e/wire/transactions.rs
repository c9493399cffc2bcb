use klamm_protocol::messages::*;
use klamm_protocol::{ErrorCode, NodeId, Offset};

use crate::harness::*;

const OK: ErrorCode = ErrorCode::NONE;

fn stable_end(connection: &mut Connection, topic: &Topic) -> Offset {
    let partitions = vec![ListOffsetsPartition { timestamp: LATEST, ..rest() }];
    let topics = vec![ListOffsetsTopic { name: topic.name.clone(), partitions }];
    let request = ListOffsetsRequest { replica_id: NodeId::NONE, isolation_level: 1, topics, ..rest() };
    only(only(connection.call(&request).topics).partitions).offset
}

#[test]
fn a_write_outside_its_transaction_is_refused_in_words_that_its_version_knows() {
    let node = Node::started(&[]);
    let connection = &mut node.connect();
    let topic = connection.create("t", 1, &[]);
    let mut producer = Transactor::new(connection, "late", KEEPS_EPOCH);
    assert_eq!((producer.add(connection, &topic, 3), producer.write(connection, &topic, 0, "a")), (OK, OK));
    assert_eq!(stable_end(connection, &topic), Offset(0));
    assert_eq!(producer.end(connection, false), OK);
    connection.await_stable(&topic, 2, &[0]);

    assert_eq!(producer.write(connection, &topic, 1, "b"), ErrorCode::TRANSACTION_ABORTABLE);
    producer.versions.0 = 10;
    assert_eq!(producer.write(connection, &topic, 1, "b"), ErrorCode::INVALID_TXN_STATE);
    Transactor::new(connection, "late", KEEPS_EPOCH);
    assert_eq!(producer.write(connection, &topic, 1, "b"), ErrorCode::INVALID_PRODUCER_EPOCH);
    let fenced = [1, 2].map(|version| producer.add(connection, &topic, version));
    assert_eq!(fenced, [ErrorCode::INVALID_PRODUCER_EPOCH, ErrorCode::PRODUCER_FENCED]);
    assert_eq!(stable_end(connection, &topic), Offset(2));
}

#[test]
fn a_cluster_is_upgraded_under_an_open_transaction_and_writes_then_add_their_partitions() {
    let mut node = Node::new(&[]);
    node.format(&["--feature", "transaction.version=0"]);
    node.start();
    let connection = &mut node.connect();
    let topic = connection.create("t", 1, &[]);
    let mut producer = Transactor::new(connection, "upgraded", KEEPS_EPOCH);
    assert_eq!((producer.add(connection, &topic, 3), producer.write(connection, &topic, 0, "a")), (OK, OK));
    let upgrade = FeatureUpdateKey { feature: "transaction.version".into(), max_version_level: 2, ..rest() };
    let request = UpdateFeaturesRequest { feature_updates: vec![upgrade], ..rest() };
    assert_eq!(connection.call(&request).error_code, OK);
    node.kill();
    node.start();

    let connection = &mut node.connect();
    producer.versions = BUMPS_EPOCH;
    let mut late = producer.clone();
    assert_eq!((producer.end(connection, true), producer.write(connection, &topic, 0, "b")), (OK, OK));
    assert_eq!(late.write(connection, &topic, 1, "late"), ErrorCode::INVALID_PRODUCER_EPOCH);
    assert_eq!(
        (late.end(connection, true), producer.end(connection, false)),
        (ErrorCode::PRODUCER_FENCED, OK)
    );
    connection.await_stable(&topic, 4, &[2]);
}

#[test]
fn without_verification_a_transaction_can_hang_and_an_operator_can_find_and_abort_it() {
    let node = Node::started(&[("transaction.partition.verification.enable", "false")]);
    let connection = &mut node.connect();
    let topic = connection.create("t", 1, &[]);
    let producer = Transactor::new(connection, "careless", KEEPS_EPOCH);
    assert_eq!(producer.write(connection, &topic, 0, "a"), OK);
    assert_eq!(only(connection.describe_producers(&topic)).current_txn_start_offset, Offset(0));
    assert_eq!(connection.describe_transaction("careless").transaction_state, "Empty");

    assert_eq!(producer.abort_by_force(connection, &topic, 2), OK);
    assert_eq!(connection.stable(&topic), (2, vec![0]));
}

#[test]
fn bad_requests_get_kafkas_errors_and_an_idle_id_expires() {
    let node = Node::started(&[
        ("transactional.id.expiration.ms", "1"),
        ("transaction.remove.expired.transaction.cleanup.interval.ms", "10"),
    ]);
    let connection = &mut node.connect();
    assert_eq!(
        connection.init_transactions("slow", 900_001).error_code,
        ErrorCode::INVALID_TRANSACTION_TIMEOUT
    );
    assert_eq!(connection.init_transactions("", 1000).error_code, ErrorCode::INVALID_REQUEST);
    let listing = ListTransactionsRequest { transactional_id_pattern: Some("(".into()), ..rest() };
    assert_eq!(connection.call(&listing).error_code, ErrorCode::INVALID_REGULAR_EXPRESSION);

    let (topic, producer) =
        (connection.create("t", 1, &[]), Transactor::new(connection, "idle", KEEPS_EPOCH));
    let unknown = Topic { name: "unknown".into(), id: topic.id };
    assert_eq!(producer.add(connection, &unknown, 3), ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    for name in ["__transaction_state", "__consumer_offsets"] {
        let internal = Topic { name: name.into(), id: topic.id };
        assert_eq!(producer.add(connection, &internal, 3), ErrorCode::TOPIC_AUTHORIZATION_FAILED);
    }
    let log = Topic { name: "__transaction_state".into(), id: topic.id };
    assert_eq!(producer.abort_by_force(connection, &log, 2), ErrorCode::INVALID_REQUEST);
    until("the id expires", || {
        connection.describe_transaction("idle").error_code == ErrorCode::TRANSACTIONAL_ID_NOT_FOUND
    });
    assert_eq!(producer.add(connection, &topic, 3), ErrorCode::INVALID_PRODUCER_ID_MAPPING);
}
