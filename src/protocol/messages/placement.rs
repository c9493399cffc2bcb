//! Moving replicas and leadership between brokers (KIP-183, KIP-455, KIP-460, KIP-860).

use crate::codec::Wire;
use crate::{ErrorCode, NodeId};

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-1", flexible = "0+")]
pub struct AlterPartitionReassignmentsRequest {
    #[wire(default = 60000)]
    pub timeout_ms: i32,
    #[wire(versions = "1+", default = true)]
    pub allow_replication_factor_change: bool,
    pub topics: Vec<ReassignableTopic>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct ReassignableTopic {
    pub name: String,
    pub partitions: Vec<ReassignablePartition>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct ReassignablePartition {
    pub partition_index: i32,
    /// `None` cancels.
    #[wire(nullable = "0+", default = None)]
    pub replicas: Option<Vec<NodeId>>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-1", flexible = "0+")]
pub struct AlterPartitionReassignmentsResponse {
    pub throttle_time_ms: i32,
    #[wire(versions = "1+", default = true)]
    pub allow_replication_factor_change: bool,
    pub error_code: ErrorCode,
    #[wire(nullable = "0+")]
    pub error_message: Option<String>,
    pub responses: Vec<ReassignableTopicResponse>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct ReassignableTopicResponse {
    pub name: String,
    pub partitions: Vec<ReassignablePartitionResponse>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct ReassignablePartitionResponse {
    pub partition_index: i32,
    pub error_code: ErrorCode,
    #[wire(nullable = "0+")]
    pub error_message: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct ListPartitionReassignmentsRequest {
    #[wire(default = 60000)]
    pub timeout_ms: i32,
    #[wire(nullable = "0+", default = None)]
    pub topics: Option<Vec<ListPartitionReassignmentsTopics>>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct ListPartitionReassignmentsTopics {
    pub name: String,
    pub partition_indexes: Vec<i32>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct ListPartitionReassignmentsResponse {
    pub throttle_time_ms: i32,
    pub error_code: ErrorCode,
    #[wire(nullable = "0+")]
    pub error_message: Option<String>,
    pub topics: Vec<OngoingTopicReassignment>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct OngoingTopicReassignment {
    pub name: String,
    pub partitions: Vec<OngoingPartitionReassignment>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct OngoingPartitionReassignment {
    pub partition_index: i32,
    pub replicas: Vec<NodeId>,
    pub adding_replicas: Vec<NodeId>,
    pub removing_replicas: Vec<NodeId>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-2", flexible = "2+")]
pub struct ElectLeadersRequest {
    #[wire(versions = "1+")]
    pub election_type: i8,
    #[wire(nullable = "0+")]
    pub topic_partitions: Option<Vec<ElectLeadersTopicPartitions>>,
    #[wire(default = 60000)]
    pub timeout_ms: i32,
}

impl ElectLeadersRequest {
    pub const PREFERRED: i8 = 0;
    pub const UNCLEAN: i8 = 1;
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct ElectLeadersTopicPartitions {
    pub topic: String,
    pub partitions: Vec<i32>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-2", flexible = "2+")]
pub struct ElectLeadersResponse {
    pub throttle_time_ms: i32,
    #[wire(versions = "1+")]
    pub error_code: ErrorCode,
    pub replica_election_results: Vec<ReplicaElectionResult>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct ReplicaElectionResult {
    pub topic: String,
    pub partition_result: Vec<ElectLeadersPartitionResult>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct ElectLeadersPartitionResult {
    pub partition_id: i32,
    pub error_code: ErrorCode,
    #[wire(nullable = "0+")]
    pub error_message: Option<String>,
}
