//! `--add-scram` (KIP-900): a credential to seed the cluster with, derived as in RFC 5802.
//!
//! The flag's text holds a password, so no error quotes any of it.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use klamm_protocol::records::metadata::UserScramCredentialRecord;
use klamm_runtime::random;
use klamm_security::scram::{ITERATIONS, Scram, salt_from};

use super::FormatError;

/// Written `SCRAM-SHA-256=[name=NAME,password=PASSWORD]`. It keeps the derived keys, and not the password.
#[derive(Clone)]
pub struct ScramCredential(UserScramCredentialRecord);

impl ScramCredential {
    pub(super) fn record(&self) -> UserScramCredentialRecord {
        self.0.clone()
    }
}

impl fmt::Debug for ScramCredential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ScramCredential").field(&self.0.name).finish_non_exhaustive()
    }
}

impl FromStr for ScramCredential {
    type Err = FormatError;

    fn from_str(text: &str) -> Result<Self, FormatError> {
        derive(text).map(Self).map_err(|reason| FormatError::usage(format!("--add-scram: {reason}")))
    }
}

fn derive(text: &str) -> Result<UserScramCredentialRecord, &'static str> {
    const FORM: &str = "expected SCRAM-SHA-256=[name=NAME,password=PASSWORD], or the same with SCRAM-SHA-512";
    let (mechanism, list) = text.trim().split_once('=').ok_or(FORM)?;
    let scram = Scram::named(mechanism).ok_or(FORM)?;
    let mut fields = list.strip_prefix('[').and_then(|list| fields(list.strip_suffix(']')?)).ok_or(FORM)?;
    let mut base64 = |field| {
        let decoded = fields.remove(field).map(|text| STANDARD.decode(text)).transpose();
        decoded.map_err(|_| "salt and saltedpassword must be in base64")
    };
    let (salt, salted) = (base64("salt")?, base64("saltedpassword")?);
    let name = fields.remove("name").filter(|name| !name.is_empty()).ok_or("the name is missing")?;
    if i16::try_from(name.len()).is_err() {
        return Err("the name is longer than 32767 bytes");
    }
    let password = fields.remove("password");
    let iterations = fields.remove("iterations").map_or(Some(*ITERATIONS.start()), |text| text.parse().ok());
    let iterations =
        iterations.filter(|n| ITERATIONS.contains(n)).ok_or("iterations must be from 4096 to 16384")?;
    if !fields.is_empty() {
        return Err("the only fields are name, password, iterations, salt and saltedpassword");
    }

    let (salt, salted) = match (salt, salted, password) {
        (Some(salt), Some(salted), _) => (salt, salted),
        (None, Some(_), _) => return Err("saltedpassword needs its salt"),
        (_, None, None) => return Err("the password is missing"),
        (salt, None, Some(password)) => {
            let salt = salt.unwrap_or_else(|| salt_from(random::u128()));
            let salted = scram.salt_password(password, &salt, iterations);
            (salt, salted)
        }
    };
    Ok(scram.credential(name, &salt, iterations, &salted))
}

/// Splits `key=value,key="value"`. A value in quotes may hold commas.
fn fields(mut list: &str) -> Option<BTreeMap<&str, &str>> {
    let mut fields = BTreeMap::new();
    while !list.is_empty() {
        let (key, rest) = list.split_once('=')?;
        let (value, rest) = match rest.strip_prefix('"') {
            Some(quoted) => quoted.split_once("\",").or_else(|| Some((quoted.strip_suffix('"')?, "")))?,
            None => rest.split_once(',').unwrap_or((rest, "")),
        };
        fields.insert(key.trim(), value);
        list = rest;
    }
    Some(fields)
}
