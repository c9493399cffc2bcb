//! A Klamm node: request handlers, drivers, start and stop.
//!
//! [`run`] is the one entry, for the daemon and the simulator alike. Nothing here knows which it is in.

mod api;
mod broker;
mod control;
mod coordinator;
mod event;
mod node;
pub mod storage;

pub use control::Condemned;
pub use event::Event;
pub use node::{Error, run};
