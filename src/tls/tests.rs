//! Whole handshakes in memory, with the stores in `tests/certificates`.

#![allow(clippy::disallowed_methods)]

use klamm_config::StaticConfig;
use klamm_config::security::{Fault, Protection};
use rustls::{ClientConnection, Connection, ServerConnection};

use crate::{Stores, Tls, explain};

fn read(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/../../tests/certificates/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn open(keystore: Option<Vec<u8>>, truststore: Option<Vec<u8>>, more: &[(&str, &str)]) -> Result<Tls, Fault> {
    let usual = [
        ("security.protocol", "SSL"),
        ("ssl.client.auth", "required"),
        ("ssl.keystore.password", "store-secret"),
        ("ssl.truststore.password", "store-secret"),
    ];
    let config = Protection::of_client(&StaticConfig::from_iter(usual.iter().chain(more).copied())).unwrap();
    let stores = Stores {
        keystore: keystore.map(Into::into),
        truststore: truststore.map(Into::into),
        system_roots: None,
    };
    Tls::new(&config.tls.unwrap(), &stores)
}

#[track_caller]
fn holder(name: &str, more: &[(&str, &str)]) -> Tls {
    open(Some(read(name)), Some(read("trust.pem")), more).unwrap()
}

fn shake(client: &Tls, server: &Tls, host: &str) -> Result<(), String> {
    let mut ends: [Connection; 2] = [
        ClientConnection::new(client.client.clone(), host.to_owned().try_into().unwrap()).unwrap().into(),
        ServerConnection::new(server.server.clone().unwrap()).unwrap().into(),
    ];
    while ends.iter().any(|end| end.is_handshaking()) {
        let mut wire = Vec::new();
        while ends[0].wants_write() {
            ends[0].write_tls(&mut wire).unwrap();
        }
        let mut wire = &wire[..];
        while !wire.is_empty() {
            ends[1].read_tls(&mut wire).unwrap();
            ends[1].process_new_packets().map_err(|error| explain(&error))?;
        }
        ends.swap(0, 1);
    }
    Ok(())
}

#[test]
fn every_kind_of_store_serves_and_dials_with_both_protocols() {
    let keys = [
        "node.pem",
        "v1.pem",
        "v1-deep.pem",
        "encrypted.pem",
        "old.p12",
        "rsa.jks",
        "ec.jks",
        "pkcs12.jks",
        "v3-unusual.pem",
    ];
    for (name, trust) in keys.into_iter().zip(["trust.jks", "trust.p12", "trust.pem"].into_iter().cycle()) {
        let own_password = if ["encrypted.pem", "rsa.jks"].contains(&name) { "key-secret" } else { "" };
        for protocol in ["TLSv1.2", "TLSv1.3"] {
            let settings = [("ssl.key.password", own_password), ("ssl.enabled.protocols", protocol)];
            let tls = open(Some(read(name)), Some(read(trust)), &settings).unwrap();
            assert_eq!(shake(&tls, &tls, "localhost"), Ok(()), "{name} with {protocol}");
        }
    }
}

#[test]
fn pem_reads_the_same_inline_on_one_line_and_as_windows_saves_it() {
    let text = String::from_utf8(read("node.pem")).unwrap();
    let (key, chain) = text.split_at(text.find("-----BEGIN CERT").unwrap());
    let [key, chain] = [key, chain].map(|part| part.replace('\n', " "));
    let inline = [
        ("ssl.keystore.key", &*key),
        ("ssl.keystore.certificate.chain", &chain),
        ("ssl.truststore.certificates", &chain),
    ];
    let saved = format!("\u{feff}{}", text.replace('\n', " \r\n\r\n"));
    let [one, other] = [open(None, None, &inline), open(Some(saved.into()), Some(read("trust.pem")), &[])]
        .map(Result::unwrap);
    assert_eq!(shake(&one, &other, "127.0.0.1"), Ok(()));
}

#[test]
fn an_old_certificate_is_still_held_to_its_chain_signature_and_dates() {
    let good = holder("node.pem", &[]);
    let flaws = [
        ("v1-expired.pem", "expired"),
        ("v1-forged.pem", "not signed"),
        ("v3-forged.pem", "not signed"),
        ("v1-under-leaf.pem", "issuer is not in"),
        ("v1-fenced.pem", "UnhandledCriticalExtension"),
    ];
    for (name, cause) in flaws {
        let bad = holder(name, &[]);
        for outcome in [shake(&good, &bad, "localhost"), shake(&bad, &good, "localhost")] {
            assert!(outcome.as_ref().is_err_and(|why| why.contains(cause)), "{name}: {outcome:?}");
        }
    }
    assert!(shake(&good, &holder("alice.pem", &[]), "localhost").unwrap_err().contains("key usage"));
}

#[test]
fn the_common_name_counts_only_without_a_dns_name_and_never_for_an_address() {
    let (strict, lax) =
        (holder("node.pem", &[]), holder("node.pem", &[("ssl.endpoint.identification.algorithm", "")]));
    for (name, host) in [
        ("v1.pem", "other"),
        ("v1.pem", "127.0.0.1"),
        ("v3-elsewhere.pem", "localhost"),
        ("node.pem", "node"),
    ] {
        assert!(shake(&strict, &holder(name, &[]), host).unwrap_err().contains("does not name"), "{name}");
        assert_eq!(shake(&lax, &holder(name, &[]), host), Ok(()));
    }
    assert!(shake(&lax, &holder("v1-forged.pem", &[]), "localhost").is_err());
}

#[test]
fn a_subject_is_written_as_java_writes_it() {
    let expected = "1.2.840.113549.1.9.1=#160d61406578616d706c652e6f7267,CN=alice,OU=Team,O=Klamm\\, Ltd";
    assert_eq!(holder("alice.pem", &[]).facts().unwrap().subject, expected);
}

#[test]
fn lists_of_protocols_and_suites_bind_both_ends() {
    let with = |key, value| holder("node.pem", &[(key, value)]);
    let pairs = [
        ("ssl.enabled.protocols", ["TLSv1.2", "TLSv1.3"]),
        ("ssl.cipher.suites", ["TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384"]),
    ];
    for (key, [one, other]) in pairs {
        assert!(shake(&with(key, one), &with(key, other), "localhost").unwrap_err().contains("share no"));
    }
    assert_eq!(with("ssl.enabled.protocols", "TLSv1.1,TLSv1.2").warnings.len(), 1);
}

#[test]
fn a_store_that_cannot_be_used_blames_the_right_setting() {
    let cases = [
        ("rsa.jks", ("ssl.key.password", "wrong"), "ssl.key.password"),
        ("encrypted.pem", ("ssl.key.password", "wrong"), "ssl.key.password"),
        ("pkcs12.jks", ("ssl.keystore.password", "wrong"), "ssl.keystore.password"),
        ("dsa.jks", ("ssl.key.password", ""), "ssl.keystore.location"),
        ("trust.jks", ("ssl.key.password", ""), "ssl.keystore.location"),
        ("node.pem", ("ssl.truststore.password", "wrong"), "ssl.truststore.password"),
        ("node.pem", ("ssl.cipher.suites", "TLS_RSA_WITH_RC4_128_MD5"), "ssl.cipher.suites"),
    ];
    for (name, setting, blamed) in cases {
        let fault = open(Some(read(name)), Some(read("trust.jks")), &[setting]).err().unwrap();
        assert_eq!(fault.key, blamed, "{name}: {}", fault.reason);
    }
}

#[test]
fn a_store_that_is_cut_short_is_refused() {
    for name in ["ec.jks", "old.p12"] {
        let whole = read(name);
        for length in (0..whole.len()).step_by(7) {
            assert!(open(Some(whole[..length].to_vec()), None, &[]).is_err(), "{name} at {length}");
        }
    }
}
