//! The `klamm` commands.
//!
//! Results go to standard output, and logs and errors to standard error. The exit code is 0 if the command
//! did its job, 1 if it failed, and 2 if its arguments or its configuration are wrong.

mod acls;
mod client;
mod cluster;
mod configs;
mod dump;
mod failure;
mod groups;
mod import_zookeeper;
mod moves;
mod output;
mod records;
mod server;
mod settings;
mod storage;
mod topics;
mod users;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use failure::Failure;

const EXAMPLES: &str = "\
Examples:
  klamm server                      One node on localhost:9092, with its data in ./klamm-data
  klamm storage format --standalone -t \"$(klamm storage random-uuid)\" -c server.properties
  klamm server server.properties    A node with Kafka's settings
  klamm topics create events --partitions 6
  klamm cluster status -b broker-1:9092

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
    Storage(import_zookeeper::Storage),
    Topics(topics::Topics),
    Cluster(cluster::ClusterCommand),
    Configs(configs::Configs),
    Groups(groups::Groups),
    Acls(acls::Acls),
    Users(users::Users),
    Produce(records::Produce),
    Consume(records::Consume),
    DumpLog(dump::DumpLog),
    /// Print a script that completes these commands in a shell
    #[command(after_help = "Examples:\n  klamm completions bash > /etc/bash_completion.d/klamm")]
    Completions {
        shell: clap_complete::Shell,
    },
}

impl Command {
    async fn run(self) -> Result<(), Failure> {
        match self {
            Self::Server(server) => server.run().await,
            Self::Storage(storage) => storage.run().await,
            Self::Topics(topics) => topics.run().await,
            Self::Cluster(cluster) => cluster.run().await,
            Self::Configs(configs) => configs.run().await,
            Self::Groups(groups) => groups.run().await,
            Self::Acls(acls) => acls.run().await,
            Self::Users(users) => users.run().await,
            Self::Produce(produce) => produce.run().await,
            Self::Consume(consume) => consume.run().await,
            Self::DumpLog(dump) => dump.run().await,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Arguments::command(), "klamm", &mut script);
                output::print(String::from_utf8_lossy(&script))
            }
        }
    }
}

/// Runs the command in the process's arguments.
pub fn main() -> ExitCode {
    klamm_runtime::process::share_heaps();
    klamm_runtime::block_on(Arguments::parse().command.run())
        .map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}
