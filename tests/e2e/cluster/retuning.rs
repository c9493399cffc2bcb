//! Pools and listeners that change under load.

use std::net::TcpListener;

use klamm_protocol::NodeId;
use klamm_protocol::messages::MetadataRequest;

use super::{SAFE, SPREAD};
use crate::harness::clients::*;
use crate::harness::*;

const PROTOCOLS: (&str, &str) =
    ("listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,EXTRA:PLAINTEXT");

/// Where the node behind `port` says that `broker` is, for that listener.
fn advertised(port: u16, broker: i32) -> Option<(String, i32)> {
    let answer = Connection::open(port).ok()?.try_call(&MetadataRequest::default(), 12).ok()?;
    answer.brokers.into_iter().find(|it| it.node_id == NodeId(broker)).map(|it| (it.host, it.port))
}

#[cfg(target_os = "linux")]
#[test]
fn pools_jump_to_any_size_under_load_and_drop_no_connection() {
    let cluster = Cluster::started(&[COMBINED, BROKER, BROKER], &[]);
    let (topic, node) = (cluster.create("t", &SPREAD, &SAFE), &cluster.nodes[0]);
    let (load, mut connections) = (Load::start(&cluster, "t", 3), [(); 8].map(|()| node.connect()));
    let pools = ["num.network.threads", "num.io.threads", "background.threads", "num.replica.fetchers"];
    for size in [13, 1, 4] {
        let text = size.to_string();
        connections[0].tune(1, &pools.map(|name| (name, &*text))).unwrap();
        until("the pools have their size", || {
            ["net-", "io-", "background-"].map(|it| node.threads(it)) == [size; 3]
        });
        load.await_progress();
        connections.iter_mut().for_each(|connection| connection.await_leader(&topic));
    }
    assert!(connections[0].tune(1, &[("num.io.threads", "1025")]).unwrap_err().contains("at most 1024"));
    load.verify(&cluster);
    cluster.await_identical_replicas("t");
}

#[test]
fn a_broker_moves_to_another_port_under_load_and_keeps_its_partitions() {
    move_second_node(&Cluster::started(&[CONTROLLER, BROKER, BROKER], &[]));
}

/// In a cluster of a controller and two brokers.
pub fn move_second_node(cluster: &Cluster) {
    cluster.create("t", &[&[2, 3], &[3, 2], &[2, 3]], &SAFE);
    let (load, old, new) = (Load::start(cluster, "t", 3), cluster.nodes[1].port, free_ports(1));
    let leaders = || {
        let partitions = cluster.nodes[2].connect().metadata("t").partitions;
        Vec::from_iter(partitions.into_iter().map(|it| (it.leader_id, it.leader_epoch)))
    };
    let before = leaders();
    // The reply may be lost with the listener that the request came through.
    let request = tune_request(2, &[("listeners", &format!("PLAINTEXT://127.0.0.1:{new}"))]);
    let _ = cluster.nodes[1].connect().try_call(&request, 1);
    until("the old port is closed", || Connection::open(old).is_err());
    until("the new one is advertised", || {
        advertised(cluster.nodes[2].port, 2) == Some(("127.0.0.1".into(), new.into()))
    });
    load.await_progress();
    assert_eq!(leaders(), before);
    load.verify(&cluster.nodes[2]);
}

#[test]
fn a_listener_comes_and_goes_and_one_that_cannot_bind_leaves_the_others_serving() {
    let mut node = Node::started(&[PROTOCOLS]);
    node.connect().create("t", 1, &[]);
    let (port, file, own) = (free_ports(1), node.settings["listeners"].clone(), node.address());
    let (more, told) =
        (format!("{file},EXTRA://127.0.0.1:{port}"), format!("PLAINTEXT://{own},EXTRA://localhost:{port}"));
    let change = [("listeners", &*more), ("advertised.listeners", &*told)];
    let is_open = || advertised(port, 1) == Some(("localhost".into(), port.into()));
    let occupy = || TcpListener::bind(("127.0.0.1", port)).unwrap();

    let occupant = occupy();
    assert!(node.connect().tune(1, &change).unwrap_err().contains("cannot listen on EXTRA"));
    let moved = format!("PLAINTEXT://{own},CONTROLLER://127.0.0.1:{}", free_ports(1));
    assert!(node.connect().tune(1, &[("listeners", &moved)]).unwrap_err().contains("controller's listener"));
    drop(occupant);
    node.connect().tune(1, &change).unwrap();
    assert!(is_open(), "the reply waits for the listener");

    // At a start, a stored listener that cannot bind leaves the file's serving until it can.
    node.stop();
    let occupant = occupy();
    node.start();
    until("the failure is logged", || node.output().contains("the old ones serve"));
    let reported = || node.connect().reported((4, "1"), "listeners").unwrap();
    assert_eq!(reported(), file);
    let renamed = told.replace("127.0.0.1", "localhost");
    let refusal = node.connect().tune(1, &[("advertised.listeners", &renamed)]).unwrap_err();
    assert!(refusal.contains("cannot listen on EXTRA"), "{refusal}");
    node.connect().tune(1, &[("num.io.threads", "9")]).unwrap();
    drop(occupant);
    until("the listener is back", is_open);
    assert_eq!(reported(), more);
    let writer = Writer::new(&format!("127.0.0.1:{port}"), &[]);
    writer.send_all("t", 0, &numbered(0..1, 1));
    assert_eq!(writer.offsets(), [0]);

    node.connect()
        .tune(1, &[("listeners", &file), ("advertised.listeners", &format!("PLAINTEXT://{own}"))])
        .unwrap();
    until("it is closed", || Connection::open(port).is_err());
    assert_eq!(read_values(&node, "t", 0), ["0"]);
}
