//! How slow and how awkward the simulated hardware is.

use std::time::Duration;

use super::Rng;

/// The default is hardware that is instant and never does anything unusual.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Conditions {
    /// One way, for each write to a socket. Order within a connection is kept.
    pub network: Delay,
    /// Before and after each job on a pool, which is where files are opened and synced.
    pub disk: Delay,
    /// The bytes that one direction of a connection holds before its writer must wait.
    pub socket_buffer: usize,
    /// The odds that a socket's read or write moves fewer bytes than it could. 0 is never.
    pub short_io_one_in: u32,
    /// The odds that a file's data is not in the page cache. 0 is never.
    pub cold_read_one_in: u32,
    /// What a process is told that it may have open. A small one makes a cache of descriptors evict.
    pub open_file_limit: u64,
    /// A power loss spares none of the bytes that were not synced. Otherwise chance decides.
    pub loses_all_unsynced: bool,
}

impl Default for Conditions {
    fn default() -> Self {
        Self {
            network: Delay::default(),
            disk: Delay::default(),
            socket_buffer: 256 << 10,
            short_io_one_in: 0,
            cold_read_one_in: 0,
            loses_all_unsynced: false,
            open_file_limit: 256,
        }
    }
}

/// A delay with a long tail.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Delay {
    pub usual_max_ms: u64,
    pub rare_max_ms: u64,
    /// 0 is never.
    pub rare_one_in: u32,
}

impl Delay {
    pub(super) fn draw(self, rng: &mut Rng) -> Duration {
        let most = if rng.one_in(self.rare_one_in) { self.rare_max_ms } else { self.usual_max_ms };
        rng.millis(0..=most)
    }
}
