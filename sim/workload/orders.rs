//! Administrators' requests, each told to the checker that matches it with the committed metadata.

use klamm_protocol::ErrorCode as E;
use klamm_protocol::codec::Request;
use klamm_protocol::messages::{
    AlterClientQuotasEntry, AlterClientQuotasRequest, AlterConfigsRequest, AlterConfigsResource,
    AlterableConfig, IncrementalAlterConfigsRequest, IncrementalAlterConfigsResource,
    IncrementalAlterableConfig, QuotaEntityPart, QuotaOp,
};

use super::CONTROLLER_ERRORS;
use crate::client::{Attempt, Client, Setback};
use crate::cluster::Node;
use crate::configs::keys::MIN_ISR;
use crate::configs::{Answer, Deed, Edit, Entity, Resource, Wish};
use crate::ghost::{Moment, require};
use crate::plan::{Alteration, Scope};
use crate::timeline::Outcome;
use crate::trace;

const REFUSALS: [E; 2] = [E::INVALID_CONFIG, E::INVALID_REQUEST];

/// Makes a call that asks for `wish`. With `None`, it must not change anything.
pub async fn order<R: Request>(
    client: &mut Client,
    wish: Option<Wish>,
    request: &R,
    code: impl Fn(&R::Response) -> E,
) -> Attempt<(R::Response, Moment)> {
    let simulation = client.simulation.clone();
    let order = wish.map(|wish| simulation.configs.borrow_mut().orders.sent(&client.name, wish));
    let (response, asked) = client.call(request).await?;
    let answer = match code(&response) {
        E::NONE => Answer::Granted,
        code if CONTROLLER_ERRORS.contains(&code) => Answer::Unsure,
        _ => Answer::Refused,
    };
    order.map_or(Ok(()), |order| simulation.configs.borrow_mut().orders.answered(order, answer))?;
    Ok((response, asked))
}

/// Sends a step's change through `node`, or through any broker if that is none.
pub async fn alter(client: &mut Client, node: &Node, alteration: &Alteration) -> Attempt<Outcome> {
    match (node.spec.is_broker, &alteration.scope) {
        (true, _) => client.connect_to(node.id()).await?,
        (false, Scope::Broker) => return Ok(Outcome::Idle("the node is no broker")),
        (false, _) => client.connect_to_any().await?,
    }
    let wish = alteration.wish(&client.simulation.plan.cluster, &node.spec);
    let code = send(client, &wish, alteration).await?;
    if CONTROLLER_ERRORS.contains(&code) {
        return Err(Setback::Retry);
    }
    let is_missing = code == E::UNKNOWN_TOPIC_OR_PARTITION && matches!(wish.resource, Resource::Topic(_));
    // The controller takes no overrides for a broker that it does not know.
    let is_expelled = code == E::BROKER_ID_NOT_REGISTERED
        && wish.resource == Resource::Broker(node.id())
        && node.may_be_expelled.get();
    let is_right = match alteration.is_invalid {
        true => REFUSALS.contains(&code),
        false => code.is_ok() || REFUSALS.contains(&code) && may_clash_with_elr(&wish),
    };
    let kind = if alteration.is_invalid { "invalid" } else { "valid" };
    require!(
        "K3",
        is_right || is_missing || is_expelled,
        "the {kind} change {:?} of {} gets {code}",
        wish.deed,
        wish.resource
    );
    trace::count_work(
        match code {
            E::NONE if alteration.validates_only => "changes of settings validated",
            E::NONE => "changes of settings and quotas acknowledged",
            _ => "changes of settings and quotas refused",
        },
        1,
    );
    Ok(Outcome::answered(code))
}

/// While the ELR is on, the cluster has to keep its minimum ISR, and no broker may have its own.
fn may_clash_with_elr(Wish { resource, deed }: &Wish) -> bool {
    let (sets, deletes) = match deed {
        Deed::Replace(values) => (values.contains_key(MIN_ISR), !values.contains_key(MIN_ISR)),
        Deed::Edit(edits) => {
            let edit = edits.iter().find(|(key, _)| key == MIN_ISR).map(|(_, edit)| edit);
            (edit.is_some(), edit == Some(&Edit::Delete))
        }
        _ => (false, false),
    };
    matches!(resource, Resource::Broker(_)) && sets || *resource == Resource::Cluster && deletes
}

async fn send(client: &mut Client, wish: &Wish, alteration: &Alteration) -> Attempt<E> {
    let (meant, validate_only) = (alteration.is_meant().then(|| wish.clone()), alteration.validates_only);
    Ok(match (&wish.resource, &wish.deed) {
        (Resource::Quota(entity), Deed::Edit(edits)) => {
            let request =
                AlterClientQuotasRequest { entries: vec![quota_entry(entity, edits)], validate_only };
            order(client, meant, &request, |it| it.entries[0].error_code).await?.0.entries[0].error_code
        }
        (resource, Deed::Edit(edits)) => {
            let ((resource_type, resource_name), configs) =
                (resource.on_the_wire(), edits.iter().map(operation));
            let resource =
                IncrementalAlterConfigsResource { resource_type, resource_name, configs: configs.collect() };
            let request = IncrementalAlterConfigsRequest { resources: vec![resource], validate_only };
            order(client, meant, &request, |it| it.responses[0].error_code).await?.0.responses[0].error_code
        }
        (resource, Deed::Replace(values)) => {
            let configs =
                values.clone().into_iter().map(|(name, value)| AlterableConfig { name, value: Some(value) });
            let (resource_type, resource_name) = resource.on_the_wire();
            let resource = AlterConfigsResource { resource_type, resource_name, configs: configs.collect() };
            let request = AlterConfigsRequest { resources: vec![resource], validate_only };
            order(client, meant, &request, |it| it.responses[0].error_code).await?.0.responses[0].error_code
        }
        (_, deed) => unreachable!("no step asks for {deed:?}"),
    })
}

fn operation((name, edit): &(String, Edit)) -> IncrementalAlterableConfig {
    let (config_operation, value) = match edit.clone() {
        Edit::Set(value) => (0, Some(value)),
        Edit::Delete => (1, None),
        Edit::Append(items) => (2, Some(items)),
        Edit::Subtract(items) => (3, Some(items)),
    };
    IncrementalAlterableConfig { name: name.clone(), config_operation, value }
}

fn quota_entry(entity: &Entity, edits: &[(String, Edit)]) -> AlterClientQuotasEntry {
    let parts =
        entity.iter().cloned().map(|(entity_type, entity_name)| QuotaEntityPart { entity_type, entity_name });
    let ops = edits.iter().map(|(key, edit)| match edit {
        Edit::Set(rate) => {
            QuotaOp { key: key.clone(), value: rate.parse().unwrap_or(f64::NAN), remove: false }
        }
        _ => QuotaOp { key: key.clone(), value: 0.0, remove: true },
    });
    AlterClientQuotasEntry { entity: parts.collect(), ops: ops.collect() }
}
