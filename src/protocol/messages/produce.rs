//! Writing records.

use crate::codec::{Records, Wire};
use crate::{ErrorCode, LeaderEpoch, NodeId, Offset, ProducerEpoch, ProducerId, TopicId};

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "3-13", flexible = "9+")]
pub struct ProduceRequest {
    #[wire(versions = "3+", nullable = "3+", default = None)]
    pub transactional_id: Option<String>,
    pub acks: i16,
    pub timeout_ms: i32,
    pub topic_data: Vec<TopicProduceData>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct TopicProduceData {
    #[wire(versions = "0-12")]
    pub name: String,
    #[wire(versions = "13+")]
    pub topic_id: TopicId,
    pub partition_data: Vec<PartitionProduceData>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct PartitionProduceData {
    pub index: i32,
    #[wire(nullable = "0+")]
    pub records: Option<Records>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "3-13", flexible = "9+")]
pub struct ProduceResponse {
    pub responses: Vec<TopicProduceResponse>,
    #[wire(versions = "1+")]
    pub throttle_time_ms: i32,
    #[wire(versions = "10+", tag = 0)]
    pub node_endpoints: Vec<ProduceNodeEndpoint>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct TopicProduceResponse {
    #[wire(versions = "0-12")]
    pub name: String,
    #[wire(versions = "13+")]
    pub topic_id: TopicId,
    pub partition_responses: Vec<PartitionProduceResponse>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct PartitionProduceResponse {
    pub index: i32,
    pub error_code: ErrorCode,
    pub base_offset: Offset,
    #[wire(versions = "2+", default = -1)]
    pub log_append_time_ms: i64,
    #[wire(versions = "5+", default = Offset::NONE)]
    pub log_start_offset: Offset,
    #[wire(versions = "8+")]
    pub record_errors: Vec<BatchIndexAndErrorMessage>,
    #[wire(versions = "8+", nullable = "8+", default = None)]
    pub error_message: Option<String>,
    #[wire(versions = "10+", tag = 0)]
    pub current_leader: ProduceLeaderIdAndEpoch,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct BatchIndexAndErrorMessage {
    #[wire(versions = "8+")]
    pub batch_index: i32,
    #[wire(versions = "8+", nullable = "8+", default = None)]
    pub batch_index_error_message: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct ProduceLeaderIdAndEpoch {
    #[wire(versions = "10+", default = NodeId::NONE)]
    pub leader_id: NodeId,
    #[wire(versions = "10+", default = LeaderEpoch::NONE)]
    pub leader_epoch: LeaderEpoch,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct ProduceNodeEndpoint {
    #[wire(versions = "10+")]
    pub node_id: NodeId,
    #[wire(versions = "10+")]
    pub host: String,
    #[wire(versions = "10+")]
    pub port: i32,
    #[wire(versions = "10+", nullable = "10+", default = None)]
    pub rack: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-5", flexible = "2+")]
pub struct InitProducerIdRequest {
    #[wire(nullable = "0+")]
    pub transactional_id: Option<String>,
    pub transaction_timeout_ms: i32,
    #[wire(versions = "3+", default = ProducerId::NONE)]
    pub producer_id: ProducerId,
    #[wire(versions = "3+", default = ProducerEpoch::NONE)]
    pub producer_epoch: ProducerEpoch,
    #[wire(versions = "6+")]
    pub enable2_pc: bool,
    #[wire(versions = "6+")]
    pub keep_prepared_txn: bool,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-6", flexible = "2+")]
pub struct InitProducerIdResponse {
    pub throttle_time_ms: i32,
    pub error_code: ErrorCode,
    #[wire(default = ProducerId::NONE)]
    pub producer_id: ProducerId,
    pub producer_epoch: ProducerEpoch,
    #[wire(versions = "6+", default = ProducerId::NONE)]
    pub ongoing_txn_producer_id: ProducerId,
    #[wire(versions = "6+", default = -1)]
    pub ongoing_txn_producer_epoch: i16,
}
