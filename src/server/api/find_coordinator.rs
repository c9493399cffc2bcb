//! FindCoordinator. From version 4 a request has many keys (KIP-699).

use std::sync::Arc;

use klamm_metadata::{OFFSETS_TOPIC, TRANSACTIONS_TOPIC};
use klamm_protocol::messages::{FindCoordinatorCoordinator, FindCoordinatorRequest, FindCoordinatorResponse};
use klamm_protocol::{ErrorCode, NodeId, Refusal};

use super::rights::{Operation, Resource, denied};
use super::{Broker, Call, auto_create};
use crate::broker::View;
use crate::coordinator::partition_for;

const BATCHED: i16 = 4;
/// The types of key.
const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;

pub(super) async fn handle(
    broker: Arc<Broker>,
    call: Call,
    request: FindCoordinatorRequest,
) -> FindCoordinatorResponse {
    let keys = if call.version >= BATCHED { request.coordinator_keys } else { vec![request.key] };
    let verdicts = Vec::from_iter(keys.iter().map(|key| match request.key_type {
        GROUP => call.rights.need(Operation::Describe, Resource::Group(key)),
        TRANSACTION => call.rights.need(Operation::Describe, Resource::TransactionalId(key)),
        _ => Ok(()),
    }));
    // A stranger does not get the topic created.
    let topic = match verdicts.iter().copied().reduce(Result::or) {
        Some(Err(code)) => Err(denied(code)),
        _ => topic_of(&broker, request.key_type).await,
    };
    let view = broker.view();
    let mut coordinators = keys.into_iter().zip(verdicts).map(|(key, verdict)| {
        let topic = verdict.map_err(denied).and_then(|()| topic.clone());
        let (node_id, host, port, error_code, message) =
            match topic.and_then(|topic| locate(&view, topic, &key, &call.peer.listener)) {
                Ok((node_id, host, port)) => (node_id, host, port.into(), ErrorCode::NONE, String::new()),
                Err(refusal) => (NodeId::NONE, String::new(), -1, refusal.code, refusal.message),
            };
        FindCoordinatorCoordinator { key, node_id, host, port, error_code, error_message: Some(message) }
    });
    if call.version >= BATCHED {
        return FindCoordinatorResponse { coordinators: coordinators.collect(), ..Default::default() };
    }
    let FindCoordinatorCoordinator { node_id, host, port, error_code, error_message, .. } =
        coordinators.next().expect("these versions have one key");
    FindCoordinatorResponse { node_id, host, port, error_code, error_message, ..Default::default() }
}

/// The topic that holds this type of key. The first request creates it, and waits so that it need not be repeated.
async fn topic_of(broker: &Broker, key_type: i8) -> Result<&'static str, Refusal> {
    let refuse = |message: &str| Err(Refusal::new(ErrorCode::INVALID_REQUEST, message));
    let topic = match key_type {
        GROUP => OFFSETS_TOPIC,
        TRANSACTION => TRANSACTIONS_TOPIC,
        2 => return refuse("Klamm has no share groups"),
        _ => return refuse(&format!("{key_type} is not a type of coordinator")),
    };
    match auto_create::ensure_topic(broker, topic).await {
        Ok(()) => Ok(topic),
        Err(refusal) => Err(unavailable(format!("{topic} does not exist yet: {}", refusal.message))),
    }
}

fn locate(view: &View, topic: &str, key: &str, listener: &str) -> Result<(NodeId, String, u16), Refusal> {
    let partition = view.image.topic(topic).and_then(|topic| topic.partition(partition_for(key, topic)?));
    let leader =
        partition.and_then(|partition| view.image.broker(partition.leader?)).filter(|leader| !leader.fenced);
    let leader =
        leader.ok_or_else(|| unavailable(format!("the key's partition of {topic} has no leader")))?;
    match leader.endpoint(listener) {
        Some(endpoint) => Ok((leader.id, endpoint.host.clone(), endpoint.port)),
        None => Err(unavailable(format!("broker {} has no listener named {listener}", leader.id))),
    }
}

fn unavailable(message: String) -> Refusal {
    Refusal::new(ErrorCode::COORDINATOR_NOT_AVAILABLE, message)
}
