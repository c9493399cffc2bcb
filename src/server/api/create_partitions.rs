//! CreatePartitions on a broker: forwarded, and answered once this broker leads what it should.

use std::collections::BTreeSet;
use std::sync::Arc;

use klamm_controller::Refuse;
use klamm_protocol::ErrorCode;
use klamm_protocol::messages::{CreatePartitionsRequest, CreatePartitionsResponse};

use super::Call;
use super::forward::{ask, deadline_after, wait_to_see};
use crate::broker::Broker;

pub(super) async fn handle(
    broker: Arc<Broker>,
    call: Call,
    request: CreatePartitionsRequest,
) -> CreatePartitionsResponse {
    if let Err(refusal) = request.check_size() {
        return request.refuse(&refusal);
    }
    let deadline = deadline_after(request.timeout_ms);
    let mut answer = match ask(&broker, &call, &request, call.version, deadline).await {
        Ok(answer) => answer,
        Err(refusal) => return request.refuse(&refusal),
    };
    if !request.validate_only {
        answer.doubt(&[ErrorCode::INVALID_PARTITIONS], |response| {
            response.results.iter_mut().map(|it| (&mut it.error_code, &mut it.error_message)).collect()
        });
        let succeeded = answer.response.results.iter().filter(|result| result.error_code.is_ok());
        let names: BTreeSet<_> = succeeded.map(|result| &result.name).collect();
        let grown: Vec<_> = request.topics.iter().filter(|wanted| names.contains(&wanted.name)).collect();
        wait_to_see(&broker, deadline, |image| {
            (grown.iter()).all(|wanted| {
                image.topic(&wanted.name).is_some_and(|topic| topic.partition_count() >= wanted.count)
            })
        })
        .await;
    }
    answer.response
}
