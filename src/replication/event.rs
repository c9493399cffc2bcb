//! What a replica shows the simulator's checkers.

use klamm_protocol::{LeaderEpoch, NodeId, Offset, TopicId, TopicPartition};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub partition: TopicPartition,
    pub topic_id: TopicId,
    pub fact: Fact,
}

/// Each is stated after the log has changed. Ends are exclusive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fact {
    Leads {
        epoch: LeaderEpoch,
        start: Offset,
        high_watermark: Offset,
    },
    Follows {
        epoch: LeaderEpoch,
        leader: Option<NodeId>,
    },
    /// The leader stored a new batch.
    Appended {
        epoch: LeaderEpoch,
        base: Offset,
        end: Offset,
    },
    /// A follower stored what it fetched under `epoch`.
    Copied {
        epoch: LeaderEpoch,
        base: Offset,
        end: Offset,
    },
    /// The leader moved the high watermark.
    Committed {
        epoch: LeaderEpoch,
        high_watermark: Offset,
        isr: Vec<NodeId>,
        waited_for: Vec<NodeId>,
    },
    /// A follower took its high watermark from the leader.
    Learnt {
        high_watermark: Offset,
    },
    Truncated {
        from: Offset,
        to: Offset,
    },
    /// A follower emptied its log, to go on from the leader's start.
    Restarted {
        at: Offset,
    },
}
