//! Making a segment shorter. Its indexes are built anew from the batches that stay.

use std::io;
use std::sync::Arc;

use klamm_protocol::Offset;
use klamm_protocol::batch::{BatchHeader, EndMarker};

use super::{AbortedTransaction, Segment, Walk};
use crate::Result;
use crate::formats::names::Kind;

impl Segment {
    /// A segment on the same `.log` file that knows of none of its batches.
    pub fn emptied(&self) -> Self {
        Self { log: Arc::clone(&self.log), ..Self::new(&self.log.folder, self.base) }
    }

    /// Takes note of the batches of `walk` that end before `limit`. No file is changed.
    pub async fn refill(
        mut self,
        mut walk: Walk,
        limit: Offset,
        index_interval: u64,
        mut visit: impl FnMut(&BatchHeader, Option<EndMarker>) -> Option<AbortedTransaction>,
    ) -> Result<Self> {
        while self.end < limit {
            if let Some(&damage) = walk.damage.iter().find(|damage| damage.from == self.size) {
                if damage.next_offset > limit {
                    break;
                }
                self.step_over(damage);
                continue;
            }
            match walk.next().await? {
                Some((position, header)) if header.last_offset() < limit => {
                    self.extend(&header, index_interval);
                    if let Some(aborted) = visit(&header, walk.cursor.marker(position, &header).await?) {
                        self.aborted.push(aborted);
                    }
                }
                _ => break,
            }
        }
        Ok(self)
    }

    /// Durably cuts the `.log` file down to the batches that are known, and drops the old indexes.
    pub async fn shorten_files(mut self) -> io::Result<Self> {
        let folder = Arc::clone(&self.log.folder);
        for kind in Kind::INDEXES {
            folder.remove(&kind.file_name(self.base)).await?;
        }
        folder.sync().await?;
        self.log.note_cut();
        let file = self.log.open().await?;
        file.truncate(self.size.into()).await?;
        folder.sync_file(&file).await?;
        // If they cannot be written now, the entries wait in memory as an active segment's do.
        if self.offsets.wants_writing() && self.rest().await.is_err() {
            self.release_descriptors();
        }
        Ok(self)
    }
}
