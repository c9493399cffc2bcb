//! Reading records and finding offsets.

use crate::codec::{Records, Wire};
use crate::{BrokerEpoch, DirectoryId, ErrorCode, LeaderEpoch, NodeId, Offset, ProducerId, TopicId};

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "4-18", flexible = "12+")]
pub struct FetchRequest {
    #[wire(versions = "12+", nullable = "12+", tag = 0, default = None)]
    pub cluster_id: Option<String>,
    #[wire(versions = "0-14", default = NodeId::NONE)]
    pub replica_id: NodeId,
    #[wire(versions = "15+", tag = 1)]
    pub replica_state: FetchReplicaState,
    pub max_wait_ms: i32,
    pub min_bytes: i32,
    #[wire(versions = "3+", default = i32::MAX)]
    pub max_bytes: i32,
    #[wire(versions = "4+")]
    pub isolation_level: i8,
    #[wire(versions = "7+")]
    pub session_id: i32,
    #[wire(versions = "7+", default = -1)]
    pub session_epoch: i32,
    pub topics: Vec<FetchTopic>,
    #[wire(versions = "7+")]
    pub forgotten_topics_data: Vec<ForgottenTopic>,
    #[wire(versions = "11+")]
    pub rack_id: String,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct FetchReplicaState {
    #[wire(versions = "15+", default = NodeId::NONE)]
    pub replica_id: NodeId,
    #[wire(versions = "15+", default = BrokerEpoch::NONE)]
    pub replica_epoch: BrokerEpoch,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct FetchTopic {
    #[wire(versions = "0-12")]
    pub topic: String,
    #[wire(versions = "13+")]
    pub topic_id: TopicId,
    pub partitions: Vec<FetchPartition>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct FetchPartition {
    pub partition: i32,
    #[wire(versions = "9+", default = LeaderEpoch::NONE)]
    pub current_leader_epoch: LeaderEpoch,
    pub fetch_offset: Offset,
    #[wire(versions = "12+", default = LeaderEpoch::NONE)]
    pub last_fetched_epoch: LeaderEpoch,
    #[wire(versions = "5+", default = Offset::NONE)]
    pub log_start_offset: Offset,
    pub partition_max_bytes: i32,
    #[wire(versions = "17+", tag = 0)]
    pub replica_directory_id: DirectoryId,
    #[wire(versions = "18+", tag = 1, default = Offset(i64::MAX))]
    pub high_watermark: Offset,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct ForgottenTopic {
    #[wire(versions = "7-12")]
    pub topic: String,
    #[wire(versions = "13+")]
    pub topic_id: TopicId,
    #[wire(versions = "7+")]
    pub partitions: Vec<i32>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "4-18", flexible = "12+")]
pub struct FetchResponse {
    #[wire(versions = "1+")]
    pub throttle_time_ms: i32,
    #[wire(versions = "7+")]
    pub error_code: ErrorCode,
    #[wire(versions = "7+")]
    pub session_id: i32,
    pub responses: Vec<FetchableTopicResponse>,
    #[wire(versions = "16+", tag = 0)]
    pub node_endpoints: Vec<FetchNodeEndpoint>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct FetchableTopicResponse {
    #[wire(versions = "0-12")]
    pub topic: String,
    #[wire(versions = "13+")]
    pub topic_id: TopicId,
    pub partitions: Vec<FetchPartitionData>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct FetchPartitionData {
    pub partition_index: i32,
    pub error_code: ErrorCode,
    pub high_watermark: Offset,
    #[wire(versions = "4+", default = Offset::NONE)]
    pub last_stable_offset: Offset,
    #[wire(versions = "5+", default = Offset::NONE)]
    pub log_start_offset: Offset,
    #[wire(versions = "12+", tag = 0)]
    pub diverging_epoch: FetchEpochEndOffset,
    #[wire(versions = "12+", tag = 1)]
    pub current_leader: FetchLeaderIdAndEpoch,
    #[wire(versions = "12+", tag = 2)]
    pub snapshot_id: FetchSnapshotId,
    #[wire(versions = "4+", nullable = "4+")]
    pub aborted_transactions: Option<Vec<AbortedTransaction>>,
    #[wire(versions = "11+", default = NodeId::NONE)]
    pub preferred_read_replica: NodeId,
    #[wire(nullable = "0+")]
    pub records: Option<Records>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct FetchEpochEndOffset {
    #[wire(versions = "12+", default = LeaderEpoch::NONE)]
    pub epoch: LeaderEpoch,
    #[wire(versions = "12+", default = Offset::NONE)]
    pub end_offset: Offset,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct FetchLeaderIdAndEpoch {
    #[wire(versions = "12+", default = NodeId::NONE)]
    pub leader_id: NodeId,
    #[wire(versions = "12+", default = LeaderEpoch::NONE)]
    pub leader_epoch: LeaderEpoch,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct FetchSnapshotId {
    #[wire(default = Offset::NONE)]
    pub end_offset: Offset,
    #[wire(default = LeaderEpoch::NONE)]
    pub epoch: LeaderEpoch,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct AbortedTransaction {
    #[wire(versions = "4+")]
    pub producer_id: ProducerId,
    #[wire(versions = "4+")]
    pub first_offset: Offset,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct FetchNodeEndpoint {
    #[wire(versions = "16+")]
    pub node_id: NodeId,
    #[wire(versions = "16+")]
    pub host: String,
    #[wire(versions = "16+")]
    pub port: i32,
    #[wire(versions = "16+", nullable = "16+", default = None)]
    pub rack: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "1-11", flexible = "6+")]
pub struct ListOffsetsRequest {
    pub replica_id: NodeId,
    #[wire(versions = "2+")]
    pub isolation_level: i8,
    pub topics: Vec<ListOffsetsTopic>,
    #[wire(versions = "10+")]
    pub timeout_ms: i32,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct ListOffsetsTopic {
    pub name: String,
    pub partitions: Vec<ListOffsetsPartition>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct ListOffsetsPartition {
    pub partition_index: i32,
    #[wire(versions = "4+", default = LeaderEpoch::NONE)]
    pub current_leader_epoch: LeaderEpoch,
    pub timestamp: i64,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "1-11", flexible = "6+")]
pub struct ListOffsetsResponse {
    #[wire(versions = "2+")]
    pub throttle_time_ms: i32,
    pub topics: Vec<ListOffsetsTopicResponse>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct ListOffsetsTopicResponse {
    pub name: String,
    pub partitions: Vec<ListOffsetsPartitionResponse>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct ListOffsetsPartitionResponse {
    pub partition_index: i32,
    pub error_code: ErrorCode,
    #[wire(versions = "1+", default = -1)]
    pub timestamp: i64,
    #[wire(versions = "1+", default = Offset::NONE)]
    pub offset: Offset,
    #[wire(versions = "4+", default = LeaderEpoch::NONE)]
    pub leader_epoch: LeaderEpoch,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "2-4", flexible = "4+")]
pub struct OffsetForLeaderEpochRequest {
    #[wire(versions = "3+", default = NodeId(-2))]
    pub replica_id: NodeId,
    pub topics: Vec<OffsetForLeaderTopic>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct OffsetForLeaderTopic {
    pub topic: String,
    pub partitions: Vec<OffsetForLeaderPartition>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct OffsetForLeaderPartition {
    pub partition: i32,
    #[wire(versions = "2+", default = LeaderEpoch::NONE)]
    pub current_leader_epoch: LeaderEpoch,
    pub leader_epoch: LeaderEpoch,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "2-4", flexible = "4+")]
pub struct OffsetForLeaderEpochResponse {
    #[wire(versions = "2+")]
    pub throttle_time_ms: i32,
    pub topics: Vec<OffsetForLeaderTopicResult>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct OffsetForLeaderTopicResult {
    pub topic: String,
    pub partitions: Vec<OffsetForLeaderEpochEpochEndOffset>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct OffsetForLeaderEpochEpochEndOffset {
    pub error_code: ErrorCode,
    pub partition: i32,
    #[wire(versions = "1+", default = LeaderEpoch::NONE)]
    pub leader_epoch: LeaderEpoch,
    #[wire(default = Offset::NONE)]
    pub end_offset: Offset,
}
