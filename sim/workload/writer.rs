//! A steady writer: one record with acks=all, ten times a second, to each partition of a topic.
//!
//! It learns of each new leader the moment that the election is committed, and abandons a write to the old one.
//! So a gap between its acknowledgements is the cluster's doing, and no real client sees a shorter one.

use std::rc::Rc;
use std::time::Duration;

use klamm_protocol::TopicPartition;
use klamm_runtime::task::Task;
use klamm_runtime::{select, sim, time};

use super::{Role, play, producer};
use crate::client::{Attempt, Client, Route, Setback};
use crate::timeline::{self, What};

const INTERVAL: Duration = Duration::from_millis(100);
const ACKS_ALL: i16 = -1;
const PADDING: usize = 20;

struct Writer(TopicPartition);

/// One for each partition, so that a stall of one holds up no other.
pub fn start(Client { simulation, name, .. }: &Client, topic: &str, until: Option<Duration>) -> Task<()> {
    let spec = simulation.plan.topics.iter().find(|spec| spec.name == topic).expect("the plan has its topic");
    let start_one =
        |index| play(Client::new(simulation, name), until, Writer(TopicPartition::new(topic, index)));
    let writers: Vec<_> = (0..spec.partitions).map(start_one).collect();
    sim::spawn_local(async move {
        for writer in writers {
            writer.await;
        }
    })
}

impl Role for Writer {
    async fn round(&mut self, client: &mut Client) -> Attempt {
        client.is_steady = true;
        loop {
            let next = time::instant() + INTERVAL;
            client.hear_first();
            let route = client.routes.iter().find(|route| route.log.partition == self.0).cloned();
            match route {
                Some(route) if route.leader.is_some() => match write_while_it_leads(client, &route).await {
                    Err(Setback::Retry) => client.disconnect(),
                    outcome => outcome?,
                },
                _ => {}
            }
            time::sleep_until(next).await;
        }
    }
}

async fn write_while_it_leads(client: &mut Client, route: &Route) -> Attempt {
    let simulation = Rc::clone(&client.simulation);
    let still_leads = || {
        let oversight = simulation.oversight.borrow();
        oversight.partitions().any(|(_, it)| it.name == route.log.partition && it.leader == route.leader)
    };
    let deposed = async {
        while still_leads() {
            time::sleep(INTERVAL / 2).await;
        }
    };
    let mut is_waiting = false;
    let outcome = select! {
        outcome = write(client, route, &mut is_waiting) => outcome,
        () = deposed => Err(Setback::Retry),
    };
    if is_waiting {
        timeline::about(client.node(), &route.log.partition, || What::Abandoned {
            client: client.name.clone(),
        });
    }
    outcome
}

async fn write(client: &mut Client, Route { log, leader, .. }: &Route, is_waiting: &mut bool) -> Attempt {
    client.connect_to(leader.ok_or(Setback::Retry)?).await?;
    let batch = client.simulation.ghost().compose(&log.partition, None, &[(time::wall_ms(), PADDING)]);
    let records = producer::encode(client, &batch);
    let request = producer::request(client, ACKS_ALL, vec![(log, records)]);
    client.simulation.ghost().attempted(batch.id);
    *is_waiting = true;
    let (response, asked) = client.call(&request).await?;
    *is_waiting = false;
    producer::judge(client, &batch, ACKS_ALL, &response.responses[0].partition_responses[0], asked)
}
