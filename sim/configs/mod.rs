//! The checks of what administrators change: M5, K1-K3, and D4 and L7 under settings that move.
//!
//! The committed metadata is read into plain values, from which `layers` works out what is in force on a node, by
//! rules and defaults that share nothing with Klamm's. A node may lag, so it is held to a *window* of the log: from
//! the last image whose settings it has reported, up to the last that it has been given.

mod conduct;
mod equipment;
pub mod keys;
mod layers;
mod orders;
mod reports;
mod stored;
#[cfg(test)]
mod tests;
mod wish;

use std::collections::BTreeMap;

use klamm_protocol::records::metadata::MetadataRecord;
use klamm_protocol::{NodeId, Offset};
use klamm_replication::PartitionId;
pub use layers::{ANONYMOUS, CLIENT, EXTRA_LISTENER, Layers, USER};
pub use orders::Answer;
use orders::Orders;
pub use reports::Report;
pub use stored::{Entity, Resource, Stored, Values, level, resource_of};
pub use wish::{Deed, Edit, Wish};

use crate::ghost::Verdict;

pub struct Configs {
    pub orders: Orders,
    /// Each state that the log has had, with the offset from which it holds.
    states: Vec<(Offset, Stored)>,
    nodes: BTreeMap<NodeId, Node>,
    /// The fewest that each partition has had.
    replicas: BTreeMap<PartitionId, usize>,
}

#[derive(Default)]
struct Node {
    file: Values,
    /// The ends of its window, as places in `states`.
    reported: usize,
    given: usize,
    /// Whether its present process has reported any settings.
    has_reported: bool,
    /// The size of each of that process's pools.
    pools: BTreeMap<String, usize>,
    /// The partitions that each of its fetchers copies, by leader and number.
    fetchers: BTreeMap<(NodeId, usize), Vec<PartitionId>>,
}

/// The start of a node's window, as it was when a client began to ask.
#[derive(Clone, Copy)]
pub struct Mark(NodeId, usize);

impl Configs {
    pub fn new(files: impl IntoIterator<Item = (NodeId, Values)>) -> Self {
        Self {
            orders: Orders::default(),
            states: vec![(Offset::NONE, Stored::default())],
            nodes: files.into_iter().map(|(id, file)| (id, Node { file, ..Node::default() })).collect(),
            replicas: BTreeMap::new(),
        }
    }

    /// These records take effect together, with the batch that ends at the offset `last`.
    pub fn committed(&mut self, last: Offset, records: &[MetadataRecord]) -> Verdict {
        let counts = records.iter().filter_map(|record| match record {
            MetadataRecord::Partition(it) => Some(((it.topic_id, it.partition_id), it.replicas.len())),
            MetadataRecord::PartitionChange(it) => {
                Some(((it.topic_id, it.partition_id), it.replicas.as_ref()?.len()))
            }
            _ => None,
        });
        for (id, count) in counts {
            self.replicas.entry(id).and_modify(|fewest| *fewest = count.min(*fewest)).or_insert(count);
        }
        if self.orders.committed(records)? {
            self.states.push((last, self.orders.stored().clone()));
        }
        Ok(())
    }

    pub fn node_starts(&mut self, id: NodeId) {
        let node = self.node(id);
        (node.has_reported, node.pools, node.fetchers) = Default::default();
    }

    fn node(&mut self, id: NodeId) -> &mut Node {
        self.nodes.get_mut(&id).expect("each node has a file")
    }

    fn state_at(&self, offset: Offset) -> usize {
        self.states.partition_point(|(from, _)| *from <= offset) - 1
    }

    /// The node may act on the metadata up to `offset`.
    fn give(&mut self, id: NodeId, offset: Offset) {
        let (state, node) = (self.state_at(offset), self.node(id));
        node.given = node.given.max(state);
    }

    pub fn mark(&self, id: NodeId) -> Mark {
        Mark(id, self.nodes[&id].reported)
    }

    /// All that may have been in force on the node since `mark`.
    pub fn since(&self, Mark(id, from): Mark) -> Vec<Layers<'_>> {
        let Node { file, given, .. } = &self.nodes[&id];
        self.states[from..=*given].iter().map(|(_, stored)| Layers { stored, node: id, file }).collect()
    }

    /// What the node has to run with once it has caught up.
    pub fn latest(&self, id: NodeId) -> Layers<'_> {
        Layers { stored: self.orders.stored(), node: id, file: &self.nodes[&id].file }
    }
}
