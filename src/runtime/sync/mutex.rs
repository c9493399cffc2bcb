//! The two locks: one for short critical sections, one that may be held across an await.

pub use std::sync::MutexGuard;
use std::sync::PoisonError;

pub use tokio::sync::MutexGuard as AsyncMutexGuard;

/// A plain lock, never held across an await. It is not poisoned, as a panic stops the process.
#[derive(Debug, Default)]
pub struct Mutex<T>(std::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub const fn new(value: T) -> Self {
        Self(std::sync::Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn into_inner(self) -> T {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A fair lock that may be held across an await.
#[derive(Debug, Default)]
pub struct AsyncMutex<T>(tokio::sync::Mutex<T>);

impl<T> AsyncMutex<T> {
    pub fn new(value: T) -> Self {
        Self(tokio::sync::Mutex::new(value))
    }

    /// Under simulation other tasks may run first even if the lock is free, as other threads would.
    pub async fn lock(&self) -> AsyncMutexGuard<'_, T> {
        #[cfg(madsim)]
        crate::sim::task::maybe_preempt().await;
        self.0.lock().await
    }

    pub fn try_lock(&self) -> Option<AsyncMutexGuard<'_, T>> {
        self.0.try_lock().ok()
    }

    pub fn into_inner(self) -> T {
        self.0.into_inner()
    }
}
