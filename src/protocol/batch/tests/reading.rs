use super::*;
use crate::{LeaderEpoch, ProducerEpoch, ProducerId};

#[test]
fn a_batch_is_laid_out_as_the_format_says() {
    let header = RecordHeader { key: "h".into(), value: None };
    let mut batch = BatchBuilder::new()
        .producer(ProducerId(7), ProducerEpoch(8), 9)
        .push(1000, Some(b"k"), Some(b"v"))
        .push_with_headers(999, None, Some(b""), &[header])
        .build();
    batch.assign(Offset(5), LeaderEpoch(6));

    let checksummed: &[&[u8]] = &[
        &[0, 0],
        &1_i32.to_be_bytes(),
        &1000_i64.to_be_bytes(),
        &1000_i64.to_be_bytes(),
        &7_i64.to_be_bytes(),
        &[0, 8],
        &9_i32.to_be_bytes(),
        &2_i32.to_be_bytes(),
        &[16, 0, 0, 0, 2, b'k', 2, b'v', 0],
        &[18, 0, 1, 2, 1, 0, 2, 2, b'h', 1],
    ];
    let checksummed = checksummed.concat();
    let crc = crc32c::crc32c(&checksummed).to_be_bytes();
    let front: &[&[u8]] = &[&5_i64.to_be_bytes(), &68_i32.to_be_bytes(), &6_i32.to_be_bytes(), &[2], &crc];
    assert_eq!(batch.to_bytes(), [front.concat(), checksummed].concat());
}

#[test]
fn every_codec_gives_back_what_was_put_in() {
    // Larger than a block of any codec, so that a record spans several.
    let large: Bytes = (0..200_000_u32).map(|n| (n * 7 % 251) as u8).collect();
    let headers = vec![RecordHeader { key: "a".into(), value: Some("1".into()) }];
    let record = |offset, key: Option<&'static str>, value, headers| Record {
        offset: Offset(offset),
        timestamp: NOW - offset,
        key: key.map(Bytes::from),
        value,
        headers,
    };
    let records = [
        record(0, None, None, vec![]),
        record(1, Some(""), Some(large), headers),
        record(2, Some("k"), Some(Bytes::new()), vec![]),
    ];
    for compression in Compression::ALL {
        let mut builder = BatchBuilder::new().compression(compression);
        for Record { timestamp, key, value, headers, .. } in &records {
            builder.push_with_headers(*timestamp, key.as_deref(), value.as_deref(), headers);
        }
        assert_eq!(records_of(&builder.build()), records, "{compression:?}");
    }
}

#[test]
fn the_builder_knows_its_size_before_a_push() {
    let mut builder = BatchBuilder::new();
    for n in 0..200 {
        let (timestamp, value) = (NOW + n * n, vec![0; n as usize]);
        let foretold = builder.size_with(timestamp, None, Some(&value));
        assert_eq!(builder.push(timestamp, None, Some(&value)).size(), foretold);
    }
    assert_eq!(builder.size(), builder.build().size());
}

#[test]
fn a_torn_tail_follows_the_whole_batches_as_one_error() {
    let whole = three(Compression::None).to_bytes();
    for kept in 1..whole.len() {
        let read: Vec<_> = batches([&whole, &whole[..kept]].concat().into()).collect();
        assert!(matches!(read[..], [Ok(_), Err(BatchError::Truncated { .. })]), "{kept}: {read:?}");
    }
}

#[test]
fn zeros_after_a_crash_are_not_a_batch() {
    assert_eq!(BatchHeader::parse(&[0; 100]), Err(BatchError::Magic(0)));
}

#[test]
fn the_checksum_covers_all_that_follows_it() {
    let good = three(Compression::None).to_bytes();
    for at in 17..good.len() {
        let mut bytes = good.to_vec();
        bytes[at] ^= 1;
        let verdict = RecordBatch::parse(bytes.into()).unwrap().into_valid();
        assert!(matches!(verdict, Err(BatchError::Checksum { .. })), "byte {at}");
    }
}

#[test]
fn a_batch_that_compaction_emptied_keeps_its_offsets() {
    let emptied = altered(&three(Compression::Gzip), |header, body| {
        header.record_count = 0;
        body.clear();
    });
    let batch = RecordBatch::parse(emptied).unwrap();
    assert_eq!((batch.records().count(), batch.header().next_offset()), (0, Offset(3)));
    assert_eq!(batch.find_timestamp(0, Offset(0)), Ok(None));
}

#[test]
fn a_lookup_finds_the_first_record_that_is_late_enough() {
    for compression in Compression::ALL {
        let mut batch = stamped(compression, &[10, 20, 90, 30, 90]);
        batch.assign(Offset(100), LeaderEpoch(0));
        let batch = batch.to_batch();
        let find = |timestamp, from| batch.find_timestamp(timestamp, Offset(from)).unwrap();

        assert_eq!(find(20, 0), Some((Offset(101), 20)));
        assert_eq!(find(25, 0), Some((Offset(102), 90)));
        assert_eq!(find(25, 103), Some((Offset(103), 30)));
        assert_eq!(find(91, 0), None);
        assert_eq!(batch.offset_of_max_timestamp(), Ok(Some(Offset(102))));
    }
}

#[test]
fn sequences_wrap_to_zero() {
    let mut builder = BatchBuilder::new().producer(ProducerId(1), ProducerEpoch(0), i32::MAX - 1);
    let batch = builder.push(0, None, None).push(0, None, None).push(0, None, None).build();
    assert_eq!(batch.header().last_sequence(), 0);
    assert_eq!(three(Compression::None).header().last_sequence(), -1);
}

#[test]
fn a_marker_is_a_transactional_control_batch() {
    let marker = EndMarker { committed: true, coordinator_epoch: 9 };
    let batch = marker.to_batch(ProducerId(4), ProducerEpoch(1), NOW);
    let [record] = &records_of(&batch)[..] else { panic!("a marker is one record") };

    assert!(batch.header().is_control() && batch.header().is_transactional());
    assert_eq!(record.key.as_deref(), Some(&[0, 0, 0, 1][..]));
    assert_eq!(record.value.as_deref(), Some(&[0, 0, 0, 0, 0, 9][..]));
    assert_eq!(EndMarker::of(record), Ok(Some(marker)));
}

#[test]
fn a_control_type_from_a_later_release_is_skipped_and_a_short_key_is_an_error() {
    let batch = BatchBuilder::new().push_control(NOW, ControlType::KRaftVoters, b"").build();
    let mut record = records_of(&batch).remove(0);
    assert_eq!(ControlType::of(&record), Ok(Some(ControlType::KRaftVoters)));
    assert_eq!(EndMarker::of(&record), Ok(None));

    record.key = Some(Bytes::from_static(&[0, 1, 0, 99, 0xff]));
    assert_eq!(ControlType::of(&record), Ok(None));
    record.key = Some(Bytes::from_static(&[0, 0, 0]));
    assert!(ControlType::of(&record).is_err());
}
