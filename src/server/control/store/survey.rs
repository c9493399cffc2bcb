//! Reading the whole metadata folder without changing it.
//!
//! An unfinished write has to be told from damage, because cutting the log at damage drops what was
//! committed. A leader syncs each batch before it appends the next, so in the log of a quorum's only voter
//! nothing but the very last batch can be unfinished. A follower syncs many batches at once, and a power
//! loss may keep any of them. Its log is cut at the first flaw, unless a snapshot shows that it had been
//! synced beyond there.

use std::fmt::Display;
use std::path::Path;

use klamm_log::METADATA_FOLDER;
use klamm_protocol::Offset;
use klamm_protocol::batch::{BatchHeader, RecordBatch};
use klamm_protocol::records::metadata::MetadataRecord;
use klamm_raft::{ControlRecord, ElectionState, LogEnd, Membership, Outline, ReplicaKey};
use klamm_runtime::fs::Disk;

use super::checkpoint::{self, Entry};
use super::folder::{Folder, Repairs, Tail, snapshot_path};
use super::scan::{Scan, Scanned};
use super::support::seed;
use super::{Replayed, quorum_state};
use crate::control::ControlError;

/// What the metadata folder holds.
pub struct Survey {
    pub local: ReplicaKey,
    pub membership: Membership,
    pub election: Option<ElectionState>,
    pub log: Outline,
    /// The newest snapshot, which is all that is known to be committed.
    pub snapshot: Replayed,
    /// The metadata at the log's end.
    pub latest: Replayed,
    /// What to seed the log with, or why this node could not. Empty if the log is seeded for good.
    pub bootstrap: Result<Vec<MetadataRecord>, ControlError>,
    pub repairs: Repairs,
}

impl Survey {
    /// Refuses metadata that is damaged. Whether Klamm can run it is for [`Self::judge`] to say.
    pub(super) async fn take(
        disk: &Disk,
        metadata_dir: &Path,
        mut membership: Membership,
        local: ReplicaKey,
    ) -> Result<Self, ControlError> {
        let mut folder = Folder::list(disk, metadata_dir.join(METADATA_FOLDER)).await?;
        let election = quorum_state::read(disk, &folder.path).await?;
        let (snapshot, from_formatter) = read_snapshot(disk, &folder, &mut membership).await?;
        let mut reader = Reader {
            folder: &folder,
            local,
            membership,
            snapshot: snapshot.end,
            latest: snapshot.clone(),
            end: LogEnd::EMPTY,
            outline: None,
        };
        let (tail, segments_read) = reader.read_log(disk).await?;
        let Reader { membership, latest, outline, .. } = reader;
        let mut log = outline.unwrap_or_else(|| Outline::starting_at(snapshot.end));
        if snapshot.end != LogEnd::EMPTY {
            log.note_snapshot(snapshot.end);
        }

        let is_alone = membership.is_only_voter(local);
        // In a larger quorum, the seed at the log's end may yet be cut off.
        let bootstrap = if snapshot.is_seeded() || (is_alone && latest.is_seeded()) {
            Ok(Vec::new())
        } else {
            seed(disk, metadata_dir, from_formatter).await
        };
        let unread = folder.segments.split_off(segments_read);
        let repairs = Repairs { folder, tail, unread };
        Ok(Self { local, membership, election, log, snapshot, latest, bootstrap, repairs })
    }
}

/// The newest snapshot. The all-zero checkpoint is not state: it says what the first leader has to write.
async fn read_snapshot(
    disk: &Disk,
    folder: &Folder,
    membership: &mut Membership,
) -> Result<(Replayed, Vec<MetadataRecord>), ControlError> {
    let mut from_formatter = Vec::new();
    let Some(&id) = folder.snapshots.last() else { return Ok((Replayed::nothing(), from_formatter)) };
    let path = snapshot_path(&folder.path, id);
    if id.offset > Offset(0) {
        return Ok((Replayed::from_snapshot(disk, &path, id, membership).await?, from_formatter));
    }
    checkpoint::read(disk, &path, |entry| match entry {
        Entry::Control(record) => membership.read(Offset::NONE, &record).map_err(|error| error.to_string()),
        Entry::Data(value) => checkpoint::decode(value).map(|record| from_formatter.push(record)),
    })
    .await?;
    Ok((Replayed::nothing(), from_formatter))
}

struct Reader<'a> {
    folder: &'a Folder,
    local: ReplicaKey,
    membership: Membership,
    /// The newest snapshot. The log below it is checked, but not replayed.
    snapshot: LogEnd,
    latest: Replayed,
    /// How far the log has been read.
    end: LogEnd,
    /// It starts at offset 0, or else at the oldest snapshot that the log reaches back to.
    outline: Option<Outline>,
}

impl Reader<'_> {
    /// Also says how many segments the log consists of.
    async fn read_log(&mut self, disk: &Disk) -> Result<(Tail, usize), ControlError> {
        let folder = self.folder;
        let (mut tail, mut count) = (Tail::Whole, 0);
        let mut last_read = (folder.segment(self.snapshot.offset), 0);
        while let (Tail::Whole, Some(&base)) = (&tail, folder.segments.get(count)) {
            let path = folder.segment(base);
            // What the snapshot covers may have been trimmed away.
            if base < self.end.offset || base > self.end.offset.max(self.snapshot.offset) {
                if count > 0 && base > self.end.offset && self.may_be_unsynced() {
                    break;
                }
                return Err(self.damage(&path, 0, format!("this segment starts at offset {base} instead")));
            }
            if count == 0 || base > self.end.offset {
                let starts = folder.snapshots.iter().copied().chain([LogEnd::EMPTY]);
                self.outline = starts.rev().find(|id| id.offset == base).map(Outline::starting_at);
                self.end = self.outline.as_ref().map_or(LogEnd { offset: base, ..self.end }, Outline::end);
            }
            count += 1;
            let sound_bytes;
            (tail, sound_bytes) = self.read_segment(disk, &path, count == folder.segments.len()).await?;
            last_read = (path, sound_bytes);
        }
        if matches!(tail, Tail::Overtaken(_)) {
            self.outline = None;
            return Ok((tail, folder.segments.len()));
        }
        if self.end.offset < self.snapshot.offset {
            (tail, count) = (Tail::Overtaken(self.snapshot.offset), folder.segments.len());
            (self.end, self.outline) = (self.snapshot, None);
        }
        match folder.witness.filter(|&reached| reached > self.end.offset) {
            Some(reached) => {
                let problem =
                    format!("it ends here, but {:020}.snapshot shows that it was longer", reached.0);
                Err(self.damage(&last_read.0, last_read.1, problem))
            }
            None => Ok((tail, count)),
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
                    None if self.contradicts_snapshot(batch.header()) => {
                        return Ok((Tail::Overtaken(self.snapshot.offset), position));
                    }
                    None => {
                        self.take(&batch).map_err(|problem| ControlError::unreadable(path, problem))?;
                        continue;
                    }
                },
            };
            if self.may_be_unsynced() || (is_last && !scan.continues_after(position, self.end.offset).await?)
            {
                return Ok((Tail::TornAt(position), position));
            }
            return Err(self.damage(path, position, flaw));
        }
    }

    /// Whether what follows could be a follower's last write.
    fn may_be_unsynced(&self) -> bool {
        let known_synced = self.folder.witness.unwrap_or_default().max(self.snapshot.offset);
        !self.membership.is_only_voter(self.local) && self.end.offset >= known_synced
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

    /// The snapshot was fetched to replace a log that had diverged, and the node stopped before it could.
    fn contradicts_snapshot(&self, header: &BatchHeader) -> bool {
        (header.base_offset..header.next_offset()).contains(&(self.snapshot.offset - 1))
            && header.leader_epoch != self.snapshot.epoch
            && !self.membership.is_only_voter(self.local)
    }

    fn take(&mut self, batch: &RecordBatch) -> Result<(), String> {
        self.end = LogEnd { offset: batch.header().next_offset(), epoch: batch.header().leader_epoch };
        if self.end.offset > self.snapshot.offset {
            if self.end.epoch < self.snapshot.epoch {
                return Err(format!("the epoch falls to {} after the snapshot", self.end.epoch));
            }
            for (offset, record) in ControlRecord::all_in(batch).map_err(|error| error.to_string())? {
                self.membership.read(offset, &record).map_err(|error| error.to_string())?;
            }
            self.latest.apply(batch, &self.membership)?;
            self.outline.get_or_insert_with(|| Outline::starting_at(self.snapshot));
        }
        match &mut self.outline {
            Some(outline) => outline.extend(self.end),
            None => {
                self.outline =
                    self.folder.snapshots.contains(&self.end).then(|| Outline::starting_at(self.end))
            }
        }
        Ok(())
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
