//! One group under the consumer protocol, in which the coordinator makes the assignment (KIP-848).
//!
//! ```text
//! members or topics change -> group epoch -> target assignment -> each member, at its next heartbeat:
//!                                                                 give up, then take the epoch, then gain
//! ```
//!
//! Invariants:
//!
//! - What is stored is the last value of each key, and no more. So replay needs no order between keys, and takes
//!   whatever compaction leaves, even while it reads (KAFKA-19862).
//! - That state changes only in `apply`. The tallies count what it holds, and so need no order either.
//! - A partition is held until its release is acknowledged or its holder is removed, and is granted only while
//!   nobody else holds it (KAFKA-16147).
//! - A decision is one batch of records, or has no effect.

mod assignor;
mod change;
mod classic_member;
mod describe;
mod heartbeat;
mod matcher;
mod member;
mod migration;
mod reconcile;
mod session;
mod survey;
mod tally;
mod target;

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::Arc;

use klamm_hooks::mutant;
use klamm_protocol::records::consumer_group::{
    ConsumerGroupMetadataValue, ConsumerGroupPartitionMetadataValue,
    ConsumerGroupTargetAssignmentMetadataValue,
};

pub use self::assignor::Assignor;
pub use self::change::Change;
pub(crate) use self::describe::STATE_NAMES;
pub use self::heartbeat::{Beat, check_consumer_heartbeat};
use self::matcher::{Matcher, Matches};
use self::member::{Holding, Partition, Partitions, Profile, Subscription};
use self::session::Timer;
use self::survey::Survey;
use self::tally::Tally;
use crate::deadlines::Deadlines;
use crate::{Record, TooLarge, Turn};

type MemberId = Arc<str>;

/// Kafka's epoch for a group that has no record of one.
const FIRST_EPOCH: i32 = 1;

/// One field for each kind of record.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Stored {
    epoch: Option<ConsumerGroupMetadataValue>,
    legacy_topics: Option<ConsumerGroupPartitionMetadataValue>,
    members: BTreeMap<MemberId, Profile>,
    target_epoch: Option<ConsumerGroupTargetAssignmentMetadataValue>,
    targets: BTreeMap<MemberId, Partitions>,
    holdings: BTreeMap<MemberId, Holding>,
    matches: BTreeMap<Arc<str>, Matches>,
}

/// What spares a request a walk over all members.
#[derive(Debug, Default)]
struct Tallies {
    /// Members with equal subscriptions share one.
    subscriptions: Tally<Arc<Subscription>>,
    /// Named by a subscription, or matched by a pattern.
    topics: Tally<Arc<str>>,
    patterns: Tally<Arc<str>>,
    assignors: Tally<String>,
    classic_protocols: Tally<String>,
    classic_members: usize,
    /// Instance id, then member id.
    instances: BTreeSet<(String, MemberId)>,
    held: Tally<Partition>,
}

#[derive(Debug)]
pub(crate) struct ConsumerGroup {
    id: Arc<str>,
    pub(crate) stored: Stored,
    tallies: Tallies,
    survey: Survey,
    matcher: Matcher,
    timers: Deadlines<Timer>,
    /// The connection on which each member was last answered.
    answered_on: BTreeMap<MemberId, SocketAddr>,
}

/// The changes of a decision. They apply at once, and are undone unless they can be written.
#[derive(Default)]
struct Draft {
    records: Vec<Record>,
    undo: Vec<Change>,
}

impl ConsumerGroup {
    pub fn new(id: Arc<str>) -> Self {
        Self {
            id,
            stored: Stored::default(),
            tallies: Tallies::default(),
            survey: Survey::default(),
            matcher: Matcher::default(),
            timers: Deadlines::default(),
            answered_on: BTreeMap::new(),
        }
    }

    pub fn id(&self) -> &Arc<str> {
        &self.id
    }

    pub fn is_empty(&self) -> bool {
        self.stored.members.is_empty()
    }

    /// Whether every key has had its tombstone.
    pub fn is_erased(&self) -> bool {
        self.stored == Stored::default()
    }

    /// While a pattern has not been matched, any topic may be.
    pub fn is_subscribed_to(&self, topic: &str) -> bool {
        self.tallies.topics.count(topic) > 0 || self.tallies.patterns.len() > self.stored.matches.len()
    }

    fn epoch(&self) -> i32 {
        self.stored.epoch.as_ref().map_or(FIRST_EPOCH, |stored| stored.epoch)
    }

    fn target_epoch(&self) -> i32 {
        self.stored.target_epoch.as_ref().map_or(FIRST_EPOCH, |stored| stored.assignment_epoch)
    }

    fn holding(&self, id: &str) -> &Holding {
        static NOTHING: Holding = Holding::NOTHING;
        self.stored.holdings.get(id).unwrap_or(&NOTHING)
    }

    fn holder_of(&self, instance_id: &str) -> Option<&MemberId> {
        let first = self.tallies.instances.range((instance_id.to_owned(), MemberId::from(""))..).next();
        first.filter(|(instance, _)| instance == instance_id).map(|(_, id)| id)
    }

    /// Sets one key, and gives the change that would set it back.
    pub fn apply(&mut self, change: Change) -> Change {
        let Self { stored, tallies, .. } = self;
        match change {
            Change::Epoch(value) => Change::Epoch(std::mem::replace(&mut stored.epoch, value)),
            Change::LegacyTopics(value) => {
                Change::LegacyTopics(std::mem::replace(&mut stored.legacy_topics, value))
            }
            Change::TargetEpoch(value) => {
                Change::TargetEpoch(std::mem::replace(&mut stored.target_epoch, value))
            }
            Change::Target(id, value) => Change::Target(id.clone(), set(&mut stored.targets, id, value)),
            Change::Member(id, mut value) => {
                self.survey.forget_version();
                if let Some(profile) = &mut value {
                    tallies.count_in(profile);
                }
                if let Some(before) = stored.members.get(&id) {
                    tallies.count_out(&id, before);
                }
                let instance = value.as_ref().and_then(|profile| profile.instance_id.clone());
                tallies.instances.extend(instance.map(|instance| (instance, id.clone())));
                Change::Member(id.clone(), set(&mut stored.members, id, value))
            }
            Change::Holding(id, value) => {
                let before = stored.holdings.get(&id);
                for partition in before.into_iter().flat_map(Holding::partitions) {
                    tallies.held.remove(partition);
                }
                for partition in value.iter().flat_map(Holding::partitions) {
                    let was_revoking =
                        || before.is_some_and(|before| before.revoking.contains_key(partition));
                    if mutant!("regained-partition-has-no-owner") && was_revoking() {
                        continue;
                    }
                    let is_first = tallies.held.add(*partition);
                    assert!(
                        is_first || !mutant!("replay-refuses-double-grant"),
                        "{partition:?} is still held"
                    );
                }
                Change::Holding(id.clone(), set(&mut stored.holdings, id, value))
            }
            Change::Matches(pattern, value) => {
                self.survey.forget_version();
                for topic in value.iter().flat_map(|matches| &matches.topics) {
                    tallies.topics.add(topic.clone());
                }
                for topic in stored.matches.get(&pattern).into_iter().flat_map(|matches| &matches.topics) {
                    tallies.topics.remove(topic);
                }
                Change::Matches(pattern.clone(), set(&mut stored.matches, pattern, value))
            }
        }
    }

    fn change(&mut self, change: Change, draft: &mut Draft) {
        draft.records.push(Record::Consumer { group: self.id.clone(), change: change.clone() });
        draft.undo.push(self.apply(change));
    }

    /// Writes the draft as one batch, or undoes it.
    fn commit(&mut self, draft: Draft, turn: &mut Turn) -> Result<(), TooLarge> {
        if !draft.records.is_empty()
            && let Err(too_large) = turn.journal.write(&draft.records)
        {
            self.abandon(draft);
            return Err(too_large);
        }
        for undo in &draft.undo {
            // Once a member has revoked what it was told to, whatever comes next has a deadline of its own.
            if let Change::Holding(id, Some(before)) = undo
                && !before.revoking.keys().any(|partition| self.holding(id).revoking.contains_key(partition))
            {
                self.timers.cancel(&Timer::Revocation(id.clone()));
            }
            if let Change::Member(id, _) | Change::Holding(id, _) = undo {
                self.align_timers(id, turn.now);
            }
        }
        Ok(())
    }

    fn abandon(&mut self, draft: Draft) {
        for undo in draft.undo.into_iter().rev() {
            self.apply(undo);
        }
        self.matcher = Matcher::default();
    }

    /// In the order that Kafka's replay insists on.
    pub fn tombstones(&self) -> Vec<Record> {
        let Stored { members, targets, holdings, matches, legacy_topics, .. } = &self.stored;
        let changes = (holdings.keys().map(|id| Change::Holding(id.clone(), None)))
            .chain(targets.keys().map(|id| Change::Target(id.clone(), None)))
            .chain([Change::TargetEpoch(None)])
            .chain(members.keys().map(|id| Change::Member(id.clone(), None)))
            .chain(matches.keys().map(|pattern| Change::Matches(pattern.clone(), None)))
            .chain(legacy_topics.as_ref().map(|_| Change::LegacyTopics(None)))
            .chain([Change::Epoch(None)]);
        changes.map(|change| Record::Consumer { group: self.id.clone(), change }).collect()
    }
}

impl Tallies {
    fn count_in(&mut self, profile: &mut Profile) {
        if let Some(shared) = self.subscriptions.get(&profile.subscription) {
            profile.subscription = Arc::clone(shared);
        }
        if self.subscriptions.add(Arc::clone(&profile.subscription)) {
            for topic in &profile.subscription.topics {
                self.topics.add(topic.clone());
            }
            if let Some(pattern) = &profile.subscription.pattern {
                self.patterns.add(pattern.clone());
            }
        }
        if let Some(assignor) = &profile.assignor {
            self.assignors.add(assignor.clone());
        }
        self.classic_members += usize::from(profile.classic.is_some());
        for name in profile.classic_protocols() {
            self.classic_protocols.add(name.to_owned());
        }
    }

    fn count_out(&mut self, id: &MemberId, profile: &Profile) {
        if self.subscriptions.remove(&profile.subscription) {
            for topic in &profile.subscription.topics {
                self.topics.remove(topic);
            }
            if let Some(pattern) = &profile.subscription.pattern {
                self.patterns.remove(pattern);
            }
        }
        if let Some(assignor) = &profile.assignor {
            self.assignors.remove(assignor);
        }
        self.classic_members -= usize::from(profile.classic.is_some());
        for name in profile.classic_protocols() {
            self.classic_protocols.remove(name);
        }
        if let Some(instance) = &profile.instance_id {
            self.instances.remove(&(instance.clone(), id.clone()));
        }
    }
}

fn set<V>(map: &mut BTreeMap<Arc<str>, V>, key: Arc<str>, value: Option<V>) -> Option<V> {
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    }
}
