//! The key that a node or a client proves itself with, and its chain.

use std::sync::Arc;

use klamm_config::security::{Fault, Secret, TlsConfig};
use rustls::crypto::ring::sign::any_supported_type;
use rustls::pki_types::{PrivateKeyDer, PrivateSec1KeyDer};
use rustls::sign::{CertifiedKey, SigningKey};
use x509_parser::prelude::X509Certificate;
use x509_parser::public_key::PublicKey;

use crate::certificate::{Facts, parse};
use crate::stores::{self, Entry, Flaw, Passwords};
use crate::{Stores, der};

const LOCATION: &str = "ssl.keystore.location";
const INLINE_KEY: &str = "ssl.keystore.key";
const INLINE_CHAIN: &str = "ssl.keystore.certificate.chain";
const REISSUE: &str = "Make a new one, and have it signed again: keytool -genkeypair -keyalg RSA -keysize 2048 \
                       -alias ALIAS -keystore FILE";

pub(crate) struct Identity {
    pub key: Arc<CertifiedKey>,
    pub facts: Facts,
}

impl Identity {
    pub fn load(config: &TlsConfig, stores: &Stores) -> Result<Option<Self>, Fault> {
        let fault = |setting, reason: &str| config.keys.fault(setting, reason);
        let (setting, bytes) = match (&config.inline_key, &config.inline_chain, &stores.keystore) {
            (None, None, None) => return Ok(None),
            (None, None, Some(file)) => (LOCATION, file.clone()),
            (Some(key), Some(chain), None) => (INLINE_KEY, format!("{}\n{}", key.0, chain.0).into()),
            (Some(_), _, Some(_)) => {
                return Err(fault(INLINE_KEY, &format!("{LOCATION} is set too; keep one")));
            }
            (Some(_), None, None) => return Err(fault(INLINE_CHAIN, &format!("{INLINE_KEY} needs it"))),
            (None, Some(_), _) => return Err(fault(INLINE_KEY, &format!("{INLINE_CHAIN} needs it"))),
        };
        let text = |secret: &Option<Secret>| secret.as_ref().map(|secret| secret.0.clone());
        let passwords = Passwords { store: text(&config.keystore_password), key: text(&config.key_password) };
        let entries = stores::keys(&bytes, &passwords).map_err(|flaw| match flaw {
            Flaw::StorePassword => config.keys.fault("ssl.keystore.password", flaw),
            Flaw::KeyPassword => config.keys.fault("ssl.key.password", flaw),
            Flaw::Other(_) => config.keys.fault(setting, flaw),
        })?;
        // A store may still hold the key that an earlier one replaced.
        let best =
            entries.into_iter().map(Self::of).max_by_key(|it| it.as_ref().ok().map(|it| it.facts.expires_ms));
        best.unwrap_or_else(|| Err("it holds no private key".into()))
            .map(Some)
            .map_err(|why| fault(setting, &why))
    }

    fn of(Entry { key, chain }: Entry) -> Result<Self, String> {
        let leaf = chain.first().ok_or("it holds no certificate for its key")?;
        let leaf = parse(leaf).map_err(|_| "its certificate cannot be read")?;
        let signer = signer(&key, &leaf)?;
        if signer
            .public_key()
            .is_some_and(|own| der::element(&own, 1) != der::element(leaf.public_key().raw, 1))
        {
            return Err("its first certificate is not for its key".to_owned());
        }
        Ok(Self { facts: Facts::of(&leaf), key: Arc::new(CertifiedKey::new(chain.clone(), signer)) })
    }
}

fn signer(key: &PrivateKeyDer<'_>, leaf: &X509Certificate<'_>) -> Result<Arc<dyn SigningKey>, String> {
    let public = leaf.public_key().parsed();
    let completed = || match (key, &public) {
        (PrivateKeyDer::Pkcs8(key), Ok(PublicKey::EC(point))) => {
            with_point(key.secret_pkcs8_der(), point.data())
        }
        _ => None,
    };
    let signer = any_supported_type(key).ok().or_else(|| any_supported_type(&completed()?.into()).ok());
    signer.ok_or_else(|| match public {
        Ok(PublicKey::DSA(_)) => format!("its key is a DSA key, as old JDKs made by default, which TLS has dropped. {REISSUE}"),
        _ => format!(
            "its key is not its certificate's, or is none of RSA with 2048 to 4096 bits, P-256, P-384 and Ed25519. {REISSUE}"
        ),
    })
}

/// Java stores an elliptic key without its public point, and ring needs that.
fn with_point(pkcs8: &[u8], point: &[u8]) -> Option<PrivateSec1KeyDer<'static>> {
    let scalar = der::wrap(der::OCTET_STRING, &[der::element(der::element(pkcs8, 2)?, 1)?]);
    let point = der::wrap(der::TAGGED + 1, &[&der::wrap(der::BIT_STRING, &[&[0], point])]);
    Some(der::wrap(der::SEQUENCE, &[&der::wrap(der::INTEGER, &[&[1]]), &scalar, &point]).into())
}
