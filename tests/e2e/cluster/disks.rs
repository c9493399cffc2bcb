//! A broker with two directories: moves between them, cordoning, and the loss of one.

use std::fs;

use klamm_protocol::{ErrorCode, NodeId};

use crate::harness::clients::*;
use crate::harness::*;

const TWO_DISKS: NodeId = NodeId(2);

fn stage() -> Cluster {
    let mut cluster = Cluster::new(Voters::Static, &[COMBINED, BROKER], &[]);
    let node = &mut cluster[TWO_DISKS];
    node.set("log.dirs", format!("{},{}", node.path("data").display(), node.path("second").display()));
    node.format(&["--ignore-formatted"]);
    cluster.start();
    cluster
}

fn try_change_disk(node: &Node, topic: &str, directory: &str) -> ErrorCode {
    let reply = node.connect().call(&change_disk_request(topic, &node.path(directory)));
    only(only(reply.results).partitions).error_code
}

fn change_disk(node: &Node, topic: &str, directory: &str) {
    assert_eq!(try_change_disk(node, topic, directory), ErrorCode::NONE);
    until("the replica is there", || node.path(&format!("{directory}/{topic}-0")).exists());
}

/// Returns once the broker goes by it.
fn cordon(node: &Node, directory: &str) {
    let (key, path) = ("cordoned.log.dirs", node.path(directory).display().to_string());
    node.connect().alter((4, "2"), key, Some(&path));
    node.connect().await_reported((4, "2"), key, &path);
}

#[test]
fn a_leader_changes_disks_back_and_forth_under_load() {
    let cluster = stage();
    cluster.create("t", &[&[2, 1]], &[]);
    let load = Load::start(&cluster, "t", 1);
    for directory in ["second", "data", "second", "data"] {
        load.await_progress();
        change_disk(&cluster[TWO_DISKS], "t", directory);
    }
    load.verify(&cluster);
    cluster.await_identical_replicas("t");
}

#[test]
fn a_cordoned_directory_gets_no_replica() {
    let cluster = stage();
    let node = &cluster[TWO_DISKS];
    cordon(node, "second");
    cluster.create("t", &[&[2], &[2]], &[]);
    assert!(node.path("data/t-0").exists() && node.path("data/t-1").exists());
    assert_eq!(try_change_disk(node, "t", "second"), ErrorCode::INVALID_REPLICA_ASSIGNMENT);
}

#[test]
fn a_failed_directory_takes_only_its_own_replicas_offline_until_it_is_back() {
    let mut cluster = stage();
    for (topic, directory) in [("safe", "data"), ("exposed", "second")] {
        cluster.create(topic, &[&[2, 1]], &[]);
        change_disk(&cluster[TWO_DISKS], topic, directory);
    }
    let load = Load::start(&cluster, "exposed", 1);
    let (disk, unplugged) = (cluster[TWO_DISKS].path("second"), cluster[TWO_DISKS].path("unplugged"));
    fs::rename(&disk, &unplugged).unwrap();
    cluster.await_partitions("exposed", "broker 1 leads", |it| {
        it.leader_id == NodeId(1) && it.offline_replicas == [TWO_DISKS]
    });
    load.await_progress();
    assert_eq!(only(cluster.connect().metadata("safe").partitions).leader_id, TWO_DISKS);

    cluster[TWO_DISKS].stop();
    fs::rename(&unplugged, &disk).unwrap();
    cluster.start();
    cluster.await_isr("exposed", &[1, 2]);
    load.verify(&cluster);
    assert!(!read_values(&cluster, "exposed", 0).is_empty());
}

#[test]
fn the_controller_learns_the_directory_of_a_log_that_is_created_at_a_later_attempt() {
    let cluster = stage();
    let node = &cluster[TWO_DISKS];
    cordon(node, "data");
    let obstacle = node.path("second/t-0");
    fs::write(&obstacle, "").unwrap();
    let topic = cluster.create("t", &[&[2]], &[]);
    until("an attempt has failed", || node.output().contains("t-0 is offline here"));
    fs::remove_file(&obstacle).unwrap();
    node.connect().await_leader(&topic);

    fs::rename(node.path("second"), node.path("unplugged")).unwrap();
    cluster.await_partitions("t", "the replica is offline", |it| it.offline_replicas == [TWO_DISKS]);
}
