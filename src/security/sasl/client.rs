//! A client's side of one login.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::SEPARATOR;
use crate::is_equal;
use crate::scram::{ITERATIONS, Scram, escape};

/// A server that asks for more would hold up the thread. Kafka stores at most a sixteenth of it.
const MAX_ITERATIONS: i32 = 1 << 18;

/// It has no `Debug`, because it holds a secret.
#[derive(Clone)]
pub enum Credentials {
    Plain { user: String, password: String },
    Scram { scram: Scram, user: String, password: String, is_token: bool },
    Bearer { token: String, extensions: BTreeMap<String, String> },
}

/// What the last SCRAM login derived from its password. That takes milliseconds, and the next needs the same.
#[derive(Default)]
pub struct SaltedPassword {
    /// The mechanism, the password, the salt and the iterations.
    inputs: Option<(Scram, String, Vec<u8>, i32)>,
    salted: Vec<u8>,
}

impl SaltedPassword {
    fn get(&mut self, scram: Scram, password: String, salt: &[u8], iterations: i32) -> &[u8] {
        let inputs = (scram, password, salt.to_vec(), iterations);
        if self.inputs.as_ref() != Some(&inputs) {
            *self = Self { salted: scram.salt_password(&inputs.1, salt, iterations), inputs: Some(inputs) };
        }
        &self.salted
    }
}

/// A login that waits for the server's next message.
pub struct Attempt(State);

enum State {
    /// Nothing more is expected.
    Sent,
    Bearer,
    Scram {
        scram: Scram,
        password: String,
        nonce: String,
        bare: String,
    },
    /// The server has to prove that it knows the credential.
    Proved(String),
}

impl Attempt {
    /// Gives the first message.
    pub fn start(credentials: &Credentials, entropy: [u8; 24]) -> (Self, Vec<u8>) {
        let (state, message) = match credentials {
            Credentials::Plain { user, password } => (State::Sent, format!("\0{user}\0{password}")),
            Credentials::Scram { scram, user, password, is_token } => {
                let (nonce, extension) =
                    (STANDARD.encode(entropy), if *is_token { ",tokenauth=true" } else { "" });
                let bare = format!("n={},r={nonce}{extension}", escape(user));
                let message = format!("n,,{bare}");
                (State::Scram { scram: *scram, password: password.clone(), nonce, bare }, message)
            }
            Credentials::Bearer { token, extensions } => {
                let more = String::from_iter(
                    extensions.iter().map(|(key, value)| format!("{key}={value}{SEPARATOR}")),
                );
                (State::Bearer, format!("n,,{SEPARATOR}auth=Bearer {token}{SEPARATOR}{more}{SEPARATOR}"))
            }
        };
        (Self(state), message.into())
    }

    /// Gives the next message, or `None` if the login is complete.
    pub fn step(&mut self, answer: &[u8]) -> Result<Option<Vec<u8>>, &'static str> {
        self.step_with(answer, &mut SaltedPassword::default())
    }

    /// The same, for a client that logs in many times.
    pub fn step_with(
        &mut self,
        answer: &[u8],
        last: &mut SaltedPassword,
    ) -> Result<Option<Vec<u8>>, &'static str> {
        const MALFORMED: &str = "the server's SASL message is malformed";
        match std::mem::replace(&mut self.0, State::Sent) {
            State::Sent | State::Bearer if answer.is_empty() => Ok(None),
            State::Sent => Err(MALFORMED),
            // The server gives its verdict once its complaint has been acknowledged.
            State::Bearer => {
                self.0 = State::Proved(SEPARATOR.to_owned());
                Ok(Some(SEPARATOR.into()))
            }
            State::Scram { scram, password, nonce: own, bare } => {
                let challenge = str::from_utf8(answer).map_err(|_| MALFORMED)?;
                let (nonce, salt, iterations) = read_challenge(challenge).ok_or(MALFORMED)?;
                if !nonce.starts_with(&own) || !(*ITERATIONS.start()..=MAX_ITERATIONS).contains(&iterations) {
                    return Err("the server's SCRAM challenge has a wrong nonce or number of iterations");
                }
                let salted = last.get(scram, password, &salt, iterations);
                let (keys, unproved) =
                    (scram.credential("", &salt, iterations, salted), format!("c=biws,r={nonce}"));
                let transcript = format!("{bare},{challenge},{unproved}");
                let proof = scram.mask(&scram.client_key(salted), &keys.stored_key, &transcript);
                self.0 = State::Proved(scram.server_final(&keys.server_key, &transcript));
                Ok(Some(format!("{unproved},p={}", STANDARD.encode(proof)).into()))
            }
            State::Proved(expected) => {
                let given = answer.split(|&byte| byte == b',').next().unwrap_or_default();
                is_equal(given, expected.as_bytes())
                    .then_some(None)
                    .ok_or("the server has not accepted the credential")
            }
        }
    }
}

fn read_challenge(challenge: &str) -> Option<(&str, Vec<u8>, i32)> {
    let mut fields = challenge.split(',');
    let mut field = |prefix| fields.next()?.strip_prefix(prefix);
    Some((field("r=")?, STANDARD.decode(field("s=")?).ok()?, field("i=")?.parse().ok()?))
}
