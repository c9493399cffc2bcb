//! Locks, channels and signals. All of them wake their waiters in a deterministic order.

mod latch;
mod mutex;
pub mod queue;
mod watch;

pub use latch::Latch;
pub use mutex::{AsyncMutex, AsyncMutexGuard, Mutex, MutexGuard};
pub use tokio::sync::futures::{Notified, OwnedNotified};
/// Use [`queue`], which strands no value.
pub use tokio::sync::mpsc;
pub use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, SemaphorePermit, oneshot};
pub use watch::Watch;
