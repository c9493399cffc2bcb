//! LeaveGroup.

use std::sync::Arc;

use klamm_group::check_group_id;
use klamm_protocol::ErrorCode;
use klamm_protocol::messages::{LeaveGroupRequest, LeaveGroupResponse};

use super::{Broker, Call};
use crate::coordinator::Intent;

pub(super) async fn handle(
    broker: Arc<Broker>,
    call: Call,
    request: LeaveGroupRequest,
) -> LeaveGroupResponse {
    let refuse = |error_code| LeaveGroupResponse { error_code, ..Default::default() };
    leave(&broker, call.version, request).await.unwrap_or_else(refuse)
}

async fn leave(
    broker: &Broker,
    version: i16,
    request: LeaveGroupRequest,
) -> Result<LeaveGroupResponse, ErrorCode> {
    check_group_id(&request.group_id)?;
    let shard = broker.groups.shard_for(&request.group_id, Intent::Write)?;
    shard.ask(move |rules, turn| Ok(rules.leave(request, version, turn))).await
}
