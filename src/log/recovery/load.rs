//! Opens a segment that should be sealed, by looking only at its ends.

use std::sync::Arc;

use klamm_protocol::Offset;

use super::{NO_LIMIT, segment_size};
use crate::Result;
use crate::files::Folder;
use crate::formats::names::Kind;
use crate::segment::cursor::{Cursor, LOOKUP_BYTES, SCAN_BYTES};
use crate::segment::{NO_TIMESTAMP, Segment};

/// With more than this beyond the index interval after its last entry, an index has lost some.
const MAX_UNINDEXED_BYTES: u64 = 1 << 20;

/// How far a log's sound batches reach.
pub(crate) struct End {
    pub offset: Offset,
    /// Whether the file ends there too.
    pub is_certain: bool,
}

/// The end of the log whose last segment is at `base`. It changes nothing.
pub(crate) async fn find_end(folder: &Arc<Folder>, base: Offset) -> Result<End> {
    // The topic's index interval is not known yet, so the widest is allowed for.
    if let Some(segment) = load_sealed(folder, base, NO_LIMIT, i32::MAX as u64, true).await? {
        return Ok(End { offset: segment.end, is_certain: true });
    }
    let file = folder.disk().open_read(&folder.path_of(&Kind::Log.file_name(base))).await?;
    let mut cursor = Cursor::new(file.clone(), segment_size(&file).await?, SCAN_BYTES);
    let (mut position, mut offset) = (0, base);
    while let Ok(header) = cursor.header(position).await?
        && header.base_offset >= offset
        && cursor.is_intact(position, &header).await?
    {
        (position, offset) = (position + header.size() as u32, header.next_offset());
    }
    Ok(End { offset, is_certain: position == cursor.end })
}

/// `None` if the indexes are missing or disagree with the batches after their last entry, or if those
/// batches are not whole or reach `limit`. Their checksums are verified if `verify` is set.
pub(super) async fn load_sealed(
    folder: &Arc<Folder>,
    base: Offset,
    limit: Offset,
    index_interval: u64,
    verify: bool,
) -> Result<Option<Segment>> {
    let mut segment = Segment::new(folder, base);
    if !segment.offsets.load().await? || !segment.times.load().await? {
        return Ok(None);
    }
    let file = folder.disk().open_read(&segment.log.path()).await?;
    segment.size = segment_size(&file).await?;
    segment.sealed = true;
    if segment.size == 0 {
        let is_bare =
            segment.offsets.len() + segment.times.len() == 0 && segment.aborted.load(base..base).await?;
        return Ok(is_bare.then_some(segment));
    }

    let mut cursor = Cursor::new(file, segment.size, LOOKUP_BYTES);
    let Ok(first) = cursor.header(0).await? else { return Ok(None) };
    segment.first_timestamp = first.max_timestamp;
    let indexed = segment.offsets.last();
    let mut position = indexed.map_or(0, |entry| entry.value);
    let (mut max_timestamp, mut indexed_bytes) = (first.max_timestamp.max(NO_TIMESTAMP), None);
    loop {
        let Ok(header) = cursor.header(position).await? else { return Ok(None) };
        let fits = header.base_offset >= segment.end && header.last_offset() < limit;
        let is_indexed = |key| header.base_offset - base <= key;
        let matches_index = indexed_bytes.is_some() || indexed.is_none_or(|entry| is_indexed(entry.key));
        if !fits || !matches_index || (verify && !cursor.is_intact(position, &header).await?) {
            return Ok(None);
        }
        let size = header.size() as u32;
        if segment.unindexed
            > u64::from(*indexed_bytes.get_or_insert(size)) + index_interval + MAX_UNINDEXED_BYTES
        {
            return Ok(None);
        }
        max_timestamp = max_timestamp.max(header.max_timestamp);
        segment.unindexed += u64::from(size);
        segment.end = header.next_offset();
        position += size;
        if position == segment.size {
            break;
        }
    }

    let Some(last) = segment.relative(segment.end - 1) else { return Ok(None) };
    segment.newest = segment.times.last().unwrap_or(segment.newest);
    let is_sound = indexed.is_none_or(|entry| entry.key <= last.into())
        && segment.newest.value <= last
        && segment.newest.key >= max_timestamp
        && segment.aborted.load(base..segment.end).await?;
    Ok(is_sound.then_some(segment))
}
