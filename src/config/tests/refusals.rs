use klamm_protocol::{ErrorCode, NodeId};

use super::{BASE, load, node};
use crate::{NodeConfig, StaticConfig};

#[track_caller]
fn refused(extra: &str, parts: &[&str]) {
    let error = load(extra).expect_err(extra).to_string();
    for part in parts {
        assert!(error.contains(part), "{part:?} is not in: {error}");
    }
}

#[test]
fn every_bad_value_is_named_with_its_line_and_what_is_expected() {
    let error = load("num.partitions=many\n\nlog.segment.bytes=5\n").unwrap_err().to_string();
    let expected = [
        r#"server.properties, line 7: num.partitions="many": expected a whole number from 1 to 2147483647"#,
        r#"server.properties, line 9: log.segment.bytes="5": expected a whole number from 1048576 to 2147483647"#,
    ];
    assert_eq!(error, expected.join("\n"));
    refused("num.io.threads=4 # enough", &["a comment needs a line of its own"]);
    refused("num.io.threads='4'", &["without quotes"]);
    refused("offsets.topic.compression.codec=9", &["line 7", "4 (zstd)"]);
    refused("listener.name.plaintext.max.connections=-1", &["line 7", "from 0"]);
    refused("broker.rack=C:\\users", &["server.properties, line 7", "four hexadecimal digits"]);
}

#[test]
fn an_override_replaces_a_bad_line_and_is_blamed_for_itself() {
    let mut file = StaticConfig::parse("f", format!("{BASE}num.partitions=many").as_bytes()).unwrap();
    file.set("num.partitions", " 4 ");
    assert_eq!(NodeConfig::new(file.clone()).unwrap().topics.partitions, 4);
    file.set("delete.topic.enable", "yes\n");
    let error = NodeConfig::new(file).unwrap_err().to_string();
    assert_eq!(error, r#"--override: delete.topic.enable="yes": expected true or false"#);
}

#[test]
fn a_word_in_another_letter_case_is_told_from_a_wrong_one() {
    for (value, is_miscased) in [("Compact, delete", true), ("compress", false)] {
        let file = StaticConfig::parse("f", format!("{BASE}log.cleanup.policy={value}").as_bytes()).unwrap();
        let error = NodeConfig::new(file).unwrap_err().to_string();
        assert_eq!(error.ends_with("compact, delete, in that letter case"), is_miscased, "{error}");
    }
}

#[test]
fn the_required_settings_are_asked_for_together() {
    let error =
        NodeConfig::new(StaticConfig::parse("f", b"zookeeper.connect=zk\nprocess.roles=broker").unwrap())
            .unwrap_err()
            .to_string();
    for part in ["node.id is not set", "controller.listener.names", "KRaft"] {
        assert!(error.contains(part), "{error}");
    }
}

#[test]
fn broker_id_stands_in_for_node_id_but_may_not_contradict_it() {
    let file = StaticConfig::parse("f", BASE.replace("node.id", "broker.id").as_bytes()).unwrap();
    assert_eq!(NodeConfig::new(file).unwrap().node_id, NodeId(1));
    refused("broker.id=2", &["line 7", "node.id is 1"]);
}

#[test]
fn listeners_must_fit_each_other_and_the_roles() {
    for (extra, reason) in [
        ("listeners=PLAINTEXT://:9092", "add CONTROLLER://"),
        ("listeners=CONTROLLER://:9093", "a broker needs a listener"),
        ("listeners=localhost:9092", "NAME://HOST:PORT"),
        ("listeners=PLAINTEXT://:70000", "port"),
        ("listeners=PLAINTEXT://:9092,plaintext://:9094", "twice"),
        ("listeners=PLAINTEXT://:9092,CONTROLLER://:9092", "both use port 9092"),
        ("listeners=PLAINTEXT://0.0.0.0:9092,CONTROLLER://:9093", "advertised as 0.0.0.0"),
        ("listeners=INSIDE://:9092,CONTROLLER://:9093", "add INSIDE:PLAINTEXT"),
        ("listener.security.protocol.map=PLAINTEXT:PLAINTEXT", "add CONTROLLER:PLAINTEXT"),
        ("listener.security.protocol.map=PLAINTEXT:TLS", "NAME:PROTOCOL"),
        ("advertised.listeners=OUTSIDE://a:1", "not in listeners"),
        ("advertised.listeners=CONTROLLER://a:1", "must advertise"),
        ("inter.broker.listener.name=CONTROLLER", "name one of PLAINTEXT"),
        ("inter.broker.listener.name=PLAINTEXT\nsecurity.inter.broker.protocol=PLAINTEXT", "keep only"),
        ("process.roles=controller", "has no broker"),
        ("process.roles=broker\nnode.id=2", "has no controller"),
    ] {
        refused(extra, &[reason]);
    }
}

#[test]
fn what_is_advertised_follows_kafkas_fallbacks() {
    let listeners = node(
        "listeners=v4://127.0.0.1:9092, V6://[::1]:9092, CONTROLLER://0.0.0.0:9093
         listener.security.protocol.map=V4:PLAINTEXT, v6 : plaintext, CONTROLLER:PLAINTEXT, SSL:SSL
         advertised.listeners=V6://[::2]:19092
         inter.broker.listener.name=v6
         listener.name.v4.max.connections=7",
    )
    .listeners;
    let all = listeners.broker.iter().chain(&listeners.controller);
    let advertised: Vec<_> =
        all.map(|listener| listener.advertised.as_ref().map(ToString::to_string)).collect();
    assert_eq!(advertised, [None, Some("[::2]:19092".into()), Some(":9093".into())]);
    assert_eq!((listeners.broker[0].max_connections, listeners.broker[1].max_connections), (7, usize::MAX));
}

#[test]
fn the_quorum_must_be_findable_and_fit_the_roles() {
    refused("controller.quorum.voters=", &["controller.quorum.bootstrap.servers is not set"]);
    refused("controller.quorum.voters=2@a:1", &["node.id, 1, is missing"]);
    refused("controller.quorum.voters=a:1", &["ID@HOST:PORT"]);
    refused("controller.quorum.voters=1@a:1,1@b:1", &["twice"]);
    refused("controller.quorum.bootstrap.servers=a", &["HOST:PORT"]);
    refused("process.roles=broker\nlisteners=PLAINTEXT://:9092", &["change node.id"]);
}

#[test]
fn settings_that_depend_on_each_other_blame_the_one_that_was_written() {
    refused("replica.lag.time.max.ms=100", &["line 7", "at least replica.fetch.wait.max.ms"]);
    refused("group.consumer.session.timeout.ms=100", &["line 7", "group.consumer.min.session.timeout.ms"]);
    refused("log.retention.hours=0", &["line 7", "for ever"]);
    refused("log.roll.ms=0", &["line 7", "from 1"]);
    refused("max.connections.per.ip=0", &["nobody could connect"]);
    refused("log.dirs=/a,/a/./", &["twice"]);
}

#[test]
fn protection_that_klamm_cannot_give_stops_the_start() {
    let secure = "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:SASL_SSL";
    refused(secure, &["sasl.enabled.mechanisms", "CONTROLLER", "no Kerberos"]);
    let plain = format!("{secure}\nsasl.enabled.mechanisms=PLAIN\nsasl.mechanism.controller.protocol");
    refused(&format!("{plain}=GSSAPI"), &["line 9", "no Kerberos"]);
    refused(&format!("{plain}=SCRAM-SHA-256"), &["line 9", "not in sasl.enabled.mechanisms"]);
    refused("listener.name.x.plain.sasl.server.callback.handler.class=a.B", &["line 7", "Java classes"]);
    refused("listener.name.x.plain.sasl.login.class=a.B", &["line 7", "Java classes"]);
    refused("ssl.engine.factory.class=a.B", &["line 7", "Java classes"]);
    refused("authorizer.class.name=a.B", &["line 7", "StandardAuthorizer"]);
    refused("create.topic.policy.class.name=a.B", &["Java classes"]);
    refused("listener.name.plaintext.principal.builder.class=a.B", &["Java classes"]);
    refused("remote.log.storage.system.enable=true", &["tiered storage"]);
    refused("config.providers=env\nbroker.rack=${env:RACK}", &["line 8", "config provider"]);
    node("authorizer.class.name=\nremote.log.storage.system.enable=false\nconfig.providers=env");
}

#[test]
fn a_secret_appears_in_no_message_and_no_description() {
    let error = load("config.providers=file\nssl.key.password=${file:hunter2}").unwrap_err().to_string();
    assert!(error.contains("ssl.key.password") && !error.contains("hunter2"), "{error}");
    let config = node(
        "ssl.keystore.key=-----BEGIN\nhunter2/key==\nmy.token=hunter2\nssl.key.pasword=hunter2\nssl.key.passwordhunter2",
    );
    let shown = format!("{config:?} {:?} {:?}", config.warnings(), config.describe_broker());
    assert!(shown.contains("my.token") && !shown.contains("hunter2"), "{shown}");
}

#[test]
fn the_rest_of_a_wrapped_secret_is_not_taken_for_a_key() {
    let config = node("ssl.key.password=abc\nhunter2.x\nssl.keystore.password=abc\nhunter2.y==\nmy.flag=on");
    let shown = format!("{:?} {:?}", config.warnings(), config.describe_broker());
    assert!(shown.contains("line 8") && shown.contains("my.flag") && !shown.contains("hunter2"), "{shown}");
}

#[test]
fn a_secret_that_is_joined_to_the_line_before_is_not_quoted() {
    let joined =
        |name: &str| ["", " "].map(|gap| load(&format!("{name}=1{gap}ssl.key.password = hunter2")).err());
    let names = crate::table::broker::SETTINGS.iter().map(|setting| setting.name);
    let errors = Vec::from_iter(names.flat_map(joined).flatten().map(|error| error.to_string()));
    assert!(errors.iter().any(|error| error.contains(r#"num.io.threads="1 ssl.key.password ="..."#)));
    assert_eq!(Vec::from_iter(errors.iter().filter(|error| error.contains("hunter2"))), [""; 0]);
}

#[test]
fn unknown_keys_get_a_suggestion_and_idle_settings_share_one_warning() {
    assert_eq!(node("").warnings(), [""; 0]);
    let config =
        node("num.partitons=3\nretention.ms=5\nmetrics.num.samples=3\nlog.preallocate=true\nlog.roll.ms=9");
    let expected = [
        r#"server.properties, line 7: unknown setting "num.partitons" is ignored; did you mean num.partitions?"#,
        r#"server.properties, line 8: unknown setting "retention.ms" is ignored; did you mean log.retention.ms?"#,
        "Klamm accepts these settings but does not act on them: metrics.num.samples, log.preallocate",
    ];
    assert_eq!(config.warnings(), expected);
}

#[test]
fn topic_overrides_are_judged_as_kafka_judges_them() {
    let config = node("log.cleaner.max.compaction.lag.ms=1000");
    for good in [
        ("cleanup.policy", ""),
        ("cleanup.policy", "delete, delete"),
        ("compression.type", " gzip "),
        ("retention.bytes", "-7"),
        ("min.cleanable.dirty.ratio", "1e-2d"),
        ("leader.replication.throttled.replicas", "0:1,,2:3"),
        ("remote.storage.enable", "FALSE"),
    ] {
        assert_eq!(config.validate_topic_config([good]), Ok(()));
    }
    let long = "0:1,".repeat(10_000);
    for bad in [
        ("no.such.key", "1"),
        ("log.retention.ms", "1"),
        ("retention.ms", "soon"),
        ("retention.ms", "-2"),
        ("cleanup.policy", "compact,"),
        ("cleanup.policy", "Delete"),
        ("compression.gzip.level", "0"),
        ("segment.bytes", "2147483648"),
        ("leader.replication.throttled.replicas", "*,0:1"),
        ("leader.replication.throttled.replicas", &long),
        ("remote.storage.enable", "true"),
        ("min.compaction.lag.ms", "1001"),
    ] {
        let refusal = config.validate_topic_config([bad]).unwrap_err();
        assert_eq!(refusal.code, ErrorCode::INVALID_CONFIG);
        assert!(refusal.message.contains(bad.0) && refusal.message.len() < 1000, "{}", refusal.message);
    }
}

#[test]
fn a_setting_with_which_groups_could_never_work_stops_the_start() {
    refused("offsets.topic.segment.bytes=1000", &["line 7: offsets.topic.segment.bytes", "from 1048576"]);
    refused("transaction.state.log.segment.bytes=1000", &["line 7", "__transaction_state cannot be"]);
    refused("offsets.topic.num.partitions=9997", &["line 7", "at most 9996"]);
    refused("group.max.session.timeout.ms=100", &["line 7", "group.min.session.timeout.ms"]);
    node("offsets.topic.segment.bytes=1048576\noffsets.topic.num.partitions=9996");
}

#[test]
fn a_value_with_the_habits_of_a_shell_is_taken_literally_and_gets_a_warning() {
    for (line, advice) in [
        ("log.dirs=\"/x\"", "without quotes"),
        ("log.dirs=/x, ~/kdata", "not expanded"),
        ("log.dirs=/x # my disk", "a line of its own"),
        ("metadata.log.dir=$HOME/meta", "not expanded"),
        ("broker.rack='a'", "without quotes"),
    ] {
        let [warning] = &node(line).warnings()[..] else { panic!("one warning for {line}") };
        assert!(warning.contains("line 7") && warning.contains(advice), "{warning}");
    }
    assert_eq!(node("log.dirs=~/kdata").storage.log_dirs[0].to_str(), Some("~/kdata"));
    assert_eq!(node("log.dirs=/disk#1/it's here,/a~b").warnings(), [""; 0]);
}

#[test]
fn a_required_key_that_is_misspelt_is_named_in_the_refusal() {
    let file = StaticConfig::parse("f", b"proces.roles=broker\nnode.id=1\n").unwrap();
    let refusal = NodeConfig::new(file).err().unwrap().to_string();
    assert!(
        refusal.contains(r#"line 1: unknown setting "proces.roles" is ignored; did you mean process.roles?"#),
        "{refusal}"
    );
}
