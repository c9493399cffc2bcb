//! Creating and deleting partitions on the controller, within the client's `controller_mutation_rate` (KIP-599).

use std::mem;
use std::sync::Arc;

use klamm_controller::Allowance;
use klamm_protocol::codec::Message;
use klamm_protocol::{ApiKey, Refusal};
use klamm_quota::Kind;

use super::call::throttle_time_ms;
use super::decisions;
use super::envelope::{Enclosed, Opened};
use super::guards::Guarded;
use super::topic_rights::AboutTopics;
use super::{Call, ControllerApis};

/// Older versions do not know THROTTLING_QUOTA_EXCEEDED. They are never refused, and pause afterwards.
pub(super) fn may_be_refused(key: ApiKey, version: i16) -> bool {
    matches!(
        (key, version),
        (ApiKey::CREATE_TOPICS, 6..) | (ApiKey::CREATE_PARTITIONS, 3..) | (ApiKey::DELETE_TOPICS, 5..)
    )
}

pub(super) async fn handle<R: AboutTopics>(node: Arc<ControllerApis>, call: Call, request: R) -> R::Response {
    let request = Arc::new(request);
    let mut response =
        decide(&node, &call, Arc::clone(&request)).await.unwrap_or_else(|refusal| request.refuse(&refusal));
    call.mute_as_told(&mut response);
    response
}

/// The broker mutes the client.
pub(super) fn open<R: AboutTopics + Guarded>(node: Arc<ControllerApis>, enclosed: Enclosed) -> Opened {
    enclosed.answer(|call, request: R| async move {
        decide(&node, &call, Arc::new(request)).await.map_err(|why| why.code)
    })
}

async fn decide<R: AboutTopics>(
    node: &ControllerApis,
    call: &Call,
    request: Arc<R>,
) -> Result<R::Response, Refusal> {
    if !call.rights.is_restricted() {
        return spend(node, call, request).await;
    }
    if let Err(refusal) = request.check_size() {
        return Ok(request.refuse(&refusal));
    }
    let mut permitted = Arc::unwrap_or_clone(request);
    let denied = permitted.sift(&call.rights, &node.images.get());
    let mut response = spend(node, call, Arc::new(permitted)).await?;
    R::merge(&mut response, denied, &call.rights);
    Ok(response)
}

async fn spend<R: AboutTopics>(
    node: &ControllerApis,
    call: &Call,
    request: Arc<R>,
) -> Result<R::Response, Refusal> {
    let (quotas, version) = (node.quotas.clone(), call.version);
    quotas.follow(&node.images.get());
    let Some(quota) = quotas.find(Kind::Mutation, &call.peer, &call.client_id) else {
        return decisions::decide(node, request, version).await;
    };
    // All within the decision, so that two requests cannot spend the same balance.
    let decision = node.controller.decide(move |controller, turn| {
        let limit = may_be_refused(R::KEY, version).then(|| quotas.usage().balance(&quota, turn.now));
        controller.allowance = Allowance { limit, ..Allowance::default() };
        let mut decision = request.decide(controller, version, turn);
        let Allowance { spent, has_refused, .. } = mem::take(&mut controller.allowance);
        let pause = quotas.usage().spend(&quota, spent as f64, turn.now);
        if let Some(field) = decision.reply.throttle_time_ms()
            && (has_refused || limit.is_none() && spent > 0)
        {
            *field = throttle_time_ms(pause);
        }
        decision
    });
    decision.await
}
