//! The controller's term of office: decide, append, commit, publish, reply, in that order.
//!
//! Invariants:
//! - The controller is activated only after a fresh win, on metadata that is committed to the end of what
//!   earlier leaders wrote (KAFKA-10527).
//! - No reply depends on a record that is not committed. That includes a refusal, which may rest on a
//!   decision made a moment earlier.
//! - The controller's own metadata, which runs ahead of the commit, is never published. Dropping an
//!   [`Active`] is therefore all that it takes to roll back.
//!
//! Requests that arrive during a sync are decided together afterwards and share the next one.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use klamm_clock::Instant;
use klamm_config::NodeConfig;
use klamm_controller::{Controller, Decision, Identity, Turn};
use klamm_hooks::{observe, probe};
use klamm_protocol::batch::BatchBuilder;
use klamm_protocol::records::metadata::MetadataRecord;
use klamm_protocol::{LeaderEpoch, NodeId, Offset};
use klamm_raft::{Raft, RoleName, VoterSet};
use klamm_runtime::{random, time};
use tracing::info;

use super::ControlError;
use super::store::Replayed;
use crate::Event;
use crate::monitoring::Counters;

/// Requests that wait for the controller. When it is full their connections wait, and read no more.
pub(super) const MAX_QUEUED: usize = 256;
/// A round takes no further request once it has this much to write.
const ROUND_BYTES: usize = 1 << 20;
/// Rounds that wait for their commit. At the bound, nothing more is decided.
const MAX_UNCOMMITTED: usize = 1024;

type Reply = Box<dyn FnOnce() + Send>;
/// Dropping it, or its reply, tells the caller that this is not the controller.
pub(super) type Job = Box<dyn FnOnce(&mut Controller, Turn) -> Decision<Reply> + Send>;

/// What it takes to activate this node's controller, whenever it wins.
pub(super) struct Candidacy {
    pub config: Arc<NodeConfig>,
    pub identity: Identity,
    pub bootstrap: Result<Vec<MetadataRecord>, ControlError>,
    pub counters: Arc<Counters>,
}

/// The controller of a node that leads the quorum.
pub(super) struct Active {
    node: NodeId,
    epoch: LeaderEpoch,
    controller: Controller,
    counters: Arc<Counters>,
    /// Replies, each held until the log is committed up to its offset.
    uncommitted: VecDeque<(Offset, Vec<Reply>)>,
}

impl Candidacy {
    /// Beyond `committed`, the log holds nothing but this leader's own control records.
    pub fn activate(&self, raft: &mut Raft, committed: &Replayed) -> Result<Active, ControlError> {
        assert_eq!(raft.high_watermark_as_leader(), Some(committed.end.offset), "a controller has caught up");
        let (node, epoch) = (self.config.node_id, raft.epoch());
        let bootstrap = if committed.is_seeded() { Vec::new() } else { self.bootstrap.clone()? };
        let mut seed = [0; 32];
        random::fill(&mut seed);
        let mut round = Round::new(raft);
        let (config, identity) = (Arc::clone(&self.config), self.identity.clone());
        observe!(Event::Activated { image: committed.replay.pending().clone(), next_offset: round.end });
        let (controller, first) =
            Controller::activate(config, identity, committed.replay.clone(), &bootstrap, seed, round.turn())
                .map_err(|error| ControlError::Activation(error.to_string()))?;
        info!("node {node} is the active controller in epoch {epoch}, from offset {}", round.end);
        round.add(first.batches);
        let counters = Arc::clone(&self.counters);
        let mut active = Active { node, epoch, controller, counters, uncommitted: VecDeque::new() };
        active.propose(round, raft);
        Ok(active)
    }
}

impl Active {
    pub fn is_in_office(&self, raft: &Raft) -> bool {
        raft.role() == RoleName::Leader && raft.epoch() == self.epoch
    }

    pub fn has_room(&self) -> bool {
        self.uncommitted.len() < MAX_UNCOMMITTED
    }

    /// Whether every decision has been committed and answered.
    pub fn is_settled(&self) -> bool {
        self.uncommitted.is_empty()
    }

    /// When [`Self::decide`] has work even without a request.
    pub fn next_deadline(&self) -> Instant {
        self.controller.next_deadline()
    }

    /// Decides one round of `jobs`, and whatever has fallen due.
    pub fn decide(&mut self, raft: &mut Raft, mut jobs: impl Iterator<Item = Job>) {
        let mut round = Round::new(raft);
        while !round.is_full()
            && let Some(job) = jobs.next()
        {
            if round.replies.is_empty() {
                self.controller
                    .set_voters(raft.membership().voters().into_iter().flat_map(VoterSet::ids).collect());
                self.controller.set_upgrade_obstacle(raft.upgrade_obstacle());
            }
            let decision = job(&mut self.controller, round.turn());
            round.add(decision.batches);
            round.replies.push(decision.reply);
            round.upgrades = self.controller.take_kraft_upgrade();
        }
        if round.replies.len() > 1 && round.bytes > 0 {
            probe!("controller.group_commit");
        }
        // After the requests: a heartbeat that waited out a slow sync still counts.
        let turn = round.turn();
        if !round.upgrades && self.controller.next_deadline() <= turn.now {
            round.add(self.controller.expire_sessions(turn).batches);
        }
        self.propose(round, raft);
    }

    fn propose(&mut self, round: Round, raft: &mut Raft) {
        for (count, held) in self.counters.elections.iter().zip(self.controller.take_elections()) {
            count.add(held);
        }
        let base = raft.log().end().offset;
        if base == round.end && round.replies.is_empty() {
            return;
        }
        raft.append(round.batches.into_iter().map(|mut batch| batch.build()).collect());
        assert_eq!(
            raft.log().end().offset,
            round.end,
            "records land at the offsets that they were decided for"
        );
        if round.upgrades {
            raft.upgrade();
        }
        let end = raft.log().end().offset;
        if end > base {
            observe!(Event::Proposed { base, end });
        }
        self.uncommitted.push_back((end, round.replies));
    }

    /// Sends the replies that rest on the log below `committed`, whose image has been published.
    pub fn release(&mut self, committed: Offset) {
        while let Some((_, replies)) = self.uncommitted.pop_front_if(|(end, _)| *end <= committed) {
            replies.into_iter().for_each(|reply| reply());
        }
    }

    /// Whoever still waits is told that this is not the controller.
    pub fn depose(self, committed: Offset) {
        if !self.is_settled() {
            probe!("controller.rolled_back");
        }
        info!("node {} is no longer the active controller", self.node);
        observe!(Event::Deposed(committed));
    }
}

/// Decisions that are written together.
struct Round {
    /// Where the log will end once `batches` are in it.
    end: Offset,
    batches: Vec<BatchBuilder>,
    /// One for all records, because Kafka will not read a metadata batch that has several.
    timestamp: i64,
    bytes: usize,
    replies: Vec<Reply>,
    /// The last decision raises `kraft.version`, whose records the quorum writes after the others.
    upgrades: bool,
}

impl Round {
    fn new(raft: &Raft) -> Self {
        let (end, timestamp) = (raft.log().end().offset, time::wall_ms());
        Self { end, batches: Vec::new(), timestamp, bytes: 0, replies: Vec::new(), upgrades: false }
    }

    fn turn(&self) -> Turn {
        Turn { now: time::instant(), next_offset: self.end }
    }

    fn is_full(&self) -> bool {
        self.bytes >= ROUND_BYTES || self.replies.len() >= MAX_QUEUED || self.upgrades
    }

    /// Small batches are joined. None is ever split, because a batch is all or nothing in a crash.
    fn add(&mut self, batches: Vec<Vec<Bytes>>) {
        // Those of a transaction are as large as they should be.
        let may_join = batches.len() == 1;
        for values in batches.iter().filter(|values| !values.is_empty()) {
            let bytes: usize = values.iter().map(Bytes::len).sum();
            let batch = match self.batches.last_mut() {
                Some(open) if may_join && open.size() + bytes <= ROUND_BYTES => open,
                _ => self.batches.push_mut(BatchBuilder::new()),
            };
            for value in values {
                batch.push(self.timestamp, None, Some(value));
            }
            self.bytes += bytes;
            self.end += values.len() as i64;
        }
    }
}
