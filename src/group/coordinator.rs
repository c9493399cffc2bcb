//! The groups of one partition: replay, the one `apply`, and the timers.
//!
//! Invariants:
//!
//! - Offsets change only in `apply`, for a live write and a replay alike.
//! - Whatever has offsets is a group, if only one that nobody ever joined.
//! - An id names a classic group or one of the consumer protocol, never both.
//! - `wakeups` holds each group's next deadline, so no request or tick looks at an idle group.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use klamm_clock::{Cooldown, Instant, Now};
use klamm_protocol::{ErrorCode, ProducerId, Refusal};
use tracing::warn;

use crate::any_group::AnyGroup;
use crate::classic::ClassicGroup;
use crate::consumer::ConsumerGroup;
use crate::deadlines::Deadlines;
use crate::offsets::OffsetStore;
use crate::{Change, Producer, Record, Settings, TooLarge, Turn};

/// How many tombstones share a batch, unless that many prove too large.
const TOMBSTONES_PER_BATCH: usize = 1000;
const WARNING_INTERVAL: Duration = Duration::from_mins(1);

/// The state of one partition of `__consumer_offsets`.
///
/// Make one with [`new`](Self::new), [`replay`](Self::replay) the log into it, call
/// [`finish_loading`](Self::finish_loading), and only then give it requests.
#[derive(Debug)]
pub struct Coordinator {
    pub(crate) settings: Settings,
    pub(crate) groups: BTreeMap<Arc<str>, ClassicGroup>,
    pub(crate) consumer_groups: BTreeMap<Arc<str>, ConsumerGroup>,
    pub(crate) offsets: OffsetStore,
    wakeups: Deadlines<Arc<str>>,
    next_retention_check: Instant,
    /// Of a full partition.
    warnings: Cooldown,
}

impl Coordinator {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            groups: BTreeMap::new(),
            consumer_groups: BTreeMap::new(),
            offsets: OffsetStore::default(),
            wakeups: Deadlines::default(),
            next_retention_check: Instant::NEVER,
            warnings: Cooldown::default(),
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
        let ids: Vec<_> = self.consumer_groups.keys().cloned().collect();
        for id in ids {
            self.with_consumer_group(&id, |group, _| group.resume(turn));
        }
        self.forget_deleted_topics(turn);
        self.next_retention_check = turn.now.instant + self.settings.retention_check_interval;
    }

    /// When [`tick`](Self::tick) next has something to do.
    pub fn next_deadline(&self) -> Instant {
        let retention = if self.has_no_groups() { Instant::NEVER } else { self.next_retention_check };
        self.wakeups.next().map_or(retention, |wakeup| wakeup.min(retention))
    }

    /// Acts on every deadline that has passed.
    pub fn tick(&mut self, turn: &mut Turn) {
        while let Some(id) = self.wakeups.pop_due(turn.now.instant) {
            self.with_group(&id, |group, settings| group.tick(settings, turn));
            self.tick_consumer_group(&id, turn);
        }
        if self.next_retention_check <= turn.now.instant {
            self.next_retention_check = turn.now.instant + self.settings.retention_check_interval;
            self.expire(turn);
        }
    }

    pub(crate) fn group(&self, id: &str) -> Option<AnyGroup<'_>> {
        self.groups
            .get(id)
            .map(AnyGroup::Classic)
            .or_else(|| self.consumer_groups.get(id).map(AnyGroup::Consumer))
    }

    pub(crate) fn all_groups(&self) -> impl Iterator<Item = AnyGroup<'_>> {
        self.groups
            .values()
            .map(AnyGroup::Classic)
            .chain(self.consumer_groups.values().map(AnyGroup::Consumer))
    }

    /// For a request that would make group `id` if there is none.
    pub(crate) fn check_room(&mut self, id: &str, now: Now) -> Result<(), Refusal> {
        let limit = self.settings.max_groups;
        if self.groups.len() + self.consumer_groups.len() < limit || self.group(id).is_some() {
            return Ok(());
        }
        let message = format!(
            "its partition of __consumer_offsets has as many groups as klamm.max.groups.per.partition={limit} allows"
        );
        // Most replies have no room for a message.
        if self.warnings.allows(now.instant, WARNING_INTERVAL) {
            warn!("refused the new group {:?}: {message}", &id[..id.floor_char_boundary(255)]);
        }
        Err(Refusal::new(ErrorCode::POLICY_VIOLATION, format!("The group is new, and {message}.")))
    }

    fn has_no_groups(&self) -> bool {
        self.groups.is_empty() && self.consumer_groups.is_empty()
    }

    /// The timer does not run without groups, and the first one gets a whole interval.
    pub(crate) fn start_retention_timer(&mut self, now: Now) {
        if self.has_no_groups() {
            self.next_retention_check = now.instant + self.settings.retention_check_interval;
        }
    }

    /// Runs `change` on a classic group, if there is one, and notes when the group next needs a tick.
    pub(crate) fn with_group<T>(
        &mut self,
        id: &str,
        change: impl FnOnce(&mut ClassicGroup, &Settings) -> T,
    ) -> Option<T> {
        let group = self.groups.get_mut(id)?;
        let outcome = change(group, &self.settings);
        self.wakeups.set_or_cancel(group.id().clone(), group.next_deadline());
        Some(outcome)
    }

    /// The same for a group of the consumer protocol.
    pub(crate) fn with_consumer_group<T>(
        &mut self,
        id: &str,
        change: impl FnOnce(&mut ConsumerGroup, &Settings) -> T,
    ) -> Option<T> {
        let group = self.consumer_groups.get_mut(id)?;
        let outcome = change(group, &self.settings);
        self.wakeups.set_or_cancel(group.id().clone(), group.next_deadline());
        Some(outcome)
    }

    /// Writes `records` as one batch and applies them, or does neither.
    pub(crate) fn write(&mut self, records: Vec<Record>, turn: &mut Turn) -> Result<(), TooLarge> {
        if records.is_empty() {
            return Ok(());
        }
        turn.journal.write(&records)?;
        self.start_retention_timer(turn.now);
        records.into_iter().for_each(|record| self.apply(record, None));
        Ok(())
    }

    pub(crate) fn write_in_transaction(
        &mut self,
        producer: Producer,
        records: Vec<Record>,
        turn: &mut Turn,
    ) -> Result<(), TooLarge> {
        if records.is_empty() {
            return Ok(());
        }
        turn.journal.write_in_transaction(producer, &records)?;
        self.start_retention_timer(turn.now);
        records.into_iter().for_each(|record| self.apply(record, Some(producer.id)));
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
                let id = match self.consumer_groups.get(&group) {
                    Some(group) => group.id(),
                    None => {
                        self.groups.entry(group).or_insert_with_key(|id| ClassicGroup::new(id.clone())).id()
                    }
                };
                self.offsets.put(id, topic, partition, value, transaction);
            }
            Record::Offset { group, topic, partition, value: None } => {
                self.offsets.remove(&group, &topic, partition);
            }
            Record::Group { group, value: Some(value) } => {
                self.consumer_groups.remove(&group);
                self.groups.insert(group.clone(), ClassicGroup::restore(group, value));
            }
            Record::Group { group, value: None } => {
                if self.groups.remove(&group).is_some() {
                    self.after_removal(group);
                }
            }
            Record::Consumer { group, change } => self.apply_to_consumer_group(group, change),
        }
    }

    /// The group is there for as long as any of its keys is.
    fn apply_to_consumer_group(&mut self, id: Arc<str>, change: Change) {
        if !change.is_tombstone() {
            self.groups.remove(&id);
            self.consumer_groups
                .entry(id)
                .or_insert_with_key(|id| ConsumerGroup::new(id.clone()))
                .apply(change);
        } else if let Some(group) = self.consumer_groups.get_mut(&id) {
            group.apply(change);
            if group.is_erased() {
                self.consumer_groups.remove(&id);
                self.after_removal(id);
            }
        }
    }

    /// When a group moves to another protocol, its offsets live on.
    fn after_removal(&mut self, id: Arc<str>) {
        self.wakeups.cancel(&id);
        if self.offsets.has_any(&id) {
            self.groups.insert(id.clone(), ClassicGroup::new(id));
        }
    }
}
