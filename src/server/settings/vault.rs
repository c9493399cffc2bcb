//! The passwords among a node's overrides, as the metadata log holds them.
//!
//! A sealed value is [`PREFIX`] and then, in base64, a random nonce and the password under AES-256-GCM. The setting's
//! name is authenticated with it. The key comes from `password.encoder.secret` by PBKDF2-HMAC-SHA256, with the
//! cluster's id as the salt.

use std::num::NonZeroU32;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use klamm_config::SecretsConfig;
use klamm_runtime::random;
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::pbkdf2;

const PREFIX: &str = "klamm-encrypted:1:";
const ITERATIONS: NonZeroU32 = NonZeroU32::new(100_000).unwrap();

pub(super) struct Vault {
    encrypts: bool,
    key: Option<LessSafeKey>,
    old_key: Option<LessSafeKey>,
}

/// A stored value in clear.
pub(super) struct Opened {
    pub text: String,
    /// Whether it is stored as this node would store it now.
    pub is_current: bool,
}

impl Vault {
    pub fn new(config: &SecretsConfig, cluster_id: &str) -> Self {
        let derive = |secret: &String| {
            let mut key = [0; 32];
            pbkdf2::derive(
                pbkdf2::PBKDF2_HMAC_SHA256,
                ITERATIONS,
                cluster_id.as_bytes(),
                secret.as_bytes(),
                &mut key,
            );
            LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &key).expect("AES-256 takes 32 bytes"))
        };
        Self {
            encrypts: config.encrypt,
            key: config.secret.as_ref().map(derive),
            old_key: config.old_secret.as_ref().map(derive),
        }
    }

    pub fn is_sealed(text: &str) -> bool {
        text.starts_with(PREFIX)
    }

    /// What to store for the setting `name`.
    pub fn seal(&self, name: &str, text: &str) -> String {
        let Some(key) = self.key.as_ref().filter(|_| self.encrypts && SecretsConfig::is_password(name))
        else {
            return text.to_owned();
        };
        let (mut nonce, mut sealed) = ([0; NONCE_LEN], text.as_bytes().to_vec());
        random::fill(&mut nonce);
        key.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(name), &mut sealed)
            .expect("a setting is far below the cipher's limit");
        PREFIX.to_owned() + &STANDARD.encode([&nonce[..], &sealed].concat())
    }

    /// `None` if neither secret opens it.
    pub fn open(&self, name: &str, stored: &str) -> Option<Opened> {
        let is_password = SecretsConfig::is_password(name);
        let Some(encoded) = stored.strip_prefix(PREFIX).filter(|_| is_password) else {
            return Some(Opened { text: stored.to_owned(), is_current: !(self.encrypts && is_password) });
        };
        let bytes = STANDARD.decode(encoded).ok()?;
        let (nonce, sealed) = bytes.split_first_chunk()?;
        [(&self.key, self.encrypts), (&self.old_key, false)].into_iter().find_map(|(key, is_current)| {
            let mut buffer = sealed.to_vec();
            let nonce = Nonce::assume_unique_for_key(*nonce);
            let clear = key.as_ref()?.open_in_place(nonce, Aad::from(name), &mut buffer).ok()?;
            Some(Opened { text: str::from_utf8(clear).ok()?.to_owned(), is_current })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str = "listener.name.a.ssl.key.password";

    /// Stored values have to open in every later version, so this one is fixed.
    const STORED: &str = "klamm-encrypted:1:AAECAwQFBgcICQoLUZTWAng1AgWumoXJbVs03Ojv2TbhaEM=";

    #[test]
    fn a_sealed_password_opens_only_whole_under_its_own_name_and_secret() {
        let config =
            SecretsConfig { encrypt: true, secret: Some("second".into()), old_secret: Some("first".into()) };
        let mut vault = Vault::new(&config, "cluster");
        let open =
            |vault: &Vault, name, stored: &str| vault.open(name, stored).map(|it| (it.text, it.is_current));
        let sealed = vault.seal(KEY, "hunter2");
        assert_ne!(sealed, vault.seal(KEY, "hunter2"), "a nonce is used once");
        assert_eq!(open(&vault, KEY, &sealed), Some(("hunter2".into(), true)));
        assert_eq!(open(&vault, KEY, STORED), Some(("hunter2".into(), false)));
        assert_eq!(open(&vault, KEY, "clear"), Some(("clear".into(), false)));
        assert_eq!(open(&vault, "listener.name.b.ssl.key.password", &sealed), None);
        assert!((PREFIX.len()..sealed.len()).all(|end| open(&vault, KEY, &sealed[..end]).is_none()));
        assert_eq!(vault.seal("num.io.threads", "9"), "9");

        (vault.encrypts, vault.old_key) = (false, None);
        assert_eq!(open(&vault, KEY, STORED), None);
        assert_eq!(open(&vault, KEY, &sealed), Some(("hunter2".into(), false)));
        assert_eq!(vault.seal(KEY, "hunter2"), "hunter2");
    }
}
