//! The settings of the transaction coordinator, and of leaders that ask it about a write.

use std::time::Duration;

use klamm_clock::millis;

use crate::layers::Layers;
use crate::table::broker::*;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TransactionConfig {
    pub max_timeout: Duration,
    /// In one partition of the transactions topic.
    pub max_ids: usize,
    pub id_expiration: Duration,
    pub expiry_check_interval: Duration,
    pub load_buffer_bytes: usize,
    /// Whether a leader asks if a partition was added before it takes a transaction's first batch.
    pub verifies_partitions: bool,
    /// A leader that is told that the last transaction is still ending asks again this often, and for this long.
    pub add_backoff: Duration,
    pub add_patience: Duration,
}

impl TransactionConfig {
    pub(crate) fn read(layers: &Layers) -> Self {
        Self {
            max_timeout: millis(layers.get(TRANSACTION_MAX_TIMEOUT_MS)),
            max_ids: layers.get(KLAMM_MAX_TRANSACTIONAL_IDS).unsigned_abs() as usize,
            id_expiration: millis(layers.get(TRANSACTIONAL_ID_EXPIRATION_MS)),
            expiry_check_interval: millis(layers.get(TRANSACTION_REMOVE_EXPIRED_INTERVAL_MS)),
            load_buffer_bytes: layers.get(TRANSACTION_STATE_LOG_LOAD_BUFFER_SIZE).unsigned_abs() as usize,
            verifies_partitions: layers.get(TRANSACTION_PARTITION_VERIFICATION_ENABLE),
            add_backoff: millis(layers.get(ADD_PARTITIONS_TO_TXN_RETRY_BACKOFF_MS)),
            add_patience: millis(layers.get(ADD_PARTITIONS_TO_TXN_RETRY_BACKOFF_MAX_MS)),
        }
    }
}
