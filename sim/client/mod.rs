//! A simulated client: it finds its way through Metadata, times out, and starts again.
//!
//! Each connection draws the versions that it speaks from those that the node offers.

mod connection;

use std::io;
use std::rc::Rc;
use std::time::Duration;

use connection::Connection;
use klamm_protocol::codec::Request;
use klamm_protocol::messages::{ApiVersionsRequest, MetadataRequest, MetadataResponse};
use klamm_protocol::{ApiKey, ErrorCode, NodeId, TopicPartition};
use klamm_runtime::sim::Rng;
use klamm_runtime::time;

use crate::ghost::{LogId, Moment, Violation, require};
use crate::scenario::Profile;
use crate::simulation::Simulation;
use crate::trace;

/// Longer than any wait that a client asks for, or that a healthy node imposes.
const GENEROUS_TIMEOUT: Duration = Duration::from_secs(8);
/// The ghost needs to know which life of a topic a client means.
const FIRST_METADATA_WITH_IDS: i16 = 10;

pub enum Setback {
    /// The connection is lost, or the node cannot serve this now.
    Retry,
    Violation(Violation),
}

pub type Attempt<T = ()> = Result<T, Setback>;

impl From<Violation> for Setback {
    fn from(violation: Violation) -> Self {
        Self::Violation(violation)
    }
}

impl From<io::Error> for Setback {
    fn from(_: io::Error) -> Self {
        Self::Retry
    }
}

pub struct Client {
    pub simulation: Rc<Simulation>,
    pub name: String,
    pub rng: Rng,
    /// The partitions that had a leader when it last asked.
    pub leaders: Vec<(LogId, NodeId)>,
    connection: Option<(NodeId, Connection)>,
    timeout: Duration,
}

impl Client {
    pub fn new(simulation: &Rc<Simulation>, name: &str) -> Self {
        Self {
            simulation: Rc::clone(simulation),
            name: name.to_owned(),
            rng: Rng::stream(simulation.scenario.seed, name),
            leaders: Vec::new(),
            connection: None,
            timeout: GENEROUS_TIMEOUT,
        }
    }

    /// True with the given odds, but never once the run is healed.
    pub fn misbehaves(&mut self, one_in: u32) -> bool {
        self.rng.one_in(one_in) && !self.simulation.healed.get()
    }

    pub async fn pause(&mut self, most_ms: u64) {
        time::sleep(self.rng.millis(0..=most_ms)).await;
    }

    pub fn disconnect(&mut self) {
        self.connection = None;
    }

    pub async fn connect_to(&mut self, id: NodeId) -> Attempt {
        if self.connection.as_ref().is_some_and(|(connected, _)| *connected == id) {
            return Ok(());
        }
        let simulation = Rc::clone(&self.simulation);
        let index = simulation.scenario.nodes.iter().position(|node| node.id == id).ok_or(Setback::Retry)?;
        let opening =
            time::timeout(Duration::from_secs(1), Connection::open(&simulation.scenario.nodes[index].host));
        self.connection = Some((id, opening.await.map_err(io::Error::from)??));
        self.timeout = Duration::from_secs(2);
        let (offer, asked) = self.call(&ApiVersionsRequest::default()).await?;
        if simulation.ghost().now().no_start_since(asked) {
            simulation.node_answers(index)?;
        }

        let is_modern = self.rng.one_in(2);
        for api in offer.api_keys {
            let oldest = match api.api_key {
                // Older versions are listed, but not served.
                ApiKey::PRODUCE => 3,
                ApiKey::METADATA => FIRST_METADATA_WITH_IDS,
                _ => api.min_version,
            };
            let version = if is_modern { api.max_version } else { self.rng.range(oldest..=api.max_version) };
            self.connection().versions.insert(api.api_key, version);
        }
        // An impatient client abandons requests, which can then take effect after their retries.
        let is_rough = simulation.scenario.profile != Profile::Calm;
        let is_impatient = is_rough && self.misbehaves(2);
        self.timeout = if is_impatient { self.rng.millis(100..=2_000) } else { GENEROUS_TIMEOUT };
        if is_rough && self.misbehaves(8) {
            trace::count_fault("slow readers", 1);
            self.connection().read_pause = Some(self.rng.millis(1..=30));
        }
        Ok(())
    }

    fn connection(&mut self) -> &mut Connection {
        &mut self.connection.as_mut().expect("a client connects before it speaks").1
    }

    pub fn version<R: Request>(&mut self) -> i16 {
        self.connection().version::<R>()
    }

    /// Speaks another version of one API, for as long as this connection lasts.
    pub fn use_version<R: Request>(&mut self, version: i16) {
        self.connection().versions.insert(R::KEY, version);
    }

    pub async fn send<R: Request>(&mut self, request: &R, expects_reply: bool) -> Attempt {
        let (asked, name, timeout) = (self.simulation.ghost().now(), self.name.clone(), self.timeout);
        trace::detail(format_args!("{name} sends v{} {request:?}", self.version::<R>()));
        let outcome =
            time::timeout(timeout, self.connection().send(request, &name, expects_reply.then_some(asked)))
                .await;
        // A write without a reply that fails is answered by closing the connection.
        self.settle::<R, _>(outcome.ok(), !expects_reply)
    }

    pub async fn receive<R: Request>(&mut self) -> Attempt<(R::Response, Moment)> {
        let outcome = time::timeout(self.timeout, self.connection().receive::<R>()).await;
        let (response, asked) = self.settle::<R, _>(outcome.ok(), false)?;
        trace::detail(format_args!("{} gets {response:?}", self.name));
        Ok((response, asked))
    }

    pub async fn call<R: Request>(&mut self, request: &R) -> Attempt<(R::Response, Moment)> {
        self.send(request, true).await?;
        self.receive::<R>().await
    }

    /// `outcome` is `None` after a timeout.
    fn settle<R: Request, T>(&mut self, outcome: Option<Attempt<T>>, may_close: bool) -> Attempt<T> {
        let problem = match outcome {
            None => "times out",
            Some(Err(Setback::Retry)) => "loses its connection",
            Some(outcome) => return outcome,
        };
        trace::detail(format_args!("{}: {} {problem}", self.name, R::KEY));
        self.disconnect();
        let is_calm = self.simulation.scenario.profile == Profile::Calm;
        require!("L2", !is_calm || may_close, "{} of {} {problem}, with no faults", R::KEY, self.name);
        Err(Setback::Retry)
    }

    /// X1: an error is one of those that the request can meet with.
    pub fn expect<R: Request>(&self, code: ErrorCode, possible: &[ErrorCode]) -> Attempt {
        require!(
            "X1",
            !code.is_error() || possible.contains(&code),
            "{} of {} gets {code}",
            R::KEY,
            self.name
        );
        Ok(())
    }

    /// Asks any node for the metadata. Once things are quiet, it must be up to date.
    pub async fn refresh(&mut self, may_be_stale: bool) -> Attempt {
        if self.connection.is_none() {
            let nodes = &self.simulation.scenario.nodes;
            let any = nodes[self.rng.range(0..=nodes.len() - 1)].id;
            self.connect_to(any).await?;
        }
        let (metadata, asked) = self.call(&MetadataRequest { topics: None, ..Default::default() }).await?;
        let MetadataResponse { topics, .. } = metadata;
        let mut listed = Vec::new();
        self.leaders.clear();
        for topic in topics.iter().filter(|topic| !topic.is_internal) {
            self.expect::<MetadataRequest>(topic.error_code, &[])?;
            let name = topic.name.as_deref().unwrap_or_default();
            listed.push((name, topic.topic_id, topic.partitions.len() as i32));
            for partition in &topic.partitions {
                self.expect::<MetadataRequest>(partition.error_code, &[ErrorCode::LEADER_NOT_AVAILABLE])?;
                let log = LogId {
                    partition: TopicPartition::new(name, partition.partition_index),
                    topic_id: topic.topic_id,
                };
                self.leaders.extend(partition.leader_id.known().map(|leader| (log, leader)));
            }
        }
        let mut ghost = self.simulation.ghost();
        let now = ghost.now();
        Ok(ghost.topics.listed(&listed, may_be_stale.then_some(asked), now)?)
    }

    /// Connects to the leader of a partition that is `wanted`, picked at random.
    pub async fn connect_to_leader(&mut self, wanted: impl Fn(&TopicPartition) -> bool) -> Attempt<LogId> {
        self.refresh(true).await?;
        let candidates: Vec<_> =
            self.leaders.iter().filter(|(log, _)| wanted(&log.partition)).cloned().collect();
        if candidates.is_empty() {
            return Err(Setback::Retry);
        }
        let (log, leader) = self.rng.pick(&candidates);
        self.connect_to(leader).await?;
        Ok(log)
    }

    /// The partitions that the node at the other end leads.
    pub fn partitions_here(&self) -> Vec<LogId> {
        let node = self.connection.as_ref().map(|(node, _)| *node);
        self.leaders.iter().filter(|(_, leader)| Some(*leader) == node).map(|(log, _)| log.clone()).collect()
    }
}
