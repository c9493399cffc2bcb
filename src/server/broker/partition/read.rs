//! Reading. A read takes its records and its bounds from one moment (KAFKA-9807).

use std::sync::Arc;
use std::time::Duration;

use klamm_hooks::{mutant, observe, probe};
use klamm_log::{AbortedTransaction, Bound, Fetched, FileRange, TimestampOffset};
use klamm_protocol::{ErrorCode, LeaderEpoch, NodeId, Offset};
use klamm_replication::{Fact, FollowerFetch, Wanted};
use klamm_runtime::sync::Notify;
use klamm_runtime::time;

use super::{Interest, Partition, Role, State, unbroken};
use crate::monitoring::Traffic;

const NO_TIMESTAMP: i64 = -1;

/// Who reads, which decides what may be seen and where.
#[derive(Clone)]
pub(crate) enum Reader {
    /// Sees up to the high watermark or the last stable offset, on the leader.
    OfLeader { bound: Bound },
    /// Sees the same on any replica. The leader sends it to one of `near` if it can (KIP-392).
    OfAnyReplica { bound: Bound, near: Option<Arc<[NodeId]>> },
    /// Sees the whole of the leader's log.
    Follower {
        fetch: FollowerFetch,
        /// A fetch reports progress when it arrives, and not again while it waits.
        has_just_arrived: bool,
        /// Whether a new high watermark is worth a reply of its own, as it is when followers serve consumers.
        needs_high_watermark: bool,
        /// The most that it gets while it is catching up, if a throttle applies to the partition.
        ration: Option<usize>,
    },
}

pub(crate) struct Read {
    /// `None` if there is nothing to send.
    pub range: Option<FileRange>,
    /// The bytes that the reader may see from its offset on, whatever the size limit.
    pub available: u64,
    pub log_start: Offset,
    pub high_watermark: Offset,
    pub last_stable: Offset,
    /// Those that reach into `range`, for a reader whose bound is the last stable offset.
    pub aborted: Vec<AbortedTransaction>,
    /// Where the fetcher's log and ours part, if they do (KIP-595).
    pub diverging: Option<(LeaderEpoch, Offset)>,
    pub read_replica: Option<NodeId>,
    /// Whether the reader should hear this at once, however few bytes there are.
    pub is_urgent: bool,
    /// Whether the reader's ration has been applied.
    pub is_rationed: bool,
    /// Where to count `range`, if it is sent.
    pub traffic: Arc<Traffic>,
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
    /// Reads committed records as the leader.
    pub async fn read(
        self: &Arc<Self>,
        wanted: Wanted,
        at_least_one: bool,
        signal: Option<&Arc<Notify>>,
    ) -> Result<Read, ErrorCode> {
        self.read_as(Reader::OfLeader { bound: Bound::HighWatermark }, wanted, at_least_one, signal).await
    }

    /// `signal` is notified when reading again would give another answer.
    pub async fn read_as(
        self: &Arc<Self>,
        reader: Reader,
        wanted: Wanted,
        at_least_one: bool,
        signal: Option<&Arc<Notify>>,
    ) -> Result<Read, ErrorCode> {
        let (partition, signal) = (Arc::clone(self), signal.cloned());
        unbroken(async move {
            let mut bound = reader.bound();
            let is_read_apart = mutant!("stable-offset-read-apart")
                && bound == Bound::LastStable
                && Box::pin(partition.was_all_stable()).await;
            if is_read_apart {
                bound = Bound::HighWatermark;
            }
            let state = &mut *partition.state.lock().await;
            let read_replica = state.admit_reader(&reader, wanted)?;
            let diverging = state.divergence(&reader, wanted)?;
            if let (Some((epoch, _)), Reader::Follower { .. }) = (diverging, &reader) {
                state.confirm_epoch(epoch).await.map_err(|refusal| refusal.code)?;
            }
            let mut is_urgent = diverging.is_some() || read_replica.is_some();
            let (mut range, mut available, mut aborted) = (None, 0, Vec::new());
            let ration = state.ration_of(&reader, wanted);
            if !is_urgent {
                let (max_bytes, is_held_back) =
                    (wanted.max_bytes.min(ration.unwrap_or(usize::MAX)), ration == Some(0));
                let fetched =
                    state.log.read(wanted.offset, bound, max_bytes, at_least_one && !is_held_back).await;
                Fetched { range, available, aborted } = fetched.map_err(|error| state.report(&error).code)?;
                if is_held_back {
                    probe!("replication.leader_throttled");
                    available = 0;
                }
                if is_read_apart {
                    aborted = state.log.aborted_between(wanted.offset, state.log.high_watermark());
                    aborted.sort_by_key(|entry| entry.first_offset);
                }
                // Only now is it known that the follower's log is a prefix of ours.
                if let Reader::Follower { fetch, has_just_arrived, needs_high_watermark, .. } = reader {
                    if has_just_arrived {
                        observe!(state.event(Fact::Fetched { claimed: wanted.current_leader_epoch, fetch }));
                        partition.note_fetch(state, fetch)?;
                        state.check_first_batch(fetch, range.as_ref()).await?;
                    }
                    is_urgent = needs_high_watermark && state.tell_high_watermark(fetch.id);
                }
            }
            if let Some(signal) = &signal {
                reader.interests().for_each(|interest| state.waiters.add_reader(interest, signal));
            }
            let (log_start, high_watermark) = (state.log.start_offset(), state.log.high_watermark());
            let last_stable = state.log.last_stable_offset();
            Ok(Read {
                range,
                available,
                log_start,
                high_watermark,
                last_stable,
                aborted,
                diverging,
                read_replica,
                is_urgent,
                is_rationed: ration.is_some(),
                traffic: Arc::clone(&partition.traffic),
            })
        })
        .await
    }

    /// Whether no transaction held readers back a moment ago.
    async fn was_all_stable(&self) -> bool {
        let state = self.state.lock().await;
        let is_stable = state.log.last_stable_offset() == state.log.high_watermark();
        drop(state);
        time::sleep(Duration::from_millis(5)).await;
        is_stable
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
                Bound::LastStable | Bound::HighWatermark => {
                    (log.offset_of(bound), leadership.may_show_end(log.high_watermark()))
                }
                Bound::LogEnd => (log.end_offset(), true),
            };
            let at_end =
                |answer| if end_is_shown { Ok(answer) } else { Err(ErrorCode::OFFSET_NOT_AVAILABLE) };
            let untimed = |offset, leader_epoch| {
                Some(TimestampOffset { timestamp: NO_TIMESTAMP, offset, leader_epoch })
            };
            let led_epoch = leadership.epoch();
            let search = match query {
                OffsetQuery::Latest => return at_end(untimed(end, led_epoch)),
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
            let (outcome, mut state) = (search.run().await, partition.state.lock().await);
            // A follower may have cut the log meanwhile, and what the search met is then no fault of the files.
            state.lead(Some(led_epoch)).map_err(|_| ErrorCode::NOT_LEADER_OR_FOLLOWER)?;
            match outcome {
                Ok(Some(found)) if found.offset < end => Ok(Some(found)),
                Ok(_) => at_end(None),
                Err(error) => Err(state.report(&error).code),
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
        Ok(state.end_of_epoch(epoch))
    }
}

impl Reader {
    fn bound(&self) -> Bound {
        match *self {
            Self::OfLeader { bound } | Self::OfAnyReplica { bound, .. } => bound,
            Self::Follower { .. } => Bound::LogEnd,
        }
    }

    fn interests(&self) -> impl Iterator<Item = Interest> {
        let (appends, commits) = match self {
            Self::Follower { needs_high_watermark, .. } => (true, *needs_high_watermark),
            Self::OfLeader { .. } | Self::OfAnyReplica { .. } => (false, true),
        };
        [appends.then_some(Interest::Appends), commits.then_some(Interest::Commits)].into_iter().flatten()
    }
}

impl State {
    /// Checks that this replica serves the reader, and names a better one for it if there is one.
    fn admit_reader(&self, reader: &Reader, wanted: Wanted) -> Result<Option<NodeId>, ErrorCode> {
        let epoch = wanted.current_leader_epoch;
        match (reader, &self.role) {
            (Reader::OfAnyReplica { .. }, Role::Follower(_)) => self.check_epoch(epoch).map(|()| None),
            (Reader::OfAnyReplica { near: Some(near), .. }, _) => {
                Ok(self.lead(epoch)?.read_replica(wanted.offset, |id| near.contains(&id)))
            }
            (Reader::Follower { fetch, .. }, _) => {
                self.lead(epoch)?.check_follower(fetch.id, epoch.is_some()).map(|()| None)
            }
            (Reader::OfLeader { .. } | Reader::OfAnyReplica { .. }, _) => self.lead(epoch).map(|_| None),
        }
    }

    fn ration_of(&self, reader: &Reader, wanted: Wanted) -> Option<usize> {
        let (Reader::Follower { fetch, ration, .. }, Role::Leader(leadership)) = (reader, &self.role) else {
            return None;
        };
        ration.filter(|_| {
            wanted.offset < self.log.high_watermark() && !leadership.depends_on(fetch.id, time::instant())
        })
    }

    /// A follower cannot check the offset and the epoch of a reply's first batch. One that asks for a batch again may
    /// have found it corrupt, and only we can say in which file.
    async fn check_first_batch(
        &mut self,
        fetch: FollowerFetch,
        range: Option<&FileRange>,
    ) -> Result<(), ErrorCode> {
        let (Role::Leader(leadership), Some(range)) = (&mut self.role, range) else { return Ok(()) };
        let is_repeated = leadership.give_records(fetch.id, fetch.log_end) && !mutant!("leader-never-looks");
        let checked = Box::pin(async {
            if is_repeated {
                range.verify_first(fetch.log_end).await?;
            }
            self.log.vouch_for(range, fetch.log_end, is_repeated).await
        });
        checked.await.map_err(|error| self.report(&error).code)
    }

    fn tell_high_watermark(&mut self, follower: NodeId) -> bool {
        let Role::Leader(leadership) = &mut self.role else { return false };
        leadership.tell_high_watermark(follower, self.log.high_watermark())
    }

    fn end_of_epoch(&self, asked: LeaderEpoch) -> Option<(LeaderEpoch, Offset)> {
        let answer = self.log.end_offset_for_epoch(asked);
        observe!(self.event(Fact::Located { asked, answer, log_end: self.log.end_offset() }));
        answer
    }

    fn divergence(
        &self,
        reader: &Reader,
        wanted: Wanted,
    ) -> Result<Option<(LeaderEpoch, Offset)>, ErrorCode> {
        let Some(last_fetched) = wanted.last_fetched_epoch else {
            let (Reader::Follower { fetch, .. }, Role::Leader(leadership)) = (reader, &self.role) else {
                return Ok(None);
            };
            let log_start = self.log.start_offset();
            let parting = if leadership.must_copy_anew(fetch, log_start, &self.elr) {
                probe!("replication.emptied_follower_sent_back");
                Some(log_start)
            } else {
                leadership.parting_of_emptied(fetch, self.log.high_watermark())
            };
            return Ok(parting.map(|offset| (leadership.epoch(), offset)));
        };
        let shared = self.end_of_epoch(last_fetched).filter(|_| wanted.offset >= self.log.start_offset());
        let (epoch, end) = shared.ok_or(ErrorCode::OFFSET_OUT_OF_RANGE)?;
        if epoch >= last_fetched && end >= wanted.offset {
            return Ok(None);
        }
        probe!("replication.fetcher_diverged");
        Ok(Some((epoch, end)))
    }
}
