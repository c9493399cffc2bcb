//! BrokerRegistration: a decision that also depends on when its request can have been sent.

use std::sync::Arc;

use klamm_controller::Refuse;
use klamm_protocol::Offset;
use klamm_protocol::messages::{BrokerRegistrationRequest, BrokerRegistrationResponse};

use super::{Call, ControllerApis};

pub(super) async fn handle(
    node: Arc<ControllerApis>,
    call: Call,
    request: BrokerRegistrationRequest,
) -> BrokerRegistrationResponse {
    // Every broker waits for the answer to ApiVersions. Of a client that skips it, nothing can be told.
    let sent_after = call.notes().answered_at.lock().unwrap_or(Offset(i64::MAX));
    let request = Arc::new(request);
    let asked = Arc::clone(&request);
    let decision = (node.controller)
        .decide(move |controller, turn| controller.register_broker_sent_after(&asked, sent_after, turn));
    let response = decision.await.unwrap_or_else(|refusal| request.refuse(&refusal));
    *call.notes().answered_at.lock() = Some(node.images.get().offset());
    response
}
