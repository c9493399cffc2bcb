//! The metadata log, passed between Klamm and Kafka.

use std::fs;

use klamm_protocol::NodeId;

use super::files::dump;
use super::hand_over;
use crate::cluster::quorum::{AUTO_JOIN, FORGETFUL, assert_knows, make_dynamic, outgrow_log};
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
fn each_kind_starts_from_the_others_snapshot() {
    let (controller, ours, theirs) = (NodeId(1), NodeId(2), NodeId(3));
    let mut cluster = Cluster::new(Voters::Dynamic, &[CONTROLLER, BROKER], &FORGETFUL);
    cluster.start();
    let mut topics = outgrow_log(&cluster, controller, "under-klamm");
    let mut late = cluster.outsider(theirs.0, BROKER);
    late.format(&["--no-initial-controllers"]);
    late.broker = Broker::Kafka;
    late.start();
    assert_knows(&late, &topics);
    late.stop();

    cluster[controller].stop();
    let snapshot = dump(&cluster[controller].files(METADATA, "checkpoint"), &["--cluster-metadata-decoder"]);
    for part in ["SnapshotHeader", "KRaftVoters", "REGISTER_BROKER_RECORD", "under-klamm-0", "SnapshotFooter"]
    {
        assert!(snapshot.contains(part), "no {part} in:\n{snapshot}");
    }

    // Kafka's controller loads our snapshot. An empty log is sent a snapshot even before any is trimmed.
    cluster[controller].broker = Broker::Kafka;
    cluster[controller].start();
    let ours_ends = cluster[controller].files(METADATA, "checkpoint").pop();
    until("Kafka writes a snapshot", || {
        topics.push(cluster.connect().create(&format!("under-kafka-{}", topics.len()), 1, &[]));
        cluster[controller].files(METADATA, "checkpoint").pop() > ours_ends
    });
    cluster[ours].stop();
    fs::remove_dir_all(cluster[ours].path("data").join(METADATA)).unwrap();
    cluster[ours].start();
    assert_knows(&cluster[ours], &topics);
    assert!(cluster[ours].output().contains("the leader's snapshot"));

    let mut joining = cluster.outsider(4, CONTROLLER);
    joining.set(AUTO_JOIN.0, AUTO_JOIN.1);
    joining.format(&["--no-initial-controllers"]);
    joining.start();
    until("it has joined Kafka's quorum by itself", || cluster.voter_ids() == [1, 4]);
}

#[test]
#[ignore = "needs Java and Maven"]
fn either_kind_makes_a_static_quorum_dynamic_with_the_other_as_a_voter() {
    let (klamm, kafka) = (NodeId(1), NodeId(2));
    for leader in [klamm, kafka] {
        let mut cluster = Cluster::new(Voters::Static, &[COMBINED, CONTROLLER], &[]);
        cluster[kafka].broker = Broker::Kafka;
        // The one that is to follow never stands.
        let follower = &mut cluster[if leader == klamm { kafka } else { klamm }];
        follower.set("klamm.fast.failover", false);
        follower.set("controller.quorum.election.timeout.ms", 600_000);
        cluster.start();
        assert_eq!(cluster.quorum().leader_id, leader);
        make_dynamic(&cluster);
        cluster.create("t", &[&[1]], &[]);
    }
}
