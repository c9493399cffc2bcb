//! One log directory: its partitions' folders coming and going, and its clean marker.
//!
//! Everything here blocks, and is run inside `Disk::drive`.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use klamm_clock::Instant;
use klamm_hooks::{buggify, mutant, probe};
use klamm_protocol::{BrokerEpoch, DirectoryId, Offset, TopicId, TopicPartition};
use klamm_runtime::fs::{Disk, Space};
use klamm_runtime::random;
use klamm_runtime::sync::Mutex;
use tracing::warn;

use super::claim::Claim;
use super::offsets::Offsets;
use crate::error::if_present;
use crate::files::{Folder, Litter, Volume};
use crate::formats::names::{CLEAN_MARKER, Kind, METADATA_FOLDER, PARTITION_METADATA, Role, retired_folder};
use crate::formats::{clean_marker, partition_metadata};
use crate::partition::{Home, Marks, Staged};
use crate::recovery::LastStop;
use crate::segment::Segment;
use crate::{Error, Result, replace_file};

/// Folders that are known to be no partitions.
const EXPECTED_STRANGERS: [&str; 3] = [METADATA_FOLDER, "lost+found", "remote-log-index-cache"];
/// This many logs sync their own files when they close. A sync of the whole file system costs less than that
/// for more, but also waits for whatever other programs have written to it.
const SOLITARY_CLOSES: usize = 32;

pub(crate) struct Directory {
    claim: Claim,
    pub volume: Arc<Volume>,
    pub(super) offsets: Offsets,
    pub(super) is_cordoned: AtomicBool,
    pub(super) space: Mutex<Option<Space>>,
    /// How many logs have had something to sync when they closed.
    closed_unsynced: AtomicUsize,
    /// At most one for each partition.
    staged: Mutex<Vec<Staged>>,
}

/// A log's way to the checkpoint files that speak for it. It does not keep the directory locked.
#[derive(Clone)]
pub(crate) struct Checkpoint(Option<Weak<Directory>>);

impl Checkpoint {
    pub const NONE: Self = Self(None);

    pub async fn save(&self) -> Result<()> {
        match self.0.as_ref().map(Weak::upgrade) {
            Some(Some(directory)) => directory.checkpoint().await,
            Some(None) => Err(std::io::Error::other("the log's directory has been closed").into()),
            None => Ok(()),
        }
    }

    /// The directory, if the log in `folder` is to leave its last syncs to it.
    pub async fn joint_closer(&self, folder: &Folder) -> Option<Arc<Directory>> {
        let directory = self.0.as_ref()?.upgrade()?;
        let is_one_of_many = directory.closed_unsynced.fetch_add(1, Ordering::Relaxed) >= SOLITARY_CLOSES
            || buggify!("log.closed_jointly");
        let (disk, lock) = (directory.disk(), directory.claim.lock.as_ref()?);
        (is_one_of_many && disk.file_system_sync_covers(lock, &folder.path()).await).then_some(directory)
    }
}

/// What a directory held when the node started.
pub(super) struct Survey {
    pub last_stop: LastStop,
    pub partitions: Vec<TopicPartition>,
}

impl Directory {
    pub(super) fn new(claim: Claim, volume: Arc<Volume>) -> Arc<Self> {
        let (offsets, is_cordoned, space, closed_unsynced, staged) = Default::default();
        Arc::new(Self { claim, volume, offsets, is_cordoned, space, closed_unsynced, staged })
    }

    pub fn id(&self) -> DirectoryId {
        self.claim.id
    }

    pub fn path(&self) -> &PathBuf {
        &self.claim.path
    }

    /// If not, another process may be changing it.
    pub(super) fn is_locked(&self) -> bool {
        self.claim.lock.is_some()
    }

    pub fn disk(&self) -> &Disk {
        &self.volume.disk
    }

    pub(super) async fn review_room(&self) -> std::io::Result<()> {
        let space = self.disk().review_room(self.path()).await?;
        *self.space.lock() = Some(space);
        Ok(())
    }

    pub fn folder_of(&self, partition: &TopicPartition) -> PathBuf {
        self.path().join(partition.to_string())
    }

    pub fn home(self: &Arc<Self>, partition: TopicPartition, topic_id: TopicId, marks: Arc<Marks>) -> Home {
        let folder = Folder::new(&self.volume, self.folder_of(&partition));
        let checkpoint = Checkpoint(Some(Arc::downgrade(self)));
        Home { partition, topic_id, directory_id: self.id(), folder, marks, checkpoint }
    }

    /// Lists the partitions, loads their offsets and takes the marker away, after which writing may begin.
    pub(super) async fn begin(&self) -> Result<Survey> {
        let (disk, root) = (self.disk(), self.path());
        let (mut partitions, mut copies) = (Vec::new(), Vec::new());
        for entry in disk.list(root).await?.into_iter().filter(|entry| entry.is_dir) {
            let path = root.join(&entry.name);
            match Role::parse(&entry.name) {
                Some(Role::Live(_)) | None if EXPECTED_STRANGERS.contains(&entry.name.as_str()) => {}
                Some(Role::Live(partition)) => partitions.push(partition),
                Some(Role::Deleted) => self.volume.trash.add(Instant::ORIGIN, Litter::Folder(path)),
                Some(Role::Stray) => warn!("{} was set aside earlier, and can be removed", path.display()),
                Some(Role::Future(partition)) => {
                    warn!("{} is a copy of a replica that is offline", path.display());
                    copies.push(partition);
                }
                None => warn!("ignoring {path:?}, which is not a partition's folder"),
            }
        }
        let has_recovery_points = self.offsets.load(disk, root, &partitions, &copies).await?;
        let was_marked = if_present(disk.remove(&root.join(CLEAN_MARKER)).await)?.is_some();
        // Also without a marker: a killed process may have removed it, or made folders, without a sync.
        disk.sync_dir(root).await?;
        let last_stop = match (was_marked, has_recovery_points) {
            (true, _) => LastStop::Clean,
            (false, true) => LastStop::Unclean,
            (false, false) => LastStop::Unknown,
        };
        Ok(Survey { last_stop, partitions })
    }

    /// Says whether a folder holds the life `wanted` of its topic. If not, it is taken out of the way.
    pub async fn keep_if_ours(&self, partition: &TopicPartition, wanted: Option<TopicId>) -> Result<bool> {
        let folder = Folder::new(&self.volume, self.folder_of(partition));
        let found = match partition_metadata::read(&folder).await {
            Err(Error::Unusable { .. }) if wanted.is_none() => None,
            found => found?,
        };
        if found.zip(wanted).is_some_and(|(found, wanted)| found == wanted || mutant!("log-known-by-name")) {
            return Ok(true);
        }
        if found.is_none() && is_unused(&folder).await? {
            probe!("log.unfinished_creation");
            self.volume
                .trash
                .add(Instant::ORIGIN, Litter::Folder(self.retire(partition, &folder, "delete").await?));
            return Ok(false);
        }
        probe!("log.stray");
        let reason = match (found, wanted) {
            (_, None) => "the cluster's metadata does not assign it to this node".to_owned(),
            (None, Some(wanted)) => format!(
                "it has no topic id in {PARTITION_METADATA}. The partition starts empty. If the folder is this \
                 topic's, stop the node, give that file the lines `version: 0` and `topic_id: {wanted}`, and put \
                 the folder in place of the new one"
            ),
            (Some(found), Some(wanted)) => {
                format!("its topic id is {found}, and the topic's is now {wanted}")
            }
        };
        let path = self.retire(partition, &folder, "stray").await?;
        warn!("{partition} is set aside as {}, because {reason}", path.display());
        Ok(false)
    }

    /// Renames a partition's folder for its `fate`, and forgets the partition.
    pub async fn retire(&self, partition: &TopicPartition, folder: &Folder, fate: &str) -> Result<PathBuf> {
        let path = self.path().join(retired_folder(partition, random::u128(), fate));
        folder.move_to(path.clone()).await?;
        self.offsets.remove(partition);
        Ok(path)
    }

    pub async fn checkpoint(&self) -> Result<()> {
        self.offsets.save(self.disk(), self.path()).await.inspect_err(|error| self.volume.note(error))
    }

    pub fn adopt(&self, log: Staged) {
        self.staged.lock().push(log);
    }

    async fn sync_staged(&self) -> Result<()> {
        let staged = std::mem::take(&mut *self.staged.lock());
        if staged.is_empty() {
            return Ok(());
        }
        probe!("log.synced_jointly");
        let lock = self.claim.lock.as_ref().expect("only a locked directory has logs");
        let sync = || self.disk().sync_file_system(lock, self.path());
        sync().await?;
        for log in &staged {
            log.adopt_drafts().await?;
        }
        sync().await?;
        for log in &staged {
            log.finish().await?;
        }
        Ok(())
    }

    /// Writes the checkpoints and then, if every log was closed cleanly, the marker (KAFKA-15375).
    pub async fn close(&self, epoch: Option<BrokerEpoch>) -> Result<()> {
        let synced = self.sync_staged().await;
        // Judged first, so that the checkpoints hold what the logs ended with.
        let unclean = self.offsets.first_unclean().filter(|_| !mutant!("marker-after-failed-start"));
        self.checkpoint().await?;
        synced?;
        if let Some(partition) = unclean {
            probe!("log.marker_withheld");
            warn!(
                "{} will be recovered at the next start, as {partition} was not closed cleanly",
                self.path().display()
            );
            return Ok(());
        }
        replace_file(self.disk(), &self.path().join(CLEAN_MARKER), clean_marker::render(epoch).into()).await
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        self.volume.trash.forget();
    }
}

/// Makes a folder with its topic id and an empty first segment, durable but for the folder's own name.
pub(super) async fn make_folder(home: &Home) -> Result<Segment> {
    let folder = &home.folder;
    folder.disk().create_dir_all(&folder.path()).await?;
    if !is_unused(folder).await? {
        return Err(Error::unusable(folder.path(), "is in the way of a new partition. Move it elsewhere"));
    }
    // The segment is made now: were its name lost alone, a later segment would pass for the first.
    let segment = Segment::create(folder, Offset(0)).await?;
    segment.release_descriptors();
    write_topic_id(home).await?;
    Ok(segment)
}

pub(super) async fn write_topic_id(home: &Home) -> Result<()> {
    home.folder.replace(PARTITION_METADATA, partition_metadata::render(home.topic_id).as_bytes()).await?;
    Ok(home.folder.sync().await?)
}

/// Whether a folder holds no more than an interrupted [`make_folder`] leaves.
async fn is_unused(folder: &Folder) -> Result<bool> {
    for entry in folder.disk().list(&folder.path()).await? {
        let is_empty_segment = entry.name == Kind::Log.file_name(Offset(0))
            && folder.disk().metadata(&folder.path_of(&entry.name)).await?.len == 0;
        if !is_empty_segment && !entry.name.starts_with(PARTITION_METADATA) {
            return Ok(false);
        }
    }
    Ok(true)
}
