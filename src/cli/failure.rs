//! How a command ends when it has not done its job.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use klamm_config::ConfigError;
use klamm_server::storage::FormatError;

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

    pub fn report(self) -> ExitCode {
        // If standard error is gone, the code is all that we can give.
        let _ = writeln!(io::stderr(), "error: {}", self.message.replace('\n', "\n       "));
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
