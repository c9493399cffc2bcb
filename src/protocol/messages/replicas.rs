//! What a broker tells the controller of its replicas.

use crate::codec::Wire;
use crate::{BrokerEpoch, ErrorCode, LeaderEpoch, NodeId, TopicId, Uuid};

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "2-3", flexible = "0+")]
pub struct AlterPartitionRequest {
    pub broker_id: NodeId,
    #[wire(default = BrokerEpoch::NONE)]
    pub broker_epoch: BrokerEpoch,
    pub topics: Vec<AlterPartitionRequestTopicData>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct AlterPartitionRequestTopicData {
    #[wire(versions = "2+")]
    pub topic_id: TopicId,
    pub partitions: Vec<AlterPartitionRequestPartitionData>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct AlterPartitionRequestPartitionData {
    pub partition_index: i32,
    pub leader_epoch: LeaderEpoch,
    #[wire(versions = "0-2")]
    pub new_isr: Vec<NodeId>,
    #[wire(versions = "3+")]
    pub new_isr_with_epochs: Vec<BrokerState>,
    #[wire(versions = "1+")]
    pub leader_recovery_state: i8,
    pub partition_epoch: i32,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct BrokerState {
    #[wire(versions = "3+")]
    pub broker_id: NodeId,
    #[wire(versions = "3+", default = BrokerEpoch::NONE)]
    pub broker_epoch: BrokerEpoch,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "2-3", flexible = "0+")]
pub struct AlterPartitionResponse {
    pub throttle_time_ms: i32,
    pub error_code: ErrorCode,
    pub topics: Vec<AlterPartitionResponseTopicData>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct AlterPartitionResponseTopicData {
    #[wire(versions = "2+")]
    pub topic_id: TopicId,
    pub partitions: Vec<AlterPartitionResponsePartitionData>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct AlterPartitionResponsePartitionData {
    pub partition_index: i32,
    pub error_code: ErrorCode,
    pub leader_id: NodeId,
    pub leader_epoch: LeaderEpoch,
    pub isr: Vec<NodeId>,
    #[wire(versions = "1+")]
    pub leader_recovery_state: i8,
    pub partition_epoch: i32,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct AssignReplicasToDirsRequest {
    pub broker_id: NodeId,
    #[wire(default = BrokerEpoch::NONE)]
    pub broker_epoch: BrokerEpoch,
    pub directories: Vec<AssignReplicasToDirsRequestDirectoryData>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct AssignReplicasToDirsRequestDirectoryData {
    pub id: Uuid,
    pub topics: Vec<AssignReplicasToDirsRequestTopicData>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct AssignReplicasToDirsRequestTopicData {
    pub topic_id: TopicId,
    pub partitions: Vec<AssignReplicasToDirsRequestPartitionData>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct AssignReplicasToDirsRequestPartitionData {
    pub partition_index: i32,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct AssignReplicasToDirsResponse {
    pub throttle_time_ms: i32,
    pub error_code: ErrorCode,
    pub directories: Vec<AssignReplicasToDirsResponseDirectoryData>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct AssignReplicasToDirsResponseDirectoryData {
    pub id: Uuid,
    pub topics: Vec<AssignReplicasToDirsResponseTopicData>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct AssignReplicasToDirsResponseTopicData {
    pub topic_id: TopicId,
    pub partitions: Vec<AssignReplicasToDirsResponsePartitionData>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct AssignReplicasToDirsResponsePartitionData {
    pub partition_index: i32,
    pub error_code: ErrorCode,
}
