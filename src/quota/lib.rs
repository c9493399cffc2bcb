//! Quotas (KIP-13, KIP-55, KIP-124, KIP-599, KIP-612): which one applies to a client, what the client has used,
//! and how long it must wait.
//!
//! There is no I/O here and no lock. Usage is kept apart from limits, so a changed quota applies at once to what
//! has been used already.

mod bucket;
mod describe;
mod ledger;
mod rate;
mod table;
#[cfg(test)]
mod tests;
mod throttle;
mod usage;

use std::time::Duration;

pub use describe::describe;
pub use ledger::{Ledger, Meter};
pub use rate::Rate;
pub use table::{Client, Kind, Quota, Table};
pub use throttle::Throttle;
pub use usage::Usage;

/// The most that a reply can announce.
const MAX_THROTTLE: Duration = Duration::from_millis(i32::MAX as u64);

/// A quota as the metadata holds it: its entity's types and names, its key and its value.
pub type Stored<'a> = (&'a Vec<(String, Option<String>)>, &'a str, f64);

/// The past over which usage is measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub samples: u32,
    pub sample_length: Duration,
}

impl Window {
    fn span(self) -> Duration {
        self.sample_length.saturating_mul(self.samples)
    }
}

/// How long it takes to earn `amount`.
fn time_for(amount: f64, per_second: f64) -> Duration {
    if amount <= 0.0 {
        return Duration::ZERO;
    }
    Duration::try_from_secs_f64(amount / per_second).map_or(MAX_THROTTLE, |time| time.min(MAX_THROTTLE))
}
