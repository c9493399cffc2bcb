//! Many seeds, and whether their passing means anything.

#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;
use std::time::{Duration, Instant, SystemTime};

use klamm_hooks::Site;

use crate::ghost::Violation;
use crate::processes::{Finished, Progress, on_all_cores, run_child};
use crate::report::{ACKED_RECORDS, LOST_RECORDS, Report, Totals};
use crate::script::Recipe;

/// One seed in this many runs twice, as does each one that fails, and the two must agree.
const REPEAT_ONE_IN: u64 = 20;
/// One seed in this many has its second run traced, as does each one that fails.
const TRACE_ONE_IN: u64 = 5 * REPEAT_ONE_IN;
/// Passing proves little unless this many records are acknowledged in an average run.
const LEAST_ACKED_RECORDS: u64 = 100;
/// A campaign of this many seeds that is aimed at nothing must reach every probe.
const LONG_CAMPAIGN: u64 = 10_000;
/// The size of cluster for which the simulator's speed is stated.
const USUAL_NODES: usize = 3;

pub struct Campaign {
    seeds: Range<u64>,
    length: Option<Duration>,
    recipe: Recipe,
}

#[derive(Default)]
struct Outcome {
    seed: u64,
    run: Finished,
    was_repeated: bool,
}

#[derive(Default)]
struct Tally {
    seeds: u64,
    repeated: u64,
    speed: Speed,
    usual_speed: Speed,
    totals: Totals,
    failures: Vec<(u64, Violation)>,
    /// Each seed that has lost committed records by the rules, and how many.
    losses: Vec<(u64, u64)>,
}

#[derive(Default)]
struct Speed {
    simulated: Duration,
    cpu: Duration,
}

impl Campaign {
    pub fn over(seeds: Range<u64>, recipe: Recipe) -> Self {
        Self { seeds, length: None, recipe }
    }

    pub fn lasting(length: Duration, recipe: Recipe) -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self { seeds: now.as_secs() * 1000..u64::MAX, length: Some(length), recipe }
    }

    /// Says whether it passed.
    pub fn run(&self) -> bool {
        let (started, mut tally, mut progress) = (Instant::now(), Tally::default(), Progress::begin());
        let seeds =
            self.seeds.clone().take_while(|_| self.length.is_none_or(|length| started.elapsed() < length));
        let take = |outcome: Outcome| {
            if let Some(violation) = &outcome.run.report.violation {
                progress.clear();
                eprintln!("seed {} fails {}", outcome.seed, violation.invariant);
            }
            tally.add(outcome);
            progress.show(format_args!("{} seeds, {} failed", tally.seeds, tally.failures.len()));
        };
        on_all_cores(seeds, |seed| self.try_seed(seed), take);
        progress.clear();
        self.print_totals(&tally, started.elapsed());
        if self.recipe.has_plan() {
            self.print_losses(&tally);
        }
        self.judge(tally)
    }

    fn try_seed(&self, seed: u64) -> Outcome {
        let arguments = self.recipe.with_seed(seed).arguments();
        let mut run = run_child(&arguments);
        let has_failed = run.report.violation.is_some();
        let was_repeated = has_failed || seed.is_multiple_of(REPEAT_ONE_IN);
        if was_repeated {
            let trace = (has_failed || seed.is_multiple_of(TRACE_ONE_IN)).then(|| "--trace=/dev/null".into());
            run.report = compare(run.report, &run_child(arguments.into_iter().chain(trace)).report);
        }
        Outcome { seed, run, was_repeated }
    }

    fn print_totals(&self, tally: &Tally, took: Duration) {
        let Totals { work, faults, probes, .. } = &tally.totals;
        for (title, counts) in [("probes", probes), ("faults", faults), ("work", work)] {
            println!("{title}");
            counts.0.iter().for_each(|(name, count)| println!("{count:>12}  {name}"));
        }
        if let (missed @ [_, ..], false) = (&tally.unreached_probes()[..], self.recipe.has_plan()) {
            println!("probes not reached: {}", missed.join(", "));
        }
        println!(
            "seeds {}..{} in {:.0} s: {:.1} hours simulated, {} seeds repeated in a fresh process",
            self.seeds.start,
            self.seeds.start + tally.seeds,
            took.as_secs_f64(),
            tally.speed.simulated.as_secs_f64() / 3600.0,
            tally.repeated,
        );
        let per_seed = tally.speed.cpu.as_secs_f64() / tally.seeds.max(1) as f64;
        print!("{} times real time on one core, {per_seed:.2} s a seed", tally.speed);
        if !tally.usual_speed.cpu.is_zero() {
            print!("; {} times with {USUAL_NODES} nodes", tally.usual_speed);
        }
        println!();
    }

    /// A loss that the settings allow passes, but it is what the author of a plan asks about.
    fn print_losses(&self, tally: &Tally) {
        match tally.losses.iter().max_by_key(|&&(seed, lost)| (lost, Reverse(seed))) {
            None if tally.failures.is_empty() => println!("no seed loses a committed record"),
            None => {}
            Some(&(seed, lost)) => println!(
                "{} of {} seeds lose committed records, as the settings allow; at most {lost}:\n    {}",
                tally.losses.len(),
                tally.seeds,
                self.recipe.with_seed(seed).replay_command()
            ),
        }
    }

    fn judge(&self, mut tally: Tally) -> bool {
        tally.failures.sort_by_key(|(seed, _)| *seed);
        for (seed, violation) in &tally.failures {
            println!("FAILED {violation}\n    {}", self.recipe.with_seed(*seed).replay_command());
        }
        // A plan does as much work as its author wants.
        let doubt = tally.doubt(self.recipe.is_aimed()).filter(|_| !self.recipe.has_plan());
        if let Some(doubt) = &doubt {
            println!("FAILED: {doubt}");
        }
        println!("{} passed, {} failed", tally.seeds - tally.failures.len() as u64, tally.failures.len());
        tally.failures.is_empty() && doubt.is_none()
    }
}

fn compare(first: Report, second: &Report) -> Report {
    if *second == first {
        return first;
    }
    let tell = |report: &Report| match &report.violation {
        None => format!("trace {:016x}", report.hash),
        Some(violation) => format!("trace {:016x} with {violation}", report.hash),
    };
    let detail = format!("one run gave {}, the next {}", tell(&first), tell(second));
    Report { violation: Some(Violation::new("determinism", detail)), ..first }
}

impl Tally {
    fn add(&mut self, Outcome { seed, run, was_repeated }: Outcome) {
        self.seeds += 1;
        self.repeated += u64::from(was_repeated);
        self.speed.add(&run);
        if run.report.nodes == USUAL_NODES {
            self.usual_speed.add(&run);
        }
        self.totals.add(&run.report.totals);
        self.losses
            .extend(Some((seed, run.report.totals.work.get(LOST_RECORDS))).filter(|&(_, lost)| lost > 0));
        self.failures.extend(run.report.violation.map(|violation| (seed, violation)));
    }

    fn unreached_probes(&self) -> Vec<&'static str> {
        let probes = klamm_hooks::sites().filter_map(|site| match site {
            Site::Probe(name) => Some(*name),
            Site::Mutant(_) => None,
        });
        BTreeSet::from_iter(probes.filter(|name| self.totals.probes.get(name) == 0)).into_iter().collect()
    }

    /// Why the seeds that passed prove too little, if they do.
    fn doubt(&self, is_aimed: bool) -> Option<String> {
        if self.totals.work.get(ACKED_RECORDS) < self.seeds.max(1) * LEAST_ACKED_RECORDS {
            return Some(format!("an average run had fewer than {LEAST_ACKED_RECORDS} records acknowledged"));
        }
        let missed = self.unreached_probes().len();
        (missed > 0 && self.seeds >= LONG_CAMPAIGN && !is_aimed)
            .then(|| format!("{} seeds left {missed} of the probes unreached", self.seeds))
    }
}

impl Speed {
    fn add(&mut self, run: &Finished) {
        self.simulated += Duration::from_millis(run.report.totals.simulated_ms);
        self.cpu += run.cpu;
    }
}

impl fmt::Display for Speed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0}", self.simulated.div_duration_f64(self.cpu.max(Duration::from_millis(1))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn busy_outcome() -> Outcome {
        let mut outcome = Outcome::default();
        outcome.run.report.totals.work.add(ACKED_RECORDS, LEAST_ACKED_RECORDS);
        outcome
    }

    #[test]
    fn a_seed_whose_two_runs_differ_fails() {
        let run = |hash| Report { hash, ..Report::default() };
        assert_eq!(compare(run(1), &run(1)).violation, None);
        assert_eq!(compare(run(1), &run(2)).violation.unwrap().invariant, "determinism");
    }

    #[test]
    fn a_campaign_that_acknowledged_little_proves_nothing() {
        let mut tally = Tally::default();
        tally.add(busy_outcome());
        assert_eq!(tally.doubt(false), None);
        tally.add(Outcome::default());
        assert!(tally.doubt(false).unwrap().contains("acknowledged"));
    }

    #[test]
    fn a_long_campaign_must_reach_every_probe_unless_it_is_aimed() {
        let mut tally = Tally::default();
        (0..LONG_CAMPAIGN).for_each(|_| tally.add(busy_outcome()));
        let mut probes = tally.unreached_probes();
        let last = probes.pop().unwrap();
        probes.iter().for_each(|probe| tally.totals.probes.add(probe, 1));
        assert!(tally.doubt(false).unwrap().contains("left 1 of the probes"));
        assert_eq!(tally.doubt(true), None);
        tally.totals.probes.add(last, 1);
        assert_eq!(tally.doubt(false), None);
    }
}
