//! The certificates that are trusted, and whether a peer's chain leads to one.

use klamm_config::security::{Fault, TlsConfig};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DistinguishedName, Error, RootCertStore};
use x509_parser::prelude::X509Certificate;

use crate::certificate::parse;
use crate::stores::{self, Flaw};
use crate::suites::signatures;
use crate::{Stores, legacy};

/// A peer that sends more certificates is refused.
const MAX_CHAIN: usize = 16;
/// With more names than fit this, a client is not told which authorities are trusted. Java refuses a long list.
const MAX_HINT_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Server,
    Client,
}

#[derive(Debug)]
pub(crate) struct Trust {
    /// Each is accepted as a peer's own.
    certificates: Vec<CertificateDer<'static>>,
    /// Those of them that may sign others, each with its subject.
    issuers: Vec<(Vec<u8>, CertificateDer<'static>)>,
    roots: RootCertStore,
}

impl Trust {
    pub fn load(config: &TlsConfig, stores: &Stores) -> Result<Self, Fault> {
        const LOCATION: &str = "ssl.truststore.location";
        const INLINE: &str = "ssl.truststore.certificates";
        let (setting, bytes) = match (&config.inline_trust, &stores.truststore) {
            (Some(_), Some(_)) => {
                return Err(config.keys.fault(INLINE, format!("{LOCATION} is set too; keep one")));
            }
            (Some(inline), None) => (INLINE, inline.0.as_bytes()),
            (None, Some(file)) => (LOCATION, &file[..]),
            (None, None) => {
                let roots = stores.system_roots.as_ref().and_then(|roots| stores::trusted(roots, None).ok());
                return Ok(Self::of(roots.unwrap_or_default()));
            }
        };
        let password = config.truststore_password.as_ref().map(|secret| secret.0.as_str());
        let trust = Self::of(stores::trusted(bytes, password).map_err(|flaw| match flaw {
            Flaw::StorePassword | Flaw::KeyPassword => config.keys.fault("ssl.truststore.password", flaw),
            Flaw::Other(_) => config.keys.fault(setting, flaw),
        })?);
        if trust.certificates.is_empty() {
            return Err(config.keys.fault(setting, "it holds no certificate that can be read"));
        }
        Ok(trust)
    }

    fn of(mut certificates: Vec<CertificateDer<'static>>) -> Self {
        let (mut issuers, mut roots) = (Vec::new(), RootCertStore::empty());
        certificates.retain(|certificate| {
            let Ok(parsed) = parse(certificate) else { return false };
            if legacy::may_issue(&parsed) {
                issuers.push((parsed.subject().as_raw().to_vec(), certificate.clone()));
                roots.add_parsable_certificates([certificate.clone()]);
            }
            true
        });
        Self { certificates, issuers, roots }
    }

    /// What a client picks its certificate by.
    pub fn hints(&self) -> Vec<DistinguishedName> {
        let names = self.certificates.iter().filter_map(|it| parse(it).ok()).flat_map(|parsed| {
            let own_issuer = (!legacy::may_issue(&parsed)).then(|| parsed.issuer().as_raw().to_vec());
            [Some(parsed.subject().as_raw().to_vec()), own_issuer]
        });
        let names = std::collections::BTreeSet::from_iter(names.flatten());
        let fit = names.iter().map(Vec::len).sum::<usize>() <= MAX_HINT_BYTES;
        names.into_iter().filter(|_| fit).map(DistinguishedName::from).collect()
    }

    pub fn verify(
        &self,
        leaf: &CertificateDer<'_>,
        rest: &[CertificateDer<'_>],
        purpose: Purpose,
        now: UnixTime,
    ) -> Result<(), Error> {
        let (parsed, intermediates) = parse_chain(leaf, rest)?;
        let usage = parsed.key_usage().map_err(|_| CertificateError::BadEncoding)?;
        if purpose == Purpose::Client && usage.is_some_and(|usage| !usage.value.digital_signature()) {
            return Err(CertificateError::InvalidPurpose.into());
        }
        if self.certificates.contains(leaf) || legacy::is_needed(&parsed, &intermediates) {
            return self.verify_unconstrained(leaf, rest, purpose, now);
        }
        if purpose == Purpose::Server {
            let leaf = ParsedCertificate::try_from(leaf)?;
            return verify_server_cert_signed_by_trust_anchor(
                &leaf,
                &self.roots,
                rest,
                now,
                signatures().all,
            );
        }
        let leaf = webpki::EndEntityCert::try_from(leaf).map_err(flaw_of)?;
        let usage = webpki::KeyUsage::client_auth();
        leaf.verify_for_usage(signatures().all, &self.roots.roots, rest, now, usage, None, None)
            .map(drop)
            .map_err(flaw_of)
    }

    /// The same, but through no authority that has name constraints.
    pub fn verify_unconstrained(
        &self,
        leaf: &CertificateDer<'_>,
        rest: &[CertificateDer<'_>],
        purpose: Purpose,
        now: UnixTime,
    ) -> Result<(), Error> {
        let (parsed, intermediates) = parse_chain(leaf, rest)?;
        let is_named =
            |name: &[u8]| intermediates.iter().chain([&parsed]).any(|it| it.issuer().as_raw() == name);
        let anchors =
            self.issuers.iter().filter(|(name, _)| is_named(name)).filter_map(|(_, it)| parse(it).ok());
        let now_s = i64::try_from(now.as_secs()).unwrap_or(i64::MAX);
        let search = legacy::Search {
            anchors: &Vec::from_iter(anchors),
            intermediates: &intermediates,
            purpose,
            now_s,
        };
        Ok(if self.certificates.contains(leaf) {
            search.check_leaf(&parsed)
        } else {
            search.verify(&parsed)
        }?)
    }
}

fn parse_chain<'a>(
    leaf: &'a CertificateDer<'_>,
    rest: &'a [CertificateDer<'_>],
) -> Result<(X509Certificate<'a>, Vec<X509Certificate<'a>>), CertificateError> {
    if rest.len() >= MAX_CHAIN {
        return Err(CertificateError::UnknownIssuer);
    }
    Ok((parse(leaf)?, rest.iter().filter_map(|it| parse(it).ok()).collect()))
}

fn flaw_of(error: webpki::Error) -> Error {
    Error::InvalidCertificate(match error {
        webpki::Error::UnknownIssuer => CertificateError::UnknownIssuer,
        webpki::Error::CertExpired { .. } => CertificateError::Expired,
        webpki::Error::CertNotValidYet { .. } => CertificateError::NotValidYet,
        webpki::Error::InvalidSignatureForPublicKey => CertificateError::BadSignature,
        webpki::Error::RequiredEkuNotFoundContext(_) => CertificateError::InvalidPurpose,
        webpki::Error::UnsupportedSignatureAlgorithmContext(_)
        | webpki::Error::UnsupportedSignatureAlgorithmForPublicKeyContext(_) => {
            CertificateError::BadSignature
        }
        other => {
            CertificateError::Other(rustls::OtherError(std::sync::Arc::from(Box::from(other.to_string()))))
        }
    })
}
