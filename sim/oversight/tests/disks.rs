//! A voter that has lost its disk, a deletion that has not spread, and a broker that has not caught up.

use klamm_protocol::{DirectoryId, NodeId, Offset, Uuid};
use klamm_raft::{Event, ReplicaKey, RoleName};
use klamm_server::Event as Control;

use super::assert_breaks;
use super::story::{CONTROLLER, Story, TOPIC, opening, rules};
use crate::ghost::Verdict;

fn directory(node: i32) -> Option<DirectoryId> {
    Some(DirectoryId(Uuid(1000 + node as u128)))
}

/// Node 0 leads three dynamic voters, and has synced its first batch.
fn elected() -> Verdict<Story> {
    let mut story = Story::new(rules(&[0, 1, 2], 1));
    [0, 1].into_iter().try_for_each(|node| story.vote(node, 1, 0))?;
    [0, 1].into_iter().try_for_each(|node| story.enter(node, 1, 0))?;
    let voters = Vec::from_iter((0..3).map(|id| ReplicaKey { id: NodeId(id), directory: directory(id) }));
    story.show(
        0,
        Event::VotersChanged { node: NodeId(0), offset: Offset(0), voters, role: RoleName::Leader },
    )?;
    story.store_metadata(0, opening(1, 0))?;
    Ok(story)
}

#[test]
fn q2_a_voter_counts_for_what_its_lost_directory_had_and_not_for_its_new_one() -> Verdict {
    let mut story = elected()?;
    story.store_metadata(1, opening(1, 0))?;
    story.oversight.voter_loses_disk(NodeId(1), directory(1));
    story.commit_metadata(0, 1)?;

    story.store_metadata(0, opening(1, 1))?;
    story.store_metadata(1, opening(1, 1))?;
    assert_breaks(story.commit_metadata(0, 2), "Q2", "only {0}");
    Ok(())
}

#[test]
fn d4_a_deletion_waits_for_the_isr_unless_that_has_changed() -> Verdict {
    let (mut story, leader, log) = (Story::with_partition(rules(&[CONTROLLER], 1))?, NodeId(1), (TOPIC, 0));
    let asked_in = story.oversight.epoch_led_by(leader, log);
    assert_breaks(
        story.oversight.check_deletion_spread(leader, log, asked_in, Offset(1)),
        "D4",
        "broker 2 has it",
    );
    story.alter(&[1, 3], &[])?;
    story.oversight.check_deletion_spread(leader, log, asked_in, Offset(1))
}

#[test]
fn m3_a_broker_has_caught_up_only_with_its_registration_in_its_image() -> Verdict {
    let mut story = Story::with_partition(rules(&[CONTROLLER], 1))?;
    let epoch = story.broker_epoch(1);
    assert_breaks(story.show(1, Control::CaughtUp(epoch)), "M3", "before its own registration");
    story.show(1, Control::Published(story.oversight.image().clone().into()))?;
    story.show(1, Control::CaughtUp(epoch))
}
