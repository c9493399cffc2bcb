//! What a client asks first: versions, brokers and where partitions are.

use crate::codec::Wire;
use crate::{ApiKey, ErrorCode, LeaderEpoch, NodeId, TopicId};

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-4", flexible = "3+")]
pub struct ApiVersionsRequest {
    #[wire(versions = "3+")]
    pub client_software_name: String,
    #[wire(versions = "3+")]
    pub client_software_version: String,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-4", flexible = "3+")]
pub struct ApiVersionsResponse {
    pub error_code: ErrorCode,
    pub api_keys: Vec<ApiVersion>,
    #[wire(versions = "1+")]
    pub throttle_time_ms: i32,
    #[wire(versions = "3+", tag = 0)]
    pub supported_features: Vec<SupportedFeatureKey>,
    #[wire(versions = "3+", tag = 1, default = -1)]
    pub finalized_features_epoch: i64,
    #[wire(versions = "3+", tag = 2)]
    pub finalized_features: Vec<FinalizedFeatureKey>,
    #[wire(versions = "3+", tag = 3)]
    pub zk_migration_ready: bool,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct ApiVersion {
    pub api_key: ApiKey,
    pub min_version: i16,
    pub max_version: i16,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct SupportedFeatureKey {
    #[wire(versions = "3+")]
    pub name: String,
    #[wire(versions = "3+")]
    pub min_version: i16,
    #[wire(versions = "3+")]
    pub max_version: i16,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct FinalizedFeatureKey {
    #[wire(versions = "3+")]
    pub name: String,
    #[wire(versions = "3+")]
    pub max_version_level: i16,
    #[wire(versions = "3+")]
    pub min_version_level: i16,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-13", flexible = "9+")]
pub struct MetadataRequest {
    #[wire(nullable = "1+")]
    pub topics: Option<Vec<MetadataRequestTopic>>,
    #[wire(versions = "4+", default = true)]
    pub allow_auto_topic_creation: bool,
    #[wire(versions = "8-10")]
    pub include_cluster_authorized_operations: bool,
    #[wire(versions = "8+")]
    pub include_topic_authorized_operations: bool,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct MetadataRequestTopic {
    #[wire(versions = "10+")]
    pub topic_id: TopicId,
    #[wire(nullable = "10+")]
    pub name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-13", flexible = "9+")]
pub struct MetadataResponse {
    #[wire(versions = "3+")]
    pub throttle_time_ms: i32,
    pub brokers: Vec<MetadataResponseBroker>,
    #[wire(versions = "2+", nullable = "2+", default = None)]
    pub cluster_id: Option<String>,
    #[wire(versions = "1+", default = NodeId::NONE)]
    pub controller_id: NodeId,
    pub topics: Vec<MetadataResponseTopic>,
    #[wire(versions = "8-10", default = i32::MIN)]
    pub cluster_authorized_operations: i32,
    #[wire(versions = "13+")]
    pub error_code: ErrorCode,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct MetadataResponseBroker {
    pub node_id: NodeId,
    pub host: String,
    pub port: i32,
    #[wire(versions = "1+", nullable = "1+", default = None)]
    pub rack: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct MetadataResponseTopic {
    pub error_code: ErrorCode,
    #[wire(nullable = "12+")]
    pub name: Option<String>,
    #[wire(versions = "10+")]
    pub topic_id: TopicId,
    #[wire(versions = "1+")]
    pub is_internal: bool,
    pub partitions: Vec<MetadataResponsePartition>,
    #[wire(versions = "8+", default = i32::MIN)]
    pub topic_authorized_operations: i32,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct MetadataResponsePartition {
    pub error_code: ErrorCode,
    pub partition_index: i32,
    pub leader_id: NodeId,
    #[wire(versions = "7+", default = LeaderEpoch::NONE)]
    pub leader_epoch: LeaderEpoch,
    pub replica_nodes: Vec<NodeId>,
    pub isr_nodes: Vec<NodeId>,
    #[wire(versions = "5+")]
    pub offline_replicas: Vec<NodeId>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-2", flexible = "0+")]
pub struct DescribeClusterRequest {
    pub include_cluster_authorized_operations: bool,
    #[wire(versions = "1+", default = 1)]
    pub endpoint_type: i8,
    #[wire(versions = "2+")]
    pub include_fenced_brokers: bool,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-2", flexible = "0+")]
pub struct DescribeClusterResponse {
    pub throttle_time_ms: i32,
    pub error_code: ErrorCode,
    #[wire(nullable = "0+", default = None)]
    pub error_message: Option<String>,
    #[wire(versions = "1+", default = 1)]
    pub endpoint_type: i8,
    pub cluster_id: String,
    #[wire(default = NodeId::NONE)]
    pub controller_id: NodeId,
    pub brokers: Vec<DescribeClusterBroker>,
    #[wire(default = i32::MIN)]
    pub cluster_authorized_operations: i32,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct DescribeClusterBroker {
    pub broker_id: NodeId,
    pub host: String,
    pub port: i32,
    #[wire(nullable = "0+", default = None)]
    pub rack: Option<String>,
    #[wire(versions = "2+")]
    pub is_fenced: bool,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct DescribeTopicPartitionsRequest {
    pub topics: Vec<DescribeTopicPartitionsTopicRequest>,
    #[wire(default = 2000)]
    pub response_partition_limit: i32,
    #[wire(nullable = "0+", default = None)]
    pub cursor: Option<DescribeTopicPartitionsRequestCursor>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct DescribeTopicPartitionsTopicRequest {
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct DescribeTopicPartitionsRequestCursor {
    pub topic_name: String,
    pub partition_index: i32,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct DescribeTopicPartitionsResponse {
    pub throttle_time_ms: i32,
    pub topics: Vec<DescribeTopicPartitionsResponseTopic>,
    #[wire(nullable = "0+", default = None)]
    pub next_cursor: Option<DescribeTopicPartitionsResponseCursor>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct DescribeTopicPartitionsResponseTopic {
    pub error_code: ErrorCode,
    #[wire(nullable = "0+")]
    pub name: Option<String>,
    pub topic_id: TopicId,
    pub is_internal: bool,
    pub partitions: Vec<DescribeTopicPartitionsResponsePartition>,
    #[wire(default = i32::MIN)]
    pub topic_authorized_operations: i32,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct DescribeTopicPartitionsResponsePartition {
    pub error_code: ErrorCode,
    pub partition_index: i32,
    pub leader_id: NodeId,
    #[wire(default = LeaderEpoch::NONE)]
    pub leader_epoch: LeaderEpoch,
    pub replica_nodes: Vec<NodeId>,
    pub isr_nodes: Vec<NodeId>,
    #[wire(nullable = "0+", default = None)]
    pub eligible_leader_replicas: Option<Vec<NodeId>>,
    #[wire(nullable = "0+", default = None)]
    pub last_known_elr: Option<Vec<NodeId>>,
    pub offline_replicas: Vec<NodeId>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct DescribeTopicPartitionsResponseCursor {
    pub topic_name: String,
    pub partition_index: i32,
}
