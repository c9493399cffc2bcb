use super::*;

const OUT_OF_ORDER: ErrorCode = ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER;

/// Producer 1 writes eight batches of two records, with another writer's records between them.
async fn interleave(node: &mut Node, between: usize) -> Vec<i64> {
    let mut bases = Vec::new();
    for nth in 0..8 {
        bases.push(node.append(from_producer(1, 0, 2 * nth, 2)).await);
        node.fill(between).await;
    }
    bases
}

async fn assert_remembers_five(node: &mut Node, bases: &[i64]) {
    let end = node.log.end_offset();
    for nth in 3..8 {
        let retry = node.try_append(from_producer(1, 0, 2 * nth, 2)).await.unwrap();
        let base = Offset(bases[nth as usize]);
        assert_eq!(
            retry,
            Appended { base_offset: base, last_offset: base + 1, max_timestamp: T0, duplicate: true }
        );
    }
    assert_eq!(code(node.try_append(from_producer(1, 0, 4, 2)).await), OUT_OF_ORDER);
    assert_eq!(node.log.end_offset(), end);
}

#[test]
fn retries_of_the_last_five_batches_get_their_original_offsets() {
    block_on(async {
        let site = Site::new(|_| {}).await;
        let mut node = site.start().await;
        let bases = interleave(&mut node, 1).await;
        assert_remembers_five(&mut node, &bases).await;
    });
}

#[test]
fn five_batches_are_remembered_after_a_kill() {
    block_on(async {
        let site = Site::with_small_segments().await;
        let mut node = site.start().await;
        let bases = interleave(&mut node, 3).await;
        node.run_due_flush().await;
        node.storage.checkpoint().await.unwrap();
        node.kill();
        assert_remembers_five(&mut site.start().await, &bases).await;
    });
}

#[test]
fn five_batches_are_remembered_after_a_clean_stop_though_a_snapshot_holds_one() {
    block_on(async {
        let site = Site::new(|config| config.segment_bytes = 300 * BATCH).await;
        let mut node = site.start().await;
        let bases = interleave(&mut node, 200).await;
        node.stop().await;
        assert_remembers_five(&mut site.start().await, &bases).await;
    });
}

#[test]
fn a_lost_or_corrupt_snapshot_is_rebuilt_from_the_log() {
    block_on(async {
        let site = Site::with_small_segments().await;
        let mut node = site.start().await;
        let bases = interleave(&mut node, 3).await;
        node.stop().await;
        let [older, newest] = site.files("snapshot")[..] else {
            panic!("one from a roll, one from the stop")
        };
        edit(&site.file(newest, "snapshot"), |bytes| bytes[20] ^= 1);
        fs::remove_file(site.file(older, "snapshot")).unwrap();
        assert_remembers_five(&mut site.start().await, &bases).await;
    });
}

#[test]
fn a_batch_that_may_have_overtaken_is_never_a_producers_first() {
    block_on(async {
        let site = Site::new(|_| {}).await;
        let mut node = site.start().await;
        node.fill(1).await;
        let out_of_turn = async |node: &mut Node, sequence| {
            let batch = from_producer(1, 0, sequence, 1);
            node.log.append_from(Origin::ClientOutOfTurn, batch, LeaderEpoch(0), at(T0)).await
        };
        for sequence in [0, 1] {
            assert_eq!(code(out_of_turn(&mut node, sequence).await), OUT_OF_ORDER);
        }
        node.append(from_producer(1, 0, i32::MAX, 1)).await;
        assert_eq!(out_of_turn(&mut node, 0).await.unwrap().base_offset, Offset(2));
    });
}

#[test]
fn a_gap_or_an_overlap_in_sequences_is_refused() {
    block_on(async {
        let site = Site::new(|_| {}).await;
        let mut node = site.start().await;
        node.append(from_producer(1, 0, 0, 3)).await;
        for (sequence, count) in [(4, 1), (2, 2), (0, 2), (1, 2)] {
            assert_eq!(code(node.try_append(from_producer(1, 0, sequence, count)).await), OUT_OF_ORDER);
        }
        assert_eq!(node.append(from_producer(1, 0, 3, 1)).await, 3);
    });
}

#[test]
fn a_partition_that_never_held_data_requires_sequence_zero() {
    block_on(async {
        let site = Site::new(|_| {}).await;
        let mut node = site.start().await;
        assert_eq!(code(node.try_append(from_producer(1, 0, 1, 1)).await), OUT_OF_ORDER);
        node.append(from_producer(1, 0, 0, 1)).await;
        assert_eq!(node.append(from_producer(2, 0, 77, 1)).await, 1);
    });
}

#[test]
fn a_new_epoch_starts_at_zero_and_fences_the_old_one() {
    block_on(async {
        let site = Site::new(|_| {}).await;
        let mut node = site.start().await;
        node.append(from_producer(1, 0, 0, 1)).await;
        assert_eq!(code(node.try_append(from_producer(1, 1, 1, 1)).await), OUT_OF_ORDER);
        assert_eq!(node.append(from_producer(1, 1, 0, 1)).await, 1);
        assert_eq!(code(node.try_append(from_producer(1, 0, 0, 1)).await), ErrorCode::INVALID_PRODUCER_EPOCH);
    });
}

#[test]
fn sequences_wrap_to_zero() {
    block_on(async {
        let site = Site::new(|_| {}).await;
        let mut node = site.start().await;
        node.fill(1).await;
        node.append(from_producer(1, 0, i32::MAX, 1)).await;
        assert_eq!(node.append(from_producer(1, 0, 0, 1)).await, 2);
        assert_eq!(node.append(from_producer(2, 0, i32::MAX - 1, 4)).await, 3);
        node.stop().await;
        let mut node = site.start().await;
        assert_eq!(node.append(from_producer(2, 0, i32::MAX - 1, 4)).await, 3);
        assert_eq!(node.append(from_producer(2, 0, 2, 1)).await, 7);
    });
}

#[test]
fn a_producer_outlives_its_records_until_it_expires() {
    block_on(async {
        let site = Site::new(|config| config.retention_ms = Some(1)).await;
        let mut node = site.start().await;
        node.append(from_producer(1, 0, 0, 1)).await;
        node.log.apply_retention(at(T0 + 2)).await.unwrap();
        node.run_due_flush().await;
        node.kill();

        let mut node = site.start().await;
        assert_eq!(site.files("log"), [1]);
        node.log.expire_producers(T0 + 999, 1000);
        assert_eq!(code(node.try_append(from_producer(1, 0, 5, 1)).await), OUT_OF_ORDER);
        node.log.expire_producers(T0 + 1000, 1000);
        assert_eq!(node.append(from_producer(1, 0, 5, 1)).await, 1);
    });
}

#[test]
fn a_batch_that_was_cut_off_is_not_taken_for_written() {
    block_on(async {
        let site = Site::new(|_| {}).await;
        let mut node = site.start().await;
        node.append(from_producer(1, 0, 0, 1)).await;
        node.append(from_producer(1, 0, 1, 1)).await;
        node.stop().await;
        edit(&site.file(0, "log"), |bytes| bytes.truncate(bytes.len() - 1));
        let mut node = site.start().await;
        assert!(site.files("snapshot").is_empty());
        assert!(!node.try_append(from_producer(1, 0, 1, 1)).await.unwrap().duplicate);
    });
}

#[test]
fn a_transactional_batch_needs_a_producer() {
    block_on(async {
        let site = Site::new(|_| {}).await;
        let batch = build(BatchBuilder::new().transactional(), &[T0]);
        assert_eq!(code(site.start().await.try_append(batch).await), ErrorCode::INVALID_RECORD);
    });
}
