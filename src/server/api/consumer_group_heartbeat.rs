//! ConsumerGroupHeartbeat (KIP-848).

use std::sync::Arc;

use klamm_group::{Beat, Viewer, check_consumer_heartbeat};
use klamm_metadata::GROUP_VERSION;
use klamm_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};
use klamm_protocol::{ErrorCode, Refusal};
use klamm_runtime::random;

use super::join_group::client_of;
use super::{Broker, Call};
use crate::broker::View;
use crate::coordinator::{Groups, Intent};

pub(super) async fn handle(
    broker: Arc<Broker>,
    call: Call,
    request: ConsumerGroupHeartbeatRequest,
) -> ConsumerGroupHeartbeatResponse {
    beat(&broker, call, request).await.unwrap_or_else(|Refusal { code, message }| {
        ConsumerGroupHeartbeatResponse {
            error_code: code,
            error_message: Some(message).filter(|message| !message.is_empty()),
            ..Default::default()
        }
    })
}

async fn beat(
    broker: &Broker,
    call: Call,
    request: ConsumerGroupHeartbeatRequest,
) -> Result<ConsumerGroupHeartbeatResponse, Refusal> {
    let view = broker.view();
    check_enabled(&view)?;
    check_consumer_heartbeat(&request, call.version, &Groups::rule_settings(&view.config))?;
    let bare = |code| Refusal::new(code, "");
    // A session must not run out just because the log cannot commit for a while.
    let may_write = broker.groups.shard_for(&request.group_id, Intent::Write).is_ok();
    let shard = broker.groups.shard_for(&request.group_id, Intent::Read).map_err(bare)?;
    let connection = call.peer.address;
    let viewer = (view.config.security.authorizer.as_ref())
        .map(|_| Viewer { principal: call.peer.principal().as_str().to_owned(), host: connection.ip() });
    let beat =
        Beat { request, connection, viewer, client: client_of(call), entropy: random::u128(), may_write };
    shard.ask(move |rules, turn| Ok(rules.consumer_heartbeat(&beat, turn))).await.map_err(bare)?
}

pub(super) fn check_enabled(view: &View) -> Result<(), Refusal> {
    let message = if !view.config.consumer_groups.is_enabled {
        "The consumer protocol is not in group.coordinator.rebalance.protocols."
    } else if view.image.features().level(GROUP_VERSION) == 0 {
        "The consumer protocol is off. Turn it on with: kafka-features.sh upgrade --feature group.version=1"
    } else {
        return Ok(());
    };
    Err(Refusal::new(ErrorCode::UNSUPPORTED_VERSION, message))
}
