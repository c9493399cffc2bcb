//! Every message and record at every version, and batches in every codec, survive a round trip.

mod arbitrary;

use arbitrary::{message, seeded_runner};
use bytes::Bytes;
use klamm_protocol::batch::{BatchBuilder, Compression, Record, RecordHeader, Rules, validate};
use klamm_protocol::codec::Codec;
use klamm_protocol::messages::{APIS, OTHERS};
use klamm_protocol::{Offset, records};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{Index, select};

const CASES_PER_VERSION: u32 = 24;

fn every_version() -> impl Iterator<Item = (Codec, i16)> {
    let apis = APIS.iter().flat_map(|api| [api.request, api.response]);
    let codecs = apis.chain(OTHERS.iter().copied()).chain(records::codecs());
    codecs.flat_map(|codec| {
        (codec.schema.versions.min..=codec.schema.versions.max).map(move |version| (codec, version))
    })
}

fn for_every_version(
    check: impl Fn(&dyn Fn(&[u8]) -> Option<Bytes>, Vec<u8>, Index) -> Result<(), TestCaseError>,
) {
    for (codec, version) in every_version() {
        let recode = |bytes: &[u8]| (codec.recode)(Bytes::copy_from_slice(bytes), version).ok();
        let cases = (message(codec.schema, version), any::<Index>());
        let outcome = seeded_runner(CASES_PER_VERSION).run(&cases, |(bytes, at)| check(&recode, bytes, at));
        outcome.unwrap_or_else(|failure| panic!("{} v{version}: {failure}", codec.schema.name));
    }
}

#[test]
fn a_message_comes_back_byte_for_byte_whatever_trails_it() {
    for_every_version(|recode, bytes, at| {
        let trailed = [&bytes[..], &[0xff; 3][..at.index(4)]].concat();
        prop_assert_eq!(recode(&trailed), Some(bytes.into()));
        Ok(())
    });
}

#[test]
fn a_message_that_is_cut_short_is_refused() {
    for_every_version(|recode, bytes, at| {
        prop_assert!(bytes.is_empty() || recode(&bytes[..at.index(bytes.len())]).is_none());
        Ok(())
    });
}

#[test]
fn a_damaged_message_is_refused_or_becomes_a_sound_one() {
    for_every_version(|recode, mut bytes, at| {
        if !bytes.is_empty() {
            *at.get_mut(&mut bytes) ^= 0xff;
        }
        if let Some(sound) = recode(&bytes) {
            prop_assert_eq!(recode(&sound), Some(sound));
        }
        Ok(())
    });
}

#[test]
fn a_default_message_comes_back_byte_for_byte() {
    for (codec, version) in every_version() {
        let bytes = (codec.default)(version);
        assert_eq!((codec.recode)(bytes.clone(), version), Ok(bytes), "{} v{version}", codec.schema.name);
    }
}

#[test]
fn records_survive_any_producers_codec_and_any_topics() {
    let bytes = || vec(any::<u8>(), 0..80).prop_map(Bytes::from);
    let header = (bytes(), option::of(bytes())).prop_map(|(key, value)| RecordHeader { key, value });
    let record = (0..1_i64 << 50, option::of(bytes()), option::of(bytes()), vec(header, 0..3));
    let codec = || select(&Compression::ALL[..]);

    let outcome = seeded_runner(100).run(&(vec(record, 1..80), codec(), codec()), |(fields, from, to)| {
        let mut builder = BatchBuilder::new().compression(from);
        let mut sent = Vec::new();
        for (offset, (timestamp, key, value, headers)) in (0..).map(Offset).zip(fields) {
            builder.push_with_headers(timestamp, key.as_deref(), value.as_deref(), &headers);
            sent.push(Record { offset, timestamp, key, value, headers });
        }
        let rules = Rules { codec: Some(to.into()), timestamp_after_max_ms: i64::MAX, ..Rules::default() };
        let stored = validate(builder.build().to_bytes(), &rules, 0)?.to_batch();
        stored.verify_crc()?;
        prop_assert_eq!(stored.records().collect::<Result<Vec<_>, _>>()?, sent);
        Ok(())
    });
    outcome.unwrap();
}
