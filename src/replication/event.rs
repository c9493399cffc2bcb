//! What a replica shows the simulator's checkers.

use klamm_protocol::{LeaderEpoch, NodeId, Offset, TopicId, TopicPartition};

use crate::{FollowerFetch, IsrProposal};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub partition: TopicPartition,
    pub topic_id: TopicId,
    pub log_start: Offset,
    pub fact: Fact,
}

/// A follower has found the leader's batch for this offset corrupt, and has not stored it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CopyRefused {
    pub partition: TopicPartition,
    pub offset: Offset,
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
        high_watermark: Offset,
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
    /// The leader is about to count a fetch, which was made under the `claimed` epoch, as progress.
    Fetched {
        claimed: Option<LeaderEpoch>,
        fetch: FollowerFetch,
    },
    /// The replica has been asked for the last epoch up to `asked` that it has, and where that ends.
    Located {
        asked: LeaderEpoch,
        answer: Option<(LeaderEpoch, Offset)>,
        log_end: Offset,
    },
    /// The leader is about to send this to the controller.
    Proposed(IsrProposal),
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
    /// Retention or DeleteRecords moved the log start.
    Trimmed,
    /// A follower emptied its log, to go on from the leader's start.
    Restarted {
        at: Offset,
    },
}
