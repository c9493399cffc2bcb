//! A group's committed offsets.

use crate::codec::Wire;
use crate::{ErrorCode, LeaderEpoch, Offset, ProducerEpoch, ProducerId, TopicId};

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "1-10", flexible = "8+")]
pub struct OffsetCommitRequest {
    pub group_id: String,
    #[wire(versions = "1+", default = -1)]
    pub generation_id_or_member_epoch: i32,
    #[wire(versions = "1+")]
    pub member_id: String,
    #[wire(versions = "7+", nullable = "7+", default = None)]
    pub group_instance_id: Option<String>,
    #[wire(versions = "2-4", default = -1)]
    pub retention_time_ms: i64,
    pub topics: Vec<OffsetCommitRequestTopic>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct OffsetCommitRequestTopic {
    #[wire(versions = "0-9")]
    pub name: String,
    #[wire(versions = "10+")]
    pub topic_id: TopicId,
    pub partitions: Vec<OffsetCommitRequestPartition>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct OffsetCommitRequestPartition {
    pub partition_index: i32,
    pub committed_offset: Offset,
    #[wire(versions = "6+", default = LeaderEpoch::NONE)]
    pub committed_leader_epoch: LeaderEpoch,
    #[wire(versions = "1", default = -1)]
    pub commit_timestamp: i64,
    #[wire(nullable = "0+")]
    pub committed_metadata: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "1-10", flexible = "8+")]
pub struct OffsetCommitResponse {
    #[wire(versions = "3+")]
    pub throttle_time_ms: i32,
    pub topics: Vec<OffsetCommitResponseTopic>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct OffsetCommitResponseTopic {
    #[wire(versions = "0-9")]
    pub name: String,
    #[wire(versions = "10+")]
    pub topic_id: TopicId,
    pub partitions: Vec<OffsetCommitResponsePartition>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct OffsetCommitResponsePartition {
    pub partition_index: i32,
    pub error_code: ErrorCode,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "1-10", flexible = "6+")]
pub struct OffsetFetchRequest {
    #[wire(versions = "0-7")]
    pub group_id: String,
    #[wire(versions = "0-7", nullable = "2-7")]
    pub topics: Option<Vec<OffsetFetchRequestTopic>>,
    #[wire(versions = "8+")]
    pub groups: Vec<OffsetFetchRequestGroup>,
    #[wire(versions = "7+")]
    pub require_stable: bool,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct OffsetFetchRequestTopic {
    #[wire(versions = "0-7")]
    pub name: String,
    #[wire(versions = "0-7")]
    pub partition_indexes: Vec<i32>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct OffsetFetchRequestGroup {
    #[wire(versions = "8+")]
    pub group_id: String,
    #[wire(versions = "9+", nullable = "9+", default = None)]
    pub member_id: Option<String>,
    #[wire(versions = "9+", default = -1)]
    pub member_epoch: i32,
    #[wire(versions = "8+", nullable = "8+")]
    pub topics: Option<Vec<OffsetFetchRequestTopics>>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct OffsetFetchRequestTopics {
    #[wire(versions = "8-9")]
    pub name: String,
    #[wire(versions = "10+")]
    pub topic_id: TopicId,
    #[wire(versions = "8+")]
    pub partition_indexes: Vec<i32>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "1-10", flexible = "6+")]
pub struct OffsetFetchResponse {
    #[wire(versions = "3+")]
    pub throttle_time_ms: i32,
    #[wire(versions = "0-7")]
    pub topics: Vec<OffsetFetchResponseTopic>,
    #[wire(versions = "2-7")]
    pub error_code: ErrorCode,
    #[wire(versions = "8+")]
    pub groups: Vec<OffsetFetchResponseGroup>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct OffsetFetchResponseTopic {
    #[wire(versions = "0-7")]
    pub name: String,
    #[wire(versions = "0-7")]
    pub partitions: Vec<OffsetFetchResponsePartition>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct OffsetFetchResponsePartition {
    #[wire(versions = "0-7")]
    pub partition_index: i32,
    #[wire(versions = "0-7")]
    pub committed_offset: Offset,
    #[wire(versions = "5-7", default = LeaderEpoch::NONE)]
    pub committed_leader_epoch: LeaderEpoch,
    #[wire(versions = "0-7", nullable = "0-7")]
    pub metadata: Option<String>,
    #[wire(versions = "0-7")]
    pub error_code: ErrorCode,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct OffsetFetchResponseGroup {
    #[wire(versions = "8+")]
    pub group_id: String,
    #[wire(versions = "8+")]
    pub topics: Vec<OffsetFetchResponseTopics>,
    #[wire(versions = "8+")]
    pub error_code: ErrorCode,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct OffsetFetchResponseTopics {
    #[wire(versions = "8-9")]
    pub name: String,
    #[wire(versions = "10+")]
    pub topic_id: TopicId,
    #[wire(versions = "8+")]
    pub partitions: Vec<OffsetFetchResponsePartitions>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct OffsetFetchResponsePartitions {
    #[wire(versions = "8+")]
    pub partition_index: i32,
    #[wire(versions = "8+")]
    pub committed_offset: Offset,
    #[wire(versions = "8+", default = LeaderEpoch::NONE)]
    pub committed_leader_epoch: LeaderEpoch,
    #[wire(versions = "8+", nullable = "8+")]
    pub metadata: Option<String>,
    #[wire(versions = "8+")]
    pub error_code: ErrorCode,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0")]
pub struct OffsetDeleteRequest {
    pub group_id: String,
    pub topics: Vec<OffsetDeleteRequestTopic>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct OffsetDeleteRequestTopic {
    pub name: String,
    pub partitions: Vec<OffsetDeleteRequestPartition>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct OffsetDeleteRequestPartition {
    pub partition_index: i32,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0")]
pub struct OffsetDeleteResponse {
    pub error_code: ErrorCode,
    pub throttle_time_ms: i32,
    pub topics: Vec<OffsetDeleteResponseTopic>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct OffsetDeleteResponseTopic {
    pub name: String,
    pub partitions: Vec<OffsetDeleteResponsePartition>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct OffsetDeleteResponsePartition {
    pub partition_index: i32,
    pub error_code: ErrorCode,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-5", flexible = "3+")]
pub struct TxnOffsetCommitRequest {
    pub transactional_id: String,
    pub group_id: String,
    pub producer_id: ProducerId,
    pub producer_epoch: ProducerEpoch,
    #[wire(versions = "3+", default = -1)]
    pub generation_id: i32,
    #[wire(versions = "3+")]
    pub member_id: String,
    #[wire(versions = "3+", nullable = "3+", default = None)]
    pub group_instance_id: Option<String>,
    pub topics: Vec<TxnOffsetCommitRequestTopic>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct TxnOffsetCommitRequestTopic {
    pub name: String,
    pub partitions: Vec<TxnOffsetCommitRequestPartition>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct TxnOffsetCommitRequestPartition {
    pub partition_index: i32,
    pub committed_offset: Offset,
    #[wire(versions = "2+", default = LeaderEpoch::NONE)]
    pub committed_leader_epoch: LeaderEpoch,
    #[wire(nullable = "0+")]
    pub committed_metadata: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-5", flexible = "3+")]
pub struct TxnOffsetCommitResponse {
    pub throttle_time_ms: i32,
    pub topics: Vec<TxnOffsetCommitResponseTopic>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct TxnOffsetCommitResponseTopic {
    pub name: String,
    pub partitions: Vec<TxnOffsetCommitResponsePartition>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct TxnOffsetCommitResponsePartition {
    pub partition_index: i32,
    pub error_code: ErrorCode,
}
