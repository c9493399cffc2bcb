//! Opening one partition's folder, however it was left.
//!
//! Segments below the recovery point are trusted after a look at their ends. The rest are verified
//! batch by batch, and the log is cut where its unsynced part stops being a valid prefix.
//!
//! - Reading a batch from the page cache does not make it durable, so recovery never raises the
//!   recovery point (KAFKA-10101).
//! - Whatever is cut is durably gone before anything is written in its place.
//! - A stop at any step leaves files from which the next recovery comes to the same log.

mod gaps;
mod leftovers;
mod load;
mod mend;
mod repair;
mod replay;
mod retrace;
mod scan;

use std::collections::VecDeque;
use std::sync::Arc;

use klamm_config::LogConfig;
use klamm_hooks::{mutant, probe};
use klamm_protocol::batch::EndMarker;
use klamm_protocol::{LeaderEpoch, Offset};
use klamm_runtime::fs::File;
use klamm_runtime::sync::Latch;
use klamm_runtime::time;
use tracing::{error, warn};

use leftovers::Listing;
pub(crate) use load::find_end;
use load::load_sealed;
pub use repair::Excision;
pub(crate) use replay::Replay;
use retrace::Retrace;
use scan::{BadTail, refuse_legacy};

use crate::formats::names::{EPOCH_CHECKPOINT, Kind, TEMPORARY};
use crate::partition::{Contents, Home, Log};
use crate::segment::cursor::{Cursor, LOOKUP_BYTES, OUT_OF_PLACE};
use crate::segment::{HEADER_SCAN_BYTES, MAX_SPAN, Segment};
use crate::{Error, Result};

const NO_LIMIT: Offset = Offset(i64::MAX);

/// The recovery of one partition. It blocks, so it is run on a pool.
pub(crate) struct Recovery {
    home: Home,
    config: Arc<LogConfig>,
    /// The records before this offset had been synced.
    durable: Offset,
    /// Whether missing offsets above `durable` may be the cleaner's work, rather than lost writes.
    gaps_expected: bool,
    /// The same for any that are missing from a segment's end, which is just what a power loss leaves.
    short_segments_expected: bool,
    /// Whether it reports the damage that it steps over. A repair has a report of its own.
    reports_damage: bool,
    stop: Latch,
}

/// What is known of how a directory was left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LastStop {
    Clean,
    Unclean,
    /// The recovery points are lost too, so anything may or may not have been synced.
    Unknown,
}

impl Recovery {
    /// The marks of `home` hold what the checkpoints said.
    pub fn new(home: Home, config: Arc<LogConfig>, last_stop: LastStop, stop: Latch) -> Self {
        let short_segments_expected = last_stop == LastStop::Unknown;
        let gaps_expected =
            short_segments_expected || home.marks.may_have_gaps() || config.rules.require_keys;
        let durable = if last_stop == LastStop::Clean { NO_LIMIT } else { home.marks.recovery_point.get() };
        Self { home, config, durable, gaps_expected, short_segments_expected, reports_damage: true, stop }
    }

    pub async fn run(mut self) -> Result<Log> {
        self.check_not_stopped()?;
        let mut listing = leftovers::tidy(&self.home.folder).await?;
        let bases = listing.offsets(Kind::Log);
        if let Some(&last) = bases.last().filter(|&&last| self.gaps_expected && last > self.durable) {
            self.short_segments_expected |= self.was_left_by_kafka(last).await?;
        }
        let marks = Arc::clone(&self.home.marks);
        let mut segments = self.open_trusted(&bases, Retrace::new(listing.offsets(Kind::Snapshot))).await?;

        let unverified = &bases[segments.len()..];
        let first = bases.first().copied().unwrap_or(marks.start.get());
        let trusted_end =
            unverified.first().copied().or(segments.back().map(|last| last.end)).unwrap_or(first);
        let mut replay =
            Replay::load(&self.home, listing.offsets(Kind::Snapshot), first, trusted_end).await?;
        self.replay_trusted(&segments, &mut replay).await?;
        self.verify(unverified, &mut segments, &mut replay, &mut listing).await?;

        if segments.back().is_none_or(|last| last.end < marks.start.get()) {
            self.start_afresh(&mut segments, &mut replay, &mut listing).await?;
        }
        replay.skip_to(segments[segments.len() - 1].end, LeaderEpoch(i32::MAX));
        replay.recall_epochs(&segments, marks.start.get().max(segments[0].base)).await?;
        let contents = self.settle(segments, replay).await?;
        let mut log = Log::new(self.home, self.config, contents, time::now());
        if log.is_overdue() {
            log.flush().await?;
        }
        Ok(log)
    }

    /// The leading segments that lie wholly below the recovery point.
    async fn open_trusted(&self, bases: &[Offset], mut retrace: Retrace) -> Result<VecDeque<Segment>> {
        let (folder, interval) = (&self.home.folder, self.config.index_interval_bytes);
        let mut segments = VecDeque::with_capacity(bases.len());
        for (&base, &next) in
            bases.iter().zip(bases.iter().skip(1)).take_while(|&(_, &next)| next <= self.durable)
        {
            self.check_not_stopped()?;
            let segment = match load_sealed(folder, base, next, interval, false).await? {
                Some(segment) => segment,
                None => self.rebuild(base, next, &segments, &mut retrace).await?,
            };
            self.report_gap(&segment, next);
            segments.push_back(segment);
        }
        // After a crash too, if nothing has been written to it since it was sealed.
        if let [last] = bases[segments.len()..]
            && last <= self.durable
            && let Some(segment) = load_sealed(folder, last, self.durable, interval, true).await?
            && (self.durable == NO_LIMIT || segment.end == self.durable)
            // No checksum covers the last batch's offset.
            && !(last + 1..segment.end).contains(&self.home.marks.recovery_point.get())
        {
            segments.push_back(segment);
        }
        Ok(segments)
    }

    /// Gives a trusted segment new indexes. `.index` comes last, so a stop before then asks for this again.
    async fn rebuild(
        &self,
        base: Offset,
        next: Offset,
        earlier: &VecDeque<Segment>,
        retrace: &mut Retrace,
    ) -> Result<Segment> {
        probe!("log.indexes_rebuilt");
        let folder = &self.home.folder;
        let mut segment = Segment::new(folder, base);
        let file = folder.disk().open_read(&segment.log.path()).await?;
        refuse_legacy(&mut Cursor::new(file.clone(), segment_size(&file).await?, LOOKUP_BYTES), &segment)
            .await?;
        warn!("the indexes of {} are missing or do not match it, and are rebuilt", file.path().display());
        folder.remove(&Kind::OffsetIndex.file_name(base)).await?;
        folder.sync().await?;

        segment.offsets.file.start_with_suffix(TEMPORARY);
        let mut aborts_any = false;
        let note = |_: &_, marker: Option<EndMarker>| {
            aborts_any |= marker.is_some_and(|marker| !marker.committed);
            None
        };
        match self.scan(&mut segment, next, note).await? {
            // Only padding and junk are cut, never batches that another file has the offsets of.
            Some(tail) if segment.end < next || tail.flaw == OUT_OF_PLACE => {
                self.step_over(&mut segment, tail.file_size, next, tail.flaw)
            }
            Some(tail) => self.cut(&segment, &tail).await?,
            None => {}
        }
        // A sound file is kept, since it may know of a marker that has been damaged.
        segment.aborted.load(base..next).await?;
        if aborts_any && segment.aborted.is_empty() {
            retrace.fill(earlier, &mut segment).await?;
        }
        segment.seal().run().await?;
        segment.mark_sealed();
        folder.sync().await?;
        segment.offsets.file.change_suffix("").await?;
        folder.sync().await?;
        segment.release_descriptors();
        Ok(segment)
    }

    async fn replay_trusted(&self, segments: &VecDeque<Segment>, replay: &mut Replay) -> Result<()> {
        for (index, segment) in segments.iter().enumerate() {
            self.check_not_stopped()?;
            if index + 1 == segments.len() {
                replay.enter_segment(segment.base);
            }
            if segment.end <= replay.start() {
                continue;
            }
            let walk = segment.walk(replay.start(), HEADER_SCAN_BYTES).await?;
            match replay.apply_all(walk).await {
                Err(damage @ Error::Damaged { .. }) => error!("{damage}"),
                outcome => outcome?,
            }
        }
        Ok(())
    }

    /// Adds the segments at `bases` for as long as they continue the log, and removes the rest.
    async fn verify(
        &mut self,
        bases: &[Offset],
        segments: &mut VecDeque<Segment>,
        replay: &mut Replay,
        listing: &mut Listing,
    ) -> Result<()> {
        let (folder, mut has_presumed_gap) = (&Arc::clone(&self.home.folder), false);
        for (index, &base) in bases.iter().enumerate() {
            let later = &bases[index + 1..];
            let next = later.first().copied();
            if next.is_none() && has_presumed_gap {
                self.vouch_for(segments, base).await?;
                self.durable = base;
            }
            let mut segment = Segment::new(folder, base);
            replay.enter_segment(base);
            let limit = next.unwrap_or(NO_LIMIT);
            let mut tail =
                self.scan(&mut segment, limit, |header, marker| replay.apply(header, marker)).await?;

            let mut ends_the_log = next.is_none();
            if let Some(next) = next.filter(|&next| segment.end < next) {
                if segment.end >= self.durable {
                    let is_explained = self.explains_gap(&segment, next);
                    has_presumed_gap |= !is_explained && self.short_segments_expected;
                    let may_be_short =
                        is_explained || self.short_segments_expected || mutant!("gap-survives-recovery");
                    ends_the_log = tail.is_some() || !may_be_short;
                } else if let Some(tail) = tail.take() {
                    self.step_over(&mut segment, tail.file_size, next, tail.flaw);
                } else {
                    self.report_gap(&segment, next);
                }
            }
            let is_cut = tail.is_some() || (ends_the_log && next.is_some());
            // A disk too full even for this must not keep the node from starting.
            if is_cut && let Err(error) = folder.begin_cut(base).await {
                warn!("{error}");
            }
            if ends_the_log {
                // Newest first and before the cut, so that what remains is always a prefix with its flaw.
                for &base in later.iter().rev() {
                    probe!("log.later_segment_dropped");
                    let path = folder.path_of(&Kind::Log.file_name(base));
                    warn!(
                        "removing {}: it follows unsynced records that were lost at offset {}",
                        path.display(),
                        segment.end
                    );
                    listing.remove_segment(folder, base).await?;
                }
            }
            if let Some(tail) = tail {
                self.cut(&segment, &tail).await?;
            }
            if is_cut {
                folder.end_cut(base).await?;
            }
            if segment.offsets.len() > 0 {
                segment.rest().await?;
            }
            segment.release_descriptors();
            segments.push_back(segment);
            if ends_the_log {
                break;
            }
        }
        Ok(())
    }

    async fn cut(&self, segment: &Segment, tail: &BadTail) -> Result<()> {
        if tail.may_hold_records {
            let (path, position) = (segment.log.path(), segment.size.into());
            return Err(Error::Damaged { path, position, offset: segment.end, cause: tail.flaw });
        }
        probe!("log.tail_cut");
        let (path, bytes) = (segment.log.path(), tail.file_size - segment.size);
        warn!(
            "cutting {bytes} bytes off {} at byte {}, offset {}: {}",
            path.display(),
            segment.size,
            segment.end,
            tail.flaw
        );
        let file = segment.log.open().await?;
        file.truncate(segment.size.into()).await?;
        Ok(self.home.folder.sync_file(&file).await?)
    }

    fn report_gap(&self, segment: &Segment, next: Offset) {
        if segment.end < next && !self.gaps_expected {
            let path = segment.log.path();
            error!(
                "{} ends at offset {}, but the next segment begins at {next}. Consumers skip the offsets between. \
                 Stop the node and restore the segment, or if another replica is in sync, move the folder away",
                path.display(),
                segment.end
            );
        }
    }

    /// Begins an empty log at the log start, when no record at or after it has survived.
    async fn start_afresh(
        &self,
        segments: &mut VecDeque<Segment>,
        replay: &mut Replay,
        listing: &mut Listing,
    ) -> Result<()> {
        let (folder, start) = (&self.home.folder, self.home.marks.start.get());
        if let Some(last) = segments.back() {
            probe!("log.restarted_at_log_start");
            warn!(
                "{} ends at offset {}, before the start that log-start-offset-checkpoint gives it, as when a \
                 power loss follows a deletion of records. Its {} segments are removed, and it continues \
                 empty from {start}",
                self.home.partition,
                last.end,
                segments.len()
            );
        }
        while let Some(segment) = segments.pop_back() {
            listing.remove_segment(folder, segment.base).await?;
        }
        segments.push_back(Segment::create(folder, start).await?);
        replay.producers.forget_transactions();
        replay.enter_segment(start);
        Ok(folder.sync().await?)
    }

    /// Brings the checkpointed offsets and the small files within the log as it now is.
    async fn settle(&self, segments: VecDeque<Segment>, replay: Replay) -> Result<Contents> {
        let (folder, marks) = (&self.home.folder, &self.home.marks);
        let Replay { producers, mut epochs, mut saved, .. } = replay;
        let (first, end) = (segments[0].base, segments[segments.len() - 1].end);
        let synced = marks.recovery_point.get();
        if end < synced {
            error!(
                "{} has lost records: it was synced up to offset {synced}, and ends at {end}",
                folder.path().display()
            );
        }

        // Nothing may describe offsets that other records are about to get.
        let mut names_changed = false;
        while let Some(offset) = saved.snapshots.pop_if(|offset| *offset > end) {
            folder.remove(&Kind::Snapshot.file_name(offset)).await?;
            names_changed = true;
        }
        if saved.epochs.before(end + 1) != saved.epochs.entries() {
            saved.epochs = epochs.truncated(end);
            folder.replace(EPOCH_CHECKPOINT, saved.epochs.render().as_bytes()).await?;
            names_changed = true;
        }
        // A kill may have interrupted the creation, and the topic id must be durable before any record.
        let is_clean = self.durable == NO_LIMIT;
        if names_changed || (!is_clean && end == first) {
            folder.sync().await?;
        }

        // What is written at those offsets next will not be clean.
        marks.forget_cleaning_if_beyond(end);
        // Gaps from Kafka, which need not have noted them, stay when the topic's policy changes.
        if self.short_segments_expected && self.config.rules.require_keys {
            self.home.marks.allow_gaps();
        }

        let start = marks.start.get().max(first);
        epochs.start_at(start);
        let high_watermark = marks.high_watermark.get().clamp(start, end);
        let recovery_point =
            if mutant!("recovered-counts-as-synced") { end } else { self.durable.clamp(first, end) };
        Ok(Contents {
            segments,
            start,
            high_watermark,
            recovery_point,
            epochs,
            producers,
            saved,
            unsynced_names: !is_clean,
        })
    }

    fn check_not_stopped(&self) -> Result<()> {
        if self.stop.is_set() {
            return Err(Error::Offline { path: self.home.folder.path(), reason: "the node is stopping" });
        }
        Ok(())
    }
}

async fn segment_size(file: &File) -> Result<u32> {
    let size = u32::try_from(file.len().await?).ok().filter(|&size| size <= MAX_SPAN);
    size.ok_or_else(|| Error::unusable(file.path(), "is larger than 2 GiB, which no segment can be"))
}
