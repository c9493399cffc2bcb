use super::*;

pub(super) fn fetch(
    story: &mut Story,
    offset: i64,
    high_watermark: i64,
    batches: &[&RecordBatch],
) -> Verdict<Offset> {
    let records: Vec<u8> = batches.iter().flat_map(|batch| batch.bytes().to_vec()).collect();
    let (promise, high_watermark) = (story.promise(), Offset(high_watermark));
    let fetched = Fetched {
        log_start: Some(Offset(0)),
        last_stable: high_watermark,
        high_watermark,
        records: records.into(),
    };
    story.ghost.fetched(&promise, Offset(offset), &fetched)
}

#[test]
fn a_fetch_neither_skips_nor_reorders_nor_alters() {
    let mut story = Story::new();
    let log = story.write(&[10, 20, 30]);
    assert_eq!(fetch(&mut story, 1, 6, &[&log[0], &log[1]]), Ok(Offset(4)));
    assert_eq!(broken(fetch(&mut story, 0, 6, &[&log[1]])), "C3");
    assert_eq!(broken(fetch(&mut story, 0, 6, &[&log[0], &log[2]])), "C3");
    let other = stored(&story.send(40, None), 2);
    assert_eq!(broken(fetch(&mut story, 2, 6, &[&other])), "C1");

    let promise = story.promise();
    story.ghost.fetched_nothing(&promise, Offset(6)..promise.readable).unwrap();
    assert_eq!(broken(story.ghost.fetched_nothing(&promise, Offset(4)..promise.readable)), "C3");
}

#[test]
fn the_end_lies_between_what_was_shown_and_what_is_committed() {
    let mut story = Story::new();
    story.write(&[10]);
    let pending = story.send(20, None);
    story.append(&pending, 2).unwrap();
    assert_eq!(broken(fetch(&mut story, 2, 2, &[&stored(&pending, 2)])), "R4");
    assert_eq!(broken(fetch(&mut story, 0, 4, &[])), "R4");
    story.commit(4).unwrap();
    fetch(&mut story, 4, 4, &[]).unwrap();
    assert_eq!(broken(fetch(&mut story, 0, 2, &[])), "C4");
}

#[test]
fn the_start_moves_only_as_asked_and_never_back() {
    let mut story = Story::new();
    story.write(&[10, 20]);
    let promise = story.promise();
    assert_eq!(broken(story.ghost.start_shown(&promise, Offset(2))), "D4");
    assert_eq!(broken(story.ghost.out_of_range(&promise, Offset(1))), "D4");
    story.history().allow_deletion_below(Offset(2));
    story.ghost.out_of_range(&promise, Offset(1)).unwrap();
    story.ghost.records_deleted(&promise, Offset(2), Offset(2)).unwrap();
    assert_eq!(broken(fetch(&mut story, 2, 4, &[])), "D4");
}

#[test]
fn a_replica_that_is_moved_off_and_back_owes_nothing_of_what_it_had() {
    let mut story = Story::new();
    story.write(&[10, 20]);
    let (promise, partition) = (story.promise(), story.log.partition.clone());
    story.ghost.begins_again(story.node, &partition);
    assert_eq!(broken(story.ghost.out_of_range(&promise, Offset(1))), "D4", "it has given nothing up");
    story.replica().set_aside();
    story.ghost.begins_again(story.node, &partition);
    story.ghost.out_of_range(&promise, Offset(1)).unwrap();
    let later = story.promise();
    assert_eq!(broken(story.ghost.out_of_range(&later, Offset(0))), "D4");
}

#[test]
fn searches_by_time_and_by_epoch_find_the_right_record() {
    let mut story = Story::new();
    story.write(&[10, 30, 20]);
    let (promise, ghost) = (story.promise(), &mut story.ghost);
    ghost.time_found(&promise, 15, Some((Offset(2), 30))).unwrap();
    for wrong in [None, Some((Offset(4), 20)), Some((Offset(1), 11)), Some((Offset(2), 31))] {
        assert_eq!(broken(ghost.time_found(&promise, 15, wrong)), "D2");
    }
    ghost.latest_time_found(&promise, (Offset(3), 31)).unwrap();
    assert_eq!(broken(ghost.latest_time_found(&promise, (Offset(5), 21))), "D2");
    ghost.epoch_end_found(&promise, LeaderEpoch(3), Offset(6)).unwrap();
    assert_eq!(broken(ghost.epoch_end_found(&promise, LeaderEpoch(3), Offset(4))), "D2");
}
