//! AddOffsetsToTxn: adds a group's partition of `__consumer_offsets` to a transaction.

use std::sync::Arc;

use klamm_metadata::OFFSETS_TOPIC;
use klamm_protocol::messages::{AddOffsetsToTxnRequest, AddOffsetsToTxnResponse};
use klamm_protocol::{ErrorCode, TopicPartition};
use klamm_txn::{Producer, Protocol};

use super::{Broker, Call, auto_create};
use crate::coordinator::{ENDING_PATIENCE, Enlistment, enlist, partition_for};

const FIRST_VERSION_WITH_PRODUCER_FENCED: i16 = 2;

pub(super) async fn handle(
    broker: Arc<Broker>,
    call: Call,
    request: AddOffsetsToTxnRequest,
) -> AddOffsetsToTxnResponse {
    let error_code = match add(&broker, &request).await {
        Some(ErrorCode::PRODUCER_FENCED) if call.version < FIRST_VERSION_WITH_PRODUCER_FENCED => {
            ErrorCode::INVALID_PRODUCER_EPOCH
        }
        Some(code) => code,
        None => ErrorCode::COORDINATOR_NOT_AVAILABLE,
    };
    AddOffsetsToTxnResponse { error_code, ..Default::default() }
}

/// `None` without the topic. A producer may send this before anybody has looked for a group's coordinator.
async fn add(broker: &Broker, request: &AddOffsetsToTxnRequest) -> Option<ErrorCode> {
    auto_create::ensure_topic(broker, OFFSETS_TOPIC).await.ok()?;
    let index = partition_for(&request.group_id, broker.view().image.topic(OFFSETS_TOPIC)?)?;
    let (partitions, how) =
        ([TopicPartition::new(OFFSETS_TOPIC, index)], Enlistment::Add(Protocol::KeepsEpoch));
    let producer = Producer { id: request.producer_id, epoch: request.producer_epoch };
    let outcomes =
        enlist(broker, &request.transactional_id, producer, partitions.into(), how, ENDING_PATIENCE).await;
    outcomes.into_values().next()
}
