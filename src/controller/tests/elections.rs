use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::*;

/// The leader, the ISR, the ELR and the last known ELR of "t".
pub(super) fn state(cluster: &Cluster) -> (Option<i32>, Vec<i32>, Vec<i32>, Vec<i32>) {
    let partition = cluster.partition("t", 0);
    let ids = |nodes: &[NodeId]| nodes.iter().map(|id| id.0).collect();
    (
        partition.leader.map(|id| id.0),
        ids(&partition.isr),
        ids(&partition.elr),
        ids(&partition.last_known_elr),
    )
}

/// Broker 1 is alone in the ISR. Broker 2 was the last to leave, cleanly.
pub(super) fn last_replica_standing() -> Cluster {
    let mut cluster = Cluster::replicated();
    cluster.stop(3);
    assert_eq!(state(&cluster), (Some(1), vec![1, 2], vec![], vec![]));
    cluster.stop(2);
    assert_eq!(state(&cluster), (Some(1), vec![1], vec![2], vec![]));
    cluster
}

#[test]
fn a_last_replica_that_may_have_lost_its_tail_waits_for_an_eligible_one() {
    let mut cluster = last_replica_standing();
    cluster.kill(1);
    assert_eq!(state(&cluster), (None, vec![], vec![2, 1], vec![1]));
    cluster.restart(1, Stop::Unclean);
    cluster.restart(3, Stop::Clean);
    assert_eq!(state(&cluster), (None, vec![], vec![2], vec![1]));

    cluster.restart(2, Stop::Clean);
    assert_eq!(state(&cluster), (Some(2), vec![2], vec![], vec![]));
    assert!(!cluster.partition("t", 0).recovering);
}

#[test]
fn with_no_eligible_replica_left_only_the_last_leader_is_elected_and_only_once_unfenced() {
    let mut cluster = last_replica_standing();
    cluster.kill(1);
    cluster.restart(2, Stop::Unclean);
    cluster.register(&registration(1, 99));
    cluster.restart(3, Stop::Clean);
    assert_eq!(state(&cluster), (None, vec![], vec![], vec![1]));

    cluster.send(cluster.beat(1));
    assert_eq!(state(&cluster), (Some(1), vec![1], vec![], vec![]));
    assert!(cluster.partition("t", 0).recovering);
}

#[test]
fn a_follower_dropped_for_lagging_takes_over_from_the_elr() {
    let mut cluster = Cluster::replicated();
    cluster.set_isr(&[1, 3]);
    cluster.set_isr(&[1]);
    cluster.kill(1);
    assert_eq!(state(&cluster), (Some(3), vec![3], vec![1], vec![]));
    cluster.set_isr(&[3, 2]);
    assert_eq!(state(&cluster), (Some(3), vec![3, 2], vec![], vec![]));
}

#[test]
fn a_replica_loses_its_eligibility_with_a_directory_or_with_its_registration() {
    let mut cluster = last_replica_standing();
    let moved = BrokerRegistrationRequest {
        previous_broker_epoch: cluster.broker(2).epoch,
        log_dirs: vec![directory(20)],
        ..registration(2, 2)
    };
    cluster.register(&moved);
    assert_eq!(state(&cluster), (Some(1), vec![1], vec![], vec![2]));

    let mut cluster = last_replica_standing();
    let mut unregister = || {
        let request = UnregisterBrokerRequest { broker_id: NodeId(2) };
        cluster.decide(|controller, turn| controller.unregister_broker(&request, turn)).error_code
    };
    assert_eq!([unregister(), unregister()], [ErrorCode::NONE, ErrorCode::BROKER_ID_NOT_REGISTERED]);
    assert_eq!((state(&cluster).2, cluster.image().broker(NodeId(2))), (vec![], None));
}

#[test]
fn an_unclean_election_is_the_last_resort_and_needs_the_setting() {
    let mut cluster = last_replica_standing();
    cluster.restart(3, Stop::Clean);
    cluster.kill(1);
    assert_eq!(state(&cluster).0, None);

    let allowed = [("unclean.leader.election.enable", "true")];
    let cluster = Cluster::activate(cluster.log, &allowed, None, &[]).unwrap();
    assert_eq!(state(&cluster), (Some(3), vec![3], vec![], vec![]));
    assert!(cluster.partition("t", 0).recovering);
}

#[test]
fn turning_the_elr_off_strands_no_partition_that_was_waiting_for_it() {
    let mut cluster = last_replica_standing();
    cluster.kill(1);
    assert_eq!(cluster.update(&[(ELR_VERSION, 0, DOWNGRADE)]).error_code, ErrorCode::NONE);
    cluster.restart(1, Stop::Unclean);
    assert_eq!(state(&cluster).0, None);
    cluster.restart(2, Stop::Clean);
    assert_eq!(state(&cluster), (Some(2), vec![2], vec![], vec![]));
    cluster.kill(2);
    assert_eq!(state(&cluster), (None, vec![2], vec![], vec![]));
}

#[test]
fn turning_the_elr_on_vouches_for_no_replica_that_was_already_away() {
    let mut cluster = Cluster::at(MetadataVersion::from_level(25).unwrap(), 1, &[]);
    cluster.create([topic("t", 1, 1)]);
    cluster.kill(1);
    cluster.register(&registration(1, 2));
    assert_eq!(cluster.update(&[(ELR_VERSION, 1, UPGRADE)]).error_code, ErrorCode::NONE);
    let mut cluster = cluster.fail_over(None);
    assert_eq!(state(&cluster), (None, vec![1], vec![], vec![]));

    cluster.restart(1, Stop::Unclean);
    assert_eq!((state(&cluster).0, cluster.partition("t", 0).recovering), (Some(1), true));
}

#[test]
fn a_replica_leads_only_from_a_directory_that_is_online() {
    let assign = |cluster: &mut Cluster, number| {
        let partitions =
            [0, 1].map(|partition_index| AssignReplicasToDirsRequestPartitionData { partition_index });
        let topic_id = cluster.image().topic("t").unwrap().id;
        let topics = vec![AssignReplicasToDirsRequestTopicData { topic_id, partitions: partitions.into() }];
        let request = AssignReplicasToDirsRequest {
            broker_id: NodeId(1),
            broker_epoch: cluster.broker(1).epoch,
            directories: vec![AssignReplicasToDirsRequestDirectoryData { id: directory(number).0, topics }],
        };
        let reply = cluster.decide(|controller, turn| controller.assign_replicas_to_dirs(&request, turn));
        let codes: Vec<_> =
            reply.directories[0].topics[0].partitions.iter().map(|it| it.error_code).collect();
        assert_eq!(codes, [ErrorCode::NONE, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION]);
        state(cluster).0
    };
    let mut cluster = Cluster::of(0);
    cluster.register(&BrokerRegistrationRequest {
        log_dirs: vec![directory(1), directory(2)],
        ..registration(1, 1)
    });
    cluster.send(cluster.beat(1));
    cluster.create([topic("t", 1, 1)]);
    assert_eq!(assign(&mut cluster, 1), Some(1));

    cluster.send(BrokerHeartbeatRequest { offline_log_dirs: vec![directory(1)], ..cluster.beat(1) });
    assert_eq!((state(&cluster).0, &cluster.broker(1).directories[..]), (None, &[directory(2)][..]));
    assert_eq!(assign(&mut cluster, 2), Some(1));
    assert_eq!(assign(&mut cluster, 1), None);
}

/// The harness checks the invariants after each decision. Here a replica is also never elected cleanly unless
/// it holds all that was committed, where a commit takes a leader and an ISR of the minimum size.
#[test]
fn no_sequence_of_failures_gets_an_incomplete_replica_elected_cleanly() {
    for seed in 0..40 {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let (mut cluster, mut complete) = (Cluster::replicated(), vec![1, 2, 3]);
        for _ in 0..150 {
            let (id, (leader, isr, ..)) = (random.random_range(1..=3), state(&cluster));
            let fenced = cluster.broker(id).fenced;
            match random.random_range(0..3) {
                0 if !fenced => cluster.kill(id),
                1 | 2 if !fenced && leader.is_some_and(|leader| leader != id) => {
                    let mut changed: Vec<_> = isr.iter().copied().filter(|&member| member != id).collect();
                    if changed == isr {
                        changed.push(id);
                        complete.push(id);
                    }
                    cluster.set_isr(&changed);
                }
                0 => {
                    complete.retain(|&member| member != id);
                    cluster.restart(id, Stop::Unclean);
                }
                1 if fenced => cluster.restart(id, Stop::Clean),
                _ => {}
            }
            let (leader, isr, elr, _) = state(&cluster);
            if leader.is_some() && cluster.partition("t", 0).recovering {
                complete.clone_from(&isr);
            }
            assert!(isr.iter().chain(&elr).all(|id| complete.contains(id)), "seed {seed}");
            if isr.len() >= 2 {
                complete = isr;
            }
        }
    }
}
