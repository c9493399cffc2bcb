//! Keeping damage to a batch's offset and leader epoch, which no checksum covers, from spreading.
//!
//! Such damage looks like a turn in the log: a cleaner's gap, or another epoch. A follower believes a turn if the next
//! batch bears it out. Otherwise it stops there and asks again, and the leader checks the first batch of its reply. It
//! leaves out the check only for a fetch that has waited, whose batches it has just written.
//!
//! A batch can still change after that check. `sendfile` lends the socket pages of the cache, and a deposed leader may cut
//! its log and write over them before they leave. So a follower asks twice for an uncommitted batch that is out of place.
//!
//! The epoch history has no checksum either. A follower cuts its log on the word of two histories, so first each is
//! held against its own batches.

use klamm_hooks::probe;
use klamm_protocol::batch::BatchHeader;
use klamm_protocol::{ErrorCode, LeaderEpoch, Offset};

use super::Log;
use crate::segment::FileRange;
use crate::segment::cursor::{Flaw, LOOKUP_BYTES, OUT_OF_PLACE};
use crate::{Error, Result};

const OUT_OF_ORDER: &str = "the batch's leader epoch does not fit between its neighbours";
const DISPUTED: &str = "the batch's leader epoch is not the one in leader-epoch-checkpoint. Stop the node. If another \
                        replica is in sync, move this partition's folder away. If not, remove that file to have it rebuilt";
const FROM_THE_FUTURE: &str = "the batch's leader epoch is above the leader's own. Stop the node and move this \
                               partition's folder away, and it is copied again";

impl Log {
    /// Whether a reply begins with an uncommitted batch that is not at the log's end, and that the last did not begin with.
    pub fn doubts_reply(&mut self, records: &[u8], leaders_high_watermark: Offset) -> bool {
        let is_odd = |first: &BatchHeader| {
            first.base_offset != self.end_offset() && first.next_offset() > leaders_high_watermark
        };
        let base = BatchHeader::parse(records).ok().filter(is_odd).map(|first| first.base_offset);
        let doubted_before = std::mem::replace(&mut self.doubted_base, base);
        base.is_some() && base != doubted_before
    }

    /// How many of the bytes of a reply from the leader of `epoch` come before a turn that nothing bears out.
    pub fn borne_out(&self, records: &[u8], epoch: LeaderEpoch) -> Result<usize> {
        let header_at = |position| BatchHeader::parse(records.get(position..)?).ok();
        let Some(mut previous) = header_at(0) else { return Ok(records.len()) };
        let mut position = previous.size();
        // It would undo the epochs before it, and with them the proof that their records are the leader's. Epochs do
        // fall in a log that has outlived its cluster's metadata.
        let (first, end) = (previous.leader_epoch, self.end_offset());
        if let Some(last) = self.last_record_epoch().filter(|&last| first < last && first != epoch)
            && header_at(position).is_none_or(|next| next.leader_epoch != first)
        {
            let message =
                format!("The leader's batch for offset {end} has the epoch {first}, after one of {last}.");
            return Err(Error::refused(ErrorCode::CORRUPT_MESSAGE, message));
        }
        while let Some(batch) = header_at(position) {
            let next = || header_at(position + batch.size());
            let is_placed = batch.base_offset <= previous.next_offset()
                || next().is_some_and(|next| next.base_offset >= batch.next_offset());
            let is_dated = batch.leader_epoch == previous.leader_epoch
                || next().is_some_and(|next| next.leader_epoch == batch.leader_epoch);
            if !(is_placed && is_dated) {
                probe!("log.turn_left_to_leader");
                return Ok(position);
            }
            (previous, position) = (batch, position + batch.size());
        }
        Ok(records.len())
    }

    /// Checks the offsets and the epoch of the first batch of `range`, which was read from `offset`. A follower that
    /// `is_stuck` there may have been told to cut it off again, so then the epoch history has to agree as well.
    pub async fn vouch_for(&self, range: &FileRange, offset: Offset, is_stuck: bool) -> Result<()> {
        let first = range.first_header().await?;
        if first.is_some_and(|first| first.base_offset == offset && self.is_dated(&first)) {
            return Ok(());
        }
        let Some((index, _)) = self.locate(offset).await? else { return Ok(()) };
        // From the batch before, or one whose offset has fallen would be passed over.
        let (segment, mut previous) = (&self.segments[index], None);
        let mut walk = segment.walk((offset - 1).max(segment.base), LOOKUP_BYTES).await?;
        while let Some((position, batch)) = walk.next().await? {
            if batch.last_offset() < offset {
                previous = Some(batch.leader_epoch);
                continue;
            }
            let next = walk.cursor.header(position + batch.size() as u32).await?.ok();
            let next_epoch = next.map(|next| next.leader_epoch).or(self.epochs.latest());
            let flaw = if batch.base_offset > offset
                && next.is_some_and(|it| it.base_offset < batch.next_offset())
            {
                OUT_OF_PLACE
            } else if self.epochs.correction(&batch, previous, next_epoch).is_some() {
                OUT_OF_ORDER
            } else if is_stuck && self.is_disputed(&batch) {
                DISPUTED
            } else {
                break;
            };
            return Err(walk.range.damaged(position, offset, flaw));
        }
        Ok(())
    }

    /// Checks what [`Self::end_offset_for_epoch`] says of `asked` against that epoch's first and last batch, and the next.
    pub async fn confirm_epoch(&self, asked: LeaderEpoch) -> Result<()> {
        let Some((epoch, end)) = self.end_offset_for_epoch(asked) else { return Ok(()) };
        for offset in self.epochs.start_of(epoch).into_iter().chain([end - 1, end]) {
            self.check_batch(offset, |batch| self.is_disputed(batch).then_some(DISPUTED)).await?;
        }
        Ok(())
    }

    /// Checks that the last batch can have been written by the time of the leader of `epoch`.
    pub async fn confirm_age(&self, epoch: LeaderEpoch) -> Result<()> {
        let judge = |batch: &BatchHeader| (batch.leader_epoch > epoch).then_some(FROM_THE_FUTURE);
        self.check_batch(self.end_offset() - 1, judge).await
    }

    /// Shows `judge` the first batch from `offset` on. One that cannot be found for other damage is no witness.
    async fn check_batch(&self, offset: Offset, judge: impl Fn(&BatchHeader) -> Option<Flaw>) -> Result<()> {
        let (index, extent) = match self.locate(offset.max(self.start_offset())).await {
            Ok(Some(found)) => found,
            Ok(None) | Err(Error::Damaged { .. }) => return Ok(()),
            Err(error) => return Err(error),
        };
        let range = FileRange::new(&self.segments[index].log, extent.position, extent.size);
        let Some(batch) = range.first_header().await? else { return Ok(()) };
        judge(&batch).map_or(Ok(()), |flaw| Err(range.damaged(extent.position, batch.base_offset, flaw)))
    }

    fn is_dated(&self, batch: &BatchHeader) -> bool {
        self.epochs.at(batch.last_offset()).is_none_or(|known| known == batch.leader_epoch)
    }

    /// Batches that were converted from old formats have no epoch.
    fn is_disputed(&self, batch: &BatchHeader) -> bool {
        !self.is_dated(batch) && batch.leader_epoch != LeaderEpoch::NONE
    }

    /// Whether its recovery has stepped over damage that it still holds.
    pub fn has_damage(&self) -> bool {
        self.segments.iter().any(|segment| !segment.damage.is_empty())
    }
}
