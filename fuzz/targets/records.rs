//! Logs of well-formed records in any order: metadata, groups and transactions. Their values come from so few that the
//! records often speak of the same things.

#![no_main]
#![allow(clippy::disallowed_types, reason = "the macro of libfuzzer-sys opens a file")]

use std::time::Duration;

use arbitrary::{Result, Unstructured};
use bytes::Bytes;
use klamm_group::{Record, Timing};
use klamm_metadata::{Delta, Replay};
use klamm_protocol::codec::{Message, Schema, Tree, Type, Writer};
use klamm_protocol::records::consumer_group::*;
use klamm_protocol::records::group::*;
use klamm_protocol::records::transaction::{TransactionLogKey, TransactionLogValue, TransactionRecord};
use klamm_protocol::{Offset, ProducerId, TopicId, Uuid, records};
use klamm_runtime::time::{Instant, Now};

const NUMBERS: [i64; 10] = [0, 1, 2, 3, 4, -1, 30, i32::MAX as i64, i64::MAX, i64::MIN];
const TEXTS: [&str; 6] = ["a", "b", "", "1", "min.insync.replicas", "metadata.version"];
const TOPIC: TopicId = TopicId(Uuid(1000));
const METADATA_TYPES: usize = 26;

/// The type in a record's key, and the schemas of that key and its value.
const GROUP_RECORDS: [(i16, &Schema, &Schema); 9] = [
    (1, OffsetCommitKey::SCHEMA, OffsetCommitValue::SCHEMA),
    (2, GroupMetadataKey::SCHEMA, GroupMetadataValue::SCHEMA),
    (3, ConsumerGroupMetadataKey::SCHEMA, ConsumerGroupMetadataValue::SCHEMA),
    (4, ConsumerGroupMetadataKey::SCHEMA, ConsumerGroupPartitionMetadataValue::SCHEMA),
    (5, ConsumerGroupMemberMetadataKey::SCHEMA, ConsumerGroupMemberMetadataValue::SCHEMA),
    (6, ConsumerGroupMetadataKey::SCHEMA, ConsumerGroupTargetAssignmentMetadataValue::SCHEMA),
    (7, ConsumerGroupMemberMetadataKey::SCHEMA, ConsumerGroupTargetAssignmentMemberValue::SCHEMA),
    (8, ConsumerGroupMemberMetadataKey::SCHEMA, ConsumerGroupCurrentMemberAssignmentValue::SCHEMA),
    (16, ConsumerGroupRegularExpressionKey::SCHEMA, ConsumerGroupRegularExpressionValue::SCHEMA),
];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let input = &mut Unstructured::new(input);
    let _spent = input.choose(&[metadata, groups, transactions]).and_then(|replay| replay(input));
});

fn tree(ty: Type, version: i16, input: &mut Unstructured) -> Result<Tree> {
    Ok(match ty {
        Type::Bool => Tree::Bool(input.arbitrary()?),
        Type::Float64 => Tree::Float(*input.choose(&NUMBERS)? as f64),
        Type::Uuid => Tree::Text(Uuid(*input.choose(&[TOPIC.0.0, 1001, 0, 1])?).to_string()),
        Type::String => Tree::Text((*input.choose(&TEXTS)?).to_owned()),
        Type::Bytes | Type::Records => Tree::Bytes(vec![0; *input.choose(&[0, 3, 10])?].into()),
        Type::Array(ty) => {
            Tree::List((0..input.choose_index(4)?).map(|_| tree(*ty, version, input)).collect::<Result<_>>()?)
        }
        Type::Struct(fields) => {
            let mut values = Vec::new();
            for field in fields.iter().filter(|field| field.versions.contains(version)) {
                if field.nullable.contains(version) && input.arbitrary()? {
                    values.push((field.name, Tree::Null));
                } else if field.tag.is_none() || input.arbitrary()? {
                    values.push((field.name, tree(field.ty, version, input)?));
                }
            }
            Tree::Struct(values)
        }
        _ => Tree::Whole(*input.choose(&NUMBERS)?),
    })
}

fn body(schema: &Schema, input: &mut Unstructured) -> Result<(i16, Bytes)> {
    let (version, ty) =
        (input.int_in_range(schema.versions.min..=schema.versions.max)?, Type::Struct(schema.fields));
    let mut writer = Writer::new();
    klamm_requests::put(ty, &tree(ty, version, input)?, &mut writer, schema.format(version));
    Ok((version, writer.into_bytes()))
}

/// A coordinator's key, and its value or a tombstone.
fn pair(
    (kind, key, value): (i16, &Schema, &Schema),
    input: &mut Unstructured,
) -> Result<(Bytes, Option<Bytes>)> {
    let prefixed = |(prefix, body): (i16, Bytes)| Bytes::from([&prefix.to_be_bytes()[..], &body].concat());
    let key = prefixed((kind, body(key, input)?.1));
    Ok((key, if input.choose_index(4)? == 3 { None } else { Some(prefixed(body(value, input)?)) }))
}

/// Whatever a log leads to, its snapshot leads to the same.
fn metadata(input: &mut Unstructured) -> Result<()> {
    let types = (0..=u8::MAX).filter(|id| ![6, 13, 16].contains(id));
    let (kinds, mut log) =
        (Vec::from_iter(types.zip(records::codecs()).take(METADATA_TYPES)), Replay::default());
    while !input.is_empty() {
        let (id, codec) = input.choose(&kinds)?;
        let (version, body) = body(codec.schema, input)?;
        // A node stops at a record that contradicts its log.
        let mut next = log.clone();
        if next.apply_bytes(Offset(0), [&[1, *id, version as u8], &body[..]].concat().into()).is_ok() {
            let _changes = Delta::between(log.image(), next.image());
            log = next;
        }
    }
    let mut snapshot = Replay::default();
    log.image()
        .records()
        .for_each(|record| snapshot.apply(Offset(0), &record).expect("a snapshot is consistent"));
    assert!(snapshot.image().records().eq(log.image().records()), "a snapshot of a snapshot differs");
    Ok(())
}

fn after(days: u64) -> Now {
    let span = Duration::from_secs(days * 24 * 3600);
    Now { instant: Instant::ORIGIN + span, wall_ms: span.as_millis() as i64 }
}

/// Takes any record, and has one topic.
struct Host;

fn groups(input: &mut Unstructured) -> Result<()> {
    let mut rules = klamm_group::Coordinator::new(klamm_group::Settings::default());
    while !input.is_empty() {
        let (key, value) = pair(*input.choose(&GROUP_RECORDS)?, input)?;
        if let Ok(Some(record)) = Record::decode(key, value) {
            let is_offset = matches!(record, Record::Offset { .. });
            rules.replay(record, (is_offset && input.arbitrary()?).then_some(ProducerId(1)));
        }
        if let choice @ 6.. = input.choose_index(8)? {
            rules.replay_marker(ProducerId(1), choice == 6);
        }
    }
    let minute = Duration::from_mins(1);
    let timing = &|_: &str| Timing {
        session_timeout: minute,
        heartbeat_interval: minute,
        assignment_interval: minute,
    };
    for days in [0, 1, 30, 60] {
        let (journal, replies) = (&mut Host, &mut Vec::new());
        let turn = &mut klamm_group::Turn { now: after(days), topics: &Host, timing, journal, replies };
        if days == 0 {
            rules.finish_loading(turn)
        } else {
            rules.tick(turn)
        }
        for id in TEXTS {
            let _described = (rules.describe(id, 6), rules.describe_consumer_group(id, &Host));
        }
    }
    Ok(())
}

fn transactions(input: &mut Unstructured) -> Result<()> {
    let day = Duration::from_hours(24);
    let settings =
        klamm_txn::Settings { max_timeout: day, max_ids: 9, id_expiration: day, expiry_check_interval: day };
    let (mut rules, level) = (klamm_txn::Coordinator::new(settings), input.int_in_range(0..=2)?);
    while !input.is_empty() {
        let (key, value) = pair((0, TransactionLogKey::SCHEMA, TransactionLogValue::SCHEMA), input)?;
        if let Ok(Some(record)) = TransactionRecord::decode(key, value) {
            let _unknown = rules.replay(record);
        }
    }
    for days in [0, 30, 60] {
        let (journal, markers) = (&mut Host, &mut Vec::new());
        let turn =
            &mut klamm_txn::Turn { now: after(days), level, fresh_id: Some(ProducerId(9)), journal, markers };
        if days == 0 {
            rules.finish_loading(turn)
        } else {
            rules.tick(turn)
        }
        let _answers = (rules.describe("a"), rules.init_producer("b", 1000, None, turn));
    }
    Ok(())
}

impl klamm_txn::Journal for Host {
    fn write(
        &mut self,
        record: TransactionRecord,
        version: i16,
        _: usize,
    ) -> Result<(), klamm_txn::TooLarge> {
        let (key, value) = record.encode(version);
        TransactionRecord::decode(key, value).expect("our own record decodes");
        Ok(())
    }
}

impl klamm_group::Journal for Host {
    fn write(&mut self, records: &[Record]) -> Result<(), klamm_group::TooLarge> {
        for record in records {
            Record::decode(record.key(), record.value()).expect("our own record decodes");
        }
        Ok(())
    }

    fn write_in_transaction(
        &mut self,
        _: klamm_group::Producer,
        records: &[Record],
    ) -> Result<(), klamm_group::TooLarge> {
        self.write(records)
    }
}

impl klamm_group::Topics for Host {
    fn id_of(&self, name: &str) -> Option<TopicId> {
        (name == "a").then_some(TOPIC)
    }

    fn name_of(&self, id: TopicId) -> Option<&str> {
        (id == TOPIC).then_some("a")
    }

    fn partition_count(&self, id: TopicId) -> i32 {
        if id == TOPIC { 3 } else { 0 }
    }

    fn racks(&self, _: TopicId, _: i32) -> Vec<&str> {
        Vec::new()
    }

    fn names_from(&self, first: &str) -> Box<dyn Iterator<Item = &str> + '_> {
        Box::new((first <= "a").then_some("a").into_iter())
    }

    fn version(&self) -> i64 {
        1
    }

    fn names_version(&self) -> u64 {
        1
    }
}
