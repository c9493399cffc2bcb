//! Reading the whole metadata folder without changing it.
//!
//! A torn tail has to be told from damage, because cutting the log at damage would silently drop
//! topics. The raft driver syncs each batch before it appends the next, so only the very last batch
//! can be unfinished. A bad batch with anything after it had been synced, and stops the start.

use std::fmt::Display;
use std::path::Path;

use klamm_log::METADATA_FOLDER;
use klamm_metadata::{MetadataVersion, Replay};
use klamm_protocol::Offset;
use klamm_protocol::batch::{BatchHeader, RecordBatch};
use klamm_protocol::records::metadata::MetadataRecord;
use klamm_raft::{ControlRecord, ElectionState, LogEnd, Membership, Source};
use klamm_runtime::fs::Disk;

use super::checkpoint::{self, BOOTSTRAP_FILE, Entry};
use super::folder::{Folder, Repairs, Tail, snapshot_path};
use super::quorum_state;
use super::scan::{Scan, Scanned};
use crate::control::ControlError;

/// What the metadata folder holds.
pub struct Survey {
    pub membership: Membership,
    pub election: Option<ElectionState>,
    pub log_end: LogEnd,
    /// The metadata at the log's end. It is committed only once a new epoch has begun.
    pub replay: Replay,
    /// What to seed the log with. Empty if it has been seeded.
    pub bootstrap: Vec<MetadataRecord>,
    pub repairs: Repairs,
}

impl Survey {
    /// Refuses metadata that is damaged, or that asks for what Klamm does not do.
    pub async fn take(
        disk: &Disk,
        metadata_dir: &Path,
        membership: Membership,
    ) -> Result<Self, ControlError> {
        let folder = Folder::list(disk, metadata_dir.join(METADATA_FOLDER)).await?;
        let election = quorum_state::read(disk, &folder.path).await?;
        let snapshot = folder.snapshots.last().copied();
        let mut reader = Reader {
            membership,
            replay: Replay::default(),
            bootstrap: Vec::new(),
            snapshot: snapshot.unwrap_or(LogEnd::EMPTY),
            end: LogEnd::EMPTY,
        };
        if let Some(id) = snapshot {
            reader.read_snapshot(disk, &snapshot_path(&folder.path, id)).await?;
        }
        let tail = reader.read_log(disk, &folder).await?;
        let Reader { membership, replay, bootstrap, end, .. } = reader;

        check_supported(&replay, &folder.path)?;
        let bootstrap = match replay.image().features().metadata_version() {
            Some(_) => Vec::new(),
            None => seed(disk, metadata_dir, bootstrap).await?,
        };
        Ok(Self { membership, election, log_end: end, replay, bootstrap, repairs: Repairs { folder, tail } })
    }
}

fn check_supported(replay: &Replay, path: &Path) -> Result<(), ControlError> {
    let image = replay.image();
    image.features().check().map_err(|error| ControlError::unsupported(path, error))?;
    // Credentials and tokens need no check: without a SASL listener they let nobody in.
    let unenforced = [
        (image.acls().count(), "ACLs", "kafka-acls.sh --remove"),
        (image.quotas().count(), "client quotas", "kafka-configs.sh --alter --delete-config"),
    ];
    match unenforced.into_iter().find(|(count, ..)| *count > 0) {
        Some((count, what, tool)) => {
            let problem = format!(
                "the cluster has {what} ({count}), and this release of Klamm cannot enforce them. To run \
                 without them, remove them with `{tool}` while Kafka runs the cluster"
            );
            Err(ControlError::unsupported(path, problem))
        }
        None => Ok(()),
    }
}

/// The formatter's records: from the all-zero checkpoint, or else from `bootstrap.checkpoint`.
async fn seed(
    disk: &Disk,
    metadata_dir: &Path,
    from_snapshot: Vec<MetadataRecord>,
) -> Result<Vec<MetadataRecord>, ControlError> {
    let (path, records) = if from_snapshot.is_empty() {
        let records = checkpoint::read_bootstrap(disk, metadata_dir).await?;
        (
            metadata_dir.join(BOOTSTRAP_FILE),
            records.unwrap_or_else(|| MetadataVersion::LATEST.bootstrap_records()),
        )
    } else {
        (snapshot_path(&metadata_dir.join(METADATA_FOLDER), LogEnd::EMPTY), from_snapshot)
    };
    let mut trial = Replay::default();
    for (offset, record) in (0..).zip(&records) {
        trial.apply(Offset(offset), record).map_err(|error| ControlError::unreadable(&path, error))?;
    }
    if trial.image().features().metadata_version().is_none() || trial.image().features().check().is_err() {
        let levels: Vec<_> =
            trial.image().features().finalized().map(|(name, level)| format!("{name:?} = {level}")).collect();
        let problem = format!(
            "Klamm cannot start a cluster with the feature levels [{}]. The cluster has never run, so \
             empty its directories and format them with `klamm storage format`",
            levels.join(", ")
        );
        return Err(ControlError::unsupported(&path, problem));
    }
    check_supported(&trial, &path)?;
    Ok(records)
}

struct Reader {
    membership: Membership,
    replay: Replay,
    bootstrap: Vec<MetadataRecord>,
    /// The newest snapshot. The log below it is checked, but not replayed.
    snapshot: LogEnd,
    /// How far the log has been read.
    end: LogEnd,
}

impl Reader {
    async fn read_snapshot(&mut self, disk: &Disk, path: &Path) -> Result<(), ControlError> {
        let last_offset = self.snapshot.offset - 1;
        checkpoint::read(disk, path, |entry| match (last_offset.known(), entry) {
            (Some(offset), entry) => self.apply(offset, entry),
            // The all-zero checkpoint is not state: it says what the first leader has to write.
            (None, Entry::Control(record)) => self.note(&record, Source::Bootstrap),
            (None, Entry::Data(value)) => checkpoint::decode(value).map(|record| self.bootstrap.push(record)),
        })
        .await
    }

    async fn read_log(&mut self, disk: &Disk, folder: &Folder) -> Result<Tail, ControlError> {
        let mut tail = Tail::Whole;
        let mut last_read = (folder.segment(self.snapshot.offset), 0);
        for &base in &folder.segments {
            let path = folder.segment(base);
            // What the snapshot covers may have been trimmed away.
            if base < self.end.offset || base > self.end.offset.max(self.snapshot.offset) {
                let problem = format!("this segment starts at offset {base} instead");
                return Err(self.damage(&path, 0, problem));
            }
            self.end.offset = base;
            let is_last = folder.segments.last() == Some(&base);
            let sound_bytes;
            (tail, sound_bytes) = self.read_segment(disk, &path, is_last).await?;
            last_read = (path, sound_bytes);
        }
        if self.end.offset < self.snapshot.offset {
            tail = Tail::Overtaken(self.snapshot.offset);
        }
        if self.end.offset <= self.snapshot.offset {
            self.end = self.snapshot;
        }
        match folder.witness.filter(|&reached| reached > self.end.offset) {
            Some(reached) => {
                let problem =
                    format!("it ends here, but {:020}.snapshot shows that it was longer", reached.0);
                Err(self.damage(&last_read.0, last_read.1, problem))
            }
            None => Ok(tail),
        }
    }

    /// Also gives the length of the segment's sound part.
    async fn read_segment(
        &mut self,
        disk: &Disk,
        path: &Path,
        is_last: bool,
    ) -> Result<(Tail, u64), ControlError> {
        let mut scan = Scan::open(disk, path).await?;
        loop {
            let position = scan.position();
            let flaw = match scan.next().await? {
                Scanned::End => return Ok((Tail::Whole, position)),
                Scanned::Bad(error) => error.to_string(),
                Scanned::Batch(batch) => match self.misfit(batch.header()) {
                    Some(flaw) => flaw,
                    None => {
                        self.replay_batch(&batch).map_err(|problem| {
                            let offset = batch.header().base_offset;
                            ControlError::unreadable(
                                path,
                                format!("in the batch at offset {offset}, {problem}"),
                            )
                        })?;
                        continue;
                    }
                },
            };
            if is_last && !scan.continues_after(position, self.end.offset).await? {
                return Ok((Tail::TornAt(position), position));
            }
            return Err(self.damage(path, position, flaw));
        }
    }

    /// No checksum covers a batch's offset and epoch, so they are held against the batch before.
    fn misfit(&self, header: &BatchHeader) -> Option<String> {
        if header.base_offset != self.end.offset || header.last_offset_delta < 0 {
            Some(format!("the batch claims the offsets {} to {}", header.base_offset, header.last_offset()))
        } else if header.leader_epoch < self.end.epoch {
            Some(format!("the epoch falls from {} to {}", self.end.epoch, header.leader_epoch))
        } else {
            None
        }
    }

    fn replay_batch(&mut self, batch: &RecordBatch) -> Result<(), String> {
        let header = batch.header();
        if header.next_offset() > self.snapshot.offset {
            for record in batch.records() {
                let record = record.map_err(|error| error.to_string())?;
                let offset = record.offset;
                if offset >= self.snapshot.offset {
                    self.apply(
                        offset,
                        Entry::of(record, header.is_control()).map_err(|error| error.to_string())?,
                    )?;
                }
            }
        }
        self.end = LogEnd { offset: header.next_offset(), epoch: header.leader_epoch };
        Ok(())
    }

    fn apply(&mut self, offset: Offset, entry: Entry) -> Result<(), String> {
        match entry {
            Entry::Data(value) => self.replay.apply_bytes(offset, value).map_err(|error| error.to_string()),
            Entry::Control(record) => {
                self.replay.skip_to(offset);
                self.note(&record, Source::Log)
            }
        }
    }

    fn note(&mut self, record: &ControlRecord, source: Source) -> Result<(), String> {
        self.membership.read(record, source).map_err(|error| error.to_string())
    }

    fn damage(&self, path: &Path, position: u64, problem: impl Display) -> ControlError {
        ControlError::DamagedLog {
            path: path.to_owned(),
            position,
            offset: self.end.offset,
            problem: problem.to_string(),
        }
    }
}
