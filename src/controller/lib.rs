//! The active controller (KIP-631): it alone decides, and every decision is records in the metadata log.
//!
//! A [`Controller`] exists only while its node leads the quorum. Each method takes a request and a [`Turn`],
//! and gives a [`Decision`]: records to append, and a reply to send once they are committed. There is no I/O
//! here, and no knowledge of how the log is replicated.
//!
//! Invariants:
//! - Metadata changes only by replaying a record that the decision holds, so followers reach the same state.
//! - A decision becomes visible whole or not at all.
//! - A leader is an active broker, and is in its partition's ISR.
//! - The ISR and the ELR are disjoint, and the ELR is empty while the ISR has its minimum size.
//! - An ISR is emptied only where an ELR and a last known leader are kept in its place.

mod activation;
mod alter_partition;
mod directories;
mod election;
mod features;
mod heartbeat;
mod journal;
mod partitions;
mod placement;
mod producer_ids;
mod refuse;
mod registration;
mod report;
mod sessions;
#[cfg(test)]
mod tests;
mod timer;
mod topics;

use std::sync::Arc;

pub use activation::{ActivationError, Identity};
pub use election::Election;
pub use journal::Decision;
use klamm_clock::Instant;
use klamm_config::NodeConfig;
use klamm_metadata::Image;
use klamm_protocol::Offset;
pub use partitions::Elected;
use rand::rngs::Xoshiro256PlusPlus;
pub use refuse::Refuse;
pub use topics::MAX_RECORDS_PER_REQUEST;

use crate::features::QuorumFacts;
use crate::journal::Journal;
use crate::report::Complaints;
use crate::sessions::Sessions;

/// When a decision is made, and where its records will go.
#[derive(Clone, Copy, Debug)]
pub struct Turn {
    pub now: Instant,
    /// The end of the metadata log.
    pub next_offset: Offset,
}

pub struct Controller {
    config: Arc<NodeConfig>,
    cluster_id: String,
    journal: Journal,
    sessions: Sessions,
    complaints: Complaints,
    quorum: QuorumFacts,
    next_no_op: Instant,
    /// For topic ids and placement. Neither has to be secret.
    random: Xoshiro256PlusPlus,
}

impl Controller {
    /// The metadata after the last decision, which may not be committed yet.
    pub fn image(&self) -> &Image {
        self.journal.image()
    }

    /// This node's settings under the overrides in the metadata log.
    fn effective_config(&self) -> NodeConfig {
        let image = self.image();
        self.config.with_overrides(image.broker_config(None), image.broker_config(Some(self.config.node_id)))
    }
}
