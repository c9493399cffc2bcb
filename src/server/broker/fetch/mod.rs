//! Fetchers: the tasks that copy partitions from their leaders.
//!
//! Each leader gets up to `num.replica.fetchers` of them, each with one connection and a share of the partitions.
//! A fetcher exists only while it has a partition. When their number changes, every partition is dealt out again
//! (KAFKA-13772).

mod fetcher;
mod link;

use std::collections::BTreeMap;
use std::sync::Arc;

use fetcher::Fetcher;
use klamm_config::NodeConfig;
use klamm_hooks::{mutant, observe};
use klamm_metadata::Image;
use klamm_protocol::{LeaderEpoch, NodeId};
use klamm_replication::PartitionId;
use klamm_runtime::sync::{Mutex, Notify, Watch};
use klamm_runtime::task::{self, Task, Threads};
use link::Link;

use super::throttles::Throttle;
use super::{Broker, Partition};
use crate::control::Lifecycle;

/// A leader, and one of its fetchers.
type Lane = (NodeId, usize);
/// `None` takes a partition away.
type Changes = BTreeMap<PartitionId, Option<(Arc<Partition>, LeaderEpoch)>>;

/// For the simulator's checkers: the partitions that one fetcher copies from now on.
#[derive(Clone, Debug)]
pub struct Fetching {
    pub leader: NodeId,
    pub fetcher: usize,
    pub partitions: Vec<PartitionId>,
}

impl Fetching {
    /// Which of a leader's `fetchers` a partition belongs to.
    pub fn share((topic, index): PartitionId, fetchers: usize) -> usize {
        (topic.0.0 as usize).wrapping_add(index as usize) % fetchers
    }

    fn of((leader, fetcher): Lane, partitions: Vec<PartitionId>) -> Self {
        Self { leader, fetcher, partitions }
    }
}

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
    security: crate::security::Security,
    images: Watch<Image>,
    lifecycle: Lifecycle,
    threads: Threads,
    throttle: Throttle,
    /// For each leader.
    count: usize,
    lanes: BTreeMap<Lane, Assigned>,
    placed: BTreeMap<PartitionId, ((Lane, LeaderEpoch), Arc<Partition>)>,
}

impl Fetchers {
    pub fn new(broker: &Broker, images: Watch<Image>, threads: Threads) -> Self {
        let config = Arc::clone(broker.settings.file());
        Self {
            count: config.replication.fetchers,
            config,
            security: broker.settings.security().clone(),
            images,
            lifecycle: broker.lifecycle.clone(),
            threads,
            throttle: broker.throttles.follower.clone(),
            lanes: BTreeMap::new(),
            placed: BTreeMap::new(),
        }
    }

    /// Sets the number of fetchers for each leader. It takes effect with [`Self::go`].
    pub(super) fn resize(&mut self, count: usize) {
        if std::mem::replace(&mut self.count, count) == count {
            return;
        }
        for (((leader, share), epoch), partition) in Vec::from_iter(self.placed.values().cloned()) {
            let is_stranded = share >= count && mutant!("resize-strands-partitions");
            self.assign(&partition, (!is_stranded).then_some((leader, epoch)));
        }
    }

    /// Says whom a partition follows, and in which epoch. It takes effect with [`Self::go`].
    pub(super) fn assign(&mut self, partition: &Arc<Partition>, leader: Option<(NodeId, LeaderEpoch)>) {
        let id = partition.id();
        let place = leader.map(|(leader, epoch)| ((leader, Fetching::share(id, self.count)), epoch));
        if self.placed.get(&id).map(|(place, _)| *place) == place {
            return;
        }
        if let Some(assigned) = self.placed.remove(&id).and_then(|((lane, _), _)| self.lanes.get_mut(&lane)) {
            assigned.partitions -= 1;
            assigned.unsent.insert(id, None);
        }
        if let Some((lane, epoch)) = place {
            self.placed.insert(id, ((lane, epoch), Arc::clone(partition)));
            let assigned = self.lanes.entry(lane).or_default();
            assigned.partitions += 1;
            assigned.unsent.insert(id, Some((Arc::clone(partition), epoch)));
        }
    }

    pub(super) fn lane_of(&self, id: PartitionId) -> Option<Lane> {
        self.placed.get(&id).map(|((lane, _), _)| *lane)
    }

    /// Hands over all changes at once, so that a fetcher starts again once and not for each partition.
    pub(super) fn go(&mut self) {
        for (lane, emptied) in self.lanes.extract_if(.., |_, assigned| assigned.partitions == 0) {
            // It takes a moment to stop, and must take up nothing meanwhile.
            emptied.running.iter().for_each(|running| running.orders.changes.lock().clear());
            observe!(Fetching::of(lane, Vec::new()));
        }
        for (&(leader, share), assigned) in
            self.lanes.iter_mut().filter(|(_, assigned)| !assigned.unsent.is_empty())
        {
            let running = assigned.running.get_or_insert_with(|| {
                let link = Link::new(
                    Arc::clone(&self.config),
                    self.security.clone(),
                    self.images.clone(),
                    self.lifecycle.clone(),
                    (leader, share),
                );
                let orders = Arc::new(Orders::default());
                let fetcher = Fetcher::new(
                    link,
                    self.config.replication.clone(),
                    Arc::clone(&orders),
                    self.throttle.clone(),
                );
                Running { _task: task::spawn(self.threads.clone().host(fetcher)), orders }
            });
            running.orders.changes.lock().append(&mut assigned.unsent);
            running.orders.sent.notify_one();
        }
    }
}
