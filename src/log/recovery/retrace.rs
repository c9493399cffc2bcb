//! Finds the aborted transactions of a sealed segment again, when its `.txnindex` is gone or unsound.
//!
//! A marker does not say where its transaction began, so the log is replayed from the last snapshot before it.

use std::collections::VecDeque;

use klamm_hooks::probe;
use klamm_protocol::Offset;

use crate::Result;
use crate::error::if_present;
use crate::formats::names::Kind;
use crate::producers::Producers;
use crate::segment::{HEADER_SCAN_BYTES, Segment};

/// It goes through a log once, however many segments need it.
pub(super) struct Retrace {
    snapshots: Vec<Offset>,
    producers: Producers,
    reached: Offset,
}

impl Retrace {
    pub fn new(snapshots: Vec<Offset>) -> Self {
        Self { snapshots, producers: Producers::default(), reached: Offset(0) }
    }

    /// Fills the empty index of `segment`, which comes after those in `earlier`.
    pub async fn fill(&mut self, earlier: &VecDeque<Segment>, segment: &mut Segment) -> Result<()> {
        probe!("log.aborted_index_rebuilt");
        let folder = &segment.log.folder;
        let usable = earlier.front().unwrap_or(segment).base.max(self.reached)..=segment.base;
        for &offset in self.snapshots.iter().rev().filter(|offset| usable.contains(offset)) {
            let bytes =
                if_present(folder.disk().read(&folder.path_of(&Kind::Snapshot.file_name(offset))).await)?;
            if let Some(producers) = bytes.and_then(|bytes| Producers::from_snapshot(&bytes)) {
                (self.producers, self.reached) = (producers, offset);
                break;
            }
        }
        let mut found = Vec::new();
        for part in earlier.iter().chain([&*segment]) {
            if part.end <= self.reached {
                continue;
            }
            found.clear();
            let mut walk = part.walk(part.base, HEADER_SCAN_BYTES).await?;
            while let Some((position, header)) = walk.next().await? {
                if header.base_offset >= self.reached {
                    found.extend(self.producers.apply(&header, walk.cursor.marker(position, &header).await?));
                }
            }
            self.reached = part.end;
            self.producers.note_committed(part.end);
        }
        found.into_iter().for_each(|entry| segment.aborted.push(entry));
        Ok(())
    }
}
