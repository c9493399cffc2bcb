//! Who can log in with SCRAM: the users and the delegation tokens of the metadata that this node acts on.
//!
//! A controller acts on no metadata until its quorum has formed, and the voters have to log in for that. Until then it
//! knows the user that it logs in as itself, and those that it has found on its disk.

use std::collections::BTreeMap;

use klamm_config::security::TokenConfig;
use klamm_metadata::Image;
use klamm_protocol::records::metadata::UserScramCredentialRecord as Credential;
use klamm_runtime::random;
use klamm_runtime::sync::Mutex;
use klamm_security::sasl::{Accounts, Credentials};
use klamm_security::scram::{ITERATIONS, Scram, salt_from};
use klamm_security::{Principal, TokenKey};

/// Credentials that are kept for their next login. At the bound, all are dropped.
const MAX_DERIVED: usize = 4096;

/// The credentials that are made from a password here, which takes milliseconds.
#[derive(Default)]
pub(super) struct Derived(Mutex<BTreeMap<(Scram, bool, String), Credential>>);

/// By user and mechanism.
pub(super) type Stored = BTreeMap<(String, i8), Credential>;

pub(super) struct Directory<'a> {
    pub image: &'a Image,
    pub tokens: Option<&'a TokenConfig>,
    pub own: Option<&'a Credentials>,
    pub stored: &'a Stored,
    pub derived: &'a Derived,
}

impl Directory<'_> {
    /// The salt has to be the same in both steps of a login, even if the cache is emptied between them.
    fn derive(&self, scram: Scram, is_token: bool, name: &str, password: &str, salt: &[u8]) -> Credential {
        let key = (scram, is_token, name.to_owned());
        if let Some(known) = self.derived.0.lock().get(&key) {
            return known.clone();
        }
        let rounds = *ITERATIONS.start();
        let credential = scram.credential(name, salt, rounds, &scram.salt_password(password, salt, rounds));
        let mut derived = self.derived.0.lock();
        if derived.len() >= MAX_DERIVED {
            derived.clear();
        }
        derived.entry(key).or_insert(credential).clone()
    }
}

impl Accounts for Directory<'_> {
    fn user(&self, name: &str, scram: Scram) -> Option<Credential> {
        match self.own {
            _ if self.image.offset().known().is_some() => {
                self.image.scram_credential(name, scram as i8).cloned()
            }
            Some(Credentials::Scram { user, password, is_token: false, .. }) if user == name => {
                // No token is known yet, so nothing empties the cache.
                Some(self.derive(scram, false, name, password, &salt_from(random::u128())))
            }
            _ => self.stored.get(&(name.to_owned(), scram as i8)).cloned(),
        }
    }

    fn token(&self, id: &str, scram: Scram) -> Option<(Credential, Principal, i64)> {
        let (token, key) = (self.image.delegation_token(id)?, TokenKey::new(self.tokens?));
        let credential = self.derive(scram, true, id, &key.password(id), id.as_bytes());
        Some((
            credential,
            Principal::parse(&token.owner),
            token.expiration_timestamp.min(token.max_timestamp),
        ))
    }

    fn specimen(&self, scram: Scram) -> Option<Credential> {
        /// Bounds the search where few users have this mechanism.
        const LOOKS: usize = 64;
        let first = || self.image.scram_credentials().take(LOOKS);
        first().find(|it| it.mechanism == scram as i8).or_else(|| first().next()).cloned()
    }
}
