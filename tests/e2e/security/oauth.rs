//! OAUTHBEARER, against an identity provider that the test plays.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use klamm_security::sasl::Credentials;
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde_json::json;

use crate::harness::security::*;
use crate::harness::*;

fn key(number: u8) -> Ed25519KeyPair {
    Ed25519KeyPair::from_seed_unchecked(&[number; 32]).unwrap()
}

fn bearer(number: u8, audience: &str) -> Credentials {
    let (header, now) = (json!({"alg": "EdDSA", "kid": number.to_string()}), now_ms() / 1000);
    let claims = json!({"sub": ADMIN, "aud": audience, "iat": now, "exp": now + 600});
    let signed = [header, claims].map(|part| BASE64.encode(part.to_string())).join(".");
    let token = format!("{signed}.{}", BASE64.encode(key(number).sign(signed.as_bytes())));
    Credentials::Bearer { token, extensions: rest() }
}

/// Serves the key set of whichever key is current, a bounded number of times. Gives its URL.
fn provider(current: Arc<AtomicU8>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/keys", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten().take(100) {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let number = current.load(Ordering::Relaxed);
            let point = BASE64.encode(key(number).public_key());
            let body =
                json!({"keys": [{"kty": "OKP", "crv": "Ed25519", "kid": number.to_string(), "x": point}]})
                    .to_string();
            let _ = write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        }
    });
    url
}

#[test]
fn tokens_are_checked_against_the_providers_keys_also_after_it_changes_them() {
    let current = Arc::new(AtomicU8::new(1));
    let module = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required;";
    let node = Node::secured(
        &[],
        &[
            ("listener.name.clients.sasl.enabled.mechanisms", "OAUTHBEARER"),
            ("listener.name.clients.oauthbearer.sasl.jaas.config", module),
            ("sasl.oauthbearer.jwks.endpoint.url", &provider(Arc::clone(&current))),
            ("sasl.oauthbearer.expected.audience", "klamm"),
        ],
    );
    let gets_in = |credentials| {
        let mut connection = node.dial(CLIENTS);
        connection.log_in(&credentials, 2).is_ok_and(|answer| answer.error_code.is_ok())
            && connection.call(&acls_of("nobody")).error_code.is_ok()
    };
    assert!(gets_in(bearer(1, "klamm")) && !gets_in(bearer(1, "another")));
    current.store(2, Ordering::Relaxed);
    until("the new key is fetched", || gets_in(bearer(2, "klamm")));
    assert!(!gets_in(bearer(1, "klamm")));
}
