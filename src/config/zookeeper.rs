//! What becomes of the settings of a cluster that ran on ZooKeeper: those in a broker's file, and the stored ones.

use std::fmt::Write;

use crate::error::ConfigError;
use crate::layers::Overrides;
use crate::overrides::LISTENER_SETTINGS;
use crate::source::StaticConfig;
use crate::table::broker::{LOG_SEGMENT_BYTES, PASSWORD_ENCODER_OLD_SECRET, PASSWORD_ENCODER_SECRET};
use crate::table::topic;

const CONNECT: &str = "zookeeper.connect";
const AUTHORIZER: &str = "authorizer.class.name";
const TOKEN_KEY: &str = "delegation.token.secret.key";
const OLD_AUTHORIZERS: [&str; 2] =
    ["kafka.security.authorizer.AclAuthorizer", "kafka.security.auth.SimpleAclAuthorizer"];
const NEW_AUTHORIZER: &str = "org.apache.kafka.metadata.authorizer.StandardAuthorizer";
const SMALLEST_SEGMENT: i32 = 1 << 20;

// A broker's names for these have `log.` in front.
const TIMESTAMP_DIFFERENCE: &str = "message.timestamp.difference.max.ms";
const TIMESTAMP_BOUNDS: [&str; 2] = ["message.timestamp.before.max.ms", "message.timestamp.after.max.ms"];
const OLD_FORMATS: [&str; 2] = ["message.format.version", "message.downconversion.enable"];

/// What means nothing without ZooKeeper, besides the settings that have it in their names.
const OBSOLETE: [&str; 17] = [
    "advertised.host.name",
    "advertised.port",
    "broker.id",
    "broker.id.generation.enable",
    "control.plane.listener.name",
    "controlled.shutdown.max.retries",
    "controlled.shutdown.retry.backoff.ms",
    "host.name",
    "inter.broker.protocol.version",
    "log.message.downconversion.enable",
    "log.message.format.version",
    "password.encoder.cipher.algorithm",
    "password.encoder.iterations",
    "password.encoder.key.length",
    "password.encoder.keyfactory.algorithm",
    "port",
    "reserved.broker.max.id",
];

/// Stored settings, as Kafka 4 has them.
#[derive(Default)]
pub struct Carried {
    pub settings: Overrides,
    /// What had to change. Neither list quotes a value.
    pub changes: Vec<String>,
    /// The values that cannot be used, and would silently give way to a default.
    pub refusals: Vec<String>,
    /// A broker's overrides of its listeners. They lack the controllers' listener, and Kafka 4 takes the advertised
    /// ones from the file alone, so they have to move into the file.
    pub listeners: Overrides,
}

pub fn broker_settings(stored: Overrides) -> Carried {
    let mut carried = Carried::renamed(stored, "log.");
    carried.raise_segment_size(LOG_SEGMENT_BYTES.name);
    carried.listeners =
        LISTENER_SETTINGS.iter().filter_map(|&it| carried.settings.remove_entry(it)).collect();
    let moved = carried.listeners.keys().map(|name| format!("{name} belongs in the file, and is left out"));
    carried.changes.extend(moved);
    carried
}

pub fn topic_settings(stored: Overrides) -> Carried {
    let mut carried = Carried::renamed(stored, "");
    carried.raise_segment_size(topic::SEGMENT_BYTES.name);
    for (name, text) in std::mem::take(&mut carried.settings) {
        let Some(setting) = topic::find(&name) else {
            carried.changes.push(format!("the unknown setting {name:?} is left out"));
            continue;
        };
        match setting.parse(&text) {
            Ok(_) => drop(carried.settings.insert(name, text)),
            Err(reason) => carried.refusals.push(format!("a value of {name} that cannot be used: {reason}")),
        }
    }
    carried
}

impl Carried {
    /// Without the settings that Kafka 4 has removed.
    fn renamed(mut settings: Overrides, prefix: &str) -> Self {
        let mut changes = Vec::new();
        for name in OLD_FORMATS.map(|name| format!("{prefix}{name}")) {
            changes
                .extend(settings.remove(&name).map(|_| format!("{name} no longer exists, and is left out")));
        }
        let old = format!("{prefix}{TIMESTAMP_DIFFERENCE}");
        if let Some(limit) = settings.remove(&old) {
            let [before, after] = TIMESTAMP_BOUNDS.map(|name| format!("{prefix}{name}"));
            changes.push(format!("{old} becomes {before} and {after}"));
            for name in [before, after] {
                // Kafka 3.6 to 3.9 go by the old setting while a new one has its default.
                let bound = settings.entry(name).or_insert_with(|| limit.clone());
                if bound.trim() == i64::MAX.to_string() {
                    bound.clone_from(&limit);
                }
            }
        }
        Self { settings, changes, ..Self::default() }
    }

    fn raise_segment_size(&mut self, name: &str) {
        let is_small = |text: &&mut String| text.trim().parse().is_ok_and(|n: i32| n < SMALLEST_SEGMENT);
        if let Some(text) = self.settings.get_mut(name).filter(is_small) {
            *text = SMALLEST_SEGMENT.to_string();
            self.changes.push(format!("{name} is raised to its new minimum of {SMALLEST_SEGMENT}"));
        }
    }
}

impl StaticConfig {
    /// What this file lacks of a broker's [`Carried::listeners`], with the fix.
    pub fn lacking_listeners(&self, stored: &Overrides) -> Option<String> {
        let entries = |list: &str| {
            Vec::from_iter(list.split(',').map(|entry| entry.replace(' ', "")).filter(|it| !it.is_empty()))
        };
        let lines = String::from_iter(stored.iter().filter_map(|(name, list)| {
            let (mut lacking, in_file) = (entries(list), entries(self.get(name).unwrap_or_default()));
            lacking.retain(|entry| !in_file.iter().any(|it| it.eq_ignore_ascii_case(entry)));
            (!lacking.is_empty()).then(|| format!("\n    {name}: {}", lacking.join(",").escape_debug()))
        }));
        (!lines.is_empty()).then(|| {
            format!(
                "this broker ran with overrides of its listeners, which only the file can hold from now on. Put these \
                 entries in the file's lists, in place of any for the same listener:{lines}"
            )
        })
    }

    /// What a broker with this file may have encoded its stored passwords with.
    pub fn encoder_secrets(&self) -> Vec<String> {
        let keys = [PASSWORD_ENCODER_SECRET.name, PASSWORD_ENCODER_OLD_SECRET.name];
        keys.into_iter()
            .filter(|key| self.has(key))
            .filter_map(|key| self.get(key))
            .map(String::from)
            .collect()
    }

    fn has(&self, key: &str) -> bool {
        self.get(key).is_some_and(|text| !text.is_empty())
    }

    /// A value for a message. One from a config provider may be a secret, so there is only its key.
    fn shown(&self, key: &str) -> Option<String> {
        let entry = self.entries.get(key).filter(|entry| !entry.text.is_empty())?;
        Some(if entry.provided { format!("<{key}>") } else { entry.text.escape_debug().to_string() })
    }
}

/// Refuses the file of a broker that uses ZooKeeper, with the way from there.
pub(crate) fn refuse_old_file(file: &StaticConfig) -> Result<(), ConfigError> {
    if file.has("process.roles") || !file.has(CONNECT) {
        return Ok(());
    }
    let mut text = format!(
        "{}: {CONNECT} is for a broker that uses ZooKeeper, and Klamm runs only in KRaft mode, as Kafka 4 does. One \
         step brings the cluster over, and copies no records.\n\
         1. On each broker, keep this file and make a copy of it. In the copy, set:",
        file.place(CONNECT)
    );
    additions(file).iter().for_each(|line| write!(text, "\n     {line}").expect("it is a string"));
    let keys = file.in_order().into_iter().map(|(key, _)| key);
    let obsolete = keys.filter(|key| OBSOLETE.contains(key) || key.starts_with("zookeeper."));
    let obsolete = Vec::from_iter(obsolete.map(|key| key.escape_debug().to_string())).join(", ");
    write!(text, "\n   Remove: {obsolete}").expect("it is a string");
    let timestamps = TIMESTAMP_BOUNDS.map(|name| format!("log.{name}")).join(" and ");
    for (old, new) in [
        (format!("log.{TIMESTAMP_DIFFERENCE}"), &*timestamps),
        ("delegation.token.master.key".into(), TOKEN_KEY),
    ] {
        if file.has(&old) {
            write!(text, "\n   Give the value of {old} to {new} instead").expect("it is a string");
        }
    }
    if file.has(AUTHORIZER) {
        text += "\n   ACLs apply on CONTROLLER too, where PLAINTEXT makes every node User:ANONYMOUS. Protect it as you do the \
                 listener between brokers, so that nodes have the same principal on both.";
    }
    let is_plain = |text: &String| text.chars().all(|c| c.is_ascii_alphanumeric() || ".,:/_-".contains(c));
    let address = file.shown(CONNECT).map(|text| text.replace(' ', "")).filter(is_plain);
    Err(ConfigError::new(format!(
        "{text}\n   Make 1, 3 or 5 nodes controllers, and list them all as voters in every file. The others get \
         process.roles=broker, and no CONTROLLER in listeners.\n\
         2. Rehearse the next step with --dry-run. Then stop every broker, and leave ZooKeeper running.\n\
         3. On each node, run: klamm storage import-zookeeper --zookeeper {} -c COPY\n   \
            The first prints a fingerprint. Give it to the others with --expect.\n\
         4. On each node, run: klamm server COPY",
        address.as_deref().unwrap_or("HOST:PORT[/CHROOT]")
    )))
}

/// The lines that make the file that of a combined node.
fn additions(file: &StaticConfig) -> Vec<String> {
    let id = file.shown("broker.id").or_else(|| file.shown("node.id")).filter(|id| id != "-1");
    let id = id.unwrap_or_else(|| "<broker.id in the log directory's meta.properties>".into());
    // Until Kafka 3.0, a host and a port could stand in for a list of listeners.
    let either = |keys: &[&str]| keys.iter().find_map(|key| file.shown(key));
    let plain = |hosts: &[&str], ports: &[&str]| {
        format!(
            "PLAINTEXT://{}:{}",
            either(hosts).unwrap_or_default(),
            either(ports).unwrap_or("9092".into())
        )
    };
    let listeners = file.shown("listeners").unwrap_or_else(|| plain(&["host.name"], &["port"]));
    let is_free = |port: &u16| !listeners.split(',').any(|one| one.trim().ends_with(&format!(":{port}")));
    let port = (9093..=u16::MAX).find(is_free).unwrap_or(9093);
    let mut lines = vec![
        format!("node.id={id}"),
        "process.roles=broker,controller".into(),
        "controller.listener.names=CONTROLLER".into(),
        format!("controller.quorum.voters=ID@HOST:{port},ID@HOST:{port},ID@HOST:{port}"),
        format!("listeners={listeners},CONTROLLER://:{port}"),
    ];
    if !file.has("advertised.listeners") && either(&["advertised.host.name", "advertised.port"]).is_some() {
        let listener = plain(&["advertised.host.name", "host.name"], &["advertised.port", "port"]);
        lines.push(format!("advertised.listeners={listener}"));
    }
    let protocols = file.shown("listener.security.protocol.map").unwrap_or_else(|| {
        ["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"].map(|name| format!("{name}:{name}")).join(",")
    });
    lines.push(format!("listener.security.protocol.map={protocols},CONTROLLER:PLAINTEXT"));
    if file.get(AUTHORIZER).is_some_and(|class| OLD_AUTHORIZERS.contains(&class)) {
        lines.push(format!("{AUTHORIZER}={NEW_AUTHORIZER}"));
    }
    lines
}
