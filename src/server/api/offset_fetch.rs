//! OffsetFetch. From version 8 a request has many groups (KIP-709), and from 10 it names topics by id.

use std::sync::Arc;

use klamm_protocol::messages::{
    OffsetFetchRequest, OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchRequestTopics,
    OffsetFetchResponse, OffsetFetchResponseGroup, OffsetFetchResponsePartition,
    OffsetFetchResponsePartitions, OffsetFetchResponseTopic, OffsetFetchResponseTopics,
};
use klamm_protocol::{ErrorCode, Offset};

use super::describe_groups::{limit_repeats, take_denied};
use super::rights::{Operation, Resource};
use super::{Broker, Call};
use crate::broker::View;
use crate::coordinator::Intent;

const HAS_GROUP_ERROR: i16 = 2;
const BATCHED: i16 = 8;
const BY_TOPIC_ID: i16 = 10;

pub(super) async fn handle(
    broker: Arc<Broker>,
    call: Call,
    request: OffsetFetchRequest,
) -> OffsetFetchResponse {
    let OffsetFetchRequest { group_id, topics, mut groups, require_stable } = request;
    if call.version < BATCHED {
        let batched = |OffsetFetchRequestTopic { name, partition_indexes }| OffsetFetchRequestTopics {
            name,
            partition_indexes,
            ..Default::default()
        };
        let topics = topics.map(|topics| topics.into_iter().map(batched).collect());
        groups = vec![OffsetFetchRequestGroup { group_id, topics, ..Default::default() }];
    }
    limit_repeats(&mut groups, |group| &group.group_id);
    let view = broker.view();
    let denied =
        take_denied(&mut groups, |it| call.rights.need(Operation::Describe, Resource::Group(&it.group_id)));
    let unknown = Vec::from_iter(groups.iter_mut().map(|group| take_refused(&view, &call, group)));

    let groups: Arc<[_]> = groups.into();
    let fetched = broker.groups.decide_each(
        &groups,
        Intent::Read,
        |group| &group.group_id,
        move |machine, step, group| {
            machine.turn(step, |rules, turn| rules.fetch_offsets(group, require_stable, turn.topics))
        },
    );
    let is_visible =
        |it: &OffsetFetchResponseTopics| call.rights.has(Operation::Describe, Resource::Topic(&it.name));
    let outcomes = groups.iter().zip(fetched.await).zip(unknown);
    let outcomes = outcomes.chain(denied.iter().map(|(group, code)| ((group, Err(*code)), Vec::new())));
    let mut results = outcomes.map(|((group, fetched), unknown)| {
        let (topics, error_code) = match fetched {
            Ok(topics) => (topics.into_iter().filter(is_visible).chain(unknown).collect(), ErrorCode::NONE),
            Err(code) => refuse_group(group, code, call.version),
        };
        OffsetFetchResponseGroup { group_id: group.group_id.clone(), topics, error_code }
    });
    if call.version >= BATCHED {
        return OffsetFetchResponse { groups: results.collect(), ..Default::default() };
    }
    let group = results.next().expect("these versions have one group");
    let topics = group.topics.into_iter().map(unbatched).collect();
    OffsetFetchResponse { topics, error_code: group.error_code, ..Default::default() }
}

/// Refuses the topics that are denied and the ids that do not exist, and gives the other ids their names.
fn take_refused(
    view: &View,
    call: &Call,
    group: &mut OffsetFetchRequestGroup,
) -> Vec<OffsetFetchResponseTopics> {
    let mut refused = Vec::new();
    if let Some(topics) = &mut group.topics {
        topics.retain_mut(|topic| {
            let named = match call.version {
                BY_TOPIC_ID.. => {
                    view.topic_by_id(topic.topic_id).map(|found| topic.name = found.name.to_string())
                }
                _ => Ok(()),
            };
            named
                .and_then(|()| call.rights.need(Operation::Describe, Resource::Topic(&topic.name)))
                .map_err(|code| refused.push(refuse(topic, code)))
                .is_ok()
        });
    }
    refused
}

fn refuse_group(
    group: &OffsetFetchRequestGroup,
    code: ErrorCode,
    version: i16,
) -> (Vec<OffsetFetchResponseTopics>, ErrorCode) {
    // Java clients before 3.7 give up on COORDINATOR_NOT_AVAILABLE here, and retry on this.
    let code = if code == ErrorCode::COORDINATOR_NOT_AVAILABLE { ErrorCode::NOT_COORDINATOR } else { code };
    let topics = group.topics.iter().flatten().filter(|_| version < HAS_GROUP_ERROR);
    (topics.map(|topic| refuse(topic, code)).collect(), code)
}

fn refuse(topic: &OffsetFetchRequestTopics, error_code: ErrorCode) -> OffsetFetchResponseTopics {
    let partitions = topic.partition_indexes.iter().map(|&partition_index| OffsetFetchResponsePartitions {
        partition_index,
        committed_offset: Offset::NONE,
        error_code,
        ..Default::default()
    });
    OffsetFetchResponseTopics {
        name: topic.name.clone(),
        topic_id: topic.topic_id,
        partitions: partitions.collect(),
    }
}

fn unbatched(topic: OffsetFetchResponseTopics) -> OffsetFetchResponseTopic {
    let partitions = topic.partitions.into_iter().map(|partition| OffsetFetchResponsePartition {
        partition_index: partition.partition_index,
        committed_offset: partition.committed_offset,
        committed_leader_epoch: partition.committed_leader_epoch,
        metadata: partition.metadata,
        error_code: partition.error_code,
    });
    OffsetFetchResponseTopic { name: topic.name, partitions: partitions.collect() }
}
