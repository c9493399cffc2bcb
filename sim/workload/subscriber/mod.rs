//! A consumer that subscribes to topics, with the consumer protocol or the classic one. Each of its lives draws
//! the protocol anew, so its group moves back and forth.
//!
//! It sometimes misbehaves: it takes another's instance id, falls silent and carries on as a zombie, never gives
//! a partition up, commits with an old epoch, or has a request arrive late.

mod classic;
mod heartbeat;
mod offsets;
mod steward;

use std::collections::BTreeSet;
use std::rc::Rc;

use klamm_protocol::codec::Request;
use klamm_protocol::messages::{ConsumerGroupHeartbeatRequest, OffsetCommitRequest};
use klamm_protocol::{ErrorCode, TopicId};
pub use steward::{Steward, inspect_group};

use super::Role;
use super::member::{NO_COORDINATOR, connect_to_coordinator};
use crate::client::{Attempt, Client, Setback};
use crate::ghost::{Belief, Doubt, Moment, Partitions};
use crate::plan::SUBSCRIBER_SESSION_MS;

/// Shorter and longer than a session.
const REBALANCE_TIMEOUTS_MS: [i32; 2] = [1_200, 2_500];
/// Any client may take it.
const SHARED_INSTANCE_ID: &str = "twin";

pub struct Subscriber {
    group: Rc<str>,
    lives: u32,
    /// `None` between two.
    life: Option<Life>,
    late: Option<(Client, Late)>,
}

/// One process, from its start to its end.
struct Life {
    group: Rc<str>,
    member_id: String,
    instance_id: Option<String>,
    rebalance_timeout_ms: i32,
    topics: BTreeSet<String>,
    /// What it has just turned away from, and soon turns back to.
    former_topics: Option<BTreeSet<String>>,
    /// Its epoch or generation. Below 1 while it has to join.
    epoch: i32,
    earlier_epoch: i32,
    /// It gives nothing up, until it has been thrown out.
    is_stubborn: bool,
    is_over: bool,
    protocol: Protocol,
}

enum Protocol {
    Consumer(heartbeat::State),
    Classic(classic::State),
}

/// A request that waits on a connection which its client has given up.
enum Late {
    /// With the topics that it subscribes to.
    Heartbeat(ConsumerGroupHeartbeatRequest, BTreeSet<String>),
    Commit(OffsetCommitRequest),
}

impl Role for Subscriber {
    async fn round(&mut self, client: &mut Client) -> Attempt {
        connect_to_coordinator(client, &self.group).await?;
        for _ in 0..client.rng.range(1..=10) {
            if self.life.as_ref().is_none_or(|life| life.is_over) {
                self.lives += 1;
                self.life = Some(Life::draw(client, &self.group, self.lives));
            }
            let life = self.life.as_mut().expect("it was just drawn");
            life.step(client).await?;
            client.pause(300).await;
            if life.epoch > 0 && client.rng.one_in(4) {
                offsets::commit_as(client, life).await?;
            }
            life.misbehave(client).await?;
            if let Some((mut heir, late)) = self.late.take_if(|_| client.rng.one_in(4)) {
                // No coordinator can tell an outdated subscription from a new one, so it stays until the next.
                if matches!(&late, Late::Heartbeat(_, topics) if *topics != life.topics) {
                    life.subscribe(client, life.topics.clone());
                }
                // Nobody hears the answer.
                let _ = match late {
                    Late::Heartbeat(request, _) => heir.call(&request).await.map(drop),
                    Late::Commit(request) => heir.call(&request).await.map(drop),
                };
            } else if self.late.is_none() && life.epoch > 0 && client.misbehaves(40) {
                let late = life.late_request(client);
                self.late = Some((client.leave_connection(), late));
                break;
            }
        }
        Ok(())
    }
}

impl Subscriber {
    pub fn new(group: &str) -> Self {
        Self { group: group.into(), lives: 0, life: None, late: None }
    }
}

impl Life {
    fn draw(client: &mut Client, group: &Rc<str>, number: u32) -> Self {
        let instance_id = match client.misbehaves(6) {
            true => Some(SHARED_INSTANCE_ID.to_owned()),
            false => client.rng.one_in(3).then(|| client.name.clone()),
        };
        // The whole group leans one way, so that some runs have one protocol for long.
        let classic_in_four = [0, 1, 2, 3][(client.simulation.plan.seed % 4) as usize];
        let (protocol, member_id) = match client.rng.range(0..=3) < classic_in_four || client.rng.one_in(10) {
            true => (Protocol::Classic(classic::State::draw(&mut client.rng)), String::new()),
            false => (
                Protocol::Consumer(heartbeat::State::draw(&mut client.rng)),
                format!("{}.{number}", client.name),
            ),
        };
        Self {
            group: Rc::clone(group),
            member_id,
            instance_id,
            rebalance_timeout_ms: client.rng.pick(&REBALANCE_TIMEOUTS_MS),
            topics: draw_topics(client),
            former_topics: None,
            epoch: 0,
            earlier_epoch: 0,
            is_stubborn: false,
            is_over: false,
            protocol,
        }
    }

    async fn step(&mut self, client: &mut Client) -> Attempt {
        match self.protocol {
            Protocol::Consumer(_) => heartbeat::beat(self, client).await,
            Protocol::Classic(_) => classic::step(self, client).await,
        }
    }

    async fn misbehave(&mut self, client: &mut Client) -> Attempt {
        self.is_stubborn |= client.misbehaves(60);
        if let Some(topics) = self.former_topics.take_if(|_| !client.rng.one_in(3)) {
            self.subscribe(client, topics);
        } else if client.misbehaves(25) {
            let topics = draw_topics(client);
            self.subscribe(client, topics);
        } else if self.former_topics.is_none() && !self.owned(client).is_empty() && client.misbehaves(12) {
            // It may want its partitions back before it has given them up.
            self.former_topics = Some(self.topics.clone());
            let plan = &client.simulation.plan;
            let others = plan.topics.iter().map(|it| &it.name).filter(|it| !self.topics.contains(*it));
            self.subscribe(client, others.take(1).cloned().collect());
        } else if client.misbehaves(50) {
            // It may wake as a zombie.
            client.pause(2 * SUBSCRIBER_SESSION_MS as u64).await;
            offsets::commit_as(client, self).await?;
        } else if client.misbehaves(12) {
            self.is_over = true;
            self.publish(client, None);
            match self.protocol {
                _ if self.member_id.is_empty() || client.rng.one_in(5) => {}
                Protocol::Consumer(_) => heartbeat::leave(self, client).await?,
                Protocol::Classic(_) => classic::leave(self, client).await?,
            }
        }
        Ok(())
    }

    fn subscribe(&mut self, client: &Client, topics: BTreeSet<String>) {
        self.topics = topics;
        match &mut self.protocol {
            Protocol::Consumer(state) => state.must_send_all = true,
            Protocol::Classic(state) => state.must_join = true,
        }
        self.publish(client, None);
    }

    fn late_request(&mut self, client: &mut Client) -> Late {
        match self.protocol {
            Protocol::Consumer(_) if client.rng.one_in(2) => {
                self.report(client);
                Late::Heartbeat(heartbeat::whole_request(self, client), self.topics.clone())
            }
            _ => Late::Commit(offsets::request_as(client, self).0),
        }
    }

    fn owned(&self, client: &Client) -> Partitions {
        match &self.protocol {
            _ if self.is_over => Partitions::new(),
            Protocol::Consumer(state) => state.owned.clone(),
            Protocol::Classic(state) => state
                .owned
                .iter()
                .filter_map(|(name, index)| Some((topic_id(client, name)?, *index)))
                .collect(),
        }
    }

    /// Tells the ghost what it takes itself to be.
    fn publish(&self, client: &Client, at_rest: Option<Moment>) {
        let (member_id, topics) = (self.member_id.clone(), self.topics.clone());
        let at_rest = at_rest.filter(|_| self.former_topics.is_none());
        let belief = Belief { member_id, epoch: self.epoch, topics, owned: self.owned(client), at_rest };
        client.simulation.ghost().subscriptions.believes(&self.group, &client.name, belief);
    }

    /// Tells the ghost that it is about to say what it owns.
    fn report(&self, client: &Client) -> Moment {
        self.publish(client, None);
        doubt(
            client,
            &self.group,
            Doubt::Report { member_id: self.member_id.clone(), owned: self.owned(client) },
        )
    }

    fn enter_epoch(&mut self, epoch: i32) {
        if epoch != self.epoch && self.epoch > 0 {
            self.earlier_epoch = self.epoch;
        }
        self.epoch = epoch;
    }
}

/// Mostly the first topic, and sometimes one more.
fn draw_topics(client: &mut Client) -> BTreeSet<String> {
    let names: Vec<_> = client.simulation.plan.topics.iter().map(|topic| topic.name.clone()).collect();
    let others = [1, names.len() - 1].map(|place| names[place.min(names.len() - 1)].clone());
    let (first, other) = (names[0].clone(), client.rng.pick(&[0, 1]));
    match client.rng.range(0..=5) {
        0 => [others[other].clone()].into(),
        1 | 2 => [first, others[other].clone()].into(),
        _ => [first].into(),
    }
}

fn topic_id(client: &Client, name: &str) -> Option<TopicId> {
    client.routes.iter().find(|route| *route.log.partition.topic == *name).map(|route| route.log.topic_id)
}

fn doubt(client: &Client, group: &str, doubt: Doubt) -> Moment {
    let mut ghost = client.simulation.ghost();
    let sent = ghost.now();
    ghost.subscriptions.doubt(group, sent, doubt);
    sent
}

/// A static member's join first stores its predecessor's subscription again, which may have fitted only an earlier limit.
fn may_inherit_too_much(life: &Life, client: &Client) -> bool {
    life.instance_id.is_some()
        && client.simulation.plan.moves_batch_limit()
        && client.simulation.ghost().subscriptions.may_hold_bulk(&life.group)
}

/// Goes on only if a coordinator has decided the request, with no error or one of the `possible`.
fn decided<R: Request>(client: &mut Client, code: ErrorCode, possible: &[ErrorCode]) -> Attempt {
    client.expect::<R>(code, &[possible, &NO_COORDINATOR].concat())?;
    if code.is_error() && !possible.contains(&code) { Err(Setback::Retry) } else { Ok(()) }
}
