//! Copying a leader's batches.

use super::*;

#[test]
fn a_copy_has_the_leaders_files_and_knows_its_epochs_and_producers() {
    block_on(async {
        let sites = [Site::with_small_segments().await, Site::with_small_segments().await];
        let (mut leader, mut follower) = (sites[0].start().await, sites[1].start().await);
        leader.fill(13).await;
        leader.log.assign_epoch(LeaderEpoch(4));
        leader.append(from_producer(9, 0, 0, 1)).await;
        leader.fill(11).await;

        let segments = [0, 10, 20].map(|base| fs::read(sites[0].file(base, "log")).unwrap());
        assert_eq!(follower.copy(segments.concat()).await.unwrap() as u64, 25 * BATCH);
        assert_eq!(follower.log.end_offset_for_epoch(LeaderEpoch(0)), Some((LeaderEpoch(0), Offset(13))));
        assert_eq!(follower.append(from_producer(9, 0, 0, 1)).await, 13, "a retry after a failover");
        leader.stop().await;
        follower.stop().await;
        assert_same_files(&sites[0], &sites[1]);
    });
}

#[test]
fn copying_stops_before_a_partial_batch_and_before_a_newer_epoch() {
    block_on(async {
        let site = Site::with_small_segments().await;
        let mut node = site.start().await;
        for cut_at in [BATCH + 5, BATCH + 100] {
            let from = node.log.end_offset().0;
            let reply = in_epoch(1, from..from + 2)[..cut_at as usize].to_vec();
            assert_eq!(node.copy(reply).await.unwrap() as u64, BATCH);
        }
        let reply = [in_epoch(1, 2..4), in_epoch(FETCH_EPOCH + 1, 4..5)].concat();
        assert_eq!(node.copy(reply).await.unwrap() as u64, 2 * BATCH);
        assert_eq!(node.copy(in_epoch(FETCH_EPOCH + 1, 4..5)).await.unwrap(), 0);
        assert_eq!(len(&site.file(0, "log")), 4 * BATCH);
    });
}

#[test]
fn an_unsound_batch_is_never_stored() {
    block_on(async {
        // Its base offset, which no checksum covers; its format; a record.
        for (byte, value) in [(7, 0), (0, 0xff), (16, 1), (100, 0)] {
            let site = Site::with_small_segments().await;
            let mut node = site.start().await;
            let mut reply = in_epoch(0, 0..4);
            reply[2 * BATCH as usize + byte] = value;
            assert_eq!(node.copy(reply.clone()).await.unwrap() as u64, 2 * BATCH);
            let rest = reply.split_off(2 * BATCH as usize);
            assert_eq!(code(node.copy(rest).await), ErrorCode::CORRUPT_MESSAGE, "byte {byte}");
            assert_eq!(node.consume().await, [0, 1]);
        }
    });
}

#[test]
fn an_epoch_led_without_a_write_leaves_no_trace_in_the_copied_history() {
    block_on(async {
        let site = Site::with_small_segments().await;
        let mut node = site.start().await;
        node.copy([in_epoch(1, 0..2), in_epoch(4, 2..5)].concat()).await.unwrap();
        node.log.assign_epoch(LeaderEpoch(5));
        node.copy([in_epoch(4, 5..7), in_epoch(6, 7..8)].concat()).await.unwrap();
        node.stop().await;
        assert_eq!(site.text("t-0/leader-epoch-checkpoint"), "0\n3\n1 0\n4 2\n6 7\n");
    });
}

#[test]
fn gaps_that_the_leaders_cleaner_left_are_read_across_and_survive_a_kill() {
    block_on(async {
        let site = Site::with_small_segments().await;
        let mut node = site.start().await;
        let offsets = [0, 1, 7, 8, 1 << 33, (1 << 33) + 2];
        node.copy(offsets.iter().flat_map(|&at| placed(record(T0), at)).collect()).await.unwrap();
        assert_eq!(node.fetch(4, 1).await.unwrap(), [7]);
        assert_eq!(node.fetch((1 << 33) + 1, 1).await.unwrap(), [(1 << 33) + 2]);
        node.kill();
        assert_eq!(site.start().await.consume().await, offsets);
    });
}

#[test]
fn the_high_watermark_enters_a_gap_only_once_the_batch_after_it_is_synced() {
    block_on(async {
        let site = Site::new(|config| config.flush_messages = 1).await;
        let mut node = site.start().await;
        node.copy(in_epoch(0, 7..8)).await.unwrap();
        assert_eq!(node.log.committable(), Offset(0));
        node.run_due_flush().await;
        assert_eq!(node.log.committable(), Offset(8));
    });
}

#[test]
fn a_log_that_starts_in_a_gap_takes_none_of_it_for_an_earlier_epoch() {
    block_on(async {
        let site = Site::with_small_segments().await;
        let mut node = site.start().await;
        node.log.restart_at(Offset(12)).await.unwrap();
        node.copy(in_epoch(3, 15..16)).await.unwrap();
        assert_eq!(node.log.end_offset_for_epoch(LeaderEpoch(2)), Some((LeaderEpoch(2), Offset(12))));
    });
}

#[test]
fn an_empty_log_takes_the_batch_that_straddles_its_start() {
    block_on(async {
        let site = Site::with_small_segments().await;
        let mut node = site.start().await;
        node.log.restart_at(Offset(12)).await.unwrap();
        node.copy([placed(records(&[T0; 5]), 10), in_epoch(0, 15..16)].concat()).await.unwrap();
        assert_eq!(node.consume().await, span(12..16));
        assert_eq!(code(node.copy(placed(records(&[T0; 5]), 14)).await), ErrorCode::CORRUPT_MESSAGE);
        node.stop().await;
        assert_eq!(site.start().await.consume().await, span(12..16));
    });
}

#[test]
fn the_log_start_follows_the_leaders_as_far_as_records_are_committed() {
    block_on(async {
        let mut site = Site::with_small_segments().await;
        site.config.delete = false;
        let mut node = site.start().await;
        node.copy(in_epoch(0, 0..25)).await.unwrap();
        node.log.advance_high_watermark(Offset(14));
        node.log.follow_start(Offset(22));
        node.log.follow_start(Offset(3));
        node.log.apply_retention(at(T0)).await.unwrap();
        node.run_due_flush().await;
        assert_eq!((node.log.start_offset(), site.files("log")), (Offset(14), vec![10, 20]));
    });
}

#[test]
fn a_copied_batch_that_is_due_a_sync_is_not_committable() {
    block_on(async {
        let site = Site::new(|config| config.flush_messages = 3).await;
        let mut node = site.start().await;
        node.copy(in_epoch(0, 0..5)).await.unwrap();
        assert_eq!(node.log.committable(), Offset(2));
        node.run_due_flush().await;
        assert_eq!(node.log.committable(), Offset(5));
    });
}
