//! The records that brokers write for themselves, decoded. Passwords and credentials are hidden.

use std::path::Path;

use bytes::{Buf, Bytes};
use clap::ValueEnum;
use klamm_config::{ResourceKind, SecretsConfig, absolute};
use klamm_metadata::{METADATA_TOPIC, OFFSETS_TOPIC, TRANSACTIONS_TOPIC};
use klamm_protocol::batch::{BatchHeader, ControlType, EndMarker, Record};
use klamm_protocol::codec::{Message, Reader, Schema, Tree};
use klamm_protocol::records::consumer_group::*;
use klamm_protocol::records::control::*;
use klamm_protocol::records::group::*;
use klamm_protocol::records::metadata::{ConfigRecord, MetadataRecord};
use klamm_protocol::records::transaction::{TransactionLogKey, TransactionLogValue};
use serde_json::{Value, json};

use crate::records::bytes_to_json;

const HIDDEN: &str = "(hidden)";

type Fields = Vec<(&'static str, Value)>;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Contents {
    /// Those of clients
    Plain,
    Metadata,
    /// Those of __consumer_offsets
    Groups,
    Transactions,
}

impl Contents {
    pub fn of(file: &Path) -> Self {
        let path = absolute(file);
        let folder = path.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
        let is_of = |topic: &str| folder.strip_prefix(topic).is_some_and(|rest| rest.starts_with('-'));
        let known = [
            (METADATA_TOPIC, Self::Metadata),
            (OFFSETS_TOPIC, Self::Groups),
            (TRANSACTIONS_TOPIC, Self::Transactions),
        ];
        known.into_iter().find(|(topic, _)| is_of(topic)).map_or(Self::Plain, |(_, contents)| contents)
    }
}

pub fn may_be_secret(record: &ConfigRecord) -> bool {
    record.resource_type == ResourceKind::Broker as i8 && SecretsConfig::may_be_secret(&record.name)
}

/// `None` for a record that is to be shown as it is.
pub(super) fn explain(contents: Contents, batch: &BatchHeader, record: &Record) -> Option<Fields> {
    match contents {
        _ if batch.is_control() => control(record),
        Contents::Plain => None,
        // One that cannot be decoded might still hold a secret.
        Contents::Metadata => Some(metadata(record).unwrap_or_else(|| vec![("type", "unknown".into())])),
        Contents::Groups | Contents::Transactions => coordinator(contents, record),
    }
}

fn control(record: &Record) -> Option<Fields> {
    let schema = match ControlType::of(record).ok()?? {
        ControlType::Abort | ControlType::Commit => {
            let EndMarker { committed, coordinator_epoch } = EndMarker::of(record).ok()??;
            let kind = if committed { "Commit" } else { "Abort" };
            return Some(vec![
                ("type", kind.into()),
                ("value", json!({"coordinator_epoch": coordinator_epoch})),
            ]);
        }
        ControlType::LeaderChange => LeaderChangeMessage::SCHEMA,
        ControlType::SnapshotHeader => SnapshotHeaderRecord::SCHEMA,
        ControlType::SnapshotFooter => SnapshotFooterRecord::SCHEMA,
        ControlType::KRaftVersion => KRaftVersionRecord::SCHEMA,
        ControlType::KRaftVoters => VotersRecord::SCHEMA,
    };
    let value = record.value.clone()?;
    let version = value.clone().try_get_i16().ok()?;
    Some(vec![("type", schema.name.into()), ("value", decode(schema, &mut Reader::new(value), version)?)])
}

fn metadata(record: &Record) -> Option<Fields> {
    let (known, version) = MetadataRecord::decode(record.value.clone()?).ok()?;
    let mut reader = Reader::new(record.value.clone()?);
    // The frame's version, the type and its version.
    (0..3).try_for_each(|_| reader.unsigned_varint().map(drop)).ok()?;
    let mut value = decode(known.schema(), &mut reader, version)?;
    let secrets: &[&str] = match &known {
        MetadataRecord::Config(setting) if setting.value.is_some() && may_be_secret(setting) => &["value"],
        MetadataRecord::UserScramCredential(_) => &["salt", "stored_key", "server_key"],
        _ => &[],
    };
    secrets.iter().for_each(|&name| value[name] = HIDDEN.into());
    Some(vec![("type", known.name().into()), ("value", value)])
}

fn coordinator(contents: Contents, record: &Record) -> Option<Fields> {
    let mut key = record.key.clone()?;
    let (group, member) = (ConsumerGroupMetadataKey::SCHEMA, ConsumerGroupMemberMetadataKey::SCHEMA);
    let (key_schema, schema) = match (contents, key.try_get_i16().ok()?) {
        (Contents::Transactions, 0) => (TransactionLogKey::SCHEMA, TransactionLogValue::SCHEMA),
        (Contents::Groups, 0 | 1) => (OffsetCommitKey::SCHEMA, OffsetCommitValue::SCHEMA),
        (Contents::Groups, 2) => (GroupMetadataKey::SCHEMA, GroupMetadataValue::SCHEMA),
        (Contents::Groups, 3) => (group, ConsumerGroupMetadataValue::SCHEMA),
        (Contents::Groups, 4) => (group, ConsumerGroupPartitionMetadataValue::SCHEMA),
        (Contents::Groups, 5) => (member, ConsumerGroupMemberMetadataValue::SCHEMA),
        (Contents::Groups, 6) => (group, ConsumerGroupTargetAssignmentMetadataValue::SCHEMA),
        (Contents::Groups, 7) => (member, ConsumerGroupTargetAssignmentMemberValue::SCHEMA),
        (Contents::Groups, 8) => (member, ConsumerGroupCurrentMemberAssignmentValue::SCHEMA),
        (Contents::Groups, 16) => {
            (ConsumerGroupRegularExpressionKey::SCHEMA, ConsumerGroupRegularExpressionValue::SCHEMA)
        }
        _ => return None,
    };
    let versioned = |mut body: Bytes| {
        let version = body.try_get_i16().ok()?;
        decode(schema, &mut Reader::new(body), version)
    };
    let value = record.value.clone().map_or(Some(Value::Null), versioned)?;
    let kind = schema.name.trim_end_matches("Value");
    Some(vec![
        ("type", kind.into()),
        ("key", decode(key_schema, &mut Reader::new(key), 0)?),
        ("value", value),
    ])
}

fn decode(schema: &Schema, reader: &mut Reader, version: i16) -> Option<Value> {
    schema.read(reader, version).ok().map(to_json)
}

fn to_json(tree: Tree) -> Value {
    match tree {
        Tree::Null => Value::Null,
        Tree::Bool(value) => value.into(),
        Tree::Whole(number) => number.into(),
        Tree::Float(number) => number.into(),
        Tree::Text(text) => text.into(),
        Tree::Bytes(bytes) => bytes_to_json(Some(&bytes)),
        Tree::List(items) => items.into_iter().map(to_json).collect(),
        Tree::Struct(fields) => fields.into_iter().map(|(name, value)| (name, to_json(value))).collect(),
    }
}
