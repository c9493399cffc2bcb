//! A directory's partitions, and the checkpoint files that hold an offset for each of them.
//!
//! The files know a partition only by name. So when a partition goes, its entries must be durably gone
//! before the name is used again, or the new log could inherit the old one's log start.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use klamm_protocol::{Offset, TopicPartition};
use klamm_runtime::fs::Disk;
use klamm_runtime::sync::{AsyncMutex, Mutex};
use tracing::warn;

use crate::error::if_present;
use crate::formats::checkpoint;
use crate::partition::{Mark, Marks};
use crate::{Result, replace_file};

struct CheckpointFile {
    name: &'static str,
    mark: fn(&Marks) -> &Mark,
    /// Whether an offset of 0 gets a line. A missing line means 0 too.
    lists_zero: bool,
}

pub(super) const RECOVERY_POINTS: &str = "recovery-point-offset-checkpoint";
pub(super) const LOG_STARTS: &str = "log-start-offset-checkpoint";
const FILES: [CheckpointFile; 4] = [
    CheckpointFile { name: RECOVERY_POINTS, mark: |marks| &marks.recovery_point, lists_zero: true },
    CheckpointFile { name: LOG_STARTS, mark: |marks| &marks.start, lists_zero: false },
    CheckpointFile {
        name: "replication-offset-checkpoint",
        mark: |marks| &marks.high_watermark,
        lists_zero: true,
    },
    CheckpointFile { name: "cleaner-offset-checkpoint", mark: |marks| &marks.cleaned, lists_zero: false },
];

#[derive(Default)]
pub(super) struct Offsets {
    register: Mutex<Register>,
    /// Held while the files are read or written.
    on_disk: AsyncMutex<OnDisk>,
}

#[derive(Default)]
struct Register {
    partitions: BTreeMap<TopicPartition, Arc<Marks>>,
    /// Of copies that are not in use, and that a later start may go on with.
    copies: BTreeMap<TopicPartition, Arc<Marks>>,
    removals: u64,
}

#[derive(Default)]
struct OnDisk {
    contents: [Bytes; FILES.len()],
    removals: u64,
}

impl Offsets {
    /// Registers `partitions` with their checkpointed offsets. Says whether the recovery points were legible.
    /// Those of `copies` are only kept.
    pub async fn load(
        &self,
        disk: &Disk,
        dir: &Path,
        partitions: &[TopicPartition],
        copies: &[TopicPartition],
    ) -> Result<bool> {
        let mut on_disk = self.on_disk.lock().await;
        let [partitions, mut copies]: [BTreeMap<_, Arc<Marks>>; 2] = [partitions, copies]
            .map(|names| names.iter().map(|name| (name.clone(), Arc::default())).collect());
        copies.retain(|name, _| !partitions.contains_key(name));
        let mut has_recovery_points = false;
        for (file, contents) in FILES.iter().zip(&mut on_disk.contents) {
            let path = dir.join(file.name);
            let found = if_present(disk.read(&path).await)?.unwrap_or_default();
            // Kafka makes these files empty, and fills them later.
            if found.is_empty() {
                continue;
            }
            let Some(entries) = checkpoint::parse(&found, parse_entry) else {
                let cost = match file.name {
                    LOG_STARTS => {
                        ". Records that DeleteRecords has hidden are served again, until it is repeated"
                    }
                    _ => "",
                };
                warn!("{} is malformed, and is ignored{cost}", path.display());
                continue;
            };
            for (partition, offset) in entries {
                if let Some(marks) = partitions.get(&partition).or(copies.get(&partition)) {
                    (file.mark)(marks).set(offset);
                }
            }
            has_recovery_points |= file.name == RECOVERY_POINTS;
            *contents = found;
        }
        // The files may name partitions that are gone.
        *self.register.lock() = Register { partitions, copies, removals: 1 };
        Ok(has_recovery_points)
    }

    pub fn len(&self) -> usize {
        self.register.lock().partitions.len()
    }

    pub fn get(&self, partition: &TopicPartition) -> Option<Arc<Marks>> {
        self.register.lock().partitions.get(partition).cloned()
    }

    pub fn add(&self, partition: TopicPartition) -> Arc<Marks> {
        let mut register = self.register.lock();
        register.removals += u64::from(register.copies.remove(&partition).is_some());
        Arc::clone(register.partitions.entry(partition).or_default())
    }

    /// For a complete copy that does not get the partition's name.
    pub fn keep_for_copy(&self, partition: &TopicPartition) {
        let mut register = self.register.lock();
        let entry = register.partitions.remove_entry(partition);
        register.copies.extend(entry);
    }

    /// For a partition whose folder has just been renamed.
    pub fn remove(&self, partition: &TopicPartition) {
        let mut register = self.register.lock();
        register.partitions.remove(partition);
        register.removals += 1;
    }

    pub fn first_unclean(&self) -> Option<TopicPartition> {
        let register = self.register.lock();
        register.partitions.iter().find(|(_, marks)| !marks.is_closed_cleanly()).map(|(name, _)| name.clone())
    }

    /// Rewrites the files whose contents have changed.
    pub async fn save(&self, disk: &Disk, dir: &Path) -> Result<()> {
        self.write(&mut *self.on_disk.lock().await, disk, dir).await
    }

    /// Makes sure that nothing durable remembers a removed partition.
    pub async fn save_removals(&self, disk: &Disk, dir: &Path) -> Result<()> {
        let mut on_disk = self.on_disk.lock().await;
        if on_disk.removals == self.register.lock().removals {
            return Ok(());
        }
        self.write(&mut on_disk, disk, dir).await
    }

    async fn write(&self, on_disk: &mut OnDisk, disk: &Disk, dir: &Path) -> Result<()> {
        // Copied, so that creating a partition never waits for the rendering.
        let (partitions, removals) = {
            let register = self.register.lock();
            let all = register.partitions.iter().chain(&register.copies);
            (Vec::from_iter(all.map(|(name, marks)| (name.clone(), Arc::clone(marks)))), register.removals)
        };
        if on_disk.removals != removals {
            // A folder that came back after a power loss would need its entries.
            disk.sync_dir(dir).await?;
        }
        for (file, saved) in FILES.iter().zip(&mut on_disk.contents) {
            let contents = Bytes::from(file.render(&partitions));
            if contents != *saved {
                // If this fails, the file may hold either.
                *saved = Bytes::new();
                replace_file(disk, &dir.join(file.name), contents.clone()).await?;
                *saved = contents;
            }
        }
        on_disk.removals = removals;
        Ok(())
    }
}

impl CheckpointFile {
    fn render(&self, partitions: &[(TopicPartition, Arc<Marks>)]) -> String {
        let offsets = partitions.iter().map(|(name, marks)| (name, (self.mark)(marks).get()));
        let listed = offsets.filter(|&(_, offset)| self.lists_zero || offset > Offset(0));
        checkpoint::render(listed.map(|(name, offset)| {
            std::fmt::from_fn(move |line| write!(line, "{} {} {offset}", name.topic, name.partition))
        }))
    }
}

/// The entries of one file. `None` if it is missing or malformed.
pub(super) async fn read(disk: &Disk, path: &Path) -> Result<Option<BTreeMap<TopicPartition, Offset>>> {
    let contents = if_present(disk.read(path).await)?.unwrap_or_default();
    Ok(checkpoint::parse(&contents, parse_entry).map(BTreeMap::from_iter))
}

fn parse_entry(words: &[&str]) -> Option<(TopicPartition, Offset)> {
    let [topic, partition, offset] = words else { return None };
    Some((TopicPartition::new(*topic, partition.parse().ok()?), Offset(offset.parse::<i64>().ok()?.max(0))))
}
