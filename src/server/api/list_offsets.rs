//! ListOffsets: the offset at a time, or at either end of a partition.

use std::collections::BTreeMap;

use klamm_log::{Bound, TimestampOffset};
use klamm_protocol::messages::{
    ListOffsetsPartition, ListOffsetsPartitionResponse, ListOffsetsRequest, ListOffsetsResponse,
    ListOffsetsTopicResponse,
};
use klamm_protocol::{ErrorCode, NodeId};

use super::fetch::READ_COMMITTED;
use super::rights::{Operation, Resource};
use super::{Arc, Broker, Call};
use crate::broker::{OffsetQuery, View};

const FIRST_VERSION_WITH_OFFSET_NOT_AVAILABLE: i16 = 5;

pub(super) async fn handle(
    broker: Arc<Broker>,
    call: Call,
    request: ListOffsetsRequest,
) -> ListOffsetsResponse {
    let view = broker.view();
    let bound = match (request.replica_id, request.isolation_level) {
        (NodeId::NONE, READ_COMMITTED) => Bound::LastStable,
        (NodeId::NONE, _) => Bound::HighWatermark,
        _ => Bound::LogEnd,
    };
    let mut mentions: BTreeMap<_, usize> = BTreeMap::new();
    for topic in &request.topics {
        for partition in &topic.partitions {
            *mentions.entry((&topic.name, partition.partition_index)).or_default() += 1;
        }
    }
    let mut response = ListOffsetsResponse::default();
    for topic in &request.topics {
        let mut partitions = Vec::with_capacity(topic.partitions.len());
        let denial = call.rights.need(Operation::Describe, Resource::Topic(&topic.name)).err();
        for asked in &topic.partitions {
            // A partition that is named twice is refused, once.
            let found = match (mentions.remove(&(&topic.name, asked.partition_index)), denial) {
                (Some(1), None) => find(&view, &topic.name, asked, bound, call.version).await,
                (Some(_), _) => Err(denial.unwrap_or(ErrorCode::INVALID_REQUEST)),
                (None, _) => continue,
            };
            let mut answer =
                ListOffsetsPartitionResponse { partition_index: asked.partition_index, ..Default::default() };
            match found {
                Ok(Some(found)) => {
                    (answer.timestamp, answer.offset) = (found.timestamp, found.offset);
                    answer.leader_epoch = found.leader_epoch;
                }
                Ok(None) => {}
                Err(ErrorCode::OFFSET_NOT_AVAILABLE)
                    if call.version < FIRST_VERSION_WITH_OFFSET_NOT_AVAILABLE =>
                {
                    answer.error_code = ErrorCode::LEADER_NOT_AVAILABLE;
                }
                Err(code) => answer.error_code = code,
            }
            partitions.push(answer);
        }
        response.topics.push(ListOffsetsTopicResponse { name: topic.name.clone(), partitions });
    }
    response
}

async fn find(
    view: &View,
    topic: &str,
    asked: &ListOffsetsPartition,
    bound: Bound,
    version: i16,
) -> Result<Option<TimestampOffset>, ErrorCode> {
    // Each negative timestamp is a question of its own, and came with a version.
    let query = match (asked.timestamp, version) {
        (0.., _) => OffsetQuery::AtOrAfter(asked.timestamp),
        (-1, _) => OffsetQuery::Latest,
        (-2, _) | (-4, 8..) => OffsetQuery::Earliest,
        (-3, 7..) => OffsetQuery::MaxTimestamp,
        (-5, 9..) | (-6, 11..) => OffsetQuery::Tiered,
        _ => return Err(ErrorCode::UNSUPPORTED_VERSION),
    };
    view.partition(topic, asked.partition_index)?
        .find_offset(query, bound, asked.current_leader_epoch.known())
        .await
}
