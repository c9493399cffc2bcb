//! The settings that say how a node stores the passwords among its overrides.

use std::fmt;

use crate::error::ConfigError;
use crate::layers::Layers;
use crate::table;
use crate::table::broker::{KLAMM_ENCRYPT_SECRETS, PASSWORD_ENCODER_OLD_SECRET, PASSWORD_ENCODER_SECRET};

#[derive(Clone, PartialEq, Eq)]
pub struct SecretsConfig {
    /// If true, there is a `secret`.
    pub encrypt: bool,
    pub secret: Option<String>,
    pub old_secret: Option<String>,
}

impl SecretsConfig {
    pub(crate) fn read(layers: &Layers) -> Result<Self, ConfigError> {
        let secret = |key| layers.optional(key).filter(|secret: &String| !secret.is_empty());
        let config = Self {
            encrypt: layers.get(KLAMM_ENCRYPT_SECRETS),
            secret: secret(PASSWORD_ENCODER_SECRET),
            old_secret: secret(PASSWORD_ENCODER_OLD_SECRET),
        };
        if config.encrypt && config.secret.is_none() {
            let reason = "klamm.encrypt.secrets needs it; give it a long random text";
            return Err(layers.error(PASSWORD_ENCODER_SECRET.name, reason));
        }
        Ok(config)
    }

    /// Whether the broker setting with this key holds a password.
    pub fn is_password(key: &str) -> bool {
        table::for_key(key).is_some_and(|setting| setting.is_sensitive())
    }

    /// Also true of a key that is not known, which a plug-in of Kafka's may use for a password.
    pub fn may_be_secret(key: &str) -> bool {
        table::for_key(key).is_none_or(|setting| setting.is_sensitive())
    }
}

/// Shows only whether there are secrets.
impl fmt::Debug for SecretsConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let present = [self.secret.is_some(), self.old_secret.is_some()];
        f.debug_struct("SecretsConfig").field("encrypt", &self.encrypt).field("present", &present).finish()
    }
}
