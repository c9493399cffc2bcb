//! Checkpoint files (KIP-630): batches of records between a header and a footer.
//!
//! | File | Holds |
//! |---|---|
//! | `bootstrap.checkpoint`, in every directory | The records that seed an empty metadata log |
//! | The all-zero checkpoint, in the metadata folder | The first voters of a dynamic quorum. Kafka after 4.3 also puts the seed here. |
//! | Any other, named by its end offset and epoch | All metadata below that offset |

use std::path::Path;

use bytes::Bytes;
use klamm_log::{METADATA_FOLDER, replace_file};
use klamm_metadata::MetadataVersion;
use klamm_protocol::batch::{BatchBuilder, Record, ValidBatch};
use klamm_protocol::records::control::{KRaftVersionRecord, SnapshotFooterRecord, SnapshotHeaderRecord};
use klamm_protocol::records::metadata::MetadataRecord;
use klamm_protocol::{LeaderEpoch, Offset};
use klamm_raft::{ControlRecord, ControlRecordError, LogEnd, VoterSet};
use klamm_runtime::fs::Disk;
use klamm_runtime::time;

use super::folder::snapshot_path;
use super::scan::{Scan, Scanned};
use crate::control::ControlError;

pub(super) const BOOTSTRAP_FILE: &str = "bootstrap.checkpoint";
/// A batch takes no further record once it is this large.
const BATCH_BYTES: usize = 1 << 20;

/// A record of a checkpoint.
pub(super) enum Entry {
    Control(ControlRecord),
    /// The value of a metadata record.
    Data(Bytes),
}

impl Entry {
    fn of(record: Record, is_control: bool) -> Result<Self, ControlRecordError> {
        if is_control {
            ControlRecord::decode(&record).map(Self::Control)
        } else {
            Ok(Self::Data(record.value.unwrap_or_default()))
        }
    }
}

/// Writes `bootstrap.checkpoint` into `dir`, atomically and durably.
pub async fn write_bootstrap(
    disk: &Disk,
    dir: &Path,
    records: &[MetadataRecord],
) -> Result<(), ControlError> {
    let mut encoder = Encoder::new(LeaderEpoch(0), time::wall_ms(), Vec::new());
    // The records that seed a cluster have the same version at every level.
    records.iter().for_each(|record| encoder.push(&MetadataVersion::OLDEST.encode(record)));
    disk.create_dir_all(dir).await?;
    Ok(replace_file(disk, &dir.join(BOOTSTRAP_FILE), encoder.finish()).await?)
}

/// Writes the all-zero checkpoint, which makes the quorum a dynamic one, atomically and durably.
pub async fn write_first_voters(
    disk: &Disk,
    metadata_dir: &Path,
    voters: &VoterSet,
) -> Result<(), ControlError> {
    let quorum = vec![
        ControlRecord::KRaftVersion(KRaftVersionRecord { kraft_version: 1, ..Default::default() }),
        ControlRecord::Voters(voters.to_record()),
    ];
    let folder = metadata_dir.join(METADATA_FOLDER);
    disk.create_dir_all(&folder).await?;
    let contents = Encoder::new(LeaderEpoch(0), time::wall_ms(), quorum).finish();
    replace_file(disk, &snapshot_path(&folder, LogEnd::EMPTY), contents).await?;
    Ok(disk.sync_dir(metadata_dir).await?)
}

/// Lays out the bytes of a checkpoint.
pub(super) struct Encoder {
    bytes: Vec<u8>,
    open: BatchBuilder,
    next: Offset,
    epoch: LeaderEpoch,
    timestamp: i64,
}

impl Encoder {
    /// `epoch` and `timestamp` are those of the last record covered, and `quorum` tells of the voters.
    pub(super) fn new(epoch: LeaderEpoch, timestamp: i64, quorum: Vec<ControlRecord>) -> Self {
        let header = SnapshotHeaderRecord { last_contained_log_timestamp: timestamp, ..Default::default() };
        let opening = [vec![ControlRecord::SnapshotHeader(header)], quorum].concat();
        let mut encoder =
            Self { bytes: Vec::new(), open: BatchBuilder::new(), next: Offset(0), epoch, timestamp };
        encoder.add(ControlRecord::batch(&opening, timestamp));
        encoder
    }

    /// Adds the value of a metadata record.
    pub(super) fn push(&mut self, value: &[u8]) {
        if self.open.size() + value.len() > BATCH_BYTES {
            self.close_batch();
        }
        self.open.push(self.timestamp, None, Some(value));
    }

    pub(super) fn finish(mut self) -> Bytes {
        self.close_batch();
        let footer = ControlRecord::SnapshotFooter(SnapshotFooterRecord::default());
        self.add(ControlRecord::batch(&[footer], self.timestamp));
        self.bytes.into()
    }

    fn close_batch(&mut self) {
        if !self.open.is_empty() {
            let batch = std::mem::replace(&mut self.open, BatchBuilder::new()).build();
            self.add(batch);
        }
    }

    fn add(&mut self, mut batch: ValidBatch) {
        batch.assign(self.next, self.epoch);
        self.next = batch.header().next_offset();
        batch.slices().into_iter().for_each(|slice| self.bytes.extend_from_slice(slice));
    }
}

/// The records that `bootstrap.checkpoint` in `dir` seeds a cluster with, if there is such a file.
pub async fn read_bootstrap(disk: &Disk, dir: &Path) -> Result<Option<Vec<MetadataRecord>>, ControlError> {
    let path = dir.join(BOOTSTRAP_FILE);
    if !disk.exists(&path).await? {
        return Ok(None);
    }
    let mut records = Vec::new();
    read(disk, &path, |entry| {
        if let Entry::Data(value) = entry {
            records.push(decode(value)?);
        }
        Ok(())
    })
    .await?;
    Ok(Some(records))
}

pub(super) fn decode(value: Bytes) -> Result<MetadataRecord, String> {
    MetadataRecord::decode(value).map(|(record, _)| record).map_err(|error| error.to_string())
}

/// Shows every record of a checkpoint to `visit`. A checkpoint is renamed into place only when it
/// is complete, so any flaw in it is damage.
pub(super) async fn read(
    disk: &Disk,
    path: &Path,
    mut visit: impl FnMut(Entry) -> Result<(), String>,
) -> Result<(), ControlError> {
    let mut scan = Scan::open(disk, path).await?;
    let mut complete = false;
    loop {
        let position = scan.position();
        let flaw = |problem: String| ControlError::unreadable(path, format!("at byte {position}, {problem}"));
        let batch = match scan.next().await? {
            Scanned::Batch(batch) => batch,
            Scanned::Bad(error) => return Err(flaw(error.to_string())),
            Scanned::End if complete => return Ok(()),
            Scanned::End => return Err(flaw("it ends without a footer".into())),
        };
        for record in batch.records() {
            let record = record.map_err(|error| flaw(error.to_string()))?;
            let entry =
                Entry::of(record, batch.header().is_control()).map_err(|error| flaw(error.to_string()))?;
            complete = matches!(entry, Entry::Control(ControlRecord::SnapshotFooter(_)));
            visit(entry).map_err(flaw)?;
        }
    }
}
