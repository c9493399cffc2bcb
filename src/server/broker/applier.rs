//! Makes this node's partitions follow the metadata, and then publishes the view.
//!
//! It works from the difference between two images, so the first image, one change and many changes at once
//! all take the same path. Deletions come first, because a name may be in use again (KAFKA-14616).

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use klamm_config::LogConfig;
use klamm_hooks::{mutant, observe, probe};
use klamm_log::{Log, Replica};
use klamm_metadata::{Delta, Image, Overrides, PartitionDelta, Topic};
use klamm_protocol::{NodeId, TopicId, TopicPartition};
use klamm_runtime::sync::{Latch, Watch};
use klamm_runtime::{select, time};
use tracing::{error, info};

use super::{Broker, Fetchers, Partition, View};
use crate::{Configured, Equipped, Error};

/// How many logs are synced and closed at a time.
const CLOSING_AT_ONCE: usize = 32;
/// A log that could not be created is tried again with each image, and after this long without one.
const CREATION_PAUSE: Duration = Duration::from_secs(1);

/// Logs that were found on disk, and are waiting for their partitions.
type Recovered = BTreeMap<TopicPartition, Log>;
type Reconfiguration = (Arc<Partition>, Arc<LogConfig>);

/// There is one for each broker, and none of its futures may be dropped half-way.
pub(crate) struct Applier {
    broker: Arc<Broker>,
    fetchers: Fetchers,
    /// The replicas of this node whose logs could not be created.
    uncreated: BTreeSet<(TopicId, i32)>,
    /// The last failure of a directory whose replicas have been taken offline.
    seen_failure: Arc<()>,
}

impl Applier {
    pub fn new(broker: Arc<Broker>, fetchers: Fetchers) -> Self {
        Self { seen_failure: broker.failures.get(), broker, fetchers, uncreated: BTreeSet::new() }
    }

    /// Recovers the logs that `image` gives this node, and applies it. It gives up once `stop` is set.
    /// One log that cannot be opened fails it: the cluster would count on a replica that is not there.
    pub async fn recover(&mut self, image: Arc<Image>, stop: &Latch) -> Result<(), Error> {
        self.broker.settings.start(&image, &self.broker.channel).await?;
        let (before, mut after) = (self.broker.view(), self.view_at(&image).await);
        if mutant!("restart-runs-with-file") {
            after.config = Arc::clone(self.broker.settings.file());
        }
        let delta = Delta::between(&before.image, &image);
        let assigned = replicas(&after, delta.partitions.iter().filter(|change| self.is_ours(change)));
        let threads = after.config.storage.recovery_threads_per_dir * after.config.storage.log_dirs.len();
        if let Some(logs) = self.broker.storage.recover(&assigned, threads, stop).await? {
            self.apply_with(&image, logs).await;
        }
        let view = self.broker.view();
        for (name, target) in self.broker.storage.take_interrupted_moves() {
            if let Ok(partition) = view.partition(&name.topic, name.partition)
                && self.broker.storage.directory_of(&name) != Some(target.id())
            {
                self.broker.moves.add(name, partition, target);
            }
        }
        Ok(())
    }

    pub async fn apply(&mut self, image: &Arc<Image>) {
        self.apply_with(image, Recovered::new()).await;
    }

    /// Applies each new image until `stop` is set.
    pub async fn follow(&mut self, images: &Watch<Image>, stop: &Latch) {
        loop {
            let applied = Arc::clone(&self.broker.view().image);
            // The roles of another process with this node's id are not ours to take.
            let is_next = |image: &Image| {
                !std::ptr::eq(image, &*applied) && self.broker.lifecycle.is_registered_in(image)
            };
            let image = select! {
                () = stop.wait() => return,
                image = images.wait_for(is_next) => image,
                _ = self.broker.failures.changed_since(&self.seen_failure) => Arc::clone(&applied),
                () = time::sleep(CREATION_PAUSE), if !self.uncreated.is_empty() => Arc::clone(&applied),
            };
            self.apply(&image).await;
        }
    }

    /// Syncs and closes every log. One that fails leaves its directory without the clean-shutdown marker.
    pub async fn close(self) {
        drop(self.fetchers);
        self.broker.transactions.stop();
        self.broker.groups.stop();
        let partitions: Vec<_> = self.broker.view().hosted.values().cloned().collect();
        stream::iter(partitions)
            .for_each_concurrent(CLOSING_AT_ONCE, |partition| async move { partition.close().await })
            .await;
    }

    async fn apply_with(&mut self, image: &Arc<Image>, mut recovered: Recovered) {
        let node = self.node();
        self.broker.groups.resign(node, image);
        self.broker.transactions.resign(node, image);
        let (before, mut view) = (self.broker.view(), self.view_at(image).await);
        let mut delta = Delta::between(&before.image, image);
        super::ignored_settings::warn_of_new(&before.image, image, &delta);
        self.add_uncreated(&mut delta, image);
        self.follow_directories(&mut view).await;
        for topic in &delta.deleted_topics {
            for (index, _) in before.hosted_of(topic.id) {
                self.remove(&mut view, topic.id, index).await;
            }
            self.broker.counters.forget_topic(&topic.name);
            info!("deleted topic {} ({})", topic.name, topic.id);
        }
        // A leader must never pair the lower of two values of `min.insync.replicas` with the ISR that went with the
        // higher: it would commit what the controller's candidates lack.
        let is_lower = |(partition, config): &Reconfiguration| {
            config.min_insync_replicas < partition.config().min_insync_replicas
                && !mutant!("min-isr-lowered-before-roles")
        };
        let (later, now): (Vec<_>, Vec<_>) =
            reconfigurations(&before, &view, &delta).into_iter().partition(is_lower);
        reconfigure(now).await;
        self.give_up(&mut view, &mut delta, &mut recovered).await;
        self.open(&mut view, &delta, recovered).await;
        for change in &delta.partitions {
            if let Some(partition) = view.hosted.get(&(change.topic.id, change.index)) {
                self.count_isr_change(change);
                partition.assume_role(self.node(), change.new).await;
                let leader = change.new.leader.filter(|&leader| leader != self.node());
                self.fetchers.assign(partition, leader.map(|leader| (leader, change.new.leader_epoch)));
            }
        }
        self.fetchers.resize(view.config.replication.fetchers);
        reconfigure(later).await;
        self.fetchers.go();
        self.broker.quotas.follow(image);
        self.broker.groups.follow(&self.broker, &view, &delta);
        self.broker.transactions.follow(&self.broker, &view, &delta);
        observe!(self.configured(&view));
        self.broker.views.set(view);
    }

    /// Deletes the replicas that have been moved away, and those that have to begin again.
    async fn give_up(&mut self, view: &mut View, delta: &mut Delta<'_>, recovered: &mut Recovered) {
        let held = view.hosted.len() + recovered.len();
        for change in &mut delta.partitions {
            if !self.is_ours(change) {
                self.remove(view, change.topic.id, change.index).await;
            } else if self.may_have_missed_tombstones(view, change) {
                self.remove(view, change.topic.id, change.index).await;
                let name = TopicPartition::new(Arc::clone(&change.topic.name), change.index);
                if let Some(mut log) = recovered.remove(&name) {
                    probe!("broker.compacted_copy_begins_again");
                    self.broker.storage.delete(&mut log).await.unwrap_or_else(|error| error!("{error}"));
                }
                change.old = None;
            }
        }
        if view.hosted.len() + recovered.len() < held {
            self.broker.storage.sync_deletions().await;
        }
    }

    /// Cleaners keep a tombstone until every replica has it, but not for a broker that is no replica for a while. If
    /// this one can have missed its own removal and return, what it has of a compacted topic may hold deleted keys.
    fn may_have_missed_tombstones(
        &self,
        view: &View,
        PartitionDelta { topic, old, new, .. }: &PartitionDelta,
    ) -> bool {
        let node = self.node();
        new.adding.contains(&node)
            && [&new.isr, &new.elr, &new.last_known_elr].iter().all(|candidates| !candidates.contains(&node))
            && old.is_none_or(|old| {
                new.leader_epoch > old.leader_epoch && new.partition_epoch > old.partition_epoch + 1
            })
            && log_config(view, topic).compaction.is_some()
    }

    fn count_isr_change(&self, PartitionDelta { old, new, .. }: &PartitionDelta) {
        let Some(old) = old.filter(|_| new.leader == Some(self.node())) else { return };
        let left = old.isr.iter().filter(|id| !new.isr.contains(id) && new.replicas.contains(id));
        self.broker.counters.isr_shrinks.add(left.count());
        self.broker.counters.isr_expands.add(new.isr.iter().filter(|id| !old.isr.contains(id)).count());
    }

    fn configured(&self, view: &View) -> Configured {
        let replicas = view.hosted.iter().map(|(&id, partition)| Equipped {
            id,
            config: partition.config(),
            fetcher: self.fetchers.lane_of(id),
        });
        let (image, config) = (Arc::clone(&view.image), Arc::clone(&view.config));
        Configured { image, config, replicas: replicas.collect() }
    }

    /// Cordons what the settings say, and takes the replicas of failed directories offline.
    async fn follow_directories(&mut self, view: &mut View) {
        let Broker { storage, lifecycle, failures, moves, .. } = &*self.broker;
        let cordoned = &view.config.storage.cordoned_dirs;
        storage.log_dirs().for_each(|dir| dir.set_cordoned(cordoned.iter().any(|path| path == dir.path())));
        lifecycle.report_directories(storage);
        if Arc::ptr_eq(&std::mem::replace(&mut self.seen_failure, failures.get()), &self.seen_failure) {
            return;
        }
        let failed =
            Vec::from_iter(storage.log_dirs().filter(|dir| dir.failure().is_some()).map(|it| it.id()));
        for (id, partition) in view.hosted.clone() {
            if partition.abandon_if_in(&failed).await {
                view.hosted.remove(&id);
                storage.strand(id);
                moves.cancel(id);
                self.fetchers.assign(&partition, None);
            }
        }
    }

    /// They count as new until their logs exist.
    fn add_uncreated<'a>(&self, delta: &mut Delta<'a>, image: &'a Image) {
        delta.partitions.retain(|change| !self.uncreated.contains(&(change.topic.id, change.index)));
        delta.partitions.extend(self.uncreated.iter().filter_map(|&(id, index)| {
            probe!("broker.creation_retried");
            let topic = image.topic_by_id(id)?;
            Some(PartitionDelta { topic, index, old: None, new: topic.partition(index)? })
        }));
    }

    /// Hosts the replicas that are new to this node, creating the logs that recovery did not find.
    async fn open(&mut self, view: &mut View, delta: &Delta<'_>, mut recovered: Recovered) {
        let failed_before = std::mem::take(&mut self.uncreated);
        let was_ours = |change: &PartitionDelta| {
            change.old.is_some_and(|old| old.replicas.contains(&self.node()))
                || mutant!("recreated-topic-not-created")
                    && delta.deleted_topics.iter().any(|deleted| deleted.name == change.topic.name)
        };
        let gained = replicas(
            view,
            delta.partitions.iter().filter(|change| self.is_ours(change) && !was_ours(change)),
        );
        let (found, mut missing): (Vec<_>, Vec<_>) =
            gained.into_iter().partition(|replica| recovered.contains_key(&replica.partition));
        for replica in missing.extract_if(.., |replica| self.broker.storage.is_offline(replica)) {
            self.broker.storage.strand(replica.id());
            self.broker.placements.doubt(replica.id());
        }
        for replica in &mut missing {
            replica.directory = self.broker.moves.take_wish(&replica.partition).or(replica.directory);
        }
        let created =
            if missing.is_empty() { Vec::new() } else { self.broker.storage.create(&missing).await };
        let opened =
            found.iter().filter_map(|replica| Some((replica, Ok(recovered.remove(&replica.partition)?))));
        for (replica, log) in opened.chain(missing.iter().zip(created)) {
            let (name, id) = (&replica.partition, replica.id());
            match log {
                Ok(log) => {
                    if failed_before.contains(&id) {
                        info!("partition {name} has its log now");
                        // No change in the metadata comes with it, so nothing else would have it reported.
                        if !mutant!("late-log-not-reported") {
                            self.broker.placements.doubt(id);
                        }
                    }
                    view.hosted.insert(id, Partition::new(log, &self.broker));
                }
                Err(error) => {
                    if !failed_before.contains(&id) {
                        error!("partition {name} is offline here until its log can be created: {error}");
                    }
                    self.uncreated.insert(id);
                }
            }
        }
    }

    async fn remove(&mut self, view: &mut View, topic: TopicId, index: i32) {
        if let Some(partition) = view.hosted.remove(&(topic, index)) {
            self.fetchers.assign(&partition, None);
            self.broker.moves.cancel((topic, index));
            partition.delete(&self.broker.storage).await;
        }
    }

    /// Puts the settings of `image` in force. The view has both, and still the partitions as they are.
    async fn view_at(&self, image: &Arc<Image>) -> View {
        let config = self.broker.settings.adopt(image).await;
        View { image: Arc::clone(image), config, ..View::clone(&self.broker.view()) }
    }

    fn is_ours(&self, change: &PartitionDelta) -> bool {
        change.new.replicas.contains(&self.node())
    }

    fn node(&self) -> NodeId {
        self.broker.settings.file().node_id
    }
}

async fn reconfigure(partitions: Vec<Reconfiguration>) {
    for (partition, config) in partitions {
        partition.reconfigure(config).await;
    }
}

/// The new settings of the partitions that were already hosted.
fn reconfigurations(before: &View, view: &View, delta: &Delta<'_>) -> Vec<Reconfiguration> {
    let (image, new_defaults) = (&view.image, !Arc::ptr_eq(&before.config, &view.config));
    let topics: Vec<&Topic> = match new_defaults {
        true => image.topics().collect(),
        false => delta.topic_configs.iter().filter_map(|name| image.topic(name)).collect(),
    };
    let (mut plain, mut changed) = (None, Vec::new());
    for topic in topics.into_iter().filter(|topic| view.hosted_of(topic.id).next().is_some()) {
        let (old, new) = (before.image.topic_config(&topic.name), image.topic_config(&topic.name));
        if mutant!("first-update-ignored") && new.keys().any(|name| !old.contains_key(name)) {
            continue;
        }
        let config = match new.is_empty() || new_defaults && mutant!("defaults-erase-topic-overrides") {
            true => {
                Arc::clone(plain.get_or_insert_with(|| Arc::new(view.config.log_config(Overrides::new()))))
            }
            false => log_config(view, topic),
        };
        let partitions = view.hosted_of(topic.id).filter(|(_, partition)| partition.config() != config);
        changed.extend(partitions.map(|(_, partition)| (Arc::clone(partition), Arc::clone(&config))));
    }
    changed
}

fn log_config(view: &View, topic: &Topic) -> Arc<LogConfig> {
    Arc::new(view.config.log_config(view.image.topic_config(&topic.name)))
}

/// Describes replicas to storage. The partitions of a topic share one configuration.
fn replicas<'a>(view: &View, changes: impl Iterator<Item = &'a PartitionDelta<'a>>) -> Vec<Replica> {
    let mut configs = BTreeMap::new();
    let describe = |PartitionDelta { topic, index, new, .. }: &PartitionDelta| {
        let place = new.replicas.iter().position(|&replica| replica == view.config.node_id);
        Replica {
            partition: TopicPartition::new(Arc::clone(&topic.name), *index),
            topic_id: topic.id,
            config: Arc::clone(configs.entry(topic.id).or_insert_with(|| log_config(view, topic))),
            directory: place
                .and_then(|place| new.directories.get(place))
                .copied()
                .filter(|id| !id.0.is_reserved()),
        }
    };
    changes.map(describe).collect()
}
