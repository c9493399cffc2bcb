//! The settings with which a broker copies partitions, and judges those who copy from it.

use std::time::Duration;

use klamm_clock::millis;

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
        Ok(Self {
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
