//! What the directories hold, found out before anything in them changes.
//!
//! A broker says whether it stopped cleanly before it may recover its logs, and recovery begins by taking the
//! clean marker away. So whatever was done to a stopped node has to be noticed here: a start that is refused
//! now finds the same again, and a replica that has lost records does not pass for complete (KIP-966).

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use klamm_config::abridge;
use klamm_hooks::probe;
use klamm_protocol::{BrokerEpoch, Offset, TopicId, TopicPartition};
use klamm_runtime::fs::{Access, Entry};
use tracing::warn;

use super::directory::Directory;
use super::offsets::{self, LOG_STARTS, RECOVERY_POINTS};
use super::old_formats::{Depth, OldSegments};
use crate::error::if_present;
use crate::files::Folder;
use crate::formats::names::{
    CLEAN_MARKER, EPOCH_CHECKPOINT, Kind, METADATA_FOLDER, PARTITION_METADATA, Role, TEMPORARY,
};
use crate::formats::{clean_marker, partition_metadata};
use crate::recovery::find_end;
use crate::{Error, Result};

/// Looking at one folder takes less time than handing it to another thread.
const FOLDERS_PER_JOB: usize = 64;
const CONCURRENT_JOBS: usize = 8;

#[derive(Default)]
pub(super) struct Inventory {
    /// Each partition's folders, of which there should be one.
    pub folders: BTreeMap<TopicPartition, Vec<Holding>>,
    /// The partitions that a checkpoint remembers, and how far they were synced.
    pub synced: BTreeMap<TopicPartition, Offset>,
    /// The partitions that are being copied to another directory.
    pub moving: Vec<TopicPartition>,
    /// The epoch of the broker that stopped cleanly, if everything that it left is still there.
    pub clean_epoch: Option<BrokerEpoch>,
}

/// One live folder of a partition.
pub(super) struct Holding {
    pub directory: Arc<Directory>,
    pub identity: Identity,
    pub old_segments: Option<Box<OldSegments>>,
    /// After a clean stop, whether the log still reaches its recovery point.
    is_complete: bool,
}

/// What `partition.metadata` says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Identity {
    Topic(TopicId),
    /// Nothing, and the folder holds no records: its creation may have been interrupted.
    Blank,
    /// The folder holds records, but the file is gone.
    Lost,
    /// No crash leaves this, as both brokers sync the file before they name it and before the first record.
    Malformed,
}

/// A folder to look at, and what the last stop claims of it.
struct Claimed {
    partition: TopicPartition,
    /// The log start and the recovery point. `None` unless the stop was clean.
    bounds: Option<(Offset, Offset)>,
    depth: Depth,
}

impl Inventory {
    pub async fn take(
        directories: &[Arc<Directory>],
        metadata: &Arc<Directory>,
        depth: Depth,
    ) -> Result<Self> {
        let owned = Arc::clone(metadata);
        metadata.disk().drive(async move { check_metadata_access(&owned).await }).await?;

        let (mut inventory, mut epochs, mut markers) = (Self::default(), Vec::new(), Vec::new());
        for directory in directories {
            let (disk, root) = (directory.disk(), directory.path());
            let marker = if_present(disk.read(&root.join(CLEAN_MARKER)).await)?;
            let points = offsets::read(disk, &root.join(RECOVERY_POINTS)).await?;
            // Without the recovery points, nothing says what should be here.
            epochs.push(marker.as_ref().filter(|_| points.is_some()).and_then(|it| clean_marker::parse(it)));
            markers.push(marker.is_some());
            // A folder may have been moved from one directory to another.
            for (partition, point) in points.into_iter().flatten() {
                let synced = inventory.synced.entry(partition).or_default();
                *synced = point.max(*synced);
            }
        }
        for (directory, is_clean) in directories.iter().zip(markers) {
            inventory.add(directory, is_clean, depth).await?;
        }
        epochs.dedup();
        if let [Some(agreed)] = epochs[..] {
            let will_start = inventory.old_segments().next().is_none();
            inventory.clean_epoch = (will_start && inventory.check_completeness()).then_some(agreed);
        }
        Ok(inventory)
    }

    async fn add(&mut self, directory: &Arc<Directory>, is_clean: bool, depth: Depth) -> Result<()> {
        let (disk, root) = (directory.disk(), directory.path());
        let entries = list_checking_access(directory, root).await?;
        let starts = offsets::read(disk, &root.join(LOG_STARTS)).await?.unwrap_or_default();
        let folders = entries.iter().filter(|entry| entry.is_dir && entry.name != METADATA_FOLDER);
        let claims = Vec::from_iter(folders.filter_map(|entry| {
            let partition = match Role::parse(&entry.name)? {
                Role::Live(partition) => partition,
                Role::Future(partition) => {
                    self.moving.push(partition);
                    return None;
                }
                Role::Deleted | Role::Stray => return None,
            };
            let offset_in = |file: &BTreeMap<_, Offset>| file.get(&partition).copied().unwrap_or_default();
            let bounds = is_clean.then(|| (offset_in(&starts), offset_in(&self.synced)));
            Some(Claimed { partition, bounds, depth })
        }));

        let (mut claims, mut jobs) = (claims.into_iter(), Vec::new());
        while claims.len() > 0 {
            jobs.push(examine_all(Arc::clone(directory), claims.by_ref().take(FOLDERS_PER_JOB).collect()));
        }
        let found: Vec<_> = stream::iter(jobs).buffered(CONCURRENT_JOBS).try_collect().await?;
        for (partition, holding) in found.into_iter().flatten() {
            self.folders.entry(partition).or_default().push(holding);
        }
        Ok(())
    }

    fn check_completeness(&self) -> bool {
        let is_held = |partition: &&TopicPartition| {
            self.folders.get(partition).is_some_and(|held| held.iter().any(|holding| holding.is_complete))
        };
        let short = Vec::from_iter(self.synced.keys().filter(|partition| !is_held(partition)));
        let is_complete = short.is_empty();
        if !is_complete {
            probe!("log.lost_since_clean_stop");
            warn!(
                "this broker stopped cleanly, but registers as if it had crashed, so that complete replicas \
                 lead first. These partitions are gone, shorter or damaged since then: {}",
                abridge(short)
            );
        }
        is_complete
    }
}

async fn examine_all(
    directory: Arc<Directory>,
    claims: Vec<Claimed>,
) -> Result<Vec<(TopicPartition, Holding)>> {
    let disk = directory.disk().clone();
    let examine_each = async move {
        let mut found = Vec::new();
        for claimed in claims {
            match examine(&directory, &claimed).await {
                Err(Error::Io(error)) if has_vanished(&directory, &error) => {}
                holding => found.push((claimed.partition, holding?)),
            }
        }
        Ok(found)
    };
    disk.drive(examine_each).await
}

async fn examine(directory: &Arc<Directory>, claimed: &Claimed) -> Result<Holding> {
    let folder = Folder::new(&directory.volume, directory.folder_of(&claimed.partition));
    let entries = list_checking_access(directory, &folder.path()).await?;
    let bases = Vec::from_iter(segment_bases(&entries));
    let last = bases.last().copied();
    let old_segments =
        OldSegments::find(&folder, &claimed.partition, &bases, claimed.depth).await.map(Box::new);
    let identity = match partition_metadata::read(&folder).await {
        Ok(Some(id)) => Identity::Topic(id),
        Ok(None) if !holds_records(&folder, last).await? => Identity::Blank,
        Ok(None) if entries.iter().all(|entry| entry.name != PARTITION_METADATA) => Identity::Lost,
        Ok(None) | Err(Error::Unusable { .. }) => Identity::Malformed,
        Err(error) => return Err(error),
    };

    // Where old messages end is not known, and the node is refused for them anyway.
    let Some((start, synced)) = claimed.bounds.filter(|_| old_segments.is_none()) else {
        return Ok(Holding { directory: Arc::clone(directory), identity, old_segments, is_complete: false });
    };
    let mut reach = last.unwrap_or_default();
    if let Some(last) = last.filter(|&last| last < start.max(synced)) {
        let end = find_end(&folder, last).await?;
        // Behind a flaw the log may go on, as far as it was synced.
        if start > end.offset && (end.is_certain || start > synced) {
            let problem = format!(
                "says that {} starts at offset {start}, but its log ends at {}, and the node was stopped \
                 cleanly. All of its records would be deleted. Restore the segments that are missing, or put 0 \
                 in place of {start} on that partition's line",
                claimed.partition, end.offset
            );
            return Err(Error::unusable(directory.path().join(LOG_STARTS), problem));
        }
        reach = end.offset;
    }
    let is_complete = reach >= synced && matches!(identity, Identity::Topic(_));
    Ok(Holding { directory: Arc::clone(directory), identity, old_segments, is_complete })
}

/// In ascending order, as a listing is sorted.
pub(super) fn segment_bases(entries: &[Entry]) -> impl Iterator<Item = Offset> {
    entries.iter().filter_map(|entry| match Kind::parse(&entry.name)? {
        (base, Kind::Log, "") if !entry.is_dir => Some(base),
        _ => None,
    })
}

async fn holds_records(folder: &Folder, last: Option<Offset>) -> Result<bool> {
    let Some(last) = last else { return Ok(false) };
    let path = folder.path_of(&Kind::Log.file_name(last));
    Ok(last > Offset(0) || folder.disk().metadata(&path).await?.len > 0)
}

/// Whether a process that runs on the directory may just have removed what was listed.
fn has_vanished(directory: &Directory, error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::NotFound && !directory.is_locked()
}

async fn check_metadata_access(directory: &Directory) -> Result<()> {
    let (disk, root) = (directory.disk(), directory.path());
    disk.check_access(root, Access::Directory).await?;
    let folder = root.join(METADATA_FOLDER);
    if disk.exists(&folder).await? {
        list_checking_access(directory, &folder).await?;
    }
    Ok(())
}

/// Fails unless a running node could do all that it does with the folder and with its own files in it.
async fn list_checking_access(directory: &Directory, folder: &Path) -> Result<Vec<Entry>> {
    let disk = directory.disk();
    disk.check_access(folder, Access::Directory).await?;
    let entries = disk.list(folder).await?;
    for Entry { name, .. } in entries.iter().filter(|entry| !entry.is_dir) {
        // The small files are replaced and never written to, though their drafts are.
        let is_small = |name: &str| name == EPOCH_CHECKPOINT || name.ends_with("-offset-checkpoint");
        let access = match Kind::parse(name) {
            Some((_, Kind::Snapshot | Kind::TransactionIndex, "")) => Access::Read,
            Some((_, _, "")) => Access::Write,
            _ if is_small(name) => Access::Read,
            _ if name.strip_suffix(TEMPORARY).is_some_and(is_small) => Access::Write,
            _ => continue,
        };
        match disk.check_access(&folder.join(name), access).await {
            Err(error) if has_vanished(directory, &error) => {}
            outcome => outcome?,
        }
    }
    Ok(entries)
}
