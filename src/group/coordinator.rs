//! The groups of one partition: replay, the one `apply`, and the timers.
//!
//! Invariants:
//!
//! - Offsets change only in `apply`, for a live write and a replay alike.
//! - Whatever has offsets is a group, if only one that nobody ever joined.
//! - `wakeups` holds each group's next deadline, so no request or tick looks at an idle group.

use std::collections::BTreeMap;
use std::sync::Arc;

use klamm_clock::Instant;
use klamm_protocol::ProducerId;

use crate::classic::ClassicGroup;
use crate::deadlines::Deadlines;
use crate::offsets::OffsetStore;
use crate::{Record, Settings, TooLarge, Turn};

/// How many tombstones share a batch, unless that many prove too large.
const TOMBSTONES_PER_BATCH: usize = 1000;

/// The state of one partition of `__consumer_offsets`.
///
/// Make one with [`new`](Self::new), [`replay`](Self::replay) the log into it, call
/// [`finish_loading`](Self::finish_loading), and only then give it requests.
#[derive(Debug)]
pub struct Coordinator {
    pub(crate) settings: Settings,
    pub(crate) groups: BTreeMap<Arc<str>, ClassicGroup>,
    pub(crate) offsets: OffsetStore,
    wakeups: Deadlines<Arc<str>>,
    next_retention_check: Instant,
}

impl Coordinator {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            groups: BTreeMap::new(),
            offsets: OffsetStore::default(),
            wakeups: Deadlines::default(),
            next_retention_check: Instant::NEVER,
        }
    }

    /// Takes the next record of the log. `transaction` is its producer, if its batch is transactional.
    ///
    /// Any sequence is accepted, because compaction may have removed any record.
    pub fn replay(&mut self, record: Record, transaction: Option<ProducerId>) {
        self.apply(record, transaction);
    }

    /// Takes a transaction marker of the log.
    pub fn replay_marker(&mut self, producer: ProducerId, committed: bool) {
        self.offsets.end_transaction(producer, committed);
    }

    /// Starts the members' sessions, and removes the offsets of topics that went while nobody led.
    pub fn finish_loading(&mut self, turn: &mut Turn) {
        let ids: Vec<_> = self.groups.keys().cloned().collect();
        for id in ids {
            self.with_group(&id, |group, settings| group.resume(settings, turn));
        }
        self.forget_deleted_topics(turn);
        self.next_retention_check = turn.now.instant + self.settings.retention_check_interval;
    }

    /// When [`tick`](Self::tick) next has something to do.
    pub fn next_deadline(&self) -> Instant {
        let retention = if self.groups.is_empty() { Instant::NEVER } else { self.next_retention_check };
        self.wakeups.next().map_or(retention, |wakeup| wakeup.min(retention))
    }

    /// Acts on every deadline that has passed.
    pub fn tick(&mut self, turn: &mut Turn) {
        while let Some(id) = self.wakeups.pop_due(turn.now.instant) {
            self.with_group(&id, |group, settings| group.tick(settings, turn));
        }
        if self.next_retention_check <= turn.now.instant {
            self.next_retention_check = turn.now.instant + self.settings.retention_check_interval;
            self.expire(turn);
        }
    }

    /// Runs `change` on a group, if there is one, and notes when the group next needs a tick.
    pub(crate) fn with_group<T>(
        &mut self,
        id: &str,
        change: impl FnOnce(&mut ClassicGroup, &Settings) -> T,
    ) -> Option<T> {
        let group = self.groups.get_mut(id)?;
        let outcome = change(group, &self.settings);
        match group.next_deadline() {
            Some(at) => self.wakeups.set(group.id().clone(), at),
            None => self.wakeups.cancel(group.id()),
        }
        Some(outcome)
    }

    /// Writes `records` as one batch and applies them, or does neither.
    pub(crate) fn write(&mut self, records: Vec<Record>, turn: &mut Turn) -> Result<(), TooLarge> {
        if records.is_empty() {
            return Ok(());
        }
        turn.journal.write(&records)?;
        if self.groups.is_empty() {
            // The timer has not been running, and the first group gets a whole interval.
            self.next_retention_check = turn.now.instant + self.settings.retention_check_interval;
        }
        records.into_iter().for_each(|record| self.apply(record, None));
        Ok(())
    }

    /// Writes and applies `tombstones` in order, in as many batches as they need.
    pub(crate) fn write_tombstones(
        &mut self,
        tombstones: &[Record],
        turn: &mut Turn,
    ) -> Result<(), TooLarge> {
        let mut rest = tombstones;
        let mut per_batch = TOMBSTONES_PER_BATCH;
        while !rest.is_empty() {
            let (batch, after) = rest.split_at(per_batch.min(rest.len()));
            match self.write(batch.to_vec(), turn) {
                Ok(()) => rest = after,
                Err(TooLarge) if batch.len() == 1 => return Err(TooLarge),
                Err(TooLarge) => per_batch = batch.len() / 2,
            }
        }
        Ok(())
    }

    fn apply(&mut self, record: Record, transaction: Option<ProducerId>) {
        match record {
            Record::Offset { group, topic, partition, value: Some(value) } => {
                let group = self.groups.entry(group).or_insert_with_key(|id| ClassicGroup::new(id.clone()));
                self.offsets.put(group.id(), topic, partition, value, transaction);
            }
            Record::Offset { group, topic, partition, value: None } => {
                self.offsets.remove(&group, &topic, partition);
            }
            Record::Group { group, value: Some(value) } => {
                self.groups.insert(group.clone(), ClassicGroup::restore(group, value));
            }
            Record::Group { group, value: None } => {
                self.wakeups.cancel(&group);
                self.groups.remove(&group);
                if self.offsets.has_any(&group) {
                    // Kafka writes this when a group moves to a newer protocol: the offsets live on.
                    self.groups.insert(group.clone(), ClassicGroup::new(group));
                }
            }
        }
    }
}
