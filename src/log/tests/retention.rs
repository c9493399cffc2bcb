use std::time::Duration;

use super::*;

async fn site_with(adjust: impl FnOnce(&mut LogConfig)) -> Site {
    let mut site = Site::with_small_segments().await;
    site.config.retention_ms = None;
    adjust(&mut site.config);
    site
}

async fn retain(node: &mut Node, now_ms: i64) -> i64 {
    node.log.apply_retention(at(now_ms)).await.unwrap();
    if node.log.next_flush().is_some() {
        node.run_due_flush().await;
    }
    node.log.start_offset().0
}

#[test]
fn retention_by_size_keeps_at_least_the_limit() {
    block_on(async {
        let site = site_with(|config| config.retention_bytes = Some(16 * BATCH)).await;
        let mut node = site.start().await;
        node.fill(35).await;
        assert_eq!(retain(&mut node, T0).await, 10);
        node.fill(1).await;
        assert_eq!(retain(&mut node, T0).await, 20);
        assert_eq!(
            [site.files("log"), site.files("index"), site.files("snapshot")],
            [vec![20, 30], vec![20], vec![30]]
        );
        assert_eq!(node.consume().await, span(20..36));
    });
}

#[test]
fn retention_by_time_goes_by_a_segments_latest_record_also_after_a_restart() {
    block_on(async {
        let site = site_with(|config| config.retention_ms = Some(100)).await;
        let mut node = site.start().await;
        node.append(record(T0 + 50)).await;
        node.fill(24).await;
        node.append(record(T0 + 900)).await;
        node.stop().await;
        let mut node = site.start().await;
        assert_eq!(retain(&mut node, T0 + 150).await, 0);
        assert_eq!(retain(&mut node, T0 + 151).await, 20);
    });
}

#[test]
fn records_without_timestamps_age_with_their_file() {
    block_on(async {
        let site = site_with(|config| config.retention_ms = Some(60_000)).await;
        let mut node = site.start().await;
        node.append(record(-1)).await;
        assert_eq!(retain(&mut node, time::wall_ms()).await, 0);
        assert_eq!(retain(&mut node, time::wall_ms() + 120_000).await, 1);
    });
}

#[test]
fn when_everything_expires_the_offsets_carry_on() {
    block_on(async {
        let site = site_with(|config| config.retention_ms = Some(100)).await;
        let mut node = site.start().await;
        node.fill(15).await;
        assert_eq!(retain(&mut node, T0 + 1000).await, 15);
        assert_eq!(retain(&mut node, i64::MAX).await, 15);
        node.kill();
        let mut node = site.start().await;
        assert_eq!((site.files("log"), site.files("log.deleted")), (vec![15], vec![]));
        assert_eq!(node.append(record(T0)).await, 15);
    });
}

#[test]
fn nothing_at_or_above_the_high_watermark_is_deleted() {
    block_on(async {
        let site =
            site_with(|config| (config.retention_ms, config.retention_bytes) = (Some(0), Some(0))).await;
        let mut node = site.start().await;
        node.fill(19).await;
        for _ in 0..6 {
            node.log.append(record(T0), LeaderEpoch(0), at(T0)).await.unwrap();
        }
        assert_eq!(retain(&mut node, T0 + 1000).await, 10);
    });
}

#[test]
fn a_topic_that_is_only_compacted_keeps_everything() {
    block_on(async {
        let site = site_with(|config| (config.delete, config.retention_bytes) = (false, Some(0))).await;
        let mut node = site.start().await;
        node.fill(15).await;
        assert_eq!(retain(&mut node, T0).await, 0);
        assert_eq!(code(node.log.delete_records(Offset(1))), ErrorCode::POLICY_VIOLATION);
    });
}

#[test]
fn deleted_records_stay_deleted_and_their_segments_go() {
    block_on(async {
        let site = site_with(|_| {}).await;
        let mut node = site.start().await;
        node.fill(25).await;
        for bad in [-2, 26] {
            assert_eq!(code(node.log.delete_records(Offset(bad))), ErrorCode::OFFSET_OUT_OF_RANGE);
        }
        assert_eq!(node.log.delete_records(Offset(13)).unwrap(), Offset(13));
        assert_eq!(node.log.delete_records(Offset(5)).unwrap(), Offset(13));
        node.storage.checkpoint().await.unwrap();
        node.kill();

        let mut node = site.start().await;
        assert_eq!((retain(&mut node, T0).await, site.files("log")), (13, vec![10, 20]));
        assert_eq!(node.consume().await, span(13..25));
        assert_eq!(node.log.delete_records(Offset::NONE).unwrap(), Offset(25));
    });
}

#[test]
fn a_reply_in_flight_outlasts_retention_for_a_while() {
    block_on(async {
        let site = site_with(|config| config.retention_bytes = Some(1)).await;
        let mut node = site.start().await;
        node.fill(21).await;
        let range = node.log.read(Offset(8), Bound::LogEnd, 1 << 20, true).await.unwrap().range.unwrap();
        retain(&mut node, T0).await;
        node.storage.sweep(time::instant()).await;
        assert_eq!(site.files("log.deleted"), [0, 10]);

        node.storage.sweep(time::instant() + site.config.file_delete_delay).await;
        assert_eq!(site.files("log.deleted"), [0]);
        assert_eq!(offsets_in(Some(range.clone())).await, [8, 9]);

        node.storage.sweep(time::instant() + Duration::from_secs(3600)).await;
        assert!(site.files("log.deleted").is_empty());
        assert!(!range.is_intact() && range.open().await.is_err());
    });
}

#[test]
fn an_idle_partition_moves_its_index_out_of_memory() {
    block_on(async {
        let site = Site::new(|config| (config.index_interval_bytes, config.retention_ms) = (0, None)).await;
        let mut node = site.start().await;
        node.fill(100).await;
        retain(&mut node, T0).await;
        assert!(site.files("index").is_empty());
        retain(&mut node, T0).await;
        assert_eq!(len(&site.file(0, "index")), 99 * 8);
        assert_eq!(node.consume().await, span(0..100));
    });
}
