//! What a group keeps of a member: who it is, what it wants, and what it holds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use klamm_protocol::TopicId;
use klamm_protocol::records::consumer_group::ClassicMemberMetadata;

use crate::Client;

pub(super) type Partition = (TopicId, i32);
pub(super) type Partitions = BTreeSet<Partition>;
/// Each with the member epoch at which it was granted (KIP-1251).
pub(super) type Grants = BTreeMap<Partition, i32>;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Subscription {
    pub topics: BTreeSet<Arc<str>>,
    /// Never empty.
    pub pattern: Option<Arc<str>>,
}

impl Subscription {
    pub fn new(topics: &[String], pattern: Option<&str>) -> Self {
        Self {
            topics: topics.iter().map(|name| name.as_str().into()).collect(),
            pattern: pattern.filter(|pattern| !pattern.is_empty()).map(Into::into),
        }
    }

    pub fn topic_names(&self) -> Vec<String> {
        self.topics.iter().map(|name| name.to_string()).collect()
    }

    /// Kafka shows and stores the lack of a pattern as an empty one.
    pub fn pattern_text(&self) -> String {
        self.pattern.as_deref().unwrap_or_default().to_owned()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    pub(super) instance_id: Option<String>,
    pub(super) rack_id: Option<String>,
    pub(super) client: Client,
    pub(super) subscription: Arc<Subscription>,
    pub(super) rebalance_timeout_ms: i32,
    pub(super) assignor: Option<String>,
    /// Set for a member that speaks the classic protocol.
    pub(super) classic: Option<ClassicMemberMetadata>,
}

impl Profile {
    /// Its favourite first.
    pub(super) fn classic_protocols(&self) -> impl Iterator<Item = &str> {
        self.classic.iter().flat_map(|terms| &terms.supported_protocols).map(|protocol| &*protocol.name)
    }
}

/// How far a member has come towards its target.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holding {
    pub(super) epoch: i32,
    /// A heartbeat may still come with this one, if the reply that raised it was lost.
    pub(super) previous_epoch: i32,
    pub(super) assigned: Grants,
    /// What it has been told to give up. It keeps its epoch until it has.
    pub(super) revoking: Grants,
    /// Whether others still hold part of its target.
    pub(super) is_waiting: bool,
}

impl Holding {
    pub(super) const NOTHING: Self = Self {
        epoch: 0,
        previous_epoch: -1,
        assigned: Grants::new(),
        revoking: Grants::new(),
        is_waiting: false,
    };

    pub(super) fn partitions(&self) -> impl Iterator<Item = &Partition> {
        self.assigned.keys().chain(self.revoking.keys())
    }

    pub(super) fn granted_at(&self, partition: &Partition) -> Option<i32> {
        self.assigned.get(partition).or_else(|| self.revoking.get(partition)).copied()
    }

    pub(super) fn has_reached(&self, target_epoch: i32) -> bool {
        self.epoch == target_epoch && self.revoking.is_empty() && !self.is_waiting
    }
}

/// Gathers partitions, which must be in order, by their topics.
pub(super) fn by_topic<'a>(partitions: impl IntoIterator<Item = &'a Partition>) -> Vec<(TopicId, Vec<i32>)> {
    let mut topics: Vec<(TopicId, Vec<i32>)> = Vec::new();
    for &(topic, index) in partitions {
        match topics.last_mut() {
            Some((last, indexes)) if *last == topic => indexes.push(index),
            _ => topics.push((topic, vec![index])),
        }
    }
    topics
}

pub(super) fn of_topic(topic: TopicId, indexes: &[i32]) -> impl Iterator<Item = Partition> {
    indexes.iter().map(move |&index| (topic, index))
}
