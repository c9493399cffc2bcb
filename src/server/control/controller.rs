//! The controller driver: decide, append, sync, commit, publish, reply, in that order.
//!
//! Invariants:
//! - The controller is activated only after a fresh win, on metadata replayed to the log's end
//!   (KAFKA-10527).
//! - No image and no reply depends on a record that is not committed. That includes a refusal, which
//!   may rest on a decision made a moment earlier.
//!
//! Requests that arrive during a sync are decided together afterwards and share the next one.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use klamm_config::NodeConfig;
use klamm_controller::{Controller, Decision, Identity, Turn};
use klamm_hooks::probe;
use klamm_metadata::{Image, Replay};
use klamm_protocol::batch::BatchBuilder;
use klamm_protocol::records::metadata::MetadataRecord;
use klamm_protocol::{ErrorCode, NodeId, Offset, Refusal};
use klamm_raft::{QuorumDescription, Raft};
use klamm_runtime::sync::{Latch, Watch, mpsc, oneshot};
use klamm_runtime::{random, select, time};

use super::ControlError;
use super::quorum::Quorum;

/// Requests that wait for the controller. When it is full their connections wait, and read no more.
const MAX_QUEUED: usize = 256;
/// A round takes no further request once it has this much to write.
const ROUND_BYTES: usize = 1 << 20;

type Reply = Box<dyn FnOnce() + Send>;
type Job = Box<dyn FnOnce(&mut Controller, Turn) -> Decision<Reply> + Send>;

/// The way to the controller of this node.
#[derive(Clone)]
pub struct ControllerHandle {
    queue: mpsc::Sender<Job>,
    raft: Watch<Raft>,
}

impl ControllerHandle {
    /// Runs a decision on the active controller, and replies once it is committed and published.
    /// A decision that has been queued is carried out even if the caller stops waiting.
    pub async fn decide<T: Send + 'static>(
        &self,
        decide: impl FnOnce(&mut Controller, Turn) -> Decision<T> + Send + 'static,
    ) -> Result<T, Refusal> {
        let (sender, receiver) = oneshot::channel();
        let job: Job = Box::new(move |controller, turn| {
            let Decision { batches, reply } = decide(controller, turn);
            Decision { batches, reply: Box::new(move || drop(sender.send(reply))) }
        });
        let inactive = || Refusal::new(ErrorCode::NOT_CONTROLLER, "This node is not the active controller.");
        self.queue.send(job).await.map_err(|_| inactive())?;
        receiver.await.map_err(|_| inactive())
    }

    /// The quorum's leader, which is the active controller.
    pub fn leader(&self) -> Option<NodeId> {
        self.raft.get().leader()
    }

    /// The quorum as its leader sees it, if this node is the leader.
    pub fn describe_quorum(&self) -> Option<QuorumDescription> {
        self.raft.get().describe(time::now())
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
}

impl Round {
    fn new(end: Offset) -> Self {
        Self { end, batches: Vec::new(), timestamp: time::wall_ms(), bytes: 0, replies: Vec::new() }
    }

    fn turn(&self) -> Turn {
        Turn { now: time::instant(), next_offset: self.end }
    }

    fn is_full(&self) -> bool {
        self.bytes >= ROUND_BYTES || self.replies.len() >= MAX_QUEUED
    }

    /// Small batches are joined. None is ever split, because a batch is all or nothing in a crash.
    fn add(&mut self, batches: Vec<Vec<Bytes>>) {
        for values in batches.iter().filter(|values| !values.is_empty()) {
            let bytes: usize = values.iter().map(Bytes::len).sum();
            let batch = match self.batches.last_mut() {
                Some(open) if open.size() + bytes <= ROUND_BYTES => open,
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

/// What is held back until the log is committed up to `end`.
struct Uncommitted {
    end: Offset,
    /// `None` if nothing has changed.
    image: Option<Image>,
    replies: Vec<Reply>,
}

pub(super) struct Driver {
    quorum: Quorum,
    controller: Controller,
    queue: mpsc::Receiver<Job>,
    uncommitted: VecDeque<Uncommitted>,
    images: Watch<Image>,
}

impl Driver {
    /// Makes the quorum's new leader the active controller, and publishes the first image.
    /// `replay` is the log as it was before the leader opened its epoch.
    pub(super) async fn activate(
        quorum: Quorum,
        (mut replay, bootstrap): (Replay, Vec<MetadataRecord>),
        config: Arc<NodeConfig>,
        identity: Identity,
        images: Watch<Image>,
    ) -> Result<(Self, ControllerHandle), ControlError> {
        assert!(quorum.has_committed(quorum.end()), "a controller starts on committed metadata");
        replay.skip_to(quorum.end() - 1);
        replay.set_kraft_version(quorum.view().get().kraft_version());
        let mut seed = [0; 32];
        random::fill(&mut seed);
        let mut round = Round::new(quorum.end());
        let (controller, first) =
            Controller::activate(config, identity, replay, &bootstrap, seed, round.turn())
                .map_err(|error| ControlError::Activation(error.to_string()))?;
        round.add(first.batches);

        let (sender, queue) = mpsc::channel(MAX_QUEUED);
        let handle = ControllerHandle { queue: sender, raft: quorum.view().clone() };
        let mut driver = Self { quorum, controller, queue, uncommitted: VecDeque::new(), images };
        driver.write(round).await?;
        Ok((driver, handle))
    }

    /// Serves until `stop`. Whoever still waits then is told that this is not the controller.
    pub(super) async fn run(mut self, stop: Latch) -> Result<(), ControlError> {
        loop {
            let first = select! {
                () = stop.wait() => return self.quorum.close().await,
                Some(job) = self.queue.recv() => Some(job),
                () = time::sleep_until(self.controller.next_deadline()) => None,
            };
            let round = self.decide(first);
            self.write(round).await?;
        }
    }

    fn decide(&mut self, first: Option<Job>) -> Round {
        let mut round = Round::new(self.quorum.end());
        let mut next = first;
        while let Some(job) = next {
            let decision = job(&mut self.controller, round.turn());
            round.add(decision.batches);
            round.replies.push(decision.reply);
            next = if round.is_full() { None } else { self.queue.try_recv().ok() };
        }
        if round.replies.len() > 1 && round.bytes > 0 {
            probe!("controller.group_commit");
        }
        // After the requests: a heartbeat that waited out a slow sync still counts.
        let turn = round.turn();
        if self.controller.next_deadline() <= turn.now {
            round.add(self.controller.expire_sessions(turn).batches);
        }
        round
    }

    async fn write(&mut self, round: Round) -> Result<(), ControlError> {
        for mut batch in round.batches {
            self.quorum.append(batch.build()).await?;
        }
        assert_eq!(self.quorum.end(), round.end, "records land at the offsets that they were decided for");
        let image = self.controller.image();
        let image = (image.offset() != self.images.get().offset()).then(|| image.clone());
        self.uncommitted.push_back(Uncommitted { end: round.end, image, replies: round.replies });
        self.release();
        Ok(())
    }

    fn release(&mut self) {
        while let Some(committed) = self.uncommitted.pop_front_if(|held| self.quorum.has_committed(held.end))
        {
            if let Some(image) = committed.image {
                self.images.set(image);
            }
            committed.replies.into_iter().for_each(|reply| reply());
        }
    }
}
