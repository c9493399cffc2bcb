//! The record of a run: the nodes' log lines and hooks, the faults, and what the clients did.
//!
//! Asking for the text changes neither the run nor its hash. Without it, only faults and errors are put
//! into words: all else is hashed as it is.

use std::cell::RefCell;
use std::collections::{BTreeSet, VecDeque};
use std::fmt::{self, Write};

use klamm_runtime::sim::{self, Host};
use tracing::field::Field;
use tracing::{Level, Metadata, span};

use crate::report::Totals;
use crate::timeline::{self, What};

const LAST_EVENTS: usize = 12;

thread_local! {
    static TRACE: RefCell<Trace> = RefCell::default();
}

#[derive(Default)]
struct Trace {
    /// The fingerprint at the last event.
    hash: u64,
    text: Option<String>,
    last_events: VecDeque<String>,
    totals: Totals,
    first_error: Option<String>,
    /// The hosts whose nodes have a reason to log errors.
    excused: BTreeSet<Host>,
    /// The warnings and errors that those have logged.
    complaints: Vec<String>,
}

/// Listens to the nodes' logs from now on. The text is kept only if it has a `preface`.
pub fn begin(preface: Option<String>) {
    TRACE.set(Trace { text: preface, ..Trace::default() });
    tracing::subscriber::set_global_default(LogLines).expect("a process runs one simulation");
}

/// Records something that a reader of a failure should see.
pub fn event(what: fmt::Arguments<'_>) {
    let line = stamped(what);
    sim::record(&line);
    TRACE.with_borrow_mut(|trace| {
        trace.hash = sim::fingerprint();
        trace.totals.simulated_ms = sim::elapsed().as_millis() as u64;
        if let Some(text) = &mut trace.text {
            text.extend([&line, "\n"]);
        }
        if trace.last_events.len() == LAST_EVENTS {
            trace.last_events.pop_front();
        }
        trace.last_events.push_back(line);
    });
}

/// Records something for the text alone. The runtime's fingerprint covers the bytes behind it.
pub fn detail(what: fmt::Arguments<'_>) {
    const LONGEST_LINE: usize = 1500;

    TRACE.with_borrow_mut(|trace| {
        if let Some(text) = &mut trace.text {
            text.extend(stamped(what).chars().take(LONGEST_LINE).chain(['\n']));
        }
    });
}

fn stamped(what: fmt::Arguments<'_>) -> String {
    let host = Host::current().map_or_else(|| "killed".to_owned(), Host::name);
    format!("{:>10.3} {host:<7} {what}", sim::elapsed().as_secs_f64())
}

pub fn probe(name: &'static str) {
    detail(format_args!("probe: {name}"));
    sim::record(name);
    timeline::here(|| What::Probe(name));
    TRACE.with_borrow_mut(|trace| trace.totals.probes.add(name, 1));
}

pub fn count_work(name: &str, count: usize) {
    TRACE.with_borrow_mut(|trace| trace.totals.work.add(name, count as u64));
}

pub fn count_fault(name: &str, count: usize) {
    TRACE.with_borrow_mut(|trace| trace.totals.faults.add(name, count as u64));
}

pub fn excuse_errors(host: Host, is_excused: bool) {
    TRACE.with_borrow_mut(
        |trace| if is_excused { trace.excused.insert(host) } else { trace.excused.remove(&host) },
    );
}

/// What the nodes that have an excuse have logged as warnings and errors, since the last call.
pub fn take_complaints() -> Vec<String> {
    TRACE.with_borrow_mut(|trace| std::mem::take(&mut trace.complaints))
}

/// The first line that a node logged as an error without an excuse.
pub fn first_error() -> Option<String> {
    TRACE.with_borrow(|trace| trace.first_error.clone())
}

/// The hash, the totals and the last events.
pub fn summary() -> (u64, Totals, Vec<String>) {
    TRACE.with_borrow(|trace| (trace.hash, trace.totals.clone(), trace.last_events.clone().into()))
}

pub fn take_text() -> String {
    TRACE.with_borrow_mut(|trace| trace.text.take().unwrap_or_default())
}

/// A log line, which is put into words only if it is shown.
struct Line<'a>(&'a tracing::Event<'a>);

impl fmt::Display for Line<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut line = self.0.metadata().level().to_string();
        self.0.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let _ = match field.name() {
                "message" => write!(line, " {value:?}"),
                name => write!(line, " {name}={value:?}"),
            };
        });
        f.write_str(&line)
    }
}

struct LogLines;

impl tracing::Subscriber for LogLines {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && metadata.target().starts_with("klamm")
    }

    fn event(&self, logged: &tracing::Event<'_>) {
        let (metadata, line) = (logged.metadata(), Line(logged));
        timeline::here(|| What::Logged(*metadata.level(), line.to_string()));
        if *metadata.level() <= Level::WARN {
            TRACE.with_borrow_mut(|trace| {
                let is_excused = Host::current().is_some_and(|host| trace.excused.contains(&host));
                trace.complaints.extend(is_excused.then(|| line.to_string()));
            });
        }
        if *metadata.level() != Level::ERROR {
            sim::record(metadata.line());
            return detail(format_args!("{line}"));
        }
        event(format_args!("{line}"));
        TRACE.with_borrow_mut(|trace| {
            if Host::current().is_some_and(|host| !trace.excused.contains(&host)) {
                trace.first_error.get_or_insert_with(|| line.to_string());
            }
        });
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        unreachable!("no span is enabled")
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}

    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}

    fn enter(&self, _: &span::Id) {}

    fn exit(&self, _: &span::Id) {}
}
