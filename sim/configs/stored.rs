//! What administrators have put into the metadata log, as plain names and values.
//!
//! Topics, feature levels and registrations are held in the same form as settings, so that one rule can say
//! what any request makes of them.

use std::collections::BTreeMap;
use std::fmt;

use klamm_metadata::{BROKER_RESOURCE, TOPIC_RESOURCE};
use klamm_protocol::records::metadata::{ConfigRecord, MetadataRecord};
use klamm_protocol::{NodeId, TopicId};

/// Under a topic that exists, beside its settings.
pub const PARTITIONS: &str = "partitions";

pub type Values = BTreeMap<String, String>;
/// Each type with its name, or `None` for its default, in the order of the types' names.
pub type Entity = Vec<(String, Option<String>)>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    Topic(String),
    Broker(NodeId),
    Cluster,
    Quota(Entity),
    /// The levels above 0.
    Features,
    /// The ids of the brokers that are registered.
    Registry,
}

/// What one record does.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub resource: Resource,
    /// `None` for all of its keys.
    pub key: Option<String>,
    /// `None` deletes.
    pub value: Option<String>,
}

#[derive(Clone, Default)]
pub struct Stored {
    values: BTreeMap<Resource, Values>,
    /// The topics that exist.
    names: BTreeMap<TopicId, String>,
}

impl Change {
    pub fn apply_to(&self, values: &mut Values) {
        match (&self.key, &self.value) {
            (Some(key), Some(value)) => drop(values.insert(key.clone(), value.clone())),
            (Some(key), None) => drop(values.remove(key)),
            (None, _) => values.clear(),
        }
    }
}

impl Stored {
    pub fn of(&self, resource: &Resource) -> &Values {
        static NONE: Values = Values::new();
        self.values.get(resource).unwrap_or(&NONE)
    }

    pub fn get(&self, resource: &Resource, key: &str) -> Option<&str> {
        self.of(resource).get(key).map(String::as_str)
    }

    /// With the values that the resource had before. `None` for a record that changes nothing here.
    pub fn apply(&mut self, record: &MetadataRecord) -> Option<(Change, Values)> {
        let change = self.read(record)?;
        let values = self.values.entry(change.resource.clone()).or_default();
        let before = values.clone();
        change.apply_to(values);
        (*values != before).then_some((change, before))
    }

    fn read(&mut self, record: &MetadataRecord) -> Option<Change> {
        let change = |resource, key: &str, value| Some(Change { resource, key: Some(key.to_owned()), value });
        match record {
            MetadataRecord::Config(record) => {
                change(resource_of(record)?, &record.name, record.value.clone())
            }
            MetadataRecord::Topic(topic) => {
                self.names.insert(topic.topic_id, topic.name.clone());
                change(Resource::Topic(topic.name.clone()), PARTITIONS, Some(0.to_string()))
            }
            MetadataRecord::Partition(partition) => {
                let topic = Resource::Topic(self.names.get(&partition.topic_id)?.clone());
                change(topic, PARTITIONS, Some((partition.partition_id + 1).to_string()))
            }
            MetadataRecord::RemoveTopic(topic) => {
                let resource = Resource::Topic(self.names.remove(&topic.topic_id)?);
                Some(Change { resource, key: None, value: None })
            }
            MetadataRecord::ClientQuota(quota) => {
                let parts = quota.entity.iter().map(|it| (it.entity_type.clone(), it.entity_name.clone()));
                let mut entity = Entity::from_iter(parts);
                entity.sort();
                change(Resource::Quota(entity), &quota.key, (!quota.remove).then(|| quota.value.to_string()))
            }
            MetadataRecord::FeatureLevel(feature) => {
                change(Resource::Features, &feature.name, level(feature.feature_level))
            }
            MetadataRecord::RegisterBroker(broker) => {
                change(Resource::Registry, &broker.broker_id.to_string(), Some(String::new()))
            }
            MetadataRecord::UnregisterBroker(broker) => {
                change(Resource::Registry, &broker.broker_id.to_string(), None)
            }
            _ => None,
        }
    }
}

/// As [`Resource::Features`] has it.
pub fn level(level: i16) -> Option<String> {
    (level > 0).then(|| level.to_string())
}

/// `None` for the kinds of resource that no check follows.
pub fn resource_of(record: &ConfigRecord) -> Option<Resource> {
    match (record.resource_type, record.resource_name.as_str()) {
        (TOPIC_RESOURCE, name) => Some(Resource::Topic(name.to_owned())),
        (BROKER_RESOURCE, "") => Some(Resource::Cluster),
        (BROKER_RESOURCE, id) => id.parse().ok().map(|id| Resource::Broker(NodeId(id))),
        _ => None,
    }
}

impl Resource {
    /// The type and the name by which a request about settings knows it.
    pub fn on_the_wire(&self) -> (i8, String) {
        match self {
            Self::Topic(name) => (TOPIC_RESOURCE, name.clone()),
            Self::Broker(id) => (BROKER_RESOURCE, id.to_string()),
            Self::Cluster => (BROKER_RESOURCE, String::new()),
            other => panic!("{other} has no settings"),
        }
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Topic(name) => write!(f, "topic {name}"),
            Self::Broker(id) => write!(f, "broker {id}"),
            Self::Cluster => f.write_str("the cluster"),
            Self::Quota(entity) => {
                f.write_str("the quota of")?;
                entity.iter().try_for_each(|(kind, name)| match name {
                    Some(name) => write!(f, " {kind} {name}"),
                    None => write!(f, " any {kind}"),
                })
            }
            Self::Features => f.write_str("the features"),
            Self::Registry => f.write_str("the registered brokers"),
        }
    }
}
