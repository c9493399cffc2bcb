//! Moments at which a fault is likely to do harm.

use klamm_protocol::NodeId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cue {
    pub moment: Moment,
    pub node: NodeId,
}

/// What has just happened to a [`Cue`]'s node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// Its vote is on disk.
    Voted,
    QuorumWon,
    ControllerActive,
    /// It has written or fetched a snapshot.
    Snapshot,
    Registered,
    Fenced,
    /// The metadata log has committed its election as a partition's leader.
    Elected,
    /// It has begun to lead a partition.
    Leads,
    /// It asks the controller to change the ISR of a partition that it leads.
    IsrProposed,
    /// A leader asks to add it to an ISR.
    Joining,
    /// The ISR of a partition that it leads has fallen below the minimum.
    BelowMinIsr,
    /// It has cut a log back.
    Truncated,
}

impl Moment {
    pub(super) fn of(self, node: NodeId) -> Cue {
        Cue { moment: self, node }
    }
}
