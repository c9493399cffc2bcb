//! How a client knows where partitions are. It may be out of date, and sometimes goes astray on purpose.

use klamm_protocol::messages::MetadataRequest;
use klamm_protocol::{ErrorCode, LeaderEpoch, NodeId, TopicPartition};

use super::{Attempt, Client, Setback};
use crate::ghost::{LogId, Moment};
use crate::trace;

#[derive(Clone)]
pub struct Route {
    pub log: LogId,
    pub leader: Option<NodeId>,
    pub epoch: LeaderEpoch,
    pub replicas: Vec<NodeId>,
}

impl Client {
    pub async fn connect_to_any(&mut self) -> Attempt {
        if self.connections.contains_key(&self.node) {
            return Ok(());
        }
        let brokers: Vec<_> = self.simulation.plan.cluster.brokers().map(|node| node.id).collect();
        let any = self.rng.pick(&brokers);
        self.connect_to(any).await
    }

    /// Asks any broker for the metadata, which has to hold all that was known when that broker started.
    pub async fn refresh(&mut self) -> Attempt {
        self.connect_to_any().await?;
        let started = self.simulation.ghost().started(self.node);
        self.refresh_here(started).await
    }

    /// Asks the node that it speaks to for the metadata, which has to hold all that was known before `since`.
    pub async fn refresh_here(&mut self, since: Moment) -> Attempt {
        let (metadata, _) = self.call(&MetadataRequest { topics: None, ..Default::default() }).await?;
        let mut listed = Vec::new();
        self.routes.clear();
        for topic in metadata.topics.iter().filter(|topic| !topic.is_internal) {
            self.expect::<MetadataRequest>(topic.error_code, &[])?;
            let name = topic.name.as_deref().unwrap_or_default();
            listed.push((name, topic.topic_id, topic.partitions.len() as i32));
            for partition in &topic.partitions {
                self.expect::<MetadataRequest>(partition.error_code, &[ErrorCode::LEADER_NOT_AVAILABLE])?;
                let name = TopicPartition::new(name, partition.partition_index);
                self.routes.push(Route {
                    log: LogId { partition: name, topic_id: topic.topic_id },
                    leader: partition.leader_id.known(),
                    epoch: partition.leader_epoch,
                    replicas: partition.replica_nodes.clone(),
                });
            }
        }
        self.is_lost = false;
        let mut ghost = self.simulation.ghost();
        let now = ghost.now();
        Ok(ghost.topics.listed(&listed, since, now)?)
    }

    /// Learns what is committed, as from the quickest broker there could be. The leaders may not know it yet.
    pub fn hear_first(&mut self) {
        let (oversight, ghost) = (self.simulation.oversight.borrow(), self.simulation.ghost());
        let partitions =
            oversight.partitions().filter(|(_, it)| ghost.topics.rules(&it.name.topic).is_some());
        let routes = partitions.map(|((topic_id, _), partition)| Route {
            log: LogId { partition: partition.name.clone(), topic_id },
            leader: partition.leader,
            epoch: partition.leader_epoch,
            replicas: partition.replicas.clone(),
        });
        (self.routes, self.is_lost) = (routes.collect(), false);
    }

    pub fn route(&self, log: &LogId) -> Option<&Route> {
        self.routes.iter().find(|route| route.log == *log)
    }

    /// Takes a reply's word on who leads (KIP-951), and says whether that was news.
    pub fn take_hint(&mut self, log: &LogId, leader: NodeId, epoch: LeaderEpoch) -> bool {
        let is_behind = |route: &&mut Route| route.log == *log && route.epoch < epoch;
        let Some(route) = self.routes.iter_mut().find(is_behind) else { return false };
        trace::count_work("leader hints followed", 1);
        (route.leader, route.epoch) = (leader.known(), epoch);
        true
    }

    /// Connects to the leader of a partition that is `wanted`, picked at random, or by mistake to another replica.
    pub async fn connect_to_leader(&mut self, wanted: impl Fn(&Route) -> bool) -> Attempt<LogId> {
        // A new connection speaks other versions.
        if self.rng.one_in(10) {
            self.start_over();
        }
        if self.is_lost || self.rng.one_in(4) {
            self.refresh().await?;
        }
        let candidates: Vec<_> =
            self.routes.iter().filter(|route| route.leader.is_some() && wanted(route)).collect();
        if candidates.is_empty() {
            return Err(Setback::Retry);
        }
        let Route { log, leader, replicas, .. } = self.rng.pick(&candidates).clone();
        let any = self.rng.pick(&replicas);
        let node = leader.filter(|_| !self.misbehaves(20)).unwrap_or(any);
        self.connect_to(node).await?;
        Ok(log)
    }

    pub async fn connect_to_leader_of(&mut self, log: &LogId) -> Attempt<NodeId> {
        if self.is_lost {
            self.refresh().await?;
        }
        let leader = self.route(log).and_then(|route| route.leader).ok_or(Setback::Retry)?;
        self.connect_to(leader).await.map(|()| leader)
    }

    /// The partitions that the node at the other end leads.
    pub fn partitions_here(&self) -> Vec<LogId> {
        self.routes
            .iter()
            .filter(|route| route.leader == Some(self.node))
            .map(|route| route.log.clone())
            .collect()
    }
}
