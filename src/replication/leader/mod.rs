//! What a leader may accept, commit and show during one leader epoch.
//!
//! - A request made under another epoch changes nothing and learns nothing (KIP-320).
//! - The high watermark moves only over what is held by every replica that the controller might count as in
//!   sync (KIP-497), and only while the ISR meets the minimum (KIP-966).
//! - A client never sees the end of a partition move backwards (KIP-207).

mod follower;
mod isr;

use std::cmp::Ordering;

use follower::Progress;
pub use follower::{FollowerFetch, Registration};
use isr::Pending;
pub use isr::{IsrAnswer, IsrProposal};
use klamm_clock::Instant;
use klamm_hooks::mutant;
use klamm_protocol::{ErrorCode, LeaderEpoch, NodeId, Offset};

/// A partition as the controller last committed it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assignment {
    pub replicas: Vec<NodeId>,
    pub isr: Vec<NodeId>,
    pub partition_epoch: i32,
    /// The leader was elected uncleanly, and has yet to report that it is ready (KIP-704).
    pub recovering: bool,
}

#[derive(Clone, Debug)]
pub struct Leadership {
    node: NodeId,
    epoch: LeaderEpoch,
    /// The log's end when this epoch began.
    epoch_start: Offset,
    assignment: Assignment,
    /// What the other replicas have reported in this epoch. Earlier reports count for nothing (KAFKA-7128).
    followers: Vec<Progress>,
    pending: Option<Pending>,
}

impl Leadership {
    pub fn begin(
        node: NodeId,
        epoch: LeaderEpoch,
        epoch_start: Offset,
        assignment: Assignment,
        now: Instant,
    ) -> Self {
        let nobody = Assignment { replicas: Vec::new(), isr: Vec::new(), ..assignment };
        let mut leadership =
            Self { node, epoch, epoch_start, assignment: nobody, followers: Vec::new(), pending: None };
        leadership.adopt(assignment, now);
        leadership
    }

    /// Takes a change within this epoch from the metadata, unless the controller's reply has brought it already.
    pub fn update(&mut self, assignment: Assignment, now: Instant) {
        if assignment.partition_epoch > self.assignment.partition_epoch {
            self.adopt(assignment, now);
        }
    }

    /// A proposal names the partition epoch that it builds on, so a newer one ends it, applied or not.
    fn adopt(&mut self, assignment: Assignment, now: Instant) {
        let mut before = std::mem::take(&mut self.followers);
        for &id in assignment.replicas.iter().filter(|&&id| id != self.node) {
            let (was_in, is_in) = (self.assignment.isr.contains(&id), assignment.isr.contains(&id));
            let known =
                before.iter().position(|follower| follower.id == id).map(|place| before.swap_remove(place));
            // One that has left starts afresh: it was fenced or too slow, and is not to be waited for.
            let mut follower = known.filter(|_| is_in || !was_in).unwrap_or_else(|| Progress::unknown(id));
            if is_in && !was_in {
                follower.admit(now);
            }
            self.followers.push(follower);
        }
        (self.assignment, self.pending) = (assignment, None);
        self.report_recovery();
    }

    pub fn epoch(&self) -> LeaderEpoch {
        self.epoch
    }

    pub fn isr(&self) -> &[NodeId] {
        &self.assignment.isr
    }

    pub fn replica_count(&self) -> usize {
        self.assignment.replicas.len()
    }

    /// Checks the epoch that a request was made under, if it names one.
    pub fn check_epoch(current: LeaderEpoch, claimed: Option<LeaderEpoch>) -> Result<(), ErrorCode> {
        match claimed.map(|claimed| claimed.cmp(&current)) {
            _ if mutant!("leader-epoch-unchecked") => Ok(()),
            Some(Ordering::Less) => Err(ErrorCode::FENCED_LEADER_EPOCH),
            Some(Ordering::Greater) => Err(ErrorCode::UNKNOWN_LEADER_EPOCH),
            Some(Ordering::Equal) | None => Ok(()),
        }
    }

    /// Goes by the committed ISR: a pending change may yet be refused.
    pub fn meets_min_isr(&self, min_isr: usize) -> bool {
        self.assignment.isr.len() >= min_isr
    }

    /// How far the high watermark may move when the leader's own log counts up to `held`.
    /// `None` while it must stand still, as it does for a member that has not fetched in this epoch.
    pub fn committable(&self, held: Offset, min_isr: usize, now: Instant) -> Option<Offset> {
        let mut ends = self.awaited(now).map(|follower| follower.log_end);
        let may_move = self.meets_min_isr(min_isr) || mutant!("commit-below-min-isr");
        ends.try_fold(held, |lowest, end| Some(lowest.min(end?))).filter(|_| may_move)
    }

    /// The replicas that the high watermark waits for, with the leader.
    pub fn waited_for(&self, now: Instant) -> Vec<NodeId> {
        std::iter::once(self.node).chain(self.awaited(now).map(|follower| follower.id)).collect()
    }

    fn awaited(&self, now: Instant) -> impl Iterator<Item = &Progress> {
        self.followers.iter().filter(move |follower| match mutant!("pending-member-not-awaited") {
            false => self.may_be_in_isr(follower.id) || follower.is_joining(now),
            true => self.isr().contains(&follower.id),
        })
    }

    /// Whether `high_watermark` is sure to be at least what any earlier leader showed.
    pub fn may_show_end(&self, high_watermark: Offset) -> bool {
        high_watermark >= self.epoch_start || mutant!("end-shown-too-early")
    }

    /// The lowest log start among the live replicas (KIP-107). `None` until each has reported one. Those of the ISR count
    /// as live: we can hear of a replica's return from the controller before our metadata shows it.
    pub fn low_watermark(&self, own_start: Offset, is_live: impl Fn(NodeId) -> bool) -> Option<Offset> {
        let is_awaited = |id| (is_live(id) || self.may_be_in_isr(id)) && !mutant!("deletion-not-awaited");
        let mut live = self.followers.iter().filter(|follower| is_awaited(follower.id));
        live.try_fold(own_start, |lowest, follower| Some(lowest.min(follower.log_start?)))
    }

    /// The follower from which a consumer should read `offset`, if one is nearer than the leader (KIP-392).
    pub fn read_replica(&self, offset: Offset, is_near: impl Fn(NodeId) -> bool) -> Option<NodeId> {
        let has_offset = |follower: &&Progress| {
            follower.log_start.is_some_and(|start| start <= offset) && follower.log_end >= Some(offset)
        };
        let near = self
            .followers
            .iter()
            .filter(|follower| self.isr().contains(&follower.id) && is_near(follower.id));
        let best = near.filter(has_offset).max_by_key(|follower| follower.log_end)?;
        (!is_near(self.node)).then_some(best.id)
    }
}
