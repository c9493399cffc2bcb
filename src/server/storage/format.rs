//! `klamm storage format`. Everything is checked before anything is written.

use std::io;
use std::path::{Path, PathBuf};

use klamm_config::NodeConfig;
use klamm_log::{METADATA_FOLDER, MetaProperties, random_directory_id};
use klamm_metadata::MetadataVersion;
use klamm_runtime::fs::Disk;

use super::{FirstVoters, FormatError, ScramCredential, levels};
use crate::control::checkpoint::{write_bootstrap, write_first_voters};

#[derive(Clone, Debug, Default)]
pub struct FormatOptions {
    pub cluster_id: String,
    pub voters: FirstVoters,
    /// A Kafka release such as `4.0`, or the name of a `metadata.version`. The default is the latest.
    pub release: Option<String>,
    pub features: Vec<(String, i16)>,
    pub credentials: Vec<ScramCredential>,
    /// Skip the directories that are formatted, and do not refuse because of them.
    pub ignore_formatted: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Formatted {
    /// Empty if all were formatted already.
    pub dirs: Vec<PathBuf>,
    pub version: MetadataVersion,
}

pub async fn format(
    disk: &Disk,
    config: &NodeConfig,
    options: &FormatOptions,
) -> Result<Formatted, FormatError> {
    check_cluster_id(&options.cluster_id)?;
    let voters = options.voters.resolve(config)?;
    let version = levels::choose(config, options)?;
    let mut records = version.bootstrap_records_with(&options.features);
    records.extend(options.credentials.iter().map(|credential| credential.record().into()));
    let dirs = unformatted(disk, config, options).await?;

    let own_entry =
        voters.iter().flat_map(|voters| voters.iter()).find(|voter| voter.key.id == config.node_id);
    for dir in &dirs {
        create_durably(disk, dir).await?;
        let mut directory_id = random_directory_id();
        write_bootstrap(disk, dir, &records).await?;
        if *dir == config.storage.metadata_dir {
            directory_id = own_entry.and_then(|voter| voter.key.directory).unwrap_or(directory_id);
            forget_interrupted_voters(disk, dir).await?;
            if let Some(voters) = &voters {
                write_first_voters(disk, dir, voters).await?;
            }
        }
        let cluster_id = options.cluster_id.clone();
        MetaProperties { cluster_id, node_id: config.node_id, directory_id: Some(directory_id) }
            .write(disk, dir)
            .await?;
    }
    Ok(Formatted { dirs, version })
}

/// Kafka takes any text for a cluster id. This refuses only what must be a slip, such as an empty variable.
fn check_cluster_id(id: &str) -> Result<(), FormatError> {
    const LONGEST_ID: usize = 255;
    if (1..=LONGEST_ID).contains(&id.len()) && id == id.trim() && !id.contains(char::is_control) {
        return Ok(());
    }
    Err(FormatError::usage(format!("{id:?} is not a cluster id; make one with `klamm storage random-uuid`")))
}

/// The directories to format, the metadata directory first.
async fn unformatted(
    disk: &Disk,
    config: &NodeConfig,
    options: &FormatOptions,
) -> Result<Vec<PathBuf>, FormatError> {
    let mut dirs = Vec::new();
    for dir in config.storage.all_dirs() {
        let problem = match MetaProperties::read(disk, &dir).await? {
            None => {
                dirs.push(dir);
                continue;
            }
            Some(found) if found.cluster_id != options.cluster_id => {
                format!(
                    "is already formatted, for cluster.id {:?} and not {:?}",
                    found.cluster_id, options.cluster_id
                )
            }
            Some(found) if found.node_id != config.node_id => {
                format!("is already formatted, for node.id {} and not {}", found.node_id.0, config.node_id.0)
            }
            Some(_) if options.ignore_formatted => continue,
            Some(_) => "is already formatted; pass --ignore-formatted to format only the others".to_owned(),
        };
        return Err(FormatError::refused(dir, problem));
    }
    dirs.sort_by_key(|dir| *dir != config.storage.metadata_dir);
    Ok(dirs)
}

/// Creates `dir` and syncs the directories above it, so that its name survives a power loss.
pub(super) async fn create_durably(disk: &Disk, dir: &Path) -> io::Result<()> {
    disk.create_dir_all(dir).await?;
    // All of them, because an interrupted attempt may have made some without syncing them.
    for parent in dir.ancestors().skip(1) {
        let parent = if parent.as_os_str().is_empty() { Path::new(".") } else { parent };
        match disk.sync_dir(parent).await {
            // One that we may not read, or that cannot be synced, is not one that we made.
            Err(error) if is_foreign(&error) => break,
            outcome => outcome?,
        }
    }
    Ok(())
}

fn is_foreign(error: &io::Error) -> bool {
    use io::ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem};
    matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem | InvalidInput)
}

/// Whether the metadata folder in `dir` holds more than a format puts there.
pub(super) async fn has_metadata(disk: &Disk, dir: &Path) -> io::Result<bool> {
    const FIRST_VOTERS: &str = "00000000000000000000-0000000000.checkpoint";
    let folder = dir.join(METADATA_FOLDER);
    Ok(disk.exists(&folder).await?
        && disk.list(&folder).await?.iter().any(|file| !file.name.starts_with(FIRST_VOTERS)))
}

/// An interrupted format may have had other options, and its voters must not outlive it.
async fn forget_interrupted_voters(disk: &Disk, dir: &Path) -> io::Result<()> {
    let folder = dir.join(METADATA_FOLDER);
    if disk.exists(&folder).await? && !has_metadata(disk, dir).await? {
        disk.remove_dir_all(&folder).await?;
        disk.sync_dir(dir).await?;
    }
    Ok(())
}
