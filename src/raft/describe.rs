//! What DescribeQuorum reports (KIP-836).

use klamm_clock::Now;
use klamm_protocol::{LeaderEpoch, NodeId, Offset};

use crate::role::Role;
use crate::serve::OBSERVER_EXPIRY;
use crate::{Raft, ReplicaKey, Voter};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QuorumDescription {
    pub leader: NodeId,
    pub epoch: LeaderEpoch,
    pub high_watermark: Option<Offset>,
    pub voters: Vec<(Voter, ReplicaDescription)>,
    pub observers: Vec<ReplicaDescription>,
}

/// What is `None` has not been seen in this epoch. Times are by the leader's wall clock.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReplicaDescription {
    pub key: ReplicaKey,
    pub log_end: Option<Offset>,
    pub fetched_ms: Option<i64>,
    pub caught_up_ms: Option<i64>,
}

impl Raft {
    /// The leader's view of the quorum. Other roles have none.
    pub fn describe(&self, now: Now) -> Option<QuorumDescription> {
        let Role::Leader(leader) = &self.role else { return None };
        let describe = |key: ReplicaKey| {
            if key.admits(self.key()) {
                let now_ms = Some(now.wall_ms);
                return ReplicaDescription {
                    key,
                    log_end: Some(self.synced),
                    fetched_ms: now_ms,
                    caught_up_ms: now_ms,
                };
            }
            let progress = leader.replicas.get(&key);
            ReplicaDescription {
                key,
                log_end: progress.and_then(|it| it.end),
                fetched_ms: progress.and_then(|it| it.fetched).map(|(when, _)| when.wall_ms),
                caught_up_ms: progress.and_then(|it| it.caught_up).map(|when| when.wall_ms),
            }
        };
        let recent =
            leader.replicas.iter().filter(|(_, replica)| now.instant - replica.heard_at < OBSERVER_EXPIRY);
        let observers =
            recent.map(|(&key, _)| key).chain([self.key()]).filter(|&key| self.voter(key).is_none());
        Some(QuorumDescription {
            leader: self.id(),
            epoch: self.epoch(),
            high_watermark: self.high_watermark_as_leader(),
            voters: self.voters().map(|voter| (voter.clone(), describe(voter.key))).collect(),
            observers: observers.map(describe).collect(),
        })
    }
}
