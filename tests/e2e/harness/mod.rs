//! Nodes as processes, and the means to talk to them.

pub mod clients;
mod cluster;
mod connection;
mod consumers;
mod groups;
pub mod http;
pub mod kafka;
mod load;
mod moves;
mod node;
mod quotas;
mod records;
mod relay;
pub mod security;
mod settings;
pub mod tls;
mod topics;
mod transactions;

use std::process::Command;
use std::time::{Duration, Instant, SystemTime};

pub use cluster::{Cluster, Voters};
pub use connection::Connection;
pub use consumers::subscribe_request;
pub use groups::{Member, join_request};
pub use load::Load;
pub use moves::{change_disk_request, reassign_request};
pub use node::{BROKER, Broker, CLUSTER_ID, COMBINED, CONTROLLER, Node, free_ports, klamm};
pub use quotas::{quota_request, tune_request};
pub use records::{
    EARLIEST, LATEST, altered, batch, fetch_request, idempotent, produce_request, stamped, values_in,
};
pub use relay::{Held, Relay};
pub use settings::{CLUSTER_DEFAULTS, Resource, alter_request};
pub use topics::{Topic, new_topic};
pub use transactions::{BUMPS_EPOCH, KEEPS_EPOCH, Transactor};

/// How long a test waits for what should come at once. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// For `..rest()` in the literal of a message.
pub fn rest<T: Default>() -> T {
    T::default()
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn now_ms() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

/// The one element of an answer about one thing.
#[track_caller]
pub fn only<T>(items: impl IntoIterator<Item = T>) -> T {
    let mut items = items.into_iter();
    let item = items.next().expect("one item, not none");
    assert!(items.next().is_none(), "one item, not several");
    item
}

/// Runs a command that must fail with `code`, and gives its standard error.
#[track_caller]
pub fn failure(command: &mut Command, code: i32) -> String {
    let output = command.output().unwrap();
    let errors = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(code), "{command:?}: {errors}");
    errors
}

/// Runs a command that must succeed, and gives its standard output and standard error.
#[track_caller]
pub fn run(command: &mut Command) -> (String, String) {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let [out, errors] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(output.status.success(), "{command:?} ended with {}:\n{out}{errors}", output.status);
    (out, errors)
}
