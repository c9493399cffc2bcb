//! Lists a partition's folder, and finishes or undoes what a stop interrupted.
//!
//! A cleaner, ours or Kafka's, writes `.cleaned` files, renames them to `.swap` from the newest down, renames the
//! segments they replace to `.deleted`, and drops the `.swap`, first from the `.log`. Each step here can be repeated.

use std::collections::BTreeSet;
use std::sync::Arc;

use klamm_hooks::probe;
use klamm_protocol::Offset;
use tracing::info;

use super::segment_size;
use crate::files::Folder;
use crate::formats::names::{CLEANED, DELETED, Kind, SWAP, TEMPORARY};
use crate::segment::cursor::{Cursor, SCAN_BYTES};
use crate::{Error, Result};

/// The live files that are named after an offset.
pub(super) struct Listing(BTreeSet<(Kind, Offset)>);

impl Listing {
    pub fn offsets(&self, kind: Kind) -> Vec<Offset> {
        self.0.range((kind, Offset(0))..=(kind, Offset(i64::MAX))).map(|&(_, offset)| offset).collect()
    }

    /// Removes the `.log` last, so that a segment never comes back with another one's indexes.
    pub async fn remove_segment(&mut self, folder: &Folder, base: Offset) -> Result<()> {
        for kind in Kind::INDEXES.into_iter().chain([Kind::Log]) {
            self.0.remove(&(kind, base));
            folder.remove(&kind.file_name(base)).await?;
        }
        Ok(folder.sync().await?)
    }
}

pub(super) async fn tidy(folder: &Arc<Folder>) -> Result<Listing> {
    let entries = folder.disk().list(&folder.path()).await?;
    let files: Vec<_> =
        entries.iter().filter(|entry| !entry.is_dir).filter_map(|entry| Kind::parse(&entry.name)).collect();
    let named = |suffix| files.iter().filter(|file| file.2 == suffix).map(|file| (file.1, file.0)).collect();
    let (live, swaps, cleaned): (BTreeSet<_>, BTreeSet<_>, BTreeSet<_>) =
        (named(""), named(SWAP), named(CLEANED));
    let mut listing = Listing(live);

    // The swaps go first: without the `.cleaned` files they would pass for complete.
    let unfinished = cleaned.iter().map(|&(_, base)| base).min().unwrap_or(Offset(i64::MAX));
    if !swaps.is_empty() {
        // After a kill, the names that the steps below rely on may not be durable yet.
        folder.sync().await?;
    }
    for &(kind, base) in &swaps {
        let name = kind.file_name(base) + SWAP;
        if base >= unfinished {
            probe!("log.swap_undone");
            folder.remove(&name).await?;
        } else if kind == Kind::Log {
            finish_swap(folder, &mut listing, base, &name).await?;
        } else if listing.0.contains(&(Kind::Log, base)) {
            folder.rename(&name, &kind.file_name(base)).await?;
            listing.0.insert((kind, base));
        } else {
            folder.remove(&name).await?;
        }
        folder.sync().await?;
    }

    // See `Folder::begin_cut`. Kafka leaves such names too, for segments that are gone.
    let notices: BTreeSet<_> = named(DELETED);
    let cuts = Vec::from_iter(notices.into_iter().filter(|&(kind, _)| kind == Kind::OffsetIndex));
    for &(_, base) in cuts.iter().filter(|&&(_, base)| listing.0.contains(&(Kind::Log, base))) {
        probe!("log.interrupted_cut_synced");
        let file = folder.disk().open(&folder.path_of(&Kind::Log.file_name(base))).await?;
        folder.sync_file(&file).await?;
    }
    if !cuts.is_empty() {
        folder.sync().await?;
    }

    let is_orphan = |base, kind| Kind::INDEXES.contains(&kind) && !listing.0.contains(&(Kind::Log, base));
    for &(base, kind, suffix) in &files {
        let is_dead = suffix.ends_with(DELETED) || [CLEANED, TEMPORARY].contains(&suffix);
        if is_dead || (suffix.is_empty() && is_orphan(base, kind)) {
            folder.remove(&(kind.file_name(base) + suffix)).await?;
        }
    }
    Ok(listing)
}

/// Puts a cleaned segment in the place of those it covers. Its indexes follow.
async fn finish_swap(folder: &Arc<Folder>, listing: &mut Listing, base: Offset, name: &str) -> Result<()> {
    let path = folder.path_of(name);
    let file = folder.disk().open_read(&path).await?;
    let mut cursor = Cursor::new(file.clone(), segment_size(&file).await?, SCAN_BYTES);
    let (mut position, mut end) = (0, base + 1);
    while position < cursor.end {
        let damaged =
            |cause| Error::Damaged { path: path.clone(), position: position.into(), offset: end, cause };
        let header = cursor.header(position).await?.map_err(damaged)?;
        position += header.size() as u32;
        end = end.max(header.next_offset());
    }
    probe!("log.swap_finished");
    info!("finishing the compaction that left {}", path.display());
    for replaced in
        listing.offsets(Kind::Log).into_iter().filter(|old| (base + 1..end).contains(old)).chain([base])
    {
        listing.remove_segment(folder, replaced).await?;
    }
    folder.rename(name, &Kind::Log.file_name(base)).await?;
    listing.0.insert((Kind::Log, base));
    Ok(())
}
