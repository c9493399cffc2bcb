//! A token bucket (KIP-599), for work that comes in lumps. It holds a whole window's worth, and may be overdrawn.

use klamm_clock::Instant;

use crate::{Meter, Window, time_for};

#[derive(Debug, Default)]
pub(crate) struct Bucket {
    /// What it lacked at `drawn_at`.
    missing: f64,
    drawn_at: Instant,
    full_at: Instant,
}

impl Bucket {
    /// Negative if it is overdrawn.
    pub fn tokens(&self, per_second: f64, window: Window, now: Instant) -> f64 {
        per_second * window.span().as_secs_f64() - self.missing(per_second, now)
    }

    pub fn draw(&mut self, amount: f64, per_second: f64, now: Instant) {
        let missing = self.missing(per_second, now) + amount;
        *self = Self { missing, drawn_at: now, full_at: now + time_for(missing, per_second) };
    }

    fn missing(&self, per_second: f64, now: Instant) -> f64 {
        (self.missing - per_second * (now - self.drawn_at).as_secs_f64()).max(0.0)
    }
}

impl Meter for Bucket {
    fn is_as_new(&self, now: Instant) -> bool {
        self.full_at <= now
    }
}
