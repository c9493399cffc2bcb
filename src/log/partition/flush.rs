//! Making a log durable, without holding its lock.
//!
//! A flush is planned under the lock, run outside it, and booked under it again. It goes in this order,
//! each step durable before the next depends on it:
//!
//! 1. Records and indexes.
//! 2. The producer snapshot and the epoch history, which describe those records.
//! 3. The folder's names (KAFKA-3968). Only now may the recovery point move (KAFKA-10101).
//! 4. Expired segments, oldest first, so that a crash never leaves a hole in the log.
//!
//! Every step can be repeated, so a flush that fails is simply planned again. So is one that a
//! truncation has made void.

use std::io;
use std::ops::Range;
use std::sync::{Arc, Weak};
use std::time::Duration;

use klamm_clock::{Instant, millis};
use klamm_hooks::{mutant, probe};
use klamm_protocol::Offset;
use klamm_runtime::time;

use super::{Health, Log, Marks, Staged};
use crate::Result;
use crate::cleaner::Swap;
use crate::epochs::Epochs;
use crate::files::{Folder, Handle, Litter};
use crate::formats::names::{EPOCH_CHECKPOINT, Kind};
use crate::segment::Seal;

/// How long a log waits after a failed flush, so that a full disk is not hammered.
const RETRY_DELAY: Duration = Duration::from_secs(1);

/// What is durable, and what is owed a sync.
pub(super) struct Durability {
    recovery_point: Offset,
    /// The records from here on count towards `flush.messages`.
    counted_from: Offset,
    /// The start of the first append that is due a sync. The last one ends at `counted_from`.
    due_from: Option<Offset>,
    last_full_flush: Instant,
    not_before: Instant,
    name_changes: u64,
    synced_name_changes: u64,
    running: Weak<()>,
}

impl Durability {
    pub fn new(recovery_point: Offset, unsynced_names: bool, now: Instant) -> Self {
        Self {
            recovery_point,
            counted_from: recovery_point,
            due_from: None,
            last_full_flush: now,
            not_before: Instant::ORIGIN,
            name_changes: unsynced_names.into(),
            synced_name_changes: 0,
            running: Weak::new(),
        }
    }

    /// `appended` takes in a cleaner's gap before the batch, which a power loss would take away with it.
    pub fn count(&mut self, appended: Range<Offset>, flush_messages: i64) {
        if appended.end - self.counted_from >= flush_messages {
            self.due_from.get_or_insert(appended.start);
            self.counted_from = appended.end;
        }
    }

    pub fn names_changed(&mut self) {
        self.name_changes += 1;
    }

    pub fn cut(&mut self, end: Offset) {
        self.recovery_point = self.recovery_point.min(end);
        self.due_from = self.due_from.filter(|&from| from < end);
        self.counted_from = self.counted_from.min(end);
    }

    pub fn advance(&mut self, through: Offset) {
        self.recovery_point = self.recovery_point.max(through);
        self.due_from = self.due_from.filter(|_| through < self.counted_from).map(|from| from.max(through));
        self.counted_from = self.counted_from.max(through);
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Scope {
    ClosedSegments,
    AllRecords,
    /// The last flush, which also seals the active segment.
    Everything,
}

/// The I/O of one flush. A log has at most one at a time.
#[must_use]
pub struct Flush {
    folder: Arc<Folder>,
    generation: u64,
    scope: Scope,
    through: Offset,
    seals: Vec<Seal>,
    /// The segments before this offset are sealed afterwards.
    sealed_below: Offset,
    active: Option<Arc<Handle>>,
    snapshots: Vec<(Offset, Arc<[u8]>)>,
    epochs: Option<Epochs>,
    unsynced_name_changes: Option<u64>,
    /// It has to end before a segment is removed, as that may be the one that it puts in place.
    swap: Option<Arc<Swap>>,
    expired: Vec<Arc<Handle>>,
    obsolete_snapshots: Vec<Offset>,
    _running: Arc<()>,
}

/// How a flush went. It must be given to [`Log::finish_flush`].
#[must_use]
pub struct Flushed {
    pub(super) flush: Flush,
    pub(super) outcome: io::Result<()>,
}

impl Log {
    /// Every record before this offset is durable.
    pub fn recovery_point(&self) -> Offset {
        self.durability.recovery_point
    }

    /// How far the high watermark may go: to the log end, or to the first append that is due a sync.
    pub fn committable(&self) -> Offset {
        self.durability.due_from.unwrap_or_else(|| self.end_offset())
    }

    /// When [`Self::begin_flush`] will next have work. `None` if never as things stand, or while a
    /// flush is running. Ask again after an append, retention, a new configuration and a flush.
    pub fn next_flush(&self) -> Option<Instant> {
        let due = if self.has_closed_work() { Instant::ORIGIN } else { self.records_due()? };
        self.can_flush().then(|| due.max(self.durability.not_before))
    }

    /// Plans whatever is due at `now`.
    pub fn begin_flush(&mut self, now: Instant) -> Option<Flush> {
        self.next_flush().filter(|&due| due <= now)?;
        let records_are_due = self.records_due().is_some_and(|due| due <= now);
        Some(self.plan(if records_are_due { Scope::AllRecords } else { Scope::ClosedSegments }, now))
    }

    /// Plans a sync of every record, due or not. `None` if there is nothing to do, or a flush is running.
    pub fn begin_full_flush(&mut self, now: Instant) -> Option<Flush> {
        (self.can_flush() && self.has_unflushed_work()).then(|| self.plan(Scope::AllRecords, now))
    }

    /// Books a flush of this log. After an error the work stays due, unless the log has gone offline.
    pub fn finish_flush(&mut self, Flushed { flush, outcome }: Flushed) -> Result<()> {
        let has_moved = !Arc::ptr_eq(&flush.folder, &self.home.folder);
        if has_moved || matches!(self.health, Health::Closed | Health::Deleted) {
            return Ok(());
        }
        self.book(flush, outcome)
    }

    /// Syncs every record, for an owner that may wait. No other flush may be running.
    pub async fn flush(&mut self) -> Result<()> {
        self.check_writable()?;
        assert!(self.can_flush(), "one flush at a time");
        let Some(flush) = self.begin_full_flush(time::instant()) else { return Ok(()) };
        self.finish_flush(flush.run().await)
    }

    /// Whether recovery has found more unsynced records than `flush.messages` allows.
    pub(crate) fn is_overdue(&self) -> bool {
        self.end_offset() - self.recovery_point() >= self.config.flush_messages
    }

    pub fn is_flushing(&self) -> bool {
        self.durability.running.strong_count() > 0
    }

    fn can_flush(&self) -> bool {
        !self.is_flushing() && self.check_writable().is_ok()
    }

    fn has_unflushed_work(&self) -> bool {
        self.has_closed_work() || self.recovery_point() < self.end_offset()
    }

    fn has_closed_work(&self) -> bool {
        // Segments are sealed in order, so the last closed one speaks for all.
        let last_closed = self.segments.len().checked_sub(2).map(|index| &self.segments[index]);
        last_closed.is_some_and(|segment| !segment.sealed)
            || self.saved.unwritten_snapshot.is_some()
            || !self.expired.is_empty()
    }

    fn records_due(&self) -> Option<Instant> {
        if self.durability.due_from.is_some() {
            return Some(Instant::ORIGIN);
        }
        let on_a_timer = self.config.flush_ms < i64::MAX && self.recovery_point() < self.end_offset();
        on_a_timer.then(|| self.durability.last_full_flush + millis(self.config.flush_ms))
    }

    pub(super) fn plan(&mut self, scope: Scope, now: Instant) -> Flush {
        let (base, end) = (self.active().base, self.end_offset());
        let sealed_below = if scope == Scope::Everything { Offset(i64::MAX) } else { base };
        let segments = self.expired.iter_mut().chain(&mut self.segments);
        let unsealed = segments.filter(|segment| !segment.sealed && segment.base < sealed_below);
        let seals = unsealed.map(|segment| segment.seal()).collect();

        let mut snapshots = Vec::from_iter(self.saved.unwritten_snapshot.clone());
        let newest = snapshots.last().map_or(self.saved.durable_snapshot, |&(offset, _)| offset);
        if scope == Scope::Everything && newest < end {
            snapshots.push((end, self.producers.to_snapshot().into()));
        }
        let newest = snapshots.last().map_or(newest, |&(offset, _)| offset);
        let is_obsolete =
            |&offset: &Offset| offset < newest && self.segments[self.segment_of(offset)].base != offset;
        let obsolete_snapshots = if snapshots.is_empty() && self.expired.is_empty() {
            Vec::new()
        } else {
            self.saved.snapshots.iter().copied().filter(is_obsolete).collect()
        };

        let running = Arc::new(());
        let durability = &mut self.durability;
        durability.running = Arc::downgrade(&running);
        if scope >= Scope::AllRecords {
            durability.last_full_flush = now;
        }
        let name_changes =
            Some(durability.name_changes).filter(|&count| count > durability.synced_name_changes);
        Flush {
            folder: Arc::clone(&self.home.folder),
            generation: self.home.folder.generation(),
            scope,
            through: if scope >= Scope::AllRecords { end } else { base },
            seals,
            sealed_below,
            active: (scope == Scope::AllRecords && end > base).then(|| Arc::clone(&self.active().log)),
            snapshots,
            epochs: (self.epochs.before(end) != self.saved.epochs.entries())
                .then(|| self.epochs.truncated(end)),
            unsynced_name_changes: name_changes,
            swap: self.unfinished_swap().filter(|_| !self.expired.is_empty()),
            expired: self.expired.iter().map(|segment| Arc::clone(&segment.log)).collect(),
            obsolete_snapshots,
            _running: running,
        }
    }

    pub(super) fn book(&mut self, flush: Flush, outcome: io::Result<()>) -> Result<()> {
        let now = time::instant();
        if let Err(error) = outcome {
            probe!("log.flush_failed");
            self.durability.not_before = now + RETRY_DELAY;
            return Err(error.into());
        }
        if flush.is_void() {
            probe!("log.flush_voided");
            return Ok(());
        }
        for segment in self.expired.drain(..flush.expired.len()) {
            segment.release_descriptors();
            flush.folder.volume.trash.add(now + self.config.file_delete_delay, Litter::Segment(segment.log));
        }
        if !flush.seals.is_empty() {
            let segments = self.expired.iter_mut().chain(&mut self.segments);
            segments
                .take_while(|segment| segment.base < flush.sealed_below)
                .for_each(|segment| segment.mark_sealed());
        }

        let saved = &mut self.saved;
        saved.snapshots.retain(|offset| flush.obsolete_snapshots.binary_search(offset).is_err());
        for &(offset, _) in &flush.snapshots {
            if let Err(place) = saved.snapshots.binary_search(&offset) {
                saved.snapshots.insert(place, offset);
            }
            saved.durable_snapshot = offset;
            saved.unwritten_snapshot.take_if(|(unwritten, _)| *unwritten == offset);
        }
        if let Some(epochs) = flush.epochs {
            saved.epochs = epochs;
        }
        if let Some(count) = flush.unsynced_name_changes {
            self.durability.synced_name_changes = count;
        }
        self.durability.advance(flush.through);
        let mark = &self.home.marks.recovery_point;
        mark.set(self.claimable_recovery_point().max(mark.get()));
        Ok(())
    }

    /// A start trusts the indexes of a segment that ends at or before the checkpointed recovery point.
    /// A sync of the active segment leaves its indexes out, so the checkpoint stays just inside it.
    pub(super) fn claimable_recovery_point(&self) -> Offset {
        let point = self.recovery_point();
        let last_synced =
            self.expired.iter().chain(&self.segments).rev().find(|segment| segment.base < point);
        if last_synced.is_some_and(|segment| !segment.sealed) { point - 1 } else { point }
    }
}

impl Flush {
    pub async fn run(self) -> Flushed {
        let disk = self.folder.disk().clone();
        disk.drive(async move { Flushed { outcome: self.carry_out().await, flush: self } }).await
    }

    fn is_void(&self) -> bool {
        self.generation != self.folder.generation()
    }

    /// Whether it has records to sync, and no segment to remove, which takes syncs in an order of its own.
    pub(super) fn can_be_staged(&self) -> bool {
        !self.seals.is_empty() && self.expired.is_empty()
    }

    /// Writes all that the last flush would, but syncs nothing and so replaces nothing.
    pub(super) async fn stage(self, marks: Arc<Marks>) -> io::Result<Staged> {
        let folder = Arc::clone(&self.folder);
        let mut closed = folder.flushing.lock().await;
        self.take_turn(&mut closed)?;
        for seal in &self.seals {
            seal.run_unsynced().await?;
        }
        let mut drafts = Vec::new();
        for (name, contents) in self.small_files() {
            folder.draft(&name, &contents).await?;
            drafts.push(name);
        }
        let Self { folder, through: end, obsolete_snapshots, .. } = self;
        Ok(Staged { folder, marks, end, drafts, obsolete_snapshots })
    }

    fn take_turn(&self, closed: &mut bool) -> io::Result<()> {
        if *closed || self.folder.sync_has_failed() {
            let path = self.folder.path();
            return Err(io::Error::other(format!("the log in {} can no longer be synced", path.display())));
        }
        *closed = self.scope == Scope::Everything;
        Ok(())
    }

    /// The files that are replaced whole, with their names.
    fn small_files(&self) -> Vec<(String, Arc<[u8]>)> {
        let snapshots =
            self.snapshots.iter().map(|(at, bytes)| (Kind::Snapshot.file_name(*at), Arc::clone(bytes)));
        let epochs =
            self.epochs.iter().map(|epochs| (EPOCH_CHECKPOINT.into(), epochs.render().as_bytes().into()));
        snapshots.chain(epochs).collect()
    }

    async fn carry_out(&self) -> io::Result<()> {
        let folder = &self.folder;
        let mut closed = folder.flushing.lock().await;
        if self.is_void() {
            return Ok(());
        }
        self.take_turn(&mut closed)?;

        for seal in &self.seals {
            seal.run().await?;
        }
        if let Some(active) = &self.active {
            folder.sync_file(&active.open().await?).await?;
        }
        for (name, contents) in self.small_files() {
            folder.replace(&name, &contents).await?;
        }
        let made_files = !self.seals.is_empty() || !self.snapshots.is_empty() || self.epochs.is_some();
        if (made_files || self.unsynced_name_changes.is_some()) && !mutant!("folder-not-synced") {
            folder.sync().await?;
        }

        if let Some(swap) = &self.swap {
            swap.finish().await?;
        }
        for log in &self.expired {
            log.retire().await?;
            folder.sync().await?;
            for kind in Kind::INDEXES {
                folder.remove(&kind.file_name(log.base)).await?;
            }
        }
        for &offset in &self.obsolete_snapshots {
            folder.remove(&Kind::Snapshot.file_name(offset)).await?;
        }
        Ok(())
    }
}
