//! What the coordinators' topics are created with.

use crate::error::ConfigError;
use crate::node::NodeConfig;
use crate::table::broker::*;
use crate::table::{Key, topic};

/// What the controller allows one request: a topic, its settings and its partitions are a record each.
const MAX_RECORDS: i32 = 10_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InternalTopic {
    pub partitions: i32,
    pub replication_factor: i16,
    /// The setting to lower when there are too few brokers.
    pub replication_factor_key: &'static str,
    pub overrides: Vec<(&'static str, String)>,
}

impl NodeConfig {
    /// Refuses what Kafka's bounds allow but no topic can be created with, as clients would wait for ever.
    pub(crate) fn check_internal_topics(&self) -> Result<(), ConfigError> {
        let segment_bytes = topic::find(topic::SEGMENT_BYTES.name).expect("a key is in its table");
        let mut problems = Vec::new();
        for (name, partitions, bytes) in [
            ("__consumer_offsets", OFFSETS_TOPIC_NUM_PARTITIONS, OFFSETS_TOPIC_SEGMENT_BYTES),
            (
                "__transaction_state",
                TRANSACTION_STATE_LOG_NUM_PARTITIONS,
                TRANSACTION_STATE_LOG_SEGMENT_BYTES,
            ),
            (
                "__share_group_state",
                SHARE_COORDINATOR_STATE_TOPIC_NUM_PARTITIONS,
                SHARE_COORDINATOR_STATE_TOPIC_SEGMENT_BYTES,
            ),
        ] {
            let mut refuse = |key, reason: String| {
                problems.push(self.layers.problem(key, format!("{reason}, or {name} cannot be created")));
            };
            let topic = self.internal_topic(name).expect("it is internal");
            let room = MAX_RECORDS - 1 - topic.overrides.len() as i32;
            if topic.partitions > room {
                refuse(partitions.name, format!("expected at most {room}"));
            }
            let key = bytes.name;
            if let Err(reason) = segment_bytes.parse(&self.layers.get(bytes).to_string()) {
                refuse(key, reason);
            }
        }
        ConfigError::check(problems)
    }

    /// `None` for any other topic.
    pub fn internal_topic(&self, name: &str) -> Option<InternalTopic> {
        let layers = &self.layers;
        let topic =
            |partitions, replicas: Key<i16>, segment_bytes: Key<i32>, overrides: &[(&'static str, &str)]| {
                let segment_bytes = ("segment.bytes", layers.get(segment_bytes).to_string());
                let overrides = overrides.iter().map(|&(name, value)| (name, value.to_owned()));
                InternalTopic {
                    partitions: layers.get(partitions),
                    replication_factor_key: replicas.name,
                    replication_factor: layers.get(replicas),
                    overrides: overrides.chain([segment_bytes]).collect(),
                }
            };
        Some(match name {
            "__consumer_offsets" => topic(
                OFFSETS_TOPIC_NUM_PARTITIONS,
                OFFSETS_TOPIC_REPLICATION_FACTOR,
                OFFSETS_TOPIC_SEGMENT_BYTES,
                &[("cleanup.policy", "compact"), ("compression.type", "producer")],
            ),
            "__transaction_state" => topic(
                TRANSACTION_STATE_LOG_NUM_PARTITIONS,
                TRANSACTION_STATE_LOG_REPLICATION_FACTOR,
                TRANSACTION_STATE_LOG_SEGMENT_BYTES,
                &[
                    ("cleanup.policy", "compact"),
                    ("compression.type", "uncompressed"),
                    ("min.insync.replicas", &layers.get(TRANSACTION_STATE_LOG_MIN_ISR).to_string()),
                    ("unclean.leader.election.enable", "false"),
                ],
            ),
            "__share_group_state" => topic(
                SHARE_COORDINATOR_STATE_TOPIC_NUM_PARTITIONS,
                SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR,
                SHARE_COORDINATOR_STATE_TOPIC_SEGMENT_BYTES,
                &[
                    ("cleanup.policy", "delete"),
                    ("compression.type", "producer"),
                    ("min.insync.replicas", &layers.get(SHARE_COORDINATOR_STATE_TOPIC_MIN_ISR).to_string()),
                    ("retention.ms", "-1"),
                ],
            ),
            _ => return None,
        })
    }
}
