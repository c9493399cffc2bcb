//! Standard output and the log. Neither panics when its reader has gone.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use tracing::Level;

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
    let log = tracing_subscriber::fmt().with_writer(io::stderr).with_max_level(level).with_target(false);
    // Its way to report a failed write is another write to standard error, which panics.
    let log = log.log_internal_errors(false);
    // The default is colour unless NO_COLOR is set.
    if io::stderr().is_terminal() { log.init() } else { log.with_ansi(false).init() }
}
