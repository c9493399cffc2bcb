//! Our files under Kafka's tools and Kafka's broker, and Kafka's files under ours.

use std::path::PathBuf;

use klamm_protocol::batch::Compression;
use klamm_protocol::{ErrorCode, Offset};

use super::hand_over;
use crate::harness::*;

const PRODUCER: i64 = 4242;

/// A node with several segments, every codec, a producer, a group and deleted records, and what it holds.
struct Lived {
    node: Node,
    topic: Topic,
    values: Vec<String>,
    sequence: i32,
    committed: i64,
    member: Member,
}

impl Lived {
    fn new(mut node: Node, format_flags: &[&str]) -> Self {
        // Kafka waits for the session of a killed broker to end.
        node.set("broker.session.timeout.ms", 2000);
        node.set("broker.heartbeat.interval.ms", 250);
        node.format(format_flags);
        node.start();
        let mut connection = node.connect();
        let topic = connection.create("t", 1, &[("segment.bytes", "1048576")]);
        connection.await_coordinator();
        let member = connection.join_alone("members", 9);
        connection.call(&member.sync_request(&[(&member.id, "share")]));
        let request = klamm_protocol::messages::InitProducerIdRequest { transactional_id: None, ..rest() };
        until("an id is given", || connection.call(&request).error_code.is_ok());

        connection.append(&topic, batch(&["deleted"]));
        let mut lived = Self { node, topic, values: Vec::new(), sequence: 0, committed: 0, member };
        lived.write();
        assert_eq!(connection.delete_records(&lived.topic, 1, 2).low_watermark, Offset(1));
        lived
    }

    fn write(&mut self) {
        let mut connection = self.node.connect();
        for compression in Compression::ALL {
            connection.append(&self.topic, stamped(compression, &[now_ms(), now_ms() - 1]));
            self.values.extend(["value".into(), "value".into()]);
        }
        for _ in 0..60 {
            let value = format!("{:020000}", self.sequence);
            self.committed =
                connection.append(&self.topic, idempotent(PRODUCER, 0, self.sequence, &[&value]));
            self.values.push(value);
            self.sequence += 1;
        }
        assert_eq!(connection.commit("g", &self.topic, (self.committed, Some("note")), 8), ErrorCode::NONE);
    }

    /// Requires that the node, whichever program it now is, has everything. Then adds more.
    fn check_and_write(&mut self) {
        let mut connection = self.node.connect();
        connection.await_leader(&self.topic);
        connection.await_coordinator();
        assert!(connection.values(&self.topic) == self.values, "the records differ");
        assert_eq!(connection.list_offset(&self.topic, 0).offset, Offset(1));
        let retry = idempotent(PRODUCER, 0, self.sequence - 1, &["retry"]);
        assert_eq!(connection.append(&self.topic, retry), self.committed);
        assert_eq!(connection.topic_settings("t")["segment.bytes"].value.as_deref(), Some("1048576"));
        assert_eq!(connection.committed("g", &self.topic, 9), (self.committed, Some("note".into())));
        assert_eq!(connection.call(&self.member.heartbeat_request()).error_code, ErrorCode::NONE);
        self.write();
    }
}

/// All that dump-log prints. It reports damage there, and not in its exit code.
pub(super) fn dump(files: &[PathBuf], flags: &[&str]) -> String {
    let files: Vec<_> = files.iter().map(|path| path.to_str().unwrap()).collect();
    let mut command = kafka::java("org.apache.kafka.tools.DumpLogSegments");
    let (out, errors) = run(command.args(flags).args(["--files", &files.join(",")]));
    let printed = out + &errors;
    for complaint in ["mismatch", "out of order", "exception", "isvalid: false", "invalid bytes", "error at"]
    {
        assert!(!printed.to_lowercase().contains(complaint), "{complaint:?} in:\n{printed}");
    }
    printed
}

#[test]
#[ignore = "needs Java and Maven"]
fn kafkas_dump_log_reads_our_files() {
    let Lived { mut node, values, committed, .. } =
        Lived::new(Node::new(&[("offsets.topic.num.partitions", "1")]), &[]);
    node.stop();

    let files = ["log", "index", "timeindex", "snapshot"].map(|extension| node.files("t-0", extension));
    assert!(files.iter().all(|files| !files.is_empty()) && files[0].len() > 1);
    let partition = dump(&files.concat(), &["--deep-iteration"]);
    assert_eq!(partition.lines().filter(|line| line.starts_with("| offset")).count(), values.len() + 1);
    assert!(
        partition.contains(&format!("producerId: {PRODUCER} producerEpoch: 0 coordinatorEpoch")),
        "{partition}"
    );

    let metadata = dump(&node.files("__cluster_metadata-0", "log"), &["--cluster-metadata-decoder"]);
    for kind in [
        "FEATURE_LEVEL",
        "REGISTER_CONTROLLER",
        "REGISTER_BROKER",
        "TOPIC",
        "PARTITION",
        "CONFIG",
        "PRODUCER_IDS",
    ] {
        assert!(metadata.contains(&format!(r#""type":"{kind}_RECORD""#)), "no {kind} in:\n{metadata}");
    }

    let offsets = dump(&node.files("__consumer_offsets-0", "log"), &["--offsets-decoder"]);
    assert!(
        offsets.contains(&format!(r#""offset":{committed}"#)) && offsets.contains(r#""protocol":"only""#),
        "{offsets}"
    );
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_directory_goes_to_kafka_and_back_after_clean_stops() {
    let mut node = Node::new(&[]);
    node.use_dynamic_quorum();
    let mut lived = Lived::new(node, &["--standalone"]);
    for broker in [Broker::Kafka, Broker::Klamm] {
        hand_over(&mut lived.node, broker);
        lived.check_and_write();
    }
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_directory_goes_to_kafka_and_back_after_kills() {
    let mut lived = Lived::new(Node::new(&[]), &[]);
    // Only a clean stop is sure to have saved the start of the log.
    hand_over(&mut lived.node, Broker::Klamm);
    lived.check_and_write();
    for broker in [Broker::Kafka, Broker::Klamm] {
        lived.node.kill();
        lived.node.broker = broker;
        lived.node.start();
        lived.check_and_write();
    }
}

#[test]
#[ignore = "needs Java and Maven"]
fn kafka_and_klamm_respect_each_others_lock() {
    let mut owner = Node::new(&[]);
    // Apart from `log.dirs`, or else Kafka writes to the metadata log before it asks for the lock.
    owner.set("metadata.log.dir", owner.path("metadata").display());
    owner.format(&[]);
    owner.start();
    let mut rival =
        Node::new(&["log.dirs", "metadata.log.dir"].map(|key| (key, owner.settings[key].as_str())));
    rival.broker = Broker::Kafka;
    let (code, printed) = rival.refusal();
    assert!(code != 0 && printed.contains("lock"), "{printed}");

    hand_over(&mut owner, Broker::Kafka);
    rival.broker = Broker::Klamm;
    let (code, printed) = rival.refusal();
    assert!(code != 0 && printed.contains("lock"), "{printed}");
}
