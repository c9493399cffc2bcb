//! The `sasl.*` settings of one listener or client.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use klamm_clock::millis;

use super::{Keys, Prefixed, Secret};
use crate::error::ConfigError;
use crate::layers::Source;
use crate::table::Key;
use crate::table::broker::*;
use crate::value::trim;

const JAAS: &str = "sasl.jaas.config";
/// Only a client has it.
const MECHANISM: &str = "sasl.mechanism";
/// The table lets these name nothing but what Klamm does anyway.
const CLASSES: [&str; 4] = [
    SASL_LOGIN_CALLBACK_HANDLER_CLASS.name,
    SASL_OAUTHBEARER_JWT_RETRIEVER_CLASS.name,
    SASL_OAUTHBEARER_JWT_VALIDATOR_CLASS.name,
    SASL_SERVER_CALLBACK_HANDLER_CLASS.name,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mechanism {
    Plain,
    ScramSha256,
    ScramSha512,
    OAuthBearer,
}

impl Mechanism {
    pub const ALL: [Self; 4] = [Self::Plain, Self::ScramSha256, Self::ScramSha512, Self::OAuthBearer];

    pub fn name(self) -> &'static str {
        ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"][self as usize]
    }

    fn named(name: &str) -> Result<Self, String> {
        Self::ALL.into_iter().find(|known| known.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
            let cause =
                if name.eq_ignore_ascii_case("GSSAPI") { "Klamm has no Kerberos (GSSAPI); " } else { "" };
            format!("{cause}choose out of {}", Self::ALL.map(Self::name).join(", "))
        })
    }
}

impl fmt::Display for Mechanism {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SaslConfig {
    /// Those that the listener accepts. Empty if it is only dialled.
    pub served: Vec<MechanismConfig>,
    /// How to log in to others, if it is dialled.
    pub login: Option<MechanismConfig>,
    /// For the mechanisms without a JAAS line.
    pub jaas_file: Option<PathBuf>,
    /// The names to look for in a JAAS file, best first.
    pub jaas_sections: Vec<String>,
    keys: Keys,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MechanismConfig {
    pub mechanism: Mechanism,
    pub jaas: Option<Secret>,
    /// `connections.max.reauth.ms`.
    pub max_session: Option<Duration>,
    pub oauth: OAuthConfig,
    pub keys: Keys,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OAuthConfig {
    pub jwks_url: Option<String>,
    pub jwks_refresh: Duration,
    /// The first pause between attempts at a URL, and how long they go on.
    pub jwks_backoff: (Duration, Duration),
    pub audiences: Vec<String>,
    pub issuer: Option<String>,
    pub subject_claim: String,
    pub clock_skew_ms: i64,
    pub token_url: Option<String>,
    pub client_id: Option<String>,
    pub client_secret: Option<Secret>,
    pub scope: Option<String>,
    /// Those of the two URLs that a client has chosen, and not the file, each after its setting.
    pub overridden_urls: Vec<(&'static str, String)>,
}

impl SaslConfig {
    pub(super) fn for_listener(
        mut settings: Prefixed<'_>,
        name: &str,
        is_served: bool,
        login: Option<Key<String>>,
    ) -> Result<Self, ConfigError> {
        let mut served = Vec::new();
        if is_served {
            let refuse = |settings: &Prefixed<'_>, why: String| {
                settings.error(SASL_ENABLED_MECHANISMS.name, format!("for the listener {name}, {why}"))
            };
            for text in settings.get(SASL_ENABLED_MECHANISMS) {
                let mechanism = Mechanism::named(&text).map_err(|why| refuse(&settings, why))?;
                served.push(MechanismConfig::read(settings.under(mechanism.name()), mechanism));
            }
            if served.is_empty() {
                return Err(refuse(&settings, "name at least one mechanism".to_owned()));
            }
        }
        let login = login.map(|key| {
            let (setting, text) = (key.name, settings.get(key));
            let mechanism = Mechanism::named(&text).map_err(|why| settings.error(setting, why))?;
            if is_served && served.iter().all(|it| it.mechanism != mechanism) {
                return Err(
                    settings.error(setting, format!("it is not in sasl.enabled.mechanisms of {name}"))
                );
            }
            Ok(MechanismConfig::read(settings.under(mechanism.name()), mechanism))
        });
        Ok(Self {
            login: login.transpose()?,
            served,
            jaas_file: settings.layers.optional(KLAMM_JAAS_FILE).map(PathBuf::from),
            jaas_sections: vec![format!("{}.KafkaServer", name.to_lowercase()), "KafkaServer".to_owned()],
            keys: settings.keys,
        })
    }

    pub(super) fn for_client(mut settings: Prefixed<'_>) -> Result<Self, ConfigError> {
        let (layers, key) = (settings.layers, settings.key(MECHANISM));
        let mechanism = Mechanism::named(layers.file.get(&key).unwrap_or("GSSAPI"));
        let mechanism = mechanism.map_err(|why| layers.error(&key, why))?;
        Ok(Self {
            served: Vec::new(),
            login: Some(MechanismConfig::read(settings.clone(), mechanism)),
            jaas_file: None,
            jaas_sections: vec!["KafkaClient".to_owned()],
            keys: settings.keys,
        })
    }

    pub fn mechanisms(&self) -> impl Iterator<Item = &MechanismConfig> {
        self.served.iter().chain(&self.login)
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &Keys> {
        self.mechanisms().map(|mechanism| &mechanism.keys).chain([&self.keys])
    }
}

impl MechanismConfig {
    fn read(mut settings: Prefixed<'_>, mechanism: Mechanism) -> Self {
        for name in CLASSES {
            settings.key(name);
        }
        let is_oauth = mechanism == Mechanism::OAuthBearer;
        Self {
            mechanism,
            // As in Kafka, a node takes a JAAS line only under both the listener and the mechanism.
            jaas: settings.own(JAAS).filter(|line: &String| !line.is_empty()).map(Secret),
            max_session: Some(settings.get(CONNECTIONS_MAX_REAUTH_MS)).filter(|&ms| ms > 0).map(millis),
            oauth: if is_oauth { OAuthConfig::read(&mut settings) } else { OAuthConfig::default() },
            keys: settings.keys,
        }
    }
}

impl OAuthConfig {
    fn read(settings: &mut Prefixed<'_>) -> Self {
        let urls = [SASL_OAUTHBEARER_JWKS_ENDPOINT_URL.name, SASL_OAUTHBEARER_TOKEN_ENDPOINT_URL.name];
        let overridden_urls = urls.into_iter().filter_map(|name| {
            let key = settings.key(name);
            let strongest = settings.layers.candidates([key.as_str()].into_iter()).next()?;
            let is_override = matches!(strongest.source, Source::DynamicBroker | Source::DynamicCluster);
            is_override.then(|| (name, trim(strongest.text).to_owned()))
        });
        Self {
            overridden_urls: overridden_urls.collect(),
            jwks_url: settings.text(SASL_OAUTHBEARER_JWKS_ENDPOINT_URL),
            jwks_refresh: millis(settings.get(SASL_OAUTHBEARER_JWKS_ENDPOINT_REFRESH_MS)),
            jwks_backoff: (
                millis(settings.get(SASL_OAUTHBEARER_JWKS_ENDPOINT_RETRY_BACKOFF_MS)),
                millis(settings.get(SASL_OAUTHBEARER_JWKS_ENDPOINT_RETRY_BACKOFF_MAX_MS)),
            ),
            audiences: settings.get(SASL_OAUTHBEARER_EXPECTED_AUDIENCE),
            issuer: settings.text(SASL_OAUTHBEARER_EXPECTED_ISSUER),
            subject_claim: settings.get(SASL_OAUTHBEARER_SUB_CLAIM_NAME),
            clock_skew_ms: i64::from(settings.get(SASL_OAUTHBEARER_CLOCK_SKEW_SECONDS)) * 1000,
            token_url: settings.text(SASL_OAUTHBEARER_TOKEN_ENDPOINT_URL),
            client_id: settings.text(SASL_OAUTHBEARER_CLIENT_CREDENTIALS_CLIENT_ID),
            client_secret: settings.secret(SASL_OAUTHBEARER_CLIENT_CREDENTIALS_CLIENT_SECRET),
            scope: settings.text(SASL_OAUTHBEARER_SCOPE),
        }
    }
}
