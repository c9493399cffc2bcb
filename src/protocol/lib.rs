//! Kafka's formats: ids, error codes, every message and record schema, and record batches.
//!
//! Nothing here knows a broker's state, and no input can make it panic.

// A thread keeps zstd's scratch memory, which holds no node's state. Clippy heeds this only here.
#![allow(clippy::disallowed_macros)]

mod api_key;
pub mod batch;
pub mod codec;
mod error;
pub mod frame;
mod ids;
pub mod messages;
pub mod records;
mod uuid;

pub use api_key::ApiKey;
pub use error::{ErrorCode, Refusal};
pub use ids::{BrokerEpoch, LeaderEpoch, NodeId, Offset, ProducerEpoch, ProducerId, TopicPartition};
pub use uuid::{DirectoryId, InvalidUuid, TopicId, Uuid};
