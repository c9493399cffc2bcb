//! A monotonic clock for each process, and a wall clock for each host.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Poll, Waker};
use std::time::Duration;

use klamm_clock::Instant;

use super::elapsed;
use super::world::World;

/// The first second of 2026.
const FIRST_WALL_MS: i64 = 1_767_225_600_000;

pub(super) struct WallClock {
    set_at: Duration,
    set_to_ms: i64,
    drift_ppm: i64,
}

impl Default for WallClock {
    fn default() -> Self {
        Self { set_at: Duration::ZERO, set_to_ms: FIRST_WALL_MS, drift_ppm: 0 }
    }
}

impl WallClock {
    pub fn read(&self) -> i64 {
        let passed_ms = (elapsed() - self.set_at).as_millis() as i64;
        self.set_to_ms + passed_ms + passed_ms * self.drift_ppm / 1_000_000
    }

    pub fn adjust(&mut self, jump_ms: i64, drift_ppm: i64) {
        *self = Self { set_at: elapsed(), set_to_ms: self.read() + jump_ms, drift_ppm };
    }
}

pub(crate) fn instant() -> Instant {
    World::with(|world| Instant::after_origin(elapsed() - world.process(madsim::plugin::node()).started))
}

pub(crate) fn wall_ms() -> i64 {
    World::with(|world| {
        let (_, host) = world.caller();
        world.machine(host).clock.read()
    })
}

pub(crate) async fn sleep_until(deadline: Instant) {
    pause(deadline - instant()).await;
}

/// Timers have a resolution of a millisecond. A pause of zero lets other tasks run, and no more.
pub(super) async fn pause(span: Duration) {
    if span.is_zero() {
        return madsim::task::yield_now().await;
    }
    let mut sleep = madsim::time::sleep(span);
    // Madsim adds a timer at every poll, and never cancels one.
    let mut registered: Option<Waker> = None;
    poll_fn(|context| {
        if !sleep.is_elapsed() && registered.as_ref().is_some_and(|waker| waker.will_wake(context.waker())) {
            return Poll::Pending;
        }
        registered = Some(context.waker().clone());
        Pin::new(&mut sleep).poll(context)
    })
    .await;
}
