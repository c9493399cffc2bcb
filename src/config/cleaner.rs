//! The settings of compaction: a broker's means for it, and what a topic asks of it.

use std::time::Duration;

use klamm_clock::millis;

use crate::error::ConfigError;
use crate::layers::Layers;
use crate::table::broker::*;

/// A thread that has less for its keys takes many rounds over a log of any size, and reads it in each.
const SMALL_MAP_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct CleanerConfig {
    /// Zero if nothing is to be compacted.
    pub threads: usize,
    pub backoff: Duration,
    /// One thread's share of the memory for keys.
    pub map_bytes: u64,
    /// How full that memory may get, from 0 to 1.
    pub load_factor: f64,
    /// One thread's buffer for reading, and its buffer for writing.
    pub buffer_bytes: usize,
    /// Read and written, by all threads together.
    pub max_bytes_per_second: f64,
}

/// For a topic whose `cleanup.policy` includes `compact`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CompactionConfig {
    pub min_dirty_ratio: f64,
    pub min_lag_ms: i64,
    pub max_lag_ms: i64,
    pub delete_retention_ms: i64,
}

impl CleanerConfig {
    pub(crate) fn read(layers: &Layers) -> Result<Self, ConfigError> {
        let threads = usize::try_from(layers.get(LOG_CLEANER_THREADS)).unwrap_or(0);
        let load_factor = layers.get(LOG_CLEANER_IO_BUFFER_LOAD_FACTOR);
        if load_factor <= 0.0 {
            let reason = "no key would fit; expected a number above 0, such as 0.9";
            return Err(layers.error(LOG_CLEANER_IO_BUFFER_LOAD_FACTOR.name, reason));
        }
        let max_bytes_per_second = layers.get(LOG_CLEANER_IO_MAX_BYTES_PER_SECOND);
        let map_bytes = u64::try_from(layers.get(LOG_CLEANER_DEDUPE_BUFFER_SIZE)).unwrap_or(0);
        let buffer_bytes = usize::try_from(layers.get(LOG_CLEANER_IO_BUFFER_SIZE)).unwrap_or(0);
        Ok(Self {
            threads: if layers.get(LOG_CLEANER_ENABLE) { threads } else { 0 },
            backoff: millis(layers.get(LOG_CLEANER_BACKOFF_MS)),
            map_bytes: map_bytes / threads.max(1) as u64,
            load_factor: load_factor.min(1.0),
            buffer_bytes: buffer_bytes / threads.max(1) / 2,
            // Kafka accepts a rate that is not positive, and it does not stop its cleaner.
            max_bytes_per_second: if max_bytes_per_second > 0.0 { max_bytes_per_second } else { f64::MAX },
        })
    }

    pub(crate) fn warning(&self, layers: &Layers) -> Option<String> {
        let usable = self.map_bytes as f64 * self.load_factor;
        if self.threads == 0 {
            None
        } else if self.map_bytes < SMALL_MAP_BYTES || usable < (SMALL_MAP_BYTES / 2) as f64 {
            let reason = format!(
                "with log.cleaner.threads and log.cleaner.io.buffer.load.factor, this leaves each thread \
                 {usable:.0} bytes for keys, so it will read a log many times over; give each 1 MiB or more"
            );
            Some(layers.problem(LOG_CLEANER_DEDUPE_BUFFER_SIZE.name, reason))
        } else {
            let reason = "this is a fraction, and anything over 0.95 counts as 0.95";
            (layers.get(LOG_CLEANER_IO_BUFFER_LOAD_FACTOR) > 1.0)
                .then(|| layers.problem(LOG_CLEANER_IO_BUFFER_LOAD_FACTOR.name, reason))
        }
    }
}
