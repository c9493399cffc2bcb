//! InitProducerId (KIP-98). Without a transactional id, each call gives a new producer id at epoch 0.

use std::sync::Arc;

use klamm_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};
use klamm_protocol::{ErrorCode, ProducerEpoch, ProducerId};
use klamm_txn::{Coordinator, Producer, Turn};

use super::Call;
use crate::broker::Broker;
use crate::coordinator::{ENDING_PATIENCE, Intent, decide_transaction};

const FIRST_VERSION_WITH_PRODUCER_FENCED: i16 = 4;

pub(super) async fn handle(
    broker: Arc<Broker>,
    call: Call,
    request: InitProducerIdRequest,
) -> InitProducerIdResponse {
    let error_code = match init(&broker, &request).await {
        Ok(Producer { id, epoch }) => {
            return InitProducerIdResponse { producer_id: id, producer_epoch: epoch, ..Default::default() };
        }
        Err(ErrorCode::PRODUCER_FENCED) if call.version < FIRST_VERSION_WITH_PRODUCER_FENCED => {
            ErrorCode::INVALID_PRODUCER_EPOCH
        }
        Err(code) => code,
    };
    InitProducerIdResponse { error_code, producer_epoch: ProducerEpoch::NONE, ..Default::default() }
}

async fn init(broker: &Broker, request: &InitProducerIdRequest) -> Result<Producer, ErrorCode> {
    let claimed = match (request.producer_id, request.producer_epoch) {
        (ProducerId::NONE, ProducerEpoch::NONE) => None,
        (ProducerId::NONE, _) | (_, ProducerEpoch::NONE) => return Err(ErrorCode::INVALID_REQUEST),
        (id, epoch) => Some(Producer { id, epoch }),
    };
    let Some(id) = &request.transactional_id else {
        let id = broker.producer_ids.next().await.map_err(|refusal| refusal.code)?;
        return Ok(Producer { id, epoch: ProducerEpoch(0) });
    };
    let timeout_ms = request.transaction_timeout_ms;
    let init = move |rules: &mut Coordinator, id: &str, turn: &mut Turn| {
        rules.init_producer(id, timeout_ms, claimed, turn)
    };
    decide_transaction(broker, id, Intent::Write, ENDING_PATIENCE, init).await
}
