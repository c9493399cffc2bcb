//! The clients of a run. Each has a stream of randomness of its own, named after it.

mod admin;
mod consumer;
mod member;
mod producer;
mod seeker;
mod vandal;

use std::rc::Rc;

use klamm_protocol::ErrorCode;
use klamm_runtime::sim::{self, Rng};
use klamm_runtime::task::Task;

use crate::client::{Attempt, Client, Setback};
use crate::simulation::Simulation;

/// What any request to a partition may be told while leaders change and topics come and go. Such a
/// request has done nothing.
const NO_SUCH_PARTITION: [ErrorCode; 3] =
    [ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, ErrorCode::UNKNOWN_TOPIC_ID, ErrorCode::LEADER_NOT_AVAILABLE];
const NOT_HERE: [ErrorCode; 4] =
    [NO_SUCH_PARTITION[0], NO_SUCH_PARTITION[1], NO_SUCH_PARTITION[2], ErrorCode::NOT_LEADER_OR_FOLLOWER];

/// Something that a client does over and over.
trait Role: 'static {
    async fn round(&mut self, client: &mut Client) -> Attempt;
}

pub fn start(simulation: &Rc<Simulation>) -> Vec<Task<()>> {
    let rng = &mut Rng::stream(simulation.scenario.seed, "workload");
    let mut clients = vec![
        play(simulation, "admin", admin::Admin),
        play(simulation, "seeker", seeker::Seeker),
        play(simulation, "vandal", vandal::Vandal),
    ];
    for topic in &simulation.scenario.topics {
        for index in 0..rng.range(1..=2) {
            let producer = producer::Producer::draw(rng, topic.name);
            clients.push(play(simulation, &format!("producer-{}-{index}", topic.name), producer));
        }
    }
    for index in 0..rng.range(1..=2) {
        clients.push(play(simulation, &format!("consumer-{index}"), consumer::Consumer::default()));
    }
    for group in member::GROUPS {
        for index in 0..rng.range(1..=3) {
            let name = format!("{group}-{index}");
            simulation.ghost().groups.expect_member(group, &name);
            clients.push(play(simulation, &name, member::Member::draw(rng, group, &name)));
        }
    }
    clients
}

fn play(simulation: &Rc<Simulation>, name: &str, mut role: impl Role) -> Task<()> {
    let mut client = Client::new(simulation, name);
    sim::spawn_local(async move {
        loop {
            match role.round(&mut client).await {
                Ok(()) => client.pause(20).await,
                Err(Setback::Retry) => {
                    client.disconnect();
                    client.pause(200).await;
                }
                Err(Setback::Violation(violation)) => return client.simulation.judge(Err(violation)),
            }
        }
    })
}

/// L8: with nothing else going on, every topic, record and committed offset is there.
pub async fn read_everything(client: &mut Client) -> Attempt {
    client.refresh(false).await?;
    for (log, leader) in client.leaders.clone() {
        client.connect_to(leader).await?;
        consumer::read_to_end(client, &log).await?;
    }
    for group in member::GROUPS {
        member::connect_to_coordinator(client, group).await?;
        member::read_offsets(client, group).await?;
    }
    Ok(())
}
