use super::*;

#[test]
fn a_transaction_is_logged_at_each_step_in_the_version_of_its_level() {
    for (level, version) in [(0, 0), (1, 1), (2, 1)] {
        let mut site = Site::at_level(level);
        let first = site.init(None).unwrap();
        site.add(first, &[0, 1]).unwrap();
        assert_eq!(site.rules.missing_partitions(ID, first, &partitions(&[1, 2])), Ok(partitions(&[2])));
        assert_eq!(site.end(first, true, KeepsEpoch), Ok(first));
        assert_eq!(site.markers[0].partitions, partitions(&[0, 1]));
        assert_eq!(site.add(first, &[0]), Err(Setback::Ending));
        assert_eq!(site.write_markers(), (first, true));
        assert_eq!(site.rules.missing_partitions(ID, first, &partitions(&[1])), Ok(partitions(&[1])));

        let steps =
            site.log.records.iter().map(|(it, at)| (it.value.as_ref().unwrap().transaction_status, *at));
        assert_eq!(Vec::from_iter(steps), [0, 1, 2, 4].map(|status| (status, version)));
    }
}

#[test]
fn a_retry_is_logged_again_unless_its_epoch_names_the_transaction() {
    for (protocol, statuses) in [(KeepsEpoch, &[0, 1, 1, 2, 4, 4][..]), (BumpsEpoch, &[0, 1, 2, 4])] {
        let mut site = Site::at_level(2);
        let first = site.init(None).unwrap();
        for indexes in [&[0, 1][..], &[1]] {
            site.ask(|rules, turn| rules.add_partitions(ID, first, &partitions(indexes), protocol, turn))
                .unwrap();
        }
        let next = site.end(first, true, protocol).unwrap();
        assert_eq!(site.markers[0].partitions, partitions(&[0, 1]));
        site.write_markers();
        assert_eq!((site.end(first, true, protocol), site.markers.len()), (Ok(next), 0));
        let logged = site.log.records.iter().map(|(it, _)| it.value.as_ref().unwrap().transaction_status);
        assert_eq!(Vec::from_iter(logged), statuses);
    }
}

#[test]
fn a_retry_does_not_put_off_the_timeout() {
    let mut site = Site::at_level(0);
    let first = site.init(None).unwrap();
    for _ in 0..2 {
        site.add(first, &[0]).unwrap();
        site.pass(TIMEOUT_MS as u64 / 2);
    }
    assert_eq!(site.state(), "PrepareAbort");
}

#[test]
fn a_decision_never_flips_and_is_taken_up_by_the_next_coordinator() {
    let mut site = Site::at_level(0);
    let first = site.init(None).unwrap();
    assert_eq!(site.end(first, false, KeepsEpoch), Err(BAD_STATE));
    site.add(first, &[0]).unwrap();
    site.end(first, true, KeepsEpoch).unwrap();
    site.reload();
    site.pass(10_000);
    assert_eq!(site.end(first, false, KeepsEpoch), Err(BAD_STATE));
    assert_eq!(site.end(first, true, KeepsEpoch), Err(Setback::Ending));
    assert_eq!(site.init(None), Err(Setback::Ending));
    assert_eq!(site.write_markers(), (first, true));
    assert_eq!(site.end(first, true, KeepsEpoch), Ok(first));
    assert_eq!(site.end(first, false, KeepsEpoch), Err(BAD_STATE));
}

#[test]
fn with_an_epoch_for_each_transaction_a_late_request_cannot_end_the_next() {
    let mut site = Site::at_level(2);
    let (first, second) = (site.init(None).unwrap(), producer(1, 1));
    site.add(first, &[0]).unwrap();
    assert_eq!(site.end(first, true, BumpsEpoch), Ok(second));
    assert_eq!(site.write_markers(), (second, true));
    site.reload();
    assert_eq!(site.end(first, true, BumpsEpoch), Ok(second));
    assert_eq!(site.end(first, false, BumpsEpoch), Err(BAD_STATE));
    assert_eq!(site.end(second, true, BumpsEpoch), Err(BAD_STATE));

    site.add(second, &[0]).unwrap();
    assert_eq!(site.end(first, true, BumpsEpoch), Err(FENCED));
    assert_eq!(site.state(), "Ongoing");
}

#[test]
fn an_abort_of_nothing_still_fences_the_writes_that_are_under_way() {
    let mut site = Site::at_level(2);
    let first = site.init(None).unwrap();
    assert_eq!(site.end(first, false, BumpsEpoch), Ok(producer(1, 1)));
    site.write_markers();
    assert_eq!(site.add(first, &[0]), Err(FENCED));
}

#[test]
fn the_last_epoch_goes_to_the_markers_and_a_new_id_to_the_producer_however_often_it_asks() {
    let (mut site, old) = Site::near_overflow(2);
    let new = producer(2, 0);
    site.add(old, &[0]).unwrap();
    assert_eq!(site.end(old, true, BumpsEpoch), Ok(new));
    site.reload();
    assert_eq!(
        (site.end(old, true, BumpsEpoch), site.add(new, &[0])),
        (Err(Setback::Ending), Err(Setback::Ending))
    );
    assert_eq!(site.write_markers(), (producer(1, i16::MAX), true));
    site.reload();
    assert_eq!(site.end(old, true, BumpsEpoch), Ok(new));
    assert_eq!(site.add(new, &[0]), Ok(()));
}

#[test]
fn a_transaction_that_fills_its_record_can_still_end() {
    let (mut site, old) = Site::near_overflow(2);
    site.log.max_bytes = 200;
    let refused = (0..100).find_map(|index| site.add(old, &[index]).err());
    assert_eq!(refused, Some(Setback::Refused(ErrorCode::UNKNOWN_SERVER_ERROR)));
    site.end(old, true, BumpsEpoch).unwrap();
    site.write_markers();
    assert_eq!(site.state(), "CompleteCommit");
}
