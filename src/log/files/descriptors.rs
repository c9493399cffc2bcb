//! Handles to a segment's files, and the bounded cache of the descriptors behind them.
//!
//! A handle keeps its own descriptor, so a hit touches nothing that other partitions share. Only a
//! miss visits the cache, which evicts by the clock algorithm. An evicted descriptor closes when the
//! operations that are using it end.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use klamm_hooks::probe;
use klamm_protocol::Offset;
use klamm_runtime::fs::File;
use klamm_runtime::sync::Mutex;

use super::Folder;
use crate::formats::names::{DELETED, Kind};

pub(crate) struct Descriptors {
    limit: usize,
    open: Mutex<VecDeque<Weak<Handle>>>,
}

impl Descriptors {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit: limit.max(1), open: Mutex::default() })
    }

    fn admit(&self, newcomer: &Arc<Handle>) {
        let mut open = self.open.lock();
        let mut second_chances = open.len();
        while open.len() >= self.limit {
            let Some(oldest) = open.pop_front().and_then(|handle| handle.upgrade()) else { continue };
            if second_chances > 0 && oldest.take_used() {
                second_chances -= 1;
                open.push_back(Arc::downgrade(&oldest));
            } else {
                probe!("log.descriptor_evicted");
                oldest.release();
            }
        }
        open.push_back(Arc::downgrade(newcomer));
    }

    /// Closes what has not been used since the last call.
    pub fn release_idle(&self) {
        self.open.lock().retain(|handle| {
            let Some(handle) = handle.upgrade() else { return false };
            let used = handle.take_used();
            if !used {
                handle.release();
            }
            used
        });
    }
}

/// One file of a segment, open or not.
pub(crate) struct Handle {
    pub folder: Arc<Folder>,
    pub base: Offset,
    pub kind: Kind,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    file: Option<File>,
    used: bool,
    suffix: Cow<'static, str>,
    cuts: u32,
}

#[derive(Clone, Copy)]
enum Opening {
    Existing,
    CreateIfMissing,
}

impl Handle {
    pub fn new(folder: &Arc<Folder>, base: Offset, kind: Kind) -> Arc<Self> {
        Arc::new(Self { folder: Arc::clone(folder), base, kind, state: Mutex::default() })
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path_of(&self.name())
    }

    fn name(&self) -> String {
        self.kind.file_name(self.base) + &self.state.lock().suffix
    }

    pub async fn open(self: &Arc<Self>) -> io::Result<File> {
        self.file(Opening::Existing).await
    }

    pub async fn open_or_create(self: &Arc<Self>) -> io::Result<File> {
        self.file(Opening::CreateIfMissing).await
    }

    async fn file(self: &Arc<Self>, opening: Opening) -> io::Result<File> {
        match self.cached() {
            Some(file) => Ok(file),
            // Boxed, so that the rare miss does not widen the future of every append and read.
            None => Box::pin(self.folder.disk().drive(Arc::clone(self).miss(opening))).await,
        }
    }

    fn cached(&self) -> Option<File> {
        let mut state = self.state.lock();
        state.used = true;
        state.file.clone()
    }

    async fn miss(self: Arc<Self>, opening: Opening) -> io::Result<File> {
        let _naming = self.folder.naming.lock().await;
        if let Some(file) = self.cached() {
            return Ok(file);
        }
        let (disk, path) = (self.folder.disk(), self.path());
        let file = match opening {
            Opening::Existing => disk.open(&path).await?,
            Opening::CreateIfMissing => disk.open_or_create(&path).await?,
        };
        self.state.lock().file = Some(file.clone());
        self.folder.volume.descriptors.admit(&self);
        Ok(file)
    }

    /// Chooses the name of a file that does not exist yet.
    pub fn start_with_suffix(&self, suffix: &'static str) {
        self.state.lock().suffix = suffix.into();
    }

    /// Renames the file, unless it has that suffix already.
    pub async fn change_suffix(&self, suffix: &'static str) -> io::Result<()> {
        let _naming = self.folder.naming.lock().await;
        if self.state.lock().suffix == suffix {
            return Ok(());
        }
        self.rename(suffix.into()).await
    }

    /// Gives the file a name that ends in `.deleted`, unless it has one.
    ///
    /// Compaction gives one name to one file after another. A reader of an earlier one may still look for it under
    /// the plain suffix, so a later one then gets a number too.
    pub async fn retire(&self) -> io::Result<()> {
        let _naming = self.folder.naming.lock().await;
        if self.state.lock().suffix.ends_with(DELETED) {
            return Ok(());
        }
        if !self.folder.disk().exists(&self.path_with(DELETED)).await? {
            return self.rename(DELETED.into()).await;
        }
        probe!("log.deleted_name_taken");
        self.rename(format!(".{}{DELETED}", self.folder.next_serial()).into()).await
    }

    async fn rename(&self, suffix: Cow<'static, str>) -> io::Result<()> {
        self.folder.disk().rename(&self.path(), &self.path_with(&suffix)).await?;
        self.state.lock().suffix = suffix;
        Ok(())
    }

    fn path_with(&self, suffix: &str) -> PathBuf {
        self.folder.path_of(&(self.kind.file_name(self.base) + suffix))
    }

    pub async fn remove(&self) -> io::Result<()> {
        self.note_cut();
        // First, or the blocks would be freed by whichever thread happens to close the file.
        self.release();
        self.folder.remove(&self.name()).await
    }

    /// Tells the readers that bytes are about to go.
    pub fn note_cut(&self) {
        self.state.lock().cuts += 1;
    }

    /// How often bytes that a reader may have been promised were taken away.
    pub fn cuts(&self) -> u32 {
        self.state.lock().cuts
    }

    pub fn release(&self) {
        let file = self.state.lock().file.take();
        drop(file);
    }

    fn take_used(&self) -> bool {
        std::mem::take(&mut self.state.lock().used)
    }
}
