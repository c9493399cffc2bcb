//! Why bytes are not a batch, and why a producer's batch is refused.

use crate::{ErrorCode, Refusal};

/// Damage in a batch, wherever it came from.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BatchError {
    /// In a log this is a torn tail. In a fetch response it is a batch that the byte limit cut.
    #[error("the batch is cut short: it needs {needed} bytes and {available} are there")]
    Truncated { needed: usize, available: usize },
    #[error("the batch states a length of {0} bytes, too little for its own header")]
    Length(i32),
    #[error("the batch has message format {0}, and only format 2 is supported")]
    Magic(i8),
    #[error("the batch states the checksum {stated:#010x}, but its bytes give {computed:#010x}")]
    Checksum { stated: u32, computed: u32 },
    #[error("the batch names compression codec {0}, which does not exist")]
    UnknownCodec(u8),
    #[error("the records cannot be decompressed: {0}")]
    Decompression(String),
    #[error("the records inflate to more than the limit of {limit} bytes")]
    Inflated { limit: usize },
    #[error("a record is malformed: {0}")]
    Record(&'static str),
}

impl BatchError {
    /// What a producer is told. The codes are Kafka's, which has no specific one for a broken codec.
    fn code(&self) -> ErrorCode {
        match self {
            Self::Truncated { .. } | Self::Magic(0 | 1) | Self::Record(_) => ErrorCode::INVALID_RECORD,
            Self::Length(_) | Self::Magic(_) | Self::Checksum { .. } => ErrorCode::CORRUPT_MESSAGE,
            Self::UnknownCodec(_) | Self::Decompression(_) => ErrorCode::UNKNOWN_SERVER_ERROR,
            Self::Inflated { .. } => ErrorCode::MESSAGE_TOO_LARGE,
        }
    }
}

/// The refusal of a producer's batch, with the records that caused it (KIP-467).
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Invalid {
    pub code: ErrorCode,
    pub message: String,
    /// The first [`MAX_RECORD_ERRORS`](super::MAX_RECORD_ERRORS) offenders. Empty when the batch as a
    /// whole is at fault.
    pub record_errors: Vec<RecordError>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RecordError {
    /// The record's place in its batch, from 0.
    pub index: i32,
    pub message: String,
}

impl Invalid {
    pub(super) fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), record_errors: Vec::new() }
    }
}

impl From<ErrorCode> for Invalid {
    fn from(code: ErrorCode) -> Self {
        Self::new(code, "")
    }
}

impl From<Refusal> for Invalid {
    fn from(Refusal { code, message }: Refusal) -> Self {
        Self::new(code, message)
    }
}

impl From<BatchError> for Invalid {
    fn from(error: BatchError) -> Self {
        Self::new(error.code(), error.to_string())
    }
}

impl From<Invalid> for Refusal {
    fn from(invalid: Invalid) -> Self {
        Self::new(invalid.code, invalid.message)
    }
}
