//! Klamm beside Kafka under real clients: each load runs on a fresh cluster of each, with the same settings.
//!
//! The variable `KLAMM` names another binary to measure in place of this checkout's.

#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

mod clients;
mod java;
mod loads;
mod scale;
mod servers;

use std::path::Path;

use clap::builder::PossibleValuesParser;
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use servers::{Program, Target};

/// Each with its name and unit. Less is better.
type Figures = Vec<(String, f64)>;

struct Load {
    name: &'static str,
    run: fn(&Target) -> Figures,
    /// It kills, restarts or reconfigures the server, or reads its files.
    needs_own_server: bool,
}

const fn anywhere(name: &'static str, run: fn(&Target) -> Figures) -> Load {
    Load { name, run, needs_own_server: false }
}

const fn own(name: &'static str, run: fn(&Target) -> Figures) -> Load {
    Load { name, run, needs_own_server: true }
}

const LOADS: [Load; 12] = [
    anywhere("java", java::compressed),
    own("tls", java::encrypted),
    anywhere("librdkafka", loads::compressed),
    anywhere("crowd", loads::crowd),
    anywhere("latency", loads::latency),
    own("cold", loads::cold_reader),
    anywhere("transactions", loads::transactions),
    anywhere("sync", loads::synced),
    anywhere("connections", scale::connections),
    anywhere("groups", scale::groups),
    own("partitions", scale::partitions),
    own("failover", scale::failover),
];

#[derive(Parser)]
#[command(about = "Measures Klamm beside Kafka, or any server that speaks Kafka's protocol")]
struct Arguments {
    /// By default, all that the server allows
    #[arg(value_parser = PossibleValuesParser::new(LOADS.map(|load| load.name)))]
    loads: Vec<String>,
    /// One of the two
    #[arg(long)]
    only: Option<Program>,
    /// A server that is running, in place of both. The topics and groups that the loads make stay there
    #[arg(long, value_name = "HOST:PORT", conflicts_with = "only", value_parser = listening)]
    server: Option<String>,
    /// A process of that server, for its CPU time and memory; may be repeated
    #[arg(long, requires = "server", value_parser = running)]
    pid: Vec<u32>,
    /// Multiplies the numbers of connections, groups and partitions
    #[arg(long, default_value_t = 1.0, value_parser = factor)]
    scale: f64,
    /// Cargo passes it
    #[arg(long, hide = true)]
    bench: bool,
}

fn factor(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|it| *it > 0.0 && *it <= 100.0)
        .ok_or("expected a number above 0, and at most 100")
}

fn listening(address: &str) -> std::io::Result<String> {
    address.split(',').try_for_each(|one| clients::dial(one).map(drop)).map(|()| address.to_owned())
}

fn running(id: &str) -> Result<u32, &'static str> {
    id.parse().ok().filter(|id| Path::new(&format!("/proc/{id}")).exists()).ok_or("there is no such process")
}

fn main() {
    let Arguments { loads, only, server, pid, scale, .. } = Arguments::parse();
    let is_named = |load: &&Load| loads.iter().any(|name| name == load.name);
    if let Some(load) = LOADS.iter().filter(is_named).find(|load| load.needs_own_server && server.is_some()) {
        let message = format!("{} has to start the server itself, so it cannot take --server", load.name);
        Arguments::command().error(ErrorKind::ArgumentConflict, message).exit();
    }
    klamm_runtime::process::raise_open_file_limit();
    let programs = match server {
        Some(address) => vec![Program::Running(address, pid)],
        None => only.map_or(vec![Program::Klamm, Program::Kafka], |program| vec![program]),
    };
    let is_paired = programs.len() == 2;
    let heads = programs.iter().map(Program::name).chain(is_paired.then_some("Ratio"));
    println!("| Figure |{}", String::from_iter(heads.map(|head| format!(" {head} |"))));
    println!("|---|{}", "--:|".repeat(programs.len() + usize::from(is_paired)));

    for load in LOADS.iter().filter(|load| loads.is_empty() || is_named(load)) {
        if load.needs_own_server && matches!(programs[0], Program::Running(..)) {
            eprintln!("{} is left out: it has to start the server itself", load.name);
            continue;
        }
        let columns =
            Vec::from_iter(programs.iter().map(|it| (load.run)(&Target { program: it.clone(), scale })));
        for (row, (name, first)) in columns[0].iter().enumerate().filter(|(_, (_, value))| value.is_finite())
        {
            let values = columns.iter().map(|column| column[row].1);
            let cells = values.chain(is_paired.then(|| first / columns[1][row].1));
            println!("| {name} |{}", String::from_iter(cells.map(|value| format!(" {} |", rounded(value)))));
        }
    }
}

/// To two significant digits, or to a whole number.
fn rounded(value: f64) -> String {
    let decimals = (1.0 - value.abs().log10().floor()).clamp(0.0, 4.0) as usize;
    format!("{value:.decimals$}")
}
