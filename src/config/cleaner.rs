//! The settings of compaction: a broker's means for it, and what a topic asks of it.

use std::time::Duration;

use klamm_clock::millis;

use crate::error::ConfigError;
use crate::layers::Layers;
use crate::table::broker::*;

/// Each thread is a real one, and far fewer saturate any disk.
const MAX_THREADS: usize = 256;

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
        if threads > MAX_THREADS {
            return Err(layers.error(LOG_CLEANER_THREADS.name, format!("expected at most {MAX_THREADS}")));
        }
        let max_bytes_per_second = layers.get(LOG_CLEANER_IO_MAX_BYTES_PER_SECOND);
        let map_bytes = u64::try_from(layers.get(LOG_CLEANER_DEDUPE_BUFFER_SIZE)).unwrap_or(0);
        let buffer_bytes = usize::try_from(layers.get(LOG_CLEANER_IO_BUFFER_SIZE)).unwrap_or(0);
        Ok(Self {
            threads: if layers.get(LOG_CLEANER_ENABLE) { threads } else { 0 },
            backoff: millis(layers.get(LOG_CLEANER_BACKOFF_MS)),
            map_bytes: map_bytes / threads.max(1) as u64,
            load_factor: layers.get(LOG_CLEANER_IO_BUFFER_LOAD_FACTOR).clamp(0.0, 1.0),
            buffer_bytes: buffer_bytes / threads.max(1) / 2,
            // Kafka accepts a rate that is not positive, and it does not stop its cleaner.
            max_bytes_per_second: if max_bytes_per_second > 0.0 { max_bytes_per_second } else { f64::MAX },
        })
    }
}
