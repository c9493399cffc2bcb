//! A segment as it was at one moment, for reading all of it later without the partition's lock.

use std::sync::Arc;

use klamm_protocol::Offset;

use super::cursor::Cursor;
use super::{Damage, FileRange, Segment, Walk};
use crate::Result;
use crate::files::Handle;

/// It holds no descriptor.
#[derive(Clone)]
pub(crate) struct Outline {
    pub log: Arc<Handle>,
    pub base: Offset,
    pub end: Offset,
    pub size: u32,
    pub aborted_count: usize,
    range: FileRange,
    damage: Vec<Damage>,
}

impl Segment {
    pub fn outline(&self) -> Outline {
        Outline {
            log: Arc::clone(&self.log),
            base: self.base,
            end: self.end,
            size: self.size,
            aborted_count: self.aborted.entries().len(),
            range: FileRange::new(&self.log, 0, self.size),
            damage: self.damage.clone(),
        }
    }
}

impl Outline {
    /// An error if recovery has found damage in it, which a walk would step over.
    pub fn sound(&self) -> Result<&Self> {
        let report = |damage: &Damage| Err(self.range.damaged(damage.from, damage.first_offset, damage.flaw));
        self.damage.first().map_or(Ok(self), report)
    }

    pub async fn walk(&self, read_bytes: usize) -> Result<Walk> {
        let cursor = Cursor::new(self.log.open().await?, self.size, read_bytes);
        let (range, damage) = (self.range.clone(), self.damage.clone());
        Ok(Walk { range, cursor, position: 0, next: self.base, end: self.end, damage })
    }
}
