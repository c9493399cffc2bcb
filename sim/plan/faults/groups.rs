//! Episodes that aim at the coordinator of a group of subscribers, and at its load.

use std::num::NonZeroU32;

use klamm_metadata::OFFSETS_TOPIC;
use klamm_protocol::TopicPartition;
use klamm_runtime::sim::{Blockage, DiskCalls};

use super::episodes::Episode;
use super::{Author, MOMENT};
use crate::plan::{Action, ClientKind, Danger, Plan, Profile, Target, Traffic, Way};

/// Each episode with its weight.
pub(super) fn menu(plan: &Plan) -> Vec<(usize, Episode)> {
    match plan.profile {
        _ if log_of_subscribers(plan).is_none() => Vec::new(),
        Profile::Calm => Vec::new(),
        Profile::Budgeted | Profile::Corruption => vec![(5, topple_coordinators), (4, hold_replies)],
        _ => vec![(5, topple_coordinators), (4, hold_replies), (3, fail_load)],
    }
}

fn log_of_subscribers(plan: &Plan) -> Option<TopicPartition> {
    let partitions = NonZeroU32::new(plan.cluster.get("offsets.topic.num.partitions", 50))?;
    plan.clients.iter().find_map(|client| match &client.kind {
        ClientKind::Subscriber { group } => {
            Some(TopicPartition::new(OFFSETS_TOPIC, klamm_group::partition_for(group, partitions)))
        }
        _ => None,
    })
}

fn log(author: &Author<'_>) -> TopicPartition {
    log_of_subscribers(author.plan).expect("the menu is empty otherwise")
}

/// A coordinator goes, and its heir perhaps goes while it loads.
fn topple_coordinators(author: &mut Author<'_>) {
    let (coordinator, action, span) = (Target::Leader(log(author)), author.outage(), author.span());
    author.strike(coordinator.clone(), action, span);
    if author.rng.one_in(2) {
        let (action, span) = (author.outage(), author.span());
        author.strike(coordinator, action, span);
        author.on(Danger::Leads, 4);
    }
    author.now += span;
}

/// Members do not hear what has been decided of them, and ask again.
fn hold_replies(author: &mut Author<'_>) {
    let (blockage, span) =
        (Blockage::Replies { one_in: author.rng.pick(&[1, 3]) }, author.beyond(2 * MOMENT));
    let hold = Action::Block { blockage, way: Way::Both, traffic: Traffic::Clients, peers: Target::All };
    author.strike(Target::Leader(log(author)), hold, span);
    author.now += span;
}

/// A coordinator stops, and the first reads of whoever takes over fail.
fn fail_load(author: &mut Author<'_>) {
    let (down, span, count) = (author.span(), author.span(), author.rng.pick(&[1, 3, 8]));
    author.strike(Target::Leader(log(author)), Action::Stop, down);
    author.strike(Target::Cued, Action::FailDisk { calls: DiskCalls::Reads, count }, span);
    author.on(Danger::Leads, 3);
    author.now += down;
}
