//! Elections, and the state that has to be on disk before a node acts on one.
//!
//! A [`Leader`] can be built only from a [`Synced`], and a `Synced` only from the [`Unsynced`] that
//! the driver was given to write.

use std::collections::BTreeSet;

use klamm_protocol::{LeaderEpoch, NodeId};

use crate::leader::Leader;
use crate::{Raft, ReplicaKey, Role, VoterSet};

/// What `quorum-state` remembers across restarts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ElectionState {
    pub epoch: LeaderEpoch,
    pub leader: Option<NodeId>,
    pub vote: Option<ReplicaKey>,
}

/// An election state on its way to disk.
#[derive(Debug)]
pub struct Unsynced(ElectionState);

impl Unsynced {
    pub fn state(&self) -> &ElectionState {
        &self.0
    }

    /// The driver's word that the state would now survive a power loss.
    pub fn synced(self) -> Synced {
        Synced(self.0)
    }
}

/// Proof that an election state is durable.
#[derive(Debug)]
pub struct Synced(ElectionState);

/// The votes gathered in one epoch.
#[derive(Clone, Debug)]
pub(crate) struct Candidate {
    pub(crate) granted: BTreeSet<NodeId>,
}

impl Candidate {
    pub(crate) fn has_won(&self, voters: &VoterSet) -> bool {
        voters.ids().filter(|id| self.granted.contains(id)).count() >= voters.majority()
    }
}

impl Raft {
    pub(crate) fn stand_for_election(&mut self) {
        self.epoch = LeaderEpoch(self.epoch.0 + 1);
        self.role = Role::Candidate(Candidate { granted: BTreeSet::from([self.local.key.id]) });
    }

    /// A vote that never left this node needs no write of its own: the record of the win also
    /// rules out a second vote in this epoch.
    pub(crate) fn claim_victory(&mut self) -> Option<Unsynced> {
        let Role::Candidate(candidate) = &self.role else { return None };
        if !candidate.has_won(&self.voters) {
            return None;
        }
        self.role = Role::Elected(candidate.clone());
        Some(Unsynced(ElectionState { epoch: self.epoch, leader: Some(self.local.key.id), vote: None }))
    }

    /// `quorum-state` holds what [`Effect::StoreState`](crate::Effect::StoreState) asked for.
    pub fn handle_state_synced(&mut self, synced: Synced) {
        let Role::Elected(candidate) = &self.role else {
            unreachable!("only a win is stored, and no role follows it until it is synced");
        };
        assert_eq!(synced.0.epoch, self.epoch, "the stored win is this epoch's");
        let mut opening = vec![Leader::announcement(self.local.key.id, candidate, &self.voters)];
        if let Some(voters) = self.membership.restate(&self.local) {
            opening.extend(self.membership.records(&voters));
            self.voters = voters;
        }
        self.role = Role::Leader(Leader::take_office(synced, self.log_end.offset, &self.voters, opening));
    }
}

impl Synced {
    pub(crate) fn epoch(&self) -> LeaderEpoch {
        self.0.epoch
    }
}
