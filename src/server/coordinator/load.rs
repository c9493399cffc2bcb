//! Replaying a partition into a new machine.
//!
//! The replay goes to the end of the log, and waits for that to be committed: a tail that an earlier leader left
//! is part of the history from now on. Offsets may have gaps, also at the end (KAFKA-9065), and a cleaner may
//! replace a segment between two reads or during one.

use std::sync::Arc;

use bytes::Bytes;
use klamm_hooks::probe;
use klamm_log::Bound;
use klamm_protocol::batch::{self, BatchError};
use klamm_protocol::codec::DecodeError;
use klamm_protocol::{ErrorCode, Offset, TopicPartition};
use klamm_replication::Wanted;
use klamm_runtime::sync::Notify;
use klamm_runtime::task::Pool;

use super::Machine;
use super::shard::Seat;
use crate::broker::OffsetQuery;

/// A read that fails is planned anew, so many times in a row, before the whole load is given up.
const MAX_READ_FAILURES: u32 = 3;

#[derive(Debug, thiserror::Error)]
pub(crate) enum LoadError {
    #[error("the partition answers {0}")]
    Partition(ErrorCode),
    #[error(transparent)]
    Log(#[from] klamm_log::Error),
    #[error(transparent)]
    Batch(#[from] BatchError),
    #[error(transparent)]
    Record(#[from] DecodeError),
    #[error("a record has no key")]
    Keyless,
    #[error("a transaction has the unknown state {0}")]
    TransactionState(i8),
    #[error("no whole batch is there")]
    Stuck,
    #[error("at offset {0}: {1}")]
    At(Offset, Box<LoadError>),
}

impl LoadError {
    /// What the operator can do about it, as the end of a message.
    pub(super) fn remedy(&self, partition: &TopicPartition) -> String {
        let (Self::At(..) | Self::Partition(ErrorCode::CORRUPT_MESSAGE)) = self else { return String::new() };
        format!(
            ". Stop this node. If another replica is in sync, move the folder {partition} away, and it is copied \
             again. If not, `klamm storage repair -c FILE {partition}` gives up the damaged batches and keeps \
             the rest. Moving the folder away also works then, but its groups lose all their offsets, or its \
             transactions their outcomes"
        )
    }
}

pub(super) async fn load<M: Machine>(
    mut machine: M,
    seat: &Seat,
    buffer_bytes: usize,
    pool: &Pool,
) -> Result<M, LoadError> {
    let _tombstones = seat.partition.hold_tombstones().await;
    let mut next = find(seat, OffsetQuery::Earliest).await?;
    let end = find(seat, OffsetQuery::Latest).await?;
    let (news, mut failures) = (Arc::new(Notify::new()), 0);
    while next < end {
        let wanted = Wanted {
            offset: next,
            max_bytes: buffer_bytes,
            current_leader_epoch: Some(seat.epoch),
            last_fetched_epoch: None,
            log_start: None,
        };
        let read = seat.partition.read(wanted, true, Some(&news)).await.map_err(LoadError::Partition)?;
        match read.range {
            Some(range) => {
                if klamm_hooks::buggify!("coordinator.load_is_slow") {
                    klamm_runtime::time::sleep(std::time::Duration::from_millis(40)).await;
                }
                let bytes = match range.read().await {
                    Ok(bytes) => bytes,
                    Err(error) if failures == MAX_READ_FAILURES => return Err(error.into()),
                    Err(_) => {
                        probe!("coordinator.load_read_retried");
                        failures += 1;
                        continue;
                    }
                };
                failures = 0;
                (machine, next) = pool.run(move || replay(machine, bytes, next)).await?;
            }
            None if read.high_watermark >= end => break,
            None => {
                probe!("coordinator.load_waits_for_commit");
                news.notified().await;
            }
        }
    }
    Ok(machine)
}

async fn find(seat: &Seat, query: OffsetQuery) -> Result<Offset, LoadError> {
    let found = seat.partition.find_offset(query, Bound::LogEnd, Some(seat.epoch)).await;
    Ok(found.map_err(LoadError::Partition)?.expect("a log has a start and an end").offset)
}

/// Replays the records at `from` and after, and gives the offset to go on from.
fn replay<M: Machine>(mut machine: M, bytes: Bytes, from: Offset) -> Result<(M, Offset), LoadError> {
    let mut next = from;
    let replay_all = || {
        for batch in batch::batches(bytes) {
            let batch = batch?;
            batch.verify_crc()?;
            for record in batch.records() {
                let record = record?;
                if record.offset >= next {
                    next = record.offset;
                    machine.replay(batch.header(), record)?;
                }
            }
            next = next.max(batch.header().next_offset());
        }
        if next > from { Ok(()) } else { Err(LoadError::Stuck) }
    };
    match replay_all() {
        Ok(()) => Ok((machine, next)),
        Err(error) => Err(LoadError::At(next, Box::new(error))),
    }
}
