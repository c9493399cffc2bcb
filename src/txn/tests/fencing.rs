use super::*;

#[test]
fn a_successor_aborts_what_is_open_and_the_zombie_has_no_effect() {
    for level in [0, 2] {
        let mut site = Site::at_level(level);
        let zombie = site.init(None).unwrap();
        site.add(zombie, &[0]).unwrap();
        assert_eq!(site.init(None), Err(Setback::Ending));
        assert_eq!(site.write_markers(), (producer(1, 1), false));
        let successor = site.init(None).unwrap();
        assert_eq!(successor, producer(1, 2));
        site.add(successor, &[0]).unwrap();

        let written = site.log.records.len();
        assert_eq!((site.init(Some(zombie)), site.add(zombie, &[1])), (Err(FENCED), Err(FENCED)));
        assert_eq!(site.end(zombie, false, Protocol::at_level(level)), Err(FENCED));
        assert_eq!(site.add(producer(9, 2), &[1]), Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING.into()));
        assert_eq!(site.log.records.len(), written);
    }
}

#[test]
fn a_zombie_is_not_told_that_its_successors_commit_was_its_own() {
    let mut site = Site::at_level(2);
    let (zombie, successor) = (site.init(None).unwrap(), site.init(None).unwrap());
    site.add(successor, &[0]).unwrap();
    site.end(successor, true, KeepsEpoch).unwrap();
    site.write_markers();
    assert_eq!(site.end(zombie, true, BumpsEpoch), Err(FENCED));
}

#[test]
fn a_producer_that_asks_twice_for_its_next_epoch_gets_the_same() {
    let mut site = Site::at_level(0);
    let first = site.init(None).unwrap();
    assert_eq!([site.init(Some(first)), site.init(Some(first))], [Ok(producer(1, 1)); 2]);

    let (mut site, old) = Site::near_overflow(0);
    assert_eq!([site.init(Some(old)), site.init(Some(old))], [Ok(producer(2, 0)); 2]);
    site.init(None).unwrap();
    assert_eq!(site.init(Some(old)), Err(FENCED));
}

#[test]
fn a_timeout_aborts_once_and_counts_from_the_first_partition_across_a_load() {
    let mut site = Site::at_level(0);
    let first = site.init(None).unwrap();
    site.add(first, &[0]).unwrap();
    site.pass(600);
    site.add(first, &[1]).unwrap();
    site.reload();
    site.pass(399);
    assert_eq!(site.state(), "Ongoing");
    site.pass(1);
    site.pass(5000);
    assert_eq!(site.write_markers(), (producer(1, 1), false));
    assert_eq!((site.end(first, true, KeepsEpoch), site.init(Some(first))), (Err(FENCED), Err(FENCED)));
}

#[test]
fn after_a_timeout_at_the_last_epoch_the_producer_goes_on_under_a_new_id() {
    let (mut site, old) = Site::near_overflow(2);
    site.add(old, &[0]).unwrap();
    site.pass(1000);
    assert_eq!(site.write_markers(), (producer(1, i16::MAX), false));
    assert_eq!(site.add(producer(1, i16::MAX), &[0]), Err(FENCED));
    assert_eq!(site.end(old, true, BumpsEpoch), Err(FENCED));
    assert_eq!(site.end(old, false, BumpsEpoch), Ok(producer(2, 0)));
    site.write_markers();
    assert_eq!(site.end(old, false, BumpsEpoch), Ok(producer(2, 0)));
}
