//! Many seeds, each in a process of its own, so that nothing leaks from one into the next.
//!
//! This is the one part of the simulator that runs in the real world.

#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

use std::io::{self, IsTerminal, Read};
use std::ops::Range;
use std::process::{Command, Stdio};
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use crate::ghost::Violation;
use crate::report::{ACKED_RECORDS, Report, Totals};
use crate::scenario::Profile;

/// One seed in this many runs twice, as does each one that fails, and the two must agree.
const REPEAT_ONE_IN: u64 = 20;
/// A run takes well under a second. One that takes this long is spinning.
const LONGEST_RUN: Duration = Duration::from_secs(120);
/// Passing proves little unless this many records are acknowledged in an average run.
const LEAST_ACKED_RECORDS: u64 = 100;

pub struct Campaign {
    seeds: Range<u64>,
    length: Option<Duration>,
    profile: Option<Profile>,
}

#[derive(Default)]
struct Tally {
    seeds: u64,
    repeated: u64,
    totals: Totals,
    failures: Vec<(u64, Violation)>,
}

impl Campaign {
    pub fn over(seeds: Range<u64>, profile: Option<Profile>) -> Self {
        Self { seeds, length: None, profile }
    }

    pub fn lasting(length: Duration, profile: Option<Profile>) -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self { seeds: now.as_secs() * 1000..u64::MAX, length: Some(length), profile }
    }

    /// Says whether it passed.
    pub fn run(&self) -> bool {
        let (started, seeds) = (Instant::now(), Mutex::new(self.seeds.clone()));
        let next_seed = || {
            let has_time = self.length.is_none_or(|length| started.elapsed() < length);
            seeds.lock().expect("no worker panics").next().filter(|_| has_time)
        };
        let (sender, outcomes) = mpsc::channel();
        let mut tally = Tally::default();
        thread::scope(|scope| {
            for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
                let sender = sender.clone();
                scope.spawn(move || {
                    while let Some(seed) = next_seed() {
                        sender.send((seed, self.try_seed(seed))).expect("the tally outlives the workers");
                    }
                });
            }
            drop(sender);
            let mut progress = Progress { shown: started, in_place: io::stderr().is_terminal() };
            for (seed, (report, was_repeated)) in outcomes {
                tally.add(seed, report, was_repeated);
                progress.show(&tally, started);
            }
            progress.clear();
        });
        self.sum_up(tally, started.elapsed())
    }

    /// The seed's report, and whether it was run twice.
    fn try_seed(&self, seed: u64) -> (Report, bool) {
        let first = match self.run_child(seed) {
            Ok(report) => report,
            Err(error) => {
                let violation = Some(Violation::new("X1", format!("the run gave no report: {error}")));
                return (Report { violation, ..Report::default() }, false);
            }
        };
        if first.violation.is_none() && !seed.is_multiple_of(REPEAT_ONE_IN) {
            return (first, false);
        }
        (compare(first, self.run_child(seed).ok()), true)
    }

    fn arguments(&self, seed: u64) -> String {
        let profile = self.profile.map(|profile| format!(" --profile {profile}"));
        format!("run --seed {seed}{}", profile.unwrap_or_default())
    }

    fn run_child(&self, seed: u64) -> io::Result<Report> {
        let mut child = Command::new(std::env::current_exe()?)
            .args(self.arguments(seed).split(' '))
            .arg("--json")
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let mut stdout = child.stdout.take().expect("it is piped");
        let (sender, output) = mpsc::channel();
        thread::spawn(move || {
            let mut text = String::new();
            sender.send(stdout.read_to_string(&mut text).map(|_| text))
        });
        let Ok(text) = output.recv_timeout(LONGEST_RUN) else {
            child.kill()?;
            child.wait()?;
            return Err(io::Error::other(format!("it was still running after {LONGEST_RUN:?}")));
        };
        let status = child.wait()?;
        serde_json::from_str(&text?).map_err(|_| io::Error::other(format!("it ended with {status}")))
    }

    fn sum_up(&self, mut tally: Tally, took: Duration) -> bool {
        let Totals { simulated_ms, work, faults, probes } = &tally.totals;
        for (title, counts) in [("probes", probes), ("faults", faults), ("work", work)] {
            println!("{title}");
            counts.0.iter().for_each(|(name, count)| println!("{count:>12}  {name}"));
        }
        println!(
            "seeds {}..{} in {:.0} s: {:.1} hours simulated, {} seeds repeated in a fresh process",
            self.seeds.start,
            self.seeds.start + tally.seeds,
            took.as_secs_f64(),
            *simulated_ms as f64 / 3_600_000.0,
            tally.repeated,
        );
        tally.failures.sort_by_key(|(seed, _)| *seed);
        for (seed, violation) in &tally.failures {
            println!("FAILED {violation}\n    cargo sim {}", self.arguments(*seed));
        }
        if tally.is_idle() {
            println!("FAILED: an average run had fewer than {LEAST_ACKED_RECORDS} records acknowledged");
        }
        println!("{} passed, {} failed", tally.seeds - tally.failures.len() as u64, tally.failures.len());
        tally.failures.is_empty() && !tally.is_idle()
    }
}

fn compare(first: Report, second: Option<Report>) -> Report {
    if second.as_ref() == Some(&first) {
        return first;
    }
    let tell = |report: &Report| match &report.violation {
        None => format!("trace {:016x}", report.hash),
        Some(violation) => format!("trace {:016x} with {violation}", report.hash),
    };
    let detail =
        format!("one run gave {}, the next {}", tell(&first), second.as_ref().map_or("nothing".into(), tell));
    Report { violation: Some(Violation::new("determinism", detail)), ..first }
}

impl Tally {
    fn add(&mut self, seed: u64, report: Report, was_repeated: bool) {
        self.seeds += 1;
        self.repeated += u64::from(was_repeated);
        self.totals.add(&report.totals);
        self.failures.extend(report.violation.map(|violation| (seed, violation)));
    }

    fn is_idle(&self) -> bool {
        self.totals.work.get(ACKED_RECORDS) < self.seeds.max(1) * LEAST_ACKED_RECORDS
    }
}

/// One line that is redrawn on a terminal, and an occasional line elsewhere.
struct Progress {
    shown: Instant,
    in_place: bool,
}

impl Progress {
    fn show(&mut self, tally: &Tally, started: Instant) {
        if self.shown.elapsed() >= Duration::from_millis(if self.in_place { 200 } else { 30_000 }) {
            self.shown = Instant::now();
            self.clear();
            let (seconds, end) = (started.elapsed().as_secs(), if self.in_place { "" } else { "\n" });
            eprint!("{seconds} s: {} seeds, {} failed{end}", tally.seeds, tally.failures.len());
        }
    }

    fn clear(&self) {
        if self.in_place {
            eprint!("\r\x1b[K");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_whose_two_runs_differ_fails() {
        let run = |hash| Report { hash, ..Report::default() };
        assert_eq!(compare(run(1), Some(run(1))).violation, None);
        assert_eq!(compare(run(1), Some(run(2))).violation.unwrap().invariant, "determinism");
    }

    #[test]
    fn a_campaign_that_acknowledged_little_is_idle() {
        let (mut tally, mut busy) = (Tally::default(), Report::default());
        busy.totals.work.add(ACKED_RECORDS, LEAST_ACKED_RECORDS);
        tally.add(0, busy, false);
        assert!(!tally.is_idle());
        tally.add(1, Report::default(), false);
        assert!(tally.is_idle());
    }
}
