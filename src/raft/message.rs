//! What nodes say to each other, without the layout and the versions of the [`wire`](crate::wire).

use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::Bytes;
use klamm_protocol::{ErrorCode, LeaderEpoch, NodeId, Offset};

use crate::{Effect, Endpoint, LogEnd, Raft, ReplicaKey, Voter};

/// The driver's name for a request that awaits its reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(pub u64);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    Vote(Ballot),
    /// `voter` is whom the sender takes the receiver for, if it says.
    BeginEpoch {
        epoch: LeaderEpoch,
        leader: NodeId,
        endpoints: Vec<Endpoint>,
        voter: Option<ReplicaKey>,
    },
    /// `successors` has the best first.
    EndEpoch {
        epoch: LeaderEpoch,
        leader: NodeId,
        endpoints: Vec<Endpoint>,
        successors: Vec<ReplicaKey>,
    },
    Fetch(Fetch),
    FetchSnapshot(FetchSnapshot),
    AddVoter {
        voter: Voter,
        timeout: Duration,
        wait_for_commit: bool,
    },
    RemoveVoter(ReplicaKey),
    UpdateVoter {
        epoch: LeaderEpoch,
        voter: Voter,
    },
    /// Which levels of `kraft.version` the receiver supports. On the wire this is ApiVersions.
    KRaftVersions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ballot {
    pub epoch: LeaderEpoch,
    pub candidate: ReplicaKey,
    /// Whom the candidate takes the receiver for, if it says.
    pub voter: Option<ReplicaKey>,
    pub log_end: LogEnd,
    /// It asks only whether a vote would be granted, and binds nobody.
    pub pre_vote: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fetch {
    pub epoch: LeaderEpoch,
    pub replica: ReplicaKey,
    /// The end of the replica's log, all of which it has synced.
    pub from: LogEnd,
    /// A leader that has a higher one answers without waiting (KIP-1166).
    pub high_watermark: Offset,
    pub max_wait: Duration,
    pub max_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FetchSnapshot {
    pub epoch: LeaderEpoch,
    pub replica: ReplicaKey,
    pub id: LogEnd,
    pub position: i64,
    pub max_bytes: usize,
}

/// Every response tells of its sender's epoch and leader, which is how both spread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Response {
    pub error: ErrorCode,
    pub epoch: LeaderEpoch,
    pub leader: Option<NodeId>,
    pub leader_endpoints: Vec<Endpoint>,
    pub body: Body,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Body {
    Empty,
    /// Why a change of voters was refused.
    Reason(String),
    VoteGranted,
    Records {
        high_watermark: Option<Offset>,
        log_start: Offset,
        records: Bytes,
    },
    /// The leader's nearest epoch at or below the fetcher's, and where it ends.
    Diverging(LogEnd),
    /// The log no longer reaches back to the fetcher, which needs this snapshot.
    Snapshot(LogEnd),
    Chunk(Chunk),
    KRaftVersions(RangeInclusive<i16>),
}

/// A range of a snapshot's bytes, which may split a batch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chunk {
    pub id: LogEnd,
    /// Of the whole snapshot.
    pub size: i64,
    pub position: i64,
    pub bytes: Bytes,
}

impl Chunk {
    pub(crate) fn end(&self) -> i64 {
        self.position.saturating_add(self.bytes.len() as i64)
    }

    pub fn is_last(&self) -> bool {
        self.end() == self.size
    }
}

impl Response {
    /// A response that tells of no epoch.
    pub fn bare(error: ErrorCode, body: Body) -> Self {
        Self { error, epoch: LeaderEpoch::NONE, leader: None, leader_endpoints: Vec::new(), body }
    }
}

impl Raft {
    pub(crate) fn response(&self, error: ErrorCode, body: Body) -> Response {
        let leader = self.vouched_leader();
        let leader_endpoints = leader.map(|_| self.endpoints_of_leader().to_vec()).unwrap_or_default();
        Response { error, epoch: self.epoch(), leader, leader_endpoints, body }
    }

    pub(crate) fn reply(&mut self, ticket: Ticket, error: ErrorCode, body: Body) {
        self.outbox.push_back(Effect::Reply(ticket, self.response(error, body)));
    }
}
