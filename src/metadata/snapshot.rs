//! An image as records: the content of a snapshot (KIP-630), which holds all state (KAFKA-15860).

use klamm_hooks::mutant;
use klamm_protocol::records::metadata::{
    BrokerEndpoint, BrokerFeature, ClientQuotaEntityData, ClientQuotaRecord, ConfigRecord,
    ControllerEndpoint, ControllerFeature, FeatureLevelRecord, MetadataRecord, PartitionRecord,
    ProducerIdsRecord, RegisterBrokerRecord, RegisterControllerRecord, TopicRecord,
};
use klamm_protocol::{BrokerEpoch, NodeId, TopicId};

use crate::access::Access;
use crate::nodes::Nodes;
use crate::{
    Broker, ControllerNode, Features, Image, KRAFT_VERSION, METADATA_VERSION, Partition, QuotaEntity, Topic,
};

impl Image {
    /// Records that give this image when replayed from nothing, features first. They carry neither the
    /// offset nor `kraft.version`, which a snapshot keeps in its name and its control records.
    pub fn records(&self) -> impl Iterator<Item = MetadataRecord> {
        // Every field is named, so that one added later cannot be forgotten here.
        let Self {
            offset: _,
            features,
            nodes,
            topics: _,
            configs,
            access,
            next_producer_id,
            is_leaving_zookeeper: _,
        } = self;
        let Nodes { brokers, controllers } = nodes;
        let Access { credentials, tokens, acls, quotas } = access;
        let settings = configs.all().map(|(resource_type, resource, name, value)| ConfigRecord {
            resource_type,
            resource_name: resource.to_owned(),
            name: name.to_owned(),
            value: Some(value.to_owned()),
        });
        let producer_ids = (next_producer_id.0 > 0).then_some(ProducerIdsRecord {
            broker_id: NodeId::NONE,
            broker_epoch: BrokerEpoch::NONE,
            next_producer_id: *next_producer_id,
        });
        levels(features)
            .chain(brokers.values().map(|broker| broker_record(broker).into()))
            .chain(controllers.values().map(|controller| controller_record(controller).into()))
            .chain(self.topics().flat_map(topic_records))
            .chain(settings.map(Into::into))
            .chain(quotas.iter().map(|((entity, key), &value)| quota_record(entity, key, value).into()))
            .chain(producer_ids.filter(|_| !mutant!("snapshot-lacks-producer-ids")).map(Into::into))
            .chain(acls.iter().map(|acl| acl.clone().into()))
            .chain(credentials.values().map(|credential| (**credential).clone().into()))
            .chain(tokens.values().map(|token| (**token).clone().into()))
    }
}

/// `metadata.version` leads, because it says how to read all that follows.
fn levels(features: &Features) -> impl Iterator<Item = MetadataRecord> {
    let first = features.finalized().filter(|&(name, _)| name == METADATA_VERSION);
    let rest = features.finalized().filter(|(name, _)| ![METADATA_VERSION, KRAFT_VERSION].contains(name));
    (first.chain(rest))
        .map(|(name, feature_level)| FeatureLevelRecord { name: name.to_owned(), feature_level }.into())
}

// The two kinds of registration have the same fields in types of their own.
macro_rules! endpoints {
    ($node:expr, $endpoint:ident) => {
        ($node.endpoints.iter())
            .map(|endpoint| $endpoint {
                name: endpoint.listener.clone(),
                host: endpoint.host.clone(),
                port: endpoint.port,
                security_protocol: endpoint.security_protocol,
            })
            .collect()
    };
}

macro_rules! features {
    ($node:expr, $feature:ident) => {
        ($node.features.iter())
            .map(|(name, range)| $feature {
                name: name.clone(),
                min_supported_version: *range.start(),
                max_supported_version: *range.end(),
            })
            .collect()
    };
}

fn broker_record(broker: &Broker) -> RegisterBrokerRecord {
    RegisterBrokerRecord {
        broker_id: broker.id,
        is_migrating_zk_broker: broker.migrating_from_zookeeper,
        incarnation_id: broker.incarnation,
        broker_epoch: broker.epoch,
        end_points: endpoints!(broker, BrokerEndpoint),
        features: features!(broker, BrokerFeature),
        rack: broker.rack.clone(),
        fenced: broker.fenced,
        in_controlled_shutdown: broker.in_controlled_shutdown,
        log_dirs: broker.directories.clone(),
        cordoned_log_dirs: broker.cordoned_directories.clone(),
    }
}

fn controller_record(controller: &ControllerNode) -> RegisterControllerRecord {
    RegisterControllerRecord {
        controller_id: controller.id,
        incarnation_id: controller.incarnation,
        zk_migration_ready: controller.ready_to_migrate,
        end_points: endpoints!(controller, ControllerEndpoint),
        features: features!(controller, ControllerFeature),
    }
}

fn topic_records(topic: &Topic) -> impl Iterator<Item = MetadataRecord> {
    let partitions = topic.partitions().map(|(index, state)| partition_record(topic.id, index, state).into());
    [TopicRecord { name: topic.name.to_string(), topic_id: topic.id }.into()].into_iter().chain(partitions)
}

fn partition_record(topic_id: TopicId, partition_id: i32, partition: &Partition) -> PartitionRecord {
    let unless_empty = |ids: &Vec<NodeId>| (!ids.is_empty()).then(|| ids.clone());
    PartitionRecord {
        partition_id,
        topic_id,
        replicas: partition.replicas.clone(),
        isr: partition.isr.iter().map(|id| id.0).collect(),
        removing_replicas: partition.removing.clone(),
        adding_replicas: partition.adding.clone(),
        leader: partition.leader.unwrap_or(NodeId::NONE),
        leader_recovery_state: partition.recovering.into(),
        leader_epoch: partition.leader_epoch,
        partition_epoch: partition.partition_epoch,
        directories: partition.directories.clone(),
        eligible_leader_replicas: unless_empty(&partition.elr),
        last_known_elr: unless_empty(&partition.last_known_elr),
    }
}

fn quota_record(entity: &QuotaEntity, key: &str, value: f64) -> ClientQuotaRecord {
    let entity = (entity.iter().cloned())
        .map(|(entity_type, entity_name)| ClientQuotaEntityData { entity_type, entity_name });
    ClientQuotaRecord { entity: entity.collect(), key: key.to_owned(), value, remove: false }
}
