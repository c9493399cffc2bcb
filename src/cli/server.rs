//! `klamm server`.

use std::path::PathBuf;

use clap::Args;
use klamm_config::{Environment, NodeConfig};
use klamm_runtime::fs::Disk;
use klamm_runtime::sync::Latch;
use klamm_runtime::{process, task};
use klamm_server::storage;
use tracing::Level;

use crate::failure::Failure;
use crate::output::{self, LogFormat};
use crate::settings;

const EXAMPLES: &str = "\
Examples:
  klamm server
  klamm server --override listeners=PLAINTEXT://localhost:19092 --override log.dirs=/tmp/second
  klamm server server.properties --override num.partitions=6

Without a file, and with CLUSTER_ID or KAFKA_NODE_ID set, the KAFKA_* variables of Kafka's image configure the node.
SIGTERM and SIGINT stop the node cleanly.";

/// Run a node
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Server {
    /// Kafka's server.properties. Without it: one node on localhost:9092, with its data in ./klamm-data
    file: Option<PathBuf>,

    /// Set a setting, over the file's value; may be repeated
    #[arg(long = "override", value_name = "KEY=VALUE")]
    overrides: Vec<String>,

    /// The least severe messages to log: error, warn, info, debug or trace
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: Level,

    /// With json, each line of the log is an object
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
}

impl Server {
    pub async fn run(self) -> Result<(), Failure> {
        let outcome = self.serve().await;
        if self.log_format == LogFormat::Json { outcome.map_err(Failure::logged) } else { outcome }
    }

    async fn serve(&self) -> Result<(), Failure> {
        // First, so that a signal at any later moment is a clean stop.
        let termination = process::termination()
            .map_err(|error| Failure::failed(format!("cannot handle signals: {error}")))?;
        output::start_logging(self.log_level, self.log_format);
        let environment = Environment::of_node(process::variables()).filter(|_| self.file.is_none());
        let of_container = match &environment {
            Some(environment) => settings::of_container(environment, &self.overrides).await?,
            None => None,
        };
        let is_alone = of_container.is_none();
        let config = NodeConfig::new(match of_container {
            Some(settings) => settings,
            None => settings::of_node(self.file.as_deref(), &self.overrides).await?,
        })?;
        for warning in config.warnings() {
            tracing::warn!("{warning}");
        }
        if self.file.is_none() {
            let cluster_id = environment.as_ref().map(Environment::cluster_id);
            storage::format_on_first_use_as(&Disk::inline(), &config, cluster_id, is_alone).await?;
        }
        process::trim_heaps().map_err(|error| Failure::failed(format!("cannot start a thread: {error}")))?;
        let stop = Latch::new();
        let _signal = task::spawn({
            let stop = stop.clone();
            async move {
                termination.await;
                stop.set();
            }
        });
        Ok(klamm_server::run(config, stop).await?)
    }
}
