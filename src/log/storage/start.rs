//! Opening the logs that a node's directories hold.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use klamm_config::LogConfig;
use klamm_protocol::{TopicId, TopicPartition};
use klamm_runtime::sync::Latch;
use klamm_runtime::task::Pool;
use klamm_runtime::time;
use tracing::info;

use super::directory::{Checkpoint, Directory, write_topic_id};
use super::inventory::Inventory;
use super::{Replica, Storage};
use crate::formats::names::PARTITION_METADATA;
use crate::formats::partition_metadata;
use crate::partition::Home;
use crate::recovery::{LastStop, Recovery};
use crate::{Error, Log, Result};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);

/// A partition's folder, and the replica that the cluster expects under its name.
struct Candidate {
    directory: Arc<Directory>,
    last_stop: LastStop,
    partition: TopicPartition,
    replica: Option<Replica>,
    /// Whether its topic id has been read already, and is the replica's.
    is_identified: bool,
}

impl Storage {
    /// Creates or recovers the metadata log, and syncs all of it. No marker or checkpoint speaks for it.
    pub async fn open_metadata_log(&self, config: Arc<LogConfig>) -> Result<Log> {
        let directory = Arc::clone(&self.0.metadata);
        let home =
            directory.home(TopicPartition::new("__cluster_metadata", 0), TopicId::METADATA, Arc::default());
        let home = Home { checkpoint: Checkpoint::NONE, ..home };
        let open = async move {
            let (disk, folder) = (directory.disk(), &home.folder);
            disk.create_dir_all(&folder.path()).await?;
            match partition_metadata::read(folder).await? {
                Some(TopicId::METADATA) => {}
                Some(other) => {
                    let problem = format!("has the topic id {other}, so this is not a metadata log");
                    return Err(Error::unusable(folder.path_of(PARTITION_METADATA), problem));
                }
                None => write_topic_id(&home).await?,
            }
            disk.sync_dir(directory.path()).await?;
            let mut log = Recovery::new(home, config, LastStop::Unclean, Latch::new()).run().await?;
            log.flush().await?;
            Ok(log)
        };
        self.0.metadata.disk().drive(open).await
    }

    /// Opens the logs of `assigned` that are on disk, on `threads` threads, and sets all others aside.
    /// The caller creates those that are not in the answer. `None` if `stop` was set meanwhile.
    /// One log that cannot be opened fails it, as the cluster would count on a replica that is not there.
    ///
    /// Call it once, with metadata that is up to date: a stale view would make strays of good logs.
    pub async fn recover(
        &self,
        assigned: &[Replica],
        threads: usize,
        stop: &Latch,
    ) -> Result<Option<BTreeMap<TopicPartition, Log>>> {
        assert!(!self.0.recovered.load(Ordering::Acquire), "a node recovers once");
        let pool = Pool::start("recovery", threads)?;
        let inventory = std::mem::take(&mut *self.0.inventory.lock());
        inventory.refuse_doubts(assigned).await?;
        // The metadata may not have heard where they are.
        for replica in assigned.iter().filter(|it| inventory.copies(it).next().is_none()) {
            if !self.0.unreadable.is_empty() {
                self.strand(replica.id());
            }
        }
        let promoted = self.settle_futures(assigned, &inventory).await?;
        let candidates = self.survey(assigned, &inventory).await?;
        let total = candidates.len();
        let jobs = candidates.into_iter().map(|candidate| candidate.open(pool.clone(), stop.clone()));
        // Twice the threads, so that each has its next job waiting.
        let mut running = stream::iter(Vec::from_iter(jobs)).buffer_unordered(2 * threads.max(1));

        let began = time::instant();
        let (mut logs, mut done, mut report_at) = (BTreeMap::new(), 0, began + PROGRESS_INTERVAL);
        while done < total {
            let Ok(opened) = time::timeout_at(report_at, running.next()).await else {
                info!(
                    "recovering logs: {done} of {total} done after {} s",
                    (time::instant() - began).as_secs()
                );
                report_at = time::instant() + PROGRESS_INTERVAL;
                continue;
            };
            done += 1;
            self.0.logs_to_recover.store(total - done, Ordering::Relaxed);
            // Only a folder that has appeared since the inventory can be a second one.
            if let Some((partition, log)) = opened.flatten()
                && logs.insert(partition.clone(), log).is_some()
            {
                return Err(Error::unusable(partition.to_string(), "was copied while the node was starting"));
            }
        }
        if stop.is_set() {
            return Ok(None);
        }
        let logs: BTreeMap<_, _> =
            logs.into_iter().map(|(partition, log)| Ok((partition, log?))).collect::<Result<_>>()?;
        if logs.len() < total {
            self.sync_deletions().await;
        }
        let to_create =
            assigned.iter().filter(|it| !promoted.contains(&it.partition) && !self.is_offline(it));
        inventory.report_missing(to_create, &self.directory_ids());
        if total > 0 {
            info!("opened {} logs in {} ms", logs.len(), (time::instant() - began).as_millis());
        }
        self.0.recovered.store(true, Ordering::Release);
        // A log that was cut has lowered its offsets, and the files must agree before it grows again.
        self.checkpoint().await?;
        Ok(Some(logs))
    }

    async fn survey(&self, assigned: &[Replica], inventory: &Inventory) -> Result<Vec<Candidate>> {
        let assigned: BTreeMap<_, _> = assigned.iter().map(|replica| (&replica.partition, replica)).collect();
        let mut candidates = Vec::new();
        for directory in &self.0.directories {
            let owned = Arc::clone(directory);
            let survey = directory.disk().drive(async move { owned.begin().await }).await?;
            if survey.last_stop != LastStop::Clean && !survey.partitions.is_empty() {
                info!("{} was not stopped cleanly, so its logs are verified", directory.path().display());
            }
            candidates.extend(survey.partitions.into_iter().map(|partition| Candidate {
                directory: Arc::clone(directory),
                last_stop: survey.last_stop,
                replica: assigned.get(&partition).map(|&replica| replica.clone()),
                is_identified: assigned.get(&partition).is_some_and(|replica| {
                    inventory.copies(replica).any(|copy| copy.directory.id() == directory.id())
                }),
                partition,
            }));
        }
        Ok(candidates)
    }
}

impl Candidate {
    /// `None` if the folder is not a log of this node.
    async fn open(self, pool: Pool, stop: Latch) -> Option<(TopicPartition, Result<Log>)> {
        let partition = self.partition.clone();
        let log = pool.drive(self.recover(stop)).await.transpose()?;
        Some((partition, log))
    }

    async fn recover(self, stop: Latch) -> Result<Option<Log>> {
        let Self { directory, last_stop, partition, replica, is_identified } = self;
        let wanted = replica.as_ref().map(|replica| replica.topic_id);
        if stop.is_set() || !(is_identified || directory.keep_if_ours(&partition, wanted).await?) {
            return Ok(None);
        }
        let Some(Replica { topic_id, config, .. }) = replica else { return Ok(None) };
        let marks = directory.offsets.add(partition.clone());
        Recovery::new(directory.home(partition, topic_id, marks), config, last_stop, stop)
            .run()
            .await
            .map(Some)
    }
}
