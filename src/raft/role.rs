//! The roles, and how news of an epoch and its leader moves a node between them.
//!
//! ```text
//! Unattached ──► Prospective ──► Candidate ──► Leader ──► Resigned ──► Unattached
//!     │            ▲     │           │
//!     └──► Follower ◄────┴───────────┘          Any role: to Unattached or Follower on a higher epoch
//! ```
//!
//! An observer is only ever unattached or a follower.

use std::mem;

use klamm_clock::Instant;
use klamm_hooks::{mutant, observe, probe};
use klamm_protocol::{ErrorCode, LeaderEpoch, NodeId};

use crate::election::Tally;
use crate::follower::{Contact, Follower};
use crate::leader::{Leader, Resigned};
use crate::{Effect, ElectionState, Endpoint, Event, Notice, Raft, ReplicaKey, Response};

#[derive(Debug)]
pub(crate) enum Role {
    /// Knows of no leader in this epoch.
    Unattached {
        stand_at: Instant,
    },
    Follower(Follower),
    /// Asks for pre-votes, without leaving its epoch.
    Prospective(Tally),
    Candidate(Tally),
    Leader(Leader),
    /// Led this epoch, and never will again.
    Resigned(Resigned),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RoleName {
    Unattached,
    Follower,
    Prospective,
    Candidate,
    Leader,
    Resigned,
}

impl Raft {
    pub fn role(&self) -> RoleName {
        match self.role {
            Role::Unattached { .. } => RoleName::Unattached,
            Role::Follower(_) => RoleName::Follower,
            Role::Prospective(_) => RoleName::Prospective,
            Role::Candidate(_) => RoleName::Candidate,
            Role::Leader(_) => RoleName::Leader,
            Role::Resigned(_) => RoleName::Resigned,
        }
    }

    /// The leader of this epoch, unless that was this node and is no longer.
    pub fn leader(&self) -> Option<NodeId> {
        self.state.leader.filter(|&id| id != self.id() || self.role() == RoleName::Leader)
    }

    /// Where to dial the leader.
    pub fn leader_endpoint(&self) -> Option<&Endpoint> {
        Endpoint::named(self.endpoints_of_leader(), &self.settings.listener)
    }

    /// Whether this node leads, or has heard from its leader within the fetch timeout.
    pub fn is_in_touch(&self) -> bool {
        matches!(self.role, Role::Leader(_) | Role::Follower(Follower { contact: Contact::Heard, .. }))
    }

    /// The leader that others are told of. One that seems gone is not passed on.
    pub(crate) fn vouched_leader(&self) -> Option<NodeId> {
        let vouches = self.is_in_touch()
            || matches!(self.role, Role::Follower(Follower { contact: Contact::Untried, .. }));
        self.state.leader.filter(|_| vouches)
    }

    /// A static quorum goes by its configuration. In a dynamic one the log may lag behind what was heard.
    pub(crate) fn endpoints_of_leader(&self) -> &[Endpoint] {
        let listed = self.state.leader.and_then(|id| self.membership.voters()?.get(id));
        let is_static = self.membership.kraft_version() == 0 && self.state.leader != Some(self.id());
        match listed {
            Some(voter) if is_static || self.leader_endpoints.is_empty() => &voter.endpoints,
            _ => &self.leader_endpoints,
        }
    }

    /// The role after a restart.
    pub(crate) fn resume(&mut self) {
        match self.state.leader {
            Some(leader) if leader == self.id() && mutant!("leader-resumes-its-epoch") => {
                self.take_office(&[])
            }
            // The unsynced tail of its log may be gone, so it must not lead the epoch again (KAFKA-10527).
            Some(leader) if leader == self.id() => {
                probe!("raft.restarted_as_resigned");
                self.resign();
            }
            Some(_) => self.follow(),
            None => self.wait_unattached(),
        }
    }

    /// Does whatever time and the last input call for.
    pub(crate) fn step(&mut self) {
        loop {
            self.wake = Instant::NEVER;
            let before = (self.role(), self.epoch());
            match self.role {
                Role::Unattached { .. } if !self.may_stand() => self.look_for_leader(),
                Role::Unattached { stand_at } => {
                    if self.is_due(stand_at) {
                        self.ask_for_pre_votes();
                    }
                }
                Role::Follower(_) => self.step_follower(),
                Role::Prospective(_) | Role::Candidate(_) => self.step_election(),
                Role::Leader(_) => self.step_leader(),
                Role::Resigned(_) => self.step_resigned(),
            }
            if before == (self.role(), self.epoch()) {
                return;
            }
        }
    }

    /// Changes role, and answers whoever was waiting on the old one.
    pub(crate) fn enter(&mut self, role: Role) {
        let old = mem::replace(&mut self.role, role);
        self.exchanges.give_up_all();
        observe!(Event::Entered {
            node: self.id(),
            epoch: self.epoch(),
            role: self.role(),
            leader: self.state.leader,
            log_end: self.log.end(),
        });
        match old {
            Role::Leader(leader) => self.dismiss(leader),
            Role::Follower(follower) => self.decide_held(follower.held),
            _ => {}
        }
    }

    pub(crate) fn open_epoch(&mut self, epoch: LeaderEpoch) {
        assert!(epoch > self.epoch(), "epochs only rise");
        self.state = ElectionState { epoch, leader: None, vote: None };
        self.leader_endpoints.clear();
    }

    pub(crate) fn wait_unattached(&mut self) {
        let stand_at = self.now.instant + self.election_delay();
        self.enter(Role::Unattached { stand_at });
    }

    /// Takes in what a response says of its sender's epoch, and says whether this node's role still stands.
    pub(crate) fn learn_from(&mut self, response: &Response) -> bool {
        let before = (self.role(), self.epoch());
        self.learn(response.epoch, response.leader, response.leader_endpoints.clone());
        before == (self.role(), self.epoch())
    }

    pub(crate) fn learn(&mut self, epoch: LeaderEpoch, leader: Option<NodeId>, endpoints: Vec<Endpoint>) {
        if epoch < self.epoch() || epoch.0 == i32::MAX {
            return;
        }
        let is_new_epoch = epoch > self.epoch();
        if is_new_epoch {
            self.open_epoch(epoch);
        }
        // Only its own count of votes makes a node the leader.
        match (leader.filter(|&id| id != self.id()), self.state.leader) {
            (Some(claimed), Some(known)) if claimed != known => {
                self.notice(Notice::TwoLeaders { epoch, known, claimed })
            }
            (Some(_), Some(_)) if self.is_in_touch() || endpoints.is_empty() => {}
            (Some(_), Some(_)) => self.leader_endpoints = endpoints,
            (Some(leader), None) => {
                self.state.leader = Some(leader);
                self.leader_endpoints = endpoints;
                self.haste.end();
                self.follow();
            }
            (None, _) if is_new_epoch => match self.role {
                // Its timer runs on, or a candidate that cannot win could keep it from ever standing.
                Role::Unattached { stand_at } => self.enter(Role::Unattached { stand_at }),
                _ => self.wait_unattached(),
            },
            (None, _) => {}
        }
    }

    /// The check that Vote, BeginQuorumEpoch and EndQuorumEpoch share.
    pub(crate) fn check_sender(&self, epoch: LeaderEpoch, sender: NodeId) -> Result<(), ErrorCode> {
        if epoch < self.epoch() {
            probe!("raft.stale_request");
            Err(ErrorCode::FENCED_LEADER_EPOCH)
        } else if sender.0 < 0 || epoch.0 == i32::MAX {
            Err(ErrorCode::INVALID_REQUEST)
        } else {
            Ok(())
        }
    }

    /// Whether a request that names the voter it is meant for has reached that voter.
    pub(crate) fn is_addressee(&self, voter: Option<ReplicaKey>) -> bool {
        voter.is_none_or(|voter| voter.admits(self.key()))
    }

    pub(crate) fn notice(&mut self, notice: Notice) {
        self.outbox.push_back(Effect::Notice(notice));
    }
}
