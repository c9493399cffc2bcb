//! What a node's logs really hold: a mirror of its segments, kept from the changes to its simulated disk.
//!
//! It uses none of the `log` crate's code. A log belongs to the topic id in its folder, whatever the node thinks.
//! What a cleaner has taken out is put back, in the place of the next batch that is left.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::mem;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use bytes::Bytes;
use klamm_protocol::batch::{self, RecordBatch};
use klamm_protocol::{LeaderEpoch, Offset, TopicId};
use klamm_raft::LogEnd;
use klamm_replication::PartitionId;
use klamm_runtime::sim::{DiskEvent, Host};

use super::lineage::name;
use super::originals::Originals;
use crate::audit::{has_suffix, is_copy, is_set_aside, is_swap, live_name, swapped};

pub const METADATA: PartitionId = (TopicId::METADATA, 0);
const METADATA_FOLDER: &str = "__cluster_metadata-0";
const TOPIC_ID_FILE: &str = "partition.metadata";
const CLEAN_MARKER: &str = ".kafka_cleanshutdown";

static NO_LOG: StoredLog = StoredLog {
    folder: PathBuf::new(),
    segments: BTreeMap::new(),
    batches: Vec::new(),
    places: Vec::new(),
    swap: None,
};

/// A view of a machine's files that takes no time and changes nothing.
pub trait Disk {
    fn names(&self, directory: &Path) -> Vec<String>;
    fn read(&self, path: &Path) -> Option<Bytes>;
    /// How many of a file's first bytes are sure to be there, under this name, after a power loss.
    fn durable_len(&self, path: &Path) -> usize;
}

impl Disk for Host {
    fn names(&self, directory: &Path) -> Vec<String> {
        self.list(directory).into_iter().map(|entry| entry.name).collect()
    }

    fn read(&self, path: &Path) -> Option<Bytes> {
        self.inspect(path).map(|file| file.bytes)
    }

    fn durable_len(&self, path: &Path) -> usize {
        if self.is_name_durable(path) { self.synced_len(path) } else { 0 }
    }
}

/// What a change to the disk has done to a log.
pub enum Change {
    /// Its last `count` batches are new.
    Grew {
        log: PartitionId,
        count: usize,
    },
    /// Its folder is gone, with these.
    Gone {
        log: PartitionId,
        batches: Vec<RecordBatch>,
    },
    /// It has lost these from its end.
    Cut {
        log: PartitionId,
        batches: Vec<RecordBatch>,
    },
    /// It has lost its oldest segment, and has others.
    Trimmed(PartitionId),
    SnapshotPlaced(LogEnd),
    SnapshotRemoved,
}

pub struct StoredLog {
    folder: PathBuf,
    /// The bytes of sound batches at the start of each.
    segments: BTreeMap<Offset, usize>,
    batches: Vec<RecordBatch>,
    /// The segment of each batch, and the position at which it ends.
    places: Vec<(Offset, usize)>,
    /// The offsets whose segments a `.swap` file stands for.
    swap: Option<Range<Offset>>,
}

impl StoredLog {
    pub fn start(&self) -> Offset {
        self.segments.keys().next().copied().unwrap_or_default()
    }

    pub fn end(&self) -> Offset {
        self.batches.last().map_or(self.start(), |batch| batch.header().next_offset())
    }

    pub fn batches(&self) -> &[RecordBatch] {
        &self.batches
    }

    /// Whether a cleaner has left nothing of the batches between these offsets.
    pub fn is_gap(&self, offsets: Range<Offset>) -> bool {
        let place = |offset| self.places.get(self.batches.len() - from(&self.batches, offset).len());
        place(offsets.start) == place(offsets.end)
    }

    /// The first offset of each batch that a cleaner has taken out of a segment.
    fn in_gaps_of(&self, base: Offset) -> Vec<Offset> {
        let first = self.places.partition_point(|&(segment, _)| segment < base);
        let pairs = self.places[first..].windows(2).zip(&self.batches[first..]);
        let within = pairs.take_while(|(places, _)| places[1].0 == base);
        within
            .filter(|(places, _)| places[0] == places[1])
            .map(|(_, batch)| batch.header().base_offset)
            .collect()
    }

    fn segment_path(&self, base: Offset) -> PathBuf {
        self.folder.join(format!("{:020}.log", base.0))
    }

    /// Replaces what the segment holds from `position` on, which is its start or its end. Gives what was there.
    fn splice(
        &mut self,
        (base, position): (Offset, usize),
        bytes: Bytes,
        restore: &mut Restore<'_>,
    ) -> Vec<RecordBatch> {
        let first = self.places.partition_point(|&place| place <= (base, position));
        let after = self.places.partition_point(|&(segment, _)| segment <= base);
        let (mut batches, mut places, mut end) = (Vec::<RecordBatch>::new(), Vec::new(), position);
        for found in batch::batches(bytes).map_while(|batch| batch.ok().filter(|it| it.verify_crc().is_ok()))
        {
            let previous = batches.last().or(self.batches[..first].last());
            let from = previous.map_or(base, |it| it.header().next_offset().max(base));
            let (size, restored) = (found.size(), restore(previous, from, found));
            if restored.is_empty() {
                break;
            }
            end += size;
            batches.extend(restored);
            places.resize(batches.len(), (base, end));
        }
        self.places.splice(first..after, places);
        self.segments.insert(base, end);
        self.batches.splice(first..after, batches).collect()
    }

    fn remove_segment(&mut self, base: Offset) -> Vec<RecordBatch> {
        let batches = self.splice((base, 0), Bytes::new(), &mut |_, _, found| vec![found]);
        self.segments.remove(&base);
        batches
    }

    /// Takes the folder's `.swap` file, if it has one that counts, for the segments that it covers.
    fn adopt_swap(&mut self, disk: &dyn Disk, restore: &mut Restore<'_>) {
        self.swap = swapped(&disk.names(&self.folder), |name| disk.read(&self.folder.join(name)));
        let Some(covered) = self.swap.clone() else { return };
        for base in Vec::from_iter(self.segments.range(covered.clone()).map(|(&base, _)| base)) {
            self.remove_segment(base);
        }
        let bytes = disk.read(&self.segment_path(covered.start).with_extension("log.swap"));
        self.splice((covered.start, 0), bytes.unwrap_or_default(), restore);
    }
}

/// Given the batch before and where the segment has reached, the batches that one on the disk stands for. None
/// if it is torn in its offset, which its checksum does not cover.
type Restore<'a> = dyn FnMut(Option<&RecordBatch>, Offset, RecordBatch) -> Vec<RecordBatch> + 'a;

fn restorer(
    originals: &RefCell<Originals>,
    id: PartitionId,
    is_append: bool,
) -> impl FnMut(Option<&RecordBatch>, Offset, RecordBatch) -> Vec<RecordBatch> {
    move |previous, from, found| {
        if !is_append && found.header().base_offset < from {
            return Vec::new();
        }
        if is_append && id != METADATA {
            originals.borrow_mut().note(id, &found, previous.map(name));
        }
        originals.borrow().restore(id, from, found)
    }
}

pub struct Store {
    /// Shared by all nodes.
    originals: Rc<RefCell<Originals>>,
    disk: Box<dyn Disk>,
    directories: Vec<PathBuf>,
    folders: BTreeMap<OsString, PartitionId>,
    logs: BTreeMap<PartitionId, StoredLog>,
}

impl Store {
    pub fn new(disk: Box<dyn Disk>, directories: Vec<PathBuf>, originals: Rc<RefCell<Originals>>) -> Self {
        let mut store =
            Self { originals, disk, directories, folders: BTreeMap::new(), logs: BTreeMap::new() };
        store.rescan();
        store
    }

    pub fn log(&self, id: PartitionId) -> &StoredLog {
        self.logs.get(&id).unwrap_or(&NO_LOG)
    }

    /// Reads everything afresh, and gives the logs as they were before.
    pub fn rescan(&mut self) -> BTreeMap<PartitionId, StoredLog> {
        let before = mem::take(&mut self.logs);
        self.folders.clear();
        let (copies, others): (Vec<_>, Vec<_>) = self.entries().into_iter().partition(|path| is_copy(path));
        for folder in others.iter().chain(&copies) {
            self.load(folder);
        }
        before
    }

    fn entries(&self) -> Vec<PathBuf> {
        let within =
            |root: &PathBuf| Vec::from_iter(self.disk.names(root).iter().map(|name| root.join(name)));
        self.directories.iter().flat_map(within).collect()
    }

    pub fn follow(&mut self, event: &DiskEvent) -> Option<Change> {
        match event {
            DiskEvent::Written { path, position, bytes } => self.written(path, *position, bytes),
            DiskEvent::Created(path) => self.replaced(path),
            DiskEvent::Truncated(path) => self.cut_by(path, Self::replaced),
            DiskEvent::Renamed { from, to } if is_swap(from) || is_swap(to) => {
                self.swap_changed(to.parent()?)
            }
            DiskEvent::Renamed { from, to } if is_copy(from) && !is_set_aside(to) => self.promoted(from, to),
            DiskEvent::Renamed { from, to } => self.removed(from).or(self.replaced(to)),
            DiskEvent::Removed(path) => self.cut_by(path, Self::removed),
            DiskEvent::Synced(_) => None,
        }
    }

    /// Whether a power loss would leave the batches that hold the offsets from `from` to `to`.
    pub fn is_durable(&self, id: PartitionId, from: Offset, to: Offset) -> bool {
        let log = self.log(id);
        let after = log.batches.partition_point(|batch| batch.header().base_offset < to);
        let first = log.batches[..after].partition_point(|batch| batch.header().next_offset() <= from);
        let mut segments = log.places[first..after].chunk_by(|one, next| one.0 == next.0);
        log.end() >= to
            && segments.all(|places| {
                places
                    .last()
                    .is_some_and(|&(base, end)| self.disk.durable_len(&log.segment_path(base)) >= end)
            })
    }

    /// A file of the metadata folder, and whether all of it is durable.
    pub fn metadata_file(&self, name: &str) -> Option<(Bytes, bool)> {
        let path = self.logs.get(&METADATA)?.folder.join(name);
        let bytes = self.disk.read(&path)?;
        let is_durable = self.disk.durable_len(&path) == bytes.len() && !bytes.is_empty();
        Some((bytes, is_durable))
    }

    pub fn snapshot(&self, id: LogEnd) -> Option<(Bytes, bool)> {
        self.metadata_file(&format!("{:020}-{:010}.checkpoint", id.offset.0, id.epoch.0))
    }

    /// Where the newest durable snapshot ends.
    pub fn snapshot_end(&self) -> Offset {
        let names = self.disk.names(&self.log(METADATA).folder);
        let mut newest_first = names.iter().rev().filter_map(|name| snapshot_id(Path::new(name)));
        let durable = newest_first.find(|&id| self.snapshot(id).is_some_and(|(_, is_durable)| is_durable));
        durable.map_or(Offset(0), |id| id.offset)
    }

    /// Whether each directory that holds a partition has the marker of a registered broker's clean stop.
    pub fn is_marked_clean(&self) -> bool {
        let is_marked = |log: &StoredLog| {
            let marker = self.disk.read(&log.folder.with_file_name(CLEAN_MARKER)).unwrap_or_default();
            let marker: serde_json::Value = serde_json::from_slice(&marker).unwrap_or_default();
            marker["brokerEpoch"].as_u64().is_some()
        };
        let mut partitions = self.logs.iter().filter(|(id, _)| **id != METADATA).peekable();
        partitions.peek().is_some() && partitions.all(|(_, log)| is_marked(log))
    }

    /// A complete copy stands for a log only while that has no other folder.
    fn load(&mut self, folder: &Path) -> Option<()> {
        let name = live_name(folder).filter(|_| !is_set_aside(folder))?;
        let index = name.rsplit_once('-')?.1.parse().ok()?;
        let id = if name == METADATA_FOLDER {
            METADATA
        } else {
            let text = self.disk.read(&folder.join(TOPIC_ID_FILE))?;
            (str::from_utf8(&text).ok()?.rsplit_once(' ')?.1.trim().parse().ok()?, index)
        };
        if is_copy(folder) && self.logs.contains_key(&id) {
            return None;
        }
        let (segments, batches, places, swap) = Default::default();
        let mut log = StoredLog { folder: folder.to_owned(), segments, batches, places, swap };
        let restore = &mut restorer(&self.originals, id, false);
        for base in self.disk.names(folder).iter().filter_map(|name| segment_base(Path::new(name))) {
            log.splice((base, 0), self.disk.read(&log.segment_path(base)).unwrap_or_default(), restore);
        }
        log.adopt_swap(&*self.disk, restore);
        self.folders.insert(folder.into(), id);
        self.logs.insert(id, log);
        Some(())
    }

    fn promoted(&mut self, copy: &Path, folder: &Path) -> Option<Change> {
        let id = self.folders.remove(copy.as_os_str())?;
        self.folders.insert(folder.into(), id);
        self.logs.get_mut(&id)?.folder = folder.into();
        None
    }

    /// The log goes on in a complete copy, if there is one.
    fn folder_removed(&mut self, id: PartitionId, folder: &Path) -> Option<Change> {
        let mut batches = self.logs.remove(&id)?.batches;
        for copy in self.entries().iter().filter(|it| is_copy(it) && live_name(it) == live_name(folder)) {
            self.load(copy);
        }
        let Some(heir) = self.logs.get(&id) else { return Some(Change::Gone { log: id, batches }) };
        batches.retain(|batch| !holds(&heir.batches, batch));
        (!batches.is_empty()).then_some(Change::Cut { log: id, batches })
    }

    fn swap_changed(&mut self, folder: &Path) -> Option<Change> {
        let id = *self.folders.get(folder.as_os_str())?;
        self.logs.get_mut(&id)?.adopt_swap(&*self.disk, &mut restorer(&self.originals, id, false));
        None
    }

    fn segment(&mut self, path: &Path) -> Option<(PartitionId, &mut StoredLog, Offset)> {
        let base = segment_base(path)?;
        let id = *self.folders.get(path.parent()?.as_os_str())?;
        Some((id, self.logs.get_mut(&id)?, base))
    }

    fn written(&mut self, path: &Path, position: usize, bytes: &Bytes) -> Option<Change> {
        let originals = Rc::clone(&self.originals);
        match self.segment(path) {
            Some((id, log, base)) if log.segments.last_key_value() == Some((&base, &position)) => {
                let before = log.batches.len();
                log.splice((base, position), bytes.clone(), &mut restorer(&originals, id, true));
                let count = log.batches.len() - before;
                (count > 0).then_some(Change::Grew { log: id, count })
            }
            None if !has_suffix(path, TOPIC_ID_FILE) => None,
            _ => self.replaced(path),
        }
    }

    /// A cut inside a cleaner's gap ends the log where the gap begins, or empties it. That removes nothing of what was in
    /// the gap, so only the batches that the segment at `path` really had count as cut.
    fn cut_by(
        &mut self,
        path: &Path,
        change: impl FnOnce(&mut Self, &Path) -> Option<Change>,
    ) -> Option<Change> {
        let in_gaps = self.segment(path).map_or_else(Vec::new, |(_, log, base)| log.in_gaps_of(base));
        let mut change = change(self, path)?;
        if let Change::Cut { batches, .. } = &mut change {
            batches.retain(|batch| in_gaps.binary_search(&batch.header().base_offset).is_err());
        }
        Some(change)
    }

    /// The file at `path` may hold anything now.
    fn replaced(&mut self, path: &Path) -> Option<Change> {
        let folder = path.parent()?;
        let is_new_metadata = !self.logs.contains_key(&METADATA) && folder.ends_with(METADATA_FOLDER);
        if is_new_metadata || has_suffix(path, TOPIC_ID_FILE) && !is_copy(folder) {
            self.load(folder);
        }
        if let Some(id) = snapshot_id(path) {
            return Some(Change::SnapshotPlaced(id));
        }
        segment_base(path)?;
        let (bytes, originals) = (self.disk.read(path)?, Rc::clone(&self.originals));
        let (id, log, base) = self.segment(path)?;
        let count = log.batches.len();
        let mut gone = log.splice((base, 0), bytes, &mut restorer(&originals, id, false));
        gone.retain(|old| !holds(&log.batches, old));
        match log.batches.len().saturating_sub(count) {
            _ if !gone.is_empty() => Some(Change::Cut { log: id, batches: gone }),
            0 => None,
            count => Some(Change::Grew { log: id, count }),
        }
    }

    fn removed(&mut self, path: &Path) -> Option<Change> {
        if let Some(id) = self.folders.remove(path.as_os_str()) {
            return self.folder_removed(id, path);
        }
        if snapshot_id(path).is_some() {
            return Some(Change::SnapshotRemoved);
        }
        let (id, log, base) = self.segment(path)?;
        if log.swap.as_ref().is_some_and(|covered| covered.contains(&base)) {
            return None;
        }
        let is_trim = base == log.start() && log.segments.len() > 1;
        let batches = log.remove_segment(base);
        Some(if is_trim { Change::Trimmed(id) } else { Change::Cut { log: id, batches } })
    }
}

/// The batch that holds `offset`, and all after it.
pub fn from(batches: &[RecordBatch], offset: Offset) -> &[RecordBatch] {
    &batches[batches.partition_point(|batch| batch.header().next_offset() <= offset)..]
}

pub fn at(batches: &[RecordBatch], offset: Offset) -> Option<&RecordBatch> {
    from(batches, offset).first().filter(|batch| batch.header().base_offset <= offset)
}

/// A header has the offsets, the epoch and a checksum that was verified, so it stands for the batch.
pub fn holds(batches: &[RecordBatch], batch: &RecordBatch) -> bool {
    at(batches, batch.header().base_offset).is_some_and(|found| found.header() == batch.header())
}

fn segment_base(path: &Path) -> Option<Offset> {
    path.to_str()?.strip_suffix(".log")?.rsplit('/').next()?.parse().ok().map(Offset)
}

pub fn snapshot_id(path: &Path) -> Option<LogEnd> {
    let (offset, epoch) = path.to_str()?.strip_suffix(".checkpoint")?.rsplit('/').next()?.split_once('-')?;
    Some(LogEnd { offset: Offset(offset.parse().ok()?), epoch: LeaderEpoch(epoch.parse().ok()?) })
}
