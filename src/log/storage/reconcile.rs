//! Holding what is on disk against what the cluster's metadata expects, before recovery changes anything.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::sync::Arc;

use klamm_config::abridge;
use klamm_hooks::probe;
use klamm_protocol::{DirectoryId, TopicPartition};
use tracing::{info, warn};

use super::Replica;
use super::inventory::{Holding, Identity, Inventory, segment_bases};
use super::old_formats::OldSegments;
use crate::files::Folder;
use crate::formats::names::{Kind, PARTITION_METADATA};
use crate::recovery::find_end;
use crate::{Error, Result};

impl Inventory {
    fn holdings(&self, partition: &TopicPartition) -> &[Holding] {
        self.folders.get(partition).map_or(&[], Vec::as_slice)
    }

    /// The folders that are certainly this replica's.
    pub fn copies<'a>(&'a self, replica: &'a Replica) -> impl Iterator<Item = &'a Holding> {
        let identity = Identity::Topic(replica.topic_id);
        self.holdings(&replica.partition).iter().filter(move |holding| holding.identity == identity)
    }

    /// In the order of the partitions.
    pub fn old_segments(&self) -> impl Iterator<Item = &OldSegments> {
        self.folders.values().flatten().filter_map(|holding| holding.old_segments.as_deref())
    }

    pub fn refuse_old_formats(&self) -> Result<()> {
        let mut found = self.old_segments();
        let Some(mut refusal) = found.next().map(OldSegments::refusal) else { return Ok(()) };
        if let (Error::Unusable { problem, .. }, others @ 1..) = (&mut refusal, found.count()) {
            *problem +=
                &format!("\n`klamm storage check` lists {others} more partition(s) with such messages");
        }
        Err(refusal)
    }

    /// Refuses where only the operator can say which folder is a replica's.
    pub async fn refuse_doubts(&self, assigned: &[Replica]) -> Result<()> {
        for Replica { partition, topic_id, .. } in assigned {
            if let Some(holding) =
                self.holdings(partition).iter().find(|it| it.identity == Identity::Malformed)
            {
                let problem = format!(
                    "is malformed. If the folder belongs to the present topic of that name, give the file the \
                     two lines `version: 0` and `topic_id: {topic_id}`. If not, move the folder elsewhere"
                );
                let path = holding.directory.folder_of(partition).join(PARTITION_METADATA);
                return Err(Error::unusable(path, problem));
            }
        }
        let doubled = Vec::from_iter(assigned.iter().filter(|replica| self.copies(replica).count() > 1));
        let Some((replica, others)) = doubled.split_first() else { return Ok(()) };
        let mut copies = Vec::new();
        for holding in Vec::from_iter(self.copies(replica)) {
            let directory = &holding.directory;
            copies.push(
                Copy::of(Folder::new(&directory.volume, directory.folder_of(&replica.partition))).await?,
            );
        }
        copies.sort_by_key(|copy| copy.written_ms);
        let mut problem = format!(
            "and {} hold the same partition. From the one written longest ago to the latest:",
            copies[1].folder.path().display()
        );
        for Copy { folder, contents, .. } in &copies {
            write!(problem, "\n  {}: {contents}", folder.path().display()).expect("it is a string");
        }
        problem += "\nIf a directory was left out of log.dirs for a while, the later copy began empty then. It has \
                    only what was written since, unless another replica has refilled it. Keep one copy, and \
                    move the rest out of the log directories";
        if !others.is_empty() {
            problem += ". The same goes for ";
            problem += &abridge(others.iter().map(|replica| &replica.partition));
        }
        Err(Error::unusable(copies[0].folder.path(), problem))
    }

    /// Says which of `assigned` are about to start empty, and why. A stray has a warning of its own.
    pub fn report_missing<'a>(&self, assigned: impl Iterator<Item = &'a Replica>, ours: &[DirectoryId]) {
        let (mut elsewhere, mut removed, mut new) = (Vec::new(), Vec::new(), Vec::new());
        let mut absent_directories = BTreeSet::new();
        for Replica { partition, directory, .. } in assigned {
            if self.holdings(partition).iter().any(|holding| holding.identity != Identity::Blank) {
                continue;
            }
            match directory.filter(|id| !ours.contains(id)) {
                _ if self.synced.contains_key(partition) => removed.push(partition),
                Some(id) => {
                    absent_directories.insert(id);
                    elsewhere.push(partition);
                }
                None => new.push(partition),
            }
        }
        const OUTLOOK: &str = "Their records come back only if another replica has them";
        if !elsewhere.is_empty() {
            probe!("log.directory_missing");
            warn!(
                "these partitions start empty: {}. They were in a directory that is not among log.dirs \
                 (directory.id {}), so one has been left out or its disk replaced. {OUTLOOK}. If the directory \
                 still exists, stop this node and put it back",
                abridge(elsewhere),
                abridge(absent_directories)
            );
        }
        if !removed.is_empty() {
            probe!("log.folder_missing");
            warn!(
                "these partitions start empty: {}. The checkpoints list them, but their folders are gone or \
                 empty, so they were probably removed while the node was stopped. {OUTLOOK}. If you have the \
                 folders, stop this node and put them in place of the new ones",
                abridge(removed)
            );
        }
        if !new.is_empty() {
            info!("creating partitions of which this node has no trace: {}", abridge(new));
        }
    }
}

/// What tells one folder of a partition from another.
struct Copy {
    folder: Arc<Folder>,
    written_ms: i64,
    contents: String,
}

impl Copy {
    async fn of(folder: Arc<Folder>) -> Result<Self> {
        let bases = Vec::from_iter(segment_bases(&folder.disk().list(&folder.path()).await?));
        let (mut bytes, mut written_ms) = (0, i64::MIN);
        for &base in &bases {
            let file = folder.disk().metadata(&folder.path_of(&Kind::Log.file_name(base))).await?;
            (bytes, written_ms) = (bytes + file.len, written_ms.max(file.modified_ms));
        }
        let contents = match bases.first().zip(bases.last()).filter(|_| bytes > 0) {
            Some((first, &last)) => {
                format!("{bytes} bytes, from offset {first} up to {}", find_end(&folder, last).await?.offset)
            }
            None => "no records".to_owned(),
        };
        Ok(Self { folder, written_ms, contents })
    }
}
