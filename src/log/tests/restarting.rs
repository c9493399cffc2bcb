use super::*;

/// Every file under the partition's folder, with its contents.
fn contents(site: &Site) -> Vec<(String, Vec<u8>)> {
    let folder = site.path("t-0");
    names(&folder).into_iter().map(|name| (name.clone(), fs::read(folder.join(name)).unwrap())).collect()
}

#[test]
fn a_tail_torn_at_any_byte_leaves_the_whole_batches_before_it() {
    block_on(async {
        let site = Site::with_small_segments().await;
        site.start().await.kill();
        let whole = segment_with(&[0, 1, 2]);
        let header_and_a_bit = BATCH as usize - 2..BATCH as usize + 64;
        for cut in header_and_a_bit.chain((0..whole.len()).step_by(41)) {
            // A lost page may be missing, zeroed or stale.
            for filler in [None, Some(0x00), Some(0xa5)] {
                let mut torn = whole[..cut].to_vec();
                torn.extend(filler.iter().flat_map(|&byte| vec![byte; whole.len() - cut]));
                let intact = torn.iter().zip(&whole).take_while(|(torn, whole)| torn == whole).count();
                let kept = (intact as u64 / BATCH).cast_signed();
                fs::write(site.file(0, "log"), torn).unwrap();

                let mut node = site.start().await;
                assert_eq!(len(&site.file(0, "log")), kept.unsigned_abs() * BATCH, "cut at {cut}");
                node.fill(1).await;
                assert_eq!(node.consume().await, span(0..kept + 1), "cut at {cut}");
            }
        }
    });
}

#[test]
fn a_torn_tail_is_also_caught_after_a_clean_stop() {
    block_on(async {
        let tears: [fn(&mut Vec<u8>); 3] = [
            |bytes| bytes.truncate(bytes.len() - 7),
            |bytes| bytes.truncate(4 * BATCH as usize),
            |bytes| bytes[840] ^= 1,
        ];
        for tear in tears {
            let site = Site::with_small_segments().await;
            let mut node = site.start().await;
            node.fill(15).await;
            node.stop().await;
            edit(&site.file(10, "log"), tear);
            let node = site.start().await;
            assert_eq!((node.consume().await, node.log.high_watermark()), (span(0..14), Offset(14)));
            assert_eq!(site.text("recovery-point-offset-checkpoint"), "0\n1\nt 0 13\n");
        }
    });
}

#[test]
fn segments_after_lost_unsynced_records_are_dropped() {
    block_on(async {
        // Inside a batch, at the end of one, and the whole file.
        for kept_bytes in [Some(4 * BATCH + 9), Some(4 * BATCH), None] {
            let site = Site::with_small_segments().await;
            let mut node = site.start().await;
            node.fill(35).await;
            node.kill();
            match kept_bytes {
                Some(kept) => edit(&site.file(10, "log"), |bytes| bytes.truncate(kept as usize)),
                None => fs::remove_file(site.file(10, "log")).unwrap(),
            }
            let node = site.start().await;
            assert_eq!(node.consume().await, span(0..kept_bytes.map_or(10, |_| 14)));
            assert!(!site.files("log").contains(&20));
        }
    });
}

#[test]
fn a_base_offset_that_no_checksum_covers_is_checked_against_its_neighbour() {
    block_on(async {
        let site = Site::new(|_| {}).await;
        site.start().await.kill();
        fs::write(site.file(0, "log"), segment_with(&[0, 1, 66])).unwrap();
        assert_eq!(site.start().await.consume().await, [0, 1]);
    });
}

#[test]
fn surviving_a_kill_does_not_make_records_durable() {
    block_on(async {
        let site = Site::with_small_segments().await;
        let mut node = site.start().await;
        node.fill(25).await;
        node.kill();
        let mut node = site.start().await;
        assert_eq!((node.log.end_offset(), node.log.recovery_point()), (Offset(25), Offset(0)));
        assert_eq!(site.text("recovery-point-offset-checkpoint"), "0\n1\nt 0 0\n");
        node.run_due_flush().await;
        assert_eq!((node.log.recovery_point(), site.files("snapshot")), (Offset(20), vec![20]));
    });
}

#[test]
fn records_that_were_due_a_sync_get_it_before_anyone_can_read_them() {
    block_on(async {
        let site = Site::new(|config| config.flush_messages = 1).await;
        let mut node = site.start().await;
        node.fill(2).await;
        node.kill();
        assert_eq!(site.start().await.log.recovery_point(), Offset(2));
    });
}

#[test]
fn lost_or_bad_files_are_rebuilt_exactly() {
    block_on(async {
        let site = Site::with_small_segments().await;
        let mut node = site.start().await;
        for epoch in [0, 2, 5] {
            node.log.assign_epoch(LeaderEpoch(epoch));
            node.append(from_producer(epoch.into(), 0, 0, 2)).await;
            node.fill(8).await;
        }
        node.stop().await;
        let good = contents(&site);

        let mishaps: [fn(&Path); 5] = [
            |path| fs::remove_file(path).unwrap(),
            |path| edit(path, Vec::clear),
            |path| edit(path, |bytes| bytes.truncate(bytes.len() - 3)),
            |path| edit(path, |bytes| bytes.extend([0; 240])),
            |path| edit(path, |bytes| bytes.fill(0x7f)),
        ];
        for (name, _) in
            good.iter().filter(|(name, _)| name.ends_with("index") || name.ends_with("checkpoint"))
        {
            for (nth, mishap) in mishaps.iter().enumerate() {
                // An empty `.index` is merely a very sparse one.
                if name.ends_with(".index") && nth == 1 {
                    continue;
                }
                mishap(&site.path("t-0").join(name));
                site.start().await.stop().await;
                assert!(contents(&site) == good, "mishap {nth} of {name}");
            }
        }
    });
}

#[test]
fn an_idle_log_is_not_written_to_by_a_start_an_election_or_a_stop() {
    block_on(async {
        let site = Site::with_small_segments().await;
        let mut node = site.start().await;
        node.fill(15).await;
        node.stop().await;
        let long_ago = std::time::UNIX_EPOCH;
        let paths: Vec<_> = names(&site.path("t-0")).iter().map(|name| site.path("t-0").join(name)).collect();
        paths.iter().for_each(|path| fs::File::open(path).unwrap().set_modified(long_ago).unwrap());

        site.start().await.kill();
        let mut node = site.start().await;
        assert_eq!((node.log.recovery_point(), node.log.high_watermark()), (Offset(15), Offset(15)));
        node.log.assign_epoch(LeaderEpoch(9));
        node.stop().await;
        assert!(paths.iter().all(|path| fs::metadata(path).unwrap().modified().unwrap() == long_ago));
    });
}

#[test]
fn epochs_of_lost_records_are_forgotten() {
    block_on(async {
        let site = Site::with_small_segments().await;
        let mut node = site.start().await;
        node.fill(12).await;
        node.log.assign_epoch(LeaderEpoch(4));
        node.fill(2).await;
        node.run_due_flush().await;
        node.kill();
        edit(&site.file(10, "log"), |bytes| bytes.truncate(BATCH as usize));
        assert_eq!(site.start().await.log.latest_epoch(), Some(LeaderEpoch(0)));
        assert_eq!(site.text("t-0/leader-epoch-checkpoint"), "0\n1\n0 0\n");
    });
}

#[test]
fn a_log_that_ends_before_its_start_continues_from_the_start() {
    block_on(async {
        let site = Site::with_small_segments().await;
        let mut node = site.start().await;
        node.fill(8).await;
        node.log.delete_records(Offset(6)).unwrap();
        node.storage.checkpoint().await.unwrap();
        node.kill();
        edit(&site.file(0, "log"), |bytes| bytes.truncate(2 * BATCH as usize));
        let mut node = site.start().await;
        node.fill(1).await;
        assert_eq!((node.consume().await, site.files("log")), (vec![6], vec![6]));
    });
}

#[test]
fn a_stop_during_recovery_leaves_no_marker_and_forgets_nothing() {
    block_on(async {
        let site = Site::with_small_segments().await;
        let mut node = site.start().await;
        node.fill(15).await;
        node.log.delete_records(Offset(3)).unwrap();
        node.stop().await;

        let (storage, stop) = (site.lock().await.unwrap(), Latch::new());
        stop.set();
        assert!(storage.recover(&[site.replica("t", 0, 1000)], 1, &stop).await.unwrap().is_none());
        storage.close(None).await.unwrap();
        assert!(!site.path(".kafka_cleanshutdown").exists());
        drop(storage);
        assert_eq!(site.start().await.consume().await, span(3..15));
    });
}
