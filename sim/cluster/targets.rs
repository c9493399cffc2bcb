//! From a role to the nodes that have it, and from a kind of traffic to its routes.

use klamm_protocol::{NodeId, TopicPartition};
use klamm_runtime::sim::{Host, Route};

use super::Node;
use crate::plan::{CLIENT_PORT, CONTROLLER_PORT, Target, Traffic, Way};
use crate::simulation::Simulation;

impl Simulation {
    /// None, if nobody has the role. `cued` is the node that the step's cue concerns.
    pub fn resolve(&self, target: &Target, cued: Option<NodeId>) -> Vec<&Node> {
        let oversight = self.oversight.borrow();
        let find =
            |name: &TopicPartition| oversight.partitions().map(|(_, it)| it).find(|it| it.name == *name);
        let nth_other = |mut ids: Vec<NodeId>, leader, nth: usize| {
            ids.retain(|&id| Some(id) != leader);
            nth.checked_rem(ids.len()).map(|index| ids[index])
        };
        let one = match target {
            Target::Node(id) => Some(*id),
            Target::Controller => oversight.controller(),
            Target::Voter(nth) => {
                nth_other(oversight.voters().iter().copied().collect(), oversight.controller(), *nth)
            }
            Target::Leader(name) => find(name).and_then(|partition| partition.leader),
            Target::Follower(name, nth) => {
                find(name).and_then(|it| nth_other(it.replicas.clone(), it.leader, *nth))
            }
            Target::Cued => cued,
            Target::Voters => {
                return self.nodes.iter().filter(|node| oversight.voters().contains(&node.id())).collect();
            }
            Target::Brokers => return self.nodes.iter().filter(|node| node.spec.is_broker).collect(),
            Target::All => return self.nodes.iter().collect(),
        };
        one.and_then(|id| self.node(id)).into_iter().collect()
    }

    pub(super) fn routes(&self, node: &Node, way: Way, traffic: Traffic, peers: &Target) -> Vec<Route> {
        let nodes =
            self.resolve(peers, None).into_iter().map(|peer| peer.host).filter(|&host| host != node.host);
        let (hosts, port): (Vec<_>, _) = match traffic {
            Traffic::All if *peers == Target::All => (nodes.chain([Host::CLIENTS]).collect(), None),
            Traffic::All | Traffic::Nodes => (nodes.collect(), None),
            Traffic::Controller => (nodes.collect(), Some(CONTROLLER_PORT)),
            Traffic::Replicas => (nodes.collect(), Some(CLIENT_PORT)),
            Traffic::Clients => (vec![Host::CLIENTS], None),
        };
        let routes_with = |peer| {
            let inward = (way != Way::Out).then_some(Route { from: peer, to: node.host, port });
            [inward, (way != Way::In).then_some(Route { from: node.host, to: peer, port })]
        };
        hosts.into_iter().flat_map(routes_with).flatten().collect()
    }
}
