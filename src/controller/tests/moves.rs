use klamm_config::ResourceKind;

use super::*;

const OK: ErrorCode = ErrorCode::NONE;

impl Cluster {
    /// Topic "t" on the first three of five brokers, with a minimum ISR of two.
    fn with_spares() -> Self {
        let mut cluster = Self::replicated();
        (4..=5).for_each(|id| cluster.start_broker(id, 1));
        cluster
    }

    fn try_reassign(&mut self, name: &str, target: Option<&[i32]>) -> ReassignablePartitionResponse {
        let partitions = vec![ReassignablePartition { partition_index: 0, replicas: target.map(nodes) }];
        let topics = vec![ReassignableTopic { name: name.into(), partitions }];
        let request = AlterPartitionReassignmentsRequest { topics, ..Default::default() };
        let mut reply = self.decide(|controller, turn| controller.alter_reassignments(&request, turn));
        reply.responses.remove(0).partitions.remove(0)
    }

    fn reassign(&mut self, target: &[i32]) {
        assert_eq!(self.try_reassign("t", Some(target)).error_code, OK);
    }

    /// The replicas, and those of them that are being added and removed, as the listing gives them.
    fn listed(&mut self) -> Option<[Vec<NodeId>; 3]> {
        let request = ListPartitionReassignmentsRequest::default();
        let mut reply = self.decide(|controller, turn| controller.list_reassignments(&request, turn));
        let it = reply.topics.pop()?.partitions.pop()?;
        Some([it.replicas, it.adding_replicas, it.removing_replicas])
    }

    fn elect(&mut self, election_type: i8) -> ErrorCode {
        let named = ElectLeadersTopicPartitions { topic: "t".into(), partitions: vec![0] };
        let request =
            ElectLeadersRequest { election_type, topic_partitions: Some(vec![named]), timeout_ms: 1 };
        let reply = self.decide(|controller, turn| controller.elect_leaders(&request, turn));
        reply.replica_election_results[0].partition_result[0].error_code
    }
}

#[test]
fn a_move_ends_with_the_admission_of_its_last_replica_and_takes_the_lead_away() {
    let mut cluster = Cluster::with_spares();
    cluster.reassign(&[4, 5, 3]);
    cluster.set_isr(&[1, 2, 3, 4]);
    assert_eq!(cluster.listed(), Some([&[4, 5, 3, 1, 2][..], &[4, 5], &[1, 2]].map(nodes)));

    assert_eq!(cluster.alter(&cluster.proposal(&[1, 2, 3, 4, 5])), ErrorCode::NEW_LEADER_ELECTED);
    assert_eq!((cluster.listed(), cluster.leadership("t")), (None, (Some(4), 1, vec![3, 4, 5])));
}

#[test]
fn a_move_waits_rather_than_weaken_the_isr_but_not_for_a_replica_that_it_leaves_alone() {
    let mut cluster = Cluster::with_spares();
    cluster.set_isr(&[1, 2]);
    cluster.reassign(&[1, 3]);
    assert_eq!(cluster.listed(), Some([&[1, 3, 2][..], &[], &[2]].map(nodes)));

    cluster.reassign(&[1, 3, 4]);
    cluster.set_isr(&[1, 2, 4]);
    assert_eq!((cluster.listed(), cluster.leadership("t").2), (None, vec![1, 4]));
}

#[test]
fn a_move_that_replaces_another_drops_only_the_new_replicas_that_have_not_caught_up() {
    let mut cluster = Cluster::with_spares();
    cluster.start_broker(6, 1);
    cluster.reassign(&[4, 5, 3]);
    cluster.set_isr(&[1, 2, 3, 4]);
    cluster.reassign(&[1, 2, 6]);
    assert_eq!(cluster.listed(), Some([&[1, 2, 6, 4, 3][..], &[6], &[4, 3]].map(nodes)));
}

#[test]
fn a_cancellation_restores_the_replicas_unless_too_few_of_them_are_candidates() {
    let mut cluster = Cluster::with_spares();
    assert_eq!(cluster.try_reassign("t", None).error_code, ErrorCode::NO_REASSIGNMENT_IN_PROGRESS);
    cluster.reassign(&[1, 4, 5]);
    cluster.set_isr(&[1, 4]);
    assert_eq!(cluster.try_reassign("t", None).error_code, ErrorCode::INVALID_REPLICA_ASSIGNMENT);

    cluster.set_isr(&[1, 4, 2]);
    assert_eq!(cluster.try_reassign("t", None).error_code, OK);
    assert_eq!(
        (&cluster.partition("t", 0).replicas, cluster.leadership("t").2),
        (&nodes(&[1, 2, 3]), vec![1, 2])
    );
}

#[test]
fn a_move_to_nowhere_is_refused_with_the_name() {
    let mut cluster = Cluster::with_spares();
    for (topic, target, named) in [("t", &[1, 9][..], "9"), ("t", &[4, 4], "4"), ("nowhere", &[1], "nowhere")]
    {
        let answer = cluster.try_reassign(topic, Some(target));
        assert!(answer.error_code.is_error() && answer.error_message.unwrap().contains(named), "{target:?}");
    }
    assert_eq!(cluster.try_reassign("t", Some(&[])).error_code, ErrorCode::INVALID_REPLICA_ASSIGNMENT);
    assert_eq!(cluster.listed(), None);
}

#[test]
fn the_first_replica_is_elected_on_request_once_it_is_in_sync() {
    let mut cluster = Cluster::replicated();
    assert_eq!(cluster.elect(ElectLeadersRequest::PREFERRED), ErrorCode::ELECTION_NOT_NEEDED);
    cluster.stop(1);
    cluster.restart(1, Stop::Clean);
    assert_eq!(cluster.elect(ElectLeadersRequest::PREFERRED), ErrorCode::PREFERRED_LEADER_NOT_AVAILABLE);
    cluster.set_isr(&[2, 3, 1]);
    assert_eq!((cluster.elect(ElectLeadersRequest::PREFERRED), cluster.leadership("t").0), (OK, Some(1)));
}

#[test]
fn an_unclean_election_is_held_on_request_whatever_the_topic_allows() {
    let mut cluster = Cluster::replicated();
    cluster.set_isr(&[1, 2]);
    (1..=3).for_each(|id| cluster.stop(id));
    assert_eq!(cluster.elect(ElectLeadersRequest::UNCLEAN), ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE);
    cluster.restart(3, Stop::Unclean);
    assert_eq!(cluster.leadership("t").0, None);
    assert_eq!((cluster.elect(ElectLeadersRequest::UNCLEAN), cluster.leadership("t").0), (OK, Some(3)));
}

#[test]
fn a_move_keeps_as_many_in_sync_as_the_leader_itself_asks_for() {
    for (broker, goes_on) in [("1", true), ("2", false)] {
        let mut cluster = Cluster::at(MetadataVersion::OLDEST, 3, &[]);
        cluster.create([assigned("t", &[(0, &[1, 2])])]);
        assert_eq!(cluster.set(ResourceKind::Broker, broker, "min.insync.replicas", Some("2")), OK);
        cluster.set_isr(&[1]);
        cluster.reassign(&[3, 2]);
        cluster.alter(&cluster.proposal(&[1, 3]));
        assert_eq!(cluster.listed().is_some(), goes_on, "with an override of broker {broker}");
    }
}
