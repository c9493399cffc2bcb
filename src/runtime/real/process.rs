//! Signals, limits and the machine's name.

use std::io;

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

pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

pub(crate) fn hostname() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
