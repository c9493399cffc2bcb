//! The `klamm` commands.
//!
//! Results go to standard output, and logs and errors to standard error. The exit code is 0 if the command
//! did its job, 1 if it failed, and 2 if its arguments or its configuration are wrong.

mod failure;
mod output;
mod server;
mod settings;
mod storage;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

const EXAMPLES: &str = "\
Examples:
  klamm server                      One node on localhost:9092, with its data in ./klamm-data
  klamm storage format --standalone -t \"$(klamm storage random-uuid)\" -c server.properties
  klamm server server.properties    A node with Kafka's settings

Exit codes: 0 done, 1 failed, 2 wrong usage or configuration.";

/// A Kafka broker in one small binary: the same protocol, files and settings
#[derive(Parser)]
#[command(name = "klamm", version, after_help = EXAMPLES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Server(server::Server),
    /// Prepare and inspect a node's directories
    #[command(subcommand)]
    Storage(storage::Storage),
}

/// Runs the command in the process's arguments.
pub fn main() -> ExitCode {
    let outcome = match Arguments::parse().command {
        Command::Server(server) => klamm_runtime::block_on(server.run()),
        Command::Storage(storage) => klamm_runtime::block_on(storage.run()),
    };
    outcome.map_or_else(failure::Failure::report, |()| ExitCode::SUCCESS)
}
