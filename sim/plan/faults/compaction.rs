//! The episodes that aim at a cleaner: its swaps, and the replicas that it must wait for.

use std::time::Duration;

use klamm_protocol::TopicPartition;

use super::disks::disk_failure;
use super::episodes::{Episode, come_back};
use super::{AT_ONCE, Author, MOMENT, cut};
use crate::configs::Edit;
use crate::configs::keys::{CLEANER_MAP_BYTES, CLEANER_THREADS};
use crate::plan::{
    Action, Alteration, Danger, Plan, Profile, Scenario, Scope, Target, TopicSpec, Traffic, Way,
};

/// Time for a tombstone's segment to be closed, for a round to give it a horizon, and for another to remove it.
const TWO_ROUNDS: Duration = Duration::from_millis(2_500);

pub fn menu(plan: &Plan) -> Vec<(usize, Episode)> {
    let mut menu: Vec<(usize, Episode)> = Vec::new();
    let Some(&TopicSpec { replicas, .. }) = compacted_topic(plan) else { return menu };
    menu.extend([(8, crash_in_swap as Episode), (4, fail_in_swap), (4, retune_cleaner)]);
    if replicas >= 2 {
        menu.extend([(5, keep_replica_away as Episode), (4, hold_up_commits)]);
    }
    if replicas >= 3 {
        menu.push((4, hide_absence));
    }
    menu
}

/// Almost any other fault would spoil this episode, so many runs that suit it have it first, and alone.
pub fn open_with_hidden_absence(author: &mut Author<'_>) {
    let plan = author.plan;
    let retention = Duration::from_millis(plan.cluster.get("log.cleaner.delete.retention.ms", u64::MAX));
    let attended = author.now + TWO_ROUNDS + retention;
    let is_apt = compacted_topic(plan).is_some_and(|topic| topic.replicas >= 3)
        && attended + author.timeouts.replica_lag + 2 * TWO_ROUNDS < plan.length;
    if is_apt && !author.rng.one_in(4) {
        author.now = attended;
        hide_absence(author);
    }
}

/// The one that is never deleted, if the plan has the theme and faults.
fn compacted_topic(plan: &Plan) -> Option<&TopicSpec> {
    let topic = plan.topics.iter().find(|topic| topic.rules(&plan.cluster).compacted);
    topic.filter(|_| plan.has_theme(Scenario::Compaction) && plan.profile != Profile::Calm)
}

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

/// A step of a swap fails, and the cleaner has time to go on with it.
fn fail_in_swap(author: &mut Author<'_>) {
    let (failure, span) = (disk_failure(author), author.beyond(2 * MOMENT));
    author.strike(Target::Cued, failure, span);
    author.on(Danger::Swapping, 14);
    author.now += span;
}

/// The cleaners get other threads or another map, best in the middle of a round.
fn retune_cleaner(author: &mut Author<'_>) {
    for _ in 0..author.rng.range(1..=3) {
        let choices = [(CLEANER_THREADS, ["1", "2"]), (CLEANER_MAP_BYTES, ["700", "100000"])];
        let (key, values) = author.rng.pick(&choices);
        let edits = vec![(key.to_owned(), Edit::Set(author.rng.pick(&values).to_owned()))];
        let broker = author.any_broker();
        author.strike(broker, Action::Alter(Alteration::new(Scope::Cluster, edits)), AT_ONCE);
        author.on(Danger::Swapping, 3);
        author.wait(2 * MOMENT);
    }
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
    let Some(topic) = compacted_topic(author.plan) else { return };
    let partition = TopicPartition::new(topic.name.as_str(), 0);
    let (lag, nth) = (author.timeouts.replica_lag, author.rng.range(0..=3));
    let absent = Target::Follower(partition.clone(), nth + 1);
    author.strike(absent, cut(Way::Both, Traffic::Replicas, Target::All), lag + 2 * TWO_ROUNDS);
    let deaf = cut(Way::Both, Traffic::Controller, Target::All);
    author.strike(Target::Follower(partition, nth), deaf, 2 * TWO_ROUNDS);
    // Not sooner, so that it still counts towards min ISR for a session after the other has left.
    author.on(Danger::IsrChange, 1);
    author.now += lag + 2 * TWO_ROUNDS;
}
