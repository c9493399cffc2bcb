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

/// In milliseconds, and far beyond any test's patience.
const NEVER: &str = "600000";
const SHORT_SESSIONS: [(&str, &str); 2] =
    [("broker.session.timeout.ms", "3000"), ("broker.heartbeat.interval.ms", "250")];
const SAFE: [(&str, &str); 1] = [("min.insync.replicas", "2")];
/// Three partitions on three brokers, of which each leads one.
const SPREAD: [&[i32]; 3] = [&[1, 2, 3], &[2, 3, 1], &[3, 1, 2]];
