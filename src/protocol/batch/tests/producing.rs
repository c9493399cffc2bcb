use super::*;
use crate::{LeaderEpoch, ProducerEpoch, ProducerId};

fn imposing(compression: Compression) -> Rules {
    Rules { codec: Some(compression.into()), ..Rules::default() }
}

#[test]
fn a_good_batch_is_neither_copied_nor_changed() {
    for compression in Compression::ALL {
        for rules in [Rules::default(), imposing(compression)] {
            let sent = three(compression).to_bytes();
            let batch = accepted(sent.clone(), &rules);
            assert_eq!(batch.slices()[1].as_ptr(), sent[BatchHeader::SIZE..].as_ptr());
            assert_eq!(batch.to_bytes(), sent);
        }
    }
}

#[test]
fn a_request_holds_exactly_one_batch() {
    let good = three(Compression::None).to_bytes();
    for kept in 0..good.len() {
        assert_eq!(refusal(good.slice(..kept)), ErrorCode::INVALID_RECORD, "{kept} bytes");
    }
    assert_eq!(refusal([&good[..], &good].concat()), ErrorCode::INVALID_RECORD);
    assert_eq!(refusal([&good[..], &[0; 12]].concat()), ErrorCode::CORRUPT_MESSAGE);

    let with_a_stump = [&good[..], &good[..30]].concat();
    assert_eq!(accepted(with_a_stump.into(), &Rules::default()).to_bytes(), good);
}

#[test]
fn damaged_framing_gets_kafkas_codes() {
    let with = |at: usize, byte: u8| {
        let mut bytes = three(Compression::None).to_bytes().to_vec();
        bytes[at] = byte;
        bytes
    };
    assert_eq!(refusal(with(16, 1)), ErrorCode::INVALID_RECORD, "an older format");
    assert_eq!(refusal(with(16, 3)), ErrorCode::CORRUPT_MESSAGE, "an unknown format");
    assert_eq!(refusal(with(8, 0xff)), ErrorCode::CORRUPT_MESSAGE, "a negative length");
    assert_eq!(refusal(with(11, 20)[..32].to_vec()), ErrorCode::CORRUPT_MESSAGE, "half a header");
    assert_eq!(refusal(with(70, 0xff)), ErrorCode::CORRUPT_MESSAGE, "a wrong checksum");
}

#[test]
fn a_header_that_no_producer_may_send_is_an_invalid_record() {
    let changes: [fn(&mut BatchHeader); 7] = [
        |header| header.base_offset = Offset(1),
        |header| header.last_offset_delta = 3,
        |header| (header.record_count, header.last_offset_delta) = (0, -1),
        |header| (header.record_count, header.last_offset_delta) = (2, 1),
        |header| (header.record_count, header.last_offset_delta) = (i32::MAX, i32::MAX - 1),
        |header| header.attributes |= 0x20,
        |header| header.producer_id = ProducerId(1),
    ];
    for compression in Compression::ALL {
        for (index, change) in changes.iter().enumerate() {
            let bytes = altered(&three(compression), |header, _| change(header));
            assert_eq!(refusal(bytes), ErrorCode::INVALID_RECORD, "change {index} under {compression:?}");
        }
    }
}

#[test]
fn a_malformed_record_is_an_invalid_record() {
    let bodies: [&[u8]; 7] = [
        &[1, 0, 0, 0, 1, 1, 0],
        &[10, 0, 0, 0, 1, 1, 0],
        &[14, 0, 0, 0, 1, 1, 0, 0],
        &[12, 0, 0, 0, 1, 1, 1],
        &[16, 0, 0, 0, 1, 1, 2, 1, 1],
        &[20, 0, 0, 0, 0xfe, 0xff, 0xff, 0xff, 0x0f, 1, 0],
        &[20, 0, 0, 0x80, 0x80, 0x80, 0x80, 0x80, 1, 1, 0],
    ];
    let with_body = |new: &[u8]| altered(&stamped(Compression::None, &[NOW]), |_, body| *body = new.to_vec());
    accepted(with_body(&[12, 0, 0, 0, 1, 1, 0]), &Rules::default());
    for body in bodies {
        assert_eq!(refusal(with_body(body)), ErrorCode::INVALID_RECORD, "{body:?}");
        assert!(RecordBatch::parse(with_body(body)).unwrap().records().any(|record| record.is_err()));
    }
    assert_eq!(refusal(with_body(&[0xff; 20])), ErrorCode::UNKNOWN_SERVER_ERROR, "as Kafka answers");
}

#[test]
fn the_size_limit_counts_the_whole_batch_and_comes_before_the_checksum() {
    let mut bytes = three(Compression::None).to_bytes().to_vec();
    let limit = |max_batch_bytes| Rules { max_batch_bytes, ..Rules::default() };
    accepted(bytes.clone().into(), &limit(bytes.len()));

    bytes[70] ^= 1;
    let invalid = validate(bytes.clone().into(), &limit(bytes.len() - 1), NOW).unwrap_err();
    assert_eq!(invalid.code, ErrorCode::MESSAGE_TOO_LARGE);
}

#[test]
fn the_size_limit_holds_again_after_recompression() {
    let sent = BatchBuilder::new().compression(Compression::Gzip).push(NOW, None, Some(&[0; 5000])).build();
    let rules = |compression| Rules { max_batch_bytes: 1000, ..imposing(compression) };
    accepted(sent.to_bytes(), &rules(Compression::Zstd));
    let invalid = validate(sent.to_bytes(), &rules(Compression::None), NOW).unwrap_err();
    assert_eq!(invalid.code, ErrorCode::MESSAGE_TOO_LARGE);
}

#[test]
fn zstd_needs_a_new_enough_request_unless_the_topic_chose_it() {
    let old = Rules { allow_zstd: false, ..imposing(Compression::Zstd) };
    let invalid = validate(three(Compression::Zstd).to_bytes(), &old, NOW).unwrap_err();
    assert_eq!(invalid.code, ErrorCode::UNSUPPORTED_COMPRESSION_TYPE);
    accepted(three(Compression::Gzip).to_bytes(), &old);
}

#[test]
fn a_topics_codec_replaces_the_producers_and_keeps_all_else() {
    for from in Compression::ALL {
        for to in Compression::ALL {
            let mut builder =
                BatchBuilder::new().compression(from).producer(ProducerId(1), ProducerEpoch(2), 3);
            let sent = builder.push(NOW, None, Some(&[7; 100_000])).push(NOW - 9, Some(b"k"), None).build();
            let stored = accepted(sent.to_bytes(), &imposing(to));
            let header = stored.header();

            assert_eq!(header.compression(), Ok(to));
            assert_eq!((header.producer_id.0, header.producer_epoch.0, header.base_sequence), (1, 2, 3));
            assert_eq!(records_of(&stored), records_of(&sent));
            let any_codec = (from, to) != (Compression::None, Compression::None);
            assert_eq!(is_heavy(&sent.to_bytes(), &imposing(to)), any_codec);
        }
    }
}

#[test]
fn a_topics_level_is_used() {
    let text: String = (0..20_000_u64).map(|n| format!("{} ", n * n % 997)).collect();
    let sent = BatchBuilder::new().push(NOW, None, Some(text.as_bytes())).build().to_bytes();
    for (compression, quick, thorough) in [(Compression::Gzip, 1, 9), (Compression::Zstd, -131_072, 22)] {
        let size_at = |level| {
            let codec = Some(Codec { compression, level: Some(level) });
            accepted(sent.clone(), &Rules { codec, ..Rules::default() }).size()
        };
        assert!(size_at(thorough) < size_at(quick), "{compression:?}");
    }
}

#[test]
fn records_that_are_misnumbered_are_numbered_afresh() {
    let good = three(Compression::None);
    let misnumbered = altered(&good, |_, body| body[3] = 84);
    assert_eq!(accepted(misnumbered, &Rules::default()), good);
}

#[test]
fn the_broker_computes_the_largest_timestamp_and_ignores_the_leader_epoch() {
    for compression in Compression::ALL {
        let sent = altered(&three(compression), |header, _| {
            header.max_timestamp = -1;
            header.leader_epoch = LeaderEpoch(0);
        });
        assert_eq!(accepted(sent, &Rules::default()).header().max_timestamp, NOW);
    }
}

#[test]
fn log_append_time_overrides_any_timestamp() {
    let rules = Rules { timestamp_type: TimestampType::LogAppendTime, ..Rules::default() };
    let batch = accepted(stamped(Compression::Lz4, &[5, i64::MAX]).to_bytes(), &rules);
    assert_eq!(records_of(&batch).iter().map(|record| record.timestamp).collect::<Vec<_>>(), [NOW, NOW]);

    let resent = batch.to_bytes();
    assert_eq!(validate(resent, &rules, NOW).unwrap_err().code, ErrorCode::INVALID_TIMESTAMP);
}

#[test]
fn a_producers_claims_of_log_append_time_and_of_a_delete_horizon_are_cleared() {
    let good = three(Compression::None);
    let claiming = altered(&good, |header, _| {
        header.attributes |= 0x48;
        header.max_timestamp = NOW - 500;
    });
    assert_eq!(accepted(claiming, &Rules::default()), good);
}

#[test]
fn each_timestamp_out_of_bounds_is_named() {
    let rules = Rules { timestamp_before_max_ms: 10, timestamp_after_max_ms: 20, ..Rules::default() };
    let batch = stamped(Compression::Snappy, &[NOW - 10, NOW - 11, -1, NOW + 20, NOW + 21, i64::MIN]);
    let invalid = validate(batch.to_bytes(), &rules, NOW).unwrap_err();

    assert_eq!(invalid.code, ErrorCode::INVALID_TIMESTAMP);
    assert_eq!(invalid.record_errors.iter().map(|error| error.index).collect::<Vec<_>>(), [1, 4, 5]);
    assert!(invalid.record_errors[1].message.contains("message.timestamp.after.max.ms=20"));
}

#[test]
fn a_compacted_topic_needs_keys_and_a_refusal_names_only_so_many() {
    let rules = Rules { require_keys: true, ..Rules::default() };
    let mut builder = BatchBuilder::new();
    builder.push(NOW, Some(b""), None);
    for _ in 0..2 * MAX_RECORD_ERRORS {
        builder.push(NOW, None, None);
    }
    let invalid = validate(builder.clone().build().to_bytes(), &rules, NOW).unwrap_err();
    assert_eq!(invalid.code, ErrorCode::INVALID_RECORD);
    assert_eq!((invalid.record_errors.len(), invalid.record_errors[0].index), (MAX_RECORD_ERRORS, 1));

    // A bad timestamp decides the code, even in a record that goes unnamed.
    let batch = builder.push(i64::MAX, Some(b"k"), None).build();
    assert_eq!(validate(batch.to_bytes(), &rules, NOW).unwrap_err().code, ErrorCode::INVALID_TIMESTAMP);
}
