//! What stops a start or earns a warning, other than the listeners and the quorum.

use std::collections::BTreeSet;

use klamm_protocol::NodeId;

use crate::error::{ConfigError, quote};
use crate::layers::Layers;
use crate::monitoring::{JAVA_REPORTERS, java_reporters_warning};
use crate::node::NodeConfig;
use crate::providers;
use crate::source::{Origin, StaticConfig};
use crate::table::broker::{BROKER_ID, LOG_DIR, LOG_DIRS, METADATA_LOG_DIR, NODE_ID};
use crate::table::{self, broker, topic};
use crate::value::{Value, trim};
use crate::views::{self, Roles};

/// Settings that must not decrease along a row. With the first out of order, no member could join a group.
/// Kafka refuses the others too, whether or not Klamm acts on them.
const ORDERED: &[&[&str]] = &[
    &["group.min.session.timeout.ms", "group.max.session.timeout.ms"],
    &["replica.fetch.wait.max.ms", "replica.socket.timeout.ms"],
    &["replica.fetch.wait.max.ms", "replica.lag.time.max.ms"],
    &["log.cleaner.min.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms"],
    &[
        "group.consumer.min.session.timeout.ms",
        "group.consumer.session.timeout.ms",
        "group.consumer.max.session.timeout.ms",
    ],
    &[
        "group.consumer.min.heartbeat.interval.ms",
        "group.consumer.heartbeat.interval.ms",
        "group.consumer.max.heartbeat.interval.ms",
    ],
];

/// Checks each entry against its own setting, and reports all that fail.
pub(crate) fn each_value(file: &StaticConfig) -> Result<(), ConfigError> {
    crate::zookeeper::refuse_old_file(file)?;
    let unsupplied: BTreeSet<_> = file.needs().into_iter().map(|need| need.name).collect();
    let problems = file.in_order().into_iter().filter_map(|(key, entry)| {
        let setting = table::for_file_key(key)?;
        if unsupplied.contains(key) {
            return Some(file.problem(key, "its config provider has not been asked for it"));
        }
        let reason = setting.parse(&entry.text).err()?;
        Some(file.problem(key, reason + hint(&entry.text)))
    });
    ConfigError::check(problems.collect())
}

/// Habits from other formats, which in a properties file become part of the value.
fn hint(text: &str) -> &'static str {
    if text.contains(" #") || text.contains("\t#") {
        " (a comment needs a line of its own)"
    } else if text.starts_with(['"', '\'']) {
        " (write it without quotes)"
    } else {
        ""
    }
}

/// The same habits, and a shell's, in values that are valid all the same.
pub(crate) fn literals(file: &StaticConfig) -> Vec<String> {
    let warnings = file.in_order().into_iter().filter_map(|(key, entry)| {
        broker::find(key).filter(|setting| !setting.is_ignored() && !setting.is_sensitive())?;
        let is_path = [LOG_DIRS.name, LOG_DIR.name, METADATA_LOG_DIR.name].contains(&key);
        let advice = entry.text.split(',').map(trim).find_map(|item| match hint(item) {
            "" if is_path && (item.starts_with('~') || item.contains('$')) => {
                Some(" (~ and $ are not expanded, so write the whole path)")
            }
            "" => None,
            advice => Some(advice),
        })?;
        Some(file.problem(key, format!("this is taken exactly as it is written{advice}")))
    });
    warnings.collect()
}

pub(crate) fn required(file: &StaticConfig) -> Result<(), ConfigError> {
    let missing =
        broker::SETTINGS.iter().filter(|setting| setting.required && file.get(setting.name).is_none());
    let mut problems: Vec<_> = missing
        .map(|setting| file.problem(setting.name, format!("add it, as {}", setting.expectation())))
        .collect();
    if !problems.is_empty() && file.get("zookeeper.connect").is_some() {
        problems.push(file.problem("zookeeper.connect", "Klamm runs only in KRaft mode, as Kafka 4 does"));
    }
    ConfigError::check(problems)
}

pub(crate) fn node_id(layers: &Layers) -> Result<NodeId, ConfigError> {
    match (layers.optional(NODE_ID), layers.get(BROKER_ID)) {
        (Some(id), other) if id == other => Ok(NodeId(id)),
        (Some(id), _) => Err(layers.file.error(BROKER_ID.name, format!("node.id is {id}; remove broker.id"))),
        (None, _) => Err(layers.file.error(BROKER_ID.name, "a node id cannot be negative")),
    }
}

/// Checks the settings that depend on each other, or whose bounds depend on a unit.
pub(crate) fn combinations(layers: &Layers) -> Result<(), ConfigError> {
    let number = |name| match broker::find(name).and_then(|setting| layers.value(setting)) {
        Some(Value::Whole(number)) => number,
        _ => panic!("{name} is a number with a default"),
    };
    let mut problems = Vec::new();
    let pairs = ORDERED.iter().flat_map(|row| row.windows(2)).map(|pair| (pair[0], pair[1]));
    for (low, high) in pairs.filter(|(low, high)| number(low) > number(high)) {
        problems.push(match layers.is_set(low) {
            true => layers.problem(low, format!("expected at most {high}, which is {}", number(high))),
            false => layers.problem(high, format!("expected at least {low}, which is {}", number(low))),
        });
    }
    let (queued, largest) = (number("queued.max.request.bytes"), number("socket.request.max.bytes"));
    if (1..largest).contains(&queued) {
        let reason = format!("expected -1, or at least socket.request.max.bytes, which is {largest}");
        problems.push(layers.problem("queued.max.request.bytes", reason));
    }
    let delay = number("connection.failed.authentication.delay.ms");
    if (0..=delay).contains(&number("connections.max.idle.ms")) {
        let reason =
            format!("expected more than connection.failed.authentication.delay.ms, which is {delay}");
        problems.push(layers.problem("connections.max.idle.ms", reason));
    }
    problems.extend(topic_defaults(layers));
    ConfigError::check(problems)
}

/// What is wrong with the broker settings that topics inherit, as values of the topic settings.
pub(crate) fn topic_defaults(layers: &Layers) -> Vec<String> {
    let mut problems = Vec::new();
    for setting in topic::SETTINGS {
        let names = setting.inherits.iter().map(|(name, _)| *name);
        let Some((found, value)) = layers.candidates(names).next().zip(layers.inherited(setting).0) else {
            continue;
        };
        if setting.name == topic::RETENTION_MS.name && value == Value::Whole(0) {
            problems.push(layers.problem(found.name, "expected at least 1, or -1 to keep records for ever"));
        } else if let Err(reason) = setting.parse(&value.to_string()) {
            problems.push(layers.problem(found.name, reason));
        }
    }
    problems
}

/// What is wrong with the overrides in `alone` whatever the node's file and its other overrides are.
pub(crate) fn by_themselves(alone: &Layers) -> Result<(), ConfigError> {
    ConfigError::check(topic_defaults(alone))?;
    crate::pools::check(alone)?;
    crate::cleaner::CleanerConfig::read(alone)?;
    crate::listeners::check_syntax(alone)?;
    views::address_limits(alone).map(drop)
}

/// Brokers report this setting and a controller elects by it, and neither sees the other's file.
pub(crate) fn unclean_election(layers: &Layers, roles: Roles) -> Option<String> {
    let setting = broker::find(topic::UNCLEAN_LEADER_ELECTION_ENABLE.name)?;
    let reason = "the active controller elects by its own file, and brokers report theirs; give every node the \
                  same value, or set it for the cluster";
    (roles.broker != roles.controller && layers.value(setting) == Some(Value::Bool(true)))
        .then(|| layers.problem(setting.name, reason))
}

pub(crate) fn warnings(config: &NodeConfig) -> Vec<String> {
    let (file, mut warnings, mut ignored) = (&*config.layers.file, Vec::new(), Vec::new());
    for (key, entry) in file.in_order().into_iter().filter(|(_, entry)| entry.origin != Origin::Preset) {
        let has_effect = match (broker::find(key), table::for_listener(key)) {
            _ if key == JAVA_REPORTERS && !entry.provided => {
                warnings.extend(java_reporters_warning(&entry.text));
                continue;
            }
            (Some(setting), _) => !setting.is_ignored(),
            (_, Some(_)) => config.listener_acts_on(key),
            _ if providers::is_declaration(key) => providers::is_usable_declaration(key, &entry.text),
            _ => {
                warnings.push(unknown(file, key));
                continue;
            }
        };
        if !has_effect {
            ignored.push(key.escape_debug().to_string());
        }
    }
    if !ignored.is_empty() {
        warnings
            .push(format!("Klamm accepts these settings but does not act on them: {}", ignored.join(", ")));
    }
    warnings
}

/// The unknown keys that are nearly a setting's, for a start that fails before it can warn of them.
pub(crate) fn misspelt(file: &StaticConfig) -> Vec<String> {
    let is_near =
        |key: &&str| table::for_key(key).is_none() && table::nearest(key, broker::SETTINGS).is_some();
    file.in_order().into_iter().map(|(key, _)| key).filter(is_near).map(|key| unknown(file, key)).collect()
}

fn unknown(file: &StaticConfig, key: &str) -> String {
    let place = file.place(key);
    if let Some(setting) = glued_secret(key) {
        return format!(
            "{place}: this is not a setting and is ignored; is an = missing after {}?",
            setting.name
        );
    }
    let inherited = topic::find(key).and_then(|setting| setting.inherits.first()).map(|(name, _)| *name);
    match inherited.or_else(|| table::nearest(key, broker::SETTINGS)) {
        Some(name) => format!("{place}: unknown setting {} is ignored; did you mean {name}?", quote(key)),
        None if file.is_named(key) => format!("{place}: unknown setting {} is ignored", quote(key)),
        None if file.entries.get(key).is_some_and(|entry| entry.origin == Origin::Variable) => {
            format!("{place}: this variable is not a setting and is ignored")
        }
        // Probably the rest of a value whose backslash is missing, and that may be a private key.
        None => format!(
            "{place}: this is not a setting and is ignored; a value that goes on needs a \\ before the break"
        ),
    }
}

/// Whether an unknown key looks like the name of a setting, and so is safe to repeat.
pub(crate) fn is_name(key: &str) -> bool {
    const LONGEST_NAME: usize = 255;
    let is_plain = key.bytes().all(|byte| crate::error::is_in_name(&byte));
    is_plain && key.contains('.') && key.len() <= LONGEST_NAME && glued_secret(key).is_none()
}

/// Whether a line with this value is a single word, as the rest of a broken value is. Base64 ends in `=`.
pub(crate) fn is_lone_word(value: &str) -> bool {
    value.trim().bytes().all(|byte| byte == b'=')
}

/// The secret setting whose value an unknown key may end in, because its `=` is missing.
fn glued_secret(key: &str) -> Option<&'static table::Setting> {
    let mut secrets = broker::SETTINGS.iter().filter(|setting| setting.kind == crate::Kind::Password);
    secrets.find(|setting| key.split_once(setting.name).is_some_and(|(_, rest)| rest.len() > 1))
}
