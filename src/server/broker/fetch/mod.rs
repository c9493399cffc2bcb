//! Fetchers: the tasks that copy partitions from their leaders.
//!
//! Each leader gets up to `num.replica.fetchers` of them, each with one connection and a fixed share of the
//! partitions. A fetcher exists only while it has a partition.

mod fetcher;
mod link;

use std::collections::BTreeMap;
use std::sync::Arc;

use fetcher::Fetcher;
use klamm_config::NodeConfig;
use klamm_metadata::Image;
use klamm_protocol::{LeaderEpoch, NodeId};
use klamm_replication::PartitionId;
use klamm_runtime::sync::{Mutex, Notify, Watch};
use klamm_runtime::task::{Executor, Task};
use link::Link;

use super::Partition;
use crate::control::Lifecycle;

/// A leader, and one of its fetchers.
type Lane = (NodeId, usize);
/// `None` takes a partition away.
type Changes = BTreeMap<PartitionId, Option<(Arc<Partition>, LeaderEpoch)>>;

/// What a fetcher has yet to hear: the latest change for each partition.
#[derive(Default)]
struct Orders {
    changes: Mutex<Changes>,
    sent: Notify,
}

impl Orders {
    /// Ends when there is a partition to take up.
    async fn any_addition(&self) {
        while !self.changes.lock().values().any(Option::is_some) {
            self.sent.notified().await;
        }
    }
}

struct Running {
    orders: Arc<Orders>,
    _task: Task<()>,
}

#[derive(Default)]
struct Assigned {
    partitions: usize,
    unsent: Changes,
    running: Option<Running>,
}

/// Dropping it stops them all.
pub(crate) struct Fetchers {
    config: Arc<NodeConfig>,
    images: Watch<Image>,
    lifecycle: Lifecycle,
    threads: Vec<Executor>,
    started: usize,
    lanes: BTreeMap<Lane, Assigned>,
    placed: BTreeMap<PartitionId, (Lane, LeaderEpoch)>,
}

impl Fetchers {
    pub fn new(
        config: Arc<NodeConfig>,
        images: Watch<Image>,
        lifecycle: Lifecycle,
        threads: Vec<Executor>,
    ) -> Self {
        Self {
            config,
            images,
            lifecycle,
            threads,
            started: 0,
            lanes: BTreeMap::new(),
            placed: BTreeMap::new(),
        }
    }

    /// Says whom a partition follows, and in which epoch. It takes effect with [`Self::go`].
    pub(super) fn assign(&mut self, partition: &Arc<Partition>, leader: Option<(NodeId, LeaderEpoch)>) {
        let id @ (topic, index) = partition.id();
        let share = (topic.0.0 as usize).wrapping_add(index as usize) % self.config.replication.fetchers;
        let place = leader.map(|(leader, epoch)| ((leader, share), epoch));
        if self.placed.get(&id) == place.as_ref() {
            return;
        }
        if let Some(assigned) = self.placed.remove(&id).and_then(|(lane, _)| self.lanes.get_mut(&lane)) {
            assigned.partitions -= 1;
            assigned.unsent.insert(id, None);
        }
        if let Some((lane, epoch)) = place {
            self.placed.insert(id, (lane, epoch));
            let assigned = self.lanes.entry(lane).or_default();
            assigned.partitions += 1;
            assigned.unsent.insert(id, Some((Arc::clone(partition), epoch)));
        }
    }

    /// Hands over all changes at once, so that a fetcher starts again once and not for each partition.
    pub(super) fn go(&mut self) {
        self.lanes.retain(|_, assigned| assigned.partitions > 0);
        for (&(leader, share), assigned) in
            self.lanes.iter_mut().filter(|(_, assigned)| !assigned.unsent.is_empty())
        {
            let running = assigned.running.get_or_insert_with(|| {
                let link = Link::new(
                    Arc::clone(&self.config),
                    self.images.clone(),
                    self.lifecycle.clone(),
                    (leader, share),
                );
                let orders = Arc::new(Orders::default());
                self.started += 1;
                let thread = &self.threads[self.started % self.threads.len()];
                let fetcher = Fetcher::new(link, self.config.replication.clone(), Arc::clone(&orders));
                Running { _task: thread.spawn(fetcher.run()), orders }
            });
            running.orders.changes.lock().append(&mut assigned.unsent);
            running.orders.sent.notify_one();
        }
    }
}
