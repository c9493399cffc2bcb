//! Giving up the end of a log, or all of it, where it parts from the leader's (KIP-101).
//!
//! Other records are about to get those offsets, so the steps go in this order, each one durable
//! before the next. A stop at any of them leaves a prefix of the old log, or the new one.
//!
//! 1. A running swap and a running flush end. Flushes and rounds of compaction are void: they speak of the old records.
//! 2. The checkpoint and the epoch history stop claiming the doomed offsets (KAFKA-10101).
//! 3. The producer snapshots beyond the cut go, then the segments, newest first.
//! 4. The segment that holds the cut is shortened, and is active again.
//!
//! A notice in the folder spans the last two, for a start that follows a kill between a removal and its sync.
//! After a failure in the first two steps the log is as it was. A later one takes it offline.

use std::io;
use std::sync::Arc;

use klamm_hooks::{mutant, probe};
use klamm_protocol::Offset;
use klamm_runtime::time;

use super::{Health, Home, Log, Saved, Tail, Tenure};
use crate::Result;
use crate::epochs::Epochs;
use crate::files::{Folder, Handle};
use crate::formats::names::{EPOCH_CHECKPOINT, Kind};
use crate::producers::Producers;
use crate::recovery::Replay;
use crate::segment::cursor::LOOKUP_BYTES;
use crate::segment::{HEADER_SCAN_BYTES, Segment};

impl Log {
    /// Removes every batch that holds `offset` or a later one, and the epochs that are left without
    /// records, even if no batch goes (KAFKA-10706). Below the log start it is [`Self::restart_at`].
    pub async fn truncate_to(&mut self, offset: Offset) -> Result<()> {
        self.check_writable()?;
        if offset >= self.end_offset() {
            self.epochs.truncate(self.end_offset());
            return Ok(());
        }
        if !self.reaches_start_without(offset).await? {
            return Box::pin(self.restart_at(offset.min(self.start))).await;
        }
        self.begin_writing()?;
        let outcome = Box::pin(self.cut(offset)).await;
        self.end_writing();
        outcome
    }

    /// Removes all records and all that is known of epochs and producers. The log goes on at `offset`.
    pub async fn restart_at(&mut self, offset: Offset) -> Result<()> {
        self.begin_writing()?;
        let outcome = Box::pin(self.restart(offset.max(Offset(0)))).await;
        self.end_writing();
        outcome
    }

    /// Whether the batches before the one with `offset` reach the log start, which may lie inside a batch.
    async fn reaches_start_without(&self, offset: Offset) -> Result<bool> {
        let segment = &self.segments[self.segment_of(offset)];
        if offset < self.start || segment.base >= self.start {
            return Ok(offset >= self.start);
        }
        let (mut walk, mut end) = (segment.walk(self.start - 1, LOOKUP_BYTES).await?, segment.base);
        while end < self.start
            && let Some((_, header)) = walk.next().await?.filter(|(_, header)| header.last_offset() < offset)
        {
            end = header.next_offset();
        }
        Ok(end >= self.start)
    }

    async fn cut(&mut self, offset: Offset) -> Result<()> {
        probe!("log.truncated");
        self.settle_swap().await?;
        let (home, disk) = (self.home.clone(), self.home.folder.disk().clone());
        let kept = self.segment_of(offset);
        let (segment, replay) = self.rewind(kept, offset).await?;
        let Replay { producers, mut saved, .. } = replay;
        let end = segment.end;

        // Inside the segment, so that a start rebuilds its indexes rather than trusts them.
        let claimable = (end - 1).max(segment.base);
        let epochs = (saved.epochs.before(end) != saved.epochs.entries()).then(|| self.epochs.truncated(end));
        saved.epochs = epochs.clone().unwrap_or(saved.epochs);
        self.disclaim(claimable, end, epochs, segment.base).await?;

        self.health = Health::Tainted;
        let snapshots = saved.snapshots.split_off(saved.snapshots.partition_point(|&taken| taken <= end));
        let later = self.segments.range(kept + 1..).map(|segment| Arc::clone(&segment.log)).collect();
        self.segments.range(kept..).for_each(Segment::release_descriptors);
        let segment = disk
            .drive(async move {
                remove(&home.folder, snapshots, later).await?;
                let segment = segment.shorten_files().await?;
                home.folder.end_cut(segment.base).await.map(|()| segment)
            })
            .await?;

        self.segments.truncate(kept);
        self.segments.push_back(segment);
        self.epochs.truncate(end);
        let producers = if mutant!("truncation-keeps-producers") {
            std::mem::take(&mut self.producers)
        } else {
            producers
        };
        self.resume(producers, saved);
        Ok(())
    }

    /// The segment at `index` and the producers, as they were before the batch with `offset` came.
    async fn rewind(&self, index: usize, offset: Offset) -> Result<(Segment, Replay)> {
        let (home, disk, old) = (self.home.clone(), self.home.folder.disk(), &self.segments[index]);
        let (first, base) = (self.expired.first().unwrap_or(&self.segments[0]).base, old.base);
        let load = async move { Replay::load(&home, void_flushes(&home.folder).await?, first, base).await };
        let mut replay = disk.drive(load).await?;

        // There are any only while the snapshot of the last roll is unwritten.
        for earlier in self.expired.iter().chain(self.segments.range(..index)) {
            if earlier.end > replay.producers_from {
                let walk = earlier.walk(earlier.base, HEADER_SCAN_BYTES).await?;
                replay = disk.drive(async move { replay.apply_all(walk).await.map(|()| replay) }).await?;
            }
        }
        replay.enter_segment(base);
        let (walk, empty) = (old.walk(base, HEADER_SCAN_BYTES).await?, old.emptied());
        let interval = self.config.index_interval_bytes;
        disk.drive(async move {
            let segment =
                empty.refill(walk, offset, interval, |header, marker| replay.apply(header, marker)).await?;
            Ok((segment, replay))
        })
        .await
    }

    async fn restart(&mut self, offset: Offset) -> Result<()> {
        probe!("log.restarted");
        self.settle_swap().await?;
        let (home, disk) = (self.home.clone(), self.home.folder.disk().clone());
        let folder = Arc::clone(&home.folder);
        let snapshots = disk.drive(async move { void_flushes(&folder).await }).await?;
        let first = self.segments[0].base;
        self.disclaim(Offset(0), Offset(0), Some(Epochs::default()), first).await?;

        self.health = Health::Tainted;
        let all = || self.expired.iter().chain(&self.segments);
        all().for_each(Segment::release_descriptors);
        let logs = all().map(|segment| Arc::clone(&segment.log)).collect();
        let replace = async move {
            remove(&home.folder, snapshots, logs).await?;
            let segment = Segment::create(&home.folder, offset).await?;
            home.folder.sync().await?;
            home.folder.end_cut(first).await?;
            // Recovery would discard the records below a stale log start.
            home.marks.lower(|marks| &marks.start, offset);
            home.settle_checkpoint().await.map(|()| segment)
        };
        self.segments = [disk.drive(replace).await?].into();

        self.expired.clear();
        self.epochs = Epochs::default();
        self.start = offset;
        self.home.marks.start.set(offset);
        self.high_watermark = offset;
        self.durability.advance(offset);
        self.resume(Producers::default(), Saved::default());
        Ok(())
    }

    /// Lowers what the directory's checkpoint says, replaces the epoch history if one is given, and gives notice
    /// of a cut in the segment at `base`.
    async fn disclaim(
        &mut self,
        recovery_point: Offset,
        end: Offset,
        epochs: Option<Epochs>,
        base: Offset,
    ) -> Result<()> {
        let home = self.home.clone();
        home.marks.lower(|marks| &marks.recovery_point, recovery_point);
        home.marks.lower(|marks| &marks.high_watermark, end);
        home.marks.lower_cleaned(end);
        // If this fails, the next flush writes the whole history again before it claims anything.
        self.saved.epochs = Epochs::default();
        let disclaim = async move {
            home.settle_checkpoint().await?;
            if let Some(epochs) = epochs {
                home.folder.replace(EPOCH_CHECKPOINT, epochs.render().as_bytes()).await?;
            }
            Ok(home.folder.begin_cut(base).await?)
        };
        self.home.folder.disk().drive(disclaim).await
    }

    fn resume(&mut self, producers: Producers, saved: Saved) {
        let end = self.end_offset();
        (self.producers, self.saved) = (producers, saved);
        self.set_high_watermark(self.high_watermark.min(end));
        self.durability.cut(end);
        (self.tail, self.tenure) = (Tail::default(), Tenure::begin(time::now()));
        self.health = Health::Ready;
    }
}

impl Home {
    /// Saves the marks, if a checkpoint with their earlier values could mislead a start.
    pub(super) async fn settle_checkpoint(&self) -> Result<()> {
        if self.marks.owes_checkpoint() {
            self.checkpoint.save().await?;
            self.marks.note_checkpoint();
        }
        Ok(())
    }
}

/// Ends the flushes that were planned so far, and lists the snapshots, which one of them may have added to.
async fn void_flushes(folder: &Folder) -> io::Result<Vec<Offset>> {
    folder.void_flushes().await;
    let entries = folder.disk().list(&folder.path()).await?;
    let files = entries.iter().filter_map(|entry| Kind::parse(&entry.name));
    let snapshots = files.filter(|&(_, kind, suffix)| kind == Kind::Snapshot && suffix.is_empty());
    let mut offsets = Vec::from_iter(snapshots.map(|(offset, ..)| offset));
    offsets.sort();
    Ok(offsets)
}

async fn remove(folder: &Folder, snapshots: Vec<Offset>, logs: Vec<Arc<Handle>>) -> io::Result<()> {
    for offset in snapshots {
        folder.remove(&Kind::Snapshot.file_name(offset)).await?;
    }
    folder.sync().await?;
    for log in logs.iter().rev() {
        for kind in Kind::INDEXES {
            folder.remove(&kind.file_name(log.base)).await?;
        }
        log.remove().await?;
        // One at a time, or a power loss could leave a hole.
        folder.sync().await?;
    }
    Ok(())
}
