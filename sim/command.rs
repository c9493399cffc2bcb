//! The command line.

#![allow(clippy::disallowed_methods)]

use std::ops::Range;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;

use crate::campaign::Campaign;
use crate::mutants::{Mutation, Trial};
use crate::plan::{Choices, Plan};
use crate::{picture, simulation, timeline, trace};

/// Runs Klamm on simulated machines, under faults. A seed always gives the same run.
#[derive(Parser)]
#[command(name = "cargo sim", bin_name = "cargo sim")]
enum Command {
    /// Runs one seed.
    Run {
        #[arg(long)]
        seed: u64,
        #[command(flatten)]
        choices: Choices,
        #[command(flatten)]
        mutation: Mutation,
        /// Writes the plan and every event to this file.
        #[arg(long, value_name = "FILE")]
        trace: Option<PathBuf>,
        /// Draws the run on a web page that needs no other file.
        #[arg(long, value_name = "FILE")]
        html: Option<PathBuf>,
        /// Prints the report as one JSON object.
        #[arg(long)]
        json: bool,
    },
    /// Runs many seeds, on all cores.
    Campaign {
        /// From A up to B, without B.
        #[arg(long, value_name = "A..B", value_parser = seed_range, default_value = "0..1000")]
        seeds: Range<u64>,
        /// Runs fresh seeds for this long.
        #[arg(long, value_name = "M", value_parser = minutes, conflicts_with = "seeds")]
        minutes: Option<Duration>,
        #[command(flatten)]
        choices: Choices,
        #[command(flatten)]
        mutation: Mutation,
    },
    /// Runs the random campaign against each known mistake, until it is caught.
    Mutants(Trial),
}

pub fn main() -> ExitCode {
    let passed = match Command::parse() {
        Command::Run { seed, choices, mutation, trace, html, json } => {
            mutation.switch_on();
            run(Plan::draw(seed, choices), trace, html, json)
        }
        Command::Campaign { seeds, minutes, choices, mutation } => match minutes {
            None => Campaign::over(seeds, choices, mutation).run(),
            Some(length) => Campaign::lasting(length, choices, mutation).run(),
        },
        Command::Mutants(trial) => trial.run(),
    };
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn run(plan: Plan, trace_file: Option<PathBuf>, html: Option<PathBuf>, json: bool) -> bool {
    if html.is_some() {
        timeline::begin();
    }
    let report = simulation::run(plan.clone(), trace_file.is_some());
    let timeline = timeline::finish(report.violation.as_ref());
    if let Some(path) = html
        && let Err(error) = picture::write(&path, &plan, &report, &timeline)
    {
        eprintln!("{error}");
        return false;
    }
    if let Some(path) = trace_file
        && let Err(error) = std::fs::write(&path, trace::take_text())
    {
        eprintln!("cannot write the trace to {}: {error}", path.display());
        return false;
    }
    if json {
        println!("{}", serde_json::to_string(&report).expect("a report is plain data"));
    } else {
        print!("{report}");
    }
    report.violation.is_none()
}

pub fn seed_range(text: &str) -> Result<Range<u64>, &'static str> {
    let range = text.split_once("..").and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?));
    range.filter(|range| !range.is_empty()).ok_or("expected A..B with A below B, such as 0..1000")
}

fn minutes(text: &str) -> Result<Duration, &'static str> {
    let length = text.parse().ok().and_then(|minutes: f64| Duration::try_from_secs_f64(minutes * 60.0).ok());
    length.filter(|length| !length.is_zero()).ok_or("expected a number of minutes above 0")
}
