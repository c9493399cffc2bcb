//! Whether Klamm can run a cluster's metadata, and the records with which it would start a new cluster.

use std::path::Path;

use klamm_log::METADATA_FOLDER;
use klamm_metadata::{Image, MetadataVersion, Replay};
use klamm_protocol::Offset;
use klamm_protocol::records::metadata::MetadataRecord;
use klamm_raft::LogEnd;
use klamm_runtime::fs::Disk;

use super::checkpoint::{self, BOOTSTRAP_FILE};
use super::folder::snapshot_path;
use crate::control::ControlError;

/// Only final levels count, so ask about the newest metadata.
pub fn check_supported(image: &Image, path: &Path) -> Result<(), ControlError> {
    image.features().check().map_err(|error| ControlError::unsupported(path, error))
}

/// The formatter's records: from the all-zero checkpoint, or else from `bootstrap.checkpoint`.
pub(super) async fn seed(
    disk: &Disk,
    metadata_dir: &Path,
    from_snapshot: Vec<MetadataRecord>,
) -> Result<Vec<MetadataRecord>, ControlError> {
    let (path, records) = if from_snapshot.is_empty() {
        let records = checkpoint::read_bootstrap(disk, metadata_dir).await?;
        (
            metadata_dir.join(BOOTSTRAP_FILE),
            records.unwrap_or_else(|| MetadataVersion::LATEST.bootstrap_records()),
        )
    } else {
        (snapshot_path(&metadata_dir.join(METADATA_FOLDER), LogEnd::EMPTY), from_snapshot)
    };
    let mut trial = Replay::default();
    for (offset, record) in (0..).zip(&records) {
        trial.apply(Offset(offset), record).map_err(|error| ControlError::unreadable(&path, error))?;
    }
    if trial.image().features().metadata_version().is_none() || trial.image().features().check().is_err() {
        let levels: Vec<_> =
            trial.image().features().finalized().map(|(name, level)| format!("{name:?} = {level}")).collect();
        let problem = format!(
            "Klamm cannot start a cluster with the feature levels [{}]. The cluster has never run, so \
             empty its directories and format them with `klamm storage format`",
            levels.join(", ")
        );
        return Err(ControlError::unsupported(&path, problem));
    }
    check_supported(trial.image(), &path)?;
    Ok(records)
}
