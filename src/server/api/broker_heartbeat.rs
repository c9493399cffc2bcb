//! BrokerHeartbeat: a decision like any other, and also proof that its sender is alive.

use std::sync::Arc;

use klamm_protocol::messages::{BrokerHeartbeatRequest, BrokerHeartbeatResponse};

use super::{Call, ControllerApis, decisions};

pub(super) async fn handle(
    node: Arc<ControllerApis>,
    call: Call,
    request: BrokerHeartbeatRequest,
) -> BrokerHeartbeatResponse {
    node.liveness.heard_from(request.broker_id, request.broker_epoch);
    decisions::handle(node, call, request).await
}
