//! The protocols and cipher suites that the settings leave, out of those that rustls has.

use std::sync::{Arc, LazyLock};

use klamm_config::abridge;
use klamm_config::security::{Fault, TlsConfig};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::version::{TLS12, TLS13};
use rustls::{SupportedCipherSuite, SupportedProtocolVersion};

const PROTOCOLS: &str = "ssl.enabled.protocols";
const SUITES: &str = "ssl.cipher.suites";

pub(crate) struct Suites {
    pub provider: Arc<CryptoProvider>,
    pub served: Vec<&'static SupportedProtocolVersion>,
    pub dialled: Vec<&'static SupportedProtocolVersion>,
    pub warnings: Vec<Fault>,
}

impl Suites {
    pub fn choose(config: &TlsConfig) -> Result<Self, Fault> {
        let (mut provider, mut warnings) = (default_provider(), Vec::new());
        let has = |list: &[String], name: &str| {
            list.is_empty() || list.iter().any(|it| it.eq_ignore_ascii_case(name))
        };
        let known = [("TLSv1.3", &TLS13), ("TLSv1.2", &TLS12)];
        let mut served =
            Vec::from_iter(known.iter().filter(|it| has(&config.protocols, it.0)).map(|it| it.1));
        if served.is_empty() {
            return Err(config.keys.fault(PROTOCOLS, "name TLSv1.2, TLSv1.3 or both: Klamm has no other"));
        } else if served.len() < config.protocols.len() {
            warnings.push(config.keys.fault(PROTOCOLS, "of these, Klamm has only TLSv1.2 and TLSv1.3"));
        }

        let all = Vec::from_iter(provider.cipher_suites.iter().map(java_name));
        provider
            .cipher_suites
            .retain(|it| has(&config.cipher_suites, &java_name(it)) && served.contains(&it.version()));
        served.retain(|version| provider.cipher_suites.iter().any(|suite| suite.version() == *version));
        if served.is_empty() {
            let reason =
                format!("Klamm has none of these for the enabled protocols; it has {}", all.join(", "));
            return Err(config.keys.fault(SUITES, reason));
        }
        let lacking = config.cipher_suites.iter().filter(|name| !has(&all, name));
        let shown = lacking
            .map(|name| if name.starts_with("TLS_") { name.escape_debug().to_string() } else { "?".into() });
        if let lacking @ [_, ..] = &Vec::from_iter(shown)[..] {
            warnings.push(
                config.keys.fault(SUITES, format!("Klamm lacks {}, and uses the rest", abridge(lacking))),
            );
        }
        let dialled =
            if config.dials_with_tls12 && served.contains(&&TLS12) { vec![&TLS12] } else { served.clone() };
        Ok(Self { provider: Arc::new(provider), served, dialled, warnings })
    }
}

pub(crate) fn signatures() -> WebPkiSupportedAlgorithms {
    static ALGORITHMS: LazyLock<WebPkiSupportedAlgorithms> =
        LazyLock::new(|| default_provider().signature_verification_algorithms);
    *ALGORITHMS
}

#[expect(
    deprecated,
    reason = "it lacks post-quantum key exchange, as Java does; the other provider needs CMake"
)]
fn default_provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

fn java_name(suite: &SupportedCipherSuite) -> String {
    suite.suite().as_str().unwrap_or_default().replacen("TLS13_", "TLS_", 1)
}
