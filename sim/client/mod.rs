//! A simulated client: it finds its way through Metadata and leader hints, times out, and starts again.
//!
//! Each connection draws the versions that it speaks from those that the node offers.

mod connection;
mod login;
mod routes;

use std::collections::BTreeMap;
use std::io;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::time::Duration;

use connection::Connection;
use klamm_protocol::codec::Request;
use klamm_protocol::messages::ApiVersionsRequest;
use klamm_protocol::{ApiKey, ErrorCode, NodeId};
use klamm_runtime::sim::Rng;
use klamm_runtime::time;
use klamm_security::sasl::SaltedPassword;
pub use routes::Route;

use crate::ghost::{LogId, Moment, Promise, Violation, require};
use crate::plan::Profile;
use crate::simulation::Simulation;
use crate::trace;

/// Longer than any wait that a client asks for, or that a healthy node imposes.
pub const GENEROUS_TIMEOUT: Duration = Duration::from_secs(8);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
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
    /// Where it opens new connections.
    pub port: u16,
    /// It is left to its role to log in. The others are super users, where the cluster has logins.
    pub is_guest: bool,
    /// It never misbehaves.
    pub is_steady: bool,
    /// The partitions as it last heard of them.
    pub routes: Vec<Route>,
    /// Whether to ask for the metadata before it next looks for a leader.
    is_lost: bool,
    connections: BTreeMap<NodeId, Connection>,
    salted: SaltedPassword,
    /// The node that it speaks to.
    node: NodeId,
    /// What last went wrong: with which API, and the error, unless there was no reply.
    problem: Option<(NodeId, ApiKey, Option<ErrorCode>)>,
}

impl Client {
    pub fn new(simulation: &Rc<Simulation>, name: &str) -> Self {
        Self {
            simulation: Rc::clone(simulation),
            name: name.to_owned(),
            rng: Rng::stream(simulation.plan.seed, name),
            salted: SaltedPassword::default(),
            port: crate::plan::CLIENT_PORT,
            is_guest: false,
            is_steady: false,
            routes: Vec::new(),
            is_lost: true,
            connections: BTreeMap::new(),
            node: NodeId::NONE,
            problem: None,
        }
    }

    /// True with the given odds, but never once the run is healed.
    pub fn misbehaves(&mut self, one_in: u32) -> bool {
        self.rng.one_in(one_in) && !self.is_steady && !self.simulation.healed.is_set()
    }

    pub async fn pause(&mut self, most_ms: u64) {
        time::sleep(self.rng.millis(0..=most_ms)).await;
    }

    /// A writer's longest pause once the faults are over. A follower that fetches and syncs one batch at a time can
    /// catch up only with writers that are slower still.
    pub fn healed_pause_ms(&self) -> u64 {
        (self.simulation.waited_for_laggards.get().as_millis() as u64 / 2).clamp(2_000, 20_000)
    }

    pub fn node(&self) -> NodeId {
        self.node
    }

    /// What the node that it speaks to owes it of a log, from now on.
    pub fn promise(&self, log: &LogId) -> Promise {
        self.simulation.ghost().promise(log, self.node)
    }

    pub fn last_problem(&self) -> String {
        match self.problem {
            Some((node, api, Some(code))) => format!("node {node} answers {api} with {code}"),
            Some((node, api, None)) => format!("node {node} does not answer {api}"),
            None => "it finds no node to ask".to_owned(),
        }
    }

    pub fn disconnect(&mut self) {
        self.connections.remove(&self.node);
    }

    /// After a setback: it no longer trusts its connection, or what it knows of the leaders.
    pub fn start_over(&mut self) {
        self.disconnect();
        self.is_lost = true;
    }

    pub async fn connect_to(&mut self, id: NodeId) -> Attempt {
        self.node = id;
        if self.connections.contains_key(&id) {
            return Ok(());
        }
        let host = self.simulation.node(id).ok_or(Setback::Retry)?.spec.host();
        let opened =
            time::timeout(CONNECT_TIMEOUT, Connection::open(&host, self.port, 2 * CONNECT_TIMEOUT)).await;
        let Ok(Ok(connection)) = opened else {
            self.problem = Some((id, ApiKey::API_VERSIONS, None));
            return Err(Setback::Retry);
        };
        self.connections.insert(id, connection);
        let (offer, _) = self.call(&ApiVersionsRequest::default()).await?;

        let is_modern = self.rng.one_in(2);
        let mut versions = BTreeMap::new();
        for api in offer.api_keys {
            let oldest = match api.api_key {
                // Older versions are listed, but not served.
                ApiKey::PRODUCE => 3,
                ApiKey::METADATA => FIRST_METADATA_WITH_IDS,
                _ => api.min_version,
            };
            let version = if is_modern { api.max_version } else { self.rng.range(oldest..=api.max_version) };
            versions.insert(api.api_key, version);
        }
        self.connection().versions = versions;
        if !self.is_guest {
            self.log_in_as_super_user().await?;
        }
        // An impatient client abandons requests, which can then take effect after their retries.
        let is_rough = self.simulation.plan.profile != Profile::Calm;
        let is_impatient = is_rough && self.misbehaves(2);
        self.connection().timeout =
            if is_impatient { self.rng.millis(100..=2_000) } else { GENEROUS_TIMEOUT };
        if is_rough && self.misbehaves(8) {
            trace::count_fault("slow readers", 1);
            self.connection().read_pause = Some(self.rng.millis(1..=30));
        }
        Ok(())
    }

    pub fn is_connected(&self) -> bool {
        self.connections.contains_key(&self.node)
    }

    fn connection(&mut self) -> &mut Connection {
        self.connections.get_mut(&self.node).expect("a client connects before it speaks")
    }

    pub fn version<R: Request>(&mut self) -> i16 {
        self.connection().version::<R>()
    }

    /// Speaks another version of one API, for as long as this connection lasts.
    pub fn use_version<R: Request>(&mut self, version: i16) {
        self.connection().versions.insert(R::KEY, version);
    }

    /// Speaks the version nearest to its own among these.
    pub fn keep_version_in<R: Request>(&mut self, versions: RangeInclusive<i16>) {
        let version = self.version::<R>().clamp(*versions.start(), *versions.end());
        self.use_version::<R>(version);
    }

    /// Gives its present connection up without closing it, to a client that can send what was on its way.
    pub fn leave_connection(&mut self) -> Self {
        let rng = Rng::stream(self.rng.u64(), "left behind");
        let mut heir = Self { rng, node: self.node, ..Self::new(&self.simulation, &self.name) };
        heir.connections.extend(self.connections.remove_entry(&self.node));
        heir
    }

    pub async fn send<R: Request>(&mut self, request: &R, expects_reply: bool) -> Attempt {
        let asked = self.simulation.ghost().now();
        let (name, node, timeout) = (self.name.clone(), self.node, self.connection().timeout);
        trace::detail(format_args!("{name} sends node {node} v{} {request:?}", self.version::<R>()));
        let outcome =
            time::timeout(timeout, self.connection().send(request, &name, expects_reply.then_some(asked)))
                .await;
        // A write without a reply that fails is answered by closing the connection.
        self.settle::<R, _>(outcome.ok(), !expects_reply)
    }

    pub async fn receive<R: Request>(&mut self) -> Attempt<(R::Response, Moment)> {
        let outcome = time::timeout(self.connection().timeout, self.connection().receive::<R>()).await;
        let (response, asked) = self.settle::<R, _>(outcome.ok(), false)?;
        trace::detail(format_args!("{} gets {response:?}", self.name));
        if self.simulation.node(self.node).is_some_and(|node| node.has_served_rot(&response)) {
            trace::count_work("rotten batches that a consumer has turned down", 1);
            return Err(Setback::Retry);
        }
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
        self.problem = Some((self.node, R::KEY, None));
        self.disconnect();
        // A guest's session may have ended.
        let is_calm = self.simulation.plan.profile == Profile::Calm && !self.is_guest;
        require!("L2", !is_calm || may_close, "{} of {} {problem}, with no faults", R::KEY, self.name);
        Err(Setback::Retry)
    }

    /// X1: an error is one of those that the request can meet with.
    pub fn expect<R: Request>(&mut self, code: ErrorCode, possible: &[ErrorCode]) -> Attempt {
        if !code.is_error() {
            return Ok(());
        }
        self.problem = Some((self.node, R::KEY, Some(code)));
        let is_possible = possible.contains(&code) || self.is_disk_error(code);
        require!("X1", is_possible, "{} of {} gets {code} from node {}", R::KEY, self.name, self.node);
        Ok(())
    }

    /// Whether this tells of a disk that has really failed.
    pub fn is_disk_error(&self, code: ErrorCode) -> bool {
        self.simulation.node(self.node).is_some_and(|node| match code {
            ErrorCode::KAFKA_STORAGE_ERROR => node.was_ever_sick.get(),
            ErrorCode::CORRUPT_MESSAGE => node.was_ever_rotten(),
            _ => false,
        })
    }
}
