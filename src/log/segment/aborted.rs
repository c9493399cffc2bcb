//! The transactions whose abort markers lie in one segment: its `.txnindex`.
//!
//! They are all in memory, so that a fetch takes them in the same moment as its records. The file is written when
//! the segment is sealed, and only if there are any. Until then, a start finds them by replaying the segment.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, BufMut};
use klamm_protocol::{Offset, ProducerId};

use super::index::Remainder;
use crate::error::if_present;
use crate::files::{Folder, Handle};
use crate::formats::names::Kind;

const VERSION: i16 = 0;
const ENTRY_BYTES: usize = 34;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AbortedTransaction {
    pub producer_id: ProducerId,
    pub first_offset: Offset,
    /// Of the marker.
    pub last_offset: Offset,
    /// Every transaction that began before this offset had ended by the marker.
    pub last_stable_offset: Offset,
}

pub(crate) struct AbortedIndex {
    pub file: Arc<Handle>,
    /// In the order of their markers.
    entries: Vec<AbortedTransaction>,
    /// How many of them the file is known to hold.
    written: usize,
    /// Whether there is a file that holds something else.
    is_stale: bool,
}

impl AbortedIndex {
    pub fn new(folder: &Arc<Folder>, base: Offset) -> Self {
        let file = Handle::new(folder, base, Kind::TransactionIndex);
        Self { file, entries: Vec::new(), written: 0, is_stale: false }
    }

    /// Adopts the file if there is one. False unless it is whole, and its markers lie in order among `offsets`.
    pub async fn load(&mut self, mut offsets: Range<Offset>) -> io::Result<bool> {
        let Some(bytes) = if_present(self.file.folder.disk().read(&self.file.path()).await)? else {
            return Ok(true);
        };
        let (chunks, []) = bytes.as_chunks::<ENTRY_BYTES>() else { return Ok(false) };
        let next = |chunk: &[u8; ENTRY_BYTES]| {
            let entry =
                AbortedTransaction::decode(chunk).filter(|entry| offsets.contains(&entry.last_offset))?;
            offsets.start = entry.last_offset + 1;
            Some(entry)
        };
        let Some(entries) = chunks.iter().map(next).collect::<Option<Vec<_>>>() else { return Ok(false) };
        (self.written, self.entries, self.is_stale) = (entries.len(), entries, false);
        Ok(true)
    }

    /// Makes the next seal replace whatever file there is.
    pub async fn distrust_file(&mut self) -> io::Result<()> {
        let found = if_present(self.file.folder.disk().metadata(&self.file.path()).await)?;
        self.is_stale = found.is_some_and(|file| file.len > 0);
        Ok(())
    }

    pub fn entries(&self) -> &[AbortedTransaction] {
        &self.entries
    }

    /// Those whose markers are at `offset` or later.
    pub fn since(&self, offset: Offset) -> &[AbortedTransaction] {
        &self.entries()[self.entries.partition_point(|entry| entry.last_offset < offset)..]
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn push(&mut self, entry: AbortedTransaction) {
        assert!(self.entries.last().is_none_or(|last| last.last_offset < entry.last_offset), "markers rise");
        self.entries.push(entry);
    }

    /// `None` if the file is as it should be.
    pub(super) fn remainder(&self) -> Option<Remainder> {
        let mut bytes = Vec::new();
        self.entries[self.written..].iter().for_each(|entry| entry.encode(&mut bytes));
        (self.is_stale || !bytes.is_empty())
            .then(|| Remainder::new(&self.file, (self.written * ENTRY_BYTES) as u64, bytes))
    }

    pub(super) fn mark_written(&mut self) {
        (self.written, self.is_stale) = (self.entries.len(), false);
        self.entries.shrink_to_fit();
    }
}

impl AbortedTransaction {
    fn encode(&self, bytes: &mut Vec<u8>) {
        bytes.put_i16(VERSION);
        bytes.put_i64(self.producer_id.0);
        for offset in [self.first_offset, self.last_offset, self.last_stable_offset] {
            bytes.put_i64(offset.0);
        }
    }

    fn decode(mut bytes: &[u8]) -> Option<Self> {
        let version = bytes.get_i16();
        let entry = Self {
            producer_id: ProducerId(bytes.get_i64()),
            first_offset: Offset(bytes.get_i64()),
            last_offset: Offset(bytes.get_i64()),
            last_stable_offset: Offset(bytes.get_i64()),
        };
        (version == VERSION && entry.first_offset < entry.last_offset).then_some(entry)
    }
}
