//! InitProducerId: a new incarnation of a producer, which fences the earlier ones.
//!
//! A producer that names its present incarnation asks only for a new epoch, to recover from an error (KIP-360). It
//! must not be able to take the id back from a successor.

use std::collections::BTreeSet;
use std::time::Duration;

use klamm_clock::millis;
use klamm_hooks::{buggify, mutant, probe};
use klamm_protocol::{ErrorCode, ProducerEpoch};
use tracing::warn;

use crate::transaction::Transaction;
use crate::{Coordinator, Producer, Protocol, Setback, State, Turn};

const WARNING_INTERVAL: Duration = Duration::from_mins(1);

impl Coordinator {
    pub fn init_producer(
        &mut self,
        id: &str,
        timeout_ms: i32,
        claimed: Option<Producer>,
        turn: &mut Turn,
    ) -> Result<Producer, Setback> {
        if timeout_ms <= 0 || millis(timeout_ms) > self.settings.max_timeout {
            return Err(ErrorCode::INVALID_TRANSACTION_TIMEOUT.into());
        }
        self.check_room(id, turn)?;
        let known = self.transactions.get(id);
        let mut previous_id = known.and_then(|known| known.previous_id);
        let producer = match known {
            None if buggify!("txn.epoch_near_overflow") => {
                let id = turn.take_fresh_id()?;
                Producer { id, epoch: ProducerEpoch(i16::MAX - 1 - (id.0 % 6) as i16) }
            }
            None => Producer::first(turn.take_fresh_id()?),
            Some(known) => {
                let is_current = claimed.is_none_or(|claimed| claimed == known.successor())
                    || mutant!("zombie-takes-id-back");
                let is_repeat = claimed == known.superseded;
                match known.state {
                    _ if !is_current && !is_repeat => return Err(ErrorCode::PRODUCER_FENCED.into()),
                    State::PrepareCommit | State::PrepareAbort => return Err(Setback::Ending),
                    State::Ongoing => {
                        probe!("txn.fenced_by_successor");
                        self.fence(id, claimed, turn)?;
                        return Err(Setback::Ending);
                    }
                    State::Empty if !is_current => {
                        probe!("txn.init_repeated");
                        return Ok(known.producer);
                    }
                    _ if known.producer.is_exhausted() => {
                        previous_id = Some(known.producer.id);
                        Producer::first(turn.take_fresh_id()?)
                    }
                    _ => known.producer.bumped(),
                }
            }
        };
        let empty = Transaction {
            producer,
            previous_id,
            next_id: None,
            timeout_ms,
            state: State::Empty,
            protocol: Protocol::KeepsEpoch,
            partitions: BTreeSet::new(),
            updated_ms: turn.now.wall_ms,
            started_ms: -1,
            superseded: claimed,
            deadline: None,
        };
        self.store(id, empty, turn)?;
        Ok(producer)
    }

    fn check_room(&mut self, id: &str, turn: &Turn) -> Result<(), ErrorCode> {
        let limit = self.settings.max_ids;
        if self.transactions.len() < limit || self.transactions.contains_key(id) {
            return Ok(());
        }
        // The reply has no room for a message.
        if self.warnings.allows(turn.now.instant, WARNING_INTERVAL) {
            warn!(
                "refused the new transactional id {:?}: its partition of __transaction_state has as many as \
                 klamm.max.transactional.ids.per.partition={limit} allows",
                &id[..id.floor_char_boundary(255)]
            );
        }
        Err(ErrorCode::POLICY_VIOLATION)
    }
}
