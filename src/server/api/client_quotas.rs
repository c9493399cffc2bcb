//! DescribeClientQuotas and AlterClientQuotas (KIP-546).

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use klamm_controller::{Refuse, quota_entity};
use klamm_protocol::Refusal;
use klamm_protocol::messages::quota_names::IP;
use klamm_protocol::messages::{
    AlterClientQuotasRequest, AlterClientQuotasResponse, DescribeClientQuotasRequest,
    DescribeClientQuotasResponse,
};

use super::envelope::{Enclosed, Opened};
use super::forward::{deadline_after, forward, wait_to_see};
use super::{Broker, Call, ControllerApis};
use crate::node::resolve_all;

/// The host names that one request can have looked up. Any more count as unknown.
const MAX_HOST_NAMES: usize = 100;

pub(super) async fn describe(
    broker: Arc<Broker>,
    _: Call,
    request: DescribeClientQuotasRequest,
) -> DescribeClientQuotasResponse {
    match klamm_quota::describe(&request, broker.view().image.quotas()) {
        Ok(entries) => DescribeClientQuotasResponse { entries: Some(entries), ..Default::default() },
        Err(Refusal { code, message }) => DescribeClientQuotasResponse {
            error_code: code,
            error_message: Some(message),
            entries: None,
            ..Default::default()
        },
    }
}

/// Answers once the quotas are in force on this broker.
pub(super) async fn alter(
    broker: Arc<Broker>,
    call: Call,
    request: AlterClientQuotasRequest,
) -> AlterClientQuotasResponse {
    let deadline = deadline_after(0);
    let forwarded = async {
        request.check_size()?;
        forward(&broker, &call, &request, call.version, deadline).await
    };
    let response = forwarded.await.unwrap_or_else(|refusal| request.refuse(&refusal));
    if !request.validate_only {
        let done = response.entries.iter().filter(|result| result.error_code.is_ok());
        let done = BTreeSet::from_iter(done.map(|result| quota_entity(&result.entity)));
        let changes = request.entries.iter().map(|entry| (quota_entity(&entry.entity), &entry.ops));
        let changes = Vec::from_iter(changes.filter(|(entity, _)| done.contains(entity)));
        wait_to_see(&broker, deadline, |image| {
            changes.iter().all(|(entity, ops)| {
                ops.iter().all(|op| image.quota(entity, &op.key) == (!op.remove).then_some(op.value))
            })
        })
        .await;
    }
    response
}

pub(super) async fn alter_on_controller(
    node: Arc<ControllerApis>,
    _: Call,
    request: AlterClientQuotasRequest,
) -> AlterClientQuotasResponse {
    let request = Arc::new(request);
    decide(&node, Arc::clone(&request)).await.unwrap_or_else(|refusal| request.refuse(&refusal))
}

pub(super) fn open(node: Arc<ControllerApis>, enclosed: Enclosed) -> Opened {
    enclosed.answer(|_, request: AlterClientQuotasRequest| async move {
        decide(&node, Arc::new(request)).await.map_err(|why| why.code)
    })
}

async fn decide(
    node: &ControllerApis,
    request: Arc<AlterClientQuotasRequest>,
) -> Result<AlterClientQuotasResponse, Refusal> {
    let parts = request.entries.iter().flat_map(|entry| &entry.entity).filter(|part| part.entity_type == IP);
    let hosts = parts.filter_map(|part| part.entity_name.as_deref());
    let names = hosts.filter(|host| !host.is_empty() && host.parse::<IpAddr>().is_err());
    let found = resolve_all(names.take(MAX_HOST_NAMES).collect()).await;
    let known = BTreeSet::from_iter(found.into_keys().map(str::to_owned));
    node.controller
        .decide(move |controller, turn| controller.alter_client_quotas(&request, &known, turn))
        .await
}
