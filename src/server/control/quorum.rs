//! The raft driver: it owns the metadata log, and carries out what [`Raft`] asks for.
//!
//! Invariants:
//! - Every write and sync runs on the quorum's own threads, so a stalled data disk or a busy I/O pool
//!   cannot hold up a commit, and a slow sync cannot hold up the controller listener.
//! - A batch is synced before the next is appended. Recovery relies on it to tell a torn tail from damage.
//! - After a failed write or sync nothing more is written: the page cache may have dropped the bytes.

use std::path::PathBuf;
use std::sync::Arc;

use klamm_config::LogConfig;
use klamm_hooks::observe;
use klamm_log::{Log, METADATA_FOLDER, Storage};
use klamm_protocol::Offset;
use klamm_protocol::batch::ValidBatch;
use klamm_raft::{ControlRecord, Effect, LogEnd, Raft, Unsynced};
use klamm_runtime::fs::Disk;
use klamm_runtime::sync::{AsyncMutex, Watch};
use klamm_runtime::time;
use tracing::info;

use super::ControlError;
use super::store::{Repairs, quorum_state};

pub(super) struct Quorum {
    raft: Raft,
    /// Locked only by the job that is writing to it on `disk`.
    log: Arc<AsyncMutex<Log>>,
    disk: Disk,
    folder: PathBuf,
    end: Offset,
    high_watermark: Option<Offset>,
    /// Raft as of its last step, for those who only look.
    view: Watch<Raft>,
}

impl Quorum {
    /// Recovers the log that a survey found to end at `end`, and runs until this node leads.
    /// Opening the log syncs whatever a killed process left in the page cache.
    pub(super) async fn open(
        raft: Raft,
        (repairs, end): (Repairs, LogEnd),
        storage: Storage,
        config: Arc<LogConfig>,
        disk: Disk,
    ) -> Result<Self, ControlError> {
        let folder = storage.metadata_dir().join(METADATA_FOLDER);
        let on_disk = disk.clone();
        let recover = async move {
            repairs.carry_out(&on_disk).await?;
            Ok::<_, ControlError>(storage.open_metadata_log(config).await?)
        };
        let log = disk.drive(recover).await?;
        if log.end_offset() != end.offset {
            let problem =
                format!("it was read up to offset {}, but recovered to {}", end.offset, log.end_offset());
            return Err(ControlError::unreadable(&folder, problem));
        }
        let mut quorum = Self {
            view: Watch::new(raft.clone()),
            raft,
            log: Arc::new(AsyncMutex::new(log)),
            disk,
            folder,
            end: end.offset,
            high_watermark: None,
        };
        quorum.settle().await?;
        Ok(quorum)
    }

    pub(super) fn view(&self) -> &Watch<Raft> {
        &self.view
    }

    /// The offset that the next record will get.
    pub(super) fn end(&self) -> Offset {
        self.end
    }

    /// Whether everything below `end` is committed.
    pub(super) fn has_committed(&self, end: Offset) -> bool {
        self.high_watermark >= Some(end)
    }

    /// Appends a batch as the leader, and syncs it.
    pub(super) async fn append(&mut self, batch: ValidBatch) -> Result<(), ControlError> {
        self.write(batch).await?;
        self.settle().await
    }

    pub(super) async fn close(self) -> Result<(), ControlError> {
        let log = self.log;
        Ok(self.disk.drive(async move { log.lock().await.close().await }).await?)
    }

    /// Carries out effects until there are none.
    async fn settle(&mut self) -> Result<(), ControlError> {
        while let Some(effect) = self.raft.poll() {
            observe!(effect);
            match effect {
                Effect::StoreState(unsynced) => self.store(unsynced).await?,
                Effect::BeginEpoch(start) => {
                    info!("leading the metadata quorum in epoch {} from offset {}", start.epoch, self.end);
                    self.write(ControlRecord::batch(&start.records, time::wall_ms())).await?;
                }
                Effect::Commit(offset) => self.high_watermark = Some(offset),
            }
        }
        self.view.set(self.raft.clone());
        Ok(())
    }

    async fn store(&mut self, unsynced: Unsynced) -> Result<(), ControlError> {
        let text = quorum_state::render(unsynced.state(), &self.raft);
        let (disk, folder) = (self.disk.clone(), self.folder.clone());
        let store = async move { quorum_state::store(&disk, &folder, unsynced, text).await };
        self.raft.handle_state_synced(self.disk.drive(store).await?);
        Ok(())
    }

    async fn write(&mut self, batch: ValidBatch) -> Result<(), ControlError> {
        let (log, epoch) = (Arc::clone(&self.log), self.raft.epoch());
        let write = async move {
            let mut log = log.lock().await;
            log.append(batch, epoch, time::now()).await?;
            log.flush().await?;
            Ok::<_, klamm_log::Error>((log.end_offset(), log.recovery_point()))
        };
        let (end, durable) = self.disk.drive(write).await?;
        self.end = end;
        self.raft.handle_appended(end);
        self.raft.handle_log_synced(durable);
        Ok(())
    }
}
