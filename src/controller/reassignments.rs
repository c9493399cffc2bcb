//! AlterPartitionReassignments and its listing (KIP-455, KIP-860). The rules are in [`crate::moves`].

use std::collections::BTreeSet;
use std::time::Duration;

use klamm_clock::Instant;
use klamm_config::abridge;
use klamm_hooks::probe;
use klamm_metadata::{Image, Partition, Topic};
use klamm_protocol::messages::{
    AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse,
    ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse, OngoingPartitionReassignment,
    OngoingTopicReassignment, ReassignablePartition, ReassignablePartitionResponse,
    ReassignableTopicResponse,
};
use klamm_protocol::{ErrorCode, NodeId, Refusal};

use crate::election::Situation;
use crate::moves::Layout;
use crate::refuse::message_of;
use crate::topics::{check_partition_count, find_partition, repeated};
use crate::{Controller, Decision, Refuse, Turn, placement};

/// A move nearly always ends with a change of its ISR. An election or a new minimum ISR can allow it too.
const REVIEW_INTERVAL: Duration = Duration::from_secs(2);

impl Controller {
    pub fn alter_reassignments(
        &mut self,
        request: &AlterPartitionReassignmentsRequest,
        turn: Turn,
    ) -> Decision<AlterPartitionReassignmentsResponse> {
        if let Err(refusal) = request.check_size() {
            return self.journal.decide(turn, request.refuse(&refusal));
        }
        let named = request.topics.iter().flat_map(|it| it.partitions.iter().map(move |one| (it, one)));
        let twice = repeated(named.map(|(topic, one)| (topic.name.as_str(), one.partition_index)));
        let image = self.image().clone();
        let (mut round, mut done) = (self.begin_round(&image, None), Vec::new());
        let response = answer(request, |name, wanted| {
            let index = wanted.partition_index;
            if twice.contains(&(name, index)) {
                let message = format!("The request names {name}-{index} more than once.");
                return Err(Refusal::new(ErrorCode::INVALID_REQUEST, message));
            }
            let (topic, partition) = find_partition(&image, name, index)?;
            let situation = round.situation(topic);
            let layout = match &wanted.replicas {
                Some(target) => self.plan_move(partition, target, request.allow_replication_factor_change)?,
                None => plan_cancellation(partition, &situation)?,
            };
            done.push(match &wanted.replicas {
                Some(target) => format!("{name}-{index} from {:?} to {target:?}", partition.origin()),
                None => format!("{name}-{index} back to {:?}", partition.origin()),
            });
            let outcome = layout.apply(partition, partition.isr.clone(), &situation);
            self.conclude(&mut round, (topic, index, partition), outcome);
            Ok(())
        });
        if !done.is_empty() {
            tracing::info!("reassigning {}", abridge(done));
            self.next_move_review = self.next_move_review.min(turn.now + REVIEW_INTERVAL);
        }
        round.changes.log("a client has changed a reassignment");
        self.journal.decide(turn, response)
    }

    fn plan_move(
        &self,
        partition: &Partition,
        target: &[NodeId],
        may_change_factor: bool,
    ) -> Result<Layout, Refusal> {
        placement::check_brokers(self.image(), target)?;
        let (factor, wanted) = (partition.target().len(), target.len());
        if wanted != factor && !may_change_factor {
            let message =
                format!("The request forbids changing the replication factor from {factor} to {wanted}.");
            return Err(Refusal::new(ErrorCode::INVALID_REPLICATION_FACTOR, message));
        }
        if wanted != factor {
            self.config.policy.check_replication_factor(wanted)?;
        }
        if partition.is_moving() {
            probe!("controller.move_replaced");
        }
        Ok(Layout::towards(partition, target))
    }

    /// Finishes the moves that can be, and says when to look again.
    pub(crate) fn review_moves(&mut self, now: Instant) -> Instant {
        let (image, mut next) = (self.image().clone(), Instant::NEVER);
        let mut round = self.begin_round(&image, None);
        for (topic, index, partition) in image.partitions().filter(|(.., it)| it.is_moving()) {
            let (layout, situation) = (Layout::of(partition), round.situation(topic));
            if layout.can_finish(partition, &partition.isr, &situation) {
                let outcome = layout.apply(partition, partition.isr.clone(), &situation);
                self.conclude(&mut round, (topic, index, partition), outcome);
            } else {
                next = now + REVIEW_INTERVAL;
            }
        }
        round.changes.log("a reassignment has finished");
        next
    }

    pub fn list_reassignments(
        &mut self,
        request: &ListPartitionReassignmentsRequest,
        turn: Turn,
    ) -> Decision<ListPartitionReassignmentsResponse> {
        let response = match request.check_size() {
            Ok(()) => ListPartitionReassignmentsResponse {
                topics: list(self.image(), request),
                error_message: None,
                ..Default::default()
            },
            Err(refusal) => request.refuse(&refusal),
        };
        self.journal.decide(turn, response)
    }
}

fn plan_cancellation(partition: &Partition, situation: &Situation<'_>) -> Result<Layout, Refusal> {
    if !partition.is_moving() {
        return Err(Refusal::new(
            ErrorCode::NO_REASSIGNMENT_IN_PROGRESS,
            "The partition is not being moved.",
        ));
    }
    Layout::cancelled(partition, situation).inspect(|_| probe!("controller.move_cancelled"))
}

fn list(image: &Image, request: &ListPartitionReassignmentsRequest) -> Vec<OngoingTopicReassignment> {
    let wanted = request.topics.as_ref().map(|topics| {
        let pairs = topics.iter().flat_map(|it| it.partition_indexes.iter().map(|&index| (&*it.name, index)));
        BTreeSet::from_iter(pairs)
    });
    let of_topic = |topic: &Topic| {
        let is_wanted = |index| wanted.as_ref().is_none_or(|it| it.contains(&(&*topic.name, index)));
        let moving = topic.partitions().filter(|&(index, it)| it.is_moving() && is_wanted(index));
        let partitions = moving.map(|(partition_index, partition)| OngoingPartitionReassignment {
            partition_index,
            replicas: partition.replicas.clone(),
            adding_replicas: partition.adding.clone(),
            removing_replicas: partition.removing.clone(),
        });
        let partitions = Vec::from_iter(partitions);
        (!partitions.is_empty())
            .then(|| OngoingTopicReassignment { name: topic.name.to_string(), partitions })
    };
    image.topics().filter_map(of_topic).collect()
}

fn answer<'a>(
    request: &'a AlterPartitionReassignmentsRequest,
    mut decide: impl FnMut(&'a str, &'a ReassignablePartition) -> Result<(), Refusal>,
) -> AlterPartitionReassignmentsResponse {
    let responses = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|wanted| {
            let refusal = decide(&topic.name, wanted).err();
            ReassignablePartitionResponse {
                partition_index: wanted.partition_index,
                error_code: refusal.as_ref().map_or(ErrorCode::NONE, |it| it.code),
                error_message: refusal.as_ref().and_then(message_of),
            }
        });
        ReassignableTopicResponse { name: topic.name.clone(), partitions: partitions.collect() }
    });
    AlterPartitionReassignmentsResponse {
        allow_replication_factor_change: request.allow_replication_factor_change,
        error_message: None,
        responses: responses.collect(),
        ..Default::default()
    }
}

impl Refuse for AlterPartitionReassignmentsRequest {
    fn refuse(&self, refusal: &Refusal) -> Self::Response {
        AlterPartitionReassignmentsResponse {
            error_code: refusal.code,
            error_message: message_of(refusal),
            ..answer(self, |_, _| Err(Refusal::new(refusal.code, "")))
        }
    }

    fn check_size(&self) -> Result<(), Refusal> {
        check_partition_count(self.topics.iter().map(|topic| topic.partitions.len()))
    }
}

impl Refuse for ListPartitionReassignmentsRequest {
    fn refuse(&self, refusal: &Refusal) -> Self::Response {
        let error_message = message_of(refusal);
        ListPartitionReassignmentsResponse { error_code: refusal.code, error_message, ..Default::default() }
    }
}
