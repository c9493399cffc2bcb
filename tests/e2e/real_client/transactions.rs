use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use rdkafka::{Offset, TopicPartitionList};

use crate::harness::clients::*;
use crate::harness::*;

type Transactional = ThreadedProducer<DefaultProducerContext>;

fn transactional(node: &Node, timeout_ms: &str) -> Transactional {
    let settings = [("transactional.id", "orders"), ("transaction.timeout.ms", timeout_ms)];
    let producer: Transactional = client(node, &settings).create().unwrap();
    producer.init_transactions(PATIENCE).unwrap();
    producer
}

/// Begins a transaction, and writes `value` to both partitions.
fn begin(producer: &Transactional, value: &str) {
    producer.begin_transaction().unwrap();
    for partition in 0..2 {
        producer.send(BaseRecord::<str, str>::to("t").partition(partition).payload(value)).unwrap();
    }
    producer.flush(PATIENCE).unwrap();
}

#[track_caller]
fn expect_committed(node: &Node, expected: &[&str]) {
    for partition in 0..2 {
        until("the markers are written", || read_values(node, "t", partition).len() >= expected.len());
        assert_eq!(read_values(node, "t", partition), expected);
    }
}

#[test]
fn only_committed_records_and_offsets_count_also_after_a_kill() {
    let mut node = Node::started(&[]);
    node.connect().create("t", 2, &[]);
    let producer = transactional(&node, "600000");
    let consumer: BaseConsumer = client(&node, &[("group.id", "g")]).create().unwrap();
    let at = |offset| {
        let mut offsets = TopicPartitionList::new();
        offsets.add_partition_offset("t", 0, offset).map(|()| offsets).unwrap()
    };
    let begin_with_offset = |value, offset| {
        begin(&producer, value);
        let group = consumer.group_metadata().unwrap();
        producer.send_offsets_to_transaction(&at(Offset::Offset(offset)), &group, PATIENCE).unwrap();
    };
    let committed =
        || only(consumer.committed_offsets(at(Offset::Invalid), PATIENCE).unwrap().elements()).offset();
    begin_with_offset("first", 1);
    producer.commit_transaction(PATIENCE).unwrap();
    begin_with_offset("aborted", 2);
    producer.abort_transaction(PATIENCE).unwrap();
    assert_eq!(committed(), Offset::Offset(1));
    begin_with_offset("last", 3);
    node.kill();
    node.start();
    expect_committed(&node, &["first"]);

    producer.commit_transaction(PATIENCE).unwrap();
    expect_committed(&node, &["first", "last"]);
    assert_eq!(committed(), Offset::Offset(3));
}

#[test]
fn a_successor_fences_a_zombie_and_a_timeout_ends_what_it_abandons() {
    let node = Node::started(&[]);
    let mut connection = node.connect();
    let topic = connection.create("t", 2, &[]);
    let zombie = transactional(&node, "600000");
    begin(&zombie, "zombie");
    let successor = transactional(&node, "600000");
    let Err(KafkaError::Transaction(error)) = zombie.commit_transaction(PATIENCE) else {
        panic!("it commits")
    };
    assert!(error.is_fatal(), "{error}");
    begin(&successor, "kept");
    successor.commit_transaction(PATIENCE).unwrap();
    expect_committed(&node, &["kept"]);

    let answer = connection.init_transactions("abandoned", 1);
    let (producer_id, epoch) = (answer.producer_id, answer.producer_epoch);
    let quitter = Transactor { id: "abandoned".into(), producer_id, epoch, versions: KEEPS_EPOCH };
    assert!(quitter.add(&mut connection, &topic, 3).is_ok());
    until("it times out", || {
        connection.describe_transaction("abandoned").transaction_state == "CompleteAbort"
    });
}
