//! A monotonic clock for each process, and a wall clock for each host.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use klamm_clock::Instant;

use super::world::World;
use super::{elapsed, with_clock};
use crate::sync::Mutex;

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
    let sleeper = Sleeper(Arc::new(Alarm(Mutex::new(Some(Waker::noop().clone())))));
    wake_after(span, &Arc::clone(&sleeper.0).into());
    poll_fn(|context| match &mut *sleeper.0.0.lock() {
        Some(waker) => {
            waker.clone_from(context.waker());
            Poll::Pending
        }
        None => Poll::Ready(()),
    })
    .await;
}

/// Wakes `waker` after `span`, or after a millisecond if that is longer. Madsim cannot take a timer back.
pub(super) fn wake_after(span: Duration, waker: &Waker) {
    let set = pin!(with_clock(|clock| clock.sleep(span))).poll(&mut Context::from_waker(waker));
    assert!(set.is_pending(), "no timer is due at once");
}

/// Holds a waker until it has rung.
struct Alarm(Mutex<Option<Waker>>);

/// Silences its alarm when it is dropped. Most timeouts are, and each would otherwise cost its task a poll.
struct Sleeper(Arc<Alarm>);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        let waker = self.0.lock().take();
        waker.into_iter().for_each(Waker::wake);
    }
}

impl Drop for Sleeper {
    fn drop(&mut self) {
        self.0.0.lock().take();
    }
}
