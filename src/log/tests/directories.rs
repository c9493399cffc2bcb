use std::time::Duration;

use super::*;

fn folders(site: &Site, dir: usize) -> Vec<String> {
    let dir = &site.settings.log_dirs[dir];
    names(dir).into_iter().filter(|name| dir.join(name).is_dir()).collect()
}

/// The segment files under `root` that this process has open.
#[cfg(target_os = "linux")]
fn open_segments(root: &Path) -> usize {
    let targets =
        fs::read_dir("/proc/self/fd").unwrap().filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
    // The reserve has no name, and so no extension.
    targets.filter(|target| target.starts_with(root) && target.extension().is_some()).count()
}

#[test]
fn a_directory_that_is_not_ours_is_refused_and_nothing_is_touched() {
    block_on(async {
        let site = Site::with_dirs(&["a", "b"]).await;
        let [ours, other] = &site.settings.log_dirs[..] else { unreachable!() };
        let assert_refused = async |cause: &str| {
            let before = (names(ours), names(other));
            let refusal = site.refusal_to_start().await;
            assert!(refusal.starts_with(other.to_str().unwrap()) && refusal.contains(cause), "{refusal}");
            assert_eq!((names(ours), names(other)), before);
        };
        fs::remove_file(other.join("meta.properties")).unwrap();
        assert_refused("is not formatted").await;
        format(other, "cluster", 2).await;
        assert_refused("node.id 2").await;
        format(other, "another", 1).await;
        assert_refused("cluster.id \"another\"").await;
        fs::copy(ours.join("meta.properties"), other.join("meta.properties")).unwrap();
        assert_refused("same directory.id").await;
        format(other, "cluster", 1).await;
        fs::create_dir(other.join(METADATA_FOLDER)).unwrap();
        assert_refused("metadata.log.dir").await;
    });
}

#[test]
fn a_directory_is_locked_for_as_long_as_it_is_in_use() {
    block_on(async {
        let site = Site::new(|_| {}).await;
        let node = site.start().await;
        assert!(site.refusal_to_start().await.contains("is locked"));
        node.stop().await;
        assert!(site.lock().await.is_ok());
    });
}

#[test]
fn a_directory_without_an_id_gets_one_for_good() {
    block_on(async {
        let site = Site::new(|_| {}).await;
        fs::write(
            site.path("meta.properties"),
            "\u{feff}#old\r\n version = 1 \r\n\r\nnode.id=1\r\ncluster.id=c \r\n",
        )
        .unwrap();
        let ids = site.lock().await.unwrap().directory_ids();
        let storage = site.lock().await.unwrap();
        assert_eq!((storage.directory_ids(), storage.cluster_id()), (ids, "c"));
    });
}

#[test]
fn the_metadata_directory_may_be_apart_and_then_holds_no_partitions() {
    block_on(async {
        let mut site = Site::with_dirs(&["meta", "a"]).await;
        let metadata_dir = site.settings.log_dirs.remove(0);
        let node = site.start().await;
        assert!(!node.storage.directory_ids().contains(&node.storage.metadata_directory_id()));
        node.storage.open_metadata_log(Arc::default()).await.unwrap();
        node.stop().await;
        assert_eq!(names(&metadata_dir), [".lock", METADATA_FOLDER, "meta.properties"]);
    });
}

#[test]
fn the_previous_epoch_counts_only_if_every_directory_has_it() {
    block_on(async {
        let site = Site::with_dirs(&["a", "b"]).await;
        site.start().await.stop().await;
        // A start that never gets as far as the logs leaves the markers as they are.
        site.lock().await.unwrap().close(None).await.unwrap();
        assert_eq!(site.lock().await.unwrap().previous_broker_epoch(), Some(BrokerEpoch(7)));
        fs::remove_file(site.path(".kafka_cleanshutdown")).unwrap();
        assert_eq!(site.lock().await.unwrap().previous_broker_epoch(), None);
        site.start().await.kill();
        assert!(!site.settings.log_dirs[1].join(".kafka_cleanshutdown").exists());
    });
}

#[test]
fn a_partition_goes_where_it_is_wanted_or_else_to_the_emptiest_directory() {
    block_on(async {
        let site = Site::with_dirs(&["a", "b"]).await;
        let (storage, _) = site.try_start(&[]).await.unwrap();
        let mut replicas: Vec<_> = (0..5).map(|index| site.replica("t", index, 1000)).collect();
        replicas[1].directory = Some(storage.directory_ids()[0]);
        assert!(storage.create(&replicas).await.iter().all(Result::is_ok));
        assert_eq!(folders(&site, 0), ["t-0", "t-1", "t-4"]);
        assert_eq!(folders(&site, 1), ["t-2", "t-3"]);

        let bad = ["t", "../escape", "__cluster_metadata"].map(|topic| site.replica(topic, 0, 2000));
        assert!(storage.create(&bad).await.iter().all(Result::is_err));
        assert_eq!(names(site.root.path()), ["a", "b"]);
    });
}

#[test]
fn one_partition_in_two_directories_stops_the_start() {
    block_on(async {
        let site = Site::with_dirs(&["a", "b"]).await;
        site.start().await.stop().await;
        let copy = site.settings.log_dirs[1].join("t-0");
        fs::create_dir(&copy).unwrap();
        fs::copy(site.path("t-0/partition.metadata"), copy.join("partition.metadata")).unwrap();
        assert!(site.refusal_to_start().await.contains("hold the same partition"));
    });
}

#[test]
fn a_topic_made_again_while_the_node_was_down_starts_empty() {
    block_on(async {
        let site = Site::new(|_| {}).await;
        let mut node = site.start().await;
        node.fill(5).await;
        node.log.delete_records(Offset(4)).unwrap();
        node.stop().await;

        let (_storage, logs) = site.try_start(&[site.replica("t", 0, 2000)]).await.unwrap();
        assert_eq!((logs[0].start_offset(), logs[0].end_offset()), (Offset(0), Offset(0)));
        let [live, stray] = &folders(&site, 0)[..] else { panic!("the old log is kept beside the new") };
        assert!(live == "t-0" && stray.ends_with("-stray"));
        assert_eq!(len(&site.path(stray).join("00000000000000000000.log")), 5 * BATCH);
    });
}

#[test]
fn a_new_topic_inherits_nothing_from_the_deleted_one_of_its_name() {
    block_on(async {
        let site = Site::with_small_segments().await;
        let mut node = site.start().await;
        node.fill(12).await;
        node.log.delete_records(Offset(4)).unwrap();
        node.storage.checkpoint().await.unwrap();
        let reply = node.log.read(Offset(8), Bound::LogEnd, 1 << 20, true).await.unwrap().range;
        let flush = node.log.begin_flush(time::instant()).unwrap();
        node.storage.delete(&mut node.log).await.unwrap();
        assert!(node.fetch(8, 1).await.is_err() && node.try_append(record(T0)).await.is_err());

        let again = [site.replica("t", 0, 2000)];
        let mut log = node.storage.create(&again).await.remove(0).unwrap();
        log.append(record(T0), LeaderEpoch(0), at(T0)).await.unwrap();
        // What was under way for the old log still reaches the old files, and only those.
        assert_eq!(offsets_in(reply).await, [8, 9]);
        node.log.finish_flush(flush.run().await).unwrap();
        assert_eq!(names(&site.path("t-0")), ["00000000000000000000.log", "partition.metadata"]);
        node.storage.sweep(time::instant() + site.config.file_delete_delay).await;
        assert_eq!(folders(&site, 0), ["t-0"]);

        node.kill();
        let (_storage, logs) = site.try_start(&again).await.unwrap();
        assert_eq!((logs[0].start_offset(), logs[0].end_offset()), (Offset(0), Offset(1)));
    });
}

#[test]
fn a_folder_without_a_topic_id_is_a_stray_unless_it_was_never_used() {
    block_on(async {
        for (records, fate) in [(0, "-delete"), (1, "-stray")] {
            let site = Site::new(|_| {}).await;
            let mut node = site.start().await;
            node.fill(records).await;
            node.kill();
            fs::remove_file(site.path("t-0/partition.metadata")).unwrap();
            assert_eq!(site.start().await.log.end_offset(), Offset(0));
            assert!(folders(&site, 0)[1].ends_with(fate));
        }
    });
}

#[test]
fn a_log_that_cannot_be_opened_fails_the_start_and_costs_the_marker() {
    block_on(async {
        let site = Site::new(|_| {}).await;
        site.start().await.stop().await;
        fs::write(site.file(0, "log.swap"), [0; 34]).unwrap();
        let storage = site.lock().await.unwrap();
        let outcome = storage.recover(&[site.replica("t", 0, 1000)], 1, &Latch::new()).await;
        assert!(outcome.is_err_and(|error| error.to_string().contains("log.swap")));
        storage.close(None).await.unwrap();
        assert!(!site.path(".kafka_cleanshutdown").exists());
    });
}

#[cfg(target_os = "linux")]
#[test]
fn many_partitions_share_few_descriptors_and_idle_ones_hold_none() {
    block_on(async {
        let site = Site::new(|_| {}).await;
        let replicas: Vec<_> = (0..20).map(|index| site.replica("t", index, 1000)).collect();
        let (storage, mut logs) = site.try_start(&replicas).await.unwrap();
        assert_eq!(open_segments(site.root.path()), 0);
        for round in 0..2 {
            for log in &mut logs {
                assert_eq!(
                    log.append(record(T0), LeaderEpoch(0), at(T0)).await.unwrap().base_offset,
                    Offset(round)
                );
            }
            assert_eq!(open_segments(site.root.path()), site.settings.max_open_files);
        }
        for minutes in [1, 2] {
            storage.sweep(time::instant() + Duration::from_secs(60 * minutes)).await;
        }
        assert_eq!(open_segments(site.root.path()), 0);
    });
}
