//! What the scenario `config-propagation` adds to a plan, and the changes that its steps make.

use klamm_metadata::MetadataVersion;
use klamm_runtime::sim::Rng;

use super::Theme;
use crate::configs::keys::{self, *};
use crate::configs::{CLIENT, Edit, USER};
use crate::ghost::Fate;
use crate::plan::{
    Aim, Alteration, ClientKind, ClientSpec, EXTRA_PORT, METER, Plan, Profile, Scenario, Scope, TopicSpec,
    choose, setting,
};

/// Its own settings change.
pub const TUNED: &str = "tuned";
/// It has little but what it inherits.
const PLAIN: &str = "plain";

pub(super) const THEME: Theme = Theme {
    scenario: Scenario::ConfigPropagation,
    aims: &[Aim::ControllerFailover, Aim::Isr, Aim::Mix, Aim::Mix],
    share_of_mix: 25,
    add,
};

type Choices = &'static [(&'static str, &'static [&'static str])];

const OF_TOPICS: Choices = &[
    (RETENTION_MS, &["-1", "1500", "6000", "3600000"]),
    (RETENTION_BYTES, &["-1", "0", "3000", "12000"]),
    (SEGMENT_MS, &["700", "5000", "3600000"]),
    (SEGMENT_BYTES, &["1048576", "2097152"]),
    (MAX_MESSAGE_BYTES, &["1000", "1500", "3000"]),
    (MAX_MESSAGE_BYTES, &["1500", "3000"]),
    (COMPRESSION, &["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"]),
    (TIMESTAMP_TYPE, &["CreateTime", "LogAppendTime"]),
    (MIN_ISR, &["1", "2", "2", "3"]),
    (UNCLEAN_ELECTION, &["false", "true"]),
];
const OF_TOPICS_ALONE: Choices = &[(INTERNAL_SEGMENT_BYTES, &["1024", "4096", "16384"])];
const OF_NODES: Choices = &[
    (NETWORK_THREADS, &["1", "2", "5"]),
    (IO_THREADS, &["1", "3", "17"]),
    (BACKGROUND_THREADS, &["1", "4"]),
    (RECOVERY_THREADS, &["1", "3"]),
    (FETCHERS, &["1", "2", "4"]),
    (FETCHERS, &["1", "3"]),
    (CONNECTION_RATE, &["20", "20", "100000"]),
];
const OF_ONE_NODE: Choices = &[(EXTRA_PORT, &["9094", "9095"]), (EXTRA_PORT, &["9094"])];
const FLAWS_OF_TOPICS: Choices = &[
    (RETENTION_MS, &["soon", "-2"]),
    (SEGMENT_BYTES, &["1024"]),
    (MIN_ISR, &["0"]),
    (COMPRESSION, &["rar"]),
    (NO_SUCH_SETTING, &["1"]),
];
const FLAWS_OF_NODES: Choices = &[
    (IO_THREADS, &["0", "many"]),
    ("log.roll.ms", &["1.5"]),
    ("log.segment.bytes", &["1024"]),
    ("log.retention.hours", &["1"]),
    ("replica.lag.time.max.ms", &["20000"]),
    (NO_SUCH_SETTING, &["1"]),
];

fn add(plan: &mut Plan, rng: &mut Rng) {
    // Most of what a change of min ISR can break is the ELR's.
    let mut versions = MetadataVersion::all().filter(|version| version.allows_elr());
    plan.cluster.has_elr |= versions.any(|it| it.level() == plan.cluster.metadata_version) && rng.one_in(2);
    // What the other topics' clients count on is not left to the defaults, which will change.
    for topic in &mut plan.topics {
        for (key, value) in [(RETENTION_MS, "-1"), (RETENTION_BYTES, "-1"), (TIMESTAMP_TYPE, "CreateTime")] {
            if topic.settings.iter().all(|(own, _)| own != key) {
                topic.settings.push(setting(key, value));
            }
        }
    }
    plan.cluster.settings.extend(choose(
        rng,
        &[
            ("log.retention.minutes", &["", "", "1", "-1"]),
            ("log.retention.hours", &["", "1", "-1"]),
            ("log.roll.hours", &["", "1"]),
            ("quota.window.num", &["2"]),
        ],
    ));
    let brokers = plan.cluster.brokers().count() as i16;
    let replicas = if plan.profile == Profile::Power { 1 } else { brokers.min(3) };
    for name in [TUNED, PLAIN] {
        let mut settings = choose(rng, &[(INTERNAL_SEGMENT_BYTES, &["4096", "16384"])]);
        if name == TUNED {
            settings.extend(choose(
                rng,
                &[(RETENTION_MS, &["", "-1", "-1"]), (MAX_MESSAGE_BYTES, &["", "1500"])],
            ));
        }
        let (partitions, topic) = (rng.range(1..=2), name.to_owned());
        plan.topics.push(TopicSpec { name: topic.clone(), partitions, replicas, fate: Fate::Kept, settings });
        let kind = ClientKind::Inspector { topic };
        plan.clients.push(ClientSpec { name: format!("inspector-{name}"), kind, until: None });
    }
    let kind = ClientKind::Producer { topic: TUNED.into() };
    plan.clients.push(ClientSpec { name: format!("producer-{TUNED}"), kind, until: None });
}

pub fn draw_alteration(rng: &mut Rng, plan: &Plan) -> Alteration {
    // A topic that comes and goes takes its settings with it.
    let reborn = plan.topics.iter().find(|topic| topic.name == "reborn").map_or(TUNED, |topic| &topic.name);
    let mut alteration = match rng.range(0..=9) {
        0..=2 => draw_settings(rng, plan, Scope::Topic(TUNED.into())),
        3 => draw_settings(rng, plan, Scope::Topic(reborn.into())),
        4..=6 => draw_settings(rng, plan, Scope::Broker),
        7 | 8 => draw_settings(rng, plan, Scope::Cluster),
        _ => draw_quota(rng, plan),
    };
    alteration.validates_only = rng.one_in(10);
    if rng.one_in(7) {
        spoil(rng, &mut alteration);
    }
    alteration
}

fn draw_settings(rng: &mut Rng, plan: &Plan, scope: Scope) -> Alteration {
    let is_budgeted = plan.profile == Profile::Budgeted;
    let replaces = rng.one_in(5) && (!is_budgeted || scope == Scope::Broker);
    let choices = match scope {
        Scope::Topic(_) => [OF_TOPICS, OF_TOPICS_ALONE].concat(),
        Scope::Broker => [OF_TOPICS, OF_NODES, OF_ONE_NODE].concat(),
        _ => [OF_TOPICS, OF_NODES].concat(),
    };
    let mut edits: Vec<(String, Edit)> = Vec::new();
    for _ in 0..rng.range(1..=4) {
        let (key, values) = rng.pick(&choices);
        let value = match key {
            MIN_ISR if is_budgeted => continue,
            CONNECTION_RATE if plan.profile == Profile::Calm => "100000",
            UNCLEAN_ELECTION if plan.profile != Profile::Disaster => "false",
            _ => rng.pick(values),
        };
        let inherited =
            keys::topic_key(key).and_then(Key::broker_name).filter(|_| !matches!(scope, Scope::Topic(_)));
        let edit = if !replaces && rng.one_in(4) { Edit::Delete } else { Edit::Set(value.to_owned()) };
        put(&mut edits, inherited.unwrap_or(key), edit);
    }
    if matches!(scope, Scope::Topic(_)) && !replaces && rng.one_in(4) {
        let pairs = rng.pick(&["0:1", "0:2", "0:1,1:3"]).to_owned();
        put(&mut edits, THROTTLED_REPLICAS, rng.pick(&[Edit::Append(pairs.clone()), Edit::Subtract(pairs)]));
    }
    if edits.is_empty() {
        return draw_settings(rng, plan, scope);
    }
    Alteration { replaces, ..Alteration::new(scope, edits) }
}

/// A low rate is only for one client, and a generous one may outrank it.
fn draw_quota(rng: &mut Rng, plan: &Plan) -> Alteration {
    let producer = format!("producer-{TUNED}");
    let busy = if plan.profile == Profile::Calm { METER } else { &producer };
    let user = rng.pick(&[None, None, None, Some(None), Some(Some(plan.client_user()))]);
    let client = rng.pick(&[Some(Some(METER)), Some(Some(METER)), Some(Some(busy)), Some(None), None]);
    let client = client.or(user.is_none().then_some(None));
    let parts = [(CLIENT, client), (USER, user)].into_iter();
    let entity = parts.filter_map(|(kind, name)| Some((kind.to_owned(), name?.map(str::to_owned)))).collect();
    let (key, rate) = match client.flatten() {
        Some(_) if !rng.one_in(4) => (PRODUCER_RATE, "1000"),
        _ => (rng.pick(&[PRODUCER_RATE, CONSUMER_RATE]), "50000000"),
    };
    let edit = if rng.one_in(4) { Edit::Delete } else { Edit::Set(rate.to_owned()) };
    Alteration::new(Scope::Quota(entity), vec![(key.to_owned(), edit)])
}

/// One flaw among valid edits, none of which may then take effect.
fn spoil(rng: &mut Rng, alteration: &mut Alteration) {
    let flaws = match alteration.scope {
        Scope::Topic(_) => FLAWS_OF_TOPICS,
        Scope::Broker | Scope::Cluster => FLAWS_OF_NODES,
        Scope::Quota(_) => &[(CONSUMER_RATE, &["-5"][..]), (NO_SUCH_SETTING, &["1"])],
    };
    let (key, values) = rng.pick(flaws);
    put(&mut alteration.edits, key, Edit::Set(rng.pick(values).to_owned()));
    alteration.is_invalid = true;
}

fn put(edits: &mut Vec<(String, Edit)>, key: &str, edit: Edit) {
    edits.retain(|(other, _)| other != key);
    edits.push((key.to_owned(), edit));
}
