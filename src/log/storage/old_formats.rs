//! Finding the message formats from before Kafka 0.11, which Klamm does not serve, before anything is written.
//!
//! A log passes from an old format to the present one once, unless `message.format.version` was lowered again. So the
//! first message of each segment tells, and only [`Depth::EveryBatch`] reads on.

use std::io;
use std::path::{Path, PathBuf};

use klamm_protocol::{Offset, TopicPartition};
use klamm_runtime::fs::Disk;

use crate::Error;
use crate::files::Folder;
use crate::formats::names::Kind;
use crate::segment::HEADER_SCAN_BYTES;
use crate::segment::cursor::Cursor;

/// Enough for a batch's header.
const GLANCE_BYTES: usize = 128;

/// How much of each segment is searched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    FirstBatch,
    EveryBatch,
}

/// The segments of one folder that hold old messages.
pub(super) struct OldSegments {
    partition: TopicPartition,
    newest: PathBuf,
    count: usize,
    /// Where the next segment begins, if there is one.
    next: Option<Offset>,
}

impl OldSegments {
    /// A segment that cannot be read is left to recovery, which knows whether that matters.
    pub async fn find(
        folder: &Folder,
        partition: &TopicPartition,
        bases: &[Offset],
        depth: Depth,
    ) -> Option<Self> {
        let mut found: Option<Self> = None;
        for (index, &base) in bases.iter().enumerate() {
            let path = folder.path_of(&Kind::Log.file_name(base));
            if holds_old_message(folder.disk(), &path, depth).await.unwrap_or(false) {
                let (count, next) = (found.map_or(1, |it| it.count + 1), bases.get(index + 1).copied());
                found = Some(Self { partition: partition.clone(), newest: path, count, next });
            }
        }
        found
    }

    pub fn refusal(&self) -> Error {
        let TopicPartition { topic, partition } = &self.partition;
        let earlier = match self.count - 1 {
            0 => String::new(),
            count => format!(", as do {count} earlier segment(s)"),
        };
        let shortcut = match self.next {
            Some(next) => format!(
                "Or give up all records before offset {next}, if cleanup.policy includes delete. The files go at \
                 Kafka's next check of retention:\n  \
                 echo '{{\"version\":1,\"partitions\":[{{\"topic\":\"{topic}\",\"partition\":{partition},\"offset\":{next}}}]}}' > old.json\n  \
                 kafka-delete-records.sh --bootstrap-server HOST:PORT --offset-json-file old.json"
            ),
            None => format!(
                "Kafka does not clean the newest segment, so have it begin another: run this, write one record to \
                 the partition, delete the setting, and check again:\n  \
                 kafka-configs.sh --bootstrap-server HOST:PORT --alter --topic {topic} --add-config segment.ms=60000"
            ),
        };
        let problem = format!(
            "holds messages in a format from before Kafka 0.11{earlier}, which Klamm cannot serve. Keep Kafka until \
             they have expired or, in a compacted topic, until their keys have been written again and cleaned. {shortcut}"
        );
        Error::unusable(&self.newest, problem)
    }
}

async fn holds_old_message(disk: &Disk, path: &Path, depth: Depth) -> io::Result<bool> {
    let file = disk.open_read(path).await?;
    let len = u32::try_from(file.len().await?).unwrap_or(u32::MAX);
    let read_bytes = if depth == Depth::EveryBatch { HEADER_SCAN_BYTES } else { GLANCE_BYTES };
    let (mut cursor, mut position) = (Cursor::new(file, len, read_bytes), 0);
    while let Ok(header) = cursor.header(position).await? {
        if depth == Depth::FirstBatch {
            return Ok(false);
        }
        position += header.size() as u32;
    }
    cursor.is_legacy_message(position).await
}
