//! Reassignments and their throttles.

use klamm_protocol::messages::ListPartitionReassignmentsRequest;
use klamm_protocol::{ErrorCode, NodeId};

use crate::harness::clients::*;
use crate::harness::*;

fn reassign(cluster: &Cluster, topic: &str, target: Option<&[i32]>) {
    let reply = cluster.connect().call(&reassign_request(topic, target));
    assert_eq!(only(only(reply.responses).partitions).error_code, ErrorCode::NONE);
}

fn is_moving(cluster: &Cluster) -> bool {
    !cluster.connect().call(&ListPartitionReassignmentsRequest::default()).topics.is_empty()
}

#[test]
fn a_partition_changes_all_its_brokers_under_load() {
    let cluster = Cluster::started(&[COMBINED, BROKER, BROKER, BROKER], &[]);
    cluster.create("t", &[&[1, 2]], &[("min.insync.replicas", "2")]);
    let load = Load::start(&cluster, "t", 1);
    load.await_progress();
    reassign(&cluster, "t", Some(&[3, 4]));
    cluster.await_isr("t", &[3, 4]);
    load.await_progress();
    load.verify(&cluster);
    cluster.await_identical_replicas("t");
    until("the old folder is gone", || !cluster[NodeId(1)].path("data/t-0").exists());
}

#[test]
fn either_throttle_holds_a_move_back_until_its_rate_is_raised_or_the_move_cancelled() {
    let cluster = Cluster::started(&[COMBINED, BROKER], &[("replica.fetch.max.bytes", "10000")]);
    for side in ["leader", "follower"] {
        let [list, rate] = ["replicas", "rate"].map(|it| format!("{side}.replication.throttled.{it}"));
        cluster.create(side, &[&[1]], &[(&list, "*")]);
        let writer = Writer::new(&cluster, &[("batch.size", "2000")]);
        writer.send_all(side, 0, &numbered(0..500, 1000));
        writer.offsets();
        let set_rate = |value| {
            cluster.connect().alter(CLUSTER_DEFAULTS, &rate, Some(value));
            cluster.up(BROKER).for_each(|node| node.connect().await_reported(CLUSTER_DEFAULTS, &rate, value));
        };
        set_rate("1");
        let copy = cluster[NodeId(2)].path(&format!("data/{side}-0"));
        for is_cancelled in [true, false] {
            reassign(&cluster, side, Some(&[2]));
            until("the copy has begun", || copy.exists());
            std::thread::sleep(std::time::Duration::from_millis(500));
            assert!(is_moving(&cluster), "{side}");
            if is_cancelled {
                reassign(&cluster, side, None);
                until("the copy is gone", || !copy.exists());
            }
        }
        set_rate("100000000");
        cluster.await_isr(side, &[2]);
        assert_eq!(read_values(&cluster, side, 0), numbered(0..500, 1000));
    }
}
