//! Changing the ISR, which only the controller can do (KIP-497).
//!
//! - There is one proposal at a time. Until it is settled, the high watermark waits for the members of both
//!   the old and the new set.
//! - It is settled by a newer partition epoch, or by a refusal that proves that it was not applied and never
//!   will be. It is sent again until then (KAFKA-14144).
//! - A member is dropped only when the metadata says so. The controller's reply can overtake a rise of
//!   `min.insync.replicas`, under which that member has entered the ELR and nothing may be committed without it.

use std::time::Duration;

use klamm_clock::Instant;
use klamm_hooks::{mutant, probe};
use klamm_protocol::{BrokerEpoch, LeaderEpoch, NodeId, Offset};

use super::{Assignment, Leadership};

/// One partition of an AlterPartition request. It always says that the leader has recovered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IsrProposal {
    pub leader_epoch: LeaderEpoch,
    pub partition_epoch: i32,
    /// Each follower with the broker epoch under which it reported its progress. The leader has `None`.
    pub isr: Vec<(NodeId, Option<BrokerEpoch>)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum IsrAnswer {
    /// The partition as the controller has it after the change.
    Committed { isr: Vec<NodeId>, partition_epoch: i32 },
    /// It was applied, and has ended a reassignment and with it this leader epoch.
    Superseded,
    /// A member is fenced, shutting down or has restarted. This attempt changed nothing.
    Ineligible,
}

#[derive(Clone, Debug)]
pub(super) struct Pending {
    isr: Vec<(NodeId, Option<BrokerEpoch>)>,
    /// The follower that an attempt may have added, or may yet add.
    candidate: Option<NodeId>,
    attempts: u32,
    /// It only waits for the metadata.
    is_granted: bool,
}

impl Leadership {
    pub(super) fn may_be_in_isr(&self, id: NodeId) -> bool {
        self.isr().contains(&id) || self.pending.as_ref().is_some_and(|pending| pending.candidate == Some(id))
    }

    /// Proposes to drop the followers that have been behind for longer than `max_lag`, and names them.
    pub fn shrink_isr(&mut self, leader_end: Offset, now: Instant, max_lag: Duration) -> Vec<NodeId> {
        let members = self
            .followers
            .iter()
            .filter(|follower| self.pending.is_none() && self.isr().contains(&follower.id));
        let laggards: Vec<_> = members
            .filter(|follower| !follower.is_in_sync(leader_end, now, max_lag))
            .map(|follower| follower.id)
            .collect();
        if !laggards.is_empty() {
            self.propose(self.isr().iter().copied().filter(|id| !laggards.contains(id)).collect(), None);
        }
        laggards
    }

    pub(super) fn propose_adding(&mut self, id: NodeId) {
        if self.pending.is_none() {
            self.propose(self.isr().iter().copied().chain([id]).collect(), Some(id));
        }
    }

    /// An unclean leader has nothing to recover, but must say so before the ISR may grow (KIP-704).
    pub(super) fn report_recovery(&mut self) {
        if self.assignment.recovering {
            probe!("replication.recovery_reported");
            self.propose(self.isr().to_vec(), None);
        }
    }

    fn propose(&mut self, members: Vec<NodeId>, candidate: Option<NodeId>) {
        let epoch_of = |id| self.followers.iter().find(|follower| follower.id == id)?.broker_epoch;
        let isr = members.into_iter().map(|id| (id, epoch_of(id))).collect();
        self.pending = Some(Pending { isr, candidate, attempts: 0, is_granted: false });
    }

    /// Whether there is one that the controller has yet to answer.
    pub fn has_proposal(&self) -> bool {
        self.pending.as_ref().is_some_and(|pending| !pending.is_granted)
    }

    pub fn has_unsent_proposal(&self) -> bool {
        self.pending.as_ref().is_some_and(|pending| pending.attempts == 0)
    }

    /// The pending proposal, for one more attempt.
    pub fn attempt_proposal(&mut self) -> Option<IsrProposal> {
        let pending = self.pending.as_mut().filter(|pending| !pending.is_granted)?;
        pending.attempts = pending.attempts.saturating_add(1);
        let partition_epoch = self.assignment.partition_epoch;
        Some(IsrProposal { leader_epoch: self.epoch, partition_epoch, isr: pending.isr.clone() })
    }

    /// Takes the answer to the latest attempt. Any other outcome leaves the proposal pending.
    pub fn settle_proposal(&mut self, sent: &IsrProposal, answer: IsrAnswer, now: Instant) {
        let is_current =
            (sent.leader_epoch, sent.partition_epoch) == (self.epoch, self.assignment.partition_epoch);
        let Some(pending @ Pending { candidate, attempts, .. }) = self.pending.take_if(|_| is_current) else {
            return;
        };
        match answer {
            IsrAnswer::Superseded => self.pending = Some(Pending { is_granted: true, ..pending }),
            IsrAnswer::Committed { isr, .. }
                if self.isr().iter().any(|id| !isr.contains(id)) && !mutant!("shrink-taken-from-reply") =>
            {
                self.pending = Some(Pending { is_granted: true, ..pending });
            }
            IsrAnswer::Committed { isr, partition_epoch } => {
                self.adopt(
                    Assignment {
                        replicas: self.assignment.replicas.clone(),
                        isr,
                        partition_epoch,
                        recovering: false,
                    },
                    now,
                );
            }
            // An earlier attempt may still be on its way, and would be applied if the candidate became eligible
            // again. Confirming the present ISR moves the partition epoch on, which voids it.
            IsrAnswer::Ineligible
                if candidate.is_some()
                    && (attempts > 1 || sent.isr.len() == self.isr().len())
                    && !mutant!("refused-retry-ends-proposal") =>
            {
                probe!("replication.doubtful_proposal_withdrawn");
                self.propose(self.isr().to_vec(), candidate);
            }
            IsrAnswer::Ineligible => {
                probe!("replication.proposal_refused");
                self.report_recovery();
            }
        }
    }
}
