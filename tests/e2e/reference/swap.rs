//! A node changes hands in each direction, step by step as `docs/migration.md` has it.

use super::hand_over;
use crate::harness::*;
use crate::start_up::assert_refused_untouched;
use crate::swap::{assert_check, everything};

#[test]
#[ignore = "needs Java and Maven"]
fn a_node_that_kafka_formatted_goes_to_klamm_and_back_with_everything() {
    let mut node = everything::node();
    node.broker = Broker::Kafka;
    node.format(&[]);
    node.start();
    everything::fill(&node);
    let report = assert_check(&node, &[], 1, &["share.version=1", "streams.version=1"]);

    node.stop();
    node.broker = Broker::Klamm;
    let data = node.path("data");
    // Kafka removes it when it stops, and any start makes it.
    std::fs::write(data.join(".lock"), "").unwrap();
    let command = report.lines().find(|line| line.contains("kafka-features.sh")).unwrap().trim();
    assert_refused_untouched(&mut node, &data, &[command]);

    node.broker = Broker::Kafka;
    node.start();
    let command = command.replace("HOST:PORT", &node.address());
    run(kafka::java("org.apache.kafka.tools.FeatureCommand").args(command.split(' ').skip(1)));
    assert_check(&node, &[], 0, &["Klamm can take over"]);
    hand_over(&mut node, Broker::Klamm);
    everything::verify(&node);

    assert_check(&node, &["--for-kafka"], 0, &["Kafka can take over"]);
    hand_over(&mut node, Broker::Kafka);
    everything::verify(&node);
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_node_that_klamm_formatted_goes_to_kafka_with_everything() {
    let mut node = everything::node();
    node.use_dynamic_quorum();
    node.format(&["--standalone"]);
    node.start();
    everything::fill(&node);
    // As it is, this would cost Kafka the overrides that are verified below.
    node.connect().alter((4, "1"), "num.io.threads", Some("20"));
    assert_check(&node, &["--for-kafka"], 1, &["Put num.io.threads=20 in the file"]);
    node.set("num.io.threads", 20);
    assert_check(&node, &["--for-kafka"], 0, &[]);

    hand_over(&mut node, Broker::Kafka);
    everything::verify(&node);
}
