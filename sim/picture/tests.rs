use std::time::Duration;

use tracing::Level;

use super::*;
use crate::plan::Choices;
use crate::timeline::{Entry, What};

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

#[test]
fn the_replay_command_is_safe_to_paste() {
    let given = ["run", "--html", "a.html", "--plan", "it's $HOME", "--html=b.html", "--seed=7"];
    let command = replay_command(given.into_iter().map(OsString::from));
    assert_eq!(command, r"cargo sim run --plan 'it'\''s $HOME' --seed=7");
}

#[test]
fn a_path_that_cannot_be_written_is_named() {
    let (plan, path) = (Plan::draw(1, Choices::default()), Path::new("/dev/null/run.html"));
    let error = write(path, &plan, &Report::default(), &Timeline::default()).unwrap_err();
    assert!(error.starts_with("cannot write the picture to /dev/null/run.html: Not a directory"), "{error}");
}
