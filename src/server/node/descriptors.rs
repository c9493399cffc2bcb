//! Shares out the limit on open files, so that connections can never take what the logs need.

use klamm_runtime::process;

/// For the standard streams, event queues, listeners, locks, and files that are open for a moment.
const RESERVED: usize = 96;
/// The network threads whose event queues are among those, and what each further one takes.
const RESERVED_THREADS: usize = 8;
const PER_THREAD: usize = 4;
/// More open segments than this gain nothing.
const MOST_FILES: usize = 32 << 10;
const MOST_CONTROLLER_CONNECTIONS: usize = 4 << 10;
/// Each share has at least this many, however low the limit.
const LEAST: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Descriptors {
    pub files: usize,
    pub controller_connections: usize,
    client_connections: usize,
}

impl Descriptors {
    pub fn share_out() -> Self {
        Self::within(usize::try_from(process::raise_open_file_limit()).unwrap_or(usize::MAX))
    }

    pub fn for_clients(self, network_threads: usize) -> usize {
        let taken = network_threads.saturating_sub(RESERVED_THREADS).saturating_mul(PER_THREAD);
        self.client_connections.saturating_sub(taken).max(LEAST)
    }

    fn within(limit: usize) -> Self {
        let files = (limit / 4).clamp(LEAST, MOST_FILES);
        let controller_connections = (limit / 16).clamp(LEAST, MOST_CONTROLLER_CONNECTIONS);
        let client_connections = limit.saturating_sub(RESERVED + files + controller_connections).max(LEAST);
        Self { files, controller_connections, client_connections }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shares_fit_the_limit_and_clients_get_the_most() {
        for limit in [512, 1024, 65_536, 1 << 20] {
            let Descriptors { files, controller_connections, client_connections } =
                Descriptors::within(limit);
            assert_eq!(RESERVED + files + controller_connections + client_connections, limit);
            assert!(client_connections > files);
        }
    }
}
