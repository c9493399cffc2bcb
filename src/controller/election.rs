//! Who leads a partition, and who stays in its ISR. Every election goes through [`review`].

use klamm_metadata::{Broker, Partition};
use klamm_protocol::NodeId;
use klamm_protocol::records::metadata::PartitionChangeRecord;

use crate::Controller;

impl Controller {
    /// Brings a broker's partitions into line with its state, which has just changed.
    pub(crate) fn review_partitions_of(&mut self, broker: NodeId) {
        let image = self.image().clone();
        let is_active = |id| image.broker(id).is_some_and(Broker::is_active);
        for topic in image.topics() {
            for (index, partition) in topic.partitions().filter(|(_, state)| state.replicas.contains(&broker))
            {
                if let Some(change) = review(partition, is_active) {
                    self.journal.write(PartitionChangeRecord {
                        topic_id: topic.id,
                        partition_id: index,
                        ..change
                    });
                }
            }
        }
    }
}

/// The change that a partition needs, if any, without the partition's own id.
///
/// Brokers that are not active leave the ISR, except that its last members stay: they alone are known to
/// hold every committed record. A leader that can stay does. Otherwise the first replica that is active and
/// in sync leads, and failing that none.
fn review(partition: &Partition, is_active: impl Fn(NodeId) -> bool) -> Option<PartitionChangeRecord> {
    let isr: Vec<_> = partition.isr.iter().copied().filter(|&id| is_active(id)).collect();
    let leader = partition.leader.iter().chain(&partition.replicas).copied().find(|id| isr.contains(id));

    let mut change = PartitionChangeRecord::default();
    // Naming the leader raises the leader epoch, so it is named only when it changes.
    if leader != partition.leader {
        change.leader = leader.unwrap_or(NodeId::NONE);
    }
    if !isr.is_empty() && isr != partition.isr {
        change.isr = Some(isr);
    }
    (change != PartitionChangeRecord::default()).then_some(change)
}
