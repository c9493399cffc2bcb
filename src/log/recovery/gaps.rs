//! Whether offsets that are missing between two unsynced segments are a cleaner's work, or lost writes.
//!
//! A power loss can end a segment exactly between two batches and spare the next one. Klamm leaves no such gap of
//! its own: its cleaner keeps the end of each segment, and a follower rolls where its log ends. So above the
//! recovery point a gap is a lost write, unless something that is durable explains it:
//!
//! - It lies below the log's entry in `cleaner-offset-checkpoint`. Both brokers sync what they clean.
//! - It is wider than a segment can span, and a follower synced the segment before it leapt.
//! - Kafka wrote last, and does leave such gaps. It preallocates the active segment's index, as Klamm never does.
//! - The recovery points are lost, so that nothing is known to be unsynced.

use std::collections::VecDeque;

use klamm_protocol::Offset;

use super::Recovery;
use crate::Result;
use crate::error::if_present;
use crate::formats::names::Kind;
use crate::segment::{MAX_SPAN, Segment};

const INDEX_ENTRY_BYTES: u64 = 8;
/// What Kafka has preallocated if `segment.index.bytes` was changed afterwards.
const DEFAULT_INDEX_BYTES: u64 = 10 << 20;

impl Recovery {
    /// Whether `segment` may end before the one at `next` begins, for a reason that will last.
    pub(super) fn explains_gap(&self, segment: &Segment, next: Offset) -> bool {
        self.home.marks.cleaned_until().is_some_and(|cleaned| next <= cleaned)
            || next - segment.base > i64::from(MAX_SPAN) + 1
    }

    /// Whether the index of the last segment, at `base`, is as Kafka leaves it when it is killed.
    pub(super) async fn was_left_by_kafka(&self, base: Offset) -> Result<bool> {
        let folder = &self.home.folder;
        let path = folder.path_of(&Kind::OffsetIndex.file_name(base));
        let Some(index) = if_present(folder.disk().open_read(&path).await)? else { return Ok(false) };
        let len = index.len().await?;
        let full = self.config.segment_index_bytes / INDEX_ENTRY_BYTES * INDEX_ENTRY_BYTES;
        if len == 0 || ![full, DEFAULT_INDEX_BYTES].contains(&len) {
            return Ok(false);
        }
        let last = index.read_exact_at(len - INDEX_ENTRY_BYTES, INDEX_ENTRY_BYTES as usize).await?;
        Ok(last.iter().all(|&byte| byte == 0))
    }

    /// Brings `segments`, which end before `base`, below the checkpointed recovery point. That then explains their
    /// gaps, when this recovery has removed the sign that it went by.
    pub(super) async fn vouch_for(&self, segments: &mut VecDeque<Segment>, base: Offset) -> Result<()> {
        for segment in segments.iter_mut().filter(|segment| !segment.sealed) {
            segment.seal().run().await?;
            segment.mark_sealed();
            segment.release_descriptors();
        }
        self.home.folder.sync().await?;
        self.home.marks.recovery_point.set(base);
        self.home.checkpoint.save().await
    }
}
