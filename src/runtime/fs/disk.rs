//! Operations on names, and the choice of the thread that an operation runs on.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use klamm_hooks::{buggify, probe};

use super::reserve::Reserve;
use super::{Access, Entry, File, Metadata, Mode, Room, Space, explain};
use crate::host;
use crate::sync::Mutex;
use crate::task::Pool;
use crate::time::{self, Instant};

/// A write that takes this long was waiting for the device, not for the processor.
const SLOW_WRITE: Duration = Duration::from_millis(100);
/// How long writes must have been quick before they run in place again.
const PROBATION: Duration = Duration::from_secs(2);

/// The way to one device's files. Make one for each log directory: when its writes turn slow they
/// move to the pool, so that it does not freeze the connections that share a thread with them.
#[derive(Clone)]
pub struct Disk(Arc<Shared>);

struct Shared {
    pool: Option<Pool>,
    slow: AtomicBool,
    last_slow_write: Mutex<Instant>,
    reserve: Arc<Reserve>,
}

/// An exclusive lock on a file. It ends when this is dropped or the process dies.
pub struct Lock {
    held: Arc<host::fs::Lock>,
}

impl Disk {
    pub fn new(pool: Pool) -> Self {
        Self::with(Some(pool), Arc::default())
    }

    /// Does everything on the calling thread: for commands and tests, which may block.
    pub fn inline() -> Self {
        Self::with(None, Arc::default())
    }

    /// Another way to the same device and its reserve, through other threads.
    pub fn through(&self, pool: Pool) -> Self {
        Self::with(Some(pool), Arc::clone(&self.0.reserve))
    }

    fn with(pool: Option<Pool>, reserve: Arc<Reserve>) -> Self {
        Self(Arc::new(Shared {
            pool,
            slow: AtomicBool::new(false),
            last_slow_write: Mutex::default(),
            reserve,
        }))
    }

    /// As of the last [`Self::review_room`], or of a later call that found the disk full.
    pub fn room(&self) -> Room {
        self.0.reserve.room()
    }

    /// Keeps a reserve on the file system of `dir`, or else finds out how much of it is left.
    pub async fn review_room(&self, dir: &Path) -> io::Result<Space> {
        let reserve = Arc::clone(&self.0.reserve);
        self.at("inspect", dir, move |dir| reserve.review(dir)).await
    }

    /// Closes the reserve, which would keep the disk from being unmounted.
    pub async fn give_up_reserve(&self) {
        let reserve = Arc::clone(&self.0.reserve);
        self.run(move || reserve.give_up()).await;
    }

    /// Runs `job` where this disk's blocking work runs.
    pub async fn run<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> T {
        match &self.0.pool {
            Some(pool) => pool.run(job).await,
            None => job(),
        }
    }

    /// Runs many file operations for the price of one hand-over. See [`Pool::drive`].
    pub fn drive<F>(&self, future: F) -> impl Future<Output = F::Output> + Send
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let future = Box::pin(future);
        async move {
            match &self.0.pool {
                Some(pool) => pool.drive(future).await,
                None => future.await,
            }
        }
    }

    /// Opens an existing file for reading only.
    pub async fn open_read(&self, path: &Path) -> io::Result<File> {
        self.open_as(path, Mode::Read).await
    }

    /// Opens an existing file for reading and writing.
    pub async fn open(&self, path: &Path) -> io::Result<File> {
        self.open_as(path, Mode::Write).await
    }

    /// Opens a file for reading and writing, and creates it if it is missing.
    pub async fn open_or_create(&self, path: &Path) -> io::Result<File> {
        self.open_as(path, Mode::WriteOrCreate).await
    }

    /// Opens a file for reading and writing that is empty, whether or not it existed.
    pub async fn create(&self, path: &Path) -> io::Result<File> {
        self.open_as(path, Mode::Replace).await
    }

    async fn open_as(&self, path: &Path, mode: Mode) -> io::Result<File> {
        let raw = self.grow("open", path, move |path| host::fs::open(path, mode)).await?;
        Ok(File::new(raw, path.to_owned(), self.clone()))
    }

    /// The whole of a file.
    pub async fn read(&self, path: &Path) -> io::Result<Bytes> {
        self.at("read", path, host::fs::read).await.map(Bytes::from)
    }

    /// A directory's entries, sorted by name. Symbolic links are followed.
    pub async fn list(&self, path: &Path) -> io::Result<Vec<Entry>> {
        let mut entries = self.at("list", path, host::fs::list).await?;
        entries.sort_unstable();
        Ok(entries)
    }

    pub async fn metadata(&self, path: &Path) -> io::Result<Metadata> {
        self.at("inspect", path, host::fs::metadata).await
    }

    /// The absolute path, with every link in it followed.
    pub async fn canonicalize(&self, path: &Path) -> io::Result<PathBuf> {
        self.at("inspect", path, host::fs::canonicalize).await
    }

    pub async fn exists(&self, path: &Path) -> io::Result<bool> {
        match self.metadata(path).await {
            Ok(_) => Ok(true),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Fails as the use would, if permissions or a read-only mount forbid it.
    pub async fn check_access(&self, path: &Path, access: Access) -> io::Result<()> {
        let action = if access == Access::Read { "read" } else { "write to" };
        self.at(action, path, move |path| host::fs::check_access(path, access)).await
    }

    pub async fn create_dir_all(&self, path: &Path) -> io::Result<()> {
        self.grow("create the directory", path, host::fs::create_dir_all).await
    }

    /// Renames a file or a directory. A file at `to` is replaced in one step.
    pub async fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let to = to.to_owned();
        self.grow("rename", from, move |from| host::fs::rename(from, &to)).await
    }

    /// Removes a file's name. Those who have it open can still read it.
    pub async fn remove(&self, path: &Path) -> io::Result<()> {
        self.at("remove", path, host::fs::remove).await
    }

    pub async fn remove_dir_all(&self, path: &Path) -> io::Result<()> {
        self.at("remove the directory", path, host::fs::remove_dir_all).await
    }

    /// Makes the names in a directory durable.
    pub async fn sync_dir(&self, path: &Path) -> io::Result<()> {
        self.at("sync the directory", path, host::fs::sync_dir).await
    }

    /// Locks a file, creating it if need be, or gives `None` if it is locked already. This is an
    /// `fcntl` lock, the kind that Java takes, so Klamm and Kafka exclude each other.
    pub async fn try_lock(&self, path: &Path) -> io::Result<Option<Lock>> {
        let held = self.at("lock", path, host::fs::try_lock).await?;
        Ok(held.map(|held| Lock { held: Arc::new(held) }))
    }

    /// Whether [`Self::sync_file_system`] with `lock` would make all under `path` durable, or else fail.
    pub async fn file_system_sync_covers(&self, lock: &Lock, path: &Path) -> bool {
        let held = Arc::clone(&lock.held);
        self.at("inspect", path, move |path| held.file_system_sync_covers(path)).await.unwrap_or(false)
    }

    /// Makes durable every name and byte of the file system that holds `path` and `lock`. It fails if any
    /// write to that file system has failed since the lock was taken.
    pub async fn sync_file_system(&self, lock: &Lock, path: &Path) -> io::Result<()> {
        let held = Arc::clone(&lock.held);
        self.at("sync the file system of", path, move |_| held.sync_file_system()).await
    }

    async fn at<T: Send + 'static>(
        &self,
        action: &str,
        path: &Path,
        call: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let owned = path.to_owned();
        self.run(move || call(&owned)).await.map_err(|error| explain(action, path, &error))
    }

    /// For a call that may need room, and can be repeated.
    async fn grow<T: Send + 'static>(
        &self,
        action: &str,
        path: &Path,
        call: impl Fn(&Path) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let reserve = Arc::clone(&self.0.reserve);
        self.at(action, path, move |path| reserve.draw_on(|| call(path))).await
    }

    pub(super) fn reserve(&self) -> &Reserve {
        &self.0.reserve
    }

    pub(super) fn is_slow(&self) -> bool {
        self.0.slow.load(Ordering::Relaxed)
    }

    /// Decides from the length of a write that has just ended where the next ones run.
    pub(super) fn note_write(&self, started: Instant) {
        let ended = time::instant();
        if ended - started >= SLOW_WRITE || (!self.is_slow() && buggify!("disk.slow_write")) {
            probe!("disk.turned_slow");
            *self.0.last_slow_write.lock() = ended;
            self.0.slow.store(true, Ordering::Relaxed);
        } else if self.is_slow() && ended - *self.0.last_slow_write.lock() >= PROBATION {
            self.0.slow.store(false, Ordering::Relaxed);
        }
    }
}
