//! The consumer protocol, in which the coordinator makes the assignment (KIP-848).

use crate::codec::Wire;
use crate::{ErrorCode, TopicId};

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-1", flexible = "0+")]
pub struct ConsumerGroupHeartbeatRequest {
    pub group_id: String,
    pub member_id: String,
    pub member_epoch: i32,
    #[wire(nullable = "0+", default = None)]
    pub instance_id: Option<String>,
    #[wire(nullable = "0+", default = None)]
    pub rack_id: Option<String>,
    #[wire(default = -1)]
    pub rebalance_timeout_ms: i32,
    #[wire(nullable = "0+", default = None)]
    pub subscribed_topic_names: Option<Vec<String>>,
    #[wire(versions = "1+", nullable = "1+", default = None)]
    pub subscribed_topic_regex: Option<String>,
    #[wire(nullable = "0+", default = None)]
    pub server_assignor: Option<String>,
    #[wire(nullable = "0+", default = None)]
    pub topic_partitions: Option<Vec<ConsumerGroupTopicPartitions>>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct ConsumerGroupTopicPartitions {
    pub topic_id: TopicId,
    pub partitions: Vec<i32>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-1", flexible = "0+")]
pub struct ConsumerGroupHeartbeatResponse {
    pub throttle_time_ms: i32,
    pub error_code: ErrorCode,
    #[wire(nullable = "0+", default = None)]
    pub error_message: Option<String>,
    #[wire(nullable = "0+", default = None)]
    pub member_id: Option<String>,
    pub member_epoch: i32,
    pub heartbeat_interval_ms: i32,
    #[wire(nullable = "0+", default = None)]
    pub assignment: Option<ConsumerGroupHeartbeatAssignment>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct ConsumerGroupHeartbeatAssignment {
    pub topic_partitions: Vec<ConsumerGroupTopicPartitions>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-1", flexible = "0+")]
pub struct ConsumerGroupDescribeRequest {
    pub group_ids: Vec<String>,
    pub include_authorized_operations: bool,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-1", flexible = "0+")]
pub struct ConsumerGroupDescribeResponse {
    pub throttle_time_ms: i32,
    pub groups: Vec<DescribedConsumerGroup>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct DescribedConsumerGroup {
    pub error_code: ErrorCode,
    #[wire(nullable = "0+", default = None)]
    pub error_message: Option<String>,
    pub group_id: String,
    pub group_state: String,
    pub group_epoch: i32,
    pub assignment_epoch: i32,
    pub assignor_name: String,
    pub members: Vec<DescribedConsumer>,
    #[wire(default = i32::MIN)]
    pub authorized_operations: i32,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct DescribedConsumer {
    pub member_id: String,
    #[wire(nullable = "0+", default = None)]
    pub instance_id: Option<String>,
    #[wire(nullable = "0+", default = None)]
    pub rack_id: Option<String>,
    pub member_epoch: i32,
    pub client_id: String,
    pub client_host: String,
    pub subscribed_topic_names: Vec<String>,
    #[wire(nullable = "0+", default = None)]
    pub subscribed_topic_regex: Option<String>,
    pub assignment: DescribedAssignment,
    pub target_assignment: DescribedAssignment,
    #[wire(versions = "1+", default = -1)]
    pub member_type: i8,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct DescribedAssignment {
    pub topic_partitions: Vec<DescribedAssignmentTopic>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct DescribedAssignmentTopic {
    pub topic_id: TopicId,
    pub topic_name: String,
    pub partitions: Vec<i32>,
}
