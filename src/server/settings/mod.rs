//! The configuration that a node runs with: its file, under the overrides in the metadata that it has applied.
//!
//! Invariants:
//! - One task adopts images: the applier on a broker, and [`Settings::follow`] on any other node.
//! - A configuration is made whole from the file and an image, and never from the one before it (KAFKA-9254). Only
//!   what a provider last supplied carries over, when it supplies nothing that can be used.
//! - Components hear of a configuration before DescribeConfigs reports it.
//! - No value is logged, only names.

pub(crate) mod loggers;
mod proposals;
mod supply;
mod vault;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use klamm_config::{ConfigError, LogConfig, NodeConfig, ResourceKind, Scope, Stored, Supplied, abridge};
use klamm_controller::SET;
use klamm_hooks::observe;
use klamm_metadata::{Edition, Image, Overrides};
use klamm_protocol::messages::{
    IncrementalAlterConfigsRequest, IncrementalAlterConfigsResource, IncrementalAlterableConfig,
};
use klamm_protocol::{NodeId, Refusal};
use klamm_replication::PartitionId;
use klamm_runtime::fs::Disk;
use klamm_runtime::sync::{Mutex, Watch};
use klamm_runtime::time;
use supply::Supplier;
pub(crate) use supply::load_policy;
pub use supply::resolve_variables;
use tracing::{info, warn};
use vault::Vault;

use crate::api::forward::ask_as_node;
use crate::control::{Control, ControllerChannel};
use crate::security::Security;

/// How long a start waits for the controller to store its passwords again.
const RESEAL_TIMEOUT: Duration = Duration::from_secs(10);

/// For the simulator's checkers: a node has applied `image`, and reports `config` from now on.
#[derive(Clone)]
pub struct Configured {
    pub image: Arc<Image>,
    pub config: Arc<NodeConfig>,
    pub replicas: Vec<Equipped>,
}

/// What one of a broker's replicas runs with.
#[derive(Clone)]
pub struct Equipped {
    pub id: PartitionId,
    pub config: Arc<LogConfig>,
    /// A leader, and which of its fetchers has been told to copy from it.
    pub fetcher: Option<(NodeId, usize)>,
}

impl std::fmt::Debug for Configured {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Configured").field(&self.image.offset()).finish()
    }
}

/// Clones share one configuration, which is read without a lock.
#[derive(Clone)]
pub(crate) struct Settings {
    /// The configuration without the overrides of the metadata log.
    file: Arc<NodeConfig>,
    configs: Watch<NodeConfig>,
    basis: Watch<Basis>,
    vault: Arc<Vault>,
    security: Security,
    /// Those of the broker's open listeners. One that the settings have given up stays open for a while.
    open_ports: Watch<Vec<u16>>,
    stand_in: Watch<Option<Arc<NodeConfig>>>,
    /// The last configuration that each component has carried out, of those that do so in a task of their own.
    followers: Arc<Mutex<Vec<Watch<NodeConfig>>>>,
    disk: Disk,
}

/// What the current configuration was made from.
#[derive(Default)]
struct Basis {
    /// The cluster's overrides and this node's, as they are stored.
    overrides: [Overrides; 2],
    editions: [Edition; 2],
    /// The first reason why the node could not start with these overrides.
    fault: Option<ConfigError>,
}

impl Settings {
    pub fn new(file: Arc<NodeConfig>, cluster_id: &str, disk: Disk) -> Self {
        let (configs, vault) = (Watch::new(NodeConfig::clone(&file)), Vault::new(&file.secrets, cluster_id));
        let (basis, security, open_ports, stand_in, followers) = Default::default();
        Self { file, configs, basis, vault: Arc::new(vault), security, open_ports, stand_in, followers, disk }
    }

    pub fn security(&self) -> &Security {
        &self.security
    }

    pub fn file(&self) -> &Arc<NodeConfig> {
        &self.file
    }

    pub fn current(&self) -> Arc<NodeConfig> {
        self.configs.get()
    }

    /// The current configuration, as soon as it is not the one that was `seen`.
    pub async fn changed_since(&self, seen: &Arc<NodeConfig>) -> Arc<NodeConfig> {
        self.configs.changed_since(seen).await
    }

    pub fn configs(&self) -> Watch<NodeConfig> {
        self.configs.clone()
    }

    /// For a component that runs with `config`, and will set the result to each later one that it has carried out.
    pub fn follower(&self, config: &Arc<NodeConfig>) -> Watch<NodeConfig> {
        let reached = Watch::new(NodeConfig::clone(config));
        reached.set(Arc::clone(config));
        self.followers.lock().push(reached.clone());
        reached
    }

    /// Ends when each such component has carried out the current configuration. One that has stopped never does.
    pub async fn carried_out(&self) {
        let followers = self.followers.lock().clone();
        for follower in followers {
            follower.wait_for(|reached| std::ptr::eq(reached, &*self.current())).await;
        }
    }

    /// Adopts the first image that is up to date. An override that cannot be read stops a broker's start: running
    /// without it could delete records or drop protection.
    pub async fn start(&self, image: &Image, channel: &ControllerChannel) -> Result<(), ConfigError> {
        self.adopt(image).await;
        if let Some(fault) = &self.basis.get().fault {
            return Err(fault.clone());
        }
        if self.file.roles.broker {
            self.security.check()?;
        }
        if let Err(refusal) = self.reseal(image, channel).await {
            warn!(
                "this node's passwords are still stored as before, so keep both password.encoder secrets until \
                 the next start: {}",
                refusal.message
            );
        }
        Ok(())
    }

    /// Puts the overrides of `image` in force. Providers are asked again after any record for this node, as setting
    /// the same text is how a client asks for that. While the values stay the same, so does the configuration.
    pub async fn adopt(&self, image: &Image) -> Arc<NodeConfig> {
        let (before, last, ids) = (self.basis.get(), self.current(), [None, Some(self.file.node_id)]);
        let editions = ids.map(|id| image.broker_config_edition(id));
        if before.editions == editions {
            return last;
        }
        let overrides = ids.map(|id| image.broker_config(id));
        let (config, mut faults, fatal) = self.resolve(&last, overrides).await;
        if !faults.is_empty() {
            warn!("{}", abridge(&faults));
        }
        faults.truncate(fatal);
        let is_same = before.overrides.each_ref() == overrides && config.is_supplied_like(&last);
        for (scope, (old, new)) in
            [Scope::Cluster, Scope::Node].into_iter().zip(before.overrides.iter().zip(overrides))
        {
            report(&config, scope, old, new);
        }
        let fault = faults.into_iter().next();
        self.basis.set(Basis { overrides: overrides.map(Overrides::clone), editions, fault });
        // Also with the same values, as setting a store's location again has it read again.
        self.security.adopt(&config).await;
        if !is_same {
            warn_of_new(&last, &config);
            self.configs.set(config);
        }
        self.current()
    }

    /// The configuration that a start on `image` would have, and why it would be refused. Nothing is adopted.
    pub async fn foresee(&self, image: &Image) -> (NodeConfig, Vec<ConfigError>) {
        let overrides = [None, Some(self.file.node_id)].map(|id| image.broker_config(id));
        let (config, mut faults, fatal) = self.resolve(&self.file, overrides).await;
        faults.truncate(fatal);
        (config, faults)
    }

    /// The configuration that follows `last`, the overrides that cannot be read, and how many of those stop a start.
    async fn resolve(
        &self,
        last: &NodeConfig,
        overrides: [&Overrides; 2],
    ) -> (NodeConfig, Vec<ConfigError>, usize) {
        let (mut stored, mut faults) =
            (Stored { cluster: overrides[0].clone(), ..Stored::default() }, Vec::new());
        for (name, text) in overrides[1] {
            match self.vault.open(name, text) {
                Some(opened) => drop(stored.broker.insert(name.clone(), opened.text)),
                None => faults.push(self.wrong_secret(name)),
            }
        }
        let (mut supplier, mut fresh) = (Supplier::new(self.disk.clone()), Supplied::new());
        let mut unread = BTreeMap::new();
        for need in self.file.needs(&stored) {
            match supplier.value(&need).await {
                Ok(value) => drop(fresh.insert(need.written, value)),
                Err(why) => drop(unread.insert(need.written, why)),
            }
        }
        let (config, unusable) = last.renewed(&stored, fresh);
        let (unopened, unusable) = (faults.len(), unusable.iter().map(|it| it.fault(&unread)));
        faults.extend(unusable);
        // A node that is no broker has no records to lose, and without the quorum no override could be deleted.
        let fatal = if self.file.roles.broker { faults.len() } else { unopened };
        (config, faults, fatal)
    }

    /// Adopts each image, on a node that is no broker. It ends only if the node cannot start.
    pub async fn follow(&self, control: &Control, channel: &ControllerChannel) -> ConfigError {
        let images = control.images();
        let (mut image, mut has_started) = (images.get(), false);
        loop {
            let config = self.adopt(&image).await;
            observe!(Configured {
                image: Arc::clone(&image),
                config: Arc::clone(&config),
                replicas: Vec::new()
            });
            if !has_started && control.is_registered_in(&image) {
                has_started = true;
                if let Err(error) = self.start(&image, channel).await {
                    return error;
                }
            }
            image = images.changed_since(&image).await;
        }
    }

    fn wrong_secret(&self, name: &str) -> ConfigError {
        let reason = format!(
            "this node's override of {} is encrypted under another secret; give that one here, or as \
             password.encoder.old.secret",
            name.escape_debug()
        );
        self.file.error("password.encoder.secret", reason)
    }

    /// Has those of this node's passwords stored again that are under the old secret, or that should be encrypted
    /// and are not, or the reverse.
    async fn reseal(&self, image: &Image, channel: &ControllerChannel) -> Result<(), Refusal> {
        let id = self.file.node_id;
        let stale = image.broker_config(Some(id)).iter().filter_map(|(name, stored)| {
            let value = Some(self.vault.open(name, stored).filter(|opened| !opened.is_current)?.text);
            Some(IncrementalAlterableConfig { name: name.clone(), config_operation: SET, value })
        });
        let resource = self.seal(&IncrementalAlterConfigsResource {
            resource_type: ResourceKind::Broker as i8,
            resource_name: id.to_string(),
            configs: stale.collect(),
        })?;
        let count @ 1.. = resource.configs.len() else { return Ok(()) };
        let request = IncrementalAlterConfigsRequest { resources: vec![resource], validate_only: false };
        let answer = ask_as_node(channel, request, time::instant() + RESEAL_TIMEOUT).await?;
        if let Some(refused) = answer.response.responses.into_iter().find(|it| it.error_code.is_error()) {
            return Err(Refusal::new(refused.error_code, refused.error_message.unwrap_or_default()));
        }
        let form = if self.file.secrets.encrypt { "under password.encoder.secret" } else { "in clear" };
        info!("{count} password(s) of this node are now stored {form}");
        Ok(())
    }
}

/// The names of a node's overrides that are stored encrypted.
pub(crate) fn sealed_overrides(image: &Image, node: NodeId) -> Vec<&str> {
    let sealed = image.broker_config(Some(node)).iter().filter(|(_, stored)| Vault::is_sealed(stored));
    sealed.map(|(name, _)| name.as_str()).collect()
}

/// An override may lose its place through a change to another.
fn warn_of_new(before: &NodeConfig, config: &NodeConfig) {
    if let new @ [_, ..] =
        &Vec::from_iter(config.left_out.iter().filter(|it| !before.left_out.contains(it)))[..]
    {
        warn!("this node cannot run with these, and leaves them out: {}", abridge(new));
    }
    if let Some(warning) = config.cleaner_warning().filter(|it| Some(it) != before.cleaner_warning().as_ref())
    {
        warn!("{warning}");
    }
}

/// Logs what has changed in one layer, and which of the new values have no effect.
fn report(config: &NodeConfig, scope: Scope, old: &Overrides, new: &Overrides) {
    let whose = if scope == Scope::Node { "this node's overrides" } else { "the cluster's defaults" };
    let set = Vec::from_iter(new.keys().filter(|&name| old.get(name) != new.get(name)));
    let removed = old.keys().filter(|&name| !new.contains_key(name));
    if old != new {
        info!(
            "applying {whose}: {}",
            abridge(set.iter().copied().chain(removed).map(|it| it.escape_debug()))
        );
    }
    if let ignored @ [_, ..] = &config.ignored_overrides(scope, set)[..] {
        warn!(
            "Klamm does not act on these of {whose}: {}",
            abridge(ignored.iter().map(|it| it.escape_debug()))
        );
    }
}
