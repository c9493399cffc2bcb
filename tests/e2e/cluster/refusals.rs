//! Nodes that do not belong say why, end, and harm nobody. Klamm only: the words are ours.

use klamm_protocol::NodeId;

use super::SAFE;
use crate::harness::*;

const OTHER_CLUSTER: &str = "QW5vdGhlciBjbHVzdGVyIQ";
const IMPATIENT: (&str, &str) = ("initial.broker.registration.timeout.ms", "2000");

#[track_caller]
fn assert_refused(node: &mut Node, expected: i32, words: &[&str]) {
    let (code, printed) = node.refusal();
    assert!(
        code == expected && words.iter().all(|word| printed.contains(word)),
        "exit code {code}: {printed}"
    );
}

/// Runs `intrude` against a busy cluster, which must not notice.
fn nobody_is_harmed_by(intrude: impl FnOnce(&Cluster)) {
    let cluster = Cluster::started(&[COMBINED, BROKER], &[]);
    cluster.create("t", &[&[1, 2], &[2, 1]], &SAFE);
    let (load, epoch) = (Load::start(&cluster, "t", 2), cluster.quorum().leader_epoch);
    intrude(&cluster);
    load.await_progress();
    load.verify(&cluster);
    cluster.await_brokers();
    cluster.await_partitions("t", "its first leader still leads", |partition| partition.leader_epoch.0 == 0);
    assert_eq!(cluster.quorum().leader_epoch, epoch);
}

#[test]
fn a_broker_of_another_cluster_is_turned_away() {
    nobody_is_harmed_by(|cluster| {
        let mut stranger = cluster.outsider(3, BROKER);
        stranger.set(IMPATIENT.0, IMPATIENT.1);
        stranger.format_as(OTHER_CLUSTER, &[]);
        assert_refused(&mut stranger, 2, &["another cluster"]);
        assert!(
            stranger
                .files("__cluster_metadata-0", "log")
                .iter()
                .all(|log| log.metadata().unwrap().len() == 0)
        );
    });
}

#[test]
fn a_second_process_with_a_live_brokers_id_is_turned_away() {
    nobody_is_harmed_by(|cluster| {
        let mut twin = cluster.outsider(2, BROKER);
        twin.set(IMPATIENT.0, IMPATIENT.1);
        twin.format(&[]);
        assert_refused(&mut twin, 1, &["node.id 2", "a node.id of its own"]);
    });
}

#[test]
fn a_broker_without_a_quorum_names_the_settings_to_check() {
    let mut cluster = Cluster::new(Voters::Static, &[CONTROLLER, BROKER], &[IMPATIENT]);
    assert_refused(&mut cluster[NodeId(2)], 1, &["quorum is unreachable", "controller.quorum.voters"]);
}

#[test]
fn a_node_that_waits_for_its_quorum_stops_cleanly() {
    let mut cluster = Cluster::new(Voters::Static, &[COMBINED; 3], &[]);
    let lonely = &mut cluster[NodeId(1)];
    lonely.launch();
    until("it listens", || Connection::open(lonely.controller_port).is_ok());
    lonely.stop();
    cluster.start();
}
