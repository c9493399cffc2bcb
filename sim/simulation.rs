//! One run, from formatting the nodes to the verdict.

use std::cell::{Cell, RefCell, RefMut};
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use klamm_runtime::sync::{Latch, Mutex};
use klamm_runtime::{select, sim, time};

use crate::access::Access;
use crate::cluster::{Node, Voters};
use crate::configs::Configs;
use crate::cues::Cues;
use crate::ghost::{Durability, Ghost, Verdict, Violation};
use crate::oversight::{Oversight, Rules};
use crate::plan::{PRODUCER_EXPIRY, Plan};
use crate::report::Report;
use crate::timeline::{self, What};
use crate::{observer, trace, workload};

/// What the injector, the clients and the checkers share.
pub struct Simulation {
    pub plan: Plan,
    pub nodes: Vec<Node>,
    pub ghost: RefCell<Ghost>,
    pub oversight: RefCell<Oversight>,
    pub configs: RefCell<Configs>,
    pub access: RefCell<Access>,
    pub cues: Cues,
    pub voters: Cell<Voters>,
    /// The steps are over, and the clients behave.
    pub healed: Latch,
    /// How long the ending has been waiting while replicas are far behind.
    pub waited_for_laggards: Cell<Duration>,
    violation: RefCell<Option<Violation>>,
    failed: Latch,
}

/// Runs a plan. A process may do this once.
pub fn run(mut plan: Plan, keep_trace: bool) -> Report {
    let (headline, seed, nodes) = (plan.headline(), plan.seed, plan.cluster.nodes.len());
    trace::begin(keep_trace.then(|| plan.to_string()));
    plan.provide_for_subscribers();

    let (first_panic, print_panic) = (Arc::new(Mutex::new(None)), panic::take_hook());
    panic::set_hook(Box::new({
        let first_panic = Arc::clone(&first_panic);
        move |info| {
            first_panic.lock().get_or_insert_with(|| info.to_string().replace('\n', " "));
            print_panic(info);
        }
    }));
    let verdict = panic::catch_unwind(AssertUnwindSafe(|| sim::run(seed, simulate(plan))))
        .unwrap_or_else(|_| Err(Violation::new("X1", first_panic.lock().take().unwrap_or_default())));

    let (hash, totals, last_events) = trace::summary();
    Report { headline, nodes, totals, violation: verdict.err(), last_events, hash }
}

async fn simulate(plan: Plan) -> Verdict {
    let simulation = Rc::new(Simulation::new(plan));
    observer::listen(&simulation);
    select! {
        () = simulation.failed.wait() => {}
        verdict = simulation.story() => simulation.judge(verdict),
    }
    trace::event(format_args!("the run ends"));
    timeline::stage("the run ends");
    // A node whose disk is sound has no excuse for an error. It also explains the rest best.
    let logged = trace::first_error().map(|line| Violation::new("X1", format!("a node logged {line}")));
    logged.or(simulation.violation.take()).map_or(Ok(()), Err)
}

impl Simulation {
    fn new(plan: Plan) -> Self {
        let (cluster, durability) = (&plan.cluster, plan.profile.durability());
        let topics = plan.topics.iter().map(|topic| (topic.name.clone(), plan.rules(topic)));
        let files = cluster.nodes.iter().map(|node| (node.id, cluster.file(node).into_iter().collect()));
        let rules = Rules {
            voters: cluster.voters().map(|node| node.id).collect(),
            min_isr: cluster.get("min.insync.replicas", 1),
            unclean_election: cluster.get("unclean.leader.election.enable", false),
            may_lose: durability == Durability::Lossy,
        };
        Self {
            nodes: cluster.nodes.iter().map(Node::new).collect(),
            ghost: RefCell::new(Ghost::new(topics.collect(), durability)),
            oversight: RefCell::new(Oversight::new(rules)),
            configs: RefCell::new(Configs::new(files)),
            access: RefCell::default(),
            cues: Cues::default(),
            voters: Cell::default(),
            healed: Latch::new(),
            waited_for_laggards: Cell::default(),
            violation: RefCell::new(None),
            failed: Latch::new(),
            plan,
        }
    }

    pub fn ghost(&self) -> RefMut<'_, Ghost> {
        self.ghost.borrow_mut()
    }

    /// Ends the run at its first violation.
    pub fn judge(&self, verdict: Verdict) {
        if let Err(violation) = verdict
            && !self.failed.is_set()
        {
            trace::event(format_args!("VIOLATION {}", violation.invariant));
            timeline::here(|| What::Violation(violation.clone()));
            self.violation.replace(Some(violation));
            self.failed.set();
        }
    }

    async fn story(self: &Rc<Self>) -> Verdict {
        sim::set_conditions(self.plan.hardware);
        self.ghost().producer_expiry_ms =
            Some(self.plan.cluster.get(PRODUCER_EXPIRY, 0)).filter(|&ms| ms > 0);
        self.start_cluster().await?;
        let clients = workload::start(self);
        self.take_steps().await;
        self.end(clients).await
    }

    /// A step has no task or timer before its time. So the run up to then is the same without it, and a failure
    /// survives the cutting of all that comes later.
    async fn take_steps(self: &Rc<Self>) {
        let began = sim::elapsed();
        let until = async |at: Duration| {
            if let Some(rest) = (began + at).checked_sub(sim::elapsed()).filter(|rest| !rest.is_zero()) {
                time::sleep(rest).await;
            }
        };
        let mut steps = self.plan.steps.clone();
        steps.sort_by_key(|step| step.at);
        for step in steps {
            until(step.at.min(self.plan.length)).await;
            self.take_step(step);
        }
        until(self.plan.length).await;
    }
}
