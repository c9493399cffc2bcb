//! JoinGroup.

use std::net::IpAddr;
use std::sync::Arc;

use klamm_group::{Client, Reply, check_join};
use klamm_protocol::ErrorCode;
use klamm_protocol::messages::{JoinGroupRequest, JoinGroupResponse};
use klamm_runtime::random;

use super::{Broker, Call};
use crate::coordinator::Groups;
use crate::coordinator::Intent;

pub(super) async fn handle(broker: Arc<Broker>, call: Call, request: JoinGroupRequest) -> JoinGroupResponse {
    let mut response = match check_join(&request, &Groups::rule_settings(&broker.view().config)) {
        Ok(()) => join(&broker, call, request).await.unwrap_or_else(|code| refuse(code, String::new())),
        Err(code) => refuse(code, request.member_id),
    };
    // Null where the version allows it, and empty where it does not.
    response.protocol_name.take_if(|name| name.is_empty());
    response
}

async fn join(
    broker: &Broker,
    call: Call,
    request: JoinGroupRequest,
) -> Result<JoinGroupResponse, ErrorCode> {
    let (version, entropy, shard) =
        (call.version, random::u128(), broker.groups.shard_for(&request.group_id, Intent::Write)?);
    let client = client_of(call);
    match shard
        .park(move |rules, ticket, turn| rules.join(request, version, client, entropy, ticket, turn))
        .await?
    {
        Reply::Join(response) => Ok(response),
        Reply::Sync(_) => unreachable!("a join's ticket is answered as a join"),
    }
}

fn refuse(error_code: ErrorCode, member_id: String) -> JoinGroupResponse {
    JoinGroupResponse { error_code, member_id, ..Default::default() }
}

pub(super) fn client_of(call: Call) -> Client {
    Client { id: call.client_id, host: java_notation(call.peer.address.ip()) }
}

/// How Kafka shows and stores a member's host: after a slash, and IPv6 with all eight groups.
fn java_notation(address: IpAddr) -> String {
    match address.to_canonical() {
        IpAddr::V4(address) => format!("/{address}"),
        IpAddr::V6(address) => format!("/{}", address.segments().map(|group| format!("{group:x}")).join(":")),
    }
}
