//! One run, from formatting the nodes to the verdict.

use std::cell::{Cell, RefCell, RefMut};
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;
use std::sync::Arc;

use klamm_runtime::sync::{Latch, Mutex};
use klamm_runtime::{select, sim, time};

use crate::cluster::Node;
use crate::ghost::{Ghost, Verdict, Violation};
use crate::plan::{self, Action};
use crate::report::Report;
use crate::scenario::{Profile, Scenario};
use crate::{trace, workload};

/// What the injector, the clients and the checkers share.
pub struct Simulation {
    pub scenario: Scenario,
    pub nodes: Vec<Node>,
    pub ghost: RefCell<Ghost>,
    /// The faults are over, and the clients behave.
    pub healed: Cell<bool>,
    violation: RefCell<Option<Violation>>,
    failed: Latch,
}

/// Runs a seed. A process may do this once.
pub fn run(seed: u64, profile: Option<Profile>, keep_trace: bool) -> Report {
    let scenario = Scenario::draw(seed, profile);
    let description = scenario.to_string();
    trace::begin(seed, keep_trace, scenario.profile != Profile::Calm);

    let (first_panic, print_panic) = (Arc::new(Mutex::new(None)), panic::take_hook());
    panic::set_hook(Box::new({
        let first_panic = Arc::clone(&first_panic);
        move |info| {
            first_panic.lock().get_or_insert_with(|| info.to_string().replace('\n', " "));
            print_panic(info);
        }
    }));
    let verdict = panic::catch_unwind(AssertUnwindSafe(|| sim::run(seed, simulate(scenario))))
        .unwrap_or_else(|_| Err(Violation::new("X1", first_panic.lock().take().unwrap_or_default())));

    let (hash, totals, last_events) = trace::summary();
    Report { scenario: description, totals, violation: verdict.err(), last_events, hash }
}

async fn simulate(scenario: Scenario) -> Verdict {
    let topics = scenario.topics.iter().map(|topic| (topic.name.to_owned(), topic.rules));
    let simulation = Rc::new(Simulation {
        nodes: scenario.nodes.iter().map(Node::new).collect(),
        ghost: RefCell::new(Ghost::new(topics.collect(), scenario.profile == Profile::Power)),
        scenario,
        healed: Cell::new(false),
        violation: RefCell::new(None),
        failed: Latch::new(),
    });
    select! {
        () = simulation.failed.wait() => {}
        verdict = simulation.story() => simulation.judge(verdict),
    }
    trace::event(format_args!("the run ends"));
    // No disk fails in these runs, so a node has no excuse for an error. It also explains the rest best.
    let logged = trace::first_error().map(|line| Violation::new("X1", format!("a node logged {line}")));
    logged.or(simulation.violation.take()).map_or(Ok(()), Err)
}

impl Simulation {
    pub fn ghost(&self) -> RefMut<'_, Ghost> {
        let mut ghost = self.ghost.borrow_mut();
        self.nodes.iter().for_each(|node| ghost.clock_reads(node.host.wall_ms()));
        ghost
    }

    /// Ends the run at its first violation.
    pub fn judge(&self, verdict: Verdict) {
        if let Err(violation) = verdict
            && !self.failed.is_set()
        {
            trace::event(format_args!("VIOLATION {}", violation.invariant));
            self.violation.replace(Some(violation));
            self.failed.set();
        }
    }

    async fn story(self: &Rc<Self>) -> Verdict {
        sim::set_conditions(self.scenario.conditions);
        trace::detail(format_args!("{}; {:?}", self.scenario, self.scenario.conditions));
        for topic in &self.scenario.topics {
            trace::detail(format_args!("topic {}: {:?}", topic.name, topic.settings));
        }
        for (index, node) in self.scenario.nodes.iter().enumerate() {
            trace::detail(format_args!("{}: {:?}", node.host, node.settings));
            self.format(index).await?;
            self.act(index, Action::Start).await?;
        }
        let clients = workload::start(self);
        let end_of_faults = time::sleep(self.scenario.length);
        for step in plan::draw(&self.scenario) {
            self.inject(step).await?;
        }
        end_of_faults.await;
        self.end(clients).await
    }
}
