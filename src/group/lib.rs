//! The group coordinator for one partition of `__consumer_offsets`.
//!
//! [`Coordinator`] is a synchronous state machine. Each call takes a [`Turn`], which brings the
//! time and the topics in, and carries records and the replies to parked requests out.
//!
//! What the host must do:
//!
//! - Append the batches that its [`Journal`] accepted, in order.
//! - Send no reply, not even to a read, until all that was written so far is committed.
//! - Drop the coordinator and load another if an append fails: state changes as soon as the
//!   journal accepts a write.
//!
//! In return, what is stored (offsets, each classic group's last settled generation, and each group of the
//! consumer protocol) always equals a replay of the log.

mod admin;
mod any_group;
mod classic;
mod consumer;
mod coordinator;
mod deadlines;
mod membership;
mod offsets;
mod placement;
mod record;
mod settings;
mod turn;

#[cfg(test)]
mod tests;

pub use classic::Client;
pub use consumer::{Assignor, Beat, Change, check_consumer_heartbeat};
pub use coordinator::Coordinator;
pub use membership::{check_group_id, check_join, check_sync};
pub use offsets::{Committer, Producer, Progress};
pub use placement::partition_for;
pub use record::Record;
pub use settings::{Settings, Timing};
pub use turn::{Journal, Reply, Ticket, TooLarge, Topics, Turn, Viewer};
