//! What can go wrong, in words that name the file and the way out.

use std::io;
use std::path::PathBuf;

use klamm_protocol::{ErrorCode, Offset, Refusal};
use klamm_runtime::fs::is_full;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request is at fault, and nothing has changed.
    #[error("{}", .0.message)]
    Refused(Refusal),
    #[error(transparent)]
    Io(io::Error),
    #[error(
        "{0}. The user that runs Klamm must be able to read and write all of a log directory: \
         `chown -R USER DIRECTORY && chmod -R u+rwX DIRECTORY`"
    )]
    Forbidden(io::Error),
    #[error("{0}. Mount it for writing. If it turned read-only by itself, check the disk first")]
    ReadOnly(io::Error),
    /// Records that were once stored whole are not so any more.
    #[error("{} is corrupt at byte {position}, offset {offset}: {cause}", path.display())]
    Damaged { path: PathBuf, position: u64, offset: Offset, cause: &'static str },
    /// A file or directory that must not be used as it is.
    #[error("{} {problem}", path.display())]
    Unusable { path: PathBuf, problem: String },
    #[error("the log in {} is offline: {reason}", path.display())]
    Offline { path: PathBuf, reason: &'static str },
    #[error("the disk of {} is full", .0.display())]
    Full(PathBuf),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::PermissionDenied => Self::Forbidden(error),
            io::ErrorKind::ReadOnlyFilesystem => Self::ReadOnly(error),
            _ => Self::Io(error),
        }
    }
}

impl Error {
    /// What a client is told. Paths are the operator's business, so they are left out.
    pub fn refusal(&self) -> Refusal {
        match self {
            Self::Refused(refusal) => refusal.clone(),
            Self::Damaged { offset, .. } => Refusal::new(
                ErrorCode::CORRUPT_MESSAGE,
                format!("The stored records at offset {offset} are corrupt."),
            ),
            Self::Full(_) => Refusal::new(ErrorCode::KAFKA_STORAGE_ERROR, "The broker's disk is full."),
            _ => {
                Refusal::new(ErrorCode::KAFKA_STORAGE_ERROR, "The broker cannot use this partition's files.")
            }
        }
    }

    /// Whether it is about what a file holds, so that trying again would not help.
    pub fn is_about_contents(&self) -> bool {
        matches!(self, Self::Damaged { .. } | Self::Unusable { .. })
    }

    /// Whether a disk that works would not have given it.
    pub(crate) fn is_disk_fault(&self) -> bool {
        match self {
            Self::Io(error) => !is_full(error),
            other => matches!(other, Self::Forbidden(_) | Self::ReadOnly(_)),
        }
    }

    pub(crate) fn refused(code: ErrorCode, message: impl Into<String>) -> Self {
        Self::Refused(Refusal::new(code, message))
    }

    pub(crate) fn unusable(path: impl Into<PathBuf>, problem: impl Into<String>) -> Self {
        Self::Unusable { path: path.into(), problem: problem.into() }
    }
}

/// Turns "no such file" into `None`.
pub(crate) fn if_present<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}
