//! Putting a cleaned segment in the place of those that it covers, on the disk.
//!
//! The log reads from the new segment already, and readers of the old ones follow their files' names. Each step is
//! durable before the next, and recovery finishes or undoes whatever a stop leaves, as Kafka's does:
//!
//! 1. The new files are renamed from `.cleaned` to `.swap`. Once none is `.cleaned`, they count.
//! 2. The old segments are renamed `.deleted`, and their indexes removed.
//! 3. The new `.log` drops its suffix, and then its indexes do.
//!
//! A swap that has failed goes on from where it was. It has to end before any other segment leaves the disk.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::Duration;

use klamm_hooks::probe;
use klamm_protocol::Offset;
use klamm_runtime::sync::AsyncMutex;
use klamm_runtime::time;

use crate::files::{Handle, Litter};
use crate::formats::names::{Kind, SWAP};
use crate::segment::Segment;

#[derive(Clone, Copy)]
enum Step {
    RemoveSnapshots,
    Commit,
    RetireOld,
    NameLog,
    NameIndexes,
}

const STEPS: [Step; 5] =
    [Step::RemoveSnapshots, Step::Commit, Step::RetireOld, Step::NameLog, Step::NameIndexes];

pub struct Swap {
    log: Arc<Handle>,
    indexes: Vec<Arc<Handle>>,
    old: Vec<Arc<Handle>>,
    /// Producer snapshots that may speak of a transaction whose marker is going.
    snapshots: Vec<Offset>,
    delete_delay: Duration,
    steps_done: AtomicU8,
    running: AsyncMutex<()>,
}

impl Swap {
    pub(crate) fn new(
        new: &Segment,
        old: &[Segment],
        snapshots: Vec<Offset>,
        delete_delay: Duration,
    ) -> Self {
        let exists = |file: &&Arc<Handle>| match file.kind {
            Kind::Log => false,
            Kind::TransactionIndex => !new.aborted.is_empty(),
            _ => true,
        };
        Self {
            log: Arc::clone(&new.log),
            indexes: new.files().filter(exists).cloned().collect(),
            old: old.iter().map(|segment| Arc::clone(&segment.log)).collect(),
            snapshots,
            delete_delay,
            steps_done: AtomicU8::new(0),
            running: AsyncMutex::default(),
        }
    }

    pub(crate) fn is_done(&self) -> bool {
        usize::from(self.steps_done.load(Ordering::Acquire)) == STEPS.len()
    }

    /// Carries out what is left of it. It needs no lock of the partition's, and anybody may call it.
    pub async fn finish(self: &Arc<Self>) -> io::Result<()> {
        if self.is_done() {
            return Ok(());
        }
        let swap = Arc::clone(self);
        self.log.folder.disk().drive(async move { swap.run().await }).await
    }

    async fn run(&self) -> io::Result<()> {
        let _running = self.running.lock().await;
        while let Some(&step) = STEPS.get(usize::from(self.steps_done.load(Ordering::Acquire))) {
            self.take(step).await?;
            self.steps_done.fetch_add(1, Ordering::AcqRel);
        }
        Ok(())
    }

    async fn take(&self, step: Step) -> io::Result<()> {
        let folder = &self.log.folder;
        match step {
            Step::RemoveSnapshots if self.snapshots.is_empty() => return Ok(()),
            Step::RemoveSnapshots => {
                for &offset in &self.snapshots {
                    folder.remove(&Kind::Snapshot.file_name(offset)).await?;
                }
            }
            Step::Commit => {
                for file in self.indexes.iter().chain([&self.log]) {
                    file.change_suffix(SWAP).await?;
                }
            }
            Step::RetireOld => {
                for old in &self.old {
                    old.retire().await?;
                    for kind in Kind::INDEXES {
                        folder.remove(&kind.file_name(old.base)).await?;
                    }
                }
            }
            Step::NameLog => self.log.change_suffix("").await?,
            Step::NameIndexes => {
                for index in &self.indexes {
                    index.change_suffix("").await?;
                }
            }
        }
        folder.sync().await?;
        if matches!(step, Step::NameIndexes) {
            probe!("cleaner.swapped");
            for old in &self.old {
                old.release();
                folder
                    .volume
                    .trash
                    .add(time::instant() + self.delete_delay, Litter::Segment(Arc::clone(old)));
            }
        }
        Ok(())
    }
}
