//! A node's checked configuration.

use std::path::PathBuf;
use std::sync::Arc;

use klamm_protocol::NodeId;

use crate::checks;
use crate::cleaner::CleanerConfig;
use crate::error::ConfigError;
use crate::layers::Layers;
use crate::listeners::Listeners;
use crate::overrides::LeftOut;
use crate::policy::Policy;
use crate::replication::ReplicationConfig;
use crate::secrets::SecretsConfig;
use crate::security::{Fault, SecurityConfig};
use crate::source::StaticConfig;
use crate::table::broker::{BROKER_ID, KLAMM_POLICY_FILE, NODE_ID};
use crate::views::*;

/// Everything that a node runs with. It is immutable: a change makes a new one.
#[derive(Clone, Debug)]
pub struct NodeConfig {
    pub node_id: NodeId,
    pub roles: Roles,
    pub listeners: Listeners,
    pub security: SecurityConfig,
    pub network: NetworkConfig,
    pub quotas: crate::QuotaConfig,
    pub quorum: QuorumConfig,
    pub lifecycle: LifecycleConfig,
    pub storage: StorageConfig,
    pub topics: TopicDefaults,
    pub limits: RequestLimits,
    pub groups: GroupConfig,
    pub transactions: crate::TransactionConfig,
    pub consumer_groups: crate::ConsumerGroupConfig,
    pub replication: ReplicationConfig,
    pub cleaner: CleanerConfig,
    pub monitoring: crate::MonitoringConfig,
    pub secrets: SecretsConfig,
    pub policy_file: Option<PathBuf>,
    /// The rules of `policy_file`, once [`Self::with_policy`] has been given them.
    pub policy: Arc<Policy>,
    /// The stored overrides that it does not run with.
    pub left_out: Vec<LeftOut>,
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
        checks::required(&file).map_err(|error| error.and(checks::misspelt(&file)))?;
        Self::read(Layers { file: Arc::new(file), ..Layers::default() })
    }

    /// Every view is made afresh from all layers, and none is ever patched (KAFKA-9254).
    pub(crate) fn read(layers: Layers) -> Result<Self, ConfigError> {
        let node_id = checks::node_id(&layers)?;
        checks::combinations(&layers)?;
        crate::pools::check(&layers)?;
        let roles = Roles::read(&layers);
        let (quorum, listeners) =
            (QuorumConfig::read(&layers, node_id, roles)?, Listeners::read(&layers, roles)?);
        let config = Self {
            node_id,
            roles,
            quorum,
            security: SecurityConfig::read(&layers, roles, &listeners)?,
            listeners,
            network: NetworkConfig::read(&layers)?,
            quotas: crate::QuotaConfig::read(&layers),
            lifecycle: LifecycleConfig::read(&layers),
            storage: StorageConfig::read(&layers)?,
            topics: TopicDefaults::read(&layers)?,
            limits: RequestLimits::read(&layers),
            groups: GroupConfig::read(&layers)?,
            transactions: crate::TransactionConfig::read(&layers),
            consumer_groups: crate::ConsumerGroupConfig::read(&layers),
            replication: ReplicationConfig::read(&layers)?,
            cleaner: CleanerConfig::read(&layers)?,
            monitoring: crate::MonitoringConfig::read(&layers)?,
            secrets: SecretsConfig::read(&layers)?,
            policy_file: layers.optional(KLAMM_POLICY_FILE).map(PathBuf::from),
            policy: Arc::clone(&layers.policy),
            left_out: Vec::new(),
            layers,
        };
        config.check_internal_topics()?;
        Ok(config)
    }

    pub fn with_policy(mut self, policy: Policy) -> Self {
        self.policy = Arc::new(policy);
        self.layers.policy = Arc::clone(&self.policy);
        self
    }

    /// Refuses the value of the setting `key`, for a reason that only shows when it is used.
    pub fn error(&self, key: &str, reason: impl std::fmt::Display) -> ConfigError {
        self.layers.error(key, reason)
    }

    /// The same for what is wrong with a store or a login. Its key may also be a variable of the environment.
    pub fn explain(&self, fault: &Fault) -> ConfigError {
        match crate::table::for_key(&fault.key) {
            Some(_) => self.error(&fault.key, &fault.reason),
            None => ConfigError::new(fault.to_string()),
        }
    }

    /// What the operator should hear once, at the start: unknown keys, and settings that have no effect.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.literal_warnings();
        warnings.extend(checks::warnings(self));
        warnings.extend(self.security.warning(&self.layers));
        warnings.extend(self.consumer_groups.warning(&self.layers));
        warnings.extend(self.cleaner_warning());
        warnings.extend(checks::unclean_election(&self.layers, self.roles));
        if self.policy_file.is_some() && !self.roles.controller {
            let reason = "only controllers apply a policy, so make sure that each of them has it";
            warnings.push(self.layers.problem(KLAMM_POLICY_FILE.name, reason));
        }
        warnings
    }

    /// Whether `key`, which has a listener prefix, changes anything.
    pub(crate) fn listener_acts_on(&self, key: &str) -> bool {
        self.listeners.acts_on(key) || self.security.acts_on(key)
    }

    /// About settings with which the cleaner works, but not as was probably meant.
    pub fn cleaner_warning(&self) -> Option<String> {
        self.cleaner.warning(&self.layers).filter(|_| self.roles.broker)
    }

    /// The warnings about values that are taken as written, though something else was probably meant.
    pub fn literal_warnings(&self) -> Vec<String> {
        checks::literals(&self.layers.file)
    }
}
