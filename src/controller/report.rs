//! What the controller tells the operator. The amount never grows with the number of partitions, nor with how
//! often a broker retries.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use klamm_clock::Instant;
use klamm_config::abridge;
use klamm_metadata::{Partition, Topic};
use klamm_protocol::NodeId;
use tracing::{info, warn};

use crate::election::{Election, Outcome};

/// Up to this many partitions get a line each. More are summed up.
const MAX_LISTED: usize = 8;
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(30);
/// While this many brokers have been complained of lately, no other is.
const MAX_COMPLAINTS: usize = 64;

/// The changes of leader that one event has caused.
#[derive(Default)]
pub(crate) struct LeaderChanges {
    /// The first few, each with its new leader.
    listed: Vec<(String, NodeId, Option<Election>)>,
    counts: BTreeMap<Option<Election>, usize>,
    /// Whether a partition with several replicas has no leader, or one that may lack records.
    alarming: bool,
    /// The partitions whose reassignments have ended, each with the replicas that it is left with.
    settled: Vec<String>,
}

impl LeaderChanges {
    pub fn note(&mut self, topic: &Topic, index: i32, before: &Partition, outcome: &Outcome) {
        let (leader, election) = (outcome.change.leader, outcome.election);
        let change = &outcome.change;
        let ends = |new: &Option<Vec<NodeId>>, old: &Vec<NodeId>| new.as_ref().unwrap_or(old).is_empty();
        if before.is_moving()
            && ends(&change.adding_replicas, &before.adding)
            && ends(&change.removing_replicas, &before.removing)
        {
            let replicas = change.replicas.as_ref().unwrap_or(&before.replicas);
            self.settled.push(format!("{}-{index} on {replicas:?}", topic.name));
        }
        if election.is_none() && (leader != NodeId::NONE || before.leader.is_none()) {
            return;
        }
        *self.counts.entry(election).or_default() += 1;
        self.alarming |= before.replicas.len() > 1 && !election.is_some_and(Election::is_clean);
        if self.listed.len() < MAX_LISTED {
            self.listed.push((format!("{}-{index}", topic.name), leader, election));
        }
    }

    /// `cause` completes "because".
    pub fn log(&self, cause: impl Display) {
        if !self.settled.is_empty() {
            info!("reassignments have ended, and leave {}", abridge(&self.settled));
        }
        for line in self.lines(cause) {
            if self.alarming { warn!("{line}") } else { info!("{line}") }
        }
    }

    pub fn lines(&self, cause: impl Display) -> Vec<String> {
        let total: usize = self.counts.values().sum();
        if total <= MAX_LISTED {
            let line = |(name, leader, election): &(String, NodeId, Option<Election>)| match election {
                Some(_) => format!("broker {leader} leads {name} because {cause}: {}", describe(*election)),
                None => format!("{name} has no leader because {cause}"),
            };
            return self.listed.iter().map(line).collect();
        }
        let counts: Vec<_> =
            self.counts.iter().map(|(&election, count)| format!("{count} {}", describe(election))).collect();
        let names: Vec<_> = self.listed.iter().map(|(name, ..)| name.as_str()).collect();
        vec![format!(
            "{total} partitions changed leader because {cause}: {}. The first are {}",
            counts.join("; "),
            names.join(", ")
        )]
    }
}

fn describe(election: Option<Election>) -> &'static str {
    match election {
        None => "left without a leader",
        Some(Election::Isr) => "elected from the ISR",
        Some(Election::Elr) => "elected from the eligible leader replicas",
        Some(Election::LastKnownLeader) => {
            "elected as the last known leader, so any records it lost are gone"
        }
        Some(Election::Unclean) => "elected uncleanly, so any records it lacks are gone",
    }
}

/// The brokers whose refusals have been logged lately, and until when to keep quiet about each.
#[derive(Default)]
pub(crate) struct Complaints(BTreeMap<NodeId, Instant>);

impl Complaints {
    /// Whether to log a refusal of `broker` now.
    pub fn admit(&mut self, broker: NodeId, now: Instant) -> bool {
        self.0.retain(|_, until| *until > now);
        let admitted = self.0.len() < MAX_COMPLAINTS && !self.0.contains_key(&broker);
        if admitted {
            self.0.insert(broker, now + COMPLAINT_INTERVAL);
        }
        admitted
    }
}
