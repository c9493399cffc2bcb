//! Standard output and the log. Neither panics when its reader has gone.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use tracing::Level;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::prelude::*;

use crate::failure::Failure;

pub fn print(text: impl Display) -> Result<(), Failure> {
    let mut stdout = io::stdout().lock();
    match write!(stdout, "{text}").and_then(|()| stdout.flush()) {
        // A reader such as `head` has seen all that it wants.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => {
            outcome.map_err(|error| Failure::failed(format!("cannot write to standard output: {error}")))
        }
    }
}

/// For a command that has no log.
pub fn warn(text: impl Display) {
    let _ = writeln!(io::stderr(), "warning: {text}");
}

pub fn start_logging(level: Level) {
    klamm_server::set_log_level(level);
    let log = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false);
    // Its way to report a failed write is another write to standard error, which panics.
    let log = log.log_internal_errors(false);
    // The default is colour unless NO_COLOR is set.
    let log = if io::stderr().is_terminal() { log } else { log.with_ansi(false) };
    tracing_subscriber::registry().with(log).with(filter_fn(klamm_server::is_logged)).init();
}
