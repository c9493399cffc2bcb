//! One consistent picture for a request: the metadata, the settings that follow from it, and the partitions.

use std::sync::Arc;

use imbl::OrdMap;
use klamm_config::NodeConfig;
use klamm_metadata::{Image, Topic};
use klamm_protocol::{ErrorCode, TopicId};

use super::Partition;

/// Immutable and cheap to clone, so reading it takes no lock.
#[derive(Clone)]
pub(crate) struct View {
    pub image: Arc<Image>,
    /// The node's file under the overrides in `image`.
    pub config: Arc<NodeConfig>,
    /// Every replica that `image` gives this node, except those whose logs could not be opened.
    pub(super) hosted: OrdMap<(TopicId, i32), Arc<Partition>>,
}

impl View {
    pub(super) fn empty(config: Arc<NodeConfig>) -> Self {
        Self { image: Arc::default(), config, hosted: OrdMap::new() }
    }

    pub fn topic(&self, name: &str) -> Result<&Topic, ErrorCode> {
        self.image.topic(name).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
    }

    pub fn topic_by_id(&self, id: TopicId) -> Result<&Topic, ErrorCode> {
        self.image.topic_by_id(id).ok_or(ErrorCode::UNKNOWN_TOPIC_ID)
    }

    pub fn partition(&self, topic: &str, index: i32) -> Result<&Arc<Partition>, ErrorCode> {
        self.partition_of(self.topic(topic)?, index)
    }

    /// This node's replica of a partition, or what to tell a client that expected one.
    pub fn partition_of(&self, topic: &Topic, index: i32) -> Result<&Arc<Partition>, ErrorCode> {
        self.hosted.get(&(topic.id, index)).ok_or_else(|| match topic.partition(index) {
            None => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
            Some(partition) if partition.replicas.contains(&self.config.node_id) => {
                ErrorCode::KAFKA_STORAGE_ERROR
            }
            Some(_) => ErrorCode::NOT_LEADER_OR_FOLLOWER,
        })
    }

    pub(super) fn hosted_of(&self, topic: TopicId) -> impl Iterator<Item = (i32, &Arc<Partition>)> {
        self.hosted
            .range((topic, i32::MIN)..=(topic, i32::MAX))
            .map(|(&(_, index), partition)| (index, partition))
    }
}

/// A partition's name for a log line, even if its topic has just been deleted.
pub(super) fn name_of(image: &Image, (topic, index): (TopicId, i32)) -> String {
    image
        .topic_by_id(topic)
        .map_or_else(|| format!("{topic}-{index}"), |topic| format!("{}-{index}", topic.name))
}
