//! A log's last flush.
//!
//! On its own it takes about five syncs. When many logs of a directory close, all but the first few only stage
//! their files, and the directory makes them durable together with two syncs of its file system: one before
//! the drafts replace the old files (KAFKA-16541), and one after. Until then a staged log claims nothing.

use std::io;
use std::sync::Arc;

use klamm_protocol::Offset;
use klamm_runtime::time;

use super::flush::Scope;
use super::{Flushed, Health, Log, Marks};
use crate::Result;
use crate::files::Folder;
use crate::formats::names::Kind;

/// A closed log whose files are written, and wait for the syncs of its directory.
pub(crate) struct Staged {
    pub(super) folder: Arc<Folder>,
    pub(super) marks: Arc<Marks>,
    pub(super) end: Offset,
    pub(super) drafts: Vec<String>,
    pub(super) obsolete_snapshots: Vec<Offset>,
}

impl Log {
    /// Leaves the files so that the next start, Klamm's or Kafka's, can trust them once
    /// [`Storage::close`](crate::Storage::close) has run. The log takes no more writes. A running flush is
    /// waited for, and a planned one will do nothing.
    pub async fn close(&mut self) -> Result<()> {
        if matches!(self.health, Health::Closed | Health::Deleted) {
            return Ok(());
        }
        self.check_writable()?;
        self.settle_swap().await?;
        self.health = Health::Closed;
        let (flush, home) = (self.plan(Scope::Everything, time::instant()), self.home.clone());
        let finish = async move {
            if flush.can_be_staged()
                && let Some(directory) = home.checkpoint.joint_closer(&home.folder).await
            {
                directory.adopt(flush.stage(home.marks).await?);
                return io::Result::Ok(None);
            }
            Ok(Some(flush.run().await))
        };
        if let Some(Flushed { flush, outcome }) = self.home.folder.disk().drive(finish).await? {
            self.book(flush, outcome)?;
            self.home.marks.set_closed_cleanly();
        }
        self.segments.iter().for_each(|segment| segment.release_descriptors());
        Ok(())
    }
}

impl Staged {
    /// For after the first sync.
    pub async fn adopt_drafts(&self) -> io::Result<()> {
        for name in &self.drafts {
            self.folder.adopt_draft(name).await?;
        }
        Ok(())
    }

    /// For after the second.
    pub async fn finish(&self) -> io::Result<()> {
        for &offset in &self.obsolete_snapshots {
            self.folder.remove(&Kind::Snapshot.file_name(offset)).await?;
        }
        self.marks.recovery_point.set(self.end);
        self.marks.set_closed_cleanly();
        Ok(())
    }
}
