//! OffsetCommit. From version 10 a topic is named by its id.
//!
//! Any broker refuses the partitions that do not exist. Only the rest go to the coordinator.

use std::collections::BTreeMap;
use std::sync::Arc;

use klamm_protocol::messages::{
    OffsetCommitRequest, OffsetCommitRequestPartition, OffsetCommitRequestTopic, OffsetCommitResponse,
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use klamm_protocol::{ErrorCode, TopicId};

use super::{Broker, Call};
use crate::broker::View;
use crate::coordinator::Intent;

const BY_TOPIC_ID: i16 = 10;

pub(super) async fn handle(
    broker: Arc<Broker>,
    call: Call,
    mut request: OffsetCommitRequest,
) -> OffsetCommitResponse {
    let version = call.version;
    let refused = take_unknown(&broker.view(), version, &mut request.topics);
    if request.topics.is_empty() {
        return OffsetCommitResponse { topics: merge(refused), ..Default::default() };
    }
    let request = Arc::new(request);
    let decided = commit(&broker, version, Arc::clone(&request)).await.unwrap_or_else(|code| {
        request.topics.iter().map(|topic| refuse(topic, &topic.partitions, code)).collect()
    });
    let topics = if refused.is_empty() { decided } else { merge(refused.into_iter().chain(decided)) };
    OffsetCommitResponse { topics, ..Default::default() }
}

async fn commit(
    broker: &Broker,
    version: i16,
    request: Arc<OffsetCommitRequest>,
) -> Result<Vec<OffsetCommitResponseTopic>, ErrorCode> {
    let shard = broker.groups.shard_for(&request.group_id, Intent::Write)?;
    shard.ask(move |rules, turn| rules.commit_offsets(&request, version, turn)).await
}

/// Refuses what does not exist, and leaves the other topics with both their name and their id.
fn take_unknown(
    view: &View,
    version: i16,
    topics: &mut Vec<OffsetCommitRequestTopic>,
) -> Vec<OffsetCommitResponseTopic> {
    let mut refused = Vec::new();
    topics.retain_mut(|topic| {
        match if version >= BY_TOPIC_ID { view.topic_by_id(topic.topic_id) } else { view.topic(&topic.name) }
        {
            Ok(found) => {
                (topic.name, topic.topic_id) = (found.name.to_string(), found.id);
                let is_unknown = |partition: &mut OffsetCommitRequestPartition| {
                    found.partition(partition.partition_index).is_none()
                };
                let unknown: Vec<_> = topic.partitions.extract_if(.., is_unknown).collect();
                if !unknown.is_empty() {
                    refused.push(refuse(topic, &unknown, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION));
                }
                !topic.partitions.is_empty()
            }
            Err(code) => {
                refused.push(refuse(topic, &topic.partitions, code));
                false
            }
        }
    });
    refused
}

fn refuse(
    topic: &OffsetCommitRequestTopic,
    partitions: &[OffsetCommitRequestPartition],
    error_code: ErrorCode,
) -> OffsetCommitResponseTopic {
    let refuse = |asked: &OffsetCommitRequestPartition| OffsetCommitResponsePartition {
        partition_index: asked.partition_index,
        error_code,
    };
    let partitions = partitions.iter().map(refuse).collect();
    OffsetCommitResponseTopic { name: topic.name.clone(), topic_id: topic.topic_id, partitions }
}

/// One entry for each topic, where it first appears.
fn merge(parts: impl IntoIterator<Item = OffsetCommitResponseTopic>) -> Vec<OffsetCommitResponseTopic> {
    let mut places = BTreeMap::<(TopicId, String), usize>::new();
    let mut topics: Vec<OffsetCommitResponseTopic> = Vec::new();
    for part in parts {
        let place = *places.entry((part.topic_id, part.name.clone())).or_insert(topics.len());
        match topics.get_mut(place) {
            Some(topic) => topic.partitions.extend(part.partitions),
            None => topics.push(part),
        }
    }
    topics
}
