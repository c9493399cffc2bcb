//! Settings that change while nodes run: who applies them, and secrets, providers, policy and log levels.

use std::fs;

use klamm_protocol::{ErrorCode, NodeId};

use crate::harness::*;

const OWN: Resource = (4, "1");
const PASSWORD: &str = "listener.name.plaintext.ssl.key.password";
const PROVIDERS: &str = "org.apache.kafka.common.config.provider";

fn log_holds(node: &Node, text: &str) -> bool {
    let segments = node.files("__cluster_metadata-0", "log").into_iter().map(|path| fs::read(path).unwrap());
    segments.collect::<Vec<_>>().concat().windows(text.len()).any(|window| window == text.as_bytes())
}

#[test]
fn every_node_applies_a_change_and_one_that_was_away_does_before_it_deletes_anything() {
    let eager = [("log.retention.check.interval.ms", "10"), ("log.initial.task.delay.ms", "0")];
    let mut cluster = Cluster::started(&[CONTROLLER, BROKER, BROKER], &eager);
    let (away, topic) = (NodeId(3), cluster.create("t", &[&[3]], &[]));
    until("a write is taken", || cluster[away].connect().produce(&topic, batch(&["old"])).error_code.is_ok());
    cluster[away].stop();
    let changes = [("log.retention.ms", Some("-1")), ("message.max.bytes", Some("500"))];
    assert_eq!(cluster.connect().try_alter(CLUSTER_DEFAULTS, &changes).0, ErrorCode::NONE);
    let mut controller = cluster[NodeId(1)].connect_to_controller();
    controller.await_reported(OWN, "message.max.bytes", "500");
    controller.alter((4, "3"), "message.max.bytes", Some("600"));
    assert_eq!(cluster.connect().try_alter((4, "3"), &changes).0, ErrorCode::INVALID_REQUEST);

    cluster[away].set("log.retention.ms", 1);
    cluster[away].start();
    let mut connection = cluster[away].connect();
    connection.await_leader(&topic);
    let mut write = |width| connection.produce(&topic, batch(&[&"x".repeat(width)])).error_code;
    assert_eq!((write(600), write(500)), (ErrorCode::MESSAGE_TOO_LARGE, ErrorCode::NONE));
    let witness = cluster.create("witness", &[&[3]], &[("retention.ms", "1")]);
    until("a write is taken", || connection.produce(&witness, batch(&["gone"])).error_code.is_ok());
    until("retention has run", || connection.list_offset(&witness, EARLIEST).offset.0 == 1);
    assert_eq!(connection.values(&topic)[0], "old");
}

#[test]
fn a_password_is_encrypted_rekeyed_and_given_back_and_a_wrong_secret_stops_the_start() {
    let mut node = Node::started(&[("klamm.encrypt.secrets", "true"), ("password.encoder.secret", "first")]);
    node.connect().alter(OWN, PASSWORD, Some("hunter2"));
    assert!(node.connect().broker_settings()[PASSWORD].is_sensitive);
    node.stop();

    node.set("password.encoder.secret", "second");
    let (code, said) = node.refusal();
    assert!(code == 2 && said.contains("password.encoder.secret") && said.contains(PASSWORD), "{said}");
    node.set("password.encoder.old.secret", "first");
    node.start();
    node.stop();
    assert!(!log_holds(&node, "hunter2"));

    node.settings.remove("password.encoder.old.secret");
    node.set("klamm.encrypt.secrets", false);
    node.start();
    assert!(log_holds(&node, "hunter2") && !node.output().contains("hunter2"));
}

#[test]
fn providers_supply_the_file_and_overrides_and_a_missing_value_stops_the_start() {
    let mut node = Node::new(&[("config.providers", "file,dir,env"), ("broker.rack", "r-${env:KLAMM_RACK}")]);
    for (name, class) in [("file", "File"), ("dir", "Directory"), ("env", "EnvVar")] {
        node.set(&format!("config.providers.{name}.class"), format!("{PROVIDERS}.{class}ConfigProvider"));
    }
    let (values, count) = (node.path("values"), node.path("count"));
    fs::write(&values, "\u{feff}limit = 500\r\n").unwrap();
    fs::write(&count, "7\n").unwrap();
    node.set("num.partitions", format!("${{dir:{}:count}}", node.path("").display()));
    let with_rack = |mut command: std::process::Command| {
        command.env("KLAMM_RACK", "east");
        command
    };
    run(with_rack(klamm()).args(["storage", "format", "-t", CLUSTER_ID, "-c"]).arg(node.properties()));
    let (code, said) = node.refusal();
    assert!(code == 2 && said.contains("broker.rack") && said.contains("no variable"), "{said}");

    node.start_with(with_rack(node.server()));
    let mut connection = node.connect();
    let reported = ["broker.rack", "num.partitions"].map(|key| connection.reported(OWN, key).unwrap());
    assert_eq!(reported, ["r-east", "7"]);
    let variable = |key| format!("${{file:{}:{key}}}", values.display());
    let (_, message) = connection.try_alter(OWN, &[("message.max.bytes", Some(&variable("absent")))]);
    assert!(message.contains("message.max.bytes") && message.contains("has no key"), "{message}");
    connection.alter(OWN, "message.max.bytes", Some(&variable("limit")));
    let topic = connection.create("t", 1, &[]);
    assert_eq!(
        connection.produce(&topic, batch(&[&"x".repeat(500)])).error_code,
        ErrorCode::MESSAGE_TOO_LARGE
    );

    node.stop();
    fs::remove_file(values).unwrap();
    let (code, said) = node.refusal_of(with_rack(node.server()));
    assert!(code == 2 && said.contains("message.max.bytes"), "{said}");
}

#[test]
fn a_provider_is_asked_again_on_request_and_one_that_fails_costs_nothing_else() {
    let mut node = Node::new(&[("config.providers", "file"), ("log.retention.ms", "500")]);
    let (allowed, values) = (node.path("allowed"), node.path("allowed/values"));
    node.set("config.providers.file.class", format!("{PROVIDERS}.FileConfigProvider"));
    node.set("config.providers.file.param.allowed.paths", allowed.display());
    fs::create_dir(&allowed).unwrap();
    node.format(&[]);
    node.start();
    let (mut connection, key) = (node.connect(), "log.retention.ms");
    let variable = format!("${{file:{}:r}}", values.display());
    for text in ["5555555", "-1"] {
        fs::write(&values, format!("r={text}")).unwrap();
        connection.alter(OWN, key, Some(&variable));
        assert_eq!(connection.reported(OWN, key).unwrap(), text);
    }

    fs::remove_file(&values).unwrap();
    connection.alter(OWN, "num.network.threads", Some("4"));
    fs::write(&values, "r=-1 # for ever").unwrap();
    connection.alter(CLUSTER_DEFAULTS, "num.io.threads", Some("9"));
    assert_eq!(connection.reported(OWN, key).unwrap(), "-1");
    assert!(node.output().contains("override of log.retention.ms (from its provider, expected"));

    let (outside, link) = (node.path("outside"), allowed.join("link"));
    fs::write(&outside, "n=7").unwrap();
    std::os::unix::fs::symlink(outside, &link).unwrap();
    let linked = format!("${{file:{}:n}}", link.display());
    let (_, message) = connection.try_alter(OWN, &[("num.io.threads", Some(&linked))]);
    assert!(message.contains("by a link"), "{message}");

    node.stop();
    let (code, said) = node.refusal();
    assert!(code == 2 && said.contains(key), "{said}");
}

#[test]
fn a_default_that_a_controller_cannot_resolve_does_not_keep_it_from_starting() {
    let mut cluster = Cluster::started(&[CONTROLLER, BROKER], &[]);
    let (controller, values) = (NodeId(1), cluster[NodeId(2)].path("values"));
    fs::write(&values, "n=2").unwrap();
    let (class, variable) =
        (format!("{PROVIDERS}.FileConfigProvider"), format!("${{file:{}:n}}", values.display()));
    let defaults = [
        ("config.providers", "file"),
        ("config.providers.file.class", &class),
        ("num.replica.fetchers", &variable),
    ];
    let defaults = defaults.map(|(key, text)| (key, Some(text)));
    assert_eq!(cluster.connect().try_alter(CLUSTER_DEFAULTS, &defaults).0, ErrorCode::NONE);
    cluster[controller].stop();
    fs::remove_file(values).unwrap();
    cluster[controller].start();
    until("it warns", || {
        cluster[controller].output().contains("the cluster's default of num.replica.fetchers")
    });
    cluster.create("t", &[&[2]], &[]);
    cluster[controller].stop();
}

#[test]
fn a_topic_reports_unclean_election_by_the_controllers_own_setting_and_not_a_brokers() {
    const UNCLEAN: &str = "unclean.leader.election.enable";
    let cluster = Cluster::started(&[CONTROLLER, BROKER], &[]);
    let (topic, broker) = (cluster.create("t", &[&[2]], &[]), &cluster[NodeId(2)]);
    let mut connection = broker.connect();
    connection.await_leader(&topic);
    connection.alter((4, "2"), UNCLEAN, Some("true"));
    assert_eq!(connection.reported((2, "t"), UNCLEAN).unwrap(), "false");
    assert!(broker.output().contains(&format!("does not act on these of this node's overrides: {UNCLEAN}")));
    connection.alter((4, "2"), UNCLEAN, Some("false"));
    cluster[NodeId(1)].connect_to_controller().alter(OWN, UNCLEAN, Some("true"));
    connection.await_reported((2, "t"), UNCLEAN, "true");
}

#[test]
fn a_policy_binds_new_topics_and_changes_but_not_the_brokers_own_topics() {
    let mut node = Node::new(&[]);
    let policy = node.path("policy");
    node.set("klamm.policy.file", policy.display());
    node.format(&[]);
    let (code, said) = node.refusal();
    assert!(code == 2 && said.contains("klamm.policy.file"), "{said}");

    fs::write(&policy, "").unwrap();
    node.start();
    node.stop();
    assert!(node.output().contains("has no rules"));

    fs::write(policy, "topic.name = ok-.*\ntopic.retention.ms = 1000..\nbroker.num.io.threads = 2..16\n")
        .unwrap();
    node.start();
    let mut connection = node.connect();
    let refused = only(connection.call(&new_topic("other", 1, &[])).topics);
    assert_eq!(refused.error_code, ErrorCode::POLICY_VIOLATION);
    connection.create("ok-1", 1, &[("retention.ms", "1000")]);
    connection.await_coordinator();
    for (resource, key, rule) in
        [((2, "ok-1"), "retention.ms", "= 1000.."), (OWN, "num.io.threads", "= 2..16")]
    {
        let (code, message) = connection.try_alter(resource, &[(key, Some("17"))]);
        assert!(code == ErrorCode::POLICY_VIOLATION && message.ends_with(rule), "{message}");
    }
}

#[test]
fn a_log_level_decides_what_its_part_of_the_node_logs() {
    let node = Node::started(&[]);
    let (mut connection, loggers) = (node.connect(), (8, "1"));
    let is_logged = |connection: &mut Connection, topic| {
        connection.create(topic, 1, &[]);
        node.output().contains(&format!("creating topic {topic}"))
    };
    assert!(is_logged(&mut connection, "first"));
    connection.alter(loggers, "root", Some("WARN"));
    assert!(!is_logged(&mut connection, "second"));
    connection.alter(loggers, "klamm.controller", Some("INFO"));
    let half_bad = [("klamm.controller", Some("ERROR")), ("klamm.log", Some("LOUD"))];
    assert_eq!(connection.try_alter(loggers, &half_bad).0, ErrorCode::INVALID_CONFIG);
    assert!(is_logged(&mut connection, "third"));
    connection.alter(loggers, "klamm.controller", None);
    assert_eq!(connection.reported(loggers, "klamm.controller").unwrap(), "WARN");
    assert!(!is_logged(&mut connection, "fourth"));
}
