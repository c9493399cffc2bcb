//! Ghost state: what is true of the cluster, kept outside it, and the invariants that follow.
//!
//! The ghost is told of each change to a log as it reaches a disk, of each replica's role and high
//! watermark, of each request and reply as a client sees them, and of each fault. It never asks a node.
//! It is plain synchronous code, so its tests hand it bad histories.

mod compaction;
mod entry;
mod groups;
mod keys;
mod lapses;
mod log;
mod reads;
mod replica;
mod retention;
mod subscriptions;
#[cfg(test)]
pub mod tests;
mod topics;
mod txn;
mod writes;

use std::collections::BTreeMap;
use std::fmt;

pub use compaction::Remains;
pub use entry::{Entries, Entry};
pub use groups::{Assignment, Groups};
use klamm_protocol::batch::RecordBatch;
use klamm_protocol::{NodeId, Offset, TopicId, TopicPartition};
pub use log::{History, Retention};
pub use reads::{Fetched, Promise};
pub use replica::{Held, Place, Replica, Role};
use serde::{Deserialize, Serialize};
pub use subscriptions::{Belief, Commit, Doubt, LONG_AGO_MS, Partitions, partitions};
pub use topics::{Fate, TopicRules, Topics};
pub use txn::{Identity, Marker, Outcome, Stretch, TxnId};
pub use writes::{Batch, BatchId, Sequence};

/// A broken invariant, under the name that it has in `docs/simulation.md`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Violation {
    pub invariant: String,
    pub detail: String,
}

pub type Verdict<T = ()> = Result<T, Violation>;

impl Violation {
    pub fn new(invariant: &str, detail: String) -> Self {
        Self { invariant: invariant.to_owned(), detail }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.invariant, self.detail)
    }
}

/// Returns a violation of the named invariant unless the condition holds.
macro_rules! require {
    ($invariant:expr, $condition:expr, $($detail:tt)+) => {{
        let holds: bool = $condition;
        if !holds {
            return Err($crate::ghost::Violation::new($invariant, format!($($detail)+)).into());
        }
    }};
}
pub(crate) use require;

/// A point in the run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    tick: u64,
    /// How often a log of the groups' offsets has forked.
    group_losses: u32,
}

impl Moment {
    fn no_group_loss_since(self, earlier: Self) -> bool {
        self.group_losses == earlier.group_losses
    }
}

/// What keeps a committed record from being lost in a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// Some replica that may lead always has it.
    Replicated,
    /// Also, each replica has synced what it takes for committed.
    Synced,
    /// Nothing, so a history can fork.
    Lossy,
}

/// One life of a partition.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LogId {
    pub partition: TopicPartition,
    pub topic_id: TopicId,
}

impl fmt::Display for LogId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.partition.fmt(f)
    }
}

pub struct Ghost {
    pub topics: Topics,
    pub groups: Groups,
    pub subscriptions: subscriptions::Subscriptions,
    pub txns: txn::Transactions,
    pub logs: BTreeMap<LogId, History>,
    writes: writes::Writes,
    now: Moment,
    durability: Durability,
    /// When each node's present process started.
    starts: BTreeMap<NodeId, Moment>,
    /// The furthest that any node's wall clock has got.
    latest_wall_ms: i64,
    /// `None` if it is longer than any run.
    pub producer_expiry_ms: Option<i64>,
}

impl Ghost {
    pub fn new(topics: BTreeMap<String, TopicRules>, durability: Durability) -> Self {
        Self {
            topics: Topics::new(topics),
            groups: Groups::default(),
            subscriptions: subscriptions::Subscriptions::default(),
            txns: txn::Transactions::default(),
            logs: BTreeMap::new(),
            writes: writes::Writes::default(),
            now: Moment::default(),
            durability,
            starts: BTreeMap::new(),
            latest_wall_ms: 0,
            producer_expiry_ms: None,
        }
    }

    /// A moment later than all before it.
    pub fn now(&mut self) -> Moment {
        self.now.tick += 1;
        self.now
    }

    pub fn node_starts(&mut self, node: NodeId) {
        let now = self.now();
        self.starts.insert(node, now);
        for replica in self.logs.values_mut().filter_map(|log| log.replicas.get_mut(&node)) {
            (replica.role, replica.high_watermark) = (None, Offset(0));
        }
    }

    pub fn started(&self, node: NodeId) -> Moment {
        self.starts.get(&node).copied().unwrap_or_default()
    }

    pub fn clock_reads(&mut self, wall_ms: i64) {
        self.latest_wall_ms = self.latest_wall_ms.max(wall_ms);
    }

    /// A node's power fails. `synced_end` says up to where each of its logs is on the device.
    pub fn power_fails(&mut self, node: NodeId, synced_end: impl Fn(&LogId, &Replica) -> Offset) {
        for (id, log) in &mut self.logs {
            log.age(self.latest_wall_ms);
            if let Some(replica) = log.replicas.get_mut(&node) {
                replica.doubt_from(synced_end(id, replica), self.durability == Durability::Synced);
            }
        }
    }

    /// A node's disk is replaced, apart from the logs that are `spared`.
    pub fn wiped(&mut self, node: NodeId, spared: impl Fn(&LogId) -> bool) {
        for (_, log) in self.logs.iter_mut().filter(|(id, _)| !spared(id)) {
            log.replicas.remove(&node);
        }
    }

    /// A node makes a folder for a partition, in place of any that it has given up.
    pub fn begins_again(&mut self, node: NodeId, partition: &TopicPartition) {
        let now = self.now();
        for (_, log) in self.logs.iter_mut().filter(|(id, _)| id.partition == *partition) {
            log.begin_again(node, now);
        }
    }

    /// A replica tells of its role or its high watermark.
    pub fn hear(&mut self, node: NodeId, log: &LogId, fact: &klamm_replication::Fact) -> Verdict {
        let (before, now) = (self.now(), self.now());
        let history = self.log(log);
        history.hear(node, fact, now)?;
        let has_forked = history.has_forked_since(before);
        if has_forked && *log.partition.topic == *groups::OFFSETS_TOPIC {
            self.now.group_losses += 1;
        }
        self.follow_groups(log)?;
        self.follow_transactions(log, has_forked)
    }

    /// A log's history, with all that retention may have deleted by now.
    pub fn log(&mut self, id: &LogId) -> &mut History {
        let log = self.logs.entry(id.clone()).or_insert_with(|| {
            let retention = self.topics.rules(&id.partition.topic).map(|rules| rules.retention);
            History::new(id.partition.clone(), retention.unwrap_or_default(), self.durability)
        });
        log.age(self.latest_wall_ms);
        log.lapses.note_time(self.latest_wall_ms, self.producer_expiry_ms);
        log
    }

    /// M6: whether `batch` was written to another life of this partition.
    pub fn is_of_another_life(&self, log: &LogId, batch: &RecordBatch) -> bool {
        let key = (batch.header().leader_epoch, batch.header().base_offset);
        let others = self.logs.iter().filter(|(other, _)| other.partition == log.partition && *other != log);
        others.filter_map(|(_, history)| history.written.get(&key)).any(|entry| entry.batch == *batch)
    }
}
