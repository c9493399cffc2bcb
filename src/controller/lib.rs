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

mod acls;
mod activation;
mod alter_partition;
mod configs;
mod directories;
mod election;
mod features;
mod heartbeat;
mod journal;
mod leadership;
mod moves;
mod partitions;
mod placement;
mod producer_ids;
mod quotas;
mod reassignments;
mod refuse;
mod registration;
mod report;
mod sessions;
#[cfg(test)]
mod tests;
mod timer;
mod tokens;
mod topics;
mod users;

use std::sync::Arc;

pub use acls::acl_of;
pub use activation::{ActivationError, Identity};
pub use configs::{Alteration, SET};
pub use election::Election;
pub use journal::Decision;
use klamm_clock::Instant;
use klamm_config::NodeConfig;
use klamm_metadata::Image;
use klamm_protocol::Offset;
pub use partitions::Elected;
pub use quotas::{Allowance, quota_entity};
use rand::rngs::Xoshiro256PlusPlus;
pub use refuse::Refuse;
pub use tokens::TokenChange;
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
    /// Set for one decision, by a caller whose client has a mutation quota.
    pub allowance: Allowance,
    config: Arc<NodeConfig>,
    /// `config` under the overrides in the metadata log.
    effective: Arc<NodeConfig>,
    cluster_id: String,
    journal: Journal,
    sessions: Sessions,
    complaints: Complaints,
    quorum: QuorumFacts,
    next_no_op: Instant,
    next_move_review: Instant,
    next_rebalance: Instant,
    /// How many there have been of each kind, since they were last taken.
    elections: [usize; Election::ALL.len()],
    /// For topic ids and placement. Neither has to be secret.
    random: Xoshiro256PlusPlus,
}

impl Controller {
    /// The metadata after the last decision, which may not be committed yet.
    pub fn image(&self) -> &Image {
        self.journal.image()
    }

    /// How many elections of each kind it has decided since the last call.
    pub fn take_elections(&mut self) -> [usize; Election::ALL.len()] {
        std::mem::take(&mut self.elections)
    }

    fn effective_config(&self) -> Arc<NodeConfig> {
        Arc::clone(&self.effective)
    }

    /// Follows each change of the broker overrides.
    fn refresh_config(&mut self) {
        let [cluster, own] = [None, Some(self.config.node_id)].map(|id| self.image().broker_config(id));
        self.effective = Arc::new(self.config.with_overrides(cluster, own));
    }
}
