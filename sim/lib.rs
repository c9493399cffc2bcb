//! The simulator: real nodes on simulated machines, under faults, watched from outside.
//!
//! A seed gives a `plan`: a cluster, its clients and its faults. The `cluster` carries the plan out while
//! the `workload` talks to the nodes over the wire. The `ghost` knows what should be true and judges each
//! reply, the `audit` does the same for each disk, and `oversight` for each change of a node's state. The
//! `ending` asks for progress.

#![cfg(madsim)]

mod audit;
mod campaign;
mod client;
mod cluster;
mod command;
mod cues;
mod ending;
mod ghost;
mod mutants;
mod observer;
mod oversight;
mod picture;
mod plan;
mod processes;
mod report;
mod simulation;
mod timeline;
mod trace;
mod workload;

pub use command::main;
