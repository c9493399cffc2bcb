//! The kinds of episode, and how often each scenario has them.

use std::time::Duration;

use klamm_metadata::{ELR_VERSION, KRAFT_VERSION, METADATA_VERSION, MetadataVersion};
use klamm_runtime::sim::Blockage;

use super::disks::{
    disk_failure, drop_pages, fail_reads, harm_disk, lose_power_in_rolls, rot_before_copy,
    rot_before_recovery, wipe_voter,
};
use super::replicas::{
    lose_isr_change, meddle_with_isr_change, outdate_isr_change, outdate_reply, overtake_isr_change,
    split_logs, starve_isr, topple_leaders,
};
use super::{AT_ONCE, Author, BLINK, MOMENT, PRODUCER_EXPIRY, cut, hold_requests, refusal};
use crate::plan::{Action, Aim, Danger, Plan, Profile, Target, Traffic, Way};

pub type Episode = fn(&mut Author<'_>);

/// Longer than a stopping broker waits for the others to see its handover.
const PAST_HANDOVER: Duration = Duration::from_millis(10_500);

/// Each episode with its weight.
pub fn menu(plan: &Plan) -> Vec<(usize, Episode)> {
    if plan.profile == Profile::Calm {
        return vec![(1, change_voters), (1, change_features)];
    }
    // For controller-failover, fencing, isr, storage and mix.
    let only_if = |is_apt: bool, weights| if is_apt { weights } else { [0; 5] };
    let (rots, expires) = (
        plan.profile == Profile::Corruption,
        plan.cluster.get(PRODUCER_EXPIRY, u64::MAX) < plan.length.as_millis() as u64,
    );
    let loses_tails = matches!(plan.profile, Profile::Power | Profile::Budgeted | Profile::Disaster);
    let table: &[([usize; 5], Episode)] = &[
        ([2, 3, 2, 2, 2], restart),
        ([3, 4, 3, 6, 3], crash),
        ([1, 2, 1, 0, 1], crash_together),
        ([2, 3, 1, 0, 2], pause),
        ([3, 3, 3, 0, 3], partition),
        ([1, 1, 1, 0, 1], flap),
        ([2, 1, 1, 0, 1], swizzle),
        ([2, 2, 2, 1, 2], hold_messages),
        ([1, 1, 1, 2, 1], break_connections),
        ([1, 2, 0, 0, 1], refuse),
        ([4, 2, 3, 0, 3], strike_at_danger),
        ([3, 0, 0, 0, 1], topple_controllers),
        ([0, 1, 3, 0, 1], topple_leaders),
        ([0, 1, 3, 0, 1], starve_isr),
        ([0, 1, 3, 0, 1], meddle_with_isr_change),
        ([0, 0, 2, 0, 1], split_logs),
        ([0, 3, 2, 0, 1], haunt),
        ([0, 2, 0, 0, 1], outdate_registration),
        ([0, 1, 3, 0, 1], outdate_isr_change),
        ([0, 1, 3, 0, 1], overtake_isr_change),
        ([0, 0, 5, 0, 2], outdate_reply),
        ([0, 1, 0, 0, 1], hold_up_handover),
        ([1, 1, 1, 0, 1], leave_behind),
        ([1, 1, 1, 2, 1], harm_disk),
        ([0, 1, 0, 1, 1], jump_clock),
        ([2, 0, 0, 0, 1], change_voters),
        ([1, 1, 0, 0, 1], change_features),
        ([1, 0, 0, 1, 1], drop_pages),
        ([1, 1, 1, 1, 1], fail_reads),
        (only_if(loses_tails, [0, 0, 1, 6, 1]), lose_power_in_rolls),
        (only_if(rots, [25, 25, 25, 10, 25]), rot_before_copy),
        (only_if(rots, [50, 50, 50, 35, 50]), rot_before_recovery),
        (only_if(plan.may_wipe_voter(), [12, 4, 2, 0, 8]), wipe_voter),
        (only_if(expires, [4, 4, 6, 3, 6]), outlast_producers),
    ];
    let column = match plan.aim() {
        Aim::ControllerFailover => 0,
        Aim::Fencing => 1,
        Aim::Isr => 2,
        Aim::Storage => 3,
        Aim::Mix => 4,
    };
    table
        .iter()
        .map(|&(weights, episode)| (weights[column], episode))
        .filter(|&(weight, _)| weight > 0)
        .collect()
}

fn restart(author: &mut Author<'_>) {
    let (victim, down) = (author.victim(), author.span());
    // An unregistered broker comes back as from a crash, and no budget would know of that.
    if author.plan.profile != Profile::Budgeted && author.rng.one_in(8) {
        author.strike(victim.clone(), Action::Unregister, AT_ONCE);
        author.wait(MOMENT);
    }
    author.strike(victim, Action::Stop, down);
    if author.rng.one_in(2) {
        let (crash, most) = (author.crash(), author.rng.pick(&[10, 60, 200]));
        author.strike(Target::Cued, crash, down);
        author.on(Danger::Shutdown, most);
    }
    come_back(author, down);
}

fn crash(author: &mut Author<'_>) {
    let (victim, crash, down) = (author.victim(), author.crash(), author.span());
    if author.rng.one_in(4) {
        author.strike(victim.clone(), Action::WriteBack, AT_ONCE);
        author.wait(MOMENT);
    }
    match author.rng.pick(&[
        None,
        None,
        Some(Danger::NameChange),
        Some(Danger::Unsynced),
        Some(Danger::Rolled),
    ]) {
        None => author.strike(victim, crash, down),
        Some(danger) => {
            author.strike(Target::Cued, crash, down);
            author.on(danger, if danger == Danger::Rolled { 3 } else { 12 });
        }
    }
    come_back(author, down);
}

/// The power may fail after the process has gone, and the node may crash again as it recovers.
pub fn come_back(author: &mut Author<'_>, down: Duration) {
    if author.loses_power() && author.rng.one_in(4) {
        author.strike(Target::Cued, Action::LosePower, AT_ONCE);
        author.on(Danger::Down, 1);
    }
    if let Some(meddling) = meddling(author) {
        author.strike(Target::Cued, meddling, AT_ONCE);
        author.on(Danger::Down, 1);
    }
    author.now += down;
    if author.plan.cluster.brokers().count() > 1 && author.rng.one_in(2) {
        lose_isr_change(author);
    }
    if author.rng.one_in(3) {
        let (crash, down, most) = (author.crash(), author.span(), author.rng.pick(&[10, 60, 200]));
        let failure = disk_failure(author);
        let action = author.rng.pick(&[crash.clone(), crash.clone(), crash, Action::Stop, failure]);
        author.strike(Target::Cued, action, down);
        author.on(Danger::Recovery, most);
        come_back(author, down);
    }
}

/// What may happen to the files of a node while it is down.
fn meddling(author: &mut Author<'_>) -> Option<Action> {
    match author.rng.range(0..=7) {
        0 => Some(Action::RemoveDerivedFiles { every: author.rng.pick(&[1, 3, 10]) }),
        1 => Some(Action::GarbleIndexes),
        2 | 3 if author.loses_disks() => Some(Action::RemovePartition { nth: author.rng.range(0..=9) }),
        _ => None,
    }
}

/// Several nodes or all go at once, and come back one by one.
fn crash_together(author: &mut Author<'_>) {
    let (action, down) = (author.outage(), author.span());
    if author.rng.one_in(2) {
        let victims = author.rng.pick(&[Target::All, Target::Brokers, Target::Voters]);
        author.strike(victims, action, down);
    } else {
        for node in &author.plan.cluster.nodes {
            if !author.rng.one_in(3) {
                let down = down + author.span();
                author.strike(Target::Node(node.id), action.clone(), down);
            }
        }
    }
    author.now += down;
}

fn pause(author: &mut Author<'_>) {
    let (victim, span) = (author.victim(), author.span());
    author.strike(victim, Action::Pause, span);
    author.now += span;
}

fn any_cut(author: &mut Author<'_>) -> Action {
    use Traffic::*;

    let (traffic, peer) =
        (author.rng.pick(&[All, Nodes, Nodes, Controller, Controller, Replicas]), author.victim());
    cut(author.way(), traffic, author.rng.pick(&[Target::All, Target::All, peer]))
}

fn partition(author: &mut Author<'_>) {
    let span = author.span();
    for _ in 0..author.rng.pick(&[1, 1, 2]) {
        let (victim, cut) = (author.victim(), any_cut(author));
        author.strike(victim, cut, span);
    }
    author.now += span;
}

fn flap(author: &mut Author<'_>) {
    let (victim, cut, period) = (author.any_node(), any_cut(author), author.span());
    for _ in 0..author.rng.range(2..=4) {
        let span = author.up_to(period);
        author.strike(victim.clone(), cut.clone(), span);
        author.now += span;
        author.wait(period / 2);
    }
}

/// Cuts nodes off one after another, and lets them back in another order.
fn swizzle(author: &mut Author<'_>) {
    let (gap, count) = (author.span() / 2, author.rng.range(2..=4));
    let last_cut = author.now + gap * count;
    for _ in 0..count {
        let (victim, span) = (author.any_node(), last_cut - author.now + author.up_to(gap * count));
        author.strike(victim, cut(Way::Both, Traffic::Nodes, Target::All), span);
        author.wait(gap);
    }
    author.now = last_cut;
}

/// Requests that arrive after their retries, and replies that are lost after the effect.
fn hold_messages(author: &mut Author<'_>) {
    let (victim, one_in) = (author.victim(), author.rng.pick(&[1, 2, 3]));
    let blockage = author.rng.pick(&[Blockage::Requests { one_in }, Blockage::Replies { one_in }]);
    let traffic = author.rng.pick(&[Traffic::All, Traffic::Controller, Traffic::Replicas, Traffic::Clients]);
    let span = author.span() + author.span();
    author.strike(victim, Action::Block { blockage, way: Way::Both, traffic, peers: Target::All }, span);
}

fn break_connections(author: &mut Author<'_>) {
    let (victim, one_in) = (author.victim(), author.rng.pick(&[1, 2, 5]));
    let action =
        author.rng.pick(&[Action::Reset { one_in }, Action::Reset { one_in }, Action::HalfOpen { one_in }]);
    author.strike(victim, action, AT_ONCE);
}

/// A live node seems dead to some or all of the others.
fn refuse(author: &mut Author<'_>) {
    let (broker, span) = (author.any_broker(), author.span());
    let (victim, traffic, peers) = author.rng.pick(&[
        (broker.clone(), Traffic::Replicas, Target::Controller),
        (broker, Traffic::Nodes, Target::All),
        (Target::Controller, Traffic::Controller, Target::Voter(0)),
        (Target::Controller, Traffic::Controller, Target::All),
    ]);
    author.strike(victim, refusal(traffic, peers), span);
}

/// One outage stirs the cluster up, and another lands in what follows from it.
fn strike_at_danger(author: &mut Author<'_>) {
    use Danger::*;

    let (victim, action, span) = (author.victim(), author.outage(), author.span());
    author.strike(victim, action, span);
    if author.rng.one_in(2) {
        author.now += span;
    }
    let dangers: &[_] = match author.plan.aim() {
        Aim::ControllerFailover => &[Voted, QuorumWon, ControllerActive, Snapshot, RareBranch],
        Aim::Fencing => &[Registered, Fenced, Elected, Joining, ControllerActive, RareBranch],
        Aim::Isr => &[Elected, Leads, IsrChange, Joining, BelowMinIsr, Truncated, RareBranch],
        _ => &[
            Voted, QuorumWon, Snapshot, Registered, Fenced, Elected, Leads, IsrChange, Joining, Truncated,
            RareBranch,
        ],
    };
    let (danger, action, span, other) =
        (author.rng.pick(dangers), author.outage(), author.span(), author.victim());
    let victim = author.rng.pick(&[Target::Cued, Target::Cued, Target::Controller, other]);
    author.strike(victim, action, span);
    author.on(danger, if danger == RareBranch { 20 } else { 2 });
    author.now += span;
}

/// Each winner goes down before, or just after, it has got anything across.
fn topple_controllers(author: &mut Author<'_>) {
    let (action, span) = (author.outage(), author.beyond(author.timeouts.quorum_fetch));
    author.strike(Target::Controller, action, span);
    for _ in 0..author.rng.range(1..=3) {
        let (action, span) = (author.outage(), author.span());
        let danger = author.rng.pick(&[Danger::QuorumWon, Danger::ControllerActive]);
        author.strike(Target::Cued, action, span);
        author.on(danger, 1);
        author.now += author.timeouts.quorum_fetch;
    }
    author.now += span;
}

/// A node's last requests arrive after it has crashed and come back.
fn haunt(author: &mut Author<'_>) {
    let (victim, crash, late) = (author.any_broker(), author.crash(), author.beyond(author.timeouts.session));
    if author.rng.one_in(2) {
        // So that a change of an ISR is among them.
        let (other, lag) = (author.any_broker(), author.timeouts.replica_lag);
        author.strike(other, cut(Way::Both, Traffic::Replicas, victim.clone()), 2 * lag);
        author.now += lag;
    }
    author.strike(victim.clone(), hold_requests(Way::Out, Traffic::Nodes, Target::All), late);
    let (most, down) = (author.rng.pick(&[MOMENT, author.timeouts.session / 2]), author.up_to(MOMENT));
    author.wait(most);
    author.strike(victim, crash, down);
    author.now += late;
}

/// A process dies while it asks to register, and its request arrives once its successor's session has lapsed.
fn outdate_registration(author: &mut Author<'_>) {
    let (victim, session, start_up) = (author.any_broker(), author.timeouts.session, 3 * MOMENT);
    author.strike(victim.clone(), Action::Kill, BLINK);
    author.now += MOMENT;
    let hold = hold_requests(Way::Out, Traffic::Controller, Target::All);
    author.strike(victim.clone(), hold, 2 * session + start_up + MOMENT);
    author.now += session / 2;
    author.strike(victim.clone(), Action::Kill, BLINK);
    author.now += session / 2 + start_up;
    author.strike(victim, Action::Pause, session + 2 * MOMENT);
    author.now += session;
}

/// A broker stops while another, which keeps its session, cannot take in the news.
fn hold_up_handover(author: &mut Author<'_>) {
    let has_time = author.now + PAST_HANDOVER < author.plan.length;
    let Some(partition) = author.partition_with(2).filter(|_| has_time) else { return };
    let (slow, down) = (Target::Follower(partition.clone(), 0), author.span());
    author.strike(slow, Action::StallDisk { data_only: false }, PAST_HANDOVER);
    author.wait(MOMENT);
    author.strike(Target::Leader(partition), Action::Stop, down);
    author.now += PAST_HANDOVER;
}

/// One node is away while the others go on, until it needs a snapshot and their logs begin after its own.
fn leave_behind(author: &mut Author<'_>) {
    let (victim, action, span) = (author.any_node(), author.outage(), author.beyond(author.plan.length / 5));
    author.strike(victim, action, span);
}

/// Producers are kept from their leaders, with batches that they will send again, until they have expired.
fn outlast_producers(author: &mut Author<'_>) {
    let span = author.beyond(Duration::from_millis(author.plan.cluster.get(PRODUCER_EXPIRY, 0)));
    let (leader, blockage) = (Target::Leader(author.any_partition()), Blockage::Replies { one_in: 1 });
    author.strike(
        leader.clone(),
        Action::Block { blockage, way: Way::Out, traffic: Traffic::Clients, peers: Target::All },
        span,
    );
    author.now += MOMENT;
    let outage = author.outage();
    let (victim, action) = author
        .rng
        .pick(&[(leader, outage), (Target::Brokers, cut(Way::Both, Traffic::Clients, Target::All))]);
    author.strike(victim, action, span);
    author.now += span;
}

fn jump_clock(author: &mut Author<'_>) {
    let (victim, most_ms) = (author.victim(), author.rng.pick(&[2_000, 20_000, 200_000]));
    let (jump_ms, drift_ppm) = (author.rng.range(-most_ms..=most_ms), author.rng.range(-500..=500));
    author.strike(victim, Action::AdjustClock { jump_ms, drift_ppm }, AT_ONCE);
}

fn change_voters(author: &mut Author<'_>) {
    if !author.plan.cluster.dynamic_quorum {
        let (broker, upgrade) =
            (author.any_broker(), Action::SetFeature { name: KRAFT_VERSION.into(), level: 1 });
        author.strike(broker, upgrade, AT_ONCE);
        author.wait(MOMENT);
    }
    let controllers = author.plan.cluster.nodes.iter().filter(|node| node.is_controller);
    let controllers: Vec<_> = controllers.map(|node| Target::Node(node.id)).collect();
    let (any, spare) = (author.rng.pick(&controllers), controllers[controllers.len() - 1].clone());
    if author.rng.one_in(2) {
        author.strike(spare, Action::AddVoter, AT_ONCE);
        author.wait(MOMENT);
    }
    if author.plan.profile != Profile::Calm && author.rng.one_in(3) {
        // The leader cannot ask the voters about the change, or writes it and then cannot commit it.
        let span = author.beyond(2 * author.timeouts.quorum_fetch);
        author.strike(Target::Controller, cut(Way::Out, Traffic::Controller, Target::Voters), span);
        if !author.rng.one_in(4) {
            author.on(Danger::RareBranch, 1);
        }
    }
    author.strike(any.clone(), Action::RemoveVoter, AT_ONCE);
    let gap = author.span();
    author.wait(gap);
    author.strike(any, Action::AddVoter, AT_ONCE);
}

fn change_features(author: &mut Author<'_>) {
    let (name, level) = match author.rng.one_in(2) {
        true => (
            METADATA_VERSION,
            author.rng.range(author.plan.cluster.metadata_version..=MetadataVersion::LATEST.level()),
        ),
        // The budget counts on the ELR.
        false => (ELR_VERSION, i16::from(author.plan.profile == Profile::Budgeted || author.rng.one_in(2))),
    };
    let broker = author.any_broker();
    author.strike(broker, Action::SetFeature { name: name.into(), level }, AT_ONCE);
}
