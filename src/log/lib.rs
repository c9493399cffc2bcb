//! Kafka's files: segments, indexes, recovery, compaction and log directories.
//!
//! [`Storage`] owns a node's directories and hands out one [`Log`] for each partition. A `Log` lives
//! under its partition's lock. Whatever may take long is a value that is made under the lock and run
//! outside it: a [`Flush`], a [`TimeSearch`], a [`FileRange`], a [`Round`] of compaction.
//!
//! - Every file is one that Kafka writes, in Kafka's format.
//! - A recovery point or a clean marker never claims more than is durable.
//! - Only the `.log` files and `partition.metadata` are precious. The rest can be rebuilt from them.
//!
//! Nothing here knows of replicas in sync, or of requests.

mod cleaner;
mod epochs;
mod error;
mod files;
mod formats;
mod partition;
mod producers;
mod recovery;
mod segment;
mod storage;

#[cfg(test)]
mod tests;

pub use cleaner::{Cleaned, Pace, Plan, Round, Swap};
pub use error::{Error, Result};
pub use files::replace_file;
pub use formats::meta_properties::{MetaProperties, random_directory_id};
pub use formats::names::{METADATA_FOLDER, fits_a_future};
pub use partition::{
    Appended, Bound, Fetched, Flush, Flushed, Holdings, Log, Origin, SegmentFacts, TimeSearch,
    TimestampOffset, TransactionState, Urgency,
};
pub use recovery::Excision;
pub use segment::{AbortedTransaction, FileRange};
pub use storage::{Depth, Inspection, LogDir, Replica, Storage, StorageSettings, Strikes, Transfer};
