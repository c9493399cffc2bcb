//! A run in words, from its timeline: the faults, who led when, and what became of the writes.
//!
//! It begins with the cluster as the first fault or other trouble finds it, and ends when the clients leave. Of the
//! partitions it follows the plan's own; of the others it tells only losses.

mod majority;
mod phrases;
mod voice;
mod writes;

use std::collections::BTreeMap;
use std::time::Duration;

use klamm_protocol::{NodeId, TopicPartition};
use majority::Majority;
pub use voice::Detail;
use voice::Voice;
use writes::Writes;

use crate::plan::{Action, ClientKind, Plan};
use crate::timeline::{Assignment, Entry, Life, Move, Standing, Timeline, What};

/// The stage at which the narrative ends.
pub const CLIENTS_LEAVE: &str = "the clients leave";

struct Narrator<'a> {
    plan: &'a Plan,
    voice: Voice,
    has_begun: bool,
    controller: Option<NodeId>,
    majority: Majority,
    partitions: BTreeMap<TopicPartition, Assignment>,
    /// For the partitions that have a steady writer.
    writes: BTreeMap<TopicPartition, Writes>,
    /// Committed records.
    lost: BTreeMap<TopicPartition, i64>,
}

pub fn tell(plan: &Plan, timeline: &Timeline, detail: Detail) -> String {
    let mut narrator = Narrator {
        plan,
        voice: Voice::new(detail),
        has_begun: false,
        controller: None,
        majority: Majority::of(plan.cluster.voters().map(|node| node.id)),
        partitions: BTreeMap::new(),
        writes: BTreeMap::new(),
        lost: BTreeMap::new(),
    };
    let mut end = Duration::ZERO;
    for entry in timeline.entries.iter().take_while(|entry| entry.what != What::Stage(CLIENTS_LEAVE)) {
        narrator.hear(entry);
        end = entry.at;
    }
    narrator.set_scene(end);
    narrator.sum_up(end, timeline);
    narrator.voice.into_text()
}

/// The end of the narrative of a run that has failed.
pub fn lead_up(plan: &Plan, timeline: &Timeline) -> String {
    const EVENTS: usize = 20;

    let text = tell(plan, timeline, Detail::Exact);
    // An empty line parts the events from the summary.
    let left_out = text.lines().take_while(|line| !line.is_empty()).count().saturating_sub(EVENTS);
    let note = (left_out > 0).then(|| "(--outline also tells what came before)\n".to_owned());
    note.into_iter().chain(text.lines().skip(left_out).map(|line| format!("{line}\n"))).collect()
}

/// Timeouts that are too tight for the hardware make trouble without any fault.
fn is_trouble(what: &What) -> bool {
    match what {
        What::Fault(..) | What::Loss(_) | What::Remark(_) => true,
        What::Deposed | What::Standing(Standing::Fenced) => true,
        What::Assigned { before: Some(before), now, .. } => now.isr.len() < before.isr.len(),
        _ => false,
    }
}

impl Narrator<'_> {
    fn hear(&mut self, entry: &Entry) {
        let Entry { at, node, partition, what } = entry;
        if is_trouble(what) {
            self.set_scene(*at);
        }
        let is_own = |name: &&TopicPartition| self.plan.topics.iter().any(|topic| *topic.name == *name.topic);
        match (what, partition.as_ref().map(|log| &log.partition).filter(is_own), *node) {
            (What::Loss(loss), ..) => {
                *self.lost.entry(loss.name.clone()).or_default() += loss.records;
                let sentence = phrases::loss(&mut self.voice, loss);
                self.say(*at, sentence);
            }
            (What::Remark(remark), _, node) => {
                let target = node.map(|node| format!("{}: ", self.voice.node(node))).unwrap_or_default();
                self.say(*at, target + remark);
            }
            (What::Voters(voters), ..) if self.has_begun => {
                let voters = self.voice.nodes(voters);
                self.say(*at, format!("the voters are {voters}"));
            }
            (_, Some(name), _) => self.hear_of_partition(entry, name),
            (_, None, Some(node)) if partition.is_none() => self.hear_of_node(*at, node, what),
            _ => {}
        }
        if let Some(sentence) = self.majority.hear(*node, what) {
            self.say(*at, sentence);
        }
    }

    fn hear_of_node(&mut self, at: Duration, node: NodeId, what: &What) {
        match what {
            What::Activated => self.controller = Some(node),
            What::Deposed if self.controller == Some(node) => self.controller = None,
            _ => {}
        }
        if !self.has_begun {
            return;
        }
        let deed = match what {
            // Chance decides where these fall among their neighbours.
            What::Fault(_, Action::WriteBack) | What::Life(Life::Stopped) | What::Deposed
                if !self.voice.is_exact() =>
            {
                return;
            }
            What::Fault(_, action) => phrases::fault(action),
            What::FaultOver(_, action) => match phrases::recovery(action) {
                Some(deed) => deed.to_owned(),
                None => return,
            },
            What::Activated => "becomes the controller".to_owned(),
            What::Life(Life::Started) => "starts".to_owned(),
            What::Life(life @ (Life::Stopped | Life::GaveUp(_))) => life.to_string(),
            What::Standing(Standing::Registered) => "registers".to_owned(),
            What::Standing(standing) => standing.to_string(),
            What::Deposed => "steps down as the controller".to_owned(),
            _ => return,
        };
        let node = self.voice.node(node);
        self.say(at, format!("{node} {deed}"));
    }

    fn hear_of_partition(&mut self, Entry { at, node, what, .. }: &Entry, name: &TopicPartition) {
        let deed = match (what, *node) {
            (What::Assigned { before, now, election }, _) => {
                self.partitions.insert(name.clone(), (**now).clone());
                if self.has_writer(name) {
                    self.writes.entry(name.clone()).or_insert_with(|| Writes::since(*at));
                }
                let before = before.as_deref();
                self.has_begun.then(|| phrases::change(&mut self.voice, before, now, *election)).flatten()
            }
            (What::Deleted, _) => self.partitions.remove(name).map(|_| "is deleted".to_owned()),
            (What::Replica { moved: Move::Truncated(from), end, .. }, Some(node))
                if self.voice.is_exact() =>
            {
                let node = self.voice.node(node);
                (from > end).then(|| format!("is cut back on {node} from offset {from} to {end}"))
            }
            (What::Replica { moved: Move::Restarted, end, .. }, Some(node)) if self.voice.is_exact() => {
                Some(format!("is emptied on {}, to go on from offset {end}", self.voice.node(node)))
            }
            (What::Answered { client, outcome, .. }, _) if self.is_writer(client) => {
                let voice = &self.voice;
                let news =
                    self.writes.get_mut(name).and_then(|writes| writes.hear(*at, outcome.err(), voice));
                news.inspect(|_| self.set_scene(*at))
            }
            (What::Abandoned { .. }, _) => {
                self.writes.get_mut(name).into_iter().for_each(Writes::count_unanswered);
                None
            }
            _ => None,
        };
        deed.into_iter().for_each(|deed| self.say(*at, format!("{name} {deed}")));
    }

    /// A writer leaves out the partitions that are added to its topic.
    fn has_writer(&self, name: &TopicPartition) -> bool {
        let mut kinds = self.plan.clients.iter().map(|client| &client.kind);
        kinds.any(|kind| matches!(kind, ClientKind::Writer { topic } if **topic == *name.topic))
            && self
                .plan
                .topics
                .iter()
                .any(|topic| *topic.name == *name.topic && name.partition < topic.partitions)
    }

    fn is_writer(&self, name: &str) -> bool {
        self.plan
            .clients
            .iter()
            .any(|client| client.name == name && matches!(client.kind, ClientKind::Writer { .. }))
    }

    fn say(&mut self, at: Duration, sentence: String) {
        if self.has_begun {
            self.voice.event(at, &sentence);
        }
    }

    fn set_scene(&mut self, at: Duration) {
        if !std::mem::replace(&mut self.has_begun, true) {
            for sentence in self.state() {
                self.voice.event(at, &sentence);
            }
        }
    }

    fn state(&mut self) -> Vec<String> {
        let voice = &mut self.voice;
        let controller = self.controller.map(|node| format!("{} is the controller", voice.node(node)));
        let partitions =
            self.partitions.iter().map(|(name, now)| format!("{name} {}", phrases::state(voice, now)));
        [controller.unwrap_or_else(|| "there is no controller".to_owned())]
            .into_iter()
            .chain(partitions)
            .collect()
    }

    fn sum_up(&mut self, end: Duration, timeline: &Timeline) {
        let is_cut_short = timeline.entries.iter().any(|entry| matches!(entry.what, What::Violation(_)));
        let mut lines = self.state();
        for (name, writes) in &self.writes {
            lines.push(format!("{name} {}", writes.summary(is_cut_short.then_some(end), &self.voice)));
        }
        let lost =
            |(name, count)| format!("{name} has lost {}", self.voice.amount(count, "committed records"));
        lines.extend(self.lost.iter().map(|(name, count)| lost((name, *count))));
        if self.lost.is_empty() && !is_cut_short {
            lines.push("no committed record is lost".to_owned());
        }
        self.voice.section(if is_cut_short { "When a check fails:" } else { "In the end:" }, &lines);
    }
}
