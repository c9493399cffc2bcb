//! Finding a record by its timestamp (KIP-79, KIP-734).

use klamm_protocol::batch::RecordBatch;
use klamm_protocol::{LeaderEpoch, Offset};
use klamm_runtime::fs::Disk;

use super::Log;
use crate::Result;
use crate::segment::cursor::LOOKUP_BYTES;
use crate::segment::{HEADER_SCAN_BYTES, NO_TIMESTAMP, Outline, Segment, Walk};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimestampOffset {
    pub timestamp: i64,
    pub offset: Offset,
    pub leader_epoch: LeaderEpoch,
}

/// The slow half of a search, which may read much of a segment and inflate a batch. It needs no lock.
#[must_use]
pub struct TimeSearch {
    disk: Disk,
    walks: Vec<Walk>,
    /// Where else to look. A batch that a cleaner has emptied keeps its timestamp, so an index can promise too much.
    further: Vec<Outline>,
    /// Whether the next largest timestamp will do.
    wants_latest: bool,
    timestamp: i64,
    from: Offset,
}

impl Log {
    /// Seeks the first record whose timestamp is `timestamp` or later.
    pub async fn search_timestamp(&self, timestamp: i64) -> Result<TimeSearch> {
        let visible = self.segments.range(self.segment_of(self.start)..);
        // In the first, the matching records may all lie before the log start.
        let mut candidates = visible.filter(|segment| segment.max_timestamp() >= timestamp);
        let search = self.search(candidates.by_ref().take(2).collect(), timestamp, self.start).await?;
        Ok(TimeSearch { further: self.outlines_if_cleaned(candidates), ..search })
    }

    /// Seeks the first record that has the largest timestamp. As in Kafka, a record counts until its
    /// segment is deleted, even if it lies before the log start.
    pub async fn search_max_timestamp(&self) -> Result<TimeSearch> {
        let timestamp = self.segments.iter().map(Segment::max_timestamp).max().unwrap_or(NO_TIMESTAMP);
        let holder = self.segments.iter().find(|segment| segment.max_timestamp() == timestamp);
        let candidates = holder.filter(|_| timestamp > NO_TIMESTAMP).into_iter().collect();
        let search = self.search(candidates, timestamp, Offset(0)).await?;
        let further = self.outlines_if_cleaned(self.segments.iter());
        Ok(TimeSearch { further, wants_latest: true, ..search })
    }

    fn outlines_if_cleaned<'a>(&self, segments: impl Iterator<Item = &'a Segment>) -> Vec<Outline> {
        let may_be_cleaned = self.config.compaction.is_some() || self.home.marks.may_have_gaps();
        if may_be_cleaned { segments.map(Segment::outline).collect() } else { Vec::new() }
    }

    async fn search(&self, candidates: Vec<&Segment>, timestamp: i64, from: Offset) -> Result<TimeSearch> {
        self.check_readable()?;
        let mut walks = Vec::new();
        for segment in candidates {
            let offset = segment.offset_before(timestamp).await.max(from);
            walks.push(segment.walk(offset, LOOKUP_BYTES).await?);
        }
        let disk = self.home.folder.disk().clone();
        Ok(TimeSearch { disk, walks, further: Vec::new(), wants_latest: false, timestamp, from })
    }
}

impl TimeSearch {
    /// The record that was sought. It may lie above the high watermark.
    pub async fn run(self) -> Result<Option<TimestampOffset>> {
        if self.walks.is_empty() {
            return Ok(None);
        }
        self.disk.clone().drive(self.scan()).await
    }

    async fn scan(mut self) -> Result<Option<TimestampOffset>> {
        for walk in std::mem::take(&mut self.walks) {
            if let Some(found) = self.scan_segment(walk).await? {
                return Ok(Some(found));
            }
        }
        if self.wants_latest {
            let Some(latest) = self.latest_timestamp().await? else { return Ok(None) };
            self.timestamp = latest;
        }
        for segment in &self.further {
            if let Some(found) = self.scan_segment(segment.walk(HEADER_SCAN_BYTES).await?).await? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// The largest that a record still has.
    async fn latest_timestamp(&self) -> Result<Option<i64>> {
        let mut latest = None;
        for segment in &self.further {
            let mut walk = segment.walk(HEADER_SCAN_BYTES).await?;
            while let Some((_, header)) = walk.next().await? {
                latest = latest.max((header.record_count > 0).then_some(header.max_timestamp));
            }
        }
        Ok(latest.filter(|&latest| latest > NO_TIMESTAMP))
    }

    async fn scan_segment(&self, mut walk: Walk) -> Result<Option<TimestampOffset>> {
        while let Some((position, header)) = walk.next().await? {
            if header.max_timestamp < self.timestamp || header.last_offset() < self.from {
                continue;
            }
            let bytes = walk.range.open().await?.read_exact_at(position.into(), header.size()).await?;
            let found = RecordBatch::parse(bytes)
                .and_then(|batch| {
                    batch.verify_crc().and_then(|()| batch.find_timestamp(self.timestamp, self.from))
                })
                .map_err(|_| {
                    walk.range.damaged(position, header.base_offset, "the batch cannot be decoded")
                })?;
            if let Some((offset, timestamp)) = found {
                return Ok(Some(TimestampOffset { timestamp, offset, leader_epoch: header.leader_epoch }));
            }
        }
        Ok(None)
    }
}
