//! Signals, limits and the machine's name.

use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use crate::process::Footprint;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

pub(crate) fn termination() -> io::Result<impl Future<Output = ()> + Send + 'static> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        crate::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

pub(crate) fn raise_open_file_limit() -> u64 {
    /// macOS reports no hard limit, yet may refuse more than this.
    const ALWAYS_ALLOWED: u64 = 10_240;

    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let current = current.unwrap_or(u64::MAX);
    [maximum.unwrap_or(1 << 20), ALWAYS_ALLOWED]
        .into_iter()
        .filter(|&wanted| wanted > current)
        .find(|&wanted| setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum }).is_ok())
        .unwrap_or(current)
}

/// glibc gives each thread a heap of its own, up to eight for a core, and each keeps the most that it has ever held. With
/// jobs that pass between the threads of pools, the process would go on growing for hours. Call it before any is started.
#[allow(unsafe_code)]
pub(crate) fn share_heaps() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if variable("MALLOC_ARENA_MAX").is_none() {
        const HEAPS_PER_CORE: usize = 2;

        let heaps = HEAPS_PER_CORE * std::thread::available_parallelism().map_or(1, usize::from);
        // SAFETY: it takes two integers, and locks what it changes.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, heaps as libc::c_int) };
    }
}

/// Left alone, glibc keeps every free page below one that is in use. At the top of each heap it keeps twice the largest
/// block that the process has ever freed.
#[allow(unsafe_code)]
pub(crate) fn trim_heaps() -> io::Result<()> {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        const INTERVAL: Duration = Duration::from_secs(10);
        /// Above a request of the default size, so that steady traffic reuses its pages.
        const KEPT_BYTES: libc::c_int = 2 << 20;

        for (option, name) in [
            (libc::M_MMAP_THRESHOLD, "MALLOC_MMAP_THRESHOLD_"),
            (libc::M_TRIM_THRESHOLD, "MALLOC_TRIM_THRESHOLD_"),
        ] {
            if variable(name).is_none() {
                // SAFETY: it takes two integers, and locks what it changes.
                unsafe { libc::mallopt(option, KEPT_BYTES) };
            }
        }
        std::thread::Builder::new().name("heaps".into()).spawn(|| {
            loop {
                std::thread::sleep(INTERVAL);
                // SAFETY: it takes an integer, locks each heap in turn, and gives up only pages that are free.
                unsafe { libc::malloc_trim(0) };
            }
        })?;
    }
    Ok(())
}

pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

pub(crate) fn variables() -> std::collections::BTreeMap<String, String> {
    std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
        .collect()
}

pub(crate) fn hostname() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub(crate) fn footprint() -> Option<Footprint> {
    let tasks = fs::read_dir("/proc/self/task").ok()?.flatten();
    let pages: u64 = fs::read_to_string("/proc/self/statm").ok()?.split(' ').nth(1)?.parse().ok()?;
    Some(Footprint {
        cpu: name_and_time(Path::new("/proc/self"))?.1,
        resident_bytes: pages * rustix::param::page_size() as u64,
        open_files: fs::read_dir("/proc/self/fd").ok()?.count() as u64,
        max_open_files: rustix::process::getrlimit(rustix::process::Resource::Nofile)
            .current
            .unwrap_or(u64::MAX),
        threads: tasks.filter_map(|task| name_and_time(&task.path())).collect(),
    })
}

fn name_and_time(task: &Path) -> Option<(String, Duration)> {
    /// After the name, the user and system times are the fields that follow this many.
    const FIELDS_BEFORE_TIMES: usize = 11;

    let stat = fs::read_to_string(task.join("stat")).ok()?;
    let (name, fields) = stat.split_once('(')?.1.rsplit_once(") ")?;
    let times = fields.split(' ').skip(FIELDS_BEFORE_TIMES).take(2).map(|ticks| ticks.parse::<u64>().ok());
    let millis = times.sum::<Option<u64>>()? * 1000 / rustix::param::clock_ticks_per_second();
    Some((name.to_owned(), Duration::from_millis(millis)))
}
