//! The rules of the KRaft quorum (KIP-595, KIP-853), as a state machine without I/O.
//!
//! A driver reports what happened through the `handle_*` methods, then calls [`Raft::poll`] and
//! carries out each [`Effect`] until there is none. Nothing here knows what the records mean.
//!
//! Invariants:
//! - A node acts in a role only after `quorum-state` says so on disk.
//! - A restarted node never leads an epoch that it or its log has seen.
//! - The high watermark is an offset that a majority has synced, beyond the start of the leader's
//!   own epoch. It never falls.
//!
//! No messages pass between voters yet, so [`Raft::restore`] admits only a quorum of one.

mod election;
mod leader;
mod membership;
mod record;
#[cfg(test)]
mod tests;
mod voters;

use klamm_clock::Now;
use klamm_hooks::probe;
use klamm_protocol::{LeaderEpoch, NodeId, Offset};

use election::Candidate;
pub use election::{ElectionState, Synced, Unsynced};
use leader::Leader;
pub use leader::{EpochStart, QuorumDescription, VoterDescription};
pub use membership::{KRAFT_VERSIONS, Membership, Source};
pub use record::{ControlRecord, ControlRecordError};
pub use voters::{Endpoint, ReplicaKey, Voter, VoterSet, VoterSetError};

/// The offset after a log's last record, and that record's epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogEnd {
    pub offset: Offset,
    pub epoch: LeaderEpoch,
}

impl LogEnd {
    pub const EMPTY: Self = Self { offset: Offset(0), epoch: LeaderEpoch(0) };
}

/// What the driver has to do next.
#[derive(Debug)]
#[must_use]
pub enum Effect {
    /// Replace `quorum-state`, sync it, and answer with [`Raft::handle_state_synced`].
    StoreState(Unsynced),
    /// This node leads. Append these control records as the first batch of the epoch.
    BeginEpoch(EpochStart),
    /// Everything below this offset is committed.
    Commit(Offset),
}

/// Why a node cannot take its place in the quorum.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RestoreError {
    #[error(
        "the quorum has no voters: set controller.quorum.voters, or format the metadata directory \
         with --standalone"
    )]
    NoVoters,
    #[error(
        "the quorum has {0} voters, and this release of Klamm runs one node: make this node the only voter"
    )]
    SeveralVoters(usize),
    #[error(
        "this node ({local}) is not the quorum's voter ({voter}), and this release of Klamm runs one \
         node: it has to be its own only voter"
    )]
    NotTheVoter { local: ReplicaKey, voter: ReplicaKey },
    #[error("kraft.version is {0}, and Klamm supports levels 0 and 1")]
    UnsupportedVersion(i16),
    #[error("the quorum has reached the highest possible epoch, so no leader can be elected")]
    EpochsExhausted,
}

#[derive(Clone, Debug)]
enum Role {
    /// Follows no leader in this epoch.
    Unattached,
    /// Led this epoch before a restart. Its unsynced tail may be gone, so it must not lead it again.
    Resigned,
    Candidate(Candidate),
    /// Has won, and waits for `quorum-state` to say so.
    Elected(Candidate),
    Leader(Leader),
}

/// One node's part in the quorum.
#[derive(Clone, Debug)]
pub struct Raft {
    local: Voter,
    membership: Membership,
    voters: VoterSet,
    epoch: LeaderEpoch,
    role: Role,
    log_end: LogEnd,
}

impl Raft {
    /// Takes up where `quorum-state` and the log left off. `local` is this node as it wants to be
    /// listed among the voters.
    pub fn restore(
        local: Voter,
        membership: Membership,
        stored: Option<ElectionState>,
        log_end: LogEnd,
    ) -> Result<Self, RestoreError> {
        let voters = membership.voters()?.clone();
        match voters.iter().collect::<Vec<_>>()[..] {
            [only] if only.key.admits(local.key) => {}
            [only] => return Err(RestoreError::NotTheVoter { local: local.key, voter: only.key }),
            ref several => return Err(RestoreError::SeveralVoters(several.len())),
        }
        let (epoch, role) = match stored.filter(|state| state.epoch >= log_end.epoch) {
            Some(state) if state.leader == Some(local.key.id) => {
                probe!("raft.restarted_as_resigned");
                (state.epoch, Role::Resigned)
            }
            Some(state) => (state.epoch, Role::Unattached),
            None => (log_end.epoch, Role::Unattached),
        };
        if epoch.0 == i32::MAX {
            return Err(RestoreError::EpochsExhausted);
        }
        Ok(Self { local, membership, voters, epoch, role, log_end })
    }

    /// The next thing to do, if there is one.
    pub fn poll(&mut self) -> Option<Effect> {
        match &mut self.role {
            // With no other voter to hear from, there is no election timeout to sit out.
            Role::Unattached | Role::Resigned => {
                self.stand_for_election();
                self.poll()
            }
            Role::Candidate(_) => self.claim_victory().map(Effect::StoreState),
            Role::Elected(_) => None,
            Role::Leader(leader) => leader.poll(),
        }
    }

    /// The leader's log has grown to `end`, though not yet durably.
    pub fn handle_appended(&mut self, end: Offset) {
        assert!(matches!(self.role, Role::Leader(_)), "only a leader appends");
        assert!(end > self.log_end.offset, "an append moves the log's end forward");
        self.log_end = LogEnd { offset: end, epoch: self.epoch };
    }

    /// The local log is durable below `end`.
    pub fn handle_log_synced(&mut self, end: Offset) {
        assert!(end <= self.log_end.offset, "what is synced has been appended");
        if let Role::Leader(leader) = &mut self.role {
            leader.acknowledge(self.local.key.id, end);
        }
    }

    pub fn epoch(&self) -> LeaderEpoch {
        self.epoch
    }

    /// The leader of this epoch, while it is known to be in office.
    pub fn leader(&self) -> Option<NodeId> {
        matches!(self.role, Role::Leader(_)).then_some(self.local.key.id)
    }

    pub fn voters(&self) -> &VoterSet {
        &self.voters
    }

    /// The finalised `kraft.version`: 0 for a static quorum, 1 for a dynamic one.
    pub fn kraft_version(&self) -> i16 {
        self.membership.kraft_version()
    }

    /// The leader's view of the quorum. Other roles have none.
    pub fn describe(&self, now: Now) -> Option<QuorumDescription> {
        let Role::Leader(leader) = &self.role else { return None };
        Some(leader.describe(self.local.key.id, self.epoch, &self.voters, now))
    }
}
