//! The production side of the seam: tokio and the operating system.

pub(crate) mod fs;
pub(crate) mod net;
pub(crate) mod pool;
pub(crate) mod process;
pub(crate) mod task;
pub(crate) mod time;

pub(crate) fn random() -> u64 {
    rand::random()
}
