//! From a change of members or topics to a new group epoch, and from that to a new target assignment.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use klamm_clock::millis;
use klamm_hooks::probe;
use klamm_protocol::records::consumer_group::{
    ConsumerGroupMetadataValue, ConsumerGroupTargetAssignmentMetadataValue,
};
use tracing::info;

use super::assignor::{Applicant, Task};
use super::member::Partitions;
use super::{Assignor, Change, ConsumerGroup, Draft, FIRST_EPOCH};
use crate::{Settings, Topics, Turn};

impl ConsumerGroup {
    /// Whether [`review`](Self::review) might change anything.
    pub(super) fn needs_review(&self, topics: &dyn Topics) -> bool {
        self.epoch() != self.target_epoch()
            || !self.survey.is_current(topics)
            || self.has_matching_to_do(topics)
    }

    /// Brings the patterns' matches, the epoch and the target up to date.
    pub(super) fn review(&mut self, has_changed: bool, settings: &Settings, turn: &Turn, draft: &mut Draft) {
        let has_changed = self.match_patterns(turn, draft) || has_changed;
        self.review_epoch(has_changed, turn, draft);
        if self.epoch() == self.target_epoch() {
            return;
        }
        // Members that come together share an assignment (KIP-1263). A clock that is behind delays nothing.
        let last_ms = self.stored.target_epoch.as_ref().map_or(0, |stored| stored.assignment_timestamp);
        let age_ms = turn.now.wall_ms.saturating_sub(last_ms);
        if last_ms != 0 && age_ms >= 0 && millis(age_ms) < (turn.timing)(&self.id).assignment_interval {
            return probe!("group.assignment_deferred");
        }
        self.assign(settings, turn, draft);
    }

    pub(super) fn review_epoch(&mut self, has_changed: bool, turn: &Turn, draft: &mut Draft) {
        let metadata_hash = self.survey.hash(self.tallies.topics.keys(), turn.topics);
        if has_changed
            || self.stored.epoch.as_ref().is_none_or(|stored| stored.metadata_hash != metadata_hash)
        {
            // Zero and below have meanings of their own in a heartbeat.
            let epoch = self.epoch().checked_add(1).unwrap_or(FIRST_EPOCH).max(FIRST_EPOCH);
            self.change(Change::Epoch(Some(ConsumerGroupMetadataValue { epoch, metadata_hash })), draft);
            if self.stored.legacy_topics.is_some() {
                self.change(Change::LegacyTopics(None), draft);
            }
        }
    }

    /// The one that most members ask for, or else the broker's first.
    pub(super) fn assignor(&self, settings: &Settings) -> Assignor {
        let votes = |assignor: &Assignor| Reverse(self.tallies.assignors.count(assignor.name()));
        settings.assignors.iter().copied().min_by_key(votes).unwrap_or(Assignor::Uniform)
    }

    fn assign(&mut self, settings: &Settings, turn: &Turn, draft: &mut Draft) {
        let assignor = self.assignor(settings);
        let shares = assignor.assign(&self.task(turn.topics));
        let changed: Vec<_> = (self.stored.members.keys().zip(shares))
            .filter(|(id, share)| self.stored.targets.get(*id) != Some(share))
            .map(|(id, share)| Change::Target(id.clone(), Some(share)))
            .collect();
        for change in changed {
            self.change(change, draft);
        }
        let target_epoch = ConsumerGroupTargetAssignmentMetadataValue {
            assignment_epoch: self.epoch(),
            assignment_timestamp: turn.now.wall_ms.max(0),
        };
        self.change(Change::TargetEpoch(Some(target_epoch)), draft);
        let (name, members) = (assignor.name(), self.stored.members.len());
        info!("group {:?} assigns epoch {} to {members} member(s) with {name}", self.id, self.epoch());
    }

    fn task(&self, topics: &dyn Topics) -> Task<'_> {
        static NONE: Partitions = Partitions::new();
        let existing = self.tallies.topics.keys().filter_map(|name| Some((&**name, topics.id_of(name)?)));
        let (names, ids): (Vec<_>, Vec<_>) = existing.unzip();
        let mut task = Task {
            topics: ids.into_iter().map(|id| (id, topics.partition_count(id))).collect(),
            subscriptions: Vec::new(),
            members: Vec::new(),
        };
        // By address, as equal subscriptions are shared. The addresses' order is never used.
        let mut places = BTreeMap::new();
        for (id, profile) in &self.stored.members {
            let subscription = *places.entry(Arc::as_ptr(&profile.subscription)).or_insert_with(|| {
                let matched = self.matches_of(&profile.subscription).into_iter().flatten();
                let wanted = profile.subscription.topics.iter().chain(matched);
                let mut wanted: Vec<_> =
                    wanted.filter_map(|name| names.binary_search(&&**name).ok()).collect();
                wanted.sort_unstable();
                wanted.dedup();
                task.subscriptions.push(wanted);
                task.subscriptions.len() - 1
            });
            let previous = self.stored.targets.get(id).unwrap_or(&NONE);
            task.members.push(Applicant {
                instance_id: profile.instance_id.as_deref(),
                subscription,
                previous,
            });
        }
        task
    }
}
