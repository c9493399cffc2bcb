//! Following a leader, as a voter or an observer: finding it, fetching from it, and noticing that it is gone.
//!
//! The offset of a fetch is the acknowledgement of everything below it, so no fetch leaves before the log is
//! synced. That holds for observers too, since one may be made a voter at any time (KAFKA-17332).

mod store;

use std::time::Duration;

use klamm_clock::Instant;
use klamm_hooks::{mutant, probe};
use klamm_protocol::{ErrorCode, LeaderEpoch, NodeId};

use crate::failover::{Held, TURN};
use crate::role::Role;
use crate::{
    Body, Endpoint, Failure, Fetch, FetchSnapshot, LogEnd, Notice, Peer, Raft, ReplicaKey, Request, Response,
};

/// How long the leader may hold a fetch that finds nothing new.
const MAX_WAIT: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Contact {
    /// The leader is known only by hearsay, or from before a restart.
    Untried,
    Heard,
    /// It fell silent, refuses or has resigned. It is still fetched from, in case that was a false alarm.
    Lost {
        stand_at: Instant,
    },
}

#[derive(Debug)]
pub(crate) struct Follower {
    pub(crate) contact: Contact,
    pub(crate) held: Held,
    silent_at: Instant,
    /// The snapshot that is being fetched, and how many of its bytes have come.
    download: Option<(LogEnd, i64)>,
    /// When the leader may next be asked to change this node's entry among the voters.
    update_at: Instant,
    has_reported: bool,
}

impl Raft {
    pub(crate) fn follow(&mut self) {
        self.enter(Role::Follower(Follower {
            contact: Contact::Untried,
            held: Held::default(),
            silent_at: self.now.instant + self.settings.fetch_timeout,
            download: None,
            // Not at once: a new leader is waiting for fetches.
            update_at: self.now.instant + self.settings.fetch_timeout / 8,
            has_reported: false,
        }));
    }

    fn follower(&mut self) -> &mut Follower {
        let Role::Follower(follower) = &mut self.role else { unreachable!("only a follower gets here") };
        follower
    }

    /// Stops vouching for the leader, and stands after `delay` unless it is heard from first.
    pub(crate) fn lose_leader(&mut self, delay: Duration) {
        let stand_at = self.now.instant + delay;
        let follower = self.follower();
        if !matches!(follower.contact, Contact::Lost { .. }) {
            follower.contact = Contact::Lost { stand_at };
            self.release_held();
        }
    }

    pub(crate) fn step_follower(&mut self) {
        let silent_at = self.follower().silent_at;
        if self.is_due(silent_at) {
            let delay = self.turn_to_stand();
            self.lose_leader(delay);
        }
        if self.follower().held.deadline().is_some_and(|deadline| self.is_due(deadline)) {
            self.release_held();
        }
        let contact = self.follower().contact;
        if let Contact::Lost { stand_at } = contact
            && self.may_stand()
            && self.is_due(stand_at)
        {
            return self.ask_for_pre_votes();
        }
        let leader = self.state.leader.zip(self.leader_endpoint().cloned());
        if !self.may_stand() && (leader.is_none() || matches!(contact, Contact::Lost { .. })) {
            self.look_for_leader();
        }
        if let Some((leader, endpoint)) = leader {
            self.ask_leader(leader, endpoint);
        }
    }

    fn ask_leader(&mut self, leader: NodeId, endpoint: Endpoint) {
        let (epoch, replica) = (self.epoch(), self.key());
        let Follower { contact, download, update_at, has_reported, ref held, .. } = *self.follower();
        let wants_sign_of_life = contact != Contact::Heard || held.deadline().is_some();
        if let Some((id, position)) = download {
            let max_bytes = self.settings.snapshot_max_bytes;
            let fetch = FetchSnapshot { epoch, replica, id, position, max_bytes };
            self.send(Peer::Node(leader), endpoint, Request::FetchSnapshot(fetch));
        } else if !wants_sign_of_life
            && update_at <= self.now.instant
            && let Some(update) = self.own_change(has_reported)
        {
            if self.send(Peer::Node(leader), endpoint, update) {
                self.follower().update_at = self.now.instant + self.settings.fetch_timeout;
            }
        } else {
            // Several fetches must fit into one timeout, or an idle leader would seem silent.
            let max_wait = if wants_sign_of_life {
                Duration::ZERO
            } else {
                MAX_WAIT.min(self.settings.fetch_timeout / 4)
            };
            self.fetch(Peer::Node(leader), endpoint, max_wait, self.settings.fetch_max_bytes);
        }
    }

    /// The one place where a node tells how much it holds (KAFKA-10533).
    fn fetch(&mut self, peer: Peer, to: Endpoint, max_wait: Duration, max_bytes: usize) {
        let (from, high_watermark) = (self.log.end(), self.high_watermark);
        if self.synced == from.offset || mutant!("unsynced-offset-acknowledged") {
            let fetch =
                Fetch { epoch: self.epoch(), replica: self.key(), from, high_watermark, max_wait, max_bytes };
            self.send(peer, to, Request::Fetch(fetch));
        }
    }

    /// An observer asks every voter and bootstrap server who leads. A voter learns it by standing.
    pub(crate) fn look_for_leader(&mut self) {
        for voter in self.other_voters() {
            if let Some(endpoint) = Endpoint::named(&voter.endpoints, &self.settings.listener)
                && Some(voter.key.id) != self.leader()
            {
                self.fetch(Peer::Node(voter.key.id), endpoint.clone(), Duration::ZERO, 1);
            }
        }
        self.ask_bootstrap_servers();
    }

    /// The voters that this node knows of may all have been replaced while it was away.
    pub(crate) fn ask_bootstrap_servers(&mut self) {
        for (index, server) in self.settings.bootstrap_servers.clone().into_iter().enumerate() {
            if !self.voters().any(|voter| voter.endpoints.contains(&server)) {
                self.fetch(Peer::Bootstrap(index), server, Duration::ZERO, 1);
            }
        }
    }

    /// The outcome of a fetch, or of a change that this node asked for.
    pub(crate) fn take_reply(
        &mut self,
        peer: Peer,
        dialled: Endpoint,
        asked: &Request,
        outcome: Result<Response, Failure>,
    ) {
        let is_from_leader =
            matches!(self.role, Role::Follower(_)) && self.leader().map(Peer::Node) == Some(peer);
        let mut response = match outcome {
            Ok(response) => response,
            Err(failure) if is_from_leader => return self.note_leader_failure(failure),
            Err(_) => return,
        };
        // An epoch without a leader may be a lone candidate's. An observer that entered it could not fetch from
        // the leader of an earlier one, nor make anyone elect another.
        if !self.may_stand() && response.leader.is_none() && response.epoch > self.epoch() {
            if is_from_leader {
                self.lose_leader(Duration::ZERO);
            }
            return;
        }
        // Only a leader answers without an error.
        if !response.error.is_error() && response.leader == Some(self.id()) {
            self.notice(Notice::DuplicateId(self.id()));
        } else if !response.error.is_error() && response.leader_endpoints.is_empty() {
            response.leader_endpoints.push(dialled);
        }
        if !self.learn_from(&response) || !is_from_leader {
            return;
        }
        let is_current = response.epoch == self.epoch() && response.leader == self.leader();
        let was_fruitful = match (asked, response.error) {
            (_, ErrorCode::NOT_LEADER_OR_FOLLOWER) => {
                probe!("raft.leader_stepped_down");
                self.begin_haste();
                // One turn later, since its word on who should succeed it is likely on its way.
                let delay = TURN + self.turn_to_stand();
                self.lose_leader(delay);
                false
            }
            (Request::UpdateVoter { .. } | Request::AddVoter { .. } | Request::RemoveVoter(_), error) => {
                self.follower().has_reported = error != ErrorCode::REQUEST_TIMED_OUT;
                if error == ErrorCode::INVALID_REQUEST {
                    self.notice(Notice::ChangeRefused);
                }
                true
            }
            (_, ErrorCode::DUPLICATE_VOTER) => {
                self.notice(Notice::DuplicateId(self.id()));
                false
            }
            (_, ErrorCode::NONE) if is_current => {
                self.note_leader_heard();
                self.take_body(response.body)
            }
            (Request::FetchSnapshot(_), _) => {
                probe!("raft.snapshot_withdrawn");
                self.follower().download = None;
                false
            }
            _ => false,
        };
        if was_fruitful {
            self.exchanges.reset(peer);
        }
    }

    fn note_leader_heard(&mut self) {
        let silent_at = self.now.instant + self.settings.fetch_timeout;
        let follower = self.follower();
        (follower.contact, follower.silent_at) = (Contact::Heard, silent_at);
        self.haste.end();
        self.release_held();
    }

    fn take_body(&mut self, body: Body) -> bool {
        let start = self.log.start();
        let taken = match (body, self.follower().download.take()) {
            (Body::Diverging(end) | Body::Snapshot(end), None)
                if start.is_import() && end.epoch == start.epoch && end != start =>
            {
                let other = Notice::OtherImport { own: start.offset, leaders: end.offset };
                Err(if end.is_import() { other } else { Notice::NotImported })
            }
            (Body::Records { high_watermark, records, .. }, None) => {
                self.take_records(records, high_watermark)
            }
            (Body::Diverging(end), None) => self.take_divergence(end),
            (Body::Snapshot(id), None) => self.begin_download(id),
            (Body::Chunk(chunk), Some(download)) => self.take_chunk(chunk, download),
            _ => Err(Notice::BadReply("it does not answer the request".into())),
        };
        taken.unwrap_or_else(|notice| {
            self.notice(notice);
            false
        })
    }

    pub(crate) fn handle_begin_epoch(
        &mut self,
        epoch: LeaderEpoch,
        leader: NodeId,
        endpoints: Vec<Endpoint>,
        voter: Option<ReplicaKey>,
    ) -> ErrorCode {
        if let Err(error) = self.hear_from(epoch, leader, endpoints) {
            return error;
        }
        if matches!(self.role, Role::Prospective(_)) {
            self.follow();
        }
        if self.is_addressee(voter) { ErrorCode::NONE } else { ErrorCode::INVALID_VOTER_KEY }
    }

    pub(crate) fn handle_end_epoch(
        &mut self,
        epoch: LeaderEpoch,
        leader: NodeId,
        endpoints: Vec<Endpoint>,
        successors: &[ReplicaKey],
    ) -> ErrorCode {
        if let Err(error) = self.hear_from(epoch, leader, endpoints) {
            return error;
        }
        if matches!(self.role, Role::Follower(_)) {
            let place = successors.iter().position(|successor| successor.admits(self.key()));
            let longest = self.settings.election_backoff_max;
            let stand_at = self.now.instant + place.map_or(longest, |place| longest.min(TURN * place as u32));
            self.begin_haste();
            // A reply that is still on its way would pass for a sign of life.
            self.exchanges.give_up_all();
            self.follower().contact = Contact::Lost { stand_at };
            self.release_held();
        }
        ErrorCode::NONE
    }

    /// `leader` itself says that it has won `epoch`.
    fn hear_from(
        &mut self,
        epoch: LeaderEpoch,
        leader: NodeId,
        endpoints: Vec<Endpoint>,
    ) -> Result<(), ErrorCode> {
        self.check_sender(epoch, leader)?;
        if leader == self.id() {
            return Err(ErrorCode::INVALID_REQUEST);
        }
        self.learn(epoch, Some(leader), endpoints);
        if self.state.leader == Some(leader) { Ok(()) } else { Err(ErrorCode::INVALID_REQUEST) }
    }
}
