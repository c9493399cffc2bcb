//! A hosted partition: its log and its role, behind one lock.
//!
//! - The lock is taken once for an operation, never together with another, and never held across a sync
//!   or a wait for the network.
//! - Whatever changes the log or the role ends in [`Partition::settle`], which moves the high watermark,
//!   wakes those who wait, and arranges the next sync.
//! - Requests can be dropped at any await, and a log's operations must not be. What a request starts under
//!   the lock therefore runs [`unbroken`].

mod read;
mod upkeep;
mod waiters;
mod write;

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use arc_swap::ArcSwap;
use klamm_config::LogConfig;
use klamm_log::Log;
use klamm_protocol::{ErrorCode, LeaderEpoch, Refusal};
use klamm_replication::Leadership;
use klamm_runtime::sync::{AsyncMutex, oneshot};
use klamm_runtime::task::{self, Task};
use klamm_runtime::time::{self, Instant};
pub(crate) use read::{OffsetQuery, Read};
use tracing::error;
use waiters::Waiters;
pub(crate) use waiters::{Acks, Commit};
pub(crate) use write::Receipt;

/// A partition logs its disk's faults no more often than this.
const FAULT_LOG_INTERVAL: Duration = Duration::from_secs(10);

pub(crate) struct Partition {
    /// A copy of the log's, so that a batch can be validated before the lock is taken.
    config: ArcSwap<LogConfig>,
    state: AsyncMutex<State>,
}

struct State {
    log: Log,
    /// `None` while another node, or none, leads.
    leadership: Option<Leadership>,
    waiters: Waiters,
    /// When the next sync starts, and the task that will start it.
    next_sync: Option<(Instant, Task<()>)>,
    quiet_until: Instant,
}

impl Partition {
    pub(super) fn new(log: Log) -> Arc<Self> {
        Arc::new(Self {
            config: ArcSwap::new(Arc::clone(log.config())),
            state: AsyncMutex::new(State {
                log,
                leadership: None,
                waiters: Waiters::default(),
                next_sync: None,
                quiet_until: Instant::ORIGIN,
            }),
        })
    }

    fn settle(self: &Arc<Self>, state: &mut State) {
        if let Some(leadership) = &state.leadership {
            let (held, min_isr) = (state.log.committable(), state.log.config().min_insync_replicas);
            if leadership.committable(held, min_isr).is_some_and(|to| state.log.advance_high_watermark(to)) {
                state.waiters.wake_readers();
            }
            state.waiters.acknowledge(held, state.log.high_watermark());
        }
        self.arrange_sync(state);
    }
}

impl State {
    /// The leadership under which to serve a request that names `epoch`, or none.
    fn lead(&self, epoch: Option<LeaderEpoch>) -> Result<&Leadership, ErrorCode> {
        let leadership = self.leadership.as_ref().ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)?;
        leadership.check_epoch(epoch).map(|()| leadership)
    }

    /// What to tell a client of an error from the log. The operator hears of those that are not the client's.
    fn report(&mut self, error: &klamm_log::Error) -> Refusal {
        let now = time::instant();
        if !matches!(error, klamm_log::Error::Refused(_)) && now >= self.quiet_until {
            self.quiet_until = now + FAULT_LOG_INTERVAL;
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
