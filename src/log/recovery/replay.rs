//! Rebuilds producer state and epoch history: from their files as far as those can be trusted, and
//! from batch headers after that.

use klamm_hooks::probe;
use klamm_protocol::Offset;
use klamm_protocol::batch::BatchHeader;
use tracing::warn;

use crate::Result;
use crate::epochs::Epochs;
use crate::error::if_present;
use crate::files::Folder;
use crate::formats::names::{EPOCH_CHECKPOINT, Kind};
use crate::partition::{Home, Saved};
use crate::producers::Producers;

pub(crate) struct Replay {
    pub producers: Producers,
    pub epochs: Epochs,
    pub saved: Saved,
    pub producers_from: Offset,
    epochs_from: Offset,
}

impl Replay {
    /// The segments begin at `first`, and what lies before `trusted` is known to be in them.
    pub async fn load(home: &Home, snapshots: Vec<Offset>, first: Offset, trusted: Offset) -> Result<Self> {
        let folder = &home.folder;
        let mut saved = Saved { snapshots, ..Saved::default() };
        let (offset, mut producers) =
            newest_snapshot(folder, &mut saved.snapshots, trusted).await?.unwrap_or_default();
        saved.durable_snapshot = offset;
        // The batches between this snapshot and the log's start are gone, but a later one remembers them.
        if offset < first
            && let Some((_, later)) = newest_snapshot(folder, &mut saved.snapshots, Offset(i64::MAX)).await?
        {
            probe!("log.producers_adopted");
            producers.adopt_idle(later, first);
        }

        let path = folder.path_of(EPOCH_CHECKPOINT);
        if let Some(contents) = if_present(folder.disk().read(&path).await)?.filter(|bytes| !bytes.is_empty())
        {
            match Epochs::parse(&contents) {
                Some(epochs) => saved.epochs = epochs,
                None => {
                    warn!("{} is malformed, and is rebuilt from the log", path.display());
                    folder.remove(EPOCH_CHECKPOINT).await?;
                }
            }
        }
        let epochs = saved.epochs.truncated(trusted);
        let is_lost = epochs.latest().is_none() && home.marks.start.get() < trusted;
        let epochs_from = if is_lost { first } else { trusted };
        Ok(Self { producers, epochs, saved, producers_from: offset, epochs_from })
    }

    /// The first offset that has to be replayed.
    pub fn start(&self) -> Offset {
        self.producers_from.min(self.epochs_from)
    }

    /// Takes the snapshot that the roll to this segment took, in case that one was never written.
    pub fn enter_segment(&mut self, base: Offset) {
        if base > self.producers_from {
            self.saved.unwritten_snapshot = Some((base, self.producers.to_snapshot().into()));
        }
    }

    pub fn apply(&mut self, header: &BatchHeader) {
        if header.base_offset >= self.producers_from {
            self.producers.apply(header);
        }
        if header.base_offset >= self.epochs_from {
            self.epochs.assign(header.leader_epoch, header.base_offset);
        }
    }
}

/// The newest good snapshot at or before `limit`. Bad ones on the way to it are removed.
async fn newest_snapshot(
    folder: &Folder,
    snapshots: &mut Vec<Offset>,
    limit: Offset,
) -> Result<Option<(Offset, Producers)>> {
    while let Some(index) = snapshots.iter().rposition(|&offset| offset <= limit) {
        let name = Kind::Snapshot.file_name(snapshots[index]);
        let path = folder.path_of(&name);
        if let Some(producers) = Producers::from_snapshot(&folder.disk().read(&path).await?) {
            return Ok(Some((snapshots[index], producers)));
        }
        warn!("{} is corrupt, so producer state is rebuilt from the log", path.display());
        folder.remove(&name).await?;
        snapshots.remove(index);
    }
    Ok(None)
}
