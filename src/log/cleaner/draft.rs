//! A new segment, written under the suffix `.cleaned` beside those that it is to replace.
//!
//! Nothing is written until a batch differs from the first old segment's. So a segment from which a round removes
//! nothing is only read.

use std::io;
use std::sync::Arc;

use klamm_protocol::batch::BatchHeader;
use klamm_runtime::fs::Room;

use super::Pace;
use crate::files::{Folder, Handle};
use crate::formats::names::{CLEANED, Kind};
use crate::segment::{MAX_SPAN, Outline, Segment};
use crate::{Error, Result};

pub(super) struct Draft<'a> {
    pub segment: Segment,
    /// The old segment whose first bytes are all that this has so far.
    same_as: Option<&'a Outline>,
    /// The bytes that follow those in the file.
    buffer: Vec<u8>,
    written: u64,
    buffer_bytes: usize,
    index_interval: u64,
    pace: &'a Pace,
}

impl<'a> Draft<'a> {
    pub fn new(first: &'a Outline, index_interval: u64, buffer_bytes: usize, pace: &'a Pace) -> Self {
        let segment = Segment::new(&first.log.folder, first.base);
        segment.files().for_each(|file| file.start_with_suffix(CLEANED));
        let (same_as, buffer) = (Some(first), Vec::new());
        Self { segment, same_as, buffer, written: 0, buffer_bytes, index_interval, pace }
    }

    pub fn is_unchanged(&self) -> bool {
        self.same_as.is_some()
    }

    /// For before the first batch that is changed, left out or taken from another segment.
    pub async fn diverge(&mut self) -> Result<()> {
        let Some(old) = self.same_as.take() else { return Ok(()) };
        self.segment.log.open_or_create().await?;
        let (file, size) = (old.log.open().await?, u64::from(self.segment.size));
        while self.written < size && !self.pace.is_stopped() {
            let len = self.buffer_bytes.min((size - self.written) as usize);
            self.write(&[&file.read_exact_at(self.written, len).await?]).await?;
        }
        if self.written < size {
            return Err(super::interrupted(&old.log.folder));
        }
        Ok(())
    }

    pub async fn push(&mut self, header: &BatchHeader, slices: &[&[u8]]) -> Result<()> {
        let fits = u64::from(self.segment.size) + header.size() as u64 <= MAX_SPAN.into();
        if !fits || self.segment.relative(header.last_offset()).is_none() {
            let problem = "would be larger than a segment can be. Set a lower segment.bytes for its topic";
            return Err(Error::unusable(self.segment.log.path(), problem));
        }
        self.segment.extend(header, self.index_interval);
        if self.is_unchanged() {
            return Ok(());
        }
        if self.buffer.len() + header.size() > self.buffer_bytes {
            self.drain().await?;
        }
        if header.size() > self.buffer_bytes {
            self.write(slices).await?;
        } else {
            self.buffer.reserve_exact(self.buffer_bytes - self.buffer.len());
            slices.iter().for_each(|slice| self.buffer.extend_from_slice(slice));
        }
        if self.segment.offsets.wants_writing() {
            self.segment.write_indexes().await?;
        }
        Ok(())
    }

    /// Makes the files durable, with their names.
    pub async fn finish(mut self) -> Result<Segment> {
        self.drain().await?;
        // Synced here, because a failure of the seal's own sync would take the whole log offline.
        self.segment.log.open().await?.sync().await?;
        self.segment.seal().run().await?;
        self.segment.mark_sealed();
        self.segment.log.folder.sync().await?;
        Ok(self.segment)
    }

    async fn drain(&mut self) -> io::Result<()> {
        let mut buffer = std::mem::take(&mut self.buffer);
        if !buffer.is_empty() {
            self.write(&[&buffer]).await?;
        }
        buffer.clear();
        self.buffer = buffer;
        Ok(())
    }

    async fn write(&mut self, slices: &[&[u8]]) -> io::Result<()> {
        if self.segment.log.folder.disk().room() < Room::Plenty {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let len: usize = slices.iter().map(|slice| slice.len()).sum();
        self.segment.log.open().await?.write_at(self.written, slices).await?;
        self.written += len as u64;
        self.pace.spend(len).await;
        Ok(())
    }
}

/// Removes what a round that failed may have left. Recovery would take a later swap beside it for unfinished.
pub(super) async fn discard_all(folder: &Folder) -> io::Result<()> {
    for entry in folder.disk().list(&folder.path()).await? {
        if Kind::parse(&entry.name).is_some_and(|(.., suffix)| suffix == CLEANED) {
            folder.remove(&entry.name).await?;
        }
    }
    Ok(())
}

/// Removes the files of a draft that will replace nothing.
pub(super) async fn discard(files: &[Arc<Handle>]) -> io::Result<()> {
    for file in files {
        file.remove().await?;
    }
    Ok(())
}
