//! Typed views: the settings that one part of a node runs with.
//!
//! A field is named after its setting. Where Kafka sets no lower bound, a negative size or time reads as
//! zero.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use klamm_clock::millis;
use klamm_protocol::NodeId;
use klamm_protocol::batch::Compression;

use crate::address::{self, Address};
use crate::error::{ConfigError, quote};
use crate::layers::Layers;
use crate::table::broker::*;
use crate::value::trim;

fn size(count: i32) -> usize {
    usize::try_from(count).unwrap_or(0)
}

/// At least one is true.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Roles {
    pub broker: bool,
    pub controller: bool,
}

impl Roles {
    pub(crate) fn read(layers: &Layers) -> Self {
        let roles = layers.get(PROCESS_ROLES);
        let has = |role| roles.iter().any(|listed| listed == role);
        Self { broker: has("broker"), controller: has("controller") }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NetworkConfig {
    pub network_threads: usize,
    pub io_threads: usize,
    pub background_threads: usize,
    /// `None` leaves it to the operating system.
    pub send_buffer_bytes: Option<usize>,
    pub receive_buffer_bytes: Option<usize>,
    pub listen_backlog: usize,
    pub request_max_bytes: usize,
    /// The memory of all large requests together.
    pub queued_request_bytes: usize,
    pub queued_response_bytes: usize,
    /// `None` never closes an idle connection.
    pub max_idle: Option<Duration>,
    pub max_connections: usize,
    pub max_connections_per_ip: usize,
    /// By host name or IP address, as written.
    pub max_connections_per_ip_overrides: BTreeMap<String, usize>,
}

impl NetworkConfig {
    pub(crate) fn read(layers: &Layers) -> Result<Self, ConfigError> {
        let buffer = |bytes: i32| (bytes > 0).then(|| size(bytes));
        let overrides = address_limits(layers)?;
        let per_ip = size(layers.get(MAX_CONNECTIONS_PER_IP));
        if per_ip == 0 && overrides.is_empty() {
            let reason = "nobody could connect; raise it, or list hosts in max.connections.per.ip.overrides";
            return Err(layers.error(MAX_CONNECTIONS_PER_IP.name, reason));
        }
        let queued = Some(layers.get(QUEUED_MAX_REQUEST_BYTES)).filter(|bytes| *bytes > 0);
        let queued = queued.unwrap_or_else(|| layers.get(KLAMM_QUEUED_MAX_REQUEST_BYTES));
        Ok(Self {
            queued_request_bytes: queued.try_into().unwrap_or(usize::MAX),
            queued_response_bytes: layers
                .get(KLAMM_QUEUED_MAX_RESPONSE_BYTES)
                .try_into()
                .unwrap_or(usize::MAX),
            network_threads: size(layers.get(NUM_NETWORK_THREADS)),
            io_threads: size(layers.get(NUM_IO_THREADS)),
            background_threads: size(layers.get(BACKGROUND_THREADS)),
            send_buffer_bytes: buffer(layers.get(SOCKET_SEND_BUFFER_BYTES)),
            receive_buffer_bytes: buffer(layers.get(SOCKET_RECEIVE_BUFFER_BYTES)),
            listen_backlog: size(layers.get(SOCKET_LISTEN_BACKLOG_SIZE)),
            request_max_bytes: size(layers.get(SOCKET_REQUEST_MAX_BYTES)),
            max_idle: Some(layers.get(CONNECTIONS_MAX_IDLE_MS)).filter(|ms| *ms >= 0).map(millis),
            max_connections: size(layers.get(MAX_CONNECTIONS)),
            max_connections_per_ip: per_ip,
            max_connections_per_ip_overrides: overrides,
        })
    }
}

pub(crate) fn address_limits(layers: &Layers) -> Result<BTreeMap<String, usize>, ConfigError> {
    let mut overrides = BTreeMap::new();
    for item in layers.get(MAX_CONNECTIONS_PER_IP_OVERRIDES).split_terminator(',') {
        let pair = item.rsplit_once(':').and_then(|(host, count)| {
            let host = Some(trim(host)).filter(|host| !host.is_empty() && address::is_host(host))?;
            Some((host.to_owned(), size(trim(count).parse().ok()?)))
        });
        overrides.extend([pair.ok_or_else(|| {
            layers.error(MAX_CONNECTIONS_PER_IP_OVERRIDES.name, format!("{} is not HOST:COUNT", quote(item)))
        })?]);
    }
    Ok(overrides)
}

/// An entry of `controller.quorum.voters`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StaticVoter {
    pub id: NodeId,
    pub address: Address,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QuorumConfig {
    /// Empty for a dynamic quorum. If not, it holds this node exactly if it is a controller.
    pub voters: Vec<StaticVoter>,
    /// Not empty if `voters` is.
    pub bootstrap_servers: Vec<Address>,
    /// `klamm.fast.failover`: whether a refused connection is taken as proof that a process is dead.
    pub fast_failover: bool,
    /// How often the active controller writes a no-op record. `None` is never.
    pub max_idle_interval: Option<Duration>,
    pub auto_join: bool,
    pub election_timeout: Duration,
    pub election_backoff_max: Duration,
    pub fetch_timeout: Duration,
    pub request_timeout: Duration,
    pub retry_backoff: Duration,
    pub fetch_max_bytes: usize,
    pub fetch_snapshot_max_bytes: usize,
    /// A snapshot is due after this much log, or after `snapshot_interval` if there is one.
    pub snapshot_bytes: u64,
    pub snapshot_interval: Option<Duration>,
    /// Of the metadata log and its snapshots together. `None` is no limit.
    pub retention_bytes: Option<u64>,
    pub retention_ms: Option<i64>,
}

impl QuorumConfig {
    pub(crate) fn read(layers: &Layers, node: NodeId, roles: Roles) -> Result<Self, ConfigError> {
        let refuse = |reason: String| layers.error(CONTROLLER_QUORUM_VOTERS.name, reason);
        let remote =
            |text: &str| match text.split_once("://").map_or(text, |(_, rest)| rest).parse::<Address>()? {
                address if address.host.is_empty() => Err("it has no host"),
                address => Ok(address),
            };
        let mut voters: Vec<StaticVoter> = Vec::new();
        for item in layers.get(CONTROLLER_QUORUM_VOTERS) {
            let malformed =
                |reason| refuse(format!("{} is not of the form ID@HOST:PORT: {reason}", quote(&item)));
            let (id, address) = item.split_once('@').ok_or_else(|| malformed("it has no id"))?;
            let id =
                id.parse().ok().filter(|id| *id >= 0).ok_or_else(|| malformed("its id is not a node id"))?;
            if voters.iter().any(|voter| voter.id.0 == id) {
                return Err(refuse(format!("node {id} appears twice; list each voter once")));
            }
            voters.push(StaticVoter { id: NodeId(id), address: remote(address).map_err(malformed)? });
        }
        let mut bootstrap_servers = Vec::new();
        for item in layers.get(CONTROLLER_QUORUM_BOOTSTRAP_SERVERS) {
            bootstrap_servers.push(remote(&item).map_err(|reason| {
                let reason = format!("{} is not of the form HOST:PORT: {reason}", quote(&item));
                layers.error(CONTROLLER_QUORUM_BOOTSTRAP_SERVERS.name, reason)
            })?);
        }

        let (id, votes) = (node.0, voters.iter().any(|voter| voter.id == node));
        if voters.is_empty() && bootstrap_servers.is_empty() {
            let reason =
                "the controllers cannot be found; set this, or controller.quorum.voters for a static quorum";
            return Err(layers.error(CONTROLLER_QUORUM_BOOTSTRAP_SERVERS.name, reason));
        } else if roles.controller && !voters.is_empty() && !votes {
            return Err(refuse(format!(
                "this controller's node.id, {id}, is missing; add it or correct node.id"
            )));
        } else if !roles.controller && votes {
            return Err(refuse(format!(
                "node.id {id} is a voter's, but this node is no controller; change node.id"
            )));
        }
        if layers.get(CONTROLLER_QUORUM_AUTO_JOIN_ENABLE) && !roles.controller {
            let reason = "only a controller can become a voter; remove the setting";
            return Err(layers.error(CONTROLLER_QUORUM_AUTO_JOIN_ENABLE.name, reason));
        }
        Ok(Self {
            voters,
            bootstrap_servers,
            fast_failover: layers.get(KLAMM_FAST_FAILOVER),
            max_idle_interval: Some(layers.get(METADATA_MAX_IDLE_INTERVAL_MS))
                .filter(|ms| *ms > 0)
                .map(millis),
            auto_join: layers.get(CONTROLLER_QUORUM_AUTO_JOIN_ENABLE),
            election_timeout: millis(layers.get(CONTROLLER_QUORUM_ELECTION_TIMEOUT_MS)),
            election_backoff_max: millis(layers.get(CONTROLLER_QUORUM_ELECTION_BACKOFF_MAX_MS)),
            fetch_timeout: millis(layers.get(CONTROLLER_QUORUM_FETCH_TIMEOUT_MS)),
            request_timeout: millis(layers.get(CONTROLLER_QUORUM_REQUEST_TIMEOUT_MS)),
            retry_backoff: millis(layers.get(CONTROLLER_QUORUM_RETRY_BACKOFF_MS)),
            fetch_max_bytes: size(layers.get(CONTROLLER_QUORUM_FETCH_MAX_BYTES)),
            fetch_snapshot_max_bytes: size(layers.get(CONTROLLER_QUORUM_FETCH_SNAPSHOT_MAX_BYTES)),
            snapshot_bytes: layers.get(METADATA_SNAPSHOT_BYTES).unsigned_abs(),
            snapshot_interval: Some(layers.get(METADATA_SNAPSHOT_INTERVAL_MS))
                .filter(|ms| *ms > 0)
                .map(millis),
            retention_bytes: layers.get(METADATA_MAX_RETENTION_BYTES).try_into().ok(),
            retention_ms: Some(layers.get(METADATA_MAX_RETENTION_MS)).filter(|ms| *ms >= 0),
        })
    }
}

/// How a broker joins the cluster, stays in it and leaves it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LifecycleConfig {
    pub rack: Option<String>,
    pub heartbeat_interval: Duration,
    pub session_timeout: Duration,
    pub registration_timeout: Duration,
    pub controlled_shutdown: bool,
}

impl LifecycleConfig {
    pub(crate) fn read(layers: &Layers) -> Self {
        Self {
            rack: layers.optional(BROKER_RACK),
            heartbeat_interval: millis(layers.get(BROKER_HEARTBEAT_INTERVAL_MS)),
            session_timeout: millis(layers.get(BROKER_SESSION_TIMEOUT_MS)),
            registration_timeout: millis(layers.get(INITIAL_BROKER_REGISTRATION_TIMEOUT_MS)),
            controlled_shutdown: layers.get(CONTROLLED_SHUTDOWN_ENABLE),
        }
    }
}

/// Directories, and the periodic work on the logs in them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StorageConfig {
    /// Distinct, and at least one.
    pub log_dirs: Vec<PathBuf>,
    /// The first of `log_dirs`, unless `metadata.log.dir` is set.
    pub metadata_dir: PathBuf,
    /// Those of `log_dirs` that take no new replicas (KIP-1066).
    pub cordoned_dirs: Vec<PathBuf>,
    /// How long a broker may go on leading from a failed directory.
    pub dir_failure_timeout: Duration,
    /// How many replicas change directories at a time.
    pub concurrent_moves: usize,
    pub recovery_threads_per_dir: usize,
    /// Before the first run of the periodic tasks.
    pub initial_task_delay: Duration,
    pub retention_check_interval: Duration,
    pub recovery_point_checkpoint_interval: Duration,
    pub log_start_checkpoint_interval: Duration,
    pub high_watermark_checkpoint_interval: Duration,
    pub producer_id_expiration: Duration,
    pub producer_id_expiration_check_interval: Duration,
}

impl StorageConfig {
    pub(crate) fn read(layers: &Layers) -> Result<Self, ConfigError> {
        let (key, dirs) = match layers.optional(LOG_DIRS) {
            Some(dirs) => (LOG_DIRS.name, dirs),
            None => (LOG_DIR.name, layers.get(LOG_DIR)),
        };
        let mut log_dirs = Vec::new();
        for dir in dirs.iter().map(|dir| tidy(dir)) {
            if log_dirs.contains(&dir) {
                return Err(layers.error(key, format!("{dir:?} appears twice; list each directory once")));
            }
            log_dirs.push(dir);
        }
        let metadata_dir = match layers.optional(METADATA_LOG_DIR) {
            Some(dir) if dir.is_empty() => {
                return Err(layers.error(METADATA_LOG_DIR.name, "name a directory, or remove the setting"));
            }
            Some(dir) => tidy(&dir),
            None => log_dirs[0].clone(),
        };
        Ok(Self {
            cordoned_dirs: cordoned(layers, &log_dirs)?,
            dir_failure_timeout: millis(layers.get(LOG_DIR_FAILURE_TIMEOUT_MS)),
            concurrent_moves: layers
                .optional(NUM_REPLICA_ALTER_LOG_DIRS_THREADS)
                .map_or(log_dirs.len(), size)
                .max(1),
            log_dirs,
            metadata_dir,
            recovery_threads_per_dir: size(layers.get(NUM_RECOVERY_THREADS_PER_DATA_DIR)),
            initial_task_delay: millis(layers.get(LOG_INITIAL_TASK_DELAY_MS)),
            retention_check_interval: millis(layers.get(LOG_RETENTION_CHECK_INTERVAL_MS)),
            recovery_point_checkpoint_interval: millis(layers.get(LOG_FLUSH_OFFSET_CHECKPOINT_INTERVAL_MS)),
            log_start_checkpoint_interval: millis(layers.get(LOG_FLUSH_START_OFFSET_CHECKPOINT_INTERVAL_MS)),
            high_watermark_checkpoint_interval: millis(
                layers.get(REPLICA_HIGH_WATERMARK_CHECKPOINT_INTERVAL_MS),
            ),
            producer_id_expiration: millis(layers.get(PRODUCER_ID_EXPIRATION_MS)),
            producer_id_expiration_check_interval: millis(
                layers.get(PRODUCER_ID_EXPIRATION_CHECK_INTERVAL_MS),
            ),
        })
    }

    /// Every directory that needs a `meta.properties`: `log_dirs`, then the metadata directory if it is
    /// apart.
    pub fn all_dirs(&self) -> Vec<PathBuf> {
        let apart = Some(&self.metadata_dir).filter(|dir| !self.log_dirs.contains(dir));
        self.log_dirs.iter().chain(apart).cloned().collect()
    }
}

fn cordoned(layers: &Layers, log_dirs: &[PathBuf]) -> Result<Vec<PathBuf>, ConfigError> {
    let named = layers.get(CORDONED_LOG_DIRS);
    if named == ["*"] {
        return Ok(log_dirs.to_vec());
    }
    let find = |name: &String| {
        log_dirs.iter().find(|dir| absolute(dir) == absolute(&tidy(name))).cloned().ok_or_else(|| {
            let reason = format!("{} is not one of log.dirs; name some of those, or * alone", quote(name));
            layers.error(CORDONED_LOG_DIRS.name, reason)
        })
    };
    named.iter().map(find).collect()
}

/// A directory as clients know it. Links are not followed.
pub fn absolute(dir: &Path) -> PathBuf {
    std::path::absolute(dir).unwrap_or_else(|_| dir.to_owned())
}

/// Drops `.` and extra slashes, so that two spellings of a directory compare equal.
fn tidy(dir: &str) -> PathBuf {
    let path: PathBuf = PathBuf::from(dir).components().filter(|part| *part != Component::CurDir).collect();
    if path.as_os_str().is_empty() { PathBuf::from(".") } else { path }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicDefaults {
    pub partitions: i32,
    pub replication_factor: i16,
    pub auto_create: bool,
    pub delete_enabled: bool,
    /// Of the whole cluster.
    pub max_partitions: usize,
    /// How often leadership returns to the first replicas. `None` is never.
    pub leader_rebalance_interval: Option<Duration>,
}

impl TopicDefaults {
    pub(crate) fn read(layers: &Layers) -> Result<Self, ConfigError> {
        let replication_factor = i16::try_from(layers.get(DEFAULT_REPLICATION_FACTOR))
            .map_err(|_| layers.error(DEFAULT_REPLICATION_FACTOR.name, "expected at most 32767 replicas"))?;
        Ok(Self {
            partitions: layers.get(NUM_PARTITIONS),
            replication_factor,
            auto_create: layers.get(AUTO_CREATE_TOPICS_ENABLE),
            delete_enabled: layers.get(DELETE_TOPIC_ENABLE),
            max_partitions: size(layers.get(KLAMM_MAX_PARTITIONS)),
            leader_rebalance_interval: layers.get(AUTO_LEADER_REBALANCE_ENABLE).then(|| {
                Duration::from_secs(layers.get(LEADER_IMBALANCE_CHECK_INTERVAL_SECONDS).unsigned_abs())
            }),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RequestLimits {
    pub fetch_max_bytes: usize,
    pub fetch_session_slots: usize,
    /// `max.request.partition.size.limit`: the partitions in one DescribeTopicPartitions reply.
    pub partitions_per_response: usize,
}

impl RequestLimits {
    pub(crate) fn read(layers: &Layers) -> Self {
        Self {
            fetch_max_bytes: size(layers.get(FETCH_MAX_BYTES)),
            fetch_session_slots: size(layers.get(MAX_INCREMENTAL_FETCH_SESSION_CACHE_SLOTS)),
            partitions_per_response: size(layers.get(MAX_REQUEST_PARTITION_SIZE_LIMIT)),
        }
    }
}

/// Classic groups, their offsets, and the topic that stores both.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupConfig {
    pub initial_rebalance_delay: Duration,
    pub min_session_timeout: Duration,
    pub max_session_timeout: Duration,
    pub max_size: usize,
    /// In one partition of the offsets topic.
    pub max_groups: usize,
    pub offset_metadata_max_bytes: usize,
    pub offsets_retention: Duration,
    pub offsets_retention_check_interval: Duration,
    pub commit_timeout: Duration,
    pub load_buffer_bytes: usize,
    pub topic_compression: Compression,
}

impl GroupConfig {
    pub(crate) fn read(layers: &Layers) -> Result<Self, ConfigError> {
        let codec = usize::try_from(layers.get(OFFSETS_TOPIC_COMPRESSION_CODEC)).ok();
        let topic_compression = codec.and_then(|id| Compression::ALL.get(id).copied()).ok_or_else(|| {
            let expected = "expected 0 (none), 1 (gzip), 2 (snappy), 3 (lz4) or 4 (zstd)";
            layers.error(OFFSETS_TOPIC_COMPRESSION_CODEC.name, expected)
        })?;
        Ok(Self {
            initial_rebalance_delay: millis(layers.get(GROUP_INITIAL_REBALANCE_DELAY_MS)),
            min_session_timeout: millis(layers.get(GROUP_MIN_SESSION_TIMEOUT_MS)),
            max_session_timeout: millis(layers.get(GROUP_MAX_SESSION_TIMEOUT_MS)),
            max_size: size(layers.get(GROUP_MAX_SIZE)),
            max_groups: size(layers.get(KLAMM_MAX_GROUPS)),
            offset_metadata_max_bytes: size(layers.get(OFFSET_METADATA_MAX_BYTES)),
            offsets_retention: millis(layers.get(OFFSETS_RETENTION_MINUTES)) * 60_000,
            offsets_retention_check_interval: millis(layers.get(OFFSETS_RETENTION_CHECK_INTERVAL_MS)),
            commit_timeout: millis(layers.get(OFFSETS_COMMIT_TIMEOUT_MS)),
            load_buffer_bytes: size(layers.get(OFFSETS_LOAD_BUFFER_SIZE)),
            topic_compression,
        })
    }
}
