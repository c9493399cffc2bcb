//! Pauses between attempts. They start short, because most failures here are metadata that is a moment late.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(2);

#[derive(Clone, Copy, Default)]
pub(crate) struct Backoff {
    failures: u32,
}

impl Backoff {
    /// The pause after one more failure: twice the last, up to `longest`.
    pub fn next(&mut self, longest: Duration) -> Duration {
        let pause = FIRST.saturating_mul(2_u32.saturating_pow(self.failures));
        self.failures = self.failures.saturating_add(1);
        pause.min(longest).max(FIRST)
    }

    /// True once in a run of failures: when it has lasted too long to be a passing one.
    pub fn has_just_persisted(self) -> bool {
        const PERSISTENT: u32 = 10;
        self.failures == PERSISTENT
    }
}
