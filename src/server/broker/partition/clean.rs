//! A partition's steps in a round of compaction, and the rule for removing its tombstones and markers.
//!
//! A replica that is away would miss a tombstone that is removed meanwhile, and bring the key back. So they go only
//! when every assigned replica has been in the ISR for the whole of `delete.retention.ms`. Kafka has no such rule.
//!
//! Even metadata that a controller has just confirmed is a little old, since that controller may have been deposed.
//! So it speaks only for what had been committed a while before.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use klamm_clock::millis;
use klamm_hooks::{mutant, probe};
use klamm_log::{Cleaned, Error, Plan, Round, Swap, Urgency};
use klamm_protocol::Offset;
use klamm_runtime::time::{self, Instant};
use tracing::{error, warn};

use super::{Partition, State};

/// The high watermark is noted at most so often in the time by which metadata can be out of date.
const SIGHTINGS: u32 = 4;
/// How often a round looks whether another task's sync has ended.
const SYNC_POLL: Duration = Duration::from_millis(20);

/// What the metadata that has been applied shows of a partition's ISR.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::broker) enum Attendance {
    #[default]
    Incomplete,
    /// There is no other replica.
    Alone,
    /// Every replica has been in it since then.
    Complete { since: Instant },
}

/// Follows the attendance from one image to the next.
#[derive(Default)]
pub(super) struct Roll {
    attendance: Attendance,
    partition_epoch: i32,
    /// Where the high watermark has been of late, oldest first.
    sightings: VecDeque<(Instant, Offset)>,
    /// Where it was before any change of the ISR that confirmed metadata could lack.
    settled: Offset,
}

impl Roll {
    pub fn call(&mut self, decided: &klamm_metadata::Partition, now: Instant) {
        // In a change that was skipped, a replica may have been away.
        let is_next = decided.partition_epoch <= self.partition_epoch.saturating_add(1);
        self.partition_epoch = decided.partition_epoch;
        let attendance = match self.attendance {
            _ if decided.replicas.len() == 1 || mutant!("absent-replica-ignored") => Attendance::Alone,
            _ if decided.replicas.iter().any(|replica| !decided.isr.contains(replica)) => {
                Attendance::Incomplete
            }
            unbroken @ Attendance::Complete { .. } if is_next => unbroken,
            _ => Attendance::Complete { since: now },
        };
        if attendance != self.attendance {
            *self = Self { attendance, partition_epoch: self.partition_epoch, ..Self::default() };
        }
    }

    fn sight(&mut self, high_watermark: Offset, staleness: Duration, now: Instant) {
        if self.sightings.back().is_none_or(|&(last, _)| now - last >= staleness / SIGHTINGS) {
            self.sightings.push_back((now, high_watermark));
        }
        while let Some((_, offset)) = self.sightings.pop_front_if(|(at, _)| now - *at >= staleness) {
            self.settled = offset;
        }
    }
}

impl Partition {
    /// `staleness` is the most by which confirmed metadata can be out of date.
    pub(in crate::broker) async fn cleaning_urgency(&self, staleness: Duration) -> Option<Urgency> {
        self.config.load().compaction?;
        let state = &mut *self.state.lock().await;
        state.roll.sight(state.log.high_watermark(), staleness, time::instant());
        state.log.cleaning_urgency(time::now(), state.grounds_to_purge().is_some())
    }

    /// No tombstone or marker is removed until this is dropped. A replay that has read a record must come to
    /// whatever ends it, however slow it is.
    pub async fn hold_tombstones(&self) -> Arc<()> {
        Arc::clone(&self.state.lock().await.replays)
    }

    pub(in crate::broker) async fn unfinished_swap(&self) -> Option<Arc<Swap>> {
        self.state.lock().await.log.unfinished_swap()
    }

    /// Also gives the attendance, if that would let the round purge.
    pub(in crate::broker) async fn plan_cleaning(self: &Arc<Self>) -> Option<(Plan, Option<Attendance>)> {
        let state = self.state.lock().await;
        let mut plan = state.log.plan_cleaning(time::wall_ms())?;
        if state.roll.attendance != Attendance::Alone {
            plan.spare_from(state.roll.settled);
        }
        let (grounds, committed) = (state.grounds_to_purge(), state.log.high_watermark());
        drop(state);
        // If a power loss took a marker, its transaction could be aborted after it has replaced older values.
        (mutant!("unsynced-marker-trusted") || self.sync_through(committed).await).then_some((plan, grounds))
    }

    /// Says whether every record before `offset` is durable now.
    async fn sync_through(self: &Arc<Self>, offset: Offset) -> bool {
        loop {
            let mut state = self.state.lock().await;
            if state.log.recovery_point() >= offset {
                return true;
            }
            if !state.log.is_flushing() {
                let flush = state.log.begin_full_flush(time::instant());
                self.run_flush(state, flush).await;
                return self.state.lock().await.log.recovery_point() >= offset;
            }
            drop(state);
            probe!("cleaner.sync_awaited");
            time::sleep(SYNC_POLL).await;
        }
    }

    /// Gives the segment back if the log has moved on, or if it was purged on `grounds` that no longer hold.
    pub(in crate::broker) async fn install(
        &self,
        cleaned: Cleaned,
        grounds: Option<Attendance>,
    ) -> Result<Arc<Swap>, Box<Cleaned>> {
        let state = &mut *self.state.lock().await;
        if cleaned.has_purged() && state.grounds_to_purge() != grounds {
            probe!("cleaner.purge_called_off");
            return Err(Box::new(cleaned));
        }
        state.log.install(cleaned)
    }

    pub(in crate::broker) async fn forget_swap(&self) {
        self.state.lock().await.log.forget_swap();
    }

    pub(in crate::broker) async fn finish_cleaning(&self, round: &Round) {
        self.state.lock().await.log.finish_cleaning(round);
        self.counters.cleaner_rounds.add(1);
    }

    pub(in crate::broker) async fn fail_cleaning(&self, generation: u64, error: Error) {
        let log = &mut self.state.lock().await.log;
        match log.fail_cleaning(generation, error) {
            Some(error) if error.is_about_contents() => error!(
                "{} is set aside and will not be compacted until the node restarts, so it keeps growing: {error}",
                log.partition()
            ),
            Some(error) => {
                warn!("the compaction of {} has failed, and is tried again: {error}", log.partition())
            }
            None => {}
        }
    }
}

impl State {
    fn grounds_to_purge(&self) -> Option<Attendance> {
        if Arc::strong_count(&self.replays) > 1 {
            return None;
        }
        let retention = millis(self.log.config().compaction?.delete_retention_ms);
        Some(self.roll.attendance).filter(|&attendance| match attendance {
            Attendance::Incomplete => false,
            Attendance::Alone => true,
            Attendance::Complete { since } => time::instant() - since >= retention,
        })
    }
}
