//! A rate for copying replicas (KIP-73). Unlike a client's quota it allows next to no burst, so that a short move
//! keeps to its rate too.

use std::time::Duration;

use klamm_clock::Instant;

use crate::bucket::Bucket;
use crate::{Window, time_for};

/// What may be saved up, which makes up for late timers and for the time that a fetch takes.
const SLACK: Window = Window { samples: 1, sample_length: Duration::from_millis(100) };

/// Bytes are paid for after they have gone, so a batch of any size gets through.
#[derive(Debug, Default)]
pub struct Throttle(Bucket);

impl Throttle {
    /// How long until more may be copied.
    pub fn pause(&self, per_second: u64, now: Instant) -> Duration {
        let rate = rate(per_second);
        time_for(-self.0.tokens(rate, SLACK, now), rate)
    }

    pub fn spend(&mut self, bytes: usize, per_second: u64, now: Instant) {
        self.0.draw(bytes as f64, rate(per_second), now);
    }

    /// How much to copy at a time.
    pub fn portion(per_second: u64) -> usize {
        (rate(per_second) * SLACK.span().as_secs_f64()).ceil() as usize
    }
}

/// At a rate of zero a debt would be neither owed nor ever paid.
fn rate(per_second: u64) -> f64 {
    per_second.max(1) as f64
}
