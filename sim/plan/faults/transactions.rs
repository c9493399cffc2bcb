//! Episodes that aim at a transaction between its decision and its completion, and changes of its protocol.

use klamm_metadata::{TRANSACTION_VERSION, TRANSACTIONS_TOPIC};
use klamm_protocol::TopicPartition;
use klamm_runtime::sim::Blockage;

use super::episodes::Episode;
use super::{AT_ONCE, Author, BLINK, MOMENT, cut, refusal};
use crate::plan::{Action, Danger, Plan, Profile, Target, Traffic, Way};

/// Each episode with its weight.
pub(super) fn menu(plan: &Plan) -> Vec<(usize, Episode)> {
    match plan.profile {
        _ if !plan.clients.iter().any(|client| client.kind.is_transactional()) => Vec::new(),
        Profile::Calm => vec![(1, change_protocol)],
        _ => vec![
            (8, strike_when_prepared),
            (5, delay_markers),
            (5, bounce_coordinator),
            (4, topple_coordinators),
            (4, return_to_deposed_coordinator),
            (3, change_protocol),
        ],
    }
}

/// Mostly upwards.
fn change_protocol(author: &mut Author<'_>) {
    let (broker, level) = (author.any_broker(), author.rng.pick(&[0, 1, 2, 2, 2]));
    author.strike(broker, Action::SetFeature { name: TRANSACTION_VERSION.into(), level }, AT_ONCE);
}

fn any_coordinator(author: &mut Author<'_>) -> TopicPartition {
    let partitions = author.plan.cluster.get("transaction.state.log.num.partitions", 1);
    TopicPartition::new(TRANSACTIONS_TOPIC, author.rng.range(0..=partitions - 1))
}

/// The coordinator, or a leader that is due a marker, goes as soon as a decision is committed.
fn strike_when_prepared(author: &mut Author<'_>) {
    let (leader, action, span) = (Target::Leader(author.any_partition()), author.outage(), author.span());
    let victim = author.rng.pick(&[Target::Cued, Target::Cued, leader]);
    author.strike(victim, action, span);
    author.on(Danger::Prepared, 3);
    author.now += span;
}

/// Markers, or the answers to them, are held up until about when the coordinator has sent them again.
fn delay_markers(author: &mut Author<'_>) {
    let blockage = author.rng.pick(&[Blockage::Requests { one_in: 1 }, Blockage::Replies { one_in: 1 }]);
    let span = author.timeouts.request + author.up_to(4 * MOMENT);
    let hold = Action::Block { blockage, way: Way::Both, traffic: Traffic::Replicas, peers: Target::All };
    author.strike(Target::Cued, hold, span);
    author.on(Danger::Prepared, 3);
    author.now += span;
}

/// A coordinator goes on leading in a new epoch, or is deposed and comes back, while its markers are on their way.
fn bounce_coordinator(author: &mut Author<'_>) {
    let (log, span) = (any_coordinator(author), author.beyond(author.timeouts.session));
    let slow = Target::Leader(author.any_partition());
    author.strike(slow, Action::StallDisk { data_only: true }, span);
    author.on(Danger::Prepared, 2);
    author.wait(MOMENT);
    let (victim, action) = author.rng.pick(&[
        (Target::Follower(log.clone(), 0), Action::Stop),
        (Target::Leader(log), cut(Way::Both, Traffic::Controller, Target::All)),
    ]);
    let down = author.rng.pick(&[BLINK, span / 2, span]);
    author.strike(victim, action, down);
    author.now += span;
}

/// A coordinator is deposed and does not hear of it. Its clients go on with its heir, until resets send some back.
fn return_to_deposed_coordinator(author: &mut Author<'_>) {
    const RESETS: u32 = 6;

    let (leader, away) = (Target::Leader(any_coordinator(author)), author.timeouts.session + 2 * MOMENT);
    let unaware = away + RESETS * MOMENT;
    author.strike(leader.clone(), cut(Way::Both, Traffic::Controller, Target::All), unaware);
    author.strike(leader.clone(), refusal(Traffic::Clients, Target::All), away);
    author.now += away;
    for _ in 0..RESETS {
        author.strike(leader.clone(), Action::Reset { one_in: 1 }, AT_ONCE);
        author.wait(MOMENT);
    }
}

/// Each heir goes down while it loads, or while it finishes what it has found.
fn topple_coordinators(author: &mut Author<'_>) {
    let log = any_coordinator(author);
    for _ in 0..author.rng.range(2..=3) {
        let (action, span) = (author.outage(), author.span());
        author.strike(Target::Leader(log.clone()), action, span);
        let danger = author.rng.pick(&[Danger::Prepared, Danger::Leads]);
        author.on(danger, 2);
        author.now += author.timeouts.session;
    }
}
