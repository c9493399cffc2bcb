//! L7 and K2 once the changes have ended: every node takes up the last settings, and behaves by them.

use std::rc::Rc;

use klamm_protocol::NodeId;

use crate::cluster::Node;
use crate::ghost::{LogId, Verdict};
use crate::plan::ClientKind;
use crate::simulation::Simulation;
use crate::workload;

impl Simulation {
    pub(super) async fn check_settings(self: &Rc<Self>) -> Verdict {
        for node in &self.nodes {
            self.eventually(|| self.configs.borrow().check_converged(node.id())).await?;
        }
        for id in self.plan.cluster.brokers().map(|broker| broker.id) {
            self.eventually(|| self.check_pools(id)).await?;
            if self.plan.alterations().next().is_some() {
                let inspect = async |client: &mut _| workload::inspect(client, id, &self.inspected(id)).await;
                self.insist("K2", "final-inspector", inspect).await?;
            }
        }
        Ok(())
    }

    fn check_pools(&self, id: NodeId) -> Verdict {
        let oversight = self.oversight.borrow();
        let hosted = oversight.partitions().filter(|(_, partition)| partition.replicas.contains(&id));
        let followed = hosted.filter_map(|(log, it)| Some((log, it.leader.filter(|&leader| leader != id)?)));
        self.configs.borrow().check_pools(id, &Vec::from_iter(followed))
    }

    /// The partitions that a broker leads, of the topics that have an inspector.
    fn inspected(&self, id: NodeId) -> Vec<LogId> {
        let has_inspector = |name: &str| {
            self.plan
                .clients
                .iter()
                .any(|it| matches!(&it.kind, ClientKind::Inspector { topic } if topic == name))
        };
        let oversight = self.oversight.borrow();
        let led =
            oversight.partitions().filter(|(_, it)| it.leader == Some(id) && has_inspector(&it.name.topic));
        led.map(|((topic_id, _), partition)| LogId { partition: partition.name.clone(), topic_id }).collect()
    }

    /// L7: retention has caught up with the limits that are now in force on the node.
    pub(super) fn check_retention(&self, node: &Node) -> Verdict {
        let (oversight, configs) = (self.oversight.borrow(), self.configs.borrow());
        let layers = configs.latest(node.id());
        for ((topic_id, _), partition) in oversight.partitions() {
            let topic = &*partition.name.topic;
            if partition.replicas.contains(&node.id()) && !layers.is_compacted(topic) {
                let log = LogId { partition: partition.name.clone(), topic_id };
                self.ghost().check_expired(
                    (&log, node.id()),
                    layers.retention(topic),
                    node.host.wall_ms(),
                )?;
            }
        }
        Ok(())
    }
}
