//! Why the control plane cannot start, or cannot go on.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use klamm_protocol::Offset;
use klamm_raft::RestoreError;

/// Cheap to clone, because everyone who waits on the control plane is told of its failure.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ControlError {
    #[error(transparent)]
    Quorum(#[from] RestoreError),
    /// The quorum will not have this node.
    #[error("{0}")]
    Outsider(String),
    /// The cluster no longer counts this process as its broker.
    #[error("{0}")]
    Expelled(String),
    /// The metadata is sound, but asks for something that Klamm does not do.
    #[error("{}: {problem}", .path.display())]
    Unsupported { path: PathBuf, problem: String },
    /// The same, by a copy of the metadata that may be out of date.
    #[error(
        "{0}\nThat is by this node's own copy of the metadata, as no controller has told it otherwise. If the cluster \
         has changed since, start this node again while a controller runs, or let Kafka catch up on it once"
    )]
    Unconfirmed(Box<ControlError>),
    #[error(
        "the metadata log is damaged at offset {offset}, byte {position} of {}: {problem}. Committed \
         metadata would be lost, so nothing was changed. Restore the folder from a backup",
        .path.display()
    )]
    DamagedLog { path: PathBuf, position: u64, offset: Offset, problem: String },
    #[error(
        "the metadata log in {} is missing or empty, but this node holds partitions ({partitions}) and knows no \
         other voter to fetch it from. It would forget every topic, so nothing was changed. Restore the folder \
         from a backup, or correct metadata.log.dir. To give up the topics, move the node's directories away \
         and run `klamm storage format` again",
        .path.display()
    )]
    LostLog { path: PathBuf, partitions: String },
    #[error("{} cannot be read: {problem}", .path.display())]
    Unreadable { path: PathBuf, problem: String },
    #[error("the metadata log failed, and the node cannot run without it: {0}")]
    Storage(String),
    #[error("the controller cannot start: {0}")]
    Activation(String),
    #[error("the controller refused to register this broker: {0}")]
    RegistrationRefused(String),
    #[error(
        "this broker could not register with the controller within {} ms \
         (initial.broker.registration.timeout.ms): {last}",
        .timeout.as_millis()
    )]
    RegistrationTimedOut { timeout: Duration, last: String },
    #[error("cannot start the control threads: {0}")]
    Threads(String),
}

impl ControlError {
    /// Whether the fix lies in the node's settings.
    pub fn is_configuration(&self) -> bool {
        matches!(self, Self::Outsider(_) | Self::Quorum(RestoreError::NoVoters))
    }

    pub(super) fn unreadable(path: &Path, problem: impl Display) -> Self {
        Self::Unreadable { path: path.to_owned(), problem: problem.to_string() }
    }

    pub(super) fn unsupported(path: &Path, problem: impl Display) -> Self {
        Self::Unsupported { path: path.to_owned(), problem: problem.to_string() }
    }
}

impl From<io::Error> for ControlError {
    fn from(error: io::Error) -> Self {
        Self::Storage(error.to_string())
    }
}

impl From<klamm_log::Error> for ControlError {
    fn from(error: klamm_log::Error) -> Self {
        Self::Storage(error.to_string())
    }
}
