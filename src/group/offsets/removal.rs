//! How offsets go: on request (KIP-496), with their topic, or by age (KIP-211).

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use klamm_clock::millis;
use klamm_protocol::ErrorCode;
use klamm_protocol::messages::{
    OffsetDeleteRequest, OffsetDeleteResponsePartition, OffsetDeleteResponseTopic,
};

use super::store::{Commit, tombstone};
use crate::any_group::AnyGroup;
use crate::classic::Retention;
use crate::{Coordinator, Record, Turn};

impl Coordinator {
    /// Deletes offsets, except in topics that the group is consuming.
    pub fn delete_offsets(
        &mut self,
        request: &OffsetDeleteRequest,
        turn: &mut Turn,
    ) -> Result<Vec<OffsetDeleteResponseTopic>, ErrorCode> {
        let group = self.group(&request.group_id).ok_or(ErrorCode::GROUP_ID_NOT_FOUND)?;
        if !group.is_empty() && !group.is_of_consumers() {
            return Err(ErrorCode::NON_EMPTY_GROUP);
        }
        let mut doomed = BTreeSet::new();
        let mut results = Vec::with_capacity(request.topics.len());
        for topic in &request.topics {
            let indexes = topic.partitions.iter().map(|partition| partition.partition_index);
            let mut error_code = ErrorCode::NONE;
            if group.is_subscribed_to(&topic.name) {
                error_code = ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC;
            } else if let Some(slots) = self.offsets.of_topic(group.id(), &topic.name) {
                let name: Arc<str> = topic.name.as_str().into();
                doomed.extend(
                    indexes
                        .clone()
                        .filter(|index| slots.contains_key(index))
                        .map(|index| (name.clone(), index)),
                );
            }
            let partitions =
                indexes.map(|partition_index| OffsetDeleteResponsePartition { partition_index, error_code });
            results.push(OffsetDeleteResponseTopic {
                name: topic.name.clone(),
                partitions: partitions.collect(),
            });
        }
        let tombstones: Vec<_> =
            doomed.iter().map(|(topic, index)| tombstone(group.id(), topic, *index)).collect();
        self.write_tombstones(&tombstones, turn)?;
        Ok(results)
    }

    /// Removes what was committed for the topics that used to have these names.
    ///
    /// `names` are topics that have been deleted since the last turn, and perhaps created again.
    pub fn topics_deleted<'a>(&mut self, names: impl IntoIterator<Item = &'a str>, turn: &mut Turn) {
        // No commit for a new topic of the same name has been seen yet, so every offset is stale.
        for name in names {
            self.remove_offsets_of_topic(name, |_| true, turn);
        }
    }

    /// Removes the offsets whose topic is gone or is another by now, as far as their records tell.
    pub(crate) fn forget_deleted_topics(&mut self, turn: &mut Turn) {
        for name in &self.offsets.topics().cloned().collect::<Vec<_>>() {
            let current = turn.topics.id_of(name);
            let is_stale =
                |commit: &Commit| current.is_none() || commit.topic_id.is_some_and(|id| Some(id) != current);
            self.remove_offsets_of_topic(name, is_stale, turn);
        }
    }

    fn remove_offsets_of_topic(&mut self, name: &str, is_stale: impl Fn(&Commit) -> bool, turn: &mut Turn) {
        let topic: Arc<str> = name.into();
        let mut tombstones = Vec::new();
        for group in self.offsets.readers_of(name) {
            let slots = self.offsets.of_topic(group, name).into_iter().flatten();
            let stale = slots.filter(|(_, slot)| slot.commits().all(&is_stale));
            tombstones.extend(stale.map(|(index, _)| tombstone(group, &topic, *index)));
        }
        self.clean_up(&tombstones, turn);
    }

    /// Removes the offsets that are past their retention, and the groups that have nothing left.
    pub(crate) fn expire(&mut self, turn: &mut Turn) {
        let mut tombstones = Vec::new();
        for group in self.all_groups() {
            let kept = self.expire_offsets(group, turn.now.wall_ms, &mut tombstones);
            if kept == 0 && group.is_abandoned() {
                tombstones.extend(group.tombstones());
            }
        }
        self.clean_up(&tombstones, turn);
    }

    /// Returns how many of the group's offsets stay.
    fn expire_offsets(&self, group: AnyGroup, now_ms: i64, tombstones: &mut Vec<Record>) -> usize {
        let retention = group.retention();
        let is_expired =
            |commit: &Commit| is_expired(commit, retention, self.settings.offsets_retention, now_ms);
        let mut kept = 0;
        for (topic, slots) in self.offsets.of_group(group.id()) {
            let is_in_use = group.is_subscribed_to(topic);
            for (index, slot) in slots {
                if !is_in_use && !slot.is_undecided() && slot.committed.as_ref().is_some_and(is_expired) {
                    tombstones.push(tombstone(group.id(), topic, *index));
                } else {
                    kept += 1;
                }
            }
        }
        kept
    }

    /// Writes tombstones that no request is waiting for.
    fn clean_up(&mut self, tombstones: &[Record], turn: &mut Turn) {
        // This fails only if the topic's size limit has been set below a single key. The host reports it.
        let _ = self.write_tombstones(tombstones, turn);
    }
}

fn is_expired(commit: &Commit, retention: Retention, keep_for: Duration, now_ms: i64) -> bool {
    let since_ms = match retention {
        Retention::Suspended => return false,
        Retention::SinceCommit => commit.committed_at_ms,
        Retention::SinceEmpty(since_ms) => since_ms,
    };
    match commit.expires_at_ms {
        Some(at_ms) => now_ms >= at_ms,
        None => millis(now_ms.saturating_sub(since_ms)) >= keep_for,
    }
}
