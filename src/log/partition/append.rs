//! Appending as the leader, and rolling to a new segment.
//!
//! The usual append is one vectored write. Everything that can fail comes before that write, and
//! everything that changes what the log knows comes after it.

use klamm_clock::Now;
use klamm_hooks::probe;
use klamm_protocol::batch::{BatchHeader, EndMarker, ValidBatch};
use klamm_protocol::{ErrorCode, LeaderEpoch, Offset};
use klamm_runtime::random;
use tracing::{debug, error, warn};

use super::{Health, Log, Tail};
use crate::formats::names::Kind;
use crate::producers::{REMEMBERED_BATCHES, Verdict};
use crate::segment::{MAX_SPAN, Segment, visit_headers};
use crate::{Error, Result};

/// How far back, in offsets, a producer's earlier batches are sought: first near, then ever further.
const RECALL_DISTANCES: [i64; 4] = [1 << 8, 1 << 12, 1 << 16, 1 << 20];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Appended {
    pub base_offset: Offset,
    pub last_offset: Offset,
    pub max_timestamp: i64,
    /// The batch was a retry. Nothing was written, and the other fields describe the original.
    pub duplicate: bool,
}

/// Who made a batch, which decides what is checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// Its sequence is checked, if it has a producer id.
    Client,
    /// A client's batch that may have overtaken the one before it, so an unknown producer cannot begin with it.
    ClientOutOfTurn,
    /// Its batches have no sequence of their own, even those that it writes in a producer's transaction.
    Coordinator,
    /// The batch is a marker. From `transaction.version` 2 on, it carries the epoch after its transaction's (KIP-1228).
    Marker { bumps_epoch: bool },
}

/// The active segment's time in office.
pub(super) struct Tenure {
    began_ms: i64,
    /// Drawn once. Taken modulo the current `segment.jitter.ms`, so that a change applies at once.
    jitter_seed: u64,
    /// The log end at the last retention check, which tells an idle partition from a busy one.
    pub last_checked_end: Offset,
}

impl Tenure {
    pub fn begin(now: Now) -> Self {
        Self { began_ms: now.wall_ms, jitter_seed: random::u64(), last_checked_end: Offset::NONE }
    }
}

impl Log {
    /// Gives the batch its offsets and `epoch`, and hands it to the kernel.
    pub async fn append(&mut self, batch: ValidBatch, epoch: LeaderEpoch, now: Now) -> Result<Appended> {
        self.append_from(Origin::Client, batch, epoch, now).await
    }

    pub async fn append_from(
        &mut self,
        origin: Origin,
        batch: ValidBatch,
        epoch: LeaderEpoch,
        now: Now,
    ) -> Result<Appended> {
        self.begin_writing()?;
        let outcome = self.write(origin, batch, epoch, now).await;
        self.end_writing();
        outcome
    }

    async fn write(
        &mut self,
        origin: Origin,
        mut batch: ValidBatch,
        epoch: LeaderEpoch,
        now: Now,
    ) -> Result<Appended> {
        batch.assign(self.end_offset(), epoch);
        let header = *batch.header();
        self.check_acceptable(&header)?;
        let marker = EndMarker::in_batch(&header, batch.slices()[1]);
        match origin {
            Origin::Client | Origin::ClientOutOfTurn => loop {
                match self.producers.judge(&header, origin == Origin::ClientOutOfTurn)? {
                    Verdict::New => break self.producers.check_room(&header, self.config.max_producers)?,
                    Verdict::Retry(original) => {
                        probe!("log.retry_recognised");
                        return Ok(original);
                    }
                    Verdict::Unsure(before) => Box::pin(self.recall(&header, before)).await?,
                }
            },
            Origin::Coordinator => {}
            Origin::Marker { bumps_epoch } => {
                self.producers.judge_marker(&header, marker.expect("the batch is a marker"), bumps_epoch)?;
            }
        }
        self.check_room(marker.is_some())?;
        self.make_room(&header, now).await?;
        self.write_batches(&batch.slices()).await?;
        self.note_batch(&header, marker);
        Ok(Appended {
            base_offset: header.base_offset,
            last_offset: header.last_offset(),
            max_timestamp: header.max_timestamp,
            duplicate: false,
        })
    }

    pub(super) async fn make_room(&mut self, next: &BatchHeader, now: Now) -> Result<()> {
        if self.must_roll(next, now) {
            Box::pin(self.roll_at(self.end_offset(), now)).await?;
        } else if self.active().offsets.wants_writing() {
            Box::pin(self.active_mut().write_indexes()).await?;
        }
        Ok(())
    }

    /// Puts whole batches at the end of the active segment's file, or else nothing.
    pub(super) async fn write_batches(&mut self, slices: &[&[u8]]) -> Result<()> {
        let active = self.active_mut();
        let (file, position) = (active.log.open().await?, active.size.into());
        active.sealed = false;
        if let Err(failure) = file.write_at(position, slices).await {
            probe!("log.write_failed");
            if let Err(error) = Box::pin(file.truncate(position)).await {
                error!("{} takes no more writes: {error}", self.home.partition);
                self.health = Health::Tainted;
            }
            return Err(failure.into());
        }
        Ok(())
    }

    /// Takes note of the next batch that has been written.
    pub(super) fn note_batch(&mut self, header: &BatchHeader, marker: Option<EndMarker>) {
        let (index_interval, end_before) = (self.config.index_interval_bytes, self.end_offset());
        self.tail.push(header.base_offset, self.active().size);
        self.active_mut().extend(header, index_interval);
        self.epochs.assign(header.leader_epoch, header.base_offset);
        if let Some(aborted) = self.producers.apply(header, marker) {
            self.active_mut().aborted.push(aborted);
        }
        self.durability.count(end_before..header.next_offset(), self.config.flush_messages);
    }

    fn check_acceptable(&self, header: &BatchHeader) -> Result<()> {
        let (size, limit) = (header.size(), self.segment_bytes());
        if size as u64 > limit {
            let message =
                format!("A batch of {size} bytes does not fit the topic's segment.bytes of {limit}.");
            return Err(Error::refused(ErrorCode::RECORD_LIST_TOO_LARGE, message));
        }
        if header.is_transactional() && !header.has_producer_id() {
            return Err(Error::refused(
                ErrorCode::INVALID_RECORD,
                "A transactional batch needs a producer id.",
            ));
        }
        if header.last_offset_delta < 0 || header.next_offset() == Offset(i64::MAX) {
            return Err(Error::refused(ErrorCode::INVALID_RECORD, "The batch's offsets are out of range."));
        }
        Ok(())
    }

    pub(super) fn segment_bytes(&self) -> u64 {
        self.config.segment_bytes.min(MAX_SPAN.into())
    }

    /// Finds the batches that a snapshot left out, so that a restart does not turn a retry into an
    /// error. It happens at most once for a producer, and only when one of its batches is out of turn.
    async fn recall(&mut self, retry: &BatchHeader, before: Offset) -> Result<()> {
        probe!("log.producer_recalled");
        let producer = (retry.producer_id, retry.producer_epoch);
        let (mut found, mut until) = (Vec::new(), before);
        for distance in RECALL_DISTANCES {
            let (from, mut earlier) = (before - distance, Vec::new());
            for segment in self.segments.range(self.segment_of(from)..=self.segment_of(until)) {
                let keep = |header: &BatchHeader| {
                    if (header.producer_id, header.producer_epoch) == producer && !header.is_control() {
                        earlier.drain(..earlier.len().saturating_sub(REMEMBERED_BATCHES));
                        earlier.push(*header);
                    }
                };
                match visit_headers(segment, from, until, keep).await {
                    // Damage stays, whereas a read that has failed may work for the client's next attempt.
                    Err(error @ Error::Damaged { .. }) => {
                        warn!("cannot look up the last batches of producer {}: {error}", retry.producer_id);
                    }
                    outcome => outcome?,
                }
            }
            found.splice(..0, earlier);
            until = from;
            if found.len() + 1 >= REMEMBERED_BATCHES {
                break;
            }
        }
        self.producers.recall(retry.producer_id, &found);
        Ok(())
    }

    fn must_roll(&self, header: &BatchHeader, now: Now) -> bool {
        let (active, config) = (self.active(), &self.config);
        if active.size == 0 {
            return false;
        }
        // Age goes by the records' own timestamps where they have any, as retention does.
        let age_ms = match active.first_timestamp {
            first @ 0.. => header.max_timestamp.saturating_sub(first),
            _ => now.wall_ms.saturating_sub(self.tenure.began_ms),
        };
        let jitter_bound = config.segment_jitter_ms.min(config.segment_ms).max(0).unsigned_abs();
        let jitter_ms = self.tenure.jitter_seed.checked_rem(jitter_bound).unwrap_or(0).cast_signed();
        u64::from(active.size) + header.size() as u64 > self.segment_bytes()
            || age_ms > config.segment_ms - jitter_ms
            || active.has_full_index(config.segment_index_bytes)
            || active.relative(header.last_offset()).is_none()
    }

    /// Starts a new segment. The old one is sealed by the next flush, outside the lock.
    pub(super) async fn roll_at(&mut self, base: Offset, now: Now) -> Result<()> {
        let folder = &self.home.folder;
        self.durability.names_changed();
        let segment = match Segment::create(folder, base).await {
            Ok(segment) => segment,
            Err(failure) => {
                // If the file exists after all, its name must not come to lie inside the old segment.
                let (folder, name) = (folder.clone(), Kind::Log.file_name(base));
                if self.home.folder.disk().drive(async move { folder.remove(&name).await }).await.is_err() {
                    self.health = Health::Tainted;
                }
                return Err(failure.into());
            }
        };
        probe!("log.rolled");
        debug!("{} has a new segment at offset {base}", self.home.partition);
        self.segments.push_back(segment);
        self.saved.unwritten_snapshot = Some((base, self.producers.to_snapshot().into()));
        self.tenure = Tenure::begin(now);
        self.tail = Tail::default();
        Ok(())
    }
}
