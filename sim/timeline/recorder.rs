//! Where the rest of the simulator reports to. Each function does nothing unless `begin` was called.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use klamm_protocol::{NodeId, TopicPartition};
use klamm_runtime::sim::{self, Host};
use klamm_runtime::sync::Latch;
use tracing::Level;

use super::changes::{Change, Known};
use super::{Entry, FaultId, Outcome, Timeline, What};
use crate::cluster::Term;
use crate::ghost::Violation;
use crate::oversight::Oversight;
use crate::plan::Action;

thread_local! {
    static RECORDER: RefCell<Option<Recorder>> = const { RefCell::new(None) };
}

#[derive(Default)]
struct Recorder {
    entries: Vec<Entry>,
    nodes: BTreeMap<Host, NodeId>,
    known: Known,
    faults: usize,
    stalls: Vec<Stall>,
}

/// A stall ends by itself, with no task that could say so.
struct Stall {
    /// At the end of its term.
    over: Entry,
    cut_short: Latch,
}

impl Recorder {
    fn push(&mut self, (node, partition, what): Change) {
        let at = sim::elapsed();
        let ended = self.stalls.extract_if(.., |stall| stall.over.at <= at || stall.cut_short.is_set());
        self.entries.extend(ended.map(|Stall { over, .. }| Entry { at: over.at.min(at), ..over }));
        self.entries.push(Entry { at, node, partition, what });
    }
}

fn with<T>(action: impl FnOnce(&mut Recorder) -> T) -> Option<T> {
    RECORDER.with_borrow_mut(|recorder| recorder.as_mut().map(action))
}

/// Call before the run.
pub fn begin() {
    RECORDER.set(Some(Recorder::default()));
}

/// Call after the run, however it ended, with the violation of its report.
pub fn finish(violation: Option<&Violation>) -> Timeline {
    let mut entries = RECORDER.take().unwrap_or_default().entries;
    if let Some(violation) = violation {
        place(violation, &mut entries);
    }
    Timeline { entries }
}

/// No checker reports a panic or a logged error, so those have no entry yet. An error stands where it was
/// logged, and a panic after the last event.
pub(super) fn place(violation: &Violation, entries: &mut Vec<Entry>) {
    let what = What::Violation(violation.clone());
    entries.retain(|entry| !matches!(entry.what, What::Violation(_)) || entry.what == what);
    let index = entries.iter().position(|entry| entry.what == what).unwrap_or_else(|| {
        let is_cause = |it: &Entry| matches!(&it.what, What::Logged(Level::ERROR, line) if violation.detail.ends_with(line));
        let cause = entries.iter().position(is_cause);
        let index = cause.map_or(entries.len(), |cause| cause + 1);
        let at = entries[..index].last().map_or(Duration::ZERO, |before| before.at);
        entries.insert(index, Entry { at, node: cause.and_then(|cause| entries[cause].node), partition: None, what });
        index
    });
    let words = || violation.detail.split(|it: char| !it.is_alphanumeric() && !"._-".contains(it));
    let mut seen = entries[..index].iter().rev().filter_map(|entry| entry.partition.as_ref());
    let mut verdicts = BTreeMap::new();
    let named = seen.find(|log| {
        *verdicts
            .entry(*log)
            .or_insert_with(|| words().any(|word| word.trim_end_matches('.') == log.to_string()))
    });
    entries[index].partition = named.cloned();
}

pub fn add_node(id: NodeId, host: Host) {
    with(|recorder| recorder.nodes.insert(host, id));
}

pub fn stage(name: &'static str) {
    with(|recorder| recorder.push((None, None, What::Stage(name))));
}

pub fn remark(node: Option<NodeId>, text: impl ToString) {
    with(|recorder| recorder.push((node, None, What::Remark(text.to_string()))));
}

pub fn on(node: NodeId, what: What) {
    with(|recorder| recorder.push((Some(node), None, what)));
}

/// For the node whose code is running, if any. What a killed process still says is left out.
pub fn here(what: impl FnOnce() -> What) {
    with(|recorder| {
        let (host, what) = (Host::current(), what());
        if host.is_some() || matches!(what, What::Violation(_)) {
            recorder.push((host.and_then(|host| recorder.nodes.get(&host).copied()), None, what));
        }
    });
}

/// For the latest partition of this name.
pub fn about(node: NodeId, name: &TopicPartition, what: impl FnOnce() -> What) {
    with(|recorder| recorder.push((Some(node), recorder.known.latest(name), what())));
}

/// What a node shows through `observe!`. Call before it is judged, so that it precedes its violation.
pub fn observed(node: NodeId, event: &dyn klamm_hooks::Event, oversight: &Oversight) {
    with(|recorder| recorder.known.observe(node, event, oversight).map(|change| recorder.push(change)));
}

/// Whatever has been committed to the metadata since the last call.
pub fn committed(oversight: &Oversight) {
    with(|recorder| recorder.known.catch_up(oversight).into_iter().for_each(|change| recorder.push(change)));
}

/// A fault strikes. Call the result when it has been undone. One that has done nothing is left only as a remark.
pub fn fault<'a>(node: NodeId, action: &'a Action, term: &Term) -> impl FnOnce(Outcome) + use<'a> {
    let struck = with(|recorder| {
        let id = FaultId(recorder.faults);
        recorder.faults += 1;
        recorder.push((Some(node), None, What::Fault(id, action.clone())));
        let (index, what) = (recorder.entries.len() - 1, What::FaultOver(id, action.clone()));
        if !action.stalls() {
            return (index, action.lasts().then_some(what));
        }
        let over = Entry { at: sim::elapsed() + term.longest, node: Some(node), partition: None, what };
        let place = recorder.stalls.partition_point(|stall| stall.over.at <= over.at);
        recorder.stalls.insert(place, Stall { over, cut_short: term.end.clone() });
        (index, None)
    });
    move |outcome| {
        let Some((index, over)) = struck else { return };
        if let (Outcome::Idle(_), Some(words)) = (outcome, outcome.words(action)) {
            with(|recorder| recorder.entries[index].what = What::Remark(words));
        } else {
            outcome.tell(Some(node), action);
            over.into_iter().for_each(|what| on(node, what));
        }
    }
}
