//! A server's two steps of SCRAM, for users and for delegation tokens (KIP-48, KIP-84).
//!
//! A name that is not known gets a challenge like any other, and fails where a wrong password does.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use klamm_protocol::records::metadata::UserScramCredentialRecord as Credential;

use super::server::{Context, IMPERSONATION, Login, MALFORMED, WRONG_PASSWORD};
use crate::scram::{ITERATIONS, SALT_LENGTH, SALT_LETTERS, Scram, split_header, unescape};
use crate::{Principal, is_equal};

/// Who can log in just now.
pub trait Accounts {
    fn user(&self, name: &str, scram: Scram) -> Option<Credential>;

    /// With the token's owner and its end.
    fn token(&self, id: &str, scram: Scram) -> Option<(Credential, Principal, i64)>;

    /// Any user's, for the challenges of unknown names to be modelled on. It should be the same on every node.
    fn specimen(&self, scram: Scram) -> Option<Credential>;
}

/// A client that has been sent its challenge.
pub(super) struct Challenged {
    name: String,
    is_token: bool,
    client_nonce: String,
    nonce: String,
    /// The first two messages, as both ends sign them.
    transcript: String,
}

impl Challenged {
    pub fn new(
        message: &str,
        scram: Scram,
        accounts: &dyn Accounts,
        context: Context,
    ) -> Result<(Self, String), &'static str> {
        let (identity, bare) = split_header(message).ok_or(MALFORMED)?;
        let mut fields = bare.split(',');
        let mut field = |prefix| fields.next()?.strip_prefix(prefix).filter(|value| !value.is_empty());
        let (name, client_nonce) =
            (field("n=").and_then(unescape).ok_or(MALFORMED)?, field("r=").ok_or(MALFORMED)?);
        if !identity.is_empty() && identity != name {
            return Err(IMPERSONATION);
        }
        let mut state = Self {
            is_token: fields.any(|field| field.eq_ignore_ascii_case("tokenauth=true")),
            nonce: format!("{client_nonce}{}", STANDARD.encode(context.entropy)),
            client_nonce: client_nonce.to_owned(),
            transcript: String::new(),
            name,
        };
        let decoy = decoy(&state.name, scram, accounts);
        let Credential { salt, iterations, .. } =
            state.find(scram, accounts, context).map_or(decoy, |(it, _)| it);
        let challenge = format!("r={},s={},i={iterations}", state.nonce, STANDARD.encode(salt));
        state.transcript = format!("{bare},{challenge}");
        Ok((state, challenge))
    }

    /// The account is looked up again, because it may have gone since the challenge.
    pub fn finish(
        self,
        message: &str,
        scram: Scram,
        accounts: &dyn Accounts,
        context: Context,
    ) -> Result<(String, Login), &'static str> {
        let (unproved, proof) = message.rsplit_once(",p=").ok_or(MALFORMED)?;
        let nonce = unproved.strip_prefix("c=").and_then(|rest| rest.split(',').nth(1)?.strip_prefix("r="));
        let (nonce, proof) = nonce.zip(STANDARD.decode(proof).ok()).ok_or(MALFORMED)?;
        // librdkafka before 2.6.1 sends its own nonce once more.
        if nonce != self.nonce && nonce.strip_prefix(&self.client_nonce) != Some(&self.nonce) {
            return Err("its nonce is not the one that it was sent");
        }
        let (transcript, decoy) =
            (format!("{},{unproved}", self.transcript), decoy(&self.name, scram, accounts));
        let (credential, login) =
            self.find(scram, accounts, context).map_or((decoy, None), |it| (it.0, Some(it.1)));
        let client_key = scram.mask(&proof, &credential.stored_key, &transcript);
        let is_right =
            is_equal(&scram.hash(&client_key), &credential.stored_key) & (proof.len() == client_key.len());
        let login = login.filter(|_| is_right).ok_or(WRONG_PASSWORD)?;
        Ok((scram.server_final(&credential.server_key, &transcript), login))
    }

    fn find(&self, scram: Scram, accounts: &dyn Accounts, context: Context) -> Option<(Credential, Login)> {
        if !self.is_token {
            let login = Login { principal: Principal::user(&self.name), expires_ms: None };
            return Some((accounts.user(&self.name, scram)?, login));
        }
        let (credential, mut principal, expires_ms) = accounts.token(&self.name, scram)?;
        principal.is_token = true;
        (expires_ms > context.now_ms)
            .then_some((credential, Login { principal, expires_ms: Some(expires_ms) }))
    }
}

/// A credential that nobody has, and that is the same each time that `name` asks.
fn decoy(name: &str, scram: Scram, accounts: &dyn Accounts) -> Credential {
    let specimen = accounts.specimen(scram).unwrap_or_else(|| Credential {
        salt: vec![b'0'; SALT_LENGTH].into(),
        iterations: *ITERATIONS.start(),
        ..Default::default()
    });
    let is_text = specimen.salt.iter().all(u8::is_ascii_alphanumeric);
    let noise = Scram::Sha512.sign(&specimen.stored_key, &[b"decoy ", name.as_bytes()].concat());
    let letter = |byte: u8| if is_text { SALT_LETTERS[usize::from(byte) % SALT_LETTERS.len()] } else { byte };
    Credential { salt: noise.into_iter().take(specimen.salt.len()).map(letter).collect(), ..specimen }
}
