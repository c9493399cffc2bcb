//! The simulator: real nodes on simulated machines, under faults, watched from outside.
//!
//! A seed gives a `plan`: a cluster, its clients and its faults. The `cluster` carries the plan out while
//! the `workload` talks to the nodes over the wire. The `ghost` knows what should be true and judges each
//! reply, the `audit` does the same for each disk, and `oversight` for each change of a node's state. The
//! `ending` asks for progress. A `script` is a plan as text, `shrink` cuts a failing one down, and the
//! `narrative` tells a run in words.

#![cfg(madsim)]
// The trace and the timeline belong to the thread, which is the whole simulation. Clippy heeds this only here.
#![allow(clippy::disallowed_macros)]

// First, so that its macros serve all the others.
#[macro_use]
mod stdout;

mod access;
mod audit;
mod campaign;
mod client;
mod cluster;
mod command;
mod configs;
mod cues;
mod ending;
mod ghost;
mod mutants;
mod narrative;
mod observer;
mod oversight;
mod picture;
mod plan;
mod processes;
mod report;
mod script;
mod shrink;
mod simulation;
mod timeline;
mod trace;
mod workload;

pub use command::main;
pub use script::{Mistakes, Script};
