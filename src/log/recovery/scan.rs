//! Verifies every batch of a segment, and rebuilds its indexes on the way.
//!
//! A bad batch at or above the recovery point is a torn tail: the scan ends there. One below it had
//! been synced, so it is damage: the scan reports it and goes on from the next good batch.

use klamm_protocol::Offset;
use klamm_protocol::batch::{BatchHeader, EndMarker};
use tracing::error;

use super::{Recovery, segment_size};
use crate::segment::cursor::{BAD_CHECKSUM, Cursor, Flaw, OUT_OF_PLACE, SCAN_BYTES};
use crate::segment::{AbortedTransaction, Damage, Segment};
use crate::{Error, Result};

/// After this many stretches of damage, the rest of a segment is not searched.
const MAX_DAMAGE: usize = 64;
/// How many false starts one search for the next good batch may checksum.
const MAX_CANDIDATES: usize = 64;

/// The bytes at the end of a file in which no good batch was found.
pub(super) struct BadTail {
    pub flaw: Flaw,
    pub file_size: u32,
    /// Whether synced records may be among them, so that they must not be cut.
    pub may_hold_records: bool,
}

#[derive(PartialEq, Eq)]
enum Search {
    Found(u32, Offset),
    Nothing,
    GaveUp,
}

impl Recovery {
    /// Fills an empty `segment` from its file. Its batches must end at or before `limit`.
    pub(super) async fn scan(
        &self,
        segment: &mut Segment,
        limit: Offset,
        mut visit: impl FnMut(&BatchHeader, Option<EndMarker>) -> Option<AbortedTransaction>,
    ) -> Result<Option<BadTail>> {
        let file = self.home.folder.disk().open_read(&segment.log.path()).await?;
        let file_size = segment_size(&file).await?;
        let mut cursor = Cursor::new(file, file_size, SCAN_BYTES);
        segment.aborted.distrust_file().await?;
        let mut previous = None;
        while segment.size < file_size {
            self.check_not_stopped()?;
            self.mend(&mut cursor, segment, limit, previous).await?;
            let is_synced = segment.end < self.durable;
            let may_skip = is_synced || self.gaps_expected;
            match inspect(&mut cursor, segment, segment.size, limit, may_skip).await? {
                Ok(header) => {
                    previous = Some(header.leader_epoch);
                    if let Some(aborted) = visit(&header, cursor.marker(segment.size, &header).await?) {
                        segment.aborted.push(aborted);
                    }
                    segment.extend(&header, self.config.index_interval_bytes);
                    if segment.offsets.wants_writing() {
                        segment.write_indexes().await?;
                    }
                }
                Err(flaw) => {
                    refuse_legacy(&mut cursor, segment).await?;
                    let search = match is_synced {
                        true if segment.damage.len() < MAX_DAMAGE => {
                            self.next_good(&mut cursor, segment, limit).await?
                        }
                        true => Search::GaveUp,
                        false => Search::Nothing,
                    };
                    let Search::Found(position, offset) = search else {
                        let may_hold_records = search == Search::GaveUp;
                        return Ok(Some(BadTail { flaw, file_size, may_hold_records }));
                    };
                    self.step_over(segment, position, offset, flaw);
                }
            }
        }
        Ok(None)
    }

    /// Reports the bytes from the segment's present end to `position` as damage, and moves its end there.
    pub(super) fn step_over(&self, segment: &mut Segment, position: u32, offset: Offset, flaw: Flaw) {
        let damage =
            Damage { from: segment.size, to: position, first_offset: segment.end, next_offset: offset, flaw };
        if self.reports_damage {
            error!(
                "{} is corrupt at byte {}, offset {}: {flaw}. The records before offset {offset} cannot be read from \
                 there on, and later ones are kept. Stop the node. If another replica is in sync, move this \
                 partition's folder away, and it is copied again. If not, restore the file from a backup, or give up \
                 the damaged batches with `klamm storage repair`",
                segment.log.path().display(),
                damage.from,
                damage.first_offset,
            );
        }
        segment.step_over(damage);
    }

    async fn next_good(&self, cursor: &mut Cursor, segment: &Segment, limit: Offset) -> Result<Search> {
        let is_plausible =
            |bytes: &[u8]| BatchHeader::parse(bytes).is_ok_and(|header| fits(&header, segment, limit, true));
        // If the length survived, it leads past any batch that a record happens to quote.
        let mut position = match cursor.header(segment.size).await? {
            Ok(header) => {
                let after = segment.size + header.size() as u32;
                if after == cursor.end || is_plausible(cursor.bytes(after, BatchHeader::SIZE).await?) {
                    after
                } else {
                    segment.size + 1
                }
            }
            Err(_) => segment.size + 1,
        };
        let mut candidates = 0;
        while candidates < MAX_CANDIDATES {
            self.check_not_stopped()?;
            let mut windows = cursor.bytes(position, BatchHeader::SIZE).await?.windows(BatchHeader::SIZE);
            let count = windows.len() as u32;
            match windows.position(is_plausible) {
                None if count == 0 => return Ok(Search::Nothing),
                None => position += count,
                Some(skipped) => {
                    position += skipped as u32;
                    if let Ok(header) = inspect(cursor, segment, position, limit, true).await? {
                        return Ok(Search::Found(position, header.base_offset));
                    }
                    position += 1;
                    candidates += 1;
                }
            }
        }
        Ok(Search::GaveUp)
    }
}

async fn inspect(
    cursor: &mut Cursor,
    segment: &Segment,
    position: u32,
    limit: Offset,
    may_skip: bool,
) -> Result<std::result::Result<BatchHeader, Flaw>> {
    Ok(match cursor.header(position).await? {
        Ok(header) if !fits(&header, segment, limit, may_skip) => Err(OUT_OF_PLACE),
        Ok(header) if !cursor.is_intact(position, &header).await? => Err(BAD_CHECKSUM),
        Ok(header) if header.base_offset > segment.end => {
            if has_risen(cursor, position, &header, segment.end).await? {
                Err(OUT_OF_PLACE)
            } else {
                Ok(header)
            }
        }
        verdict => verdict,
    })
}

/// Whether the gap from `end` to `batch` is damage to its offset: the next batch overlaps it, and leaves it room before.
async fn has_risen(cursor: &mut Cursor, position: u32, batch: &BatchHeader, end: Offset) -> Result<bool> {
    let end_from = |base: Offset, batch: &BatchHeader| base + batch.last_offset_delta.into() + 1;
    let after = position + batch.size() as u32;
    let Ok(next) = cursor.header(after).await? else { return Ok(false) };
    if !(end_from(end, batch)..batch.next_offset()).contains(&next.base_offset) {
        return Ok(false);
    }
    // Or it is the next that has fallen, as the third shows by leaving it room.
    let third = cursor.header(after + next.size() as u32).await?.map(|third| third.base_offset);
    let has_next_fallen = third.is_ok_and(|third| third >= end_from(batch.next_offset(), &next));
    Ok(!has_next_fallen || next.base_offset == end_from(end, batch))
}

/// The checksum leaves the base offset out, so its neighbours have to vouch for it.
fn fits(header: &BatchHeader, segment: &Segment, limit: Offset, may_skip: bool) -> bool {
    (header.base_offset == segment.end || (may_skip && header.base_offset > segment.end))
        && header.last_offset() < limit
        && segment.relative(header.last_offset()).is_some()
}

pub(super) async fn refuse_legacy(cursor: &mut Cursor, segment: &Segment) -> Result<()> {
    if !cursor.is_legacy_message(segment.size).await? {
        return Ok(());
    }
    let problem = "holds messages in a format from before Kafka 0.11, which Klamm cannot serve. \
                   Keep this partition on Kafka until they have expired";
    Err(Error::unusable(segment.log.path(), problem))
}
