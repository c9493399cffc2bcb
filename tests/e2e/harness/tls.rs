//! TLS with the stores in `tests/certificates`.

use std::fs;
use std::io;

use klamm_config::StaticConfig;
use klamm_config::security::Protection;
use klamm_tls::{Stores, Tls};
use rustls::{ClientConnection, StreamOwned};

use super::Connection;

pub const STORE_PASSWORD: &str = "store-secret";

pub fn store(name: &str) -> String {
    format!("{}/tests/certificates/{name}", env!("CARGO_MANIFEST_DIR"))
}

impl Connection {
    /// As a client that trusts the tests' authority, and has the key of the PEM file `identity`.
    pub fn open_tls(port: u16, identity: Option<&str>) -> io::Result<Self> {
        let config = Protection::of_client(&StaticConfig::from_iter([("security.protocol", "SSL")])).unwrap();
        let read = |name| fs::read(store(name)).unwrap().into();
        let stores =
            Stores { keystore: identity.map(read), truststore: Some(read("trust.pem")), system_roots: None };
        let client = Tls::new(&config.tls.unwrap(), &stores).unwrap().client;
        let session = ClientConnection::new(client, "localhost".try_into().unwrap()).unwrap();
        Self::open_through(port, |socket| StreamOwned::new(session, socket))
    }
}
