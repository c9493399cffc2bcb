//! Requests on their way: at most one to each peer, with a pause after each that led nowhere.
//!
//! A change of role gives them all up, so an outcome always reaches the role and epoch that asked.

use std::collections::BTreeMap;
use std::time::Duration;

use klamm_clock::Instant;
use klamm_protocol::NodeId;

use crate::{Effect, Endpoint, Raft, Request, Voter};

/// The pause doubles after this many fruitless requests in a row.
const TRIES_PER_DOUBLING: u32 = 16;
const MAX_DOUBLINGS: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Peer {
    Node(NodeId),
    /// By its place in `controller.quorum.bootstrap.servers`.
    Bootstrap(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ExchangeId {
    pub peer: Peer,
    serial: u64,
}

/// Why a request has no response.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The address refused a connection, and has answered before.
    Refused,
    /// The address refused a connection, but may never have been the right one.
    Absent,
    /// The peer does not know pre-votes.
    Unsupported,
    /// Silence, a broken connection or a reply that makes no sense.
    Lost,
}

#[derive(Debug, Default)]
struct Line {
    in_flight: Option<(u64, Endpoint, Request)>,
    not_before: Instant,
    fruitless: u32,
}

#[derive(Debug)]
pub(crate) struct Exchanges {
    lines: BTreeMap<Peer, Line>,
    serial: u64,
    backoff: Duration,
}

impl Exchanges {
    pub(crate) fn new(backoff: Duration) -> Self {
        Self { lines: BTreeMap::new(), serial: 0, backoff }
    }

    pub(crate) fn give_up_all(&mut self) {
        self.lines.clear();
    }

    /// Gives up what is on its way to `peer`, and lifts any pause.
    pub(crate) fn reset(&mut self, peer: Peer) {
        self.lines.remove(&peer);
    }

    /// What was asked, and where. The exchange counts as fruitless unless it is then [`Self::reset`].
    pub(crate) fn finish(&mut self, id: ExchangeId, now: Instant) -> Option<(Endpoint, Request)> {
        let line = self.lines.get_mut(&id.peer)?;
        let (_, endpoint, request) = line.in_flight.take_if(|(serial, ..)| *serial == id.serial)?;
        let doublings = MAX_DOUBLINGS.min(line.fruitless / TRIES_PER_DOUBLING);
        line.not_before = now + self.backoff.saturating_mul(1 << doublings);
        line.fruitless = line.fruitless.saturating_add(1);
        Some((endpoint, request))
    }
}

impl Raft {
    /// Sends `request` unless one is on its way to `peer`, or it is too soon. Says whether it did.
    pub(crate) fn send(&mut self, peer: Peer, to: Endpoint, request: Request) -> bool {
        let line = self.exchanges.lines.entry(peer).or_default();
        let not_before = line.not_before;
        if line.in_flight.is_some() || !self.is_due(not_before) {
            return false;
        }
        self.exchanges.serial += 1;
        let id = ExchangeId { peer, serial: self.exchanges.serial };
        self.exchanges.lines.entry(peer).or_default().in_flight =
            Some((id.serial, to.clone(), request.clone()));
        self.outbox.push_back(Effect::Send { id, to, request });
        true
    }

    pub(crate) fn send_to_voter(&mut self, voter: &Voter, request: Request) {
        if let Some(to) = Endpoint::named(&voter.endpoints, &self.settings.listener) {
            self.send(Peer::Node(voter.key.id), to.clone(), request);
        }
    }
}
