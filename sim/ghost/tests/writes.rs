use klamm_protocol::{ProducerEpoch, ProducerId};

use super::*;

fn sequence(epoch: i16, first: i32, after: Option<&Batch>) -> Option<Sequence> {
    Some(Sequence {
        producer: ProducerId(5),
        epoch: ProducerEpoch(epoch),
        first,
        after: after.map(|batch| batch.id),
    })
}

#[test]
fn a_log_takes_only_what_was_sent() {
    let mut story = Story::new();
    let mut batch = story.send(10, None);
    batch.records[1].1 = "forged".into();
    assert_eq!(broken(story.append(&batch, 0)), "C1");
}

#[test]
fn a_plain_batch_is_stored_at_most_once_for_each_attempt_that_was_not_refused() {
    let mut story = Story::new();
    let batch = story.send(10, None);
    story.ghost.attempted(batch.id);
    story.append(&batch, 0).and_then(|()| story.append(&batch, 2)).unwrap();
    assert_eq!(broken(story.ghost.refused(batch.id)), "C1");

    let refused = story.send(10, None);
    story.ghost.refused(refused.id).unwrap();
    assert_eq!(broken(story.append(&refused, 4)), "C1");
}

#[test]
fn an_acknowledgement_names_the_offset_of_its_batch() {
    let mut story = Story::new();
    story.write(&[10]);
    let batch = story.send(10, None);
    assert_eq!(broken(story.ack(&batch, 2)), "C2");
    story.append(&batch, 2).unwrap();
    assert_eq!(broken(story.ack(&batch, 2)), "C2");
    story.commit(4).unwrap();
    assert_eq!(broken(story.ack(&batch, 0)), "C2");
    story.ack(&batch, 2).unwrap();
}

#[test]
fn an_idempotent_retry_is_not_stored_again_unless_the_original_may_be_deleted() {
    let mut story = Story::new();
    let batch = story.send(10, sequence(0, 0, None));
    story.append(&batch, 0).unwrap();
    story.ghost.attempted(batch.id);
    assert_eq!(broken(story.ack(&batch, 2)), "P1");
    assert_eq!(broken(story.append(&batch, 2)), "P1");
    story.ghost.attempted(batch.id);
    story.history().allow_deletion_below(Offset(2));
    story.append(&batch, 2).unwrap();
}

#[test]
fn sequences_have_no_gaps_but_wrap_and_restart_with_an_epoch() {
    let mut story = Story::new();
    let mut append = |epoch, first| {
        let (batch, end) = (story.send(10, sequence(epoch, first, None)), story.replica().end().0);
        story.append(&batch, end)
    };
    assert_eq!(broken(append(1, 2)), "P2");
    append(1, 0).unwrap();
    assert_eq!(broken(append(1, 4)), "P2");
    assert_eq!(broken(append(2, 2)), "P2");
    assert_eq!(broken(append(0, 0)), "P2");
    append(1, 2).and_then(|()| append(2, 0)).unwrap();

    let mut story = Story::new();
    story.write(&[10]);
    for (first, offset) in [(i32::MAX, 2), (1, 4)] {
        let batch = story.send(10, sequence(0, first, None));
        story.append(&batch, offset).unwrap();
    }
}

#[test]
fn a_sequence_error_needs_a_batch_that_is_missing() {
    let mut story = Story::new();
    let (first, promise) = (story.send(10, sequence(0, 0, None)), story.promise());
    let second = story.send(10, sequence(0, 2, Some(&first)));
    assert_eq!(broken(story.ghost.sequence_refused(first.id, &promise)), "P3");
    story.ghost.sequence_refused(second.id, &promise).unwrap();
    story.append(&first, 0).and_then(|()| story.commit(2)).unwrap();
    assert_eq!(broken(story.ghost.sequence_refused(second.id, &promise)), "P3");
}

#[test]
fn a_deposed_leader_need_not_know_a_batch_that_its_successor_brings_back() {
    let mut story = Story::with(Retention::default(), Durability::Lossy);
    let first = story.send(10, sequence(0, 0, None));
    let second = story.send(10, sequence(0, 2, Some(&first)));
    story.append(&first, 0).and_then(|()| story.commit(2)).unwrap();
    story.lead(SECOND, 4).unwrap();
    let of_deposed = story.promise();
    story.lead(FIRST, 5).and_then(|()| story.commit(2)).unwrap();
    let of_successor = story.promise();
    assert!(of_deposed.is_current && story.ghost.binds(&of_deposed));
    story.ghost.sequence_refused(second.id, &of_deposed).unwrap();
    assert_eq!(broken(story.ghost.sequence_refused(second.id, &of_successor)), "P3");
}

#[test]
fn a_batch_that_is_stored_may_have_been_refused_only_while_its_log_was_empty() {
    let mut story = Story::new();
    let (batch, while_empty) = (story.send(10, sequence(0, 7, None)), story.promise());
    story.write(&[10]);
    let later = story.promise();
    story.append(&batch, 2).and_then(|()| story.commit(4)).unwrap();
    story.ghost.sequence_refused(batch.id, &while_empty).unwrap();
    assert_eq!(broken(story.ghost.sequence_refused(batch.id, &later)), "P3");
}

#[test]
fn a_producer_id_is_issued_once() {
    let mut ghost = Story::new().ghost;
    ghost.producer_id_issued(ProducerId(1)).unwrap();
    assert_eq!(broken(ghost.producer_id_issued(ProducerId(1))), "M2");
}

#[test]
fn a_power_loss_excuses_only_what_was_not_synced_and_only_where_loss_is_allowed() {
    use Durability::{Lossy, Synced};

    let recover = |durability, synced: Option<i64>, end| {
        let mut story = Story::with(Retention::default(), durability);
        story.write(&[10, 20, 30]);
        if let Some(synced) = synced {
            story.ghost.power_fails(FIRST, |_, _| Offset(synced));
        }
        story.history().ends_at(FIRST, Offset(end))
    };
    recover(Lossy, Some(2), 4).unwrap();
    assert_eq!(broken(recover(Lossy, None, 4)), "D1");
    assert_eq!(broken(recover(Lossy, Some(4), 2)), "D1");
    assert_eq!(broken(recover(Lossy, Some(4), 8)), "D1");
    assert_eq!(broken(recover(Synced, Some(2), 4)), "D1");
}

#[test]
fn a_segment_goes_only_when_it_is_too_old_or_the_rest_is_too_big() {
    let mut story = Story::with(Retention { ms: Some(100), bytes: None }, Durability::Replicated);
    story.write(&[10, 500]);
    assert_eq!(broken(story.history().segment_removed(FIRST, Offset(0))), "D4");
    story.ghost.clock_reads(200);
    story.history().segment_removed(FIRST, Offset(0)).unwrap();
    assert_eq!(broken(story.history().segment_removed(FIRST, Offset(2))), "D4");

    let mut story = Story::with(Retention { ms: None, bytes: Some(100) }, Durability::Replicated);
    story.write(&[10, 20, 30]);
    assert_eq!(broken(story.replica().check_size(100)), "L7");
    story.history().segment_removed(FIRST, Offset(0)).unwrap();
    assert_eq!(broken(story.history().segment_removed(FIRST, Offset(2))), "D4");
    story.replica().check_size(100).unwrap();
}

#[test]
fn writes_must_resume_after_the_faults() {
    let mut story = Story::new();
    let (before, healed, after) = (story.ghost.now(), story.ghost.now(), story.ghost.now());
    story.ghost.expect_writer("p");
    story.ghost.writer_got_through("p", before);
    assert_eq!(broken(story.ghost.check_writes_resumed(healed)), "L2");
    story.ghost.writer_got_through("p", after);
    story.ghost.check_writes_resumed(healed).unwrap();
}

#[test]
fn a_restart_neither_forgets_a_topic_nor_brings_one_back() {
    let Story { mut ghost, log, .. } = Story::new();
    let (id, old_id, before) = (log.topic_id, TopicId(Uuid::from_random(8)), ghost.now());
    ghost.topics.made("t", Some(id), 2, before..before).unwrap();
    ghost.topics.deletion_acknowledged(old_id, before);
    ghost.topics.listed(&[], before, before).expect("a broker that was running may be stale");
    let after = ghost.now();
    ghost.topics.listed(&[("t", id, 2)], after, after).unwrap();
    assert_eq!(broken(ghost.topics.listed(&[("t", id, 1)], after, after)), "M5");
    assert_eq!(broken(ghost.topics.listed(&[("t", id, 2), ("old", old_id, 1)], after, after)), "M5");
    assert_eq!(broken(ghost.topics.made("t", Some(old_id), 1, after..after)), "M5");
    ghost.topics.made("t", Some(id), 3, after..after).unwrap();
}

#[test]
fn a_retry_is_stored_again_only_once_its_producer_has_expired() {
    let retry_at = |wall_ms| {
        let mut story = Story::new();
        story.ghost.producer_expiry_ms = Some(100);
        let batch = story.send(10, sequence(0, 0, None));
        story.ghost.attempted(batch.id);
        story.append(&batch, 0)?;
        story.ghost.clock_reads(wall_ms);
        story.append(&batch, 2)
    };
    assert_eq!(broken(retry_at(110)), "P1");
    retry_at(111).unwrap();
}
