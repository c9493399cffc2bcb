//! The one way in which metadata changes: for the active controller, for followers and for recovery alike.
//!
//! The records of a metadata transaction (KIP-868) stay out of the image until its end record, and an abort
//! drops them. A record that contradicts those before it gives an error and changes nothing.

use std::sync::Arc;

use bytes::Bytes;
use klamm_protocol::codec::DecodeError;
use klamm_protocol::records::metadata::MetadataRecord;
use klamm_protocol::{BrokerEpoch, NodeId, Offset, ProducerId, TopicId};

use crate::{Image, KRAFT_VERSION, TOPIC_RESOURCE};

/// Turns a metadata log into images. To load a snapshot, start from `default`, so that it replaces all state.
#[derive(Clone, Debug, Default)]
pub struct Replay {
    latest: Image,
    /// While a transaction is open, the image from before it.
    before_transaction: Option<Image>,
}

/// The metadata log cannot be replayed past `offset`.
#[derive(Debug, thiserror::Error)]
#[error("the metadata record at offset {offset} {problem}")]
pub struct ReplayError {
    offset: Offset,
    problem: Problem,
}

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error("cannot be read, so it is damaged or from a newer release of Kafka: {0}")]
    Unreadable(DecodeError),
    #[error("({0}) contradicts the log before it: {1}")]
    Inconsistent(&'static str, Inconsistency),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Inconsistency {
    #[error("no broker {id} is registered with epoch {epoch}")]
    UnknownBroker { id: NodeId, epoch: BrokerEpoch },
    #[error("no topic has the id {0}")]
    UnknownTopic(TopicId),
    #[error("no topic has the name {0:?}")]
    UnknownTopicName(String),
    #[error("topic {topic} has no partition {index}")]
    UnknownPartition { topic: TopicId, index: i32 },
    #[error("a topic with the name {name:?} or the id {id} exists")]
    DuplicateTopic { name: Arc<str>, id: TopicId },
    #[error("no topic can have the name {name:?} and the id {id}")]
    IllegalTopic { name: Arc<str>, id: TopicId },
    #[error("it gives {directories} directories for {replicas} replicas")]
    DirectoryCount { directories: usize, replicas: usize },
    #[error("{field} cannot be {value}")]
    Value { field: &'static str, value: i64 },
    #[error("the partition's epoch can rise no further")]
    EpochOverflow,
    #[error("producer ids below {0} have been given out already")]
    ProducerIdsReused(ProducerId),
    #[error("a transaction is open already")]
    NestedTransaction,
    #[error("no transaction is open")]
    NoTransaction,
}

impl Replay {
    /// The metadata outside any open transaction.
    pub fn image(&self) -> &Image {
        self.before_transaction.as_ref().unwrap_or(&self.latest)
    }

    /// The metadata as it will be if the open transaction ends. Only the transaction's writer may act on it.
    pub fn pending(&self) -> &Image {
        &self.latest
    }

    pub fn in_transaction(&self) -> bool {
        self.before_transaction.is_some()
    }

    /// Notes that the log up to `offset` held nothing more for the image, as with a control batch.
    pub fn skip_to(&mut self, offset: Offset) {
        self.latest.offset = offset;
    }

    /// This level is kept in the quorum's control records, which no metadata transaction covers.
    pub fn set_kraft_version(&mut self, level: i16) {
        for image in self.before_transaction.iter_mut().chain([&mut self.latest]) {
            image.features.set(KRAFT_VERSION, level);
        }
    }

    /// Applies a record's stored value.
    pub fn apply_bytes(&mut self, offset: Offset, value: Bytes) -> Result<(), ReplayError> {
        match MetadataRecord::decode(value) {
            Ok((record, _)) => self.apply(offset, &record),
            Err(error) => Err(ReplayError { offset, problem: Problem::Unreadable(error) }),
        }
    }

    pub fn apply(&mut self, offset: Offset, record: &MetadataRecord) -> Result<(), ReplayError> {
        self.change(record)
            .map_err(|cause| ReplayError { offset, problem: Problem::Inconsistent(record.name(), cause) })?;
        self.latest.offset = offset;
        Ok(())
    }

    fn change(&mut self, record: &MetadataRecord) -> Result<(), Inconsistency> {
        use MetadataRecord as Record;
        let Image { features, nodes, topics, configs, access, next_producer_id, .. } = &mut self.latest;
        match record {
            Record::FeatureLevel(feature) => features.set(&feature.name, feature.feature_level),

            Record::RegisterController(controller) => nodes.register_controller(controller),
            Record::RegisterBroker(broker) => nodes.register_broker(broker),
            Record::UnregisterBroker(broker) => {
                nodes.unregister_broker(broker.broker_id, broker.broker_epoch)?
            }
            Record::FenceBroker(broker) => nodes.set_fenced(broker.id, broker.epoch, true)?,
            Record::UnfenceBroker(broker) => nodes.set_fenced(broker.id, broker.epoch, false)?,
            Record::BrokerRegistrationChange(change) => nodes.change_broker(change)?,

            Record::Topic(topic) => topics.create(topic)?,
            Record::RemoveTopic(topic) => configs.remove(TOPIC_RESOURCE, &topics.remove(topic.topic_id)?),
            Record::Partition(partition) => topics.put_partition(partition)?,
            Record::PartitionChange(change) => topics.change_partition(change)?,
            Record::ClearElr(clearing) => topics.clear_elr(&clearing.topic_name)?,
            Record::Config(setting) => configs.apply(setting),

            Record::ProducerIds(block) if block.next_producer_id < *next_producer_id => {
                return Err(Inconsistency::ProducerIdsReused(*next_producer_id));
            }
            Record::ProducerIds(block) => *next_producer_id = block.next_producer_id,

            Record::UserScramCredential(user) => {
                access.credentials.insert((user.name.clone(), user.mechanism), Arc::new(user.clone()));
            }
            Record::RemoveUserScramCredential(user) => {
                access.credentials.remove(&(user.name.clone(), user.mechanism));
            }
            Record::DelegationToken(token) => {
                access.tokens.insert(token.token_id.clone(), Arc::new(token.clone()));
            }
            Record::RemoveDelegationToken(token) => {
                access.tokens.remove(&token.token_id);
            }
            Record::AccessControlEntry(acl) => access.acls.insert(acl.clone()),
            Record::RemoveAccessControlEntry(acl) => access.acls.remove(acl.id),
            Record::ClientQuota(quota) => access.change_quota(quota),

            Record::BeginTransaction(_) if self.before_transaction.is_some() => {
                return Err(Inconsistency::NestedTransaction);
            }
            Record::BeginTransaction(_) => self.before_transaction = Some(self.latest.clone()),
            Record::EndTransaction(_) => {
                self.before_transaction.take().ok_or(Inconsistency::NoTransaction)?;
            }
            Record::AbortTransaction(_) => {
                self.latest = self.before_transaction.take().ok_or(Inconsistency::NoTransaction)?;
            }

            // Since 4.0, Kafka too ignores the state of a migration from ZooKeeper.
            // The states before and during a migration.
            Record::ZkMigration(record) => {
                self.latest.is_leaving_zookeeper = matches!(record.zk_migration_state, 1 | 2)
            }
            Record::NoOp(_) => {}
        }
        Ok(())
    }
}
