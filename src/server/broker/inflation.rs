//! Where batches are validated. One that inflates to much goes to threads of its own. So it holds up no other job, and
//! only those threads' heaps grow by what it takes.

use std::io;

use bytes::Bytes;
use klamm_protocol::batch::{self, Invalid, Rules, ValidBatch};
use klamm_runtime::task::Pool;

/// Each may hold 22 times the size of its batch.
const THREADS: usize = 2;

pub(crate) struct Inflation {
    for_modest: Pool,
    for_others: Pool,
}

impl Inflation {
    pub fn start(io: Pool) -> io::Result<Self> {
        Ok(Self { for_modest: io, for_others: Pool::start("inflate", THREADS)? })
    }

    pub async fn validate(&self, records: Bytes, rules: Rules, now_ms: i64) -> Result<ValidBatch, Invalid> {
        if !batch::is_heavy(&records, &rules) {
            return batch::validate(records, &rules, now_ms);
        }
        let first = records.clone();
        match self.for_modest.run(move || batch::validate_if_modest(first, &rules, now_ms)).await {
            Some(outcome) => outcome,
            None => self.for_others.run(move || batch::validate(records, &rules, now_ms)).await,
        }
    }
}
