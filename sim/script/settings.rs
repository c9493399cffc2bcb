//! Which settings a plan may have: those that Klamm takes, and under which a run can be judged.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use klamm_config::{Known, NodeConfig, StaticConfig};
use klamm_protocol::NodeId;

use super::words::{Reading, Word};
use super::{Mistakes, Place, defaults};
use crate::plan::Cluster;
use crate::plan::security::OPEN_WITHOUT_ACLS;

const ANY: i64 = i64::MAX;
const HOUR: i64 = 3_600_000;
const LONGEST_TIMEOUT: i64 = 300_000;

/// The simulator gives each node these, as prefixes.
const IDENTITY: &[&str] = &["node.id", "broker.id", "process.roles", "controller.quorum.auto.join."];
const ADDRESSES: &[&str] = &[
    "listener",
    "advertised.",
    "early.start.listeners",
    "controller.listener.names",
    "controller.quorum.voters",
    "controller.quorum.bootstrap.servers",
    "inter.broker.listener.name",
    "max.connections.per.ip.overrides",
];
const PATHS: &[&str] = &["log.dir", "metadata.log.dir", "cordoned.log.dirs"];
const SECURITY: &[&str] = &[
    "ssl.",
    "sasl.",
    "security.",
    "authorizer.",
    "principal.",
    "delegation.",
    "super.users",
    "allow.everyone.",
    "config.providers",
];

/// The clients and the checks count on the simulator's own values for these.
const FIXED: &[&str] = &["message.max.bytes", "auto.create.topics.enable", "file.delete.delay.ms"];
const FIXED_WORDS: &[(&str, &str)] = &[("delete.topic.enable", "true"), ("log.cleanup.policy", "delete")];
/// Beyond these, a node is right to turn the simulated clients away, or to give up during a long fault.
const NEEDS: &[(&str, RangeInclusive<i64>)] = &[
    ("connections.max.idle.ms", 60_000..=ANY),
    ("group.initial.rebalance.delay.ms", 0..=500),
    ("group.max.session.timeout.ms", 10_000..=ANY),
    ("group.max.size", 3..=ANY),
    ("group.min.session.timeout.ms", 0..=2_000),
    ("initial.broker.registration.timeout.ms", 600_000..=ANY),
    ("internal.segment.bytes", 1_024..=ANY),
    ("log.message.timestamp.after.max.ms", HOUR..=ANY),
    ("log.message.timestamp.before.max.ms", HOUR..=ANY),
    ("max.connections", 1_000..=ANY),
    ("max.connections.per.ip", 1_000..=ANY),
    ("max.message.bytes", 1_000..=65_536),
    ("message.timestamp.after.max.ms", HOUR..=ANY),
    ("message.timestamp.before.max.ms", HOUR..=ANY),
    ("offset.metadata.max.bytes", 100..=ANY),
    ("offsets.commit.timeout.ms", 500..=5_000),
    ("offsets.retention.minutes", 120..=ANY),
    ("producer.id.expiration.ms", 1_000..=ANY),
    ("socket.request.max.bytes", 1 << 20..=ANY),
    ("transaction.max.timeout.ms", 4_000..=ANY),
];
/// Beyond these, a run would take too long or grow too large.
const SIZES: &[(&str, RangeInclusive<i64>)] = &[
    ("background.threads", 1..=256),
    ("broker.heartbeat.interval.ms", 10..=LONGEST_TIMEOUT),
    ("broker.session.timeout.ms", 100..=LONGEST_TIMEOUT),
    ("controller.quorum.election.backoff.max.ms", 10..=LONGEST_TIMEOUT),
    ("controller.quorum.election.timeout.ms", 50..=LONGEST_TIMEOUT),
    ("controller.quorum.fetch.timeout.ms", 100..=LONGEST_TIMEOUT),
    ("controller.quorum.request.timeout.ms", 100..=LONGEST_TIMEOUT),
    ("controller.quorum.retry.backoff.ms", 1..=LONGEST_TIMEOUT),
    ("default.replication.factor", 1..=16),
    ("log.initial.task.delay.ms", 0..=HOUR),
    ("log.retention.check.interval.ms", 10..=HOUR),
    ("log.segment.delete.delay.ms", 0..=HOUR),
    ("num.io.threads", 1..=256),
    ("num.network.threads", 1..=256),
    ("num.recovery.threads.per.data.dir", 1..=256),
    ("num.replica.fetchers", 1..=64),
    ("offsets.topic.num.partitions", 1..=200),
    ("replica.fetch.backoff.ms", 1..=LONGEST_TIMEOUT),
    ("replica.fetch.wait.max.ms", 1..=LONGEST_TIMEOUT),
    ("replica.lag.time.max.ms", 100..=LONGEST_TIMEOUT),
    ("replica.socket.timeout.ms", 100..=LONGEST_TIMEOUT),
    ("request.timeout.ms", 100..=LONGEST_TIMEOUT),
    ("socket.connection.setup.timeout.ms", 100..=LONGEST_TIMEOUT),
];
/// The checks and their deadlines take one value of these for the whole cluster. They are prefixes.
const SHARED: &[&str] = &[
    "min.insync.replicas",
    "unclean.leader.",
    "log.retention.",
    "log.cleaner.",
    "log.initial.",
    "log.segment.delete.",
    "log.message.timestamp.type",
    "offsets.topic.",
    "producer.id.expiration.",
    "broker.session.",
    "broker.heartbeat.",
    "controller.quorum.",
    "replica.fetch.backoff.",
    "replica.fetch.min.",
    "replica.fetch.wait.",
    "replica.lag.",
    "replica.socket.timeout",
    "request.timeout",
];
/// The values that are not in lower case, which a plan's words are.
const SPELLINGS: &[&str] =
    &["CreateTime", "LogAppendTime", "org.apache.kafka.common.replica.RackAwareReplicaSelector"];

#[derive(PartialEq, Eq)]
pub enum Scope {
    Cluster,
    Node,
}

/// Where each setting of one node, or of all, was written.
#[derive(Default)]
pub struct Origins(BTreeMap<(Option<NodeId>, String), Place>);

impl Origins {
    pub(super) fn add(&mut self, node: Option<NodeId>, key: &str, place: Place) {
        self.0.insert((node, key.to_owned()), place);
    }

    /// Of a setting for all nodes.
    pub(super) fn shared(&self, key: &str) -> Option<&Place> {
        self.0.get(&(None, key.to_owned()))
    }

    /// Of the first setting that `problem` names.
    fn of(&self, node: NodeId, problem: &str) -> Option<&Place> {
        let mut words = problem.split(|c: char| !c.is_ascii_alphanumeric() && c != '.');
        words.find_map(|key| self.0.get(&(Some(node), key.to_owned())).or(self.shared(key)))
    }
}

/// What kind of setting this is, if it is not tuning.
pub fn not_tuning(key: &str) -> Option<&'static str> {
    let is_in = |prefixes: &[&str]| prefixes.iter().any(|prefix| key.starts_with(prefix));
    if is_in(SECURITY) || key.contains(".ssl.") || key.contains(".sasl.") {
        return Some("security");
    }
    let kinds = [("identity", IDENTITY), ("addresses", ADDRESSES), ("paths", PATHS)];
    kinds.into_iter().find(|(_, prefixes)| is_in(prefixes)).map(|(kind, _)| kind)
}

/// What the simulated clients need in place of this value.
pub fn unmet_need(key: &str, value: &str) -> Option<String> {
    let word = FIXED_WORDS.iter().find(|(name, word)| *name == key && *word != value);
    let fixed = FIXED.contains(&key).then(|| "the simulator's own value".to_owned());
    fixed.or(word.map(|(_, word)| (*word).to_owned())).or_else(|| missed_range(NEEDS, key, value))
}

/// What the simulator can run in place of this value.
pub fn oversize(key: &str, value: &str) -> Option<String> {
    missed_range(SIZES, key, value).map(|range| format!("the simulator runs only {range}"))
}

/// A value that is no number is for Klamm to refuse.
fn missed_range(ranges: &[(&str, RangeInclusive<i64>)], key: &str, value: &str) -> Option<String> {
    let (number, (_, range)) = (value.parse().ok()?, ranges.iter().find(|(name, _)| *name == key)?);
    (!range.contains(&number)).then(|| match *range.end() {
        ANY => format!("{} or more", range.start()),
        most => format!("{} to {most}", range.start()),
    })
}

/// A value that is given in lower case, as Klamm spells it.
pub fn spelling(value: &str) -> String {
    SPELLINGS.iter().find(|it| it.eq_ignore_ascii_case(value)).map_or(value, |it| it).to_owned()
}

/// A broker setting. Its value is for `check_cluster` to judge, as that can depend on the others.
pub fn read(word: &Word, scope: Scope) -> Reading<(String, String)> {
    let key = word.key();
    let is_free = key == OPEN_WITHOUT_ACLS && scope == Scope::Cluster;
    if let Some(kind) = not_tuning(key).filter(|_| !is_free) {
        return Err(word.name_slip(format_args!("the simulator decides the nodes' {kind}; remove this")));
    }
    let advice = match Known::broker_setting(key) {
        Known::No { nearest: Some(name) } => format!("no such broker setting; did you mean {name}?"),
        Known::No { nearest: None } | Known::Garbled => {
            "no such broker setting; docs/settings.md lists them".to_owned()
        }
        Known::Secret => "a plan holds no secrets; remove this".to_owned(),
        _ if scope == Scope::Node && SHARED.iter().any(|prefix| key.starts_with(prefix)) => {
            "all nodes need the same value of this; give it in a set line".to_owned()
        }
        _ => return read_value(word),
    };
    Err(word.name_slip(advice))
}

pub fn read_for_topic(word: &Word) -> Reading<(String, String)> {
    let cluster = Cluster { nodes: defaults::nodes(), ..defaults::plan().cluster };
    let config = NodeConfig::new(StaticConfig::from_iter(cluster.file(&cluster.nodes[0])));
    let verdict =
        config.expect("the defaults are valid").validate_topic_config([(word.key(), spelling(word.value()))]);
    verdict.map_err(|refusal| word.name_slip(refusal.message))?;
    read_value(word)
}

fn read_value(word: &Word) -> Reading<(String, String)> {
    let (key, value) = (word.key(), spelling(word.value()));
    let need = unmet_need(key, &value).map(|need| format!("the simulated clients need {need}; remove this"));
    let empty = value.is_empty().then(|| "expected a value after the =".to_owned());
    match empty.or(need).or_else(|| oversize(key, &value)) {
        Some(advice) => Err(word.slip(advice)),
        None => Ok((key.to_owned(), value)),
    }
}

/// Has Klamm read each node's file. A problem with no setting of the user's is put down to `elsewhere`.
pub(super) fn check_cluster(
    cluster: &Cluster,
    origins: &Origins,
    elsewhere: &Place,
    mistakes: &mut Mistakes,
) {
    for node in &cluster.nodes {
        let refusal =
            NodeConfig::new(StaticConfig::from_iter(cluster.file(node))).err().map(|it| it.to_string());
        // Each line begins with a place, which is not the user's.
        let refused = refusal.iter().flat_map(|text| text.lines()).filter_map(|line| line.split_once(": "));
        for problem in refused
            .map(|(_, problem)| problem.to_owned())
            .chain(starved_session(cluster))
            .chain(held_writes(cluster))
        {
            mistakes.add(origins.of(node.id, &problem).unwrap_or(elsewhere).clone(), problem);
        }
    }
}

/// Kafka starts with such values, and then never keeps a broker.
fn starved_session(cluster: &Cluster) -> Option<String> {
    let (interval, session) =
        (cluster.get("broker.heartbeat.interval.ms", 2_000), cluster.timeouts().session);
    (interval >= session.as_millis()).then(|| {
        format!(
            "broker.heartbeat.interval.ms is {interval} and broker.session.timeout.ms is {}, so each broker is \
             fenced between its heartbeats; make the interval a quarter of the timeout",
            session.as_millis()
        )
    })
}

fn held_writes(cluster: &Cluster) -> Option<String> {
    const LONGEST_MS: u128 = 2_000;

    let hold = cluster.replication_hold().as_millis();
    (hold > LONGEST_MS).then(|| {
        format!(
            "replica.fetch.wait.max.ms is {hold} and replica.fetch.min.bytes is above 1, so a small acks=all \
             write waits up to {hold} ms; the simulated clients bear at most {LONGEST_MS}"
        )
    })
}
