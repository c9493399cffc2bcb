//! Heartbeat, of a member of a classic group.

use std::sync::Arc;

use klamm_group::check_group_id;
use klamm_protocol::ErrorCode;
use klamm_protocol::messages::{HeartbeatRequest, HeartbeatResponse};

use super::{Broker, Call};
use crate::coordinator::Intent;

pub(super) async fn handle(broker: Arc<Broker>, _: Call, request: HeartbeatRequest) -> HeartbeatResponse {
    let error_code = match beat(&broker, request).await {
        // No session runs during a load, so the member has nothing to worry about.
        Ok(()) | Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS) => ErrorCode::NONE,
        Err(code) => code,
    };
    HeartbeatResponse { error_code, ..Default::default() }
}

async fn beat(broker: &Broker, request: HeartbeatRequest) -> Result<(), ErrorCode> {
    check_group_id(&request.group_id)?;
    broker
        .groups
        .shard_for(&request.group_id, Intent::Read)?
        .ask(move |rules, turn| rules.heartbeat(&request, turn))
        .await
}
