//! A hosted partition: its log and its role, behind one lock.
//!
//! - The lock is taken once for an operation, never together with another, and never held across a sync
//!   or a wait for the network. The end of a move between directories is the exception: it syncs.
//! - Whatever changes the log or the role ends in [`Partition::settle`], which moves the high watermark,
//!   wakes those who wait, and arranges the next sync.
//! - Requests can be dropped at any await, and a log's operations must not be. What a request starts under
//!   the lock therefore runs [`unbroken`].

mod clean;
mod directory;
mod follow;
mod isr;
mod read;
mod transactions;
mod upkeep;
mod waiters;
mod write;

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use arc_swap::ArcSwap;
pub(super) use clean::Attendance;
use clean::Roll;
pub(super) use follow::Standing;
use klamm_config::LogConfig;
use klamm_hooks::observe;
use klamm_log::Log;
use klamm_metadata::effective_min_isr;
use klamm_protocol::{ErrorCode, LeaderEpoch, NodeId, Offset, Refusal};
use klamm_replication::{Event, Fact, Leadership, PartitionId};
use klamm_runtime::sync::{AsyncMutex, oneshot};
use klamm_runtime::task::{self, Task};
use klamm_runtime::time::{self, Cooldown, Instant};
pub(crate) use read::{OffsetQuery, Read, Reader};
use tracing::error;
pub(crate) use transactions::Pass;
pub(crate) use waiters::{Acks, Commit};
use waiters::{Interest, Waiters};
pub(crate) use write::{Receipt, Source};

use super::Broker;
use super::isr::Proposals;
use crate::monitoring::{Counters, Traffic};

/// A partition logs its disk's faults no more often than this.
const FAULT_LOG_INTERVAL: Duration = Duration::from_secs(10);

pub(crate) struct Partition {
    id: PartitionId,
    /// A copy of the log's, so that a batch can be validated before the lock is taken.
    config: ArcSwap<LogConfig>,
    proposals: Arc<Proposals>,
    counters: Arc<Counters>,
    traffic: Arc<Traffic>,
    state: AsyncMutex<State>,
}

struct State {
    log: Log,
    role: Role,
    /// As the metadata has it.
    is_in_isr: bool,
    /// The replicas outside the ISR that may still be elected (KIP-966).
    elr: Vec<NodeId>,
    /// The committed offsets that a follower lacked after its last fetch.
    behind: i64,
    /// The log start and high watermark that a follower last heard of.
    leader_marks: Option<(Offset, Offset)>,
    waiters: Waiters,
    /// When the next sync starts, and the task that will start it.
    next_sync: Option<(Instant, Task<()>)>,
    warnings: Cooldown,
    /// The highest offset at which a read has met damage.
    damaged_at: Option<Offset>,
    roll: Roll,
    /// Each coordinator that is loading the log has a clone.
    replays: Arc<()>,
}

enum Role {
    /// Before the first role, and after the last.
    Idle,
    Leader(Box<Leadership>),
    /// Another node leads in this epoch, or none does.
    Follower(LeaderEpoch),
}

impl Partition {
    pub(super) fn new(log: Log, broker: &Broker) -> Arc<Self> {
        Arc::new(Self {
            id: (log.topic_id(), log.partition().partition),
            config: ArcSwap::new(Arc::clone(log.config())),
            proposals: Arc::clone(&broker.proposals),
            counters: Arc::clone(&broker.counters),
            traffic: broker.counters.traffic_of(&log.partition().topic),
            state: AsyncMutex::new(State {
                log,
                role: Role::Idle,
                is_in_isr: false,
                elr: Vec::new(),
                behind: 0,
                leader_marks: None,
                waiters: Waiters::default(),
                next_sync: None,
                warnings: Cooldown::default(),
                damaged_at: None,
                roll: Roll::default(),
                replays: Arc::default(),
            }),
        })
    }

    pub(super) fn id(&self) -> PartitionId {
        self.id
    }

    fn settle(self: &Arc<Self>, state: &mut State) {
        let held = state.log.committable();
        if let Role::Leader(leadership) = &state.role {
            let (now, min_isr) = (time::instant(), state.min_isr(leadership));
            if leadership
                .committable(held, min_isr, now)
                .is_some_and(|to| state.log.advance_high_watermark(to))
            {
                observe!(state.event(Fact::Committed {
                    epoch: leadership.epoch(),
                    high_watermark: state.log.high_watermark(),
                    isr: leadership.isr().to_vec(),
                    waited_for: leadership.waited_for(now),
                }));
                state.waiters.wake(Interest::Commits);
            }
            if leadership.has_unsent_proposal() {
                self.proposals.add(self);
            }
        }
        state.follow_marks();
        state.waiters.acknowledge(held, state.log.high_watermark());
        self.arrange_sync(state);
    }
}

impl State {
    /// The leadership under which to serve a request that names `epoch`, or none.
    fn lead(&self, epoch: Option<LeaderEpoch>) -> Result<&Leadership, ErrorCode> {
        self.check_epoch(epoch)?;
        match &self.role {
            Role::Leader(leadership) => Ok(leadership),
            Role::Idle | Role::Follower(_) => Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
        }
    }

    fn check_epoch(&self, claimed: Option<LeaderEpoch>) -> Result<(), ErrorCode> {
        match &self.role {
            Role::Idle => Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
            Role::Leader(leadership) => Leadership::check_epoch(leadership.epoch(), claimed),
            Role::Follower(epoch) => Leadership::check_epoch(*epoch, claimed),
        }
    }

    fn min_isr(&self, leadership: &Leadership) -> usize {
        effective_min_isr(self.log.config().min_insync_replicas, leadership.replica_count())
    }

    fn event(&self, fact: Fact) -> Event {
        let (partition, log_start) = (self.log.partition().clone(), self.log.start_offset());
        Event { partition, topic_id: self.log.topic_id(), log_start, fact }
    }

    /// A follower is about to cut its log by where `epoch` ends in this one.
    async fn confirm_epoch(&mut self, epoch: LeaderEpoch) -> Result<(), Refusal> {
        Box::pin(self.log.confirm_epoch(epoch)).await.map_err(|error| self.report(&error))
    }

    /// What to tell a client of an error from the log. The operator hears of those that are not the client's.
    fn report(&mut self, error: &klamm_log::Error) -> Refusal {
        self.log.note_error(error);
        if let klamm_log::Error::Damaged { offset, .. } = *error {
            self.damaged_at = self.damaged_at.max(Some(offset));
        }
        // A full disk is logged once for its directory.
        if !matches!(error, klamm_log::Error::Refused(_) | klamm_log::Error::Full(_))
            && self.warnings.allows(time::instant(), FAULT_LOG_INTERVAL)
        {
            error!("partition {}: {error}", self.log.partition());
        }
        error.refusal()
    }
}

/// Runs `work` to its end even if the caller goes away. Work that never has to wait costs no task.
pub(super) async fn unbroken<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    let mut work = Box::pin(work);
    if let Poll::Ready(output) = poll_fn(|context| Poll::Ready(work.as_mut().poll(context))).await {
        return output;
    }
    let (sender, receiver) = oneshot::channel();
    task::spawn(async move { drop(sender.send(work.await)) }).detach();
    match receiver.await {
        Ok(output) => output,
        // The thread is stopping, and this task goes with it.
        Err(_) => std::future::pending().await,
    }
}
