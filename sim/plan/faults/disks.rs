//! The episodes that aim at disks: calls that fail or block, bytes that rot, a voter's lost log, and far offsets.

use klamm_protocol::{Offset, TopicPartition};
use klamm_runtime::sim::DiskCalls;

use super::{AT_ONCE, Author, BLINK, MOMENT, cut};
use crate::plan::{Action, Danger, Plan, Profile, Scenario, Target, Traffic, Way};

/// Where a signed and an unsigned 32-bit number end, and where a double stops counting by ones.
const LIMITS: [i64; 3] = [1 << 31, 1 << 32, 1 << 53];

pub fn harm_disk(author: &mut Author<'_>) {
    let (victim, span) = (author.victim(), author.span());
    let (stall, failure) = (Action::StallDisk { data_only: author.rng.one_in(2) }, disk_failure(author));
    let stall = author.rng.pick(&[stall, Action::StallWrites]);
    let action = author.rng.pick(&[stall, failure]);
    author.strike(victim, action, span);
}

pub fn disk_failure(author: &mut Author<'_>) -> Action {
    use DiskCalls::*;

    let calls = author.rng.pick(&[Syncs, WriteBacks, Writes, Changes, Reads]);
    failure_of(author, calls)
}

/// A failing disk ends in an unclean stop at a time that no budget knows, and its errors would excuse those of a
/// rotten one. So there it only stalls.
fn failure_of(author: &mut Author<'_>, calls: DiskCalls) -> Action {
    match author.plan.profile {
        Profile::Budgeted | Profile::Corruption => Action::StallDisk { data_only: false },
        _ => Action::FailDisk { calls, count: author.rng.pick(&[1, 1, 3, 1_000]) },
    }
}

/// A sync drops its pages, the next process finds them in the cache, and then the power fails.
pub fn drop_pages(author: &mut Author<'_>) {
    let (victim, failure, span) =
        (author.any_node(), failure_of(author, DiskCalls::WriteBacks), author.beyond(MOMENT));
    author.strike(victim.clone(), failure, span);
    author.now += span + author.timeouts.session;
    if author.loses_power() {
        let down = author.span();
        author.strike(victim, Action::LosePower, down);
    }
}

/// The power fails again and again between the making of a segment and the sync of the one before it.
pub fn lose_power_in_rolls(author: &mut Author<'_>) {
    for _ in 0..author.rng.range(2..=4) {
        author.strike(Target::Cued, Action::LosePower, BLINK);
        author.on(Danger::Rolled, 3);
        author.now += author.timeouts.session;
    }
}

/// Reads fail just when a node has much to read: as it recovers, takes a lead, or follows a new leader.
pub fn fail_reads(author: &mut Author<'_>) {
    let (victim, action, down) = (author.victim(), author.outage(), author.span());
    author.strike(victim, action, down);
    let (danger, most) = author.rng.pick(&[
        (Danger::Recovery, 30),
        (Danger::Registered, 1),
        (Danger::Elected, 3),
        (Danger::Truncated, 1),
    ]);
    if danger != Danger::Elected {
        author.now += down;
    }
    let (failure, span) = (failure_of(author, DiskCalls::Reads), author.span());
    author.strike(Target::Cued, failure, span);
    author.on(danger, most);
}

/// Reads fail as a broker creates a log, so that it has to try again. A restart or a change of the partition would
/// make up for what that attempt leaves undone, so this strikes late in the run.
pub fn hamper_creation(author: &mut Author<'_>) {
    if author.plan.profile == Profile::Calm || !author.rng.one_in(3) {
        return;
    }
    let length = author.plan.length;
    author.now = length - author.up_to(length / 3);
    let (failure, span) = (failure_of(author, DiskCalls::Reads), author.beyond(BLINK));
    author.strike(Target::Cued, failure, span);
    author.on(Danger::Creating, 2);
}

/// A batch rots on its leader before a follower has copied it.
pub fn rot_before_copy(author: &mut Author<'_>) {
    let Some(partition) = author.partition_with(2) else { return rot_before_recovery(author) };
    let (leader, away) = (Target::Leader(partition.clone()), author.beyond(2 * MOMENT));
    let straggler = Target::Follower(partition.clone(), author.rng.range(0..=3));
    author.strike(straggler, cut(Way::Both, Traffic::Replicas, Target::All), away + MOMENT);
    author.now += away;
    author.strike(leader.clone(), Action::WriteBack, AT_ONCE);
    author.now += BLINK;
    let (back, span) = (author.rng.range(0..=2), author.beyond(author.timeouts.session));
    author.strike(leader, Action::Corrupt { partition, back, epoch_starts: false }, span);
    author.now += span;
}

/// A batch rots, anywhere in a log, at its very end or where an epoch has just begun, and the node has to recover with it.
pub fn rot_before_recovery(author: &mut Author<'_>) {
    let Some(partition) = author.partition_with(1) else { return };
    let (follower, down) = (Target::Follower(partition.clone(), 0), author.span());
    let victim =
        author.rng.pick(&[Target::Leader(partition.clone()), Target::Leader(partition.clone()), follower]);
    let epoch_starts = author.rng.one_in(2);
    if epoch_starts {
        author.strike(Target::Leader(partition.clone()), Action::Stop, BLINK);
        let election = author.beyond(MOMENT / 2);
        author.now += election;
    }
    author.strike(victim.clone(), Action::WriteBack, AT_ONCE);
    author.now += BLINK;
    let (most, span) = (author.rng.pick(&[0, 5, 200]), down + author.beyond(author.timeouts.session));
    let back = if epoch_starts { 0 } else { author.rng.range(0..=most) };
    author.strike(Target::Cued, Action::Corrupt { partition, back, epoch_starts }, span);
    author.on(Danger::Down, 1);
    if epoch_starts || author.rng.one_in(2) {
        author.strike(Target::Cued, Action::RemoveDerivedFiles { every: 1 }, AT_ONCE);
        author.on(Danger::Down, 1);
    }
    author.now += BLINK;
    let end = if epoch_starts { Action::Stop } else { author.rng.pick(&[Action::Stop, Action::Kill]) };
    author.strike(victim, end, down);
    author.now += span;
}

/// A voter loses its disks, best while only it and one other hold the newest metadata, and that other goes too.
pub fn wipe_voter(author: &mut Author<'_>) {
    let (lag, down) = (author.span(), author.span());
    if author.rng.one_in(2) {
        author.strike(Target::Voter(1), cut(Way::Both, Traffic::Controller, Target::All), lag + down);
        author.now += lag;
    }
    let victim = author.rng.pick(&[Target::Controller, Target::Voter(0), Target::Voter(0)]);
    author.strike(victim, Action::WipeVoter, down);
    if author.rng.one_in(2) {
        author.wait(down);
        let (action, span) = (author.outage(), author.beyond(2 * author.timeouts.quorum_fetch));
        author.strike(Target::Controller, action, span);
    }
    author.now += down;
}

/// A voter loses its disks, and an operator who has not yet heard of that removes another, which the quorum may now
/// need. A run wipes only one voter, so this comes after its episodes, and only if they have wiped none.
pub fn remove_voter_after_wipe(author: &mut Author<'_>) {
    let is_apt = author.plan.may_wipe_voter() && author.plan.cluster.dynamic_quorum;
    if !is_apt
        || author.steps.iter().any(|step| step.fault.action == Action::WipeVoter)
        || author.rng.one_in(3)
    {
        return;
    }
    author.now = author.up_to(author.plan.length);
    let down = author.span();
    author.strike(Target::Voter(0), Action::WipeVoter, down);
    author.wait(author.timeouts.quorum_fetch);
    let other = author.rng.pick(&[Target::Controller, Target::Voter(1)]);
    author.strike(other, Action::RemoveVoter, AT_ONCE);
}

impl Plan {
    pub(super) fn may_wipe_voter(&self) -> bool {
        self.profile == Profile::Disaster && self.cluster.voters().count() > 1
    }
}

/// Early in the run, a log goes on just short of a limit, so that the writes and the faults cross it.
pub fn start_near_overflow(author: &mut Author<'_>) {
    let plan = author.plan;
    // A loop of transactions has to copy all of its input, and replicas that move are not all there to be stopped.
    let is_barred = plan.has_theme(Scenario::Transactions) || plan.has_theme(Scenario::Operations);
    if plan.profile == Profile::Calm || is_barred || !author.rng.one_in(6) {
        return;
    }
    let partition = TopicPartition::new(plan.topics[0].name.as_str(), 0);
    let to = Offset(author.rng.pick(&LIMITS) - author.rng.range(1..=60));
    author.now += 3 * MOMENT + author.timeouts.quorum_fetch;
    author.strike(Target::Leader(partition.clone()), Action::SkipOffsets { partition, to }, AT_ONCE);
}
