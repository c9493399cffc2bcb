//! One listener's TLS and SASL, loaded and ready for both directions.

use std::sync::Arc;

use klamm_config::NodeConfig;
use klamm_config::security::{ClientAuth, Fault, Mechanism, MechanismConfig, Protection, TlsConfig};
use klamm_net::{Dialer, Material, java_property};
use klamm_runtime::fs::Disk;
use klamm_runtime::task::Pool;
use klamm_security::PrincipalRules;
use klamm_security::sasl::Users;
use klamm_security::scram::Scram;
use klamm_tls::Tls;

use super::accounts::Derived;
use super::issuer::Issuer;

const KEYSTORE: &str = "ssl.keystore.location";
const TRUSTSTORE: &str = "ssl.truststore.location";
const ALLOWED_URLS: &str = "org.apache.kafka.sasl.oauthbearer.allowed.urls";

pub(super) struct Defence {
    /// What it was made from.
    pub protection: Protection,
    pub material: Material,
    pub tls: Option<Tls>,
    pub rules: Option<PrincipalRules>,
    pub offers: Vec<Offer>,
    pub dialer: Arc<Dialer>,
    pub derived: Derived,
    pub pool: Pool,
    pub warnings: Vec<Fault>,
    is_between_brokers: bool,
}

/// A mechanism that the listener accepts.
pub(super) struct Offer {
    pub config: MechanismConfig,
    pub check: Check,
}

pub(super) enum Check {
    Plain(Users),
    Scram(Scram),
    Bearer(Issuer),
}

impl Defence {
    pub async fn load(
        config: &NodeConfig,
        name: &str,
        material: Material,
        pool: &Pool,
        old: Option<&Self>,
    ) -> Result<Self, Fault> {
        let (protection, disk) = (config.security.protections[name].clone(), Disk::new(pool.clone()));
        let (settings, stores) = (protection.tls.clone(), material.stores.clone());
        let tls =
            pool.run(move || settings.map(|settings| Tls::new(&settings, &stores))).await.transpose()?;
        let rules = protection.tls.as_ref().map(|tls| {
            PrincipalRules::parse(&tls.principal_rules)
                .map_err(|why| tls.keys.fault("ssl.principal.mapping.rules", why))
        });
        let (mut offers, mut warnings) =
            (Vec::new(), Vec::from_iter(tls.iter().flat_map(|it| it.warnings.clone())));
        if let Some(sasl) = &protection.sasl {
            sasl.mechanisms().try_for_each(check_urls)?;
            for mechanism in &sasl.served {
                let modules = material.modules(sasl, mechanism)?;
                let check = match (Scram::of(mechanism.mechanism), mechanism.mechanism) {
                    (Some(scram), _) => Check::Scram(scram),
                    (None, Mechanism::Plain)
                        if modules.iter().any(|module| module.is_for(Mechanism::Plain)) =>
                    {
                        let users = Users::of(&modules);
                        let lack = "it has no user_NAME option, so nobody can log in with PLAIN";
                        warnings.extend(users.is_empty().then(|| material.jaas_fault(mechanism, lack)));
                        Check::Plain(users)
                    }
                    (None, Mechanism::Plain) => {
                        let reason = "PLAIN takes its users from a PlainLoginModule, in a JAAS line or in klamm.jaas.file";
                        return Err(material.jaas_fault(mechanism, reason));
                    }
                    (None, _) => {
                        let last = old.into_iter().flat_map(Self::issuers).next();
                        Check::Bearer(Issuer::load(mechanism, &modules, &disk, last).await?)
                    }
                };
                offers.push(Offer { config: mechanism.clone(), check });
            }
        }
        let mut defence = Self {
            dialer: Arc::new(Dialer::new(&protection, &material, tls.as_ref(), &disk)?),
            rules: rules.transpose()?,
            derived: Derived::default(),
            pool: pool.clone(),
            is_between_brokers: config.roles.broker && name == config.listeners.inter_broker_name,
            protection,
            material,
            tls,
            offers,
            warnings,
        };
        if config.listeners.broker.iter().chain(&config.listeners.controller).any(|it| it.name == name) {
            defence.check_served(name)?;
        }
        Ok(defence)
    }

    fn check_served(&mut self, name: &str) -> Result<(), Fault> {
        let Some((tls, settings)) = self.tls.as_ref().zip(self.protection.tls.as_ref()) else {
            return Ok(());
        };
        let Some(facts) = tls.facts() else {
            return Err(settings
                .keys
                .fault(KEYSTORE, format!("the listener {name} has TLS, and so needs a key store")));
        };
        if facts.expires_ms < klamm_runtime::time::wall_ms() {
            self.warnings.push(settings.keys.fault(key_setting(settings), "its certificate has expired"));
        }
        if settings.client_auth != ClientAuth::None
            && settings.truststore.is_none()
            && settings.inline_trust.is_none()
        {
            let risk =
                format!("so {name} takes a client's certificate from any authority that this machine trusts");
            self.warnings.push(settings.keys.fault(TRUSTSTORE, risk));
        }
        match tls.accepts(tls) {
            Err(cause) if self.is_between_brokers => Err(settings.keys.fault(
                key_setting(settings),
                format!("brokers reach each other on {name}, and would not accept this certificate: {cause}"),
            )),
            _ => Ok(()),
        }
    }

    /// Kafka's checks on a store that replaces another while the node runs (KIP-226, KIP-978).
    pub fn check_succession(&self, old: &Self, config: &NodeConfig) -> Result<(), Fault> {
        let (Some(new), Some(old), Some(settings)) = (&self.tls, &old.tls, &self.protection.tls) else {
            return Ok(());
        };
        let refuse = |reason: String| Err(settings.keys.fault(key_setting(settings), reason));
        if let Some((new, old)) = new.facts().zip(old.facts()) {
            if !config.security.allow_subject_changes && !new.subject.eq_ignore_ascii_case(&old.subject) {
                let (new, old) = (&new.subject, &old.subject);
                return refuse(format!(
                    "its subject is {new:?} and not {old:?}, which takes ssl.allow.dn.changes=true"
                ));
            }
            if new.expires_ms < klamm_runtime::time::wall_ms().min(old.expires_ms) {
                return refuse("its certificate has expired".to_owned());
            }
            let lost = old.alternative_names.difference(&new.alternative_names).next();
            if let Some(lost) = lost.filter(|_| !config.security.allow_name_changes) {
                return refuse(format!("it lacks the name {lost:?}, which takes ssl.allow.san.changes=true"));
            }
        }
        if !self.is_between_brokers {
            return Ok(());
        }
        old.accepts(new)
            .or_else(|cause| refuse(format!("brokers with the old trust store would refuse it: {cause}")))?;
        new.accepts(old).map_err(|cause| {
            settings
                .keys
                .fault(TRUSTSTORE, format!("it would refuse brokers with the old certificate: {cause}"))
        })
    }

    pub async fn refresh_keys(&self) {
        for issuer in self.issuers() {
            issuer.refresh().await;
        }
    }

    fn issuers(&self) -> impl Iterator<Item = &Issuer> {
        self.offers
            .iter()
            .filter_map(|offer| if let Check::Bearer(issuer) = &offer.check { Some(issuer) } else { None })
    }
}

fn key_setting(settings: &TlsConfig) -> &'static str {
    if settings.inline_key.is_some() { "ssl.keystore.certificate.chain" } else { KEYSTORE }
}

/// Whoever may change settings must not be able to make a node read its own files, or call into its network.
fn check_urls(config: &MechanismConfig) -> Result<(), Fault> {
    let allowed = java_property(ALLOWED_URLS).unwrap_or_default();
    match config.oauth.overridden_urls.iter().find(|(_, url)| !allowed.split(',').any(|it| it.trim() == url)) {
        Some((setting, _)) => Err(config.keys.fault(
            setting,
            format!("an override may name only a URL that -D{ALLOWED_URLS} lists in KAFKA_OPTS; or set it in the file"),
        )),
        None => Ok(()),
    }
}
