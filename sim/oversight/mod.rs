//! The checkers that watch the nodes from inside: Q1-Q5, M1-M4 and R1-R7, at each change of state.
//!
//! Nodes say through `observe!` what they have decided. What they hold is never taken from them: `store` mirrors
//! each node's logs from its simulated disk. The `quorum` checks commit the metadata log to a ghost copy, from
//! which `images` and the `model` follow. The checks of `replicas` and `leaders` then hold each partition's
//! `ledger` of committed records against that model.
//!
//! All of it is synchronous, and costs time in proportion to the event.

mod cue;
mod disks;
mod history;
mod images;
mod leaders;
mod ledger;
mod lineage;
mod model;
mod node;
mod originals;
mod quorum;
mod replicas;
mod snapshots;
mod store;
#[cfg(test)]
mod tests;

use std::any::Any;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::path::PathBuf;
use std::rc::Rc;

pub use cue::Cue;
use images::Images;
use klamm_metadata::Image;
use klamm_protocol::{NodeId, Offset};
use klamm_replication::PartitionId;
use klamm_runtime::sim::DiskEvent;
use klamm_server::Configured;
use ledger::Ledger;
pub use ledger::Loss;
use model::Model;
pub use model::Partition;
use node::Node;
use originals::Originals;
use quorum::Quorum;
pub use store::snapshot_id;
use store::{Change, Disk, METADATA, Store};

use crate::ghost::Verdict;

pub type NodeSet = BTreeSet<NodeId>;

/// What the checkers need to know of a cluster that is in none of its logs.
#[derive(Clone, Debug)]
pub struct Rules {
    /// The first voters.
    pub voters: Vec<NodeId>,
    /// `min.insync.replicas` in every node's file.
    pub min_isr: usize,
    /// `unclean.leader.election.enable` in every node's file.
    pub unclean_election: bool,
    /// Whether the faults go beyond what committed records are sure to survive, so that a loss can be certified.
    pub may_lose: bool,
}

pub struct Oversight {
    may_lose: bool,
    nodes: BTreeMap<NodeId, Node>,
    originals: Rc<RefCell<Originals>>,
    quorum: Quorum,
    images: Images,
    model: Model,
    ledgers: BTreeMap<PartitionId, Ledger>,
    cues: Vec<Cue>,
    losses: Vec<Loss>,
}

impl Oversight {
    pub fn new(rules: Rules) -> Self {
        Self {
            may_lose: rules.may_lose,
            nodes: BTreeMap::new(),
            quorum: Quorum::new(rules.voters.iter().copied().collect()),
            originals: Rc::default(),
            images: Images::default(),
            model: Model::new(&rules),
            ledgers: BTreeMap::new(),
            cues: Vec::new(),
            losses: Vec::new(),
        }
    }

    /// `directories` are its `log.dirs` and its `metadata.log.dir`.
    pub fn add_node(&mut self, id: NodeId, disk: impl Disk + 'static, directories: Vec<PathBuf>) {
        self.nodes.insert(id, Node::new(Store::new(Box::new(disk), directories, Rc::clone(&self.originals))));
    }

    /// Judges what a live process shows through `observe!`.
    pub fn observe(&mut self, id: NodeId, event: &dyn klamm_hooks::Event) -> Verdict {
        let event: &dyn Any = event;
        if let Some(event) = event.downcast_ref() {
            self.observe_replica(id, event)
        } else if let Some(event) = event.downcast_ref() {
            self.observe_raft(id, event)
        } else if let Some(event) = event.downcast_ref() {
            self.observe_control(id, event)
        } else {
            if event.is::<Configured>() && !self.has_recovered(id) {
                let has_none = self.partitions().all(|(_, partition)| !partition.replicas.contains(&id));
                node::find(&mut self.nodes, id).began_empty = has_none;
            }
            Ok(())
        }
    }

    pub fn disk_changed(&mut self, id: NodeId, event: &DiskEvent) -> Verdict {
        let node = node::find(&mut self.nodes, id);
        let Some(change) = node.store.follow(event) else { return Ok(()) };
        node.note(&change);
        // What befalls the files of a node that is down is the injector's doing.
        if !node.is_running {
            return Ok(());
        }
        match change {
            Change::Grew { log: METADATA, count } => self.metadata_written(id, count),
            Change::Grew { log, count } => self.records_written(id, log, count),
            Change::Cut { log: METADATA, batches } | Change::Gone { log: METADATA, batches } => {
                self.metadata_cut(id, &batches)
            }
            Change::Gone { log, batches } => self.folder_gone(id, log, &batches),
            Change::Cut { log, batches } => self.records_cut(id, log, &batches),
            Change::Trimmed(METADATA) | Change::SnapshotRemoved => self.check_log_joins_snapshot(id),
            Change::Trimmed(_) => Ok(()),
            Change::SnapshotPlaced(snapshot) => self.check_snapshot(id, snapshot),
        }
    }

    pub fn started(&mut self, id: NodeId) {
        node::find(&mut self.nodes, id).start();
    }

    /// Its process has returned. Whether that was a clean stop is for the disk to say.
    pub fn exited(&mut self, id: NodeId) {
        node::find(&mut self.nodes, id).end();
    }

    pub fn killed(&mut self, id: NodeId) {
        node::find(&mut self.nodes, id).end();
    }

    /// A fault has begun that will make it a suspect, so no other may count on it meanwhile.
    pub fn doomed(&mut self, id: NodeId) {
        let node = node::find(&mut self.nodes, id);
        node.crashed = Some(node.run);
    }

    /// Call once the damage is done.
    pub fn lost_power(&mut self, id: NodeId) {
        node::find(&mut self.nodes, id).take_damage();
    }

    /// Call once the files are gone.
    pub fn wiped(&mut self, id: NodeId) {
        node::find(&mut self.nodes, id).take_wipe();
    }

    /// The running controller that was activated in the newest epoch, unless it has left office.
    pub fn controller(&self) -> Option<NodeId> {
        let active = self.nodes.iter().filter(|(_, node)| node.is_running && node.seat.is_in_control());
        active.max_by_key(|(_, node)| node.seat.epoch).map(|(&id, _)| id)
    }

    /// The voters, as far as their changes are committed.
    pub fn voters(&self) -> &NodeSet {
        self.quorum.voters_at(self.metadata_end())
    }

    /// The committed metadata.
    pub fn image(&self) -> &Image {
        self.images.latest()
    }

    pub fn metadata_end(&self) -> Offset {
        self.quorum.history.end()
    }

    /// Where a node's copy of a log ends on its disk.
    pub fn log_end(&self, id: NodeId, log: PartitionId) -> Offset {
        self.nodes[&id].store.log(log).end()
    }

    /// The partitions of the topics that exist.
    pub fn partitions(&self) -> impl Iterator<Item = (PartitionId, &Partition)> {
        self.model.live_partitions()
    }

    /// Whether one more unclean stop or wipe of this node leaves every partition, internal or not, with fewer
    /// suspect replicas than its minimum ISR. A replica is suspect until it is readmitted to the ISR.
    pub fn within_budget(&self, id: NodeId) -> bool {
        let is_unaccounted = |id: &NodeId| {
            let registered = self.model.broker(*id).map(|broker| broker.run);
            self.nodes.get(id).is_some_and(|node| node.crashed.is_some() && node.crashed >= registered)
        };
        let has_room = |partition: &Partition| {
            let is_suspect =
                |it: &&NodeId| **it == id || partition.suspects.contains(it) || is_unaccounted(it);
            let fewest = partition.origin().len().min(partition.target().len());
            partition.replicas.iter().filter(is_suspect).count() < partition.min_isr.min(fewest)
        };
        let mut hosted = self.partitions().filter(|(_, partition)| partition.replicas.contains(&id));
        hosted.all(|(_, partition)| self.model.has_elr() && has_room(partition))
    }

    /// Whether this run has opened its partitions, if it has any. Until then even a clean stop makes it a suspect.
    pub fn has_recovered(&self, id: NodeId) -> bool {
        self.nodes.get(&id).is_some_and(Node::has_recovered)
    }

    /// The certificates that were issued since the last call.
    pub fn take_losses(&mut self) -> Vec<Loss> {
        mem::take(&mut self.losses)
    }

    /// The dangerous moments that have come since the last call.
    pub fn take_cues(&mut self) -> Vec<Cue> {
        mem::take(&mut self.cues)
    }
}
