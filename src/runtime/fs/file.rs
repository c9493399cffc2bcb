//! An open file. It has no cursor: every read and write names its position.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;

use super::{Disk, explain};
use crate::host;

/// Copying more than this out of the page cache would hold up a network thread.
const MAX_READ_IN_PLACE: usize = 1 << 20;

/// Clones share one descriptor, which closes with the last of them.
#[derive(Clone)]
pub struct File(Arc<Shared>);

struct Shared {
    raw: host::fs::File,
    path: PathBuf,
    disk: Disk,
}

impl File {
    pub(super) fn new(raw: host::fs::File, path: PathBuf, disk: Disk) -> Self {
        Self(Arc::new(Shared { raw, path, disk }))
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
        let Shared { raw, path, disk } = &*self.0;
        if disk.is_slow() {
            let (disk, bytes) = (disk.clone(), slices.concat());
            return self.blocking("write", move |raw| disk.timed(|| raw.write_at(position, &[&bytes]))).await;
        }
        disk.timed(|| raw.write_at(position, slices)).map_err(|error| explain("write", path, &error))
    }

    /// `len` bytes from `position`, or fewer if the file ends first.
    pub async fn read_at(&self, position: u64, len: usize) -> io::Result<Bytes> {
        if len <= MAX_READ_IN_PLACE
            && let Some(bytes) = self.0.raw.read_cached(position, len)
        {
            return Ok(bytes.into());
        }
        self.blocking("read", move |raw| raw.read_at(position, len)).await.map(Bytes::from)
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
        self.blocking("read", move |raw| raw.load(position, len)).await
    }

    /// Makes durable the length and the bytes that were written before this call.
    pub async fn sync(&self) -> io::Result<()> {
        self.blocking("sync", host::fs::File::sync).await
    }

    /// Sets the length, cutting the file or padding it with zeros.
    pub async fn truncate(&self, len: u64) -> io::Result<()> {
        self.blocking("truncate", move |raw| raw.set_len(len)).await
    }

    pub async fn len(&self) -> io::Result<u64> {
        if self.0.disk.is_slow() {
            return self.blocking("inspect", host::fs::File::len).await;
        }
        self.0.raw.len().map_err(|error| explain("inspect", self.path(), &error))
    }

    async fn blocking<T: Send + 'static>(
        &self,
        action: &str,
        call: impl FnOnce(&host::fs::File) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let file = self.clone();
        self.0.disk.run(move || call(file.raw())).await.map_err(|error| explain(action, self.path(), &error))
    }
}

impl std::fmt::Debug for File {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("File").field(&self.0.path).finish()
    }
}
