//! Creating, growing and deleting topics, and deleting their records.

use crate::codec::Wire;
use crate::{ErrorCode, NodeId, Offset, TopicId};

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-7", flexible = "5+")]
pub struct CreateTopicsRequest {
    pub topics: Vec<CreatableTopic>,
    #[wire(default = 60000)]
    pub timeout_ms: i32,
    #[wire(versions = "1+")]
    pub validate_only: bool,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct CreatableTopic {
    pub name: String,
    pub num_partitions: i32,
    pub replication_factor: i16,
    pub assignments: Vec<CreatableReplicaAssignment>,
    pub configs: Vec<CreatableTopicConfig>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct CreatableReplicaAssignment {
    pub partition_index: i32,
    pub broker_ids: Vec<NodeId>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct CreatableTopicConfig {
    pub name: String,
    #[wire(nullable = "0+")]
    pub value: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-7", flexible = "5+")]
pub struct CreateTopicsResponse {
    #[wire(versions = "2+")]
    pub throttle_time_ms: i32,
    pub topics: Vec<CreatableTopicResult>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct CreatableTopicResult {
    pub name: String,
    #[wire(versions = "7+")]
    pub topic_id: TopicId,
    pub error_code: ErrorCode,
    #[wire(versions = "1+", nullable = "0+")]
    pub error_message: Option<String>,
    #[wire(versions = "5+", tag = 0)]
    pub topic_config_error_code: ErrorCode,
    #[wire(versions = "5+", default = -1)]
    pub num_partitions: i32,
    #[wire(versions = "5+", default = -1)]
    pub replication_factor: i16,
    #[wire(versions = "5+", nullable = "5+")]
    pub configs: Option<Vec<CreatableTopicConfigs>>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct CreatableTopicConfigs {
    #[wire(versions = "5+")]
    pub name: String,
    #[wire(versions = "5+", nullable = "5+")]
    pub value: Option<String>,
    #[wire(versions = "5+")]
    pub read_only: bool,
    #[wire(versions = "5+", default = -1)]
    pub config_source: i8,
    #[wire(versions = "5+")]
    pub is_sensitive: bool,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-3", flexible = "2+")]
pub struct CreatePartitionsRequest {
    pub topics: Vec<CreatePartitionsTopic>,
    pub timeout_ms: i32,
    pub validate_only: bool,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct CreatePartitionsTopic {
    pub name: String,
    pub count: i32,
    #[wire(nullable = "0+")]
    pub assignments: Option<Vec<CreatePartitionsAssignment>>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct CreatePartitionsAssignment {
    pub broker_ids: Vec<NodeId>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-3", flexible = "2+")]
pub struct CreatePartitionsResponse {
    pub throttle_time_ms: i32,
    pub results: Vec<CreatePartitionsTopicResult>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct CreatePartitionsTopicResult {
    pub name: String,
    pub error_code: ErrorCode,
    #[wire(nullable = "0+", default = None)]
    pub error_message: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-6", flexible = "4+")]
pub struct DeleteTopicsRequest {
    #[wire(versions = "6+")]
    pub topics: Vec<DeleteTopicState>,
    #[wire(versions = "0-5")]
    pub topic_names: Vec<String>,
    pub timeout_ms: i32,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct DeleteTopicState {
    #[wire(versions = "6+", nullable = "6+", default = None)]
    pub name: Option<String>,
    #[wire(versions = "6+")]
    pub topic_id: TopicId,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-6", flexible = "4+")]
pub struct DeleteTopicsResponse {
    #[wire(versions = "1+")]
    pub throttle_time_ms: i32,
    pub responses: Vec<DeletableTopicResult>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct DeletableTopicResult {
    #[wire(nullable = "6+")]
    pub name: Option<String>,
    #[wire(versions = "6+")]
    pub topic_id: TopicId,
    pub error_code: ErrorCode,
    #[wire(versions = "5+", nullable = "5+", default = None)]
    pub error_message: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-2", flexible = "2+")]
pub struct DeleteRecordsRequest {
    pub topics: Vec<DeleteRecordsTopic>,
    pub timeout_ms: i32,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct DeleteRecordsTopic {
    pub name: String,
    pub partitions: Vec<DeleteRecordsPartition>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct DeleteRecordsPartition {
    pub partition_index: i32,
    pub offset: Offset,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-2", flexible = "2+")]
pub struct DeleteRecordsResponse {
    pub throttle_time_ms: i32,
    pub topics: Vec<DeleteRecordsTopicResult>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct DeleteRecordsTopicResult {
    pub name: String,
    pub partitions: Vec<DeleteRecordsPartitionResult>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct DeleteRecordsPartitionResult {
    pub partition_index: i32,
    pub low_watermark: Offset,
    pub error_code: ErrorCode,
}
