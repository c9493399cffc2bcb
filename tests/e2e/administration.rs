//! The commands that talk to a cluster, and `dump-log`.

use std::fs::{self, File};
use std::process::{Command, Stdio};

use klamm_protocol::NodeId;
use rdkafka::producer::BaseRecord;
use serde_json::{Value, json};

use crate::harness::clients::*;
use crate::harness::*;

fn command(node: &Node, words: &str) -> Command {
    let mut command = klamm();
    command.args(words.split(' ')).args(["-b", &node.address()]);
    command
}

#[track_caller]
fn text(node: &Node, words: &str) -> String {
    run(&mut command(node, words)).0
}

#[track_caller]
fn json(node: &Node, words: &str) -> Value {
    serde_json::from_str(&text(node, &format!("{words} --json"))).unwrap()
}

fn produce(node: &Node, words: &str, lines: &str) {
    fs::write(node.path("input"), lines).unwrap();
    run(command(node, &format!("produce {words}")).stdin(File::open(node.path("input")).unwrap()));
}

fn replica_counts(node: &Node) -> Vec<i64> {
    let status = json(node, "cluster status");
    status["brokers"].as_array().unwrap().iter().map(|broker| broker["replicas"].as_i64().unwrap()).collect()
}

#[test]
fn a_topic_is_created_grown_retuned_and_deleted() {
    let node = Node::started(&[("log.retention.ms", "5000000")]);
    text(&node, "topics create t --partitions 2 --config retention.ms=7000000");
    assert!(failure(&mut command(&node, "topics create t"), 1).contains("already exists"));
    text(&node, "topics add-partitions t --partitions 3");
    until("it has grown", || json(&node, "topics list")[0]["partitions"] == 3);

    let layers = |node| json(node, "configs get --topic t retention.ms")[0]["layers"].clone();
    assert_eq!([&layers(&node)[0]["value"], &layers(&node)[1]["value"]], ["7000000", "5000000"]);
    assert!(failure(&mut command(&node, "configs unset --topic t retension.ms"), 1).contains("retension.ms"));
    text(&node, "configs unset --topic t retention.ms");
    until("the file counts", || layers(&node)[0]["value"] == "5000000");
    assert!(
        failure(&mut command(&node, "configs set --topic t retention.ms=soon"), 1).contains("retention.ms")
    );
    text(&node, "configs set --user alice producer_byte_rate=1024");
    until("the quota shows", || text(&node, "configs get --quotas").contains("alice"));

    text(&node, "topics delete t");
    until("it is gone", || json(&node, "topics list") == json!([]));
    assert!(failure(&mut command(&node, "topics describe nowhere"), 1).contains("nowhere"));
}

#[test]
fn lines_keep_their_keys_and_headers_and_go_where_other_clients_put_them() {
    let node = Node::started(&[]);
    text(&node, "topics create ours --partitions 7");
    text(&node, "topics create theirs --partitions 7");
    let keys = Vec::from_iter((0..40).map(|number| "k".repeat(number % 5) + &number.to_string()));
    produce(
        &node,
        "ours -K : -H from=test",
        &String::from_iter(keys.iter().map(|key| format!("{key}:{key}\r\n"))),
    );
    let writer = Writer::new(&node, &[("partitioner", "murmur2")]);
    keys.iter().for_each(|key| writer.send(BaseRecord::to("theirs").key(key.as_str()).payload(key.as_str())));
    writer.offsets();
    for partition in 0..7 {
        assert_eq!(read_values(&node, "ours", partition), read_values(&node, "theirs", partition));
    }
    let shown = text(&node, "consume ours --from-beginning --until-end -K = --headers");
    assert!(shown.lines().count() == 40 && shown.lines().any(|line| line == "from=test\tkk7=kk7"), "{shown}");
}

#[test]
fn a_groups_offsets_are_moved_within_the_log_shown_with_their_lag_and_deleted() {
    let node = Node::started(&[]);
    text(&node, "topics create t");
    produce(&node, "t", "a\nb\nc\nd\n");
    for (how, lag) in
        [("--topic t --to-earliest", 4), ("--shift-by 1", 3), ("--to-offset 99", 0), ("--shift-by -2", 2)]
    {
        text(&node, &format!("groups reset g {how}"));
        assert_eq!(json(&node, "groups describe g")["lag"], lag, "{how}");
    }
    text(&node, "groups reset g --to-latest --dry-run");
    assert_eq!(json(&node, "groups list")[0]["lag"], 2);
    text(&node, "groups delete g");
    assert_eq!(json(&node, "groups list"), json!([]));
}

#[test]
fn brokers_are_filled_and_drained_and_the_throttle_is_cleared() {
    let cluster = Cluster::started(&[COMBINED, BROKER, BROKER], &[]);
    let node = &cluster[NodeId(1)];
    cluster.create("t", &[&[1][..]; 6], &[]);
    let load = Load::start(&cluster, "t", 6);
    assert_eq!(json(node, "cluster rebalance --dry-run")["moves"].as_array().unwrap().len(), 4);
    for (words, counts) in [
        ("cluster rebalance", [2, 2, 2]),
        ("topics set-replicas t 2", [4, 4, 4]),
        ("cluster drain 3", [6, 6, 0]),
    ] {
        text(node, words);
        until(words, || replica_counts(node) == counts);
    }
    text(node, "topics set-replicas t 3");
    assert!(failure(&mut command(node, "cluster drain 2"), 1).contains("nothing is moved"));
    assert!(failure(&mut command(node, "cluster drain 9"), 1).contains("no broker 9"));
    assert!(!text(node, "cluster history --topic t").contains("uncleanly"));
    for scope in ["--topic t", "--broker 1", "--broker 3"] {
        until("no throttle is left", || !text(node, &format!("configs get {scope}")).contains("throttled"));
    }
    load.verify(&cluster);
}

#[test]
fn an_interrupted_drain_goes_on_at_another_rate_and_leaves_the_operators_throttles_alone() {
    let cluster = Cluster::started(&[COMBINED, BROKER], &[]);
    let node = &cluster[NodeId(1)];
    cluster.create("t", &[&[2]], &[]);
    cluster.create("other", &[&[1]], &[("leader.replication.throttled.replicas", "0:1")]);
    text(node, "configs set --cluster leader.replication.throttled.rate=7000000");
    let throttles = || {
        let scopes = ["--cluster", "--broker 1", "--broker 2", "--topic t", "--topic other"];
        scopes.map(|scope| {
            Vec::from_iter(
                text(node, &format!("configs get {scope}"))
                    .lines()
                    .filter(|it| it.contains("throttled"))
                    .map(str::to_owned),
            )
        })
    };
    until("both brokers have the rate", || throttles()[..3].iter().all(|lines| !lines.is_empty()));
    let before = throttles();
    produce(node, "t", &format!("{}\n", "x".repeat(1000)).repeat(5000));
    let mut drain = command(node, "cluster drain 2 --throttle 1").stderr(Stdio::null()).spawn().unwrap();
    until("the move has begun", || json(node, "cluster status")["moving"] != json!([]));
    drain.kill().and_then(|()| drain.wait()).unwrap();

    text(node, "cluster drain 2 --throttle 100MB");
    until("it is empty", || replica_counts(node) == [2, 0]);
    until("the throttles are as they were", || throttles() == before);
}

#[test]
fn the_history_tells_why_a_leader_changed_also_once_the_log_is_trimmed() {
    let snapshots = [("metadata.log.max.record.bytes.between.snapshots", "500")];
    let trimmed = [
        snapshots[0],
        ("internal.metadata.log.segment.bytes", "2048"),
        // Room for a few snapshots, so that one that follows the fencing does not trim it away.
        ("metadata.max.retention.bytes", "45000"),
    ];
    for settings in [&[][..], &snapshots, &trimmed] {
        let mut cluster = Cluster::started(&[COMBINED, BROKER], settings);
        (0..60).for_each(|number| drop(cluster.create(&format!("other-{number}"), &[&[1]], &[])));
        cluster.create("t", &[&[2, 1]], &[]);
        cluster[NodeId(2)].kill();
        cluster.await_isr("t", &[1]);
        let (history, notes) = run(&mut command(&cluster[NodeId(1)], "cluster history --topic t"));
        let history = history.to_lowercase();
        assert!(settings != trimmed || notes.contains("has been trimmed"), "{notes}");
        assert!(history.contains("broker 2 was fenced") && !history.contains("other-"), "{history}");
    }
}

#[test]
fn dump_log_shows_every_kind_of_file_and_no_password() {
    let mut node = Node::started(&[]);
    text(&node, "topics create t --config index.interval.bytes=0");
    ["first\n", "a\x1b[2Jb\n"].iter().for_each(|line| produce(&node, "t", line));
    text(&node, "groups reset billing --topic t --to-latest");
    text(&node, "configs set --broker 1 listener.name.plaintext.ssl.key.password=hunter2");
    node.stop();
    let dump = |partition, extension| run(klamm().arg("dump-log").args(node.files(partition, extension))).0;
    let records = dump("t-0", "log");
    assert!(records.contains("first") && !records.contains('\x1b'), "{records}");
    for extension in ["index", "timeindex", "snapshot"] {
        assert!(dump("t-0", extension).contains("offset"), "{extension}");
    }
    assert!((dump("__consumer_offsets-0", "log") + &dump("__consumer_offsets-1", "log")).contains("billing"));
    let metadata = dump("__cluster_metadata-0", "log");
    assert!(metadata.contains("ssl.key.password") && !metadata.contains("hunter2"), "{metadata}");

    let segment = only(node.files("t-0", "log"));
    let bytes = fs::read(&segment).unwrap();
    fs::write(&segment, &bytes[..bytes.len() - 1]).unwrap();
    assert!(failure(klamm().arg("dump-log").arg(&segment), 1).contains("00000000000000000000.log"));
}

#[test]
fn an_unreachable_cluster_gives_one_line() {
    let node = Node::new(&[]);
    for words in ["topics list", "cluster status", "cluster drain 1", "groups list", "consume t"] {
        let errors = failure(&mut command(&node, words), 1);
        assert!(errors.lines().count() == 1 && errors.contains(&node.address()), "{errors}");
    }
}

#[test]
fn completions_name_the_commands() {
    assert!(run(klamm().args(["completions", "bash"])).0.contains("set-replicas"));
}
