//! The simulator: real nodes on simulated machines, under faults, watched from outside.
//!
//! A seed gives a `scenario` (the cluster and its clients) and a `plan` of faults. The `cluster`
//! carries the plan out while the `workload` talks to the nodes over the wire. The `ghost` knows
//! what should be true and judges each reply, and the `audit` does the same for each disk.

#![cfg(madsim)]

mod audit;
mod campaign;
mod client;
mod cluster;
mod command;
mod ending;
mod ghost;
mod plan;
mod report;
mod scenario;
mod simulation;
mod trace;
mod workload;

pub use command::main;
