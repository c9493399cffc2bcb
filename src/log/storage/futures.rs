//! What a start does with the folders of moves that were under way. See [`super::transfer`].

use std::collections::{BTreeMap, BTreeSet};

use klamm_hooks::probe;
use klamm_protocol::TopicPartition;
use klamm_runtime::random;
use tracing::{info, warn};

use super::inventory::Inventory;
use super::{LogDir, Replica, Storage};
use crate::files::Folder;
use crate::formats::names::{Role, retired_folder};
use crate::formats::partition_metadata;
use crate::{Error, Result};

impl Storage {
    /// The moves that were under way when the node stopped, each with its destination. They begin again.
    pub fn take_interrupted_moves(&self) -> Vec<(TopicPartition, LogDir)> {
        std::mem::take(&mut self.0.interrupted_moves.lock())
    }

    /// Gives the partitions whose copies have taken the place of folders that are gone.
    pub(super) async fn settle_futures(
        &self,
        assigned: &[Replica],
        inventory: &Inventory,
    ) -> Result<BTreeSet<TopicPartition>> {
        let assigned = BTreeMap::from_iter(assigned.iter().map(|replica| (&replica.partition, replica)));
        let mut promoted = BTreeSet::new();
        for directory in &self.0.directories {
            let (disk, root) = (directory.disk(), directory.path());
            for entry in disk.list(root).await?.into_iter().filter(|entry| entry.is_dir) {
                let Some(Role::Future(partition)) = Role::parse(&entry.name) else { continue };
                let (path, live) = (root.join(&entry.name), directory.folder_of(&partition));
                let fate = match assigned.get(&partition).filter(|_| !promoted.contains(&partition)) {
                    Some(replica) if inventory.copies(replica).next().is_some() => {
                        probe!("log.move_begins_again");
                        self.0.interrupted_moves.lock().push((partition.clone(), LogDir(directory.clone())));
                        "delete"
                    }
                    Some(replica) if self.is_offline(replica) => continue,
                    Some(replica) => {
                        let identity =
                            match partition_metadata::read(&Folder::new(&directory.volume, path.clone()))
                                .await
                            {
                                Err(Error::Unusable { .. }) => None,
                                found => found?,
                            };
                        if identity == Some(replica.topic_id) && !disk.exists(&live).await? {
                            probe!("log.move_finished_by_start");
                            info!("finishing the move of {partition} to {}", root.display());
                            disk.rename(&path, &live).await?;
                            promoted.insert(partition);
                            continue;
                        }
                        warn!(
                            "{} is an unfinished copy of a replica that is gone, and is set aside",
                            path.display()
                        );
                        "stray"
                    }
                    None => "delete",
                };
                disk.rename(&path, &root.join(retired_folder(&partition, random::u128(), fate))).await?;
            }
        }
        Ok(promoted)
    }
}
