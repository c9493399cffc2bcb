//! An open file. It has no cursor: every read and write names its position.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use klamm_hooks::{mutant, probe};

use super::{Disk, explain};
use crate::host;
use crate::sync::Mutex;
use crate::time::{self, Instant};

/// Copying more than this out of the page cache would hold up a network thread.
const MAX_READ_IN_PLACE: usize = 1 << 20;
/// How much is written again at a time after a failed sync.
const REWRITE_STEP: usize = 1 << 20;

/// Clones share one descriptor, which closes with the last of them.
#[derive(Clone)]
pub struct File(Arc<Shared>);

struct Shared {
    raw: host::fs::File,
    path: PathBuf,
    disk: Disk,
    /// No byte before this has changed since a sync through this descriptor began.
    changed_from: AtomicU64,
    /// Held to cut the file, and to rewrite a piece of it, which would bring back what was cut meanwhile.
    length: Mutex<()>,
}

impl File {
    pub(super) fn new(raw: host::fs::File, path: PathBuf, disk: Disk) -> Self {
        Self(Arc::new(Shared { raw, path, disk, changed_from: AtomicU64::new(0), length: Mutex::default() }))
    }

    pub(crate) fn raw(&self) -> &host::fs::File {
        &self.0.raw
    }

    /// The name it was opened by.
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// Hands all of `slices` to the kernel, one after another from `position`. After an error, a
    /// prefix of them may have been written.
    pub async fn write_at(&self, position: u64, slices: &[&[u8]]) -> io::Result<()> {
        if self.0.disk.is_slow() {
            let bytes = slices.concat();
            return self
                .blocking("write", move |file| file.write(time::instant(), position, &[&bytes]))
                .await;
        }
        let started = time::instant();
        host::fs::before_write_in_place().await;
        self.0.write(started, position, slices).map_err(|error| explain("write", self.path(), &error))
    }

    /// `len` bytes from `position`, or fewer if the file ends first.
    pub async fn read_at(&self, position: u64, len: usize) -> io::Result<Bytes> {
        if len <= MAX_READ_IN_PLACE
            && let Some(bytes) = self.0.raw.read_cached(position, len)
        {
            return Ok(bytes.into());
        }
        self.blocking("read", move |file| file.raw.read_at(position, len)).await.map(Bytes::from)
    }

    /// `len` bytes from `position`, or `UnexpectedEof`.
    pub async fn read_exact_at(&self, position: u64, len: usize) -> io::Result<Bytes> {
        let bytes = self.read_at(position, len).await?;
        if bytes.len() < len {
            let cause = format!("it has only {} of the {len} bytes at position {position}", bytes.len());
            return Err(explain("read", self.path(), &io::Error::new(io::ErrorKind::UnexpectedEof, cause)));
        }
        Ok(bytes)
    }

    /// Brings a range into the page cache, so that sending it will not block. It returns without
    /// waiting when the range is there already.
    pub async fn warm(&self, position: u64, len: usize) -> io::Result<()> {
        if len == 0 || self.0.raw.is_cached(position, len) {
            return Ok(());
        }
        self.blocking("read", move |file| file.raw.load(position, len)).await
    }

    /// Makes durable the length and the bytes that were written before this call.
    ///
    /// After an error they are written again, so none of them may be overwritten while this runs.
    pub async fn sync(&self) -> io::Result<()> {
        self.blocking("sync", Shared::sync).await
    }

    /// Sets the length, cutting the file or padding it with zeros.
    pub async fn truncate(&self, len: u64) -> io::Result<()> {
        self.blocking("truncate", move |file| file.set_len(len)).await
    }

    pub async fn len(&self) -> io::Result<u64> {
        if self.0.disk.is_slow() {
            return self.blocking("inspect", |file| file.raw.len()).await;
        }
        self.0.raw.len().map_err(|error| explain("inspect", self.path(), &error))
    }

    async fn blocking<T: Send + 'static>(
        &self,
        action: &str,
        call: impl FnOnce(&Shared) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let file = self.clone();
        self.0.disk.run(move || call(&file.0)).await.map_err(|error| explain(action, self.path(), &error))
    }
}

impl Shared {
    fn write(&self, started: Instant, position: u64, slices: &[&[u8]]) -> io::Result<()> {
        let outcome = self.disk.reserve().draw_on(|| self.raw.write_at(position, slices));
        self.changed_from.fetch_min(position, Ordering::Relaxed);
        self.disk.note_write(started);
        outcome
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        let _length = self.length.lock();
        let outcome = self.raw.set_len(len);
        self.changed_from.fetch_min(len, Ordering::Relaxed);
        outcome
    }

    /// Linux keeps the pages that it could not write, but marks them clean. The next sync, also that of the next
    /// process, would then succeed without them.
    fn sync(&self) -> io::Result<()> {
        let from = self.changed_from.swap(self.raw.len()?, Ordering::Relaxed);
        let Err(error) = self.raw.sync() else { return Ok(()) };
        let from = self.changed_from.fetch_min(from, Ordering::Relaxed).min(from);
        if mutant!("failed-sync-forgotten") {
            return Err(error);
        }
        probe!("disk.rewritten_after_failed_sync");
        let rewrite = |position| {
            let _length = self.length.lock();
            self.raw.rewrite(position, REWRITE_STEP)
        };
        match self.raw.len().and_then(|len| (from..len).step_by(REWRITE_STEP).try_for_each(rewrite)) {
            Ok(()) => Err(error),
            Err(_) => {
                let advice = "Restart the machine before the node: its page cache shows what the disk lacks";
                Err(io::Error::new(error.kind(), format!("{error}. {advice}")))
            }
        }
    }
}

impl std::fmt::Debug for File {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("File").field(&self.0.path).finish()
    }
}
