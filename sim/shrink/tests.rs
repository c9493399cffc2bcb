//! The search, against stand-ins for a run whose causes of failure are known.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;
use crate::ghost::Violation;
use crate::plan::{Action, Choices, Plan, Profile, Scenario};

fn has(plan: &Plan, action: Action) -> bool {
    plan.steps.iter().any(|step| step.fault.action == action)
}

fn has_cause(plan: &Plan) -> bool {
    has(plan, Action::Kill) && has(plan, Action::Pause) && plan.cluster.brokers().count() >= 2
}

/// The first drawn plan that has the cause, after a search in which `judge` names the broken invariant.
fn shrunk(judge: impl Fn(&Plan) -> Option<&'static str> + Sync, has_time: impl Fn() -> bool + Sync) -> Plan {
    let choices = Choices { scenario: Some(Scenario::Fencing), profile: Some(Profile::Synced) };
    let plan =
        (0..).map(|seed| Plan::draw(seed, choices)).find(|plan| has_cause(plan) && judge(plan).is_some());
    let try_script = |Script { plan, .. }: &Script| {
        let violation = judge(plan).map(|invariant| Violation::new(invariant, String::new()));
        let mut report = Report { violation, ..Report::default() };
        report.totals.simulated_ms = plan.length.as_millis() as u64;
        Some(report)
    };
    let script = Script { plan: plan.unwrap(), mutation: Mutation::default() };
    let failure = Failure::of(script.clone(), try_script(&script).unwrap()).unwrap();
    let mut search = Search::new(failure, try_script, has_time);
    search.run(|_, _| {});
    search.into_best().script.plan
}

#[test]
fn only_the_cause_is_left_and_what_the_profile_needs() {
    let plan = shrunk(|plan| has_cause(plan).then_some("R1"), || true);
    assert_eq!((plan.steps.len(), plan.clients.len(), plan.topics.len()), (2, 0, 1), "{plan}");
    assert_eq!((plan.cluster.brokers().count(), plan.cluster.settings.len()), (2, 0), "{plan}");
    let syncs = [("log.flush.interval.messages".to_owned(), "1".to_owned())];
    assert!(plan.cluster.brokers().all(|node| node.settings == syncs), "{plan}");
}

#[test]
fn another_invariant_is_another_failure() {
    assert!(has_cause(&shrunk(|plan| Some(if has_cause(plan) { "R1" } else { "L2" }), || true)));
}

#[test]
fn a_failure_that_depends_on_the_scheduling_is_followed_to_other_seeds() {
    let is_unlucky = |plan: &Plan| (plan.seed + plan.steps.len() as u64).is_multiple_of(3);
    let plan = shrunk(|plan| (has_cause(plan) && is_unlucky(plan)).then_some("R1"), || true);
    assert_eq!(plan.steps.len(), 2, "{plan}");
}

#[test]
fn it_stops_when_its_time_is_up() {
    let looks = AtomicUsize::new(0);
    let plan = shrunk(|plan| has_cause(plan).then_some("R1"), || looks.fetch_add(1, Ordering::Relaxed) < 3);
    assert!(has_cause(&plan) && plan.clients.len() > 1);
}

#[test]
fn one_panic_is_not_another() {
    let failure = |detail: &str| Failure {
        script: Script::read("p", b"").unwrap(),
        violation: Violation::new("X1", detail.to_owned()),
        at: Duration::ZERO,
    };
    assert!(failure("node 1 gave up: no log").is_like(&failure("node 3 gave up: no log")));
    assert!(!failure("node 1 gave up: no log").is_like(&failure("node 1 is gone")));
}
