//! A server's side of one login. Whatever the cause of a failure, the client is told the same.

use std::collections::BTreeMap;

use klamm_config::security::{Mechanism, OAuthConfig};
use ring::digest::{Digest, SHA256, digest};

use super::SEPARATOR;
use super::scram_server::{Accounts, Challenged};
use crate::jaas::Module;
use crate::jwt::KeySet;
use crate::scram::{Scram, split_header};
use crate::{Principal, is_equal};

pub(super) const MALFORMED: &str = "its message is malformed";
pub(super) const WRONG_PASSWORD: &str = "the user is unknown or the password is wrong";
pub(super) const IMPERSONATION: &str = "it asks to act as another user";

/// What a mechanism checks a client against.
#[derive(Clone, Copy)]
pub enum Verifier<'a> {
    Plain(&'a Users),
    Scram(Scram, &'a dyn Accounts),
    Bearer(&'a KeySet, &'a OAuthConfig),
}

#[derive(Clone, Copy)]
pub struct Context {
    pub now_ms: i64,
    /// Unpredictable.
    pub entropy: [u8; 24],
}

/// The users of PLAIN. Digests are compared, so that the time does not tell a password's length.
pub struct Users(BTreeMap<String, Digest>);

impl Users {
    /// From the `user_NAME` options. As in Kafka, the first module that has a name decides.
    pub fn of(modules: &[Module]) -> Self {
        let options =
            modules.iter().rev().filter(|it| it.is_for(Mechanism::Plain)).flat_map(|it| &it.options);
        let users = options.filter_map(|(key, password)| {
            Some((key.strip_prefix("user_")?.to_owned(), digest(&SHA256, password.as_bytes())))
        });
        Self(users.collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn admit(&self, message: &str) -> Result<Login, &'static str> {
        let [identity, user, password] = Vec::from_iter(message.splitn(4, '\0'))[..] else {
            return Err(MALFORMED);
        };
        let (given, stored) = (digest(&SHA256, password.as_bytes()), self.0.get(user));
        let is_right = is_equal(given.as_ref(), stored.unwrap_or(&given).as_ref());
        if !(is_right & stored.is_some() & !password.is_empty()) {
            return Err(WRONG_PASSWORD);
        }
        Login::of(user, identity, None)
    }
}

/// A client that has proved who it is.
#[derive(Debug, PartialEq, Eq)]
pub struct Login {
    pub principal: Principal,
    /// When its credential ends.
    pub expires_ms: Option<i64>,
}

impl Login {
    fn of(user: &str, identity: &str, expires_ms: Option<i64>) -> Result<Self, &'static str> {
        let login = Self { principal: Principal::user(user), expires_ms };
        (identity.is_empty() || identity == user).then_some(login).ok_or(IMPERSONATION)
    }
}

pub enum Step {
    /// Send this, and give the answer to the exchange.
    Challenge(Vec<u8>, Exchange),
    /// Send this, after which the client is in.
    Admit(Vec<u8>, Login),
    /// The cause is for the log.
    Refuse(&'static str),
}

#[derive(Default)]
pub struct Exchange(State);

#[derive(Default)]
enum State {
    #[default]
    Fresh,
    Scram(Box<Challenged>),
    /// A bearer has been told that its token is bad, and has to acknowledge that.
    Doomed(&'static str),
}

impl Exchange {
    pub fn step(self, message: &[u8], verifier: Verifier<'_>, context: Context) -> Step {
        let Ok(message) = str::from_utf8(message) else { return Step::Refuse(MALFORMED) };
        let outcome = match (self.0, verifier) {
            (State::Fresh, Verifier::Plain(users)) => {
                users.admit(message).map(|it| Step::Admit(Vec::new(), it))
            }
            (State::Fresh, Verifier::Scram(scram, accounts)) => {
                Challenged::new(message, scram, accounts, context).map(|(state, challenge)| {
                    Step::Challenge(challenge.into(), Self(State::Scram(Box::new(state))))
                })
            }
            (State::Scram(state), Verifier::Scram(scram, accounts)) => state
                .finish(message, scram, accounts, context)
                .map(|(proof, it)| Step::Admit(proof.into(), it)),
            (State::Fresh, Verifier::Bearer(keys, rules)) => {
                Ok(match admit_bearer(message, keys, rules, context) {
                    Ok(login) => Step::Admit(Vec::new(), login),
                    Err(cause) => {
                        Step::Challenge(br#"{"status":"invalid_token"}"#.into(), Self(State::Doomed(cause)))
                    }
                })
            }
            (State::Doomed(cause), _) => Err(cause),
            (State::Scram(_), _) => Err(MALFORMED),
        };
        outcome.unwrap_or_else(Step::Refuse)
    }

    /// Why it will be refused whatever it sends. A client may hang up without waiting for that.
    pub fn doom(&self) -> Option<&'static str> {
        if let State::Doomed(cause) = self.0 { Some(cause) } else { None }
    }
}

fn admit_bearer(
    message: &str,
    keys: &KeySet,
    rules: &OAuthConfig,
    context: Context,
) -> Result<Login, &'static str> {
    let (identity, fields) = split_header(message).ok_or(MALFORMED)?;
    let header = fields.split(SEPARATOR).find_map(|field| field.strip_prefix("auth=")?.split_once(' '));
    let (_, token) = header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("Bearer")).ok_or(MALFORMED)?;
    let claims = keys.verify(token.trim(), rules, context.now_ms)?;
    Login::of(&claims.subject, &identity, Some(claims.expires_ms))
}
