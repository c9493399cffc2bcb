//! Several nodes: replication, failover, the quorum's members, and the nodes that a cluster turns away.
//!
//! Where a test is about something other than a timeout, it sets that timeout to [`NEVER`], so that waiting it
//! out cannot pass for the real thing.

mod brokers;
mod controllers;
mod disks;
mod gaps;
mod groups;
mod local_cluster;
mod moves;
pub mod quorum;
mod refusals;
mod replication;
pub mod retuning;
mod settings;
mod transactions;

use klamm_protocol::{ErrorCode, NodeId};

use crate::harness::*;

/// In milliseconds, and far beyond any test's patience.
const NEVER: &str = "600000";
const SHORT_SESSIONS: [(&str, &str); 2] =
    [("broker.session.timeout.ms", "3000"), ("broker.heartbeat.interval.ms", "250")];
const SAFE: [(&str, &str); 1] = [("min.insync.replicas", "2")];
/// Three partitions on three brokers, of which each leads one.
const SPREAD: [&[i32]; 3] = [&[1, 2, 3], &[2, 3, 1], &[3, 1, 2]];

/// Of two brokers, the leader of `topic`'s one partition takes 40 new epochs. `list` must find its one entry throughout.
fn assert_listed_in_new_epochs(cluster: &Cluster, topic: &str, mut list: impl FnMut() -> (ErrorCode, usize)) {
    let mut admin = cluster.connect();
    let before = only(admin.metadata(topic).partitions);
    let leader = before.leader_id.0;
    std::thread::scope(|scope| {
        // Each move that takes a replica away starts an epoch.
        let moves = scope.spawn(|| {
            for target in [&[leader, 3 - leader][..], &[leader]].repeat(40) {
                admin.call(&reassign_request(topic, Some(target)));
                until("the move is over", || {
                    only(admin.metadata(topic).partitions).isr_nodes.len() == target.len()
                });
            }
        });
        while !moves.is_finished() {
            let listed = list();
            assert!(
                matches!(listed, (ErrorCode::NONE, 1) | (ErrorCode::COORDINATOR_LOAD_IN_PROGRESS, 0)),
                "{listed:?}"
            );
        }
    });
    until("the list is whole", || list() == (ErrorCode::NONE, 1));
    assert!(only(admin.metadata(topic).partitions).leader_epoch.0 >= before.leader_epoch.0 + 40);
}

/// `old` alone takes what `write` sends, and stops. `new` is then elected uncleanly, and the connection is to it.
fn abandon_branch(
    cluster: &mut Cluster,
    topic: &Topic,
    (old, new): (NodeId, NodeId),
    write: impl FnOnce(&mut Connection),
) -> Connection {
    cluster[new].stop();
    cluster.await_isr(&topic.name, &[old.0]);
    write(&mut cluster[old].connect());
    cluster[old].stop();

    cluster[new].start();
    let mut leader = cluster[new].connect();
    leader.await_leader(topic);
    leader
}
