//! Who leads a partition, and who is in its ISR and its ELR (KIP-966). Every change to them comes from
//! [`settle`], and every leader from [`elect`].
//!
//! The ELR holds the replicas that left an ISR which was, or thereby fell, below `min.insync.replicas`. The
//! high watermark has stood still since, so they hold every committed record, unless they lose data.

use klamm_hooks::{mutant, probe};
use klamm_metadata::{Image, Partition, effective_min_isr};
use klamm_protocol::NodeId;
use klamm_protocol::records::metadata::PartitionChangeRecord;

use crate::configs::min_isr_of;
use crate::moves::Layout;

/// What a topic's settings and the cluster's features say about its elections.
#[derive(Clone, Copy)]
pub(crate) struct Policy {
    pub min_insync_replicas: usize,
    /// Whether a leader goes by a minimum of its own, if it has one. None has while there is an ELR.
    pub leader_may_override: bool,
    pub unclean_election: bool,
    pub has_elr: bool,
    /// The first replica takes over if it is in the ISR, though the leader could stay.
    pub prefers_first: bool,
}

/// A broker whose replicas are to be counted out, whatever the image still says of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Departure {
    /// Its logs are as it left them.
    Intact(NodeId),
    /// It may have lost records that it had acknowledged.
    Suspect(NodeId),
}

/// Where a leader came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Election {
    Isr,
    Elr,
    LastKnownLeader,
    Unclean,
}

impl Election {
    pub const ALL: [Self; 4] = [Self::Isr, Self::Elr, Self::LastKnownLeader, Self::Unclean];

    /// Whether the leader is known to hold every committed record.
    pub fn is_clean(self) -> bool {
        matches!(self, Self::Isr | Self::Elr)
    }
}

/// What a partition's change is judged against.
#[derive(Clone, Copy)]
pub(crate) struct Situation<'a> {
    pub image: &'a Image,
    pub policy: Policy,
    pub departure: Option<Departure>,
}

/// The change that a partition needs, without the partition's own id. It may be empty.
pub(crate) struct Outcome {
    pub change: PartitionChangeRecord,
    /// `None` if the leader stays, or there is none to be had.
    pub election: Option<Election>,
}

impl Situation<'_> {
    pub fn is_active(&self, id: NodeId) -> bool {
        let departs =
            matches!(self.departure, Some(Departure::Intact(gone) | Departure::Suspect(gone)) if gone == id);
        !departs && self.image.broker(id).is_some_and(|broker| broker.is_active())
    }

    /// The `min.insync.replicas` that the partition's writes are held to.
    pub fn min_insync_replicas(&self, partition: &Partition) -> usize {
        let leader = partition.leader.filter(|_| self.policy.leader_may_override);
        leader.and_then(|id| min_isr_of(self.image, Some(id))).unwrap_or(self.policy.min_insync_replicas)
    }

    /// Every path to leadership asks this (KAFKA-19522).
    pub fn can_lead(&self, partition: &Partition, id: NodeId) -> bool {
        self.is_active(id) && self.image.is_replica_online(partition, id)
    }
}

/// Brings a partition into line with the state of its brokers: those that are not active leave the ISR.
pub(crate) fn review(partition: &Partition, situation: &Situation<'_>) -> Outcome {
    settle(
        partition,
        partition.isr.iter().copied().filter(|&id| situation.is_active(id)).collect(),
        situation,
    )
}

/// Everything that follows from a partition's ISR becoming `isr`, which may be the end of its reassignment.
pub(crate) fn settle(partition: &Partition, isr: Vec<NodeId>, situation: &Situation<'_>) -> Outcome {
    match partition.is_moving() {
        true => Layout::of(partition).apply(partition, isr, situation),
        false => settle_in_place(partition, isr, situation),
    }
}

/// The same while its replicas stay as they are.
pub(crate) fn settle_in_place(
    partition: &Partition,
    mut isr: Vec<NodeId>,
    situation: &Situation<'_>,
) -> Outcome {
    let Policy { min_insync_replicas, has_elr, .. } = situation.policy;
    // One that stayed behind before the ELR was turned on may have lost data since, so it never becomes eligible.
    let stayed_behind = partition.leader.is_none()
        && partition.elr.is_empty()
        && !partition.isr.iter().any(|&id| situation.departure == Some(Departure::Suspect(id)));
    if isr.is_empty() && (!has_elr || stayed_behind) {
        // With no ELR to remember them, the last members stay: they alone hold every committed record.
        isr.clone_from(&partition.isr);
    }
    // A partition that was waiting for its ELR when the feature was turned off has nothing else to go by.
    let is_short = |isr: &[NodeId]| {
        isr.is_empty()
            || has_elr && isr.len() < effective_min_isr(min_insync_replicas, partition.replicas.len())
    };
    let (mut elr, mut last_known) = match is_short(&isr) {
        true => remember(partition, &isr, situation.departure),
        false => Default::default(),
    };

    let mut change = PartitionChangeRecord::default();
    let elected = elect(partition, (&isr, &elr, &last_known), situation);
    let leader = elected.map(|(leader, _)| leader);
    let election = elected.filter(|_| leader != partition.leader).map(|(_, election)| election);
    if let (Some(leader), Some(election)) = (leader, election) {
        if election != Election::Isr {
            isr = vec![leader];
        }
        if !election.is_clean() {
            // What the others hold no longer says anything about what is committed.
            elr.clear();
            if !partition.recovering {
                change.leader_recovery_state = 1;
            }
        }
        elr.retain(|&id| id != leader && is_short(&isr));
        last_known.clear();
    }
    // Naming the leader raises the leader epoch, so it is named only when it changes.
    if leader != partition.leader {
        change.leader = leader.unwrap_or(NodeId::NONE);
    }
    let if_changed = |new: Vec<NodeId>, old: &Vec<NodeId>| (new != *old).then_some(new);
    change.isr = if_changed(isr, &partition.isr);
    change.eligible_leader_replicas = if_changed(elr, &partition.elr);
    change.last_known_elr = if_changed(last_known, &partition.last_known_elr);
    Outcome { change, election }
}

/// The ELR and the last known ELR that go with an `isr` which is below its minimum.
///
/// As in Kafka, the second list has two uses. While the ISR has members, it holds the replicas that lost
/// their eligibility. While it is empty, it holds the last leader.
fn remember(
    partition: &Partition,
    isr: &[NodeId],
    departure: Option<Departure>,
) -> (Vec<NodeId>, Vec<NodeId>) {
    let mut departed = partition.elr.clone();
    departed.extend(partition.isr.iter().filter(|id| !partition.elr.contains(id)));
    departed.retain(|id| !isr.contains(id));
    let is_suspect =
        |&id: &NodeId| departure == Some(Departure::Suspect(id)) && !mutant!("suspect-stays-eligible");
    let (suspect, elr): (Vec<_>, Vec<_>) = departed.into_iter().partition(is_suspect);
    if !suspect.is_empty() {
        probe!("controller.suspect_replica_not_eligible");
    }
    let last_known = match (isr.is_empty(), partition.isr.first()) {
        (true, Some(&first)) => vec![partition.leader.unwrap_or(first)],
        (true, None) => partition.last_known_elr.clone(),
        (false, _) => {
            let earlier = partition.last_known_elr.iter().copied();
            let mut ineligible: Vec<_> =
                earlier.filter(|id| ![isr, &elr, &suspect].iter().any(|list| list.contains(id))).collect();
            ineligible.extend(suspect);
            ineligible
        }
    };
    (elr, last_known)
}

/// The leader stays if it can. Otherwise: the ISR, the ELR, the last known leader, and then anyone if the
/// topic allows it. Among equals, the order of the replicas decides.
fn elect(
    partition: &Partition,
    (isr, elr, last_known): (&[NodeId], &[NodeId], &[NodeId]),
    situation: &Situation<'_>,
) -> Option<(NodeId, Election)> {
    let first_of = |pool: &[NodeId], election| {
        let first = partition.replicas.first().filter(|_| situation.policy.prefers_first);
        let mut preferred = first.into_iter().chain(&partition.leader).chain(&partition.replicas).copied();
        preferred.find(|id| pool.contains(id) && situation.can_lead(partition, *id)).map(|id| (id, election))
    };
    // A pool counts only once those before it are empty: a member that is away may yet come back with more.
    let best = match (isr, elr, last_known) {
        ([_, ..], ..) => first_of(isr, Election::Isr),
        ([], [_, ..], _) => first_of(elr, Election::Elr),
        ([], [], &[last]) if mutant!("fenced-last-leader-elected") => Some((last, Election::LastKnownLeader)),
        ([], [], [_]) => first_of(last_known, Election::LastKnownLeader),
        ([], [], _) => None,
    };
    best.or_else(|| {
        first_of(&partition.replicas, Election::Unclean).filter(|_| situation.policy.unclean_election)
    })
}
