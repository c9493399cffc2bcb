//! Key and trust stores. The format is told from the bytes, because keytool writes PKCS12 into files named `.jks`.

mod jks;
mod pem;
mod pkcs12;

use std::fmt;

use rustls::pki_types::{CertificateDer, PrivateKeyDer};

pub(crate) type Certificates = Vec<CertificateDer<'static>>;

/// A key, and its chain with its own certificate first.
pub(crate) struct Entry {
    pub key: PrivateKeyDer<'static>,
    pub chain: Certificates,
}

pub(crate) struct Passwords {
    pub store: Option<String>,
    pub key: Option<String>,
}

/// Why a store cannot be used.
pub(crate) enum Flaw {
    StorePassword,
    KeyPassword,
    Other(&'static str),
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::StorePassword => "the store does not open with this password, or it is damaged",
            Self::KeyPassword => "the key does not open with this password",
            Self::Other(reason) => reason,
        })
    }
}

enum Format {
    Jks,
    Pkcs12,
    Pem,
}

fn format_of(bytes: &[u8]) -> Result<Format, Flaw> {
    match bytes {
        [] => Err(Flaw::Other("it is empty")),
        [0xfe, 0xed, 0xfe, 0xed, ..] => Ok(Format::Jks),
        [0xce, 0xce, 0xce, 0xce, ..] => Err(Flaw::Other(
            "it is a JCEKS store; convert it: keytool -importkeystore -srckeystore FILE -destkeystore NEW_FILE",
        )),
        [crate::der::SEQUENCE, 0x80..=0x84, ..] => Ok(Format::Pkcs12),
        _ if pem::is_in(bytes) => Ok(Format::Pem),
        _ => Err(Flaw::Other("it is neither JKS, PKCS12 nor PEM")),
    }
}

pub(crate) fn keys(bytes: &[u8], passwords: &Passwords) -> Result<Vec<Entry>, Flaw> {
    let (store, key) = (passwords.store.as_deref(), passwords.key.as_deref());
    match format_of(bytes)? {
        Format::Jks => jks::keys(bytes, store.ok_or(Flaw::StorePassword)?, key),
        Format::Pkcs12 => pkcs12::keys(bytes, store.unwrap_or_default()),
        Format::Pem => pem::keys(bytes, key.or(store)),
    }
}

/// As in Java, the certificate of a key in the store is trusted too, and the rest of its chain is not.
pub(crate) fn trusted(bytes: &[u8], password: Option<&str>) -> Result<Certificates, Flaw> {
    match format_of(bytes)? {
        Format::Jks => jks::trusted(bytes, password),
        Format::Pkcs12 => pkcs12::trusted(bytes, password.unwrap_or_default()),
        Format::Pem => pem::certificates(bytes),
    }
}
