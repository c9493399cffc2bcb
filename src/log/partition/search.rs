//! Finding a record by its timestamp (KIP-79, KIP-734).

use klamm_protocol::batch::RecordBatch;
use klamm_protocol::{LeaderEpoch, Offset};
use klamm_runtime::fs::Disk;

use super::Log;
use crate::Result;
use crate::segment::cursor::LOOKUP_BYTES;
use crate::segment::{NO_TIMESTAMP, Segment, Walk};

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
    timestamp: i64,
    from: Offset,
}

impl Log {
    /// Seeks the first record whose timestamp is `timestamp` or later.
    pub async fn search_timestamp(&self, timestamp: i64) -> Result<TimeSearch> {
        let visible = self.segments.range(self.segment_of(self.start)..);
        // In the first, the matching records may all lie before the log start. The second has one for sure.
        let candidates = visible.filter(|segment| segment.max_timestamp() >= timestamp).take(2).collect();
        self.search(candidates, timestamp, self.start).await
    }

    /// Seeks the first record that has the largest timestamp. As in Kafka, a record counts until its
    /// segment is deleted, even if it lies before the log start.
    pub async fn search_max_timestamp(&self) -> Result<TimeSearch> {
        let timestamp = self.segments.iter().map(Segment::max_timestamp).max().unwrap_or(NO_TIMESTAMP);
        let holder = self.segments.iter().find(|segment| segment.max_timestamp() == timestamp);
        self.search(holder.filter(|_| timestamp > NO_TIMESTAMP).into_iter().collect(), timestamp, Offset(0))
            .await
    }

    async fn search(&self, candidates: Vec<&Segment>, timestamp: i64, from: Offset) -> Result<TimeSearch> {
        self.check_readable()?;
        let mut walks = Vec::new();
        for segment in candidates {
            let offset = segment.offset_before(timestamp).await.max(from);
            walks.push(segment.walk(offset, LOOKUP_BYTES).await?);
        }
        Ok(TimeSearch { disk: self.home.folder.disk().clone(), walks, timestamp, from })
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

    async fn scan(self) -> Result<Option<TimestampOffset>> {
        for mut walk in self.walks {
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
                    return Ok(Some(TimestampOffset {
                        timestamp,
                        offset,
                        leader_epoch: header.leader_epoch,
                    }));
                }
            }
        }
        Ok(None)
    }
}
