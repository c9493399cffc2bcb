//! What a stranger sends to log in, and what a server or an identity provider answers. Nobody gets in by chance.
//!
//! The first byte chooses the mechanism, and 0xff separates the messages.

#![no_main]
#![allow(clippy::disallowed_types, reason = "the macro of libfuzzer-sys opens a file")]

use klamm_config::security::OAuthConfig;
use klamm_protocol::records::metadata::UserScramCredentialRecord as Credential;
use klamm_security::jwt::KeySet;
use klamm_security::sasl::{Accounts, Attempt, Context, Credentials, Exchange, Step, Users, Verifier};
use klamm_security::scram::Scram;
use klamm_security::{Principal, jaas};

const USERS: &str = "org.apache.kafka.common.security.plain.PlainLoginModule required user_a=unguessed;";
const KEYS: &str = r#"{"keys":[{"kty":"RSA","n":"wQ","e":"AQAB"}]}"#;

struct Everyone;

impl Accounts for Everyone {
    fn user(&self, name: &str, scram: Scram) -> Option<Credential> {
        Some(scram.credential(name, b"salt", 4096, b"unguessed")).filter(|_| name.len() < 4)
    }

    fn token(&self, id: &str, scram: Scram) -> Option<(Credential, Principal, i64)> {
        Some((self.user(id, scram)?, Principal::user(id), i64::MAX))
    }

    fn specimen(&self, scram: Scram) -> Option<Credential> {
        self.user("a", scram)
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [choice, rest @ ..] = input else { return };
    let mut messages = rest.split(|&byte| byte == 0xff);
    let users = Users::of(&[jaas::parse_line(USERS).expect("it is valid")]);
    let (keys, rules) = (KeySet::parse(KEYS).expect("it is valid"), OAuthConfig::default());
    let verifier = match choice % 6 {
        0 => Verifier::Plain(&users),
        1 => Verifier::Scram(Scram::Sha256, &Everyone),
        2 => Verifier::Bearer(&keys, &rules),
        3 => {
            let own = Credentials::Scram {
                scram: Scram::Sha256,
                user: "a".into(),
                password: "b".into(),
                is_token: false,
            };
            let (mut attempt, _) = Attempt::start(&own, [0; 24]);
            let end = messages.map(|message| attempt.step(message)).find(|step| !matches!(step, Ok(Some(_))));
            return assert!(
                !matches!(end, Some(Ok(None))),
                "a server has proved itself without the password"
            );
        }
        4 => return drop(KeySet::parse(&String::from_utf8_lossy(rest))),
        _ => return drop(klamm_net::http::body_of(rest, choice & 0x80 != 0)),
    };
    let context = Context { now_ms: 0, entropy: [0; 24] };
    let _ = messages.try_fold(Exchange::default(), |exchange, message| {
        match exchange.step(message, verifier, context) {
            Step::Challenge(_, next) => Some(next),
            Step::Admit(..) => panic!("a stranger has got in"),
            Step::Refuse(_) => None,
        }
    });
});
