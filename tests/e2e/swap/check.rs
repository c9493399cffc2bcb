//! What `klamm storage check` finds on the way to Klamm, and that a start refuses the same before it writes.

use std::fs;
use std::process::Command;

use klamm_protocol::NodeId;
use klamm_protocol::batch::batches;
use klamm_protocol::records::metadata::{ConfigRecord, FeatureLevelRecord, ZkMigrationRecord};

use super::{METADATA, assert_check, plant_metadata};
use crate::harness::security::*;
use crate::harness::*;
use crate::start_up::{assert_refused_untouched, contents};

/// The offset 0, a length, a CRC-32, format 1, no attributes, the time 0, and neither key nor value.
const OLD_MESSAGE: &[u8] =
    b"\0\0\0\0\0\0\0\0\0\0\0\x16\xcc\x2f\x79\xd9\x01\0\0\0\0\0\0\0\0\0\xff\xff\xff\xff\xff\xff\xff\xff";

fn stopped_with_topics(names: &[&str]) -> Node {
    let mut node = Node::started(&[]);
    for name in names {
        let topic = node.connect().create(name, 1, &[]);
        node.connect().append(&topic, batch(&["kept"]));
    }
    node.stop();
    node
}

fn setting(resource_type: i8, resource: &str, name: &str, value: Option<&str>) -> ConfigRecord {
    ConfigRecord {
        resource_type,
        resource_name: resource.into(),
        name: name.into(),
        value: value.map(Into::into),
    }
}

fn share_version(feature_level: i16) -> FeatureLevelRecord {
    FeatureLevelRecord { name: "share.version".into(), feature_level }
}

/// Both the check and a start must say all of `words`, and change nothing.
#[track_caller]
fn assert_blocked(node: &mut Node, words: &[&str]) {
    let data = node.path("data");
    let before = contents(&data);
    assert_check(node, &[], 1, words);
    assert!(contents(&data) == before, "a check only reads");
    assert_refused_untouched(node, &data, words);
}

#[test]
fn a_busy_node_passes_and_its_settings_without_effect_are_listed() {
    let node = Node::started(&[
        ("log.retention.check.interval.ms", "5"),
        ("log.segment.delete.delay.ms", "0"),
        ("remote.log.reader.threads", "3"),
        ("num.partitons", "3"),
    ]);
    let mut connection = node.connect();
    let churn = [("internal.segment.bytes", "100"), ("retention.bytes", "1000"), ("preallocate", "true")];
    let topic = connection.create("t", 1, &churn);
    connection.alter(CLUSTER_DEFAULTS, "log.local.retention.ms", Some("5"));
    connection.alter((16, "all-clients"), "interval.ms", Some("1000"));
    let words = [
        "holds 1 partition(s)",
        "does not act on them: remote.log.reader.threads",
        "did you mean num.partitions?",
        "the cluster's defaults: log.local.retention.ms",
        "preallocate (t)",
        "all-clients",
        "Klamm can take over this node.",
    ];
    std::thread::scope(|scope| {
        let checks = scope.spawn(|| (0..10).for_each(|_| drop(assert_check(&node, &[], 0, &words))));
        while !checks.is_finished() {
            connection.append(&topic, batch(&["soon gone"]));
        }
    });
}

#[test]
fn every_blocker_is_listed_at_once_with_its_command() {
    let mut node = stopped_with_topics(&["cold"]);
    plant_metadata(&node, [share_version(1)]);
    plant_metadata(&node, [setting(2, "cold", "remote.storage.enable", Some("true"))]);
    plant_metadata(&node, [ZkMigrationRecord { zk_migration_state: 1 }]);
    let words = [
        "disable --feature share.version",
        "--topic cold --add-config remote.storage.enable=false",
        "migration from ZooKeeper",
    ];
    assert_blocked(&mut node, &words);
    let refused_in_file = ["--override", "remote.log.storage.system.enable=true"];
    assert_check(&node, &refused_in_file, 1, &[&words[..], &["no tiered storage", "4 problem(s)"]].concat());

    plant_metadata(&node, [share_version(0)]);
    plant_metadata(&node, [setting(2, "cold", "remote.storage.enable", Some("false"))]);
    plant_metadata(&node, [ZkMigrationRecord { zk_migration_state: 3 }]);
    assert_check(&node, &[], 0, &[]);
    node.start();
}

#[test]
fn values_that_only_an_older_kafka_takes_are_named_and_do_not_block() {
    let mut node = stopped_with_topics(&["t"]);
    plant_metadata(
        &node,
        [
            setting(2, "t", "message.format.version", Some("2.8")),
            setting(2, "t", "segment.bytes", Some("1000")),
            setting(4, "1", "plugin.\u{1b}[2Jpassword", Some("hunter2")),
        ],
    );
    let topic_settings = "message.format.version (t); segment.bytes (t)";
    let report =
        assert_check(&node, &[], 0, &[topic_settings, "would leave out this node's override of plugin."]);
    assert!(!report.contains('\u{1b}') && !report.contains("hunter2"), "{report}");
    node.start();
    assert!(node.output().contains(topic_settings));
    node.connect().alter((2, "t"), "retention.ms", Some("5000"));
}

#[test]
fn old_message_formats_are_refused_by_file() {
    let mut node = stopped_with_topics(&["a", "b", "c"]);
    let [a, b, c] = ["a-0", "b-0", "c-0"].map(|partition| only(node.files(partition, "log")));
    fs::write(&c, [&fs::read(&c).unwrap(), OLD_MESSAGE].concat()).unwrap();
    for segment in [&a, &b] {
        fs::write(segment, OLD_MESSAGE).unwrap();
    }
    fs::write(a.with_file_name(format!("{:020}.log", 1)), b"").unwrap();
    let [a, b, c] = [&a, &b, &c].map(|path| path.to_str().unwrap());

    assert_blocked(&mut node, &[a, "before Kafka 0.11", r#"{"topic":"a","partition":0,"offset":1}"#]);
    assert_check(&node, &[], 1, &[b, "--topic b --add-config segment.ms", "2 problem(s)"]);
    assert_check(&node, &["--every-batch"], 1, &[a, b, c, "3 problem(s)"]);
}

#[test]
fn a_partition_in_two_directories_is_refused_before_the_metadata_log_is_written() {
    let mut node = stopped_with_topics(&["t"]);
    let more = node.path("more");
    node.set("log.dirs", format!("{},{}", node.settings["log.dirs"], more.display()));
    assert_check(&node, &[], 1, &["is not formatted", "run it again"]);
    node.format(&["--ignore-formatted"]);
    run(Command::new("cp").arg("-R").arg(node.path("data/t-0")).arg(more));
    assert_blocked(&mut node, &["hold the same partition"]);
}

#[test]
fn an_override_that_cannot_be_read_is_refused_before_the_metadata_log_is_written() {
    let mut node = stopped_with_topics(&[]);
    plant_metadata(&node, [setting(4, "1", "log.retention.ms", Some("${env:KLAMM_TEST_UNSET}"))]);
    node.set("config.providers", "env");
    node.set("config.providers.env.class", "org.apache.kafka.common.config.provider.EnvVarConfigProvider");
    assert_blocked(&mut node, &["no usable value", "log.retention.ms"]);
}

#[test]
fn stores_and_jaas_settings_are_loaded() {
    const LINE: &str = "listener.name.clients.plain.sasl.jaas.config";
    let mut node = Node::secured(&[], &[]);
    node.connect()
        .grant("dave", vec![acl("dave", Permission::Allow, Operation::Read, ResourceType::Topic, "t")]);
    node.stop();
    assert_check(&node, &["--override", "authorizer.class.name="], 0, &["the cluster has ACLs"]);
    assert_check(
        &node,
        &["--override", &format!("{LINE}={PLAIN_MODULE} required;")],
        0,
        &["nobody can log in"],
    );

    let map =
        node.settings["listener.security.protocol.map"].replace("CLIENTS:SASL_PLAINTEXT", "CLIENTS:SASL_SSL");
    let before = node.settings.clone();
    node.set("listener.security.protocol.map", map);
    node.set("ssl.keystore.location", node.path("missing.p12").display());
    node.set("ssl.keystore.password", "hunter2");
    assert_blocked(&mut node, &["ssl.keystore.location", "missing.p12"]);

    node.settings = before;
    let foreign = "com.example.LoginModule required password=\"hunter2\";";
    plant_metadata(&node, [setting(4, "1", LINE, Some(foreign))]);
    assert_blocked(&mut node, &[LINE]);
    assert!(!(super::check(&node, &[]).1 + &node.output()).contains("hunter2"));
}

#[test]
fn a_cluster_that_has_never_run_is_judged_by_what_the_formatter_wrote() {
    let mut node = Node::new(&[]);
    node.format(&["--feature", "group.version=1"]);
    assert_check(&node, &[], 0, &["no copy of the metadata yet"]);

    let file = node.path("data/bootstrap.checkpoint");
    let rewritten = batches(fs::read(&file).unwrap().into()).map(|batch| {
        let bytes = batch.unwrap().into_valid().unwrap().to_bytes();
        altered(&bytes, |_, body| {
            if let Some(at) = body.windows(13).position(|name| name == b"group.version") {
                body[at..at + 5].copy_from_slice(b"share");
            }
        })
    });
    fs::write(&file, Vec::from_iter(rewritten).concat()).unwrap();
    fs::write(node.path("data/.lock"), "").unwrap();
    assert_blocked(&mut node, &["share.version", "klamm storage format"]);

    node.set(
        "controller.quorum.voters",
        format!("{},2@127.0.0.1:1", node.settings["controller.quorum.voters"]),
    );
    assert_check(&node, &[], 0, &["unless its cluster has run already"]);
}

/// The broker's copy of the metadata has a tail that the quorum never committed.
#[test]
fn a_node_of_a_cluster_asks_the_controllers_before_it_believes_its_own_copy() {
    let mut cluster = Cluster::started(&[CONTROLLER, BROKER], &[]);
    let (controller, broker) = (NodeId(1), NodeId(2));
    cluster.create("cold", &[&[2]], &[]);
    cluster[broker].stop();
    cluster[controller].stop();
    // Or the tail would pass for the controller's own records of that epoch.
    let shared = fs::read(only(cluster[controller].files(METADATA, "log"))).unwrap();
    fs::write(only(cluster[broker].files(METADATA, "log")), shared).unwrap();
    plant_metadata(&cluster[broker], [share_version(1)]);
    plant_metadata(&cluster[broker], [setting(2, "cold", "remote.storage.enable", Some("true"))]);

    let data = cluster[broker].path("data");
    assert_refused_untouched(&mut cluster[broker], &data, &["share.version", "this node's own copy"]);
    cluster[controller].start();
    cluster[broker].start();
    assert_check(&cluster[broker], &[], 0, &[]);
}
