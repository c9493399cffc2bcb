//! What the broker itself does to a partition: roles, settings, retention and the end of its life.
//!
//! The callers are the applier and the housekeeping loop, which are never dropped half-way.

use std::sync::Arc;
use std::time::Duration;

use klamm_config::LogConfig;
use klamm_hooks::{mutant, observe};
use klamm_log::Storage;
use klamm_protocol::{ErrorCode, NodeId};
use klamm_replication::{Assignment, Fact, Leadership};
use klamm_runtime::time;

use super::{Partition, Role, State};

impl Partition {
    /// Takes the role that the controller has decided on. Any new epoch is a new role, even under the same
    /// leader: what happened in the epochs between is unknown (KAFKA-7164).
    pub(in crate::broker) async fn assume_role(
        self: &Arc<Self>,
        node: NodeId,
        decided: &klamm_metadata::Partition,
    ) {
        let state = &mut *self.state.lock().await;
        let (epoch, leads, now) = (decided.leader_epoch, decided.leader == Some(node), time::instant());
        state.roll.call(decided, now);
        state.is_in_isr = decided.isr.contains(&node);
        state.elr.clone_from(&decided.elr);
        let assignment = || Assignment {
            replicas: decided.replicas.clone(),
            isr: decided.isr.clone(),
            partition_epoch: decided.partition_epoch,
            recovering: decided.recovering,
        };
        match &mut state.role {
            Role::Leader(leadership) if leads && leadership.epoch() == epoch => {
                leadership.update(assignment(), now)
            }
            Role::Follower(followed) if !leads && *followed == epoch => {}
            _ if leads => {
                // At once, so that an epoch without writes still has its place in the history (KAFKA-7415).
                if !mutant!("epoch-starts-at-first-write") {
                    state.log.assign_epoch(epoch);
                }
                let (start, high_watermark) = (state.log.end_offset(), state.log.high_watermark());
                state.change_role(Role::Leader(Box::new(Leadership::begin(
                    node,
                    epoch,
                    start,
                    assignment(),
                    now,
                ))));
                observe!(state.event(Fact::Leads { epoch, start, high_watermark }));
            }
            _ => {
                state.change_role(Role::Follower(epoch));
                let (leader, high_watermark) = (decided.leader, state.log.high_watermark());
                observe!(state.event(Fact::Follows { epoch, leader, high_watermark }));
                if mutant!("truncate-to-high-watermark") && decided.leader.is_some() {
                    drop(state.truncate(state.log.high_watermark()).await);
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
            observe!(state.event(Fact::Trimmed));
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
        state.retire();
        if let Err(error) = storage.delete(&mut state.log).await {
            state.report(&error);
        }
    }

    /// It syncs under the lock, as nobody is served any more.
    pub(in crate::broker) async fn close(&self) {
        let state = &mut *self.state.lock().await;
        state.retire();
        if let Err(error) = state.log.close().await {
            state.report(&error);
        }
    }
}

impl State {
    pub(super) fn retire(&mut self) {
        self.change_role(Role::Idle);
        self.next_sync = None;
    }

    fn change_role(&mut self, role: Role) {
        (self.role, self.leader_marks, self.behind) = (role, None, 0);
        self.waiters.dismiss(ErrorCode::NOT_LEADER_OR_FOLLOWER);
    }
}
