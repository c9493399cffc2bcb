//! EndTxn. The answer comes when the decision is committed, and the markers follow.

use std::sync::Arc;

use klamm_protocol::ErrorCode;
use klamm_protocol::messages::{EndTxnRequest, EndTxnResponse};
use klamm_txn::{Coordinator, Producer, Protocol, Turn};

use super::{Broker, Call};
use crate::coordinator::{ENDING_PATIENCE, Intent, decide_transaction};

const FIRST_VERSION_WITH_PRODUCER_FENCED: i16 = 2;
/// A producer sends it only if it has seen `transaction.version` 2.
const FIRST_VERSION_THAT_BUMPS_THE_EPOCH: i16 = 5;

pub(super) async fn handle(broker: Arc<Broker>, call: Call, request: EndTxnRequest) -> EndTxnResponse {
    let (producer, committed) =
        (Producer { id: request.producer_id, epoch: request.producer_epoch }, request.committed);
    let protocol = if call.version >= FIRST_VERSION_THAT_BUMPS_THE_EPOCH {
        Protocol::BumpsEpoch
    } else {
        Protocol::KeepsEpoch
    };
    let end = move |rules: &mut Coordinator, id: &str, turn: &mut Turn| {
        rules.end_transaction(id, producer, committed, protocol, turn)
    };
    match decide_transaction(&broker, &request.transactional_id, Intent::Write, ENDING_PATIENCE, end).await {
        Ok(next) => EndTxnResponse { producer_id: next.id, producer_epoch: next.epoch, ..Default::default() },
        Err(ErrorCode::PRODUCER_FENCED) if call.version < FIRST_VERSION_WITH_PRODUCER_FENCED => {
            EndTxnResponse { error_code: ErrorCode::INVALID_PRODUCER_EPOCH, ..Default::default() }
        }
        Err(error_code) => EndTxnResponse { error_code, ..Default::default() },
    }
}
