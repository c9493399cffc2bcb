use std::io::Write;

use lz4_flex::frame::{BlockMode, FrameEncoder, FrameInfo};

use super::super::record::Prefix;
use super::super::source::put_varint;
use super::*;

/// The header of [`three`] over records that the test compressed itself.
fn three_as(compression: Compression, compressed: Vec<u8>) -> Bytes {
    altered(&three(compression), |_, body| *body = compressed)
}

fn plain() -> Vec<u8> {
    body_of(&three(Compression::None))
}

fn assert_reads_back(bytes: Bytes) {
    assert_eq!(records_of(&accepted(bytes, &Rules::default())), records_of(&three(Compression::None)));
}

fn lz4(frame: FrameInfo) -> Vec<u8> {
    let mut encoder = FrameEncoder::with_frame_info(frame, Vec::new());
    encoder.write_all(&plain()).unwrap();
    encoder.finish().unwrap()
}

/// One record whose value is `mebibytes` of zeros, in a zstd frame that declares a window of `2^window_log`.
fn zeros(mebibytes: usize, window_log: u8) -> Bytes {
    const BLOCK: usize = 128 << 10;
    let mut length = Vec::new();
    put_varint(&mut length, (mebibytes << 20) as i64);
    let mut start = Vec::new();
    Prefix::write(&mut start, 0, 0, 1 + length.len() + (mebibytes << 20) + 1);
    start.push(1);
    start.extend(length);

    let mut frame = vec![0x28, 0xb5, 0x2f, 0xfd, 0, (window_log - 10) << 3];
    let mut block = |size: usize, kind_and_last: usize, content: &[u8]| {
        frame.extend(&(size << 3 | kind_and_last).to_le_bytes()[..3]);
        frame.extend(content);
    };
    block(start.len(), 0b000, &start);
    for _ in 0..(mebibytes << 20) / BLOCK {
        block(BLOCK, 0b010, &[0]);
    }
    block(1, 0b001, &[0]);
    altered(&stamped(Compression::Zstd, &[NOW]), |_, body| *body = frame)
}

#[test]
fn snappy_is_read_bare_framed_and_as_joined_streams() {
    let block = |bytes: &[u8]| snap::raw::Encoder::new().compress_vec(bytes).unwrap();
    let framed = |bytes: &[u8]| {
        let block = block(bytes);
        [b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01", &(block.len() as u32).to_be_bytes()[..], &block].concat()
    };
    let plain = plain();
    let joined = [framed(&plain[..9]), framed(&[]), framed(&plain[9..])].concat();
    for compressed in [block(&plain), framed(&plain), joined] {
        assert_reads_back(three_as(Compression::Snappy, compressed));
    }
}

#[test]
fn a_snappy_block_cannot_claim_more_than_it_could_hold() {
    let claims_64_mib = vec![0x80, 0x80, 0x80, 0x20, 0, 0];
    let invalid = validate(three_as(Compression::Snappy, claims_64_mib), &Rules::default(), NOW).unwrap_err();
    assert!(invalid.message.contains("claims to hold 67108864"), "{invalid}");
}

#[test]
fn lz4_is_accepted_only_as_kafkas_consumer_can_read_it() {
    let size = Some(plain().len() as u64);
    let with_everything = FrameInfo::new().content_size(size).block_checksums(true).content_checksum(true);
    assert_reads_back(three_as(Compression::Lz4, lz4(with_everything)));

    let linked = lz4(FrameInfo::new().block_mode(BlockMode::Linked));
    assert_eq!(refusal(three_as(Compression::Lz4, linked)), ErrorCode::UNKNOWN_SERVER_ERROR);
}

#[test]
fn a_zstd_frame_that_is_cut_short_leaves_nothing_behind_for_the_next_batch() {
    let frame = zstd::bulk::compress(&plain(), 3).unwrap();
    let cut = three_as(Compression::Zstd, frame[..frame.len() - 4].to_vec());
    assert!(validate(cut, &Rules::default(), NOW).is_err());
    assert_reads_back(three_as(Compression::Zstd, frame));
}

#[test]
fn a_match_from_beyond_the_zstd_window_is_refused_whatever_came_before() {
    let noise = std::iter::successors(Some(1_u32), |it| Some(it.wrapping_mul(1_664_525).wrapping_add(1)));
    let noise = Vec::from_iter(noise.take(8_000).map(|it| (it >> 24) as u8));
    let record = BatchBuilder::new().push(NOW, None, Some(&[&noise[..], &noise[..4_000]].concat())).build();
    let mut encoder = zstd::Encoder::new(Vec::new(), 3).unwrap();
    // In blocks that would fit the smallest window.
    for piece in body_of(&record).chunks(900) {
        encoder.write_all(piece).and_then(|()| encoder.flush()).unwrap();
    }
    let wide = encoder.finish().unwrap();
    let narrow = [&wide[..5], &[0], &wide[6..]].concat();
    let nothing = |frame: &[u8]| [&frame[..6], &[1, 0, 0]].concat();
    let verdict = |frames: &[&[u8]]| {
        let batch = altered(&stamped(Compression::Zstd, &[NOW]), |_, body| *body = frames.concat());
        validate(batch, &Rules::default(), NOW).is_ok()
    };
    assert!(!verdict(&[&narrow]));
    assert!(verdict(&[&wide]) && !verdict(&[&narrow]));
    assert!(verdict(&[&nothing(&narrow), &wide]) && !verdict(&[&narrow]));
}

#[test]
fn zstd_frames_may_be_joined() {
    let plain = plain();
    let frames = [&plain[..9], &plain[9..]].map(|part| zstd::bulk::compress(part, 3).unwrap());
    assert_reads_back(three_as(Compression::Zstd, frames.concat()));
}

#[test]
fn a_compressed_stream_that_is_cut_anywhere_is_refused() {
    for compression in Compression::ALL {
        let batch = three(compression);
        for kept in 0..body_of(&batch).len() {
            let cut = altered(&batch, |_, body| body.truncate(kept));
            assert!(validate(cut, &Rules::default(), NOW).is_err(), "{compression:?} cut to {kept}");
        }
    }
}

#[test]
fn a_codec_that_does_not_exist_is_named() {
    let bytes = altered(&three(Compression::None), |header, _| header.attributes = 5);
    let invalid = validate(bytes, &Rules::default(), NOW).unwrap_err();
    assert_eq!(invalid.code, ErrorCode::UNKNOWN_SERVER_ERROR);
    assert!(invalid.message.contains("codec 5"), "{invalid}");
}

#[test]
fn inflation_stops_at_its_limit_or_the_topics_if_that_is_higher() {
    accepted(zeros(99, 20), &Rules::default());
    assert_eq!(refusal(zeros(100, 20)), ErrorCode::MESSAGE_TOO_LARGE);
    accepted(zeros(100, 20), &Rules { max_batch_bytes: 101 << 20, ..Rules::default() });
}

#[test]
fn a_huge_zstd_window_may_be_declared_but_not_filled() {
    accepted(zeros(15, 27), &Rules::default());
    assert_eq!(refusal(zeros(17, 27)), ErrorCode::MESSAGE_TOO_LARGE);
    accepted(zeros(17, 23), &Rules::default());
    assert_eq!(refusal(zeros(1, 28)), ErrorCode::UNKNOWN_SERVER_ERROR);
}

#[test]
fn a_lookup_and_a_cleaner_work_on_whatever_another_broker_accepted() {
    let batch = RecordBatch::parse(zeros(101, 27)).unwrap();
    assert_eq!(batch.find_timestamp(NOW, Offset(0)), Ok(Some((Offset(0), NOW))));
    let mut visited = 0;
    batch.visit_keys(&mut |_| visited += 1).unwrap();
    assert_eq!(visited, batch.header().record_count);
}
