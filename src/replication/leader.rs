//! What a leader may accept, commit and show during one leader epoch.
//!
//! - A request made under another epoch changes nothing and learns nothing (KIP-320).
//! - The high watermark moves only over what the whole ISR holds, and only while the ISR meets the
//!   minimum (KIP-966).
//! - A client never sees the end of a partition move backwards (KIP-207).

use std::cmp::Ordering;

use klamm_protocol::{ErrorCode, LeaderEpoch, NodeId, Offset};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leadership {
    node: NodeId,
    epoch: LeaderEpoch,
    /// The log's end when this epoch began.
    epoch_start: Offset,
    replica_count: usize,
    isr: Vec<NodeId>,
}

impl Leadership {
    pub fn begin(
        node: NodeId,
        epoch: LeaderEpoch,
        epoch_start: Offset,
        replicas: &[NodeId],
        isr: &[NodeId],
    ) -> Self {
        Self { node, epoch, epoch_start, replica_count: replicas.len(), isr: isr.to_vec() }
    }

    /// The controller has changed the replicas or the ISR within this epoch.
    pub fn update(&mut self, replicas: &[NodeId], isr: &[NodeId]) {
        *self = Self::begin(self.node, self.epoch, self.epoch_start, replicas, isr);
    }

    pub fn epoch(&self) -> LeaderEpoch {
        self.epoch
    }

    /// Checks the epoch that a request was made under, if it names one.
    pub fn check_epoch(&self, claimed: Option<LeaderEpoch>) -> Result<(), ErrorCode> {
        match claimed.map(|claimed| claimed.cmp(&self.epoch)) {
            Some(Ordering::Less) => Err(ErrorCode::FENCED_LEADER_EPOCH),
            Some(Ordering::Greater) => Err(ErrorCode::UNKNOWN_LEADER_EPOCH),
            Some(Ordering::Equal) | None => Ok(()),
        }
    }

    /// A partition with fewer replicas than `min.insync.replicas` needs all that it has.
    pub fn meets_min_isr(&self, min_insync_replicas: usize) -> bool {
        self.isr.len() >= min_insync_replicas.min(self.replica_count)
    }

    /// How far the high watermark may move when the leader's own log counts up to `held`.
    /// `None` while it must stand still, as it does for any ISR member whose progress is unknown.
    pub fn committable(&self, held: Offset, min_insync_replicas: usize) -> Option<Offset> {
        let progress = |&member: &NodeId| (member == self.node).then_some(held);
        self.isr.iter().map(progress).min().flatten().filter(|_| self.meets_min_isr(min_insync_replicas))
    }

    /// Whether `high_watermark` is sure to be at least what any earlier leader showed.
    pub fn may_show_end(&self, high_watermark: Offset) -> bool {
        high_watermark >= self.epoch_start
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn leader(replicas: &[i32], isr: &[i32]) -> Leadership {
        let nodes = |ids: &[i32]| ids.iter().copied().map(NodeId).collect::<Vec<_>>();
        Leadership::begin(NodeId(1), LeaderEpoch(5), Offset(100), &nodes(replicas), &nodes(isr))
    }

    #[test]
    fn only_the_current_epoch_or_none_is_served() {
        let outcomes = [None, Some(4), Some(5), Some(6)]
            .map(|epoch| leader(&[1], &[1]).check_epoch(epoch.map(LeaderEpoch)));
        assert_eq!(
            outcomes,
            [Ok(()), Err(ErrorCode::FENCED_LEADER_EPOCH), Ok(()), Err(ErrorCode::UNKNOWN_LEADER_EPOCH)]
        );
    }

    #[test]
    fn a_sole_replica_commits_what_it_holds_whatever_the_minimum() {
        assert_eq!(leader(&[1], &[1]).committable(Offset(120), 2), Some(Offset(120)));
    }

    #[test]
    fn the_high_watermark_stands_still_below_the_minimum() {
        assert_eq!(leader(&[1, 2], &[1]).committable(Offset(120), 2), None);
        assert_eq!(leader(&[1, 2], &[1]).committable(Offset(120), 1), Some(Offset(120)));
    }

    #[test]
    fn the_high_watermark_waits_for_a_member_that_has_not_fetched() {
        let mut leader = leader(&[1, 2], &[1, 2]);
        assert_eq!(leader.committable(Offset(120), 1), None);
        leader.update(&[NodeId(1), NodeId(2)], &[NodeId(1)]);
        assert_eq!(leader.committable(Offset(120), 1), Some(Offset(120)));
    }

    #[test]
    fn the_end_is_hidden_until_the_high_watermark_reaches_the_epoch() {
        let leader = leader(&[1], &[1]);
        assert!(!leader.may_show_end(Offset(99)) && leader.may_show_end(Offset(100)));
    }
}
