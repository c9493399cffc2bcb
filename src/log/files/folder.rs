//! A partition's folder.
//!
//! Deleting a topic renames the folder, and a new topic may take the old name at once. Readers and
//! flushes of the old log may still be under way, so they reach files only through this type, which
//! follows the rename.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use klamm_protocol::Offset;
use klamm_runtime::fs::{Disk, File};
use klamm_runtime::sync::{AsyncMutex, Mutex};

use super::Volume;
use crate::error::if_present;
use crate::formats::names::{TEMPORARY, cut_notice};

pub(crate) struct Folder {
    pub volume: Arc<Volume>,
    path: Mutex<PathBuf>,
    /// Held while a name is looked up or changed, and never across a sync.
    pub(super) naming: AsyncMutex<()>,
    /// Held by a running flush. It holds `true` once the log's last flush has run.
    pub flushing: AsyncMutex<bool>,
    sync_failed: AtomicBool,
    generation: AtomicU64,
    serials: AtomicU64,
}

impl Folder {
    pub fn new(volume: &Arc<Volume>, path: PathBuf) -> Arc<Self> {
        Arc::new(Self {
            volume: Arc::clone(volume),
            path: Mutex::new(path),
            naming: AsyncMutex::default(),
            flushing: AsyncMutex::default(),
            sync_failed: AtomicBool::new(false),
            generation: AtomicU64::new(0),
            serials: AtomicU64::new(1),
        })
    }

    pub fn disk(&self) -> &Disk {
        &self.volume.disk
    }

    pub fn path(&self) -> PathBuf {
        self.path.lock().clone()
    }

    pub fn path_of(&self, name: &str) -> PathBuf {
        self.path.lock().join(name)
    }

    pub async fn move_to(&self, path: PathBuf) -> io::Result<()> {
        let _naming = self.naming.lock().await;
        self.disk().rename(&self.path(), &path).await?;
        *self.path.lock() = path;
        Ok(())
    }

    pub async fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let _naming = self.naming.lock().await;
        self.disk().rename(&self.path_of(from), &self.path_of(to)).await
    }

    /// Removes a file if it is there.
    pub async fn remove(&self, name: &str) -> io::Result<()> {
        let _naming = self.naming.lock().await;
        if_present(self.disk().remove(&self.path_of(name)).await).map(drop)
    }

    /// Replaces a file in one step. The change is durable after the next [`Self::sync`].
    pub async fn replace(&self, name: &str, contents: &[u8]) -> io::Result<()> {
        self.draft(name, contents).await?.sync().await?;
        self.adopt_draft(name).await
    }

    /// Writes the next contents of `name` beside it. They must be durable before [`Self::adopt_draft`].
    pub async fn draft(&self, name: &str, contents: &[u8]) -> io::Result<File> {
        let file = self.create(&format!("{name}{TEMPORARY}")).await?;
        file.write_at(0, &[contents]).await?;
        Ok(file)
    }

    pub async fn adopt_draft(&self, name: &str) -> io::Result<()> {
        self.rename(&format!("{name}{TEMPORARY}"), name).await
    }

    /// Leaves word that the log is being cut, in the segment at `base` and after it.
    ///
    /// A kill can come between a removal and its sync. The next process would see a shorter log and write on,
    /// and a power loss would then bring old records back among the new. The word tells it to sync first.
    /// It need not be durable itself, and has a name that Kafka clears away.
    pub async fn begin_cut(&self, base: Offset) -> io::Result<()> {
        self.create(&cut_notice(base)).await.map(drop)
    }

    /// For when all that was cut is durably gone.
    pub async fn end_cut(&self, base: Offset) -> io::Result<()> {
        self.remove(&cut_notice(base)).await
    }

    async fn create(&self, name: &str) -> io::Result<File> {
        let _naming = self.naming.lock().await;
        self.disk().create(&self.path_of(name)).await
    }

    /// Makes the folder's names durable.
    pub async fn sync(&self) -> io::Result<()> {
        self.disk().sync_dir(&self.path()).await
    }

    pub async fn sync_file(&self, file: &File) -> io::Result<()> {
        file.sync().await.inspect_err(|_| self.sync_failed.store(true, Ordering::Relaxed))
    }

    /// A number for a name that this process has not used here.
    pub(super) fn next_serial(&self) -> u64 {
        self.serials.fetch_add(1, Ordering::Relaxed)
    }

    /// A flush or a round of compaction counts only in the generation in which it was planned.
    pub fn generation(&self) -> u64 {
        self.generation.load(Ordering::Acquire)
    }

    pub fn begin_generation(&self) {
        self.generation.fetch_add(1, Ordering::AcqRel);
    }

    /// Takes the place of another folder of the same log, whose plans then count here no more than there.
    pub fn succeed(&self, other: &Self) {
        self.generation.store(other.generation() + 1, Ordering::Release);
    }

    /// Begins a new generation, and waits until no flush of an older one touches the files.
    pub async fn void_flushes(&self) {
        self.begin_generation();
        drop(self.flushing.lock().await);
    }

    /// The kernel may drop the pages of a failed sync and report success the next time, so after one
    /// failure nothing in this folder can be called durable again.
    pub fn sync_has_failed(&self) -> bool {
        self.sync_failed.load(Ordering::Relaxed)
    }
}
