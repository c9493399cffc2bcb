use super::{NONE, load, node};
use crate::NodeConfig;
use crate::table::{Rule, Setting, Support, broker, client_metrics, group, topic};
use crate::value::{Kind, Value};

/// Everything that a running node can see of its settings.
fn views(config: &NodeConfig) -> String {
    let logs = (config.log_config(NONE), config.metadata_log_config());
    let internal = ["__consumer_offsets", "__transaction_state", "__share_group_state"];
    let logs = (logs, internal.map(|name| config.internal_topic(name).unwrap()));
    let extremes =
        ["1", "2147483647"].map(|ms| group::SETTINGS.iter().map(move |setting| (setting.name, ms)));
    let groups = (config.group_settings(NONE), extremes.map(|overrides| config.group_settings(overrides)));
    format!("{:?}", (config, logs, groups))
}

/// A listener with TLS and SASL, on a node with an authorizer and delegation tokens.
const SECURED: &str = "\
listener.security.protocol.map=PLAINTEXT:SASL_SSL,CONTROLLER:SASL_SSL,TLS:SSL
listeners=PLAINTEXT://:9092,CONTROLLER://:9093,TLS://:9094
sasl.enabled.mechanisms=PLAIN,OAUTHBEARER
sasl.mechanism.controller.protocol=OAUTHBEARER
sasl.mechanism.inter.broker.protocol=OAUTHBEARER
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
delegation.token.secret.key=x
";

/// Valid values other than the default.
fn other_values(setting: &Setting) -> Vec<String> {
    let default = node("").layers.inherited(setting).0;
    let mut values = match (&default, setting.rule) {
        (_, Rule::OneOf(words) | Rule::OneOfAnyCase(words)) => {
            words.iter().map(|word| (*word).to_owned()).collect()
        }
        (_, Rule::BuiltIn(classes)) => classes.iter().map(|class| (*class).to_owned()).collect(),
        (Some(Value::Whole(n)), _) => vec![n.saturating_add(1).to_string(), n.saturating_sub(1).to_string()],
        _ => Vec::new(),
    };
    values.extend(
        ["true", "false", "5", "500", "0.25", "a:5", "0:1", "PLAINTEXT://a:5", "range", "*"]
            .map(String::from),
    );
    values.extend(["PLAIN", "OAUTHBEARER", "TLS", "TLSv1.2", ""].map(String::from));
    values.push("org.apache.kafka.common.replica.RackAwareReplicaSelector".to_owned());
    values.retain(|text| setting.parse(text).is_ok_and(|value| Some(value) != default));
    values
}

/// A compression level counts only under its codec, and the cleaner's settings only where it compacts.
fn context(name: &str) -> Option<(&'static str, &str)> {
    if name == "queued.max.request.bytes" {
        return Some(("socket.request.max.bytes", "1"));
    }
    if ["delete.retention", "compaction.lag", "cleanable"].iter().any(|part| name.contains(part)) {
        return Some((
            if name.starts_with("log.") { "log.cleanup.policy" } else { "cleanup.policy" },
            "compact",
        ));
    }
    if name == "klamm.metric.log.interval.ms" {
        return Some(("klamm.metric.reporters", "log"));
    }
    if name == "klamm.encrypt.secrets" {
        return Some(("password.encoder.secret", "x"));
    }
    let codec = name.strip_prefix("compression.")?.strip_suffix(".level")?;
    Some(("compression.type", codec))
}

#[test]
fn rows_are_sorted_and_their_defaults_pass_their_own_rules() {
    for settings in [broker::SETTINGS, topic::SETTINGS, group::SETTINGS, client_metrics::SETTINGS] {
        assert!(settings.windows(2).all(|pair| pair[0].name < pair[1].name));
        for setting in settings {
            assert!(setting.default.is_none_or(|text| setting.parse(text).is_ok()), "{}", setting.name);
        }
    }
    for setting in topic::SETTINGS {
        assert!(setting.inherits.iter().all(|(name, _)| broker::find(name).is_some()), "{}", setting.name);
        assert!(setting.kind != Kind::Password, "topic descriptions hide nothing");
    }
}

#[test]
fn a_broker_setting_changes_a_view_exactly_if_it_is_marked_as_acted_on() {
    // These are tied to others in the test's file, or give way to one. Other tests change them.
    let tied = ["broker.id", "node.id", "process.roles", "log.dir", "listeners", "controller.listener.names"];
    let tied_too = [
        "config.providers",
        "controller.quorum.voters",
        "inter.broker.listener.name",
        "listener.security.protocol.map",
        "security.inter.broker.protocol",
    ];
    // These name what Klamm does anyway, or what it tells from the store itself.
    let is_implied =
        |name: &str| name.ends_with("store.type") || (name.starts_with("sasl.") && name.ends_with(".class"));
    for setting in broker::SETTINGS {
        if matches!(setting.support, Support::Refused(_))
            || tied.iter().chain(&tied_too).any(|name| *name == setting.name)
            || (setting.support == Support::Read && is_implied(setting.name))
        {
            assert!(!setting.is_ignored());
            continue;
        }
        let context =
            context(setting.name).map(|(name, value)| format!("{name}={value}\n")).unwrap_or_default();
        let changes = |context: &str| {
            let before = node(context);
            let mut changed = other_values(setting)
                .into_iter()
                .filter_map(|value| load(&format!("{context}{}={value}", setting.name)).ok());
            changed.any(|config| views(&config) != views(&before) || config.security != before.security)
        };
        assert_eq!(changes(&context) || changes(SECURED), !setting.is_ignored(), "{}", setting.name);
    }
}

#[test]
fn a_topic_setting_changes_the_log_exactly_if_it_is_marked_as_acted_on() {
    let config = node("");
    for setting in topic::SETTINGS {
        let before = config.log_config(context(setting.name));
        let changes = other_values(setting).iter().any(|value| {
            config.log_config(context(setting.name).into_iter().chain([(setting.name, value.as_str())]))
                != before
        });
        assert_eq!(changes, setting.support == Support::Read, "{}", setting.name);
    }
}
