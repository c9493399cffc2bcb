//! One fault: when it strikes, whom, how, and for how long.
//!
//! A step that makes no sense when its turn comes, such as pausing a dead node, does nothing.

use std::time::Duration;

use clap::ValueEnum;
use klamm_metadata::KRAFT_VERSION;
use klamm_protocol::{NodeId, Offset, TopicPartition};
use klamm_runtime::sim::{Blockage, DiskCalls};

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    /// From the start of the run.
    pub at: Duration,
    /// What it then waits for.
    pub cue: Option<Cue>,
    pub fault: Fault,
    /// When this has passed, the fault is undone: the node is started or resumed, or the way is cleared.
    pub lasting: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub target: Target,
    pub action: Action,
}

/// The nth time that a danger arises, on any node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cue {
    pub danger: Danger,
    pub nth: u32,
}

/// A moment at which a fault does the most harm, and the node that it concerns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Danger {
    /// It has written to a segment, and not synced yet.
    Unsynced,
    /// It has made, renamed or removed a file, as in a roll or a deletion.
    NameChange,
    /// It has made the folder of a new replica, and has no log in it yet.
    Creating,
    /// It has begun a segment, and may not have synced the one before.
    Rolled,
    /// It has changed its disk while starting.
    Recovery,
    /// It has changed its disk while stopping.
    Shutdown,
    /// Its process has ended.
    Down,
    /// It has passed any probe.
    RareBranch,
    Voted,
    QuorumWon,
    ControllerActive,
    /// It has written or fetched a snapshot of the metadata.
    Snapshot,
    Registered,
    Fenced,
    /// The controller has made it a partition's leader, which it may not know yet.
    Elected,
    /// It has taken up a partition's leadership.
    Leads,
    /// As a leader, it has asked for a change of the ISR.
    IsrChange,
    /// Its leader has asked to add it to the ISR.
    Joining,
    /// It leads a partition whose ISR has fallen below the minimum.
    BelowMinIsr,
    /// Its cleaner has renamed or removed a file of a swap.
    Swapping,
    /// It has cut a log back.
    Truncated,
    /// It is about to go on with a log in another directory.
    Switching,
    /// As a coordinator it has committed the decision to end a transaction, and has yet to send the markers.
    Prepared,
}

/// Nodes by id, or by their roles at the moment that the step strikes.
#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Node(NodeId),
    Controller,
    /// The nth of the other voters, counted round.
    Voter(usize),
    Leader(TopicPartition),
    /// The nth of the other replicas, counted round.
    Follower(TopicPartition, usize),
    /// The node that the step's cue concerns.
    Cued,
    Voters,
    Brokers,
    All,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// SIGTERM.
    Stop,
    Kill,
    KillInWrite,
    LosePower,
    /// A power loss, after which the node has new disks. A controller keeps its metadata log.
    Wipe,
    /// A voter loses its metadata log too. Afterwards an operator replaces it in the quorum.
    WipeVoter,
    /// SIGSTOP.
    Pause,
    Block {
        blockage: Blockage,
        way: Way,
        traffic: Traffic,
        peers: Target,
    },
    Reset {
        one_in: u32,
    },
    HalfOpen {
        one_in: u32,
    },
    /// The disk takes no job to its end. That of the metadata log may be spared.
    StallDisk {
        data_only: bool,
    },
    /// The data disks stall, and a write that is made in place blocks its thread.
    StallWrites,
    /// Only the metadata log stalls, so the node goes on serving by what it last heard.
    StallMetadata,
    /// So many calls fail. Afterwards an operator restarts the node, unless they were reads.
    FailDisk {
        calls: DiskCalls,
        count: u32,
    },
    /// Every call fails in the nth log directory, counted round. Afterwards an operator repairs it, and restarts.
    BreakDisk {
        nth: usize,
    },
    /// Another program takes all but so many bytes of the nth log directory's disk.
    FillDisk {
        nth: usize,
        left: u64,
    },
    /// An operator changes what the node has to do with a partition.
    Move {
        partition: TopicPartition,
        how: Shift,
        /// Which of the brokers or directories that would do, counted round.
        nth: usize,
    },
    /// The kernel flushes the page cache of its own accord.
    WriteBack,
    /// An operator removes every nth index and producer snapshot of a node that is not running.
    RemoveDerivedFiles {
        every: usize,
    },
    /// An operator removes the folder of the nth partition, counted round, from a node that is not running.
    RemovePartition {
        nth: usize,
    },
    /// The offset indexes of a node that is not running come to point one entry too far.
    GarbleIndexes,
    /// A bit flips in a synced batch, counted back from the newest, and round. Afterwards an operator restores it.
    Corrupt {
        partition: TopicPartition,
        back: usize,
        /// Only the batches that begin a leader epoch after another count.
        epoch_starts: bool,
    },
    /// An operator stops all replicas of the partition, and has it go on empty from this offset.
    SkipOffsets {
        partition: TopicPartition,
        to: Offset,
    },
    AdjustClock {
        jump_ms: i64,
        drift_ppm: i64,
    },
    Unregister,
    AddVoter,
    RemoveVoter,
    /// Asks the node to have settings or quotas changed.
    Alter(super::Alteration),
    /// Asks the node to have a feature's level changed.
    SetFeature {
        name: String,
        level: i16,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Shift {
    /// A broker that is no replica takes the node's place.
    HandOver,
    /// Such a broker joins the node.
    Grow,
    /// All such brokers do.
    Spread,
    Leave,
    /// The partition's reassignment is cancelled.
    Cancel,
    /// The node becomes the first replica, and is elected.
    Prefer,
    /// Its replica goes to another of its directories.
    ChangeDisk,
}

/// Which packets, as the target sees them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Way {
    Both,
    In,
    Out,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Traffic {
    /// With the peers and, if those are all nodes, with the clients.
    All,
    Nodes,
    /// On the controller listener: the quorum's, and the brokers' requests to the controller.
    Controller,
    Replicas,
    Clients,
}

impl Action {
    pub fn stalls(&self) -> bool {
        matches!(self, Self::StallDisk { .. } | Self::StallWrites | Self::StallMetadata)
    }

    /// Whether there is something to undo when the step ends.
    pub fn lasts(&self) -> bool {
        use Action::*;
        matches!(
            self,
            Stop | Kill
                | KillInWrite
                | LosePower
                | Wipe
                | Pause
                | Block { .. }
                | StallDisk { .. }
                | FailDisk { .. }
                | BreakDisk { .. }
                | FillDisk { .. }
                | WipeVoter
                | StallWrites
                | StallMetadata
                | Corrupt { .. }
        )
    }

    pub fn changes_voters(&self) -> bool {
        matches!(self, Self::AddVoter | Self::RemoveVoter)
            || matches!(self, Self::SetFeature { name, .. } if name == KRAFT_VERSION)
    }

    /// The partition that it names, if any.
    pub fn partition_mut(&mut self) -> Option<&mut TopicPartition> {
        match self {
            Self::Corrupt { partition, .. }
            | Self::SkipOffsets { partition, .. }
            | Self::Move { partition, .. } => Some(partition),
            _ => None,
        }
    }
}
