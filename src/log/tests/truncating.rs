//! Cutting a log back, and starting it afresh.

use super::*;

const RECOVERY_POINTS: &str = "recovery-point-offset-checkpoint";
const HIGH_WATERMARKS: &str = "replication-offset-checkpoint";

/// Three segments and two epochs, all of it synced, committed and in the checkpoints.
async fn settled(site: &Site) -> Node {
    let mut node = site.start().await;
    node.copy([in_epoch(1, 0..17), in_epoch(2, 17..28)].concat()).await.unwrap();
    node.log.advance_high_watermark(Offset(28));
    node.stop().await;
    site.start().await
}

#[test]
fn wherever_a_log_is_cut_it_ends_up_as_if_it_had_never_diverged() {
    block_on(async {
        for (cut, is_killed) in [0, 3, 10, 11, 17, 18, 20, 27].into_iter().zip([false, true].repeat(4)) {
            let sites = [Site::with_small_segments().await, Site::with_small_segments().await];
            let mut node = settled(&sites[0]).await;
            node.log.truncate_to(Offset(cut)).await.unwrap();
            assert_eq!((node.log.end_offset(), node.log.high_watermark()), (Offset(cut), Offset(cut)));
            node.copy(in_epoch(3, cut..29)).await.unwrap();
            if is_killed {
                node.kill();
                node = sites[0].start().await;
            }
            assert_eq!(node.consume().await, span(0..29));
            assert_eq!(node.offset_at_time(T0 + 26).await, Some(26));
            node.stop().await;

            let mut witness = sites[1].start().await;
            let history = [in_epoch(1, 0..cut.min(17)), in_epoch(2, 17..cut), in_epoch(3, cut..29)];
            witness.copy(history.concat()).await.unwrap();
            witness.stop().await;
            assert_same_files(&sites[0], &sites[1]);
        }
    });
}

#[test]
fn nothing_on_disk_speaks_of_the_offsets_that_were_cut() {
    block_on(async {
        let site = Site::with_small_segments().await;
        let mut node = settled(&site).await;
        node.log.truncate_to(Offset(14)).await.unwrap();
        assert_eq!(
            site.text(RECOVERY_POINTS),
            "0\n1\nt 0 13\n",
            "inside the segment, whose indexes are gone"
        );
        assert_eq!(site.text(HIGH_WATERMARKS), "0\n1\nt 0 14\n");
        assert_eq!(site.text("t-0/leader-epoch-checkpoint"), "0\n1\n1 0\n");
        assert!(site.files("snapshot").iter().all(|&offset| offset <= 14));
        assert_eq!((site.files("log"), site.files("index")), (vec![0, 10], vec![0]));

        // So a torn write at those offsets is a torn tail, and not damage to synced records.
        node.copy(in_epoch(3, 14..19)).await.unwrap();
        node.kill();
        edit(&site.file(10, "log"), |bytes| bytes[6 * BATCH as usize + 100] ^= 1);
        assert_eq!(site.start().await.consume().await, span(0..16));
    });
}

#[test]
fn a_cut_inside_a_batch_takes_all_of_it_and_its_timestamps() {
    block_on(async {
        let site = Site::with_small_segments().await;
        let mut node = site.start().await;
        node.fill(4).await;
        node.append(records(&[T0 + 900; 3])).await;
        node.log.truncate_to(Offset(6)).await.unwrap();
        assert_eq!(node.consume().await, span(0..4));
        assert_eq!(Vec::from_iter(node.log.segments().map(|segment| segment.max_timestamp)), [T0 + 3]);
    });
}

#[test]
fn an_epoch_without_records_goes_even_if_nothing_is_cut() {
    block_on(async {
        let site = Site::with_small_segments().await;
        let mut node = settled(&site).await;
        node.log.assign_epoch(LeaderEpoch(8));
        node.log.truncate_to(Offset(28)).await.unwrap();
        assert_eq!((node.log.latest_epoch(), node.log.end_offset()), (Some(LeaderEpoch(2)), Offset(28)));
    });
}

#[test]
fn a_producers_lost_batches_are_new_again_and_its_kept_ones_are_still_retries() {
    block_on(async {
        for is_flushed in [false, true] {
            let site = Site::with_small_segments().await;
            let mut node = site.start().await;
            node.append(from_producer(1, 0, 0, 1)).await;
            for sequence in 0..24 {
                node.append(from_producer(2, 0, sequence, 1)).await;
                if is_flushed {
                    node.log.flush().await.unwrap();
                }
            }
            node.log.truncate_to(Offset(12)).await.unwrap();
            let skipping = node.try_append(from_producer(2, 0, 24, 1)).await;
            assert_eq!(code(skipping), ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER);
            assert_eq!(node.append(from_producer(1, 0, 0, 1)).await, 0);
            assert_eq!(node.append(from_producer(2, 0, 7, 1)).await, 8);
            assert!(!node.try_append(from_producer(2, 0, 11, 1)).await.unwrap().duplicate);
        }
    });
}

#[test]
fn a_flush_from_before_the_cut_claims_nothing_for_the_records_after_it() {
    block_on(async {
        for has_run in [false, true] {
            let site = Site::with_small_segments().await;
            let mut node = site.start().await;
            node.copy([in_epoch(1, 0..17), in_epoch(2, 17..28)].concat()).await.unwrap();
            let mut running = Box::pin(node.log.begin_full_flush(time::instant()).unwrap().run());
            let early = if has_run { Some(running.as_mut().await) } else { None };

            node.log.truncate_to(Offset(14)).await.unwrap();
            node.copy(in_epoch(3, 14..19)).await.unwrap();
            let flushed = match early {
                Some(flushed) => flushed,
                None => running.await,
            };
            node.log.finish_flush(flushed).unwrap();
            assert_eq!(node.log.recovery_point(), Offset(0));
            assert!(site.files("snapshot").is_empty() && !site.file(10, "index").exists());

            node.log.flush().await.unwrap();
            assert_eq!(node.log.recovery_point(), Offset(19));
            assert_eq!(site.text("t-0/leader-epoch-checkpoint"), "0\n2\n1 0\n3 14\n");
        }
    });
}

#[test]
fn a_reply_in_flight_never_carries_the_bytes_that_replaced_its_own() {
    block_on(async {
        let site = Site::with_small_segments().await;
        let mut node = settled(&site).await;
        let mut ranges = Vec::new();
        for from in [5, 15, 25] {
            ranges.extend(node.log.read(Offset(from), Bound::LogEnd, 1 << 20, true).await.unwrap().range);
        }
        node.log.truncate_to(Offset(14)).await.unwrap();
        node.copy(in_epoch(3, 14..30)).await.unwrap();
        assert_eq!(offsets_in(Some(ranges.remove(0))).await, span(5..10));
        for range in ranges {
            assert!(!range.is_intact() && range.read().await.is_err());
        }
    });
}

#[test]
fn a_checkpoint_that_cannot_be_written_leaves_the_log_whole() {
    block_on(async {
        let site = Site::with_small_segments().await;
        let mut node = settled(&site).await;
        let obstacle = site.path(&format!("{RECOVERY_POINTS}.tmp"));
        fs::create_dir(&obstacle).unwrap();
        for _ in 0..2 {
            assert_eq!(code(node.log.truncate_to(Offset(14)).await), ErrorCode::KAFKA_STORAGE_ERROR);
            assert_eq!(node.consume().await, span(0..28));
        }
        fs::remove_dir(&obstacle).unwrap();
        node.log.truncate_to(Offset(14)).await.unwrap();
        assert_eq!(site.text(RECOVERY_POINTS), "0\n1\nt 0 13\n");
    });
}

#[test]
fn a_restart_in_either_direction_forgets_everything_and_survives_a_kill() {
    block_on(async {
        for at in [3, 500] {
            let site = Site::with_small_segments().await;
            let mut node = settled(&site).await;
            node.log.follow_start(Offset(15));
            node.storage.checkpoint().await.unwrap();
            node.log.apply_retention(super::at(T0)).await.unwrap();
            node.append(from_producer(1, 0, 0, 1)).await;

            node.log.restart_at(Offset(at)).await.unwrap();
            let log = &node.log;
            assert_eq!([log.start_offset(), log.high_watermark(), log.end_offset()], [Offset(at); 3]);
            assert_eq!(
                (log.latest_epoch(), site.files("log"), site.files("snapshot")),
                (None, vec![at], vec![])
            );
            assert_eq!(node.append(from_producer(1, 0, 0, 1)).await, at);
            node.kill();
            assert_eq!(site.start().await.consume().await, [at]);
        }
    });
}

#[test]
fn a_cut_that_takes_the_batch_around_the_log_start_keeps_the_start() {
    block_on(async {
        let site = Site::with_small_segments().await;
        let mut node = site.start().await;
        node.fill(2).await;
        node.append(records(&[T0; 4])).await;
        node.fill(2).await;
        node.log.follow_start(Offset(4));
        node.log.truncate_to(Offset(7)).await.unwrap();
        assert_eq!(node.consume().await, span(4..7));
        node.log.truncate_to(Offset(5)).await.unwrap();
        assert_eq!([node.log.start_offset(), node.log.end_offset()], [Offset(4); 2]);
    });
}

#[test]
fn known_damage_stays_marked_below_a_cut_and_goes_above_it() {
    block_on(async {
        let site = Site::with_small_segments().await;
        settled(&site).await.stop().await;
        edit(&site.file(10, "log"), |bytes| bytes[3 * BATCH as usize + 100] ^= 1);
        fs::remove_file(site.file(10, "index")).unwrap();
        let mut node = site.start().await;
        node.log.truncate_to(Offset(16)).await.unwrap();
        assert_eq!(code(node.fetch(13, 1).await), ErrorCode::CORRUPT_MESSAGE);
        assert_eq!(node.consume_from(14).await, [14, 15]);
        node.log.truncate_to(Offset(13)).await.unwrap();
        node.copy(in_epoch(1, 13..15)).await.unwrap();
        assert_eq!(node.consume().await, span(0..15));
    });
}

#[test]
fn a_cut_that_is_interrupted_leaves_notice_and_a_prefix_of_the_log() {
    block_on(async {
        let site = Site::with_small_segments().await;
        let mut node = settled(&site).await;
        let obstacle = site.file(10, "txnindex");
        fs::create_dir(&obstacle).unwrap();
        assert_eq!(code(node.log.truncate_to(Offset(14)).await), ErrorCode::KAFKA_STORAGE_ERROR);
        assert_eq!(code(node.copy(in_epoch(3, 28..29)).await), ErrorCode::KAFKA_STORAGE_ERROR);
        assert_eq!(site.files("index.deleted"), [10]);
        node.kill();

        fs::remove_dir(&obstacle).unwrap();
        let mut node = site.start().await;
        assert_eq!((node.consume().await, site.files("index.deleted")), (span(0..20), vec![]));
        assert_eq!(node.log.last_record_epoch(), Some(LeaderEpoch(2)));
        node.log.truncate_to(Offset(14)).await.unwrap();
        assert_eq!((node.consume().await, site.files("index.deleted")), (span(0..14), vec![]));
    });
}
