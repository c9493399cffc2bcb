//! Segments and folders that have been renamed for deletion, and wait out `file.delete.delay.ms`.
//!
//! Their names say that they are dead, so whatever a stop leaves here is removed by the next start.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use klamm_clock::Instant;
use klamm_runtime::fs::Disk;
use klamm_runtime::sync::Mutex;
use tracing::warn;

use super::Handle;
use crate::error::if_present;

/// How much longer a segment is kept for a reply that is still being sent from it.
const READER_GRACE: Duration = Duration::from_secs(60);

pub(crate) enum Litter {
    Segment(Arc<Handle>),
    Folder(PathBuf),
}

/// It holds one entry for each dead name on the disk.
#[derive(Default)]
pub(crate) struct Trash(Mutex<Vec<(Instant, Litter)>>);

impl Trash {
    pub fn add(&self, due: Instant, litter: Litter) {
        self.0.lock().push((due, litter));
    }

    /// On a disk that `is_full`, only what is being read is kept.
    pub fn take_due(&self, now: Instant, is_full: bool) -> Vec<Litter> {
        let is_due = |(due, litter): &mut (Instant, Litter)| match litter {
            Litter::Segment(file) if Arc::strong_count(file) > 1 => now >= *due + READER_GRACE,
            _ => now >= *due || is_full,
        };
        self.0.lock().extract_if(.., is_due).map(|(_, litter)| litter).collect()
    }

    /// Lets go of the handles, which point back at the volume that holds this.
    pub fn forget(&self) {
        self.0.lock().clear();
    }
}

impl Litter {
    pub async fn remove(self, disk: Disk) {
        let outcome = match self {
            Self::Segment(file) => file.remove().await,
            Self::Folder(path) => remove_folder(&disk, &path).await,
        };
        if let Err(error) = outcome {
            warn!("{error}; the next start will try again");
        }
    }
}

/// Its new name is made durable first, or a power loss could bring it back under the old one, half emptied.
async fn remove_folder(disk: &Disk, path: &Path) -> io::Result<()> {
    if let Some(directory) = path.parent() {
        disk.sync_dir(directory).await?;
    }
    if_present(disk.remove_dir_all(path).await).map(drop)
}
