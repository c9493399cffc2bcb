//! A group as its records leave it. This replay shares only the records' layouts with the coordinator's.

use std::collections::{BTreeMap, BTreeSet};

use bytes::{Buf, Bytes};
use klamm_protocol::TopicId;
use klamm_protocol::codec::{DecodeError, Message};
use klamm_protocol::records::consumer_group::{key_type, *};
use klamm_protocol::records::group::{GroupMetadataValue, OffsetCommitKey, OffsetCommitValue};

use super::rehearsal::Stored;

const OFFSET_KEY: i16 = 1;
const CLASSIC_KEY: i16 = 2;

pub type Partition = (TopicId, i32);
pub type Partitions = BTreeSet<Partition>;

#[derive(Clone, Debug, Default)]
pub struct State {
    /// The last that a classic group has settled.
    pub generation: Option<i32>,
    pub epoch: Option<i32>,
    pub target_epoch: Option<i32>,
    pub members: BTreeMap<String, ConsumerGroupMemberMetadataValue>,
    pub targets: BTreeMap<String, Partitions>,
    pub holdings: BTreeMap<String, Holding>,
    pub matches: BTreeMap<String, Vec<String>>,
    pub offsets: BTreeMap<(String, i32), OffsetCommitValue>,
}

#[derive(Clone, Debug, Default)]
pub struct Holding {
    pub epoch: i32,
    pub previous_epoch: i32,
    pub assigned: Partitions,
    /// What is assigned or being revoked, each with the member's epoch when it came to hold it.
    pub held: BTreeMap<Partition, i32>,
}

pub struct Record {
    pub group: String,
    kind: i16,
    /// Without its kind.
    key: Bytes,
    value: Option<Bytes>,
}

/// What a record does to an offset.
pub enum OffsetChange {
    Set { key: (String, i32), value: OffsetCommitValue },
    Removed { key: (String, i32), last: OffsetCommitValue },
}

impl Record {
    pub fn read(mut key: Bytes, value: Option<Bytes>) -> Result<Self, DecodeError> {
        let kind = prefix(&mut key);
        // Every key starts with the group.
        Ok(Self { group: ConsumerGroupMetadataKey::from_bytes(key.clone(), 0)?.group_id, kind, key, value })
    }

    pub fn removes_classic_group(&self) -> bool {
        self.kind == CLASSIC_KEY && self.value.is_none()
    }

    pub fn stored(&self) -> Stored {
        ([&self.kind.to_be_bytes()[..], &self.key].concat().into(), self.value.clone())
    }

    fn value<M: Message>(&self) -> Result<Option<M>, DecodeError> {
        let read = |mut body| {
            let version = prefix(&mut body);
            M::from_bytes(body, version)
        };
        self.value.clone().map(read).transpose()
    }

    /// A member's id, or a pattern.
    fn subject(&self) -> Result<String, DecodeError> {
        Ok(ConsumerGroupMemberMetadataKey::from_bytes(self.key.clone(), 0)?.member_id)
    }
}

impl State {
    pub fn apply(&mut self, record: &Record) -> Result<Option<OffsetChange>, DecodeError> {
        match record.kind {
            OFFSET_KEY => {
                let OffsetCommitKey { topic, partition, .. } = Message::from_bytes(record.key.clone(), 0)?;
                let (key, value) = ((topic, partition), record.value::<OffsetCommitValue>()?);
                let last = set(&mut self.offsets, key.clone(), value.clone());
                return Ok(match value {
                    Some(value) => Some(OffsetChange::Set { key, value }),
                    None => last.map(|last| OffsetChange::Removed { key, last }),
                });
            }
            CLASSIC_KEY => self.generation = record.value::<GroupMetadataValue>()?.map(|it| it.generation),
            key_type::METADATA => {
                self.epoch = record.value::<ConsumerGroupMetadataValue>()?.map(|it| it.epoch)
            }
            key_type::TARGET_ASSIGNMENT_METADATA => {
                let value = record.value::<ConsumerGroupTargetAssignmentMetadataValue>()?;
                self.target_epoch = value.map(|it| it.assignment_epoch);
            }
            key_type::MEMBER_METADATA => drop(set(&mut self.members, record.subject()?, record.value()?)),
            key_type::TARGET_ASSIGNMENT_MEMBER => {
                let value = record.value::<ConsumerGroupTargetAssignmentMemberValue>()?;
                let target = value
                    .map(|it| partitions(it.topic_partitions.iter().map(|it| (it.topic_id, &it.partitions))));
                set(&mut self.targets, record.subject()?, target);
            }
            key_type::CURRENT_MEMBER_ASSIGNMENT => {
                let id = record.subject()?;
                let holding = record.value()?.map(|value| Holding::after(self.holdings.get(&id), &value));
                set(&mut self.holdings, id, holding);
            }
            key_type::REGULAR_EXPRESSION => {
                let value = record.value::<ConsumerGroupRegularExpressionValue>()?;
                set(&mut self.matches, record.subject()?, value.map(|it| it.topics));
            }
            _ => {}
        }
        Ok(None)
    }

    /// Whether a member of the consumer protocol's kind of group is.
    pub fn is_subscribed_to(&self, topic: &String) -> bool {
        self.members.values().any(|member| {
            let matched =
                member.subscribed_topic_regex.as_ref().and_then(|pattern| self.matches.get(pattern));
            member.subscribed_topic_names.contains(topic) || matched.is_some_and(|all| all.contains(topic))
        })
    }
}

impl Holding {
    fn after(before: Option<&Self>, value: &ConsumerGroupCurrentMemberAssignmentValue) -> Self {
        let [assigned, revoking] = [&value.assigned_partitions, &value.partitions_pending_revocation]
            .map(|topics| partitions(topics.iter().map(|it| (it.topic_id, &it.partitions))));
        // A static member that steps away hands its partitions on as if they had always been held.
        let since = |partition| {
            let known = before.and_then(|before| before.held.get(partition)).copied();
            known.unwrap_or(value.member_epoch).min(value.member_epoch)
        };
        let held = assigned.union(&revoking).map(|partition| (*partition, since(partition))).collect();
        Self { epoch: value.member_epoch, previous_epoch: value.previous_member_epoch, assigned, held }
    }
}

pub fn partitions<'a>(topics: impl IntoIterator<Item = (TopicId, &'a Vec<i32>)>) -> Partitions {
    topics.into_iter().flat_map(|(topic, indexes)| indexes.iter().map(move |&index| (topic, index))).collect()
}

fn prefix(bytes: &mut Bytes) -> i16 {
    bytes.try_get_i16().unwrap_or(-1)
}

fn set<K: Ord, V>(map: &mut BTreeMap<K, V>, key: K, value: Option<V>) -> Option<V> {
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    }
}
