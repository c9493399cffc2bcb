//! Klamm and Kafka nodes in one cluster. Klamm formats all of them, so that only features it has are on.

use klamm_protocol::{ErrorCode, NodeId};

use crate::harness::*;

const SAFE: [(&str, &str); 1] = [("min.insync.replicas", "2")];

/// Has whoever leads the quorum create a topic that each broker leads in part, and writes to all of it.
fn decide_and_replicate(cluster: &Cluster, topic: &str, replicas: &[&[i32]]) {
    cluster.create(topic, replicas, &SAFE);
    Load::start(cluster, topic, replicas.len()).verify(cluster);
    cluster.await_identical_replicas(topic);
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_kafka_node_is_broker_and_voter_and_each_kind_leads_for_the_other() {
    const KAFKA: NodeId = NodeId(1);
    const SPREAD: [&[i32]; 3] = [&[1, 2, 3], &[2, 1, 3], &[3, 1, 2]];
    let quick = [("broker.session.timeout.ms", "5000"), ("broker.heartbeat.interval.ms", "500")];
    let mut cluster = Cluster::new(Voters::Static, &[COMBINED; 3], &quick);
    cluster[KAFKA].broker = Broker::Kafka;
    cluster[NodeId(2)].launch();
    cluster[NodeId(3)].start();
    cluster.start();
    assert_ne!(cluster.quorum().leader_id, KAFKA);
    // Kafka is next in line to coordinate.
    cluster.create("__consumer_offsets", &[SPREAD[1]; 2], &[("cleanup.policy", "compact")]);
    decide_and_replicate(&cluster, "under-klamm", &SPREAD);
    let topic = cluster.create("t", &SPREAD, &SAFE);
    let load = Load::start_without_pipelining(&cluster, "t", 3);
    let commit = |cluster: &Cluster, offset| {
        until("an offset is committed", || {
            cluster[cluster.coordinator("g")].connect().commit("g", &topic, (offset, None), 8)
                == ErrorCode::NONE
        })
    };
    let committed =
        |cluster: &Cluster| cluster[cluster.coordinator("g")].connect().committed("g", &topic, 7).0;
    commit(&cluster, 1);

    // Each restart is an election, which Kafka wins sooner or later.
    let mut restarts = 0;
    while cluster.quorum().leader_id != KAFKA || cluster.coordinator("g") != KAFKA {
        let leaders = [cluster.quorum().leader_id, cluster.coordinator("g")];
        let Some(leader) = leaders.into_iter().find(|&id| id != KAFKA) else { continue };
        cluster[leader].stop();
        load.await_progress();
        cluster.start();
        ["t", "__consumer_offsets"].iter().for_each(|topic| cluster.await_isr(topic, &[1, 2, 3]));
        restarts += 1;
        assert!(restarts < 30, "Kafka never comes to lead");
    }
    decide_and_replicate(&cluster, "under-kafka", &SPREAD);
    assert_eq!(committed(&cluster), 1);
    commit(&cluster, 2);

    cluster[KAFKA].pause();
    cluster.await_isr("t", &[2, 3]);
    load.await_progress();
    assert_eq!(committed(&cluster), 2);
    cluster[KAFKA].resume();
    cluster.await_isr("t", &[1, 2, 3]);
    load.verify(&cluster);
    cluster.await_identical_replicas("t");
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_dynamic_quorum_passes_from_klamm_to_kafka_and_back() {
    const PAIRS: [&[i32]; 2] = [&[1, 2], &[2, 1]];
    let (klamm, kafka) = (NodeId(1), NodeId(2));
    let mut cluster = Cluster::new(Voters::Dynamic, &[COMBINED], &[]);
    let mut node = cluster.outsider(kafka.0, COMBINED);
    node.format(&["--no-initial-controllers"]);
    node.broker = Broker::Kafka;
    cluster.nodes.push(node);
    let both = format!("{},{}", cluster[klamm].controller_address(), cluster[kafka].controller_address());
    cluster.nodes.iter_mut().for_each(|node| node.set("controller.quorum.bootstrap.servers", &both));
    cluster.start();

    for (joining, leaving) in [(kafka, klamm), (klamm, kafka)] {
        cluster.add_voter(joining);
        assert_eq!(cluster.voter_ids(), [1, 2]);
        cluster.remove_voter(leaving);
        until("the other kind leads", || cluster.quorum().leader_id == joining);
        assert_eq!(cluster.voter_ids(), [joining.0]);
        decide_and_replicate(&cluster, &format!("under-{joining}"), &PAIRS);
    }
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_kafka_controller_lets_a_broker_move_its_listener_and_keep_its_partitions() {
    let mut cluster = Cluster::new(Voters::Static, &[CONTROLLER, BROKER, BROKER], &[]);
    cluster[NodeId(1)].broker = Broker::Kafka;
    cluster.start();
    crate::cluster::retuning::move_second_node(&cluster);
}
