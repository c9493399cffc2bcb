//! What an operator may do to the files of a stopped node.

use super::*;

const MARKER: &str = ".kafka_cleanshutdown";

/// Segments at 0, 10 and 20.
async fn stopped_with_25_records() -> Site {
    let site = Site::with_small_segments().await;
    let mut node = site.start().await;
    node.fill(25).await;
    node.stop().await;
    site
}

#[test]
fn a_node_that_has_lost_records_since_its_clean_stop_does_not_claim_it() {
    let losses: [fn(&Site); 7] = [
        |site| fs::remove_dir_all(site.path("t-0")).unwrap(),
        |site| [0, 10, 20].into_iter().for_each(|base| fs::remove_file(site.file(base, "log")).unwrap()),
        |site| fs::remove_file(site.file(20, "log")).unwrap(),
        |site| edit(&site.file(20, "log"), |bytes| bytes.truncate(4 * BATCH as usize)),
        |site| edit(&site.file(20, "log"), |bytes| *bytes.last_mut().unwrap() ^= 1),
        |site| fs::remove_file(site.path("t-0/partition.metadata")).unwrap(),
        |site| fs::remove_file(site.path("recovery-point-offset-checkpoint")).unwrap(),
    ];
    block_on(async {
        for (case, lose) in losses.into_iter().enumerate() {
            let site = stopped_with_25_records().await;
            lose(&site);
            assert_eq!(site.lock().await.unwrap().previous_broker_epoch(), None, "case {case}");
        }
    });
}

#[test]
fn a_folder_moved_to_another_directory_and_a_removed_index_lose_nothing() {
    block_on(async {
        let site = Site::with_dirs(&["a", "b"]).await;
        let mut node = site.start().await;
        node.fill(5).await;
        node.stop().await;
        fs::remove_file(site.file(0, "index")).unwrap();
        fs::rename(site.path("t-0"), site.settings.log_dirs[1].join("t-0")).unwrap();
        let node = site.start().await;
        assert_eq!(node.storage.previous_broker_epoch(), Some(BrokerEpoch(7)));
        assert_eq!(node.log.end_offset(), Offset(5));
    });
}

#[test]
fn a_topic_id_that_is_empty_or_malformed_beside_records_is_refused_with_the_lines_to_write() {
    block_on(async {
        let site = stopped_with_25_records().await;
        let sound = site.text("t-0/partition.metadata");
        for contents in ["", "\r\n", "\0\0\0\0", "version: 0\ntopic_id: what"] {
            fs::write(site.path("t-0/partition.metadata"), contents).unwrap();
            let refusal = site.refusal_to_start().await;
            assert!(refusal.contains("t-0/partition.metadata is malformed"), "{refusal}");
            assert!(sound.lines().all(|line| refusal.contains(line)), "{refusal}");
            assert!(site.path(MARKER).exists());
        }
        fs::write(site.path("t-0/partition.metadata"), sound).unwrap();
        assert_eq!(site.start().await.consume().await, span(0..25));
    });
}

#[test]
fn an_empty_topic_id_without_records_is_an_unfinished_creation() {
    block_on(async {
        let site = Site::new(|_| {}).await;
        site.start().await.kill();
        fs::write(site.path("t-0/partition.metadata"), "").unwrap();
        assert_eq!(site.start().await.append(record(T0)).await, 0);
    });
}

#[test]
fn a_log_start_beyond_the_end_is_refused_after_a_clean_stop_however_often_it_is_tried() {
    block_on(async {
        let site = stopped_with_25_records().await;
        let set_start = |start| {
            fs::write(site.path("log-start-offset-checkpoint"), format!("0\n1\nt 0 {start}\n")).unwrap()
        };
        set_start(26);
        for without_index in [false, false, true] {
            if without_index {
                fs::remove_file(site.file(20, "index")).unwrap();
            }
            let refusal = site.refusal_to_start().await;
            assert!(refusal.contains("t-0 starts at offset 26, but its log ends at 25"), "{refusal}");
            assert_eq!(site.files("log"), [0, 10, 20]);
        }
        set_start(25);
        assert_eq!(site.start().await.log.start_offset(), Offset(25));
    });
}

#[test]
fn a_repair_takes_out_only_the_damaged_batches_and_the_gaps_survive_a_kill() {
    block_on(async {
        let site = stopped_with_25_records().await;
        let repair = async || site.lock().await.unwrap().repair("t-0").await;
        assert_eq!(repair().await.unwrap(), []);
        assert_eq!(site.lock().await.unwrap().previous_broker_epoch(), Some(BrokerEpoch(7)));

        // In a segment's first batch, in a length, in a segment's last batch, and in the active segment.
        let damaged = [(0, 100), (4, 9), (19, 100), (22, 100)];
        for (offset, byte) in damaged {
            let position = offset % 10 * BATCH as i64 + byte;
            edit(&site.file(offset / 10 * 10, "log"), |bytes| bytes[position as usize] ^= 0x10);
        }
        let excisions = repair().await.unwrap();
        assert_eq!(
            Vec::from_iter(excisions.iter().map(|it| (it.from, it.until, len(&it.kept_in)))),
            damaged.map(|(offset, _)| (Offset(offset), Some(Offset(offset + 1)), BATCH))
        );
        assert_eq!(repair().await.unwrap(), []);

        let mut node = site.start().await;
        assert_eq!(node.storage.previous_broker_epoch(), None);
        node.fill(1).await;
        node.storage.checkpoint().await.unwrap();
        node.kill();
        assert!(repair().await.unwrap_err().to_string().contains("was not stopped cleanly"));
        let mut node = site.start().await;
        node.fill(1).await;
        let kept = (0..27).filter(|offset| damaged.iter().all(|(lost, _)| lost != offset));
        assert_eq!(node.consume().await, Vec::from_iter(kept));
    });
}
