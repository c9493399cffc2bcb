//! The transactions of a partition's producers: which are open, and which markers may end them (KIP-890).

use klamm_hooks::{mutant, probe};
use klamm_protocol::batch::{BatchHeader, EndMarker};
use klamm_protocol::{ErrorCode, Offset, ProducerEpoch, ProducerId};

use super::Producers;
use crate::segment::AbortedTransaction;
use crate::{Error, Result, TransactionState};

/// With this many producers expected, further ones are not noted.
const MAX_EXPECTED: usize = 10_000;

/// The lowest sequence that a producer has offered before any of its batches was taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Expected {
    pub epoch: ProducerEpoch,
    pub sequence: i32,
    pub since_ms: i64,
}

impl Producers {
    pub fn transaction_state(&self, id: ProducerId, epoch: ProducerEpoch) -> Result<TransactionState> {
        match self.known.get(&id) {
            None => Ok(TransactionState::ClosedSince(self.expired_closed_since)),
            Some(known) if epoch < known.epoch => Err(known.fences(id, epoch)),
            Some(known) if epoch == known.epoch && known.open_transaction.is_some() => {
                Ok(TransactionState::Open)
            }
            Some(known) => Ok(TransactionState::ClosedSince(known.closed_since)),
        }
    }

    pub fn coordinator_epoch(&self, id: ProducerId) -> Option<i32> {
        self.known.get(&id).map(|known| known.coordinator_epoch)
    }

    pub fn expect_sequence(&mut self, id: ProducerId, epoch: ProducerEpoch, sequence: i32, now_ms: i64) {
        if self.known.contains_key(&id)
            || (self.expected.len() >= MAX_EXPECTED && !self.expected.contains_key(&id))
        {
            return;
        }
        let offered = Expected { epoch, sequence, since_ms: now_ms };
        let expected = self.expected.entry(id).or_insert(offered);
        if epoch > expected.epoch || (epoch == expected.epoch && sequence < expected.sequence) {
            *expected = offered;
        }
    }

    pub fn judge_marker(&self, header: &BatchHeader, marker: EndMarker, bumps_epoch: bool) -> Result<()> {
        let (id, epoch) = (header.producer_id, header.producer_epoch);
        let Some(known) = self.known.get(&id) else { return Ok(()) };
        if epoch < known.epoch {
            return Err(known.fences(id, epoch));
        }
        // The marker has been here before. Kafka can have a transaction open at the last epoch, and none comes after it.
        if bumps_epoch && epoch == known.epoch && epoch.0 < i16::MAX {
            // If a transaction is open, it is the next one (KAFKA-19446). If not, this is a retry (KAFKA-19999).
            let is_late = known.open_transaction.is_some();
            if is_late {
                probe!("log.late_marker_refused");
            } else {
                probe!("log.marker_repeated");
            }
            if if is_late { !mutant!("equal-epoch-marker-accepted") } else { mutant!("marker-retry-refused") }
            {
                let message =
                    format!("The marker is for the transaction of producer {id} before epoch {epoch}.");
                return Err(Error::refused(ErrorCode::INVALID_PRODUCER_EPOCH, message));
            }
        }
        if marker.coordinator_epoch < known.coordinator_epoch {
            probe!("log.coordinator_fenced");
            let (stale, current) = (marker.coordinator_epoch, known.coordinator_epoch);
            let message =
                format!("The coordinator of producer {id} has moved on from epoch {stale} to {current}.");
            return Err(Error::refused(ErrorCode::TRANSACTION_COORDINATOR_FENCED, message));
        }
        Ok(())
    }

    pub(super) fn end_transaction(
        &mut self,
        header: &BatchHeader,
        marker: EndMarker,
    ) -> Option<AbortedTransaction> {
        let (producer, after) = (self.known.get_mut(&header.producer_id)?, header.next_offset());
        (producer.coordinator_epoch, producer.closed_since) = (marker.coordinator_epoch, after);
        let (first_offset, last_offset) = (producer.open_transaction.take()?, header.last_offset());
        self.open.remove(&first_offset);
        self.ending.insert(first_offset, last_offset);
        (!marker.committed).then(|| AbortedTransaction {
            producer_id: header.producer_id,
            first_offset,
            last_offset,
            last_stable_offset: self.open.first().copied().unwrap_or(after),
        })
    }

    /// Where the first transaction begins that has no committed marker.
    pub fn first_unstable(&self) -> Option<Offset> {
        self.open.first().into_iter().chain(self.ending.keys().next()).min().copied()
    }

    pub fn note_committed(&mut self, high_watermark: Offset) {
        while let Some(oldest) = self.ending.first_entry().filter(|oldest| *oldest.get() < high_watermark) {
            oldest.remove();
        }
    }

    /// For when the records that follow are lost, and with them the markers that may have ended these.
    pub fn forget_transactions(&mut self) {
        self.known.values_mut().for_each(|producer| producer.open_transaction = None);
        self.open.clear();
        self.ending.clear();
    }
}
