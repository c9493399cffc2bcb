//! The snapshots in the metadata folder (KIP-630): writing, serving, receiving and deleting them.
//!
//! A snapshot gets its name only once it is whole and synced, and the newest is never deleted.

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};

use klamm_protocol::{ErrorCode, Offset};
use klamm_raft::{Chunk, ControlRecord, FetchSnapshot, LogEnd, Membership};
use klamm_runtime::fs::{Disk, File};
use klamm_runtime::task::Pool;
use klamm_runtime::time;

use super::Replayed;
use super::checkpoint::Encoder;
use super::folder::{Folder, snapshot_path};
use crate::control::ControlError;

#[derive(Clone, Copy, Debug)]
pub struct SnapshotFile {
    pub id: LogEnd,
    pub size: u64,
    pub written_ms: i64,
}

pub struct Snapshots {
    disk: Disk,
    folder: PathBuf,
    /// Oldest first.
    files: VecDeque<SnapshotFile>,
    /// The one that is being fetched.
    download: Option<File>,
}

impl Snapshots {
    pub async fn list(disk: Disk, folder: PathBuf) -> io::Result<Self> {
        let (on_disk, path) = (disk.clone(), folder.clone());
        let list = async move {
            let mut files = VecDeque::new();
            for id in Folder::list(&on_disk, path.clone()).await?.snapshots {
                let metadata = on_disk.metadata(&snapshot_path(&path, id)).await?;
                files.push_back(SnapshotFile { id, size: metadata.len, written_ms: metadata.modified_ms });
            }
            Ok::<_, io::Error>(files)
        };
        Ok(Self { files: disk.drive(list).await?, disk, folder, download: None })
    }

    /// Oldest first.
    pub fn files(&self) -> &VecDeque<SnapshotFile> {
        &self.files
    }

    /// Writes a snapshot on a thread of its own, so that commits go on meanwhile. `quorum` tells of the
    /// voters. The result has to be given to [`Self::add`].
    pub fn write(
        &self,
        state: Replayed,
        quorum: Vec<ControlRecord>,
    ) -> impl Future<Output = io::Result<SnapshotFile>> + Send + 'static {
        let (path, disk) = (snapshot_path(&self.folder, state.end), self.disk.clone());
        async move {
            let disk = disk.through(Pool::start("snapshot", 1)?);
            let on_disk = disk.clone();
            let write = async move {
                let file = on_disk.create(&part(&path)).await?;
                let written = async {
                    let size = write_records(&file, &state, quorum).await?;
                    file.sync().await?;
                    put_in_place(&on_disk, &path).await?;
                    Ok(SnapshotFile { id: state.end, size, written_ms: time::wall_ms() })
                };
                let written = written.await;
                if written.is_err() {
                    // The next start removes it otherwise.
                    _ = on_disk.remove(file.path()).await;
                }
                written
            };
            disk.drive(write).await
        }
    }

    pub fn add(&mut self, file: SnapshotFile) {
        self.files.retain(|other| other.id != file.id);
        self.files.insert(self.files.partition_point(|other| other.id.offset < file.id.offset), file);
    }

    /// Deletes the snapshots from which the log, which now starts at `start`, no longer goes on.
    pub async fn delete_before(&mut self, start: Offset) -> io::Result<()> {
        while self.files.len() > 1
            && let Some(file) = self.files.pop_front_if(|file| file.id.offset < start)
        {
            self.disk.remove(&snapshot_path(&self.folder, file.id)).await?;
        }
        Ok(())
    }

    /// The inner error is for the one who asked.
    pub async fn read(&self, wanted: &FetchSnapshot) -> io::Result<Result<Chunk, ErrorCode>> {
        let FetchSnapshot { id, position, max_bytes, .. } = *wanted;
        let Some(&SnapshotFile { size, .. }) = self.files.iter().find(|file| file.id == id) else {
            return Ok(Err(ErrorCode::SNAPSHOT_NOT_FOUND));
        };
        let Some(from) = u64::try_from(position).ok().filter(|&from| from < size) else {
            return Ok(Err(ErrorCode::POSITION_OUT_OF_RANGE));
        };
        let (disk, path) = (self.disk.clone(), snapshot_path(&self.folder, id));
        let len = (size - from).min(max_bytes as u64) as usize;
        let bytes =
            self.disk.drive(async move { disk.open_read(&path).await?.read_exact_at(from, len).await });
        Ok(Ok(Chunk { id, size: size as i64, position, bytes: bytes.await? }))
    }

    /// Stores the next part of a snapshot. A first part gives up any other download.
    pub async fn receive(&mut self, chunk: &Chunk) -> io::Result<()> {
        if chunk.position == 0 {
            self.discard_download().await?;
            self.download = Some(self.disk.create(&part(&snapshot_path(&self.folder, chunk.id))).await?);
        }
        let file = self.download.clone().expect("a download begins with its first part");
        let (position, bytes) = (chunk.position as u64, chunk.bytes.clone());
        self.disk.drive(async move { file.write_at(position, &[&bytes]).await }).await
    }

    /// Reads the snapshot that has been received, and keeps it if it is sound. `membership` has no records.
    pub async fn complete(
        &mut self,
        id: LogEnd,
        mut membership: Membership,
    ) -> Result<(Replayed, Membership), ControlError> {
        let file = self.download.clone().expect("a download is under way");
        let (disk, path) = (self.disk.clone(), snapshot_path(&self.folder, id));
        let complete = async move {
            let state = Replayed::from_snapshot(&disk, file.path(), id, &mut membership).await?;
            if !state.is_seeded() || state.replay.in_transaction() {
                return Err(ControlError::unreadable(file.path(), "it does not hold a whole cluster"));
            }
            file.sync().await?;
            put_in_place(&disk, &path).await?;
            Ok((state, membership, file.len().await?))
        };
        match self.disk.drive(complete).await {
            Ok((state, membership, size)) => {
                self.download = None;
                self.add(SnapshotFile { id, size, written_ms: time::wall_ms() });
                Ok((state, membership))
            }
            Err(error @ ControlError::Unreadable { .. }) => {
                self.discard_download().await?;
                Err(error)
            }
            Err(error) => Err(error),
        }
    }

    async fn discard_download(&mut self) -> io::Result<()> {
        let Some(file) = self.download.take() else { return Ok(()) };
        match self.disk.remove(file.path()).await {
            // This node has since written the same snapshot itself.
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            outcome => outcome,
        }
    }
}

fn part(path: &Path) -> PathBuf {
    path.with_added_extension("part")
}

async fn put_in_place(disk: &Disk, path: &Path) -> io::Result<()> {
    disk.rename(&part(path), path).await?;
    disk.sync_dir(path.parent().expect("a snapshot lies in a folder")).await
}

async fn write_records(file: &File, state: &Replayed, quorum: Vec<ControlRecord>) -> io::Result<u64> {
    let version = state.image().features().metadata_version();
    let version = version.expect("a snapshot is taken only of metadata that Klamm supports");
    let mut encoder = Encoder::new(state.end.epoch, state.timestamp, quorum);
    state.image().records().for_each(|record| encoder.push(&version.encode(&record)));
    let bytes = encoder.finish();
    file.write_at(0, &[&bytes]).await?;
    Ok(bytes.len() as u64)
}
