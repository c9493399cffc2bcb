//! Which signed tokens are taken.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use klamm_config::security::OAuthConfig;
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde_json::{Value, json};

use crate::jwt::{KeySet, UNKNOWN_KEY};

fn key(seed: u8) -> Ed25519KeyPair {
    Ed25519KeyPair::from_seed_unchecked(&[seed; 32]).unwrap()
}

/// At second 1000, a valid token with one field of its header or its claims changed.
fn verdict(signer: u8, field: &str, value: Value) -> Result<String, &'static str> {
    let mut parts = [
        json!({"alg": "EdDSA", "kid": "k"}),
        json!({"sub": "ann", "aud": ["x", "us"], "iss": "idp", "iat": 900, "exp": 1100}),
    ];
    parts[usize::from(!["alg", "kid", "crit"].contains(&field))][field] = value;
    let signed = parts.map(|part| BASE64.encode(part.to_string())).join(".");
    let token = format!("{signed}.{}", BASE64.encode(key(signer).sign(signed.as_bytes())));
    let keys = json!({"keys": [{"kty": "oct", "k": "AA"}, {"kty": "OKP", "crv": "Ed25519", "kid": "k", "x": BASE64.encode(key(1).public_key())}]});
    let rules = OAuthConfig {
        audiences: vec!["us".into()],
        issuer: Some("idp".into()),
        subject_claim: "sub".into(),
        clock_skew_ms: 30_000,
        ..OAuthConfig::default()
    };
    KeySet::parse(&keys.to_string()).unwrap().verify(&token, &rules, 1_000_000).map(|claims| claims.subject)
}

#[test]
fn a_token_counts_only_with_the_right_signature_times_audience_and_issuer() {
    for (field, value) in
        [("exp", json!(971)), ("nbf", json!(1030)), ("aud", json!("us")), ("kid", Value::Null)]
    {
        assert_eq!(verdict(1, field, value).as_deref(), Ok("ann"), "{field}");
    }
    let flaws = [
        ("exp", json!(970), "expired"),
        ("exp", Value::Null, "no exp"),
        ("nbf", json!(1031), "not valid yet"),
        ("aud", json!("them"), "audience"),
        ("aud", Value::Null, "audience"),
        ("iss", json!("other"), "issuer"),
        ("sub", json!(" "), "claim"),
        ("alg", json!("none"), "signature"),
        ("alg", json!("HS256"), "signature"),
        ("crit", json!(["x"]), "not a signed"),
        ("kid", json!("new"), UNKNOWN_KEY),
    ];
    for (field, value, cause) in flaws {
        assert!(verdict(1, field, value).unwrap_err().contains(cause), "{field}: {cause}");
    }
    assert!(verdict(2, "jti", json!(1)).unwrap_err().contains("signature"));
}
