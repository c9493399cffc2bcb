//! Reads what settings refer to: the files and variables of config providers, and the policy.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use klamm_config::{
    ConfigError, Need, NodeConfig, Part, Place, Policy, Properties, StaticConfig, decode_text,
};
use klamm_runtime::fs::Disk;
use klamm_runtime::process;
use tracing::{info, warn};

/// A larger file is something else, named by mistake. It also bounds a value.
const MAX_FILE_BYTES: u64 = 1 << 20;

/// Replaces the variables in a node's file with what their config providers supply.
pub async fn resolve_variables(mut file: StaticConfig) -> Result<StaticConfig, ConfigError> {
    let mut supplier = Supplier::new(Disk::inline());
    for need in file.needs() {
        let value = supplier.value(&need).await.map_err(|reason| file.error(&need.name, reason))?;
        file.supply(&need.name, &value);
    }
    Ok(file)
}

/// Gives a controller the rules of its policy file.
pub(crate) async fn load_policy(config: NodeConfig) -> Result<NodeConfig, ConfigError> {
    let Some(path) = config.policy_file.as_ref().filter(|_| config.roles.controller) else {
        return Ok(config);
    };
    let contents = read(&Disk::inline(), path).await.map_err(|why| config.error("klamm.policy.file", why))?;
    let policy = Policy::parse(&path.display().to_string(), &contents)?;
    match policy.rule_count() {
        0 => warn!("the policy file {path:?} has no rules, so it allows everything"),
        count => info!("the policy file {path:?} has {count} rule(s)"),
    }
    Ok(config.with_policy(policy))
}

/// Reads each properties file once, so that values which belong together come from one version of it.
pub(super) struct Supplier {
    disk: Disk,
    files: BTreeMap<PathBuf, Properties>,
}

impl Supplier {
    pub fn new(disk: Disk) -> Self {
        Self { disk, files: BTreeMap::new() }
    }

    /// A failure never quotes what was read.
    pub async fn value(&mut self, need: &Need) -> Result<String, String> {
        let mut value = String::new();
        for part in need.parts.as_ref()? {
            value += &match part {
                Part::Text(text) => text.clone(),
                Part::Property { file, key } => {
                    let path = self.locate(file).await?;
                    self.property(&path, key).await?
                }
                Part::Contents(file) => decode_text(&read(&self.disk, &self.locate(file).await?).await?),
                Part::Environment(name) => process::variable(name)
                    .ok_or_else(|| format!("the environment has no variable {name:?}"))?,
            };
            if value.len() as u64 > MAX_FILE_BYTES {
                return Err(format!("its providers supply over {} MiB", MAX_FILE_BYTES >> 20));
            }
        }
        Ok(value)
    }

    /// Where to read a file, unless a link leads out of its limits.
    async fn locate(&self, Place { path, limits }: &Place) -> Result<PathBuf, String> {
        if limits.is_empty() {
            return Ok(path.clone());
        }
        let real = self.disk.canonicalize(path).await.map_err(failed)?;
        for roots in limits {
            let mut is_within = false;
            for root in roots {
                is_within |= self.disk.canonicalize(root).await.is_ok_and(|root| real.starts_with(root));
            }
            if !is_within {
                return Err(format!("{path:?} leads by a link out of its provider's allowed.paths"));
            }
        }
        Ok(real)
    }

    async fn property(&mut self, file: &Path, key: &str) -> Result<String, String> {
        if !self.files.contains_key(file) {
            let properties = Properties::parse(&read(&self.disk, file).await?);
            self.files.insert(file.to_owned(), properties.map_err(|error| format!("{file:?}, {error}"))?);
        }
        self.files[file].get(key).map(str::to_owned).ok_or_else(|| format!("{file:?} has no key {key:?}"))
    }
}

async fn read(disk: &Disk, path: &Path) -> Result<Bytes, String> {
    match disk.metadata(path).await.map_err(failed)? {
        found if found.is_dir => Err(format!("{path:?} is a directory, not a file")),
        found if found.len > MAX_FILE_BYTES => Err(format!("{path:?} is over {} MiB", MAX_FILE_BYTES >> 20)),
        // So are pipes and devices, which might never end.
        found if found.len == 0 => Ok(Bytes::new()),
        _ => disk.read(path).await.map_err(failed),
    }
}

/// A client may have chosen the path, which the error repeats.
fn failed(error: std::io::Error) -> String {
    error.to_string().replace(char::is_control, " ")
}
