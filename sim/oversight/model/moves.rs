//! M4 and L4: when a reassignment may drop replicas, and when it has to end (KIP-455).

use klamm_protocol::NodeId;

use super::Partition;
use crate::ghost::{Verdict, require};
use crate::oversight::NodeSet;

/// A partition as it would be after a change, if that dropped no replica.
pub(super) struct Undropped {
    pub isr: NodeSet,
    pub elr: NodeSet,
    /// Those that the move was adding.
    pub adding: NodeSet,
}

impl Partition {
    /// The replicas from before a move that is under way.
    pub fn origin(&self) -> Vec<NodeId> {
        self.replicas.iter().copied().filter(|id| !self.adding.contains(id)).collect()
    }

    /// Those that it will have afterwards.
    pub fn target(&self) -> Vec<NodeId> {
        self.replicas.iter().copied().filter(|id| !self.removing.contains(id)).collect()
    }

    /// M4, once the replicas are the new ones.
    pub(super) fn judge_drop(&self, Undropped { isr, elr, adding }: &Undropped) -> Verdict {
        let Self { name, replicas, min_isr, .. } = self;
        let left = |pool: &NodeSet| replicas.iter().filter(|id| pool.contains(id)).count();
        let candidates = isr | elr;
        require!(
            "M4",
            left(&candidates) >= candidates.len().min(*min_isr),
            "{name} goes on with the replicas {replicas:?}, too few of which are among its candidates {candidates:?}"
        );
        require!(
            "M4",
            left(isr) >= (isr - adding).len().min(replicas.len()),
            "{name} goes on with the replicas {replicas:?}, which weakens its ISR {isr:?}"
        );
        Ok(())
    }

    /// L4: a move does not go on once M4 would let it end.
    pub fn check_move_has_ended(&self) -> Verdict {
        let Self { name, isr, elr, adding, removing, min_isr, .. } = self;
        let (target, candidates) = (NodeSet::from_iter(self.target()), isr | elr);
        let could_end = adding.is_subset(isr)
            && (&target & isr).len() >= (isr - adding).len().clamp(1, target.len())
            && (&target & &candidates).len() >= candidates.len().min(*min_isr).min(target.len());
        require!(
            "L4",
            !could_end || adding.is_empty() && removing.is_empty(),
            "the move of {name} to {target:?} does not end, although its ISR is {isr:?}"
        );
        Ok(())
    }
}
