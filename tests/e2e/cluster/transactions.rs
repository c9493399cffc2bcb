//! Transactions whose coordinator and leader are different brokers, and die.

use klamm_protocol::messages::{FetchRequest, ListTransactionsRequest};
use klamm_protocol::{ErrorCode, NodeId};

use super::{SHORT_SESSIONS, abandon_branch, assert_listed_in_new_epochs};
use crate::harness::*;

const OK: ErrorCode = ErrorCode::NONE;
const LOG: &str = "__transaction_state";

#[test]
fn a_commit_waits_for_an_offline_partition_and_outlives_its_coordinator() {
    let [first, second, leader] = [2, 3, 1].map(NodeId);
    let mut cluster = Cluster::started(&[BROKER, BROKER, COMBINED], &SHORT_SESSIONS);
    cluster.create(LOG, &[&[2, 3]], &[("cleanup.policy", "compact")]);
    let (lonely, copied) =
        (cluster.create("lonely", &[&[1]], &[]), cluster.create("copied", &[&[1, 3]], &[]));
    let mut producer = Transactor::new(&mut cluster[first].connect(), "orders", BUMPS_EPOCH);
    for committed in [false, true] {
        for topic in [&lonely, &copied] {
            assert_eq!(producer.write(&mut cluster[leader].connect(), topic, 0, "a"), OK);
        }
        if committed {
            cluster[leader].kill();
        }
        assert_eq!(producer.end(&mut cluster[first].connect(), committed), OK);
    }

    // The follower has the abort from the log, and the commit from the coordinator.
    let mut survivor = cluster[second].connect();
    until("the copy is committed", || survivor.stable(&copied).0 >= 4);
    assert_eq!(survivor.stable(&copied).1, [0]);
    cluster[first].kill();
    assert_eq!(survivor.describe_transaction("orders").transaction_state, "PrepareCommit");
    cluster[leader].start();
    until("it completes", || survivor.describe_transaction("orders").transaction_state == "CompleteCommit");
    let (stable, aborted) = cluster[leader].connect().stable(&lonely);
    assert!(stable >= 4 && aborted == [0], "{stable}, {aborted:?}");
}

#[test]
fn a_transaction_that_only_an_abandoned_branch_left_open_holds_no_reader_back() {
    let [coordinator, old, new] = [1, 2, 3].map(NodeId);
    // The log is cut back to the leader's start, or already ends there.
    for abandoned in [3, 1] {
        let mut cluster = Cluster::started(&[COMBINED, BROKER, BROKER], &[]);
        cluster.create(LOG, &[&[1]], &[("cleanup.policy", "compact")]);
        let topic = cluster.create("t", &[&[2, 3]], &[("unclean.leader.election.enable", "true")]);
        let mut producer = Transactor::new(&mut cluster[coordinator].connect(), "orders", BUMPS_EPOCH);
        let mut leader = abandon_branch(&mut cluster, &topic, (old, new), |leader| {
            for sequence in 0..abandoned {
                assert_eq!(producer.write(leader, &topic, sequence, "abandoned"), OK);
            }
        });

        // Only the new branch gets the marker, and deletes it.
        assert_eq!(producer.end(&mut cluster[coordinator].connect(), false), OK);
        until("the marker is committed", || leader.stable(&topic).0 == 1);
        assert_eq!(leader.append(&topic, batch(&["kept"])), 1);
        assert_eq!(leader.delete_records(&topic, 1, 2).low_watermark.0, 1);

        cluster[old].start();
        cluster.await_isr("t", &[2, 3]);
        cluster[new].stop();
        let mut leader = cluster[old].connect();
        leader.await_leader(&topic);
        assert_eq!(leader.append(&topic, batch(&["later"])), 2);
        let answer = leader.call(&FetchRequest { isolation_level: 1, ..fetch_request(&topic, 1, 1000) });
        assert_eq!(values_in(&only(only(answer.responses).partitions)), ["kept", "later"]);
    }
}

#[test]
fn an_id_is_listed_while_its_coordinator_takes_new_leader_epochs() {
    let cluster = Cluster::started(&[COMBINED, BROKER], &[("transaction.state.log.num.partitions", "1")]);
    let mut connection = cluster[cluster.connect().transaction_coordinator("id")].connect();
    assert_eq!(connection.init_transactions("id", 60_000).error_code, OK);
    assert_listed_in_new_epochs(&cluster, LOG, || {
        let answer = connection.call(&ListTransactionsRequest::default());
        (answer.error_code, answer.transaction_states.len())
    });
}
