//! One segment: a `.log` file of batches, its two sparse indexes, and the transactions that it aborts.
//!
//! The indexes get the entries that Kafka would give them. A segment is *sealed* while its files
//! are durable and complete, and the last time entry holds its largest timestamp.

mod aborted;
pub(crate) mod cursor;
mod index;
mod outline;
mod range;
mod shorten;

use std::io;
use std::sync::Arc;

use klamm_hooks::probe;
use klamm_protocol::Offset;
use klamm_protocol::batch::BatchHeader;
use tracing::warn;

use aborted::AbortedIndex;
pub use aborted::AbortedTransaction;
use cursor::{Cursor, Flaw, LOOKUP_BYTES, OUT_OF_PLACE};
use index::{Entry, Index, Remainder};
pub(crate) use outline::Outline;
pub use range::FileRange;

use crate::files::{Folder, Handle};
use crate::formats::names::Kind;
use crate::{Error, Result};

/// Positions and relative offsets are signed 32-bit numbers in Kafka's indexes.
pub(crate) const MAX_SPAN: u32 = i32::MAX as u32;
pub(crate) const NO_TIMESTAMP: i64 = -1;
/// How much is read at a time when only the headers of many batches are wanted.
pub(crate) const HEADER_SCAN_BYTES: usize = 16 << 10;

pub(crate) struct Segment {
    pub base: Offset,
    /// The offset after the last batch. Compaction can leave a gap from here to the next segment.
    pub end: Offset,
    pub size: u32,
    pub log: Arc<Handle>,
    pub offsets: Index,
    pub times: Index,
    pub aborted: AbortedIndex,
    /// The largest timestamp, and the last offset of the first batch that has it.
    pub newest: Entry,
    /// Of the first batch. A segment's age is counted from it.
    pub first_timestamp: i64,
    /// Bytes since the last index entry.
    pub unindexed: u64,
    pub sealed: bool,
    /// What recovery found corrupt and left in place, in order.
    pub damage: Vec<Damage>,
}

/// Bytes between two good batches, or at the end of the file, that are never served.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Damage {
    pub from: u32,
    pub to: u32,
    pub first_offset: Offset,
    pub next_offset: Offset,
    pub flaw: Flaw,
}

/// Where a batch lies in its segment.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extent {
    pub position: u32,
    pub size: u32,
}

/// The I/O that seals a segment.
pub(crate) struct Seal {
    /// `None` if it is empty.
    log: Option<Arc<Handle>>,
    indexes: Vec<Remainder>,
}

impl Segment {
    /// An empty segment. No file is touched.
    pub fn new(folder: &Arc<Folder>, base: Offset) -> Self {
        Self {
            base,
            end: base,
            size: 0,
            log: Handle::new(folder, base, Kind::Log),
            offsets: Index::new(folder, base, Kind::OffsetIndex),
            times: Index::new(folder, base, Kind::TimeIndex),
            aborted: AbortedIndex::new(folder, base),
            newest: Entry { key: NO_TIMESTAMP, value: 0 },
            first_timestamp: NO_TIMESTAMP,
            unindexed: 0,
            sealed: false,
            damage: Vec::new(),
        }
    }

    /// An empty segment with its `.log` file. The indexes get theirs when they have something to write.
    pub async fn create(folder: &Arc<Folder>, base: Offset) -> io::Result<Self> {
        let segment = Self::new(folder, base);
        segment.log.open_or_create().await?;
        Ok(segment)
    }

    pub fn max_timestamp(&self) -> i64 {
        self.newest.key
    }

    pub fn relative(&self, offset: Offset) -> Option<u32> {
        u32::try_from(offset - self.base).ok().filter(|&relative| relative <= MAX_SPAN)
    }

    /// Takes note of the batch that now lies at the end of the file.
    pub fn extend(&mut self, header: &BatchHeader, index_interval: u64) {
        let last = self.relative(header.last_offset()).expect("the batch was checked to fit its segment");
        if self.size == 0 {
            self.first_timestamp = header.max_timestamp;
        }
        if header.max_timestamp > self.newest.key {
            self.newest = Entry { key: header.max_timestamp, value: last };
        }
        if self.unindexed > index_interval {
            self.offsets.push(Entry { key: last.into(), value: self.size });
            self.index_newest();
            self.unindexed = 0;
        }
        self.unindexed += header.size() as u64;
        self.size += header.size() as u32;
        self.end = header.next_offset();
    }

    /// Takes note of damage that begins at the segment's present end.
    pub fn step_over(&mut self, damage: Damage) {
        self.damage.push(damage);
        (self.size, self.end) = (damage.to, damage.next_offset);
        // The next batch gets an index entry, so that no lookup has to cross the damage.
        self.unindexed = u64::MAX;
    }

    /// Puts the largest timestamp at the end of the time index, where retention looks for it.
    pub fn index_newest(&mut self) {
        if self.newest.key > self.times.last().map_or(NO_TIMESTAMP, |last| last.key) {
            self.times.push(self.newest);
        }
    }

    /// The time index keeps one place for the entry of [`Self::index_newest`].
    pub fn has_full_index(&self, max_bytes: u64) -> bool {
        let holds = |index: &Index, entries: u32| u64::from(entries) * index.width() as u64 <= max_bytes;
        !holds(&self.offsets, self.offsets.len() + 1) || !holds(&self.times, self.times.len() + 2)
    }

    pub async fn write_indexes(&mut self) -> io::Result<()> {
        self.offsets.write_pending().await?;
        self.times.write_pending().await
    }

    /// Writes the indexes out and frees their buffers.
    pub async fn rest(&mut self) -> io::Result<()> {
        self.write_indexes().await?;
        self.offsets.mark_written();
        self.times.mark_written();
        Ok(())
    }

    pub fn seal(&mut self) -> Seal {
        self.index_newest();
        let log = (self.size > 0).then(|| Arc::clone(&self.log));
        let sparse = [self.offsets.remainder(), self.times.remainder()];
        Seal { log, indexes: self.aborted.remainder().into_iter().chain(sparse).collect() }
    }

    /// Notes that [`Self::seal`] was carried out, with no append in between.
    pub fn mark_sealed(&mut self) {
        self.offsets.mark_written();
        self.times.mark_written();
        self.aborted.mark_written();
        self.sealed = true;
    }

    /// The `.log` comes first. The others need not exist.
    pub fn files(&self) -> impl Iterator<Item = &Arc<Handle>> {
        [&self.log, &self.offsets.file, &self.times.file, &self.aborted.file].into_iter()
    }

    pub fn release_descriptors(&self) {
        self.files().for_each(|file| file.release());
    }

    /// Where the readable bytes that begin at `position` end.
    pub fn readable_until(&self, position: u32) -> u32 {
        self.damage.iter().find(|damage| damage.from >= position).map_or(self.size, |damage| damage.from)
    }

    /// The first batch that holds `offset` or a later one.
    pub async fn find(&self, offset: Offset) -> Result<Option<Extent>> {
        let is_lost = |damage: &&Damage| (damage.first_offset..damage.next_offset).contains(&offset);
        if let Some(damage) = self.damage.iter().find(is_lost) {
            return Err(self.damaged(damage.from, offset, damage.flaw));
        }
        if offset >= self.end || self.size == 0 {
            return Ok(None);
        }
        let mut walk = self.walk(offset, LOOKUP_BYTES).await?;
        while let Some((position, header)) = walk.next().await? {
            if header.last_offset() >= offset {
                return Ok(Some(Extent { position, size: header.size() as u32 }));
            }
        }
        Err(self.damaged(self.size, offset, cursor::CUT_SHORT))
    }

    /// A walk that begins at the batch with `offset`, or a little before it.
    pub async fn walk(&self, offset: Offset, read_bytes: usize) -> Result<Walk> {
        let mut cursor = Cursor::new(self.log.open().await?, self.size, read_bytes);
        let mut position = self.floor(&self.offsets, offset - self.base).await.map_or(0, |entry| entry.value);
        // An index has no checksum. Starting too early only costs time; starting too late would skip records.
        let is_safe = |header: BatchHeader| (self.base..=offset).contains(&header.base_offset);
        if position > 0 && !cursor.header(position).await?.is_ok_and(is_safe) {
            probe!("log.index_distrusted");
            warn!("{} does not match its segment at offset {offset}", self.offsets.file.path().display());
            position = 0;
        }
        let range = FileRange::new(&self.log, 0, self.size);
        Ok(Walk { range, cursor, position, next: self.base, end: self.end, damage: self.damage.clone() })
    }

    /// An offset before which every record is older than `timestamp`.
    pub async fn offset_before(&self, timestamp: i64) -> Offset {
        let entry = self.floor(&self.times, timestamp).await;
        entry.map(|entry| self.base + entry.value.into()).filter(|&at| at < self.end).unwrap_or(self.base)
    }

    /// An index is only a shortcut, so the segment stays readable without it.
    async fn floor(&self, index: &Index, key: i64) -> Option<Entry> {
        index.floor(key).await.inspect_err(|error| warn!("reading without an index: {error}")).ok()?
    }

    fn damaged(&self, position: u32, offset: Offset, cause: Flaw) -> Error {
        Error::Damaged { path: self.log.path(), position: position.into(), offset, cause }
    }
}

impl Seal {
    pub async fn run(&self) -> io::Result<()> {
        if let Some(log) = &self.log {
            log.folder.sync_file(&log.open().await?).await?;
        }
        for index in &self.indexes {
            index.write().await?;
        }
        Ok(())
    }

    /// Completes the files, and leaves it to the caller to make them durable.
    pub async fn run_unsynced(&self) -> io::Result<()> {
        for index in &self.indexes {
            index.write_unsynced().await?;
        }
        Ok(())
    }
}

/// The headers of a segment as it was when the walk began. It needs no lock.
pub(crate) struct Walk {
    pub range: FileRange,
    pub cursor: Cursor,
    position: u32,
    next: Offset,
    end: Offset,
    damage: Vec<Damage>,
}

impl Walk {
    /// The next batch and its position. Known damage is stepped over, and other damage is an error.
    pub async fn next(&mut self) -> Result<Option<(u32, BatchHeader)>> {
        if let Some(damage) = self.damage.iter().find(|damage| damage.from == self.position) {
            self.position = damage.to;
        }
        let position = self.position;
        if position >= self.cursor.end {
            return Ok(None);
        }
        let header = self.cursor.header(position).await?.and_then(|header| {
            let fits = header.base_offset >= self.next && header.last_offset() < self.end;
            if fits { Ok(header) } else { Err(OUT_OF_PLACE) }
        });
        let header = header.map_err(|flaw| self.range.damaged(position, self.next, flaw))?;
        self.position += header.size() as u32;
        self.next = header.next_offset();
        Ok(Some((position, header)))
    }
}

/// Shows `visit` the header of every batch that begins in `from..until`.
pub(crate) async fn visit_headers(
    segment: &Segment,
    from: Offset,
    until: Offset,
    mut visit: impl FnMut(&BatchHeader),
) -> Result<()> {
    if segment.end <= from || segment.base >= until {
        return Ok(());
    }
    let mut walk = segment.walk(from, HEADER_SCAN_BYTES).await?;
    while let Some((_, header)) = walk.next().await?.filter(|(_, header)| header.base_offset < until) {
        if header.base_offset >= from {
            visit(&header);
        }
    }
    Ok(())
}
