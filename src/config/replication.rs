//! The settings with which a broker copies partitions, and judges those who copy from it.

use std::collections::BTreeSet;
use std::time::Duration;

use klamm_clock::millis;
use klamm_protocol::NodeId;

use crate::error::ConfigError;
use crate::layers::Layers;
use crate::table::broker::*;

const RACK_AWARE_SELECTOR: &str = "org.apache.kafka.common.replica.RackAwareReplicaSelector";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReplicationConfig {
    /// For each leader.
    pub fetchers: usize,
    pub max_lag: Duration,
    pub fetch_wait: Duration,
    pub fetch_backoff: Duration,
    pub socket_timeout: Duration,
    pub fetch_min_bytes: i32,
    pub partition_max_bytes: i32,
    pub response_max_bytes: i32,
    /// Whether consumers are sent to a replica in their own rack.
    pub rack_aware_reads: bool,
    pub rates: ThrottleRates,
}

/// In bytes a second, for the whole broker (KIP-73, KIP-113). `None` is no limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThrottleRates {
    pub leader: Option<u64>,
    pub follower: Option<u64>,
    pub between_dirs: Option<u64>,
}

/// The replicas of a topic to which one of those rates applies.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ThrottledReplicas {
    All,
    /// By partition and broker.
    Listed(BTreeSet<(i32, NodeId)>),
}

impl ThrottledReplicas {
    pub(crate) fn read(items: &[String]) -> Self {
        let pair = |item: &String| {
            let (partition, broker) = item.split_once(':')?;
            Some((partition.parse().ok()?, NodeId(broker.parse().ok()?)))
        };
        if items.concat() == "*" { Self::All } else { Self::Listed(items.iter().filter_map(pair).collect()) }
    }

    pub fn contains(&self, partition: i32, broker: NodeId) -> bool {
        match self {
            Self::All => true,
            Self::Listed(pairs) => pairs.contains(&(partition, broker)),
        }
    }
}

impl ReplicationConfig {
    pub(crate) fn read(layers: &Layers) -> Result<Self, ConfigError> {
        let rack_aware_reads = match layers.optional(REPLICA_SELECTOR_CLASS).as_deref() {
            None | Some("") => false,
            Some(RACK_AWARE_SELECTOR) => true,
            Some(_) => {
                let reason =
                    format!("Klamm cannot load Java classes; remove it, or name {RACK_AWARE_SELECTOR}");
                return Err(layers.error(REPLICA_SELECTOR_CLASS.name, reason));
            }
        };
        let rate = |key| layers.optional(key).filter(|&rate| rate < i64::MAX).map(i64::unsigned_abs);
        Ok(Self {
            rates: ThrottleRates {
                leader: rate(LEADER_REPLICATION_THROTTLED_RATE),
                follower: rate(FOLLOWER_REPLICATION_THROTTLED_RATE),
                between_dirs: rate(REPLICA_ALTER_LOG_DIRS_IO_MAX_BYTES_PER_SECOND),
            },
            fetchers: usize::try_from(layers.get(NUM_REPLICA_FETCHERS)).unwrap_or(1),
            max_lag: millis(layers.get(REPLICA_LAG_TIME_MAX_MS)),
            fetch_wait: millis(layers.get(REPLICA_FETCH_WAIT_MAX_MS)),
            fetch_backoff: millis(layers.get(REPLICA_FETCH_BACKOFF_MS)),
            socket_timeout: millis(layers.get(REPLICA_SOCKET_TIMEOUT_MS)),
            fetch_min_bytes: layers.get(REPLICA_FETCH_MIN_BYTES),
            partition_max_bytes: layers.get(REPLICA_FETCH_MAX_BYTES),
            response_max_bytes: layers.get(REPLICA_FETCH_RESPONSE_MAX_BYTES),
            rack_aware_reads,
        })
    }
}
