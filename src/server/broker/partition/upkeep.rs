//! What the broker itself does to a partition: roles, settings, retention and the end of its life.
//!
//! The callers are the applier and the housekeeping loop, which are never dropped half-way.

use std::sync::Arc;
use std::time::Duration;

use klamm_config::LogConfig;
use klamm_log::Storage;
use klamm_protocol::{ErrorCode, NodeId};
use klamm_replication::Leadership;
use klamm_runtime::time;

use super::{Partition, State};

impl Partition {
    /// Leads, goes on leading or stops leading, as the controller has decided.
    pub(in crate::broker) async fn assume_role(
        self: &Arc<Self>,
        node: NodeId,
        decided: &klamm_metadata::Partition,
    ) {
        let state = &mut *self.state.lock().await;
        let (epoch, leads) = (decided.leader_epoch, decided.leader == Some(node));
        match &mut state.leadership {
            Some(leadership) if leads && leadership.epoch() == epoch => {
                leadership.update(&decided.replicas, &decided.isr);
            }
            _ => {
                state.resign();
                if leads {
                    // At once, so that an epoch without writes still has its place in the history (KAFKA-7415).
                    state.log.assign_epoch(epoch);
                    let start = state.log.end_offset();
                    state.leadership =
                        Some(Leadership::begin(node, epoch, start, &decided.replicas, &decided.isr));
                }
            }
        }
        self.settle(state);
    }

    pub(in crate::broker) async fn reconfigure(self: &Arc<Self>, config: Arc<LogConfig>) {
        let state = &mut *self.state.lock().await;
        self.config.store(Arc::clone(&config));
        state.log.reconfigure(config);
        self.settle(state);
    }

    pub(in crate::broker) async fn apply_retention(self: &Arc<Self>) {
        let state = &mut *self.state.lock().await;
        let start = state.log.start_offset();
        if let Err(error) = state.log.apply_retention(time::now()).await {
            state.report(&error);
        }
        if state.log.start_offset() != start {
            state.waiters.wake_readers();
        }
        self.settle(state);
    }

    pub(in crate::broker) async fn expire_producers(&self, after: Duration) {
        let after_ms = i64::try_from(after.as_millis()).unwrap_or(i64::MAX);
        self.state.lock().await.log.expire_producers(time::wall_ms(), after_ms);
    }

    pub(in crate::broker) async fn delete(&self, storage: &Storage) {
        let state = &mut *self.state.lock().await;
        state.resign();
        state.next_sync = None;
        if let Err(error) = storage.delete(&mut state.log).await {
            state.report(&error);
        }
    }

    /// The one sync under the lock: nobody is served any more.
    pub(in crate::broker) async fn close(&self) {
        let state = &mut *self.state.lock().await;
        state.resign();
        state.next_sync = None;
        if let Err(error) = state.log.close().await {
            state.report(&error);
        }
    }
}

impl State {
    fn resign(&mut self) {
        self.leadership = None;
        self.waiters.dismiss(ErrorCode::NOT_LEADER_OR_FOLLOWER);
    }
}
