//! The open metadata log.
//!
//! Every read, write and sync runs on the quorum's own thread, so a stalled data disk or a busy I/O pool
//! cannot hold up a commit, and a slow sync cannot hold up the controller listener. Any error is final: after
//! a failed sync, the page cache may have dropped the bytes.

use std::sync::Arc;

use bytes::Bytes;
use klamm_config::LogConfig;
use klamm_hooks::observe;
use klamm_log::{Bound, Log, METADATA_FOLDER, Storage};
use klamm_protocol::{LeaderEpoch, Offset};
use klamm_runtime::fs::Disk;
use klamm_runtime::sync::AsyncMutex;
use klamm_runtime::time;

use super::Repairs;
use crate::control::ControlError;

/// Runs `$work` with the log, on the quorum's thread.
macro_rules! on_disk {
    ($self:ident, |$log:ident| $work:expr) => {{
        let log = Arc::clone(&$self.log);
        let work = async move {
            let $log = &mut *log.lock().await;
            Ok::<_, klamm_log::Error>($work)
        };
        $self.disk.drive(work).await.map_err(ControlError::from)
    }};
}

pub struct MetadataLog {
    /// Locked only by the job that is working on it.
    log: Arc<AsyncMutex<Log>>,
    disk: Disk,
    /// The last write and its offset, which is what nearly every read asks for.
    latest: Option<(Offset, Bytes)>,
}

impl MetadataLog {
    /// Recovers the log that a survey found to end at `end`, and syncs whatever a killed process left in the
    /// page cache.
    pub async fn open(
        storage: Storage,
        config: Arc<LogConfig>,
        disk: Disk,
        (repairs, end): (Repairs, Offset),
    ) -> Result<Self, ControlError> {
        let (folder, on_disk) = (storage.metadata_dir().join(METADATA_FOLDER), disk.clone());
        let recover = async move {
            repairs.carry_out(&on_disk).await?;
            Ok::<_, ControlError>(storage.open_metadata_log(config).await?)
        };
        let log = disk.drive(recover).await?;
        if log.end_offset() != end {
            let problem = format!("it was read up to offset {end}, but recovered to {}", log.end_offset());
            return Err(ControlError::unreadable(&folder, problem));
        }
        observe!(crate::MetadataRecovered);
        Ok(Self { log: Arc::new(AsyncMutex::new(log)), disk, latest: None })
    }

    /// Appends whole batches that continue the log.
    pub async fn write(&mut self, batches: Bytes) -> Result<(), ControlError> {
        let bytes = batches.clone();
        let (base, stored) = on_disk!(self, |log| {
            (log.end_offset(), log.append_replicated(bytes, LeaderEpoch(i32::MAX), time::now()).await?)
        })?;
        assert_eq!(stored, batches.len(), "the log takes every batch that raft has admitted");
        self.latest = Some((base, batches));
        Ok(())
    }

    /// Gives the offset below which the log is durable.
    pub async fn sync(&mut self) -> Result<Offset, ControlError> {
        on_disk!(self, |log| log.flush().await.map(|()| log.recovery_point())?)
    }

    /// Whole batches from the one that holds `from`: about `max_bytes` of them, and at least one.
    pub async fn read(&self, from: Offset, max_bytes: usize) -> Result<Bytes, ControlError> {
        match &self.latest {
            Some((base, bytes)) if *base == from && bytes.len() <= max_bytes => Ok(bytes.clone()),
            _ => on_disk!(self, |log| match log.read(from, Bound::LogEnd, max_bytes, true).await?.range {
                Some(range) => range.read().await?,
                None => Bytes::new(),
            }),
        }
    }

    /// Gives the new end, which is lower than `at` if that lies inside a batch.
    pub async fn truncate(&mut self, at: Offset) -> Result<Offset, ControlError> {
        self.latest = None;
        on_disk!(self, |log| log.truncate_to(at).await.map(|()| log.end_offset())?)
    }

    /// Drops every record, and goes on at `start`.
    pub async fn restart_at(&mut self, start: Offset) -> Result<(), ControlError> {
        self.latest = None;
        on_disk!(self, |log| log.restart_at(start).await?)
    }

    /// Deletes the segments that lie wholly before `start`, and gives the size of those that are left.
    pub async fn trim(&mut self, start: Offset) -> Result<u64, ControlError> {
        on_disk!(self, |log| {
            log.advance_high_watermark(start);
            log.follow_start(start);
            log.apply_retention(time::now()).await?;
            log.flush().await?;
            log.size()
        })
    }

    pub async fn close(&mut self) -> Result<(), ControlError> {
        on_disk!(self, |log| log.close().await?)
    }
}
