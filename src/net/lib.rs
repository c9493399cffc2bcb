//! Listeners, framing, reply order, TLS and the outbound client.
//!
//! This crate moves frames. What a request does is the business of a [`Service`].

mod budget;
mod client;
mod connection;
mod dialer;
mod doorman;
mod gate;
pub mod http;
mod inbox;
mod listener;
mod material;
mod oauth;
mod outbox;
mod peer;
mod service;
mod stream;

pub use budget::QueuedBytes;
pub use client::{Client, ClientError};
pub use connection::ConnectionSettings;
pub use dialer::Dialer;
pub use doorman::{Admission, Doorman, Guard, Screened};
pub use gate::{Gate, GateLimits, Limit};
pub use listener::Listener;
pub use material::{Material, java_property};
pub use peer::Peer;
pub use service::{FileSource, Outcome, Reply, Service};
