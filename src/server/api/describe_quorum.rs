//! DescribeQuorum (KIP-595, KIP-836, KIP-853). The quorum's leader answers; a broker passes it on.

use std::sync::Arc;

use klamm_metadata::METADATA_TOPIC;
use klamm_protocol::messages::{
    DescribeQuorumListener, DescribeQuorumNode, DescribeQuorumReplicaState, DescribeQuorumRequest,
    DescribeQuorumResponse, DescribeQuorumResponsePartitionData, DescribeQuorumResponseTopicData,
};
use klamm_protocol::{DirectoryId, ErrorCode, Offset};
use klamm_raft::{QuorumDescription, ReplicaDescription, Voter};

use super::envelope::{Enclosed, Opened};
use super::forward::{deadline_after, forward};
use super::{Call, ControllerApis};
use crate::broker::Broker;

pub(super) async fn handle(
    broker: Arc<Broker>,
    call: Call,
    request: DescribeQuorumRequest,
) -> DescribeQuorumResponse {
    let forwarded = forward(&broker, &call, &request, call.version, deadline_after(0)).await;
    forwarded.unwrap_or_else(|refusal| DescribeQuorumResponse {
        error_code: refusal.code,
        error_message: Some(refusal.message),
        ..Default::default()
    })
}

pub(super) async fn handle_on_controller(
    node: Arc<ControllerApis>,
    _: Call,
    request: DescribeQuorumRequest,
) -> DescribeQuorumResponse {
    answer(request, node.controller.describe_quorum().await)
}

/// Answers the request when it comes in an envelope.
pub(super) fn open(node: Arc<ControllerApis>, enclosed: Enclosed) -> Opened {
    enclosed.answer(|_, request: DescribeQuorumRequest| async move {
        let quorum = node.controller.describe_quorum().await.ok_or(ErrorCode::NOT_CONTROLLER)?;
        Ok(answer(request, Some(quorum)))
    })
}

fn answer(request: DescribeQuorumRequest, quorum: Option<QuorumDescription>) -> DescribeQuorumResponse {
    let asks_for_the_log = matches!(&request.topics[..], [topic] if topic.topic_name == METADATA_TOPIC
        && matches!(&topic.partitions[..], [partition] if partition.partition_index == 0));
    if !asks_for_the_log {
        return refuse(request, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, "Ask for __cluster_metadata-0 alone.");
    }
    let Some(quorum) = quorum else {
        return refuse(request, ErrorCode::NOT_LEADER_OR_FOLLOWER, "This node does not lead the quorum.");
    };
    let partition = DescribeQuorumResponsePartitionData {
        leader_id: quorum.leader,
        leader_epoch: quorum.epoch,
        high_watermark: quorum.high_watermark.unwrap_or(Offset::NONE),
        current_voters: quorum.voters.iter().map(|(_, replica)| replica_state(replica)).collect(),
        observers: quorum.observers.iter().map(replica_state).collect(),
        ..Default::default()
    };
    DescribeQuorumResponse {
        topics: vec![DescribeQuorumResponseTopicData {
            topic_name: METADATA_TOPIC.into(),
            partitions: vec![partition],
        }],
        nodes: quorum.voters.into_iter().map(|(voter, _)| node(voter)).collect(),
        ..Default::default()
    }
}

fn refuse(request: DescribeQuorumRequest, error_code: ErrorCode, message: &str) -> DescribeQuorumResponse {
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|partition| DescribeQuorumResponsePartitionData {
            partition_index: partition.partition_index,
            error_code,
            error_message: Some(message.to_owned()),
            ..Default::default()
        });
        DescribeQuorumResponseTopicData { partitions: partitions.collect(), topic_name: topic.topic_name }
    });
    DescribeQuorumResponse { topics: topics.collect(), ..Default::default() }
}

fn replica_state(replica: &ReplicaDescription) -> DescribeQuorumReplicaState {
    DescribeQuorumReplicaState {
        replica_id: replica.key.id,
        replica_directory_id: replica.key.directory.unwrap_or(DirectoryId::ZERO),
        log_end_offset: replica.log_end.unwrap_or(Offset::NONE),
        last_fetch_timestamp: replica.fetched_ms.unwrap_or(-1),
        last_caught_up_timestamp: replica.caught_up_ms.unwrap_or(-1),
    }
}

fn node(voter: Voter) -> DescribeQuorumNode {
    let listeners = voter.endpoints.into_iter().map(|endpoint| DescribeQuorumListener {
        name: endpoint.listener,
        host: endpoint.host,
        port: endpoint.port,
    });
    DescribeQuorumNode { node_id: voter.key.id, listeners: listeners.collect() }
}
