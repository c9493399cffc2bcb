//! The host of a coordinator: load a partition, decide, append, and reply after the commit.
//!
//! A coordinator's rules are a [`Machine`]. For each partition of its topic that this broker leads, one task
//! (a shard) owns one machine, so a decision is never cut short by a connection that ends.
//!
//! - No reply leaves before everything that was written up to its decision is committed. That holds for reads.
//! - A machine is never ahead of its log for longer than an append: if one fails, it is loaded afresh.
//! - Below `min.insync.replicas` nothing can commit, so requests that may write are refused undecided and
//!   timers wait. Reads and heartbeats go on.
//! - A shard lives for one leader epoch, and appends under that epoch only.
//! - A machine hears of a topic's deletion before it sees metadata without that topic.
//! - A partition's transaction markers go through its shard too, so none comes between a decision and its append.

mod commits;
mod courier;
mod groups;
mod load;
mod markers;
mod shard;
mod step;
mod transactions;
mod verification;

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use courier::Courier;
use futures_util::future::join_all;
pub(crate) use groups::Groups;
use klamm_config::NodeConfig;
use klamm_hooks::probe;
use klamm_metadata::{Delta, Image, Topic, effective_min_isr};
use klamm_protocol::batch::{BatchHeader, Compression, Record};
use klamm_protocol::messages::{AddPartitionsToTxnTransaction, WritableTxnMarker};
use klamm_protocol::{ErrorCode, NodeId, TopicId, TopicPartition};
use klamm_runtime::sync::{Mutex, Watch};
use klamm_runtime::task::Pool;
use klamm_runtime::time::{self, Instant};
use load::LoadError;
pub(crate) use markers::{Marker, write_markers};
pub(crate) use shard::Mailbox;
use shard::{LOAD_PATIENCE, Seat, Shard};
use step::{Replier, Step};
pub(crate) use transactions::{ENDING_PATIENCE, Enlistment, Transactions, decide_transaction, enlist};
pub(crate) use verification::{Claim, offsets_in_transaction, verify};

use crate::broker::{Broker, View};

/// How often a listing starts over before its client is told to ask again, which librdkafka does not do.
const GATHER_ATTEMPTS: usize = 3;

/// This broker's ways to other brokers, as the coordinator of transactions and as a leader of their partitions.
#[derive(Default)]
pub(crate) struct Couriers {
    markers: Courier<WritableTxnMarker>,
    verifications: Courier<AddPartitionsToTxnTransaction>,
}

/// The state of one partition of a coordinator's topic.
pub(crate) trait Machine: Send + Sized + 'static {
    const TOPIC: &'static str;

    fn settings(config: &NodeConfig) -> HostSettings;

    fn new(config: &NodeConfig) -> Self;

    /// Takes the next record of the log, which may be a control record. Markers also come while it serves.
    fn replay(&mut self, batch: &BatchHeader, record: Record) -> Result<(), LoadError>;

    fn finish_loading(&mut self, step: &mut Step);

    fn topics_deleted(&mut self, names: &[Arc<str>], step: &mut Step);

    fn next_deadline(&self) -> Instant;

    fn tick(&mut self, step: &mut Step);
}

#[derive(Clone, Copy)]
pub(crate) struct HostSettings {
    /// How long a reply waits for its commit.
    commit_timeout: Duration,
    /// How much of the log is read at a time.
    load_buffer_bytes: usize,
    compression: Compression,
}

/// Whether a request may lead to a record.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Intent {
    Read,
    Write,
}

/// The partition of a coordinator's topic that holds `key`.
pub(crate) fn partition_for(key: &str, topic: &Topic) -> Option<i32> {
    Some(klamm_group::partition_for(key, partition_count(topic)?))
}

fn partition_count(topic: &Topic) -> Option<NonZeroU32> {
    NonZeroU32::new(topic.partition_count().try_into().ok()?)
}

/// Runs a machine for each partition of `M::TOPIC` that this broker leads.
pub(crate) struct Host<M> {
    pool: Pool,
    led: Mutex<Led<M>>,
    /// A partition that this broker goes on leading is between two shards. It changes only with `led` locked.
    is_renewing: Watch<bool>,
}

struct Led<M> {
    /// The topic and its partition count, once it exists.
    topic: Option<(TopicId, NonZeroU32)>,
    shards: BTreeMap<i32, Shard<M>>,
}

impl<M: Machine> Host<M> {
    pub fn new(pool: Pool) -> Self {
        let led = Mutex::new(Led { topic: None, shards: BTreeMap::new() });
        Self { pool, led, is_renewing: Watch::new(false) }
    }

    /// Stops the shards whose leadership has ended by `image`. It comes before the partitions get their roles, which
    /// one slow disk can hold up: a deposed shard would meanwhile answer from what its successor has changed.
    pub fn resign(&self, node: NodeId, image: &Image) {
        let mut led = self.led.lock();
        let topic = image.topic(M::TOPIC).filter(|topic| led.topic.is_some_and(|(id, _)| id == topic.id));
        led.shards.retain(|&index, shard| {
            let Some(state) = topic.and_then(|topic| topic.partition(index)) else { return false };
            let goes_on = state.leader_epoch == shard.epoch();
            if !goes_on && state.leader == Some(node) {
                self.is_renewing.set(true);
            }
            goes_on
        });
    }

    /// Starts and informs shards, which run on the caller's thread. It comes after [`Self::resign`]. The partitions
    /// of `view` must have their roles, and no request may have seen it yet.
    pub fn follow(&self, broker: &Arc<Broker>, view: &View, delta: &Delta) {
        let mut led = self.led.lock();
        self.is_renewing.set(false);
        let topic = view.image.topic(M::TOPIC);
        let mut before = std::mem::take(&mut led.shards);
        led.topic = topic.and_then(|topic| Some((topic.id, partition_count(topic)?)));
        let Some(topic) = topic else { return };
        for (index, state) in
            topic.partitions().filter(|(_, state)| state.leader == Some(view.config.node_id))
        {
            let Ok(partition) = view.partition_of(topic, index) else { continue };
            let shard = match before.remove(&index) {
                Some(shard) => {
                    shard.inform(view, delta);
                    shard
                }
                None => {
                    let name = TopicPartition::new(Arc::clone(&topic.name), index);
                    let (partition, broker) = (Arc::clone(partition), Arc::downgrade(broker));
                    let seat = Seat { name, partition, epoch: state.leader_epoch, broker };
                    Shard::start(seat, view, self.pool.clone())
                }
            };
            let min_isr = effective_min_isr(partition.config().min_insync_replicas, state.replicas.len());
            shard.set_writable(state.isr.len() >= min_isr);
            led.shards.insert(index, shard);
        }
    }

    /// Unloads every partition. Whoever waits for one is told NOT_COORDINATOR.
    pub fn stop(&self) {
        self.led.lock().shards.clear();
    }

    /// The shard that holds `key`.
    pub fn shard_for(&self, key: &str, intent: Intent) -> Result<Mailbox<M>, ErrorCode> {
        let led = self.led.lock();
        let shard = led.index_of(key).and_then(|index| led.shards.get(&index));
        let shard = shard.ok_or(ErrorCode::NOT_COORDINATOR)?;
        if intent == Intent::Write && !shard.is_writable() {
            probe!("coordinator.write_refused_below_min_isr");
            return Err(ErrorCode::COORDINATOR_NOT_AVAILABLE);
        }
        Ok(shard.mailbox())
    }

    /// The shard of the partition at `index`, if it can commit a write now.
    fn shard_at(&self, index: i32) -> Result<Mailbox<M>, ErrorCode> {
        let led = self.led.lock();
        let shard = led.shards.get(&index).ok_or(ErrorCode::NOT_COORDINATOR)?;
        if shard.is_writable() { Ok(shard.mailbox()) } else { Err(ErrorCode::NOT_ENOUGH_REPLICAS) }
    }

    /// Every shard, in the order of their partitions.
    pub fn shards(&self) -> Vec<Mailbox<M>> {
        self.led.lock().shards.values().map(Shard::mailbox).collect()
    }

    /// All that `look` finds in the shards. It waits for those that are being replaced, and starts over if one ends.
    pub async fn gather<T, F: Future<Output = Result<Vec<T>, ErrorCode>>>(
        &self,
        look: impl Fn(Mailbox<M>) -> F,
    ) -> Result<Vec<T>, ErrorCode> {
        for _ in 0..GATHER_ATTEMPTS {
            _ = time::timeout(LOAD_PATIENCE, self.is_renewing.wait_for(|is_renewing| !is_renewing)).await;
            let Some(shards) = self.settled_shards() else { break };
            let found: Result<Vec<_>, _> =
                join_all(shards.into_iter().map(&look)).await.into_iter().collect();
            if !matches!(found, Err(ErrorCode::NOT_COORDINATOR)) {
                return Ok(found?.into_iter().flatten().collect());
            }
        }
        Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS)
    }

    fn settled_shards(&self) -> Option<Vec<Mailbox<M>>> {
        let led = self.led.lock();
        (!*self.is_renewing.get()).then(|| led.shards.values().map(Shard::mailbox).collect())
    }

    /// Decides each item on the shard of its key, with one visit to each shard. Outcomes are in the items' order.
    pub async fn decide_each<I: Send + Sync + 'static, T: Send + 'static>(
        &self,
        items: &Arc<[I]>,
        intent: Intent,
        key: impl Fn(&I) -> &str,
        decide: impl Fn(&mut M, &mut Step, &I) -> Result<T, ErrorCode> + Clone + Send + 'static,
    ) -> Vec<Result<T, ErrorCode>> {
        let partitions = self.led.lock().topic.map(|(_, count)| count);
        let mut places = BTreeMap::<_, Vec<usize>>::new();
        for (place, item) in items.iter().enumerate() {
            let index = partitions.map(|count| klamm_group::partition_for(key(item), count));
            places.entry(index).or_default().push(place);
        }
        let visits: Vec<_> = (places.into_values())
            .map(|places| {
                let shard = self.shard_for(key(&items[places[0]]), intent);
                let (items, decide, asked) = (Arc::clone(items), decide.clone(), places.clone());
                let decide_all = move |machine: &mut M, step: &mut Step| {
                    Ok(asked.iter().map(|&place| decide(machine, step, &items[place])).collect::<Vec<_>>())
                };
                let visit = async move {
                    match intent {
                        Intent::Read => shard?.describe(decide_all).await,
                        Intent::Write => shard?.decide(decide_all).await,
                    }
                };
                async move { (places, visit.await) }
            })
            .collect();
        let mut outcomes = Vec::with_capacity(items.len());
        for (places, visit) in join_all(visits).await {
            match visit {
                Ok(decided) => outcomes.extend(places.into_iter().zip(decided)),
                Err(code) => outcomes.extend(places.into_iter().map(|place| (place, Err(code)))),
            }
        }
        outcomes.sort_by_key(|(place, _)| *place);
        outcomes.into_iter().map(|(_, outcome)| outcome).collect()
    }
}

impl<M> Led<M> {
    fn index_of(&self, key: &str) -> Option<i32> {
        self.topic.map(|(_, count)| klamm_group::partition_for(key, count))
    }
}
