//! Record batches, as a producer sends them and as a log holds them.
//!
//! The first two bytes choose the topic's rules and how much the target helps. Random bytes never have the
//! right length and checksum, and rarely decompress, so the target can supply all three.

#![no_main]
#![allow(clippy::disallowed_types, reason = "the macro of libfuzzer-sys opens a file")]

use std::io::Write;

use bytes::Bytes;
use klamm_protocol::Offset;
use klamm_protocol::batch::{
    BatchBuilder, BatchHeader, Compression, EndMarker, Record, RecordBatch, Rules, TimestampType, ValidBatch,
    batches, validate,
};

const NOW: i64 = 1_000_000;
/// The fuzzer's time is better spent than on comparing megabytes of zeros.
const MAX_COMPARED_RECORDS: i32 = 10_000;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [settings, help, rest @ ..] = input else { return };
    let bytes = match help % 4 {
        0 => Bytes::copy_from_slice(rest),
        1 => match BatchHeader::parse(rest) {
            Ok(header) => sealed(header, &rest[BatchHeader::SIZE..]),
            Err(_) => return,
        },
        2 => with_header(help >> 2, rest),
        _ => with_header(help >> 2, &compressed(codec_of(help >> 2), rest)),
    };

    for batch in batches(bytes.clone()).flatten() {
        read_as_stored(&batch);
    }
    let rules = rules(*settings);
    if let Ok(valid) = validate(bytes.clone(), &rules, NOW) {
        check_accepted(&RecordBatch::parse(bytes).expect("an accepted batch parses"), &valid, &rules);
    }
});

fn rules(bits: u8) -> Rules {
    let bit = |index: u8| bits >> index & 1 == 1;
    Rules {
        codec: Compression::ALL.get(usize::from(bits & 7)).map(|&compression| compression.into()),
        timestamp_type: if bit(3) { TimestampType::LogAppendTime } else { TimestampType::CreateTime },
        require_keys: bit(4),
        allow_zstd: !bit(5),
        max_batch_bytes: if bit(6) { 200 } else { 1 << 20 },
        timestamp_before_max_ms: if bit(7) { 10 } else { i64::MAX },
        ..Rules::default()
    }
}

fn codec_of(bits: u8) -> Compression {
    Compression::ALL[usize::from(bits & 7) % Compression::ALL.len()]
}

/// Puts `body` under a good header, whose codec and count of records come from `bits`.
fn with_header(bits: u8, body: &[u8]) -> Bytes {
    let mut header = *BatchBuilder::new().push(NOW, None, None).build().header();
    header.attributes = codec_of(bits) as i16;
    header.last_offset_delta = (bits >> 3).into();
    header.record_count = header.last_offset_delta + 1;
    sealed(header, body)
}

fn sealed(mut header: BatchHeader, body: &[u8]) -> Bytes {
    header.length = (BatchHeader::SIZE - 12 + body.len()) as i32;
    header.crc = header.checksum(body);
    [&header.to_bytes(), body].concat().into()
}

fn compressed(compression: Compression, body: &[u8]) -> Vec<u8> {
    match compression {
        Compression::None => body.to_vec(),
        Compression::Snappy => snap::raw::Encoder::new().compress_vec(body).unwrap(),
        Compression::Zstd => zstd::bulk::compress(body, 1).unwrap(),
        Compression::Gzip => {
            let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            encoder.write_all(body).unwrap();
            encoder.finish().unwrap()
        }
        Compression::Lz4 => {
            let mut encoder = lz4_flex::frame::FrameEncoder::new(Vec::new());
            encoder.write_all(body).unwrap();
            encoder.finish().unwrap()
        }
    }
}

/// None of this may panic, whatever it returns.
fn read_as_stored(batch: &RecordBatch) {
    let header = batch.header();
    let _ = (header.next_offset(), header.last_sequence(), batch.verify_crc());
    let _ = (batch.find_timestamp(NOW, Offset(1)), batch.offset_of_max_timestamp());
    for record in batch.records().take(MAX_COMPARED_RECORDS as usize).flatten() {
        let _ = EndMarker::of(&record);
    }
}

/// What is accepted must read back as the records that were sent, under the topic's rules.
fn check_accepted(sent: &RecordBatch, valid: &ValidBatch, rules: &Rules) {
    let stored = valid.to_batch();
    let header = stored.header();
    stored.verify_crc().expect("a stored batch has its checksum");
    assert!(stored.size() <= rules.max_batch_bytes);
    assert_eq!(header.timestamp_type(), rules.timestamp_type);
    assert_eq!(header.compression(), rules.codec.map_or(sent.header().compression(), |c| Ok(c.compression)));
    if header.record_count > MAX_COMPARED_RECORDS {
        return;
    }

    let read = |batch: &RecordBatch| batch.records().collect::<Result<Vec<Record>, _>>().expect("it reads");
    let (before, after) = (read(sent), read(&stored));
    assert_eq!((before.len(), after.len()), (header.record_count as usize, before.len()));
    for (index, (before, after)) in before.iter().zip(&after).enumerate() {
        assert_eq!(after.offset, Offset(index as i64));
        assert_eq!((&after.key, &after.value, &after.headers), (&before.key, &before.value, &before.headers));
        assert!(after.key.is_some() || !rules.require_keys);
    }
    let newest = after.iter().map(|record| record.timestamp).fold(-1, i64::max);
    assert_eq!(header.max_timestamp, newest);
}
