//! The kinds of episode, and how often each scenario has them.

use std::time::Duration;

use klamm_metadata::{ELR_VERSION, KRAFT_VERSION, METADATA_VERSION, MetadataVersion};
use klamm_runtime::sim::{Blockage, DiskCalls};

use super::{Author, cut, refusal};
use crate::plan::{Action, Danger, Plan, Profile, Scenario, Target, Traffic, Way};

pub type Episode = fn(&mut Author<'_>);

const AT_ONCE: Duration = Duration::ZERO;
const MOMENT: Duration = Duration::from_millis(300);

/// Each episode with its weight.
pub fn menu(plan: &Plan) -> Vec<(usize, Episode)> {
    if plan.profile == Profile::Calm {
        return vec![(1, change_voters), (1, change_features)];
    }
    // For controller-failover, fencing, isr, storage and mix.
    let table: [([usize; 5], Episode); 23] = [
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
        ([0, 0, 2, 0, 1], outdate_reply),
        ([1, 1, 1, 0, 1], leave_behind),
        ([1, 1, 1, 2, 1], harm_disk),
        ([0, 1, 0, 1, 1], jump_clock),
        ([2, 0, 0, 0, 1], change_voters),
        ([1, 1, 0, 0, 1], change_features),
    ];
    let column = match plan.scenario {
        Scenario::ControllerFailover => 0,
        Scenario::Fencing => 1,
        Scenario::Isr => 2,
        Scenario::Storage => 3,
        Scenario::Mix => 4,
    };
    table
        .into_iter()
        .map(|(weights, episode)| (weights[column], episode))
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
    match author.rng.pick(&[None, None, Some(Danger::NameChange), Some(Danger::Unsynced)]) {
        None => author.strike(victim, crash, down),
        Some(danger) => {
            author.strike(Target::Cued, crash, down);
            author.on(danger, 12);
        }
    }
    come_back(author, down);
}

/// The power may fail after the process has gone, and the node may crash again as it recovers.
fn come_back(author: &mut Author<'_>, down: Duration) {
    if author.loses_power() && author.rng.one_in(4) {
        author.strike(Target::Cued, Action::LosePower, AT_ONCE);
        author.on(Danger::Down, 1);
    }
    if author.rng.one_in(8) {
        let every = author.rng.pick(&[1, 3, 10]);
        author.strike(Target::Cued, Action::RemoveDerivedFiles { every }, AT_ONCE);
        author.on(Danger::Down, 1);
    }
    author.now += down;
    if author.rng.one_in(3) {
        let (crash, down, most) = (author.crash(), author.span(), author.rng.pick(&[10, 60, 200]));
        let failure = disk_failure(author);
        let action = author.rng.pick(&[crash.clone(), crash.clone(), crash, Action::Stop, failure]);
        author.strike(Target::Cued, action, down);
        author.on(Danger::Recovery, most);
        come_back(author, down);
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
    let dangers: &[_] = match author.plan.scenario {
        Scenario::ControllerFailover => &[Voted, QuorumWon, ControllerActive, Snapshot, RareBranch],
        Scenario::Fencing => &[Registered, Fenced, Elected, Joining, ControllerActive, RareBranch],
        Scenario::Isr => &[Elected, Leads, IsrChange, Joining, BelowMinIsr, Truncated, RareBranch],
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

/// A partition's leaders go one after another, each perhaps with writes that nobody has copied.
fn topple_leaders(author: &mut Author<'_>) {
    let leader = Target::Leader(author.any_partition());
    for _ in 0..author.rng.range(2..=4) {
        if author.rng.one_in(2) {
            let span = author.beyond(MOMENT);
            author.strike(leader.clone(), cut(Way::Both, Traffic::Replicas, Target::All), span);
            author.wait(span);
        }
        let (action, span) = (author.outage(), author.span());
        author.strike(leader.clone(), action, span);
        let most = author.rng.pick(&[MOMENT, author.timeouts.session * 3 / 2]);
        author.now += most / 2;
        author.wait(most / 2);
    }
}

/// The followers drop out of the ISR, and then the last replica standing falls.
fn starve_isr(author: &mut Author<'_>) {
    let (leader, alone) =
        (Target::Leader(author.any_partition()), author.beyond(author.timeouts.replica_lag));
    let (crash, down) = (author.crash(), author.span());
    author.strike(leader.clone(), cut(Way::Both, Traffic::Replicas, Target::All), alone + MOMENT);
    author.now += alone;
    author.strike(leader, crash, down);
    author.now += down;
}

/// A follower leaves the ISR and comes back, while the leader's requests or their replies are slow.
fn meddle_with_isr_change(author: &mut Author<'_>) {
    let (partition, away) = (author.any_partition(), author.beyond(author.timeouts.replica_lag));
    let (follower, action) = (Target::Follower(partition, author.rng.range(0..=3)), author.outage());
    let cut_off = cut(Way::Both, Traffic::Replicas, Target::All);
    let action = author.rng.pick(&[action, cut_off.clone()]);
    author.strike(follower, action, away);
    if !author.rng.one_in(3) {
        author.now += away;
    }
    let one_in = author.rng.pick(&[1, 1, 2]);
    let (blockage, way) = author
        .rng
        .pick(&[(Blockage::Requests { one_in }, Way::Out), (Blockage::Replies { one_in }, Way::In)]);
    let span = author.span() + author.span();
    author.strike(
        Target::Cued,
        Action::Block { blockage, way, traffic: Traffic::Controller, peers: Target::All },
        span,
    );
    author.on(Danger::IsrChange, 1);
    if !author.rng.one_in(3) {
        let (crash, down) = (author.crash(), author.span() / 2);
        let action = author.rng.pick(&[crash, cut_off]);
        author.strike(Target::Cued, action, down);
        author.on(Danger::Joining, 1);
    }
    author.now += span;
}

/// Leadership moves on while nobody can copy anything, so that each replica gets an epoch of its own.
fn split_logs(author: &mut Author<'_>) {
    let (partition, turns) = (author.any_partition(), author.rng.range(2..=3));
    let (turn, lead) = (author.timeouts.session + MOMENT, author.up_to(2 * MOMENT));
    // One follower falls behind first.
    let follower = Target::Follower(partition.clone(), 0);
    author.strike(follower, cut(Way::Both, Traffic::Replicas, Target::All), lead + MOMENT);
    author.now += lead;
    author.strike(Target::Brokers, cut(Way::Both, Traffic::Replicas, Target::All), turn * turns);
    for _ in 0..turns {
        author.strike(
            Target::Leader(partition.clone()),
            cut(Way::Both, Traffic::Controller, Target::All),
            turn,
        );
        author.now += turn;
    }
}

/// A node's last requests arrive after it has crashed and come back.
fn haunt(author: &mut Author<'_>) {
    let (victim, crash, late) = (author.any_broker(), author.crash(), author.beyond(author.timeouts.session));
    let hold = Action::Block {
        blockage: Blockage::Requests { one_in: 1 },
        way: Way::Out,
        traffic: Traffic::Nodes,
        peers: Target::All,
    };
    if author.rng.one_in(2) {
        // So that a change of an ISR is among them.
        let (other, lag) = (author.any_broker(), author.timeouts.replica_lag);
        author.strike(other, cut(Way::Both, Traffic::Replicas, victim.clone()), 2 * lag);
        author.now += lag;
    }
    author.strike(victim.clone(), hold, late);
    let (most, down) = (author.rng.pick(&[MOMENT, author.timeouts.session / 2]), author.up_to(MOMENT));
    author.wait(most);
    author.strike(victim, crash, down);
    author.now += late;
}

/// A leader's replies to its followers are slow, and by the time they arrive it has been deposed and has
/// cut its log. One follower knows nothing of that.
fn outdate_reply(author: &mut Author<'_>) {
    let (partition, session) = (author.any_partition(), author.timeouts.session);
    let (leader, follower) =
        (Target::Leader(partition.clone()), Target::Follower(partition, author.rng.range(0..=3)));
    let blockage = Blockage::Replies { one_in: 1 };
    let hold = Action::Block { blockage, way: Way::Out, traffic: Traffic::Replicas, peers: Target::All };
    let (deposed, late) = (session + author.up_to(MOMENT), session + author.beyond(MOMENT));
    author.strike(leader.clone(), hold, late);
    author.now += MOMENT;
    author.strike(follower, cut(Way::Both, Traffic::Controller, Target::All), late);
    let ways =
        [cut(Way::Both, Traffic::Controller, Target::All), refusal(Traffic::Replicas, Target::Controller)];
    let way = author.rng.pick(&ways);
    author.strike(leader, way, deposed);
    author.now += late;
}

/// One node is away while the others go on, until it needs a snapshot and their logs begin after its own.
fn leave_behind(author: &mut Author<'_>) {
    let (victim, action, span) = (author.any_node(), author.outage(), author.beyond(author.plan.length / 5));
    author.strike(victim, action, span);
}

fn harm_disk(author: &mut Author<'_>) {
    let (victim, span) = (author.victim(), author.span());
    let (stall, failure) = (Action::StallDisk { data_only: author.rng.one_in(2) }, disk_failure(author));
    let action = author.rng.pick(&[stall, failure]);
    author.strike(victim, action, span);
}

/// A failing disk ends in an unclean stop at a time that no budget knows, so there it only stalls.
fn disk_failure(author: &mut Author<'_>) -> Action {
    let calls = author.rng.pick(&[DiskCalls::Syncs, DiskCalls::Writes, DiskCalls::Changes]);
    match author.plan.profile {
        Profile::Budgeted => Action::StallDisk { data_only: false },
        _ => Action::FailDisk { calls, count: author.rng.pick(&[1, 1, 3, 1_000]) },
    }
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
        // The leader takes the change, but cannot commit it.
        let span = author.beyond(2 * author.timeouts.quorum_fetch);
        author.strike(Target::Controller, cut(Way::Out, Traffic::Controller, Target::Voters), span);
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
