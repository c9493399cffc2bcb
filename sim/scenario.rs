//! What a seed decides before its run begins: the nodes, their settings, the topics, the hardware.
//!
//! Sizes and intervals are tiny, so that half a minute holds the rolls, deletions and evictions of
//! months.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;
use klamm_protocol::NodeId;
use klamm_runtime::sim::{Conditions, Delay, Rng};

use crate::ghost::{Fate, Retention, TopicRules};

pub const CLIENT_PORT: u16 = 9092;
const CONTROLLER_PORT: u16 = 9093;
pub const MAX_BATCH_BYTES: usize = 1000;
pub const RETENTION_CHECK_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Profile {
    /// No faults, and no request may fail or be slow.
    Calm,
    /// Stops, kills, resets and clock jumps. Nothing acknowledged may be lost.
    Kill,
    /// Power losses too, with a sync on every append. Nothing acknowledged may be lost.
    Synced,
    /// Power losses too, without such syncs. Only what was not synced may be lost.
    Power,
}

pub struct Scenario {
    pub seed: u64,
    pub profile: Profile,
    /// How long the faults go on.
    pub length: Duration,
    pub conditions: Conditions,
    pub metadata_version: i16,
    pub dynamic_quorum: bool,
    pub nodes: Vec<NodeSpec>,
    pub topics: Vec<TopicSpec>,
}

pub struct NodeSpec {
    pub id: NodeId,
    pub host: String,
    pub log_dirs: Vec<PathBuf>,
    pub metadata_dir: PathBuf,
    pub settings: Vec<(&'static str, String)>,
}

pub struct TopicSpec {
    pub name: &'static str,
    pub partitions: i32,
    pub rules: TopicRules,
    pub settings: Vec<(&'static str, String)>,
}

impl Scenario {
    pub fn draw(seed: u64, profile: Option<Profile>) -> Self {
        use Profile::{Calm, Kill, Power, Synced};

        let rng = &mut Rng::stream(seed, "scenario");
        let profile = profile
            .unwrap_or(rng.pick(&[Calm, Kill, Kill, Kill, Synced, Synced, Synced, Power, Power, Power]));
        let dynamic_quorum = rng.one_in(2);
        let topics = [
            ("kept", Fate::Kept, false),
            ("trimmed", Fate::Kept, true),
            ("reborn", Fate::DeletedById, rng.one_in(2)),
            ("reused", Fate::DeletedByName, false),
        ];
        Self {
            seed,
            profile,
            length: rng.millis(6_000..=24_000),
            conditions: conditions(rng, profile),
            metadata_version: rng.range(21..=30),
            dynamic_quorum,
            nodes: vec![NodeSpec::draw(rng, NodeId(1), profile, dynamic_quorum)],
            topics: topics.map(|(name, fate, expires)| TopicSpec::draw(rng, name, fate, expires)).into(),
        }
    }
}

fn conditions(rng: &mut Rng, profile: Profile) -> Conditions {
    let mut delay = |usual: &[u64], rare: &[u64]| Delay {
        usual_max_ms: rng.pick(usual),
        rare_max_ms: rng.pick(rare),
        rare_one_in: if profile == Profile::Calm { 0 } else { rng.pick(&[0, 100, 1000]) },
    };
    Conditions {
        network: delay(&[0, 1, 2, 8], &[30, 300, 1500]),
        disk: delay(if profile == Profile::Calm { &[0, 1] } else { &[0, 0, 1, 2, 5] }, &[20, 100, 500, 4000]),
        socket_buffer: rng.pick(&[512, 4096, 256 << 10]),
        short_io_one_in: rng.pick(&[0, 3, 30]),
        cold_read_one_in: rng.pick(&[0, 2, 20]),
    }
}

/// Settings, each drawn from a few values, where an empty one means the default.
fn choose(rng: &mut Rng, choices: &[(&'static str, &[&str])]) -> Vec<(&'static str, String)> {
    let drawn = choices.iter().map(|(key, values)| (*key, rng.pick(values).to_owned()));
    drawn.filter(|(_, value)| !value.is_empty()).collect()
}

impl NodeSpec {
    fn draw(rng: &mut Rng, id: NodeId, profile: Profile, dynamic_quorum: bool) -> Self {
        let host = format!("node-{id}");
        let log_dirs: Vec<_> =
            (0..rng.pick(&[1, 1, 2, 3])).map(|index| format!("/disk-{index}/data")).collect();
        let metadata_dir = if rng.one_in(3) { "/metadata" } else { &log_dirs[0] }.to_owned();
        let flush_messages: &[&str] =
            if profile == Profile::Synced { &["1"] } else { &["", "", "", "1", "7", "40"] };
        let mut settings = choose(
            rng,
            &[
                ("process.roles", &["broker,controller"]),
                ("controller.listener.names", &["CONTROLLER"]),
                ("auto.create.topics.enable", &["false"]),
                ("num.network.threads", &["1", "3"]),
                ("num.io.threads", &["1", "2", "8"]),
                ("num.recovery.threads.per.data.dir", &["1", "2"]),
                ("log.flush.interval.messages", flush_messages),
                ("log.flush.interval.ms", &["", "", "50", "2000"]),
                ("log.flush.offset.checkpoint.interval.ms", &["", "200", "3000"]),
                ("log.initial.task.delay.ms", &["0", "1000"]),
                ("log.segment.delete.delay.ms", &["0", "300", "4000"]),
                ("max.incremental.fetch.session.cache.slots", &["", "", "1"]),
                ("internal.metadata.log.segment.bytes", &["", "4096"]),
                ("offsets.topic.replication.factor", &["1"]),
                ("offsets.topic.num.partitions", &["1", "3"]),
                ("log.roll.ms", &["", "", "2000"]),
                ("offsets.load.buffer.size", &["", "100"]),
                ("group.min.session.timeout.ms", &["500"]),
                ("group.initial.rebalance.delay.ms", &["0", "0", "500"]),
            ],
        );
        let retention_check = rng.pick(&[RETENTION_CHECK_INTERVAL / 10, RETENTION_CHECK_INTERVAL]);
        settings.extend([
            ("node.id", id.to_string()),
            ("listeners", format!("PLAINTEXT://:{CLIENT_PORT},CONTROLLER://{host}:{CONTROLLER_PORT}")),
            ("log.dirs", log_dirs.join(",")),
            ("metadata.log.dir", metadata_dir.clone()),
            ("message.max.bytes", MAX_BATCH_BYTES.to_string()),
            ("log.retention.check.interval.ms", retention_check.as_millis().to_string()),
            match dynamic_quorum {
                true => ("controller.quorum.bootstrap.servers", format!("{host}:{CONTROLLER_PORT}")),
                false => ("controller.quorum.voters", format!("{id}@{host}:{CONTROLLER_PORT}")),
            },
        ]);
        let log_dirs = log_dirs.into_iter().map(PathBuf::from).collect();
        Self { id, host, log_dirs, metadata_dir: metadata_dir.into(), settings }
    }
}

impl TopicSpec {
    fn draw(rng: &mut Rng, name: &'static str, fate: Fate, expires: bool) -> Self {
        let retention = match expires {
            true => Retention {
                ms: rng.pick(&[None, Some(1_500), Some(6_000)]),
                bytes: rng.pick(&[None, Some(0), Some(3_000), Some(12_000)]),
            },
            false => Retention::default(),
        };
        let log_append_time = rng.one_in(4);
        let mut settings = choose(
            rng,
            &[
                ("internal.segment.bytes", &["1024", "4096", "4096", "16384", "1048576"]),
                ("index.interval.bytes", &["", "0", "100", "700"]),
                ("segment.index.bytes", &["", "", "48", "240"]),
                ("segment.ms", &["", "", "700", "5000"]),
                ("compression.type", &["", "", "", "", "uncompressed", "gzip", "snappy", "lz4", "zstd"]),
            ],
        );
        settings.extend([
            ("retention.ms", retention.ms.unwrap_or(-1).to_string()),
            ("retention.bytes", retention.bytes.map_or(-1, |bytes| bytes as i64).to_string()),
            (
                "message.timestamp.type",
                if log_append_time { "LogAppendTime" } else { "CreateTime" }.to_owned(),
            ),
        ]);
        Self {
            name,
            partitions: rng.range(1..=3),
            rules: TopicRules { fate, retention, log_append_time },
            settings,
        }
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().expect("no profile is hidden").get_name())
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, profile, metadata_version, .. } = self;
        let quorum = if self.dynamic_quorum { "dynamic" } else { "static" };
        let dirs: usize = self.nodes.iter().map(|node| node.log_dirs.len()).sum();
        write!(f, "seed {seed}: profile {profile}, nodes {}, log directories {dirs}, ", self.nodes.len())?;
        write!(f, "{quorum} quorum, metadata.version {metadata_version}")
    }
}
