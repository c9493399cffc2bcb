//! The command line.

#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

use std::ops::Range;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use clap::builder::{PathBufValueParser, TypedValueParser};

use crate::campaign::Campaign;
use crate::mutants::Trial;
use crate::narrative::{self, Detail};
use crate::script::{Mistakes, Recipe, Script, Source};
use crate::shrink::Shrink;
use crate::{picture, simulation, timeline, trace};

/// Runs Klamm on simulated machines, under faults. A seed always gives the same run.
#[derive(Parser)]
#[command(name = "cargo sim", bin_name = "cargo sim")]
enum Command {
    /// Runs one seed, or one plan.
    Run {
        #[command(flatten)]
        source: Source,
        #[command(flatten)]
        output: Output,
    },
    /// Prints a seed's plan, as text that `run --plan` reads.
    Plan(Source),
    /// Cuts a failing run down to a plan of a few steps.
    Shrink(Shrink),
    /// Runs many seeds, on all cores.
    Campaign {
        /// From A up to B, without B.
        #[arg(long, value_name = "A..B", value_parser = seed_range, default_value = "0..1000")]
        seeds: Range<u64>,
        /// Runs fresh seeds for this long.
        #[arg(long, value_name = "M", value_parser = minutes, conflicts_with = "seeds")]
        minutes: Option<Duration>,
        #[command(flatten)]
        recipe: Recipe,
    },
    /// Runs the random campaign against each known mistake, until it is caught.
    Mutants(Trial),
}

#[derive(clap::Args)]
struct Output {
    /// Writes the plan and every event to this file.
    #[arg(long, value_name = "FILE", value_parser = PathBufValueParser::new().try_map(writable))]
    trace: Option<PathBuf>,
    /// Draws the run on a web page that needs no other file.
    #[arg(long, value_name = "FILE", value_parser = PathBufValueParser::new().try_map(writable))]
    html: Option<PathBuf>,
    /// Prints the report as one JSON object.
    #[arg(long)]
    json: bool,
    /// Prints only what happened and the verdict, with no times and with letters for the nodes.
    #[arg(long, conflicts_with = "json")]
    outline: bool,
}

pub fn main() -> ExitCode {
    match obey(Command::parse()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(mistakes) => {
            eprint!("{mistakes}");
            ExitCode::from(2)
        }
    }
}

/// Says whether it passed.
fn obey(command: Command) -> Result<bool, Mistakes> {
    Ok(match command {
        Command::Run { source, output } => {
            source.check_outputs(output.trace.iter().chain(&output.html), false)?;
            run(source.load()?, &source, output)
        }
        Command::Plan(source) => {
            print!("{}", source.load()?);
            true
        }
        Command::Shrink(shrink) => {
            shrink.source.check_outputs(&shrink.out, true)?;
            shrink.run(shrink.source.load()?)
        }
        Command::Campaign { seeds, minutes, recipe } => {
            recipe.check(seeds.start)?;
            match minutes {
                None => Campaign::over(seeds, recipe).run(),
                Some(length) => Campaign::lasting(length, recipe).run(),
            }
        }
        Command::Mutants(trial) => trial.run(),
    })
}

fn run(Script { plan, mutation }: Script, source: &Source, output: Output) -> bool {
    let Output { trace: trace_file, html, json, outline } = output;
    let is_told = !json && (outline || source.is_a_question());
    mutation.switch_on();
    if html.is_some() || !json {
        timeline::begin();
    }
    let report = simulation::run(plan.clone(), trace_file.is_some());
    let timeline = timeline::finish(report.violation.as_ref());
    if let Some(path) = html
        && let Err(error) = picture::write(&path, &plan, &report, &timeline, source.replay_command())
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
    } else if outline {
        let verdict = report.violation.as_ref().map_or("passed".to_owned(), |it| format!("FAILED {it}"));
        println!("{}{verdict}", narrative::tell(&plan, &timeline, Detail::Outline));
    } else {
        if is_told {
            println!("{}", narrative::tell(&plan, &timeline, Detail::Exact));
        } else if report.violation.is_some() {
            println!("{}", narrative::lead_up(&plan, &timeline));
        }
        print!("{report}");
        if report.violation.is_some() {
            eprintln!("To see it: {} --html run.html, or --trace run.txt", source.replay_command());
            eprintln!("To cut it down: cargo sim shrink{source} --out shrunk.plan");
        }
    }
    report.violation.is_none()
}

/// Finds out before the run that its output could not be kept. It leaves the path as it was.
fn writable(path: PathBuf) -> std::io::Result<PathBuf> {
    match std::fs::symlink_metadata(&path) {
        Err(_) => std::fs::write(&path, "").and_then(|()| std::fs::remove_file(&path))?,
        // To open and close a pipe would end its reader's input.
        Ok(_) if !path.is_file() && !path.is_dir() => {}
        Ok(_) => drop(std::fs::OpenOptions::new().append(true).open(&path)?),
    }
    Ok(path)
}

pub fn seed_range(text: &str) -> Result<Range<u64>, &'static str> {
    let range = text.split_once("..").and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?));
    range.filter(|range| !range.is_empty()).ok_or("expected A..B with A below B, such as 0..1000")
}

pub fn minutes(text: &str) -> Result<Duration, &'static str> {
    let length = text.parse().ok().and_then(|minutes: f64| Duration::try_from_secs_f64(minutes * 60.0).ok());
    length.filter(|length| !length.is_zero()).ok_or("expected a number of minutes above 0")
}
