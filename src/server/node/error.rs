//! Why a node did not start, or did not stop cleanly.

use std::io;
use std::path::PathBuf;

use crate::control::ControlError;

/// Its text is written for the operator.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Storage(#[from] klamm_log::Error),
    #[error(transparent)]
    Control(#[from] ControlError),
    #[error(transparent)]
    Settings(#[from] klamm_config::ConfigError),
    #[error("cannot listen on {listener}: {cause}; stop what is using the address, or change `listeners`")]
    Bind { listener: String, cause: io::Error },
    #[error(
        "cannot listen on {address}: {cause}; stop what is using the address, or change klamm.http.listener"
    )]
    Http { address: klamm_config::Address, cause: io::Error },
    #[error(
        "cannot start a thread: {0}; lower num.network.threads and num.io.threads, or raise the system's limits"
    )]
    Threads(io::Error),
    #[error("the log directory {} has failed: {cause}. {outlook}, so this node stops", path.display())]
    Directory { path: PathBuf, cause: String, outlook: &'static str },
}

impl Error {
    /// Whether the settings are at fault, and not the machine or the data.
    pub fn is_configuration(&self) -> bool {
        matches!(self, Self::Settings(_)) || matches!(self, Self::Control(error) if error.is_configuration())
    }
}
