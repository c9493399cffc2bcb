//! CreateTopics on a broker: forwarded, and answered once this broker leads what it should.

use std::sync::Arc;

use klamm_controller::Refuse;
use klamm_protocol::messages::{CreateTopicsRequest, CreateTopicsResponse};
use klamm_protocol::{ApiKey, ErrorCode};
use klamm_quota::Kind;

use super::Call;
use super::forward::{ask, ask_as_node, deadline_after, wait_to_see};
use crate::broker::Broker;

/// Its reply has topic ids, which tell a new topic from a deleted one of the same name.
const FORWARDED_VERSION: i16 = 7;
/// For a client that has a mutation quota, and would not understand being refused for it.
const NEVER_REFUSED_VERSION: i16 = 5;

pub(super) async fn handle(
    broker: Arc<Broker>,
    call: Call,
    request: CreateTopicsRequest,
) -> CreateTopicsResponse {
    let is_old = !super::mutations::may_be_refused(ApiKey::CREATE_TOPICS, call.version);
    let is_limited = broker.quotas.find(Kind::Mutation, &call.peer, &call.client_id).is_some();
    let version = if is_old && is_limited { NEVER_REFUSED_VERSION } else { FORWARDED_VERSION };
    create_at(&broker, Some(&call), &request, version).await
}

pub(super) async fn create(
    broker: &Broker,
    call: Option<&Call>,
    request: &CreateTopicsRequest,
) -> CreateTopicsResponse {
    create_at(broker, call, request, FORWARDED_VERSION).await
}

async fn create_at(
    broker: &Broker,
    call: Option<&Call>,
    request: &CreateTopicsRequest,
    version: i16,
) -> CreateTopicsResponse {
    if let Err(refusal) = request.check_size() {
        return request.refuse(&refusal);
    }
    let deadline = deadline_after(request.timeout_ms);
    let asked = match call {
        Some(call) => ask(broker, call, request, version, deadline).await,
        None => ask_as_node(&broker.channel, request.clone(), deadline).await,
    };
    let mut answer = match asked {
        Ok(answer) => answer,
        Err(refusal) => return request.refuse(&refusal),
    };
    if !request.validate_only {
        wait_to_see(broker, deadline, |image| {
            answer.response.topics.iter().all(|result| match result.error_code {
                ErrorCode::NONE if version < FORWARDED_VERSION => image.topic(&result.name).is_some(),
                ErrorCode::NONE => image.topic_by_id(result.topic_id).is_some(),
                // The loser of a race to create a topic goes on to use it too.
                ErrorCode::TOPIC_ALREADY_EXISTS => image.topic(&result.name).is_some(),
                _ => true,
            })
        })
        .await;
        answer.doubt(&[ErrorCode::TOPIC_ALREADY_EXISTS], |response| {
            response.topics.iter_mut().map(|it| (&mut it.error_code, &mut it.error_message)).collect()
        });
    }
    answer.response
}
