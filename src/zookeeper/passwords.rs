//! The passwords among a broker's settings, which Kafka encrypts for ZooKeeper (KIP-226).
//!
//! A value is a list of `name:value` that has all it takes to decode it, except `password.encoder.secret`.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use aes::{Aes128, Aes192, Aes256};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockModeDecrypt, KeyIvInit};
use ring::aead::{AES_128_GCM, AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use ring::pbkdf2;

const CIPHERTEXT: &str = "encryptedPassword";
/// Kafka's default is 4096. Far more than this would keep the command busy for hours.
const MAX_ITERATIONS: u32 = 10_000_000;
const WAY_OUT: &str =
    "While Kafka runs, move the setting into that broker's file, and delete it with `kafka-configs.sh`";

/// Takes a key, an initialization vector and a ciphertext.
type Cipher = fn(&[u8], &[u8], &mut [u8]) -> Option<Vec<u8>>;

pub(crate) struct Encoded<'a>(BTreeMap<&'a str, &'a str>);

impl<'a> Encoded<'a> {
    /// By its form, so that the password of a setting that Klamm does not know is decoded too.
    pub fn recognize(value: &'a str) -> Option<Self> {
        let fields = value.split(',').map(|field| field.trim().split_once(':'));
        fields.collect::<Option<BTreeMap<_, _>>>().filter(|fields| fields.contains_key(CIPHERTEXT)).map(Self)
    }

    /// Tries each of `secrets`.
    pub fn decode(&self, secrets: &[String]) -> Result<String, String> {
        let lacks = |name: &str| format!("its {name} is missing or malformed. {WAY_OUT}");
        let text = |name| self.0.get(name).copied().ok_or_else(|| lacks(name));
        let bytes = |name| STANDARD.decode(text(name)?).map_err(|_| lacks(name));
        let number = |name| text(name)?.parse::<u32>().map_err(|_| lacks(name));

        let stretch = match &*text("keyFactoryAlgorithm")?.to_ascii_uppercase() {
            "PBKDF2WITHHMACSHA1" => pbkdf2::PBKDF2_HMAC_SHA1,
            "PBKDF2WITHHMACSHA256" => pbkdf2::PBKDF2_HMAC_SHA256,
            "PBKDF2WITHHMACSHA384" => pbkdf2::PBKDF2_HMAC_SHA384,
            "PBKDF2WITHHMACSHA512" => pbkdf2::PBKDF2_HMAC_SHA512,
            _ => return Err(format!("its key is not from PBKDF2 with SHA-1, -256, -384 or -512. {WAY_OUT}")),
        };
        let bits = number("keyLength")?;
        let cipher: Cipher = match (&*text("cipherAlgorithm")?.to_ascii_uppercase(), bits) {
            ("AES/CBC/PKCS5PADDING", 128) => chained::<cbc::Decryptor<Aes128>>,
            ("AES/CBC/PKCS5PADDING", 192) => chained::<cbc::Decryptor<Aes192>>,
            ("AES/CBC/PKCS5PADDING", 256) => chained::<cbc::Decryptor<Aes256>>,
            ("AES/GCM/NOPADDING", 128 | 256) => authenticated,
            _ => {
                return Err(format!(
                    "its cipher is neither AES in CBC mode, nor AES-128 or -256 in GCM. {WAY_OUT}"
                ));
            }
        };
        let rounds = NonZeroU32::new(number("iterations")?).filter(|rounds| rounds.get() <= MAX_ITERATIONS);
        let rounds = rounds.ok_or_else(|| lacks("iterations"))?;
        let (salt, vector, sealed) = (bytes("salt")?, bytes("initializationVector")?, bytes(CIPHERTEXT)?);
        let length = number("passwordLength")? as usize;

        let opened = secrets.iter().find_map(|secret| {
            let mut key = vec![0; bits as usize / 8];
            pbkdf2::derive(stretch, rounds, &salt, secret.as_bytes(), &mut key);
            let clear = String::from_utf8(cipher(&key, &vector, &mut sealed.clone())?).ok()?;
            // CBC has no other way to tell a wrong key. Java counts UTF-16 units.
            (clear.encode_utf16().count() == length).then_some(clear)
        });
        opened.ok_or_else(|| {
            let cause =
                if secrets.is_empty() { "is not set" } else { "is not the one that it was encoded with" };
            format!("password.encoder.secret {cause}. Name that broker's old file with --secrets-from")
        })
    }
}

fn chained<Mode: KeyIvInit + BlockModeDecrypt>(
    key: &[u8],
    vector: &[u8],
    sealed: &mut [u8],
) -> Option<Vec<u8>> {
    Some(Mode::new_from_slices(key, vector).ok()?.decrypt_padded::<Pkcs7>(sealed).ok()?.to_vec())
}

fn authenticated(key: &[u8], vector: &[u8], sealed: &mut [u8]) -> Option<Vec<u8>> {
    let algorithm = if key.len() == AES_128_GCM.key_len() { &AES_128_GCM } else { &AES_256_GCM };
    let key = LessSafeKey::new(UnboundKey::new(algorithm, key).ok()?);
    let nonce = Nonce::try_assume_unique_for_key(vector).ok()?;
    Some(key.open_in_place(nonce, Aad::empty(), sealed).ok()?.to_vec())
}
