//! `klamm storage import-zookeeper`, from a stand-in for ZooKeeper and directories as its brokers leave them.

mod ensemble;
mod real;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use ensemble::Ensemble;
use klamm_protocol::{NodeId, Uuid};
use serde_json::json;

use crate::harness::clients::{Writer, read_values};
use crate::harness::*;

const RECORDS: [&str; 2] = ["written under", "ZooKeeper"];
const STATE: &str = "/brokers/topics/events/partitions/0/state";

/// A cluster of Kafka 2.8 that has no topic ids, after its last broker has stopped.
struct Stopped {
    zookeeper: Ensemble,
    cluster: Cluster,
    flags: Vec<String>,
}

impl Stopped {
    /// Every broker has the one partition of `events`. The last was its leader, and alone in sync.
    fn new(voters: Voters, roles: &[&str]) -> Self {
        let (zookeeper, cluster) = (Ensemble::start(), Cluster::new(voters, roles, &[]));
        cluster.nodes.iter().for_each(|node| fs::remove_dir_all(node.path("data")).unwrap());
        let brokers = Vec::from_iter(cluster.nodes.iter().filter(|node| node.has_role(BROKER)));
        let segment = altered(&batch(&RECORDS), |header, _| header.leader_epoch.0 = 4);
        for node in &brokers {
            let identity =
                format!("#Thu\r\ncluster.id={CLUSTER_ID}\r\nversion=0\r\nbroker.id={}\r\n", node.id);
            put(node, "meta.properties", identity);
            put(node, "events-0/00000000000000000000.log", &segment);
            put(node, "events-0/leader-epoch-checkpoint", "0\n1\n4 0\n");
        }
        let ids = Vec::from_iter(brokers.iter().map(|node| node.id.0));
        zookeeper.set("/cluster/id", json!({"version": "1", "id": CLUSTER_ID}));
        zookeeper.set("/brokers/topics/events", json!({"version": 2, "partitions": {"0": ids}}));
        zookeeper.set(STATE, json!({"leader": ids.last(), "leader_epoch": 5, "isr": [ids.last()]}));
        zookeeper.set("/config/topics/events", json!({"config": {"retention.ms": "-1"}}));
        let entry = |node: &Node| {
            format!("{}@{}:{}", node.id, node.controller_address(), Uuid(500 + node.id.0 as u128))
        };
        let first = Vec::from_iter(cluster.nodes.iter().filter(|node| node.has_role(CONTROLLER)).map(entry));
        let flags = if voters == Voters::Dynamic { vec!["-I".into(), first.join(",")] } else { Vec::new() };
        Self { zookeeper, cluster, flags }
    }

    fn alone() -> Self {
        Self::new(Voters::Static, &[COMBINED])
    }

    fn node(&mut self, id: i32) -> &mut Node {
        &mut self.cluster[NodeId(id)]
    }

    fn command(&self, id: i32) -> Command {
        let mut command = klamm();
        command.args(["storage", "import-zookeeper", "--zookeeper", &self.zookeeper.address(), "-c"]);
        command.arg(self.cluster[NodeId(id)].properties()).args(&self.flags);
        command
    }

    /// Gives the fingerprint.
    fn import(&self, id: i32) -> String {
        run(&mut self.command(id)).0.split_once("Fingerprint: ").unwrap().1[..10].to_owned()
    }

    /// What node 1 is told, which must leave its files as they were.
    #[track_caller]
    fn refusal(&self, flags: &[&str]) -> String {
        let before = self.files();
        let errors = failure(self.command(1).args(flags), 1);
        assert_eq!(self.files(), before, "{errors}");
        errors
    }

    /// Those of node 1.
    fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        fn below(path: &Path) -> Vec<(PathBuf, Vec<u8>)> {
            match fs::read_dir(path) {
                Ok(entries) => entries.flat_map(|entry| below(&entry.unwrap().path())).collect(),
                Err(_) => vec![(path.to_owned(), fs::read(path).unwrap())],
            }
        }
        below(&self.cluster.nodes[0].path("data")).into_iter().collect()
    }
}

fn put(node: &Node, name: &str, contents: impl AsRef<[u8]>) {
    let path = node.path("data").join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, contents).unwrap();
}

#[test]
fn an_imported_cluster_serves_its_old_records_and_takes_new_ones() {
    for voters in [Voters::Static, Voters::Dynamic] {
        let mut old = Stopped::new(voters, &[CONTROLLER, COMBINED, COMBINED, BROKER]);
        let fingerprint = old.import(1);
        (2..=4).for_each(|id| drop(run(old.command(id).args(["--expect", &fingerprint]))));
        old.cluster.start();
        old.cluster.await_isr("events", &[2, 3, 4]);
        assert_eq!(old.cluster.voter_ids(), [1, 2, 3]);

        let producer = Writer::new(&old.cluster, &[("enable.idempotence", "true")]);
        producer.send_all("events", 0, &["and after".to_owned()]);
        assert_eq!(producer.offsets(), [2]);
        assert_eq!(read_values(&old.cluster, "events", 0), [&RECORDS[..], &["and after"]].concat());
        old.cluster.await_identical_replicas("events");
        assert_eq!(
            old.cluster.connect().topic_settings("events")["retention.ms"].value.as_deref(),
            Some("-1")
        );
    }
}

#[test]
fn overrides_of_listeners_have_to_move_into_the_file() {
    let mut old = Stopped::alone();
    let port = old.node(1).port;
    let (listening, advertised) =
        (format!("PLAINTEXT://127.0.0.1:{port}"), format!("PLAINTEXT://localhost:{port}"));
    let stored =
        json!({"listeners": listening, "advertised.listeners": advertised, "log.segment.bytes": "1024"});
    old.zookeeper.set("/config/brokers/1", json!({"config": stored}));
    let refusal = old.refusal(&[]);
    assert!(refusal.contains(&format!("advertised.listeners: {advertised}\n")), "{refusal}");
    assert!(!refusal.contains(&listening), "{refusal}");

    old.node(1).set("advertised.listeners", advertised);
    old.import(1);
    old.node(1).start();
    let reported = |name| old.cluster.connect().reported((4, "1"), name).unwrap();
    assert_eq!(reported("log.segment.bytes"), "1048576");
    assert_eq!(reported("listeners"), old.cluster.nodes[0].settings["listeners"]);
}

#[test]
fn a_leader_that_never_comes_back_leaves_its_partition_open_to_an_election() {
    let mut old = Stopped::new(Voters::Static, &[COMBINED, BROKER]);
    old.zookeeper.set("/config/topics/events", json!({"config": {"unclean.leader.election.enable": "true"}}));
    old.import(1);
    old.node(1).start();
    old.cluster.await_isr("events", &[1]);
}

#[test]
fn a_node_that_has_imported_other_metadata_is_stopped() {
    let mut old = Stopped::new(Voters::Static, &[COMBINED; 3]);
    let first = old.import(1);
    assert_eq!(old.import(3), first);
    old.node(3).launch();
    old.node(1).start();
    // Raft treats a log that is longer than the leader's first snapshot differently from one that is shorter.
    let mut seen = [false; 2];
    for block_end in 0.. {
        old.zookeeper.set("/latest_producer_id_block", json!({"block_end": block_end.to_string()}));
        assert!(failure(old.command(2).args(["--expect", &first]), 1).contains(&format!("not {first}")));
        let second = old.import(2);
        if !std::mem::replace(&mut seen[usize::from(second > first)], true) {
            let (_, errors) = old.node(2).refusal();
            assert!(
                errors
                    .contains(&format!("fingerprint {second}, but the quorum's leader has imported {first}"))
            );
        }
        if seen == [true; 2] {
            break;
        }
    }
    old.zookeeper.delete("/latest_producer_id_block");
    assert_eq!(old.import(2), first);
    old.cluster.start();
    assert_eq!(read_values(&old.cluster, "events", 0), RECORDS);
}

#[test]
fn a_broker_keeps_its_partitions_from_controllers_that_were_formatted_instead() {
    let mut old = Stopped::new(Voters::Static, &[CONTROLLER, BROKER]);
    old.node(1).format(&[]);
    old.node(1).start();
    old.import(2);
    assert!(old.node(2).refusal().1.contains("the quorum's leader was not"));
    assert_eq!(old.node(2).files("events-0", "log").len(), 1);
}

#[test]
fn whatever_is_in_doubt_is_refused_before_the_first_write() {
    let znodes = [
        ("/brokers/ids/1", json!({}), "registered"),
        ("/admin/reassign_partitions", json!({"partitions": [{"topic": "events"}]}), "reassignment"),
        ("/cluster/id", json!({"id": "another"}), "ZooKeeper has \"another\""),
        (STATE, json!({"leader": 1, "leader_epoch": 3, "isr": [1]}), "later leader epoch"),
    ];
    for (path, data, cause) in znodes {
        let old = Stopped::alone();
        old.zookeeper.set(path, data);
        assert!(old.refusal(&[]).contains(cause) && old.refusal(&["--dry-run"]).contains(cause), "{cause}");
    }
    let other_id = format!("version: 0\ntopic_id: {}", Uuid(777));
    for (name, contents, cause) in [
        ("meta.properties", "version=0\nbroker.id=1001", "broker.id=1001, but node.id is 1"),
        ("events-0/partition.metadata", &other_id, "does not have the topic id"),
        ("events-0.0123-future/00000000000000000000.log", "", "move between log directories"),
    ] {
        let mut old = Stopped::alone();
        put(old.node(1), name, contents);
        assert!(old.refusal(&[]).contains(cause), "{cause}");
    }
    let mut old = Stopped::alone();
    old.zookeeper.state.lock().unwrap().restless = Some(STATE.into());
    assert!(old.refusal(&[]).contains("changed while ZooKeeper was being read"));
    old.zookeeper.state.lock().unwrap().restless = None;
    let mistyped = old.node(1).path("date");
    old.node(1).set("log.dirs", mistyped.display());
    assert!(old.refusal(&[]).contains("not in log.dirs (events-0)") && !mistyped.exists());
}

#[test]
fn a_directory_that_is_in_use_is_refused() {
    let mut old = Stopped::alone();
    let lock = fs::File::create(old.node(1).path("data/.lock")).unwrap();
    let before = old.files();
    // Reading the file would release this process's lock, so nothing reads it in between.
    rustix::fs::fcntl_lock(&lock, rustix::fs::FlockOperation::NonBlockingLockExclusive).unwrap();
    assert!(failure(&mut old.command(1), 1).contains("is locked"));
    assert_eq!(old.files(), before);
}

#[test]
fn a_dry_run_logs_in_and_writes_nothing() {
    let mut old = Stopped::alone();
    old.zookeeper.state.lock().unwrap().digest = Some("kafka:hunter2".into());
    assert!(old.refusal(&[]).contains("--jaas"));
    let (login, before) = (old.node(1).path("login"), old.files());
    fs::write(&login, "\u{feff}kafka:hunter2\r\n").unwrap();
    let (printed, _) = run(old.command(1).arg("--dry-run").arg("--digest").arg(login));
    assert!(
        printed.contains("1 topic with 1 partition") && printed.contains("nothing was written"),
        "{printed}"
    );
    assert_eq!(old.files(), before);
}

#[test]
fn an_import_that_stops_at_any_write_does_not_start_and_is_finished_by_the_next() {
    let mut old = Stopped::alone();
    let (data, second) = (old.node(1).path("data"), old.node(1).path("data/../second"));
    old.node(1).set("log.dirs", format!("{},{}", data.display(), second.display()));
    let printed = run(old.command(1).arg("--dry-run")).0;
    let fingerprint = &printed.split_once("Fingerprint: ").unwrap().1[..10];
    let snapshot = format!("__cluster_metadata-0/{fingerprint:0>20}-0000000000.checkpoint");
    let written = ["meta.properties.zookeeper", "events-0/partition.metadata", &snapshot, "meta.properties"];
    for path in written.iter().map(|name| data.join(name)).chain([second.join("meta.properties")]) {
        // A folder in the place of its draft makes the write fail.
        let obstacle = path.with_added_extension("tmp");
        fs::create_dir_all(&obstacle).unwrap();
        assert!(failure(&mut old.command(1), 1).contains(".tmp"));
        fs::remove_dir(&obstacle).unwrap();
        assert!(old.node(1).refusal().1.contains("meta.properties"));
    }
    old.import(1);
    let finished = old.files();
    old.import(1);
    assert_eq!(old.files(), finished);
    old.cluster.start();
    assert_eq!(read_values(&old.cluster, "events", 0), RECORDS);
}

#[test]
fn a_node_that_has_run_is_never_imported_again() {
    let mut old = Stopped::alone();
    old.import(1);
    old.node(1).start();
    old.node(1).stop();
    let before = old.files();
    assert!(run(&mut old.command(1)).0.contains("has run since"));
    assert_eq!(old.files(), before);
    old.zookeeper.set("/config/topics/events", json!({"config": {}}));
    assert!(old.refusal(&[]).contains("has run in KRaft mode"));
}

#[test]
fn the_printed_way_back_leaves_what_the_broker_had() {
    let mut old = Stopped::alone();
    let id = Uuid(777);
    old.zookeeper
        .set("/brokers/topics/events", json!({"topic_id": id.to_string(), "partitions": {"0": [1]}}));
    put(old.node(1), "events-0/partition.metadata", format!("version: 0\ntopic_id: {id}"));
    put(old.node(1), ".lock", "");
    let metadata_dir = old.node(1).path("data/it's $new");
    old.node(1).set("metadata.log.dir", metadata_dir.display());
    let mut before = old.files();
    let printed = run(&mut old.command(1)).0;
    let commands = printed.lines().filter(|line| line.starts_with("  mv ") || line.starts_with("  rm "));
    run(Command::new("sh").args(["-ec", &Vec::from_iter(commands).join("\n")]));
    before.insert(metadata_dir.join(".lock"), Vec::new());
    assert_eq!(old.files(), before);
}
