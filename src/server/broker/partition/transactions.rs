//! Who may write to a partition in a transaction (KIP-890).
//!
//! A transaction's first batch is taken only if its coordinator has confirmed that the partition is part of it. The
//! lock is not held meanwhile, so the answer counts only if no marker of the producer has come since the question.

use klamm_hooks::{mutant, probe};
use klamm_log::TransactionState;
use klamm_protocol::messages::ProducerState;
use klamm_protocol::{ErrorCode, LeaderEpoch, Offset, Refusal};
use klamm_runtime::time;
use klamm_txn::Producer;

use super::{Partition, State};

/// A producer's claim to write in a transaction, as it stood at one moment of one leadership.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pass {
    producer: Producer,
    /// The leader epoch and the log end then. `None` if the transaction was open already.
    asked_at: Option<(LeaderEpoch, Offset)>,
    /// Of the producer's last marker. An earlier coordinator may not know that its transaction has ended.
    pub coordinator_epoch: LeaderEpoch,
}

impl Pass {
    /// Whether it may be used only after the coordinator's confirmation.
    pub fn needs_verifying(&self) -> bool {
        self.asked_at.is_some()
    }
}

impl Partition {
    /// The batches of a producer that the log does not know will have to begin at `first_sequence`, if it is given.
    pub async fn issue_pass(&self, producer: Producer, first_sequence: Option<i32>) -> Result<Pass, Refusal> {
        let state = &mut *self.state.lock().await;
        let epoch =
            state.lead(None).map_err(|code| Refusal::new(code, "this broker is not the leader"))?.epoch();
        let coordinator_epoch = LeaderEpoch(state.log.coordinator_epoch(producer.id));
        if state.transaction_of(producer)? == TransactionState::Open {
            return Ok(Pass { producer, asked_at: None, coordinator_epoch });
        }
        if let Some(sequence) = first_sequence {
            state.log.expect_sequence(producer.id, producer.epoch, sequence, time::wall_ms());
        }
        Ok(Pass { producer, asked_at: Some((epoch, state.log.end_offset())), coordinator_epoch })
    }

    /// For a writer that also writes the partition's markers, and so knows that none comes before its append.
    pub async fn check_pass(&self, pass: Pass) -> Result<(), Refusal> {
        let state = self.state.lock().await;
        let epoch =
            state.lead(None).map_err(|code| Refusal::new(code, "this broker is not the leader"))?.epoch();
        state.check_pass(pass, epoch)
    }

    /// Any replica answers.
    pub async fn describe_producers(&self) -> Result<Vec<ProducerState>, ErrorCode> {
        let state = self.state.lock().await;
        state.check_epoch(None).map(|()| state.log.describe_producers())
    }
}

impl State {
    pub(super) fn check_pass(&self, pass: Pass, epoch: LeaderEpoch) -> Result<(), Refusal> {
        let TransactionState::ClosedSince(closed) = self.transaction_of(pass.producer)? else {
            return Ok(());
        };
        if pass.asked_at.is_some_and(|(then, end)| then == epoch && closed <= end)
            || mutant!("verified-before-the-lock")
        {
            return Ok(());
        }
        probe!("txn.marker_overtook_write");
        // The marker may be a repeat, so it is for the coordinator to refuse the producer's next attempt.
        let message = "a marker of the producer came while the write was being verified";
        Err(Refusal::new(ErrorCode::NOT_ENOUGH_REPLICAS, message))
    }

    fn transaction_of(&self, producer: Producer) -> Result<TransactionState, Refusal> {
        self.log.transaction_state(producer.id, producer.epoch).map_err(|error| error.refusal())
    }
}
