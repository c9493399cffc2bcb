//! One partition's replicas, leader and epochs.
//!
//! A change record carries no epochs: every node counts them, and must count exactly as Kafka does. The
//! partition epoch rises with each change. The leader epoch rises whenever the record names a leader, even
//! the present one, or none.

use klamm_protocol::records::metadata::{PartitionChangeRecord, PartitionRecord};
use klamm_protocol::{DirectoryId, LeaderEpoch, NodeId};

use crate::replay::Inconsistency;

const SAME_LEADER: NodeId = NodeId(-2);
const SAME_RECOVERY_STATE: i8 = -1;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Partition {
    /// In order of preference as leader.
    pub replicas: Vec<NodeId>,
    /// The directory of each of `replicas`.
    pub directories: Vec<DirectoryId>,
    pub isr: Vec<NodeId>,
    pub leader: Option<NodeId>,
    pub leader_epoch: LeaderEpoch,
    pub partition_epoch: i32,
    /// The leader was elected from outside the ISR, and has not yet reported its recovery (KIP-704).
    pub recovering: bool,
    /// What a reassignment in progress adds and removes.
    pub adding: Vec<NodeId>,
    pub removing: Vec<NodeId>,
    /// Eligible leader replicas (KIP-966).
    pub elr: Vec<NodeId>,
    pub last_known_elr: Vec<NodeId>,
}

/// The size of ISR below which the high watermark stands still, for a `min.insync.replicas` of `configured`.
///
/// The controller keeps a replica eligible to lead on the strength of that, so both it and the leader ask here.
pub fn effective_min_isr(configured: usize, replica_count: usize) -> usize {
    configured.min(replica_count)
}

impl Partition {
    /// `None` if `broker` has no replica.
    pub fn directory_of(&self, broker: NodeId) -> Option<DirectoryId> {
        self.replicas
            .iter()
            .zip(&self.directories)
            .find(|(id, _)| **id == broker)
            .map(|(_, directory)| *directory)
    }

    /// Whether a reassignment is in progress.
    pub fn is_moving(&self) -> bool {
        !self.adding.is_empty() || !self.removing.is_empty()
    }

    /// The replicas that it had before a reassignment in progress.
    pub fn origin(&self) -> Vec<NodeId> {
        self.replicas.iter().copied().filter(|id| !self.adding.contains(id)).collect()
    }

    /// The replicas that it will have after one.
    pub fn target(&self) -> Vec<NodeId> {
        self.replicas.iter().copied().filter(|id| !self.removing.contains(id)).collect()
    }

    pub(crate) fn new(record: &PartitionRecord) -> Result<Self, Inconsistency> {
        Ok(Self {
            replicas: record.replicas.clone(),
            directories: directories(&record.directories, &record.replicas)?,
            isr: record.isr.iter().copied().map(NodeId).collect(),
            leader: record.leader.known(),
            leader_epoch: record.leader_epoch,
            partition_epoch: record.partition_epoch,
            recovering: is_recovering(record.leader_recovery_state)?,
            adding: record.adding_replicas.clone(),
            removing: record.removing_replicas.clone(),
            elr: record.eligible_leader_replicas.clone().unwrap_or_default(),
            last_known_elr: record.last_known_elr.clone().unwrap_or_default(),
        })
    }

    pub(crate) fn changed(&self, record: &PartitionChangeRecord) -> Result<Self, Inconsistency> {
        let either = |new: &Option<Vec<NodeId>>, old: &Vec<NodeId>| new.as_ref().unwrap_or(old).clone();
        let next = |epoch: i32| epoch.checked_add(1).ok_or(Inconsistency::EpochOverflow);
        let replicas = either(&record.replicas, &self.replicas);
        let (leader, leader_epoch) = match record.leader {
            SAME_LEADER => (self.leader, self.leader_epoch),
            leader => (leader.known(), LeaderEpoch(next(self.leader_epoch.0)?)),
        };
        Ok(Self {
            directories: match &record.directories {
                Some(new) => directories(new, &replicas)?,
                None if self.directories.len() == replicas.len() => self.directories.clone(),
                // A reassignment from before records had directories.
                None => directories(&[], &replicas)?,
            },
            replicas,
            isr: either(&record.isr, &self.isr),
            leader,
            leader_epoch,
            partition_epoch: next(self.partition_epoch)?,
            recovering: match record.leader_recovery_state {
                SAME_RECOVERY_STATE => self.recovering,
                state => is_recovering(state)?,
            },
            adding: either(&record.adding_replicas, &self.adding),
            removing: either(&record.removing_replicas, &self.removing),
            elr: either(&record.eligible_leader_replicas, &self.elr),
            last_known_elr: either(&record.last_known_elr, &self.last_known_elr),
        })
    }

    /// `None` if there is nothing to clear, in which case the partition epoch stays too.
    pub(crate) fn without_elr(&self) -> Result<Option<Self>, Inconsistency> {
        if self.elr.is_empty() && self.last_known_elr.is_empty() {
            return Ok(None);
        }
        let clearing = PartitionChangeRecord {
            eligible_leader_replicas: Some(Vec::new()),
            last_known_elr: Some(Vec::new()),
            ..PartitionChangeRecord::default()
        };
        self.changed(&clearing).map(Some)
    }
}

fn directories(given: &[DirectoryId], replicas: &[NodeId]) -> Result<Vec<DirectoryId>, Inconsistency> {
    match given.len() {
        0 => Ok(vec![DirectoryId::MIGRATING; replicas.len()]),
        count if count == replicas.len() => Ok(given.to_vec()),
        count => Err(Inconsistency::DirectoryCount { directories: count, replicas: replicas.len() }),
    }
}

fn is_recovering(state: i8) -> Result<bool, Inconsistency> {
    match state {
        0 => Ok(false),
        1 => Ok(true),
        value => Err(Inconsistency::Value { field: "leaderRecoveryState", value: value.into() }),
    }
}
