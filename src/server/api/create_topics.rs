//! CreateTopics on a broker: forwarded, and answered once this broker leads what it should.

use std::sync::Arc;

use klamm_controller::Refuse;
use klamm_protocol::ErrorCode;
use klamm_protocol::messages::{CreateTopicsRequest, CreateTopicsResponse};

use super::Call;
use super::forward::{ask, deadline_after, wait_to_see};
use crate::broker::Broker;

/// Its reply has topic ids, which tell a new topic from a deleted one of the same name.
const FORWARDED_VERSION: i16 = 7;

pub(super) async fn handle(
    broker: Arc<Broker>,
    call: Call,
    request: CreateTopicsRequest,
) -> CreateTopicsResponse {
    create(&broker, Some(&call), &request).await
}

pub(super) async fn create(
    broker: &Broker,
    call: Option<&Call>,
    request: &CreateTopicsRequest,
) -> CreateTopicsResponse {
    if let Err(refusal) = request.check_size() {
        return request.refuse(&refusal);
    }
    let deadline = deadline_after(request.timeout_ms);
    let mut answer = match ask(broker, call, request, FORWARDED_VERSION, deadline).await {
        Ok(answer) => answer,
        Err(refusal) => return request.refuse(&refusal),
    };
    if !request.validate_only {
        wait_to_see(broker, deadline, |image| {
            answer.response.topics.iter().all(|result| match result.error_code {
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
