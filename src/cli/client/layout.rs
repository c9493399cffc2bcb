//! Where a cluster's partitions are, and what is being moved.

use std::collections::BTreeMap;
use std::time::Duration;

use klamm_config::Address;
use klamm_metadata::check_topic_name;
use klamm_protocol::messages::{
    ListPartitionReassignmentsRequest, MetadataRequest, MetadataRequestTopic, MetadataResponsePartition,
    OngoingPartitionReassignment,
};
use klamm_protocol::{ErrorCode, NodeId, TopicId, TopicPartition};
use klamm_runtime::time;

use super::{Cluster, Setback};
use crate::output::warn;

pub const CONTROLLER_PATIENCE: Duration = Duration::from_secs(3);

pub type Reassignments = BTreeMap<TopicPartition, OngoingPartitionReassignment>;

/// Of a node as a response names it.
pub fn address_of(host: String, port: i32) -> Address {
    Address { host, port: port.try_into().unwrap_or(0) }
}

pub struct Topic {
    pub name: String,
    pub id: TopicId,
    pub is_internal: bool,
    /// In the order of their indexes.
    pub partitions: Vec<MetadataResponsePartition>,
}

impl Topic {
    pub fn partition(&self, index: i32) -> Result<&MetadataResponsePartition, Setback> {
        let place = self.partitions.binary_search_by_key(&index, |partition| partition.partition_index);
        place.map(|place| &self.partitions[place]).map_err(|_| {
            Setback::new(
                ErrorCode::INVALID_PARTITIONS,
                format_args!("topic {} has no partition {index}", self.name),
            )
        })
    }

    pub fn leader_of(&self, index: i32) -> Result<NodeId, Setback> {
        self.partition(index)?.leader_id.known().ok_or_else(|| {
            Setback::new(ErrorCode::LEADER_NOT_AVAILABLE, format_args!("{}-{index} has no leader", self.name))
        })
    }
}

impl Cluster {
    /// Every topic, by name.
    pub async fn topics(&mut self) -> Result<Vec<Topic>, Setback> {
        self.find_topics(None).await
    }

    pub async fn topic(&mut self, name: &str) -> Result<Topic, Setback> {
        let unknown = || {
            Setback::new(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, format_args!("there is no topic {name:?}"))
        };
        check_topic_name(name).map_err(|_| unknown())?;
        let wanted = MetadataRequestTopic { name: Some(name.to_owned()), ..Default::default() };
        self.find_topics(Some(vec![wanted])).await?.pop().ok_or_else(unknown)
    }

    async fn find_topics(
        &mut self,
        topics: Option<Vec<MetadataRequestTopic>>,
    ) -> Result<Vec<Topic>, Setback> {
        let mut found = Vec::new();
        for mut topic in self.metadata(MetadataRequest { topics, ..Default::default() }).await?.topics {
            let name = topic.name.unwrap_or_default();
            if topic.error_code != ErrorCode::UNKNOWN_TOPIC_OR_PARTITION {
                Setback::check(topic.error_code, None, format_args!("describe topic {name}"))?;
                topic.partitions.sort_by_key(|partition| partition.partition_index);
                found.push(Topic {
                    name,
                    id: topic.topic_id,
                    is_internal: topic.is_internal,
                    partitions: topic.partitions,
                });
            }
        }
        found.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(found)
    }

    /// For a report that is worth showing while there is no controller to list them.
    pub async fn reassignments_if_quick(&mut self) -> Reassignments {
        let listed = time::timeout(CONTROLLER_PATIENCE, self.reassignments()).await.ok().and_then(Result::ok);
        listed.unwrap_or_else(|| {
            warn("no controller answers, so reassignments are not shown");
            Reassignments::new()
        })
    }

    /// As the controller has them.
    pub async fn reassignments(&mut self) -> Result<Reassignments, Setback> {
        let request = ListPartitionReassignmentsRequest { timeout_ms: self.timeout_ms(), topics: None };
        let response = self.ask_any(&request).await?;
        Setback::check(response.error_code, response.error_message.as_deref(), "list the reassignments")?;
        let moves = response.topics.into_iter().flat_map(|topic| {
            topic
                .partitions
                .into_iter()
                .map(move |it| (TopicPartition::new(&*topic.name, it.partition_index), it))
        });
        Ok(moves.collect())
    }
}
