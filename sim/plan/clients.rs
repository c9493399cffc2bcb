//! The clients of a run. Each draws its habits from a stream of its own, named after it.

use std::time::Duration;

use klamm_runtime::sim::Rng;

use super::{Aim, TopicSpec};

#[derive(Clone, Debug, PartialEq)]
pub struct ClientSpec {
    pub name: String,
    pub kind: ClientKind,
    /// When it falls silent. Otherwise it has to make progress once the faults are over.
    pub until: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ClientKind {
    /// Grows, trims and deletes topics.
    Admin,
    /// Looks offsets up.
    Seeker,
    /// Sends bad batches.
    Vandal,
    /// Changes the guests' passwords and ACLs.
    Warden,
    /// Logs in, and tries what it may do.
    Guest,
    Consumer,
    Producer {
        topic: String,
    },
    /// Reads settings, and tries whether a topic's are in force.
    Inspector {
        topic: String,
    },
    /// Writes to each partition at a steady pace, to measure stalls. No seed draws one.
    Writer {
        topic: String,
    },
    Member {
        group: String,
    },
    /// A member that subscribes to topics, with either protocol.
    Subscriber {
        group: String,
    },
    /// Inspects and deletes a group of subscribers, and its offsets.
    Steward {
        group: String,
    },
    /// Writes to all the topics in transactions.
    Transactor {
        id: String,
    },
    /// Consumes, transforms and produces the first topic. Its name is its transactional id.
    Copier {
        group: String,
    },
}

pub(super) fn draw(rng: &mut Rng, aim: Aim, topics: &[TopicSpec], length: Duration) -> Vec<ClientSpec> {
    let is_storage = aim == Aim::Storage;
    // Replicas must catch up and ISRs refill without any write to help them.
    let until = (!is_storage && rng.one_in(4)).then_some(length);
    let client = |name: String, kind| ClientSpec { name, kind, until };
    let mut clients =
        vec![client("admin".into(), ClientKind::Admin), client("seeker".into(), ClientKind::Seeker)];
    clients.extend((is_storage || rng.one_in(4)).then(|| client("vandal".into(), ClientKind::Vandal)));
    for TopicSpec { name, .. } in topics {
        for index in 0..rng.range(1..=if is_storage || name == "kept" { 2 } else { 1 }) {
            let mut producer =
                client(format!("producer-{name}-{index}"), ClientKind::Producer { topic: name.clone() });
            if name == "idle" {
                producer.until = Some(rng.millis(0..=length.as_millis() as u64 / 2));
            }
            clients.push(producer);
        }
    }
    for index in 0..rng.range(1..=if is_storage { 2 } else { 1 }) {
        clients.push(client(format!("consumer-{index}"), ClientKind::Consumer));
    }
    for group in ["red", "blue"].into_iter().take(if is_storage { 2 } else { rng.pick(&[0, 1, 1]) }) {
        for index in 0..rng.range(1..=3) {
            clients.push(client(format!("{group}-{index}"), ClientKind::Member { group: group.into() }));
        }
        // For a time there may be more members than some coordinators allow.
        if rng.one_in(2) {
            let until = Some(rng.millis(length.as_millis() as u64 / 2..=length.as_millis() as u64));
            let kind = ClientKind::Member { group: group.into() };
            clients.push(ClientSpec { name: format!("{group}-3"), kind, until });
        }
    }
    clients
}
