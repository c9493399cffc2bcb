//! Record batches in message format 2 (KIP-98): what producers send, logs store and consumers fetch.
//!
//! A [`RecordBatch`] is a view of bytes whose framing is sound and of which nothing else is known. A
//! [`ValidBatch`] may be appended to a log: it passed [`validate`], came from a [`BatchBuilder`], or had its
//! checksum verified after another log accepted it. Compressed records are only ever read as a stream.

mod builder;
mod compress;
mod control;
mod error;
mod header;
mod inflate;
mod record;
mod sift;
mod source;
#[cfg(test)]
mod tests;
mod valid;
mod validate;
mod view;
mod zstd_context;
mod zstd_encoder;

pub use builder::BatchBuilder;
pub use compress::{Codec, Compression};
pub use control::{ControlType, EndMarker};
pub use error::{BatchError, Invalid, RecordError};
pub use header::{BatchHeader, TimestampType, add_to_sequence};
pub use inflate::MAX_INFLATED_BYTES;
pub use record::{Record, RecordHeader, Records};
pub use sift::Keyed;
pub use valid::ValidBatch;
pub use validate::{MAX_RECORD_ERRORS, Rules, check_framing, is_heavy, validate, validate_if_modest};
pub use view::{Batches, RecordBatch, batches};
