//! A write in place that meets a stalled disk: none of its thread's tasks runs until the disk takes it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Waker};

use klamm_hooks::observe;

use super::elapsed;
use super::task::Place;
use super::time::pause;
use super::world::World;
use crate::sync::Mutex;

/// What the checkers are shown when the executor of this name stands still in a write.
#[derive(Clone, Debug)]
pub struct ThreadBlocked(pub Arc<str>);

/// What an executor's tasks pass before each poll.
#[derive(Default)]
pub(super) struct Gate {
    thread: Arc<str>,
    is_shut: AtomicBool,
    waiting: Mutex<Vec<Waker>>,
}

impl Gate {
    pub fn of(thread: &str) -> Arc<Self> {
        Arc::new(Self { thread: thread.into(), ..Self::default() })
    }

    /// Whether the task has to wait. If so, it is woken when the thread goes on.
    pub fn holds(&self, context: &Context<'_>) -> bool {
        let is_shut = self.is_shut.load(Ordering::Relaxed);
        if is_shut {
            self.waiting.lock().push(context.waker().clone());
        }
        is_shut
    }

    fn open(&self) {
        self.is_shut.store(false, Ordering::Relaxed);
        std::mem::take(&mut *self.waiting.lock()).into_iter().for_each(Waker::wake);
    }
}

/// Takes the time for which the write that follows would keep its thread in the kernel.
pub(crate) async fn before_write_in_place() {
    let span = World::with(|world| {
        let (_, host) = world.caller();
        world.machine(host).writes_stalled_until.saturating_sub(elapsed())
    });
    // A pool has stalls of its own.
    let Some(gate) = (!span.is_zero()).then(|| Place::current().gate().cloned()).flatten() else { return };
    observe!(ThreadBlocked(Arc::clone(&gate.thread)));
    gate.is_shut.store(true, Ordering::Relaxed);
    // On no executor, so that it is not held itself.
    madsim::task::spawn(async move {
        pause(span).await;
        gate.open();
    });
    pause(span).await;
}
