//! All the directories of a node, from locking them to the clean marker.
//!
//! - A partition has at most one live folder, in one directory.
//! - A log is known by its topic id, because names are used again (KAFKA-14616).

mod claim;
mod directory;
mod futures;
mod health;
mod inspect;
mod inventory;
mod offsets;
mod old_formats;
mod reconcile;
mod repair;
mod start;
mod transfer;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use klamm_clock::Instant;
use klamm_config::LogConfig;
use klamm_hooks::mutant;
use klamm_protocol::{BrokerEpoch, DirectoryId, NodeId, TopicId, TopicPartition};
use klamm_runtime::fs::{Disk, Room};
use klamm_runtime::sync::Mutex;
use klamm_runtime::task::Pool;
use klamm_runtime::time;

pub(crate) use directory::Checkpoint;
use directory::{Directory, make_folder};
pub use health::{LogDir, Strikes};
pub use inspect::Inspection;
use inventory::Inventory;
pub use old_formats::Depth;
pub use transfer::Transfer;

use crate::files::{Descriptors, Litter, Volume};
use crate::formats::names::{METADATA_FOLDER, is_topic_name};
use crate::partition::{Contents, Home};
use crate::{Error, Log, Result};

/// How many folders are made at once. The file system commits their syncs together, and some of the
/// pool's usual eight threads stay free for partitions that are being served.
const CONCURRENT_CREATIONS: usize = 6;
/// A descriptor is closed when it has not been used for between one and two of these.
const IDLE_PERIOD: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub struct StorageSettings {
    pub node_id: NodeId,
    /// Empty on a node that is only a controller.
    pub log_dirs: Vec<PathBuf>,
    /// It may be one of `log_dirs`.
    pub metadata_dir: PathBuf,
    /// The size of the descriptor cache. Operations that are under way may hold a few more.
    pub max_open_files: usize,
}

/// A partition that this node is to hold.
#[derive(Clone, Debug)]
pub struct Replica {
    pub partition: TopicPartition,
    pub topic_id: TopicId,
    pub config: Arc<LogConfig>,
    /// Where to create it. If this is none of ours, the directory with the fewest partitions is taken.
    pub directory: Option<DirectoryId>,
}

impl Replica {
    pub fn id(&self) -> (TopicId, i32) {
        (self.topic_id, self.partition.partition)
    }
}

/// A node's directories. They stay locked until the last clone is dropped.
#[derive(Clone)]
pub struct Storage(Arc<Shared>);

struct Shared {
    cluster_id: String,
    directories: Vec<Arc<Directory>>,
    /// Those of `log.dirs` that had failed at the start already. They are not among `directories`.
    unreadable: Vec<PathBuf>,
    /// The replicas that are in a directory that has failed, or may be.
    stranded: Mutex<BTreeSet<(TopicId, i32)>>,
    metadata: Arc<Directory>,
    interrupted_moves: Mutex<Vec<(TopicPartition, LogDir)>>,
    previous_broker_epoch: Option<BrokerEpoch>,
    /// What was on disk at the start. Recovery takes it.
    inventory: Mutex<Arc<Inventory>>,
    descriptors: Arc<Descriptors>,
    next_idle_check: Mutex<Instant>,
    /// The directories of the replicas that are being created, or could not be. An attempt can leave a folder behind,
    /// so the next goes to the same place.
    placing: Mutex<BTreeMap<(TopicId, i32), DirectoryId>>,
    /// Until then the checkpoints and the markers are left as they are.
    recovered: AtomicBool,
    logs_to_recover: AtomicUsize,
}

impl Storage {
    /// Checks and locks the directories. Apart from a missing directory id, it changes nothing in them.
    pub async fn open(settings: StorageSettings, pool: &Pool) -> Result<Self> {
        let StorageSettings { node_id, log_dirs: mut paths, metadata_dir, max_open_files } = settings;
        let disk = Disk::new(pool.clone());
        let unreadable = claim::take_unreadable(&disk, &mut paths, &metadata_dir).await;
        let (log_dirs, metadata) = claim::include(&mut paths, &metadata_dir);
        let (cluster_id, claims) =
            pool.drive(async move { claim::claim(&disk, &paths, &metadata_dir, node_id).await }).await?;

        let descriptors = Descriptors::new(max_open_files);
        let volume = || Volume::new(Disk::new(pool.clone()), Arc::clone(&descriptors));
        let mut directories: Vec<_> =
            claims.into_iter().map(|claim| Directory::new(claim, volume())).collect();
        let metadata = Arc::clone(&directories[metadata]);
        for directory in std::iter::once(&metadata).chain(&directories) {
            directory.review_room().await?;
        }
        directories.truncate(log_dirs);

        let inventory = Inventory::take(&directories, &metadata, Depth::FirstBatch).await?;
        inventory.refuse_old_formats()?;
        Ok(Self(Arc::new(Shared {
            cluster_id,
            directories,
            metadata,
            stranded: Mutex::default(),
            interrupted_moves: Mutex::default(),
            previous_broker_epoch: inventory.clean_epoch.filter(|_| unreadable.is_empty()),
            unreadable,
            logs_to_recover: AtomicUsize::new(inventory.folders.len()),
            inventory: Mutex::new(Arc::new(inventory)),
            descriptors,
            next_idle_check: Mutex::default(),
            placing: Mutex::default(),
            recovered: AtomicBool::new(false),
        })))
    }

    pub fn cluster_id(&self) -> &str {
        &self.0.cluster_id
    }

    /// Of `log.dirs`, in their order.
    pub fn directory_ids(&self) -> Vec<DirectoryId> {
        self.0.directories.iter().map(|directory| directory.id()).collect()
    }

    /// In the same order, with those that have failed since the start.
    pub fn log_dirs(&self) -> impl Iterator<Item = LogDir> {
        self.0.directories.iter().cloned().map(LogDir)
    }

    /// The rest of `log.dirs`, which had failed at the start already.
    pub fn unreadable_dirs(&self) -> &[PathBuf] {
        &self.0.unreadable
    }

    /// The directory that holds a partition's log, if any does. One that has failed may hold an earlier log too.
    pub fn directory_of(&self, partition: &TopicPartition) -> Option<DirectoryId> {
        self.holders(partition).min_by_key(|it| it.volume.failure().is_some()).map(|directory| directory.id())
    }

    /// Whether a replica that was not found may be in a directory that has failed, and so must not begin empty.
    pub fn is_offline(&self, replica: &Replica) -> bool {
        let places = [replica.directory, self.0.placing.lock().get(&replica.id()).copied()];
        self.is_stranded(replica.id())
            || self.log_dirs().any(|dir| places.contains(&Some(dir.id())) && dir.failure().is_some())
    }

    /// Keeps a replica offline until the node restarts. A second folder of it would be found with the repaired disk.
    pub fn strand(&self, replica: (TopicId, i32)) {
        self.0.stranded.lock().insert(replica);
    }

    pub fn is_stranded(&self, replica: (TopicId, i32)) -> bool {
        self.0.stranded.lock().contains(&replica)
    }

    /// The epoch of the broker that stopped cleanly, if the markers of all directories agree on it and
    /// every log still reaches as far as it did then.
    pub fn previous_broker_epoch(&self) -> Option<BrokerEpoch> {
        self.0.previous_broker_epoch
    }

    /// The partitions that had a folder at the start. Ask before [`Self::recover`].
    pub fn partitions_found(&self) -> Vec<TopicPartition> {
        self.0.inventory.lock().folders.keys().cloned().collect()
    }

    /// Gives the refusals of [`Self::recover`] that depend on `assigned`, ahead of it and without changing anything.
    pub async fn refuse_doubts(&self, assigned: &[Replica]) -> Result<()> {
        let inventory = Arc::clone(&self.0.inventory.lock());
        inventory.refuse_doubts(assigned).await
    }

    /// How many of the partitions that were found have yet to be opened.
    pub fn logs_to_recover(&self) -> usize {
        self.0.logs_to_recover.load(Ordering::Relaxed)
    }

    pub fn metadata_dir(&self) -> &Path {
        self.0.metadata.path()
    }

    pub fn metadata_directory_id(&self) -> DirectoryId {
        self.0.metadata.id()
    }

    pub fn metadata_disk(&self) -> &Disk {
        self.0.metadata.disk()
    }

    /// Creates an empty, durable log for each replica. Many at once are much cheaper than one by one.
    pub async fn create(&self, replicas: &[Replica]) -> Vec<Result<Log>> {
        assert!(self.0.recovered.load(Ordering::Acquire), "recovery comes before creation");
        let jobs = Vec::from_iter(
            replicas.iter().map(|replica| create(self.place(replica), Arc::clone(&replica.config))),
        );
        let mut logs: Vec<_> = stream::iter(jobs).buffered(CONCURRENT_CREATIONS).collect().await;
        for directory in &self.0.directories {
            let is_here =
                |log: &Result<Log>| log.as_ref().is_ok_and(|log| log.directory_id() == directory.id());
            if logs.iter().any(is_here)
                && let Err(error) = directory.disk().sync_dir(directory.path()).await
            {
                for log in logs.iter_mut().filter(|log| is_here(log)) {
                    let failure = Err(std::io::Error::new(error.kind(), error.to_string()).into());
                    if let Ok(log) = std::mem::replace(log, failure) {
                        directory.offsets.remove(log.partition());
                    }
                }
            }
        }
        let mut placing = self.0.placing.lock();
        for (replica, _) in replicas.iter().zip(&logs).filter(|(_, log)| log.is_ok()) {
            placing.remove(&replica.id());
        }
        logs
    }

    fn place(&self, replica: &Replica) -> Result<(Arc<Directory>, Home)> {
        let Replica { partition, topic_id, .. } = replica;
        let name = partition.to_string();
        if !is_topic_name(&partition.topic) || partition.partition < 0 || name == METADATA_FOLDER {
            return Err(Error::unusable(format!("{name:?}"), "cannot be the name of a partition's folder"));
        }
        let mut placing = self.0.placing.lock();
        if let Some(holder) = self.holders(partition).find(|it| it.volume.failure().is_none()) {
            return Err(Error::unusable(
                holder.folder_of(partition),
                "exists already, and has not been deleted",
            ));
        }
        let rank = |directory: &&Arc<Directory>| {
            let dir = LogDir(Arc::clone(directory));
            (dir.is_cordoned(), dir.is_full(), Some(dir.id()) != replica.directory, directory.offsets.len())
        };
        let online = self.0.directories.iter().filter(|it| it.volume.failure().is_none());
        let allowed =
            online.filter(|it| placing.get(&replica.id()).is_none_or(|&earlier| earlier == it.id()));
        let directory =
            allowed.min_by_key(rank).ok_or_else(|| Error::unusable(&name, "has no directory left"))?;
        if directory.disk().room() == Room::Exhausted {
            return Err(Error::Full(directory.path().clone()));
        }
        placing.insert(replica.id(), directory.id());
        let marks = directory.offsets.add(partition.clone());
        Ok((Arc::clone(directory), directory.home(partition.clone(), *topic_id, marks)))
    }

    fn directory(&self, id: DirectoryId) -> Arc<Directory> {
        Arc::clone(
            self.0.directories.iter().find(|it| it.id() == id).expect("the log came from this storage"),
        )
    }

    fn holders<'a>(&'a self, partition: &'a TopicPartition) -> impl Iterator<Item = &'a Arc<Directory>> {
        self.0.directories.iter().filter(|directory| directory.offsets.get(partition).is_some())
    }

    /// Takes a log out of service, and frees its name. Its files go after `file.delete.delay.ms`.
    ///
    /// The rename is not synced. A folder that comes back after a power loss is a stray.
    pub async fn delete(&self, log: &mut Log) -> Result<()> {
        if log.is_deleted() {
            return Ok(());
        }
        let home = log.home().clone();
        let directory = self.directory(home.directory_id);
        let volume = Arc::clone(&directory.volume);
        let retire = async move { directory.retire(&home.partition, &home.folder, "delete").await };
        let path = volume.disk.drive(retire).await?;
        log.mark_deleted();
        volume.trash.add(time::instant() + log.config().file_delete_delay, Litter::Folder(path));
        Ok(())
    }

    /// Makes the deletions so far durable. A replica that is given back may get another directory, and must not then
    /// be found in both.
    pub async fn sync_deletions(&self) {
        for directory in self.0.directories.iter().filter(|it| it.volume.failure().is_none()) {
            if let Err(error) = directory.disk().sync_dir(directory.path()).await {
                directory.volume.fail(error);
            }
        }
    }

    /// Saves every log's recovery point, start offset and high watermark. It takes no partition's lock.
    pub async fn checkpoint(&self) -> Result<()> {
        self.in_every_directory(|directory| async move { directory.checkpoint().await }).await
    }

    /// Removes deleted files whose delay is over, and closes idle descriptors. Call it every second or so.
    pub async fn sweep(&self, now: Instant) {
        // The metadata directory may be none of the others. If it is one, its second turn finds nothing.
        for directory in self.0.directories.iter().chain([&self.0.metadata]) {
            for litter in directory.volume.trash.take_due(now, directory.disk().room() < Room::Plenty) {
                directory.disk().drive(litter.remove(directory.disk().clone())).await;
            }
        }
        // The others are examined. If this fails, so will the metadata log.
        if self.log_dirs().all(|dir| dir.id() != self.metadata_directory_id()) {
            _ = self.0.metadata.review_room().await;
        }
        if now >= *self.0.next_idle_check.lock() {
            *self.0.next_idle_check.lock() = now + IDLE_PERIOD;
            self.0.descriptors.release_idle();
        }
    }

    /// Writes the checkpoints, and the clean marker in each directory where every log has been closed.
    pub async fn close(&self, epoch: Option<BrokerEpoch>) -> Result<()> {
        // With the failed directory left out of `log.dirs`, the next start would pass for complete.
        let is_whole = self.0.unreadable.is_empty() && self.log_dirs().all(|dir| dir.failure().is_none());
        let epoch = epoch.filter(|_| is_whole);
        self.in_every_directory(|directory| async move { directory.close(epoch).await }).await
    }

    /// One directory's failure does not keep the others from their turn.
    async fn in_every_directory<F>(&self, job: impl Fn(Arc<Directory>) -> F) -> Result<()>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let mut outcome = Ok(());
        if self.0.recovered.load(Ordering::Acquire) || mutant!("marker-after-failed-start") {
            for directory in self.0.directories.iter().filter(|it| it.volume.failure().is_none()) {
                outcome = outcome.and(directory.disk().drive(job(Arc::clone(directory))).await);
            }
        }
        outcome
    }
}

async fn create(placed: Result<(Arc<Directory>, Home)>, config: Arc<LogConfig>) -> Result<Log> {
    let (directory, home) = placed?;
    let disk = directory.disk().clone();
    disk.drive(async move {
        let made = match directory.offsets.save_removals(directory.disk(), directory.path()).await {
            Ok(()) => make_folder(&home).await,
            Err(error) => Err(error),
        };
        let segment = made.inspect_err(|error| {
            directory.volume.note(error);
            directory.offsets.remove(&home.partition);
        })?;
        Ok(Log::new(
            home,
            config,
            Contents { segments: [segment].into(), ..Contents::default() },
            time::now(),
        ))
    })
    .await
}
