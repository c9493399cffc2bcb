use klamm_protocol::{BrokerEpoch, LeaderEpoch, TopicId};

use super::*;

type Proposal = AlterPartitionRequestPartitionData;

impl Cluster {
    /// What the leader of "t" would send for this ISR, knowing all that the controller knows.
    pub(super) fn proposal(&self, isr: &[i32]) -> AlterPartitionRequest {
        let partition = self.partition("t", 0);
        let leader = self.broker(partition.leader.unwrap().0);
        let members =
            isr.iter().map(|&id| BrokerState { broker_id: NodeId(id), broker_epoch: self.broker(id).epoch });
        let partitions = vec![Proposal {
            leader_epoch: partition.leader_epoch,
            partition_epoch: partition.partition_epoch,
            new_isr_with_epochs: members.collect(),
            ..Default::default()
        }];
        let topic_id = self.image().topic("t").unwrap().id;
        AlterPartitionRequest {
            broker_id: leader.id,
            broker_epoch: leader.epoch,
            topics: vec![AlterPartitionRequestTopicData { topic_id, partitions }],
        }
    }

    pub(super) fn alter(&mut self, request: &AlterPartitionRequest) -> ErrorCode {
        let reply = self.decide(|controller, turn| controller.alter_partition(request, turn));
        let Some(answer) = reply.topics.first().map(|topic| &topic.partitions[0]) else {
            return reply.error_code;
        };
        if answer.error_code.is_ok() {
            let state = self.partition("t", 0);
            assert_eq!((&answer.isr, answer.partition_epoch), (&state.isr, state.partition_epoch));
        }
        answer.error_code
    }

    pub(super) fn set_isr(&mut self, isr: &[i32]) {
        assert_eq!(self.alter(&self.proposal(isr)), ErrorCode::NONE);
    }
}

fn part(request: &mut AlterPartitionRequest) -> &mut Proposal {
    &mut request.topics[0].partitions[0]
}

#[test]
fn a_leader_shrinks_and_expands_its_isr_within_one_leader_epoch() {
    let mut cluster = Cluster::replicated();
    cluster.set_isr(&[1, 3]);
    assert_eq!(cluster.leadership("t"), (Some(1), 0, vec![1, 3]));

    let mut without_epochs = cluster.proposal(&[]);
    part(&mut without_epochs).new_isr = nodes(&[1, 3, 2]);
    assert_eq!(cluster.alter(&without_epochs), ErrorCode::NONE);
    assert_eq!(cluster.leadership("t"), (Some(1), 0, vec![1, 3, 2]));
}

#[test]
fn a_request_that_is_stale_or_makes_no_sense_changes_nothing() {
    type Fault = fn(&mut AlterPartitionRequest);
    let faults: [(Fault, ErrorCode); 13] = [
        (|request| request.broker_epoch = BrokerEpoch(0), ErrorCode::STALE_BROKER_EPOCH),
        (|request| request.topics[0].topic_id = TopicId::ZERO, ErrorCode::UNKNOWN_TOPIC_ID),
        (|request| part(request).partition_index = 1, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
        (|request| part(request).leader_epoch = LeaderEpoch(1), ErrorCode::NOT_CONTROLLER),
        (|request| part(request).partition_epoch += 1, ErrorCode::NOT_CONTROLLER),
        (|request| part(request).leader_epoch = LeaderEpoch(-1), ErrorCode::FENCED_LEADER_EPOCH),
        (|request| part(request).partition_epoch -= 1, ErrorCode::INVALID_UPDATE_VERSION),
        (
            |request| {
                let follower = part(request).new_isr_with_epochs[1].clone();
                (request.broker_id, request.broker_epoch) = (follower.broker_id, follower.broker_epoch);
            },
            ErrorCode::INVALID_REQUEST,
        ),
        (|request| _ = part(request).new_isr_with_epochs.remove(0), ErrorCode::INVALID_REQUEST),
        (|request| part(request).new_isr_with_epochs[1].broker_id = NodeId(1), ErrorCode::INVALID_REQUEST),
        (|request| part(request).new_isr_with_epochs[1].broker_id = NodeId(9), ErrorCode::INVALID_REQUEST),
        (|request| part(request).leader_recovery_state = 1, ErrorCode::INVALID_REQUEST),
        (|request| part(request).leader_recovery_state = 7, ErrorCode::INVALID_REQUEST),
    ];
    let mut cluster = Cluster::replicated();
    let end = cluster.log.end;
    for (number, (fault, code)) in faults.into_iter().enumerate() {
        let mut request = cluster.proposal(&[1, 2]);
        fault(&mut request);
        assert_eq!((cluster.alter(&request), cluster.log.end), (code, end), "fault {number}");
    }
}

#[test]
fn a_broker_that_is_fenced_or_stopping_or_has_restarted_stays_out() {
    let mut cluster = Cluster::replicated();
    cluster.create([assigned("other", &[(0, &[2, 1])])]);
    cluster.fence(3);
    cluster.send(BrokerHeartbeatRequest { want_shut_down: true, ..cluster.beat(2) });
    assert!(!cluster.broker(2).fenced);
    assert_eq!(cluster.alter(&cluster.proposal(&[1, 2])), ErrorCode::INELIGIBLE_REPLICA);
    assert_eq!(cluster.alter(&cluster.proposal(&[1, 3])), ErrorCode::INELIGIBLE_REPLICA);

    let mut delayed = cluster.proposal(&[1, 3]);
    cluster.stop(3);
    cluster.restart(3, Stop::Unclean);
    part(&mut delayed).partition_epoch = cluster.partition("t", 0).partition_epoch;
    assert_eq!(cluster.alter(&delayed), ErrorCode::INELIGIBLE_REPLICA);
    cluster.set_isr(&[1, 3]);
}

#[test]
fn asking_for_the_isr_that_there_is_voids_an_attempt_that_is_still_on_its_way() {
    let mut cluster = Cluster::replicated();
    cluster.set_isr(&[1, 2]);
    let delayed = cluster.proposal(&[1, 2, 3]);
    cluster.set_isr(&[1, 2]);
    assert_eq!(cluster.alter(&delayed), ErrorCode::INVALID_UPDATE_VERSION);
}

#[test]
fn a_leader_that_is_still_recovering_has_no_followers_in_sync() {
    let mut cluster = Cluster::of(2);
    cluster.create([configured(
        assigned("t", &[(0, &[1, 2])]),
        "unclean.leader.election.enable",
        Some("true"),
    )]);
    cluster.set_isr(&[1]);
    cluster.fence(1);
    cluster.send(cluster.beat(1));
    assert!(cluster.partition("t", 0).recovering);

    let mut early = cluster.proposal(&[2, 1]);
    part(&mut early).leader_recovery_state = 1;
    assert_eq!(cluster.alter(&early), ErrorCode::INVALID_REQUEST);
    cluster.set_isr(&[2, 1]);
    assert!(!cluster.partition("t", 0).recovering);
}
