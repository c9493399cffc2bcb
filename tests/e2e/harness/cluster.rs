//! Several nodes with one quorum. Their ids count from 1.

use std::collections::BTreeMap;
use std::fs;
use std::ops::{Index, IndexMut};

use klamm_protocol::messages::*;
use klamm_protocol::{DirectoryId, ErrorCode, NodeId, Uuid};

use super::clients::Servers;
use super::{
    BROKER, CLUSTER_ID, CONTROLLER, Connection, Node, Topic, free_ports, new_topic, only, rest, until,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Voters {
    /// `controller.quorum.voters`.
    Static,
    /// `--initial-controllers`.
    Dynamic,
}

pub struct Cluster {
    pub nodes: Vec<Node>,
    voters: Voters,
    /// What every node is told, also one that is added later.
    settings: BTreeMap<String, String>,
}

impl Cluster {
    /// One formatted node for each of `roles`. None runs yet.
    pub fn new(voters: Voters, roles: &[&str], settings: &[(&str, &str)]) -> Self {
        let mut nodes = Vec::from_iter((1..).zip(roles).map(|(id, roles)| Node::member(id, roles)));
        let list = |entry: fn(&Node) -> String| {
            Vec::from_iter(nodes.iter().filter(|node| node.has_role(CONTROLLER)).map(entry)).join(",")
        };
        let (key, quorum) = match voters {
            Voters::Static => ("controller.quorum.voters", list(static_voter)),
            Voters::Dynamic => ("controller.quorum.bootstrap.servers", list(Node::controller_address)),
        };
        let first = list(|node| format!("{}:{}", static_voter(node), Uuid(1000 + node.id.0 as u128)));
        let copies = nodes.iter().filter(|node| node.has_role(BROKER)).count().clamp(1, 3).to_string();
        let defaults = [(key, quorum.as_str()), ("offsets.topic.replication.factor", &copies)];
        let settings: BTreeMap<String, String> =
            defaults.iter().chain(settings).map(|&(key, value)| (key.into(), value.into())).collect();
        for node in &mut nodes {
            node.settings.extend(settings.clone());
            let votes_first = voters == Voters::Dynamic && node.has_role(CONTROLLER);
            node.format(&["--initial-controllers", &first][..if votes_first { 2 } else { 0 }]);
        }
        Self { nodes, voters, settings }
    }

    /// With static voters, and serving.
    pub fn started(roles: &[&str], settings: &[(&str, &str)]) -> Self {
        let mut cluster = Self::new(Voters::Static, roles, settings);
        cluster.start();
        cluster
    }

    /// Starts every node that is not up, and waits until all brokers know of each other.
    pub fn start(&mut self) {
        self.nodes.iter_mut().filter(|node| !node.is_up()).for_each(Node::launch);
        self.nodes.iter_mut().for_each(Node::await_serving);
        self.await_brokers();
    }

    /// A node with this cluster's settings that is not one of its nodes, and is not formatted.
    pub fn outsider(&self, id: i32, roles: &str) -> Node {
        let mut node = Node::member(id, roles);
        node.settings.extend(self.settings.clone());
        node
    }

    /// Formats and starts one more node. A controller does not vote until it is added as a voter.
    pub fn add(&mut self, roles: &str) -> NodeId {
        let mut node = self.outsider(self.nodes.len() as i32 + 1, roles);
        node.format(if self.voters == Voters::Dynamic { &["--no-initial-controllers"] } else { &[] });
        node.start();
        self.nodes.push(node);
        NodeId(self.nodes.len() as i32)
    }

    /// The nodes that are up and have this role.
    pub fn up<'a>(&'a self, role: &'a str) -> impl Iterator<Item = &'a Node> {
        self.nodes.iter().filter(move |node| node.is_up() && node.has_role(role))
    }

    /// To the first broker that is up.
    pub fn connect(&self) -> Connection {
        self.up(BROKER).next().expect("a broker is up").connect()
    }

    /// Waits until the brokers that are up list just each other.
    pub fn await_brokers(&self) {
        let expected = Vec::from_iter(self.up(BROKER).map(|node| node.id));
        until("the brokers that are up are the ones listed", || {
            self.up(BROKER).all(|node| {
                let listed = node.connect().call(&MetadataRequest::default()).brokers;
                sorted(listed.iter().map(|broker| broker.node_id)) == expected
            })
        });
    }

    /// The quorum as its leader sees it, once one of the controllers that are up leads.
    pub fn quorum(&self) -> DescribeQuorumResponsePartitionData {
        let mut found = None;
        until("the quorum has a leader", || {
            let views = self.up(CONTROLLER).map(|node| node.connect_to_controller().describe_quorum(2));
            let led = views.flat_map(|view| view.topics).flat_map(|topic| topic.partitions);
            found = led.filter(|view| view.error_code.is_ok()).max_by_key(|view| view.leader_epoch);
            found.is_some()
        });
        found.unwrap()
    }

    pub fn voter_ids(&self) -> Vec<i32> {
        sorted(self.quorum().current_voters.iter().map(|voter| voter.replica_id.0))
    }

    pub fn add_voter_request(&self, id: NodeId) -> AddRaftVoterRequest {
        let (name, host, port) = ("CONTROLLER".into(), "127.0.0.1".into(), self[id].controller_port);
        AddRaftVoterRequest {
            cluster_id: Some(CLUSTER_ID.into()),
            timeout_ms: 30_000,
            voter_id: id,
            voter_directory_id: self[id].directory_id(),
            listeners: vec![AddRaftVoterListener { name, host, port }],
            ack_when_committed: true,
        }
    }

    pub fn remove_voter_request(&self, id: NodeId) -> RemoveRaftVoterRequest {
        let voter_directory_id = self[id].directory_id();
        RemoveRaftVoterRequest { cluster_id: Some(CLUSTER_ID.into()), voter_id: id, voter_directory_id }
    }

    /// Repeats a change of the voters for as long as the leader is not ready for it.
    #[track_caller]
    pub fn change_voters(&self, mut attempt: impl FnMut() -> ErrorCode) {
        until("the voters are changed", || match attempt() {
            ErrorCode::NONE => true,
            ErrorCode::REQUEST_TIMED_OUT | ErrorCode::NOT_LEADER_OR_FOLLOWER => false,
            code => panic!("the change was refused with {code}"),
        });
    }

    pub fn add_voter(&self, id: NodeId) {
        self.change_voters(|| self.connect().call(&self.add_voter_request(id)).error_code);
    }

    pub fn remove_voter(&self, id: NodeId) {
        self.change_voters(|| self.connect().call(&self.remove_voter_request(id)).error_code);
    }

    /// Creates a topic with these replicas for each partition, of which the first leads.
    #[track_caller]
    pub fn create(&self, name: &str, replicas: &[&[i32]], settings: &[(&str, &str)]) -> Topic {
        self.create_from(&placed_topic(name, replicas, settings))
    }

    /// Creates a topic, and waits until every broker that is up knows its leaders.
    #[track_caller]
    pub fn create_from(&self, request: &CreateTopicsRequest) -> Topic {
        let created = only(self.connect().call(request).topics);
        assert_eq!(created.error_code, ErrorCode::NONE, "{:?}", created.error_message);
        self.await_partitions(&created.name, "it has a leader", |partition| {
            partition.leader_id != NodeId::NONE
        });
        Topic { name: created.name, id: created.topic_id }
    }

    /// Waits until `holds` for every partition of a topic, on every broker that is up.
    #[track_caller]
    pub fn await_partitions(
        &self,
        topic: &str,
        what: &str,
        holds: impl Fn(&MetadataResponsePartition) -> bool,
    ) {
        until(&format!("for each partition of {topic}, {what}"), || {
            self.up(BROKER).all(|node| {
                let partitions = node.connect().metadata(topic).partitions;
                !partitions.is_empty() && partitions.iter().all(&holds)
            })
        });
    }

    #[track_caller]
    pub fn await_isr(&self, topic: &str, expected: &[i32]) {
        self.await_partitions(topic, &format!("the ISR is {expected:?}"), |partition| {
            sorted(partition.isr_nodes.iter().map(|id| id.0)) == expected
        });
    }

    /// Waits until the replicas of every partition hold the same bytes, and some.
    #[track_caller]
    pub fn await_identical_replicas(&self, topic: &str) {
        for partition in self.connect().metadata(topic).partitions {
            let folder = format!("{topic}-{}", partition.partition_index);
            let stored = |&id: &NodeId| {
                Vec::from_iter(self[id].files(&folder, "log").iter().flat_map(fs::read).flatten())
            };
            until(&format!("the replicas of {folder} are identical"), || {
                let copies = Vec::from_iter(partition.replica_nodes.iter().map(stored));
                copies.iter().all(|copy| !copy.is_empty() && *copy == copies[0])
            });
        }
    }

    /// The broker that coordinates `group`, once it is one that is up and has loaded it.
    pub fn coordinator(&self, group: &str) -> NodeId {
        let (find, mut id) = (FindCoordinatorRequest { key: group.into(), ..rest() }, NodeId::NONE);
        until("the group has a coordinator", || {
            id = self.connect().call_at(&find, 3).node_id;
            self.up(BROKER)
                .any(|node| node.id == id && node.connect().describe_group(group, 5).error_code.is_ok())
        });
        id
    }
}

impl Servers for Cluster {
    fn bootstrap(&self) -> String {
        Vec::from_iter(self.up(BROKER).map(Node::address)).join(",")
    }
}

impl Index<NodeId> for Cluster {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.0 as usize - 1]
    }
}

impl IndexMut<NodeId> for Cluster {
    fn index_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id.0 as usize - 1]
    }
}

impl Connection {
    pub fn features(&mut self) -> ApiVersionsResponse {
        self.call(&ApiVersionsRequest {
            client_software_name: "test".into(),
            client_software_version: "1".into(),
        })
    }

    /// That of a new process, with the features of the node at the other end.
    pub fn registration_request(
        &mut self,
        broker_id: NodeId,
        directories: &[DirectoryId],
    ) -> BrokerRegistrationRequest {
        let features = self.features().supported_features.into_iter().map(|feature| {
            let SupportedFeatureKey { name, min_version, max_version } = feature;
            BrokerRegistrationFeature {
                name,
                min_supported_version: min_version,
                max_supported_version: max_version,
            }
        });
        let (name, host, port) = ("PLAINTEXT".into(), "127.0.0.1".into(), free_ports(1));
        BrokerRegistrationRequest {
            broker_id,
            cluster_id: CLUSTER_ID.into(),
            incarnation_id: Uuid(7000 + u128::from(port)),
            listeners: vec![BrokerRegistrationListener { name, host, port, security_protocol: 0 }],
            features: features.collect(),
            log_dirs: directories.into(),
            ..rest()
        }
    }

    pub fn describe_quorum(&mut self, version: i16) -> DescribeQuorumResponse {
        let topic = DescribeQuorumRequestTopicData {
            topic_name: "__cluster_metadata".into(),
            partitions: vec![rest()],
        };
        self.call_at(&DescribeQuorumRequest { topics: vec![topic] }, version)
    }
}

/// A request for a topic with these replicas for each partition.
fn placed_topic(name: &str, replicas: &[&[i32]], settings: &[(&str, &str)]) -> CreateTopicsRequest {
    let mut request = new_topic(name, -1, settings);
    let assignment = |(partition_index, ids): (i32, &&[i32])| CreatableReplicaAssignment {
        partition_index,
        broker_ids: ids.iter().copied().map(NodeId).collect(),
    };
    request.topics[0].replication_factor = -1;
    request.topics[0].assignments = (0..).zip(replicas).map(assignment).collect();
    request
}

fn static_voter(node: &Node) -> String {
    format!("{}@{}", node.id, node.controller_address())
}

fn sorted<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort();
    items
}
