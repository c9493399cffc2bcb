//! How a command ends when it has not done its job.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use klamm_config::ConfigError;
use klamm_server::storage::FormatError;

use crate::output::safe;

pub struct Failure {
    code: u8,
    message: String,
}

impl Failure {
    /// The arguments or the settings are wrong, so trying again will not help.
    pub fn usage(message: impl Display) -> Self {
        Self { code: 2, message: message.to_string() }
    }

    pub fn failed(message: impl Display) -> Self {
        Self { code: 1, message: message.to_string() }
    }

    /// A reader such as `head` has seen all that it wants, which ends a command and is no failure.
    pub fn of_output(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self { code: 0, message: String::new() },
            _ => Self::failed(format!("cannot write to standard output: {error}")),
        }
    }

    /// Puts the message in the log, for a reader that takes nothing else.
    pub fn logged(mut self) -> Self {
        tracing::error!("{}", std::mem::take(&mut self.message));
        self
    }

    pub fn report(self) -> ExitCode {
        if !self.message.is_empty() {
            let lines = Vec::from_iter(self.message.lines().map(safe));
            // If standard error is gone, the code is all that we can give.
            let _ = writeln!(io::stderr(), "error: {}", lines.join("\n       "));
        }
        ExitCode::from(self.code)
    }
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        Self::usage(error)
    }
}

impl From<FormatError> for Failure {
    fn from(error: FormatError) -> Self {
        match error {
            FormatError::Usage(_) => Self::usage(error),
            _ => Self::failed(error),
        }
    }
}

impl From<klamm_server::Error> for Failure {
    fn from(error: klamm_server::Error) -> Self {
        if error.is_configuration() { Self::usage(error) } else { Self::failed(error) }
    }
}
