//! Points in time as plain values, so that rules can take `now` as an argument.
//!
//! Nothing here reads a clock: only `klamm-runtime` does.

use std::ops::{Add, AddAssign, Sub};
use std::time::Duration;

/// A point on one node's monotonic clock. Arithmetic saturates, so a huge timeout means "never".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Instant(Duration);

impl Instant {
    /// Where the clock starts.
    pub const ORIGIN: Self = Self(Duration::ZERO);
    /// Later than any reading of the clock.
    pub const NEVER: Self = Self(Duration::MAX);

    pub const fn after_origin(elapsed: Duration) -> Self {
        Self(elapsed)
    }

    pub const fn since_origin(self) -> Duration {
        self.0
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(span))
    }
}

impl AddAssign<Duration> for Instant {
    fn add_assign(&mut self, span: Duration) {
        *self = *self + span;
    }
}

impl Sub for Instant {
    type Output = Duration;

    /// Zero when `earlier` is in fact later.
    fn sub(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}

/// Lets something happen at most once in a while, such as a warning whose cause goes on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cooldown {
    until: Instant,
}

impl Cooldown {
    /// Says whether it may happen now. If so, it may not again for `interval`.
    pub fn allows(&mut self, now: Instant, interval: Duration) -> bool {
        let is_over = now >= self.until;
        if is_over {
            self.until = now + interval;
        }
        is_over
    }
}

/// Both clocks at one moment. Timeouts use `instant`; what is stored uses `wall_ms`, which can jump.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Now {
    pub instant: Instant,
    /// Milliseconds since the Unix epoch.
    pub wall_ms: i64,
}

impl Add<Duration> for Now {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        let span_ms = i64::try_from(span.as_millis()).unwrap_or(i64::MAX);
        Self { instant: self.instant + span, wall_ms: self.wall_ms.saturating_add(span_ms) }
    }
}

/// A timeout as Kafka writes it, where a negative number means no wait.
pub fn millis(count: impl Into<i64>) -> Duration {
    Duration::from_millis(count.into().max(0).unsigned_abs())
}
