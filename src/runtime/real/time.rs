//! The operating system's clocks.

use std::sync::LazyLock;
use std::time::{SystemTime, UNIX_EPOCH};

use klamm_clock::Instant;

static ORIGIN: LazyLock<std::time::Instant> = LazyLock::new(std::time::Instant::now);

pub(crate) fn instant() -> Instant {
    Instant::after_origin(ORIGIN.elapsed())
}

pub(crate) fn wall_ms() -> i64 {
    epoch_ms(SystemTime::now())
}

pub(super) fn epoch_ms(time: SystemTime) -> i64 {
    let since_epoch = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    i64::try_from(since_epoch.as_millis()).unwrap_or(i64::MAX)
}

pub(crate) async fn sleep_until(deadline: Instant) {
    if deadline <= instant() {
        // A timer would round up to the next millisecond. The budget keeps a loop of these fair.
        tokio::task::coop::consume_budget().await;
    } else {
        tokio::time::sleep_until((*ORIGIN + deadline.since_origin()).into()).await;
    }
}
