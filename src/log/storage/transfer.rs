//! Moving a log to another directory of the same node (KIP-113), file by file and while it is in use.
//!
//! The copy grows in a folder whose name ends in `-future`, in passes that each take what has changed since the one
//! before. The last pass runs under the partition's lock, and then, each step durable before the next:
//!
//! 1. The copy gets its checkpoints and its topic id, which says that it is complete.
//! 2. The old folder is renamed for deletion.
//! 3. The copy takes the partition's name.
//!
//! So a start finds the old folder, and begins the move again, or else a complete copy, and does the third step. If the
//! second cannot be made durable, the replica is offline until that start, which may find either.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::Path;
use std::sync::{Arc, Weak};

use klamm_clock::Instant;
use klamm_hooks::{mutant, probe};
use klamm_protocol::{Offset, TopicPartition};
use klamm_runtime::fs::{File, Room};
use klamm_runtime::sync::Latch;
use klamm_runtime::{random, time};

use super::directory::{Directory, write_topic_id};
use super::{LogDir, Storage};
use crate::error::if_present;
use crate::files::{Folder, Handle, Litter};
use crate::formats::names::{CLEANED, DELETED, Kind, PARTITION_METADATA, TEMPORARY, retired_folder};
use crate::partition::{Holding, Holdings, Home};
use crate::recovery::{LastStop, Recovery};
use crate::{Error, Log, Result};

/// How much is read and written at a time.
const CHUNK_BYTES: usize = 1 << 20;

/// A copy in the making. Its methods block, so all but [`Self::finish`] are run on a pool.
pub struct Transfer {
    partition: TopicPartition,
    directory: Arc<Directory>,
    folder: Arc<Folder>,
    copied: BTreeMap<Offset, Copied>,
    /// The files in the folder. Each is right for the segment in `copied` that it belongs to.
    names: BTreeSet<String>,
    /// What is left of this pass.
    queue: VecDeque<Holding>,
    /// The copy of the segment at the front of the queue.
    open: Option<File>,
}

/// What the folder has of one segment.
struct Copied {
    log: Weak<Handle>,
    cuts: u32,
    size: u32,
    /// Where its records end, as of the last pass that has got through it.
    end: Offset,
    has_indexes: bool,
}

impl Transfer {
    /// Makes the folder, durably, so that a restart takes the move up again.
    pub async fn begin(partition: TopicPartition, LogDir(directory): LogDir) -> Result<Self> {
        let path = directory.path().join(retired_folder(&partition, random::u128(), "future"));
        directory.disk().create_dir_all(&path).await?;
        let (folder, (copied, names, queue, open)) =
            (Folder::new(&directory.volume, path), Default::default());
        let transfer = Self { partition, directory, folder, copied, names, queue, open };
        match transfer.directory.disk().sync_dir(transfer.directory.path()).await {
            Ok(()) => Ok(transfer),
            Err(error) => transfer.discard().await.and(Err(error.into())),
        }
    }

    /// The bytes that it has, and the offset up to which it has the records.
    pub fn progress(&self) -> (u64, Offset) {
        let bytes = self.copied.values().map(|copied| u64::from(copied.size)).sum();
        (bytes, self.copied.values().map(|copied| copied.end).max().unwrap_or_default())
    }

    /// Begins a pass, and gives the bytes that it has to copy.
    pub async fn plan(&mut self, Holdings(holdings): Holdings) -> Result<u64> {
        let (mut earlier, mut missing) = (std::mem::take(&mut self.copied), 0);
        (self.queue, self.open) = (VecDeque::new(), None);
        for holding in holdings {
            let is_prefix = |it: &Copied| {
                it.log.as_ptr() == Arc::as_ptr(&holding.log)
                    && (it.cuts == holding.cuts
                        || mutant!("move-misses-truncation") && it.size <= holding.size)
            };
            let base = holding.log.base;
            let kept = earlier.get(&base).is_some_and(is_prefix).then(|| earlier.remove(&base)).flatten();
            let (size, has_indexes) = kept.as_ref().map_or((0, false), |it| (it.size, it.has_indexes));
            missing += u64::from(holding.size - size);
            if kept.is_none() || size < holding.size || !has_indexes && holding.indexes.is_some() {
                self.queue.push_back(holding);
            }
            self.copied.extend(kept.map(|kept| (base, kept)));
        }
        for base in earlier.into_keys() {
            probe!("log.moved_segment_outdated");
            self.remove(&Kind::Log.file_name(base)).await?;
            self.remove_companions(base).await?;
        }
        Ok(missing)
    }

    /// Copies at most `most` bytes of records, and says how many. `None` once the pass is over.
    pub async fn copy_some(&mut self, most: usize) -> Result<Option<usize>> {
        let Some(holding) = self.queue.pop_front() else { return Ok(None) };
        self.check_destination()?;
        match self.extend(&holding, most.clamp(1, CHUNK_BYTES)).await {
            Ok((len, is_whole)) => {
                if !is_whole {
                    self.queue.push_front(holding);
                }
                Ok(Some(len))
            }
            // The segment has been cut or removed, which the next pass finds too.
            Err(_) if holding.log.cuts() != holding.cuts => {
                self.open = None;
                Ok(Some(0))
            }
            Err(error) => Err(error),
        }
    }

    /// Also says whether that was all of the segment.
    async fn extend(&mut self, holding: &Holding, most: usize) -> Result<(usize, bool)> {
        let Holding { log, cuts, size, end, indexes } = holding;
        let fresh =
            || Copied { log: Arc::downgrade(log), cuts: *cuts, size: 0, end: Offset(0), has_indexes: false };
        let mut copied = self.copied.remove(&log.base).unwrap_or_else(fresh);
        let (from, had_indexes) = (copied.size, std::mem::take(&mut copied.has_indexes));
        self.copied.insert(log.base, copied);
        if had_indexes {
            self.remove_companions(log.base).await?;
        }
        let file = match self.open.take() {
            Some(file) => file,
            None => self.create(Kind::Log.file_name(log.base)).await?,
        };
        let len = most.min((size - from) as usize);
        file.write_at(from.into(), &[&log.open().await?.read_exact_at(from.into(), len).await?]).await?;
        let is_whole = from + len as u32 == *size;
        if is_whole {
            file.sync().await?;
            let snapshot = Handle::new(&log.folder, log.base, Kind::Snapshot);
            for companion in indexes.as_ref().map(|it| [&it[..], &[snapshot]].concat()).unwrap_or_default() {
                self.copy_file(&companion.path(), companion.kind.file_name(log.base)).await?;
            }
        } else {
            self.open = Some(file);
        }
        let copied = self.copied.get_mut(&log.base).expect("it was just put back");
        copied.size += len as u32;
        if is_whole {
            (copied.end, copied.has_indexes) = (*end, indexes.is_some());
        }
        Ok((len, is_whole))
    }

    /// Makes the log go on in the copy. After an error the log is where it was, and the copy is gone unless the log's
    /// directory has failed.
    pub async fn finish(mut self, log: &mut Log, storage: &Storage) -> Result<()> {
        let (old, config, disk) = (log.home().clone(), Arc::clone(log.config()), self.folder.disk().clone());
        let (source, delay) = (storage.directory(old.directory_id), config.file_delete_delay);
        let holdings = log.seal().await.and_then(|()| log.holdings());
        let bounds = (log.start_offset(), log.high_watermark(), log.end_offset());
        let storage = storage.clone();
        let switch = async move {
            let prepared = async {
                self.complete(holdings?, &old.folder).await?;
                let home = self.register(&old);
                let copy = Recovery::new(home, config, LastStop::Clean, Latch::new()).run().await?;
                if (copy.start_offset(), copy.high_watermark(), copy.end_offset()) != bounds {
                    return Err(Error::unusable(
                        self.folder.path(),
                        "does not read as the log that it is a copy of",
                    ));
                }
                self.directory.checkpoint().await?;
                write_topic_id(copy.home()).await?;
                self.check_destination()?;
                Ok((copy, source.retire(&old.partition, &old.folder, "delete").await?))
            };
            match prepared.await {
                Ok((copy, retired)) => {
                    if !mutant!("moved-before-old-name-is-gone")
                        && let Err(error) = source.disk().sync_dir(source.path()).await
                    {
                        source.volume.fail(&error);
                        self.directory.offsets.keep_for_copy(&self.partition);
                        storage.strand((old.topic_id, self.partition.partition));
                        return Err(error.into());
                    }
                    if self.take_name().await {
                        source.volume.trash.add(time::instant() + delay, Litter::Folder(retired));
                    }
                    Ok(copy)
                }
                Err(error) => {
                    self.directory.offsets.remove(&self.partition);
                    self.discard().await.and(Err(error))
                }
            }
        };
        log.continue_in(disk.drive(switch).await?);
        Ok(())
    }

    /// The last pass, of a log that is sealed and stands still. It leaves the same files in both folders.
    async fn complete(&mut self, holdings: Holdings, original: &Folder) -> Result<()> {
        let live = self.directory.folder_of(&self.partition);
        if self.folder.disk().exists(&live).await? {
            return Err(Error::unusable(
                live,
                "is in the way of a replica that is moved here. Move it elsewhere",
            ));
        }
        self.plan(holdings).await?;
        while self.copy_some(CHUNK_BYTES).await?.is_some() {}
        let is_dead = |name: &str| [DELETED, CLEANED, TEMPORARY].iter().any(|suffix| name.ends_with(suffix));
        let entries = original.disk().list(&original.path()).await?.into_iter();
        let files = entries.filter(|it| !it.is_dir && !is_dead(&it.name) && it.name != PARTITION_METADATA);
        let wanted = BTreeSet::from_iter(files.map(|entry| entry.name));
        for name in &self.names - &wanted {
            self.remove(&name).await?;
        }
        for name in &wanted - &self.names {
            self.copy_file(&original.path_of(&name), name).await?;
        }
        Ok(self.folder.sync().await?)
    }

    fn register(&self, old: &Home) -> Home {
        let marks = self.directory.offsets.add(self.partition.clone());
        marks.copy_from(&old.marks);
        Home {
            folder: Arc::clone(&self.folder),
            ..self.directory.home(self.partition.clone(), old.topic_id, marks)
        }
    }

    /// There is no way back by now, so a directory that cannot do its part has failed.
    async fn take_name(&self) -> bool {
        let rename = async {
            self.folder.move_to(self.directory.folder_of(&self.partition)).await?;
            self.directory.disk().sync_dir(self.directory.path()).await
        };
        rename.await.inspect_err(|error| self.directory.volume.fail(error)).is_ok()
    }

    /// The next sweep removes its files.
    pub async fn discard(self) -> Result<()> {
        let path = self.directory.path().join(retired_folder(&self.partition, random::u128(), "delete"));
        self.folder.move_to(path.clone()).await?;
        self.directory.volume.trash.add(Instant::ORIGIN, Litter::Folder(path));
        Ok(())
    }

    fn check_destination(&self) -> Result<()> {
        if self.directory.volume.failure().is_some() {
            return Err(Error::Offline { path: self.folder.path(), reason: "its directory has failed" });
        }
        match self.folder.disk().room() {
            Room::Plenty => Ok(()),
            Room::Reserve | Room::Exhausted => Err(Error::Full(self.directory.path().clone())),
        }
    }

    /// A small file, if it exists.
    async fn copy_file(&mut self, from: &Path, name: String) -> Result<()> {
        self.remove(&name).await?;
        let Some(contents) = if_present(self.folder.disk().read(from).await)? else { return Ok(()) };
        let file = self.create(name).await?;
        file.write_at(0, &[&contents]).await?;
        Ok(file.sync().await?)
    }

    async fn create(&mut self, name: String) -> Result<File> {
        let path = self.folder.path_of(&name);
        self.names.insert(name);
        Ok(self.folder.disk().open_or_create(&path).await?)
    }

    async fn remove_companions(&mut self, base: Offset) -> Result<()> {
        for kind in Kind::INDEXES.into_iter().chain([Kind::Snapshot]) {
            self.remove(&kind.file_name(base)).await?;
        }
        Ok(())
    }

    async fn remove(&mut self, name: &str) -> Result<()> {
        if self.names.remove(name) {
            self.folder.remove(name).await?;
        }
        Ok(())
    }
}
