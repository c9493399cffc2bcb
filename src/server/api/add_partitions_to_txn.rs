//! AddPartitionsToTxn. Up to version 3 a producer sends it for itself, and from 4 on a leader for many (KIP-890).

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::future::join_all;
use klamm_metadata::{OFFSETS_TOPIC, is_internal_topic};
use klamm_protocol::messages::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnRequest, AddPartitionsToTxnResponse,
    AddPartitionsToTxnResult, AddPartitionsToTxnTopicResult, AddPartitionsToTxnTransaction,
};
use klamm_protocol::{ErrorCode, TopicPartition};
use klamm_txn::{Producer, Protocol};

use super::rights::{Operation, Resource};
use super::{Broker, Call};
use crate::coordinator::{ENDING_PATIENCE, Enlistment, enlist};

const FIRST_VERSION_WITH_PRODUCER_FENCED: i16 = 2;
const FIRST_VERSION_FOR_BROKERS: i16 = 4;
const FIRST_VERSION_WITH_TRANSACTION_ABORTABLE: i16 = 5;
/// Transactions of one request that are decided at a time.
const AT_ONCE: usize = 512;

pub(super) async fn handle(
    broker: Arc<Broker>,
    call: Call,
    request: AddPartitionsToTxnRequest,
) -> AddPartitionsToTxnResponse {
    let mut response = AddPartitionsToTxnResponse::default();
    if call.version < FIRST_VERSION_FOR_BROKERS {
        let transaction = AddPartitionsToTxnTransaction {
            transactional_id: request.v3_and_below_transactional_id,
            producer_id: request.v3_and_below_producer_id,
            producer_epoch: request.v3_and_below_producer_epoch,
            verify_only: false,
            topics: request.v3_and_below_topics,
        };
        response.results_by_topic_v3_and_below = decide(&broker, &transaction, &call).await.topic_results;
        return response;
    }
    if let Err(error_code) = call.rights.need(Operation::ClusterAction, Resource::Cluster) {
        return AddPartitionsToTxnResponse { error_code, ..response };
    }
    for some in request.transactions.chunks(AT_ONCE) {
        let decisions = Vec::from_iter(some.iter().map(|transaction| decide(&broker, transaction, &call)));
        response.results_by_transaction.extend(join_all(decisions).await);
    }
    response
}

async fn decide(
    broker: &Broker,
    asked: &AddPartitionsToTxnTransaction,
    call: &Call,
) -> AddPartitionsToTxnResult {
    let (version, mut partitions, mut forbidden) = (call.version, BTreeSet::new(), BTreeSet::new());
    let need = |resource| {
        if version < FIRST_VERSION_FOR_BROKERS {
            call.rights.need(Operation::Write, resource)
        } else {
            Ok(())
        }
    };
    let owned = need(Resource::TransactionalId(&asked.transactional_id));
    for topic in &asked.topics {
        let name = Arc::<str>::from(&*topic.name);
        if owned.is_ok() && need(Resource::Topic(&topic.name)).is_err() {
            forbidden.insert(Arc::clone(&name));
        }
        partitions
            .extend(topic.partitions.iter().map(|&index| TopicPartition::new(Arc::clone(&name), index)));
    }
    let (how, patience) = match version {
        ..FIRST_VERSION_FOR_BROKERS => (Enlistment::Add(Protocol::KeepsEpoch), ENDING_PATIENCE),
        _ if asked.verify_only => (Enlistment::Verify, ENDING_PATIENCE),
        // Others wait behind it in the leader's request.
        _ => (Enlistment::Add(Protocol::BumpsEpoch), broker.view().config.transactions.add_patience),
    };
    let producer = Producer { id: asked.producer_id, epoch: asked.producer_epoch };
    // A leader adds a partition of the offsets for a commit. Kafka cannot load a transaction log that has a marker.
    let is_barred = |it: &TopicPartition| {
        forbidden.contains(&it.topic)
            || is_internal_topic(&it.topic)
                && (version < FIRST_VERSION_FOR_BROKERS || *it.topic != *OFFSETS_TOPIC)
    };
    let outcomes = if let Err(code) = owned {
        Vec::from_iter(partitions.into_iter().map(|it| (it, code)))
    } else if partitions.iter().any(is_barred) {
        let code = |it| match is_barred(it) {
            true => ErrorCode::TOPIC_AUTHORIZATION_FAILED,
            false => ErrorCode::OPERATION_NOT_ATTEMPTED,
        };
        Vec::from_iter(partitions.iter().map(|it| (it.clone(), code(it))))
    } else {
        Vec::from_iter(enlist(broker, &asked.transactional_id, producer, partitions, how, patience).await)
    };
    let topics = outcomes.chunk_by(|(one, _), (next, _)| one.topic == next.topic).map(|of_topic| {
        let results = of_topic.iter().map(|(partition, code)| AddPartitionsToTxnPartitionResult {
            partition_index: partition.partition,
            partition_error_code: code_at(version, *code),
        });
        AddPartitionsToTxnTopicResult {
            name: of_topic[0].0.topic.to_string(),
            results_by_partition: results.collect(),
        }
    });
    AddPartitionsToTxnResult {
        transactional_id: asked.transactional_id.clone(),
        topic_results: topics.collect(),
    }
}

fn code_at(version: i16, code: ErrorCode) -> ErrorCode {
    match (code, version) {
        (ErrorCode::PRODUCER_FENCED, ..FIRST_VERSION_WITH_PRODUCER_FENCED) => {
            ErrorCode::INVALID_PRODUCER_EPOCH
        }
        (ErrorCode::TRANSACTION_ABORTABLE, ..FIRST_VERSION_WITH_TRANSACTION_ABORTABLE) => {
            ErrorCode::INVALID_TXN_STATE
        }
        _ => code,
    }
}
