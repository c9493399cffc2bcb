use klamm_protocol::{BrokerEpoch, ProducerId};

use super::*;

#[test]
fn a_broker_is_unfenced_once_it_has_seen_its_registration_and_asks() {
    let mut cluster = Cluster::of(0);
    let before = cluster.image().offset();
    cluster.register(&registration(1, 1));
    let state = |reply: BrokerHeartbeatResponse| (reply.is_caught_up, reply.is_fenced);

    let behind = BrokerHeartbeatRequest { current_metadata_offset: before, ..cluster.beat(1) };
    assert_eq!(state(cluster.send(behind)), (false, true));
    let recovering = BrokerHeartbeatRequest { want_fence: true, ..cluster.beat(1) };
    assert_eq!(state(cluster.send(recovering)), (true, true));
    assert_eq!(state(cluster.send(cluster.beat(1))), (true, false));

    let end = cluster.log.end;
    cluster.send(cluster.beat(1));
    assert_eq!(cluster.log.end, end, "an ordinary heartbeat writes nothing");
}

#[test]
fn a_registration_that_does_not_fit_the_cluster_leaves_no_trace() {
    type Fault = fn(&mut BrokerRegistrationRequest);
    let faults: [(Fault, ErrorCode); 14] = [
        (|request| request.cluster_id.push('x'), ErrorCode::INCONSISTENT_CLUSTER_ID),
        (|request| request.broker_id = NodeId(1), ErrorCode::DUPLICATE_BROKER_REGISTRATION),
        (|request| request.is_migrating_zk_broker = true, ErrorCode::BROKER_ID_NOT_REGISTERED),
        (|request| request.broker_id = NodeId(-2), ErrorCode::INVALID_REGISTRATION),
        (|request| request.log_dirs.clear(), ErrorCode::INVALID_REGISTRATION),
        (|request| request.log_dirs.push(DirectoryId::LOST), ErrorCode::INVALID_REGISTRATION),
        (|request| request.log_dirs.push(directory(2)), ErrorCode::INVALID_REGISTRATION),
        (|request| request.log_dirs.push(directory(1)), ErrorCode::INVALID_REGISTRATION),
        (|request| request.log_dirs = (2..70_000).map(directory).collect(), ErrorCode::INVALID_REGISTRATION),
        (|request| request.listeners[0].security_protocol = 4, ErrorCode::INVALID_REGISTRATION),
        (|request| request.features.clear(), ErrorCode::INVALID_REGISTRATION),
        (|request| request.features[0].max_supported_version = 29, ErrorCode::UNSUPPORTED_VERSION),
        (|request| request.features[1].max_supported_version = 0, ErrorCode::UNSUPPORTED_VERSION),
        (|request| request.features.truncate(1), ErrorCode::UNSUPPORTED_VERSION),
    ];
    let mut cluster = Cluster::of(1);
    cluster.log.follower.set_kraft_version(1);
    let mut cluster = cluster.fail_over(None);
    let end = cluster.log.end;
    for (number, (fault, code)) in faults.into_iter().enumerate() {
        let mut request = registration(2, 2);
        fault(&mut request);
        assert_eq!((cluster.register(&request), cluster.log.end), (code, end), "fault {number}");
    }
    assert_eq!(cluster.register(&registration(2, 2)), ErrorCode::NONE);
}

#[test]
fn a_repeated_registration_keeps_the_epoch_and_the_leadership() {
    let mut cluster = Cluster::of(1);
    cluster.create([topic("t", 1, 1)]);
    let before = cluster.broker(1).clone();
    assert_eq!(cluster.register(&registration(1, 1)), ErrorCode::NONE);
    assert_eq!((cluster.broker(1), cluster.leadership("t")), (&before, (Some(1), 0, vec![1])));
}

#[test]
fn a_replaced_incarnation_can_change_nothing() {
    let mut cluster = Cluster::of(1);
    let late = BrokerHeartbeatRequest { want_shut_down: true, ..cluster.beat(1) };
    cluster.wait(SESSION);
    cluster.start_broker(1, 2);
    assert!(cluster.broker(1).epoch > late.broker_epoch);
    assert_eq!(cluster.send(late).error_code, ErrorCode::STALE_BROKER_EPOCH);
    assert!(cluster.broker(1).is_active());
}

#[test]
fn a_registration_that_may_be_older_than_the_present_process_has_to_be_sent_again() {
    let mut cluster = Cluster::of(1);
    let before = cluster.image().offset();
    cluster.wait(SESSION);
    cluster.register(&registration(1, 3));
    let (epoch, end) = (cluster.broker(1).epoch, cluster.log.end);
    let register = |cluster: &mut Cluster, incarnation, sent_after| {
        let request = registration(1, incarnation);
        cluster.decide(|controller, turn| controller.register_broker_sent_after(&request, sent_after, turn))
    };
    for sent_after in [Offset::NONE, before, Offset(epoch.0 - 1)] {
        assert_eq!(register(&mut cluster, 2, sent_after).error_code, ErrorCode::NOT_CONTROLLER);
        assert_eq!(cluster.log.end, end);
    }
    assert_eq!(register(&mut cluster, 3, before).broker_epoch, epoch, "its own retry is never late");
    assert!(register(&mut cluster, 2, Offset(epoch.0)).broker_epoch > epoch);
}

#[test]
fn a_silent_leader_is_replaced_by_the_first_replica_in_sync() {
    let mut cluster = Cluster::of(3);
    cluster.create([assigned("led", &[(0, &[1, 3, 2])]), assigned("followed", &[(0, &[2, 1, 3])])]);
    cluster.wait(SESSION / 2);
    cluster.send(cluster.beat(2));
    cluster.send(cluster.beat(3));
    cluster.wait(SESSION / 2);
    assert_eq!(cluster.leadership("led"), (Some(3), 1, vec![3, 2]));
    assert_eq!(cluster.leadership("followed"), (Some(2), 0, vec![2, 3]));

    cluster.send(cluster.beat(1));
    assert_eq!(
        cluster.leadership("led"),
        (Some(3), 1, vec![3, 2]),
        "only its leader can put it back in sync"
    );
}

#[test]
fn when_all_sessions_end_together_only_the_last_broker_heard_can_lead_again() {
    let mut cluster = Cluster::at(MetadataVersion::OLDEST, 3, &[]);
    cluster.create([assigned("t", &[(0, &[1, 2, 3])])]);
    cluster.wait(Duration::from_secs(1));
    cluster.send(cluster.beat(2));
    cluster.wait(SESSION);
    assert_eq!(cluster.leadership("t"), (None, 2, vec![2]));

    cluster.send(cluster.beat(1));
    assert_eq!(cluster.leadership("t"), (None, 2, vec![2]));
    cluster.send(cluster.beat(2));
    assert_eq!(cluster.leadership("t"), (Some(2), 3, vec![2]));
}

#[test]
fn a_leader_may_stop_once_the_other_brokers_know_its_successor() {
    let mut cluster = Cluster::of(2);
    cluster.create([assigned("t", &[(0, &[1, 2])])]);
    let leaving = BrokerHeartbeatRequest { want_shut_down: true, ..cluster.beat(1) };
    let lagging = cluster.beat(2);

    assert!(!cluster.send(leaving.clone()).should_shut_down);
    assert_eq!(cluster.leadership("t"), (Some(2), 1, vec![2]));
    assert_eq!(cluster.create([topic("new", 1, 2)])[0].error_code, ErrorCode::INVALID_REPLICATION_FACTOR);
    cluster.send(lagging.clone());
    assert!(!cluster.send(leaving.clone()).should_shut_down);

    let mut cluster = cluster.fail_over(None);
    cluster.send(lagging);
    assert!(!cluster.send(leaving.clone()).should_shut_down, "the shutdown is in the log");
    cluster.send(cluster.beat(2));
    assert!(cluster.send(leaving).should_shut_down);
    assert!(cluster.broker(1).fenced);
}

#[test]
fn a_lone_broker_may_stop_and_start_again_at_once() {
    let mut cluster = Cluster::of(1);
    cluster.create([topic("t", 1, 1)]);
    let leaving = BrokerHeartbeatRequest { want_shut_down: true, ..cluster.beat(1) };
    assert!(cluster.send(leaving.clone()).should_shut_down);
    assert!(cluster.send(leaving).should_shut_down, "the first reply may have been lost");
    cluster.start_broker(1, 2);
    assert_eq!(cluster.leadership("t"), (Some(1), 2, vec![1]));
}

#[test]
fn a_broker_that_stopped_cleanly_without_a_quorum_need_not_wait_for_its_session() {
    let mut cluster = Cluster::of(2).fail_over(None);
    assert_eq!(cluster.register(&registration(2, 2)), ErrorCode::DUPLICATE_BROKER_REGISTRATION);
    let before = cluster.broker(2).epoch;
    cluster.restart(2, Stop::Clean);
    let copy = BrokerRegistrationRequest { previous_broker_epoch: before, ..registration(2, 9) };
    assert_eq!(cluster.register(&copy), ErrorCode::DUPLICATE_BROKER_REGISTRATION);
}

#[test]
fn a_broker_that_stops_while_it_recovers_frees_its_id() {
    let mut cluster = Cluster::of(0);
    cluster.register(&registration(1, 1));
    cluster.fence(1);
    assert_eq!(cluster.register(&registration(1, 2)), ErrorCode::DUPLICATE_BROKER_REGISTRATION);
    cluster.stop(1);
    cluster.start_broker(1, 2);
}

#[test]
fn a_condemned_incarnation_is_fenced_and_replaced_at_once() {
    let mut cluster = Cluster::replicated();
    let (dead, end) = (cluster.broker(1).epoch, cluster.log.record_types().len());
    cluster.kill(1);
    assert_eq!(cluster.leadership("t"), (Some(2), 1, vec![2, 3]));
    assert_eq!(
        cluster.log.record_types()[end..],
        ["PartitionChangeRecord", "BrokerRegistrationChangeRecord"]
    );

    cluster.restart(1, Stop::Unclean);
    cluster.decide(|controller, turn| controller.condemn(NodeId(1), dead, turn));
    assert!(cluster.broker(1).is_active(), "late news of its predecessor does not touch it");
}

#[test]
fn a_broker_that_was_wrongly_condemned_comes_back_with_its_next_heartbeat() {
    let mut cluster = Cluster::of(1);
    cluster.kill(1);
    assert!(!cluster.send(cluster.beat(1)).is_fenced);
    assert_eq!(cluster.register(&registration(1, 2)), ErrorCode::DUPLICATE_BROKER_REGISTRATION);
}

#[test]
fn a_fencing_that_touches_thousands_of_partitions_is_one_decision() {
    let mut cluster = Cluster::of(3);
    cluster.create([topic("t", 6000, 3)]);
    let batches = cluster.log.batches.len();
    cluster.kill(1);
    assert_eq!((cluster.log.batches.len(), cluster.log.batches[batches].len()), (batches + 1, 6001));
}

#[test]
fn a_fencing_too_large_for_a_batch_is_a_transaction_that_a_successor_repeats() {
    let mut cluster = Cluster::of(1);
    let topics = (0..8).map(|number| topic(&format!("t{number}"), 9000, 1));
    topics.for_each(|topic| assert_eq!(cluster.create([topic])[0].error_code, ErrorCode::NONE));
    let mut torn = cluster.log.clone();
    cluster.kill(1);
    let [first, _] = &cluster.log.batches[torn.batches.len()..] else { panic!("it takes two batches") };
    assert_eq!(cluster.leadership("t7").0, None);

    torn.append(first.clone());
    let mut successor = Cluster::activate(torn, &[], None, &[]).unwrap();
    assert_eq!((successor.broker(1).fenced, successor.leadership("t0").0), (false, Some(1)));
    successor.wait(SESSION);
    assert_eq!(successor.leadership("t0"), (None, 1, vec![]));
}

#[test]
fn blocks_of_producer_ids_never_overlap() {
    let allocate = |cluster: &mut Cluster, broker_epoch| {
        let request = AllocateProducerIdsRequest { broker_id: NodeId(1), broker_epoch };
        let reply = cluster.decide(|controller, turn| controller.allocate_producer_ids(&request, turn));
        (reply.error_code, reply.producer_id_start, reply.producer_id_len)
    };
    let mut cluster = Cluster::of(1);
    let epoch = cluster.broker(1).epoch;
    assert_eq!(allocate(&mut cluster, epoch), (ErrorCode::NONE, ProducerId(0), 1000));
    let mut cluster = cluster.fail_over(None);
    assert_eq!(allocate(&mut cluster, BrokerEpoch(0)).0, ErrorCode::STALE_BROKER_EPOCH);
    assert_eq!(allocate(&mut cluster, epoch), (ErrorCode::NONE, ProducerId(1000), 1000));
}

#[test]
fn a_controller_registers_its_endpoints() {
    let mut cluster = Cluster::of(0);
    let mut register = |name: &str, port| {
        let listeners =
            vec![ControllerRegistrationListener { name: name.into(), port, ..Default::default() }];
        let request =
            ControllerRegistrationRequest { controller_id: NodeId(5), listeners, ..Default::default() };
        cluster.decide(|controller, turn| controller.register_controller(&request, turn)).error_code
    };
    assert_eq!(register("CONTROLLER", 9093), ErrorCode::NONE);
    assert_eq!(register("", 9094), ErrorCode::INVALID_REGISTRATION);
    assert_eq!(cluster.image().controller(NodeId(5)).unwrap().endpoint("CONTROLLER").unwrap().port, 9093);
}
