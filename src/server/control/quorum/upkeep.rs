//! When snapshots are taken, and how far the log is trimmed (KIP-630).
//!
//! A snapshot ends at a committed batch, and the log always starts where one of the snapshots ends.

use std::io;
use std::time::Duration;

use klamm_clock::Instant;
use klamm_hooks::{mutant, probe};
use klamm_runtime::task::{self, Task};
use klamm_runtime::time;
use tracing::{info, warn};

use super::Quorum;
use crate::control::ControlError;
use crate::control::store::SnapshotFile;

/// How often retention is applied, besides after each snapshot.
const TRIM_INTERVAL: Duration = Duration::from_secs(60);

pub(super) struct Upkeep {
    writing: Option<Task<io::Result<SnapshotFile>>>,
    last_snapshot: Instant,
    /// When the passing of time will call for a snapshot.
    snapshot_at: Instant,
    trim_at: Instant,
}

impl Upkeep {
    pub fn new() -> Self {
        let now = time::instant();
        Self { writing: None, last_snapshot: now, snapshot_at: Instant::NEVER, trim_at: now + TRIM_INTERVAL }
    }

    pub fn next_deadline(&self) -> Instant {
        self.snapshot_at.min(self.trim_at)
    }

    /// Ends when the snapshot that is being written does. Cancelling loses nothing.
    pub async fn written(&mut self) -> io::Result<SnapshotFile> {
        let Some(task) = &mut self.writing else { return std::future::pending().await };
        let written = task.await;
        self.writing = None;
        written
    }

    pub async fn finish(&mut self) {
        if let Some(task) = self.writing.take() {
            _ = task.await;
        }
    }
}

impl Quorum {
    /// Call it on a settled driver, whose log is synced.
    pub(super) async fn keep_up(&mut self) -> Result<(), ControlError> {
        let now = time::instant();
        self.snapshot_if_due(now);
        if now >= self.upkeep.trim_at {
            self.upkeep.trim_at = now + TRIM_INTERVAL;
            self.trim().await?;
        }
        Ok(())
    }

    fn snapshot_if_due(&mut self, now: Instant) {
        let (upkeep, settings) = (&mut self.upkeep, &self.config.quorum);
        upkeep.snapshot_at = Instant::NEVER;
        let Some(state) =
            self.committed.whole_state().filter(|state| state.bytes > 0 && upkeep.writing.is_none())
        else {
            return;
        };
        let due =
            settings.snapshot_interval.map_or(Instant::NEVER, |interval| upkeep.last_snapshot + interval);
        if state.bytes < settings.snapshot_bytes && now < due {
            upkeep.snapshot_at = due;
            return;
        }
        let voters = self.raft.membership().records_at(state.end.offset);
        let mut state = state.clone();
        if mutant!("snapshot-named-inclusively") {
            state.end.offset = state.end.offset - 1;
        }
        upkeep.writing = Some(task::spawn(self.snapshots.write(state, voters)));
        upkeep.last_snapshot = now;
        self.committed.restart_count();
    }

    pub(super) fn note_snapshot(&mut self, written: io::Result<SnapshotFile>) {
        match written {
            Ok(file) => {
                info!("wrote a metadata snapshot of {} bytes at offset {}", file.size, file.id.offset);
                self.snapshots.add(file);
                self.raft.handle_snapshot_written(file.id);
                self.upkeep.trim_at = time::instant();
            }
            Err(error) => {
                warn!("cannot write a metadata snapshot, so the log is kept until the next: {error}")
            }
        }
    }

    /// Gives up the oldest snapshot, and the log up to the next, for as long as retention is exceeded.
    async fn trim(&mut self) -> Result<(), ControlError> {
        let mut start = self.raft.log().start();
        loop {
            let log_bytes = self.log.trim(start.offset).await?;
            self.snapshots.delete_before(start.offset).await?;
            let (files, settings) = (self.snapshots.files(), &self.config.quorum);
            let (Some(oldest), Some(next)) = (files.front(), files.get(1)) else { return Ok(()) };
            let bytes = log_bytes + files.iter().map(|file| file.size).sum::<u64>();
            let age_ms = time::wall_ms().saturating_sub(oldest.written_ms);
            let is_exceeded = settings.retention_bytes.is_some_and(|limit| bytes > limit)
                || settings.retention_ms.is_some_and(|limit| age_ms > limit);
            if !is_exceeded || next.id.offset <= start.offset || !self.raft.log().holds(next.id) {
                return Ok(());
            }
            probe!("raft.log_trimmed");
            start = next.id;
            self.raft.handle_trimmed(start);
        }
    }
}
