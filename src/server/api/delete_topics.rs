//! DeleteTopics on a broker: forwarded, and answered once this broker no longer serves the topics.

use std::sync::Arc;

use klamm_controller::Refuse;
use klamm_protocol::ErrorCode;
use klamm_protocol::messages::{DeleteTopicsRequest, DeleteTopicsResponse};

use super::Call;
use super::forward::{ask, deadline_after, wait_to_see};
use crate::broker::Broker;

/// Kafka's controllers no longer take version 0, which differs only in its reply.
const OLDEST_FORWARDED_VERSION: i16 = 1;

pub(super) async fn handle(
    broker: Arc<Broker>,
    call: Call,
    request: DeleteTopicsRequest,
) -> DeleteTopicsResponse {
    if let Err(refusal) = request.check_size() {
        return request.refuse(&refusal);
    }
    let (deadline, version) =
        (deadline_after(request.timeout_ms), call.version.max(OLDEST_FORWARDED_VERSION));
    let before = Arc::clone(&broker.view().image);
    let mut answer = match ask(&broker, &call, &request, version, deadline).await {
        Ok(answer) => answer,
        Err(refusal) => return request.refuse(&refusal),
    };
    answer.doubt(&[ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, ErrorCode::UNKNOWN_TOPIC_ID], |response| {
        response.responses.iter_mut().map(|it| (&mut it.error_code, &mut it.error_message)).collect()
    });
    let response = answer.response;
    // By id, because a name may be in use again at once. Older replies give only the name.
    let deleted: Vec<_> = (response.responses.iter().filter(|result| result.error_code.is_ok()))
        .filter_map(|result| {
            result.topic_id.known().or_else(|| Some(before.topic(result.name.as_ref()?)?.id))
        })
        .collect();
    wait_to_see(&broker, deadline, |image| deleted.iter().all(|&id| image.topic_by_id(id).is_none())).await;
    response
}
