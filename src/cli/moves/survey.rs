//! Reads what a plan starts from.

use std::collections::BTreeMap;

use klamm_protocol::messages::{DescribeClusterRequest, DescribeLogDirsRequest};
use klamm_protocol::{NodeId, TopicPartition};

use super::plan::{Layout, Move, Placement};
use crate::client::{Cluster, Setback};
use crate::output::{list, note};

/// Each replica's bytes, on the brokers that have answered.
pub type Sizes = BTreeMap<(TopicPartition, NodeId), u64>;

pub struct Survey {
    pub layout: Layout,
    /// The moves that are under way.
    pub running: Vec<Move>,
    /// Fenced brokers too, if the cluster tells of them.
    pub registered: Vec<NodeId>,
    pub sizes: Sizes,
}

impl Survey {
    pub async fn take(cluster: &mut Cluster) -> Result<Self, Setback> {
        let (mut running, mut layout) = (BTreeMap::new(), Layout::default());
        for (name, one) in cluster.reassignments().await? {
            let without =
                |gone: &[NodeId]| one.replicas.iter().copied().filter(|id| !gone.contains(id)).collect();
            let (from, to) = (without(&one.adding_replicas), without(&one.removing_replicas));
            running.insert(name.clone(), Move { name, from, to });
        }
        for topic in cluster.topics().await? {
            layout.partitions.extend(topic.partitions.into_iter().map(|partition| {
                let name = TopicPartition::new(&*topic.name, partition.partition_index);
                let replicas = running.get(&name).map_or(partition.replica_nodes, |one| one.to.clone());
                Placement { name, replicas, isr: partition.isr_nodes, leader: partition.leader_id.known() }
            }));
        }
        let request = DescribeClusterRequest { include_fenced_brokers: true, ..Default::default() };
        let brokers = cluster.ask_any(&request).await?.brokers;
        let registered = brokers.iter().map(|broker| broker.broker_id).collect();
        layout.racks =
            brokers.into_iter().filter_map(|broker| Some((broker.broker_id, broker.rack?))).collect();
        let (sizes, open) = read_disks(cluster).await;
        let closed = Vec::from_iter(cluster.brokers().keys().filter(|id| !open.contains(id)));
        if !closed.is_empty() {
            note(format_args!(
                "Broker {} gets no replica: it is cordoned, or does not answer.",
                list(closed)
            ));
        }
        layout.open = open.into_iter().collect();
        Ok(Self { layout, running: running.into_values().collect(), registered, sizes })
    }
}

/// Also gives the brokers that have a directory for new replicas.
pub async fn read_disks(cluster: &mut Cluster) -> (Sizes, Vec<NodeId>) {
    let requests =
        cluster.brokers().keys().map(|&id| (id, DescribeLogDirsRequest { topics: None })).collect();
    let (mut sizes, mut open) = (Sizes::new(), Vec::new());
    for (broker, response) in cluster.ask_each(requests).await {
        let dirs = response.map(|response| response.results).unwrap_or_default();
        open.extend(dirs.iter().any(|dir| dir.error_code.is_ok() && !dir.is_cordoned).then_some(broker));
        for topic in dirs.iter().flat_map(|dir| &dir.topics) {
            sizes.extend(topic.partitions.iter().filter(|it| !it.is_future_key).map(|it| {
                (
                    (TopicPartition::new(&*topic.name, it.partition_index), broker),
                    it.partition_size.max(0).unsigned_abs(),
                )
            }));
        }
    }
    (sizes, open)
}

/// The bytes that `moves` have copied so far, and those that they copy in all.
pub fn progress(moves: &[Move], sizes: &Sizes) -> (u64, u64) {
    let (mut done, mut total) = (0, 0);
    for one in moves {
        let size_on = |id: NodeId| sizes.get(&(one.name.clone(), id)).copied().unwrap_or(0);
        let size = one.from.iter().chain(&one.to).copied().map(size_on).max().unwrap_or(0);
        one.added().for_each(|id| (done, total) = (done + size_on(id), total + size));
    }
    (done, total)
}
