//! The timeline as the page reads it. `page/data.d.ts` describes the same shapes.
//!
//! A long run repeats itself, so an event is a row of numbers that point into tables.

use std::collections::BTreeMap;

use klamm_protocol::{NodeId, TopicId};
use klamm_raft::RoleName;
use serde::Serialize;
use tracing::Level;

use crate::ghost::LogId;
use crate::plan::{NodeSpec, Plan};
use crate::report::{Report, Totals};
use crate::timeline::{Life, Move, Standing, Timeline, What};

#[derive(Serialize)]
pub struct Page {
    headline: String,
    replay: String,
    plan: String,
    totals: String,
    nodes: Vec<Node>,
    partitions: Vec<Partition>,
    texts: Vec<String>,
    kinds: Vec<Kind>,
    changes: Vec<Change>,
    events: Vec<Row>,
}

#[derive(Serialize)]
struct Node {
    id: i32,
    broker: bool,
    controller: bool,
}

#[derive(Serialize)]
struct Partition {
    name: String,
    metadata: bool,
}

/// Microseconds, then indexes of the node, partition, kind, text and change, with -1 for none.
type Row = (u64, i32, i32, i32, i32, i32);

/// What the page filters by.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Violation,
    Stage,
    Fault,
    Process,
    Quorum,
    Fencing,
    Leadership,
    Truncation,
    Warning,
    Replication,
    Answer,
    Metadata,
    Log,
    Probe,
}

/// What an event does to the state that the page draws.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "of", rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Change {
    Process {
        state: &'static str,
    },
    Fault {
        id: usize,
        lasts: bool,
    },
    FaultOver {
        id: usize,
    },
    Quorum {
        role: &'static str,
        epoch: i32,
        leader: Option<i32>,
    },
    Control {
        active: bool,
    },
    Applied {
        offset: i64,
    },
    Voters {
        voters: Vec<i32>,
    },
    Standing {
        state: &'static str,
    },
    Assignment {
        leader: Option<i32>,
        epoch: i32,
        replicas: Vec<i32>,
        isr: Vec<i32>,
        elr: Vec<i32>,
        min_isr: usize,
    },
    Deletion,
    Replica {
        end: i64,
        high_watermark: i64,
        role: Option<Role>,
        is_cut: bool,
    },
    Answer {
        is_ack: bool,
    },
    Loss,
    Stage,
    Violation {
        invariant: String,
        detail: String,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Role {
    leads: bool,
    epoch: i32,
}

impl Page {
    pub fn new(plan: &Plan, report: &Report, timeline: &Timeline, replay: String) -> Self {
        let (nodes, Totals { work, faults, .. }) = (&plan.cluster.nodes, &report.totals);
        let (mut logs, mut texts, mut kinds, mut changes) =
            (Table::new(), Table::new(), Table::new(), Table::new());
        let rows = timeline.entries.iter().map(|entry| {
            let node = nodes.iter().position(|node| Some(node.id) == entry.node);
            (
                entry.at.as_micros() as u64,
                node.map_or(-1, |index| index as i32),
                entry.partition.as_ref().map_or(-1, |log| logs.index(log)),
                kinds.index(kind(&entry.what)),
                texts.index(entry.what.to_string()),
                change(&entry.what).map_or(-1, |change| changes.index(change)),
            )
        });
        let node = |it: &NodeSpec| Node { id: it.id.0, broker: it.is_broker, controller: it.is_controller };
        Self {
            events: rows.collect(),
            headline: report.headline.clone(),
            replay,
            plan: plan.to_string(),
            totals: format!("Work: {work}.\nFaults: {faults}.\nTrace {:016x}.", report.hash),
            nodes: nodes.iter().map(node).collect(),
            partitions: partitions(logs.values()),
            texts: texts.values(),
            kinds: kinds.values(),
            changes: changes.values(),
        }
    }
}

/// The later lives of a name are numbered.
fn partitions(logs: Vec<&LogId>) -> Vec<Partition> {
    let mut lives = BTreeMap::new();
    let partition = |log: &LogId| {
        let name = match *lives.entry(log.partition.clone()).and_modify(|life| *life += 1).or_insert(1) {
            1 => log.to_string(),
            life => format!("{log} ({life})"),
        };
        Partition { name, metadata: log.topic_id == TopicId::METADATA }
    };
    logs.into_iter().map(partition).collect()
}

/// Values by the order in which they first came.
struct Table<T>(BTreeMap<T, i32>);

impl<T: Ord> Table<T> {
    fn new() -> Self {
        Self(BTreeMap::new())
    }

    fn index(&mut self, value: T) -> i32 {
        let next = self.0.len() as i32;
        *self.0.entry(value).or_insert(next)
    }

    fn values(self) -> Vec<T> {
        let mut values: Vec<_> = self.0.into_iter().collect();
        values.sort_by_key(|&(_, index)| index);
        values.into_iter().map(|(value, _)| value).collect()
    }
}

fn kind(what: &What) -> Kind {
    match what {
        What::Violation(_) => Kind::Violation,
        What::Stage(_) => Kind::Stage,
        What::Fault(..) | What::FaultOver(..) | What::Remark(_) => Kind::Fault,
        What::Life(_) => Kind::Process,
        What::Quorum { .. } | What::Activated | What::Deposed | What::Voters(_) => Kind::Quorum,
        What::Standing(_) | What::Condemned(_) => Kind::Fencing,
        What::Assigned { .. } | What::Deleted => Kind::Leadership,
        What::Replica { moved: Move::Leads(_) | Move::Follows(..) | Move::Proposed(_), .. } => {
            Kind::Leadership
        }
        What::Replica { moved: Move::Truncated(_) | Move::Restarted, .. } | What::Loss(_) => Kind::Truncation,
        What::Replica { moved: Move::Snapshot(_), .. } | What::Applied(_) => Kind::Metadata,
        What::Replica { .. } => Kind::Replication,
        What::Answered { .. } | What::Abandoned { .. } => Kind::Answer,
        What::Logged(Level::ERROR | Level::WARN, _) => Kind::Warning,
        What::Logged(..) => Kind::Log,
        What::Probe(_) => Kind::Probe,
    }
}

fn change(what: &What) -> Option<Change> {
    let ids = |ids: &[NodeId]| ids.iter().map(|id| id.0).collect();
    Some(match what {
        What::Life(life) => Change::Process {
            state: match life {
                Life::Started => "up",
                Life::Stopping => "stopping",
                Life::Paused => "paused",
                Life::Resumed => "resumed",
                Life::Stopped | Life::GaveUp(_) | Life::Killed => "down",
            },
        },
        What::Fault(id, action) => Change::Fault { id: id.0, lasts: action.lasts() },
        What::FaultOver(id, _) => Change::FaultOver { id: id.0 },
        What::Quorum { role, epoch, leader } => {
            let role = match role {
                RoleName::Unattached => "unattached",
                RoleName::Follower => "follower",
                RoleName::Prospective => "prospective",
                RoleName::Candidate => "candidate",
                RoleName::Leader => "leader",
                RoleName::Resigned => "resigned",
            };
            Change::Quorum { role, epoch: epoch.0, leader: leader.map(|id| id.0) }
        }
        What::Activated => Change::Control { active: true },
        What::Deposed => Change::Control { active: false },
        What::Applied(offset) => Change::Applied { offset: offset.0 },
        What::Voters(voters) => Change::Voters { voters: ids(voters) },
        What::Standing(standing) => Change::Standing {
            state: match standing {
                Standing::Registered | Standing::Fenced => "fenced",
                Standing::Unfenced => "unfenced",
                Standing::ShuttingDown => "shutting down",
                Standing::Unregistered => "unregistered",
            },
        },
        What::Assigned { now, .. } => Change::Assignment {
            leader: now.leader.map(|id| id.0),
            epoch: now.epoch.0,
            replicas: ids(&now.replicas),
            isr: ids(&now.isr),
            elr: ids(&now.elr),
            min_isr: now.min_isr,
        },
        What::Deleted => Change::Deletion,
        What::Replica { moved, end, high_watermark } => Change::Replica {
            end: end.0,
            high_watermark: high_watermark.0,
            role: match moved {
                Move::Leads(epoch) => Some(Role { leads: true, epoch: epoch.0 }),
                Move::Follows(epoch, _) => Some(Role { leads: false, epoch: epoch.0 }),
                _ => None,
            },
            is_cut: matches!(moved, Move::Truncated(_) | Move::Restarted),
        },
        What::Answered { outcome, .. } => Change::Answer { is_ack: outcome.is_ok() },
        What::Loss(_) => Change::Loss,
        What::Stage(_) => Change::Stage,
        What::Violation(it) => {
            Change::Violation { invariant: it.invariant.clone(), detail: it.detail.clone() }
        }
        What::Condemned(_) | What::Abandoned { .. } | What::Logged(..) | What::Probe(_) | What::Remark(_) => {
            return None;
        }
    })
}
