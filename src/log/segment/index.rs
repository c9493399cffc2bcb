//! A sparse index: entries with rising keys, the older ones in a file and the newest in memory.
//!
//! A file is never preallocated, so its length always tells its number of entries. Lookups read it
//! through the page cache and keep nothing, so an old segment's indexes cost no memory.

use std::io;
use std::sync::Arc;

use bytes::{Buf, BufMut};
use klamm_protocol::Offset;
use klamm_runtime::fs::File;

use crate::error::if_present;
use crate::files::{Folder, Handle};
use crate::formats::names::Kind;

/// Entries are written out in bulk when this many are waiting.
const MAX_PENDING_ENTRIES: u32 = 512;
/// How many entries one read of a lookup takes.
const BLOCK_ENTRIES: u32 = 256;
/// Keys usually rise evenly, so the first reads of a lookup guess. The rest bisect, which bounds it.
const GUESSES: u32 = 2;

/// In `.index` a relative offset and a position. In `.timeindex` a timestamp and a relative offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub key: i64,
    pub value: u32,
}

pub(crate) struct Index {
    pub file: Arc<Handle>,
    written: u32,
    pending: Vec<u8>,
    last: Option<Entry>,
}

/// The entries that an index file still lacks, for writing without the partition's lock.
pub(crate) struct Remainder {
    file: Arc<Handle>,
    position: u64,
    bytes: Vec<u8>,
}

impl Index {
    pub fn new(folder: &Arc<Folder>, base: Offset, kind: Kind) -> Self {
        Self { file: Handle::new(folder, base, kind), written: 0, pending: Vec::new(), last: None }
    }

    /// Adopts the file if it is there and its end looks right. Kafka leaves zeros there when it is killed.
    pub async fn load(&mut self) -> io::Result<bool> {
        let Some(file) = if_present(self.file.folder.disk().open_read(&self.file.path()).await)? else {
            return Ok(false);
        };
        let (len, width) = (file.len().await?, self.width());
        let Ok(count) = u32::try_from(len / width as u64) else { return Ok(false) };
        if len != self.position_of(count) {
            return Ok(false);
        }
        let tail = count.min(2);
        if tail > 0 {
            let bytes = file.read_exact_at(self.position_of(count - tail), tail as usize * width).await?;
            let (first, last) = (decode(&bytes[..width]), decode(&bytes[bytes.len() - width..]));
            if first.key < 0 || (tail == 2 && (first.key >= last.key || first.value > last.value)) {
                return Ok(false);
            }
            self.last = Some(last);
        }
        self.written = count;
        Ok(true)
    }

    pub fn width(&self) -> usize {
        if self.file.kind == Kind::OffsetIndex { 8 } else { 12 }
    }

    fn position_of(&self, entry: u32) -> u64 {
        u64::from(entry) * self.width() as u64
    }

    pub fn len(&self) -> u32 {
        self.written + self.pending_entries()
    }

    pub fn pending_entries(&self) -> u32 {
        (self.pending.len() / self.width()) as u32
    }

    pub fn wants_writing(&self) -> bool {
        self.pending.len() >= MAX_PENDING_ENTRIES as usize * self.width()
    }

    pub fn last(&self) -> Option<Entry> {
        self.last
    }

    pub fn push(&mut self, entry: Entry) {
        assert!(self.last.is_none_or(|last| last.key < entry.key), "index keys rise");
        self.pending.put_int(entry.key, self.width() - size_of::<u32>());
        self.pending.put_u32(entry.value);
        self.last = Some(entry);
    }

    /// Moves the waiting entries to the file, without a sync.
    pub async fn write_pending(&mut self) -> io::Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        let file = self.file.open_or_create().await?;
        if self.written == 0 {
            file.truncate(0).await?;
        }
        file.write_at(self.position_of(self.written), &[&self.pending]).await?;
        self.written = self.len();
        self.pending.clear();
        Ok(())
    }

    pub fn remainder(&self) -> Remainder {
        Remainder::new(&self.file, self.position_of(self.written), self.pending.clone())
    }

    /// Notes that the file has every entry, and frees the buffer.
    pub fn mark_written(&mut self) {
        self.written = self.len();
        self.pending = Vec::new();
    }

    /// The last entry whose key is at most `key`. The file may hold anything: callers verify it.
    pub async fn floor(&self, key: i64) -> io::Result<Option<Entry>> {
        let Some(last) = self.last else { return Ok(None) };
        if last.key <= key {
            return Ok(Some(last));
        }
        match floor_in(&self.pending, self.width(), key) {
            None if self.written > 0 => self.floor_in_file(key, last.key).await,
            found => Ok(found),
        }
    }

    async fn floor_in_file(&self, key: i64, highest_key: i64) -> io::Result<Option<Entry>> {
        let (file, width) = (self.file.open().await?, self.width());
        // The answer is `below`, or among the entries low..high.
        let (mut low, mut high, mut below, mut above) = (0, self.written, None::<Entry>, highest_key);
        let mut reads = 0;
        while low < high {
            let low_key = below.map_or(0.0, |entry| entry.key as f64);
            let share = if reads < GUESSES { (key as f64 - low_key) / (above as f64 - low_key) } else { 0.5 };
            let count = (high - low).min(BLOCK_ENTRIES);
            let middle = low.saturating_add((share * f64::from(high - low)) as u32);
            let start = middle.saturating_sub(count / 2).clamp(low, high - count);
            let block = file.read_exact_at(self.position_of(start), count as usize * width).await?;
            reads += 1;
            match floor_in(&block, width, key) {
                None => (high, above) = (start, decode(&block[..width]).key),
                Some(entry) if entry == decode(&block[block.len() - width..]) => {
                    (low, below) = (start + count, Some(entry));
                }
                found => return Ok(found),
            }
        }
        Ok(below)
    }
}

impl Remainder {
    pub fn new(file: &Arc<Handle>, position: u64, bytes: Vec<u8>) -> Self {
        Self { file: Arc::clone(file), position, bytes }
    }

    /// Leaves the file whole, of its exact length, and durable but for its name.
    pub async fn write(&self) -> io::Result<()> {
        if let Some(file) = self.write_unsynced().await? {
            self.file.folder.sync_file(&file).await?;
        }
        Ok(())
    }

    /// Gives the file, unless it is as empty as it was.
    pub async fn write_unsynced(&self) -> io::Result<Option<File>> {
        let file = self.file.open_or_create().await?;
        let (before, after) = (file.len().await?, self.position + self.bytes.len() as u64);
        if !self.bytes.is_empty() {
            file.write_at(self.position, &[&self.bytes]).await?;
        }
        if before > after {
            file.truncate(after).await?;
        }
        self.file.release();
        Ok((before > 0 || after > 0).then_some(file))
    }
}

fn decode(mut entry: &[u8]) -> Entry {
    Entry { key: entry.get_int(entry.len() - size_of::<u32>()), value: entry.get_u32() }
}

fn floor_in(entries: &[u8], width: usize, key: i64) -> Option<Entry> {
    let (mut low, mut high, mut found) = (0, entries.len() / width, None);
    while low < high {
        let middle = low.midpoint(high);
        let entry = decode(&entries[middle * width..][..width]);
        if entry.key <= key {
            (low, found) = (middle + 1, Some(entry));
        } else {
            high = middle;
        }
    }
    found
}
