//! The KRaft quorum.

use crate::codec::Wire;
use crate::{DirectoryId, ErrorCode, LeaderEpoch, NodeId, Offset};

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-2", flexible = "0+")]
pub struct DescribeQuorumRequest {
    pub topics: Vec<DescribeQuorumRequestTopicData>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct DescribeQuorumRequestTopicData {
    pub topic_name: String,
    pub partitions: Vec<DescribeQuorumRequestPartitionData>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct DescribeQuorumRequestPartitionData {
    pub partition_index: i32,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-2", flexible = "0+")]
pub struct DescribeQuorumResponse {
    pub error_code: ErrorCode,
    #[wire(versions = "2+", nullable = "2+")]
    pub error_message: Option<String>,
    pub topics: Vec<DescribeQuorumResponseTopicData>,
    #[wire(versions = "2+")]
    pub nodes: Vec<DescribeQuorumNode>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct DescribeQuorumResponseTopicData {
    pub topic_name: String,
    pub partitions: Vec<DescribeQuorumResponsePartitionData>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct DescribeQuorumResponsePartitionData {
    pub partition_index: i32,
    pub error_code: ErrorCode,
    #[wire(versions = "2+", nullable = "2+")]
    pub error_message: Option<String>,
    pub leader_id: NodeId,
    pub leader_epoch: LeaderEpoch,
    pub high_watermark: Offset,
    pub current_voters: Vec<DescribeQuorumReplicaState>,
    pub observers: Vec<DescribeQuorumReplicaState>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct DescribeQuorumNode {
    #[wire(versions = "2+")]
    pub node_id: NodeId,
    #[wire(versions = "2+")]
    pub listeners: Vec<DescribeQuorumListener>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct DescribeQuorumListener {
    #[wire(versions = "2+")]
    pub name: String,
    #[wire(versions = "2+")]
    pub host: String,
    #[wire(versions = "2+")]
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct DescribeQuorumReplicaState {
    pub replica_id: NodeId,
    #[wire(versions = "2+")]
    pub replica_directory_id: DirectoryId,
    pub log_end_offset: Offset,
    #[wire(versions = "1+", default = -1)]
    pub last_fetch_timestamp: i64,
    #[wire(versions = "1+", default = -1)]
    pub last_caught_up_timestamp: i64,
}
