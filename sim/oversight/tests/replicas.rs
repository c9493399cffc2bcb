//! R1-R7, where nothing may be lost.

use klamm_protocol::records::metadata::MetadataRecord;
use klamm_protocol::{LeaderEpoch, Offset};
use klamm_replication::Fact;

use super::assert_breaks;
use super::story::{CONTROLLER, LOG, Story, change, ids, record, rules};
use crate::ghost::Verdict;

fn story() -> Verdict<Story> {
    Story::with_partition(rules(&[CONTROLLER], 2))
}

/// Broker 2 has taken over from 1 and committed a third record, in whose place 1 has one of its own.
fn diverged() -> Verdict<Story> {
    let mut story = story()?;
    story.store(1, 0, 2)?;
    story.fence(1, change(Some(2), &[2, 3], &[]))?;
    (1..=3).try_for_each(|broker| story.assume_role(broker))?;
    story.replicate(1, 2, &[2, 3])?;
    Ok(story)
}

/// Broker 3 has left the ISR, and lacks the third record.
fn lagging() -> Verdict<Story> {
    let mut story = story()?;
    story.alter(&[1, 2], &[])?;
    story.replicate(0, 2, &[1, 2])?;
    Ok(story)
}

fn learn(story: &mut Story, broker: i32, high_watermark: i64) -> Verdict {
    story.state(broker, Fact::Learnt { high_watermark: Offset(high_watermark) })
}

#[test]
fn a_deposed_leader_truncates_and_rejoins() -> Verdict {
    let mut story = diverged()?;
    story.cut(1, LOG, 2 * record(0, 0).len())?;
    story.store(1, 1, 2)?;
    learn(&mut story, 1, 3)?;
    story.decide(&[story.fencing(1, false)])?;
    story.fetch((2, 1), 1, 3)?;
    story.alter(&[2, 3, 1], &[])
}

#[test]
fn r1_a_leader_has_all_that_is_committed() -> Verdict {
    let mut story = story()?;
    story.fence(1, change(Some(2), &[2, 3], &[]))?;
    assert_breaks(story.remove(2, "/d/t-0"), "R4", "removes the committed batch");
    assert_breaks(story.assume_role(2), "R1", "without the committed offsets");
    Ok(())
}

#[test]
fn r2_a_joiner_has_all_that_is_committed() -> Verdict {
    assert_breaks(lagging()?.propose(&[1, 2, 3]), "R2", "but lacks the committed offsets");
    let mut story = story()?;
    story.alter(&[1, 2], &[])?;
    story.propose(&[1, 2, 3])?;
    story.replicate(0, 2, &[1, 2])?;
    assert_breaks(story.decide(&[change(None, &[1, 2, 3], &[])]), "R2", "from 2 to 3");
    Ok(())
}

#[test]
fn r2_only_a_replica_that_cannot_be_elected_goes_back_below_what_it_deleted() -> Verdict {
    let go_back = |mut story: Story| {
        story.state_from(3, 2, Fact::Trimmed)?;
        story.remove(3, LOG)?;
        story.state_from(3, 0, Fact::Restarted { at: Offset(0) })
    };
    assert_breaks(go_back(story()?), "R2", "lacks the committed offsets from 0 to 2");
    go_back(lagging()?)
}

#[test]
fn r2_a_joiner_has_reached_the_start_of_the_epoch() -> Verdict {
    let join = |offset| {
        let mut story = story()?;
        (1..=3).try_for_each(|broker| story.store(broker, 0, 2))?;
        story.alter(&[1, 2], &[])?;
        story.fence(1, change(Some(2), &[2], &[1]))?;
        story.assume_role(2)?;
        story.fetch((2, 1), 3, offset)?;
        story.propose(&[2, 3])
    };
    assert_breaks(join(2), "R2", "before epoch 1 starts at 3");
    join(3)
}

#[test]
fn r3_a_leader_knows_where_each_epoch_ends() -> Verdict {
    let locate = |asked, answer: Option<(i32, i64)>| {
        let mut story = diverged()?;
        story.fence(2, change(Some(3), &[3], &[2]))?;
        story.fence(3, change(Some(-1), &[], &[2, 3]))?;
        story.decide(&[story.fencing(2, false), change(Some(2), &[2], &[3])])?;
        story.assume_role(2)?;
        let answer = answer.map(|(epoch, end)| (LeaderEpoch(epoch), Offset(end)));
        story.state(2, Fact::Located { asked: LeaderEpoch(asked), answer, log_end: Offset(3) })
    };
    assert_breaks(locate(0, Some((0, 3))), "R3", "its log gives (0, 2)");
    assert_breaks(locate(2, Some((2, 3))), "R3", "its log gives (1, 3)");
    assert_breaks(locate(2, None), "R3", "its log gives (1, 3)");
    locate(0, Some((0, 2)))?;
    locate(2, Some((1, 3)))?;
    locate(4, Some((4, 3)))
}

#[test]
fn r2_a_dead_member_may_lack_data_but_not_one_that_claims_a_clean_stop() -> Verdict {
    let mut story = story()?;
    story.alter(&[1], &[2, 3])?;
    story.lose_power(2, 1);
    story.alter(&[1], &[2, 3])?;
    let registration = story.registration(2, Some(story.broker_epoch(2)))?;
    assert_breaks(story.decide(&[registration]), "R2", "from 1 to 2");
    Ok(())
}

#[test]
fn r3_a_follower_that_misses_a_truncation_is_found_at_once() -> Verdict {
    assert_breaks(learn(&mut diverged()?, 1, 3), "R3", "differs from what is committed at offset 2");
    let mut story = diverged()?;
    story.store(2, 1, 3)?;
    assert_breaks(story.store(1, 1, 3), "R3", "missed a truncation");
    Ok(())
}

#[test]
fn r3_a_follower_stores_nothing_of_a_later_epoch() -> Verdict {
    let mut story = story()?;
    story.fence(1, change(Some(2), &[2, 3], &[]))?;
    story.assume_role(2)?;
    story.store(2, 1, 2)?;
    assert_breaks(story.store(3, 1, 2), "R3", "while it follows in epoch 0");
    Ok(())
}

#[test]
fn r4_nothing_uncommitted_is_shown_and_nothing_committed_is_cut() -> Verdict {
    assert_breaks(learn(&mut story()?, 2, 3), "R4", "committed only up to 2");
    assert_breaks(story()?.cut(2, LOG, record(0, 0).len()), "R4", "removes the committed batch at offset 1");
    assert_breaks(story()?.state_from(1, 3, Fact::Trimmed), "R4", "beyond what is committed");
    assert_breaks(story()?.state_from(2, 1, Fact::Restarted { at: Offset(1) }), "R4", "deleted only up to 0");
    let mut story = diverged()?;
    story.restart(1);
    let leader = story.partition().leader;
    let follows = Fact::Follows { epoch: LeaderEpoch(1), leader, high_watermark: Offset(3) };
    assert_breaks(story.state(1, follows), "R4", "never committed");
    Ok(())
}

#[test]
fn r4_deleted_records_and_failed_writes_may_be_cut() -> Verdict {
    let mut story = lagging()?;
    story.append(3, LOG, record(0, 2))?;
    story.cut(3, LOG, 2 * record(0, 0).len())?;
    story.state_from(1, 3, Fact::Trimmed)?;
    story.remove(3, LOG)?;
    story.state_from(3, 3, Fact::Restarted { at: Offset(3) })
}

#[test]
fn r4_what_a_cleaner_has_taken_out_is_not_cut_with_its_segment() -> Verdict {
    let cleaned_below = |offset| {
        let mut story = story()?;
        story.alter(&[1, 2], &[])?;
        [1, 3].into_iter().try_for_each(|broker| story.store(broker, 0, 2))?;
        story.put(3, LOG, &Vec::from_iter((offset..3).flat_map(|offset| record(0, offset))))?;
        Verdict::Ok(story)
    };
    cleaned_below(2)?.remove(3, LOG)?;
    cleaned_below(2)?.cut(3, LOG, 0)?;
    assert_breaks(cleaned_below(1)?.remove(3, LOG), "R4", "the committed batch at offset 1");
    assert_breaks(cleaned_below(1)?.cut(3, LOG, 0), "R4", "the committed batch at offset 1");
    Ok(())
}

#[test]
fn r5_the_leader_waits_for_an_addition_that_it_has_not_heard_of() -> Verdict {
    let mut story = story()?;
    story.alter(&[1, 2], &[])?;
    story.alter(&[1, 2, 3], &[])?;
    assert_breaks(story.replicate(0, 2, &[1, 2]), "R5", "without waiting for broker 3");
    Ok(())
}

#[test]
fn r5_a_shrink_counts_only_once_it_is_committed() -> Verdict {
    let mut story = story()?;
    story.propose(&[1, 2])?;
    assert_breaks(story.replicate(0, 2, &[1, 2]), "R5", "which is not committed");
    Ok(())
}

#[test]
fn r6_the_high_watermark_stands_still_below_the_minimum() -> Verdict {
    let mut story = story()?;
    story.alter(&[1], &[2, 3])?;
    assert_breaks(story.replicate(0, 2, &[1]), "R6", "below its minimum of 2");
    Ok(())
}

#[test]
fn r7_an_epoch_belongs_to_one_incarnation() -> Verdict {
    let mut story = story()?;
    story.restart(1);
    assert_breaks(story.store(1, 0, 2), "R7", "it has no role");
    assert_breaks(story.assume_role(1), "R7", "another of its incarnations");
    Ok(())
}

#[test]
fn r7_stale_requests_change_nothing() -> Verdict {
    assert_breaks(diverged()?.fetch((2, 0), 3, 3), "R7", "counts a fetch");
    let mut story = story()?;
    story.propose(&[1, 2])?;
    story.alter(&[1, 2, 3], &[])?;
    assert_breaks(story.decide(&[change(None, &[1, 2], &[])]), "R7", "has not asked for");
    Ok(())
}

#[test]
fn a_move_may_drop_a_straggler_but_not_weaken_the_isr() -> Verdict {
    let shrink_to = |replicas: &[i32], isr: &[i32]| {
        let MetadataRecord::PartitionChange(mut record) = change(Some(1), isr, &[]) else { unreachable!() };
        (record.replicas, record.directories) = (Some(ids(replicas)), Some(vec![Default::default(); 2]));
        lagging()?.decide(&[record.into()])
    };
    assert_breaks(shrink_to(&[1, 3], &[1]), "M4", "too few of which are among its candidates");
    shrink_to(&[1, 2], &[1, 2])
}
