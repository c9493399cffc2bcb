//! What a log knows of transactions (KIP-98): how far they are decided, which were aborted, and who may write.

use klamm_protocol::messages::ProducerState;
use klamm_protocol::{Offset, ProducerEpoch, ProducerId};

use super::Log;
use crate::Result;
use crate::segment::{AbortedTransaction, Segment};

/// A fetch may be told of this many aborted transactions that lie beyond its records. Past that, a lookup is cheaper.
const SURPLUS_ABORTED: usize = 32;

/// A producer's transaction, as one partition sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionState {
    Open,
    /// None is open at the producer's epoch, and it has no marker at this offset or later.
    ClosedSince(Offset),
}

impl Log {
    /// Every transaction with a record before this offset has a committed marker. It is at most the high watermark.
    pub fn last_stable_offset(&self) -> Offset {
        let unstable = self.producers.first_unstable();
        unstable.map_or(self.high_watermark, |first| first.clamp(self.start, self.high_watermark))
    }

    /// The aborted transactions that have a record or their marker in `from..until`, in the order of their markers.
    pub fn aborted_between(&self, from: Offset, until: Offset) -> Vec<AbortedTransaction> {
        let later = self.segments.range(self.segment_of(from)..);
        let mut found = Vec::new();
        for entry in later.flat_map(|segment| segment.aborted.since(from)) {
            if entry.first_offset < until {
                found.push(*entry);
            }
            if entry.last_stable_offset >= until {
                break;
            }
        }
        found
    }

    /// Those that a reader needs for the bytes of `segment` from the offset `from` up to the position `end`, which
    /// lie below `bound`. They are in the order in which they began, as clients expect.
    pub(super) async fn aborted_in_range(
        &self,
        segment: &Segment,
        from: Offset,
        end: u32,
        bound: Offset,
    ) -> Vec<AbortedTransaction> {
        let (entries, mut until) = (segment.aborted.since(from), bound.min(segment.end));
        let mut nth = SURPLUS_ABORTED;
        while let Some(entry) = entries.get(nth).filter(|entry| entry.last_offset < until) {
            // Damage there is no concern of this read.
            if let Ok(Some(marker)) = Box::pin(segment.find(entry.last_offset)).await
                && marker.position >= end
            {
                until = entry.last_offset;
            }
            nth *= 2;
        }
        let mut found = self.aborted_between(from, until);
        found.sort_by_key(|entry| entry.first_offset);
        found
    }

    /// It is refused if the log has seen a later epoch of the producer.
    pub fn transaction_state(&self, id: ProducerId, epoch: ProducerEpoch) -> Result<TransactionState> {
        self.producers.transaction_state(id, epoch)
    }

    /// Of the producer's last marker, or -1.
    pub fn coordinator_epoch(&self, id: ProducerId) -> i32 {
        self.producers.coordinator_epoch(id).unwrap_or(-1)
    }

    /// Notes that a producer of which the log may know nothing is expected to begin at `sequence`, or before it.
    /// Otherwise a later batch could overtake one whose verification failed, and be taken for the first.
    pub fn expect_sequence(&mut self, id: ProducerId, epoch: ProducerEpoch, sequence: i32, now_ms: i64) {
        self.producers.expect_sequence(id, epoch, sequence, now_ms);
    }

    /// Every producer that has not expired (KIP-664).
    pub fn describe_producers(&self) -> Vec<ProducerState> {
        self.producers.describe()
    }
}
