//! Q1-Q3, and changes of the voters.

use klamm_protocol::{NodeId, Offset};
use klamm_raft::{Event, ReplicaKey, RoleName};

use super::assert_breaks;
use super::story::{METADATA_LOG, Story, ids, opening, rules};
use crate::ghost::Verdict;

/// Of three voters, node 0 has won epoch 1 with the vote of node 1, and has synced its first batch.
fn elected() -> Verdict<Story> {
    let mut story = Story::new(rules(&[0, 1, 2], 1));
    win(&mut story, 1, (0, 1))?;
    story.enter(2, 1, 0)?;
    story.store_metadata(0, opening(1, 0))?;
    Ok(story)
}

/// Nodes 0 and 1 have that batch, and it is committed.
fn committed() -> Verdict<Story> {
    let mut story = elected()?;
    story.store_metadata(1, opening(1, 0))?;
    story.commit_metadata(0, 1)?;
    Ok(story)
}

fn win(story: &mut Story, epoch: i32, (winner, supporter): (i32, i32)) -> Verdict {
    story.vote(winner, epoch, winner)?;
    story.vote(supporter, epoch, winner)?;
    story.enter(winner, epoch, winner)?;
    story.enter(supporter, epoch, winner)
}

fn change_voters(story: &mut Story, offset: i64, voters: &[i32]) -> Verdict {
    let voters = ids(voters).into_iter().map(|id| ReplicaKey { id, directory: None }).collect();
    story.show(
        0,
        Event::VotersChanged { node: NodeId(0), offset: Offset(offset), voters, role: RoleName::Leader },
    )
}

#[test]
fn a_failover_with_a_truncation_is_sound() -> Verdict {
    let mut story = committed()?;
    story.store_metadata(0, opening(1, 1))?;
    win(&mut story, 2, (1, 2))?;
    story.enter(0, 2, 1)?;
    story.cut(0, METADATA_LOG, opening(1, 0).len())?;
    story.store_metadata(1, opening(2, 1))?;
    story.store_metadata(0, opening(2, 1))?;
    story.commit_metadata(1, 2)?;
    story.commit_metadata(0, 2)?;
    assert_eq!(story.oversight.metadata_end(), Offset(2));
    Ok(())
}

#[test]
fn q1_a_vote_outlasts_a_restart() -> Verdict {
    let mut story = elected()?;
    story.restart(1);
    story.vote(1, 1, 0)?;
    assert_breaks(story.vote(1, 1, 2), "Q1", "both 0 and 2");
    Ok(())
}

#[test]
fn q1_epochs_and_votes_are_durable() -> Verdict {
    assert_breaks(elected()?.claim_vote(1, 2, 2), "Q1", "would not survive");
    assert_breaks(elected()?.vote(1, 0, 2), "Q1", "falls from 1 to 0");
    Ok(())
}

#[test]
fn q1_a_leader_has_a_majority_and_never_resumes_its_epoch() -> Verdict {
    assert_breaks(elected()?.enter(2, 2, 2), "Q1", "only {2} have durable votes");
    assert_breaks(elected()?.enter(3, 1, 1), "Q1", "whose winner is Some(0)");
    let mut story = elected()?;
    story.restart(0);
    assert_breaks(story.enter(0, 1, 0), "Q1", "has led before");
    Ok(())
}

#[test]
fn q1_a_sole_voter_may_win_again_an_epoch_that_it_never_stored() -> Verdict {
    let mut story = Story::new(rules(&[0], 1));
    story.enter(0, 1, 0)?;
    story.restart(0);
    story.enter(0, 1, 0)
}

#[test]
fn q2_only_synced_copies_count() -> Verdict {
    let unsynced = || {
        let mut story = elected()?;
        story.append(1, METADATA_LOG, opening(1, 0)).map(|()| story)
    };
    assert_breaks(unsynced()?.commit_metadata(0, 1), "Q2", "only {0} have durably");
    assert_breaks(unsynced()?.show(1, Event::Synced { node: NodeId(1), end: Offset(1) }), "Q2", "as synced");
    assert_breaks(unsynced()?.commit_metadata(1, 1), "Q2", "only up to 0");
    Ok(())
}

#[test]
fn q2_a_leader_commits_through_its_own_epoch() -> Verdict {
    let mut story = elected()?;
    story.store_metadata(1, opening(1, 0))?;
    win(&mut story, 2, (1, 2))?;
    assert_breaks(story.commit_metadata(1, 1), "Q2", "its own epoch 2");
    Ok(())
}

#[test]
fn q3_a_new_leader_has_all_that_is_committed() -> Verdict {
    assert_breaks(win(&mut committed()?, 2, (2, 1)), "Q3", "without the committed metadata");
    Ok(())
}

#[test]
fn q3_an_epoch_and_offset_name_one_entry_which_stays() -> Verdict {
    assert_breaks(committed()?.store_metadata(2, super::story::record(1, 0)), "Q3", "another batch");
    assert_breaks(committed()?.store_metadata(1, opening(1, 1)), "Q3", "no leader has written");
    assert_breaks(committed()?.cut(1, METADATA_LOG, 0), "Q3", "removes the committed metadata");
    Ok(())
}

#[test]
fn q5_voters_change_one_at_a_time() -> Verdict {
    let mut story = committed()?;
    change_voters(&mut story, 1, &[0, 1, 2, 3])?;
    assert_breaks(change_voters(&mut story, 2, &[0, 1, 3]), "Q5", "before it has committed");
    assert_breaks(change_voters(&mut elected()?, 1, &[0, 1]), "Q5", "before it has committed");
    assert_breaks(change_voters(&mut committed()?, 1, &[0, 1, 3]), "Q5", "in one step");
    Ok(())
}
