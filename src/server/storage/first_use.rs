//! Formatting for a node that runs without a settings file.

use std::path::Path;

use klamm_config::NodeConfig;
use klamm_log::{METADATA_FOLDER, MetaProperties};
use klamm_protocol::Uuid;
use klamm_runtime::fs::Disk;
use klamm_runtime::random;

use super::format::{create_durably, has_metadata};
use super::{FirstVoters, FormatError, FormatOptions, format};

/// Formats those of the node's directories that are new, as a cluster of one, and finishes an interrupted
/// first use. Nobody asked for this format, so a directory that holds anything else is refused.
pub async fn format_on_first_use(disk: &Disk, config: &NodeConfig) -> Result<(), FormatError> {
    format_on_first_use_as(disk, config, None, true).await
}

/// The same, for a cluster whose id is `given`. Unless the node `is_alone`, it never makes itself the only voter.
pub async fn format_on_first_use_as(
    disk: &Disk,
    config: &NodeConfig,
    given: Option<&str>,
    is_alone: bool,
) -> Result<(), FormatError> {
    let metadata_dir = &config.storage.metadata_dir;
    let (mut formatted, mut new) = (Vec::new(), Vec::new());
    for dir in config.storage.all_dirs() {
        if let Some(found) = MetaProperties::read(disk, &dir).await? {
            if let Some(given) = given.filter(|given| *given != found.cluster_id) {
                let problem = format!(
                    "belongs to the cluster {:?}, but CLUSTER_ID is {given:?}, or is not set and has that default",
                    found.cluster_id
                );
                return Err(FormatError::refused(&dir, problem));
            }
            formatted.push(dir);
        } else {
            check_unused(disk, &dir).await?;
            new.push(dir);
        }
    }
    if new.is_empty() {
        return Ok(());
    }
    // The metadata directory is formatted first, so here it was lost. A new one would disown every topic.
    if let Some(other) = formatted.first().filter(|_| new.contains(metadata_dir)) {
        let problem =
            format!("should hold the metadata but is not formatted, although {} is", other.display());
        return Err(FormatError::refused(metadata_dir, problem));
    }

    // Two nodes started at once must not each write their own cluster id.
    create_durably(disk, metadata_dir).await?;
    let Some(_lock) = disk.try_lock(&metadata_dir.join(".lock")).await? else {
        return Err(FormatError::refused(metadata_dir, "is locked: another node is using it"));
    };
    let cluster_id = match MetaProperties::read(disk, metadata_dir).await? {
        Some(found) => found.cluster_id,
        None => given.map_or_else(|| Uuid::from_random(random::u128()).to_string(), str::to_owned),
    };
    let voters = if is_alone && config.quorum.voters.is_empty() {
        FirstVoters::Standalone
    } else {
        FirstVoters::Unstated
    };
    let options = FormatOptions { cluster_id, voters, ignore_formatted: true, ..FormatOptions::default() };
    let formatted = format(disk, config, &options).await.map_err(|error| match error {
        FormatError::Usage(why) => FormatError::usage(format!("run `klamm storage format` first: {why}")),
        other => other,
    });
    for dir in formatted?.dirs {
        tracing::info!("formatted {} for cluster {}", dir.display(), options.cluster_id);
    }
    Ok(())
}

async fn check_unused(disk: &Disk, dir: &Path) -> Result<(), FormatError> {
    /// What a format, a file system or a desktop leaves in a directory that is otherwise empty.
    const HARMLESS: [&str; 4] = ["bootstrap.checkpoint", "meta.properties", "lost+found", "."];
    if !disk.exists(dir).await? {
        return Ok(());
    }
    for entry in disk.list(dir).await? {
        let harmless = match entry.name.as_str() {
            METADATA_FOLDER => !has_metadata(disk, dir).await?,
            name => HARMLESS.iter().any(|start| name.starts_with(start)),
        };
        if !harmless {
            let problem = format!(
                "has no meta.properties but holds {:?}, so it was not formatted; move it away, or choose \
                 another directory with --override log.dirs=DIR",
                entry.name
            );
            return Err(FormatError::refused(dir, problem));
        }
    }
    Ok(())
}
