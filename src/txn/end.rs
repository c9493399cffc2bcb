//! Ending a transaction: the decision is logged, then the markers are written, and then it is complete.
//!
//! Where the epoch is bumped, a request with the epoch before is a retry and can never end a later transaction
//! (KAFKA-17754). Where it is kept, the two cannot be told apart.

use std::collections::BTreeSet;

use klamm_hooks::{mutant, probe};
use klamm_protocol::ErrorCode;

use crate::transaction::Transaction;
use crate::{Coordinator, Producer, Protocol, Setback, State, TooLarge, Turn};

impl Coordinator {
    /// Gives the incarnation that writes the next transaction.
    pub fn end_transaction(
        &mut self,
        id: &str,
        producer: Producer,
        committed: bool,
        protocol: Protocol,
        turn: &mut Turn,
    ) -> Result<Producer, Setback> {
        let known = self.transactions.get(id).ok_or(ErrorCode::INVALID_PRODUCER_ID_MAPPING)?;
        let protocol =
            if mutant!("epoch-kept-between-transactions") { Protocol::KeepsEpoch } else { protocol };
        let is_repeat = match protocol {
            Protocol::KeepsEpoch => producer == known.producer && known.state.outcome().is_some(),
            Protocol::BumpsEpoch => known.was_ended_at(producer),
        };
        if !is_repeat && producer != known.successor() {
            return Err(known.refusal_of(producer).into());
        }
        match known.state {
            // The coordinator may have aborted it, and Streams recovers from being fenced but not from a bad state.
            state if is_repeat && state.outcome() != Some(committed) => {
                let was_overtaken = committed && protocol == Protocol::BumpsEpoch;
                return Err(if was_overtaken {
                    ErrorCode::PRODUCER_FENCED
                } else {
                    ErrorCode::INVALID_TXN_STATE
                }
                .into());
            }
            State::PrepareCommit | State::PrepareAbort => return Err(Setback::Ending),
            // If its timeout took the last epoch, the abort is done over, to move to a new id.
            _ if is_repeat
                && (committed || protocol == Protocol::KeepsEpoch || !known.producer.is_spent()) =>
            {
                probe!("txn.end_repeated");
                let producer = known.producer;
                return self.confirm(id, protocol, turn).map(|()| producer);
            }
            State::Ongoing => {}
            // The producer cannot know whether a write of its own has begun a transaction, so it may always abort.
            _ if !committed && protocol == Protocol::BumpsEpoch => {}
            _ => return Err(ErrorCode::INVALID_TXN_STATE.into()),
        }

        let state = if committed { State::PrepareCommit } else { State::PrepareAbort };
        let mut prepared = Transaction { state, protocol, deadline: None, ..known.clone() };
        if protocol == Protocol::BumpsEpoch {
            if known.producer.is_exhausted() {
                probe!("txn.epochs_ran_out");
                prepared.next_id = Some(turn.take_fresh_id()?);
            }
            (prepared.producer, prepared.superseded) = (known.producer.bumped(), Some(producer));
        }
        if known.state != State::Ongoing {
            prepared.started_ms = turn.now.wall_ms;
        }
        let successor = prepared.successor();
        self.store(id, prepared, turn)?;
        Ok(successor)
    }

    /// Aborts an open transaction under a new epoch, so that its producer can add nothing to it.
    pub(crate) fn fence(
        &mut self,
        id: &str,
        superseded: Option<Producer>,
        turn: &mut Turn,
    ) -> Result<(), TooLarge> {
        let ongoing = &self.transactions[id];
        let prepared = Transaction {
            state: State::PrepareAbort,
            producer: ongoing.producer.bumped(),
            protocol: Protocol::at_level(turn.level),
            superseded,
            deadline: None,
            ..ongoing.clone()
        };
        self.store(id, prepared, turn)
    }

    /// Notes that every marker of the prepared transaction of `id` is committed.
    pub fn complete(&mut self, id: &str, turn: &mut Turn) {
        let prepared = &self.transactions[id];
        let state = match prepared.state {
            State::PrepareCommit => State::CompleteCommit,
            State::PrepareAbort => State::CompleteAbort,
            state => panic!("{id:?} has no markers to write in the state {state:?}"),
        };
        let complete = Transaction {
            state,
            producer: prepared.successor(),
            previous_id: prepared.next_id.map(|_| prepared.producer.id).or(prepared.previous_id),
            next_id: None,
            partitions: BTreeSet::new(),
            deadline: None,
            ..*prepared
        };
        if self.store(id, complete, turn).is_err() {
            self.retry_later(id, turn);
        }
    }
}

impl Transaction {
    /// Whether the last transaction ended in a new epoch, and was that of `producer`. It holds across a load.
    fn was_ended_at(&self, producer: Producer) -> bool {
        let led_to_new_id =
            self.previous_id == Some(producer.id) && producer.is_exhausted() && self.producer.epoch.0 == 0;
        self.protocol == Protocol::BumpsEpoch
            && self.state.outcome().is_some()
            && (producer.bumped() == self.producer || led_to_new_id)
    }
}
