//! Metadata: the brokers, and who leads each partition. It creates topics that are asked for by name.

use std::collections::BTreeSet;
use std::sync::Arc;

use klamm_controller::MAX_RECORDS_PER_REQUEST;
use klamm_metadata::{Partition, Topic, check_topic_name, is_internal_topic};
use klamm_protocol::messages::{
    MetadataRequest, MetadataRequestTopic, MetadataResponse, MetadataResponseBroker,
    MetadataResponsePartition, MetadataResponseTopic,
};
use klamm_protocol::{ErrorCode, NodeId, TopicId};

use super::rights::{Operation, Resource};
use super::topology::Topology;
use super::{Call, auto_create};
use crate::broker::Broker;

const FIRST_VERSION_WITH_LISTENER_NOT_FOUND: i16 = 6;
/// Versions 10 and 11 have a field for the id, but may not use it.
const FIRST_VERSION_WITH_LOOKUP_BY_ID: i16 = 12;

/// The topics that a request asks about, each once, in its order.
enum Wanted<'a> {
    All,
    Names(Vec<&'a str>),
    Ids(Vec<TopicId>),
}

pub(super) async fn handle(broker: Arc<Broker>, call: Call, request: MetadataRequest) -> MetadataResponse {
    let Some(wanted) = wanted(request.topics.as_deref(), call.version) else {
        return malformed(request);
    };
    let (rights, mut denied) = (&call.rights, BTreeSet::new());
    if let Wanted::Names(names) = &wanted {
        denied.extend(
            names.iter().filter(|name| rights.need(Operation::Describe, Resource::Topic(name)).is_err()),
        );
        if request.allow_auto_topic_creation {
            create_missing(&broker, &call, names, &mut denied).await;
        }
    }

    let view = broker.view();
    let topology = Topology { image: &view.image, listener: &call.peer.listener };
    let allowed =
        |name: &str| rights.operations(request.include_topic_authorized_operations, Resource::Topic(name));
    let found = |topic: &Topic| describe(topic, topology, call.version, allowed(&topic.name));
    let by_name = |name| match view.image.topic(name) {
        _ if denied.contains(name) => hidden(Some(name), TopicId::ZERO),
        topic => topic.map_or_else(|| unknown_name(name, allowed(name)), found),
    };
    let by_id = |id| match view.image.topic_by_id(id) {
        Some(topic) if rights.need(Operation::Describe, Resource::Topic(&topic.name)).is_err() => {
            hidden(None, id)
        }
        topic => topic.map_or_else(|| unknown_id(id), found),
    };
    let is_visible = |topic: &&Topic| rights.has(Operation::Describe, Resource::Topic(&topic.name));
    let brokers = topology.listed_by(view.config.node_id).map(|(broker, endpoint)| MetadataResponseBroker {
        node_id: broker.id,
        host: endpoint.host.clone(),
        port: endpoint.port.into(),
        rack: broker.rack.clone(),
    });
    MetadataResponse {
        brokers: brokers.collect(),
        cluster_id: Some(broker.storage.cluster_id().to_owned()),
        controller_id: topology.controller(),
        topics: match wanted {
            Wanted::All => view.image.topics().filter(is_visible).map(found).collect(),
            Wanted::Names(names) => names.into_iter().map(by_name).collect(),
            Wanted::Ids(ids) => ids.into_iter().map(by_id).collect(),
        },
        cluster_authorized_operations: rights
            .operations(request.include_cluster_authorized_operations, Resource::Cluster),
        ..Default::default()
    }
}

/// `None` if the request makes no sense. As in Kafka, one id makes the whole request a lookup by id.
fn wanted(topics: Option<&[MetadataRequestTopic]>, version: i16) -> Option<Wanted<'_>> {
    // Version 0 has no null, so there an empty list means every topic.
    let Some(topics) = topics.filter(|topics| version > 0 || !topics.is_empty()) else {
        return Some(Wanted::All);
    };
    let ids = distinct(topics.iter().filter_map(|topic| topic.topic_id.known()));
    if !ids.is_empty() {
        return (version >= FIRST_VERSION_WITH_LOOKUP_BY_ID).then_some(Wanted::Ids(ids));
    }
    let names: Vec<_> = topics.iter().map(|topic| topic.name.as_deref()).collect::<Option<_>>()?;
    Some(Wanted::Names(distinct(names)))
}

fn distinct<T: Ord + Copy>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = BTreeSet::new();
    items.into_iter().filter(|&item| seen.insert(item)).collect()
}

/// Waits for the leaders, because some clients give up on a new topic that is reported as unknown.
/// Those that the client may not create join `denied`.
async fn create_missing<'a>(broker: &Broker, call: &Call, names: &[&'a str], denied: &mut BTreeSet<&'a str>) {
    let view = broker.view();
    let is_missing = |name: &&str| view.image.topic(name).is_none() && !denied.contains(name);
    let mut missing =
        Vec::from_iter(names.iter().copied().filter(|_| view.config.topics.auto_create).filter(is_missing));
    if !missing.is_empty() && !call.rights.has(Operation::Create, Resource::Cluster) {
        denied.extend(
            missing
                .extract_if(.., |name| call.rights.need(Operation::Create, Resource::Topic(name)).is_err()),
        );
    }
    missing.retain(|name| check_topic_name(name).is_ok());
    // This many are refused together, so more would change nothing.
    missing.truncate(MAX_RECORDS_PER_REQUEST);
    if !missing.is_empty() {
        auto_create::create_all(broker, Some(call), &missing).await;
    }
}

fn describe(topic: &Topic, topology: Topology<'_>, version: i16, allowed: i32) -> MetadataResponseTopic {
    MetadataResponseTopic {
        error_code: ErrorCode::NONE,
        name: Some(topic.name.to_string()),
        topic_id: topic.id,
        is_internal: topic.is_internal(),
        partitions: (topic.partitions())
            .map(|(index, partition)| describe_partition(index, partition, topology, version))
            .collect(),
        topic_authorized_operations: allowed,
    }
}

fn describe_partition(
    index: i32,
    partition: &Partition,
    topology: Topology<'_>,
    version: i16,
) -> MetadataResponsePartition {
    // Clients of version 0 fail on a replica that is not among the brokers.
    let listed = |ids: &[NodeId]| -> Vec<_> {
        ids.iter().copied().filter(|&id| version > 0 || topology.is_online(id)).collect()
    };
    let (leader, replica_nodes) = (topology.leader(partition), listed(&partition.replicas));
    let lacks_listener = || partition.leader.is_some_and(|id| topology.image.broker(id).is_some());
    let error_code = match leader {
        None if version >= FIRST_VERSION_WITH_LISTENER_NOT_FOUND && lacks_listener() => {
            ErrorCode::LISTENER_NOT_FOUND
        }
        None => ErrorCode::LEADER_NOT_AVAILABLE,
        Some(_) if replica_nodes.len() < partition.replicas.len() => ErrorCode::REPLICA_NOT_AVAILABLE,
        Some(_) => ErrorCode::NONE,
    };
    MetadataResponsePartition {
        error_code,
        partition_index: index,
        leader_id: leader.unwrap_or(NodeId::NONE),
        leader_epoch: partition.leader_epoch,
        replica_nodes,
        isr_nodes: listed(&partition.isr),
        offline_replicas: topology.offline_replicas(partition),
    }
}

fn unknown_name(name: &str, allowed: i32) -> MetadataResponseTopic {
    MetadataResponseTopic {
        error_code: check_topic_name(name)
            .map_or_else(|why| why.code, |()| ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
        name: Some(name.to_owned()),
        is_internal: is_internal_topic(name),
        topic_authorized_operations: allowed,
        ..Default::default()
    }
}

/// The same whether or not the topic exists.
fn hidden(name: Option<&str>, topic_id: TopicId) -> MetadataResponseTopic {
    let (error_code, name) = (ErrorCode::TOPIC_AUTHORIZATION_FAILED, name.map(str::to_owned));
    MetadataResponseTopic { error_code, name, topic_id, ..Default::default() }
}

fn unknown_id(topic_id: TopicId) -> MetadataResponseTopic {
    MetadataResponseTopic {
        error_code: ErrorCode::UNKNOWN_TOPIC_ID,
        name: None,
        topic_id,
        ..Default::default()
    }
}

fn malformed(request: MetadataRequest) -> MetadataResponse {
    let topics = request.topics.into_iter().flatten().map(|topic| MetadataResponseTopic {
        error_code: ErrorCode::INVALID_REQUEST,
        name: Some(topic.name.unwrap_or_default()),
        topic_id: topic.topic_id,
        ..Default::default()
    });
    MetadataResponse {
        topics: topics.collect(),
        error_code: ErrorCode::INVALID_REQUEST,
        ..Default::default()
    }
}
