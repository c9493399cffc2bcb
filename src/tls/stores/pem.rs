//! PEM, in a file or in a setting. In a properties file it has lost its line breaks, which other readers insist on.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls::pki_types::{PrivatePkcs1KeyDer, PrivatePkcs8KeyDer, PrivateSec1KeyDer};

use super::{Certificates, Entry, Flaw, pkcs12};

const BEGIN: &str = "-----BEGIN ";
const DASHES: &str = "-----";

pub(super) fn is_in(bytes: &[u8]) -> bool {
    String::from_utf8_lossy(bytes).contains(BEGIN)
}

pub(super) fn certificates(bytes: &[u8]) -> Result<Certificates, Flaw> {
    Ok(blocks(bytes)?
        .into_iter()
        .filter(|(label, _)| label == "CERTIFICATE")
        .map(|(_, der)| der.into())
        .collect())
}

pub(super) fn keys(bytes: &[u8], password: Option<&str>) -> Result<Vec<Entry>, Flaw> {
    for (label, der) in blocks(bytes)? {
        let key = match label.as_str() {
            // The DSA key is refused later, by its certificate.
            "PRIVATE KEY" | "DSA PRIVATE KEY" => PrivatePkcs8KeyDer::from(der).into(),
            "RSA PRIVATE KEY" => PrivatePkcs1KeyDer::from(der).into(),
            "EC PRIVATE KEY" => PrivateSec1KeyDer::from(der).into(),
            "ENCRYPTED PRIVATE KEY" => {
                PrivatePkcs8KeyDer::from(pkcs12::decrypt(&der, password.ok_or(Flaw::KeyPassword)?)?).into()
            }
            _ => continue,
        };
        return Ok(vec![Entry { key, chain: certificates(bytes)? }]);
    }
    Ok(Vec::new())
}

/// Each block's label and bytes.
fn blocks(bytes: &[u8]) -> Result<Vec<(String, Vec<u8>)>, Flaw> {
    let read = |block: &str| {
        const DAMAGED: Flaw = Flaw::Other("one of its PEM blocks is damaged or cut short");
        let (label, rest) = block.split_once(DASHES).ok_or(DAMAGED)?;
        let (body, _) = rest.split_once("-----END ").ok_or(DAMAGED)?;
        if body.contains("Proc-Type:") {
            return Err(Flaw::Other(
                "its key is encrypted in OpenSSL's old way; convert it: openssl pkcs8 -topk8 -in FILE",
            ));
        }
        let der = STANDARD.decode(String::from_iter(body.split_whitespace())).map_err(|_| DAMAGED)?;
        Ok((label.to_owned(), der))
    };
    String::from_utf8_lossy(bytes).split(BEGIN).skip(1).map(read).collect()
}
