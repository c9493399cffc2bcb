//! Formatting a node's directories and looking at them, as `kafka-storage.sh` does.
//!
//! A directory counts as formatted once it has a `meta.properties`. That file is written last, so an
//! interrupted format leaves a directory that can be formatted again.

mod check;
mod first_use;
mod format;
pub mod import;
mod info;
mod levels;
mod repair;
mod scram;
#[cfg(test)]
mod tests;
mod voters;

use std::io;
use std::path::PathBuf;

pub use check::{Report, Successor, check};
pub(crate) use check::{before_start, storage_settings};
pub use first_use::{format_on_first_use, format_on_first_use_as};
pub use format::{FormatOptions, Formatted, format};
pub use info::{Info, info};
pub use klamm_log::Depth;
pub use repair::repair;
pub use scram::ScramCredential;
pub use voters::{FirstVoters, InitialController};

#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    /// The options contradict each other or the settings. Nothing was written.
    #[error("{0}")]
    Usage(String),
    /// A directory is not one that may be formatted. Nothing was written.
    #[error("{} {problem}", dir.display())]
    Refused { dir: PathBuf, problem: String },
    #[error(transparent)]
    Files(Box<dyn std::error::Error + Send + Sync>),
}

impl FormatError {
    fn usage(message: impl Into<String>) -> Self {
        Self::Usage(message.into())
    }

    fn refused(dir: impl Into<PathBuf>, problem: impl Into<String>) -> Self {
        Self::Refused { dir: dir.into(), problem: problem.into() }
    }
}

impl From<io::Error> for FormatError {
    fn from(error: io::Error) -> Self {
        Self::Files(error.into())
    }
}

impl From<klamm_log::Error> for FormatError {
    fn from(error: klamm_log::Error) -> Self {
        Self::Files(error.into())
    }
}

impl From<crate::control::ControlError> for FormatError {
    fn from(error: crate::control::ControlError) -> Self {
        Self::Files(error.into())
    }
}
