//! Folders as Kafka leaves them, which Klamm itself never would.

use klamm_protocol::batch::BatchHeader;

use super::*;

/// A compacted partition after a crash of Kafka, with these files and its active segment's preallocated index.
async fn compacted(files: &[(i64, &str, &[i64])]) -> Site {
    let site = Site::new(|config| config.rules.require_keys = true).await;
    site.start().await.kill();
    for &(base, extension, offsets) in files {
        fs::write(site.file(base, extension), segment_with(offsets)).unwrap();
    }
    if let Some(active) = files.iter().filter(|file| file.1 == "log").map(|file| file.0).max() {
        fs::File::create(site.file(active, "index"))
            .unwrap()
            .set_len(site.config.segment_index_bytes)
            .unwrap();
    }
    site
}

#[test]
fn preallocated_zeros_are_trimmed_from_logs_and_indexes() {
    block_on(async {
        let site = Site::with_small_segments().await;
        let mut node = site.start().await;
        node.fill(15).await;
        node.stop().await;
        fs::remove_file(site.path(".kafka_cleanshutdown")).unwrap();
        let padded =
            [0, 10].map(|base| ["log", "index", "timeindex"].map(|extension| site.file(base, extension)));
        let lengths = || padded.as_flattened().iter().map(|path| len(path)).collect::<Vec<_>>();
        let exact = lengths();
        padded.as_flattened().iter().for_each(|path| edit(path, |bytes| bytes.resize(24_000, 0)));

        let node = site.start().await;
        assert_eq!(node.consume().await, span(0..15));
        node.stop().await;
        assert_eq!(lengths(), exact);
    });
}

#[test]
fn a_read_in_a_gap_gets_the_next_batch_even_from_a_later_segment() {
    block_on(async {
        let site = compacted(&[(0, "log", &[2, 5]), (10, "log", &[]), (20, "log", &[24, 25])]).await;
        for _ in 0..2 {
            let node = site.start().await;
            assert_eq!(node.consume().await, [2, 5, 24, 25]);
            assert_eq!(node.fetch(6, 1).await.unwrap(), [24]);
            node.stop().await;
        }
    });
}

#[test]
fn kafkas_gaps_outlast_the_sign_that_they_are_kafkas() {
    block_on(async {
        let site = compacted(&[(0, "log", &[0, 1]), (5, "log", &[5])]).await;
        site.start().await.kill();
        fs::remove_file(site.file(5, "index")).unwrap();
        assert_eq!(site.start().await.consume().await, [0, 1, 5]);
    });
}

#[test]
fn a_cleaners_checkpoint_explains_only_the_gaps_below_it() {
    block_on(async {
        let site = compacted(&[(0, "log", &[0, 1]), (5, "log", &[5]), (9, "log", &[9])]).await;
        fs::remove_file(site.file(9, "index")).unwrap();
        fs::write(site.path("cleaner-offset-checkpoint"), "0\n1\nt 0 5\n").unwrap();
        assert_eq!(site.start().await.consume().await, [0, 1, 5]);
    });
}

#[test]
fn a_gap_before_a_segment_without_an_index_is_a_lost_write_even_in_a_compacted_topic() {
    block_on(async {
        let site = compacted(&[(0, "log", &[0, 1]), (5, "log", &[5])]).await;
        fs::remove_file(site.file(5, "index")).unwrap();
        assert_eq!(site.start().await.consume().await, [0, 1]);
    });
}

#[test]
fn an_empty_batch_keeps_its_offsets_and_its_producer() {
    block_on(async {
        let site = compacted(&[]).await;
        let mut header = *from_producer(1, 0, 0, 3).header();
        (header.length, header.record_count) = (BatchHeader::SIZE as i32 - 12, 0);
        header.base_offset = Offset(0);
        header.crc = header.checksum(&[]);
        fs::write(site.file(0, "log"), header.to_bytes()).unwrap();
        let mut node = site.start().await;
        assert_eq!(
            code(node.try_append(from_producer(1, 0, 4, 1)).await),
            ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER
        );
        assert_eq!(node.append(from_producer(1, 0, 3, 1)).await, 3);
        assert_eq!(node.offset_at_time(T0).await, Some(3));
    });
}

#[test]
fn a_finished_cleaning_replaces_the_segments_it_covers() {
    block_on(async {
        let site = compacted(&[
            (0, "log", &[0, 1]),
            (2, "log", &[2, 3]),
            (4, "log", &[4]),
            (0, "log.swap", &[1, 3]),
            (0, "index.swap", &[]),
            (9, "index", &[]),
            (8, "log.deleted", &[8]),
        ])
        .await;
        assert_eq!(site.start().await.consume().await, [1, 3, 4]);
        assert_eq!(site.files("log").len(), 2);
        let is_leftover = |name: &String| name.ends_with(".swap") || name.ends_with(".deleted");
        assert!(!names(&site.path("t-0")).iter().any(is_leftover) && !site.file(9, "index").exists());
    });
}

#[test]
fn an_unfinished_cleaning_is_discarded() {
    block_on(async {
        let site = compacted(&[
            (0, "log", &[0, 1]),
            (2, "log", &[2, 3]),
            (0, "log.cleaned", &[1]),
            (2, "log.swap", &[3]),
        ])
        .await;
        assert_eq!(site.start().await.consume().await, [0, 1, 2, 3]);
        assert_eq!((site.files("log.cleaned"), site.files("log.swap")), (vec![], vec![]));
    });
}

#[test]
fn the_cleaners_progress_is_kept_and_explains_gaps() {
    block_on(async {
        let mut site = compacted(&[(0, "log", &[0, 7])]).await;
        site.config = LogConfig::default();
        fs::write(site.path("cleaner-offset-checkpoint"), "0\n2\ngone 0 4\nt 0 7\n").unwrap();
        assert_eq!(site.start().await.consume().await, [0, 7]);
        assert_eq!(site.text("cleaner-offset-checkpoint"), "0\n1\nt 0 7\n");
    });
}

#[test]
fn messages_of_an_old_format_are_refused_and_not_cut() {
    block_on(async {
        let site = compacted(&[]).await;
        let message = [&[1, 0][..], &T0.to_be_bytes(), &[0xff; 8]].concat();
        let mut checksum = flate2::Crc::new();
        checksum.update(&message);
        let bytes = [&[0; 8][..], &22_u32.to_be_bytes(), &checksum.sum().to_be_bytes(), &message].concat();
        fs::write(site.file(0, "log"), &bytes).unwrap();
        let refusal = site.refusal_to_start().await;
        assert!(refusal.contains("00000000000000000000.log holds messages in a format"), "{refusal}");
        assert_eq!(fs::read(site.file(0, "log")).unwrap(), bytes);
    });
}

#[test]
fn other_folders_are_left_alone_and_deleted_ones_go() {
    block_on(async {
        let site = Site::new(|_| {}).await;
        site.start().await.stop().await;
        let id = "0123456789abcdef0123456789abcdef";
        let kept = ["lost+found".to_owned(), "notes".into(), format!("u-0.{id}-stray")];
        let deleted = format!("t-0.{id}-delete");
        kept.iter().chain([&deleted]).for_each(|name| fs::create_dir(site.path(name)).unwrap());
        fs::write(site.path("t-0/notes.txt"), "mine").unwrap();

        let node = site.start().await;
        node.storage.sweep(time::instant()).await;
        assert!(kept.iter().all(|name| site.path(name).exists()) && !site.path(&deleted).exists());
        assert_eq!(site.text("t-0/notes.txt"), "mine");
        node.stop().await;

        fs::remove_dir_all(site.path("t-0")).unwrap();
        fs::create_dir(site.path(&format!("t-0.{id}-future"))).unwrap();
        site.start().await.stop().await;
        let is_kept = |name: &String| name.starts_with("t-0.") && name.ends_with("-stray");
        assert!(names(&site.path("")).iter().any(is_kept), "an unfinished copy may be all that is left");
    });
}

#[test]
fn the_entry_that_only_allows_gaps_does_not_explain_a_lost_first_record() {
    block_on(async {
        let site = compacted(&[(0, "log", &[]), (1, "log", &[1, 2])]).await;
        fs::remove_file(site.file(1, "index")).unwrap();
        fs::write(site.path("cleaner-offset-checkpoint"), "0\n1\nt 0 1\n").unwrap();
        assert_eq!(site.start().await.log.end_offset(), Offset(0));
    });
}
