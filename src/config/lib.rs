//! Kafka's settings: the table, the layers and typed views.
//!
//! Text goes in as a [`StaticConfig`] (a `server.properties` file and `--override`s) and comes out as a
//! checked [`NodeConfig`]. A topic's [`LogConfig`] is a pure function of that and of the overrides in the
//! metadata log, and is always computed whole (KAFKA-9254). Views and descriptions resolve a setting through
//! the same layers, so what is reported is what is in effect.

mod address;
mod change;
mod checks;
mod cleaner;
mod consumer_groups;
mod describe;
mod environment;
mod error;
mod group;
mod internal_topics;
mod known;
mod layers;
mod listeners;
mod monitoring;
mod node;
mod overrides;
mod policy;
mod pools;
mod properties;
mod providers;
mod quotas;
mod replication;
mod secrets;
pub mod security;
mod single_node;
mod source;
mod swap;
mod table;
#[cfg(test)]
mod tests;
mod topic;
mod transactions;
mod value;
mod views;
pub mod zookeeper;

pub use address::Address;
pub use change::{Change, Edit, MAX_VALUE_BYTES, ResourceKind};
pub use cleaner::{CleanerConfig, CompactionConfig};
pub use consumer_groups::ConsumerGroupConfig;
pub use describe::{Description, Synonym};
pub use environment::Environment;
pub use error::{ConfigError, abridge};
pub use group::GroupSettings;
pub use internal_topics::InternalTopic;
pub use known::Known;
pub use layers::Source;
pub use listeners::{Listener, Listeners, SecurityProtocol};
pub use monitoring::MonitoringConfig;
pub use node::NodeConfig;
pub use overrides::{LeftOut, Scope, Stored};
pub use policy::Policy;
pub use properties::{Properties, Property, SyntaxError, decode_text};
pub use providers::{Need, Part, Place, Supplied, may_be_provided};
pub use quotas::QuotaConfig;
pub use replication::{ReplicationConfig, ThrottleRates, ThrottledReplicas};
pub use secrets::SecretsConfig;
pub use source::StaticConfig;
pub use swap::DeclaredStore;
pub use topic::LogConfig;
pub use transactions::TransactionConfig;
pub use value::Kind;
pub use views::{
    GroupConfig, LifecycleConfig, NetworkConfig, QuorumConfig, RequestLimits, Roles, StaticVoter,
    StorageConfig, TopicDefaults, absolute,
};
