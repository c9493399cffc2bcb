//! InitProducerId, for idempotent producers (KIP-98). Each call gives a new id, at epoch 0.

use std::sync::Arc;

use klamm_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};
use klamm_protocol::{ErrorCode, ProducerEpoch, ProducerId};
use tracing::warn;

use super::Call;
use crate::broker::Broker;

pub(super) async fn handle(
    broker: Arc<Broker>,
    _: Call,
    request: InitProducerIdRequest,
) -> InitProducerIdResponse {
    match new_id(&broker, &request).await {
        Ok(producer_id) => {
            InitProducerIdResponse { producer_id, producer_epoch: ProducerEpoch(0), ..Default::default() }
        }
        Err(error_code) => {
            InitProducerIdResponse { error_code, producer_epoch: ProducerEpoch::NONE, ..Default::default() }
        }
    }
}

async fn new_id(broker: &Broker, request: &InitProducerIdRequest) -> Result<ProducerId, ErrorCode> {
    if (request.producer_id == ProducerId::NONE) != (request.producer_epoch == ProducerEpoch::NONE) {
        return Err(ErrorCode::INVALID_REQUEST);
    }
    match request.transactional_id.as_deref() {
        None => broker.producer_ids.next().await.map_err(|refusal| refusal.code),
        Some("") => Err(ErrorCode::INVALID_REQUEST),
        Some(id) => {
            warn!("refused the transactional id {id:?}: Klamm does not support transactions");
            // No code means "not supported" to every client, but none of them retries this one.
            Err(ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED)
        }
    }
}
