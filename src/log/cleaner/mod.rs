//! Compaction: of the records that share a key, only the latest stays.
//!
//! A [`Round`] is planned under the partition's lock, and does its reading and writing outside it. It maps the keys
//! of the dirty segments, and then rewrites the log from its start, a group of segments at a time. Each new segment
//! is installed under the lock, and swapped in on the disk outside it again.
//!
//! - Groups go oldest first, so a value is gone before the tombstone that deletes it, whenever a round ends.
//! - A new segment ends where its group did. Klamm therefore leaves no gap between two segments.
//! - A round that the log has moved away from, by a truncation, retention or its deletion, installs nothing more.

mod draft;
mod keys;
mod pace;
mod sieve;
mod swap;

use std::collections::VecDeque;
use std::sync::Arc;

use draft::{Draft, discard, discard_all};
use keys::KeyMap;
use klamm_config::CleanerConfig;
use klamm_protocol::Offset;
use klamm_protocol::batch::{BatchError, BatchHeader, RecordBatch};
pub use pace::Pace;
pub(crate) use sieve::{LastBatch, Terms};
use sieve::{Remains, Sieve};
pub use swap::Swap;

use crate::files::{Folder, Handle};
use crate::partition::Home;
use crate::segment::cursor::BAD_CHECKSUM;
use crate::segment::{Outline, Segment, Walk};
use crate::{Error, Result};

/// Smaller reads and writes would only cost system calls.
const MIN_BUFFER_BYTES: usize = 512;

/// What a round is to do, as the log stood when it was planned.
#[must_use]
pub struct Plan {
    pub(crate) home: Home,
    pub(crate) generation: u64,
    /// From the log's first segment to the last that may be cleaned. Each group becomes one segment.
    pub(crate) groups: VecDeque<Vec<Outline>>,
    pub(crate) dirty_from: Offset,
    pub(crate) index_interval: u64,
    pub(crate) terms: Terms,
}

/// One cleaning of a log, after its keys have been mapped.
pub struct Round {
    pub(crate) home: Home,
    pub(crate) generation: u64,
    groups: VecDeque<Vec<Outline>>,
    index_interval: u64,
    buffer_bytes: usize,
    sieve: Sieve,
    pace: Arc<Pace>,
    /// The size of the groups that have been cleaned, before and after.
    pub sizes: (u64, u64),
}

/// A durable segment that waits to replace others. It must be installed or discarded.
#[must_use]
pub struct Cleaned {
    pub(crate) segment: Segment,
    pub(crate) replaces: Vec<Arc<Handle>>,
    pub(crate) generation: u64,
    pub(crate) purged: bool,
}

impl Plan {
    /// For [`Log::fail_cleaning`](crate::Log::fail_cleaning).
    pub fn generation(&self) -> u64 {
        self.generation
    }

    pub fn has_dirty_records(&self) -> bool {
        self.groups.iter().flatten().any(|old| old.size > 0 && old.end > self.dirty_from)
    }

    /// Keeps the tombstones and markers from `offset` on, whatever else is allowed.
    pub fn spare_from(&mut self, offset: Offset) {
        self.terms.spared_from = offset;
    }

    /// Lets the round remove tombstones and markers whose time is up. Every replica must have all that the log
    /// had committed when this was planned, apart from what is spared.
    pub fn allow_purging(&mut self) {
        self.terms.may_purge = true;
    }

    /// Reads the dirty records, for as long as their keys fit. It blocks, so it is run on a pool.
    pub async fn map_keys(self, config: &CleanerConfig, pace: Arc<Pace>) -> Result<Round> {
        let Self { home, generation, groups, dirty_from, index_interval, terms } = self;
        let dirty = Vec::from_iter(groups.iter().flatten().filter(|old| old.end > dirty_from).cloned());
        let most_keys = dirty.last().map_or(0, |last| (last.end - dirty_from).unsigned_abs());
        let sieve =
            Sieve::new(terms, KeyMap::new(config.map_bytes, config.load_factor, most_keys), dirty_from);
        let buffer_bytes = config.buffer_bytes.max(MIN_BUFFER_BYTES);
        let sizes = (0, 0);
        let mut round = Round { home, generation, groups, index_interval, buffer_bytes, sieve, pace, sizes };

        'mapping: for old in &dirty {
            let mut walk = old.sound()?.walk(buffer_bytes).await?;
            while let Some((position, batch)) = round.read(&mut walk, dirty_from).await? {
                if !round.sieve.map(&batch).map_err(|error| undecodable(old, position, &batch, &error))? {
                    break 'mapping;
                }
            }
        }
        let until = round.sieve.mapped_until;
        round.groups.iter_mut().for_each(|group| group.retain(|old| old.base < until));
        round.groups.retain(|group| !group.is_empty());
        discard_all(&round.home.folder).await?;
        // Until a round has been booked, the checkpoint may not know that this log can have gaps.
        if round.home.marks.cleaned_until().is_none() {
            round.home.marks.allow_gaps();
            round.home.checkpoint.save().await?;
        }
        Ok(round)
    }
}

impl Round {
    /// Cleans groups until one has changed. `None` when all are done. It blocks, so it is run on a pool.
    pub async fn clean_next(&mut self) -> Result<Option<Cleaned>> {
        while let Some(group) = self.groups.pop_front() {
            let pace = Arc::clone(&self.pace);
            let draft = Draft::new(&group[0], self.index_interval, self.buffer_bytes, &pace);
            let files = Vec::from_iter(draft.segment.files().cloned());
            match self.clean(&group, draft).await {
                Ok(None) => {}
                Ok(cleaned) => return Ok(cleaned),
                Err(error) => {
                    // What cannot be removed now is left to the next round, or the next start.
                    drop(discard(&files).await);
                    return Err(error);
                }
            }
        }
        Ok(None)
    }

    /// Every record before this offset is clean once the round has ended.
    pub fn clean_until(&self) -> Offset {
        self.sieve.mapped_until
    }

    /// How many records were removed for having no key.
    pub fn keyless_records(&self) -> u64 {
        self.sieve.keyless
    }

    pub(crate) fn next_horizon(&self) -> Option<i64> {
        self.sieve.next_horizon
    }

    async fn clean(&mut self, group: &[Outline], mut draft: Draft<'_>) -> Result<Option<Cleaned>> {
        let end = group.iter().rfind(|old| old.size > 0).map(|old| old.end);
        let mut purged = false;
        for (index, old) in group.iter().enumerate() {
            if index > 0 {
                draft.diverge().await?;
            }
            self.sieve.begin_segment();
            let mut walk = old.sound()?.walk(self.buffer_bytes).await?;
            while let Some((position, batch)) = self.read(&mut walk, old.base).await? {
                let sifted = self.sieve.sift(&batch, Some(batch.header().next_offset()) == end);
                let sifted = sifted.map_err(|error| undecodable(old, position, &batch, &error))?;
                purged |= sifted.purged;
                match sifted.remains {
                    Remains::Whole => draft.push(batch.header(), &[batch.bytes()]).await?,
                    Remains::Part(part) => {
                        draft.diverge().await?;
                        draft.push(part.header(), &part.slices()).await?;
                    }
                    Remains::Nothing => draft.diverge().await?,
                }
                if let Some(transaction) = sifted.aborted {
                    draft.segment.aborted.push(transaction);
                }
            }
            self.sizes.0 += u64::from(old.size);
        }
        self.sizes.1 += u64::from(draft.segment.size);
        // The index must stop naming a transaction whose data has gone, before a later round takes its marker.
        if draft.segment.aborted.entries().len() != group[0].aborted_count {
            draft.diverge().await?;
        }
        if draft.is_unchanged() {
            return Ok(None);
        }
        self.check_current()?;
        let replaces = group.iter().map(|old| Arc::clone(&old.log)).collect();
        Ok(Some(Cleaned { segment: draft.finish().await?, replaces, generation: self.generation, purged }))
    }

    /// The next batch that reaches `from`, and its position. Its checksum is verified, or a new one would hide damage.
    async fn read(&self, walk: &mut Walk, from: Offset) -> Result<Option<(u32, RecordBatch)>> {
        loop {
            self.check_current()?;
            let Some((position, header)) = walk.next().await? else { return Ok(None) };
            self.pace.spend(header.size()).await;
            if header.last_offset() >= from {
                let batch = RecordBatch::parse(walk.cursor.slice(position, header.size()).await?).ok();
                let batch = batch.filter(|batch| batch.verify_crc().is_ok());
                let damaged = || walk.range.damaged(position, header.base_offset, BAD_CHECKSUM);
                return Ok(Some((position, batch.ok_or_else(damaged)?)));
            }
        }
    }

    fn check_current(&self) -> Result<()> {
        if self.pace.is_stopped() || self.home.folder.generation() != self.generation {
            return Err(interrupted(&self.home.folder));
        }
        Ok(())
    }
}

impl Cleaned {
    /// Whether a tombstone or a marker was left out of it.
    pub fn has_purged(&self) -> bool {
        self.purged
    }

    /// Removes its files. It blocks, so it is run on a pool.
    pub async fn discard(self) -> Result<()> {
        Ok(discard(&Vec::from_iter(self.segment.files().cloned())).await?)
    }
}

fn interrupted(folder: &Folder) -> Error {
    Error::Offline { path: folder.path(), reason: "its cleaning was interrupted" }
}

fn undecodable(segment: &Outline, position: u32, batch: &RecordBatch, error: &BatchError) -> Error {
    let BatchHeader { base_offset, .. } = batch.header();
    let problem =
        format!("has a batch at byte {position}, offset {base_offset}, that cannot be read: {error}");
    Error::unusable(segment.log.path(), problem)
}
