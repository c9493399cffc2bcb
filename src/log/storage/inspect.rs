//! Looking at a node's directories without locking or changing them, so that another process may be running on them.

use std::path::PathBuf;

use klamm_protocol::{DirectoryId, TopicPartition};
use klamm_runtime::fs::Disk;

use super::directory::Directory;
use super::inventory::Inventory;
use super::old_formats::{Depth, OldSegments};
use super::{Replica, StorageSettings, claim};
use crate::Result;
use crate::files::{Descriptors, Volume};

/// Nothing here opens a file through the cache.
const OPEN_FILES: usize = 1;

/// What [`Storage::open`](super::Storage::open) would find.
pub struct Inspection {
    pub cluster_id: String,
    /// A directory that has no id yet gets another at the start.
    pub metadata_directory_id: DirectoryId,
    /// Those of `log.dirs` whose disks have failed.
    pub unreadable_dirs: Vec<PathBuf>,
    /// Why a start would not get as far as listing the partitions, if so.
    inventory: Result<Inventory>,
}

impl Inspection {
    /// Fails if the directories are not all this node's.
    pub async fn take(settings: StorageSettings, depth: Depth) -> Result<Self> {
        let StorageSettings { node_id, log_dirs: mut paths, metadata_dir, .. } = settings;
        let disk = Disk::inline();
        let unreadable_dirs = claim::take_unreadable(&disk, &mut paths, &metadata_dir).await;
        let (log_dirs, metadata) = claim::include(&mut paths, &metadata_dir);
        let (cluster_id, claims) = claim::glance(&disk, &paths, &metadata_dir, node_id).await?;
        let volume = || Volume::new(disk.clone(), Descriptors::new(OPEN_FILES));
        let directories = Vec::from_iter(claims.into_iter().map(|claim| Directory::new(claim, volume())));
        let inventory = Inventory::take(&directories[..log_dirs], &directories[metadata], depth).await;
        Ok(Self { cluster_id, metadata_directory_id: directories[metadata].id(), unreadable_dirs, inventory })
    }

    pub fn partitions_found(&self) -> Vec<TopicPartition> {
        self.inventory.iter().flat_map(|inventory| inventory.folders.keys().cloned()).collect()
    }

    /// The partitions that are being moved from one of the directories to another.
    pub fn partitions_moving(&self) -> &[TopicPartition] {
        self.inventory.as_ref().map_or(&[], |inventory| &inventory.moving)
    }

    /// Why a node that is to hold `assigned` would refuse the directories.
    pub async fn refusals(&self, assigned: &[Replica]) -> Vec<String> {
        let inventory = match &self.inventory {
            Ok(inventory) => inventory,
            Err(error) => return vec![error.to_string()],
        };
        let old = inventory.old_segments().map(OldSegments::refusal);
        old.chain(inventory.refuse_doubts(assigned).await.err()).map(|error| error.to_string()).collect()
    }
}
