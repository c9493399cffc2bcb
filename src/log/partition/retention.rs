//! Moving the log start, by retention or by DeleteRecords (KIP-107).
//!
//! Nothing at or above the high watermark is ever deleted (KAFKA-5634). Expired segments leave the
//! log at once, and leave the disk with the next flush.

use klamm_clock::Now;
use klamm_hooks::probe;
use klamm_protocol::{ErrorCode, Offset};
use tracing::info;

use super::Log;
use crate::segment::Segment;
use crate::{Error, Result};

/// An idle partition may keep this many index entries in memory, rather than make files for them.
const IDLE_INDEX_ENTRIES: u32 = 16;

/// What a retention policy outside this crate may go by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SegmentFacts {
    pub base: Offset,
    pub end: Offset,
    pub size: u64,
    /// -1 if no batch has one.
    pub max_timestamp: i64,
}

impl Log {
    /// Oldest first. The last is the active one.
    pub fn segments(&self) -> impl Iterator<Item = SegmentFacts> {
        self.segments.iter().map(|segment| SegmentFacts {
            base: segment.base,
            end: segment.end,
            size: segment.size.into(),
            max_timestamp: segment.max_timestamp(),
        })
    }

    /// Moves the log start towards the leader's as far as records are committed, whatever the cleanup
    /// policy. The segments below it go with the next [`Self::apply_retention`].
    pub fn follow_start(&mut self, leader_start: Offset) {
        self.advance_start(leader_start.min(self.high_watermark));
    }

    /// Hides the records before `before`, where -1 means the high watermark. Returns the log start.
    /// It is durable after the next [`Storage::checkpoint`](crate::Storage::checkpoint).
    pub fn delete_records(&mut self, before: Offset) -> Result<Offset> {
        self.check_writable()?;
        if !self.config.delete {
            let message = "Records can be deleted only from a topic whose cleanup.policy includes delete.";
            return Err(Error::refused(ErrorCode::POLICY_VIOLATION, message));
        }
        let high_watermark = self.high_watermark;
        let before = if before == Offset::NONE { high_watermark } else { before };
        if before < Offset(0) || before > high_watermark {
            let message =
                format!("Offset {before} is not between 0 and the high watermark, {high_watermark}.");
            return Err(Error::refused(ErrorCode::OFFSET_OUT_OF_RANGE, message));
        }
        self.advance_start(before);
        Ok(self.start)
    }

    /// Drops the segments that lie before the log start, or that `retention.bytes` or `retention.ms` give up.
    pub async fn apply_retention(&mut self, now: Now) -> Result<()> {
        // A pass over all logs can come to one whose topic was deleted since it began.
        if self.is_deleted() {
            return Ok(());
        }
        self.begin_writing()?;
        let outcome = self.retain(now).await;
        self.end_writing();
        outcome
    }

    async fn retain(&mut self, now: Now) -> Result<()> {
        self.expire(self.segment_of(self.start), "they lie before the log start", now).await?;
        if self.config.delete {
            self.expire(self.count_over_size(), "the log is larger than retention.bytes", now).await?;
            self.expire(self.count_over_age(now).await?, "they are older than retention.ms", now).await?;
        }
        let end = self.end_offset();
        let is_idle = std::mem::replace(&mut self.tenure.last_checked_end, end) == end;
        let offsets = &self.active().offsets;
        if is_idle && offsets.len() > IDLE_INDEX_ENTRIES {
            self.active_mut().rest().await?;
        }
        Ok(())
    }

    /// How many of the oldest segments hold only committed records. An empty active one stays.
    fn count_committed(&self) -> usize {
        if self.high_watermark == self.end_offset() && self.active().size > 0 {
            return self.segments.len();
        }
        self.segment_of(self.high_watermark)
    }

    fn count_over_size(&self) -> usize {
        let Some(limit) = self.config.retention_bytes else { return 0 };
        let mut size = self.size();
        let leaves_enough = |segment: &&Segment| {
            size -= u64::from(segment.size);
            size >= limit
        };
        self.segments.range(..self.count_committed()).take_while(leaves_enough).count()
    }

    async fn count_over_age(&self, now: Now) -> Result<usize> {
        let Some(limit_ms) = self.config.retention_ms else { return Ok(0) };
        let mut count = 0;
        for segment in self.segments.range(..self.count_committed()) {
            let newest_ms = match segment.max_timestamp() {
                timestamp @ 0.. => timestamp,
                _ => self.home.folder.disk().metadata(&segment.log.path()).await?.modified_ms,
            };
            if now.wall_ms.saturating_sub(newest_ms) <= limit_ms {
                break;
            }
            count += 1;
        }
        Ok(count)
    }

    async fn expire(&mut self, count: usize, reason: &str, now: Now) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        if count == self.segments.len() {
            probe!("log.everything_expired");
            self.roll_at(self.end_offset(), now).await?;
        }
        self.expired.extend(self.segments.drain(..count));
        let first_kept = self.segments[0].base;
        self.advance_start(first_kept);
        info!(
            "{}: deleting {count} segments before offset {first_kept}, because {reason}",
            self.home.partition
        );
        Ok(())
    }

    fn advance_start(&mut self, to: Offset) {
        assert!(to <= self.high_watermark, "only committed records are deleted");
        if to > self.start {
            self.start = to;
            self.epochs.start_at(to);
            self.home.marks.start.set(to);
        }
    }
}
