//! The secret half of a delegation token (KIP-48). It is never stored: every node derives it from the token's id.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use klamm_config::security::TokenConfig;
use klamm_metadata::Image;
use klamm_protocol::records::metadata::DelegationTokenRecord;
use ring::hmac;

pub struct TokenKey(hmac::Key);

impl TokenKey {
    pub fn new(config: &TokenConfig) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA512, config.secret.0.as_bytes()))
    }

    pub fn hmac(&self, id: &str) -> Vec<u8> {
        hmac::sign(&self.0, id.as_bytes()).as_ref().to_vec()
    }

    /// What a client logs in with.
    pub fn password(&self, id: &str) -> String {
        STANDARD.encode(self.hmac(id))
    }

    pub fn find<'a>(&self, image: &'a Image, hmac: &[u8]) -> Option<&'a DelegationTokenRecord> {
        image.delegation_tokens().find(|token| hmac::verify(&self.0, token.token_id.as_bytes(), hmac).is_ok())
    }
}
