//! The quorum: its failover, its absence, and changes of its voters.

use klamm_protocol::messages::{CreateTopicsRequest, UnregisterBrokerRequest};
use klamm_protocol::{ErrorCode, NodeId};

use super::SAFE;
use crate::harness::clients::*;
use crate::harness::*;

#[test]
fn brokers_outlast_a_controller_failover_and_serve_without_a_quorum() {
    let mut cluster = Cluster::started(&[CONTROLLER, CONTROLLER, CONTROLLER, BROKER, BROKER], &[]);
    cluster.create("t", &[&[4, 5], &[5, 4]], &SAFE);
    let load = Load::start(&cluster, "t", 2);
    let first = cluster.quorum();
    assert!(!cluster[first.leader_id].path("data/t-0").exists());

    cluster[first.leader_id].kill();
    cluster.create("after-failover", &[&[4, 5]], &[]);
    let second = cluster.quorum();
    assert!(second.leader_epoch > first.leader_epoch);

    cluster[second.leader_id].kill();
    let request = CreateTopicsRequest { timeout_ms: 500, ..new_topic("without-quorum", 1, &[]) };
    assert_eq!(only(cluster.connect().call(&request).topics).error_code, ErrorCode::REQUEST_TIMED_OUT);
    load.await_progress();

    cluster.start();
    cluster.create("after-outage", &[&[5, 4]], &[]);
    load.verify(&cluster);
    cluster.await_partitions("t", "its first leader still leads", |partition| partition.leader_epoch.0 == 0);
}

#[test]
fn a_quorum_of_one_grows_to_three_and_goes_on_without_its_founder() {
    let mut cluster = Cluster::new(Voters::Dynamic, &[CONTROLLER, BROKER], &[]);
    cluster.start();
    let (founder, topic) = (NodeId(1), cluster.create("t", &[&[2]], &[]));
    for _ in 0..2 {
        let id = cluster.add(CONTROLLER);
        assert!(!cluster.voter_ids().contains(&id.0));
        cluster.add_voter(id);
    }
    assert_eq!(cluster.voter_ids(), [1, 3, 4]);
    assert_eq!(
        cluster.connect().call(&cluster.add_voter_request(founder)).error_code,
        ErrorCode::DUPLICATE_VOTER
    );

    cluster.remove_voter(founder);
    cluster[founder].kill();
    assert_eq!(cluster.voter_ids(), [3, 4]);
    cluster.create("later", &[&[2]], &[]);

    // Its settings name only the founder, so each finds the others through its log.
    for id in [3, 2].map(NodeId) {
        cluster[id].stop();
        cluster[id].start();
    }
    cluster.create("last", &[&[2]], &[]);
    assert_eq!(cluster.connect().metadata("t").topic_id, topic.id);
}

#[test]
fn static_voters_cannot_be_changed() {
    let cluster = Cluster::started(&[COMBINED], &[]);
    let answer = cluster.connect().call(&cluster.remove_voter_request(NodeId(1)));
    assert_eq!((answer.error_code, cluster.voter_ids()), (ErrorCode::UNSUPPORTED_VERSION, vec![1]));
}

#[test]
fn a_broker_with_a_new_disk_copies_its_partitions_again() {
    let mut cluster = Cluster::started(&[COMBINED, BROKER], &[]);
    let (topic, wiped) = (cluster.create("t", &[&[2, 1]], &SAFE), NodeId(2));
    cluster[wiped].connect().append(&topic, batch(&["kept"]));
    cluster[wiped].stop();
    std::fs::remove_dir_all(cluster[wiped].path("data")).unwrap();
    cluster[wiped].format(&[]);
    cluster.start();
    cluster.await_isr("t", &[1, 2]);
    cluster.await_identical_replicas("t");
    assert_eq!(read_values(&cluster, "t", 0), ["kept"]);
}

#[test]
fn an_unregistered_broker_gets_no_more_replicas() {
    let mut cluster = Cluster::started(&[COMBINED, BROKER], &[]);
    let gone = NodeId(2);
    cluster[gone].stop();
    let create = |name| {
        let mut request = new_topic(name, 1, &[]);
        request.topics[0].replication_factor = 2;
        only(cluster.connect().call(&request).topics).error_code
    };
    assert_eq!(create("while-fenced"), ErrorCode::NONE);
    assert_eq!(
        cluster.connect().call(&UnregisterBrokerRequest { broker_id: gone }).error_code,
        ErrorCode::NONE
    );
    assert_eq!(create("afterwards"), ErrorCode::INVALID_REPLICATION_FACTOR);
}
