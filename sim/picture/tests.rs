use std::time::Duration;

use tracing::Level;

use super::*;
use crate::plan::{Action, Choices, Fault, Profile, Step, Target};
use crate::simulation;
use crate::timeline::{self, Entry, What};

const HOSTILE: &str = "</script><!--<img src=x onerror=alert(1)>\"'\u{2028}\0/* script *//* data */";

fn page_with(text: &str) -> String {
    let what = What::Logged(Level::WARN, text.to_owned());
    let timeline =
        Timeline { entries: vec![Entry { at: Duration::ZERO, node: None, partition: None, what }] };
    let report = Report { headline: text.to_owned(), ..Report::default() };
    page(&data::Page::new(&Plan::draw(1, Choices::default()), &report, &timeline, text.to_owned()))
}

#[test]
fn text_from_the_run_adds_no_markup_and_reads_back_whole() {
    let page = page_with(HOSTILE);
    assert_eq!(page.matches('<').count(), page_with("plain").matches('<').count());
    let (_, block) = page.split_once(r#"type="application/json">"#).unwrap();
    let data: serde_json::Value = serde_json::from_str(block.split_once("</script>").unwrap().0).unwrap();
    assert_eq!([&data["headline"], &data["replay"], &data["texts"][0]], [HOSTILE; 3]);
}

/// A run takes over its process's log and panic hook, so it cannot share one with other tests.
#[test]
#[allow(clippy::disallowed_types)]
fn a_run_that_panics_has_a_page_with_all_that_came_before() {
    let mut child = std::process::Command::new(std::env::current_exe().unwrap());
    let output = child.args(["--ignored", "--exact", "picture::tests::run_until_a_panic"]).output().unwrap();
    let told = String::from_utf8_lossy(&output.stdout);
    assert!(told.contains("ok. 1 passed"), "{told}");
}

#[test]
#[ignore = "the test above runs it in a process of its own"]
fn run_until_a_panic() {
    let mut plan = Plan::draw(1, Choices { profile: Some(Profile::Kill), ..Choices::default() });
    let step = |second, action| Step {
        at: Duration::from_secs(second),
        cue: None,
        fault: Fault { target: Target::All, action },
        lasting: Duration::from_secs(2),
    };
    // No plan file can ask for every zeroth file, and the injector panics on it.
    plan.steps = vec![step(1, Action::Kill), step(2, Action::RemoveDerivedFiles { every: 0 })];
    timeline::begin();
    let report = simulation::run(plan.clone(), false);
    let timeline = timeline::finish(report.violation.as_ref());

    let [.., fault, last] = &timeline.entries[..] else { panic!("{timeline:?}") };
    assert!(matches!(fault.what, What::Fault(_, Action::RemoveDerivedFiles { .. })), "{fault:?}");
    assert!(last.what.to_string().starts_with("X1: panicked at") && last.at == fault.at, "{last:?}");
    let page = page(&data::Page::new(&plan, &report, &timeline, String::new()));
    assert!(page.contains(r#""invariant":"X1","detail":"panicked at"#) && page.contains(r#""dies""#));
}

#[test]
fn a_path_that_cannot_be_written_is_named() {
    let (plan, path) = (Plan::draw(1, Choices::default()), Path::new("/dev/null/run.html"));
    let error = write(path, &plan, &Report::default(), &Timeline::default(), String::new()).unwrap_err();
    assert!(error.starts_with("cannot write the picture to /dev/null/run.html: Not a directory"), "{error}");
}
