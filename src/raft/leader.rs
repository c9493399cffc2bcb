//! The leader's role: opening an epoch, and deciding what is committed.
//!
//! An entry of an earlier epoch can sit on a majority and still be overwritten by a later leader,
//! so nothing is committed until an entry of the leader's own epoch is (KAFKA-12619).

use std::collections::BTreeMap;

use klamm_clock::Now;
use klamm_protocol::records::control::{LeaderChangeMessage, LeaderChangeVoter};
use klamm_protocol::{LeaderEpoch, NodeId, Offset};

use crate::election::Candidate;
use crate::{ControlRecord, Effect, Synced, Voter, VoterSet};

/// The first batch of an epoch.
#[derive(Clone, Debug, PartialEq)]
pub struct EpochStart {
    pub epoch: LeaderEpoch,
    pub records: Vec<ControlRecord>,
}

/// What DescribeQuorum reports.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QuorumDescription {
    pub leader: NodeId,
    pub epoch: LeaderEpoch,
    pub high_watermark: Option<Offset>,
    pub voters: Vec<VoterDescription>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VoterDescription {
    pub voter: Voter,
    /// How far it has synced, if it has said so in this epoch.
    pub log_end: Option<Offset>,
    /// When it last held the leader's whole log, by the wall clock.
    pub caught_up_ms: Option<i64>,
}

#[derive(Clone, Debug)]
pub(crate) struct Leader {
    epoch_start: Offset,
    /// Until the driver has been told to append it.
    opening: Option<EpochStart>,
    /// How far each voter has synced. An offset that is not durable never counts (KAFKA-10533).
    synced: BTreeMap<NodeId, Option<Offset>>,
    majority: usize,
    high_watermark: Option<Offset>,
}

impl Leader {
    pub(crate) fn take_office(
        win: Synced,
        epoch_start: Offset,
        voters: &VoterSet,
        records: Vec<ControlRecord>,
    ) -> Self {
        Self {
            epoch_start,
            opening: Some(EpochStart { epoch: win.epoch(), records }),
            synced: voters.ids().map(|id| (id, None)).collect(),
            majority: voters.majority(),
            high_watermark: None,
        }
    }

    pub(crate) fn announcement(leader_id: NodeId, election: &Candidate, voters: &VoterSet) -> ControlRecord {
        let entry = |voter_id| LeaderChangeVoter { voter_id, ..Default::default() };
        ControlRecord::LeaderChange(LeaderChangeMessage {
            leader_id,
            voters: voters.ids().map(entry).collect(),
            granting_voters: election.granted.iter().copied().map(entry).collect(),
            ..Default::default()
        })
    }

    /// `voter` holds the log below `end` durably.
    pub(crate) fn acknowledge(&mut self, voter: NodeId, end: Offset) {
        if let Some(synced) = self.synced.get_mut(&voter) {
            *synced = Some(end).max(*synced);
        }
    }

    pub(crate) fn poll(&mut self) -> Option<Effect> {
        if let Some(opening) = self.opening.take() {
            return Some(Effect::BeginEpoch(opening));
        }
        let committed = self.held_by_majority().filter(|&end| end > self.epoch_start)?;
        (Some(committed) > self.high_watermark).then(|| {
            self.high_watermark = Some(committed);
            Effect::Commit(committed)
        })
    }

    fn held_by_majority(&self) -> Option<Offset> {
        let mut ends: Vec<_> = self.synced.values().copied().collect();
        ends.sort_unstable();
        ends[ends.len() - self.majority]
    }

    pub(crate) fn describe(
        &self,
        leader: NodeId,
        epoch: LeaderEpoch,
        voters: &VoterSet,
        now: Now,
    ) -> QuorumDescription {
        let voters = voters.iter().map(|voter| VoterDescription {
            voter: voter.clone(),
            log_end: self.synced.get(&voter.key.id).copied().flatten(),
            caught_up_ms: (voter.key.id == leader).then_some(now.wall_ms),
        });
        QuorumDescription { leader, epoch, high_watermark: self.high_watermark, voters: voters.collect() }
    }
}
