//! The command line.

#![allow(clippy::disallowed_methods)]

use std::ops::Range;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;

use crate::campaign::Campaign;
use crate::scenario::Profile;
use crate::{simulation, trace};

/// Runs Klamm on simulated machines, under faults. A seed always gives the same run.
#[derive(Parser)]
#[command(name = "cargo sim", bin_name = "cargo sim")]
enum Command {
    /// Runs one seed.
    Run {
        #[arg(long)]
        seed: u64,
        /// The kind of faults. By default the seed chooses.
        #[arg(long)]
        profile: Option<Profile>,
        /// Writes every event to this file.
        #[arg(long, value_name = "FILE")]
        trace: Option<PathBuf>,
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
        /// The kind of faults. By default each seed chooses.
        #[arg(long)]
        profile: Option<Profile>,
    },
}

pub fn main() -> ExitCode {
    let passed = match Command::parse() {
        Command::Run { seed, profile, trace, json } => run(seed, profile, trace, json),
        Command::Campaign { seeds, minutes: None, profile } => Campaign::over(seeds, profile).run(),
        Command::Campaign { minutes: Some(length), profile, .. } => Campaign::lasting(length, profile).run(),
    };
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn run(seed: u64, profile: Option<Profile>, trace_file: Option<PathBuf>, json: bool) -> bool {
    let report = simulation::run(seed, profile, trace_file.is_some());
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

fn seed_range(text: &str) -> Result<Range<u64>, &'static str> {
    let range = text.split_once("..").and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?));
    range.filter(|range| !range.is_empty()).ok_or("expected A..B with A below B, such as 0..1000")
}

fn minutes(text: &str) -> Result<Duration, &'static str> {
    let length = text.parse().ok().and_then(|minutes: f64| Duration::try_from_secs_f64(minutes * 60.0).ok());
    length.filter(|length| !length.is_zero()).ok_or("expected a number of minutes above 0")
}
