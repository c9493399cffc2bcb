//! SCRAM's arithmetic and the shape of its messages (RFC 5802), for both ends.

use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use klamm_config::security::Mechanism;
use klamm_protocol::records::metadata::UserScramCredentialRecord;
use ring::{digest, hmac, pbkdf2};

/// What Kafka lets a stored credential have.
pub const ITERATIONS: RangeInclusive<i32> = 4096..=16384;

/// The numbers are those of requests and records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(i8)]
pub enum Scram {
    Sha256 = 1,
    Sha512 = 2,
}

impl Scram {
    pub const ALL: [Self; 2] = [Self::Sha256, Self::Sha512];

    pub fn numbered(number: i8) -> Option<Self> {
        Self::ALL.into_iter().find(|scram| *scram as i8 == number)
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|scram| scram.mechanism().name() == name)
    }

    pub fn of(mechanism: Mechanism) -> Option<Self> {
        Self::ALL.into_iter().find(|scram| scram.mechanism() == mechanism)
    }

    pub fn mechanism(self) -> Mechanism {
        if self == Self::Sha256 { Mechanism::ScramSha256 } else { Mechanism::ScramSha512 }
    }

    /// It takes milliseconds. As in Kafka, the password is not normalised.
    pub fn salt_password(self, password: &str, salt: &[u8], iterations: i32) -> Vec<u8> {
        let algorithm =
            if self == Self::Sha256 { pbkdf2::PBKDF2_HMAC_SHA256 } else { pbkdf2::PBKDF2_HMAC_SHA512 };
        let rounds = u32::try_from(iterations).ok().and_then(NonZeroU32::new).unwrap_or(NonZeroU32::MIN);
        let mut salted = vec![0; self.signer().digest_algorithm().output_len()];
        pbkdf2::derive(algorithm, rounds, salt, password.as_bytes(), &mut salted);
        salted
    }

    /// What a server keeps of a password.
    pub fn credential(
        self,
        name: &str,
        salt: &[u8],
        iterations: i32,
        salted: &[u8],
    ) -> UserScramCredentialRecord {
        UserScramCredentialRecord {
            name: name.to_owned(),
            mechanism: self as i8,
            salt: salt.to_vec().into(),
            stored_key: self.hash(&self.client_key(salted)).into(),
            server_key: self.sign(salted, b"Server Key").into(),
            iterations,
        }
    }

    pub(crate) fn client_key(self, salted: &[u8]) -> Vec<u8> {
        self.sign(salted, b"Client Key")
    }

    pub(crate) fn sign(self, key: &[u8], message: &[u8]) -> Vec<u8> {
        hmac::sign(&hmac::Key::new(self.signer(), key), message).as_ref().to_vec()
    }

    pub(crate) fn hash(self, bytes: &[u8]) -> Vec<u8> {
        digest::digest(self.signer().digest_algorithm(), bytes).as_ref().to_vec()
    }

    /// Turns a client's key into its proof, and the proof back into the key.
    pub(crate) fn mask(self, bytes: &[u8], stored_key: &[u8], transcript: &str) -> Vec<u8> {
        bytes
            .iter()
            .zip(self.sign(stored_key, transcript.as_bytes()))
            .map(|(one, other)| one ^ other)
            .collect()
    }

    pub(crate) fn server_final(self, server_key: &[u8], transcript: &str) -> String {
        format!("v={}", STANDARD.encode(self.sign(server_key, transcript.as_bytes())))
    }

    fn signer(self) -> hmac::Algorithm {
        if self == Self::Sha256 { hmac::HMAC_SHA256 } else { hmac::HMAC_SHA512 }
    }
}

/// Kafka's tools make salts of these.
pub(crate) const SALT_LETTERS: &[u8; 36] = b"0123456789abcdefghijklmnopqrstuvwxyz";
pub(crate) const SALT_LENGTH: usize = 25;

/// A salt that looks like one of Kafka's tools.
pub fn salt_from(entropy: u128) -> Vec<u8> {
    let rests = std::iter::successors(Some(entropy), |rest| Some(rest / 36));
    rests.take(SALT_LENGTH).map(|rest| SALT_LETTERS[(rest % 36) as usize]).collect()
}

pub(crate) fn escape(name: &str) -> String {
    name.replace('=', "=3D").replace(',', "=2C")
}

pub(crate) fn unescape(text: &str) -> Option<String> {
    let name = text.replace("=2C", ",").replace("=3D", "=");
    (escape(&name) == text).then_some(name)
}

/// Splits `n,a=NAME,REST` (RFC 5801) into the name to act as, which may be empty, and the rest.
pub(crate) fn split_header(message: &str) -> Option<(String, &str)> {
    let (identity, rest) = message.strip_prefix(['n', 'y'])?.strip_prefix(',')?.split_once(',')?;
    Some((if identity.is_empty() { String::new() } else { unescape(identity.strip_prefix("a=")?)? }, rest))
}
