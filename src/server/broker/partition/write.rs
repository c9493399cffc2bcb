//! Writing as the leader, and the syncs that writes ask for.

use std::sync::Arc;

use klamm_config::LogConfig;
use klamm_hooks::{observe, probe};
use klamm_log::{Appended, Flush, Origin};
use klamm_metadata::Image;
use klamm_protocol::batch::{Rules, ValidBatch};
use klamm_protocol::{ErrorCode, LeaderEpoch, Offset, Refusal};
use klamm_replication::Fact;
use klamm_runtime::sync::{AsyncMutexGuard, Notify};
use klamm_runtime::task;
use klamm_runtime::time::{self, Now};

use super::{Acks, Commit, Interest, Partition, Pass, State, unbroken};

/// Where a batch comes from.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Source {
    /// It needs a pass if the batch is part of a transaction.
    Producer(Option<Pass>),
    /// It is outside a transaction, and may have overtaken the batch before it.
    ProducerOutOfTurn,
    /// It has checked the pass itself, where one is needed.
    Coordinator,
    Marker {
        bumps_epoch: bool,
    },
}

pub(crate) struct Receipt {
    pub appended: Appended,
    pub log_start: Offset,
    /// `None` if the write is done already.
    pub commit: Option<Commit>,
}

impl Partition {
    /// What the topic's settings ask of a batch.
    pub fn rules(&self) -> Rules {
        self.config.load().rules
    }

    pub fn config(&self) -> Arc<LogConfig> {
        self.config.load_full()
    }

    /// Appends a batch, under `epoch` if the caller names one. A retry gets the offsets of the original,
    /// and waits for it as the original does.
    pub async fn append(
        self: &Arc<Self>,
        source: Source,
        batch: ValidBatch,
        acks: Acks,
        epoch: Option<LeaderEpoch>,
        now: Now,
    ) -> Result<Receipt, Refusal> {
        let partition = Arc::clone(self);
        unbroken(async move {
            let state = &mut *partition.state.lock().await;
            let leadership =
                state.lead(epoch).map_err(|code| Refusal::new(code, "this broker is not the leader"))?;
            let (epoch, min_isr) = (leadership.epoch(), state.min_isr(leadership));
            if acks == Acks::All && !leadership.meets_min_isr(min_isr) {
                let message =
                    format!("the ISR is {:?}, and min.insync.replicas asks for {min_isr}", leadership.isr());
                return Err(Refusal::new(ErrorCode::NOT_ENOUGH_REPLICAS, message));
            }
            let origin = match source {
                Source::Producer(pass) => {
                    pass.map_or(Ok(()), |pass| state.check_pass(pass, epoch)).map(|()| Origin::Client)?
                }
                Source::ProducerOutOfTurn => Origin::ClientOutOfTurn,
                Source::Coordinator => Origin::Coordinator,
                Source::Marker { bumps_epoch } => Origin::Marker { bumps_epoch },
            };
            let (bytes, records) = (batch.size(), batch.header().record_count.unsigned_abs());
            let outcome = state.log.append_from(origin, batch, epoch, now).await;
            if let Ok(Appended { base_offset: base, duplicate: false, .. }) = outcome {
                observe!(state.event(Fact::Appended { epoch, base, end: state.log.end_offset() }));
                state.waiters.wake(Interest::Appends);
                partition.traffic.produced_bytes.add(bytes);
                partition.traffic.produced_records.add(records as usize);
            }
            partition.settle(state);
            let appended = outcome.map_err(|error| state.report(&error))?;
            let commit = state.waiters.add_writer(appended.last_offset, acks);
            Ok(Receipt { appended, log_start: state.log.start_offset(), commit })
        })
        .await
    }

    /// Hides the records below `before`, and gives the start that every replica now has to reach.
    pub async fn delete_records(self: &Arc<Self>, before: Offset) -> Result<Offset, ErrorCode> {
        let state = &mut *self.state.lock().await;
        state.lead(None)?;
        let start = state.log.delete_records(before).map_err(|error| state.report(&error).code)?;
        observe!(state.event(Fact::Trimmed));
        state.waiters.wake_readers();
        self.settle(state);
        Ok(start)
    }

    /// The lowest log start among the unfenced replicas, once each has reported one. `signal` is notified when
    /// it may have moved.
    pub async fn low_watermark(
        &self,
        image: &Image,
        signal: &Arc<Notify>,
    ) -> Result<Option<Offset>, ErrorCode> {
        let state = &mut *self.state.lock().await;
        let is_live = |id| image.broker(id).is_some_and(|broker| !broker.fenced);
        let lowest = state.lead(None)?.low_watermark(state.log.start_offset(), is_live);
        // A checkpoint passes over a directory that has failed, so our own start may not have been saved.
        state.log.check_writable().map_err(|error| state.report(&error).code)?;
        state.waiters.add_reader(Interest::FollowerFetches, signal);
        Ok(lowest)
    }

    /// Sets the timer for the log's next sync, unless it is set for that time or sooner.
    pub(super) fn arrange_sync(self: &Arc<Self>, state: &mut State) {
        let Some(due) = state.log.next_flush() else { return };
        if state.next_sync.as_ref().is_some_and(|(set, _)| *set <= due) {
            return;
        }
        let partition = Arc::downgrade(self);
        let timer = task::spawn(async move {
            if due > time::instant() {
                time::sleep_until(due).await;
            }
            // A task of its own, because a timer is cancelled when it is replaced and a sync must not be.
            if let Some(partition) = partition.upgrade() {
                task::spawn(partition.sync()).detach();
            }
        });
        state.next_sync = Some((due, timer));
    }

    /// One sync serves every write made before it starts. The lock is free while it runs.
    async fn sync(self: Arc<Self>) {
        let mut state = self.state.lock().await;
        state.next_sync = None;
        let flush = state.log.begin_flush(time::instant());
        self.run_flush(state, flush).await;
    }

    pub(super) async fn run_flush<'a>(
        self: &'a Arc<Self>,
        mut state: AsyncMutexGuard<'a, State>,
        flush: Option<Flush>,
    ) {
        if let Some(flush) = flush {
            drop(state);
            let began = time::instant();
            let flushed = flush.run().await;
            self.counters.flushes.record(time::instant() - began);
            state = self.state.lock().await;
            if let Err(error) = state.log.finish_flush(flushed) {
                probe!("broker.sync_failed_under_writers");
                let code = state.report(&error).code;
                state.waiters.dismiss(code);
            }
        }
        self.settle(&mut state);
    }
}
