//! A log's side of compaction: whether it is due, what a round may touch, and taking its segments in.
//!
//! A round takes only closed segments that are synced, and that lie wholly below the last stable offset. A record
//! that may yet be cut or aborted thus never replaces another (KAFKA-13194).

use std::collections::VecDeque;
use std::sync::Arc;

use klamm_clock::{Instant, Now, millis};
use klamm_config::CompactionConfig;
use klamm_hooks::{mutant, probe};
use klamm_protocol::Offset;
use klamm_runtime::fs::Room;
use klamm_runtime::time;

use super::Log;
use crate::cleaner::{Cleaned, LastBatch, Plan, Round, Swap, Terms};
use crate::segment::{MAX_SPAN, Outline, Segment};
use crate::{Error, Result};

pub(super) struct Compaction {
    /// The last one, until it is known to be done.
    swap: Option<Arc<Swap>>,
    /// When the last round expected a tombstone or a marker to become removable.
    next_horizon: Option<i64>,
    /// Since when the log has had horizons that no round has seen. They are over one retention later.
    unread_since: Option<Instant>,
    /// The folder's generation in which a batch could not be cleaned. A truncation may take that batch away.
    set_aside_in: Option<u64>,
}

impl Compaction {
    pub fn new(now: Instant) -> Self {
        Self { swap: None, next_horizon: None, unread_since: Some(now), set_aside_in: None }
    }

    fn may_have_expired(&self, config: &CompactionConfig, now: Now) -> bool {
        self.next_horizon.is_some_and(|horizon| horizon <= now.wall_ms)
            || self
                .unread_since
                .is_some_and(|since| now.instant - since >= millis(config.delete_retention_ms))
    }
}

/// How badly a log needs cleaning. The greatest goes first.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Urgency {
    /// A record has waited for `max.compaction.lag.ms`.
    pub is_overdue: bool,
    pub dirty_ratio: f64,
}

impl Log {
    /// `None` if no round is called for. Expired tombstones and markers call for one only if it `may_purge`.
    pub fn cleaning_urgency(&self, now: Now, may_purge: bool) -> Option<Urgency> {
        let (config, now_ms) = (self.config.compaction.as_ref()?, now.wall_ms);
        self.check_writable().ok()?;
        if self.is_set_aside() {
            return None;
        }
        let dirty_from = self.dirty_from();
        let (mut clean, mut dirty, mut is_overdue) = (0, 0, false);
        for segment in self.segments.range(..self.count_cleanable(config, now_ms)) {
            if segment.end <= dirty_from || segment.size == 0 {
                clean += u64::from(segment.size);
            } else {
                dirty += u64::from(segment.size);
                is_overdue |= segment.first_timestamp >= 0
                    && now_ms.saturating_sub(segment.first_timestamp) > config.max_lag_ms;
            }
        }
        let dirty_ratio = dirty as f64 / (clean + dirty).max(1) as f64;
        let has_expired = may_purge && self.compaction.may_have_expired(config, now);
        let is_due = is_overdue || dirty_ratio > config.min_dirty_ratio || (has_expired && clean > 0);
        (is_due && self.home.folder.disk().room() == Room::Plenty || self.unfinished_swap().is_some())
            .then_some(Urgency { is_overdue, dirty_ratio })
    }

    /// Whether it has a batch that cannot be cleaned.
    pub fn is_set_aside(&self) -> bool {
        self.compaction.set_aside_in == Some(self.home.folder.generation())
    }

    /// A swap that has to be finished before the next round.
    pub fn unfinished_swap(&self) -> Option<Arc<Swap>> {
        self.compaction.swap.clone().filter(|swap| !swap.is_done())
    }

    /// `None` if the log cannot be cleaned now. A log has one round at a time. The plan goes by all that is
    /// committed, so the recovery point has to reach the present high watermark before it is carried out.
    pub fn plan_cleaning(&self, now_ms: i64) -> Option<Plan> {
        let config = self.config.compaction.as_ref()?;
        self.check_writable().ok()?;
        let cleanable = self.segments.range(..self.count_cleanable(config, now_ms));
        let end = cleanable.clone().next_back().filter(|_| self.unfinished_swap().is_none())?.end;

        let producers = self.producers.last_batches().into_iter().map(|(id, (epoch, last))| match last {
            Some(last) if last < self.high_watermark => (id, LastBatch::At(last)),
            Some(_) => (id, LastBatch::Uncommitted(None)),
            None => (id, LastBatch::Marker(epoch)),
        });
        let aborted = self.segments.iter().flat_map(|segment| segment.aborted.entries());
        let aborted = aborted.filter(|transaction| transaction.first_offset < end);
        Some(Plan {
            home: self.home.clone(),
            generation: self.home.folder.generation(),
            groups: self.group(cleanable),
            dirty_from: self.dirty_from().min(end),
            index_interval: self.config.index_interval_bytes,
            terms: Terms {
                now_ms,
                delete_retention_ms: config.delete_retention_ms,
                may_purge: false,
                spared_from: end,
                producers: producers.collect(),
                aborted: aborted.map(|&it| ((it.producer_id, it.last_offset), it)).collect(),
            },
        })
    }

    /// Reads from the new segment from now on, and gives the swap that puts it in place on the disk. If the log has
    /// moved on, the segment is given back.
    pub fn install(&mut self, cleaned: Cleaned) -> std::result::Result<Arc<Swap>, Box<Cleaned>> {
        let first = self.segment_of(cleaned.segment.base);
        let after = first + cleaned.replaces.len();
        let is_in_place = after < self.segments.len()
            && self
                .segments
                .range(first..after)
                .zip(&cleaned.replaces)
                .all(|(it, old)| Arc::ptr_eq(&it.log, old));
        // After a crash, an expired segment could bring back the value of a tombstone that has gone.
        let is_premature = self.unfinished_swap().is_some() || (cleaned.purged && !self.expired.is_empty());
        if !is_in_place || is_premature || !self.is_cleanable_in(cleaned.generation) {
            probe!("cleaner.segment_refused");
            return Err(Box::new(cleaned));
        }
        let Cleaned { segment, purged, .. } = cleaned;
        let is_stale = |offset: &mut Offset| purged && *offset < segment.end;
        let snapshots = self.saved.snapshots.extract_if(.., is_stale).collect();
        let old = Vec::from_iter(self.segments.drain(first..after));
        old.iter().for_each(Segment::release_descriptors);
        let swap = Arc::new(Swap::new(&segment, &old, snapshots, self.config.file_delete_delay));
        self.segments.insert(first, segment);
        self.compaction.swap = Some(Arc::clone(&swap));
        Ok(swap)
    }

    /// Lets go of a swap that is done, and with it of the old segments.
    pub fn forget_swap(&mut self) {
        self.compaction.swap = self.unfinished_swap();
    }

    /// Books a round whose segments have all been swapped in. It is saved with the next checkpoint.
    pub fn finish_cleaning(&mut self, round: &Round) {
        if self.is_cleanable_in(round.generation) {
            let mark = &self.home.marks.cleaned;
            mark.set(mark.get().max(round.clean_until()));
            // A high watermark that is stale after a restart can keep a round from what was cleaned before.
            self.compaction.unread_since = (round.clean_until() < mark.get()).then(time::instant);
            self.compaction.next_horizon = round.next_horizon();
        }
    }

    /// Books a round of `generation` that has failed. Gives the error, unless it comes of a change to the log.
    pub fn fail_cleaning(&mut self, generation: u64, error: Error) -> Option<Error> {
        let is_real = self.is_cleanable_in(generation) && !matches!(error, Error::Offline { .. });
        if is_real && error.is_about_contents() {
            self.compaction.set_aside_in = Some(generation);
        }
        is_real.then_some(error)
    }

    fn is_cleanable_in(&self, generation: u64) -> bool {
        self.config.compaction.is_some()
            && self.check_writable().is_ok()
            && self.home.folder.generation() == generation
    }

    /// Ends a swap that has failed or is still running, before segments leave the disk.
    pub(super) async fn settle_swap(&mut self) -> Result<()> {
        if let Some(swap) = &self.compaction.swap {
            swap.finish().await?;
        }
        self.compaction.swap = None;
        Ok(())
    }

    fn dirty_from(&self) -> Offset {
        self.home.marks.cleaned.get().max(self.segments[0].base)
    }

    /// How many of the oldest segments a round may take.
    fn count_cleanable(&self, config: &CompactionConfig, now_ms: i64) -> usize {
        let limit = if mutant!("uncommitted-records-compacted") {
            self.end_offset()
        } else {
            self.last_stable_offset()
        };
        let dirty_from = self.dirty_from();
        let is_old_enough = |segment: &Segment| {
            config.min_lag_ms == 0
                || segment.end <= dirty_from
                || now_ms.saturating_sub(segment.max_timestamp()) >= config.min_lag_ms
        };
        let closed = self.segments.range(..self.segments.len() - 1);
        closed.take_while(|segment| segment.sealed && segment.end <= limit && is_old_enough(segment)).count()
    }

    /// Gathers neighbours that would fit one segment even if nothing were removed.
    fn group<'a>(&self, segments: impl Iterator<Item = &'a Segment>) -> VecDeque<Vec<Outline>> {
        let index_bytes = self.config.segment_index_bytes;
        let limits = [self.segment_bytes(), index_bytes, index_bytes];
        let (mut groups, mut sums) = (VecDeque::<Vec<Outline>>::new(), [0; 3]);
        for segment in segments {
            let indexes =
                [&segment.offsets, &segment.times].map(|it| u64::from(it.len()) * it.width() as u64);
            let sizes = [segment.size.into(), indexes[0], indexes[1]];
            let joint = [0, 1, 2].map(|nth| sums[nth] + sizes[nth]);
            let fits = joint.iter().zip(limits).all(|(&size, limit)| size <= limit);
            match groups.back_mut().filter(|group| fits && segment.end - group[0].base <= MAX_SPAN.into()) {
                Some(group) => {
                    group.push(segment.outline());
                    sums = joint;
                }
                None => {
                    groups.push_back(vec![segment.outline()]);
                    sums = sizes;
                }
            }
        }
        groups
    }
}
