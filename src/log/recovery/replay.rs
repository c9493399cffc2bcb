//! Rebuilds producer state and epoch history: from their files as far as those can be trusted, and
//! from batch headers after that.

use std::collections::VecDeque;

use klamm_hooks::{mutant, probe};
use klamm_protocol::batch::{BatchHeader, EndMarker};
use klamm_protocol::{LeaderEpoch, Offset};
use tracing::{error, warn};

use crate::epochs::Epochs;
use crate::error::if_present;
use crate::files::Folder;
use crate::formats::names::{EPOCH_CHECKPOINT, Kind};
use crate::partition::{Home, Saved};
use crate::producers::Producers;
use crate::segment::{AbortedTransaction, Segment, Walk, visit_headers};
use crate::{Error, Result};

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
        if offset < first {
            producers.forget_transactions();
            let newest = newest_snapshot(folder, &mut saved.snapshots, Offset(i64::MAX)).await?;
            if let Some((taken, mut later)) = newest {
                probe!("log.producers_adopted");
                if taken < first {
                    later.forget_transactions();
                }
                producers.adopt_idle(later, first);
            }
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

    /// An epoch may begin in damage that has been stepped over. If it seemed to begin later, a follower would keep
    /// records that the leader does not have, or cut its own sound copy of the damaged ones.
    pub fn skip_to(&mut self, offset: Offset, next_epoch: LeaderEpoch) {
        if offset > self.epochs_from && !mutant!("epoch-lost-with-damage") {
            self.epochs.adopt(&self.saved.epochs, self.epochs_from..offset, next_epoch);
        }
    }

    /// The history can be saved without the epochs before a new log start that a crash then takes back.
    pub async fn recall_epochs(&mut self, segments: &VecDeque<Segment>, start: Offset) -> Result<()> {
        let Some(until) = self.epochs.first_start().filter(|&until| until > start) else { return Ok(()) };
        let mut earlier = Epochs::default();
        for segment in segments.iter().filter(|segment| segment.end > start) {
            let note = |batch: &BatchHeader| earlier.assign(batch.leader_epoch, batch.base_offset);
            match visit_headers(segment, segment.base, until, note).await {
                Err(damage @ Error::Damaged { .. }) => error!("{damage}"),
                outcome => outcome?,
            }
        }
        self.epochs.prepend(earlier);
        Ok(())
    }

    /// Gives the transaction that the batch aborts.
    pub fn apply(&mut self, header: &BatchHeader, marker: Option<EndMarker>) -> Option<AbortedTransaction> {
        if header.base_offset >= self.epochs_from {
            self.skip_to(header.base_offset, header.leader_epoch);
            self.epochs.assign(header.leader_epoch, header.base_offset);
            self.epochs_from = header.next_offset();
        }
        if header.base_offset >= self.producers_from { self.producers.apply(header, marker) } else { None }
    }

    /// Applies the rest of a segment that knows its aborted transactions already.
    pub async fn apply_all(&mut self, mut walk: Walk) -> Result<()> {
        while let Some((position, header)) = walk.next().await? {
            self.apply(&header, walk.cursor.marker(position, &header).await?);
        }
        Ok(())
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
