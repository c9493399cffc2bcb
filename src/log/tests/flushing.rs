use std::time::Duration;

use super::*;

#[test]
fn a_roll_leaves_the_sync_to_a_flush_that_runs_beside_appends() {
    block_on(async {
        let site = Site::with_small_segments().await;
        let mut node = site.start().await;
        node.fill(10).await;
        assert_eq!(node.log.next_flush(), None);
        node.fill(1).await;
        let flush = node.log.begin_flush(time::instant()).unwrap();
        assert_eq!(node.log.next_flush(), None);

        node.fill(10).await;
        let flushed = flush.run().await;
        assert_eq!(node.log.recovery_point(), Offset(0));
        node.log.finish_flush(flushed).unwrap();
        assert_eq!((node.log.recovery_point(), site.files("timeindex")), (Offset(10), vec![0]));
        node.run_due_flush().await;
        assert_eq!((node.log.recovery_point(), site.files("snapshot")), (Offset(20), vec![10, 20]));
        assert_eq!(node.log.next_flush(), None);
    });
}

#[test]
fn the_high_watermark_waits_for_an_append_that_is_due_a_sync() {
    block_on(async {
        let site = Site::new(|config| config.flush_messages = 3).await;
        let mut node = site.start().await;
        node.fill(4).await;
        assert_eq!(node.log.high_watermark(), Offset(2));
        let flush = node.log.begin_flush(time::instant()).unwrap();
        node.fill(2).await;
        node.log.finish_flush(flush.run().await).unwrap();
        assert_eq!(node.log.committable(), Offset(4));
        node.run_due_flush().await;
        assert_eq!((node.log.committable(), node.log.next_flush()), (Offset(6), None));
    });
}

#[test]
fn flush_ms_is_a_deadline_only_while_something_is_unsynced() {
    block_on(async {
        let site = Site::new(|config| config.flush_ms = 3_600_000).await;
        let mut node = site.start().await;
        assert_eq!(node.log.next_flush(), None);
        node.fill(1).await;
        let due = node.log.next_flush().unwrap();
        assert!(node.log.begin_flush(time::instant()).is_none());
        let flush = node.log.begin_flush(due).unwrap();
        node.log.finish_flush(flush.run().await).unwrap();
        assert_eq!((node.log.recovery_point(), node.log.next_flush()), (Offset(1), None));
        node.fill(1).await;
        assert_eq!(node.log.next_flush(), Some(due + Duration::from_secs(3600)));
    });
}

#[test]
fn a_checkpoint_never_vouches_for_indexes_that_were_not_written() {
    block_on(async {
        let site = Site::with_small_segments().await;
        let mut node = site.start().await;
        node.fill(5).await;
        node.stop().await;

        // The indexes on disk now end at offset 4, and the latest record of the segment comes after that.
        let mut node = site.start().await;
        node.append(record(T0 + 500)).await;
        node.fill(4).await;
        node.log.flush().await.unwrap();
        node.fill(1).await;
        node.storage.checkpoint().await.unwrap();
        assert_eq!(site.text("recovery-point-offset-checkpoint"), "0\n1\nt 0 9\n");
        node.kill();
        assert_eq!(site.start().await.offset_at_time(T0 + 400).await, Some(5));
    });
}

#[test]
fn a_failed_flush_claims_nothing_and_is_tried_again_later() {
    block_on(async {
        let site = Site::with_small_segments().await;
        let mut node = site.start().await;
        node.fill(11).await;
        fs::create_dir(site.file(10, "snapshot.tmp")).unwrap();
        let flush = node.log.begin_flush(time::instant()).unwrap();
        let before = time::instant();
        assert!(node.log.finish_flush(flush.run().await).is_err());
        assert_eq!(node.log.recovery_point(), Offset(0));

        fs::remove_dir(site.file(10, "snapshot.tmp")).unwrap();
        assert!(node.log.begin_flush(before).is_none());
        let flush = node.log.begin_flush(node.log.next_flush().unwrap()).unwrap();
        node.log.finish_flush(flush.run().await).unwrap();
        assert_eq!((node.log.recovery_point(), len(&site.file(0, "index"))), (Offset(10), 4 * 8));
    });
}

#[test]
fn a_flush_that_is_overtaken_by_the_close_writes_nothing() {
    block_on(async {
        let site = Site::with_small_segments().await;
        let mut node = site.start().await;
        node.fill(11).await;
        let late = node.log.begin_flush(time::instant()).unwrap();
        node.log.assign_epoch(LeaderEpoch(1));
        node.fill(1).await;
        node.log.close().await.unwrap();
        node.log.finish_flush(late.run().await).unwrap();
        assert_eq!(site.text("t-0/leader-epoch-checkpoint"), "0\n2\n0 0\n1 11\n");
        assert_eq!(code(node.try_append(record(T0)).await), ErrorCode::KAFKA_STORAGE_ERROR);
    });
}

#[test]
fn the_metadata_log_is_always_verified_and_is_in_no_checkpoint() {
    block_on(async {
        let site = Site::new(|_| {}).await;
        let config = Arc::new(site.config.clone());
        let node = site.start().await;
        let mut log = node.storage.open_metadata_log(Arc::clone(&config)).await.unwrap();
        for _ in 0..3 {
            log.append(record(T0), LeaderEpoch(1), at(T0)).await.unwrap();
        }
        log.close().await.unwrap();
        node.stop().await;
        assert_eq!(site.text("recovery-point-offset-checkpoint"), "0\n1\nt 0 0\n");
        assert_eq!(
            site.text("__cluster_metadata-0/partition.metadata"),
            "version: 0\ntopic_id: AAAAAAAAAAAAAAAAAAAAAQ"
        );

        edit(&site.path("__cluster_metadata-0/00000000000000000000.log"), |bytes| bytes[500] ^= 1);
        let log = site.lock().await.unwrap().open_metadata_log(config).await.unwrap();
        assert_eq!((log.end_offset(), log.recovery_point()), (Offset(2), Offset(2)));
        assert_eq!(log.last_record_epoch(), Some(LeaderEpoch(1)));
    });
}

#[test]
fn logs_that_close_together_leave_the_files_that_each_would_alone() {
    block_on(async {
        let site = Site::with_small_segments().await;
        let replicas = Vec::from_iter((0..40).map(|index| site.replica("t", index, 1000)));
        for round in 1..=2 {
            let (storage, mut logs) = site.try_start(&replicas).await.unwrap();
            for log in &mut logs {
                for sequence in 13 * (round - 1)..13 * round {
                    log.append(from_producer(1, 0, sequence, 1), LeaderEpoch(round), at(T0)).await.unwrap();
                }
                log.close().await.unwrap();
            }
            storage.close(Some(BrokerEpoch(7))).await.unwrap();

            let [first, last] = ["t-0", "t-39"].map(|folder| {
                let read = |name: String| (fs::read(site.path(folder).join(&name)).unwrap(), name);
                Vec::from_iter(names(&site.path(folder)).into_iter().map(read))
            });
            assert!(first == last, "{:?}", names(&site.path("t-39")));
            let points = site.text("recovery-point-offset-checkpoint");
            assert_eq!(points.matches(&format!(" {}\n", 13 * round)).count(), 40);
            assert!(site.path(".kafka_cleanshutdown").exists());
        }
    });
}
