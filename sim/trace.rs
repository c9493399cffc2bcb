//! The record of a run: the nodes' log lines and hooks, the faults, and what the clients did.
//!
//! Asking for the text changes neither the run nor its hash.

#![allow(clippy::disallowed_macros)]

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::fmt::{self, Write};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;

use klamm_runtime::sim::{self, Rng};
use tracing::field::Field;
use tracing::{Level, Metadata, span};

use crate::report::Totals;

const LAST_EVENTS: usize = 12;
/// A buggify site is on in one run of this many, and then fires on one visit of this many.
const BUGGIFY_ODDS: u32 = 4;

thread_local! {
    static TRACE: RefCell<Trace> = RefCell::default();
}

#[derive(Default)]
struct Trace {
    hasher: DefaultHasher,
    text: Option<String>,
    last_events: VecDeque<String>,
    totals: Totals,
    first_error: Option<String>,
}

/// Listens to the nodes from now on.
pub fn begin(seed: u64, keep_text: bool, buggify: bool) {
    TRACE.set(Trace { text: keep_text.then(String::new), ..Trace::default() });
    klamm_hooks::install(Rc::new(Hooks { seed, buggify, sites: RefCell::default() }));
    tracing::subscriber::set_global_default(LogLines).expect("a process runs one simulation");
}

/// Records something that a reader of a failure should see.
pub fn event(what: fmt::Arguments<'_>) {
    let line = stamped(what);
    TRACE.with_borrow_mut(|trace| {
        (&line, sim::fingerprint()).hash(&mut trace.hasher);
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
    format!("{:>10.3} {:<7} {what}", sim::elapsed().as_secs_f64(), sim::current_host())
}

pub fn count_work(name: &str, count: usize) {
    TRACE.with_borrow_mut(|trace| trace.totals.work.add(name, count as u64));
}

pub fn count_fault(name: &str, count: usize) {
    TRACE.with_borrow_mut(|trace| trace.totals.faults.add(name, count as u64));
}

/// The first line that a node logged as an error.
pub fn first_error() -> Option<String> {
    TRACE.with_borrow(|trace| trace.first_error.clone())
}

/// The hash, the totals and the last events.
pub fn summary() -> (u64, Totals, Vec<String>) {
    TRACE.with_borrow(|trace| (trace.hasher.finish(), trace.totals.clone(), trace.last_events.clone().into()))
}

pub fn take_text() -> String {
    TRACE.with_borrow_mut(|trace| trace.text.take().unwrap_or_default())
}

struct Hooks {
    seed: u64,
    buggify: bool,
    /// `None` for a site that is off in this run.
    sites: RefCell<BTreeMap<&'static str, Option<Rng>>>,
}

impl klamm_hooks::Listener for Hooks {
    fn probe(&self, name: &'static str) {
        detail(format_args!("probe: {name}"));
        TRACE.with_borrow_mut(|trace| {
            name.hash(&mut trace.hasher);
            trace.totals.probes.add(name, 1);
        });
    }

    fn buggify(&self, site: &'static str) -> bool {
        let mut sites = self.sites.borrow_mut();
        let rng = sites.entry(site).or_insert_with(|| {
            let mut rng = Rng::stream(self.seed, site);
            (self.buggify && rng.one_in(BUGGIFY_ODDS)).then_some(rng)
        });
        rng.as_mut().is_some_and(|rng| rng.one_in(BUGGIFY_ODDS))
    }

    fn observe(&self, observed: &dyn klamm_hooks::Event) {
        detail(format_args!("{observed:?}"));
    }
}

struct LogLines;

impl tracing::Subscriber for LogLines {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && metadata.target().starts_with("klamm")
    }

    fn event(&self, logged: &tracing::Event<'_>) {
        let level = *logged.metadata().level();
        let mut line = level.to_string();
        logged.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let _ = match field.name() {
                "message" => write!(line, " {value:?}"),
                name => write!(line, " {name}={value:?}"),
            };
        });
        event(format_args!("{line}"));
        if level == Level::ERROR {
            TRACE.with_borrow_mut(|trace| trace.first_error = trace.first_error.take().or(Some(line)));
        }
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        unreachable!("no span is enabled")
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}

    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}

    fn enter(&self, _: &span::Id) {}

    fn exit(&self, _: &span::Id) {}
}
