use std::collections::BTreeMap;
use std::path::Path;

use klamm_protocol::batch::Rules;

use super::{NONE, node};
use crate::{Description, LogConfig, NodeConfig, Scope, Source, StaticConfig};

fn find(descriptions: Vec<Description>, name: &str) -> Description {
    descriptions.into_iter().find(|description| description.name == name).expect(name)
}

fn summary(description: &Description) -> (Option<&str>, Source) {
    (description.value.as_deref(), description.source)
}

#[test]
fn the_defaults_are_those_of_an_empty_file() {
    assert_eq!(node("").log_config(NONE), LogConfig::default());
    assert_eq!(LogConfig::default().rules, Rules::default());
    assert_eq!(LogConfig::default().retention_ms, Some(7 * 24 * 3_600_000));
}

#[test]
fn the_finest_unit_wins_within_a_layer_and_any_negative_retention_is_for_ever() {
    let retention = |extra| node(extra).log_config(NONE).retention_ms;
    assert_eq!(retention("log.retention.hours=2"), Some(7_200_000));
    assert_eq!(retention("log.retention.minutes=3\nlog.retention.hours=2"), Some(180_000));
    assert_eq!(retention("log.retention.ms=4\nlog.retention.minutes=3"), Some(4));
    assert_eq!(retention("log.retention.hours=-5"), None);
}

#[test]
fn each_layer_beats_those_below_it_and_is_reported_as_the_source() {
    let file = node("message.max.bytes=1");
    let cluster = file.with_overrides([("message.max.bytes", "2")], NONE);
    let broker = file.with_overrides([("message.max.bytes", "2")], [("message.max.bytes", "3")]);
    let own = [("max.message.bytes", "4")];
    for (config, topic, bytes, source) in [
        (&file, &[][..], 1, Source::Static),
        (&cluster, &[], 2, Source::DynamicCluster),
        (&broker, &[], 3, Source::DynamicBroker),
        (&broker, &own, 4, Source::Topic),
    ] {
        assert_eq!(config.log_config(topic.iter().copied()).rules.max_batch_bytes, bytes);
        let reported = find(config.describe_topic(topic.iter().copied()), "max.message.bytes");
        assert_eq!(summary(&reported), (Some(bytes.to_string().as_str()), source));
        assert_eq!(reported.synonyms.len(), bytes + 1, "one for each layer that is set, and the default");
    }
}

/// KAFKA-17584.
#[test]
fn an_unrelated_override_leaves_a_synonym_in_the_file_alone() {
    let file = node("log.retention.hours=1");
    let changed = file.with_overrides([("log.retention.ms", "5")], NONE);
    assert_eq!(changed.log_config(NONE).retention_ms, Some(5));
    let changed_again = changed.with_overrides([("message.max.bytes", "9")], NONE);
    assert_eq!(changed_again.log_config(NONE).retention_ms, Some(3_600_000));
}

#[test]
fn a_stored_override_that_is_not_in_effect_is_not_reported() {
    let stored = [
        ("background.threads", "3"),
        ("log.dirs", "/elsewhere"),
        ("log.segment.bytes", "14"),
        ("max.connections.per.ip", "0"),
        ("num.io.threads", "16"),
    ];
    let stored: BTreeMap<_, _> =
        stored.into_iter().map(|(name, text)| (name.to_owned(), text.to_owned())).collect();
    let config = node("").with_overrides(&stored, NONE);
    assert_eq!((config.network.io_threads, config.network.max_connections_per_ip), (16, 0x7fff_ffff));
    assert_eq!(
        Vec::from_iter(config.describe_cluster().into_iter().map(|entry| entry.name)),
        ["background.threads", "num.io.threads"]
    );
    assert_eq!(config.ignored_overrides(Scope::Cluster, stored.keys()), [""; 0]);
    assert_eq!(config.left_out.len(), 3);
    for (left_out, reason) in config.left_out.iter().zip(["read-only", "1048576", "nobody could connect"]) {
        assert!(left_out.to_string().contains(reason), "{left_out}");
    }

    let from_old_kafka = [("message.format.version", "2.8"), ("segment.bytes", "14")];
    assert_eq!(config.describe_topic(from_old_kafka), config.describe_topic(NONE));
}

#[test]
fn a_value_in_another_unit_is_traced_only_for_a_new_topic() {
    let config = node("log.retention.hours=1");
    assert_eq!(
        summary(&find(config.describe_topic(NONE), "retention.ms")),
        (Some("3600000"), Source::Default)
    );
    assert_eq!(
        summary(&find(config.describe_new_topic(NONE), "retention.ms")),
        (Some("3600000"), Source::Static)
    );
}

#[test]
fn values_are_shown_as_java_prints_them() {
    for (name, text, shown) in [
        ("min.cleanable.dirty.ratio", "1", "1.0"),
        ("min.cleanable.dirty.ratio", ".0001", "1.0E-4"),
        ("min.cleanable.dirty.ratio", ".00015", "1.5E-4"),
        ("preallocate", "TRUE", "true"),
        ("segment.bytes", " +3000000", "3000000"),
        ("cleanup.policy", "compact , delete,compact", "compact,delete"),
    ] {
        assert_eq!(find(node("").describe_topic([(name, text)]), name).value.unwrap(), shown);
    }
}

#[test]
fn an_internal_setting_is_reported_only_when_set() {
    let has =
        |extra| node(extra).describe_broker().iter().any(|entry| entry.name == "log.initial.task.delay.ms");
    assert!(!has("") && has("log.initial.task.delay.ms=0"));
}

#[test]
fn the_metadata_log_takes_nothing_from_the_topic_defaults() {
    let config = node("log.retention.ms=1\ncompression.type=gzip\nmetadata.log.segment.bytes=9000000");
    let expected =
        LogConfig { segment_bytes: 9_000_000, delete: false, retention_ms: None, ..LogConfig::default() };
    assert_eq!(config.metadata_log_config(), expected);
}

#[test]
fn a_single_node_needs_no_settings_and_follows_its_overrides() {
    let single = |pairs: &[(&str, &str)]| {
        NodeConfig::new(StaticConfig::from_iter(pairs.iter().copied()).for_single_node()).unwrap()
    };
    let plain = single(&[]);
    assert_eq!(plain.listeners.broker[0].bind.to_string(), "localhost:9092");
    assert_eq!(plain.storage.all_dirs(), [Path::new("klamm-data")]);
    assert_eq!(
        (
            plain.internal_topic("__consumer_offsets").unwrap().replication_factor,
            plain.groups.initial_rebalance_delay.as_millis()
        ),
        (1, 0)
    );
    assert_eq!(plain.warnings(), [""; 0]);

    let moved =
        single(&[("listeners", "PLAINTEXT://localhost:19092"), ("broker.id", "7"), ("log.dir", "/x")]);
    assert_eq!(moved.listeners.controller[0].bind.to_string(), "localhost:19093");
    assert_eq!(moved.quorum.bootstrap_servers[0].port, 19093);
    assert_eq!((moved.node_id.0, moved.storage.metadata_dir.to_str()), (7, Some("/x")));
}

#[test]
fn a_topic_reports_the_unclean_election_that_the_active_controller_goes_by() {
    const UNCLEAN: &str = "unclean.leader.election.enable";
    let own = |text: &str| BTreeMap::from([(UNCLEAN.to_owned(), text.to_owned())]);
    let reported = |mine: &str, controllers: Option<&BTreeMap<String, String>>| {
        let config = node("").with_overrides(NONE, own(mine));
        find(config.under_controller(controllers).describe_topic(NONE), UNCLEAN).value.unwrap()
    };
    assert_eq!(reported("true", Some(&BTreeMap::new())), "false");
    assert_eq!(reported("true", None), "false");
    assert_eq!(reported("true", Some(&own("true"))), "true");
    assert_eq!(reported("false", Some(&own("true"))), "true");

    let broker =
        node(&format!("process.roles=broker\nnode.id=2\nlisteners=PLAINTEXT://:9092\n{UNCLEAN}=true"));
    assert!(broker.warnings().concat().contains("the active controller elects by its own file"));
    assert_eq!(node(&format!("{UNCLEAN}=true")).warnings(), [""; 0]);
    let (own, broker) = (own("true"), broker.with_overrides(own("true"), own("true")));
    assert_eq!(broker.ignored_overrides(Scope::Node, own.keys()), [UNCLEAN]);
    assert_eq!(broker.ignored_overrides(Scope::Cluster, own.keys()), [""; 0]);
}

#[test]
fn cleaner_settings_that_cannot_work_are_refused_and_senseless_ones_earn_a_warning() {
    for bad in ["dedupe.buffer.size=-1", "dedupe.buffer.size=0", "io.buffer.load.factor=-3", "threads=257"] {
        let error = super::load(&format!("log.cleaner.{bad}")).unwrap_err().to_string();
        assert!(error.contains(bad.split('=').next().unwrap()), "{error}");
    }
    let warning = |text| node(&format!("log.cleaner.{text}")).warnings().concat();
    assert!(warning("dedupe.buffer.size=480").contains("432 bytes for keys"));
    assert!(warning("io.buffer.load.factor=0.000001").contains("134 bytes for keys"));
    assert!(warning("io.buffer.load.factor=7").contains("counts as 0.95"));
    for fine in
        ["dedupe.buffer.size=1048576", "io.buffer.size=0", "threads=0\nlog.cleaner.dedupe.buffer.size=1"]
    {
        assert_eq!(warning(fine), "");
    }
}

#[test]
fn a_node_that_is_only_a_controller_names_the_overrides_of_its_own_that_it_has_no_use_for() {
    let unused = ["background.threads", "config.providers.v.class", "max.connections", "num.network.threads"];
    let used = ["listener.name.controller.max.connections", "num.io.threads"];
    let own = BTreeMap::from_iter(unused.iter().chain(&used).map(|&name| (name.to_owned(), "5".to_owned())));
    let config = node("process.roles=controller\nlisteners=CONTROLLER://:9093").with_overrides(&own, &own);
    assert_eq!(config.ignored_overrides(Scope::Node, own.keys()), unused);
    assert_eq!(config.ignored_overrides(Scope::Cluster, own.keys()), ["config.providers.v.class"]);
}
