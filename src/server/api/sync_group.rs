//! SyncGroup.

use std::sync::Arc;

use klamm_group::{Reply, check_sync};
use klamm_protocol::ErrorCode;
use klamm_protocol::messages::{SyncGroupRequest, SyncGroupResponse};

use super::{Broker, Call};
use crate::coordinator::Intent;

pub(super) async fn handle(broker: Arc<Broker>, call: Call, request: SyncGroupRequest) -> SyncGroupResponse {
    let refuse = |error_code| SyncGroupResponse { error_code, ..Default::default() };
    sync(&broker, call.version, request).await.unwrap_or_else(refuse)
}

async fn sync(
    broker: &Broker,
    version: i16,
    request: SyncGroupRequest,
) -> Result<SyncGroupResponse, ErrorCode> {
    check_sync(&request, version)?;
    let shard = broker.groups.shard_for(&request.group_id, Intent::Write)?;
    match shard.park(move |rules, ticket, turn| rules.sync(&request, ticket, turn)).await? {
        Reply::Sync(response) => Ok(response),
        Reply::Join(_) => unreachable!("a sync's ticket is answered as a sync"),
    }
}
