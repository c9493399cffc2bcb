//! `klamm storage import-zookeeper`, on the side of the disks: a stopped ZooKeeper broker becomes a KRaft node.
//!
//! Everything is checked before anything is written, and no record is touched. Each file is replaced in one step,
//! and every `meta.properties` comes last. Klamm starts only once all of those are done, so an interrupted import
//! is finished by repeating it.

mod directory;
mod folders;

use std::path::PathBuf;

use directory::{BACKUP, Directory};
use folders::Folders;
use klamm_config::NodeConfig;
use klamm_log::{METADATA_FOLDER, random_directory_id};
use klamm_metadata::Image;
use klamm_runtime::fs::{Disk, Lock};

use super::format::create_durably;
use super::{FirstVoters, FormatError, InitialController};
use crate::control::imported::{Past, Snapshot};

const LOCK: &str = ".lock";

/// An import that has been checked against a node's directories.
pub struct Import<'a> {
    config: &'a NodeConfig,
    cluster_id: &'a str,
    image: &'a Image,
    controllers: Option<Vec<InitialController>>,
    snapshot: Snapshot,
    findings: Findings,
}

#[derive(Default)]
struct Findings {
    directories: Vec<Directory>,
    folders: Folders,
    /// The node has run on this very import.
    is_done: bool,
    obstacles: Vec<String>,
}

impl<'a> Import<'a> {
    /// It only reads. `controllers` are the first voters of a dynamic quorum.
    pub async fn plan(
        disk: &Disk,
        config: &'a NodeConfig,
        (cluster_id, image): (&'a str, &'a Image),
        controllers: Option<Vec<InitialController>>,
    ) -> Result<Self, FormatError> {
        let voters = match (&controllers, config.quorum.voters.is_empty()) {
            (None, true) => {
                return Err(FormatError::usage(
                    "controller.quorum.voters is not set, so pass --initial-controllers, with the same list on \
                     every node, also on those that are only brokers",
                ));
            }
            (listed, _) => {
                listed.clone().map_or(FirstVoters::Unstated, FirstVoters::Listed).resolve(config)?
            }
        };
        let snapshot = Snapshot::of(image, voters.as_ref());
        let mut import =
            Self { config, cluster_id, image, controllers, snapshot, findings: Findings::default() };
        import.findings = import.survey(disk).await?;
        Ok(import)
    }

    /// The same on all nodes that import the same metadata and voters.
    pub fn fingerprint(&self) -> i64 {
        self.snapshot.fingerprint()
    }

    /// Why it cannot be carried out, each with the fix.
    pub fn obstacles(&self) -> &[String] {
        &self.findings.obstacles
    }

    /// Whether the node has already run on this very import, so that there is nothing to do.
    pub fn is_done(&self) -> bool {
        self.findings.is_done
    }

    /// How many of the cluster's replicas this node holds.
    pub fn replicas(&self) -> usize {
        self.findings.folders.replicas
    }

    /// The folders that ZooKeeper does not assign to this node. A start sets them aside.
    pub fn strays(&self) -> &[String] {
        &self.findings.folders.strays
    }

    /// The shell commands that undo it, for as long as no broker has served.
    pub fn way_back(&self) -> Vec<String> {
        let word = |path: PathBuf| format!("'{}'", path.display().to_string().replace('\'', r"'\''"));
        let metadata = format!("rm -r {}", word(self.config.storage.metadata_dir.join(METADATA_FOLDER)));
        let identities = self.findings.directories.iter().map(|directory| {
            let (backup, current) = (word(directory.path.join(BACKUP)), word(directory.identity_file()));
            if directory.was_brokers { format!("mv {backup} {current}") } else { format!("rm {current}") }
        });
        // In this order, Klamm cannot start on what an interruption leaves.
        identities.chain([metadata]).collect()
    }

    /// Gives the obstacles that have come up since it was planned, in which case nothing was changed.
    pub async fn carry_out(&mut self, disk: &Disk) -> Result<Result<(), Vec<String>>, FormatError> {
        if self.is_done() || !self.obstacles().is_empty() {
            return Ok(self.verdict());
        }
        let _locks = self.lock(disk).await?;
        // Again, as whoever held a lock until now may have changed the files.
        self.findings = self.survey(disk).await?;
        if self.is_done() || !self.obstacles().is_empty() {
            return Ok(self.verdict());
        }
        let (Findings { directories, folders, .. }, storage) = (&self.findings, &self.config.storage);
        for directory in directories {
            directory.back_up(disk).await?;
        }
        folders.write_ids(disk).await?;
        self.snapshot.write(disk, &storage.metadata_dir).await?;
        let as_voter = self.controllers.iter().flatten().find(|voter| voter.id == self.config.node_id);
        for directory in directories {
            let listed =
                as_voter.filter(|_| directory.path == storage.metadata_dir).map(|voter| voter.directory);
            let id = listed.or(directory.id).unwrap_or_else(random_directory_id);
            directory.convert(disk, self.cluster_id, self.config.node_id, id).await?;
        }
        Ok(Ok(()))
    }

    fn verdict(&self) -> Result<(), Vec<String>> {
        if self.obstacles().is_empty() { Ok(()) } else { Err(self.obstacles().to_vec()) }
    }

    async fn survey(&self, disk: &Disk) -> Result<Findings, FormatError> {
        let (config, mut findings) = (self.config, Findings::default());
        let metadata_dir = &config.storage.metadata_dir;
        let paths = if config.roles.broker { config.storage.all_dirs() } else { vec![metadata_dir.clone()] };
        for path in paths {
            match Directory::examine(disk, path, config, self.cluster_id).await? {
                Ok(directory) => findings.directories.push(directory),
                Err(obstacle) => findings.obstacles.push(obstacle),
            }
        }
        if !findings.obstacles.is_empty() {
            return Ok(findings);
        }
        match Past::of(disk, metadata_dir).await? {
            Past::Unused => {
                findings.folders = Folders::examine(disk, config, self.image, &mut findings.obstacles).await?;
            }
            Past::Used(from)
                if from == Some(self.fingerprint()) && findings.directories.iter().all(|it| !it.is_old()) =>
            {
                findings.is_done = true;
            }
            Past::Used(_) => findings.obstacles.push(format!(
                "{} holds the metadata of a cluster that has run in KRaft mode. An import would forget all that \
                 has happened since. If the cluster has gone back to ZooKeeper, remove that folder",
                metadata_dir.join(METADATA_FOLDER).display()
            )),
        }
        Ok(findings)
    }

    async fn lock(&self, disk: &Disk) -> Result<Vec<Lock>, FormatError> {
        let mut dirs = Vec::new();
        for Directory { path, .. } in &self.findings.directories {
            dirs.push((!disk.exists(&path.join(LOCK)).await?, path));
        }
        // Only a lock file that exists can be held. Those come first, so that a refusal leaves nothing behind.
        dirs.sort();
        let mut locks = Vec::new();
        for (_, dir) in dirs {
            create_durably(disk, dir).await?;
            let problem = "is locked, so a broker is still running on it. Stop that process";
            locks.push(
                disk.try_lock(&dir.join(LOCK)).await?.ok_or_else(|| FormatError::refused(dir, problem))?,
            );
        }
        Ok(locks)
    }
}

/// `None` if there is no such file.
async fn read_if_present(disk: &Disk, path: &std::path::Path) -> std::io::Result<Option<bytes::Bytes>> {
    match disk.read(path).await {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}
