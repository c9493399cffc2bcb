//! Klamm against Apache Kafka itself. These need Java and Maven, so they run only with `--ignored`.

mod answers;
mod consumers;
mod controller;
mod differential;
mod files;
mod format;
mod messages;
mod mixed;
mod quorum;
mod rights;
mod swap;
mod transactions;

use crate::harness::{Broker, Node};

/// Stops a node cleanly and starts the other program on its directory.
fn hand_over(node: &mut Node, broker: Broker) {
    node.stop();
    node.broker = broker;
    node.start();
}

/// Fails with all the differences, since finding one takes a JVM's start.
#[track_caller]
fn assert_no_differences(differences: &[String]) {
    assert!(
        differences.is_empty(),
        "{} differences from Kafka:\n{}",
        differences.len(),
        differences.join("\n")
    );
}
