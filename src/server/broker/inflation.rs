//! Where batches are validated. One that inflates to much takes its turn among the likes of it, so it holds up no other
//! job of the pool, and only a few such are in memory at once.

use std::sync::Arc;

use bytes::Bytes;
use klamm_protocol::batch::{self, Invalid, Rules, ValidBatch};
use klamm_runtime::sync::Semaphore;
use klamm_runtime::task::Pool;

/// Each may hold 22 times the size of its batch.
const AT_ONCE: usize = 2;

pub(crate) struct Inflation {
    pool: Pool,
    turns: Arc<Semaphore>,
}

impl Inflation {
    pub(super) fn new(pool: Pool) -> Self {
        Self { pool, turns: Arc::new(Semaphore::new(AT_ONCE)) }
    }

    pub async fn validate(&self, records: Bytes, rules: Rules, now_ms: i64) -> Result<ValidBatch, Invalid> {
        if !batch::is_heavy(&records, &rules) {
            return batch::validate(records, &rules, now_ms);
        }
        let first = records.clone();
        if let Some(outcome) = self.pool.run(move || batch::validate_if_modest(first, &rules, now_ms)).await {
            return outcome;
        }
        let turn = Arc::clone(&self.turns).acquire_owned().await;
        // The job outlives a request whose connection ends, so it is the job that has the turn.
        self.pool.run(move || (batch::validate(records, &rules, now_ms), turn)).await.0
    }
}
