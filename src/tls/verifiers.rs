//! What rustls asks about a peer. Its own verifiers cannot read a version 1 certificate, not even for the key.

use std::sync::Arc;

use klamm_config::security::ClientAuth;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::verify_tls13_signature_with_raw_key;
use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, SignatureScheme};

use crate::certificate::{Naming, naming, parse};
use crate::suites::signatures;
use crate::trust::{Purpose, Trust};

#[derive(Debug)]
pub(crate) struct ServerVerifier {
    pub trust: Arc<Trust>,
    pub checks_name: bool,
}

#[derive(Debug)]
pub(crate) struct ClientVerifier {
    trust: Arc<Trust>,
    auth: ClientAuth,
    hints: Vec<DistinguishedName>,
}

impl ClientVerifier {
    pub fn new(trust: Arc<Trust>, auth: ClientAuth) -> Self {
        Self { hints: if auth == ClientAuth::None { Vec::new() } else { trust.hints() }, trust, auth }
    }
}

/// The peer's proof that it holds its certificate's key is checked alike at both ends.
macro_rules! handshake_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            verify_tls12(message, &key_of(certificate)?, signed)
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            verify_tls13_signature_with_raw_key(message, &key_of(certificate)?, signed, &signatures())
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            signatures().supported_schemes()
        }
    };
}

impl ServerCertVerifier for ServerVerifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        rest: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.trust.verify(leaf, rest, Purpose::Server, now)?;
        if self.checks_name {
            // Name constraints are not applied to a common name, so none may be relied on.
            if naming(&parse(leaf)?, host).ok_or(CertificateError::NotValidForName)? == Naming::CommonName {
                self.trust.verify_unconstrained(leaf, rest, Purpose::Server, now)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    handshake_signatures!();
}

impl ClientCertVerifier for ClientVerifier {
    fn offer_client_auth(&self) -> bool {
        self.auth != ClientAuth::None
    }

    fn client_auth_mandatory(&self) -> bool {
        self.auth == ClientAuth::Required
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &self.hints
    }

    fn verify_client_cert(
        &self,
        leaf: &CertificateDer<'_>,
        rest: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.trust.verify(leaf, rest, Purpose::Client, now).map(|()| ClientCertVerified::assertion())
    }

    handshake_signatures!();
}

fn key_of<'a>(certificate: &'a CertificateDer<'_>) -> Result<SubjectPublicKeyInfoDer<'a>, Error> {
    Ok(parse(certificate)?.tbs_certificate.subject_pki.raw.into())
}

fn verify_tls12(
    message: &[u8],
    key: &SubjectPublicKeyInfoDer<'_>,
    signed: &DigitallySignedStruct,
) -> Result<HandshakeSignatureValid, Error> {
    let key = webpki::RawPublicKeyEntity::try_from(key).map_err(|_| CertificateError::BadEncoding)?;
    let of_scheme = signatures().mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
    match of_scheme
        .flat_map(|it| it.1)
        .any(|&it| key.verify_signature(it, message, signed.signature()).is_ok())
    {
        true => Ok(HandshakeSignatureValid::assertion()),
        false => Err(CertificateError::BadSignature.into()),
    }
}
