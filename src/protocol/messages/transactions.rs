//! Transactions (KIP-98, KIP-890), and the tools that look into them (KIP-664).

use crate::codec::Wire;
use crate::{ErrorCode, Offset, ProducerEpoch, ProducerId};

/// Clients send versions 0 to 3, and brokers the later ones.
#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-5", flexible = "3+")]
pub struct AddPartitionsToTxnRequest {
    #[wire(versions = "4+")]
    pub transactions: Vec<AddPartitionsToTxnTransaction>,
    #[wire(versions = "0-3")]
    pub v3_and_below_transactional_id: String,
    #[wire(versions = "0-3")]
    pub v3_and_below_producer_id: ProducerId,
    #[wire(versions = "0-3")]
    pub v3_and_below_producer_epoch: ProducerEpoch,
    #[wire(versions = "0-3")]
    pub v3_and_below_topics: Vec<AddPartitionsToTxnTopic>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct AddPartitionsToTxnTransaction {
    #[wire(versions = "4+")]
    pub transactional_id: String,
    #[wire(versions = "4+")]
    pub producer_id: ProducerId,
    #[wire(versions = "4+")]
    pub producer_epoch: ProducerEpoch,
    #[wire(versions = "4+")]
    pub verify_only: bool,
    #[wire(versions = "4+")]
    pub topics: Vec<AddPartitionsToTxnTopic>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct AddPartitionsToTxnTopic {
    pub name: String,
    pub partitions: Vec<i32>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-5", flexible = "3+")]
pub struct AddPartitionsToTxnResponse {
    pub throttle_time_ms: i32,
    #[wire(versions = "4+")]
    pub error_code: ErrorCode,
    #[wire(versions = "4+")]
    pub results_by_transaction: Vec<AddPartitionsToTxnResult>,
    #[wire(versions = "0-3")]
    pub results_by_topic_v3_and_below: Vec<AddPartitionsToTxnTopicResult>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct AddPartitionsToTxnResult {
    #[wire(versions = "4+")]
    pub transactional_id: String,
    #[wire(versions = "4+")]
    pub topic_results: Vec<AddPartitionsToTxnTopicResult>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct AddPartitionsToTxnTopicResult {
    pub name: String,
    pub results_by_partition: Vec<AddPartitionsToTxnPartitionResult>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct AddPartitionsToTxnPartitionResult {
    pub partition_index: i32,
    pub partition_error_code: ErrorCode,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-4", flexible = "3+")]
pub struct AddOffsetsToTxnRequest {
    pub transactional_id: String,
    pub producer_id: ProducerId,
    pub producer_epoch: ProducerEpoch,
    pub group_id: String,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-4", flexible = "3+")]
pub struct AddOffsetsToTxnResponse {
    pub throttle_time_ms: i32,
    pub error_code: ErrorCode,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-5", flexible = "3+")]
pub struct EndTxnRequest {
    pub transactional_id: String,
    pub producer_id: ProducerId,
    pub producer_epoch: ProducerEpoch,
    pub committed: bool,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-5", flexible = "3+")]
pub struct EndTxnResponse {
    pub throttle_time_ms: i32,
    pub error_code: ErrorCode,
    #[wire(versions = "5+", default = ProducerId::NONE)]
    pub producer_id: ProducerId,
    #[wire(versions = "5+", default = ProducerEpoch::NONE)]
    pub producer_epoch: ProducerEpoch,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "1-2", flexible = "1+")]
pub struct WriteTxnMarkersRequest {
    pub markers: Vec<WritableTxnMarker>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct WritableTxnMarker {
    pub producer_id: ProducerId,
    pub producer_epoch: ProducerEpoch,
    /// True for a commit.
    pub transaction_result: bool,
    pub topics: Vec<WritableTxnMarkerTopic>,
    pub coordinator_epoch: i32,
    #[wire(versions = "2+")]
    pub transaction_version: i8,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct WritableTxnMarkerTopic {
    pub name: String,
    pub partition_indexes: Vec<i32>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "1-2", flexible = "1+")]
pub struct WriteTxnMarkersResponse {
    pub markers: Vec<WritableTxnMarkerResult>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct WritableTxnMarkerResult {
    pub producer_id: ProducerId,
    pub topics: Vec<WritableTxnMarkerTopicResult>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct WritableTxnMarkerTopicResult {
    pub name: String,
    pub partitions: Vec<WritableTxnMarkerPartitionResult>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct WritableTxnMarkerPartitionResult {
    pub partition_index: i32,
    pub error_code: ErrorCode,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-2", flexible = "0+")]
pub struct ListTransactionsRequest {
    pub state_filters: Vec<String>,
    pub producer_id_filters: Vec<ProducerId>,
    #[wire(versions = "1+", default = -1)]
    pub duration_filter: i64,
    #[wire(versions = "2+", nullable = "2+", default = None)]
    pub transactional_id_pattern: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-2", flexible = "0+")]
pub struct ListTransactionsResponse {
    pub throttle_time_ms: i32,
    pub error_code: ErrorCode,
    pub unknown_state_filters: Vec<String>,
    pub transaction_states: Vec<ListedTransaction>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct ListedTransaction {
    pub transactional_id: String,
    pub producer_id: ProducerId,
    pub transaction_state: String,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct DescribeTransactionsRequest {
    pub transactional_ids: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct DescribeTransactionsResponse {
    pub throttle_time_ms: i32,
    pub transaction_states: Vec<DescribedTransaction>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct DescribedTransaction {
    pub error_code: ErrorCode,
    pub transactional_id: String,
    pub transaction_state: String,
    pub transaction_timeout_ms: i32,
    pub transaction_start_time_ms: i64,
    pub producer_id: ProducerId,
    pub producer_epoch: ProducerEpoch,
    pub topics: Vec<DescribedTransactionTopic>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct DescribedTransactionTopic {
    pub topic: String,
    pub partitions: Vec<i32>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct DescribeProducersRequest {
    pub topics: Vec<DescribeProducersTopic>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct DescribeProducersTopic {
    pub name: String,
    pub partition_indexes: Vec<i32>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct DescribeProducersResponse {
    pub throttle_time_ms: i32,
    pub topics: Vec<DescribeProducersTopicResult>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct DescribeProducersTopicResult {
    pub name: String,
    pub partitions: Vec<DescribeProducersPartitionResult>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct DescribeProducersPartitionResult {
    pub partition_index: i32,
    pub error_code: ErrorCode,
    #[wire(nullable = "0+", default = None)]
    pub error_message: Option<String>,
    pub active_producers: Vec<ProducerState>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct ProducerState {
    pub producer_id: ProducerId,
    pub producer_epoch: i32,
    #[wire(default = -1)]
    pub last_sequence: i32,
    #[wire(default = -1)]
    pub last_timestamp: i64,
    pub coordinator_epoch: i32,
    #[wire(default = Offset::NONE)]
    pub current_txn_start_offset: Offset,
}
