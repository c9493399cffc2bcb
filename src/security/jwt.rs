//! Signed JSON web tokens (RFC 7519), and the key sets that they are checked against (RFC 7517).
//!
//! Only public-key signatures count, and a token's own header never supplies a key. The crates for this read the
//! system's clock or bring a second library of cryptography, so the signatures are checked with `ring` directly.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use klamm_config::security::OAuthConfig;
use ring::signature::{self, RsaPublicKeyComponents, UnparsedPublicKey, VerificationAlgorithm};
use serde_json::Value;

/// The cause of a refusal after which the key set is worth fetching again.
pub const UNKNOWN_KEY: &str = "its token is signed with a key that the key set lacks";

/// The signing keys of a JWKS document.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct KeySet(Vec<Key>);

#[derive(Clone, PartialEq, Eq)]
struct Key {
    id: Option<String>,
    algorithm: Option<String>,
    public: Public,
}

#[derive(Clone, PartialEq, Eq)]
enum Public {
    Rsa { modulus: Vec<u8>, exponent: Vec<u8> },
    Point { curve: String, point: Vec<u8> },
}

/// What a valid token says.
pub struct Claims {
    pub subject: String,
    pub expires_ms: i64,
}

impl KeySet {
    /// Keys of other kinds and uses are skipped.
    pub fn parse(document: &str) -> Result<Self, String> {
        let json: Value = serde_json::from_str(document).map_err(|error| {
            format!("it is not JSON, from line {} column {}", error.line(), error.column())
        })?;
        let keys = Vec::from_iter(json["keys"].as_array().into_iter().flatten().filter_map(Key::read));
        if keys.is_empty() {
            return Err("its \"keys\" hold no RSA, P-256, P-384 or Ed25519 key for signatures".to_owned());
        }
        Ok(Self(keys))
    }

    pub fn verify(&self, token: &str, rules: &OAuthConfig, now_ms: i64) -> Result<Claims, &'static str> {
        const MALFORMED: &str = "its token is not a signed JWT";
        let (signed, signature) = token.rsplit_once('.').ok_or(MALFORMED)?;
        let (header, claims) = signed.split_once('.').ok_or(MALFORMED)?;
        let (header, signature) = (object(header).ok_or(MALFORMED)?, decode(signature).ok_or(MALFORMED)?);
        let algorithm = header["alg"].as_str().filter(|_| header["crit"].is_null()).ok_or(MALFORMED)?;
        let id = header["kid"].as_str();
        let mut keys = self.0.iter().filter(|key| id.is_none() || key.id.as_deref() == id).peekable();
        keys.peek().ok_or(UNKNOWN_KEY)?;
        if !keys.any(|key| key.has_signed(algorithm, signed.as_bytes(), &signature)) {
            return Err("its token's signature is not valid");
        }
        judge(&object(claims).ok_or(MALFORMED)?, rules, now_ms)
    }
}

/// When a token says that it ends, for whoever holds it.
pub fn expiry_ms(token: &str) -> Option<i64> {
    time_of(&object(token.split('.').nth(1)?)?["exp"])
}

fn judge(claims: &Value, rules: &OAuthConfig, now_ms: i64) -> Result<Claims, &'static str> {
    let expires_ms = time_of(&claims["exp"]).ok_or("its token has no exp claim")?;
    let audiences = claims["aud"].as_array().map_or(std::slice::from_ref(&claims["aud"]), Vec::as_slice);
    let is_expected = |audience: &Value| rules.audiences.iter().any(|expected| audience == expected.as_str());
    let is_early = |from: i64| from > now_ms.saturating_add(rules.clock_skew_ms);
    let flaws = [
        (expires_ms <= now_ms.saturating_sub(rules.clock_skew_ms), "its token has expired"),
        (time_of(&claims["iat"]).is_none(), "its token has no iat claim"),
        (
            !claims["nbf"].is_null() && time_of(&claims["nbf"]).is_none_or(is_early),
            "its token is not valid yet",
        ),
        (
            !(audiences.iter().any(is_expected) || rules.audiences.is_empty() && claims["aud"].is_null()),
            "its token's audience is not in sasl.oauthbearer.expected.audience",
        ),
        (
            rules.issuer.as_ref().is_some_and(|issuer| claims["iss"] != issuer.as_str()),
            "its token's issuer is not sasl.oauthbearer.expected.issuer",
        ),
    ];
    if let Some((_, flaw)) = flaws.into_iter().find(|(is_there, _)| *is_there) {
        return Err(flaw);
    }
    let subject = claims[&rules.subject_claim].as_str().map(str::trim).filter(|subject| !subject.is_empty());
    let subject = subject.ok_or("its token lacks the claim of sasl.oauthbearer.sub.claim.name")?;
    Ok(Claims { subject: subject.to_owned(), expires_ms })
}

impl Key {
    fn read(json: &Value) -> Option<Self> {
        let (text, bytes) = (|name| json[name].as_str(), |name| decode(json[name].as_str()?));
        // Java writes a zero before a number whose first bit is set.
        let number = |name| Some(bytes(name)?.into_iter().skip_while(|&byte| byte == 0).collect());
        let point = |curve: &str, point| Public::Point { curve: curve.to_owned(), point };
        let public = match (text("use").unwrap_or("sig"), text("kty")?, text("crv")) {
            ("sig", "RSA", _) => Public::Rsa { modulus: number("n")?, exponent: number("e")? },
            ("sig", "EC", Some(curve @ ("P-256" | "P-384"))) => {
                let width = if curve == "P-256" { 32 } else { 48 };
                let padded = |name| {
                    number(name).and_then(|it: Vec<u8>| {
                        Some([vec![0; usize::checked_sub(width, it.len())?], it].concat())
                    })
                };
                point(curve, [vec![4], padded("x")?, padded("y")?].concat())
            }
            ("sig", "OKP", Some(curve @ "Ed25519")) => point(curve, bytes("x")?),
            _ => return None,
        };
        Some(Self { id: text("kid").map(str::to_owned), algorithm: text("alg").map(str::to_owned), public })
    }

    fn has_signed(&self, algorithm: &str, message: &[u8], signature: &[u8]) -> bool {
        if self.algorithm.as_ref().is_some_and(|own| own != algorithm) {
            return false;
        }
        match &self.public {
            Public::Rsa { modulus, exponent } => {
                let parameters = match algorithm {
                    "RS256" => &signature::RSA_PKCS1_2048_8192_SHA256,
                    "RS384" => &signature::RSA_PKCS1_2048_8192_SHA384,
                    "RS512" => &signature::RSA_PKCS1_2048_8192_SHA512,
                    "PS256" => &signature::RSA_PSS_2048_8192_SHA256,
                    "PS384" => &signature::RSA_PSS_2048_8192_SHA384,
                    "PS512" => &signature::RSA_PSS_2048_8192_SHA512,
                    _ => return false,
                };
                RsaPublicKeyComponents { n: modulus, e: exponent }
                    .verify(parameters, message, signature)
                    .is_ok()
            }
            Public::Point { curve, point } => {
                let parameters: &dyn VerificationAlgorithm = match (algorithm, curve.as_str()) {
                    ("ES256", "P-256") => &signature::ECDSA_P256_SHA256_FIXED,
                    ("ES384", "P-384") => &signature::ECDSA_P384_SHA384_FIXED,
                    ("EdDSA", "Ed25519") => &signature::ED25519,
                    _ => return false,
                };
                UnparsedPublicKey::new(parameters, point).verify(message, signature).is_ok()
            }
        }
    }
}

fn decode(text: &str) -> Option<Vec<u8>> {
    URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')).ok()
}

fn object(text: &str) -> Option<Value> {
    serde_json::from_slice(&decode(text)?).ok().filter(Value::is_object)
}

fn time_of(seconds: &Value) -> Option<i64> {
    seconds.as_f64().map(|seconds| (seconds * 1000.0) as i64)
}
