//! A log's side of a move to another directory. The copy is made by [`Transfer`](crate::Transfer).

use std::sync::Arc;

use klamm_protocol::Offset;
use klamm_runtime::time;

use super::flush::Scope;
use super::{Flushed, Log};
use crate::Result;
use crate::files::Handle;

/// A log's segments at one moment, oldest first.
pub struct Holdings(pub(crate) Vec<Holding>);

pub(crate) struct Holding {
    pub log: Arc<Handle>,
    pub cuts: u32,
    pub size: u32,
    pub end: Offset,
    /// `None` until they are complete.
    pub indexes: Option<Vec<Arc<Handle>>>,
}

impl Log {
    pub fn holdings(&self) -> Result<Holdings> {
        self.check_writable()?;
        let holdings = self.segments.iter().map(|segment| Holding {
            log: Arc::clone(&segment.log),
            cuts: segment.log.cuts(),
            size: segment.size,
            end: segment.end,
            indexes: segment.sealed.then(|| segment.files().skip(1).cloned().collect()),
        });
        Ok(Holdings(holdings.collect()))
    }

    /// Leaves the files as a clean stop would, but the log open. Flushes and rounds of compaction are void.
    pub(crate) async fn seal(&mut self) -> Result<()> {
        self.check_writable()?;
        self.settle_swap().await?;
        let (folder, disk) = (Arc::clone(&self.home.folder), self.home.folder.disk().clone());
        let voided = Arc::clone(&folder);
        disk.drive(async move { voided.void_flushes().await }).await;
        let flush = self.plan(Scope::Everything, time::instant());
        let run = async move {
            let flushed = flush.run().await;
            *folder.flushing.lock().await = false;
            flushed
        };
        let Flushed { flush, outcome } = disk.drive(run).await;
        self.book(flush, outcome)
    }

    /// Goes on in the files of `copy`, with all that it knows beyond them.
    pub(crate) fn continue_in(&mut self, mut copy: Self) {
        self.mark_deleted();
        copy.home.folder.succeed(&self.home.folder);
        std::mem::swap(&mut copy.epochs, &mut self.epochs);
        std::mem::swap(&mut copy.producers, &mut self.producers);
        std::mem::swap(&mut copy.tenure, &mut self.tenure);
        *self = copy;
    }
}
