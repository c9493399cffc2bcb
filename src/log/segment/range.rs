//! Bytes of a segment that a reply will send later, straight from the page cache.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use klamm_hooks::{mutant, probe};
use klamm_protocol::Offset;
use klamm_protocol::batch::{BatchError, BatchHeader};
use klamm_runtime::fs::File;

use super::cursor::{BAD_CHECKSUM, Cursor, LOOKUP_BYTES};
use crate::files::Handle;
use crate::{Error, Result};

/// It starts at a batch and may end inside one. It holds no descriptor, and it stays readable for a
/// while after retention or a deletion has taken its segment from the log.
#[derive(Clone)]
pub struct FileRange {
    file: Arc<Handle>,
    cuts: u32,
    position: u32,
    len: u32,
}

impl FileRange {
    pub(crate) fn new(file: &Arc<Handle>, position: u32, len: u32) -> Self {
        Self { file: Arc::clone(file), cuts: file.cuts(), position, len }
    }

    /// Never zero.
    #[expect(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.len as usize
    }

    pub fn position(&self) -> u64 {
        self.position.into()
    }

    /// Whether the file still holds the bytes that it held when the range was made.
    pub fn is_intact(&self) -> bool {
        self.file.cuts() == self.cuts || mutant!("newer-epoch-copied")
    }

    /// The segment's file, which counts against no limit while it is held: hold it only while sending.
    pub async fn open(&self) -> Result<File> {
        let file = self.file.open().await?;
        self.check().map(|()| file)
    }

    /// The whole batches of the range. Their checksums are not verified.
    pub async fn read(&self) -> Result<Bytes> {
        let bytes = self.open().await?.read_exact_at(self.position(), self.len()).await?;
        self.check()?;
        let mut whole = 0;
        loop {
            match BatchHeader::parse(&bytes[whole..]) {
                Ok(header) if header.size() <= bytes.len() - whole => whole += header.size(),
                Ok(_) | Err(BatchError::Truncated { .. }) => return Ok(bytes.slice(..whole)),
                // Passed on, so that the caller's parser reports it.
                Err(_) => return Ok(bytes),
            }
        }
    }

    /// Leaves out a partial batch at the end, which takes a read of the range. If that fails, so will sending it.
    pub async fn trim(&mut self) {
        if let Ok(whole @ 1..) = self.read().await.map(|batches| batches.len()) {
            self.len = whole as u32;
        }
    }

    pub(crate) async fn first_header(&self) -> Result<Option<BatchHeader>> {
        let bytes = self.open().await?.read_at(self.position(), BatchHeader::SIZE).await?;
        Ok(BatchHeader::parse(&bytes).ok())
    }

    /// Checks the first batch, which holds `offset`, against its checksum.
    pub async fn verify_first(&self, offset: Offset) -> Result<()> {
        let mut cursor = Cursor::new(self.open().await?, self.position + self.len, LOOKUP_BYTES);
        let flaw = match cursor.header(self.position).await? {
            Ok(header) if cursor.is_intact(self.position, &header).await? => return Ok(()),
            Ok(_) => BAD_CHECKSUM,
            Err(flaw) => flaw,
        };
        probe!("log.damage_found_for_follower");
        Err(self.damaged(self.position, offset, flaw))
    }

    pub(crate) fn damaged(&self, position: u32, offset: Offset, cause: &'static str) -> Error {
        Error::Damaged { path: self.file.path(), position: position.into(), offset, cause }
    }

    fn check(&self) -> Result<()> {
        if self.is_intact() {
            return Ok(());
        }
        Err(Error::unusable(self.file.path(), "lost its records before they were read"))
    }
}

impl fmt::Debug for FileRange {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "FileRange(segment {}, {} bytes at {})", self.file.base, self.len, self.position)
    }
}
