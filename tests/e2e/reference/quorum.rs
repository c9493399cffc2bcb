//! The metadata log, passed between Klamm and Kafka.

use super::hand_over;
use crate::harness::*;

const METADATA: &str = "__cluster_metadata-0";

#[test]
#[ignore = "needs Java and Maven"]
fn klamm_starts_on_a_log_that_kafka_has_snapshotted_and_trimmed() {
    let mut node = Node::new(&[
        ("metadata.log.max.record.bytes.between.snapshots", "500"),
        ("metadata.log.segment.ms", "200"),
        ("metadata.max.retention.bytes", "1"),
    ]);
    node.use_dynamic_quorum();
    node.format(&["--standalone"]);
    node.start();
    let mut topics = vec![node.connect().create("first", 1, &[("retention.ms", "123456789")])];

    hand_over(&mut node, Broker::Kafka);
    topics.push(node.connect().create("second", 1, &[]));
    // Kafka trims the log a minute after its start.
    let first_segment = node.files(METADATA, "log").remove(0);
    std::thread::sleep(PATIENCE / 2);
    until("Kafka trims the log", || !first_segment.exists());

    for broker in [Broker::Klamm, Broker::Kafka] {
        hand_over(&mut node, broker);
        let mut connection = node.connect();
        topics.push(connection.create(&format!("topic-{}", topics.len()), 1, &[]));
        for topic in &topics {
            assert_eq!(connection.metadata(&topic.name).topic_id, topic.id);
        }
        assert_eq!(connection.topic_settings("first")["retention.ms"].value.as_deref(), Some("123456789"));
    }
}

#[test]
#[ignore = "needs Java and Maven"]
fn kafkas_default_features_are_refused_with_the_command_that_turns_them_off() {
    let mut node = Node::new(&[]);
    node.broker = Broker::Kafka;
    node.format(&[]);
    node.start();
    node.stop();
    node.broker = Broker::Klamm;
    let (code, printed) = node.refusal();
    let command = printed.lines().find(|line| line.contains("kafka-features.sh")).expect(&printed);
    assert_eq!(code, 1);

    node.broker = Broker::Kafka;
    node.start();
    let command = command.replace("HOST:PORT", &node.address());
    run(kafka::java("org.apache.kafka.tools.FeatureCommand").args(command.split_whitespace().skip(1)));
    hand_over(&mut node, Broker::Klamm);
    node.connect().create("t", 1, &[]);
}
