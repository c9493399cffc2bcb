//! Runs in processes of their own, so that nothing leaks from one into the next.
//!
//! This is where the simulator meets the real world.

#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

use std::ffi::OsStr;
use std::io::{self, IsTerminal, Read};
use std::process::{Command, Stdio};
use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};
use std::{fmt, fs, thread};

use crate::ghost::Violation;
use crate::report::Report;

/// A run takes about a second at most. One that takes this long is spinning.
const LONGEST_RUN: Duration = Duration::from_secs(120);

/// How a child's run went. One that crashed or hung has that as its violation.
#[derive(Default)]
pub struct Finished {
    pub report: Report,
    /// The time that it had a core for, which a busy machine does not inflate.
    pub cpu: Duration,
}

/// Runs `cargo sim ARGUMENTS`, which must be a `run`.
pub fn run_child(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Finished {
    try_child(arguments).unwrap_or_else(|error| {
        let violation = Some(Violation::new("X1", format!("the run gave no report: {error}")));
        Finished { report: Report { violation, ..Report::default() }, cpu: Duration::ZERO }
    })
}

fn try_child(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> io::Result<Finished> {
    let started = Instant::now();
    // This very program, even if a build has replaced its file since.
    let mut child = Command::new("/proc/self/exe")
        .args(arguments)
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
    let process = child.id();
    let cpu = || cpu_time(process).unwrap_or_else(|| started.elapsed());
    let text = loop {
        match output.recv_timeout(LONGEST_RUN / 10) {
            Ok(text) => break text?,
            Err(_) if cpu() < LONGEST_RUN && started.elapsed() < 10 * LONGEST_RUN => {}
            Err(_) => {
                child.kill()?;
                child.wait()?;
                return Err(io::Error::other(format!("it was still running after {LONGEST_RUN:?}")));
            }
        }
    };
    let (cpu, status) = (cpu(), child.wait()?);
    let report =
        serde_json::from_str(&text).map_err(|_| io::Error::other(format!("it ended with {status}")))?;
    Ok(Finished { report, cpu })
}

/// Of a process that has not been waited for, with all its threads.
fn cpu_time(process: u32) -> Option<Duration> {
    const TICK: Duration = Duration::from_millis(10);
    const USER_TIME_FIELD: usize = 11;

    let stat = fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
    let user_and_system = stat.rsplit_once(')')?.1.split_whitespace().skip(USER_TIME_FIELD).take(2);
    // Each is rounded down, which would flatter a short run.
    user_and_system.map(|ticks| Some(TICK * ticks.parse().ok()? + TICK / 2)).sum()
}

/// Works through `jobs` on all cores, taking each when a core is free, and hands over the outcomes as they come.
pub fn on_all_cores<Job, Outcome: Send>(
    jobs: impl Iterator<Item = Job> + Send,
    work: impl Fn(Job) -> Outcome + Sync,
    take: impl FnMut(Outcome),
) {
    let (jobs, (sender, outcomes)) = (Mutex::new(jobs), mpsc::channel());
    let next_job = || jobs.lock().expect("no worker panics").next();
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            let (sender, work) = (sender.clone(), &work);
            scope.spawn(move || {
                while let Some(job) = next_job() {
                    sender.send(work(job)).expect("the receiver outlives the workers");
                }
            });
        }
        drop(sender);
        outcomes.into_iter().for_each(take);
    });
}

/// One line that is redrawn on a terminal, and an occasional line elsewhere.
pub struct Progress {
    started: Instant,
    shown: Instant,
    in_place: bool,
}

impl Progress {
    pub fn begin() -> Self {
        Self { started: Instant::now(), shown: Instant::now(), in_place: io::stderr().is_terminal() }
    }

    pub fn show(&mut self, state: fmt::Arguments<'_>) {
        if self.shown.elapsed() >= Duration::from_millis(if self.in_place { 200 } else { 30_000 }) {
            self.shown = Instant::now();
            self.clear();
            eprint!(
                "{} s: {state}{}",
                self.started.elapsed().as_secs(),
                if self.in_place { "" } else { "\n" }
            );
        }
    }

    /// Makes room for a line that is to stay.
    pub fn clear(&self) {
        if self.in_place {
            eprint!("\r\x1b[K");
        }
    }
}
