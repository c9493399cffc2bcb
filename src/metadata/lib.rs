//! The cluster's metadata: an immutable [`Image`], the one [`Replay`] that makes images from the records of
//! the metadata log, and the [`Delta`] between two of them.
//!
//! Every record type of Kafka 4.3.1 is replayed, also those that Klamm never writes, because Kafka may have
//! run on the same log. Nothing here knows how the log is stored or replicated.

mod access;
pub mod acl;
mod configs;
mod delta;
mod features;
mod image;
mod names;
mod nodes;
mod partition;
mod replay;
mod snapshot;
#[cfg(test)]
mod tests;
mod topics;
mod version;

pub use access::QuotaEntity;
pub use configs::{BROKER_RESOURCE, Edition, GROUP_RESOURCE, Overrides, TOPIC_RESOURCE};
pub use delta::{Delta, PartitionDelta};
pub use features::{
    ELR_VERSION, FEATURES, Feature, Features, GROUP_VERSION, KRAFT_VERSION, METADATA_VERSION,
    TRANSACTION_VERSION, UnsupportedFeatures,
};
pub use image::Image;
pub use names::{
    METADATA_TOPIC, OFFSETS_TOPIC, SHARE_STATE_TOPIC, TRANSACTIONS_TOPIC, check_topic_name, is_internal_topic,
};
pub use nodes::{Broker, ControllerNode, Endpoint, FeatureRanges};
pub use partition::{Partition, effective_min_isr};
pub use replay::{Replay, ReplayError};
pub use topics::Topic;
pub use version::MetadataVersion;
