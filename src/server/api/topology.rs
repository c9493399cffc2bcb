//! The cluster as a client sees it: it can reach a broker only on a listener named like its own.

use klamm_metadata::{Broker, Endpoint, Image, Partition};
use klamm_protocol::NodeId;
use klamm_runtime::random;

#[derive(Clone, Copy)]
pub(super) struct Topology<'a> {
    pub image: &'a Image,
    pub listener: &'a str,
}

impl<'a> Topology<'a> {
    /// The brokers that have the listener, fenced or not.
    pub fn brokers(self) -> impl Iterator<Item = (&'a Broker, &'a Endpoint)> {
        self.image.brokers().filter_map(move |broker| Some((broker, broker.endpoint(self.listener)?)))
    }

    pub fn unfenced_brokers(self) -> impl Iterator<Item = (&'a Broker, &'a Endpoint)> {
        self.brokers().filter(|(broker, _)| !broker.fenced)
    }

    /// The unfenced brokers or, if there are none, the one that answers. librdkafka forgets every address that a
    /// Metadata reply lacks, and without any it waits for minutes before it bootstraps again.
    pub fn listed_by(self, own: NodeId) -> impl Iterator<Item = (&'a Broker, &'a Endpoint)> {
        let are_all_fenced = self.unfenced_brokers().next().is_none();
        self.brokers().filter(move |(broker, _)| !broker.fenced || (are_all_fenced && broker.id == own))
    }

    /// Clients cannot reach the real controller. Any broker forwards to it, so they are given one at random.
    pub fn controller(self) -> NodeId {
        let rank = random::below(self.unfenced_brokers().count() as u64) as usize;
        self.unfenced_brokers().nth(rank).map_or(NodeId::NONE, |(broker, _)| broker.id)
    }

    pub fn leader(self, partition: &Partition) -> Option<NodeId> {
        partition.leader.filter(|&id| self.reachable(id).is_some())
    }

    pub fn is_online(self, id: NodeId) -> bool {
        self.reachable(id).is_some_and(|broker| !broker.fenced)
    }

    pub fn offline_replicas(self, partition: &Partition) -> Vec<NodeId> {
        partition
            .replicas
            .iter()
            .copied()
            .filter(|&id| !self.is_online(id) || !self.image.is_replica_online(partition, id))
            .collect()
    }

    fn reachable(self, id: NodeId) -> Option<&'a Broker> {
        self.image.broker(id).filter(|broker| broker.endpoint(self.listener).is_some())
    }
}
