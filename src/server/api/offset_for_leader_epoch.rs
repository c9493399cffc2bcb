//! OffsetForLeaderEpoch: where an epoch ends, so that a client can tell that the log was cut (KIP-320).

use klamm_protocol::messages::{
    OffsetForLeaderEpochEpochEndOffset, OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse,
    OffsetForLeaderTopicResult,
};

use super::rights::{Operation, Resource};
use super::{Arc, Broker, Call};

pub(super) async fn handle(
    broker: Arc<Broker>,
    call: Call,
    request: OffsetForLeaderEpochRequest,
) -> OffsetForLeaderEpochResponse {
    let (view, mut response) = (broker.view(), OffsetForLeaderEpochResponse::default());
    let is_node = call.rights.has(Operation::ClusterAction, Resource::Cluster);
    for topic in request.topics {
        let permitted = if is_node {
            Ok(())
        } else {
            call.rights.need(Operation::Describe, Resource::Topic(&topic.topic))
        };
        let mut partitions = Vec::with_capacity(topic.partitions.len());
        for asked in topic.partitions {
            let end = async {
                permitted?;
                let partition = view.partition(&topic.topic, asked.partition)?;
                partition.end_of_epoch(asked.leader_epoch, asked.current_leader_epoch.known()).await
            };
            let mut answer =
                OffsetForLeaderEpochEpochEndOffset { partition: asked.partition, ..Default::default() };
            match end.await {
                Ok(Some(end)) => (answer.leader_epoch, answer.end_offset) = end,
                Ok(None) => {}
                Err(code) => answer.error_code = code,
            }
            partitions.push(answer);
        }
        response.topics.push(OffsetForLeaderTopicResult { topic: topic.topic, partitions });
    }
    response
}
