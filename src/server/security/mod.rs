//! The TLS and SASL in force on each listener, kept in step with the settings and with the files that they name.
//!
//! Invariants:
//! - A listener is never served or dialled with less protection than its settings give it. Without a [`Defence`] it
//!   refuses connections.
//! - A defence is replaced whole, and only by one that has loaded. Open connections keep the one that they met.

mod accounts;
mod defence;
mod issuer;
mod login;

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use defence::Defence;
use klamm_config::security::{Fault, Protection};
use klamm_config::{ConfigError, NodeConfig};
use klamm_metadata::Image;
use klamm_net::{Dialer, Material};
use klamm_protocol::records::metadata::MetadataRecord;
use klamm_runtime::fs::Disk;
use klamm_runtime::sync::{AsyncMutex, Watch};
use klamm_runtime::task::Pool;
use klamm_runtime::time;
pub(crate) use login::Door;
use tracing::{error, info, warn};

/// How often stores, JAAS files and key sets in files are read again.
const REVIEW_INTERVAL: Duration = Duration::from_secs(2);
/// For handshakes and for opening stores. They are apart from the disks' threads, which may stall.
const THREADS: usize = 2;

/// Clones share everything.
#[derive(Clone, Default)]
pub(crate) struct Security(Arc<Shared>);

#[derive(Default)]
struct Shared {
    /// For each listener that is not PLAINTEXT.
    posts: Watch<BTreeMap<String, Post>>,
    /// Held while they are brought up to date.
    turn: AsyncMutex<()>,
    pool: OnceLock<Pool>,
    /// The super users' credentials that were on disk at the start.
    stored: Watch<accounts::Stored>,
}

#[derive(Clone)]
struct Post {
    wanted: Arc<Protection>,
    defence: Option<Arc<Defence>>,
    /// Why that is not what is wanted, or what the files hold.
    complaint: Option<ConfigError>,
}

impl Security {
    /// Loads what `config` asks for and has changed. A listener for which that fails keeps what it had.
    pub async fn adopt(&self, config: &NodeConfig) {
        if config.security.protections.is_empty() && self.0.posts.get().is_empty() {
            return;
        }
        let _turn = self.0.turn.lock().await;
        self.renew(config).await;
    }

    /// Picks up renewed files and fetches key sets, for as long as it is polled.
    pub async fn keep_current(&self, configs: Watch<NodeConfig>) -> ! {
        loop {
            configs.wait_for(|config| !config.security.protections.is_empty()).await;
            time::sleep(REVIEW_INTERVAL).await;
            {
                let (_turn, config) = (self.0.turn.lock().await, configs.get());
                // The defences may be a step ahead of the settings, and must not be taken back.
                if self.is_for(&config) {
                    self.renew(&config).await;
                }
            }
            for defence in Vec::from_iter(self.0.posts.get().values().filter_map(|post| post.defence.clone()))
            {
                defence.refresh_keys().await;
            }
        }
    }

    /// Refuses a change with which a listener could not be protected, or that fails Kafka's checks on a new store.
    /// `is_named` says whether the change names one of a listener's keys, perhaps only to have its file read again.
    pub async fn vet(
        &self,
        (current, proposed): (&NodeConfig, &NodeConfig),
        is_named: impl Fn(&Protection) -> bool,
    ) -> Result<(), ConfigError> {
        for (name, protection) in &proposed.security.protections {
            if current.security.protections.get(name) != Some(protection) || is_named(protection) {
                let old = self.defence(name);
                let loaded = self.load(proposed, name, old.as_ref(), true).await;
                loaded.map_err(|fault| proposed.explain(&fault))?;
            }
        }
        Ok(())
    }

    /// Lets the voters log in to each other before they have a quorum. `seed` are the formatter's records.
    pub fn recall_users(&self, config: &NodeConfig, on_disk: &Image, seed: &[MetadataRecord]) {
        let seeded = seed.iter().filter_map(|record| match record {
            MetadataRecord::UserScramCredential(credential) => Some(credential),
            _ => None,
        });
        let is_served = |name: &str| {
            config
                .security
                .authorizer
                .as_ref()
                .is_none_or(|it| it.super_users.contains(&format!("User:{name}")))
        };
        let users = seeded.chain(on_disk.scram_credentials()).filter(|it| is_served(&it.name));
        self.0
            .stored
            .set(accounts::Stored::from_iter(users.map(|it| ((it.name.clone(), it.mechanism), it.clone()))));
    }

    /// What stands in the way of a start.
    pub fn check(&self) -> Result<(), ConfigError> {
        self.check_those(|_| true)
    }

    /// The same before the quorum has been heard, when `known` is the newest metadata on disk. An override there may
    /// yet mend a listener of the broker's.
    pub fn check_early(&self, file: &NodeConfig, known: &Image) -> Result<(), ConfigError> {
        let has_overrides = known
            .broker_config(Some(file.node_id))
            .keys()
            .any(|key| ["listener", "ssl.", "sasl."].iter().any(|prefix| key.starts_with(prefix)));
        self.check_those(|name| !has_overrides || file.listeners.broker.iter().all(|it| it.name != name))
    }

    /// Every listener's complaint, and the warnings of those that have loaded.
    pub fn findings(&self) -> (Vec<ConfigError>, Vec<Fault>) {
        let posts = self.0.posts.get();
        let warnings =
            posts.values().flat_map(|post| &post.defence).flat_map(|defence| defence.warnings.clone());
        (posts.values().filter_map(|post| post.complaint.clone()).collect(), warnings.collect())
    }

    pub fn dialer(&self, listener: &str) -> io::Result<Arc<Dialer>> {
        match self.0.posts.get().get(listener) {
            None => Ok(Arc::default()),
            Some(Post { defence: Some(defence), .. }) => Ok(Arc::clone(&defence.dialer)),
            Some(_) => Err(io::Error::other(format!("the security settings of {listener} cannot be used"))),
        }
    }

    /// When the certificate of each listener ends, and whether a newer one or newer settings have been refused.
    pub fn survey(&self) -> Vec<(String, Option<i64>, bool)> {
        let expiry = |post: &Post| Some(post.defence.as_ref()?.tls.as_ref()?.facts()?.expires_ms);
        self.0
            .posts
            .get()
            .iter()
            .map(|(name, post)| (name.clone(), expiry(post), post.complaint.is_some()))
            .collect()
    }

    fn check_those(&self, matters: impl Fn(&str) -> bool) -> Result<(), ConfigError> {
        let posts = self.0.posts.get();
        posts
            .iter()
            .filter(|(name, _)| matters(name))
            .find_map(|(_, post)| post.complaint.clone())
            .map_or(Ok(()), Err)
    }

    fn defence(&self, listener: &str) -> Option<Arc<Defence>> {
        self.0.posts.get().get(listener)?.defence.clone()
    }

    fn is_for(&self, config: &NodeConfig) -> bool {
        let posts = self.0.posts.get();
        posts.iter().map(|(name, post)| (name, &*post.wanted)).eq(&config.security.protections)
    }

    async fn renew(&self, config: &NodeConfig) {
        let (before, mut posts) = (self.0.posts.get(), BTreeMap::new());
        for (name, wanted) in &config.security.protections {
            let old = before.get(name).and_then(|post| post.defence.as_ref());
            // New settings have been vetted, or are those of a start.
            let is_renewal = old.is_some_and(|old| old.protection == *wanted);
            let (defence, complaint) = match self.load(config, name, old, is_renewal).await {
                Ok(new) => {
                    if !old.is_some_and(|old| Arc::ptr_eq(old, &new)) {
                        report(config, name, &new, old.is_some());
                    }
                    (Some(new), None)
                }
                Err(fault) => (old.cloned(), Some(config.explain(&fault))),
            };
            let is_news = before.get(name).map_or(!before.is_empty(), |post| post.complaint != complaint);
            if let Some(complaint) = complaint.as_ref().filter(|_| is_news) {
                let outlook =
                    if defence.is_some() { "keeps its old TLS and SASL" } else { "refuses connections" };
                error!("the listener {name} {outlook}: {complaint}");
            }
            posts.insert(name.clone(), Post { wanted: Arc::new(wanted.clone()), defence, complaint });
        }
        self.0.posts.set(posts);
    }

    /// Gives `old` itself if nothing has changed.
    async fn load(
        &self,
        config: &NodeConfig,
        name: &str,
        old: Option<&Arc<Defence>>,
        is_checked: bool,
    ) -> Result<Arc<Defence>, Fault> {
        let (protection, pool) = (&config.security.protections[name], self.pool()?);
        let material = Material::read(protection, &Disk::new(pool.clone())).await?;
        if let Some(old) = old.filter(|old| old.protection == *protection && old.material == material) {
            return Ok(Arc::clone(old));
        }
        let new = Defence::load(config, name, material, pool, old.map(Arc::as_ref)).await?;
        if let Some(old) = old.filter(|_| is_checked) {
            new.check_succession(old, config)?;
        }
        Ok(Arc::new(new))
    }

    fn pool(&self) -> Result<&Pool, Fault> {
        if let Some(pool) = self.0.pool.get() {
            return Ok(pool);
        }
        let failure =
            |error| Fault { key: "listeners".to_owned(), reason: format!("cannot start a thread: {error}") };
        let pool = Pool::start("security", THREADS).map_err(failure)?;
        Ok(self.0.pool.get_or_init(|| pool))
    }
}

fn report(config: &NodeConfig, name: &str, new: &Defence, is_replacement: bool) {
    new.warnings.iter().for_each(|fault| warn!("{}", config.explain(fault)));
    if is_replacement {
        info!("new connections on {name} get its renewed TLS and SASL");
    }
}
