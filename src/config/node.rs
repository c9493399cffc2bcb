//! A node's checked configuration.

use std::sync::Arc;

use klamm_protocol::NodeId;

use crate::checks;
use crate::error::ConfigError;
use crate::layers::{self, Layers};
use crate::listeners::Listeners;
use crate::replication::ReplicationConfig;
use crate::source::StaticConfig;
use crate::table::Setting;
use crate::table::broker::{self, BROKER_ID, NODE_ID};
use crate::views::*;

/// Everything that a node runs with. It is immutable: a change makes a new one.
#[derive(Clone, Debug)]
pub struct NodeConfig {
    pub node_id: NodeId,
    pub roles: Roles,
    pub listeners: Listeners,
    pub network: NetworkConfig,
    pub quorum: QuorumConfig,
    pub lifecycle: LifecycleConfig,
    pub storage: StorageConfig,
    pub topics: TopicDefaults,
    pub limits: RequestLimits,
    pub groups: GroupConfig,
    pub replication: ReplicationConfig,
    pub(crate) layers: Layers,
}

impl NodeConfig {
    pub fn new(mut file: StaticConfig) -> Result<Self, ConfigError> {
        checks::each_value(&file)?;
        // Either name for the id stands in for the other.
        for (from, to) in [(NODE_ID.name, BROKER_ID.name), (BROKER_ID.name, NODE_ID.name)] {
            if let Some(entry) = file.entries.get(from).cloned() {
                file.entries.entry(to.to_owned()).or_insert(entry);
            }
        }
        checks::required(&file)?;
        let layers = Layers { file: Arc::new(file), ..Layers::default() };
        let node_id = checks::node_id(&layers)?;
        checks::combinations(&layers)?;
        let roles = Roles::read(&layers);
        let config = Self {
            node_id,
            roles,
            quorum: QuorumConfig::read(&layers, node_id, roles)?,
            listeners: Listeners::read(&layers, roles)?,
            network: NetworkConfig::read(&layers)?,
            lifecycle: LifecycleConfig::read(&layers),
            storage: StorageConfig::read(&layers)?,
            topics: TopicDefaults::read(&layers)?,
            limits: RequestLimits::read(&layers),
            groups: GroupConfig::read(&layers)?,
            replication: ReplicationConfig::read(&layers)?,
            layers,
        };
        config.check_internal_topics()?;
        Ok(config)
    }

    /// The configuration under the broker overrides in the metadata log, for the whole cluster and for this
    /// node. They replace any given before. Those that are defaults for topic settings take effect; the rest
    /// do not, and are not reported.
    pub fn with_overrides(
        &self,
        cluster: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
        broker: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Self {
        let (cluster, broker) = (layers::broker_overrides(cluster), layers::broker_overrides(broker));
        Self { layers: Layers { broker, cluster, file: self.layers.file.clone() }, ..self.clone() }
    }

    /// The names among these stored broker overrides that have no effect, for a warning.
    pub fn ignored_overrides<'a>(stored: impl IntoIterator<Item = (&'a String, &'a String)>) -> Vec<&'a str> {
        let ignored = stored.into_iter().filter(|&(name, text)| {
            layers::broker_overrides([(name, text)]).is_empty()
                || broker::find(name).is_some_and(Setting::is_ignored)
        });
        ignored.map(|(name, _)| name.as_str()).collect()
    }

    /// What the operator should hear once, at the start: unknown keys, and settings that have no effect.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.literal_warnings();
        warnings.extend(checks::warnings(&self.layers.file, &self.listeners));
        warnings
    }

    /// The warnings about values that are taken as written, though something else was probably meant.
    pub fn literal_warnings(&self) -> Vec<String> {
        checks::literals(&self.layers.file)
    }
}
