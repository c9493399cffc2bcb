//! Loss certificates, and the budget under which there are none.

use klamm_protocol::NodeId;

use super::assert_breaks;
use super::story::{CONTROLLER, LOG, Story, change, record, rules};
use crate::ghost::Verdict;
use crate::oversight::Rules;

fn lost(story: &mut Story) -> Vec<(i64, i64)> {
    story.oversight.take_losses().iter().map(|loss| (loss.from.0, loss.to.0)).collect()
}

/// Broker 1 is the last of the ISR, and comes back from a power loss with one record of two.
fn last_replica(may_lose: bool) -> Verdict<Story> {
    let mut story = Story::with_partition(Rules { may_lose, ..rules(&[CONTROLLER], 1) })?;
    story.alter(&[1], &[])?;
    story.lose_power(1, 1);
    story.come_back(1, &[change(Some(-1), &[], &[])])?;
    Ok(story)
}

/// Broker 1 is the last of the ISR, has committed a third record, and is fenced while it runs.
fn cut_off(unclean_election: bool) -> Verdict<Story> {
    let mut story =
        Story::with_partition(Rules { may_lose: true, unclean_election, ..rules(&[CONTROLLER], 1) })?;
    story.alter(&[1], &[])?;
    story.replicate(0, 2, &[1])?;
    story.fence(1, change(Some(-1), &[], &[1]))?;
    Ok(story)
}

#[test]
fn the_last_leader_may_lack_what_was_destroyed_and_checks_go_on_from_there() -> Verdict {
    let mut story = last_replica(true)?;
    story.decide(&[change(Some(1), &[1], &[])])?;
    (1..=2).try_for_each(|broker| story.assume_role(broker))?;
    assert_eq!(lost(&mut story), [(1, 2)]);
    story.cut(2, LOG, record(0, 0).len())?;
    story.replicate(2, 1, &[1])?;
    assert_breaks(story.cut(2, LOG, 0), "R4", "removes the committed batch at offset 0");
    Ok(())
}

#[test]
fn a_profile_without_excuses_gets_no_certificate() -> Verdict {
    let mut story = last_replica(false)?;
    story.decide(&[change(Some(1), &[1], &[])])?;
    assert_breaks(story.assume_role(1), "R1", "must lose nothing");
    Ok(())
}

#[test]
fn a_certificate_covers_no_more_than_was_destroyed() -> Verdict {
    let mut story = last_replica(true)?;
    assert_breaks(story.cut(1, LOG, 0), "R4", "removes the committed batch");
    story.decide(&[change(Some(1), &[1], &[])])?;
    assert_breaks(story.assume_role(1), "R1", "at offset 0, which no fault has destroyed");
    Ok(())
}

#[test]
fn an_unclean_election_has_to_be_allowed_and_needed() -> Verdict {
    assert_breaks(cut_off(false)?.decide(&[change(Some(2), &[2], &[])]), "M3", "against the rules");
    let mut story = cut_off(true)?;
    assert_breaks(
        story.decide(&[story.fencing(1, false), change(Some(2), &[2], &[])]),
        "M3",
        "against the rules",
    );
    Ok(())
}

#[test]
fn what_a_deposed_leader_commits_after_an_unclean_election_is_lost_too() -> Verdict {
    let mut story = cut_off(true)?;
    story.decide(&[change(Some(2), &[2], &[])])?;
    story.assume_role(2)?;
    story.replicate(2, 2, &[2])?;
    story.replicate(0, 3, &[1])?;
    assert_eq!(lost(&mut story), [(2, 3), (3, 4)]);

    story.fence(2, change(Some(-1), &[], &[2]))?;
    story.decide(&[story.fencing(1, false), change(Some(1), &[1], &[])])?;
    story.assume_role(1)?;
    assert_eq!(lost(&mut story), [(2, 3)]);
    story.replicate(4, 4, &[1])
}

#[test]
fn a_replica_is_suspect_from_an_unclean_stop_until_it_is_readmitted() -> Verdict {
    let mut story = Story::with_partition(rules(&[CONTROLLER], 2))?;
    let budget = |story: &Story| [0, 1, 2, 3].map(|node| story.oversight.within_budget(NodeId(node)));
    assert_eq!(budget(&story), [true; 4]);
    story.restart(3);
    assert_eq!(budget(&story), [true, false, false, true]);
    story.come_back(3, &[change(None, &[1, 2], &[])])?;
    assert_eq!(budget(&story), [true, false, false, true]);
    story.fetch((1, 0), 3, 2)?;
    story.alter(&[1, 2, 3], &[])?;
    assert_eq!(budget(&story), [true; 4]);

    story.put(2, "/d/.kafka_cleanshutdown", br#"{"version":0,"brokerEpoch":4}"#)?;
    story.oversight.exited(NodeId(2));
    assert_eq!(budget(&story), [true; 4]);
    story.oversight.wiped(NodeId(2));
    assert_eq!(budget(&story), [true, false, true, false]);
    Ok(())
}

#[test]
fn a_clean_stop_during_a_start_makes_a_suspect() -> Verdict {
    let mut story = Story::with_partition(rules(&[CONTROLLER], 2))?;
    story.put(2, "/d/.kafka_cleanshutdown", br#"{"version":0,"brokerEpoch":4}"#)?;
    story.oversight.exited(NodeId(2));
    story.oversight.started(NodeId(2));
    assert!(story.oversight.within_budget(NodeId(1)) && !story.oversight.has_recovered(NodeId(2)));
    story.oversight.exited(NodeId(2));
    assert!(!story.oversight.within_budget(NodeId(1)));
    Ok(())
}

#[test]
fn there_is_no_budget_with_a_minimum_isr_of_one() -> Verdict {
    assert!(!Story::with_partition(rules(&[CONTROLLER], 1))?.oversight.within_budget(NodeId(1)));
    Ok(())
}
