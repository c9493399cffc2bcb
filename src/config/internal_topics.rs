//! What the coordinators' topics are created with.

use crate::node::NodeConfig;
use crate::table::Key;
use crate::table::broker::*;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InternalTopic {
    pub partitions: i32,
    pub replication_factor: i16,
    /// The setting to lower when there are too few brokers.
    pub replication_factor_key: &'static str,
    pub overrides: Vec<(&'static str, String)>,
}

impl NodeConfig {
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
