//! A topic's effective settings, and which overrides a client may give it.

use std::time::Duration;

use klamm_clock::millis;
use klamm_protocol::batch::{Codec, Compression, Rules, TimestampType};
use klamm_protocol::{ErrorCode, Refusal};

use crate::cleaner::CompactionConfig;
use crate::error::quote;
use crate::layers::{self, Layers, Overrides, Source};
use crate::node::NodeConfig;
use crate::replication::ThrottledReplicas;
use crate::table::topic::*;
use crate::table::{self, Key, Setting, broker};
use crate::value::{FromValue, Value};

/// What one partition runs with. The default is Kafka's.
#[derive(Clone, Debug, PartialEq)]
pub struct LogConfig {
    pub segment_bytes: u64,
    /// On a compacted topic it is at most `max.compaction.lag.ms`, as only closed segments are cleaned.
    pub segment_ms: i64,
    pub segment_jitter_ms: i64,
    pub segment_index_bytes: u64,
    pub index_interval_bytes: u64,
    /// Whether `cleanup.policy` includes `delete`. Retention applies only then.
    pub delete: bool,
    /// `None` unless `cleanup.policy` includes `compact`.
    pub compaction: Option<CompactionConfig>,
    /// `None` keeps records for ever.
    pub retention_ms: Option<i64>,
    pub retention_bytes: Option<u64>,
    pub file_delete_delay: Duration,
    /// `i64::MAX` in effect never syncs, here and in `flush_ms`.
    pub flush_messages: i64,
    pub flush_ms: i64,
    pub min_insync_replicas: usize,
    /// How many idempotent producers it remembers before it refuses new ones.
    pub max_producers: usize,
    pub unclean_leader_election: bool,
    pub throttled_leaders: ThrottledReplicas,
    pub throttled_followers: ThrottledReplicas,
    /// What the topic asks of a produced batch: size, compression, timestamps and keys.
    pub rules: Rules,
}

impl Default for LogConfig {
    fn default() -> Self {
        TopicLayers { node: &Layers::default(), overrides: Overrides::new() }.log_config()
    }
}

pub(crate) struct TopicLayers<'a> {
    pub node: &'a Layers,
    pub overrides: Overrides,
}

impl TopicLayers<'_> {
    pub fn resolve(&self, setting: &Setting) -> (Option<Value>, Source) {
        match self.overrides.get(setting.name) {
            Some(text) => (setting.parse(text).ok(), Source::Topic),
            None => self.node.inherited(setting),
        }
    }

    fn named<T: FromValue>(&self, name: &str) -> Option<T> {
        T::from_value(self.resolve(table::topic::find(name)?).0?)
    }

    fn optional<T: FromValue>(&self, key: Key<T>) -> Option<T> {
        self.named(key.name)
    }

    fn get<T: FromValue>(&self, key: Key<T>) -> T {
        self.named(key.name).unwrap_or_else(|| panic!("{} has a value", key.name))
    }

    fn log_config(&self) -> LogConfig {
        let policy = self.get(CLEANUP_POLICY);
        let has_policy = |name| policy.iter().any(|listed| listed == name);
        let compaction = has_policy("compact").then(|| CompactionConfig {
            min_dirty_ratio: self.get(MIN_CLEANABLE_DIRTY_RATIO),
            min_lag_ms: self.get(MIN_COMPACTION_LAG_MS),
            max_lag_ms: self.get(MAX_COMPACTION_LAG_MS),
            delete_retention_ms: self.get(DELETE_RETENTION_MS),
        });
        LogConfig {
            segment_bytes: bytes(
                self.optional(INTERNAL_SEGMENT_BYTES).unwrap_or_else(|| self.get(SEGMENT_BYTES)),
            ),
            segment_ms: self.get(SEGMENT_MS).min(compaction.map_or(i64::MAX, |it| it.max_lag_ms)),
            segment_jitter_ms: self.get(SEGMENT_JITTER_MS),
            segment_index_bytes: bytes(self.get(SEGMENT_INDEX_BYTES)),
            index_interval_bytes: bytes(self.get(INDEX_INTERVAL_BYTES)),
            delete: has_policy("delete"),
            compaction,
            retention_ms: Some(self.get(RETENTION_MS)).filter(|ms| *ms >= 0),
            retention_bytes: self.get(RETENTION_BYTES).try_into().ok(),
            file_delete_delay: millis(self.get(FILE_DELETE_DELAY_MS)),
            flush_messages: self.get(FLUSH_MESSAGES),
            flush_ms: self.get(FLUSH_MS),
            min_insync_replicas: self.get(MIN_INSYNC_REPLICAS).try_into().unwrap_or(1),
            max_producers: self.node.get(broker::KLAMM_MAX_PRODUCERS).unsigned_abs() as usize,
            unclean_leader_election: self.get(UNCLEAN_LEADER_ELECTION_ENABLE),
            throttled_leaders: ThrottledReplicas::read(&self.get(LEADER_REPLICATION_THROTTLED_REPLICAS)),
            throttled_followers: ThrottledReplicas::read(&self.get(FOLLOWER_REPLICATION_THROTTLED_REPLICAS)),
            rules: Rules {
                max_batch_bytes: self.get(MAX_MESSAGE_BYTES).try_into().unwrap_or(0),
                codec: self.codec(),
                timestamp_type: match self.get(MESSAGE_TIMESTAMP_TYPE).as_str() {
                    "LogAppendTime" => TimestampType::LogAppendTime,
                    _ => TimestampType::CreateTime,
                },
                timestamp_before_max_ms: self.get(MESSAGE_TIMESTAMP_BEFORE_MAX_MS),
                timestamp_after_max_ms: self.get(MESSAGE_TIMESTAMP_AFTER_MAX_MS),
                require_keys: has_policy("compact"),
                allow_zstd: true,
            },
        }
    }

    fn codec(&self) -> Option<Codec> {
        let (compression, level) = match self.get(COMPRESSION_TYPE).as_str() {
            "uncompressed" => (Compression::None, None),
            "gzip" => (Compression::Gzip, Some(self.get(COMPRESSION_GZIP_LEVEL))),
            "snappy" => (Compression::Snappy, None),
            "lz4" => (Compression::Lz4, None),
            "zstd" => (Compression::Zstd, Some(self.get(COMPRESSION_ZSTD_LEVEL))),
            _ => return None,
        };
        Some(Codec { compression, level })
    }
}

fn bytes(count: i32) -> u64 {
    count.try_into().unwrap_or(0)
}

impl NodeConfig {
    /// The settings of a topic that has these overrides in the metadata log.
    pub fn log_config(
        &self,
        overrides: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> LogConfig {
        TopicLayers { node: &self.layers, overrides: layers::topic_overrides(overrides) }.log_config()
    }

    /// The settings of the metadata log. The `log.*` settings do not reach it, and retention never trims it.
    pub fn metadata_log_config(&self) -> LogConfig {
        let segment_bytes = self.layers.optional(broker::INTERNAL_METADATA_LOG_SEGMENT_BYTES);
        LogConfig {
            segment_bytes: bytes(
                segment_bytes.unwrap_or_else(|| self.layers.get(broker::METADATA_LOG_SEGMENT_BYTES)),
            ),
            segment_ms: self.layers.get(broker::METADATA_LOG_SEGMENT_MS).max(1),
            delete: false,
            retention_ms: None,
            file_delete_delay: millis(self.layers.get(broker::INTERNAL_METADATA_DELETE_DELAY_MILLIS)),
            ..LogConfig::default()
        }
    }

    /// Those of a topic's stored overrides that ask for what Klamm does not do, or that only an older Kafka takes, for
    /// a warning.
    pub fn ignored_topic_overrides<'a>(
        stored: impl IntoIterator<Item = (&'a String, &'a String)>,
    ) -> Vec<&'a str> {
        let ignored = stored.into_iter().filter(|(name, text)| {
            let Some(setting) = table::topic::find(name) else { return true };
            let Ok(value) = setting.parse(text) else { return true };
            // Tools spell out defaults, such as `preallocate=false`.
            setting.is_ignored() && Some(value) != Layers::default().inherited(setting).0
        });
        ignored.map(|(name, _)| name.as_str()).collect()
    }

    /// Checks the whole set of overrides that a client wants a topic to have.
    pub fn validate_topic_config(
        &self,
        overrides: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<(), Refusal> {
        let refuse = |message: String| Refusal::new(ErrorCode::INVALID_CONFIG, message);
        let mut topic = TopicLayers { node: &self.layers, overrides: Overrides::new() };
        for (name, text) in overrides {
            let (name, text) = (name.as_ref(), text.as_ref());
            let setting =
                table::topic::find(name).ok_or_else(|| refuse(table::unknown("topic", name, SETTINGS)))?;
            setting
                .parse(text)
                .map_err(|why| refuse(format!("Invalid value {} for {name}: {why}.", quote(text))))?;
            topic.overrides.insert(setting.name.to_owned(), text.to_owned());
        }
        let (min, max) = ("min.compaction.lag.ms", "max.compaction.lag.ms");
        match topic.named::<i64>(min).zip(topic.named::<i64>(max)) {
            Some((low, high)) if low > high => Err(refuse(format!("{min} ({low}) exceeds {max} ({high})."))),
            _ => Ok(()),
        }
    }
}
