//! Java's own store format. The `jks` crate would abort the process on a damaged length.
//!
//! A file is a header, entries, and a SHA-1 digest of the password and all that went before. A key is masked with a
//! chain of such digests.

use ring::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY, SHA1_OUTPUT_LEN};
use rustls::pki_types::PrivatePkcs8KeyDer;

use super::{Certificates, Entry, Flaw};
use crate::der;

const DAMAGED: Flaw = Flaw::Other("this JKS store is damaged or cut short");
const PHRASE: &[u8] = b"Mighty Aphrodite";
const KEY: u32 = 1;
const CERTIFICATE: u32 = 2;

/// An entry: its masked key if it has one, and its certificates.
type Stored<'a> = (Option<&'a [u8]>, Certificates);

pub(super) fn keys(bytes: &[u8], password: &str, key_password: Option<&str>) -> Result<Vec<Entry>, Flaw> {
    let keys = read(bytes, Some(password))?.into_iter().filter_map(|(key, chain)| Some((key?, chain)));
    let open = |(masked, chain)| {
        let key = unmask(masked, key_password.unwrap_or(password)).ok_or(Flaw::KeyPassword)?;
        Ok(Entry { key: PrivatePkcs8KeyDer::from(key).into(), chain })
    };
    keys.map(open).collect()
}

pub(super) fn trusted(bytes: &[u8], password: Option<&str>) -> Result<Certificates, Flaw> {
    Ok(read(bytes, password)?.into_iter().filter_map(|(_, chain)| chain.into_iter().next()).collect())
}

/// Without a password the digest is not checked, as in Java.
fn read<'a>(bytes: &'a [u8], password: Option<&str>) -> Result<Vec<Stored<'a>>, Flaw> {
    let mut reader = Reader(bytes);
    let entries = reader.entries().ok_or(DAMAGED)?;
    let (body, digest) =
        (&bytes[..bytes.len() - reader.0.len()], reader.take(SHA1_OUTPUT_LEN).ok_or(DAMAGED)?);
    match password {
        Some(password) if hash(password, &[PHRASE, body]) != digest => Err(Flaw::StorePassword),
        _ => Ok(entries),
    }
}

fn unmask(wrapped: &[u8], password: &str) -> Option<Vec<u8>> {
    let (salt, rest) = der::element(wrapped, 1)?.split_at_checked(SHA1_OUTPUT_LEN)?;
    let (masked, check) = rest.split_last_chunk::<SHA1_OUTPUT_LEN>()?;
    let digests = std::iter::successors(Some(hash(password, &[salt])), |last| Some(hash(password, &[last])));
    let key = Vec::from_iter(masked.iter().zip(digests.flatten()).map(|(byte, mask)| byte ^ mask));
    (hash(password, &[&key]) == check).then_some(key)
}

fn hash(password: &str, parts: &[&[u8]]) -> Vec<u8> {
    let mut context = Context::new(&SHA1_FOR_LEGACY_USE_ONLY);
    password.encode_utf16().for_each(|unit| context.update(&unit.to_be_bytes()));
    parts.iter().for_each(|part| context.update(part));
    context.finish().as_ref().to_vec()
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn entries(&mut self) -> Option<Vec<Stored<'a>>> {
        let (_magic, version, count) = (self.number()?, self.number()?, self.number()?);
        (0..count).map(|_| self.entry(version)).collect()
    }

    fn entry(&mut self, version: u32) -> Option<Stored<'a>> {
        let (kind, _alias, _created) = (self.number()?, self.text()?, self.take(8)?);
        let (key, count) = match kind {
            KEY => (Some(self.blob()?), self.number()?),
            CERTIFICATE => (None, 1),
            _ => return None,
        };
        let chain = (0..count).map(|_| {
            if version > 1 {
                let _type = self.text()?;
            }
            Some(self.blob()?.to_vec().into())
        });
        Some((key, chain.collect::<Option<_>>()?))
    }

    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    fn number(&mut self) -> Option<u32> {
        Some(u32::from_be_bytes(*self.take(4)?.first_chunk()?))
    }

    fn text(&mut self) -> Option<&'a [u8]> {
        let length = u16::from_be_bytes(*self.take(2)?.first_chunk()?);
        self.take(length.into())
    }

    fn blob(&mut self) -> Option<&'a [u8]> {
        let length = self.number()?;
        self.take(length.try_into().ok()?)
    }
}
