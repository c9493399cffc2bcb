//! The order in which candidates are tried, and which of them counts as the same failure.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::edits::{self, Edit, Kind};
use crate::ghost::Violation;
use crate::processes::on_all_cores;
use crate::report::Report;
use crate::script::Script;

/// The seeds for a candidate with one edit, in the rounds until one gains nothing, and then in those after.
const EFFORTS: [u64; 3] = [1, 3, 6];

pub struct Failure {
    pub script: Script,
    pub violation: Violation,
    /// When the run ended.
    pub at: Duration,
}

impl Failure {
    pub fn of(script: Script, report: Report) -> Option<Self> {
        Some(Self {
            script,
            violation: report.violation?,
            at: Duration::from_millis(report.totals.simulated_ms),
        })
    }

    /// X1 stands for any panic and any stray error, so there the words have to agree too.
    pub fn is_like(&self, other: &Self) -> bool {
        fn wording(violation: &Violation) -> impl Iterator<Item = &str> {
            violation.detail.split_whitespace().filter(|word| !word.contains(|c: char| c.is_ascii_digit()))
        }
        let (one, other) = (&self.violation, &other.violation);
        one.invariant == other.invariant && (one.invariant != "X1" || wording(one).eq(wording(other)))
    }
}

pub struct Search<Try, HasTime> {
    best: Failure,
    /// `None` if the candidate could not be run.
    try_script: Try,
    has_time: HasTime,
    /// The text of each candidate that was run to no avail.
    futile: BTreeSet<String>,
    runs: usize,
}

impl<Try: Fn(&Script) -> Option<Report> + Sync, HasTime: Fn() -> bool + Sync> Search<Try, HasTime> {
    pub fn new(best: Failure, try_script: Try, has_time: HasTime) -> Self {
        Self { best, try_script, has_time, futile: BTreeSet::new(), runs: 0 }
    }

    pub fn runs(&self) -> usize {
        self.runs
    }

    pub fn into_best(self) -> Failure {
        self.best
    }

    /// `tell` hears now and then of the smallest failure, and of the runs so far.
    pub fn run(&mut self, mut tell: impl FnMut(&Failure, usize)) {
        for effort in EFFORTS {
            let mut has_gained = true;
            while has_gained {
                has_gained = false;
                for kind in edits::KINDS {
                    has_gained |= self.reduce(kind, effort, &mut tell);
                }
            }
        }
    }

    /// Makes as many edits of one kind as it can. An edit that is made leaves the list, and the next moves up.
    fn reduce(&mut self, kind: Kind, effort: u64, tell: &mut impl FnMut(&Failure, usize)) -> bool {
        let (mut chunk, mut from, mut has_gained) = (kind(&self.best).len().next_power_of_two(), 0, false);
        while chunk > 0 && (self.has_time)() {
            let edits = kind(&self.best);
            let chunks = edits.get(from..).unwrap_or_default().chunks(chunk);
            let candidates =
                chunks.map(|edits| (self.candidate(edits), effort + u64::from(edits.len().ilog2())));
            match self.first_to_fail(candidates.collect()) {
                Some((index, failure)) => {
                    (self.best, from, has_gained) = (failure, from + index * chunk, true)
                }
                None => (chunk, from) = (chunk / 2, 0),
            }
            tell(&self.best, self.runs);
        }
        has_gained
    }

    /// `None` if the edits change nothing, or leave a plan that could fail through no fault of Klamm's.
    fn candidate(&self, edits: &[Edit]) -> Option<Script> {
        let mut script = self.best.script.clone();
        // From the last, so that no removal moves what another edit is after.
        edits.iter().rev().for_each(|edit| edit(&mut script.plan));
        let text = script.to_string();
        Script::read("a candidate", text.as_bytes())
            .ok()
            .filter(|read| *read == script && script != self.best.script)
    }

    /// Each candidate comes with the number of seeds to try it under, of which its own is the first.
    fn first_to_fail(&mut self, candidates: Vec<(Option<Script>, u64)>) -> Option<(usize, Failure)> {
        let mut jobs = Vec::new();
        for (index, (script, seeds)) in candidates.into_iter().enumerate() {
            let Some(script) = script else { continue };
            for attempt in 0..seeds {
                let mut script = script.clone();
                script.plan.seed = script.plan.seed.wrapping_add(attempt);
                jobs.extend(
                    (!self.futile.contains(&script.to_string())).then_some(((index, attempt), script)),
                );
            }
        }
        // Jobs start in order, so all before a hit get to finish, and the earliest hit is always the same one.
        let (is_found, mut hits) = (AtomicBool::new(false), Vec::new());
        let Self { best, try_script, has_time, futile, runs } = self;
        let (best, try_script, has_time) = (&*best, &*try_script, &*has_time);
        let work = |(order, script): (_, Script)| {
            let failure = try_script(&script).and_then(|report| Failure::of(script.clone(), report));
            let hit = failure.filter(|failure| failure.is_like(best));
            is_found.fetch_or(hit.is_some(), Ordering::Relaxed);
            hit.map(|failure| (order, failure)).ok_or_else(|| script.to_string())
        };
        let jobs = jobs.into_iter().take_while(|_| !is_found.load(Ordering::Relaxed) && has_time());
        on_all_cores(jobs, work, |outcome| {
            *runs += 1;
            match outcome {
                Ok(hit) => hits.push(hit),
                Err(text) => drop(futile.insert(text)),
            }
        });
        hits.into_iter().min_by_key(|(order, _)| *order).map(|((index, _), failure)| (index, failure))
    }
}
