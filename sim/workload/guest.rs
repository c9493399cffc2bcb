//! Logs in with SCRAM and asks for things that change nothing, to see what it is let do. `access` judges the answers.

use std::time::Duration;

use klamm_metadata::acl::{Operation, ResourceType};
use klamm_protocol::messages::*;
use klamm_protocol::{ErrorCode, NodeId};
use klamm_runtime::time::{self, Instant};
use klamm_security::sasl::Credentials;
use klamm_security::scram::Scram;

use super::{CONTROLLER_ERRORS, Role};
use crate::access::{Decider, Deed, NAMES, PASSWORDS, has_password};
use crate::client::{Attempt, Client, Setback};
use crate::ghost::require;
use crate::plan::CONTROLLER_PORT;
use crate::plan::security::{GUESTS, PASSWORD};
use crate::trace;

const TOPIC_SETTINGS: i8 = 2;
/// Renews a session well before its end.
const MARGIN: Duration = Duration::from_millis(700);

#[derive(Default)]
pub struct Guest {
    session: Option<Session>,
}

#[derive(Clone, Copy)]
struct Session {
    user: &'static str,
    /// The node's count began before this one did.
    ends: Instant,
    is_renewed: bool,
}

impl Role for Guest {
    async fn round(&mut self, client: &mut Client) -> Attempt {
        if client.misbehaves(20) {
            return visit_controller(client).await;
        }
        let session = match self.session.filter(|_| client.is_connected()) {
            Some(session) if !session.is_renewed || time::instant() + MARGIN < session.ends => session,
            Some(session) => log_in(client, session.user).await?,
            None => {
                client.disconnect();
                client.connect_to_any().await?;
                let user = client.rng.pick(&GUESTS);
                log_in(client, user).await?
            }
        };
        self.session = Some(session);
        let (sent, node) = (time::instant(), client.node());
        try_something(client, session.user).await?;
        require!(
            "A3",
            sent < session.ends,
            "node {node} serves {} after the end of its session",
            session.user
        );
        client.pause(100).await;
        Ok(())
    }
}

async fn log_in(client: &mut Client, user: &'static str) -> Attempt<Session> {
    let (simulation, mut password) = (client.simulation.clone(), client.rng.pick(&PASSWORDS));
    if !client.rng.one_in(4) {
        let is_current = |it: &&str| has_password(simulation.oversight.borrow().image(), user, it);
        password = PASSWORDS.into_iter().find(is_current).unwrap_or(password);
    }
    let credentials = Credentials::Scram {
        scram: Scram::Sha256,
        user: user.into(),
        password: password.into(),
        is_token: false,
    };
    client.keep_version_in::<SaslAuthenticateRequest>(1..=2);
    let window = simulation.access.borrow().open([Decider::Broker(client.node())]);
    let length = client.log_in(&credentials).await?;
    simulation.check_login(&window, user, password, length.is_some())?;
    trace::count_work("guests' logins judged", 1);
    let Some(length) = length else {
        client.pause(500).await;
        return Err(Setback::Retry);
    };
    Ok(Session { user, ends: time::instant() + length, is_renewed: client.rng.one_in(2) })
}

/// Its listener may be open before it has any ACLs.
async fn visit_controller(guest: &mut Client) -> Attempt {
    let simulation = guest.simulation.clone();
    let controllers = simulation.plan.cluster.nodes.iter().filter(|node| node.is_controller);
    let (id, user) = (guest.rng.pick(&Vec::from_iter(controllers.map(|it| it.id))), guest.rng.pick(&GUESTS));
    let mut client = Client::new(&simulation, &format!("{}-{}", guest.name, guest.rng.u64()));
    (client.port, client.is_guest) = (CONTROLLER_PORT, true);
    client.connect_to(id).await?;
    let length = client.log_in(&Credentials::Plain { user: user.into(), password: PASSWORD.into() }).await?;
    require!("A2", length.is_some(), "controller {id} refuses a password that is in its file");
    let (name, window) = (guest.rng.pick(&NAMES), simulation.access.borrow().open([Decider::Controller(id)]));
    let code = describe_settings(&mut client, name).await?;
    let deed = Deed { user, operation: Operation::DescribeConfigs, kind: ResourceType::Topic, name };
    Ok(simulation.check_decision(&window, deed, code != ErrorCode::TOPIC_AUTHORIZATION_FAILED)?)
}

async fn try_something(client: &mut Client, user: &'static str) -> Attempt {
    use Operation::*;
    use ResourceType::{Group, Topic};

    let (simulation, name) = (client.simulation.clone(), client.rng.pick(&NAMES));
    let rights = [(Read, Topic), (Describe, Topic), (DescribeConfigs, Topic), (Alter, Topic), (Read, Group)];
    let (operation, kind) = client.rng.pick(&rights);
    let controllers = simulation.plan.cluster.nodes.iter().filter(|node| node.is_controller);
    let window = match operation {
        Alter => simulation.access.borrow().open(controllers.map(|node| Decider::Controller(node.id))),
        _ => simulation.access.borrow().open([Decider::Broker(client.node())]),
    };
    let code = match (operation, kind) {
        (Read, Group) => {
            let request =
                HeartbeatRequest { group_id: name.into(), member_id: "none".into(), ..Default::default() };
            client.call(&request).await?.0.error_code
        }
        (Read, _) => {
            let topics = vec![DescribeProducersTopic { name: name.into(), partition_indexes: vec![0] }];
            client.call(&DescribeProducersRequest { topics }).await?.0.topics[0].partitions[0].error_code
        }
        (Describe, _) => {
            let topics = vec![ListOffsetsTopic { name: name.into(), partitions: vec![Default::default()] }];
            let request = ListOffsetsRequest { replica_id: NodeId::NONE, topics, ..Default::default() };
            client.call(&request).await?.0.topics[0].partitions[0].error_code
        }
        (DescribeConfigs, _) => describe_settings(client, name).await?,
        _ => {
            let topics = vec![CreatePartitionsTopic { name: name.into(), count: 1, assignments: None }];
            let request = CreatePartitionsRequest { topics, timeout_ms: 1_000, validate_only: true };
            match client.call(&request).await?.0.results[0].error_code {
                code if CONTROLLER_ERRORS.contains(&code) => return Ok(()),
                code => code,
            }
        }
    };
    let is_denied =
        [ErrorCode::TOPIC_AUTHORIZATION_FAILED, ErrorCode::GROUP_AUTHORIZATION_FAILED].contains(&code);
    trace::count_work(if is_denied { "guests' requests denied" } else { "guests' requests permitted" }, 1);
    Ok(simulation.check_decision(&window, Deed { user, operation, kind, name }, !is_denied)?)
}

async fn describe_settings(client: &mut Client, name: &str) -> Attempt<ErrorCode> {
    let configuration_keys = Some(vec!["retention.ms".into()]);
    let resource = DescribeConfigsResource {
        resource_type: TOPIC_SETTINGS,
        resource_name: name.into(),
        configuration_keys,
    };
    let request = DescribeConfigsRequest { resources: vec![resource], ..Default::default() };
    Ok(client.call(&request).await?.0.results[0].error_code)
}
