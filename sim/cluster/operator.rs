//! What an operator does to the disks of a node that is not running.

use std::path::{Path, PathBuf};
use std::time::Duration;

use klamm_protocol::{DirectoryId, NodeId, TopicId, Uuid};
use klamm_runtime::fs::Disk;
use klamm_runtime::sim::{DiskCalls, Rng};
use klamm_runtime::sync::oneshot;
use klamm_runtime::time;
use klamm_server::storage::{self, FirstVoters, FormatOptions, InitialController};

use super::Node;
use super::faults::count_victims;
use crate::ghost::{Verdict, Violation};
use crate::plan::CONTROLLER_PORT;
use crate::plan::security::{Logins, NODE_USER, PASSWORD};
use crate::simulation::Simulation;
use crate::timeline::Outcome;
use crate::trace;

pub const CLUSTER_ID: &str = "c2ltdWxhdGVkLWtsYW1tLQ";
/// What a controller keeps of its metadata directory in a wipe.
const SPARED: [&str; 3] = ["__cluster_metadata-0", "meta.properties", "bootstrap.checkpoint"];

impl Node {
    /// Runs a command on the node's machine, whose disk behaves from then on.
    pub(super) async fn service<E: ToString>(
        &self,
        command: impl Future<Output = Result<(), E>> + Send + 'static,
    ) -> Verdict {
        let (done, outcome) = oneshot::channel();
        self.is_serviced.set(true);
        self.host.fail_disk(DiskCalls::Changes, 0);
        for directory in &self.spec.log_dirs {
            self.host.set_broken(directory, false);
        }
        self.host.power_on();
        self.host.start(async move { drop(done.send(command.await.map_err(|error| error.to_string()))) });
        let outcome = outcome.await.expect("no fault strikes an operator");
        self.is_serviced.set(false);
        outcome
            .map_err(|error| Violation::new("X1", format!("a command fails on node {}: {error}", self.id())))
    }

    /// Removes each path durably. It comes with whether it is a directory.
    pub(super) async fn remove(&self, paths: Vec<(PathBuf, bool)>) -> Verdict {
        self.service(remove(paths)).await
    }

    pub(super) async fn until_not_serviced(&self) {
        while self.is_serviced.get() {
            time::sleep(Duration::from_millis(1)).await;
        }
    }

    /// The id of its metadata directory, by which a dynamic quorum knows it.
    pub fn directory_id(&self) -> Option<DirectoryId> {
        self.id_of(&self.spec.metadata_dir)
    }

    pub fn id_of(&self, directory: &Path) -> Option<DirectoryId> {
        let file = self.host.inspect(&directory.join("meta.properties"))?;
        let mut lines = std::str::from_utf8(&file.bytes).ok()?.lines();
        lines.find_map(|line| line.strip_prefix("directory.id=")?.parse().ok())
    }
}

impl Simulation {
    pub(super) async fn format(&self, node: &Node, is_first_voter: bool) -> Verdict {
        let cluster = &self.plan.cluster;
        let voters = match (cluster.dynamic_quorum, is_first_voter) {
            (false, _) => FirstVoters::Unstated,
            (true, false) => FirstVoters::Joining,
            (true, true) if cluster.voters().count() == 1 => FirstVoters::Standalone,
            (true, true) => {
                FirstVoters::Listed(cluster.voters().map(|it| first_voter(it.id, &it.host())).collect())
            }
        };
        let transactions =
            cluster.transaction_version.map(|level| (klamm_metadata::TRANSACTION_VERSION.to_owned(), level));
        let features = [
            (klamm_metadata::METADATA_VERSION.to_owned(), cluster.metadata_version),
            (klamm_metadata::ELR_VERSION.to_owned(), cluster.has_elr.into()),
            (klamm_metadata::GROUP_VERSION.to_owned(), 1),
        ];
        let (cluster_id, features) =
            (CLUSTER_ID.to_owned(), features.into_iter().chain(transactions).collect());
        let credentials = Vec::from_iter((cluster.logins == Some(Logins::Scram)).then(|| {
            format!("SCRAM-SHA-256=[name={NODE_USER},password={PASSWORD}]").parse().expect("it is valid")
        }));
        let options = FormatOptions {
            cluster_id,
            voters,
            features,
            credentials,
            ignore_formatted: true,
            release: None,
        };
        let config = self.config(node);
        node.service(async move { storage::format(&Disk::inline(), &config, &options).await.map(drop) }).await
    }

    pub(super) async fn wipe(&self, node: &Node, spares_metadata: bool) -> Verdict {
        let (spec, mut doomed) = (&node.spec, Vec::new());
        for directory in spec.log_dirs.iter().chain([&spec.metadata_dir]) {
            let is_spared =
                |name: &str| spares_metadata && *directory == spec.metadata_dir && SPARED.contains(&name);
            let entries = node.host.list(directory).into_iter().filter(|entry| !is_spared(&entry.name));
            doomed.extend(entries.map(|entry| (directory.join(&entry.name), entry.is_dir)));
        }
        doomed.sort();
        doomed.dedup();
        node.remove(doomed).await?;
        self.ghost().wiped(spec.id, |log| spares_metadata && log.topic_id == TopicId::METADATA);
        self.oversight.borrow_mut().wiped(spec.id);
        self.format(node, spec.is_voter && spares_metadata).await
    }

    pub(super) async fn remove_derived_files(&self, node: &Node, every: usize) -> Verdict<Outcome> {
        let doomed: Vec<_> =
            self.audit(node).derived_files().into_iter().step_by(every).map(|path| (path, false)).collect();
        let outcome = count_victims("indexes and snapshots removed", doomed.len());
        node.remove(doomed).await?;
        Ok(outcome)
    }

    pub(super) async fn remove_partition(&self, node: &Node, nth: usize) -> Verdict<Outcome> {
        let Some((doomed, path)) = self.audit(node).partitions().into_iter().cycle().nth(nth) else {
            return Ok(Outcome::Idle("the node has no partition"));
        };
        trace::count_fault("partitions' folders removed", 1);
        let copies = self.audit(node).complete_copies().into_iter().filter(|copy| copy.log == doomed);
        node.remove(copies.map(|copy| (copy.path, true)).chain([(path, true)]).collect()).await?;
        self.ghost().wiped(node.id(), |log| *log != doomed);
        self.oversight.borrow_mut().wiped(node.id());
        Ok(Outcome::Done)
    }

    pub(super) async fn garble_indexes(&self, node: &Node) -> Verdict<Outcome> {
        let garble = |path: PathBuf| Some((garbled(&node.host.inspect(&path)?.bytes)?, path));
        let files = self.audit(node).derived_files().into_iter();
        let indexes = files.filter(|path| path.extension().is_some_and(|extension| extension == "index"));
        let indexes: Vec<_> = indexes.filter_map(garble).collect();
        let outcome = count_victims("indexes garbled", indexes.len());
        node.garbled
            .borrow_mut()
            .extend(indexes.iter().map(|(_, path)| crate::audit::in_any_directory(path)));
        node.service(async move {
            for (bytes, path) in indexes {
                let file = Disk::inline().open(&path).await?;
                file.write_at(0, &[&bytes]).await?;
                file.sync().await?;
            }
            Ok::<_, std::io::Error>(())
        })
        .await?;
        Ok(outcome)
    }
}

/// An offset index in which each entry but the last has the position of the next. `None` if it has no next.
fn garbled(index: &[u8]) -> Option<Vec<u8>> {
    let (entries, _) = index.as_chunks::<8>();
    let shifted = entries.windows(2).flat_map(|pair| [&pair[0][..4], &pair[1][4..]].concat());
    Some(shifted.collect()).filter(|_| entries.len() > 1)
}

fn first_voter(id: NodeId, host: &str) -> InitialController {
    let directory = DirectoryId(Uuid::from_random(u128::from(Rng::stream(0, host).u64()) << 32));
    let address = format!("{host}:{CONTROLLER_PORT}").parse().expect("it has a host and a port");
    InitialController { id, address, directory }
}

async fn remove(paths: Vec<(PathBuf, bool)>) -> std::io::Result<()> {
    let disk = Disk::inline();
    for (path, is_dir) in paths {
        if is_dir {
            disk.remove_dir_all(&path).await?
        } else {
            disk.remove(&path).await?
        }
        disk.sync_dir(path.parent().unwrap_or(Path::new("/"))).await?;
    }
    Ok(())
}
