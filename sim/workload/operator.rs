//! The steps of a plan that are requests: voter changes, feature levels, settings and unregistering a broker.
//!
//! Each may be refused for a good reason, or given up on. `oversight` and `configs` judge what comes of it.

use std::rc::Rc;

use klamm_metadata::KRAFT_VERSION;
use klamm_protocol::codec::Request;
use klamm_protocol::messages::{
    AddRaftVoterListener, AddRaftVoterRequest, FeatureUpdateKey, RemoveRaftVoterRequest,
    UnregisterBrokerRequest, UpdateFeaturesRequest, UpdateFeaturesResponse,
};
use klamm_protocol::{ErrorCode as E, NodeId, Offset};

use super::CONTROLLER_ERRORS;
use super::orders::{alter, order};
use crate::client::{Attempt, Client, Setback};
use crate::cluster::{CLUSTER_ID, Node};
use crate::configs::{self, Resource, Wish};
use crate::ghost::{Verdict, require};
use crate::plan::{Action, CONTROLLER_PORT};
use crate::simulation::Simulation;
use crate::timeline::Outcome;
use crate::trace;

const ATTEMPTS: usize = 3;
const TIMEOUT_MS: i32 = 2_000;
const UPGRADE: i8 = 1;
const SAFE_DOWNGRADE: i8 = 2;
/// The quorum is static or busy with another change, or has no leader.
const QUORUM_ERRORS: [E; 4] =
    [E::UNSUPPORTED_VERSION, E::NOT_LEADER_OR_FOLLOWER, CONTROLLER_ERRORS[0], CONTROLLER_ERRORS[1]];

/// X1 for the answer to a step's request.
pub fn outcome_of<R: Request>(client: &mut Client, code: E, possible: &[E]) -> Attempt<Outcome> {
    client.expect::<R>(code, possible).map(|()| Outcome::answered(code))
}

pub async fn administer(simulation: &Rc<Simulation>, node: &Node, action: &Action) -> Verdict<Outcome> {
    let mut client =
        Client::new(simulation, &format!("operator-{}", klamm_runtime::sim::elapsed().as_millis()));
    for _ in 0..ATTEMPTS {
        match ask(&mut client, node, action).await {
            Ok(outcome) => return Ok(outcome),
            Err(Setback::Retry) => client.start_over(),
            Err(Setback::Violation(violation)) => return Err(violation),
        }
    }
    Ok(Outcome::Unanswered)
}

async fn ask(client: &mut Client, node: &Node, action: &Action) -> Attempt<Outcome> {
    if let Action::Alter(alteration) = action {
        return alter(client, node, alteration).await;
    } else if let Action::Move { partition, how, nth } = action {
        return super::mover::shift(client, node, partition, *how, *nth).await;
    }
    client.connect_to_any().await?;
    let since = client.simulation.oversight.borrow().metadata_end();
    let (voter_id, cluster_id) = (node.id(), Some(CLUSTER_ID.to_owned()));
    match (action, node.lost_directory.get().or(node.directory_id()).filter(|_| node.spec.is_controller)) {
        (Action::Unregister, _) if node.spec.is_broker => {
            node.may_be_expelled.set(true);
            let wish = Wish::edit(Resource::Registry, &node.id().to_string(), None);
            let request = UnregisterBrokerRequest { broker_id: node.id() };
            let code = order(client, Some(wish), &request, |it| it.error_code).await?.0.error_code;
            let errors = [E::BROKER_ID_NOT_REGISTERED, CONTROLLER_ERRORS[0], CONTROLLER_ERRORS[1]];
            trace::count_fault("brokers unregistered", usize::from(code.is_ok()));
            outcome_of::<UnregisterBrokerRequest>(client, code, &errors)
        }
        (Action::AddVoter, Some(voter_directory_id)) => {
            let listeners = vec![AddRaftVoterListener {
                name: "CONTROLLER".into(),
                host: node.spec.host(),
                port: CONTROLLER_PORT,
            }];
            let request = AddRaftVoterRequest {
                cluster_id,
                timeout_ms: TIMEOUT_MS,
                voter_id,
                voter_directory_id,
                listeners,
                ack_when_committed: true,
            };
            let code = client.call(&request).await?.0.error_code;
            check_voter(client, code, (voter_id, true), since)?;
            trace::count_work("voters added", usize::from(code.is_ok()));
            outcome_of::<AddRaftVoterRequest>(
                client,
                code,
                &[&QUORUM_ERRORS[..], &[E::DUPLICATE_VOTER]].concat(),
            )
        }
        (Action::RemoveVoter, Some(voter_directory_id)) => {
            let request = RemoveRaftVoterRequest { cluster_id, voter_id, voter_directory_id };
            let code = client.call(&request).await?.0.error_code;
            check_voter(client, code, (voter_id, false), since)?;
            trace::count_work("voters removed", usize::from(code.is_ok()));
            // The last voter cannot be removed.
            let errors = [&QUORUM_ERRORS[..], &[E::VOTER_NOT_FOUND, E::INVALID_REQUEST]].concat();
            outcome_of::<RemoveRaftVoterRequest>(client, code, &errors)
        }
        (Action::SetFeature { name, level }, _) => set_feature(client, name, *level).await,
        _ => Ok(Outcome::Idle("the node lacks the role for it")),
    }
}

/// M5: if the change is acknowledged, the voters have been as it asks at some time `since` it was sent.
fn check_voter(client: &Client, code: E, (id, votes): (NodeId, bool), since: Offset) -> Verdict {
    let oversight = client.simulation.oversight.borrow();
    let has_place =
        code.is_error() || oversight.voters_since(since).any(|voters| voters.contains(&id) == votes);
    require!(
        "M5",
        has_place,
        "a change of voter {id} is acknowledged, but the voters stay {:?}",
        oversight.voters()
    );
    Ok(())
}

async fn set_feature(client: &mut Client, name: &str, level: i16) -> Attempt<Outcome> {
    let simulation = Rc::clone(&client.simulation);
    let present = || simulation.oversight.borrow().image().features().level(name);
    let is_downgrade = level < present();
    let update = FeatureUpdateKey {
        feature: name.to_owned(),
        max_version_level: level,
        allow_downgrade: is_downgrade,
        upgrade_type: if is_downgrade { SAFE_DOWNGRADE } else { UPGRADE },
    };
    let request =
        UpdateFeaturesRequest { timeout_ms: TIMEOUT_MS, feature_updates: vec![update], validate_only: false };
    let code_of = |response: &UpdateFeaturesResponse| {
        let own = response.results.first().map(|it| it.error_code);
        own.filter(|it| it.is_error()).unwrap_or(response.error_code)
    };
    // The quorum keeps this one in records of its own, and it never falls.
    let wish = (name != KRAFT_VERSION).then(|| Wish::edit(Resource::Features, name, configs::level(level)));
    let code = code_of(&order(client, wish, &request, code_of).await?.0);
    if code.is_ok() {
        trace::count_work("feature levels set", 1);
        let is_lost = name == KRAFT_VERSION && present() < level;
        require!("M5", !is_lost, "{name} is acknowledged at {level}, but is {}", present());
    }
    outcome_of::<UpdateFeaturesRequest>(
        client,
        code,
        &[E::INVALID_UPDATE_VERSION, CONTROLLER_ERRORS[0], CONTROLLER_ERRORS[1]],
    )
}
