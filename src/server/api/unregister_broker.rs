//! UnregisterBroker on a broker: forwarded, and answered once this broker no longer lists the other.

use std::sync::Arc;

use klamm_controller::Refuse;
use klamm_protocol::ErrorCode;
use klamm_protocol::messages::{UnregisterBrokerRequest, UnregisterBrokerResponse};

use super::Call;
use super::forward::{ask, deadline_after, wait_to_see};
use crate::broker::Broker;

pub(super) async fn handle(
    broker: Arc<Broker>,
    call: Call,
    request: UnregisterBrokerRequest,
) -> UnregisterBrokerResponse {
    let (id, deadline) = (request.broker_id, deadline_after(0));
    let mut answer = match ask(&broker, &call, &request, call.version, deadline).await {
        Ok(answer) => answer,
        Err(refusal) => return request.refuse(&refusal),
    };
    answer.doubt(&[ErrorCode::BROKER_ID_NOT_REGISTERED], |it| {
        vec![(&mut it.error_code, &mut it.error_message)]
    });
    if answer.response.error_code.is_ok() && id != broker.view().config.node_id {
        wait_to_see(&broker, deadline, |image| image.broker(id).is_none()).await;
    }
    answer.response
}
