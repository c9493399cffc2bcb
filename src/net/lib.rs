//! Listeners, framing, reply order and the outbound client.
//!
//! This crate moves frames. What a request does is the business of a [`Service`].

mod client;
mod connection;
mod gate;
mod inbox;
mod listener;
mod outbox;
mod peer;
mod service;

pub use client::{Client, ClientError};
pub use connection::ConnectionSettings;
pub use gate::{Gate, GateLimits, Limit};
pub use listener::Listener;
pub use peer::Peer;
pub use service::{FileSource, Outcome, Reply, Service};
