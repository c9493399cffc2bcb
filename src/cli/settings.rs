//! From a file name and `--override`s to settings.

use std::path::Path;

use bytes::Bytes;
use klamm_config::{Environment, StaticConfig};
use klamm_runtime::fs::Disk;
use klamm_server::resolve_variables;

use crate::failure::Failure;

/// A larger file is something else, such as a log segment named by mistake.
const MAX_FILE_BYTES: u64 = 4 << 20;
/// Where Kafka's image looks for one.
const MOUNTED_FILE: &str = "/mnt/shared/config/server.properties";

async fn read(path: &Path) -> Result<StaticConfig, Failure> {
    Ok(StaticConfig::parse(&path.display().to_string(), &read_bytes(path).await?)?)
}

/// The contents of a properties file.
pub async fn read_bytes(path: &Path) -> Result<Bytes, Failure> {
    let (disk, name) = (Disk::inline(), path.display().to_string());
    let metadata = disk.metadata(path).await.map_err(Failure::usage)?;
    if metadata.is_dir {
        return Err(Failure::usage(format!("{name} is a directory; name the properties file itself")));
    } else if metadata.len > MAX_FILE_BYTES {
        return Err(Failure::usage(format!(
            "{name} is over {} MiB, so it is no settings file",
            MAX_FILE_BYTES >> 20
        )));
    }
    disk.read(path).await.map_err(Failure::usage)
}

/// What a node runs with: its file, or else the built-in settings, under the `--override`s.
pub async fn of_node(file: Option<&Path>, arguments: &[String]) -> Result<StaticConfig, Failure> {
    let overrides = pairs("--override", arguments)?;
    let Some(path) = file else {
        return Ok(resolve_variables(StaticConfig::from_iter(overrides)).await?.for_single_node());
    };
    let mut file = read(path).await?;
    overrides.into_iter().for_each(|(key, value)| file.set(key, value));
    Ok(resolve_variables(file).await?)
}

/// What a node runs with in a container: a mounted file, the variables, and the `--override`s. `None` if neither the
/// file nor a variable has a setting.
pub async fn of_container(
    environment: &Environment,
    arguments: &[String],
) -> Result<Option<StaticConfig>, Failure> {
    let mounted = Path::new(MOUNTED_FILE);
    let is_mounted = Disk::inline().metadata(mounted).await.is_ok();
    let mut config = if is_mounted { read(mounted).await? } else { StaticConfig::default() };
    environment.apply(&mut config);
    for (key, path) in environment.password_files() {
        let contents = read_bytes(&path).await?;
        config.set(key, String::from_utf8_lossy(&contents).trim_start_matches('\u{feff}'));
    }
    if config.is_empty() {
        return Ok(None);
    }
    pairs("--override", arguments)?.into_iter().for_each(|(key, value)| config.set(key, value));
    Ok(Some(resolve_variables(config).await?))
}

/// Splits each `key=value`. This is not left to clap, whose errors would quote a password.
pub fn pairs<'a>(what: &str, arguments: &'a [String]) -> Result<Vec<(&'a str, &'a str)>, Failure> {
    let pairs = arguments.iter().zip(1..).map(|(argument, position)| {
        let pair = argument.split_once('=').filter(|(key, _)| !key.trim().is_empty());
        pair.ok_or_else(|| Failure::usage(format!("{what} number {position} is not of the form KEY=VALUE")))
    });
    pairs.collect()
}
