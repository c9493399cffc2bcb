//! The transaction coordinator for one partition of `__transaction_state` (KIP-98, KIP-360, KIP-890).
//!
//! [`Coordinator`] is a synchronous state machine. Each call takes a [`Turn`], which brings the time in, and carries
//! records and markers out.
//!
//! What the host must do:
//!
//! - Append the records that its [`Journal`] accepted, in order.
//! - Send no reply and no marker until all that was written so far is committed.
//! - Call [`Coordinator::complete`] once for each [`Markers`], when every partition has committed its marker.
//! - Drop the coordinator and load another if an append fails: state changes as soon as the journal accepts a write.
//!
//! In return, a transaction that is prepared ends as it was prepared, and no producer is given the last epoch.

mod admin;
mod coordinator;
mod end;
mod init;
mod partitions;
mod transaction;
mod turn;

#[cfg(test)]
mod tests;

pub use admin::Filter;
pub use coordinator::{Coordinator, Settings, UnknownState, check_transactional_id};
pub use transaction::{Producer, Protocol, State, by_topic};
pub use turn::{Journal, Markers, Setback, TooLarge, Transition, Turn};
