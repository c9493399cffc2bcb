//! The latest value of something, read without a lock.
//!
//! Tokio's `watch` spreads its waiters over lists chosen at random, so it cannot be simulated.

use std::sync::Arc;

use arc_swap::ArcSwap;
use tokio::sync::Notify;

/// Clones share one value. A slow reader skips values; it never sees them out of order.
#[derive(Debug, Default)]
pub struct Watch<T>(Arc<Shared<T>>);

#[derive(Debug, Default)]
struct Shared<T> {
    value: ArcSwap<T>,
    changed: Notify,
}

impl<T> Watch<T> {
    pub fn new(value: T) -> Self {
        Self(Arc::new(Shared { value: ArcSwap::from_pointee(value), changed: Notify::new() }))
    }

    pub fn get(&self) -> Arc<T> {
        self.0.value.load_full()
    }

    pub fn set(&self, value: impl Into<Arc<T>>) {
        self.0.value.store(value.into());
        self.0.changed.notify_waiters();
    }

    /// The current value if it is `wanted`, or else the first later one seen that is.
    pub async fn wait_for(&self, mut wanted: impl FnMut(&T) -> bool) -> Arc<T> {
        self.wait(|value| wanted(value)).await
    }

    /// The current value, as soon as it is not the very one that was `seen`.
    pub async fn changed_since(&self, seen: &Arc<T>) -> Arc<T> {
        self.wait(|value| !Arc::ptr_eq(value, seen)).await
    }

    async fn wait(&self, mut wanted: impl FnMut(&Arc<T>) -> bool) -> Arc<T> {
        loop {
            // Made before the read, so that a change between the two is not missed.
            let changed = self.0.changed.notified();
            let value = self.get();
            if wanted(&value) {
                return value;
            }
            drop(value);
            changed.await;
        }
    }
}

impl<T> Clone for Watch<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}
