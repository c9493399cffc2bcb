//! Taking possession of a node's directories.
//!
//! Every directory is checked before any is locked, because even a `.lock` file must not be left in a
//! directory that turns out not to be ours.

use std::path::{Path, PathBuf};

use klamm_protocol::{DirectoryId, NodeId};
use klamm_runtime::fs::{Disk, Lock};
use tracing::{error, info};

use crate::formats::names::{LOCK, META_PROPERTIES, METADATA_FOLDER};
use crate::{Error, MetaProperties, Result, random_directory_id};

pub(super) struct Claim {
    pub path: PathBuf,
    pub id: DirectoryId,
    /// `None` if the directory is only looked at.
    pub lock: Option<Lock>,
}

/// Takes those out of `paths` whose disks have failed, as long as another is left, and gives them.
///
/// A directory that is missing or forbidden is more likely a mistake, and stays to stop the start.
pub(super) async fn take_unreadable(
    disk: &Disk,
    paths: &mut Vec<PathBuf>,
    metadata_dir: &Path,
) -> Vec<PathBuf> {
    let mut unreadable = Vec::new();
    for path in paths.iter().filter(|path| *path != metadata_dir) {
        if let Err(Error::Io(cause)) = MetaProperties::read(disk, path).await {
            unreadable.push((path.clone(), cause));
        }
    }
    if unreadable.len() == paths.len() {
        return Vec::new();
    }
    for (failed, cause) in &unreadable {
        error!(
            "the log directory {} has failed, so its replicas stay offline: {cause}. Repair or replace its disk, \
             and restart this node",
            failed.display()
        );
        paths.retain(|path| path != failed);
    }
    unreadable.into_iter().map(|(path, _)| path).collect()
}

/// Adds `metadata_dir` to the log directories unless it is one. Gives how many those are, and its place.
pub(super) fn include(paths: &mut Vec<PathBuf>, metadata_dir: &Path) -> (usize, usize) {
    let log_dirs = paths.len();
    let metadata = paths.iter().position(|path| path == metadata_dir).unwrap_or(log_dirs);
    paths.extend((metadata == log_dirs).then(|| metadata_dir.to_owned()));
    (log_dirs, metadata)
}

/// As [`claim`], but it locks and writes nothing.
pub(super) async fn glance(
    disk: &Disk,
    paths: &[PathBuf],
    metadata_dir: &Path,
    node_id: NodeId,
) -> Result<(String, Vec<Claim>)> {
    let found = check(disk, paths, metadata_dir, node_id).await?;
    let claims = paths.iter().zip(&found).map(|(path, meta)| Claim {
        path: path.clone(),
        id: meta.directory_id.unwrap_or_else(random_directory_id),
        lock: None,
    });
    Ok((found[0].cluster_id.clone(), claims.collect()))
}

/// Returns the cluster id, and a claim for each of `paths`. One of them is `metadata_dir`.
pub(super) async fn claim(
    disk: &Disk,
    paths: &[PathBuf],
    metadata_dir: &Path,
    node_id: NodeId,
) -> Result<(String, Vec<Claim>)> {
    check(disk, paths, metadata_dir, node_id).await?;
    let mut locks = Vec::new();
    for path in paths {
        let problem = "is locked, so another Klamm or Kafka process has it in use. \
                       Stop that process, or give this node a directory of its own";
        locks.push(disk.try_lock(&path.join(LOCK)).await?.ok_or_else(|| Error::unusable(path, problem))?);
    }

    // Again, as whoever held a lock until now may have changed the files.
    let found = check(disk, paths, metadata_dir, node_id).await?;
    let cluster_id = found[0].cluster_id.clone();
    let mut claims = Vec::new();
    for ((path, lock), meta) in paths.iter().zip(locks).zip(found) {
        let id = meta.directory_id.unwrap_or_else(random_directory_id);
        if meta.directory_id.is_none() {
            info!("giving {} the directory id {id}", path.display());
            MetaProperties { directory_id: Some(id), ..meta }.write(disk, path).await?;
        }
        claims.push(Claim { path: path.clone(), id, lock: Some(lock) });
    }
    Ok((cluster_id, claims))
}

async fn check(
    disk: &Disk,
    paths: &[PathBuf],
    metadata_dir: &Path,
    node_id: NodeId,
) -> Result<Vec<MetaProperties>> {
    let mut found: Vec<MetaProperties> = Vec::new();
    for path in paths {
        let refuse = |problem: String| Err(Error::unusable(path, problem));
        let Some(meta) = MetaProperties::read(disk, path).await? else {
            return refuse(format!(
                "is not formatted: it has no {META_PROPERTIES}. Check that it is the right directory and \
                 that its disk is mounted. If it is new, run `klamm storage format`"
            ));
        };
        if meta.node_id != node_id {
            return refuse(format!(
                "belongs to node.id {}, but this is node.id {node_id}. \
                 Correct node.id, or use another directory",
                meta.node_id
            ));
        }
        for (other_path, other) in paths.iter().zip(&found) {
            let other_path = other_path.display();
            if other.cluster_id != meta.cluster_id {
                return refuse(format!(
                    "has cluster.id {:?}, but {other_path} has {:?}. \
                     A node's directories must be of one cluster",
                    meta.cluster_id, other.cluster_id
                ));
            }
            if let Some(id) = meta.directory_id.filter(|&id| other.directory_id == Some(id)) {
                return refuse(format!(
                    "has the same directory.id {id} as {other_path}. If it is the same directory, name it \
                     one way. If it is a copy, remove directory.id from its {META_PROPERTIES}"
                ));
            }
        }
        if path != metadata_dir && disk.exists(&path.join(METADATA_FOLDER)).await? {
            return refuse(format!(
                "holds {METADATA_FOLDER}, but the metadata log is expected in {}. \
                 Set metadata.log.dir to match",
                metadata_dir.display()
            ));
        }
        found.push(meta);
    }
    Ok(found)
}
