//! What a plan means where it says nothing. Reading fills these in, and writing leaves them out.

use std::time::Duration;

use klamm_metadata::MetadataVersion;
use klamm_protocol::NodeId;
use klamm_runtime::sim::{Conditions, Delay};

use crate::ghost::Fate;
use crate::plan::{ClientKind, ClientSpec, Cluster, NodeSpec, Plan, Profile, Scenario, Step, TopicSpec};

/// How long a fault lasts that has no `for`: until the steps are over.
pub const TO_THE_END: Duration = Duration::from_secs(24 * 3600);
pub const LONGEST_PLAN: Duration = Duration::from_secs(20 * 60);
const AFTERMATH: Duration = Duration::from_secs(30);
const TOPIC: &str = "events";

/// With no nodes, topics or clients yet, since their defaults depend on the rest.
pub fn plan() -> Plan {
    Plan {
        seed: 0,
        scenario: Scenario::Mix,
        // The one profile under which any fault and any setting is judged fairly.
        profile: Profile::Disaster,
        buggify: false,
        length: length(&[]),
        hardware: quiet_hardware(),
        cluster: Cluster {
            metadata_version: MetadataVersion::LATEST.level(),
            has_elr: true,
            transaction_version: None,
            dynamic_quorum: false,
            logins: None,
            settings: Vec::new(),
            nodes: Vec::new(),
        },
        topics: Vec::new(),
        clients: Vec::new(),
        steps: Vec::new(),
        frozen: Vec::new(),
    }
}

pub fn quiet_hardware() -> Conditions {
    let delay = Delay { usual_max_ms: 1, ..Delay::default() };
    Conditions { network: delay, disk: delay, open_file_limit: 65_536, ..Conditions::default() }
}

pub fn length(steps: &[Step]) -> Duration {
    let end = |step: &Step| if step.lasting == TO_THE_END { step.at } else { step.at + step.lasting };
    (steps.iter().map(end).max().unwrap_or_default() + AFTERMATH).min(LONGEST_PLAN)
}

pub fn has_elr(metadata_version: i16) -> bool {
    MetadataVersion::from_level(metadata_version).is_some_and(MetadataVersion::allows_elr)
}

pub fn nodes() -> Vec<NodeSpec> {
    (1..=3).map(|id| NodeSpec::new(NodeId(id), true, true)).collect()
}

pub fn topic(name: &str, cluster: &Cluster) -> TopicSpec {
    TopicSpec {
        name: name.to_owned(),
        partitions: cluster.get("num.partitions", 1),
        replicas: cluster.get("default.replication.factor", cluster.brokers().count().min(3) as i16),
        fate: Fate::Kept,
        settings: Vec::new(),
    }
}

pub fn topics(cluster: &Cluster) -> Vec<TopicSpec> {
    vec![topic(TOPIC, cluster)]
}

pub fn writer(TopicSpec { name, .. }: &TopicSpec) -> ClientSpec {
    ClientSpec {
        name: format!("writer-{name}"),
        kind: ClientKind::Writer { topic: name.clone() },
        until: None,
    }
}

pub fn clients(topics: &[TopicSpec]) -> Vec<ClientSpec> {
    let reader = ClientSpec { name: "reader".into(), kind: ClientKind::Consumer, until: None };
    topics.iter().map(writer).chain([reader]).collect()
}
