//! The limit on the cleaners' reading and writing, and the signal that stops them.

use std::time::Duration;

use klamm_hooks::probe;
use klamm_runtime::select;
use klamm_runtime::sync::{Latch, Mutex};
use klamm_runtime::time::{self, Instant};

/// How far the cleaners may run ahead of their rate. It saves a sleep for each small batch.
const BURST: Duration = Duration::from_millis(100);
/// No single charge waits longer, which also keeps the arithmetic in range.
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 60 * 60);

/// One for all of a broker's cleaners.
pub struct Pace {
    bytes_per_second: f64,
    /// When all the bytes so far will have been paid for.
    paid_at: Mutex<Instant>,
    stop: Latch,
}

impl Pace {
    /// Once `stop` is set, every round gives up at its next batch.
    pub fn new(bytes_per_second: f64, stop: Latch) -> Self {
        Self { bytes_per_second, paid_at: Mutex::default(), stop }
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.stop.is_set()
    }

    pub(super) async fn spend(&self, bytes: usize) {
        let now = time::instant();
        let paid_at = self.charge(bytes, now);
        if paid_at > now + BURST {
            probe!("cleaner.throttled");
            select! {
                () = self.stop.wait() => {}
                () = time::sleep_until(paid_at) => {}
            }
        }
    }

    fn charge(&self, bytes: usize, now: Instant) -> Instant {
        let cost = Duration::try_from_secs_f64(bytes as f64 / self.bytes_per_second);
        let mut paid_at = self.paid_at.lock();
        *paid_at = (*paid_at).max(now) + cost.unwrap_or(LONGEST_WAIT).min(LONGEST_WAIT);
        *paid_at
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_are_paid_for_in_turn_and_idle_time_buys_none() {
        let (pace, at) = (Pace::new(1000.0, Latch::new()), |ms| Instant::ORIGIN + Duration::from_millis(ms));
        let paid = [(500, 0), (250, 100), (1000, 9000)].map(|(bytes, ms)| pace.charge(bytes, at(ms)));
        assert_eq!(paid, [at(500), at(750), at(10_000)]);
    }
}
