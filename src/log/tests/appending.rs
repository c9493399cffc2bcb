use super::*;

#[test]
fn a_closed_log_has_kafkas_files_byte_for_byte() {
    block_on(async {
        let site = Site::with_small_segments().await;
        let mut node = site.start().await;
        node.log.assign_epoch(LeaderEpoch(3));
        node.fill(6).await;
        node.stop().await;

        assert_eq!(len(&site.file(0, "log")), 6 * BATCH);
        let index: Vec<_> = [2, 340, 4, 680].into_iter().flat_map(u32::to_be_bytes).collect();
        assert_eq!(fs::read(site.file(0, "index")).unwrap(), index);
        let time_entry =
            |offset: i64| [&(T0 + offset).to_be_bytes()[..], &offset.to_be_bytes()[4..]].concat();
        assert_eq!(fs::read(site.file(0, "timeindex")).unwrap(), [2, 4, 5].map(time_entry).concat());
        assert_eq!(fs::read(site.file(6, "snapshot")).unwrap(), [0, 1, 0x48, 0x67, 0x4b, 0xc7, 0, 0, 0, 0]);
        assert_eq!(site.text("t-0/leader-epoch-checkpoint"), "0\n1\n3 0\n");
        assert_eq!(site.text("t-0/partition.metadata"), "version: 0\ntopic_id: AAAAAAAAAAAAAAAAAAAD6A");
        assert_eq!(site.text("recovery-point-offset-checkpoint"), "0\n1\nt 0 6\n");
        assert_eq!(site.text("replication-offset-checkpoint"), "0\n1\nt 0 6\n");
        assert_eq!(site.text("log-start-offset-checkpoint"), "0\n0\n");
        assert_eq!(site.text(".kafka_cleanshutdown"), r#"{"version":0,"brokerEpoch":7}"#);
    });
}

#[test]
fn a_segment_rolls_when_the_next_batch_would_not_fit() {
    block_on(async {
        let site = Site::with_small_segments().await;
        let mut node = site.start().await;
        node.fill(21).await;
        assert_eq!(site.files("log"), [0, 10, 20]);
        assert_eq!(node.log.size(), 21 * BATCH);
    });
}

#[test]
fn a_batch_larger_than_a_segment_is_refused_and_leaves_no_trace() {
    block_on(async {
        let site = Site::with_small_segments().await;
        let mut node = site.start().await;
        node.fill(1).await;
        assert_eq!(code(node.try_append(records(&[T0; 20])).await), ErrorCode::RECORD_LIST_TOO_LARGE);
        assert_eq!((site.files("log"), len(&site.file(0, "log"))), (vec![0], BATCH));
        assert_eq!(node.append(record(T0)).await, 1);
    });
}

#[test]
fn a_segment_rolls_by_the_timestamps_of_its_records() {
    block_on(async {
        let site = Site::new(|config| config.segment_ms = 1000).await;
        let mut node = site.start().await;
        for timestamp in [T0, T0 + 1000, T0 + 1001, T0, T0 + 2002] {
            node.append(record(timestamp)).await;
        }
        assert_eq!(site.files("log"), [0, 2, 4]);
    });
}

#[test]
fn jitter_rolls_segments_early_and_unevenly() {
    block_on(async {
        let site = Site::new(|config| (config.segment_ms, config.segment_jitter_ms) = (20, 10)).await;
        let mut node = site.start().await;
        node.fill(400).await;
        let lengths: Vec<_> = site.files("log").windows(2).map(|pair| pair[1] - pair[0]).collect();
        assert!(lengths.iter().all(|length| (12..=21).contains(length)), "{lengths:?}");
        assert!(lengths.iter().any(|&length| length != lengths[0]), "{lengths:?}");
    });
}

#[test]
fn records_without_timestamps_roll_by_the_clock() {
    block_on(async {
        let site = Site::new(|config| config.segment_ms = 60_000).await;
        let mut node = site.start().await;
        for elapsed in [0, 30_000, 600_000] {
            node.log.append(record(-1), LeaderEpoch(0), at(time::wall_ms() + elapsed)).await.unwrap();
        }
        assert_eq!(site.files("log"), [0, 2]);
    });
}

#[test]
fn a_full_index_rolls_the_segment_and_never_outgrows_its_limit() {
    block_on(async {
        let site =
            Site::new(|config| (config.segment_index_bytes, config.index_interval_bytes) = (48, 0)).await;
        let mut node = site.start().await;
        node.fill(9).await;
        node.stop().await;
        assert_eq!(site.files("log"), [0, 4, 8]);
        assert!(len(&site.file(0, "timeindex")) <= 48);
    });
}

#[test]
fn an_offset_that_an_index_cannot_hold_rolls_the_segment() {
    block_on(async {
        let site = Site::new(|config| config.rules.require_keys = true).await;
        site.start().await.kill();
        let last = i64::from(i32::MAX);
        fs::write(site.file(0, "log"), segment_with(&[0, last - 1])).unwrap();
        let mut node = site.start().await;
        node.append(record(T0)).await;
        node.append(record(T0)).await;
        assert_eq!(site.files("log"), [0, last + 1]);
        assert_eq!(node.consume().await, [0, last - 1, last, last + 1]);
    });
}

#[test]
fn a_new_configuration_applies_to_the_next_append() {
    block_on(async {
        let site = Site::new(|_| {}).await;
        let mut node = site.start().await;
        node.fill(3).await;
        node.log.reconfigure(Arc::new(LogConfig { segment_bytes: 2 * BATCH, ..site.config.clone() }));
        node.fill(3).await;
        assert_eq!(site.files("log"), [0, 3, 5]);
    });
}

#[test]
fn an_append_that_cannot_open_its_segment_changes_nothing() {
    block_on(async {
        let site = Site::new(|_| {}).await;
        let mut node = site.start().await;
        fs::rename(site.path("t-0"), site.path("away")).unwrap();
        assert_eq!(code(node.try_append(from_producer(1, 0, 0, 1)).await), ErrorCode::KAFKA_STORAGE_ERROR);
        fs::rename(site.path("away"), site.path("t-0")).unwrap();
        assert!(!node.try_append(from_producer(1, 0, 0, 1)).await.unwrap().duplicate);
        assert_eq!(node.consume().await, [0]);
    });
}

#[test]
fn an_abandoned_append_takes_the_log_offline_and_withholds_the_marker() {
    block_on(async {
        let site = Site::new(|_| {}).await;
        let pool = Pool::start("io", 1).unwrap();
        let storage = Storage::open(site.settings.clone(), &pool).await.unwrap();
        storage.recover(&[], 1, &Latch::new()).await.unwrap();
        let mut log = storage.create(&[site.replica("t", 0, 1000)]).await.remove(0).unwrap();

        // With the pool's one thread kept busy, the append is left waiting for its descriptor.
        let (release, released) = std::sync::mpsc::channel::<()>();
        klamm_runtime::select! {
            _ = pool.run(move || released.recv()) => unreachable!(),
            _ = log.append(record(T0), LeaderEpoch(0), at(T0)) => unreachable!(),
            () = std::future::ready(()) => drop(release),
        }
        assert_eq!(
            code(log.append(record(T0), LeaderEpoch(0), at(T0)).await),
            ErrorCode::KAFKA_STORAGE_ERROR
        );
        assert!(log.close().await.is_err());
        storage.close(None).await.unwrap();
        assert!(!site.path(".kafka_cleanshutdown").exists());
    });
}
