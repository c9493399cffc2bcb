//! Moments at which a fault is likely to do harm.

use klamm_protocol::NodeId;

use crate::plan::Danger;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cue {
    pub danger: Danger,
    pub node: NodeId,
}

impl Danger {
    pub(super) fn of(self, node: NodeId) -> Cue {
        Cue { danger: self, node }
    }
}
