//! DescribeTopicPartitions (KIP-966): topics in name order, a page of partitions at a time.

use std::collections::BTreeSet;
use std::sync::Arc;

use klamm_metadata::{Partition, check_topic_name, is_internal_topic};
use klamm_protocol::messages::{
    DescribeTopicPartitionsRequest as Request, DescribeTopicPartitionsResponse as Response,
    DescribeTopicPartitionsResponseCursor as Cursor,
    DescribeTopicPartitionsResponsePartition as PartitionEntry,
    DescribeTopicPartitionsResponseTopic as TopicEntry,
};
use klamm_protocol::{ErrorCode, NodeId};

use super::Call;
use super::describe_groups::take_denied;
use super::rights::{Operation, Resource, Rights};
use super::topology::Topology;
use crate::broker::Broker;

pub(super) async fn handle(broker: Arc<Broker>, call: Call, request: Request) -> Response {
    let named: BTreeSet<_> = request.topics.iter().map(|topic| topic.name.as_str()).collect();
    let start = request.cursor.as_ref().map(|cursor| (cursor.topic_name.as_str(), cursor.partition_index));
    if start.is_some_and(|(name, index)| index < 0 || !(named.is_empty() || named.contains(name))) {
        let topics = request.topics.iter().map(|topic| entry(&topic.name, ErrorCode::INVALID_REQUEST));
        return Response { topics: topics.collect(), ..Default::default() };
    }
    let start = start.unwrap_or_default();

    let view = broker.view();
    let topology = Topology { image: &view.image, listener: &call.peer.listener };
    let asked = usize::try_from(request.response_partition_limit).unwrap_or(0);
    // A page always makes progress.
    let limit = asked.min(view.config.limits.partitions_per_response).max(1);
    let rights = &call.rights;
    if named.is_empty() {
        let all = view.image.topics_from(start.0).map(|topic| &*topic.name);
        return page(
            all.filter(|name| rights.has(Operation::Describe, Resource::Topic(name))),
            start,
            limit,
            topology,
            rights,
        );
    }
    let mut names = Vec::from_iter(named.range(start.0..).copied());
    let denied = take_denied(&mut names, |name| rights.need(Operation::Describe, Resource::Topic(name)));
    let mut response = page(names.into_iter(), start, limit, topology, rights);
    response.topics.extend(
        denied.into_iter().map(|(name, code)| TopicEntry { is_internal: false, ..entry(name, code) }),
    );
    response
}

fn page<'a>(
    names: impl Iterator<Item = &'a str>,
    (first_name, first_index): (&str, i32),
    mut room: usize,
    topology: Topology<'_>,
    rights: &Rights,
) -> Response {
    let mut response = Response::default();
    for name in names {
        let cursor_at = |partition_index| Some(Cursor { topic_name: name.to_owned(), partition_index });
        if room == 0 {
            response.next_cursor = cursor_at(0);
            break;
        }
        let topic_authorized_operations = rights.operations(true, Resource::Topic(name));
        let Some(topic) = topology.image.topic(name) else {
            let code = check_topic_name(name)
                .map_or_else(|why| why.code, |()| ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
            response.topics.push(TopicEntry { topic_authorized_operations, ..entry(name, code) });
            continue;
        };
        let mut remaining = topic.partitions_from(if name == first_name { first_index } else { 0 });
        let partitions: Vec<_> = remaining
            .by_ref()
            .take(room)
            .map(|(index, partition)| describe(index, partition, topology))
            .collect();
        room -= partitions.len();
        response.topics.push(TopicEntry {
            topic_id: topic.id,
            partitions,
            topic_authorized_operations,
            ..entry(name, ErrorCode::NONE)
        });
        if let Some((index, _)) = remaining.next() {
            response.next_cursor = cursor_at(index);
            break;
        }
    }
    response
}

fn describe(index: i32, partition: &Partition, topology: Topology<'_>) -> PartitionEntry {
    PartitionEntry {
        error_code: ErrorCode::NONE,
        partition_index: index,
        leader_id: topology.leader(partition).unwrap_or(NodeId::NONE),
        leader_epoch: partition.leader_epoch,
        replica_nodes: partition.replicas.clone(),
        isr_nodes: partition.isr.clone(),
        eligible_leader_replicas: Some(partition.elr.clone()),
        last_known_elr: Some(partition.last_known_elr.clone()),
        offline_replicas: topology.offline_replicas(partition),
    }
}

fn entry(name: &str, error_code: ErrorCode) -> TopicEntry {
    TopicEntry {
        error_code,
        name: Some(name.to_owned()),
        is_internal: is_internal_topic(name),
        ..Default::default()
    }
}
