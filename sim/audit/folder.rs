//! Reading a partition's folder off the simulated disk, with none of the `log` crate's code.

use std::ffi::OsString;
use std::fmt::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use klamm_protocol::batch::{self, RecordBatch};
use klamm_protocol::{Offset, TopicId, TopicPartition};
use klamm_runtime::sim::Host;

use super::compaction::swapped;
use super::moves::{is_copy, is_set_aside, live_name};
use crate::ghost::LogId;

pub const RECOVERY_POINTS: &str = "recovery-point-offset-checkpoint";
pub const METADATA_TOPIC: &str = "__cluster_metadata";

/// The folder of a partition that is in use.
pub struct Folder {
    pub host: Host,
    pub path: PathBuf,
    pub log: LogId,
}

pub struct Segment {
    pub base: Offset,
    /// The batches up to the first that is torn or corrupt, each with its position.
    pub batches: Vec<(usize, RecordBatch)>,
    pub len: usize,
    /// How many of its bytes a power loss would leave.
    pub durable_len: usize,
}

impl Folder {
    /// `None` for a folder that is being made or has been set aside, and for anything else.
    pub fn at(host: Host, path: &Path) -> Option<Self> {
        if is_copy(path) || is_set_aside(path) { None } else { Self::named(host, path) }
    }

    /// Whether it is in use or not.
    pub(super) fn named(host: Host, path: &Path) -> Option<Self> {
        let (topic, index) = live_name(path)?.rsplit_once('-')?;
        let partition = TopicPartition::new(topic, index.parse().ok()?);
        let topic_id = match topic {
            METADATA_TOPIC => TopicId::METADATA,
            _ => text(host, &path.join("partition.metadata"))?.rsplit_once(' ')?.1.trim().parse().ok()?,
        };
        Some(Self { host, path: path.to_owned(), log: LogId { partition, topic_id } })
    }

    pub fn all_in(host: Host, directory: &Path) -> impl Iterator<Item = Self> {
        host.list(directory).into_iter().filter_map(move |entry| Self::at(host, &directory.join(entry.name)))
    }

    pub fn is_metadata(&self) -> bool {
        self.log.topic_id == TopicId::METADATA
    }

    pub fn file(&self, offset: Offset, extension: &str) -> PathBuf {
        const NAME_BYTES: usize = 48;

        let mut path = OsString::with_capacity(self.path.as_os_str().len() + NAME_BYTES);
        path.push(&self.path);
        write!(path, "/{:020}.{extension}", offset.0).expect("a string takes any text");
        path.into()
    }

    pub fn names(&self) -> Vec<String> {
        self.host.list(&self.path).into_iter().map(|entry| entry.name).collect()
    }

    /// The offsets whose segments a cleaner's `.swap` file stands for.
    pub fn swap(&self) -> Option<Range<Offset>> {
        self.swap_among(&self.names())
    }

    fn swap_among(&self, names: &[String]) -> Option<Range<Offset>> {
        swapped(names, |name| Some(self.host.inspect(&self.path.join(name))?.bytes))
    }

    /// The offsets that name its files of one kind, in order. The segments are those that a recovery would keep.
    pub fn offsets(&self, extension: &str) -> Vec<Offset> {
        let names = self.names();
        let mut offsets =
            Vec::from_iter(names.iter().filter_map(|name| offset_in(Path::new(name), extension)));
        if let Some(covered) = self.swap_among(&names).filter(|_| extension == "log") {
            offsets.retain(|base| !covered.contains(base));
            offsets.insert(offsets.partition_point(|&base| base < covered.start), covered.start);
        }
        offsets
    }

    fn segment_path(&self, base: Offset) -> PathBuf {
        let swap = self.file(base, "log.swap");
        let is_swapped = self.host.synced_len(&swap) > 0 && self.swap().is_some();
        if is_swapped { swap } else { self.file(base, "log") }
    }

    pub fn read(&self, offset: Offset, extension: &str) -> Option<Bytes> {
        self.host.inspect(&self.file(offset, extension)).map(|file| file.bytes)
    }

    pub fn durable_len(&self, base: Offset) -> usize {
        let path = self.segment_path(base);
        // A cleaned segment that loses its name gets the one before, or the segments that it was made from.
        let is_named = self.host.is_name_durable(&path) || self.is_being_swapped(base);
        if is_named { self.host.synced_len(&path) } else { 0 }
    }

    fn is_being_swapped(&self, base: Offset) -> bool {
        self.host.is_name_durable(&self.path) && !self.host.is_name_durable(&self.file(base, "log.swap"))
    }

    /// Below this offset, a recovery trusts what it finds.
    pub fn recovery_point(&self) -> Offset {
        self.entry_in(RECOVERY_POINTS)
    }

    /// Below this offset, a cleaner takes each key to be there once.
    pub fn cleaned(&self) -> Offset {
        self.entry_in("cleaner-offset-checkpoint")
    }

    fn entry_in(&self, file: &str) -> Offset {
        let TopicPartition { topic, partition } = &self.log.partition;
        let (text, start) =
            (text(self.host, &self.path.with_file_name(file)), format!("\n{topic} {partition} "));
        Offset(text.and_then(|text| text.split_once(&start)?.1.lines().next()?.parse().ok()).unwrap_or(0))
    }

    pub fn segments(&self) -> Vec<Segment> {
        self.offsets("log").into_iter().map(|base| self.segment(base)).collect()
    }

    pub fn segment(&self, base: Offset) -> Segment {
        let bytes = self.host.inspect(&self.segment_path(base)).map(|file| file.bytes);
        Segment::parse(base, &bytes.unwrap_or_default(), self.durable_len(base))
    }
}

impl Segment {
    pub fn parse(base: Offset, bytes: &Bytes, durable_len: usize) -> Self {
        let sound =
            batch::batches(bytes.clone()).map_while(|batch| batch.ok().filter(|b| b.verify_crc().is_ok()));
        let batches =
            sound.scan(0, |next, batch| Some((std::mem::replace(next, *next + batch.size()), batch)));
        Self { base, batches: batches.collect(), len: bytes.len(), durable_len }
    }

    pub fn end(&self) -> Offset {
        self.batches.last().map_or(self.base, |(_, batch)| batch.header().next_offset())
    }

    pub fn sound_len(&self) -> usize {
        self.batches.last().map_or(0, |(position, batch)| position + batch.size())
    }
}

/// The offset in a name such as `00000000000000000042.log`.
pub fn offset_in(path: &Path, extension: &str) -> Option<Offset> {
    let stem = path.as_os_str().as_encoded_bytes().strip_suffix(extension.as_bytes())?.strip_suffix(b".")?;
    str::from_utf8(stem.rsplit(|&byte| byte == b'/').next()?).ok()?.parse().ok().map(Offset)
}

/// Far quicker than taking the path apart, and each change of a disk is asked several such questions.
pub fn has_suffix(path: &Path, suffix: &str) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(suffix.as_bytes())
}

pub fn text(host: Host, path: &Path) -> Option<String> {
    String::from_utf8(host.inspect(path)?.bytes.to_vec()).ok()
}

/// The words of each entry in a checkpoint file, which come after a version line and a count line.
pub fn checkpoint(host: Host, path: &Path) -> Vec<Vec<String>> {
    let text = text(host, path).unwrap_or_default();
    text.lines().skip(2).map(|line| line.split(' ').map(str::to_owned).collect()).collect()
}
