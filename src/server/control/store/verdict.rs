//! Whether a node may start on the metadata that a [`Survey`] has found.

use std::path::Path;

use klamm_config::NodeConfig;
use klamm_log::METADATA_FOLDER;
use klamm_protocol::DirectoryId;
use klamm_runtime::fs::Disk;
use tracing::info;

use super::Survey;
use super::newer::Answer;
use super::support::{check_supported, obstacles};
use crate::control::{ControlError, registration};
use crate::security::Security;

impl Survey {
    /// Of the node whose metadata directory has the id `directory`.
    pub async fn of_node(
        disk: &Disk,
        config: &NodeConfig,
        directory: DirectoryId,
    ) -> Result<Self, ControlError> {
        let (on_disk, dir) = (disk.clone(), config.storage.metadata_dir.clone());
        let (configured, local) =
            (registration::configured_membership(config), registration::local_voter(config, directory).key);
        disk.drive(async move { Self::take(&on_disk, &dir, configured, local).await }).await
    }

    /// Whether this is its quorum's only voter, so that its log is the cluster's.
    pub fn is_alone(&self) -> bool {
        self.membership.is_only_voter(self.local)
    }

    /// Everything in this copy of the metadata that Klamm cannot run, each with its fix.
    pub fn obstacles(&self) -> Vec<String> {
        let seed = self.bootstrap.as_ref().err().filter(|_| self.is_alone()).map(ToString::to_string);
        obstacles(self.latest.image()).into_iter().chain(seed).collect()
    }

    /// Refuses metadata that asks for what Klamm does not do, unless the controllers may know better. Then the
    /// verdict comes when the node has caught up.
    pub async fn judge(&self, config: &NodeConfig, security: &Security) -> Result<(), ControlError> {
        let (dir, image) = (&config.storage.metadata_dir, self.latest.image());
        if self.is_alone() {
            return self.judge_alone(dir);
        }
        let Err(refusal) = check_supported(image, &dir.join(METADATA_FOLDER)) else { return Ok(()) };
        // No Klamm node can have run beside the ZooKeeper brokers, so this is Kafka's copy, and Kafka can renew it.
        let answer =
            if image.is_leaving_zookeeper() { None } else { self.ask_controllers(config, security).await };
        match answer {
            Some(Answer::StillThere) => Err(refusal),
            Some(Answer::Gone | Answer::Unsure) => {
                info!("the quorum may have newer metadata, so this node catches up with it");
                Ok(())
            }
            None => Err(ControlError::Unconfirmed(Box::new(refusal))),
        }
    }

    pub(super) fn judge_alone(&self, metadata_dir: &Path) -> Result<(), ControlError> {
        check_supported(self.latest.image(), &metadata_dir.join(METADATA_FOLDER))?;
        self.bootstrap.as_ref().map(drop).map_err(Clone::clone)
    }
}
