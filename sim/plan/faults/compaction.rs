//! The episodes that aim at a cleaner: its swaps, and the replicas that it must wait for.

use std::time::Duration;

use klamm_protocol::TopicPartition;

use super::episodes::{Episode, come_back};
use super::{Author, MOMENT, cut};
use crate::plan::{Danger, Target, Traffic, Way};

/// Time for a tombstone's segment to be closed, for a round to give it a horizon, and for another to remove it.
const TWO_ROUNDS: Duration = Duration::from_millis(2_500);

pub const MENU: [(usize, Episode); 4] =
    [(8, crash_in_swap), (5, keep_replica_away), (4, hold_up_commits), (3, hide_absence)];

fn compacted_partition(author: &mut Author<'_>) -> TopicPartition {
    let topics = author.plan.topics.iter().filter(|topic| topic.rules(&author.plan.cluster).compacted);
    let topic = author.rng.pick(&Vec::from_iter(topics));
    TopicPartition::new(topic.name.as_str(), author.rng.range(0..=topic.partitions - 1))
}

/// A node falls between two steps of a swap, and perhaps again while it finishes that.
fn crash_in_swap(author: &mut Author<'_>) {
    let (crash, down) = (author.crash(), author.span() / 2);
    author.strike(Target::Cued, crash, down);
    author.on(Danger::Swapping, 14);
    come_back(author, down);
}

/// A replica misses tombstones and markers for longer than they are kept, and then gets the lead.
fn keep_replica_away(author: &mut Author<'_>) {
    let partition = compacted_partition(author);
    let away = author.timeouts.replica_lag + TWO_ROUNDS + author.up_to(TWO_ROUNDS);
    let (outage, cut_off) = (author.outage(), cut(Way::Both, Traffic::Replicas, Target::All));
    let (action, nth) = (author.rng.pick(&[outage, cut_off]), author.rng.range(0..=3));
    author.strike(Target::Follower(partition.clone(), nth), action, away);
    author.now += away + MOMENT;
    let (outage, span) = (author.outage(), author.span());
    author.strike(Target::Leader(partition), outage, span);
}

/// A leader closes segments that are not committed, and then loses them.
fn hold_up_commits(author: &mut Author<'_>) {
    let (leader, alone) =
        (Target::Leader(compacted_partition(author)), author.beyond(author.timeouts.replica_lag));
    author.strike(leader, cut(Way::Both, Traffic::Nodes, Target::All), alone);
    author.now += alone;
}

/// A follower goes on copying, but does not hear that another has left the ISR.
fn hide_absence(author: &mut Author<'_>) {
    let partition = compacted_partition(author);
    let away = author.timeouts.replica_lag + 2 * TWO_ROUNDS;
    let deaf = cut(Way::Both, Traffic::Controller, Target::All);
    author.strike(Target::Follower(partition.clone(), 0), deaf, away);
    author.strike(Target::Follower(partition, 1), cut(Way::Both, Traffic::Replicas, Target::All), away);
    author.now += away;
}
