//! Bytes that change after they were synced.

use super::*;

async fn stopped_with_three_segments() -> Site {
    let site = Site::with_small_segments().await;
    let mut node = site.start().await;
    node.fill(28).await;
    node.stop().await;
    site
}

async fn assert_damaged(node: &Node, offset: i64, file: &Path) {
    let error = node.fetch(offset, 1).await.unwrap_err();
    let text = error.to_string();
    assert!(text.contains(file.to_str().unwrap()) && text.contains(&format!("offset {offset}")), "{text}");
    assert_eq!(error.refusal().code, ErrorCode::CORRUPT_MESSAGE);
}

#[test]
fn a_corrupt_batch_is_reported_and_all_around_it_is_kept() {
    block_on(async {
        // Its base offset, its length, its format and a record; in a closed segment and in the last.
        for (base, byte) in [(0, 7), (0, 11), (0, 16), (0, 100), (20, 7), (20, 10), (20, 100)] {
            let site = stopped_with_three_segments().await;
            edit(&site.file(base, "log"), |bytes| bytes[3 * BATCH as usize + byte] ^= 0x43);
            fs::remove_file(site.file(base, "index")).unwrap();

            let mut node = site.start().await;
            node.fill(1).await;
            assert_eq!(node.fetch(base, 1 << 20).await.unwrap(), span(base..base + 3), "byte {byte}");
            assert_damaged(&node, base + 3, &site.file(base, "log")).await;
            assert_eq!(node.consume_from(base + 4).await, span(base + 4..29));
            assert_eq!(node.log.size(), 29 * BATCH);
        }
    });
}

#[test]
fn a_synced_segment_that_lost_its_end_does_not_take_the_later_ones_with_it() {
    block_on(async {
        let site = stopped_with_three_segments().await;
        edit(&site.file(0, "log"), |bytes| bytes.truncate(bytes.len() - 200));
        let node = site.start().await;
        assert_eq!(node.fetch(5, 1 << 20).await.unwrap(), [5, 6, 7]);
        assert_damaged(&node, 9, &site.file(0, "log")).await;
        assert_eq!(node.consume_from(10).await, span(10..28));
        assert_eq!(len(&site.file(0, "log")), 10 * BATCH - 200);
    });
}

#[test]
fn after_a_crash_the_recovery_point_tells_damage_from_a_torn_tail() {
    block_on(async {
        let site = stopped_with_three_segments().await;
        let mut node = site.start().await;
        node.fill(6).await;
        node.kill();
        edit(&site.file(20, "log"), |bytes| bytes[BATCH as usize + 100] ^= 1);
        edit(&site.file(30, "log"), |bytes| bytes[BATCH as usize + 100] ^= 1);
        let node = site.start().await;
        assert_damaged(&node, 21, &site.file(20, "log")).await;
        assert_eq!(node.consume_from(22).await, span(22..31));
    });
}

#[test]
fn an_epoch_keeps_its_start_when_its_first_batch_is_damaged() {
    block_on(async {
        let site = Site::new(|_| {}).await;
        let mut node = site.start().await;
        node.copy([in_epoch(1, 0..2), in_epoch(2, 2..3), in_epoch(3, 3..5)].concat()).await.unwrap();
        node.stop().await;
        edit(&site.file(0, "log"), |bytes| bytes[2 * BATCH as usize + 100] ^= 1);
        fs::remove_file(site.file(0, "index")).unwrap();
        let log = site.start().await.log;
        let ends = [1, 2].map(|epoch| log.end_offset_for_epoch(LeaderEpoch(epoch)));
        assert_eq!(ends, [Some((LeaderEpoch(1), Offset(2))), Some((LeaderEpoch(2), Offset(3)))]);
    });
}

#[test]
fn a_range_can_be_asked_whether_its_first_batch_is_sound() {
    block_on(async {
        let site = stopped_with_three_segments().await;
        edit(&site.file(0, "log"), |bytes| bytes[BATCH as usize + 100] ^= 1);
        let log = site.start().await.log;
        let verify = async |offset| {
            let range = log.read(offset, Bound::LogEnd, 1 << 20, true).await?.range.unwrap();
            range.verify_first(offset).await
        };
        verify(Offset(0)).await.unwrap();
        let place = format!("{} is corrupt at byte {BATCH}, offset 1:", site.file(0, "log").display());
        assert!(verify(Offset(1)).await.unwrap_err().to_string().starts_with(&place));
    });
}

#[test]
fn a_lying_index_costs_time_but_never_a_record() {
    block_on(async {
        let site = stopped_with_three_segments().await;
        edit(&site.file(0, "index"), |bytes| {
            bytes[4..8].copy_from_slice(&(7 * BATCH as u32).to_be_bytes());
            bytes[12..16].copy_from_slice(&99_u32.to_be_bytes());
        });
        let node = site.start().await;
        for offset in 0..10 {
            assert_eq!(node.fetch(offset, 1).await.unwrap(), [offset]);
        }
    });
}

#[test]
fn a_file_that_overlaps_a_synced_segment_destroys_none_of_it() {
    block_on(async {
        let site = stopped_with_three_segments().await;
        fs::write(site.file(5, "log"), []).unwrap();
        site.start().await.stop().await;
        fs::remove_file(site.file(5, "log")).unwrap();
        assert_eq!(site.start().await.consume().await, span(0..28));
    });
}

#[test]
fn junk_in_any_file_is_survived_or_refused() {
    block_on(async {
        let site = stopped_with_three_segments().await;
        let paths = |dir: PathBuf| {
            names(&dir).into_iter().map(move |name| dir.join(name)).filter(|path| path.is_file())
        };
        let files: Vec<_> = paths(site.path("t-0")).chain(paths(site.path(""))).collect();
        let good: Vec<_> = files.iter().map(|path| fs::read(path).unwrap()).collect();
        let mut served = 0;
        for round in 0..300_usize {
            fs::remove_dir_all(site.path("")).unwrap();
            fs::create_dir_all(site.path("t-0")).unwrap();
            files.iter().zip(&good).for_each(|(path, bytes)| fs::write(path, bytes).unwrap());
            edit(&files[round % files.len()], |bytes| {
                let from = (round * 7919) % bytes.len().max(1);
                bytes
                    .iter_mut()
                    .skip(from)
                    .take(1 + round % 9)
                    .for_each(|byte| *byte = [0, 0x7f, 0xff][round % 3]);
            });
            let Ok((_storage, logs)) = site.try_start(&[site.replica("t", 0, 1000)]).await else { continue };
            for offset in 0..30 {
                let fetched = logs[0].read(Offset(offset), Bound::HighWatermark, 1, true).await;
                served += usize::from(fetched.is_ok_and(|fetched| fetched.range.is_some()));
            }
        }
        assert!(served > 200 * 28, "most junk is survived, but only {served} reads were served");
    });
}

#[test]
fn a_last_segment_too_damaged_to_search_is_refused_rather_than_cut() {
    block_on(async {
        let site = Site::new(|_| {}).await;
        let mut node = site.start().await;
        node.fill(200).await;
        node.stop().await;
        edit(&site.file(0, "log"), |bytes| {
            bytes.chunks_mut(2 * BATCH as usize).for_each(|pair| pair[100] ^= 1)
        });
        let refusal = site.refusal_to_start().await;
        assert!(
            refusal.contains("00000000000000000000.log is corrupt at byte 21760, offset 128"),
            "{refusal}"
        );
        assert_eq!(len(&site.file(0, "log")), 200 * BATCH);
    });
}
