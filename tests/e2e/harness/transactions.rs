//! A transactional producer that sends each request by hand, on partition 0 of any topic.

use klamm_protocol::batch::BatchBuilder;
use klamm_protocol::messages::*;
use klamm_protocol::{ErrorCode, NodeId, ProducerEpoch, ProducerId};

use super::*;

/// What a coordinator or a leader answers while it is not ready.
const PASSING: [ErrorCode; 6] = [
    ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode::COORDINATOR_NOT_AVAILABLE,
    ErrorCode::NOT_COORDINATOR,
    ErrorCode::CONCURRENT_TRANSACTIONS,
    ErrorCode::NOT_ENOUGH_REPLICAS,
    ErrorCode::NOT_LEADER_OR_FOLLOWER,
];
/// The newest versions of Produce and EndTxn, before and with `transaction.version` 2.
pub const KEEPS_EPOCH: (i16, i16) = (11, 4);
pub const BUMPS_EPOCH: (i16, i16) = (13, 5);

#[derive(Clone, Debug)]
pub struct Transactor {
    pub id: String,
    pub producer_id: ProducerId,
    pub epoch: ProducerEpoch,
    /// [`KEEPS_EPOCH`] or [`BUMPS_EPOCH`].
    pub versions: (i16, i16),
}

/// The first answer whose code is not a passing one.
fn settled<T>(mut ask: impl FnMut() -> T, code: impl Fn(&T) -> ErrorCode) -> T {
    let mut answer = None;
    until("a request is decided", || !PASSING.contains(&code(answer.insert(ask()))));
    answer.unwrap()
}

impl Connection {
    pub fn transaction_coordinator(&mut self, id: &str) -> NodeId {
        let find = FindCoordinatorRequest { key: id.into(), key_type: 1, ..rest() };
        settled(|| self.call_at(&find, 3), |answer| answer.error_code).node_id
    }

    pub fn init_transactions(&mut self, id: &str, transaction_timeout_ms: i32) -> InitProducerIdResponse {
        self.transaction_coordinator(id);
        let request =
            InitProducerIdRequest { transactional_id: Some(id.into()), transaction_timeout_ms, ..rest() };
        settled(|| self.call(&request), |answer| answer.error_code)
    }

    pub fn describe_transaction(&mut self, id: &str) -> DescribedTransaction {
        let request = DescribeTransactionsRequest { transactional_ids: vec![id.into()] };
        settled(|| only(self.call(&request).transaction_states), |answer| answer.error_code)
    }

    pub fn describe_producers(&mut self, topic: &Topic) -> Vec<ProducerState> {
        let topics = vec![DescribeProducersTopic { name: topic.name.clone(), partition_indexes: vec![0] }];
        only(only(self.call(&DescribeProducersRequest { topics }).topics).partitions).active_producers
    }

    /// The last stable offset, and where the aborted transactions before it begin.
    pub fn stable(&mut self, topic: &Topic) -> (i64, Vec<i64>) {
        let request = FetchRequest { isolation_level: 1, ..fetch_request(topic, 0, 1 << 20) };
        let answer =
            settled(|| only(only(self.call(&request).responses).partitions), |answer| answer.error_code);
        let aborted = answer.aborted_transactions.into_iter().flatten().map(|aborted| aborted.first_offset.0);
        (answer.last_stable_offset.0, aborted.collect())
    }

    #[track_caller]
    pub fn await_stable(&mut self, topic: &Topic, offset: i64, aborted: &[i64]) {
        until("the markers are committed", || self.stable(topic).0 >= offset);
        assert_eq!(self.stable(topic), (offset, aborted.to_vec()));
    }
}

impl Transactor {
    #[track_caller]
    pub fn new(coordinator: &mut Connection, id: &str, versions: (i16, i16)) -> Self {
        let answer = coordinator.init_transactions(id, 600_000);
        assert_eq!(answer.error_code, ErrorCode::NONE);
        Self { id: id.into(), producer_id: answer.producer_id, epoch: answer.producer_epoch, versions }
    }

    /// AddPartitionsToTxn, as a client sends it or as a leader does.
    pub fn add(&self, coordinator: &mut Connection, topic: &Topic, version: i16) -> ErrorCode {
        let topics = vec![AddPartitionsToTxnTopic { name: topic.name.clone(), partitions: vec![0] }];
        let (transactional_id, producer_id, producer_epoch) = (self.id.clone(), self.producer_id, self.epoch);
        let request = AddPartitionsToTxnRequest {
            v3_and_below_transactional_id: transactional_id.clone(),
            v3_and_below_producer_id: producer_id,
            v3_and_below_producer_epoch: producer_epoch,
            v3_and_below_topics: topics.clone(),
            transactions: vec![AddPartitionsToTxnTransaction {
                transactional_id,
                producer_id,
                producer_epoch,
                topics,
                ..rest()
            }],
        };
        let add = || {
            let answer = coordinator.call_at(&request, version);
            let batched = answer.results_by_transaction.into_iter().flat_map(|result| result.topic_results);
            only(only(batched.chain(answer.results_by_topic_v3_and_below)).results_by_partition)
                .partition_error_code
        };
        settled(add, |code| *code)
    }

    /// One record, whose value is `value`.
    pub fn write(&self, leader: &mut Connection, topic: &Topic, sequence: i32, value: &str) -> ErrorCode {
        let mut builder =
            BatchBuilder::new().producer(self.producer_id, self.epoch, sequence).transactional();
        let records = builder.push(now_ms(), None, Some(value.as_bytes())).build().to_bytes();
        let request =
            ProduceRequest { transactional_id: Some(self.id.clone()), ..produce_request(topic, records) };
        let write =
            || only(only(leader.call_at(&request, self.versions.0).responses).partition_responses).error_code;
        settled(write, |code| *code)
    }

    /// It takes on the epoch that it is given.
    pub fn end(&mut self, coordinator: &mut Connection, committed: bool) -> ErrorCode {
        let request = EndTxnRequest {
            transactional_id: self.id.clone(),
            producer_id: self.producer_id,
            producer_epoch: self.epoch,
            committed,
        };
        let answer = settled(|| coordinator.call_at(&request, self.versions.1), |answer| answer.error_code);
        if answer.producer_id.known().is_some() {
            (self.producer_id, self.epoch) = (answer.producer_id, answer.producer_epoch);
        }
        answer.error_code
    }

    /// The marker that aborts its transaction, as `kafka-transactions.sh` sends it.
    pub fn abort_by_force(&self, leader: &mut Connection, topic: &Topic, version: i16) -> ErrorCode {
        let topics = vec![WritableTxnMarkerTopic { name: topic.name.clone(), partition_indexes: vec![0] }];
        let marker =
            WritableTxnMarker { producer_id: self.producer_id, producer_epoch: self.epoch, topics, ..rest() };
        let answer = leader.call_at(&WriteTxnMarkersRequest { markers: vec![marker] }, version);
        only(only(only(answer.markers).topics).partitions).error_code
    }
}
