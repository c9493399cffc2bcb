//! Brokers as the controller sees them: how they lose their place, and the features that they agree on.

use klamm_protocol::messages::*;
use klamm_protocol::{ErrorCode, NodeId};

use super::{NEVER, SAFE, SHORT_SESSIONS};
use crate::harness::*;

#[test]
fn a_running_broker_that_is_unregistered_stops_and_can_rejoin() {
    let (mut cluster, id) = (Cluster::started(&[COMBINED, BROKER], &[]), NodeId(2));
    let topic = cluster.create("t", &[&[2, 1]], &[]);
    cluster[id].connect().append(&topic, batch(&["kept"]));
    let answer = cluster.connect().call(&UnregisterBrokerRequest { broker_id: id });
    assert_eq!(answer.error_code, ErrorCode::NONE);
    assert_eq!(cluster[id].wait().code(), Some(1));
    assert!(cluster[id].output().contains("broker 2 has been unregistered"));
    assert_eq!(cluster.connect().values(&topic), ["kept"]);

    cluster.start();
    cluster.await_isr("t", &[1, 2]);
}

#[test]
fn a_broker_whose_id_was_taken_while_it_was_frozen_stops() {
    let quick = [("broker.session.timeout.ms", "2000"), ("broker.heartbeat.interval.ms", "200")];
    let (mut cluster, id) = (Cluster::started(&[COMBINED, BROKER], &quick), NodeId(2));
    let mut successor = cluster.outsider(2, BROKER);
    successor.format(&[]);
    cluster[id].pause();
    successor.start();
    cluster[id].resume();
    assert_eq!(cluster[id].wait().code(), Some(1));
    assert!(cluster[id].output().contains("another process registered as broker 2"));
    let topic = cluster.create("t", &[&[2]], &[]);
    successor.connect().await_leader(&topic);
}

#[test]
fn a_dead_process_whose_registration_comes_late_leaves_its_successor_eligible() {
    let (mut cluster, id) = (Cluster::started(&[COMBINED, BROKER], &SHORT_SESSIONS), NodeId(2));
    cluster.create("t", &[&[1, 2]], &SAFE);
    let mut controller = cluster[NodeId(1)].connect_to_controller();
    let late = controller.registration_request(id, &[cluster[id].directory_id()]);
    cluster[id].kill();
    cluster.start();
    cluster.await_isr("t", &[1, 2]);
    cluster[id].pause();
    cluster.await_isr("t", &[1]);

    let eligible = |cluster: &Cluster| {
        let topics = vec![DescribeTopicPartitionsTopicRequest { name: "t".into() }];
        let answer = cluster.connect().call(&DescribeTopicPartitionsRequest { topics, ..rest() });
        only(only(answer.topics).partitions).eligible_leader_replicas.unwrap()
    };
    assert_eq!(controller.call(&late).error_code, ErrorCode::NOT_CONTROLLER);
    // Its answer comes through the broker, whose metadata is then at least as new as the refusal.
    cluster.create("later", &[&[1]], &[]);
    assert_eq!(eligible(&cluster), [id]);

    // Only a live process can ask again.
    assert_eq!(controller.call(&late).error_code, ErrorCode::NONE);
    until("the restart has counted", || eligible(&cluster).is_empty());
    cluster[id].resume();
    cluster.await_isr("t", &[1, 2]);
    assert!(cluster[id].output().contains("asking for the id back"));
}

#[test]
fn without_fast_failover_a_killed_broker_keeps_its_session() {
    let settings = [
        ("klamm.fast.failover", "false"),
        ("broker.session.timeout.ms", NEVER),
        ("initial.broker.registration.timeout.ms", "2000"),
    ];
    let (mut cluster, id) = (Cluster::started(&[COMBINED, BROKER], &settings), NodeId(2));
    cluster.create("t", &[&[2, 1]], &[]);
    cluster[id].kill();
    assert!(cluster[id].refusal().1.contains("DUPLICATE_BROKER_REGISTRATION"));
    assert_eq!(only(cluster.connect().metadata("t").partitions).leader_id, id);
    assert_eq!(cluster[NodeId(1)].output().matches("refused to register broker 2").count(), 1);
}

#[test]
fn a_broker_serves_without_a_quorum_and_still_stops_cleanly() {
    let (mut cluster, id) = (Cluster::started(&[CONTROLLER, BROKER], &[]), NodeId(2));
    let topic = cluster.create("t", &[&[2]], &[]);
    cluster[NodeId(1)].kill();
    cluster.connect().append(&topic, batch(&["alone"]));
    cluster[id].stop();
    assert!(cluster[id].output().contains("stops without handing over"));

    cluster.start();
    assert_eq!(cluster.connect().values(&topic), ["alone"]);
    assert!(cluster[NodeId(1)].output().contains("after a clean stop"));
}

#[test]
fn a_broker_reports_a_feature_level_as_soon_as_its_update_is_answered() {
    let cluster = Cluster::started(&[CONTROLLER, BROKER], &[]);
    let (mut connection, name) = (cluster.connect(), "eligible.leader.replicas.version");
    let versions =
        ApiVersionsRequest { client_software_name: "test".into(), client_software_version: "1".into() };
    for (max_version_level, upgrade_type, code, level) in [
        (0, 2, ErrorCode::NONE, None),
        (2, 1, ErrorCode::INVALID_UPDATE_VERSION, None),
        (1, 1, ErrorCode::NONE, Some(1)),
    ] {
        let update = FeatureUpdateKey { feature: name.into(), max_version_level, upgrade_type, ..rest() };
        let answer = connection.call(&UpdateFeaturesRequest { feature_updates: vec![update], ..rest() });
        let finalized = connection.call(&versions).finalized_features;
        let reported = finalized.iter().find(|it| it.name == name).map(|it| it.max_version_level);
        assert_eq!((answer.error_code, reported), (code, level));
    }
}

#[test]
fn any_controller_leads_an_admin_client_to_the_active_one() {
    let cluster = Cluster::started(&[CONTROLLER, CONTROLLER, CONTROLLER, BROKER], &[]);
    for node in cluster.up(CONTROLLER) {
        let mut connection = node.connect_to_controller();
        let mut describe = || connection.call(&DescribeClusterRequest { endpoint_type: 2, ..rest() });
        until("it lists all three, and the leader", || {
            let answer = describe();
            answer.brokers.len() == 3 && answer.controller_id == cluster.quorum().leader_id
        });
        for listed in describe().brokers {
            assert_eq!(listed.port, i32::from(cluster[listed.broker_id].controller_port));
        }
    }
    let leader = cluster.quorum().leader_id;
    let standby = cluster.up(CONTROLLER).find(|node| node.id != leader).unwrap();
    let answer = standby.connect_to_controller().call(&UnregisterBrokerRequest { broker_id: NodeId(4) });
    assert_eq!(answer.error_code, ErrorCode::NOT_CONTROLLER);
}
