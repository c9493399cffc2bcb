use klamm_replication::FollowerFetch;

use super::reads::fetch;
use super::*;

/// The first node has committed three batches, of which the second has copied so many.
fn copied(count: usize, durability: Durability) -> (Story, Vec<RecordBatch>) {
    let mut story = Story::with(Retention::default(), durability);
    let log = story.write(&[10, 20, 30]);
    story.follow(SECOND);
    log[..count].iter().for_each(|batch| story.store(SECOND, batch.clone()).unwrap());
    (story, log)
}

#[test]
fn a_new_leader_has_all_that_is_committed() {
    copied(3, Durability::Replicated).0.lead(SECOND, 4).unwrap();
    assert_eq!(broken(copied(2, Durability::Replicated).0.lead(SECOND, 4)), "R1");
}

#[test]
fn a_follower_copies_the_leaders_bytes_onto_the_leaders_prefix() {
    let (mut story, _) = copied(1, Durability::Replicated);
    let other = stored(&story.send(40, None), 2);
    assert_eq!(broken(story.store(SECOND, other)), "R7");

    let (mut story, _) = copied(3, Durability::Replicated);
    let doomed = story.send(40, None);
    story.append(&doomed, 6).unwrap();
    story.lead(SECOND, 4).unwrap();
    let later = story.write(&[50, 60]);
    story.follow(FIRST);
    assert_eq!(broken(story.store(FIRST, later[1].clone())), "R3");
    story.history().cut(FIRST, Offset(6), false).unwrap();
    later.into_iter().try_for_each(|batch| story.store(FIRST, batch)).unwrap();
}

#[test]
fn a_follower_that_begins_afresh_below_what_it_deleted_owes_only_what_it_copies() {
    let (mut story, _) = copied(3, Durability::Synced);
    story.ghost.hear(SECOND, &story.log, &Fact::Learnt { high_watermark: Offset(6) }).unwrap();
    story.history().allow_deletion_below(Offset(6));
    let promise = story.ghost.promise(&story.log, SECOND);
    assert_eq!(broken(story.ghost.out_of_range(&promise, Offset(6))), "D4");

    let now = story.ghost.now();
    story.history().begins_at(SECOND, Offset(6), now).unwrap();
    assert_eq!(broken(story.ghost.out_of_range(&promise, Offset(6))), "D4", "it has not gone back");

    let now = story.ghost.now();
    story.history().begins_at(SECOND, Offset(2), now).unwrap();
    assert!(story.ghost.binds(&promise), "all else in its replies is still judged");
    story.ghost.out_of_range(&promise, Offset(6)).unwrap();
    story.ghost.power_fails(SECOND, |_, _| Offset(2));
    story.history().ends_at(SECOND, Offset(2)).unwrap();
}

#[test]
fn nobody_cuts_or_vouches_for_what_it_may_not() {
    let (mut story, _) = copied(3, Durability::Replicated);
    assert_eq!(broken(story.history().cut(SECOND, Offset(4), false)), "R4");
    assert_eq!(broken(story.history().cut(FIRST, Offset(4), false)), "D1");
    let now = story.ghost.now();
    assert_eq!(broken(story.history().begins_at(SECOND, Offset(6), now)), "D1");
    assert_eq!(
        broken(story.ghost.hear(SECOND, &story.log, &Fact::Learnt { high_watermark: Offset(8) })),
        "R4"
    );
}

#[test]
fn a_new_leader_may_serve_less_but_may_not_call_it_the_end() {
    let (mut story, log) = copied(3, Durability::Replicated);
    let of_deposed = story.ghost.promise(&story.log, FIRST);
    story.lead(SECOND, 4).unwrap();
    fetch(&mut story, 0, 2, &[&log[0]]).unwrap();
    let promise = story.promise();
    assert_eq!(broken(story.ghost.end_shown(&promise, Offset(2))), "C4");
    story.write(&[40]);
    story.ghost.end_shown(&of_deposed, Offset(6)).unwrap();
}

#[test]
fn after_a_loss_the_history_forks_and_a_consumer_is_told() {
    let (mut story, log) = copied(2, Durability::Lossy);
    story.lead(SECOND, 4).unwrap();
    story.write(&[40]);
    assert_eq!(broken(fetch(&mut story, 4, 6, &[&log[2]])), "C1");
    let promise = story.promise();
    let mut judge =
        |offset, diverges| story.ghost.position_judged(&promise, Offset(offset), LeaderEpoch(3), diverges);
    assert_eq!([judge(4, false), judge(6, true)], [Ok(()), Ok(())]);
    assert_eq!([judge(4, true), judge(6, false)].map(broken), ["C4", "C4"]);
    story.node = FIRST;
    fetch(&mut story, 4, 6, &[&log[2]]).expect("the deposed leader is still on the lost branch");
}

#[test]
fn after_a_loss_an_idle_follower_is_judged_again_once_it_fetches_at_the_end() {
    let (mut story, _) = copied(2, Durability::Lossy);
    story.lead(SECOND, 4).and_then(|()| story.commit(4)).unwrap();
    story.follow(FIRST);
    for (end, is_judged) in [(2, false), (4, true)] {
        let (broker_epoch, registration, log_start) = Default::default();
        let fetch = FollowerFetch { id: FIRST, broker_epoch, registration, log_start, log_end: Offset(end) };
        story.ghost.hear(SECOND, &story.log, &Fact::Fetched { claimed: Some(story.epoch), fetch }).unwrap();
        let promise = story.ghost.promise(&story.log, FIRST);
        assert_eq!(story.ghost.binds(&promise), is_judged);
    }
}

#[test]
fn a_topic_that_is_made_anew_shows_nothing_of_the_old_one() {
    let mut story = Story::new();
    let old = story.write(&[10]);
    story.log.topic_id = TopicId(Uuid::from_random(8));
    story.lead(FIRST, 3).unwrap();
    story.write(&[20]);
    assert_eq!(broken(fetch(&mut story, 0, 2, &[&old[0]])), "M6");
}
