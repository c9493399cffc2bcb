//! The metadata that a prefix of the log gives.

use std::path::Path;

use klamm_metadata::{Image, KRAFT_VERSION, Replay};
use klamm_protocol::batch::RecordBatch;
use klamm_raft::{LogEnd, Membership};
use klamm_runtime::fs::Disk;

use super::checkpoint::{self, Entry};
use crate::control::ControlError;

#[derive(Clone, Debug)]
pub struct Replayed {
    pub replay: Replay,
    /// Where the prefix ends, which is always at the end of a batch or a snapshot.
    pub end: LogEnd,
    /// How much log it holds beyond the last snapshot.
    pub bytes: u64,
    /// Of its last batch.
    pub timestamp: i64,
}

impl Replayed {
    pub fn nothing() -> Self {
        Self { replay: Replay::default(), end: LogEnd::EMPTY, bytes: 0, timestamp: 0 }
    }

    /// Starts from nothing, so that the snapshot replaces all state (KAFKA-14894). Its voters go into
    /// `membership`.
    pub async fn from_snapshot(
        disk: &Disk,
        path: &Path,
        id: LogEnd,
        membership: &mut Membership,
    ) -> Result<Self, ControlError> {
        let (mut replay, last) = (Replay::default(), id.offset - 1);
        checkpoint::read(disk, path, |entry| match entry {
            Entry::Data(value) => replay.apply_bytes(last, value).map_err(|error| error.to_string()),
            Entry::Control(record) => membership.read(last, &record).map_err(|error| error.to_string()),
        })
        .await?;
        replay.skip_to(last);
        let mut replayed = Self { replay, end: id, ..Self::nothing() };
        replayed.note_kraft_version(membership);
        Ok(replayed)
    }

    pub fn image(&self) -> &Image {
        self.replay.image()
    }

    /// Whether a controller has seeded the log.
    pub fn is_seeded(&self) -> bool {
        self.image().features().level(klamm_metadata::METADATA_VERSION) > 0
    }

    /// Replays the next batch, whose control records `membership` has read.
    pub fn apply(&mut self, batch: &RecordBatch, membership: &Membership) -> Result<(), String> {
        let header = batch.header();
        let flaw = |problem: String| format!("in the batch at offset {}, {problem}", header.base_offset);
        if !header.is_control() {
            for record in batch.records() {
                let record = record.map_err(|error| flaw(error.to_string()))?;
                // Some releases of Kafka could end a snapshot inside a batch (KAFKA-17713).
                if record.offset >= self.end.offset {
                    let value = record.value.unwrap_or_default();
                    self.replay.apply_bytes(record.offset, value).map_err(|error| flaw(error.to_string()))?;
                }
            }
        }
        self.replay.skip_to(header.last_offset());
        self.end = LogEnd { offset: header.next_offset(), epoch: header.leader_epoch };
        self.bytes += batch.size() as u64;
        self.timestamp = header.max_timestamp;
        self.note_kraft_version(membership);
        Ok(())
    }

    fn note_kraft_version(&mut self, membership: &Membership) {
        let level = membership.kraft_version_at(self.end.offset);
        if level != self.image().features().level(KRAFT_VERSION) {
            self.replay.set_kraft_version(level);
        }
    }
}
