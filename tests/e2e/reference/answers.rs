//! The same questions put to Klamm and then to Kafka, on the same directory and settings.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;

use bytes::Bytes;
use klamm_protocol::batch::{BatchHeader, Compression};

use super::{assert_no_differences, hand_over};
use crate::harness::*;

fn assert_same_answers<T: Debug + PartialEq>(
    settings: &[(&str, &str)],
    ask: impl Fn(&mut Connection, Broker) -> BTreeMap<String, T>,
) {
    let mut node = Node::started(settings);
    let ours = ask(&mut node.connect(), Broker::Klamm);
    hand_over(&mut node, Broker::Kafka);
    let theirs = ask(&mut node.connect(), Broker::Kafka);

    assert!(!theirs.is_empty());
    let questions: BTreeSet<_> = ours.keys().chain(theirs.keys()).collect();
    let answers = questions.into_iter().map(|question| (question, ours.get(question), theirs.get(question)));
    let differences = answers
        .filter(|(_, ours, theirs)| ours != theirs)
        .map(|(question, ours, theirs)| format!("{question}\n  ours:    {ours:?}\n  Kafka's: {theirs:?}"));
    assert_no_differences(&differences.collect::<Vec<_>>());
}

#[test]
#[ignore = "needs Java and Maven"]
fn every_setting_is_described_as_kafka_describes_it() {
    let file =
        [("log.retention.hours", "100"), ("log.segment.bytes", "2000000"), ("ssl.key.password", "secret")];
    assert_same_answers(&file, |connection, broker| {
        let topic =
            connection.create(&format!("{broker:?}"), 1, &[("flush.messages", "9"), ("segment.ms", "99999")]);
        let of_topic = connection
            .topic_settings(&topic.name)
            .into_iter()
            .map(|(name, entry)| (format!("topic {name}"), entry));
        let mut all: BTreeMap<_, _> = of_topic.collect();
        all.extend(connection.broker_settings());
        // Kafka 4 has dropped the encoder's settings, and needs a restart to advertise another address.
        all.retain(|name, _| !name.starts_with("klamm.") && !name.starts_with("password.encoder."));
        let advertised = all.get_mut("advertised.listeners").unwrap();
        assert_eq!(std::mem::take(&mut advertised.read_only), broker == Broker::Kafka);
        all
    });
}

type Change = fn(&mut BatchHeader, &mut Vec<u8>);

/// Batches in every codec, each with one thing wrong.
fn damaged_batches() -> Vec<(String, Bytes)> {
    let mut cases = Vec::new();
    for compression in Compression::ALL {
        let good = stamped(compression, &[now_ms(), 1000, -1]);
        let mut add =
            |what: String, bytes: Bytes| cases.push((format!("{} {what}", compression.name()), bytes));
        add("as it is".into(), good.clone());
        add("twice".into(), [&good[..], &good].concat().into());
        for kept in [0, 11, 12, 16, 17, 60, 61, good.len() - 1] {
            add(format!("cut to {kept}"), good.slice(..kept));
            add(format!("and {kept} bytes of another"), [&good[..], &good[..kept]].concat().into());
        }
        for at in 0..BatchHeader::SIZE {
            for bit in [0x01, 0x80] {
                let mut bytes = good.to_vec();
                bytes[at] ^= bit;
                add(format!("with bit {bit} of byte {at} flipped"), bytes.into());
            }
        }
        let changes: [(&str, Change); 11] = [
            ("with no records", |header, _| (header.record_count, header.last_offset_delta) = (0, -1)),
            ("counting too few", |header, _| (header.record_count, header.last_offset_delta) = (2, 1)),
            ("counting too many", |header, _| (header.record_count, header.last_offset_delta) = (4, 3)),
            ("with a wrong last offset", |header, _| header.last_offset_delta = 7),
            ("with a producer and no sequence", |header, _| header.producer_id.0 = 5),
            ("claiming log-append time", |header, _| header.attributes |= 0x08),
            ("claiming to be control", |header, _| header.attributes |= 0x20),
            ("in an unknown codec", |header, _| header.attributes = 7),
            ("from the far future", |header, _| header.base_timestamp = i64::MAX / 2),
            ("from the far past", |header, _| header.base_timestamp = i64::MIN / 2),
            ("with junk for records", |_, body| body.fill(0xab)),
        ];
        for (what, change) in changes {
            add(what.into(), altered(&good, change));
        }
    }
    let plain = stamped(Compression::None, &[1000, 1001]);
    for at in 0..plain.len() - BatchHeader::SIZE {
        for byte in [0, 1, 2, 0x7e, 0xff] {
            cases.push((
                format!("record byte {at} set to {byte}"),
                altered(&plain, |_, body| body[at] = byte),
            ));
        }
    }
    cases
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_damaged_batch_gets_the_answer_that_kafka_gives() {
    let topics: [&[(&str, &str)]; 3] = [
        &[],
        &[("cleanup.policy", "compact"), ("message.timestamp.before.max.ms", "3600000")],
        &[("compression.type", "lz4"), ("message.timestamp.type", "LogAppendTime")],
    ];
    let cases = damaged_batches();
    assert_same_answers(&[], |connection, broker| {
        let mut answers = BTreeMap::new();
        for (index, settings) in topics.iter().enumerate() {
            let topic = connection.create(&format!("{broker:?}-{index}"), 1, settings);
            for (what, records) in &cases {
                let answer = connection.produce(&topic, records.clone());
                let at_fault: Vec<_> = answer.record_errors.iter().map(|error| error.batch_index).collect();
                answers.insert(format!("{what}, to {settings:?}"), (answer.error_code, at_fault));
            }
        }
        // Kafka fails by accident when it must recompress a negative timestamp. We store the batch.
        answers
            .retain(|question, _| !(question.contains("far past") && question.contains("compression.type")));
        answers
    });
}
