//! A group's records, in Kafka's format.

use std::sync::Arc;

use bytes::Bytes;
use klamm_protocol::codec::{DecodeError, Message};
use klamm_protocol::records::consumer_group::{key_type, *};

use super::matcher::Matches;
use super::member::{Grants, Holding, Partitions, Profile, Subscription, by_topic, of_topic};
use crate::Client;
use crate::record::{prefixed, take_prefix};

/// The only version of every value.
const VERSION: i16 = 0;

const STABLE: i8 = 0;
const UNREVOKED_PARTITIONS: i8 = 1;
const UNRELEASED_PARTITIONS: i8 = 2;

/// A new value for one key of a group of the consumer protocol. `None` is a tombstone.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Epoch(Option<ConsumerGroupMetadataValue>),
    /// Kept only so that it gets its tombstone.
    LegacyTopics(Option<ConsumerGroupPartitionMetadataValue>),
    Member(Arc<str>, Option<Profile>),
    TargetEpoch(Option<ConsumerGroupTargetAssignmentMetadataValue>),
    Target(Arc<str>, Option<Partitions>),
    Holding(Arc<str>, Option<Holding>),
    Matches(Arc<str>, Option<Matches>),
}

impl Change {
    pub(crate) fn is_tombstone(&self) -> bool {
        matches!(
            self,
            Self::Epoch(None)
                | Self::LegacyTopics(None)
                | Self::Member(_, None)
                | Self::TargetEpoch(None)
                | Self::Target(_, None)
                | Self::Holding(_, None)
                | Self::Matches(_, None)
        )
    }

    pub(crate) fn key(&self, group: &str) -> Bytes {
        let of_group = |kind| prefixed(kind, &ConsumerGroupMetadataKey { group_id: group.into() }, 0);
        let of_member = |kind, id: &str| {
            prefixed(
                kind,
                &ConsumerGroupMemberMetadataKey { group_id: group.into(), member_id: id.into() },
                0,
            )
        };
        match self {
            Self::Epoch(_) => of_group(key_type::METADATA),
            Self::LegacyTopics(_) => of_group(key_type::PARTITION_METADATA),
            Self::TargetEpoch(_) => of_group(key_type::TARGET_ASSIGNMENT_METADATA),
            Self::Member(id, _) => of_member(key_type::MEMBER_METADATA, id),
            Self::Target(id, _) => of_member(key_type::TARGET_ASSIGNMENT_MEMBER, id),
            Self::Holding(id, _) => of_member(key_type::CURRENT_MEMBER_ASSIGNMENT, id),
            Self::Matches(pattern, _) => {
                let (group_id, regular_expression) = (group.into(), pattern.to_string());
                let key = ConsumerGroupRegularExpressionKey { group_id, regular_expression };
                prefixed(key_type::REGULAR_EXPRESSION, &key, 0)
            }
        }
    }

    pub(crate) fn value(&self) -> Option<Bytes> {
        match self {
            Self::Epoch(value) => value.as_ref().map(encode),
            Self::LegacyTopics(value) => value.as_ref().map(encode),
            Self::TargetEpoch(value) => value.as_ref().map(encode),
            Self::Member(_, value) => value.as_ref().map(|profile| encode(&write_profile(profile))),
            Self::Target(_, value) => value.as_ref().map(|target| encode(&write_target(target))),
            Self::Holding(_, value) => value.as_ref().map(|holding| encode(&write_holding(holding))),
            Self::Matches(_, value) => value.as_ref().map(|matches| encode(&write_matches(matches))),
        }
    }

    /// The group and its change. `None` for a type or a version that only another coordinator knows.
    pub(crate) fn decode(
        kind: i16,
        key: Bytes,
        mut value: Option<Bytes>,
    ) -> Result<Option<(Arc<str>, Self)>, DecodeError> {
        use key_type::*;
        if !matches!(kind, METADATA..=CURRENT_MEMBER_ASSIGNMENT | REGULAR_EXPRESSION)
            || value.as_mut().map(take_prefix).transpose()?.is_some_and(|version| version != VERSION)
        {
            return Ok(None);
        }
        let member =
            || ConsumerGroupMemberMetadataKey::from_bytes(key.clone(), 0).map(|key| key.member_id.into());
        let change = match kind {
            METADATA => Self::Epoch(decode(value)?),
            PARTITION_METADATA => Self::LegacyTopics(decode(value)?),
            TARGET_ASSIGNMENT_METADATA => Self::TargetEpoch(decode(value)?),
            MEMBER_METADATA => Self::Member(member()?, decode(value)?.map(read_profile)),
            TARGET_ASSIGNMENT_MEMBER => Self::Target(member()?, decode(value)?.map(read_target)),
            CURRENT_MEMBER_ASSIGNMENT => Self::Holding(member()?, decode(value)?.map(read_holding)),
            _ => {
                let pattern =
                    ConsumerGroupRegularExpressionKey::from_bytes(key.clone(), 0)?.regular_expression;
                Self::Matches(pattern.into(), decode(value)?.map(read_matches))
            }
        };
        // Every key starts with the group.
        Ok(Some((ConsumerGroupMetadataKey::from_bytes(key, 0)?.group_id.into(), change)))
    }
}

fn encode(value: &impl Message) -> Bytes {
    prefixed(VERSION, value, VERSION)
}

fn decode<M: Message>(body: Option<Bytes>) -> Result<Option<M>, DecodeError> {
    body.map(|body| M::from_bytes(body, VERSION)).transpose()
}

fn write_profile(profile: &Profile) -> ConsumerGroupMemberMetadataValue {
    ConsumerGroupMemberMetadataValue {
        instance_id: profile.instance_id.clone(),
        rack_id: profile.rack_id.clone(),
        client_id: profile.client.id.clone(),
        client_host: profile.client.host.clone(),
        subscribed_topic_names: profile.subscription.topic_names(),
        subscribed_topic_regex: Some(profile.subscription.pattern_text()),
        rebalance_timeout_ms: profile.rebalance_timeout_ms,
        server_assignor: profile.assignor.clone(),
        classic_member_metadata: IfClassic(profile.classic.clone()),
    }
}

fn read_profile(value: ConsumerGroupMemberMetadataValue) -> Profile {
    let mut classic = value.classic_member_metadata.0;
    for protocol in classic.iter_mut().flat_map(|terms| &mut terms.supported_protocols) {
        // Or it would keep the loader's whole buffer alive.
        protocol.metadata = Bytes::copy_from_slice(&protocol.metadata);
    }
    let pattern = value.subscribed_topic_regex.as_deref();
    Profile {
        instance_id: value.instance_id,
        rack_id: value.rack_id,
        client: Client { id: value.client_id, host: value.client_host },
        subscription: Arc::new(Subscription::new(&value.subscribed_topic_names, pattern)),
        rebalance_timeout_ms: value.rebalance_timeout_ms,
        assignor: value.server_assignor,
        classic: classic.filter(|terms| !terms.supported_protocols.is_empty()),
    }
}

fn write_target(target: &Partitions) -> ConsumerGroupTargetAssignmentMemberValue {
    let topics =
        by_topic(target).into_iter().map(|(topic_id, partitions)| TargetPartitions { topic_id, partitions });
    ConsumerGroupTargetAssignmentMemberValue { topic_partitions: topics.collect() }
}

fn read_target(value: ConsumerGroupTargetAssignmentMemberValue) -> Partitions {
    value.topic_partitions.iter().flat_map(|topic| of_topic(topic.topic_id, &topic.partitions)).collect()
}

fn write_holding(holding: &Holding) -> ConsumerGroupCurrentMemberAssignmentValue {
    let write = |grants: &Grants| {
        let mut epochs = grants.values().copied();
        let held = by_topic(grants.keys()).into_iter().map(|(topic_id, partitions)| HeldPartitions {
            topic_id,
            assignment_epochs: Some(epochs.by_ref().take(partitions.len()).collect()),
            partitions,
        });
        held.collect()
    };
    ConsumerGroupCurrentMemberAssignmentValue {
        member_epoch: holding.epoch,
        previous_member_epoch: holding.previous_epoch,
        state: match holding {
            _ if !holding.revoking.is_empty() => UNREVOKED_PARTITIONS,
            _ if holding.is_waiting => UNRELEASED_PARTITIONS,
            _ => STABLE,
        },
        assigned_partitions: write(&holding.assigned),
        partitions_pending_revocation: write(&holding.revoking),
    }
}

fn read_holding(value: ConsumerGroupCurrentMemberAssignmentValue) -> Holding {
    let read = |topics: &[HeldPartitions]| {
        let mut grants = Grants::new();
        for topic in topics {
            // Kafka before 4.3 did not store them.
            let epochs = topic.assignment_epochs.as_ref().filter(|all| all.len() == topic.partitions.len());
            let epochs =
                epochs.into_iter().flatten().copied().chain(std::iter::repeat(value.member_epoch.max(0)));
            grants.extend(of_topic(topic.topic_id, &topic.partitions).zip(epochs));
        }
        grants
    };
    let revoking = read(&value.partitions_pending_revocation);
    Holding {
        epoch: value.member_epoch,
        previous_epoch: value.previous_member_epoch,
        assigned: read(&value.assigned_partitions),
        // A state of some later Kafka too: it makes the next heartbeat work everything out again.
        is_waiting: value.state != STABLE && revoking.is_empty(),
        revoking,
    }
}

fn write_matches(matches: &Matches) -> ConsumerGroupRegularExpressionValue {
    let topics = matches.topics.iter().map(|name| name.to_string()).collect();
    ConsumerGroupRegularExpressionValue { topics, version: matches.version, timestamp: matches.found_at_ms }
}

fn read_matches(value: ConsumerGroupRegularExpressionValue) -> Matches {
    let topics = value.topics.into_iter().map(Into::into).collect();
    Matches { topics, version: value.version, found_at_ms: value.timestamp }
}
