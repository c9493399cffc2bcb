//! The offsets in memory.
//!
//! Invariants:
//!
//! - An offset written in a transaction counts only after its commit marker, and then only if no
//!   later record has set the same partition.
//! - No map holds an empty entry, and `readers` lists exactly the groups with a slot in each topic.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use klamm_protocol::records::group::OffsetCommitValue;
use klamm_protocol::{LeaderEpoch, Offset, ProducerId, TopicId};

use crate::Record;

/// One commit for one partition.
#[derive(Debug)]
pub(super) struct Commit {
    pub offset: Offset,
    pub leader_epoch: LeaderEpoch,
    pub metadata: Box<str>,
    pub committed_at_ms: i64,
    /// Set when the client chose its own retention.
    pub expires_at_ms: Option<i64>,
    /// Old records and those with an expiry time do not say.
    pub topic_id: Option<TopicId>,
    /// Rises with the record's place in the log.
    sequence: u64,
}

/// What a group has for one partition.
#[derive(Debug, Default)]
pub(super) struct Slot {
    pub committed: Option<Commit>,
    /// Commits of transactions that are still open.
    undecided: Vec<(ProducerId, Commit)>,
}

impl Slot {
    pub fn is_undecided(&self) -> bool {
        !self.undecided.is_empty()
    }

    pub fn commits(&self) -> impl Iterator<Item = &Commit> {
        self.committed.iter().chain(self.undecided.iter().map(|(_, commit)| commit))
    }

    fn take_undecided(&mut self, producer: ProducerId) -> Option<Commit> {
        let index = self.undecided.iter().position(|(id, _)| *id == producer)?;
        let (_, commit) = self.undecided.swap_remove(index);
        self.undecided.shrink_to_fit();
        Some(commit)
    }
}

pub(super) type Partitions = BTreeMap<i32, Slot>;
/// Group, topic and partition.
type Key = (Arc<str>, Arc<str>, i32);

#[derive(Debug, Default)]
pub(crate) struct OffsetStore {
    by_group: BTreeMap<Arc<str>, BTreeMap<Arc<str>, Partitions>>,
    /// For each topic, the groups that have offsets in it.
    readers: BTreeMap<Arc<str>, BTreeSet<Arc<str>>>,
    /// What each open transaction has written.
    transactions: BTreeMap<ProducerId, BTreeSet<Key>>,
    sequence: u64,
}

impl OffsetStore {
    pub fn put(
        &mut self,
        group: &Arc<str>,
        topic: Arc<str>,
        partition: i32,
        value: OffsetCommitValue,
        transaction: Option<ProducerId>,
    ) {
        self.sequence += 1;
        let commit = Commit {
            offset: value.offset,
            leader_epoch: value.leader_epoch,
            metadata: value.metadata.into(),
            committed_at_ms: value.commit_timestamp,
            expires_at_ms: Some(value.expire_timestamp).filter(|ms| *ms != -1),
            topic_id: Some(value.topic_id).filter(|id| *id != TopicId::ZERO),
            sequence: self.sequence,
        };
        let partitions = self.by_group.entry(group.clone()).or_default().entry(topic.clone()).or_default();
        if partitions.is_empty() {
            self.readers.entry(topic.clone()).or_default().insert(group.clone());
        }
        let slot = partitions.entry(partition).or_default();
        match transaction {
            None => slot.committed = Some(commit),
            Some(producer) => {
                slot.take_undecided(producer);
                slot.undecided.push((producer, commit));
                self.transactions.entry(producer).or_default().insert((group.clone(), topic, partition));
            }
        }
    }

    /// Removes an offset, and whatever open transactions have written for the partition.
    pub fn remove(&mut self, group: &str, topic: &str, partition: i32) {
        let Some(topics) = self.by_group.get_mut(group) else { return };
        let Some(partitions) = topics.get_mut(topic) else { return };
        partitions.remove(&partition);
        if !partitions.is_empty() {
            return;
        }
        topics.remove(topic);
        if topics.is_empty() {
            self.by_group.remove(group);
        }
        let readers = self.readers.get_mut(topic).expect("a topic with offsets has readers");
        readers.remove(group);
        if readers.is_empty() {
            self.readers.remove(topic);
        }
    }

    pub fn end_transaction(&mut self, producer: ProducerId, committed: bool) {
        for (group, topic, partition) in self.transactions.remove(&producer).unwrap_or_default() {
            let partitions = self.by_group.get_mut(&group).and_then(|topics| topics.get_mut(&topic));
            let Some(slot) = partitions.and_then(|partitions| partitions.get_mut(&partition)) else {
                continue;
            };
            let Some(commit) = slot.take_undecided(producer) else { continue };
            if committed && slot.committed.as_ref().is_none_or(|other| other.sequence < commit.sequence) {
                slot.committed = Some(commit);
            }
            if slot.commits().next().is_none() {
                self.remove(&group, &topic, partition);
            }
        }
    }

    pub(super) fn all(&self) -> impl Iterator<Item = (&Arc<str>, &Arc<str>, &Partitions)> {
        self.by_group
            .iter()
            .flat_map(|(group, topics)| topics.iter().map(move |(topic, it)| (group, topic, it)))
    }

    pub fn has_any(&self, group: &str) -> bool {
        self.by_group.contains_key(group)
    }

    /// The topics in which any group has offsets.
    pub fn topics(&self) -> impl Iterator<Item = &Arc<str>> {
        self.readers.keys()
    }

    pub(super) fn readers_of(&self, topic: &str) -> impl Iterator<Item = &Arc<str>> {
        self.readers.get(topic).into_iter().flatten()
    }

    pub(super) fn of_group(&self, group: &str) -> impl Iterator<Item = (&Arc<str>, &Partitions)> {
        self.by_group.get(group).into_iter().flatten()
    }

    pub(super) fn of_topic(&self, group: &str, topic: &str) -> Option<&Partitions> {
        self.by_group.get(group)?.get(topic)
    }

    /// The tombstones that would remove all of a group's offsets.
    pub fn tombstones_of_group(&self, group: &str) -> Vec<Record> {
        let Some((group, topics)) = self.by_group.get_key_value(group) else { return Vec::new() };
        let mut tombstones = Vec::new();
        for (topic, partitions) in topics {
            tombstones.extend(partitions.keys().map(|partition| tombstone(group, topic, *partition)));
        }
        tombstones
    }
}

pub(super) fn tombstone(group: &Arc<str>, topic: &Arc<str>, partition: i32) -> Record {
    Record::Offset { group: group.clone(), topic: topic.clone(), partition, value: None }
}
