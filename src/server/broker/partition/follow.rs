//! Writing as a follower.
//!
//! - A reply counts only for the epoch and the log end that it was fetched under.
//! - A reply that reports divergence is used to truncate, and for nothing else (KAFKA-14704).
//! - A fetch offset acknowledges all that is below it, so it never passes an append that is due a sync.

use std::sync::Arc;

use klamm_hooks::{mutant, observe, probe};
use klamm_protocol::codec::Records;
use klamm_protocol::messages::FetchPartitionData;
use klamm_protocol::{ErrorCode, LeaderEpoch, Offset, Refusal};
use klamm_replication::{
    CopyRefused, Fact, Position, Realignment, is_contradicted, is_unproven, realign, truncation_point,
};
use klamm_runtime::time;
use tracing::{info, warn};

use super::{Acks, Commit, Partition, Role, State, unbroken};

/// Where a follower's next fetch starts.
pub(in crate::broker) struct Standing {
    pub position: Position,
    /// The sync that has to end before that fetch.
    pub sync: Option<Commit>,
    /// It is outside the ISR, and not known to hold all that is committed.
    pub is_catching_up: bool,
}

impl Partition {
    pub(in crate::broker) async fn standing(&self, epoch: LeaderEpoch) -> Result<Standing, Refusal> {
        let state = &mut *self.state.lock().await;
        state.check_following(epoch, state.log.end_offset())?;
        Ok(state.standing(epoch))
    }

    /// Takes the leader's answer to a fetch from `position`.
    pub(in crate::broker) async fn copy(
        self: &Arc<Self>,
        position: Position,
        reply: FetchPartitionData,
    ) -> Result<Standing, Refusal> {
        let partition = Arc::clone(self);
        unbroken(async move {
            let state = &mut *partition.state.lock().await;
            state.check_position(position)?;
            let committed = reply.high_watermark;
            if let Some(Records::Bytes(bytes)) = &reply.records {
                partition.traffic.received_bytes.add(bytes.len());
            }
            let outcome = match reply.diverging_epoch.end_offset.known() {
                Some(leader_end) => {
                    if mutant!("diverging-reply-commits") {
                        state.leader_marks = Some((reply.log_start_offset, reply.high_watermark));
                        state.follow_marks();
                    }
                    state.part_from(reply.diverging_epoch.epoch, leader_end).await
                }
                None => state.store(position, reply).await,
            };
            partition.settle(state);
            state.behind = (committed - state.log.end_offset()).max(0);
            let is_behind = state.behind > 0;
            outcome
                .map(|()| state.standing(position.epoch))
                .map(|it| Standing { is_catching_up: it.is_catching_up && is_behind, ..it })
        })
        .await
    }

    /// Moves a log whose end the leader found to be outside its own.
    pub(in crate::broker) async fn realign(
        self: &Arc<Self>,
        position: Position,
        (leader_start, leader_end): (Offset, Offset),
    ) -> Result<Standing, Refusal> {
        let partition = Arc::clone(self);
        unbroken(async move {
            let state = &mut *partition.state.lock().await;
            state.check_position(position)?;
            let outcome = match realign(position.log_end, leader_start, leader_end) {
                Realignment::TruncateTo(offset) => state.truncate(offset).await,
                Realignment::RestartAt(offset) => state.restart(offset).await,
                Realignment::Retry => Err(match state.log.confirm_age(position.epoch).await {
                    Ok(()) => Refusal::new(ErrorCode::OFFSET_OUT_OF_RANGE, "the leader's log has moved"),
                    Err(error) => state.report(&error),
                }),
            };
            partition.settle(state);
            outcome.map(|()| state.standing(position.epoch))
        })
        .await
    }
}

impl State {
    /// While a partition changes fetchers, the new one may cut the log and fill it again to the same end.
    fn check_position(&self, position: Position) -> Result<(), Refusal> {
        if self.log.last_record_epoch().is_some_and(|last| position.last_epoch.is_some_and(|it| it != last)) {
            return Err(ask_again("the log has changed since it fetched"));
        }
        self.check_following(position.epoch, position.log_end)
    }

    fn check_following(&self, epoch: LeaderEpoch, log_end: Offset) -> Result<(), Refusal> {
        if matches!(self.role, Role::Follower(followed) if followed == epoch)
            && self.log.end_offset() == log_end
        {
            return Ok(());
        }
        probe!("replication.stale_reply_dropped");
        Err(ask_again("the replica has moved on since it fetched"))
    }

    fn standing(&mut self, epoch: LeaderEpoch) -> Standing {
        let (log_start, log_end) = (self.log.start_offset(), self.log.end_offset());
        // A log that retention has emptied may be of a branch that an unclean election has since given up.
        let last_epoch =
            self.log.last_record_epoch().or(self.log.epoch_at(log_end).filter(|_| log_end.0 > 0));
        Standing {
            position: Position { epoch, log_start, log_end, last_epoch },
            sync: self.waiters.add_writer(log_end - 1, Acks::Leader),
            is_catching_up: !self.is_in_isr,
        }
    }

    async fn store(&mut self, position: Position, reply: FetchPartitionData) -> Result<(), Refusal> {
        let (epoch, records) = (position.epoch, reply.records.unwrap_or_default().into_bytes());
        if self.must_start_afresh(position, &records, reply.log_start_offset, reply.high_watermark)? {
            return self.restart(position.log_end).await;
        }
        if !records.is_empty() {
            let outcome = match self.log.borne_out(&records, epoch) {
                Ok(size) => self.log.append_replicated(records.slice(..size), epoch, time::now()).await,
                Err(error) => Err(error),
            };
            if self.log.end_offset() > position.log_end {
                observe!(self.event(Fact::Copied {
                    epoch,
                    base: position.log_end,
                    end: self.log.end_offset()
                }));
            }
            if outcome.as_ref().is_err_and(|error| error.refusal().code == ErrorCode::CORRUPT_MESSAGE) {
                observe!(CopyRefused { partition: self.log.partition().clone(), offset: position.log_end });
            }
            if outcome.map_err(|error| self.report(&error))? == 0 {
                return Err(ask_again("the reply held no batch of this epoch or before"));
            }
        }
        self.leader_marks = Some((reply.log_start_offset, reply.high_watermark.min(self.log.end_offset())));
        Ok(())
    }

    /// Whether the log may be of another branch, though the leader has accepted its position.
    ///
    /// A doubted reply is an error: an offset that may be garbled must empty no log.
    fn must_start_afresh(
        &mut self,
        position: Position,
        records: &[u8],
        leader_start: Offset,
        committed: Offset,
    ) -> Result<bool, Refusal> {
        if self.leader_marks.is_none() && is_unproven(position, self.log.last_stable_offset(), leader_start) {
            return Ok(true);
        }
        if self.log.doubts_reply(records, committed) {
            return Err(ask_again(
                "the reply did not begin where the log ends, so the leader is asked again",
            ));
        }
        let held = self.log.start_offset()..self.log.end_offset();
        Ok(is_contradicted(held, leader_start, || self.log.straddling_base(records).is_some()))
    }

    /// Moves towards the leader's start and high watermark. A sync can hold them back, and the leader does not
    /// repeat itself, so they are kept until the role ends or the log is cut.
    pub(super) fn follow_marks(&mut self) {
        let Some((start, high_watermark)) = self.leader_marks else { return };
        if self.log.advance_high_watermark(high_watermark) {
            observe!(self.event(Fact::Learnt { high_watermark: self.log.high_watermark() }));
            self.waiters.wake_readers();
        }
        self.log.follow_start(start);
    }

    /// Cuts off what differs from the leader's log, in which `epoch` ends at `leader_end`.
    async fn part_from(&mut self, epoch: LeaderEpoch, leader_end: Offset) -> Result<(), Refusal> {
        for epoch in self.log.last_record_epoch().filter(|&last| last != epoch).into_iter().chain([epoch]) {
            self.confirm_epoch(epoch).await?;
        }
        let own_end = self.log.end_offset_for_epoch(epoch).map(|(_, end)| end);
        self.truncate(truncation_point(leader_end, own_end, self.log.end_offset())).await
    }

    pub(super) async fn truncate(&mut self, to: Offset) -> Result<(), Refusal> {
        let (from, high_watermark) = (self.log.end_offset(), self.log.high_watermark());
        if to >= from && self.log.last_record_epoch().is_none() && self.log.epoch_at(from).is_some() {
            // All that goes is an epoch without records.
            return self.log.truncate_to(from).await.map_err(|error| self.report(&error));
        } else if to >= from {
            return Err(Refusal::new(
                ErrorCode::OFFSET_OUT_OF_RANGE,
                "the leader sees a divergence where the log has none",
            ));
        }
        // An empty log without an epoch is sent back on suspicion, which proves no loss.
        if to < high_watermark && (self.log.start_offset() < from || self.log.latest_epoch().is_some()) {
            warn!(
                "{}: the leader lacks committed records from offset {to} to {high_watermark}, which are lost: \
                 it was elected uncleanly, or has lost unsynced data",
                self.log.partition()
            );
        }
        if to < self.log.start_offset() {
            return self.restart(to).await;
        }
        probe!("replication.truncated");
        info!(
            "{}: cutting the log back from offset {from} to {to}, where it parts from the leader's",
            self.log.partition()
        );
        self.leader_marks = None;
        self.log.truncate_to(to).await.map_err(|error| self.report(&error))?;
        self.damaged_at.take_if(|offset| *offset >= self.log.end_offset());
        observe!(self.event(Fact::Truncated { from, to: self.log.end_offset() }));
        self.waiters.wake_readers();
        Ok(())
    }

    async fn restart(&mut self, at: Offset) -> Result<(), Refusal> {
        probe!("replication.restarted_at_leader_start");
        info!(
            "{}: the log shares no record with the leader's, and starts afresh at offset {at}",
            self.log.partition()
        );
        self.leader_marks = None;
        self.log.restart_at(at).await.map_err(|error| self.report(&error))?;
        self.damaged_at = None;
        observe!(self.event(Fact::Restarted { at }));
        self.waiters.wake_readers();
        Ok(())
    }
}

/// The reply is dropped, and the fetcher tries again after a pause. The code goes to no peer.
fn ask_again(reason: &'static str) -> Refusal {
    Refusal::new(ErrorCode::FENCED_LEADER_EPOCH, reason)
}
