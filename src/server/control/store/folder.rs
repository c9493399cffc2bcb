//! What the metadata folder holds, going by the names, and the changes that make it fit to open.

use std::io;
use std::path::{Path, PathBuf};

use klamm_hooks::probe;
use klamm_protocol::{LeaderEpoch, Offset};
use klamm_raft::LogEnd;
use klamm_runtime::fs::Disk;
use tracing::warn;

/// What the log derives from its segments.
const DERIVED: [&str; 5] = [".index", ".timeindex", ".txnindex", ".snapshot", "leader-epoch-checkpoint"];

/// The names in the folder. Lists are in the order of their offsets.
#[derive(Debug, Default)]
pub(super) struct Folder {
    pub(super) path: PathBuf,
    pub(super) segments: Vec<Offset>,
    pub(super) snapshots: Vec<LogEnd>,
    /// The name of the newest producer snapshot. The log writes one only at an offset below which
    /// it is synced, so this is a witness of how long the log has been.
    pub(super) witness: Option<Offset>,
    derived: Vec<String>,
    leftovers: Vec<String>,
}

impl Folder {
    pub(super) async fn list(disk: &Disk, path: PathBuf) -> io::Result<Self> {
        let entries = match disk.list(&path).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            entries => entries?,
        };
        let mut folder = Self { path, ..Self::default() };
        for name in entries.into_iter().map(|entry| entry.name) {
            if let Some(base) = name.strip_suffix(".log").and_then(parse_offset) {
                folder.segments.push(base);
            } else if let Some(id) = name.strip_suffix(".checkpoint").and_then(parse_snapshot_id) {
                folder.snapshots.push(id);
            } else if name.ends_with(".checkpoint.part") || name.ends_with(".checkpoint.deleted") {
                folder.leftovers.push(name);
            } else if DERIVED.iter().any(|suffix| name.ends_with(suffix)) {
                folder.witness = folder.witness.max(name.strip_suffix(".snapshot").and_then(parse_offset));
                folder.derived.push(name);
            }
        }
        Ok(folder)
    }

    pub(super) fn segment(&self, base: Offset) -> PathBuf {
        self.path.join(format!("{:020}.log", base.0))
    }
}

pub(super) fn snapshot_path(folder: &Path, id: LogEnd) -> PathBuf {
    folder.join(format!("{:020}-{:010}.checkpoint", id.offset.0, id.epoch.0))
}

fn parse_offset(digits: &str) -> Option<Offset> {
    (digits.len() == 20).then(|| Offset(digits.parse().ok()?).known())?
}

fn parse_snapshot_id(name: &str) -> Option<LogEnd> {
    let (offset, epoch) = name.split_once('-').filter(|(_, epoch)| epoch.len() == 10)?;
    Some(LogEnd { offset: parse_offset(offset)?, epoch: LeaderEpoch(epoch.parse().ok()?).known()? })
}

/// What has to happen to the log's segments.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Tail {
    Whole,
    /// The last segment ends in an unfinished write, from this byte on.
    TornAt(u64),
    /// A snapshot reaches further than the log or contradicts it, so the log starts afresh at this offset.
    Overtaken(Offset),
}

/// The changes that a survey found necessary. A crash between any two leaves a folder for which the
/// next survey finds the rest.
#[derive(Debug)]
pub struct Repairs {
    pub(super) folder: Folder,
    pub(super) tail: Tail,
    /// The segments beyond the log's end, which an unfinished write has left.
    pub(super) unread: Vec<Offset>,
}

impl Repairs {
    pub async fn carry_out(self, disk: &Disk) -> io::Result<()> {
        let Self { folder, tail, unread } = self;
        for name in &folder.leftovers {
            disk.remove(&folder.path.join(name)).await?;
        }
        for &base in unread.iter().rev() {
            warn!("removing {}, which an unfinished write has left", folder.segment(base).display());
            disk.remove(&folder.segment(base)).await?;
            disk.sync_dir(&folder.path).await?;
        }
        match tail {
            Tail::Whole => Ok(()),
            Tail::TornAt(position) => cut(disk, &folder, position).await,
            Tail::Overtaken(start) => start_afresh(disk, &folder, start).await,
        }
    }
}

async fn cut(disk: &Disk, folder: &Folder, position: u64) -> io::Result<()> {
    probe!("metadata.torn_tail");
    let path = folder.segment(*folder.segments.last().expect("a torn tail is in a segment"));
    warn!("cutting an unfinished write off {} at byte {position}", path.display());
    let segment = disk.open(&path).await?;
    segment.truncate(position).await?;
    segment.sync().await
}

async fn start_afresh(disk: &Disk, folder: &Folder, start: Offset) -> io::Result<()> {
    probe!("metadata.snapshot_ahead_of_log");
    for name in &folder.derived {
        disk.remove(&folder.path.join(name)).await?;
    }
    disk.sync_dir(&folder.path).await?;
    // Newest first, so that what a crash leaves is still a log that the snapshot has overtaken.
    for &base in folder.segments.iter().rev() {
        disk.remove(&folder.segment(base)).await?;
        disk.sync_dir(&folder.path).await?;
    }
    disk.create(&folder.segment(start)).await?.sync().await?;
    disk.sync_dir(&folder.path).await
}
