//! Key and trust stores, and through them certificates and chains. Start from `tests/certificates`.

#![no_main]
#![allow(clippy::disallowed_types, reason = "the macro of libfuzzer-sys opens a file")]

use bytes::Bytes;
use klamm_config::StaticConfig;
use klamm_config::security::Protection;
use klamm_tls::{Stores, Tls};

const TRUSTED: &[u8] = include_bytes!("../../tests/certificates/trust.pem");

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let file =
        StaticConfig::from_iter([("security.protocol", "SSL"), ("ssl.keystore.password", "store-secret")]);
    let config = Protection::of_client(&file).ok().and_then(|it| it.tls).expect("the settings are valid");
    let (store, trusted) = (Some(Bytes::copy_from_slice(input)), Some(Bytes::from_static(TRUSTED)));
    let _ = klamm_tls::subject_of(input);
    // Without its password, a JKS store's checksum is not in the way.
    let _ = Tls::new(&config, &Stores { truststore: store.clone(), ..Stores::default() });
    if let Ok(tls) = Tls::new(&config, &Stores { keystore: store, truststore: trusted, system_roots: None }) {
        let _ = tls.accepts(&tls);
    }
});
