//! The seam: the only way to tasks, time, randomness, TCP and files.
//!
//! The public modules are the same in both builds. Beneath them `real/` is tokio and the operating
//! system, and `sim/` (under `--cfg madsim`) is a deterministic model of both. Every future here
//! is `Send`.

#![allow(clippy::disallowed_methods, clippy::disallowed_types, clippy::disallowed_macros)]

pub mod fs;
pub mod net;
pub mod process;
pub mod random;
pub mod sync;
pub mod task;
mod threads;
pub mod time;

#[cfg(not(madsim))]
mod real;
#[cfg(madsim)]
pub mod sim;

#[cfg(not(madsim))]
use real as host;
#[cfg(madsim)]
use sim as host;

#[doc(hidden)]
pub use tokio::select as __select;

/// Runs `future` to its end on the calling thread, which serves the tasks it spawns meanwhile.
///
/// # Panics
/// If the operating system cannot provide an event queue.
pub fn block_on<F: Future>(future: F) -> F::Output {
    host::task::block_on(future)
}

/// Tokio's `select!`, always biased: branches are polled from the top, never in a random order.
#[macro_export]
macro_rules! select {
    (biased; $($branches:tt)*) => { $crate::__select! { biased; $($branches)* } };
    ($($branches:tt)*) => { $crate::__select! { biased; $($branches)* } };
}
