//! Keeping damage to a batch's offset and leader epoch, which no checksum covers, from spreading.
//!
//! Such damage looks like a turn in the log: a cleaner's gap, or a new epoch. A follower believes a turn if the next
//! batch bears it out. Otherwise it stops there and asks again, and the leader checks the first batch of that reply
//! against its neighbours and its epoch history.

use klamm_hooks::probe;
use klamm_protocol::Offset;
use klamm_protocol::batch::BatchHeader;

use super::Log;
use crate::Result;
use crate::segment::cursor::{LOOKUP_BYTES, OUT_OF_EPOCH, OUT_OF_PLACE};

/// How many of the bytes of a leader's reply come before a turn that nothing bears out.
pub fn borne_out(records: &[u8]) -> usize {
    let header_at = |position| BatchHeader::parse(records.get(position..)?).ok();
    let Some(mut previous) = header_at(0) else { return records.len() };
    let mut position = previous.size();
    while let Some(batch) = header_at(position) {
        let next = || header_at(position + batch.size());
        let is_placed = batch.base_offset <= previous.next_offset()
            || next().is_some_and(|next| next.base_offset >= batch.next_offset());
        let is_dated = batch.leader_epoch == previous.leader_epoch
            || next().is_some_and(|next| next.leader_epoch == batch.leader_epoch);
        if !(is_placed && is_dated) {
            probe!("log.turn_left_to_leader");
            return position;
        }
        (previous, position) = (batch, position + batch.size());
    }
    records.len()
}

impl Log {
    /// Checks the offsets and the epoch of the first batch that a reader of `offset` gets.
    pub async fn vouch_for(&self, offset: Offset) -> Result<()> {
        let Some((index, _)) = self.locate(offset).await? else { return Ok(()) };
        // From the batch before, or one whose offset has fallen would be passed over.
        let segment = &self.segments[index];
        let (mut walk, mut previous) =
            (segment.walk((offset - 1).max(segment.base), LOOKUP_BYTES).await?, None);
        while let Some((position, batch)) = walk.next().await? {
            if batch.last_offset() < offset {
                previous = Some(batch);
                continue;
            }
            let next = walk.cursor.header(position + batch.size() as u32).await?.ok();
            if batch.base_offset > offset && next.is_some_and(|next| next.base_offset < batch.next_offset()) {
                return Err(walk.range.damaged(position, offset, OUT_OF_PLACE));
            } else if self.epochs.disputes(&batch, [previous, next]) {
                return Err(walk.range.damaged(position, offset, OUT_OF_EPOCH));
            }
            break;
        }
        Ok(())
    }
}
