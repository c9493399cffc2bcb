//! The process and the machine it runs on.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use crate::host;

/// What a process takes of its machine.
#[derive(Clone, Debug, Default)]
pub struct Footprint {
    pub cpu: Duration,
    pub resident_bytes: u64,
    pub open_files: u64,
    pub max_open_files: u64,
    /// The name of each thread that is running, and the processor time that it has used.
    pub threads: Vec<(String, Duration)>,
}

/// `None` where the system does not tell. It blocks for a moment.
pub fn footprint() -> Option<Footprint> {
    host::process::footprint()
}

/// Takes over SIGTERM and SIGINT at once. The future ends when one of them arrives.
pub fn termination() -> io::Result<impl Future<Output = ()> + Send + 'static> {
    host::process::termination()
}

/// Raises the soft limit on open files as far as allowed, and returns the limit now in force.
pub fn raise_open_file_limit() -> u64 {
    host::process::raise_open_file_limit()
}

/// Bounds the number of heaps that the allocator keeps for threads, unless `MALLOC_ARENA_MAX` does. It has to come first.
pub fn share_heaps() {
    host::process::share_heaps();
}

/// Has free memory go back to the system from now on, by a thread of its own. It is for a process that runs for long.
pub fn trim_heaps() -> io::Result<()> {
    host::process::trim_heaps()
}

/// A variable of the environment, for a setting that names one. A simulated process has none.
pub fn variable(name: &str) -> Option<String> {
    host::process::variable(name)
}

/// All that are text.
pub fn variables() -> BTreeMap<String, String> {
    host::process::variables()
}

/// The machine's own name, which is advertised for a listener that has no host.
pub fn hostname() -> String {
    host::process::hostname()
}
