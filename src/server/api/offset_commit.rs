//! OffsetCommit. From version 10 a topic is named by its id.
//!
//! Any broker refuses the partitions that are denied or do not exist. Only the rest go to the coordinator.

use std::collections::BTreeMap;
use std::sync::Arc;

use klamm_group::Committer;
use klamm_protocol::messages::{
    OffsetCommitRequest, OffsetCommitRequestPartition, OffsetCommitRequestTopic, OffsetCommitResponse,
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use klamm_protocol::{ErrorCode, TopicId};

use super::rights::{Operation, Resource, Rights};
use super::{Broker, Call};
use crate::broker::View;
use crate::coordinator::{Groups, Intent, Mailbox};

const BY_TOPIC_ID: i16 = 10;

pub(super) async fn handle(
    broker: Arc<Broker>,
    call: Call,
    request: OffsetCommitRequest,
) -> OffsetCommitResponse {
    let group_id = request.group_id.clone();
    let shard = async { broker.groups.shard_for(&group_id, Intent::Write) };
    let topics =
        commit(&broker, &call.rights, Ok(()), request, Committer::Plain { version: call.version }, shard)
            .await;
    OffsetCommitResponse { topics, ..Default::default() }
}

/// `permitted` is what else the client needs. `shard` is awaited only if there is something to commit.
pub(super) async fn commit(
    broker: &Broker,
    rights: &Rights,
    permitted: Result<(), ErrorCode>,
    mut request: OffsetCommitRequest,
    committer: Committer,
    shard: impl Future<Output = Result<Mailbox<Groups>, ErrorCode>>,
) -> Vec<OffsetCommitResponseTopic> {
    if let Err(code) =
        permitted.and_then(|()| rights.need(Operation::Read, Resource::Group(&request.group_id)))
    {
        return request.topics.iter().map(|topic| refuse(topic, &topic.partitions, code)).collect();
    }
    let is_by_id = matches!(committer, Committer::Plain { version: BY_TOPIC_ID.. });
    let refused = take_unknown(&broker.view(), rights, is_by_id, &mut request.topics);
    if request.topics.is_empty() {
        return merge(refused);
    }
    let request = Arc::new(request);
    let asked = Arc::clone(&request);
    let decided =
        async { shard.await?.ask(move |rules, turn| rules.commit_offsets(&asked, committer, turn)).await };
    let decided = decided.await.unwrap_or_else(|code| {
        request.topics.iter().map(|topic| refuse(topic, &topic.partitions, code)).collect()
    });
    if refused.is_empty() { decided } else { merge(refused.into_iter().chain(decided)) }
}

/// Refuses what is denied or does not exist, and leaves the other topics with both their name and their id.
fn take_unknown(
    view: &View,
    rights: &Rights,
    is_by_id: bool,
    topics: &mut Vec<OffsetCommitRequestTopic>,
) -> Vec<OffsetCommitResponseTopic> {
    let mut refused = Vec::new();
    topics.retain_mut(|topic| {
        let may_read = |name: &str| rights.need(Operation::Read, Resource::Topic(name));
        let found = match is_by_id {
            true => view.topic_by_id(topic.topic_id).and_then(|found| may_read(&found.name).map(|()| found)),
            false => may_read(&topic.name).and_then(|()| view.topic(&topic.name)),
        };
        match found {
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
