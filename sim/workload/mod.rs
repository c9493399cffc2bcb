//! The clients of a run.

mod admin;
mod consumer;
mod guest;
mod inspector;
mod member;
mod mover;
mod operator;
mod orders;
mod producer;
mod seeker;
mod subscriber;
mod txn;
mod vandal;
mod warden;
mod writer;

use std::rc::Rc;
use std::time::Duration;

pub use inspector::inspect;
use klamm_protocol::ErrorCode;
use klamm_runtime::task::Task;
use klamm_runtime::{select, sim, time};
pub use operator::administer;
pub use producer::write_once;

use crate::client::{Attempt, Client, Setback};
use crate::ghost::{Moment, Violation, require};
use crate::plan::{ClientKind, ClientSpec};
use crate::simulation::Simulation;

/// What any request to a partition may be told while leaders change and topics come and go. Such a
/// request has done nothing.
const NO_SUCH_PARTITION: [ErrorCode; 3] =
    [ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, ErrorCode::UNKNOWN_TOPIC_ID, ErrorCode::LEADER_NOT_AVAILABLE];
const NOT_HERE: [ErrorCode; 4] =
    [NO_SUCH_PARTITION[0], NO_SUCH_PARTITION[1], NO_SUCH_PARTITION[2], ErrorCode::NOT_LEADER_OR_FOLLOWER];
/// What a request that names a leader epoch may be told as well.
const WRONG_EPOCH: [ErrorCode; 2] = [ErrorCode::FENCED_LEADER_EPOCH, ErrorCode::UNKNOWN_LEADER_EPOCH];
/// A forwarded request can be given up on, and a controller can be stopping.
const CONTROLLER_ERRORS: [ErrorCode; 2] = [ErrorCode::REQUEST_TIMED_OUT, ErrorCode::NOT_CONTROLLER];

/// Something that a client does over and over.
trait Role: 'static {
    async fn round(&mut self, client: &mut Client) -> Attempt;
}

/// Starts the plan's clients, and one that creates its topics whenever they are missing.
pub fn start(simulation: &Rc<Simulation>) -> Vec<Task<()>> {
    let start_one = |ClientSpec { name, kind, until }: &ClientSpec| {
        let (mut client, mut ghost) = (Client::new(simulation, name), simulation.ghost());
        match kind {
            ClientKind::Admin => play(client, *until, admin::Admin),
            ClientKind::Inspector { topic } => {
                play(client, *until, inspector::Inspector { topic: topic.clone() })
            }
            ClientKind::Seeker => play(client, *until, seeker::Seeker),
            ClientKind::Vandal => play(client, *until, vandal::Vandal),
            ClientKind::Warden => play(client, *until, warden::Warden),
            ClientKind::Guest => {
                client.is_guest = true;
                play(client, *until, guest::Guest::default())
            }
            ClientKind::Consumer => play(client, *until, consumer::Consumer::default()),
            ClientKind::Producer { topic } => {
                if until.is_none() && ghost.topics.is_kept(topic) {
                    ghost.expect_writer(name);
                }
                let producer = producer::Producer::draw(&mut client.rng, topic);
                play(client, *until, producer)
            }
            ClientKind::Writer { topic } => {
                if until.is_none() && ghost.topics.is_kept(topic) {
                    ghost.expect_writer(name);
                }
                writer::start(&client, topic, *until)
            }
            ClientKind::Transactor { id } => {
                if until.is_none() {
                    ghost.txns.expect_commits(id);
                }
                let transactor = txn::Transactor::draw(&mut client.rng, id);
                play(client, *until, transactor)
            }
            ClientKind::Subscriber { group } => {
                ghost.subscriptions.enrol(group, until.is_none().then_some(name));
                play(client, *until, subscriber::Subscriber::new(group))
            }
            ClientKind::Steward { group } => {
                let steward = subscriber::Steward::new(group);
                ghost.subscriptions.enrol(group, None);
                ghost.subscriptions.enrol_spare(&steward.spare);
                play(client, *until, steward)
            }
            ClientKind::Copier { group } => {
                ghost.txns.enrol(name, group, until.is_none());
                let copier = txn::Copier::draw(&mut client.rng, group, name);
                play(client, *until, copier)
            }
            ClientKind::Member { group } => {
                if until.is_none() {
                    ghost.groups.expect_member(group, name);
                }
                let member = member::Member::draw(&mut client.rng, group, name);
                play(client, *until, member)
            }
        }
    };
    let founder = play(Client::new(simulation, "founder"), None, admin::Founder);
    simulation.plan.clients.iter().map(start_one).chain([founder]).collect()
}

fn play(mut client: Client, until: Option<Duration>, mut role: impl Role) -> Task<()> {
    let rounds = async move {
        let mut setbacks = 0;
        loop {
            match role.round(&mut client).await {
                Ok(()) => setbacks = 0,
                Err(Setback::Retry) => {
                    client.start_over();
                    setbacks = (setbacks + 1).min(5);
                }
                Err(Setback::Violation(violation)) => return client.simulation.judge(Err(violation)),
            }
            client.pause(20 << setbacks).await;
        }
    };
    sim::spawn_local(async move {
        select! {
            () = time::sleep(until.unwrap_or_default()), if until.is_some() => {}
            () = rounds => {}
        }
    })
}

/// L8: with nothing going on since `quiet`, each broker has every topic, each replica every record, and
/// each coordinator every committed offset.
pub async fn read_everything(client: &mut Client, quiet: Moment) -> Attempt {
    let simulation = Rc::clone(&client.simulation);
    for broker in simulation.plan.cluster.brokers() {
        client.connect_to(broker.id).await?;
        // Any broker may lag for a moment.
        client.refresh_here(quiet).await.map_err(|setback| match setback {
            Setback::Violation(it) if it.invariant == "M5" => Violation::new("L8", it.to_string()).into(),
            other => other,
        })?;
        let shown = std::mem::take(&mut client.routes);
        client.hear_first();
        for route in client.routes.clone() {
            let is_shown = shown
                .iter()
                .any(|it| (&it.log, it.leader, it.epoch) == (&route.log, route.leader, route.epoch));
            require!("L8", is_shown, "broker {} does not learn who leads {}", broker.id, route.log);
            if route.replicas.contains(&broker.id) {
                consumer::read_to_end(client, &route).await?;
            }
        }
    }
    let mut groups: Vec<_> = simulation.plan.clients.iter().map(|spec| &spec.kind).collect();
    groups.dedup();
    for kind in groups {
        if let ClientKind::Member { group } = kind {
            member::connect_to_coordinator(client, group).await?;
            member::read_offsets(client, group).await?;
        } else if let ClientKind::Subscriber { group } = kind {
            subscriber::inspect_group(client, group).await?;
        }
    }
    Ok(())
}
