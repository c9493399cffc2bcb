//! The settings that the checks follow, with Kafka's synonyms, defaults and ranges.
//!
//! These are the checker's own facts. Taking them from Klamm's table would hide a mistake in that.

pub const RETENTION_MS: &str = "retention.ms";
pub const RETENTION_BYTES: &str = "retention.bytes";
pub const SEGMENT_MS: &str = "segment.ms";
pub const SEGMENT_BYTES: &str = "segment.bytes";
pub const INTERNAL_SEGMENT_BYTES: &str = "internal.segment.bytes";
pub const MAX_MESSAGE_BYTES: &str = "max.message.bytes";
pub const MIN_ISR: &str = "min.insync.replicas";
pub const UNCLEAN_ELECTION: &str = "unclean.leader.election.enable";
pub const COMPRESSION: &str = "compression.type";
pub const TIMESTAMP_TYPE: &str = "message.timestamp.type";
pub const CLEANUP_POLICY: &str = "cleanup.policy";
pub const THROTTLED_REPLICAS: &str = "leader.replication.throttled.replicas";

pub const NETWORK_THREADS: &str = "num.network.threads";
pub const IO_THREADS: &str = "num.io.threads";
pub const BACKGROUND_THREADS: &str = "background.threads";
pub const RECOVERY_THREADS: &str = "num.recovery.threads.per.data.dir";
pub const FETCHERS: &str = "num.replica.fetchers";
pub const CONNECTION_RATE: &str = "max.connection.creation.rate";
pub const CLEANER_THREADS: &str = "log.cleaner.threads";
pub const CLEANER_MAP_BYTES: &str = "log.cleaner.dedupe.buffer.size";

pub const THROTTLE_RATES: [&str; 3] = [
    "leader.replication.throttled.rate",
    "follower.replication.throttled.rate",
    "replica.alter.log.dirs.io.max.bytes.per.second",
];

pub const PRODUCER_RATE: &str = "producer_byte_rate";
pub const CONSUMER_RATE: &str = "consumer_byte_rate";

/// The one unknown name that a plan may use, so that a misspelt secret is never repeated.
pub const NO_SUCH_SETTING: &str = "no.such.setting";
/// No running node takes a new value for these.
const READ_ONLY: [&str; 5] =
    ["node.id", "log.retention.minutes", "log.retention.hours", "log.roll.hours", "replica.lag.time.max.ms"];
const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
const WEEK_MS: &str = "604800000";

pub struct Key {
    pub name: &'static str,
    /// For a topic's setting, the broker settings that stand in for it, best first, each with its unit.
    pub inherits: &'static [(&'static str, i64)],
    pub default: Option<&'static str>,
    kind: Kind,
}

#[derive(Clone, Copy)]
enum Kind {
    AtLeast(i64),
    Word(&'static [&'static str]),
    /// Of `PARTITION:BROKER`.
    Pairs,
}

const fn key(
    name: &'static str,
    inherits: &'static [(&'static str, i64)],
    default: &'static str,
    kind: Kind,
) -> Key {
    Key { name, inherits, default: Some(default), kind }
}

#[rustfmt::skip]
pub static TOPIC_KEYS: [Key; 12] = [
    key(RETENTION_MS, &[("log.retention.ms", 1), ("log.retention.minutes", MINUTE), ("log.retention.hours", HOUR)],
        WEEK_MS, Kind::AtLeast(-1)),
    key(RETENTION_BYTES, &[("log.retention.bytes", 1)], "-1", Kind::AtLeast(i64::MIN)),
    key(SEGMENT_MS, &[("log.roll.ms", 1), ("log.roll.hours", HOUR)], WEEK_MS, Kind::AtLeast(1)),
    key(SEGMENT_BYTES, &[("log.segment.bytes", 1)], "1073741824", Kind::AtLeast(1 << 20)),
    Key { name: INTERNAL_SEGMENT_BYTES, inherits: &[], default: None, kind: Kind::AtLeast(68) },
    key(MAX_MESSAGE_BYTES, &[("message.max.bytes", 1)], "1048588", Kind::AtLeast(0)),
    key(MIN_ISR, &[(MIN_ISR, 1)], "1", Kind::AtLeast(1)),
    key(UNCLEAN_ELECTION, &[(UNCLEAN_ELECTION, 1)], "false", Kind::Word(&["true", "false"])),
    key(COMPRESSION, &[(COMPRESSION, 1)], "producer",
        Kind::Word(&["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"])),
    key(TIMESTAMP_TYPE, &[("log.message.timestamp.type", 1)], "CreateTime",
        Kind::Word(&["CreateTime", "LogAppendTime"])),
    key(CLEANUP_POLICY, &[("log.cleanup.policy", 1)], "delete",
        Kind::Word(&["delete", "compact", "compact,delete", "delete,compact"])),
    key(THROTTLED_REPLICAS, &[], "", Kind::Pairs),
];

pub static NODE_KEYS: [Key; 11] = [
    Key { name: THROTTLE_RATES[0], inherits: &[], default: None, kind: Kind::AtLeast(0) },
    Key { name: THROTTLE_RATES[1], inherits: &[], default: None, kind: Kind::AtLeast(0) },
    Key { name: THROTTLE_RATES[2], inherits: &[], default: None, kind: Kind::AtLeast(0) },
    key(CONNECTION_RATE, &[], "2147483647", Kind::AtLeast(0)),
    key(NETWORK_THREADS, &[], "3", Kind::AtLeast(1)),
    key(IO_THREADS, &[], "8", Kind::AtLeast(1)),
    key(BACKGROUND_THREADS, &[], "10", Kind::AtLeast(1)),
    key(RECOVERY_THREADS, &[], "2", Kind::AtLeast(1)),
    key(FETCHERS, &[], "1", Kind::AtLeast(1)),
    key(CLEANER_THREADS, &[], "1", Kind::AtLeast(0)),
    key(CLEANER_MAP_BYTES, &[], "134217728", Kind::AtLeast(1)),
];

pub static QUOTA_KEYS: [Key; 2] = [
    Key { name: PRODUCER_RATE, inherits: &[], default: None, kind: Kind::AtLeast(1) },
    Key { name: CONSUMER_RATE, inherits: &[], default: None, kind: Kind::AtLeast(1) },
];

pub fn topic_key(name: &str) -> Option<&'static Key> {
    TOPIC_KEYS.iter().find(|key| key.name == name)
}

/// The node's own setting of this name, or the topic setting whose default it is.
pub fn broker_key(name: &str) -> Option<&'static Key> {
    let heir = TOPIC_KEYS.iter().find(|key| key.broker_name() == Some(name));
    heir.or_else(|| NODE_KEYS.iter().find(|key| key.name == name))
}

pub fn is_read_only(name: &str) -> bool {
    READ_ONLY.contains(&name)
}

impl Key {
    /// The one of its synonyms that a running broker takes.
    pub fn broker_name(&self) -> Option<&'static str> {
        self.inherits.first().map(|(name, _)| *name)
    }

    pub fn is_list(&self) -> bool {
        matches!(self.kind, Kind::Pairs)
    }

    pub fn takes(&self, value: &str) -> bool {
        let is_count = |text: &str| text.parse::<u16>().is_ok();
        match self.kind {
            Kind::AtLeast(least) => value.parse().is_ok_and(|number: i64| number >= least),
            Kind::Word(words) => words.contains(&value),
            Kind::Pairs => value
                .split(',')
                .all(|pair| pair.split_once(':').is_some_and(|(a, b)| is_count(a) && is_count(b))),
        }
    }
}
