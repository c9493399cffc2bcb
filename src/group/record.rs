//! The records of `__consumer_offsets`, in Kafka's format.
//!
//! A key is a 16-bit type and a body. A value is a 16-bit version and a body, or is absent in a
//! tombstone.

use std::sync::Arc;

use bytes::{Buf, Bytes};
use klamm_protocol::codec::{DecodeError, Message, Writer};
use klamm_protocol::records::group::{
    GroupMetadataKey, GroupMetadataValue, OffsetCommitKey, OffsetCommitValue,
};

use crate::Change;

const LEGACY_OFFSET_KEY: i16 = 0;
const OFFSET_KEY: i16 = 1;
const GROUP_KEY: i16 = 2;

/// The only version that holds an expiry time. It has no room for a leader epoch or a topic id.
const EXPIRING_OFFSET_VERSION: i16 = 1;
const OFFSET_VERSION: i16 = 4;
const GROUP_VERSION: i16 = 3;
/// Of both kinds of value.
const NEWEST_VERSION: i16 = 4;

/// One record. A `value` of `None` is a tombstone.
#[derive(Clone, Debug, PartialEq)]
pub enum Record {
    Offset { group: Arc<str>, topic: Arc<str>, partition: i32, value: Option<OffsetCommitValue> },
    Group { group: Arc<str>, value: Option<GroupMetadataValue> },
    Consumer { group: Arc<str>, change: Change },
}

impl Record {
    pub fn key(&self) -> Bytes {
        match self {
            Self::Offset { group, topic, partition, .. } => {
                let (group, topic) = (group.to_string(), topic.to_string());
                prefixed(OFFSET_KEY, &OffsetCommitKey { group, topic, partition: *partition }, 0)
            }
            Self::Group { group, .. } => {
                prefixed(GROUP_KEY, &GroupMetadataKey { group: group.to_string() }, 0)
            }
            Self::Consumer { group, change } => change.key(group),
        }
    }

    pub fn value(&self) -> Option<Bytes> {
        match self {
            Self::Offset { value, .. } => value.as_ref().map(|value| {
                let version =
                    if value.expire_timestamp == -1 { OFFSET_VERSION } else { EXPIRING_OFFSET_VERSION };
                prefixed(version, value, version)
            }),
            Self::Group { value, .. } => {
                value.as_ref().map(|value| prefixed(GROUP_VERSION, value, GROUP_VERSION))
            }
            Self::Consumer { change, .. } => change.value(),
        }
    }

    /// Gives `None` for a type or a version that only another coordinator knows.
    pub fn decode(mut key: Bytes, value: Option<Bytes>) -> Result<Option<Self>, DecodeError> {
        let kind = take_prefix(&mut key)?;
        if !matches!(kind, LEGACY_OFFSET_KEY | OFFSET_KEY | GROUP_KEY) {
            return Ok(
                Change::decode(kind, key, value)?.map(|(group, change)| Self::Consumer { group, change })
            );
        }
        let value =
            value.map(|mut body| take_prefix(&mut body).map(|version| (body, version))).transpose()?;
        if value.as_ref().is_some_and(|(_, version)| !(0..=NEWEST_VERSION).contains(version)) {
            return Ok(None);
        }
        Ok(Some(if kind == GROUP_KEY {
            let group = GroupMetadataKey::from_bytes(key, 0)?.group.into();
            Self::Group { group, value: decode_value(value)? }
        } else {
            let OffsetCommitKey { group, topic, partition, .. } = OffsetCommitKey::from_bytes(key, 0)?;
            Self::Offset { group: group.into(), topic: topic.into(), partition, value: decode_value(value)? }
        }))
    }
}

pub(crate) fn prefixed(prefix: i16, message: &impl Message, version: i16) -> Bytes {
    let mut writer = Writer::new();
    writer.raw(&prefix.to_be_bytes());
    message.encode(&mut writer, version);
    writer.into_bytes()
}

pub(crate) fn take_prefix(bytes: &mut Bytes) -> Result<i16, DecodeError> {
    bytes
        .try_get_i16()
        .map_err(|short| DecodeError::Truncated { needed: short.requested, left: short.available })
}

fn decode_value<M: Message>(value: Option<(Bytes, i16)>) -> Result<Option<M>, DecodeError> {
    value.map(|(body, version)| M::from_bytes(body, version)).transpose()
}
