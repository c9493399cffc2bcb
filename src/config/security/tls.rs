//! The `ssl.*` settings of one listener or client.

use std::path::PathBuf;

use super::{Keys, Prefixed, Secret};
use crate::listeners::SecurityProtocol;
use crate::table::broker::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientAuth {
    None,
    Requested,
    Required,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TlsConfig {
    pub keystore: Option<PathBuf>,
    pub keystore_password: Option<Secret>,
    pub key_password: Option<Secret>,
    /// In PEM, in place of a key store.
    pub inline_key: Option<Secret>,
    pub inline_chain: Option<Secret>,
    pub truststore: Option<PathBuf>,
    pub truststore_password: Option<Secret>,
    pub inline_trust: Option<Secret>,
    pub client_auth: ClientAuth,
    /// Whether a server's certificate has to name the host that was dialled.
    pub checks_host_name: bool,
    pub protocols: Vec<String>,
    /// `ssl.protocol` holds outbound connections to TLS 1.2.
    pub dials_with_tls12: bool,
    /// Empty for all.
    pub cipher_suites: Vec<String>,
    pub principal_rules: String,
    pub keys: Keys,
}

impl TlsConfig {
    pub(super) fn read(mut settings: Prefixed<'_>, protocol: SecurityProtocol) -> Self {
        // A store's real format is told from its bytes.
        for key in [SSL_KEYSTORE_TYPE, SSL_TRUSTSTORE_TYPE] {
            settings.key(key.name);
        }
        // KIP-684: with SASL, only the listener's own setting asks for certificates.
        let client_auth: Option<String> = match protocol.has_sasl() {
            true => settings.own(SSL_CLIENT_AUTH.name),
            false => settings.optional(SSL_CLIENT_AUTH),
        };
        Self {
            keystore: settings.path(SSL_KEYSTORE_LOCATION),
            keystore_password: settings.secret(SSL_KEYSTORE_PASSWORD),
            key_password: settings.secret(SSL_KEY_PASSWORD),
            inline_key: settings.secret(SSL_KEYSTORE_KEY),
            inline_chain: settings.secret(SSL_KEYSTORE_CERTIFICATE_CHAIN),
            truststore: settings.path(SSL_TRUSTSTORE_LOCATION),
            truststore_password: settings.secret(SSL_TRUSTSTORE_PASSWORD),
            inline_trust: settings.secret(SSL_TRUSTSTORE_CERTIFICATES),
            client_auth: match client_auth.as_deref() {
                Some("required") => ClientAuth::Required,
                Some("requested") => ClientAuth::Requested,
                _ => ClientAuth::None,
            },
            checks_host_name: settings.text(SSL_ENDPOINT_IDENTIFICATION_ALGORITHM).is_some(),
            protocols: settings.get(SSL_ENABLED_PROTOCOLS),
            dials_with_tls12: settings.get(SSL_PROTOCOL).eq_ignore_ascii_case("TLSv1.2"),
            cipher_suites: settings.get(SSL_CIPHER_SUITES),
            principal_rules: settings.get(SSL_PRINCIPAL_MAPPING_RULES),
            keys: settings.keys,
        }
    }
}
