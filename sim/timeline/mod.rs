//! A run as typed events in the order in which they happened, for the picture and the stories.
//!
//! It is recorded only when asked for. The recorder only reads: it draws no random number, starts no task and
//! adds nothing to the fingerprint, so a run and its hash are the same with it and without it.

mod changes;
mod outcome;
mod recorder;
#[cfg(test)]
mod tests;
mod words;

use std::time::Duration;

use klamm_controller::Election;
use klamm_protocol::{ErrorCode, LeaderEpoch, NodeId, Offset};
use klamm_raft::RoleName;
pub use outcome::Outcome;
pub use recorder::{about, add_node, begin, committed, fault, finish, here, observed, on, remark, stage};
use tracing::Level;

use crate::ghost::{LogId, Violation};
use crate::oversight::Loss;
use crate::plan::Action;

#[derive(Debug, Default)]
pub struct Timeline {
    /// Times never fall.
    pub entries: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// Since the run began.
    pub at: Duration,
    /// Who acts, or to whom it happens. `None` for the cluster as a whole.
    pub node: Option<NodeId>,
    /// A topic that is made anew has another id. The metadata log is a partition like any other.
    pub partition: Option<LogId>,
    pub what: What,
}

/// Displays as a phrase that follows the entry's node and partition.
#[derive(Clone, Debug, PartialEq)]
pub enum What {
    Life(Life),
    Fault(FaultId, Action),
    /// Only for an action that lasts.
    FaultOver(FaultId, Action),
    /// The node's own view.
    Quorum {
        role: RoleName,
        epoch: LeaderEpoch,
        leader: Option<NodeId>,
    },
    /// It becomes the active controller.
    Activated,
    Deposed,
    /// A voter concludes that this broker's process is dead.
    Condemned(NodeId),
    /// It acts on the metadata up to this offset.
    Applied(Offset),
    /// Committed.
    Voters(Vec<NodeId>),
    /// Committed.
    Standing(Standing),
    /// Committed. `before` is `None` for a new partition.
    Assigned {
        before: Option<Box<Assignment>>,
        now: Box<Assignment>,
        election: Option<Election>,
    },
    /// Committed.
    Deleted,
    /// The node's own view, with the offsets that it has after the move.
    Replica {
        moved: Move,
        end: Offset,
        high_watermark: Offset,
    },
    /// The node's reply to a write has reached the producer: the first record's offset, or an error.
    Answered {
        client: String,
        acks: i16,
        records: usize,
        outcome: Result<Offset, ErrorCode>,
    },
    /// A steady writer gives a write up that the node has not answered.
    Abandoned {
        client: String,
    },
    Loss(Loss),
    Logged(Level, String),
    Probe(&'static str),
    /// The run enters its next part.
    Stage(&'static str),
    /// A step of the plan has not done what it says, and why.
    Remark(String),
    /// At most one, and the one that the report names.
    Violation(Violation),
}

/// Counts the faults of a run from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FaultId(pub usize);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Life {
    Started,
    /// It has been told to stop.
    Stopping,
    Paused,
    Resumed,
    Stopped,
    GaveUp(String),
    /// By a signal or a power loss.
    Killed,
}

impl Life {
    /// `outcome` is what the process returned, unless it was killed.
    pub fn ended_with(outcome: Option<Result<(), String>>) -> Self {
        outcome.map_or(Self::Killed, |outcome| outcome.map_or_else(Self::GaveUp, |()| Self::Stopped))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// Under a new broker epoch, and fenced.
    Registered,
    Unfenced,
    ShuttingDown,
    Fenced,
    Unregistered,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assignment {
    pub leader: Option<NodeId>,
    pub epoch: LeaderEpoch,
    pub replicas: Vec<NodeId>,
    /// In id order, as is `elr`.
    pub isr: Vec<NodeId>,
    pub elr: Vec<NodeId>,
    pub min_isr: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Move {
    Leads(LeaderEpoch),
    Follows(LeaderEpoch, Option<NodeId>),
    /// As a leader, from this offset.
    Appended(Offset),
    /// As a follower, from this offset.
    Copied(Offset),
    /// It asks the controller for this ISR.
    Proposed(Vec<NodeId>),
    /// As a leader it moves the high watermark, having waited for these. The quorum's leader names none.
    Committed(Vec<NodeId>),
    /// As a follower it takes the leader's high watermark.
    Learnt,
    /// From this end.
    Truncated(Offset),
    /// The log starts here.
    Trimmed(Offset),
    /// A follower empties its log, to go on from the leader's start or snapshot.
    Restarted,
    /// Of the metadata, up to this offset.
    Snapshot(Offset),
}
