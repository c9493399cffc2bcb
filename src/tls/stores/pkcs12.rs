//! PKCS12 stores, as keytool and openssl write them.

use p12_keystore::error::Error;
use p12_keystore::{CertificateBag, Pkcs12Archive};
use rustls::pki_types::PrivatePkcs8KeyDer;

use super::{Certificates, Entry, Flaw};
use crate::der::{INTEGER, OCTET_STRING, OID, SEQUENCE, TAGGED, wrap};

const DATA: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x07\x01";
const SHROUDED_KEY_BAG: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x0c\x0a\x01\x02";

pub(super) fn keys(bytes: &[u8], password: &str) -> Result<Vec<Entry>, Flaw> {
    let Pkcs12Archive { keys, certs, .. } = open(bytes, password)?;
    let entries = keys.iter().map(|bag| {
        let id = bag.local_key_id.as_ref().map(AsRef::as_ref);
        let leaf = certs.iter().find(|it| it.local_key_id.as_deref() == id).or(certs.first());
        let issuer_of = |child: &&CertificateBag| {
            let (subject, issuer) = (child.cert.subject(), child.cert.issuer());
            certs.iter().find(|it| subject != issuer && it.cert.subject() == issuer)
        };
        let chain = std::iter::successors(leaf, issuer_of).take(certs.len());
        let key = PrivatePkcs8KeyDer::from(bag.key.as_der().to_vec()).into();
        Entry { key, chain: chain.map(|it| it.cert.as_der().to_vec().into()).collect() }
    });
    Ok(entries.collect())
}

/// Only Java marks certificates as trusted. In a store that has neither such a mark nor a key, all are.
pub(super) fn trusted(bytes: &[u8], password: &str) -> Result<Certificates, Flaw> {
    let certs = open(bytes, password)?.certs;
    let counts = |bag: &CertificateBag| bag.trusted || bag.local_key_id.is_some();
    let is_marked = certs.iter().any(counts);
    Ok(certs
        .iter()
        .filter(|bag| !is_marked || counts(bag))
        .map(|it| it.cert.as_der().to_vec().into())
        .collect())
}

/// Opens an encrypted PKCS8 key by putting it into a store of its own, which knows the old ciphers that Java needs.
pub(super) fn decrypt(encrypted: &[u8], password: &str) -> Result<Vec<u8>, Flaw> {
    let tagged =
        |oid: &[u8], contents: &[u8]| wrap(SEQUENCE, &[&wrap(OID, &[oid]), &wrap(TAGGED, &[contents])]);
    let data = |one: &[u8]| tagged(DATA, &wrap(OCTET_STRING, &[&wrap(SEQUENCE, &[one])]));
    let store =
        wrap(SEQUENCE, &[&wrap(INTEGER, &[&[3]]), &data(&data(&tagged(SHROUDED_KEY_BAG, encrypted)))]);
    match Pkcs12Archive::from_pkcs12(&store, password) {
        Err(Error::UnsupportedEncryptionScheme) => Err(Flaw::Other(
            "its key has a cipher that Klamm lacks; encrypt it again: openssl pkcs8 -topk8 -in FILE -out NEW_FILE",
        )),
        opened => {
            opened.ok().and_then(|it| Some(it.keys.first()?.key.as_der().to_vec())).ok_or(Flaw::KeyPassword)
        }
    }
}

fn open(bytes: &[u8], password: &str) -> Result<Pkcs12Archive, Flaw> {
    Pkcs12Archive::from_pkcs12(bytes, password).map_err(|error| match error {
        _ if crate::subject_of(bytes).is_some() => Flaw::Other(
            "it is one certificate in DER; convert it: openssl x509 -inform DER -in FILE -out NEW_FILE",
        ),
        Error::MacError(_) | Error::UnpadError | Error::Pkcs5Error(_) => Flaw::StorePassword,
        _ => Flaw::Other(
            "it is damaged, or no PKCS12 store that Klamm can read; write it again: keytool -importkeystore \
             -srckeystore FILE -destkeystore NEW_FILE",
        ),
    })
}
