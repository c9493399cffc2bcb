//! What a node says and does after its files were lost, damaged or taken from it while it was stopped.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use klamm_protocol::messages::OffsetFetchRequest;
use klamm_protocol::{ErrorCode, NodeId};

use super::{assert_refused_untouched, contents};
use crate::harness::clients::read_values;
use crate::harness::*;

/// Starts the node, and gives the warnings that it printed on the way.
fn warnings_of_start(node: &mut Node) -> String {
    let printed_before = node.output().len();
    node.start();
    let printed = node.output().split_off(printed_before);
    Vec::from_iter(printed.lines().filter(|line| line.contains("WARN"))).join("\n")
}

fn write_one_record(node: &Node, name: &str) -> Topic {
    let mut connection = node.connect();
    let topic = connection.create(name, 1, &[]);
    connection.append(&topic, batch(&["kept"]));
    topic
}

fn values(node: &Node, topic: &Topic) -> Vec<String> {
    let mut connection = node.connect();
    connection.await_leader(topic);
    connection.values(topic)
}

#[test]
fn removed_folders_are_named_in_one_warning() {
    let mut node = Node::started(&[]);
    node.connect().create("t", 13, &[]);
    node.stop();
    assert!(!warnings_of_start(&mut node).contains("t-"));
    node.kill();
    (0..12).for_each(|index| fs::remove_dir_all(node.path(&format!("data/t-{index}"))).unwrap());

    let warnings = warnings_of_start(&mut node);
    let line = only(warnings.lines().filter(|line| line.contains("start empty")));
    assert!(
        line.contains("t-0, t-1,") && line.contains("t-9 and 2 more") && line.contains("removed"),
        "{line}"
    );
}

#[test]
fn a_directory_that_is_left_out_is_missed_and_its_copies_can_be_told_apart_when_it_returns() {
    let mut node = Node::new(&[]);
    let (first, second) = (node.path("data"), node.path("more"));
    let both = format!("{},{}", first.display(), second.display());
    node.set("log.dirs", &both);
    node.format(&[]);
    node.start();
    let [_, topic] = ["a", "b"].map(|name| write_one_record(&node, name));
    node.stop();
    node.set("log.dirs", first.display());
    let warnings = warnings_of_start(&mut node);
    assert!(warnings.contains("start empty: b-0.") && warnings.contains("not among log.dirs"), "{warnings}");
    node.stop();

    node.set("log.dirs", both);
    let (empty, full) = (format!("{}/b-0: no records", first.display()), "bytes, from offset 0 up to 1");
    assert_refused_untouched(&mut node, &second, &[&empty, full]);
    fs::remove_dir_all(first.join("b-0")).unwrap();
    node.start();
    assert_eq!(values(&node, &topic), ["kept"]);
}

#[test]
fn a_broker_that_stopped_cleanly_and_lost_a_folder_does_not_lead_with_an_empty_log() {
    let mut cluster = Cluster::started(&[CONTROLLER, BROKER, BROKER], &[]);
    let (emptied, complete) = (NodeId(2), NodeId(3));
    let topic = cluster.create("t", &[&[2, 3]], &[("min.insync.replicas", "2")]);
    cluster[emptied].connect().append(&topic, batch(&["kept"]));
    cluster[complete].stop();
    cluster.await_isr("t", &[2]);
    cluster.create("later", &[&[2, 3]], &[]);
    cluster[emptied].stop();
    fs::remove_dir_all(cluster[emptied].path("data/t-0")).unwrap();

    cluster[emptied].start();
    assert_eq!(only(cluster.connect().metadata("t").partitions).leader_id, NodeId::NONE);
    // A topic that was made while a broker was away is no loss.
    assert!(!warnings_of_start(&mut cluster[complete]).contains("start empty"));
    cluster.await_isr("t", &[2, 3]);
    assert_eq!(read_values(&cluster, "t", 0), ["kept"]);
}

#[test]
fn a_sole_voter_with_partitions_does_not_start_without_its_metadata_log() {
    for is_dynamic in [false, true] {
        let mut node = Node::new(&[]);
        if is_dynamic {
            node.use_dynamic_quorum();
        }
        node.format(&["--standalone"][..is_dynamic.into()]);
        node.start();
        let topic = write_one_record(&node, "t");
        node.stop();
        let (data, folder, backup) =
            (node.path("data"), node.path("data/__cluster_metadata-0"), node.path("bak"));
        let words = ["__cluster_metadata-0 is missing or empty", "(t-0)", "backup"];

        fs::rename(&folder, &backup).unwrap();
        assert_refused_untouched(&mut node, &data, &words);
        fs::create_dir(&folder).unwrap();
        fs::write(folder.join("00000000000000000000.log"), "").unwrap();
        assert_refused_untouched(&mut node, &data, &words);

        fs::remove_dir_all(&folder).unwrap();
        fs::rename(&backup, &folder).unwrap();
        node.start();
        assert_eq!(values(&node, &topic), ["kept"]);
    }
}

#[test]
fn a_broker_and_one_voter_of_several_fetch_their_metadata_log_again() {
    for voters in [Voters::Static, Voters::Dynamic] {
        let mut cluster = Cluster::new(voters, &[CONTROLLER, CONTROLLER, COMBINED, BROKER], &[]);
        cluster.start();
        let topic = cluster.create("t", &[&[3, 4]], &[]);
        cluster[NodeId(3)].connect().append(&topic, batch(&["kept"]));
        for id in [NodeId(3), NodeId(4)] {
            cluster[id].stop();
            fs::remove_dir_all(cluster[id].path("data/__cluster_metadata-0")).unwrap();
            cluster.start();
            cluster.await_isr("t", &[3, 4]);
        }
        assert_eq!(read_values(&cluster, "t", 0), ["kept"]);
    }
}

#[test]
fn files_that_the_node_may_not_use_stop_the_start_before_anything_changes() {
    const NOBODY: u32 = 65534;
    let mut node = Node::started(&[]);
    write_one_record(&node, "a");
    let topic = write_one_record(&node, "t");
    node.stop();

    // Permissions do not bind root, and another user may not be able to reach the binary where it is.
    let (is_root, binary, file) =
        (rustix::process::geteuid().is_root(), node.path("klamm"), node.properties());
    run(Command::new("cp").arg(env!("CARGO_BIN_EXE_klamm")).arg(&binary));
    if is_root {
        run(Command::new("chown").args(["-R", &NOBODY.to_string()]).arg(node.path("")));
    }
    let server = || {
        let mut command = Command::new(&binary);
        command.arg("server").arg(&file);
        if is_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    };
    let before = contents(&node.path("data"));
    for (name, mode) in [
        ("data/t-0/00000000000000000000.log", 0o444),
        ("data/t-0/00000000000000000000.timeindex", 0o444),
        ("data/t-0", 0o555),
        ("data/t-0", 0),
        ("data/__cluster_metadata-0", 0o555),
        ("data/replication-offset-checkpoint", 0),
        ("data/.lock", 0o444),
        ("data", 0o555),
    ] {
        let path = node.path(name);
        let original = fs::metadata(&path).unwrap().permissions();
        fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
        let (code, printed) = node.refusal_of(server());
        fs::set_permissions(&path, original).unwrap();
        assert!(
            code == 1 && printed.contains(&format!("{name}: ")) && printed.contains("chown -R"),
            "{printed}"
        );
        assert!(!printed.contains("WARN") && contents(&node.path("data")) == before, "{printed}");
    }
    node.start_with(server());
    assert_eq!(values(&node, &topic), ["kept"]);
}

#[test]
fn both_ways_out_of_a_damaged_offsets_log_bring_its_groups_back() {
    for repairs in [true, false] {
        let mut node = Node::started(&[("offsets.topic.num.partitions", "1")]);
        let topic = write_one_record(&node, "t");
        let mut connection = node.connect();
        connection.await_coordinator();
        for (group, offset) in [("hit", 1), ("hit", 2), ("spared", 3)] {
            let metadata = format!("commit {offset}");
            until("it is stored", || connection.commit(group, &topic, (offset, Some(&metadata)), 8).is_ok());
        }
        node.stop();
        let segment = only(node.files("__consumer_offsets-0", "log"));
        let mut bytes = fs::read(&segment).unwrap();
        let position = bytes.windows(8).position(|window| window == b"commit 2").unwrap();
        bytes[position] ^= 1;
        fs::write(segment, bytes).unwrap();

        node.start();
        until("it says what to do", || node.output().contains("repair -c FILE __consumer_offsets-0`"));
        let request = OffsetFetchRequest { group_id: "spared".into(), topics: None, ..rest() };
        assert_eq!(node.connect().call_at(&request, 7).error_code, ErrorCode::NOT_COORDINATOR);
        node.stop();
        if repairs {
            let mut command = klamm();
            command.args(["storage", "repair", "__consumer_offsets-0", "-c"]).arg(node.properties());
            assert!(run(&mut command).0.contains("from 1 up to 2"));
        } else {
            fs::rename(node.path("data/__consumer_offsets-0"), node.path("damaged")).unwrap();
        }

        node.start();
        let mut connection = node.connect();
        until("the groups are served", || connection.call_at(&request, 7).error_code.is_ok());
        let offsets = ["hit", "spared"].map(|group| connection.committed(group, &topic, 7).0);
        assert_eq!(offsets, if repairs { [1, 3] } else { [-1, -1] });
        assert_eq!(connection.commit("hit", &topic, (4, None), 8), ErrorCode::NONE);
    }
}
