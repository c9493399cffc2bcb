//! Reading as the leader. A read takes its records and its bounds from one moment (KAFKA-9807).

use std::sync::Arc;

use klamm_hooks::probe;
use klamm_log::{Bound, FileRange, Log, TimestampOffset};
use klamm_protocol::{ErrorCode, LeaderEpoch, Offset};
use klamm_replication::Wanted;
use klamm_runtime::sync::Notify;

use super::{Partition, unbroken};

const NO_TIMESTAMP: i64 = -1;

pub(crate) struct Read {
    /// Committed records, or `None` if there is nothing to send.
    pub range: Option<FileRange>,
    /// The committed bytes from the offset on, whatever the size limit.
    pub available: u64,
    pub log_start: Offset,
    pub high_watermark: Offset,
    /// Where the fetcher's log and ours part, if they do (KIP-595).
    pub diverging: Option<(LeaderEpoch, Offset)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OffsetQuery {
    Earliest,
    Latest,
    /// The first record with this timestamp or a later one.
    AtOrAfter(i64),
    MaxTimestamp,
    /// A bound of tiered storage, which no log here has.
    Tiered,
}

impl Partition {
    /// Reads committed records. `signal` is then notified when reading again would give another answer.
    pub async fn read(
        self: &Arc<Self>,
        wanted: Wanted,
        at_least_one: bool,
        signal: Option<&Arc<Notify>>,
    ) -> Result<Read, ErrorCode> {
        let (partition, signal) = (Arc::clone(self), signal.cloned());
        unbroken(async move {
            let state = &mut *partition.state.lock().await;
            state.lead(wanted.current_leader_epoch)?;
            let mut read = Read {
                range: None,
                available: 0,
                log_start: state.log.start_offset(),
                high_watermark: state.log.high_watermark(),
                diverging: divergence(&state.log, wanted)?,
            };
            if read.diverging.is_none() {
                let fetched =
                    state.log.read(wanted.offset, Bound::HighWatermark, wanted.max_bytes, at_least_one).await;
                let fetched = fetched.map_err(|error| state.report(&error).code)?;
                (read.range, read.available) = (fetched.range, fetched.available);
            }
            if let Some(signal) = &signal {
                state.waiters.add_reader(signal);
            }
            Ok(read)
        })
        .await
    }

    /// Finds an offset below `bound`. `None` if there is no such record.
    pub async fn find_offset(
        self: &Arc<Self>,
        query: OffsetQuery,
        bound: Bound,
        epoch: Option<LeaderEpoch>,
    ) -> Result<Option<TimestampOffset>, ErrorCode> {
        let partition = Arc::clone(self);
        unbroken(async move {
            let mut state = partition.state.lock().await;
            let (leadership, log) = (state.lead(epoch)?, &state.log);
            let (end, end_is_shown) = match bound {
                Bound::HighWatermark => (log.high_watermark(), leadership.may_show_end(log.high_watermark())),
                Bound::LogEnd => (log.end_offset(), true),
            };
            let at_end =
                |answer| if end_is_shown { Ok(answer) } else { Err(ErrorCode::OFFSET_NOT_AVAILABLE) };
            let untimed = |offset, leader_epoch| {
                Some(TimestampOffset { timestamp: NO_TIMESTAMP, offset, leader_epoch })
            };
            let search = match query {
                OffsetQuery::Latest => return at_end(untimed(end, leadership.epoch())),
                OffsetQuery::Earliest => {
                    let start = log.start_offset();
                    return Ok(untimed(start, log.epoch_at(start).unwrap_or(LeaderEpoch::NONE)));
                }
                OffsetQuery::Tiered => return Ok(None),
                OffsetQuery::AtOrAfter(timestamp) => state.log.search_timestamp(timestamp).await,
                OffsetQuery::MaxTimestamp => state.log.search_max_timestamp().await,
            };
            let search = search.map_err(|error| state.report(&error).code)?;
            drop(state);
            match search.run().await {
                Ok(Some(found)) if found.offset < end => Ok(Some(found)),
                Ok(_) => at_end(None),
                Err(error) => Err(partition.state.lock().await.report(&error).code),
            }
        })
        .await
    }

    pub async fn log_start(&self) -> Offset {
        self.state.lock().await.log.start_offset()
    }

    /// The largest epoch up to `epoch` and where it ends. `None` if the log knows nothing of that time.
    pub async fn end_of_epoch(
        &self,
        epoch: LeaderEpoch,
        current: Option<LeaderEpoch>,
    ) -> Result<Option<(LeaderEpoch, Offset)>, ErrorCode> {
        let state = self.state.lock().await;
        state.lead(current)?;
        Ok(state.log.end_offset_for_epoch(epoch))
    }
}

fn divergence(log: &Log, wanted: Wanted) -> Result<Option<(LeaderEpoch, Offset)>, ErrorCode> {
    let Some(last_fetched) = wanted.last_fetched_epoch else {
        return Ok(None);
    };
    let shared = log.end_offset_for_epoch(last_fetched).filter(|_| wanted.offset >= log.start_offset());
    let (epoch, end) = shared.ok_or(ErrorCode::OFFSET_OUT_OF_RANGE)?;
    if epoch >= last_fetched && end >= wanted.offset {
        return Ok(None);
    }
    probe!("a fetcher has diverged");
    Ok(Some((epoch, end)))
}
