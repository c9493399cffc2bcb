//! Who may connect and what they may do: TLS and SASL for each listener, the authorizer, and delegation tokens.
//!
//! These views only gather settings. Whoever opens the stores and reads the JAAS lines reports a [`Fault`].

mod prefixed;
mod sasl;
mod tls;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use klamm_clock::millis;
use prefixed::Prefixed;
pub use prefixed::{Fault, Keys};
pub use sasl::{Mechanism, MechanismConfig, OAuthConfig, SaslConfig};
pub use tls::{ClientAuth, TlsConfig};

use crate::error::{ConfigError, quote};
use crate::layers::Layers;
use crate::listeners::{Listeners, SecurityProtocol};
use crate::source::StaticConfig;
use crate::table::broker::*;
use crate::value::trim;
use crate::views::Roles;

/// Text that `Debug` does not show.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[hidden]")
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SecurityConfig {
    /// By listener, for each that this node serves or dials and that is not PLAINTEXT.
    pub protections: BTreeMap<String, Protection>,
    pub authorizer: Option<AuthorizerConfig>,
    /// The listeners on which super users are served before the ACLs are loaded.
    pub early_start: Vec<String>,
    pub tokens: Option<TokenConfig>,
    /// How long a failed login waits for its answer.
    pub failure_delay: Duration,
    /// What a connection is allowed until it has logged in.
    pub login_timeout: Duration,
    pub login_max_bytes: usize,
    /// Whether a renewed certificate may have another subject, and fewer alternative names.
    pub allow_subject_changes: bool,
    pub allow_name_changes: bool,
}

/// The TLS and SASL settings of one listener, or of a client.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Protection {
    pub tls: Option<TlsConfig>,
    pub sasl: Option<SaslConfig>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AuthorizerConfig {
    /// Each as `TYPE:NAME`.
    pub super_users: BTreeSet<String>,
    pub allow_if_no_acl: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TokenConfig {
    pub secret: Secret,
    pub max_lifetime_ms: i64,
    pub renew_period_ms: i64,
    pub sweep_interval: Duration,
}

impl SecurityConfig {
    pub(crate) fn read(layers: &Layers, roles: Roles, listeners: &Listeners) -> Result<Self, ConfigError> {
        let served =
            || listeners.broker.iter().chain(&listeners.controller).map(|it| (&it.name, it.protocol));
        let (controller, mut protections) = (&listeners.controller_name, BTreeMap::new());
        for (name, protocol) in served().chain([(controller, listeners.controller_protocol)]) {
            let login = if name == controller {
                Some(SASL_MECHANISM_CONTROLLER_PROTOCOL)
            } else {
                (roles.broker && *name == listeners.inter_broker_name)
                    .then_some(SASL_MECHANISM_INTER_BROKER_PROTOCOL)
            };
            let is_served = served().any(|(other, _)| other == name);
            let settings = Prefixed::for_listener(layers, name);
            let tls = protocol.has_tls().then(|| TlsConfig::read(settings.clone(), protocol));
            let sasl =
                protocol.has_sasl().then(|| SaslConfig::for_listener(settings, name, is_served, login));
            if protocol != SecurityProtocol::Plaintext {
                protections.insert(name.clone(), Protection { tls, sasl: sasl.transpose()? });
            }
        }
        let early_start = match layers.optional(EARLY_START_LISTENERS) {
            Some(names) => names.iter().map(|name| name.to_uppercase()).collect(),
            None => Vec::from_iter(listeners.controller.iter().map(|it| it.name.clone())),
        };
        if let Some(name) =
            early_start.iter().find(|&name| name != controller && served().all(|it| it.0 != name))
        {
            return Err(
                layers.error(EARLY_START_LISTENERS.name, format!("{} is not in listeners", quote(name)))
            );
        }
        let secret = layers.optional(DELEGATION_TOKEN_SECRET_KEY).filter(|secret| !secret.is_empty());
        Ok(Self {
            protections,
            authorizer: AuthorizerConfig::read(layers)?,
            early_start,
            tokens: secret.map(|secret| TokenConfig {
                secret: Secret(secret),
                max_lifetime_ms: layers.get(DELEGATION_TOKEN_MAX_LIFETIME_MS),
                renew_period_ms: layers.get(DELEGATION_TOKEN_EXPIRY_TIME_MS),
                sweep_interval: millis(layers.get(DELEGATION_TOKEN_EXPIRY_CHECK_INTERVAL_MS)),
            }),
            failure_delay: millis(layers.get(CONNECTION_FAILED_AUTHENTICATION_DELAY_MS)),
            login_timeout: millis(layers.get(KLAMM_AUTHENTICATION_TIMEOUT_MS)),
            login_max_bytes: usize::try_from(layers.get(SASL_SERVER_MAX_RECEIVE_SIZE)).unwrap_or(usize::MAX),
            allow_subject_changes: layers.get(SSL_ALLOW_DN_CHANGES),
            allow_name_changes: layers.get(SSL_ALLOW_SAN_CHANGES),
        })
    }

    /// Whether `key`, which has a listener prefix, gives one of the listeners a setting.
    pub(crate) fn acts_on(&self, key: &str) -> bool {
        self.protections.values().any(|protection| protection.acts_on(key))
    }

    pub(crate) fn warning(&self, layers: &Layers) -> Option<String> {
        let is_odd =
            |user: &String| !user.starts_with("User:") || user.contains(",User:") || user.contains(", User:");
        if self.authorizer.iter().flat_map(|it| &it.super_users).any(is_odd) {
            let reason = "no login matches one of these; each starts with User:, and semicolons part them";
            return Some(layers.problem(SUPER_USERS.name, reason));
        }
        let idle =
            [SUPER_USERS.name, ALLOW_EVERYONE_IF_NO_ACL_FOUND.name].into_iter().find(|it| layers.is_set(it));
        let reason = "without authorizer.class.name this has no effect, and everyone may do everything";
        idle.filter(|_| self.authorizer.is_none()).map(|key| layers.problem(key, reason))
    }
}

impl Protection {
    /// From a client's properties, whose providers have been asked.
    pub fn of_client(file: &StaticConfig) -> Result<Self, ConfigError> {
        const PROTOCOL: &str = "security.protocol";
        let protocol =
            SecurityProtocol::named(file.get(PROTOCOL).unwrap_or("PLAINTEXT")).ok_or_else(|| {
                file.error(PROTOCOL, "expected one of PLAINTEXT, SSL, SASL_PLAINTEXT, SASL_SSL")
            })?;
        let mut own = file.clone();
        own.entries.retain(|key, _| key.starts_with("ssl.") || key.starts_with("sasl."));
        crate::checks::each_value(&own)?;
        let layers = Layers { file: own.into(), ..Layers::default() };
        let settings = Prefixed::for_client(&layers);
        let tls = protocol.has_tls().then(|| TlsConfig::read(settings.clone(), protocol));
        Ok(Self { tls, sasl: protocol.has_sasl().then(|| SaslConfig::for_client(settings)).transpose()? })
    }

    pub fn acts_on(&self, key: &str) -> bool {
        self.tls
            .iter()
            .map(|tls| &tls.keys)
            .chain(self.sasl.iter().flat_map(SaslConfig::keys))
            .any(|it| it.has(key))
    }
}

impl AuthorizerConfig {
    fn read(layers: &Layers) -> Result<Option<Self>, ConfigError> {
        if layers.get(AUTHORIZER_CLASS_NAME).is_empty() {
            return Ok(None);
        }
        let listed = layers.optional(SUPER_USERS).unwrap_or_default();
        let super_users: BTreeSet<_> = listed.split(';').map(trim).filter(|it| !it.is_empty()).collect();
        if super_users.iter().any(|user| !user.contains(':')) {
            let reason = "expected principals such as User:alice, with semicolons between them";
            return Err(layers.error(SUPER_USERS.name, reason));
        }
        let super_users = super_users.into_iter().map(str::to_owned).collect();
        Ok(Some(Self { super_users, allow_if_no_acl: layers.get(ALLOW_EVERYONE_IF_NO_ACL_FOUND) }))
    }
}
