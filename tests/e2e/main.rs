//! The `klamm` binary, tested from outside: each test starts nodes of its own on loopback.
//!
//! `docs/testing.md` says how to run the `reference` tests, and how to run any test against Kafka itself.

#![cfg(not(madsim))]
#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

mod administration;
mod cluster;
mod commands;
mod harness;
mod monitoring;
mod quorum;
mod real_client;
mod reference;
mod security;
mod soak;
mod start_up;
mod swap;
mod wire;
mod zookeeper;
