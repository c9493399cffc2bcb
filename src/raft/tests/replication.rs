use klamm_protocol::batch::{BatchBuilder, ControlType, ValidBatch};

use super::*;

#[test]
fn a_write_commits_everywhere_without_any_time_passing() {
    let mut quorum = Quorum::fixed(3);
    quorum.add(4).settings.is_controller = false;
    quorum.start(4);
    quorum.run(MOMENT);
    quorum.write(1, "a");
    for id in 1..=4 {
        assert_eq!((quorum.values(id), quorum.raft(id).high_watermark()), (vec!["a".into()], Offset(2)));
    }
}

#[test]
fn the_high_watermark_is_what_a_majority_of_voters_has_synced() {
    let mut quorum = Quorum::fixed(5);
    quorum.add(6).settings.is_controller = false;
    quorum.start(6);
    quorum.run(MOMENT);
    quorum.kill(4);
    quorum.kill(5);
    quorum.node(3).disk_hangs = true;
    quorum.write(1, "a");
    assert!([2, 3, 6].iter().all(|&id| quorum.values(id) == ["a"]));
    assert_eq!(quorum.raft(1).high_watermark(), Offset(1));

    quorum.start(4);
    quorum.run(MOMENT);
    assert_eq!(quorum.raft(1).high_watermark(), Offset(2));
}

#[test]
fn a_leader_commits_nothing_before_an_entry_of_its_own_epoch() {
    let mut quorum = Quorum::fixed(3);
    quorum.kill(2);
    quorum.kill(3);
    quorum.write(1, "from epoch 1");
    quorum.kill(1);
    quorum.start(1);
    // Node 2 votes, and then stores nothing.
    quorum.node(2).disk_hangs = true;
    quorum.start(2);
    quorum.run(MOMENT * 3);
    assert_eq!((quorum.leader(), quorum.raft(1).log().end().offset), (Some(1), Offset(3)));
    let epoch = quorum.raft(1).epoch().0;

    quorum.ask(1, fetch(3, epoch, end(2, 1)));
    assert_eq!(
        (quorum.raft(1).high_watermark(), quorum.raft(1).high_watermark_as_leader()),
        (Offset(0), None)
    );
    quorum.ask(1, fetch(3, epoch, end(3, epoch)));
    assert_eq!(quorum.raft(1).high_watermark_as_leader(), Some(Offset(3)));
}

#[test]
fn a_deposed_leader_gives_up_what_only_it_had() {
    let mut quorum = Quorum::fixed(3);
    quorum.write(1, "kept");
    quorum.isolated.insert(1);
    ["lost", "lost too", "and this"].iter().for_each(|value| quorum.write(1, value));
    quorum.run(LONG);
    quorum.write(2, "newer");
    quorum.isolated.clear();
    quorum.run(LONG);
    assert_eq!(quorum.values(1), ["kept", "newer"]);
    assert!(quorum.has_committed_all(1));
}

#[test]
fn the_leader_names_where_a_log_parts_from_its_own() {
    let mut log = Outline::starting_at(end(10, 2));
    [end(15, 2), end(20, 5)].into_iter().for_each(|end| log.extend(end));
    use outline::Fit::*;
    for (theirs, fit) in [
        (end(10, 2), Prefix),
        (end(17, 5), Prefix),
        (end(17, 2), Diverges(end(15, 2))),
        (end(17, 4), Diverges(end(15, 2))),
        (end(12, 5), Diverges(end(15, 2))),
        (end(25, 5), Diverges(end(20, 5))),
        (end(9, 2), NeedsSnapshot(end(10, 2))),
        (end(30, 1), NeedsSnapshot(end(10, 2))),
        (LogEnd::EMPTY, NeedsSnapshot(end(10, 2))),
    ] {
        assert_eq!(log.fit(theirs), fit, "{theirs:?}");
    }
}

#[test]
fn another_import_from_zookeeper_diverges_even_once_there_is_a_later_snapshot() {
    use crate::outline::Fit;
    let mut log = Outline::starting_at(end(100, 0));
    log.extend(end(150, 1));
    log.note_snapshot(end(150, 1));
    let diverges = Fit::Diverges(end(100, 0));
    assert_eq!([99, 100, 101].map(|offset| log.fit(end(offset, 0))), [diverges, Fit::Prefix, diverges]);
    assert_eq!(log.fit(LogEnd::EMPTY), Fit::NeedsSnapshot(end(150, 1)));
}

#[test]
fn a_replica_behind_the_logs_start_gets_the_snapshot_and_its_voters() {
    let mut quorum = Quorum::dynamic(3);
    quorum.kill(3);
    quorum.write(1, "in the snapshot");
    let id = quorum.snapshot(1);
    quorum.write(1, "after it");
    quorum.add(4).settings.is_controller = false;
    for late in [3, 4] {
        quorum.start(late);
        quorum.run(MOMENT);
        assert_eq!((quorum.raft(late).log().start(), quorum.values(late)), (id, vec!["after it".into()]));
        assert_eq!(quorum.voters(late), [1, 2, 3]);
        assert!(quorum.has_committed_all(late));
    }
}

#[test]
fn an_observer_finds_the_next_leader_at_once_and_never_stands() {
    let mut quorum = Quorum::fixed(3);
    quorum.add(4).settings.is_controller = false;
    quorum.start(4);
    quorum.run(MOMENT);
    quorum.kill(1);
    quorum.run(MOMENT);
    assert_eq!((quorum.raft(4).leader(), quorum.raft(4).is_in_touch()), (Some(NodeId(2)), true));
    let described = quorum.raft(2).describe(Default::default()).unwrap();
    assert_eq!(
        described.observers.iter().map(|it| (it.key, it.log_end)).collect::<Vec<_>>(),
        [(voter(4).key, Some(Offset(2)))]
    );

    quorum.kill(2);
    quorum.run(LONG);
    assert_eq!((quorum.leader(), quorum.raft(4).role()), (None, RoleName::Follower));
}

#[test]
fn an_observer_is_not_stranded_in_the_epoch_of_a_candidate_that_nobody_else_hears() {
    let mut quorum = Quorum::fixed(3);
    quorum.isolated.insert(3);
    quorum.ask(3, ballot(2, 2, end(1, 1)));
    quorum.isolated = [1, 2].into();
    quorum.add(4).settings.is_controller = false;
    quorum.start(4);
    quorum.run(MOMENT);
    quorum.kill(3);
    quorum.isolated.clear();
    quorum.run(LONG);
    quorum.write(1, "a");
    assert_eq!((quorum.raft(1).epoch().0, quorum.values(4)), (1, vec!["a".into()]));
}

/// What node 2 does when its leader answers a fetch with `body`.
fn reaction_to(body: Body) -> Vec<Effect> {
    let mut quorum = Quorum::fixed(3);
    quorum.write(1, "a");
    let raft = quorum.raft(2);
    let now = raft.now;
    raft.exchanges.give_up_all();
    let Some(Effect::Send { id, .. }) = raft.poll(now) else { panic!("a follower fetches") };
    raft.handle_outcome(id, Ok(raft.response(ErrorCode::NONE, body)), now);
    assert_eq!((raft.log().end(), raft.high_watermark()), (end(2, 1), Offset(2)));
    std::iter::from_fn(|| raft.poll(now)).collect()
}

#[test]
fn an_unsound_reply_is_reported_and_not_stored() {
    let data = || BatchBuilder::new().push(0, None, Some(b"b")).build();
    let placed = |mut batch: ValidBatch, offset, epoch| {
        batch.assign(Offset(offset), LeaderEpoch(epoch));
        batch.to_bytes().to_vec()
    };
    let records = |bytes: Vec<u8>| Body::Records {
        high_watermark: Some(Offset(9)),
        log_start: Offset(0),
        records: bytes.into(),
    };
    let mut flipped = placed(data(), 2, 1);
    *flipped.last_mut().unwrap() ^= 1;
    let marker = BatchBuilder::new().push_control(0, ControlType::Commit, &[0; 6]).build();
    let no_voters = ControlRecord::batch(&[ControlRecord::Voters(Default::default())], 0);
    for body in [
        records(flipped),
        records(placed(data(), 5, 1)),
        records(placed(data(), 2, 0)),
        records(placed(marker, 2, 1)),
        records(placed(no_voters, 2, 1)),
        Body::Diverging(end(1, 1)),
        Body::Diverging(end(7, 1)),
        Body::Snapshot(end(1, 1)),
        Body::Snapshot(end(9, 5)),
        Body::Chunk(Chunk { id: end(9, 1), size: 1, position: 0, bytes: vec![0].into() }),
    ] {
        let effects = reaction_to(body.clone());
        assert!(matches!(effects[..], [Effect::Notice(_)]), "{body:?} gives {effects:?}");
    }
}

#[test]
fn a_batch_from_a_later_epoch_than_the_leaders_is_not_stored() {
    let mut batch = BatchBuilder::new().push(0, None, Some(b"b")).build();
    batch.assign(Offset(2), LeaderEpoch(2));
    let body = Body::Records { high_watermark: None, log_start: Offset(0), records: batch.to_bytes() };
    assert!(reaction_to(body).is_empty());
}
