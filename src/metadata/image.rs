//! The cluster's metadata as of one offset of its log.

use std::fmt;
use std::sync::Arc;

use klamm_protocol::records::metadata::{DelegationTokenRecord, UserScramCredentialRecord};
use klamm_protocol::{NodeId, Offset, ProducerId, TopicId};

use crate::access::Access;
use crate::acl::Acls;
use crate::configs::{BROKER_RESOURCE, Configs, Edition, GROUP_RESOURCE};
use crate::nodes::Nodes;
use crate::topics::Topics;
use crate::{Broker, ControllerNode, Features, Overrides, Partition, QuotaEntity, TOPIC_RESOURCE, Topic};

/// Immutable, and cheap to clone: images share whatever did not change between them.
#[derive(Clone, PartialEq)]
pub struct Image {
    pub(crate) offset: Offset,
    pub(crate) features: Features,
    pub(crate) nodes: Nodes,
    pub(crate) topics: Topics,
    pub(crate) configs: Configs,
    pub(crate) access: Access,
    pub(crate) next_producer_id: ProducerId,
    pub(crate) is_leaving_zookeeper: bool,
}

impl Default for Image {
    fn default() -> Self {
        Self {
            offset: Offset::NONE,
            features: Features::default(),
            nodes: Nodes::default(),
            topics: Topics::default(),
            configs: Configs::default(),
            access: Access::default(),
            next_producer_id: ProducerId(0),
            is_leaving_zookeeper: false,
        }
    }
}

/// Shows no content, because an image holds secrets.
impl fmt::Debug for Image {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Image").field("offset", &self.offset).finish_non_exhaustive()
    }
}

impl Image {
    /// The offset of the last record that this image reflects, or `NONE`.
    pub fn offset(&self) -> Offset {
        self.offset
    }

    /// Names the first part in which two images differ.
    pub fn part_unlike(&self, other: &Self) -> Option<&'static str> {
        let Self { offset, features, nodes, topics, configs, access, next_producer_id, is_leaving_zookeeper } =
            self;
        let parts = [
            (*offset == other.offset, "offset"),
            (*features == other.features, "feature levels"),
            (*nodes == other.nodes, "registrations"),
            (*topics == other.topics, "topics"),
            (*configs == other.configs, "settings"),
            (*access == other.access, "ACLs, credentials, tokens or quotas"),
            (*next_producer_id == other.next_producer_id, "next producer id"),
            (*is_leaving_zookeeper == other.is_leaving_zookeeper, "migration from ZooKeeper"),
        ];
        parts.into_iter().find(|(is_same, _)| !is_same).map(|(_, name)| name)
    }

    pub fn features(&self) -> &Features {
        &self.features
    }

    /// Whether Kafka's own migration (KIP-866) is under way. No node runs on such an image, so no snapshot holds this.
    pub fn is_leaving_zookeeper(&self) -> bool {
        self.is_leaving_zookeeper
    }

    pub fn broker(&self, id: NodeId) -> Option<&Broker> {
        self.nodes.brokers.get(&id).map(Arc::as_ref)
    }

    /// Every registered broker, fenced or not, in id order.
    pub fn brokers(&self) -> impl Iterator<Item = &Broker> {
        self.nodes.brokers.values().map(Arc::as_ref)
    }

    /// Whether broker `id` has a replica of `partition`, in a directory that is online.
    pub fn is_replica_online(&self, partition: &Partition, id: NodeId) -> bool {
        self.broker(id).zip(partition.directory_of(id)).is_some_and(|(broker, at)| broker.has_online(at))
    }

    pub fn controller(&self, id: NodeId) -> Option<&ControllerNode> {
        self.nodes.controllers.get(&id).map(Arc::as_ref)
    }

    pub fn controllers(&self) -> impl Iterator<Item = &ControllerNode> {
        self.nodes.controllers.values().map(Arc::as_ref)
    }

    pub fn topic(&self, name: &str) -> Option<&Topic> {
        self.topics.named(name)
    }

    /// True if no topic has come or gone between the two images. It takes constant time, and so may err towards false.
    pub fn has_same_topics_as(&self, other: &Self) -> bool {
        self.topics.by_name.ptr_eq(&other.topics.by_name)
    }

    pub fn topic_by_id(&self, id: TopicId) -> Option<&Topic> {
        self.topics.by_id.get(&id).map(Arc::as_ref)
    }

    /// In name order.
    pub fn topics(&self) -> impl Iterator<Item = &Topic> {
        self.topics_from("")
    }

    /// In name order, leaving out the names before `first`.
    pub fn topics_from<'a>(&'a self, first: &str) -> impl Iterator<Item = &'a Topic> + use<'a> {
        self.topics.by_name.range(Arc::<str>::from(first)..).map(|(_, id)| &*self.topics.by_id[id])
    }

    pub fn partition_count(&self) -> usize {
        self.topics.partition_count
    }

    /// Every partition, with its topic and its index.
    pub fn partitions(&self) -> impl Iterator<Item = (&Topic, i32, &Partition)> {
        self.topics().flat_map(|topic| topic.partitions().map(move |(index, state)| (topic, index, state)))
    }

    /// Another topic whose name differs from `name` only by having '.' for '_', or the reverse.
    pub fn topic_colliding_with(&self, name: &str) -> Option<&str> {
        self.topics.colliding_with(name)
    }

    pub fn topic_config(&self, name: &str) -> &Overrides {
        self.configs.of(TOPIC_RESOURCE, name)
    }

    pub fn group_config(&self, id: &str) -> &Overrides {
        self.configs.of(GROUP_RESOURCE, id)
    }

    /// The overrides of the resource of type `kind` that has this name.
    pub fn config(&self, kind: i8, name: &str) -> &Overrides {
        self.configs.of(kind, name)
    }

    /// The names of the resources of type `kind` that have overrides.
    pub fn configured(&self, kind: i8) -> impl Iterator<Item = Arc<str>> + use<> {
        self.configs.resources(kind).into_iter().map(|(name, _)| name)
    }

    /// The overrides of one node, or with `None` the defaults for all nodes.
    pub fn broker_config(&self, id: Option<NodeId>) -> &Overrides {
        self.configs.of(BROKER_RESOURCE, &id.map(|id| id.to_string()).unwrap_or_default())
    }

    pub fn broker_config_edition(&self, id: Option<NodeId>) -> Edition {
        self.configs.edition(BROKER_RESOURCE, &id.map(|id| id.to_string()).unwrap_or_default())
    }

    /// The nodes that have overrides of their own, by resource name. They need not be registered.
    pub fn node_configs(&self) -> Vec<(Arc<str>, Arc<Overrides>)> {
        self.configs.resources(BROKER_RESOURCE).into_iter().filter(|(name, _)| !name.is_empty()).collect()
    }

    /// The first producer id that no broker has been given.
    pub fn next_producer_id(&self) -> ProducerId {
        self.next_producer_id
    }

    pub fn acls(&self) -> &Acls {
        &self.access.acls
    }

    pub fn scram_credential(&self, user: &str, mechanism: i8) -> Option<&UserScramCredentialRecord> {
        self.access.credentials.get(&(user.to_owned(), mechanism)).map(Arc::as_ref)
    }

    pub fn delegation_token(&self, id: &str) -> Option<&DelegationTokenRecord> {
        self.access.tokens.get(id).map(Arc::as_ref)
    }

    pub fn scram_credentials(&self) -> impl Iterator<Item = &UserScramCredentialRecord> {
        self.access.credentials.values().map(Arc::as_ref)
    }

    pub fn delegation_tokens(&self) -> impl Iterator<Item = &DelegationTokenRecord> {
        self.access.tokens.values().map(Arc::as_ref)
    }

    /// It takes time in proportion to the difference.
    pub fn has_same_quotas(&self, other: &Self) -> bool {
        self.access.quotas == other.access.quotas
    }

    /// `entity` must be sorted.
    pub fn quota(&self, entity: &QuotaEntity, name: &str) -> Option<f64> {
        self.access.quotas.get(&(entity.clone(), name.to_owned())).copied()
    }

    /// Each quota's entity, name and value.
    pub fn quotas(&self) -> impl Iterator<Item = (&QuotaEntity, &str, f64)> {
        self.access.quotas.iter().map(|((entity, name), &value)| (entity, name.as_str(), value))
    }
}
