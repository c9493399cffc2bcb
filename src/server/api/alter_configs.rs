//! AlterConfigs and IncrementalAlterConfigs (KIP-133, KIP-226, KIP-339, KIP-412, KIP-919).
//!
//! The node that is asked sets its own log levels, vets what concerns its own settings, and encrypts passwords. The
//! rest is the controller's to decide.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use klamm_config::{Change, Edit, NodeConfig, ResourceKind, SecretsConfig};
use klamm_controller::Alteration;
use klamm_metadata::Image;
use klamm_protocol::messages::*;
use klamm_protocol::{ErrorCode, NodeId, Refusal};
use klamm_runtime::time;

use super::describe_configs::resource_of;
use super::envelope::{Enclosed, Opened};
use super::forward::{deadline_after, forward, wait_to_see};
use super::rights::{Operation, Resource, denied};
use super::{Call, ControllerApis};
use crate::broker::{Broker, View};
use crate::settings::{Settings, loggers};

/// For a change of this broker's own settings, once it has seen it. The reply goes out all the same.
const MAX_WAIT_TO_CARRY_OUT: Duration = Duration::from_secs(2);

type Results = Vec<AlterConfigsResourceResponse>;

pub(super) async fn incremental(
    broker: Arc<Broker>,
    call: Call,
    request: IncrementalAlterConfigsRequest,
) -> IncrementalAlterConfigsResponse {
    let responses = on_broker(&broker, &call, request.into()).await;
    IncrementalAlterConfigsResponse { responses, ..Default::default() }
}

pub(super) async fn whole(
    broker: Arc<Broker>,
    call: Call,
    request: AlterConfigsRequest,
) -> AlterConfigsResponse {
    AlterConfigsResponse { responses: on_broker(&broker, &call, request.into()).await, ..Default::default() }
}

pub(super) async fn incremental_on_controller(
    node: Arc<ControllerApis>,
    call: Call,
    request: IncrementalAlterConfigsRequest,
) -> IncrementalAlterConfigsResponse {
    IncrementalAlterConfigsResponse {
        responses: on_controller(&node, &call, request.into()).await,
        ..Default::default()
    }
}

pub(super) async fn whole_on_controller(
    node: Arc<ControllerApis>,
    call: Call,
    request: AlterConfigsRequest,
) -> AlterConfigsResponse {
    AlterConfigsResponse {
        responses: on_controller(&node, &call, request.into()).await,
        ..Default::default()
    }
}

pub(super) fn open_incremental(node: Arc<ControllerApis>, enclosed: Enclosed) -> Opened {
    enclosed.answer(|call, request: IncrementalAlterConfigsRequest| async move {
        let responses = decide(&node, &call, &request.into()).await.map_err(|why| why.code)?;
        Ok(IncrementalAlterConfigsResponse { responses, ..Default::default() })
    })
}

pub(super) fn open_whole(node: Arc<ControllerApis>, enclosed: Enclosed) -> Opened {
    enclosed.answer(|call, request: AlterConfigsRequest| async move {
        let responses = decide(&node, &call, &request.into()).await.map_err(|why| why.code)?;
        Ok(AlterConfigsResponse { responses, ..Default::default() })
    })
}

/// For a change that a node has vetted and encrypted already. It fails if this is not the active controller.
async fn decide(node: &ControllerApis, call: &Call, asked: &Alteration) -> Result<Results, Refusal> {
    if let Err(refusal) = asked.changes() {
        return Ok(asked.refuse(&refusal));
    }
    let denials = Vec::from_iter(asked.resources.iter().map(|it| authorise(call, it).err().map(Err)));
    let permitted = asked.resources.iter().zip(&denials).filter(|(_, denial)| denial.is_none());
    let rest = Alteration { resources: permitted.map(|(resource, _)| resource.clone()).collect(), ..*asked };
    let decided =
        node.controller.decide(move |controller, turn| controller.alter_configs(&rest, turn)).await?;
    Ok(join(asked, denials, Ok(decided)))
}

/// A broker leaves topics and groups to the controller. What concerns a node, it would act on itself.
fn authorise(call: &Call, asked: &IncrementalAlterConfigsResource) -> Result<(), Refusal> {
    match resource_of(asked.resource_type, &asked.resource_name) {
        Resource::Topic(_) | Resource::Group(_) if !call.is_on_controller => Ok(()),
        // As in Kafka.
        resource if call.is_on_controller && asked.resource_type == ResourceKind::Logger as i8 => {
            call.rights.need(Operation::ClusterAction, resource).map_err(denied)
        }
        resource => call.rights.need(Operation::AlterConfigs, resource).map_err(denied),
    }
}

/// It answers once this broker runs with the change: its logs, pools, limits and listeners.
async fn on_broker(broker: &Broker, call: &Call, asked: Alteration) -> Results {
    let (local, rest) = match sift(&broker.settings, call, &asked, |_, _| false).await {
        Ok(sifted) => sifted,
        Err(refusal) => return asked.refuse(&refusal),
    };
    if rest.resources.is_empty() {
        return join(&asked, local, Ok(Vec::new()));
    }
    let before = broker.view();
    let (deadline, sent) = (deadline_after(0), Alteration { resources: rest.resources.clone(), ..rest });
    let decided = if sent.replaces {
        let request = AlterConfigsRequest::from(sent);
        forward(broker, call, &request, call.version, deadline).await.map(|it| it.responses)
    } else {
        let request = IncrementalAlterConfigsRequest::from(sent);
        forward(broker, call, &request, call.version, deadline).await.map(|it| it.responses)
    };
    let results = join(&asked, local, decided);
    if !asked.validate_only {
        await_effect(broker, call, &before, &rest, &results).await;
    }
    results
}

/// Waits until this broker runs with those of the `forwarded` changes that were made.
async fn await_effect(
    broker: &Broker,
    call: &Call,
    before: &View,
    forwarded: &Alteration,
    results: &Results,
) {
    let outcomes = by_resource(results);
    let mut made = Vec::from_iter(forwarded.changes().into_iter().flatten().flatten());
    made.retain(|change| {
        outcomes.get(&(change.kind as i8, change.name)).is_some_and(|it| it.error_code.is_ok())
    });
    let shows = |image: &Image, change: &Change<'_>| {
        let stored = image.config(change.kind as i8, change.name);
        // A value that is set again gets a record too, at which its providers are asked again.
        let sets =
            change.kind == ResourceKind::Broker && change.edits.values().any(|it| matches!(it, Edit::Set(_)));
        let edition = |image: &Image| image.broker_config_edition(change.node());
        change.applied_to(stored).is_ok_and(|after| after == *stored)
            && !(sets && edition(image) == edition(&before.image))
    };
    wait_to_see(broker, deadline_after(0), |image| made.iter().all(|change| shows(image, change))).await;
    let bind = |config: &NodeConfig| {
        let mut listeners = config.listeners.broker.iter();
        listeners.find(|it| *it.name == *call.peer.listener).map(|it| it.bind.clone())
    };
    // If the change closes this very connection, the reply has to be ahead of that.
    if made.iter().any(|change| change.kind == ResourceKind::Broker)
        && bind(&before.config) == bind(&broker.settings.current())
    {
        let deadline = time::instant() + MAX_WAIT_TO_CARRY_OUT;
        let _ = time::timeout_at(deadline, broker.settings.carried_out()).await;
        let advertised = broker.views.wait_for(|view| broker.lifecycle.is_advertised_in(&view.image));
        let _ = time::timeout_at(deadline, advertised).await;
    }
}

/// A controller takes changes for any node, but cannot encrypt for a broker, whose secret may be another.
async fn on_controller(node: &ControllerApis, call: &Call, asked: Alteration) -> Results {
    // A node that stores its own passwords again has its id for a client id.
    let is_own = |it: &IncrementalAlterConfigsResource| {
        it.resource_type == ResourceKind::Broker as i8
            && !call.client_id.is_empty()
            && it.resource_name == call.client_id
    };
    if matches!(&asked.resources[..], [only] if is_own(only)) {
        return decide(node, call, &asked).await.unwrap_or_else(|refusal| asked.refuse(&refusal));
    }
    let (image, encrypts) = (node.images.get(), node.settings.file().secrets.encrypt);
    let takes_for = |id, change: &Change<'_>| {
        let mut set = change.edits.iter().filter(|(_, edit)| matches!(edit, Edit::Set(_)));
        !(encrypts && image.broker(id).is_some() && set.any(|(key, _)| SecretsConfig::is_password(key)))
    };
    match sift(&node.settings, call, &asked, takes_for).await {
        Ok((local, rest)) if rest.resources.is_empty() => join(&asked, local, Ok(Vec::new())),
        Ok((local, rest)) => {
            let decided =
                node.controller.decide(move |controller, turn| controller.alter_configs(&rest, turn));
            join(&asked, local, decided.await)
        }
        Err(refusal) => asked.refuse(&refusal),
    }
}

/// Gives the outcome for each resource that this node settles, and the request for the others. `takes_for` says
/// whether this node takes a change that is meant for another.
async fn sift(
    settings: &Settings,
    call: &Call,
    asked: &Alteration,
    takes_for: impl Fn(NodeId, &Change<'_>) -> bool,
) -> Result<(Vec<Option<Result<(), Refusal>>>, Alteration), Refusal> {
    let (mut local, mut resources, own) = (Vec::new(), Vec::new(), settings.file().node_id);
    for (resource, change) in asked.resources.iter().zip(asked.changes()?) {
        let onward = async {
            authorise(call, resource)?;
            let change = change?;
            match (change.kind, change.node().filter(|&id| id != own)) {
                (ResourceKind::Logger, None) => {
                    return loggers::alter(&change, asked.validate_only).map(|()| None);
                }
                (ResourceKind::Broker, None) => settings.vet(&change).await?,
                (ResourceKind::Broker, Some(id)) if takes_for(id, &change) => {}
                (_, Some(id)) => {
                    let message = format!("This is node {own}; send this change to node {id} itself.");
                    return Err(Refusal::new(ErrorCode::INVALID_REQUEST, message));
                }
                (_, None) => {}
            }
            settings.seal(resource).map(Some)
        };
        local.push(match onward.await {
            Ok(Some(resource)) => {
                resources.push(resource);
                None
            }
            outcome => Some(outcome.map(drop)),
        });
    }
    Ok((local, Alteration { resources, ..*asked }))
}

/// The results in the order of the request, which a controller of Kafka's does not keep.
fn join(
    asked: &Alteration,
    local: Vec<Option<Result<(), Refusal>>>,
    decided: Result<Results, Refusal>,
) -> Results {
    let decided = decided.as_deref().map(by_resource);
    let outcomes = asked.resources.iter().zip(local).map(|(resource, local)| {
        local.unwrap_or_else(|| {
            let decided = decided.as_ref().map_err(|&refusal| refusal.clone())?;
            match decided.get(&(resource.resource_type, resource.resource_name.as_str())) {
                Some(result) if result.error_code.is_ok() => Ok(()),
                Some(result) => {
                    Err(Refusal::new(result.error_code, result.error_message.clone().unwrap_or_default()))
                }
                None => Err(Refusal::new(
                    ErrorCode::UNKNOWN_SERVER_ERROR,
                    "The controller left this resource out.",
                )),
            }
        })
    });
    asked.answer(outcomes.collect())
}

fn by_resource(
    results: &[AlterConfigsResourceResponse],
) -> BTreeMap<(i8, &str), &AlterConfigsResourceResponse> {
    results.iter().map(|result| ((result.resource_type, result.resource_name.as_str()), result)).collect()
}
