//! Whether Klamm can run a cluster's metadata, and the records with which it would start a new cluster.

use std::path::Path;

use klamm_config::abridge;
use klamm_log::METADATA_FOLDER;
use klamm_metadata::{Image, MetadataVersion, Replay};
use klamm_protocol::Offset;
use klamm_protocol::records::metadata::MetadataRecord;
use klamm_raft::LogEnd;
use klamm_runtime::fs::Disk;

use super::checkpoint::{self, BOOTSTRAP_FILE};
use super::folder::snapshot_path;
use crate::control::ControlError;

pub(super) const TIERED: &str = "remote.storage.enable";

/// Only final levels count, so ask about the newest metadata.
pub fn check_supported(image: &Image, path: &Path) -> Result<(), ControlError> {
    match &obstacles(image)[..] {
        [] => Ok(()),
        all => Err(ControlError::unsupported(path, all.join("\nAlso, "))),
    }
}

/// All that Klamm cannot run, each with its fix.
pub(super) fn obstacles(image: &Image) -> Vec<String> {
    let levels = image.features().check().err().map(|error| error.to_string());
    let migration = image.is_leaving_zookeeper().then(|| {
        "the cluster is in the middle of Kafka's migration from ZooKeeper. Finish it first: run every broker in KRaft \
         mode, then restart Kafka's controllers without zookeeper.metadata.migration.enable"
            .to_owned()
    });
    [levels, migration, tiered_storage(image)].into_iter().flatten().collect()
}

/// Their older records may be nowhere but in remote storage, and would seem to be gone.
pub(super) fn tiered_topics(image: &Image) -> impl Iterator<Item = &str> {
    let names = image.topics().map(|topic| &*topic.name);
    names.filter(|name| image.topic_config(name).get(TIERED).is_some_and(|text| is_on(text)))
}

pub(super) fn is_on(text: &str) -> bool {
    text.trim().eq_ignore_ascii_case("true")
}

fn tiered_storage(image: &Image) -> Option<String> {
    let first = tiered_topics(image).next()?;
    Some(format!(
        "these topics use tiered storage, which Klamm does not have: {}. While Kafka runs the cluster, turn it off \
         for each. This deletes the records that are only in remote storage, so copy those that you need first:\n  \
         kafka-configs.sh --bootstrap-server HOST:PORT --alter --topic {first} \
         --add-config {TIERED}=false,remote.log.delete.on.disable=true",
        abridge(tiered_topics(image))
    ))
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
