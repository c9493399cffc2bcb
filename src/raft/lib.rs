//! The rules of the KRaft quorum (KIP-595, KIP-630, KIP-853, KIP-996), as a state machine without I/O.
//!
//! A driver reports one thing that happened through a `handle_*` method. It then calls [`Raft::poll`]
//! until there is no [`Effect`] left, and finishes each effect before it asks for the next. Nothing here
//! knows what the records mean.
//!
//! Invariants:
//! - Nothing leaves a node, and nothing enters its log, until `quorum-state` holds its epoch and vote.
//! - A restarted node never leads an epoch that it or its log has seen.
//! - An offset counts towards a majority only once it is synced.
//! - The high watermark never falls, and nothing below it is ever cut from the log.
//! - A request from an earlier epoch changes nothing.

mod describe;
mod effect;
mod election;
mod exchanges;
mod failover;
mod follower;
mod leader;
mod membership;
mod message;
mod outline;
mod reconfigure;
mod record;
mod role;
mod serve;
#[cfg(test)]
mod tests;
mod voters;
pub mod wire;

use std::collections::VecDeque;
use std::time::Duration;

pub use describe::{QuorumDescription, ReplicaDescription};
pub use effect::{Effect, Event, Notice, Synced, Unsynced};
pub use election::ElectionState;
use exchanges::Exchanges;
pub use exchanges::{ExchangeId, Failure, Peer};
use failover::Haste;
use klamm_clock::{Instant, Now};
use klamm_hooks::observe;
use klamm_protocol::{LeaderEpoch, NodeId, Offset};
pub use membership::{KRAFT_VERSIONS, Membership};
pub use message::{Ballot, Body, Chunk, Fetch, FetchSnapshot, Request, Response, Ticket};
pub use outline::{LogEnd, Outline};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
pub use record::{ControlRecord, ControlRecordError};
use role::Role;
pub use role::RoleName;
pub use voters::{Endpoint, ReplicaKey, Voter, VoterSet, VoterSetError};

#[derive(Clone, Debug)]
pub struct Settings {
    /// This node as it wants to be listed among the voters.
    pub local: Voter,
    /// A node that is only a broker observes, whatever the voter set says.
    pub is_controller: bool,
    /// The name of the listener on which other nodes are dialled.
    pub listener: String,
    pub bootstrap_servers: Vec<Endpoint>,
    pub election_timeout: Duration,
    pub election_backoff_max: Duration,
    pub fetch_timeout: Duration,
    pub retry_backoff: Duration,
    pub fetch_max_bytes: usize,
    pub snapshot_max_bytes: usize,
    /// Whether a refused connection counts as a sign of a dead leader.
    pub fast_failover: bool,
    /// Whether a controller that is no voter asks to become one, in place of any other with its id.
    pub auto_join: bool,
}

/// What a node finds on its disk, all of which is durable.
#[derive(Clone, Debug)]
pub struct Recovered {
    pub election: Option<ElectionState>,
    pub log: Outline,
    pub membership: Membership,
}

/// Why a node cannot take its place in the quorum.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RestoreError {
    #[error(
        "the quorum has no voters: set controller.quorum.voters, or format the metadata directory \
         with --standalone"
    )]
    NoVoters,
    #[error("kraft.version is {0}, and Klamm supports levels 0 and 1")]
    UnsupportedVersion(i16),
    #[error("the quorum has reached the highest possible epoch, so no leader can be elected")]
    EpochsExhausted,
}

/// One node's part in the quorum.
#[derive(Debug)]
pub struct Raft {
    settings: Settings,
    state: ElectionState,
    /// What `quorum-state` holds.
    stored: ElectionState,
    role: Role,
    /// Where this epoch's leader was last said to listen.
    leader_endpoints: Vec<Endpoint>,
    membership: Membership,
    log: Outline,
    /// The log is durable below this offset.
    synced: Offset,
    high_watermark: Offset,
    /// The highest that any leader has told of, which may lie beyond this log.
    quorum_high_watermark: Option<Offset>,
    haste: Haste,
    /// The node is stopping, and stands in no more elections.
    retiring: bool,
    exchanges: Exchanges,
    outbox: VecDeque<Effect>,
    now: Now,
    /// The earliest of the moments that the last step found not yet due.
    wake: Instant,
    random: Xoshiro256PlusPlus,
}

impl Raft {
    /// Takes up where `quorum-state` and the log left off. `seed` spreads the election timeouts.
    pub fn restore(
        mut settings: Settings,
        disk: Recovered,
        seed: u64,
        now: Now,
    ) -> Result<Self, RestoreError> {
        let Recovered { election, log, membership } = disk;
        if !KRAFT_VERSIONS.contains(&membership.kraft_version()) {
            return Err(RestoreError::UnsupportedVersion(membership.kraft_version()));
        }
        if membership.voters().is_none() && settings.bootstrap_servers.is_empty() {
            return Err(RestoreError::NoVoters);
        }
        let of_the_log = ElectionState { epoch: log.end().epoch, leader: None, vote: None };
        let state = election.filter(|state| state.epoch >= of_the_log.epoch).unwrap_or(of_the_log);
        if state.epoch.0 == i32::MAX {
            return Err(RestoreError::EpochsExhausted);
        }
        // A timer of zero would fire for ever without time passing.
        let Settings { election_timeout, election_backoff_max, fetch_timeout, retry_backoff, .. } =
            &mut settings;
        for span in [election_timeout, election_backoff_max, fetch_timeout, retry_backoff] {
            *span = Duration::from_millis(1).max(*span);
        }
        let mut raft = Self {
            haste: Haste::at_start(settings.fast_failover),
            exchanges: Exchanges::new(settings.retry_backoff),
            settings,
            state,
            stored: state,
            role: Role::Unattached { stand_at: Instant::NEVER },
            leader_endpoints: Vec::new(),
            membership,
            synced: log.end().offset,
            high_watermark: log.snapshot().map_or(Offset(0), |id| id.offset),
            quorum_high_watermark: None,
            log,
            retiring: false,
            outbox: VecDeque::new(),
            now,
            wake: now.instant,
            random: Xoshiro256PlusPlus::seed_from_u64(seed),
        };
        raft.resume();
        Ok(raft)
    }

    /// The next thing to do, if there is one.
    pub fn poll(&mut self, now: Now) -> Option<Effect> {
        self.now = now;
        if self.outbox.is_empty() {
            self.step();
        }
        // Whatever waits in the outbox may speak of this epoch and vote, so they go to disk first.
        if self.state != self.stored {
            return Some(Effect::StoreState(Unsynced(self.state)));
        }
        // The sync comes last, so that followers fetch a leader's batch while the leader syncs it.
        self.outbox.pop_front().or_else(|| (self.synced < self.log.end().offset).then_some(Effect::Sync))
    }

    /// When to poll again if nothing happens. It holds once [`Self::poll`] has given `None`.
    pub fn next_deadline(&self) -> Instant {
        self.wake
    }

    /// A peer's request. Exactly one later effect answers `ticket`.
    pub fn handle_request(&mut self, ticket: Ticket, request: Request, now: Now) {
        self.now = now;
        match request {
            Request::Vote(ballot) => self.handle_ballot(ticket, ballot),
            Request::BeginEpoch { epoch, leader, endpoints, voter } => {
                let error = self.handle_begin_epoch(epoch, leader, endpoints, voter);
                self.reply(ticket, error, Body::Empty);
            }
            Request::EndEpoch { epoch, leader, endpoints, successors } => {
                let error = self.handle_end_epoch(epoch, leader, endpoints, &successors);
                self.reply(ticket, error, Body::Empty);
            }
            Request::Fetch(fetch) => self.handle_fetch(ticket, fetch),
            Request::FetchSnapshot(fetch) => self.handle_fetch_snapshot(ticket, fetch),
            Request::AddVoter { voter, timeout, wait_for_commit } => {
                self.handle_add_voter(ticket, voter, timeout, wait_for_commit)
            }
            Request::RemoveVoter(voter) => self.handle_remove_voter(ticket, voter),
            Request::UpdateVoter { epoch, voter } => self.handle_update_voter(ticket, epoch, voter),
            Request::KRaftVersions => {
                self.reply(ticket, klamm_protocol::ErrorCode::NONE, Body::KRaftVersions(KRAFT_VERSIONS))
            }
        }
    }

    /// How an [`Effect::Send`] ended. The outcome of an exchange that was given up is ignored.
    pub fn handle_outcome(&mut self, id: ExchangeId, outcome: Result<Response, Failure>, now: Now) {
        self.now = now;
        let Some((endpoint, request)) = self.exchanges.finish(id, now.instant) else { return };
        match request {
            Request::Vote(_) => self.count_vote(id.peer, outcome),
            Request::BeginEpoch { .. } => self.note_announced(id.peer, outcome),
            Request::EndEpoch { .. } => self.note_resignation_heard(id.peer, outcome),
            Request::KRaftVersions => self.vet_new_voter(id.peer, outcome),
            Request::Fetch(_)
            | Request::FetchSnapshot(_)
            | Request::UpdateVoter { .. }
            | Request::AddVoter { .. }
            | Request::RemoveVoter(_) => self.take_reply(id.peer, endpoint, &request, outcome),
        }
    }

    /// `quorum-state` holds what [`Effect::StoreState`] asked for.
    pub fn handle_state_synced(&mut self, Synced(state): Synced) {
        assert!(state.epoch >= self.stored.epoch, "the durable epoch never falls");
        self.stored = state;
        observe!(Event::Stored { node: self.id(), state });
    }

    /// The local log is durable below `end`.
    pub fn handle_log_synced(&mut self, end: Offset) {
        assert!(end <= self.log.end().offset, "what is synced has been appended");
        self.synced = end;
        observe!(Event::Synced { node: self.id(), end });
    }

    /// This node has written a snapshot, which it can now offer to others.
    pub fn handle_snapshot_written(&mut self, id: LogEnd) {
        assert!(id.offset <= self.high_watermark, "a snapshot holds only what is committed");
        self.log.note_snapshot(id);
        observe!(Event::Snapshot { node: self.id(), id, fetched: false });
    }

    /// The log below the snapshot `id` is about to be deleted.
    pub fn handle_trimmed(&mut self, id: LogEnd) {
        self.log.trim(id);
        self.membership.trim(id.offset);
    }

    pub fn epoch(&self) -> LeaderEpoch {
        self.state.epoch
    }

    pub fn log(&self) -> &Outline {
        &self.log
    }

    pub fn membership(&self) -> &Membership {
        &self.membership
    }

    /// Everything in this log below this offset is committed.
    pub fn high_watermark(&self) -> Offset {
        self.high_watermark
    }

    /// How far the quorum has committed, if a leader has said so since this node started.
    pub fn quorum_high_watermark(&self) -> Option<Offset> {
        self.quorum_high_watermark
    }

    pub fn is_voter(&self) -> bool {
        self.settings.is_controller && self.voter(self.key()).is_some()
    }

    fn id(&self) -> NodeId {
        self.key().id
    }

    fn key(&self) -> ReplicaKey {
        self.settings.local.key
    }

    fn voters(&self) -> impl Iterator<Item = &Voter> {
        self.membership.voters().into_iter().flat_map(VoterSet::iter)
    }

    fn other_voters(&self) -> Vec<Voter> {
        self.voters().filter(|voter| !voter.key.admits(self.key())).cloned().collect()
    }

    fn voter(&self, replica: ReplicaKey) -> Option<&Voter> {
        self.membership.voters()?.find(replica)
    }

    /// Whether `moment` has come. If not, the driver will be told to poll again by then.
    fn is_due(&mut self, moment: Instant) -> bool {
        if moment > self.now.instant {
            self.wake = self.wake.min(moment);
        }
        moment <= self.now.instant
    }

    fn commit(&mut self, end: Offset) {
        if end > self.high_watermark {
            self.high_watermark = end;
            observe!(Event::Committed { node: self.id(), epoch: self.epoch(), end, role: self.role() });
        }
    }
}
