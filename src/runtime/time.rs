//! This node's clocks, and waiting on them. Any deadline is fine, [`Instant::NEVER`] included.

use std::time::Duration;
use std::{fmt, io};

pub use klamm_clock::{Cooldown, Instant, Now};

use crate::host;

/// Both clocks.
pub fn now() -> Now {
    Now { instant: instant(), wall_ms: wall_ms() }
}

/// The monotonic clock.
pub fn instant() -> Instant {
    host::time::instant()
}

/// Milliseconds since the Unix epoch. It can jump in either direction.
pub fn wall_ms() -> i64 {
    host::time::wall_ms()
}

/// Waits for `span`, counted from this call.
pub fn sleep(span: Duration) -> impl Future<Output = ()> + Send + 'static {
    sleep_until(instant() + span)
}

/// Waits until [`instant`] has reached `deadline`.
pub async fn sleep_until(deadline: Instant) {
    /// Timers cannot count for ever, and no process waits this long.
    const HORIZON: Duration = Duration::from_secs(20 * 365 * 24 * 3600);

    if deadline.since_origin() > HORIZON {
        std::future::pending().await
    } else {
        host::time::sleep_until(deadline).await;
    }
}

/// Drops `future` unless it finishes within `span` of this call.
pub fn timeout<F: Future>(span: Duration, future: F) -> impl Future<Output = Result<F::Output, Elapsed>> {
    timeout_at(instant() + span, future)
}

/// Drops `future` unless it finishes by `deadline`. It is polled at least once.
pub async fn timeout_at<F: Future>(deadline: Instant, future: F) -> Result<F::Output, Elapsed> {
    crate::select! {
        output = future => Ok(output),
        () = sleep_until(deadline) => Err(Elapsed),
    }
}

/// A deadline passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Elapsed;

impl fmt::Display for Elapsed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("timed out")
    }
}

impl std::error::Error for Elapsed {}

impl From<Elapsed> for io::Error {
    fn from(_: Elapsed) -> Self {
        io::ErrorKind::TimedOut.into()
    }
}
