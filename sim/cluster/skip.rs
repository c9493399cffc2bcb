//! An operator stops a partition's replicas, and replaces each one's log with an empty one at a far offset.
//!
//! To the checkers that is a deletion of all records below there. It stands for years of writes.

use std::path::PathBuf;
use std::rc::Rc;

use klamm_protocol::{Offset, TopicPartition};
use klamm_runtime::fs::Disk;

use super::{Node, Phase};
use crate::audit::Folder;
use crate::ghost::{LogId, Verdict};
use crate::simulation::Simulation;
use crate::timeline::Outcome;
use crate::trace;

impl Simulation {
    pub(super) async fn skip_offsets(self: &Rc<Self>, name: &TopicPartition, to: Offset) -> Verdict<Outcome> {
        let Some((log, replicas)) = self.replicas_of(name) else {
            return Ok(Outcome::Idle("the partition is missing or below its min ISR"));
        };
        // Any other stop would draw on the suspect budget.
        if replicas.iter().any(|node| self.phase(node) != Phase::Running) {
            return Ok(Outcome::Idle("a replica is not running"));
        }
        let holds = Vec::from_iter(replicas.iter().map(|node| node.holds.join()));
        replicas.iter().for_each(|node| node.tell_to_stop());
        for node in &replicas {
            node.ended().await?;
        }
        let outcome = if let Some(folders) = self.folders_to_skip(&log, &replicas, to) {
            trace::count_fault("logs moved to far offsets", 1);
            self.ghost().log(&log).skip_to(to);
            self.oversight.borrow_mut().skipped((log.topic_id, name.partition), to);
            replicas.iter().for_each(|node| node.is_serviced.set(true));
            for (node, folder) in replicas.iter().zip(folders) {
                node.service(begin_at(old_files(&folder), folder.file(to, "log"), folder.path)).await?;
            }
            Outcome::Done
        } else {
            Outcome::Idle("not every replica has a log that ends below that offset; they only restart")
        };
        drop(holds);
        replicas.iter().for_each(|node| self.revive(node));
        Ok(outcome)
    }

    fn replicas_of(&self, name: &TopicPartition) -> Option<(LogId, Vec<&Node>)> {
        let oversight = self.oversight.borrow();
        let ((topic_id, _), partition) = oversight.partitions().find(|(_, it)| it.name == *name)?;
        // The offsets will count as committed, which nothing is that fewer than min ISR replicas vouch for.
        (partition.isr.len() >= partition.min_isr).then_some(())?;
        let replicas = partition.replicas.iter().filter_map(|&id| self.node(id));
        Some((LogId { partition: name.clone(), topic_id }, replicas.collect()))
    }

    /// `None` unless every replica has the log, short of `to`, and nobody else is at work on it.
    fn folders_to_skip(&self, log: &LogId, replicas: &[&Node], to: Offset) -> Option<Vec<Folder>> {
        let is_short = |folder: &Folder| folder.segments().last().is_some_and(|last| last.end() < to);
        let folder_on = |node: &&Node| {
            let folder = self.folder_of(node, &log.partition)?;
            (folder.log == *log && is_short(&folder) && !node.is_serviced.get()).then_some(folder)
        };
        let is_ahead = self.ghost().log(log).deletable_below() < to;
        replicas.iter().map(folder_on).collect::<Option<_>>().filter(|_| is_ahead)
    }
}

/// All but the topic's id, the oldest segment first.
fn old_files(folder: &Folder) -> Vec<PathBuf> {
    let entries =
        folder.host.list(&folder.path).into_iter().filter(|entry| entry.name != "partition.metadata");
    entries.map(|entry| folder.path.join(entry.name)).collect()
}

async fn begin_at(old: Vec<PathBuf>, segment: PathBuf, folder: PathBuf) -> std::io::Result<()> {
    let disk = Disk::inline();
    for path in old {
        disk.remove(&path).await?;
    }
    disk.create(&segment).await?;
    disk.sync_dir(&folder).await?;
    // The folder itself, and the id in it, may be newer than the node's last sync.
    disk.open(&folder.join("partition.metadata")).await?.sync().await?;
    disk.sync_dir(folder.parent().unwrap_or(&folder)).await
}
