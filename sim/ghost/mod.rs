//! Ghost state: what is true of the cluster, kept outside it, and the invariants that follow.
//!
//! The ghost is told of each append as it reaches a disk, of each request and reply as a client
//! sees them, and of each fault. It never asks a node. It is plain synchronous code, so its tests
//! hand it bad histories.

mod groups;
mod log;
mod reads;
#[cfg(test)]
pub mod tests;
mod topics;
mod writes;

use std::collections::BTreeMap;
use std::fmt;

pub use groups::{Assignment, Groups};
use klamm_protocol::{Offset, TopicId, TopicPartition};
pub use log::{Entry, History, Place, Retention};
pub use reads::{Fetched, Promise};
use serde::{Deserialize, Serialize};
pub use topics::{Fate, TopicRules, Topics};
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

/// A point in the run. A reply comes from the process that was running when its request was sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    tick: u64,
    starts: u32,
    /// Those power losses that are allowed to take acknowledged writes with them.
    lossy_outages: u32,
}

impl Moment {
    pub fn no_start_since(self, earlier: Self) -> bool {
        self.starts == earlier.starts
    }

    fn no_loss_since(self, earlier: Self) -> bool {
        self.lossy_outages == earlier.lossy_outages
    }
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
    pub logs: BTreeMap<LogId, History>,
    writes: writes::Writes,
    now: Moment,
    /// Whether a power loss may take writes that were acknowledged but not synced.
    may_lose_unsynced: bool,
    /// The furthest that any node's wall clock has got.
    latest_wall_ms: i64,
}

impl Ghost {
    pub fn new(topics: BTreeMap<String, TopicRules>, may_lose_unsynced: bool) -> Self {
        Self {
            topics: Topics::new(topics),
            groups: Groups::default(),
            logs: BTreeMap::new(),
            writes: writes::Writes::default(),
            now: Moment::default(),
            may_lose_unsynced,
            latest_wall_ms: 0,
        }
    }

    /// A moment later than all before it.
    pub fn now(&mut self) -> Moment {
        self.now.tick += 1;
        self.now
    }

    pub fn node_starts(&mut self) {
        self.now.starts += 1;
    }

    pub fn clock_reads(&mut self, wall_ms: i64) {
        self.latest_wall_ms = self.latest_wall_ms.max(wall_ms);
    }

    /// The power fails. `synced_end` says up to where each log is on its device.
    pub fn power_fails(&mut self, synced_end: impl Fn(&LogId, &History) -> Offset) {
        self.now.lossy_outages += u32::from(self.may_lose_unsynced);
        for (id, log) in &mut self.logs {
            log.age(self.latest_wall_ms);
            log.doubt_from(synced_end(id, log), self.may_lose_unsynced);
        }
    }

    /// A log's history, with all that retention may have deleted by now.
    pub fn log(&mut self, id: &LogId) -> &mut History {
        if !self.logs.contains_key(id) {
            let retention = self.topics.rules(&id.partition.topic).map(|rules| rules.retention);
            self.logs.insert(id.clone(), History::new(id.partition.clone(), retention.unwrap_or_default()));
        }
        let log = self.logs.get_mut(id).expect("it was just added");
        log.age(self.latest_wall_ms);
        log
    }
}
