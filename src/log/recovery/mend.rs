//! Putting right a batch's leader epoch or offset, which no checksum covers, where its surroundings prove it wrong.
//!
//! The records of such a batch are whole, so it is not given up. Nor can it be believed: an epoch out of order would undo
//! the log's history, and the last batch's offset decides where the log ends.

use klamm_protocol::batch::BatchHeader;
use klamm_protocol::{LeaderEpoch, Offset};
use tracing::error;

use super::{NO_LIMIT, Recovery, segment_size};
use crate::Result;
use crate::epochs::Epochs;
use crate::error::if_present;
use crate::formats::names::{EPOCH_CHECKPOINT, Kind};
use crate::segment::Segment;
use crate::segment::cursor::Cursor;

const OFFSET_AT: u32 = 0;
const EPOCH_AT: u32 = 12;

impl Recovery {
    /// Mends the batch at which the scan of `segment` has arrived, if it needs that. `limit` is where the next segment
    /// begins, and `previous` the epoch of the batch before.
    pub(super) async fn mend(
        &self,
        cursor: &mut Cursor,
        segment: &Segment,
        limit: Offset,
        previous: Option<LeaderEpoch>,
    ) -> Result<()> {
        let Ok(batch) = cursor.header(segment.size).await? else { return Ok(()) };
        let (epoch, after) = (batch.leader_epoch, segment.size + batch.size() as u32);
        let is_misplaced = after == cursor.end && limit == NO_LIMIT && self.is_misplaced_end(&batch, segment);
        let is_turn = previous != Some(epoch) && (segment.end..limit).contains(&batch.base_offset);
        if !(is_misplaced || is_turn) || !cursor.is_intact(segment.size, &batch).await? {
            return Ok(());
        }
        if is_misplaced {
            let what = format!("offset was {}, and is now {}", batch.base_offset, segment.end);
            return self.rewrite(cursor, segment, (OFFSET_AT, &segment.end.0.to_be_bytes()), what).await;
        }
        let next = match cursor.header(after).await? {
            Ok(next) => cursor.is_intact(after, &next).await?.then_some(next.leader_epoch),
            Err(_) if after == cursor.end && limit != NO_LIMIT => self.first_epoch(limit).await?,
            Err(_) => None,
        };
        // Most turns are plainly in order, and a log can have many.
        let is_in_order = next == Some(epoch) || previous.is_some_and(|it| it < epoch && Some(epoch) < next);
        if !is_in_order && let Some(right) = self.saved_history().await?.correction(&batch, previous, next) {
            let what =
                format!("leader epoch was {epoch}, out of order among its neighbours, and is now {right}");
            self.rewrite(cursor, segment, (EPOCH_AT, &right.0.to_be_bytes()), what).await?;
        }
        Ok(())
    }

    /// Whether the log's last batch would end just where the log is known to, if it followed the one before.
    fn is_misplaced_end(&self, batch: &BatchHeader, segment: &Segment) -> bool {
        batch.base_offset != segment.end
            && (self.durable == NO_LIMIT || !self.gaps_expected)
            && segment.end + batch.last_offset_delta.into() + 1 == self.home.marks.recovery_point.get()
    }

    async fn first_epoch(&self, base: Offset) -> Result<Option<LeaderEpoch>> {
        let folder = &self.home.folder;
        let file = folder.disk().open_read(&folder.path_of(&Kind::Log.file_name(base))).await?;
        let mut cursor = Cursor::new(file.clone(), segment_size(&file).await?, BatchHeader::SIZE);
        Ok(cursor.header(0).await?.ok().map(|header| header.leader_epoch))
    }

    async fn saved_history(&self) -> Result<Epochs> {
        let folder = &self.home.folder;
        let contents = if_present(folder.disk().read(&folder.path_of(EPOCH_CHECKPOINT)).await)?;
        Ok(contents.and_then(|contents| Epochs::parse(&contents)).unwrap_or_default())
    }

    async fn rewrite(
        &self,
        cursor: &mut Cursor,
        segment: &Segment,
        (at, bytes): (u32, &[u8]),
        what: String,
    ) -> Result<()> {
        let (folder, path) = (&self.home.folder, segment.log.path());
        let file = folder.disk().open(&path).await?;
        file.write_at((segment.size + at).into(), &[bytes]).await?;
        folder.sync_file(&file).await?;
        cursor.forget();
        error!(
            "{} was corrupt at byte {}, offset {}: the batch's {what}. No record is lost",
            path.display(),
            segment.size,
            segment.end
        );
        Ok(())
    }
}
