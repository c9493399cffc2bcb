use std::collections::BTreeMap;

use klamm_protocol::messages::{IncrementalAlterConfigsResource, IncrementalAlterableConfig};
use klamm_protocol::{ErrorCode, Refusal};

use super::{NONE, node};
use crate::ResourceKind::{Broker, ClientMetrics, Group, Topic};
use crate::{Change, NodeConfig, ResourceKind, Source, Stored, Supplied};

const SET: i8 = 0;
const DELETE: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

type Overrides = BTreeMap<String, String>;

fn resource(kind: ResourceKind, name: &str, edits: &[(i8, &str, &str)]) -> IncrementalAlterConfigsResource {
    let configs = edits.iter().map(|&(config_operation, name, value)| IncrementalAlterableConfig {
        name: name.into(),
        config_operation,
        value: Some(value.into()),
    });
    IncrementalAlterConfigsResource {
        resource_type: kind as i8,
        resource_name: name.into(),
        configs: configs.collect(),
    }
}

fn overrides(pairs: &[(&str, &str)]) -> Overrides {
    pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect()
}

/// What the controller would store.
fn decide(resource: &IncrementalAlterConfigsResource, stored: &[(&str, &str)]) -> Result<Overrides, Refusal> {
    let change = Change::read(resource, false)?;
    let after = change.applied_to(&overrides(stored))?;
    node("").check_for_cluster(&change, &after).map(|()| after)
}

/// What the node would run with.
fn vet(
    config: &NodeConfig,
    name: &str,
    settings: &[(&str, &str)],
    supplied: Supplied,
) -> Result<NodeConfig, String> {
    let edits = Vec::from_iter(settings.iter().map(|&(key, value)| (SET, key, value)));
    let resource = resource(Broker, name, &edits);
    let change = Change::read(&resource, false).unwrap();
    config.check_for_node(&change, config.stored_after(&change).unwrap(), supplied).map_err(|it| it.message)
}

#[test]
fn a_list_is_edited_from_its_default_and_holds_nothing_twice() {
    let policy = |edit, items, stored| {
        decide(&resource(Topic, "t", &[(edit, "cleanup.policy", items)]), stored).unwrap()["cleanup.policy"]
            .clone()
    };
    assert_eq!(policy(APPEND, "compact, delete", &[]), "delete,compact");
    assert_eq!(policy(SUBTRACT, "delete,other", &[("cleanup.policy", "compact, delete")]), "compact");
    assert_eq!(policy(SUBTRACT, "delete", &[]), "");
}

#[test]
fn a_bad_change_is_refused_with_kafkas_code_and_names_its_key() {
    let (request, config) = (ErrorCode::INVALID_REQUEST, ErrorCode::INVALID_CONFIG);
    for (kind, name, edit, code) in [
        (Topic, "t", (SET, "retention.msec", "1"), config),
        (Topic, "t", (SET, "retention.ms", "soon"), config),
        (Topic, "t", (APPEND, "retention.ms", "1"), config),
        (Topic, "t", (APPEND, "cleanup.policy", "shred"), config),
        (Topic, "t", (7, "retention.ms", "1"), request),
        (Broker, "2", (SET, "num.io.thread", "9"), request),
        (Broker, "2", (SET, "log.dirs", "/x"), request),
        (Broker, "2", (SET, "log.retention.hours", "1"), request),
        (Broker, "2", (SET, "log.retention.ms", "0"), request),
        (Broker, "2", (SET, "num.io.threads", "0"), request),
        (Broker, "2", (SET, "ssl.key.password", "x"), request),
        (Broker, "2", (SET, "listener.name.a.log.retention.ms", "1"), request),
        (Broker, "", (SET, "listeners", "A://:1"), request),
        (Broker, "", (SET, "listener.name.a.ssl.key.password", "x"), request),
        (Broker, "", (SET, "min.insync.replicas", "${env:N}"), request),
        (Broker, "2", (SET, "listeners", "A://${env:HOST}:1"), request),
        (Broker, "2", (SET, "advertised.listeners", "A://${env:HOST}:1"), request),
        (Broker, "2", (SET, "listener.security.protocol.map", "${env:NAME}:PLAINTEXT"), request),
        (Broker, "2", (SET, "max.connections.per.ip.overrides", "${env:HOST}:1"), request),
        (Broker, "2", (SET, "num.io.threads", "5000"), request),
        (Broker, "2", (SET, "num.replica.fetchers", "1025"), request),
        (Broker, "2", (SET, "log.cleaner.threads", "999"), request),
        (Broker, "2", (SET, "log.cleaner.io.buffer.load.factor", "0"), request),
        (Broker, "2", (SET, "listeners", "garbage"), request),
        (Broker, "2", (SET, "listeners", "A://:1,B://:1"), request),
        (Broker, "2", (SET, "advertised.listeners", "A://0.0.0.0:1"), request),
        (Broker, "2", (SET, "listener.security.protocol.map", "A:PLAIN"), request),
        (Broker, "2", (SET, "max.connections.per.ip.overrides", "nonsense"), request),
        (Broker, "2", (SET, "listener.name.EXT.max.connections", "1"), request),
        (Broker, "2", (SET, "config.providers.z.param.token", "x"), request),
        (Broker, "2", (SET, "config.providers.z.param.allowed.path", "/x"), request),
        (Topic, "t", (SET, "internal.segment.bytes", "0"), config),
        (Group, "g", (SET, "consumer.heartbeat.interval.ms", "1"), config),
        (Group, "g", (SET, "streams.num.standby.replicas", "3"), config),
        (Group, "g", (SET, "share.auto.offset.reset", "by_duration:PT"), config),
        (ClientMetrics, "m", (SET, "interval.ms", "1"), request),
        (ClientMetrics, "m", (SET, "match", "client_id=("), config),
    ] {
        let refusal = decide(&resource(kind, name, &[edit]), &[]).expect_err(edit.1);
        assert!(refusal.code == code && refusal.message.contains(edit.1), "{edit:?}: {refusal:?}");
    }
    for (kind, name) in [(Broker, "01"), (Broker, "-1"), (Group, "")] {
        assert_eq!(decide(&resource(kind, name, &[]), &[]).unwrap_err().code, request);
    }
}

#[test]
fn what_an_older_version_stored_blocks_no_change_and_can_be_removed() {
    let old = [("message.format.version", "2.8"), ("segment.bytes", "14")];
    let edits = [(SET, "retention.ms", "5"), (DELETE, "message.format.version", "")];
    let after = decide(&resource(Topic, "t", &edits), &old).unwrap();
    assert_eq!(after, overrides(&[("retention.ms", "5"), ("segment.bytes", "14")]));
}

#[test]
fn a_node_judges_a_change_together_with_its_file_and_its_other_overrides() {
    let config = node("log.cleaner.max.compaction.lag.ms=100");
    let vet = |settings| vet(&config, "1", settings, Supplied::new());
    let refusal = vet(&[("log.cleaner.min.compaction.lag.ms", "101")]).unwrap_err();
    assert!(refusal.contains(r#"log.cleaner.min.compaction.lag.ms="101": expected at most"#), "{refusal}");
    vet(&[("log.cleaner.min.compaction.lag.ms", "101"), ("log.cleaner.max.compaction.lag.ms", "200")])
        .unwrap();
    assert!(vet(&[("group.consumer.assignment.interval.ms", "15001")]).unwrap_err().contains("15000"));
    assert!(vet(&[("listeners", "PLAINTEXT://:9092,CONTROLLER://:9094")]).unwrap_err().contains("listeners"));
    let changed = vet(&[("num.io.threads", "99")]).unwrap();
    assert_eq!(changed.network.io_threads, 99);
    self::vet(&changed, "", &[("num.io.threads", "9999")], Supplied::new())
        .expect_err("though it is hidden here");
}

#[test]
fn overrides_that_are_valid_only_together_survive_one_that_does_not_fit() {
    let own = [
        ("listeners", "PLAINTEXT://:9092,CONTROLLER://:9093,EXTRA://:9094"),
        ("listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,EXTRA:PLAINTEXT"),
        ("max.connections.per.ip", "0"),
        ("max.connections.per.ip.overrides", "127.0.0.1:5"),
    ];
    let config = node("log.cleaner.max.compaction.lag.ms=100")
        .with_overrides([("log.cleaner.min.compaction.lag.ms", "101")], own);
    assert_eq!((config.listeners.broker.len(), config.network.max_connections_per_ip), (2, 0));
    assert_eq!(config.describe_cluster(), []);
}

#[test]
fn what_a_provider_supplies_takes_effect_and_is_shown_only_if_it_cannot_be_a_secret() {
    let config = node("config.providers=env");
    let supplied = || overrides(&[("${env:N}", "77"), ("${env:SECRET}", "hunter2")]);
    let settings = [("num.io.threads", "${env:N}"), ("ssl.provider", "${env:SECRET}")];
    let changed = vet(&config, "1", &settings, supplied()).unwrap();
    let described = changed.describe_broker();
    let value = |name| described.iter().find(|it| it.name == name).unwrap().value.as_deref().unwrap();
    assert_eq!((changed.network.io_threads, value("num.io.threads")), (77, "77"));
    assert_eq!(value("ssl.provider"), "${env:SECRET}");
    let refusals =
        ["num.io.threads", "listeners"].map(|key| vet(&config, "1", &[(key, "${env:SECRET}")], supplied()));
    assert!(refusals.iter().all(Result::is_err));
    assert!(!format!("{changed:?} {described:?} {refusals:?}").contains("hunter2"));
}

#[test]
fn a_group_runs_with_what_is_reported_for_it_even_beyond_this_brokers_bounds() {
    let config = node("group.consumer.session.timeout.ms=50000");
    let own = [("consumer.session.timeout.ms", "70000")];
    for (overrides, ms, source) in [(&NONE[..], 50_000, Source::Static), (&own, 60_000, Source::Group)] {
        assert_eq!(config.group_settings(overrides.iter().copied()).session_timeout.as_millis(), ms);
        let described = config.describe_group(overrides.iter().copied());
        let reported = described.iter().find(|it| it.name == own[0].0).unwrap();
        assert_eq!((&reported.value, reported.source), (&Some(ms.to_string()), source));
    }
}

#[test]
fn an_override_that_is_left_out_blocks_no_change_and_is_not_woken_unasked() {
    let (limit, hosts) =
        (("max.connections.per.ip", "0"), ("max.connections.per.ip.overrides", "127.0.0.9:5"));
    let config = node("").with_overrides(NONE, [limit, ("plugin.setting", "x")]);
    let vet = |name, settings: &[_]| vet(&config, name, settings, Supplied::new());
    assert_eq!(vet("1", &[("num.io.threads", "9")]).unwrap().network.io_threads, 9);
    for name in ["1", ""] {
        let refusal = vet(name, &[hosts]).unwrap_err();
        assert!(
            refusal.contains("override of max.connections.per.ip (") && !refusal.contains("plugin"),
            "{refusal}"
        );
    }
    assert_eq!(vet("1", &[hosts, limit]).unwrap().network.max_connections_per_ip, 0);

    // The listener settings are taken together, so one that is left out would take the new one with it.
    let config = node("").with_overrides(NONE, [("listeners", "garbage")]);
    let refusal = self::vet(&config, "1", &[("advertised.listeners", "PLAINTEXT://a:1")], Supplied::new());
    assert!(refusal.unwrap_err().contains("override of listeners ("));
}

#[test]
fn a_bad_value_from_a_provider_is_a_fault_and_does_not_undo_the_last_good_one() {
    let file = node("config.providers=env\nlog.retention.ms=500");
    let own = [("log.retention.ms", "${env:R}"), ("num.io.threads", "${env:N}")];
    let stored = Stored { broker: overrides(&own), ..Stored::default() };
    let supply = |retention, threads| overrides(&[("${env:R}", retention), ("${env:N}", threads)]);
    let (running, faults) = file.renewed(&stored, supply("-1", "9"));
    assert_eq!((running.log_config(NONE).retention_ms, faults), (None, vec![]));
    for bad in ["-1 # hunter2", "", "0"] {
        let (config, faults) = running.renewed(&stored, supply(bad, "10"));
        assert_eq!((config.log_config(NONE).retention_ms, config.network.io_threads), (None, 10));
        assert!(
            faults.len() == 1 && faults[0].name == own[0].0 && !faults[0].to_string().contains("hunter2")
        );
        assert_eq!(file.renewed(&stored, supply(bad, "10")).1, faults, "so it stops a start");
    }
    assert_eq!(node("").renewed(&stored, Supplied::new()).1.len(), 2, "as does a provider that is gone");
}

#[test]
fn a_fresh_value_from_a_provider_does_not_push_another_override_out() {
    let stored = Stored {
        broker: overrides(&[("log.cleaner.max.compaction.lag.ms", "${env:MAX}")]),
        cluster: overrides(&[("log.cleaner.min.compaction.lag.ms", "100")]),
    };
    let (running, _) = node("config.providers=env").renewed(&stored, overrides(&[("${env:MAX}", "200")]));
    let (config, faults) = running.renewed(&stored, overrides(&[("${env:MAX}", "50")]));
    assert_eq!((config.is_supplied_like(&running), config.left_out.len(), faults.len()), (true, 0, 1));
}
