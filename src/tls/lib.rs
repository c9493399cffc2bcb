//! From Kafka's `ssl.*` settings and the bytes of its stores to what rustls needs.
//!
//! It accepts the stores and certificates that Java does, wherever rustls can use their keys.

mod certificate;
mod der;
mod identity;
mod legacy;
mod stores;
mod suites;
#[cfg(test)]
mod tests;
mod trust;
mod verifiers;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
pub use certificate::{Facts, subject_of};
use identity::Identity;
use klamm_config::security::{ClientAuth, Fault, TlsConfig};
use rustls::pki_types::UnixTime;
use rustls::server::NoServerSessionStorage;
use rustls::sign::SingleCertAndKey;
use rustls::time_provider::TimeProvider;
use rustls::{ClientConfig, ServerConfig};
use suites::Suites;
use trust::{Purpose, Trust};
use verifiers::{ClientVerifier, ServerVerifier};

/// The contents of the files that a [`TlsConfig`] names.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Stores {
    pub keystore: Option<Bytes>,
    pub truststore: Option<Bytes>,
    /// The machine's authorities in PEM, for a configuration that trusts none of its own.
    pub system_roots: Option<Bytes>,
}

/// TLS as one listener or client has it, for both directions.
pub struct Tls {
    /// `None` without a key.
    pub server: Option<Arc<ServerConfig>>,
    pub client: Arc<ClientConfig>,
    /// About settings that work, but not quite as they are written.
    pub warnings: Vec<Fault>,
    identity: Option<Identity>,
    trust: Arc<Trust>,
    client_auth: ClientAuth,
}

impl Tls {
    /// Opening a store takes some tens of milliseconds.
    pub fn new(config: &TlsConfig, stores: &Stores) -> Result<Self, Fault> {
        let Suites { provider, served, dialled, warnings } = Suites::choose(config)?;
        let (identity, trust) = (Identity::load(config, stores)?, Arc::new(Trust::load(config, stores)?));
        let unfit = |error| config.keys.fault("ssl.enabled.protocols", error);
        let resolver = identity.as_ref().map(|it| Arc::new(SingleCertAndKey::from(Arc::clone(&it.key))));

        let verifier = ServerVerifier { trust: Arc::clone(&trust), checks_name: config.checks_host_name };
        let client = ClientConfig::builder_with_details(Arc::clone(&provider), Arc::new(Clock))
            .with_protocol_versions(&dialled)
            .map_err(unfit)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut client = match &resolver {
            Some(resolver) => client.with_client_cert_resolver(resolver.clone()),
            None => client.with_no_client_auth(),
        };
        client.resumption = rustls::client::Resumption::disabled();

        let server = ServerConfig::builder_with_details(provider, Arc::new(Clock))
            .with_protocol_versions(&served)
            .map_err(unfit)?
            .with_client_cert_verifier(Arc::new(ClientVerifier::new(Arc::clone(&trust), config.client_auth)));
        let server = resolver.map(|resolver| {
            let mut server = server.with_cert_resolver(resolver);
            // Without resumption, every connection's certificate is judged at its own time by the current store.
            (server.session_storage, server.send_tls13_tickets) = (Arc::new(NoServerSessionStorage {}), 0);
            Arc::new(server)
        });
        Ok(Self {
            server,
            client: Arc::new(client),
            warnings,
            identity,
            trust,
            client_auth: config.client_auth,
        })
    }

    /// Of the certificate that it presents.
    pub fn facts(&self) -> Option<&Facts> {
        self.identity.as_ref().map(|identity| &identity.facts)
    }

    /// Whether a node with this TLS would take the certificate of one with `other`, whichever of them dials.
    pub fn accepts(&self, other: &Self) -> Result<(), String> {
        let Some((leaf, rest)) = other.identity.as_ref().and_then(|it| it.key.cert.split_first()) else {
            return Ok(());
        };
        let purposes =
            [Some(Purpose::Server), (self.client_auth != ClientAuth::None).then_some(Purpose::Client)];
        let mut verdicts =
            purposes.into_iter().flatten().map(|it| self.trust.verify(leaf, rest, it, Clock::now()));
        verdicts.try_for_each(|verdict| verdict.map_err(|error| explain(&error)))
    }
}

/// A failure of TLS in an operator's words.
pub fn explain(error: &rustls::Error) -> String {
    use rustls::AlertDescription as Alert;
    use rustls::CertificateError as Flaw;
    use rustls::Error::*;
    let flaw = match error {
        InvalidCertificate(Flaw::UnknownIssuer) => "the certificate's issuer is not in the trust store",
        InvalidCertificate(
            Flaw::BadSignature
            | Flaw::UnsupportedSignatureAlgorithmContext { .. }
            | Flaw::UnsupportedSignatureAlgorithmForPublicKeyContext { .. },
        ) => {
            "the certificate is not signed with its issuer's key, or in a way that Klamm lacks: by RSA under 2048 \
             bits or P-521, with ECDSA and SHA-512, or with a PSS salt that is not as long as the hash"
        }
        InvalidCertificate(Flaw::Expired | Flaw::ExpiredContext { .. }) => "a certificate has expired",
        InvalidCertificate(Flaw::NotValidYet | Flaw::NotValidYetContext { .. }) => {
            "a certificate is not valid yet"
        }
        InvalidCertificate(Flaw::NotValidForName) => {
            "the certificate does not name this host (ssl.endpoint.identification.algorithm)"
        }
        InvalidCertificate(Flaw::InvalidPurpose | Flaw::InvalidPurposeContext { .. }) => {
            "the certificate's key usage does not allow this side of a connection"
        }
        NoCertificatesPresented => "it has no certificate, and ssl.client.auth requires one",
        AlertReceived(Alert::CertificateRequired) => {
            "the peer requires a certificate (ssl.keystore.location)"
        }
        AlertReceived(Alert::UnknownCA | Alert::BadCertificate | Alert::CertificateUnknown) => {
            "the peer does not accept our certificate"
        }
        InvalidMessage(rustls::InvalidMessage::InvalidContentType) => "the peer does not speak TLS",
        PeerIncompatible(cause) => {
            return format!("the two ends share no protocol or cipher suite ({cause:?})");
        }
        other => return other.to_string(),
    };
    flaw.to_owned()
}

#[derive(Debug)]
struct Clock;

impl Clock {
    fn now() -> UnixTime {
        UnixTime::since_unix_epoch(Duration::from_millis(
            klamm_runtime::time::wall_ms().max(0).unsigned_abs(),
        ))
    }
}

impl TimeProvider for Clock {
    fn current_time(&self) -> Option<UnixTime> {
        Some(Self::now())
    }
}
