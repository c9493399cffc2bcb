//! One consistent picture for a request: the metadata, the settings that follow from it, and the partitions.

use std::io;
use std::sync::Arc;

use imbl::OrdMap;
use klamm_config::NodeConfig;
use klamm_metadata::{Image, Topic};
use klamm_net::{Client, ClientError};
use klamm_protocol::{ErrorCode, NodeId, TopicId};

use super::Partition;
use crate::security::Security;

/// Immutable and cheap to clone, so reading it takes no lock.
#[derive(Clone)]
pub(crate) struct View {
    pub image: Arc<Image>,
    /// The node's file under the overrides in `image`.
    pub config: Arc<NodeConfig>,
    pub(super) security: Security,
    /// Every replica that `image` gives this node, except those that are offline.
    pub(super) hosted: OrdMap<(TopicId, i32), Arc<Partition>>,
}

impl View {
    pub(super) fn empty(config: Arc<NodeConfig>, security: Security) -> Self {
        Self { image: Arc::default(), config, security, hosted: OrdMap::new() }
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

    /// Opens a connection to another broker. `purpose` ends its client id.
    pub async fn connect_to(&self, id: NodeId, purpose: &str) -> Result<Client, ClientError> {
        let listener = &self.config.listeners.inter_broker_name;
        let endpoint = self.image.broker(id).and_then(|broker| broker.endpoint(listener));
        let endpoint = endpoint
            .ok_or_else(|| io::Error::other(format!("it advertises no listener named {listener}")))?;
        let client_id = format!("broker-{}-{purpose}", self.config.node_id);
        self.security.dialer(listener)?.connect(&endpoint.host, endpoint.port, &client_id).await
    }

    /// The replicas that are online here, each with its topic and its index.
    pub fn replicas(&self) -> impl Iterator<Item = (&Topic, i32, &Arc<Partition>)> {
        self.hosted.iter().filter_map(|(&(id, index), it)| Some((self.image.topic_by_id(id)?, index, it)))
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
