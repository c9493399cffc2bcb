//! A directory's `meta.properties`, on its way from version 0 to version 1.

use std::io;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use klamm_config::{NodeConfig, Properties};
use klamm_log::{METADATA_FOLDER, MetaProperties, replace_file};
use klamm_protocol::{DirectoryId, NodeId};
use klamm_runtime::fs::{Access, Disk};

use super::read_if_present;

const IDENTITY: &str = "meta.properties";
/// The file as the broker left it. Both Kafka and Klamm leave it alone under this name.
pub(super) const BACKUP: &str = "meta.properties.zookeeper";

pub(super) struct Directory {
    pub path: PathBuf,
    pub id: Option<DirectoryId>,
    /// A broker on ZooKeeper has used it, so it has a backup or is about to get one.
    pub was_brokers: bool,
    /// The file, while it is of version 0.
    original: Option<Bytes>,
}

impl Directory {
    /// The inner error is an obstacle.
    pub async fn examine(
        disk: &Disk,
        path: PathBuf,
        config: &NodeConfig,
        cluster_id: &str,
    ) -> io::Result<Result<Self, String>> {
        let was_brokers = disk.exists(&path.join(BACKUP)).await?;
        let mut directory = Self { path, id: None, was_brokers, original: None };
        directory.check_access(disk).await?;
        if directory.path != config.storage.metadata_dir
            && disk.exists(&directory.path.join(METADATA_FOLDER)).await?
        {
            let path = directory.path.display();
            return Ok(Err(format!(
                "{path} holds {METADATA_FOLDER}. Set metadata.log.dir to it, or remove that folder"
            )));
        }
        let Some(contents) = read_if_present(disk, &directory.identity_file()).await? else {
            return Ok(Ok(directory));
        };
        Ok(match directory.identify(contents, config, cluster_id) {
            Ok(()) => Ok(directory),
            Err(problem) => Err(format!("{} {problem}", directory.identity_file().display())),
        })
    }

    /// Of the directory, or else of the one in which it would be made.
    async fn check_access(&self, disk: &Disk) -> io::Result<()> {
        for dir in self.path.ancestors().chain([Path::new(".")]).filter(|dir| !dir.as_os_str().is_empty()) {
            if disk.exists(dir).await? {
                return disk.check_access(dir, Access::Directory).await;
            }
        }
        Ok(())
    }

    fn identify(&mut self, contents: Bytes, config: &NodeConfig, cluster_id: &str) -> Result<(), String> {
        let properties = Properties::parse(&contents).map_err(|error| format!("is malformed: {error}"))?;
        let value = |key| properties.get(key).map(str::trim).filter(|value| !value.is_empty());
        let id_key = match value("version") {
            None | Some("0") => "broker.id",
            Some("1") => "node.id",
            Some(other) => return Err(format!("has version={other:?}, and only 0 and 1 are known")),
        };
        if id_key == "broker.id" {
            (self.original, self.was_brokers) = (Some(contents), true);
        }
        if let Some(other) = value("cluster.id").filter(|id| *id != cluster_id) {
            return Err(format!(
                "is of the cluster {other:?}, but ZooKeeper has {cluster_id:?}. Check --zookeeper, with the path at \
                 its end, and log.dirs"
            ));
        }
        let owner = value(id_key).and_then(|id| id.parse().ok()).map(NodeId);
        let owner = owner.ok_or_else(|| format!("has no valid {id_key}. Restore it from a backup"))?;
        if owner != config.node_id {
            return Err(format!(
                "has {id_key}={owner}, but node.id is {}. A broker keeps its id",
                config.node_id
            ));
        }
        if self.was_brokers && !config.roles.broker {
            return Err("is a broker's, but process.roles has no broker".into());
        }
        self.id = value("directory.id")
            .and_then(|id| id.parse().ok())
            .filter(|id: &DirectoryId| !id.0.is_reserved());
        Ok(())
    }

    pub fn is_old(&self) -> bool {
        self.original.is_some()
    }

    pub fn identity_file(&self) -> PathBuf {
        self.path.join(IDENTITY)
    }

    pub async fn back_up(&self, disk: &Disk) -> klamm_log::Result<()> {
        let Some(original) = self.original.clone() else { return Ok(()) };
        replace_file(disk, &self.path.join(BACKUP), original).await
    }

    pub async fn convert(
        &self,
        disk: &Disk,
        cluster: &str,
        node_id: NodeId,
        id: DirectoryId,
    ) -> klamm_log::Result<()> {
        MetaProperties { cluster_id: cluster.into(), node_id, directory_id: Some(id) }
            .write(disk, &self.path)
            .await
    }
}
