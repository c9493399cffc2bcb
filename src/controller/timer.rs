//! What the controller does when nobody asks: it ends sessions and moves, returns leadership to the first replicas,
//! and writes no-op records (KIP-835).

use klamm_clock::Instant;
use klamm_config::NodeConfig;
use klamm_protocol::records::metadata::NoOpRecord;

use crate::{Controller, Decision, Turn};

impl Controller {
    /// When [`Self::expire_sessions`] next has work to do.
    pub fn next_deadline(&self) -> Instant {
        self.sessions.next_expiry().min(self.next_no_op).min(self.next_move_review).min(self.next_rebalance)
    }

    /// Does whatever has fallen due.
    pub fn expire_sessions(&mut self, turn: Turn) -> Decision<()> {
        self.fence_silent_brokers(turn.now);
        if self.next_move_review <= turn.now {
            self.next_move_review = self.review_moves(turn.now);
        }
        if self.next_rebalance <= turn.now {
            self.next_rebalance = self.rebalance_leaders(turn.now);
        }
        if self.next_no_op <= turn.now {
            self.next_no_op = next_no_op(&self.config, turn.now);
            self.journal.write(NoOpRecord {});
        }
        self.journal.decide(turn, ())
    }
}

/// A log that keeps growing lets every node tell a quiet cluster from one that it has lost touch with.
pub(crate) fn next_no_op(config: &NodeConfig, now: Instant) -> Instant {
    config.quorum.max_idle_interval.map_or(Instant::NEVER, |interval| now + interval)
}
