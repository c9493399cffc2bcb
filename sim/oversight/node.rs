//! What is known of one node: its runs, its roles, and what the injector has destroyed on it.

use std::collections::{BTreeMap, BTreeSet};

use klamm_protocol::batch::RecordBatch;
use klamm_protocol::{DirectoryId, NodeId, Offset};
use klamm_replication::PartitionId;

use super::disks::LostDisk;
use super::history::History;
use super::lineage::{Name, name};
use super::quorum::{DurableState, Seat};
use super::store::{self, Change, METADATA, Store};
use crate::ghost::Role;

/// Counts the starts of a node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Run(u32);

#[derive(Default)]
pub struct Replica {
    /// In this run.
    pub role: Option<Role>,
    pub log_start: Offset,
    /// The furthest log start that each of its followers has reported.
    pub followers_starts: BTreeMap<NodeId, Offset>,
    /// The node has not yet said that it has what lies beyond this: a write may still be taken back, and a
    /// recovery has yet to find what a power loss left.
    pub unclaimed_from: Option<Offset>,
    /// The batches that the injector has destroyed here, and that have not been copied again.
    pub destroyed: BTreeSet<Name>,
    /// An era, and how far the log has been compared with its history.
    compared: (usize, Offset),
}

impl Replica {
    pub fn has_claimed(&self, batch: &RecordBatch) -> bool {
        self.unclaimed_from.is_none_or(|from| batch.header().base_offset < from)
    }

    pub fn unclaim(&mut self, from: Offset) {
        self.unclaimed_from = Some(self.unclaimed_from.map_or(from, |earlier| earlier.min(from)));
    }
}

pub struct Node {
    pub store: Store,
    pub run: Run,
    pub is_running: bool,
    /// The last run that the controller will not find to have stopped cleanly.
    pub crashed: Option<Run>,
    /// This run has got as far as taking up its replicas, and had none.
    pub began_empty: bool,
    pub seat: Seat,
    /// The offset of the last image that this run has published.
    pub applied: Offset,
    pub durable: DurableState,
    pub lost_disk: Option<LostDisk>,
    replicas: BTreeMap<PartitionId, Replica>,
}

pub fn find(nodes: &mut BTreeMap<NodeId, Node>, id: NodeId) -> &mut Node {
    nodes.get_mut(&id).expect("a node is added before it does anything")
}

impl Node {
    pub fn new(store: Store) -> Self {
        let (run, seat, durable, replicas) = Default::default();
        Self {
            store,
            run,
            is_running: false,
            crashed: None,
            began_empty: false,
            seat,
            applied: Offset::NONE,
            durable,
            lost_disk: None,
            replicas,
        }
    }

    pub fn replica(&mut self, log: PartitionId) -> &mut Replica {
        self.replicas.entry(log).or_default()
    }

    /// Whether an entry among the voters stands for the directory that this node has lost, and no longer for the node.
    pub fn has_lost(&self, listed: Option<DirectoryId>) -> bool {
        listed.is_some() && self.lost_disk.as_ref().is_some_and(|lost| lost.directory == listed)
    }

    pub fn start(&mut self) {
        (self.run, self.is_running, self.seat) = (Run(self.run.0 + 1), true, Seat::default());
        (self.applied, self.began_empty) = (Offset::NONE, false);
        for replica in self.replicas.values_mut() {
            (replica.role, replica.compared) = Default::default();
        }
    }

    pub fn has_recovered(&self) -> bool {
        self.began_empty || self.replicas.values().any(|replica| replica.role.is_some())
    }

    /// A broker that stops before it has recovered leaves the marker of an epoch that may no longer be its own.
    pub fn end(&mut self) {
        self.is_running = false;
        if !self.has_recovered() || !self.store.is_marked_clean() {
            self.crashed = Some(self.run);
        }
    }

    /// A log is of no use beyond its first missing batch, so all from there on counts as destroyed.
    pub fn take_damage(&mut self) {
        for (id, before) in self.store.rescan() {
            let (left, before, end) = (self.store.log(id).batches(), before.batches(), before.end());
            let intact = before.iter().take_while(|batch| store::holds(left, batch)).count();
            let replica = self.replica(id);
            replica.destroyed.extend(before[intact..].iter().map(name));
            replica.unclaim(before.get(intact).map_or(end, |batch| batch.header().base_offset));
            replica.compared = Default::default();
        }
        self.end();
    }

    pub fn take_wipe(&mut self) {
        self.take_damage();
        self.crashed = Some(self.run);
        for (&id, replica) in &mut self.replicas {
            replica.log_start = replica.log_start.min(self.store.log(id).end());
        }
        if self.store.log(METADATA).end() == Offset(0) {
            self.durable = DurableState::default();
        }
    }

    pub fn note(&mut self, change: &Change) {
        match *change {
            Change::Grew { log, count } => {
                let (batches, replica) =
                    (self.store.log(log).batches(), self.replicas.entry(log).or_default());
                for batch in &batches[batches.len() - count..] {
                    replica.unclaim(batch.header().base_offset);
                    replica.destroyed.remove(&name(batch));
                }
            }
            Change::Cut { log, ref batches } | Change::Gone { log, ref batches } => {
                let replica = self.replicas.entry(log).or_default();
                replica.compared = Default::default();
                if !self.is_running {
                    replica.destroyed.extend(batches.iter().map(name));
                }
            }
            Change::Trimmed(_) | Change::SnapshotPlaced(_) | Change::SnapshotRemoved => {}
        }
    }

    /// How far a log holds an era's `history`, leaving aside what lies below `start`.
    pub fn agreement(
        &mut self,
        log: PartitionId,
        (era, history): (usize, &History),
        start: Offset,
    ) -> Offset {
        let compared = &mut self.replicas.entry(log).or_default().compared;
        let from = if compared.0 == era { compared.1.max(start) } else { start };
        let reached = history.agreement(self.store.log(log).batches(), from);
        if reached > from {
            *compared = (era, reached);
        }
        reached
    }
}
