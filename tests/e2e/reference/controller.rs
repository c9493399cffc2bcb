//! Each program's broker under the other's controller, and Kafka's tools at a controller's listener.

use std::fs;

use klamm_protocol::NodeId;
use klamm_protocol::messages::*;

use super::files::dump;
use crate::harness::*;
use crate::start_up::assert_refused_untouched;

fn tool(class: &str, arguments: &str) -> String {
    run(kafka::java(format!("org.apache.kafka.tools.{class}")).args(arguments.split(' '))).0
}

fn raise(cluster: &Cluster, feature: &str, max_version_level: i16) {
    let update = FeatureUpdateKey { feature: feature.into(), max_version_level, upgrade_type: 1, ..rest() };
    let answer = cluster.connect().call(&UpdateFeaturesRequest { feature_updates: vec![update], ..rest() });
    assert!(answer.error_code.is_ok(), "{:?}", answer.error_message);
}

/// Kafka's broker stops at a record that it cannot replay.
#[test]
#[ignore = "needs Java and Maven"]
fn a_kafka_broker_follows_our_controller_through_every_metadata_version() {
    let mut cluster = Cluster::new(Voters::Static, &[CONTROLLER, BROKER, BROKER], &[]);
    let (controller, ours, theirs) = (NodeId(1), NodeId(2), NodeId(3));
    fs::remove_dir_all(cluster[controller].path("data")).unwrap();
    cluster[controller].format(&["--feature", "metadata.version=21"]);
    cluster[theirs].broker = Broker::Kafka;
    cluster.start();
    for level in 21..=30 {
        raise(&cluster, "metadata.version", level);
        if level == 23 {
            raise(&cluster, "eligible.leader.replicas.version", 1);
        }
        let name = format!("t{level}");
        let topic = cluster.create(&name, &[&[2, 3]], &[("min.insync.replicas", "2")]);
        cluster[ours].connect().append(&topic, batch(&["copied"]));
        if level % 2 == 0 {
            cluster[ours].stop();
        } else {
            cluster[ours].kill();
        }
        cluster.await_partitions(&name, "Kafka leads", |partition| partition.leader_id == theirs);
        cluster.start();
        cluster.await_isr(&name, &[2, 3]);
        cluster[theirs].connect().append(&topic, batch(&["copied back"]));
    }
    cluster[theirs].stop();
    cluster.await_partitions("t21", "Klamm leads", |partition| partition.leader_id == ours);

    let log =
        dump(&cluster[controller].files("__cluster_metadata-0", "log"), &["--cluster-metadata-decoder"]);
    assert!(log.contains(r#""eligibleLeaderReplicas":[2]"#), "{log}");
}

#[test]
#[ignore = "needs Java and Maven"]
fn our_broker_joins_kafkas_controller_once_the_features_that_it_names_are_off() {
    let mut cluster = Cluster::new(Voters::Static, &[CONTROLLER, BROKER], &[]);
    let (controller, broker) = (NodeId(1), NodeId(2));
    fs::remove_dir_all(cluster[controller].path("data")).unwrap();
    cluster[controller].broker = Broker::Kafka;
    cluster[controller].format(&[]);
    cluster[controller].start();
    let (code, printed) = cluster[broker].refusal();
    let (_, verb) = printed.split_once("HOST:PORT ").expect(&printed);
    assert_eq!(code, 1);
    // Now that it has a copy of the metadata, it only asks the controller whether that still holds.
    let data = cluster[broker].path("data");
    assert_refused_untouched(&mut cluster[broker], &data, &["disable --feature share.version"]);
    assert!(!cluster[broker].output().contains("no controller has told"));

    let at = cluster[controller].controller_address();
    tool("FeatureCommand", &format!("--bootstrap-controller {at} {}", verb.lines().next().unwrap()));
    cluster.start();
    let topic = cluster.create("t", &[&[2]], &[]);
    assert!(
        cluster
            .connect()
            .call(&InitProducerIdRequest { transactional_id: None, ..rest() })
            .error_code
            .is_ok()
    );
    cluster.connect().append(&topic, batch(&["kept"]));
    cluster[broker].stop();
    cluster.start();
    assert_eq!(cluster.connect().values(&topic), ["kept"]);
}

#[test]
#[ignore = "needs Java and Maven"]
fn kafkas_tools_bootstrap_from_a_controller_that_is_not_active() {
    let mut cluster = Cluster::started(&[CONTROLLER, CONTROLLER, CONTROLLER, BROKER], &[]);
    let leader = cluster.quorum().leader_id;
    let standby = cluster.up(CONTROLLER).find(|node| node.id != leader).unwrap();
    let at = format!("--bootstrap-controller {}", standby.controller_address());

    assert!(tool("ClusterTool", &format!("cluster-id {at}")).contains(CLUSTER_ID));
    assert_eq!(tool("ClusterTool", &format!("list-endpoints {at}")).matches("controller").count(), 3);
    assert!(tool("MetadataQuorumCommand", &format!("{at} describe --replication")).contains("Observer"));
    tool("FeatureCommand", &format!("{at} disable --feature eligible.leader.replicas.version"));
    let features = tool("FeatureCommand", &format!("{at} describe"));
    let elr = features.lines().find(|line| line.contains("eligible")).expect(&features);
    assert!(elr.contains("FinalizedVersionLevel: 0"), "{elr}");
    tool("ClusterTool", &format!("unregister {at} --id 4"));
    assert_eq!(cluster[NodeId(4)].wait().code(), Some(1));
}
