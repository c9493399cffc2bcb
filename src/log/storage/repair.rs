//! `klamm storage repair`, on the directories of a stopped node.

use std::sync::Arc;

use klamm_protocol::TopicId;
use klamm_runtime::sync::Latch;

use super::Storage;
use crate::formats::clean_marker;
use crate::formats::names::CLEAN_MARKER;
use crate::recovery::{Excision, LastStop, Recovery};
use crate::{Error, Result, replace_file};

impl Storage {
    /// Takes the damaged batches out of the partition whose folder is called `name`.
    pub async fn repair(self, name: &str) -> Result<Vec<Excision>> {
        let inventory = std::mem::take(&mut *self.0.inventory.lock());
        let (partition, directory) = match inventory.folders.iter().find(|(it, _)| it.to_string() == name) {
            Some((partition, held)) if held.len() == 1 => (partition.clone(), &held[0].directory),
            Some(_) => return Err(Error::unusable(name, "is in several directories. Keep one copy first")),
            None => {
                let problem = "is not a partition in log.dirs. Give the name of its folder, such as events-0";
                return Err(Error::unusable(format!("{name:?}"), problem));
            }
        };
        let (disk, marker) = (directory.disk(), directory.path().join(CLEAN_MARKER));
        if !disk.exists(&marker).await? {
            let problem = "was not stopped cleanly, so an unfinished write could pass for damage. \
                           Start the node, stop it with SIGTERM, and try again";
            return Err(Error::unusable(directory.path(), problem));
        }
        let home = directory.home(partition, TopicId::default(), Arc::default());
        let mut recovery = Recovery::new(home, Arc::default(), LastStop::Clean, Latch::new());
        let mut excisions = Vec::new();
        for (base, damage) in recovery.find_damage().await? {
            // The replica is no longer complete, and the controller must hear of it.
            replace_file(disk, &marker, clean_marker::render(None).into()).await?;
            excisions.extend(recovery.excise(base, &damage).await?);
        }
        Ok(excisions)
    }
}
