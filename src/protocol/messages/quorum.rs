//! The KRaft quorum: elections, snapshots and its description.

use crate::codec::{Records, Wire};
use crate::{DirectoryId, ErrorCode, LeaderEpoch, NodeId, Offset};

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-2", flexible = "0+")]
pub struct VoteRequest {
    #[wire(nullable = "0+", default = None)]
    pub cluster_id: Option<String>,
    #[wire(versions = "1+", default = NodeId::NONE)]
    pub voter_id: NodeId,
    pub topics: Vec<VoteRequestTopicData>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct VoteRequestTopicData {
    pub topic_name: String,
    pub partitions: Vec<VoteRequestPartitionData>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct VoteRequestPartitionData {
    pub partition_index: i32,
    pub replica_epoch: i32,
    pub replica_id: NodeId,
    #[wire(versions = "1+")]
    pub replica_directory_id: DirectoryId,
    #[wire(versions = "1+")]
    pub voter_directory_id: DirectoryId,
    pub last_offset_epoch: i32,
    pub last_offset: Offset,
    #[wire(versions = "2+")]
    pub pre_vote: bool,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-2", flexible = "0+")]
pub struct VoteResponse {
    pub error_code: ErrorCode,
    pub topics: Vec<VoteResponseTopicData>,
    #[wire(versions = "1+", tag = 0)]
    pub node_endpoints: Vec<VoteNodeEndpoint>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct VoteResponseTopicData {
    pub topic_name: String,
    pub partitions: Vec<VoteResponsePartitionData>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct VoteResponsePartitionData {
    pub partition_index: i32,
    pub error_code: ErrorCode,
    pub leader_id: NodeId,
    pub leader_epoch: LeaderEpoch,
    pub vote_granted: bool,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct VoteNodeEndpoint {
    #[wire(versions = "1+")]
    pub node_id: NodeId,
    #[wire(versions = "1+")]
    pub host: String,
    #[wire(versions = "1+")]
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-1", flexible = "1+")]
pub struct BeginQuorumEpochRequest {
    #[wire(nullable = "0+", default = None)]
    pub cluster_id: Option<String>,
    #[wire(versions = "1+", default = NodeId::NONE)]
    pub voter_id: NodeId,
    pub topics: Vec<BeginQuorumEpochRequestTopicData>,
    #[wire(versions = "1+")]
    pub leader_endpoints: Vec<BeginQuorumEpochLeaderEndpoint>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct BeginQuorumEpochRequestTopicData {
    pub topic_name: String,
    pub partitions: Vec<BeginQuorumEpochRequestPartitionData>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct BeginQuorumEpochRequestPartitionData {
    pub partition_index: i32,
    #[wire(versions = "1+")]
    pub voter_directory_id: DirectoryId,
    pub leader_id: NodeId,
    pub leader_epoch: LeaderEpoch,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct BeginQuorumEpochLeaderEndpoint {
    #[wire(versions = "1+")]
    pub name: String,
    #[wire(versions = "1+")]
    pub host: String,
    #[wire(versions = "1+")]
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-1", flexible = "1+")]
pub struct BeginQuorumEpochResponse {
    pub error_code: ErrorCode,
    pub topics: Vec<BeginQuorumEpochResponseTopicData>,
    #[wire(versions = "1+", tag = 0)]
    pub node_endpoints: Vec<BeginQuorumEpochNodeEndpoint>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct BeginQuorumEpochResponseTopicData {
    pub topic_name: String,
    pub partitions: Vec<BeginQuorumEpochResponsePartitionData>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct BeginQuorumEpochResponsePartitionData {
    pub partition_index: i32,
    pub error_code: ErrorCode,
    pub leader_id: NodeId,
    pub leader_epoch: LeaderEpoch,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct BeginQuorumEpochNodeEndpoint {
    #[wire(versions = "1+")]
    pub node_id: NodeId,
    #[wire(versions = "1+")]
    pub host: String,
    #[wire(versions = "1+")]
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-1", flexible = "1+")]
pub struct EndQuorumEpochRequest {
    #[wire(nullable = "0+", default = None)]
    pub cluster_id: Option<String>,
    pub topics: Vec<EndQuorumEpochRequestTopicData>,
    #[wire(versions = "1+")]
    pub leader_endpoints: Vec<EndQuorumEpochLeaderEndpoint>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct EndQuorumEpochRequestTopicData {
    pub topic_name: String,
    pub partitions: Vec<EndQuorumEpochRequestPartitionData>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct EndQuorumEpochRequestPartitionData {
    pub partition_index: i32,
    pub leader_id: NodeId,
    pub leader_epoch: LeaderEpoch,
    #[wire(versions = "0")]
    pub preferred_successors: Vec<i32>,
    #[wire(versions = "1+")]
    pub preferred_candidates: Vec<ReplicaInfo>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct ReplicaInfo {
    #[wire(versions = "1+")]
    pub candidate_id: NodeId,
    #[wire(versions = "1+")]
    pub candidate_directory_id: DirectoryId,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct EndQuorumEpochLeaderEndpoint {
    #[wire(versions = "1+")]
    pub name: String,
    #[wire(versions = "1+")]
    pub host: String,
    #[wire(versions = "1+")]
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-1", flexible = "1+")]
pub struct EndQuorumEpochResponse {
    pub error_code: ErrorCode,
    pub topics: Vec<EndQuorumEpochResponseTopicData>,
    #[wire(versions = "1+", tag = 0)]
    pub node_endpoints: Vec<EndQuorumEpochNodeEndpoint>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct EndQuorumEpochResponseTopicData {
    pub topic_name: String,
    pub partitions: Vec<EndQuorumEpochResponsePartitionData>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct EndQuorumEpochResponsePartitionData {
    pub partition_index: i32,
    pub error_code: ErrorCode,
    pub leader_id: NodeId,
    pub leader_epoch: LeaderEpoch,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct EndQuorumEpochNodeEndpoint {
    #[wire(versions = "1+")]
    pub node_id: NodeId,
    #[wire(versions = "1+")]
    pub host: String,
    #[wire(versions = "1+")]
    pub port: u16,
}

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

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-1", flexible = "0+")]
pub struct FetchSnapshotRequest {
    #[wire(nullable = "0+", tag = 0, default = None)]
    pub cluster_id: Option<String>,
    #[wire(default = NodeId::NONE)]
    pub replica_id: NodeId,
    #[wire(default = i32::MAX)]
    pub max_bytes: i32,
    pub topics: Vec<FetchSnapshotRequestTopicSnapshot>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct FetchSnapshotRequestTopicSnapshot {
    pub name: String,
    pub partitions: Vec<FetchSnapshotRequestPartitionSnapshot>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct FetchSnapshotRequestPartitionSnapshot {
    pub partition: i32,
    pub current_leader_epoch: LeaderEpoch,
    pub snapshot_id: FetchSnapshotRequestSnapshotId,
    pub position: i64,
    #[wire(versions = "1+", tag = 0)]
    pub replica_directory_id: DirectoryId,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct FetchSnapshotRequestSnapshotId {
    pub end_offset: Offset,
    pub epoch: LeaderEpoch,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-1", flexible = "0+")]
pub struct FetchSnapshotResponse {
    pub throttle_time_ms: i32,
    pub error_code: ErrorCode,
    pub topics: Vec<FetchSnapshotResponseTopicSnapshot>,
    #[wire(versions = "1+", tag = 0)]
    pub node_endpoints: Vec<FetchSnapshotNodeEndpoint>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct FetchSnapshotResponseTopicSnapshot {
    pub name: String,
    pub partitions: Vec<FetchSnapshotResponsePartitionSnapshot>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct FetchSnapshotResponsePartitionSnapshot {
    pub index: i32,
    pub error_code: ErrorCode,
    pub snapshot_id: FetchSnapshotResponseSnapshotId,
    #[wire(tag = 0)]
    pub current_leader: FetchSnapshotLeaderIdAndEpoch,
    pub size: i64,
    pub position: i64,
    pub unaligned_records: Records,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct FetchSnapshotResponseSnapshotId {
    pub end_offset: Offset,
    pub epoch: LeaderEpoch,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct FetchSnapshotLeaderIdAndEpoch {
    pub leader_id: NodeId,
    pub leader_epoch: LeaderEpoch,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct FetchSnapshotNodeEndpoint {
    #[wire(versions = "1+")]
    pub node_id: NodeId,
    #[wire(versions = "1+")]
    pub host: String,
    #[wire(versions = "1+")]
    pub port: u16,
}
