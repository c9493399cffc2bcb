//! The files that the security settings of a listener or a client name.
//!
//! They are read whole and by name each time, so that a renewal shows however it is made: in place, by a rename, or by
//! swapping a link.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use klamm_config::decode_text;
use klamm_config::security::{Fault, MechanismConfig, Protection, SaslConfig, TlsConfig};
use klamm_runtime::fs::Disk;
use klamm_runtime::process;
use klamm_security::jaas::{self, Module};
use klamm_tls::Stores;

/// A larger file is something else, named by mistake.
const MAX_FILE_BYTES: u64 = 16 << 20;
const JAAS_PROPERTY: &str = "java.security.auth.login.config";
/// Where distributions keep the authorities that they trust.
const SYSTEM_ROOTS: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Material {
    pub stores: Stores,
    /// With what named it.
    jaas_file: Option<(String, Bytes)>,
}

impl Material {
    pub async fn read(protection: &Protection, disk: &Disk) -> Result<Self, Fault> {
        let mut material = Self::default();
        if let Some(tls) = &protection.tls {
            material.stores = read_stores(tls, disk).await?;
        }
        let sasl = protection.sasl.as_ref().filter(|sasl| sasl.mechanisms().any(|it| it.jaas.is_none()));
        if let Some((key, path)) = sasl.and_then(jaas_file) {
            let contents = read(disk, &path).await.map_err(|reason| Fault { key: key.clone(), reason })?;
            material.jaas_file = Some((key, contents));
        }
        Ok(material)
    }

    /// The mechanism's JAAS line, or else the section of the JAAS file. Empty if there is neither.
    pub fn modules(&self, sasl: &SaslConfig, config: &MechanismConfig) -> Result<Vec<Module>, Fault> {
        let modules = match (&config.jaas, &self.jaas_file) {
            (Some(line), _) => jaas::parse_line(&line.0).map(|module| vec![module]),
            (None, Some((_, contents))) => jaas::parse_file(&decode_text(contents), &sasl.jaas_sections)
                .and_then(|mut modules| {
                    modules.iter_mut().try_for_each(|module| module.expand(java_property)).map(|()| modules)
                }),
            (None, None) => Ok(Vec::new()),
        };
        modules.map_err(|reason| self.jaas_fault(config, reason))
    }

    /// Blames whichever of the two the mechanism reads.
    pub fn jaas_fault(&self, config: &MechanismConfig, reason: impl Display) -> Fault {
        match self.jaas_file.as_ref().filter(|_| config.jaas.is_none()) {
            Some((key, _)) => Fault { key: key.clone(), reason: reason.to_string() },
            None => config.keys.fault("sasl.jaas.config", reason),
        }
    }
}

/// What `KAFKA_OPTS` gives a system property, as Kafka's scripts would pass it to Java.
pub fn java_property(name: &str) -> Option<String> {
    let options = process::variable("KAFKA_OPTS")?;
    let value = options
        .split_whitespace()
        .rev()
        .find_map(|it| it.strip_prefix("-D")?.strip_prefix(name)?.strip_prefix('='));
    value.map(|value| value.trim_start_matches('=').trim_matches(['"', '\'']).to_owned())
}

fn jaas_file(sasl: &SaslConfig) -> Option<(String, PathBuf)> {
    match &sasl.jaas_file {
        Some(path) => Some(("klamm.jaas.file".to_owned(), path.clone())),
        None => java_property(JAAS_PROPERTY).map(|path| {
            (
                format!("-D{JAAS_PROPERTY}={path:?} in KAFKA_OPTS"),
                path.strip_prefix("file:").unwrap_or(&path).into(),
            )
        }),
    }
}

async fn read_stores(config: &TlsConfig, disk: &Disk) -> Result<Stores, Fault> {
    let mut stores = Stores::default();
    for (setting, path, contents) in [
        ("ssl.keystore.location", &config.keystore, &mut stores.keystore),
        ("ssl.truststore.location", &config.truststore, &mut stores.truststore),
    ] {
        if let Some(path) = path {
            *contents = Some(read(disk, path).await.map_err(|reason| config.keys.fault(setting, reason))?);
        }
    }
    if config.truststore.is_none() && config.inline_trust.is_none() {
        for path in process::variable("SSL_CERT_FILE").into_iter().chain(SYSTEM_ROOTS.map(str::to_owned)) {
            if let Ok(roots) = read(disk, Path::new(&path)).await {
                stores.system_roots = Some(roots);
                break;
            }
        }
    }
    Ok(stores)
}

/// The error leaves the path out, since a config provider may have supplied it.
pub(crate) async fn read(disk: &Disk, path: &Path) -> Result<Bytes, String> {
    let failed = |error: std::io::Error| match error.kind() {
        std::io::ErrorKind::NotFound => "there is no such file".to_owned(),
        kind => format!("the file cannot be read: {kind}"),
    };
    match disk.metadata(path).await.map_err(failed)? {
        found if found.is_dir => Err("this is a directory, not a file".to_owned()),
        found if found.len > MAX_FILE_BYTES => Err(format!("the file is over {} MiB", MAX_FILE_BYTES >> 20)),
        // So are pipes and devices, which might never end.
        found if found.len == 0 => Ok(Bytes::new()),
        _ => disk.read(path).await.map_err(failed),
    }
}
