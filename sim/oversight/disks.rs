//! What the checkers are told of the faults that change a log without the node's doing.

use std::collections::BTreeSet;

use klamm_protocol::{DirectoryId, NodeId, Offset};
use klamm_replication::PartitionId;

use super::ledger::Ledger;
use super::lineage::{Name, name};
use super::store::{self, METADATA};
use super::{Oversight, node};

/// A voter's metadata directory as it was when it was lost. A leader may still count what it had acknowledged.
pub struct LostDisk {
    pub directory: Option<DirectoryId>,
    pub batches: BTreeSet<Name>,
}

impl Oversight {
    /// Call before the files go.
    pub fn voter_loses_disk(&mut self, id: NodeId, directory: Option<DirectoryId>) {
        let node = node::find(&mut self.nodes, id);
        let batches = node.store.log(METADATA).batches().iter().map(name).collect();
        node.lost_disk = Some(LostDisk { directory, batches });
    }

    /// Whether all the other voters follow one leader, and have all of its log.
    pub fn is_quorum_level_without(&self, absent: NodeId) -> bool {
        let Some(leader) = self.controller().map(|id| &self.nodes[&id]) else { return false };
        let last = |node: &node::Node| node.store.log(METADATA).batches().last().map(name);
        // A log that a snapshot has replaced has no last batch. What it stands for is committed.
        let is_level = |node: &node::Node| match last(node).zip(last(leader)) {
            Some((own, leaders)) => own == leaders,
            None => node.store.log(METADATA).end() == self.metadata_end(),
        };
        let mut others = self.voters().iter().filter(|&&id| id != absent).map(|id| &self.nodes[id]);
        self.metadata_end() == leader.store.log(METADATA).end()
            && others.all(|node| node.is_running && node.seat.epoch == leader.seat.epoch && is_level(node))
    }

    /// The batch at `offset` has rotted where a recovery takes it for a torn tail, so all from there is as good as gone.
    pub fn may_be_cut(&mut self, id: NodeId, log: PartitionId, offset: Offset) {
        let node = node::find(&mut self.nodes, id);
        let doomed = Vec::from_iter(store::from(node.store.log(log).batches(), offset).iter().map(name));
        let replica = node.replica(log);
        replica.destroyed.extend(doomed);
        replica.unclaim(offset);
    }

    /// All replicas of a log are down, and are about to be replaced by empty ones at `to`.
    pub fn skipped(&mut self, log: PartitionId, to: Offset) {
        let ledger = self.ledgers.entry(log).or_insert_with(|| Ledger::new(self.may_lose));
        ledger.deleted_below = to;
        for era in ledger.eras.values_mut() {
            era.history.skip_to(to);
            era.log_start = to;
        }
    }
}
