//! PLAIN and SCRAM, message by message.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use klamm_protocol::records::metadata::UserScramCredentialRecord as Credential;

use crate::sasl::{Accounts, Attempt, Context, Credentials, Exchange, Login, Step, Users, Verifier};
use crate::scram::Scram;
use crate::{Principal, jaas};

const NOW: Context = Context { now_ms: 1_000, entropy: [9; 24] };

/// One user or token, whose password is "pencil".
struct One(&'static str, i64);

impl Accounts for One {
    fn user(&self, name: &str, scram: Scram) -> Option<Credential> {
        let salt = STANDARD.decode("W22ZaJ0SNY7soEsUEjb6gQ==").unwrap();
        (name == self.0)
            .then(|| scram.credential(name, &salt, 4096, &scram.salt_password("pencil", &salt, 4096)))
    }

    fn token(&self, id: &str, scram: Scram) -> Option<(Credential, Principal, i64)> {
        Some((self.user(id, scram)?, Principal::user("owner"), self.1))
    }

    fn specimen(&self, scram: Scram) -> Option<Credential> {
        self.user(self.0, scram)
    }
}

fn log_in(credentials: &Credentials, verifier: Verifier<'_>) -> Result<Login, &'static str> {
    let ((mut attempt, mut message), mut exchange) =
        (Attempt::start(credentials, [1; 24]), Exchange::default());
    loop {
        match exchange.step(&message, verifier, NOW) {
            Step::Challenge(challenge, next) => {
                (message, exchange) = (attempt.step(&challenge)?.unwrap(), next)
            }
            Step::Admit(proof, login) => return attempt.step(&proof).map(|_| login),
            Step::Refuse(cause) => return Err(cause),
        }
    }
}

fn scram(scram: Scram, user: &str, password: &str, is_token: bool) -> Credentials {
    Credentials::Scram { scram, user: user.into(), password: password.into(), is_token }
}

fn challenge(first: &str) -> (String, Exchange) {
    match Exchange::default().step(first.as_bytes(), Verifier::Scram(Scram::Sha256, &One("user", 0)), NOW) {
        Step::Challenge(challenge, next) => (String::from_utf8(challenge).unwrap(), next),
        _ => panic!("{first} gets no challenge"),
    }
}

#[test]
fn scram_gives_the_signature_of_the_example_in_rfc_7677() {
    let nonce = "r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
    let transcript =
        format!("n=user,r=rOprNGfwEbeRWgbNEkqO,{nonce},s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096,c=biws,{nonce}");
    let server_key = One("user", 0).user("user", Scram::Sha256).unwrap().server_key;
    assert_eq!(
        Scram::Sha256.server_final(&server_key, &transcript),
        "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4="
    );
}

#[test]
fn scram_admits_only_the_password_and_a_token_only_before_its_end() {
    for kind in Scram::ALL {
        let outcome = |credentials, end| log_in(&credentials, Verifier::Scram(kind, &One("a,b=c", end)));
        assert_eq!(
            outcome(scram(kind, "a,b=c", "pencil", false), 0).unwrap().principal.as_str(),
            "User:a,b=c"
        );
        let wrong = outcome(scram(kind, "a,b=c", "pen", false), 0).unwrap_err();
        assert_eq!(outcome(scram(kind, "nobody", "pencil", false), 0).unwrap_err(), wrong);
        let login = outcome(scram(kind, "a,b=c", "pencil", true), 1_001).unwrap();
        assert!(
            login.principal.is_token && login.principal.name() == "owner" && login.expires_ms == Some(1_001)
        );
        assert_eq!(outcome(scram(kind, "a,b=c", "pencil", true), 1_000).unwrap_err(), wrong);
    }
}

#[test]
fn an_unknown_user_gets_a_challenge_of_the_usual_form_and_always_the_same() {
    let [known, unknown, again, other] =
        ["user", "x", "x", "y"].map(|name| challenge(&format!("n,,n={name},r=abc")).0);
    assert!(known.len() == unknown.len() && known != unknown && unknown == again && unknown != other);
}

#[test]
fn a_proof_from_another_exchange_is_refused() {
    let (mut attempt, first) = Attempt::start(&scram(Scram::Sha256, "user", "pencil", false), [1; 24]);
    let proof = attempt.step(challenge(str::from_utf8(&first).unwrap()).0.as_bytes()).unwrap().unwrap();
    let (verifier, later) =
        (Verifier::Scram(Scram::Sha256, &One("user", 0)), Context { entropy: [8; 24], ..NOW });
    let Step::Challenge(_, exchange) = Exchange::default().step(&first, verifier, later) else { panic!() };
    assert!(matches!(exchange.step(&proof, verifier, later), Step::Refuse(_)));
}

#[test]
fn plain_admits_a_listed_user_only_as_itself() {
    let line = "org.apache.kafka.common.security.plain.PlainLoginModule required user_ann=pw user_open=\"\" password=own;";
    let users = Users::of(&[jaas::parse_line(line).unwrap()]);
    let is_admitted = |message: &str| {
        matches!(Exchange::default().step(message.as_bytes(), Verifier::Plain(&users), NOW), Step::Admit(..))
    };
    assert!(is_admitted("\0ann\0pw") && is_admitted("ann\0ann\0pw"));
    for message in ["", "\0ann\0p", "\0ann\0pw\0", "bob\0ann\0pw", "\0bob\0pw", "\0open\0", "\0password\0own"]
    {
        assert!(!is_admitted(message), "{message:?}");
    }
}
