//! Taking the damaged batches out of a log, so that readers get past them. It leaves gaps, as compaction does.
//!
//! A segment is replaced in one step, after what it loses has been saved and its indexes are gone. So a
//! repair that is interrupted can be run again.

use std::ops::Range;
use std::path::PathBuf;

use klamm_protocol::Offset;
use klamm_runtime::fs::File;

use super::{NO_LIMIT, Recovery, leftovers};
use crate::formats::names::{DAMAGED, Kind, TEMPORARY};
use crate::segment::cursor::SCAN_BYTES;
use crate::segment::{Damage, Segment};
use crate::{Error, Result};

/// A stretch of damage that has been taken out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Excision {
    /// The first offset that was lost.
    pub from: Offset,
    /// Where the log goes on. `None` if this was its end.
    pub until: Option<Offset>,
    /// The file that holds the bytes.
    pub kept_in: PathBuf,
}

impl Recovery {
    /// The damage in each segment that has any. Every batch is verified.
    pub async fn find_damage(&mut self) -> Result<Vec<(Offset, Vec<Damage>)>> {
        self.reports_damage = false;
        let folder = &self.home.folder;
        let bases = leftovers::tidy(folder).await?.offsets(Kind::Log);
        let mut found = Vec::new();
        for (index, &base) in bases.iter().enumerate() {
            let next = bases.get(index + 1).copied().unwrap_or(NO_LIMIT);
            let mut segment = Segment::new(folder, base);
            // A scan writes indexes, and these are not wanted.
            segment.offsets.file.start_with_suffix(TEMPORARY);
            segment.times.file.start_with_suffix(TEMPORARY);
            let tail = self.scan(&mut segment, next, |_, _| None).await?;
            for kind in [Kind::OffsetIndex, Kind::TimeIndex] {
                folder.remove(&(kind.file_name(base) + TEMPORARY)).await?;
            }
            match tail {
                Some(tail) if tail.may_hold_records => {
                    let (path, position) = (segment.log.path(), segment.size.into());
                    let cause = "there is too much damage to search the rest of the file";
                    return Err(Error::Damaged { path, position, offset: segment.end, cause });
                }
                Some(tail) => self.step_over(&mut segment, tail.file_size, next, tail.flaw),
                None => {}
            }
            found.extend((!segment.damage.is_empty()).then(|| (base, segment.damage.to_vec())));
        }
        Ok(found)
    }

    pub async fn excise(&self, base: Offset, damage: &[Damage]) -> Result<Vec<Excision>> {
        let (folder, name) = (&self.home.folder, Kind::Log.file_name(base));
        let old = folder.disk().open_read(&folder.path_of(&name)).await?;
        let new = folder.draft(&name, &[]).await?;
        let (mut excisions, mut read, mut written) = (Vec::new(), 0, 0);
        for stretch in damage {
            let bytes = u64::from(stretch.from)..u64::from(stretch.to);
            written = copy(&old, read..bytes.start, &new, written).await?;
            read = bytes.end;

            let kept_in = folder.path_of(&(Kind::Log.file_name(stretch.first_offset) + DAMAGED));
            let kept = folder.disk().create(&kept_in).await?;
            copy(&old, bytes, &kept, 0).await?;
            kept.sync().await?;
            let until = Some(stretch.next_offset).filter(|&next| next != NO_LIMIT);
            excisions.push(Excision { from: stretch.first_offset, until, kept_in });
        }
        copy(&old, read..old.len().await?, &new, written).await?;
        new.sync().await?;
        for kind in [Kind::OffsetIndex, Kind::TimeIndex] {
            folder.remove(&kind.file_name(base)).await?;
        }
        folder.sync().await?;
        folder.adopt_draft(&name).await?;
        folder.sync().await?;
        Ok(excisions)
    }
}

/// Gives the position in `to` after the copy.
async fn copy(from: &File, range: Range<u64>, to: &File, mut position: u64) -> Result<u64> {
    for start in range.clone().step_by(SCAN_BYTES) {
        let bytes = from.read_at(start, SCAN_BYTES.min((range.end - start) as usize)).await?;
        to.write_at(position, &[&bytes]).await?;
        position += bytes.len() as u64;
    }
    Ok(position)
}
