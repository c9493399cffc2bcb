//! The partitions of a transaction: adding them, and telling their leaders whether they were added (KIP-890).

use std::collections::BTreeSet;

use klamm_clock::millis;
use klamm_protocol::{ErrorCode, TopicPartition};

use crate::transaction::Transaction;
use crate::{Coordinator, Producer, Protocol, Setback, State, Turn};

impl Coordinator {
    /// The first partition begins the transaction, and starts its timeout.
    pub fn add_partitions(
        &mut self,
        id: &str,
        producer: Producer,
        partitions: &BTreeSet<TopicPartition>,
        protocol: Protocol,
        turn: &mut Turn,
    ) -> Result<(), Setback> {
        let known = self.writable_by(id, producer)?;
        let mut ongoing = match known.state {
            State::Ongoing if partitions.is_subset(&known.partitions) => {
                return self.confirm(id, protocol, turn);
            }
            State::Ongoing => known.clone(),
            // No epoch would be left to fence it with.
            _ if producer.is_spent() => return Err(ErrorCode::PRODUCER_FENCED.into()),
            _ => Transaction {
                state: State::Ongoing,
                protocol,
                started_ms: turn.now.wall_ms,
                deadline: Some(turn.now.instant + millis(known.timeout_ms)),
                superseded: None,
                ..known.clone()
            },
        };
        ongoing.partitions.extend(partitions.iter().cloned());
        Ok(self.store(id, ongoing, turn)?)
    }

    /// Those of `partitions` that are no part of the producer's open transaction.
    pub fn missing_partitions(
        &self,
        id: &str,
        producer: Producer,
        partitions: &BTreeSet<TopicPartition>,
    ) -> Result<BTreeSet<TopicPartition>, Setback> {
        let added = &self.writable_by(id, producer)?.partitions;
        Ok(partitions.iter().filter(|partition| !added.contains(partition)).cloned().collect())
    }

    fn writable_by(&self, id: &str, producer: Producer) -> Result<&Transaction, Setback> {
        let known = self.transactions.get(id).ok_or(ErrorCode::INVALID_PRODUCER_ID_MAPPING)?;
        if producer != known.successor() {
            return Err(known.refusal_of(producer).into());
        }
        if known.state.is_prepared() { Err(Setback::Ending) } else { Ok(known) }
    }
}

impl Transaction {
    /// What to tell an incarnation whose turn it is not.
    pub(crate) fn refusal_of(&self, stranger: Producer) -> ErrorCode {
        if stranger.id == self.producer.id || Some(stranger.id) == self.next_id {
            ErrorCode::PRODUCER_FENCED
        } else {
            ErrorCode::INVALID_PRODUCER_ID_MAPPING
        }
    }
}
