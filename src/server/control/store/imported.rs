//! The metadata folder of a node that comes from ZooKeeper: one snapshot, and no log before it.
//!
//! Raft takes two logs with the same epoch at an offset to be the same. So the snapshot has epoch 0, in which no
//! leader ever writes, and its offset is a fingerprint of its contents. Nodes that have imported different metadata
//! then have logs that do not fit, and the quorum tells them so.

use std::io;
use std::path::Path;

use bytes::Bytes;
use klamm_log::{METADATA_FOLDER, replace_file};
use klamm_metadata::Image;
use klamm_protocol::{LeaderEpoch, Offset};
use klamm_raft::{LogEnd, Membership, VoterSet};
use klamm_runtime::fs::Disk;
use ring::digest::{SHA256, digest};

use super::checkpoint::Encoder;
use super::folder::{Folder, snapshot_path};
use super::scan::{Scan, Scanned};

/// Every fingerprint has ten digits.
const FINGERPRINTS: std::ops::Range<i64> = 1_000_000_000..10_000_000_000;

pub struct Snapshot {
    id: LogEnd,
    contents: Bytes,
}

/// What a metadata folder has been through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Past {
    /// Nothing, an import, or elections that led to no decision.
    Unused,
    /// A controller has made decisions, which may go back to the import with this fingerprint.
    Used(Option<i64>),
}

impl Snapshot {
    /// The same bytes on every node. `voters` are those of a dynamic quorum.
    pub fn of(image: &Image, voters: Option<&VoterSet>) -> Self {
        let version = image.features().metadata_version().expect("an import has a metadata.version");
        let quorum = voters.map(Membership::first_records).unwrap_or_default();
        let mut encoder = Encoder::new(LeaderEpoch(0), 0, quorum);
        image.records().for_each(|record| encoder.push(&version.encode(&record)));
        let contents = encoder.finish();
        let hash =
            i64::from_be_bytes(*digest(&SHA256, &contents).as_ref().first_chunk().expect("it has 32 bytes"));
        let offset = Offset(FINGERPRINTS.start + hash.rem_euclid(FINGERPRINTS.end - FINGERPRINTS.start));
        Self { id: LogEnd { offset, epoch: LeaderEpoch(0) }, contents }
    }

    pub fn fingerprint(&self) -> i64 {
        self.id.offset.0
    }

    /// Replaces all that a [`Past::Unused`] folder holds, except the node's vote. Once the folder has a snapshot, it
    /// is never without one.
    pub async fn write(&self, disk: &Disk, metadata_dir: &Path) -> klamm_log::Result<()> {
        let folder = metadata_dir.join(METADATA_FOLDER);
        disk.create_dir_all(&folder).await?;
        disk.sync_dir(metadata_dir).await?;
        let path = snapshot_path(&folder, self.id);
        remove_all_but(disk, &folder, |file| file.extension().is_some_and(|it| it == "checkpoint")).await?;
        replace_file(disk, &path, self.contents.clone()).await?;
        Ok(remove_all_but(disk, &folder, |file| file == path).await?)
    }
}

async fn remove_all_but(disk: &Disk, folder: &Path, stays: impl Fn(&Path) -> bool) -> io::Result<()> {
    for entry in disk.list(folder).await? {
        let path = folder.join(&entry.name);
        if !entry.is_dir && entry.name != "quorum-state" && !stays(&path) {
            disk.remove(&path).await?;
        }
    }
    disk.sync_dir(folder).await
}

impl Past {
    pub async fn of(disk: &Disk, metadata_dir: &Path) -> io::Result<Self> {
        let folder = Folder::list(disk, metadata_dir.join(METADATA_FOLDER)).await?;
        let used = Self::Used(folder.snapshots.iter().find(|id| id.is_import()).map(|id| id.offset.0));
        if folder.snapshots.iter().any(|id| id.epoch > LeaderEpoch(0)) {
            return Ok(used);
        }
        for &base in &folder.segments {
            let mut scan = Scan::open(disk, &folder.segment(base)).await?;
            loop {
                match scan.next().await? {
                    Scanned::Batch(batch) if batch.header().is_control() => {}
                    Scanned::End => break,
                    Scanned::Batch(_) | Scanned::Bad(_) => return Ok(used),
                }
            }
        }
        Ok(Self::Unused)
    }
}
