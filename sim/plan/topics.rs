//! The topics of a run.

use klamm_runtime::sim::Rng;

use super::{Aim, Cluster, Profile, Settings, choose, setting};
use crate::ghost::{Fate, Retention, TopicRules};

#[derive(Clone, Debug, PartialEq)]
pub struct TopicSpec {
    pub name: String,
    pub partitions: i32,
    pub replicas: i16,
    pub fate: Fate,
    pub settings: Settings,
}

/// The first keeps all of its records, so that every check has something to hold on to.
pub(super) fn draw(rng: &mut Rng, aim: Aim, profile: Profile, cluster: &Cluster) -> Vec<TopicSpec> {
    let is_storage = aim == Aim::Storage;
    let kinds = [
        ("kept", Fate::Kept, false, true),
        ("idle", Fate::Kept, false, !is_storage),
        ("trimmed", Fate::Kept, true, is_storage || !rng.one_in(3)),
        ("reborn", Fate::DeletedById, rng.one_in(2), is_storage || rng.one_in(2)),
        ("reused", Fate::DeletedByName, false, is_storage || rng.one_in(4)),
    ];
    let brokers = cluster.brokers().count() as i16;
    let draw_one = |(name, fate, expires, _): (&str, Fate, bool, bool)| {
        let least = if profile == Profile::Budgeted { 2 } else { 1 };
        let any = rng.range(least..=brokers);
        let replicas = if profile == Profile::Power { 1 } else { rng.pick(&[any, brokers.min(3), brokers]) };
        // One above the replicas is legal, and means all of them.
        let any = rng.range(least..=replicas + 1);
        let min_isr = rng.pick(&[any, (replicas - 1).max(least), replicas.min(2)]);
        let mut settings = storage_settings(rng, expires);
        settings.push(setting("min.insync.replicas", min_isr));
        let partitions = rng.range(1..=if is_storage { 3 } else { 2 });
        TopicSpec { name: name.to_owned(), partitions, replicas, fate, settings }
    };
    kinds.into_iter().filter(|&(.., is_present)| is_present).map(draw_one).collect()
}

fn storage_settings(rng: &mut Rng, expires: bool) -> Settings {
    choose(
        rng,
        &[
            ("internal.segment.bytes", &["1024", "4096", "4096", "16384", "1048576"]),
            ("index.interval.bytes", &["", "0", "100", "700"]),
            ("segment.index.bytes", &["", "", "48", "240"]),
            ("segment.ms", &["", "", "700", "5000"]),
            ("compression.type", &["", "", "", "", "", "uncompressed", "gzip", "snappy", "lz4", "zstd"]),
            ("message.timestamp.type", &["", "", "", "LogAppendTime"]),
            ("retention.ms", if expires { &["-1", "1500", "6000"] } else { &["-1"] }),
            ("retention.bytes", if expires { &["", "0", "3000", "12000"] } else { &[""] }),
        ],
    )
}

impl TopicSpec {
    /// Whether retention and DeleteRecords apply to it.
    pub fn deletes(&self) -> bool {
        let policy = self.settings.iter().rfind(|(name, _)| name == "cleanup.policy");
        policy.is_none_or(|(_, policy)| policy.contains("delete"))
    }

    pub fn rules(&self, cluster: &Cluster) -> TopicRules {
        // The nodes' setting of the same name, after `log.`, is the default.
        let get = |key| {
            let own = self.settings.iter().rfind(|(name, _)| name == key);
            let shared = || cluster.settings.iter().rfind(|(name, _)| name.strip_prefix("log.") == Some(key));
            own.or_else(shared).map(|(_, value)| value.as_str())
        };
        let units = [("retention.ms", 1), ("retention.minutes", 60_000), ("retention.hours", 3_600_000)];
        let in_ms = |(key, unit)| Some(get(key)?.parse::<i64>().ok()?.saturating_mul(unit));
        let retention = Retention {
            ms: units.into_iter().find_map(in_ms).filter(|&ms| ms >= 0),
            bytes: get("retention.bytes").and_then(|bytes| bytes.parse().ok()),
        };
        TopicRules {
            fate: self.fate,
            retention: if self.deletes() { retention } else { Retention::default() },
            compacted: get("cleanup.policy").is_some_and(|policy| policy.contains("compact")),
            log_append_time: get("message.timestamp.type") == Some("LogAppendTime"),
        }
    }
}
