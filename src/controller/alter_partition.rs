//! AlterPartition (KIP-497, KIP-704, KIP-841, KIP-903): a leader asks to change its ISR.
//!
//! A valid request always writes a record, even if it asks for the ISR that there is. The partition epoch
//! then moves on, so a leader can void an earlier attempt of which it never learned the outcome.

use klamm_hooks::{mutant, probe};
use klamm_metadata::{Image, Partition, Topic};
use klamm_protocol::messages::{
    AlterPartitionRequest, AlterPartitionRequestPartitionData as Proposal, AlterPartitionResponse,
    AlterPartitionResponsePartitionData as Answer, AlterPartitionResponseTopicData,
};
use klamm_protocol::{BrokerEpoch, ErrorCode, NodeId, Refusal, TopicId};

use crate::election;
use crate::partitions::Round;
use crate::{Controller, Decision, Refuse, Turn};

const RECOVERED: i8 = 0;
const RECOVERING: i8 = 1;

impl Controller {
    pub fn alter_partition(
        &mut self,
        request: &AlterPartitionRequest,
        turn: Turn,
    ) -> Decision<AlterPartitionResponse> {
        if let Err(refusal) = self.registered(request.broker_id, request.broker_epoch) {
            probe!("controller.isr_change_from_stale_broker");
            return self.journal.decide(turn, request.refuse(&refusal));
        }
        let (image, sender) = (self.image().clone(), request.broker_id);
        let mut round = self.begin_round(&image, None);
        let mut topics = Vec::new();
        for wanted in &request.topics {
            let topic_id = wanted.topic_id;
            let partitions = wanted.partitions.iter().map(|proposal| {
                (image.topic_by_id(topic_id).ok_or(ErrorCode::UNKNOWN_TOPIC_ID))
                    .and_then(|topic| self.alter(&mut round, sender, topic, proposal))
                    .unwrap_or_else(|error_code| Answer {
                        partition_index: proposal.partition_index,
                        error_code,
                        ..Default::default()
                    })
            });
            topics.push(AlterPartitionResponseTopicData { topic_id, partitions: partitions.collect() });
        }
        round.changes.log(format_args!("broker {sender} is no longer a replica, or cannot lead"));
        self.journal.decide(turn, AlterPartitionResponse { topics, ..Default::default() })
    }

    fn alter(
        &mut self,
        round: &mut Round<'_>,
        sender: NodeId,
        topic: &Topic,
        proposal: &Proposal,
    ) -> Result<Answer, ErrorCode> {
        let (image, index) = (self.image(), proposal.partition_index);
        let partition = find(image, topic.id, index)?;
        check_sender(partition, sender, proposal)?;
        let isr = check_isr(partition, sender, proposal)?;
        let has_its_log = |id| partition.isr.contains(&id) || image.is_replica_online(partition, id);
        if !members(proposal).all(|(id, epoch)| is_eligible(image, id, epoch) && has_its_log(id)) {
            probe!("controller.ineligible_replica");
            return Err(ErrorCode::INELIGIBLE_REPLICA);
        }
        let mut outcome = election::settle(partition, isr, &round.situation(topic));
        if partition.recovering && proposal.leader_recovery_state == RECOVERED && outcome.election.is_none() {
            outcome.change.leader_recovery_state = RECOVERED;
        }
        round.changes.note(topic, index, partition, &outcome);
        self.write_outcome(topic.id, index, outcome);

        let partition = find(self.image(), topic.id, index)?;
        if partition.leader != Some(sender) {
            return Err(ErrorCode::NEW_LEADER_ELECTED);
        }
        Ok(Answer {
            partition_index: index,
            error_code: ErrorCode::NONE,
            leader_id: sender,
            leader_epoch: partition.leader_epoch,
            isr: partition.isr.clone(),
            leader_recovery_state: partition.recovering.into(),
            partition_epoch: partition.partition_epoch,
        })
    }
}

impl Refuse for AlterPartitionRequest {
    fn refuse(&self, refusal: &Refusal) -> Self::Response {
        AlterPartitionResponse { error_code: refusal.code, ..Default::default() }
    }
}

fn find(image: &Image, topic: TopicId, index: i32) -> Result<&Partition, ErrorCode> {
    image
        .topic_by_id(topic)
        .and_then(|topic| topic.partition(index))
        .ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
}

/// Only the present leader may ask, and only about the state that there is now.
fn check_sender(partition: &Partition, sender: NodeId, proposal: &Proposal) -> Result<(), ErrorCode> {
    if proposal.leader_epoch > partition.leader_epoch || proposal.partition_epoch > partition.partition_epoch
    {
        // It has seen decisions that we have not, so we have been deposed (KAFKA-14154).
        Err(ErrorCode::NOT_CONTROLLER)
    } else if proposal.leader_epoch < partition.leader_epoch {
        Err(ErrorCode::FENCED_LEADER_EPOCH)
    } else if partition.leader != Some(sender) {
        Err(ErrorCode::INVALID_REQUEST)
    } else if proposal.partition_epoch < partition.partition_epoch && !mutant!("stale-isr-change-accepted") {
        probe!("controller.isr_change_overtaken");
        Err(ErrorCode::INVALID_UPDATE_VERSION)
    } else {
        Ok(())
    }
}

/// The proposed ISR, if it is distinct replicas with the leader among them, and fits the recovery state.
fn check_isr(partition: &Partition, leader: NodeId, proposal: &Proposal) -> Result<Vec<NodeId>, ErrorCode> {
    let mut isr = Vec::new();
    for (id, _) in members(proposal) {
        if !partition.replicas.contains(&id) || isr.contains(&id) {
            return Err(ErrorCode::INVALID_REQUEST);
        }
        isr.push(id);
    }
    let recovery_fits = match proposal.leader_recovery_state {
        RECOVERED => true,
        RECOVERING => partition.recovering && isr.len() == 1,
        _ => false,
    };
    if isr.contains(&leader) && recovery_fits { Ok(isr) } else { Err(ErrorCode::INVALID_REQUEST) }
}

/// Each proposed member, with the broker epoch in which the leader saw it catch up. Version 2 gives none.
fn members(proposal: &Proposal) -> impl Iterator<Item = (NodeId, Option<BrokerEpoch>)> {
    let with_epochs = (proposal.new_isr_with_epochs.iter())
        .map(|member| (member.broker_id, Some(member.broker_epoch).filter(|&it| it != BrokerEpoch::NONE)));
    proposal.new_isr.iter().map(|&id| (id, None)).chain(with_epochs)
}

/// A broker that is fenced or stopping stays out (KAFKA-13916). So does one that has restarted since it
/// caught up, because it may have come back with less (KAFKA-14617).
fn is_eligible(image: &Image, id: NodeId, seen_in: Option<BrokerEpoch>) -> bool {
    image.broker(id).is_some_and(|broker| {
        (broker.is_active() || mutant!("fenced-broker-joins-isr"))
            && (seen_in.is_none_or(|epoch| epoch == broker.epoch) || mutant!("old-incarnation-joins-isr"))
    })
}
