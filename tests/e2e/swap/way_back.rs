//! What `klamm storage check --for-kafka` finds, and that each fix which it names clears the finding.

use std::fs;

use super::assert_check;
use crate::harness::*;

const FOR_KAFKA: &[&str] = &["--for-kafka"];
const NODE: Resource = (4, "1");

#[test]
fn the_oldest_release_of_kafka_and_the_settings_that_it_lacks_are_named() {
    for (flags, release) in [
        (&[][..], "Kafka 4.3 or later"),
        (&["--release-version", "3.9"], "Kafka 3.9 or later"),
        (&["--release-version", "3.9", "--feature", "transaction.version=2"], "Kafka 4.0 or later"),
    ] {
        let mut node = Node::new(&[("klamm.fast.failover", "false")]);
        node.format(flags);
        node.start();
        // The levels are as they were formatted: a node raises none by itself.
        // What only Kafka has is no obstacle on the way back.
        node.set("create.topic.policy.class.name", "com.example.Policy");
        assert_check(&node, FOR_KAFKA, 0, &[release, "file: klamm.fast.failover", "Kafka can take over"]);
    }
}

#[test]
fn a_pool_may_be_at_most_halved_or_doubled_at_each_step() {
    let mut node = Node::started(&[]);
    let mut connection = node.connect();
    connection.alter(NODE, "num.io.threads", Some("16"));
    connection.alter(CLUSTER_DEFAULTS, "background.threads", Some("5"));
    assert_check(&node, FOR_KAFKA, 0, &[]);

    connection.alter(NODE, "num.io.threads", Some("17"));
    connection.alter(NODE, "background.threads", Some("20"));
    let words = [
        "num.io.threads from 8 to 17",
        "Put num.io.threads=17 in the file",
        "background.threads from 5 to 20",
        "--entity-default --delete-config background.threads",
        "2 problem(s)",
    ];
    assert_check(&node, FOR_KAFKA, 1, &words);
    node.set("num.io.threads", 17);
    connection.alter(CLUSTER_DEFAULTS, "background.threads", None);
    assert_check(&node, FOR_KAFKA, 0, &[]);
}

#[test]
fn an_override_that_no_longer_fits_the_file_has_to_go() {
    const KEY: &str = "max.connections.per.ip";
    let mut node = Node::started(&[("max.connections.per.ip.overrides", "127.0.0.1:100")]);
    node.connect().alter(NODE, KEY, Some("0"));
    assert_check(&node, FOR_KAFKA, 0, &[]);
    node.set("max.connections.per.ip.overrides", "");
    assert_check(&node, FOR_KAFKA, 1, &[&format!("--entity-name 1 --delete-config {KEY}")]);
    node.connect().alter(NODE, KEY, None);
    assert_check(&node, FOR_KAFKA, 0, &[]);
}

#[test]
fn advertised_listeners_have_to_be_in_the_file() {
    let mut node = Node::started(&[]);
    let advertised = format!("PLAINTEXT://localhost:{}", node.port);
    node.connect().alter(NODE, "advertised.listeners", Some(&advertised));
    assert_check(&node, FOR_KAFKA, 1, &[&format!("advertised.listeners={advertised}\n")]);
    node.set("advertised.listeners", advertised);
    assert_check(&node, FOR_KAFKA, 0, &[]);
}

#[test]
fn passwords_have_to_be_stored_in_clear() {
    const KEY: &str = "listener.name.plaintext.ssl.key.password";
    let mut node = Node::started(&[("klamm.encrypt.secrets", "true"), ("password.encoder.secret", "long")]);
    node.connect().alter(NODE, KEY, Some("hunter2"));
    let report = assert_check(&node, FOR_KAFKA, 1, &[KEY, "klamm.encrypt.secrets=false"]);
    assert!(!report.contains("hunter2"), "{report}");
    node.stop();
    node.set("klamm.encrypt.secrets", false);
    node.start();
    assert_check(&node, FOR_KAFKA, 0, &[]);
}

#[test]
fn a_number_cannot_come_from_a_provider_that_only_the_file_declares() {
    const CLASS: (&str, &str) =
        ("config.providers.f.class", "org.apache.kafka.common.config.provider.FileConfigProvider");
    let node = Node::started(&[("config.providers", "f"), CLASS]);
    fs::write(node.path("values"), "ms=4321").unwrap();
    let variable = format!("${{f:{}:ms}}", node.path("values").display());
    node.connect().alter(NODE, "log.cleaner.backoff.ms", Some(&variable));
    assert_check(&node, FOR_KAFKA, 1, &["--entity-name 1 --delete-config log.cleaner.backoff.ms"]);
    node.connect().alter(NODE, "log.cleaner.backoff.ms", Some("4321"));
    assert_check(&node, FOR_KAFKA, 0, &[]);
}

#[test]
fn a_move_between_directories_that_kafka_would_give_up_is_named() {
    let mut node = Node::new(&[]);
    node.set("log.dirs", format!("{},{}", node.settings["log.dirs"], node.path("more").display()));
    node.format(&[]);
    assert!(!assert_check(&node, FOR_KAFKA, 0, &[]).contains("moving"));
    fs::create_dir(node.path(&format!("more/t-0.{:032x}-future", 1))).unwrap();
    assert_check(&node, FOR_KAFKA, 0, &["moving to another log directory: t-0."]);
}

#[test]
fn a_store_has_to_be_of_the_type_that_the_settings_give() {
    const TYPE: &str = "listener.name.plaintext.ssl.keystore.type";
    let mut node = Node::new(&[]);
    node.format(&[]);
    node.set("listener.security.protocol.map", "PLAINTEXT:SSL,CONTROLLER:PLAINTEXT");
    node.set("ssl.keystore.location", node.path("store").display());
    fs::write(node.path("store"), "Bag Attributes\n-----BEGIN CERTIFICATE-----\n").unwrap();
    assert_check(&node, FOR_KAFKA, 1, &["ssl.keystore.type", "Set it to PEM"]);
    node.set(TYPE, "PEM");
    assert_check(&node, FOR_KAFKA, 0, &[]);
    fs::write(node.path("store"), [0xfe, 0xed, 0xfe, 0xed]).unwrap();
    assert_check(&node, FOR_KAFKA, 1, &[TYPE, "JKS"]);
}

#[test]
fn several_controllers_cannot_log_in_to_each_other_with_scram() {
    const MECHANISM: &str = "sasl.mechanism.controller.protocol";
    let mut node = Node::new(&[]);
    node.format(&[]);
    node.set("listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,CONTROLLER:SASL_PLAINTEXT");
    node.set("sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-256");
    node.set(MECHANISM, "SCRAM-SHA-256");
    assert_check(&node, FOR_KAFKA, 0, &[]);
    node.set(
        "controller.quorum.voters",
        format!("{},2@127.0.0.1:1", node.settings["controller.quorum.voters"]),
    );
    assert_check(&node, FOR_KAFKA, 1, &[MECHANISM]);
    node.set(MECHANISM, "PLAIN");
    assert_check(&node, FOR_KAFKA, 0, &[]);
}

#[test]
fn a_byte_order_mark_must_not_hide_a_setting_from_kafka() {
    let node = Node::new(&[]);
    node.format(&[]);
    let (file, clean) = (node.properties(), fs::read_to_string(node.properties()).unwrap());
    for (first_line, flags, passes) in
        [("", &[][..], true), ("", FOR_KAFKA, false), ("# Ours\r\n", FOR_KAFKA, true)]
    {
        fs::write(&file, format!("\u{feff}{first_line}{clean}")).unwrap();
        let output = klamm().args(["storage", "check", "-c"]).arg(&file).args(flags).output().unwrap();
        assert_eq!(output.status.success(), passes, "{output:?}");
    }
}
