//! L1-L3: what the nodes that are left unharmed have to achieve, going by the committed metadata.

use std::rc::Rc;
use std::time::Duration;

use klamm_protocol::{LeaderEpoch, NodeId};
use klamm_raft::RoleName;
use klamm_replication::PartitionId;
use klamm_runtime::{sim, time};

use super::Outcasts;
use crate::cluster::{Node, Phase};
use crate::ghost::{LogId, Verdict, Violation, require};
use crate::oversight::{NodeSet, Partition};
use crate::plan::{Action, Shift};
use crate::simulation::Simulation;
use crate::workload;

/// A controller has stayed once it has outlasted this many fetch timeouts.
const TIMEOUTS_OUTLASTED: u32 = 2;

impl Simulation {
    pub(super) async fn check_core(self: &Rc<Self>, outcasts: &Outcasts) -> Verdict {
        let (since, out) = (sim::elapsed(), &outcasts.nodes);
        if outcasts.may_take_part {
            return self.eventually(|| self.check_controller(&NodeSet::new(), since)).await;
        }
        // With no writes of the checker's own, which could help a stuck replica along.
        let check = || {
            self.check_controller(out, since)?;
            self.check_brokers(out)?;
            self.oversight
                .borrow()
                .partitions()
                .try_for_each(|(_, partition)| check_partition(partition, out))
        };
        self.eventually(check).await?;
        if let Some((leader, action)) = self.move_past(out) {
            workload::administer(self, leader, &action).await?.tell(Some(leader.id()), &action);
            self.eventually(check).await?;
        }
        self.check_outcasts_keep_their_epochs(out).await?;
        let name = if out.is_empty() { "final-writer" } else { "core-writer" };
        self.insist("L2", name, async |client| {
            for (log, leader) in self.writable(out) {
                workload::write_once(client, &log, leader).await?;
            }
            Ok(())
        })
        .await
    }

    /// In a run with moves, one more: of a partition that keeps a replica among the outcasts, to a broker of the core.
    fn move_past(&self, outcasts: &NodeSet) -> Option<(&Node, Action)> {
        self.plan.steps.iter().find(|step| matches!(step.fault.action, Action::Move { .. }))?;
        self.oversight.borrow().partitions().find_map(|(_, Partition { name, leader, replicas, .. })| {
            replicas.iter().find(|id| outcasts.contains(id))?;
            let mut spares = self.plan.cluster.brokers().filter(|broker| !replicas.contains(&broker.id));
            let nth = spares.position(|broker| !outcasts.contains(&broker.id))?;
            Some((
                self.node((*leader)?)?,
                Action::Move { partition: name.clone(), how: Shift::HandOver, nth },
            ))
        })
    }

    /// L4 for the folders of one node.
    pub(super) fn check_moves_finished(&self, node: &Node) -> Verdict {
        let oversight = self.oversight.borrow();
        self.audit(node).moves_finished(|folder| {
            let id = (folder.log.topic_id, folder.log.partition.partition);
            oversight.partitions().any(|(other, it)| other == id && it.replicas.contains(&node.id()))
        })
    }

    /// L4: the metadata names the directory that holds each replica, or the controller would miss its failure.
    pub(super) fn check_directories_known(&self, node: &Node) -> Verdict {
        let (oversight, id) = (self.oversight.borrow(), node.id());
        for (log, folder) in self.audit(node).partitions() {
            let topic = oversight.image().topic_by_id(log.topic_id);
            let recorded = topic.and_then(|it| it.partition(log.partition.partition)?.directory_of(id));
            let actual = folder.parent().and_then(|directory| node.id_of(directory));
            require!(
                "L4",
                recorded == actual,
                "node {id} has {log} in {}, and the metadata does not name that directory",
                folder.display()
            );
        }
        Ok(())
    }

    /// L1: a controller is elected and stays, and one that is cut off resigns.
    fn check_controller(&self, outcasts: &NodeSet, since: Duration) -> Verdict {
        let controller = self.oversight.borrow().controller().and_then(|id| self.node(id));
        let Some((id, (_, epoch, elected))) = controller.and_then(|node| Some((node.id(), node.seat.get()?)))
        else {
            return Err(Violation::new("L1", "no controller is elected".into()));
        };
        require!("L1", !outcasts.contains(&id), "node {id} is still the controller, although it is cut off");
        let tenure = sim::elapsed() - elected.max(since);
        let has_stayed = tenure >= TIMEOUTS_OUTLASTED * self.plan.cluster.timeouts().quorum_fetch;
        require!(
            "L1",
            has_stayed,
            "no controller stays: node {id} has led epoch {epoch} for only {tenure:?}"
        );
        let leads =
            |node: &&Node| !node.is_paused() && matches!(node.seat.get(), Some((RoleName::Leader, ..)));
        let rival = self.nodes.iter().filter(leads).map(Node::id).find(|&other| other != id);
        require!(
            "L1",
            rival.is_none(),
            "node {rival:?} does not resign, although node {id} leads epoch {epoch}"
        );
        Ok(())
    }

    /// L1: a voter that is cut off does not raise its epoch, with which it would unseat the controller on its return.
    async fn check_outcasts_keep_their_epochs(&self, outcasts: &NodeSet) -> Verdict {
        let epoch_of = |node: &Node| node.seat.get().map(|(_, epoch, _)| epoch);
        let voters = self.nodes.iter().filter(|node| node.spec.is_voter && outcasts.contains(&node.id()));
        // A leader that resigns leaves its own epoch, once.
        let highest_allowed = |node: &Node| {
            let (role, epoch, _) = node.seat.get()?;
            Some(LeaderEpoch(epoch.0 + i32::from(matches!(role, RoleName::Leader | RoleName::Resigned))))
        };
        let limits: Vec<_> = voters.filter_map(|node| Some((node, highest_allowed(node)?))).collect();
        if !limits.is_empty() {
            let timeouts = self.plan.cluster.timeouts();
            time::sleep(timeouts.quorum_fetch + timeouts.election).await;
        }
        let core = self.nodes.iter().filter(|node| !outcasts.contains(&node.id()));
        let of_core = core.filter_map(epoch_of).max();
        for (node, limit) in limits {
            let (id, now) = (node.id(), epoch_of(node));
            require!(
                "L1",
                now <= of_core.max(Some(limit)),
                "node {id} raises its epoch beyond {limit} all alone"
            );
        }
        Ok(())
    }

    /// L3: the brokers that can reach the controller are unfenced, and only they.
    fn check_brokers(&self, outcasts: &NodeSet) -> Verdict {
        let oversight = self.oversight.borrow();
        for node in self.nodes.iter().filter(|node| node.spec.is_broker) {
            let (id, registration) = (node.id(), oversight.image().broker(node.id()));
            let is_active = registration.is_some_and(|it| !it.fenced && !it.in_controlled_shutdown);
            if outcasts.contains(&id) {
                require!(
                    "L3",
                    registration.is_none_or(|it| it.fenced),
                    "broker {id} is cut off, but is not fenced"
                );
            } else {
                let is_up = matches!(self.phase(node), Phase::Starting | Phase::Running);
                require!("L3", is_up && is_active, "broker {id} is not back in the cluster");
            }
        }
        Ok(())
    }

    /// The workload's partitions that have a leader and enough replicas among the nodes that are unharmed.
    fn writable(&self, outcasts: &NodeSet) -> Vec<(LogId, NodeId)> {
        let (oversight, ghost) = (self.oversight.borrow(), self.ghost());
        let writable = oversight.partitions().filter_map(|((topic_id, _), partition)| {
            let reachable = partition.replicas.iter().filter(|id| !outcasts.contains(id)).count();
            let is_due =
                reachable >= partition.min_isr && ghost.topics.rules(&partition.name.topic).is_some();
            let log = LogId { partition: partition.name.clone(), topic_id };
            Some((log, partition.leader?)).filter(|_| is_due)
        });
        writable.collect()
    }

    /// How far the replicas are behind the longest of their partition, all added up.
    pub(super) fn total_lag(&self) -> i64 {
        let (oversight, mut ghost) = (self.oversight.borrow(), self.ghost());
        let lag = |((topic_id, _), partition): (PartitionId, &Partition)| {
            let history = ghost.log(&LogId { partition: partition.name.clone(), topic_id });
            // Not the committed end, which stands still while too few keep up, and then leaps.
            let ends = Vec::from_iter(partition.replicas.iter().map(|&node| history.replica(node).end()));
            let longest = ends.iter().copied().fold(history.end(), Ord::max);
            ends.into_iter().map(|end| longest - end).sum::<i64>()
        };
        oversight.partitions().map(lag).sum()
    }

    /// L8: every replica, also of the nodes' own topics, holds all that is committed and nothing more.
    pub(super) fn check_replicas_agree(&self) -> Verdict {
        for ((topic_id, _), partition) in self.oversight.borrow().partitions() {
            let mut ghost = self.ghost();
            let history = ghost.log(&LogId { partition: partition.name.clone(), topic_id });
            let committed = history.end();
            for &node in &partition.replicas {
                let (end, name) = (history.replica(node).end(), &partition.name);
                require!(
                    "L8",
                    end == committed,
                    "node {node} has {name} up to {end}, but {committed} is committed"
                );
            }
        }
        Ok(())
    }
}

/// L2 and L3: a partition with an eligible replica has a leader, and then its ISR fills up.
fn check_partition(partition: &Partition, outcasts: &NodeSet) -> Verdict {
    let Partition { name, leader, isr, elr, replicas, .. } = partition;
    let core: NodeSet = replicas.iter().copied().filter(|id| !outcasts.contains(id)).collect();
    if leader.is_none_or(|leader| !core.contains(&leader)) {
        // Once every replica is back, the last known leader is among them.
        let is_eligible = core.len() == replicas.len() || isr.union(elr).any(|id| core.contains(id));
        require!(
            "L2",
            !is_eligible,
            "{name} has the leader {leader:?}, with the ISR {isr:?} and the ELR {elr:?}"
        );
        return Ok(());
    }
    require!("L3", *isr == core, "the ISR of {name} stays {isr:?}, although {core:?} are up");
    partition.check_move_has_ended()
}
