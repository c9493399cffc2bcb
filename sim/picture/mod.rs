//! A run as one web page that needs nothing else.
//!
//! All that comes from the run goes into one block of JSON in which `<` is escaped, and the scripts put it on
//! the page only as text.

#![allow(clippy::disallowed_methods)]

mod data;
#[cfg(test)]
mod tests;

use std::path::Path;

use crate::plan::Plan;
use crate::report::Report;
use crate::timeline::Timeline;

const FRAME: &str = include_str!("page/index.html");
const STYLE: &str = include_str!("page/style.css");
/// Each after those that it imports.
const MODULES: [&str; 12] = [
    include_str!("page/dom.js"),
    include_str!("page/track.js"),
    include_str!("page/run.js"),
    include_str!("page/view.js"),
    include_str!("page/paint.js"),
    include_str!("page/rows.js"),
    include_str!("page/chart.js"),
    include_str!("page/gestures.js"),
    include_str!("page/list.js"),
    include_str!("page/panels.js"),
    include_str!("page/filters.js"),
    include_str!("page/main.js"),
];

/// `replay` is the command that repeats the run. The error is for the user.
pub fn write(
    path: &Path,
    plan: &Plan,
    report: &Report,
    timeline: &Timeline,
    replay: String,
) -> Result<(), String> {
    let data = data::Page::new(plan, report, timeline, replay);
    std::fs::write(path, page(&data))
        .map_err(|error| format!("cannot write the picture to {}: {error}", path.display()))
}

fn page(data: &data::Page) -> String {
    let json = serde_json::to_string(data).expect("a page is plain data").replace('<', "\\u003c");
    // The modules become one, so their imports, which take a line each, have nothing left to do.
    let lines = MODULES.iter().flat_map(|module| module.lines()).filter(|line| !line.starts_with("import "));
    let script = lines.collect::<Vec<_>>().join("\n");
    // The run's own text comes last, so that nothing in it is taken for a placeholder.
    FRAME.replacen("/* style */", STYLE, 1).replacen("/* script */", &script, 1).replacen(
        "/* data */",
        &json,
        1,
    )
}
