use super::*;

#[test]
fn an_offset_inside_a_batch_gets_the_whole_batch() {
    block_on(async {
        let site = Site::new(|_| {}).await;
        let mut node = site.start().await;
        for _ in 0..30 {
            node.append(records(&[T0; 3])).await;
        }
        // The first is found on disk, the second among the latest batches.
        assert_eq!(node.fetch(4, 1).await.unwrap(), [3, 4, 5]);
        assert_eq!(node.fetch(86, 1).await.unwrap(), [84, 85, 86]);
    });
}

#[test]
fn a_batch_over_the_limit_is_sent_only_when_one_is_owed() {
    block_on(async {
        let site = Site::new(|_| {}).await;
        let mut node = site.start().await;
        node.fill(3).await;
        let mut sent = Vec::new();
        for (limit, at_least_one) in
            [(0, false), (169, false), (0, true), (170, false), (200, false), (9999, true)]
        {
            let fetched = node.log.read(Offset(0), Bound::LogEnd, limit, at_least_one).await.unwrap();
            assert_eq!(fetched.available, 3 * BATCH);
            sent.push(fetched.range.map_or(0, |range| range.len()));
        }
        assert_eq!(sent, [0, 0, 170, 170, 200, 510]);
    });
}

#[test]
fn a_read_stops_at_its_segments_end_but_counts_what_lies_beyond() {
    block_on(async {
        let site = Site::with_small_segments().await;
        let mut node = site.start().await;
        node.fill(25).await;
        let fetched = node.log.read(Offset(8), Bound::HighWatermark, 1 << 20, true).await.unwrap();
        assert_eq!((offsets_in(fetched.range).await, fetched.available), (vec![8, 9], 17 * BATCH));
    });
}

#[test]
fn consumers_see_nothing_at_or_above_the_high_watermark() {
    block_on(async {
        let site = Site::with_small_segments().await;
        let mut log = site.start().await.log;
        for _ in 0..35 {
            log.append(record(T0), LeaderEpoch(0), at(T0)).await.unwrap();
        }
        for high_watermark in 0..=35 {
            log.advance_high_watermark(Offset(high_watermark));
            for from in 0..=35 {
                let fetched = log.read(Offset(from), Bound::HighWatermark, 1 << 20, true).await.unwrap();
                assert_eq!(fetched.available, (high_watermark - from).max(0).unsigned_abs() * BATCH);
                assert_eq!(
                    offsets_in(fetched.range).await,
                    span(from..high_watermark.min(from / 10 * 10 + 10))
                );
            }
        }
        assert!(!log.advance_high_watermark(Offset(3)) && !log.advance_high_watermark(Offset(99)));
    });
}

#[test]
fn offsets_outside_the_log_are_out_of_range() {
    block_on(async {
        let site = Site::new(|_| {}).await;
        let mut node = site.start().await;
        node.fill(5).await;
        node.log.delete_records(Offset(2)).unwrap();
        for from in [i64::MIN, -1, 1, 6, i64::MAX] {
            assert_eq!(code(node.fetch(from, 1).await), ErrorCode::OFFSET_OUT_OF_RANGE);
        }
        assert!(node.fetch(5, 1).await.unwrap().is_empty());
    });
}

#[test]
fn a_consumer_at_the_tail_is_answered_without_touching_a_file() {
    block_on(async {
        let site = Site::new(|_| {}).await;
        let mut node = site.start().await;
        node.fill(100).await;
        edit(&site.file(0, "log"), Vec::clear);
        let range =
            node.log.read(Offset(90), Bound::HighWatermark, 1 << 20, true).await.unwrap().range.unwrap();
        assert_eq!((range.position(), range.len() as u64), (90 * BATCH, 10 * BATCH));
        assert_eq!(code(node.fetch(50, 1).await), ErrorCode::CORRUPT_MESSAGE);
    });
}

#[test]
fn every_offset_and_time_is_found_in_indexes_that_are_mostly_on_disk() {
    block_on(async {
        let site = Site::new(|config| config.index_interval_bytes = 0).await;
        let mut node = site.start().await;
        // Uneven batches, so that guessing a place in the index often misses.
        let mut bases = Vec::new();
        for nth in 0..1700 {
            bases.push(node.append(records(&vec![T0 + nth; if nth < 100 { 50 } else { 1 }])).await);
        }
        assert_eq!(len(&site.file(0, "index")), 3 * 512 * 8);
        for (nth, &base) in (0..).zip(&bases) {
            assert_eq!(node.fetch(base, 1).await.unwrap()[0], base);
            assert_eq!(node.offset_at_time(T0 + nth).await, Some(base));
        }
    });
}

#[test]
fn a_search_by_time_finds_the_first_record_that_is_late_enough() {
    block_on(async {
        let site = Site::new(|config| config.segment_bytes = 3 * BATCH).await;
        let mut node = site.start().await;
        assert_eq!(node.log.search_max_timestamp().await.unwrap().run().await.unwrap(), None);
        node.log.assign_epoch(LeaderEpoch(4));
        for batch in [[10, 20], [5, 90], [30, 90], [40, 50]] {
            node.append(records(&batch.map(|time| T0 + time))).await;
        }
        let mut found = Vec::new();
        for time in [0, 15, 21, 90, 91] {
            found.push(node.offset_at_time(T0 + time).await);
        }
        assert_eq!(found, [Some(0), Some(1), Some(3), Some(3), None]);
        let latest = TimestampOffset { timestamp: T0 + 90, offset: Offset(3), leader_epoch: LeaderEpoch(4) };
        assert_eq!(node.log.search_max_timestamp().await.unwrap().run().await.unwrap(), Some(latest));
    });
}

#[test]
fn a_search_by_time_skips_deleted_records() {
    block_on(async {
        let site = Site::new(|config| config.segment_bytes = 2 * BATCH).await;
        let mut node = site.start().await;
        for time in [90, 10, 20, 95] {
            node.append(record(T0 + time)).await;
        }
        node.log.delete_records(Offset(1)).unwrap();
        assert_eq!((node.offset_at_time(T0).await, node.offset_at_time(T0 + 50).await), (Some(1), Some(3)));
    });
}

#[test]
fn an_epoch_ends_where_the_next_begins_even_without_records() {
    block_on(async {
        let site = Site::new(|_| {}).await;
        let mut node = site.start().await;
        node.fill(3).await;
        node.log.assign_epoch(LeaderEpoch(2));
        assert_eq!(node.log.end_offset_for_epoch(LeaderEpoch(1)), Some((LeaderEpoch(0), Offset(3))));
        assert_eq!(node.log.last_record_epoch(), Some(LeaderEpoch(0)));
        node.fill(2).await;
        assert_eq!(node.log.end_offset_for_epoch(LeaderEpoch(2)), Some((LeaderEpoch(2), Offset(5))));
        assert_eq!(node.log.epoch_at(Offset(2)), Some(LeaderEpoch(0)));
    });
}
