//! When a partition's replicas may change (KIP-455).
//!
//! A move first adds its new replicas, and drops the old ones once that costs nothing. No step drops a replica
//! that the partition needs as a candidate: one of the ISR or the ELR, up to `min.insync.replicas` of them.

use klamm_hooks::{mutant, probe};
use klamm_metadata::{Partition, effective_min_isr};
use klamm_protocol::{ErrorCode, NodeId, Refusal};

use crate::election::{Departure, Outcome, Situation, settle_in_place};
use crate::placement::first_directory;

/// Which brokers hold a partition, and which of them a move adds and removes.
pub(crate) struct Layout {
    replicas: Vec<NodeId>,
    adding: Vec<NodeId>,
    removing: Vec<NodeId>,
}

impl Layout {
    pub fn of(partition: &Partition) -> Self {
        let Partition { replicas, adding, removing, .. } = partition.clone();
        Self { replicas, adding, removing }
    }

    fn settled(replicas: Vec<NodeId>) -> Self {
        Self { replicas, adding: Vec::new(), removing: Vec::new() }
    }

    /// A move to `target`, in place of any other. What the other was adding goes at once, unless it is a candidate.
    pub fn towards(partition: &Partition, target: &[NodeId]) -> Self {
        let Partition { isr, elr, last_known_elr, .. } = partition;
        let origin = partition.origin();
        let is_needed = |id: &NodeId| [&origin, isr, elr, last_known_elr].iter().any(|it| it.contains(id));
        let mut removing = without(&partition.replicas, target);
        removing.retain(is_needed);
        Self { replicas: [target, &removing].concat(), adding: without(target, &origin), removing }
    }

    /// The replicas from before the move. A topic that allows unclean elections may lose records by it.
    pub fn cancelled(partition: &Partition, situation: &Situation<'_>) -> Result<Self, Refusal> {
        let origin = partition.origin();
        let latest = if partition.isr.is_empty() { &partition.last_known_elr } else { &partition.isr };
        let is_safe = latest.iter().any(|id| origin.contains(id))
            && keeps_candidates(partition, &partition.isr, &origin, situation);
        let may_be_unsafe =
            situation.policy.unclean_election && origin.iter().any(|&id| situation.can_lead(partition, id));
        if !origin.is_empty() && (is_safe || may_be_unsafe || mutant!("cancel-drops-candidates")) {
            return Ok(Self::settled(origin));
        }
        probe!("controller.cancel_refused");
        let message = format!(
            "The move cannot be cancelled: too few of the original replicas {origin:?} hold every record. Reassign \
             the partition to them instead, which ends when they have caught up."
        );
        Err(Refusal::new(ErrorCode::INVALID_REPLICA_ASSIGNMENT, message))
    }

    /// Gives a partition this layout and `isr`, or at once the layout that follows it.
    pub fn apply(mut self, partition: &Partition, isr: Vec<NodeId>, situation: &Situation<'_>) -> Outcome {
        if self.can_finish(partition, &isr, situation) {
            self = Self::settled(without(&self.replicas, &self.removing));
        }
        let kept =
            |ids: &[NodeId]| Vec::from_iter(ids.iter().copied().filter(|it| self.replicas.contains(it)));
        let directory = |&id: &NodeId| {
            partition.directory_of(id).or(situation.image.broker(id).map(first_directory)).unwrap_or_default()
        };
        let moved = Partition {
            replicas: self.replicas.clone(),
            directories: self.replicas.iter().map(directory).collect(),
            isr: kept(&partition.isr),
            elr: kept(&partition.elr),
            last_known_elr: kept(&partition.last_known_elr),
            ..partition.clone()
        };
        let Outcome { mut change, election } = settle_in_place(&moved, kept(&isr), situation);

        let if_changed = |new: Option<Vec<NodeId>>, else_new: Vec<NodeId>, old: &Vec<NodeId>| {
            Some(new.unwrap_or(else_new)).filter(|new| new != old)
        };
        // A new leader epoch is what stops the fetches of a replica that is dropped.
        let drops_any = !without(&partition.replicas, &self.replicas).is_empty();
        if drops_any && election.is_none() && change.leader != NodeId::NONE {
            change.leader = partition.leader.unwrap_or(NodeId::NONE);
        }
        change.isr = if_changed(change.isr, moved.isr, &partition.isr);
        change.eligible_leader_replicas =
            if_changed(change.eligible_leader_replicas, moved.elr, &partition.elr);
        change.last_known_elr =
            if_changed(change.last_known_elr, moved.last_known_elr, &partition.last_known_elr);
        change.adding_replicas = if_changed(None, self.adding, &partition.adding);
        change.removing_replicas = if_changed(None, self.removing, &partition.removing);
        change.replicas = if_changed(None, self.replicas, &partition.replicas);
        change.directories = change.replicas.is_some().then_some(moved.directories);
        Outcome { change, election }
    }

    /// The ISR must be as large afterwards as that of the old replicas alone, or else complete (KAFKA-15665). So a
    /// replica that stays and is out of sync holds nothing up (KAFKA-19975).
    pub fn can_finish(&self, partition: &Partition, isr: &[NodeId], situation: &Situation<'_>) -> bool {
        let (target, left) = (without(&self.replicas, &self.removing), without(isr, &self.removing));
        let is_as_strong = left.len() >= without(isr, &self.adding).len().min(target.len())
            && keeps_candidates(partition, isr, &target, situation);
        let is_strong_enough = match mutant!("move-waits-for-every-replica") {
            true => left.len() == target.len(),
            false => is_as_strong || mutant!("move-weakens-isr"),
        };
        self.adding.iter().all(|id| isr.contains(id))
            && left.iter().any(|&id| situation.can_lead(partition, id))
            && is_strong_enough
    }
}

/// Whether `replicas` have as many candidates as the partition has now, or as many as they need.
fn keeps_candidates(
    partition: &Partition,
    isr: &[NodeId],
    replicas: &[NodeId],
    situation: &Situation<'_>,
) -> bool {
    // A member that is leaving the ISR just now is about to be in the ELR.
    let is_candidate = |id: &&NodeId| {
        let is_eligible =
            situation.policy.has_elr && partition.isr.contains(id) || partition.elr.contains(id);
        isr.contains(id) || is_eligible && situation.departure != Some(Departure::Suspect(**id))
    };
    let needed = effective_min_isr(situation.min_insync_replicas(partition), replicas.len());
    let present = partition.replicas.iter().filter(is_candidate).count();
    replicas.iter().filter(is_candidate).count() >= present.min(needed)
}

fn without(ids: &[NodeId], gone: &[NodeId]) -> Vec<NodeId> {
    ids.iter().copied().filter(|id| !gone.contains(id)).collect()
}
