//! The keys that bearer tokens are checked against, from `sasl.oauthbearer.jwks.endpoint.url` (KIP-768).
//!
//! A login never waits for the issuer. A token with an unknown key is refused, and has the keys fetched again soon.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use klamm_config::security::{Fault, MechanismConfig};
use klamm_net::http::Url;
use klamm_runtime::fs::Disk;
use klamm_runtime::sync::{Mutex, Watch};
use klamm_runtime::time::{self, Instant};
use klamm_security::jaas::Module;
use klamm_security::jwt::KeySet;
use tracing::{info, warn};

const URL: &str = "sasl.oauthbearer.jwks.endpoint.url";
/// Strangers can ask for a fetch, so they get one no more often than this.
const LEAST_INTERVAL: Duration = Duration::from_secs(10);

pub(super) struct Issuer {
    written: String,
    url: Url,
    interval: Duration,
    disk: Disk,
    keys: Watch<KeySet>,
    is_wanted: AtomicBool,
    /// When the last fetch began, and why it failed.
    last: Mutex<(Instant, Option<String>)>,
}

impl Issuer {
    /// With the same URL as `old` it starts from those keys, so that renewing a certificate takes no issuer.
    pub async fn load(
        config: &MechanismConfig,
        modules: &[Module],
        disk: &Disk,
        old: Option<&Self>,
    ) -> Result<Self, Fault> {
        let (oauth, fault) = (&config.oauth, |reason: &str| config.keys.fault(URL, reason));
        let written = oauth
            .jwks_url
            .clone()
            .ok_or_else(|| fault("OAUTHBEARER takes it, as Klamm accepts no unsigned tokens"))?;
        let options = modules.iter().find(|it| it.is_for(config.mechanism)).map(|it| it.options.clone());
        let issuer = Self {
            url: Url::parse(&written, &options.unwrap_or_default()).map_err(|why| fault(&why))?,
            interval: oauth.jwks_refresh.max(Duration::from_secs(1)),
            disk: disk.clone(),
            keys: Watch::default(),
            is_wanted: AtomicBool::new(false),
            last: Mutex::new((time::instant(), None)),
            written,
        };
        if let Some(old) = old.filter(|old| old.written == issuer.written) {
            issuer.keys.set(old.keys());
            issuer.last.lock().0 = old.last.lock().0;
            return Ok(issuer);
        }
        let (mut pause, deadline) =
            (oauth.jwks_backoff.0.max(Duration::from_millis(1)), time::instant() + oauth.jwks_backoff.1);
        loop {
            match issuer.fetch().await {
                Ok(keys) => break issuer.keys.set(keys),
                Err(why) if issuer.url.is_file() || time::instant() + pause > deadline => {
                    return Err(fault(&why));
                }
                Err(_) => time::sleep(pause).await,
            }
            pause *= 2;
        }
        Ok(issuer)
    }

    pub fn keys(&self) -> Arc<KeySet> {
        self.keys.get()
    }

    pub fn want_refresh(&self) {
        self.is_wanted.store(true, Ordering::Relaxed);
    }

    /// Fetches the keys if that is due. If it fails, the old ones stay.
    pub async fn refresh(&self) {
        let (now, (fetched_at, last_failure)) = (time::instant(), self.last.lock().clone());
        let is_urgent = self.is_wanted.load(Ordering::Relaxed) || last_failure.is_some();
        let interval = if is_urgent { self.interval.min(LEAST_INTERVAL) } else { self.interval };
        if !self.url.is_file() && now - fetched_at < interval {
            return;
        }
        self.is_wanted.store(false, Ordering::Relaxed);
        let outcome = self.fetch().await;
        *self.last.lock() = (now, outcome.as_ref().err().cloned());
        match outcome {
            Ok(keys) if keys != *self.keys() => {
                info!("bearer tokens are now checked against new keys from {URL}");
                self.keys.set(keys);
            }
            Err(why) if Some(&why) != last_failure.as_ref() => {
                warn!("the last keys from {URL} stay in use: {why}")
            }
            Ok(_) | Err(_) => {}
        }
    }

    async fn fetch(&self) -> Result<KeySet, String> {
        KeySet::parse(&self.url.get(&self.disk).await?)
    }
}
