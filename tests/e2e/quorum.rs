//! The metadata quorum and the broker's life, seen from outside.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use rustix::process::Signal;

use crate::harness::*;

const METADATA: &str = "__cluster_metadata-0";

#[test]
fn a_paused_node_is_fenced_and_comes_back_under_a_new_leader_epoch() {
    let mut node =
        Node::started(&[("broker.session.timeout.ms", "500"), ("broker.heartbeat.interval.ms", "100")]);
    let mut connection = node.connect();
    let topic = connection.create("t", 1, &[]);
    connection.append(&topic, batch(&["before"]));
    let before = only(connection.metadata("t").partitions).leader_epoch;

    // A heartbeat that was under way at the pause renews the session, so one pause may not be enough.
    until("the broker leads again", || {
        node.signal(Signal::STOP);
        sleep(Duration::from_millis(700));
        node.signal(Signal::CONT);
        sleep(Duration::from_millis(100));
        only(connection.metadata("t").partitions).leader_epoch > before
    });
    connection.await_leader(&topic);
    connection.append(&topic, batch(&["after"]));
    assert_eq!(connection.values(&topic), ["before", "after"]);
    node.stop();
}

#[test]
fn an_unfinished_metadata_write_is_cut_off_and_damage_stops_the_start() {
    let mut node = Node::started(&[]);
    let topic = node.connect().create("kept", 1, &[]);
    node.connect().append(&topic, batch(&["value"]));
    node.kill();
    let log = only(node.files(METADATA, "log"));
    let bytes = fs::read(&log).unwrap();
    fs::write(&log, [&bytes[..], &bytes[..70]].concat()).unwrap();
    node.start();
    assert_eq!(node.connect().values(&topic), ["value"]);

    node.stop();
    let mut bytes = fs::read(&log).unwrap();
    let name = bytes.windows(4).position(|window| window == b"kept").unwrap();
    bytes[name] = b'w';
    fs::write(&log, &bytes).unwrap();
    let (code, printed) = node.refusal();
    assert!(code == 1 && printed.contains("damaged at offset"), "exit code {code}: {printed}");
    assert!(printed.contains(log.to_str().unwrap()), "{printed}");
    assert!(fs::read(&log).unwrap() == bytes && node.path("data/kept-0").exists());
}

#[test]
fn a_dynamic_quorum_survives_a_change_of_address() {
    let mut node = Node::new(&[]);
    node.use_dynamic_quorum();
    node.format(&["--standalone"]);
    node.start();
    let topic = node.connect().create("t", 1, &[]);
    node.stop();

    let advertised = format!("PLAINTEXT://{},CONTROLLER://127.0.0.1:1", node.address());
    node.set("advertised.listeners", advertised);
    node.start();
    node.connect().append(&topic, batch(&["value"]));
    node.connect().create("another", 1, &[]);
}
