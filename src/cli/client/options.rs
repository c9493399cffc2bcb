//! The flags that every command for a running cluster takes, and the file behind `--command-config`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use klamm_config::security::Protection;
use klamm_config::{Address, Properties, StaticConfig, abridge};
use klamm_net::Dialer;
use klamm_runtime::fs::Disk;
use klamm_server::resolve_variables;
use serde_json::Value;

use crate::failure::Failure;
use crate::{output, settings};

const DEFAULT_SERVER: &str = "localhost:9092";

#[derive(Args)]
#[command(next_help_heading = "Common options")]
pub struct Options {
    /// One or more brokers of the cluster, Klamm's or Kafka's [default: localhost:9092]
    #[arg(short, long, global = true, value_name = "HOST:PORT,...")]
    bootstrap_server: Option<String>,

    /// Use JSON
    #[arg(long, global = true)]
    pub json: bool,

    /// A client's properties file, as Kafka's tools take it, with its TLS and SASL settings
    #[arg(long, global = true, value_name = "FILE")]
    command_config: Option<PathBuf>,
}

pub(super) struct Settings {
    pub servers: Vec<Address>,
    pub client_id: String,
    pub dialer: Arc<Dialer>,
    /// For one attempt, and for all attempts at one step.
    pub request_timeout: Duration,
    pub api_timeout: Duration,
}

impl Options {
    /// Prints a result in the form that was asked for.
    pub fn print(&self, json: &Value, text: impl FnOnce() -> String) -> Result<(), Failure> {
        output::print(if self.json { output::json_line(json) } else { text() })
    }

    /// `servers` takes the place of those in the flag and the file.
    pub(super) async fn settings(&self, servers: Option<&str>) -> Result<Settings, Failure> {
        let (mut file, mut name, mut protection) =
            (Properties::default(), String::new(), Protection::default());
        if let Some(path) = &self.command_config {
            name = path.display().to_string();
            let contents = settings::read_bytes(path).await?;
            file =
                Properties::parse(&contents).map_err(|error| Failure::usage(format!("{name}, {error}")))?;
            protection =
                Protection::of_client(&resolve_variables(StaticConfig::parse(&name, &contents)?).await?)?;
        }
        let loaded = Dialer::load(&protection, &Disk::inline()).await;
        let (dialer, warnings) = loaded.map_err(|fault| Failure::usage(format!("{name}: {fault}")))?;
        warnings.iter().for_each(|warning| output::warn(format_args!("{name}: {warning}")));
        let timeout = |key, default| match file.get(key).map(str::parse) {
            None => Ok(Duration::from_secs(default)),
            Some(Ok(millis @ 1..)) => Ok(Duration::from_millis(millis)),
            Some(_) => Err(Failure::usage(format!("{name}: {key}: expected a number of milliseconds"))),
        };
        let known = [
            "bootstrap.servers",
            "client.id",
            "default.api.timeout.ms",
            "request.timeout.ms",
            "security.protocol",
        ];
        // By line, since what looks like a key may be a piece of a secret.
        let is_used = |key: &str| {
            known.contains(&key) || protection.acts_on(key) || key.starts_with("config.providers")
        };
        let unused = Vec::from_iter(file.iter().filter(|it| !is_used(it.key.trim())).map(|it| it.line));
        if !unused.is_empty() {
            output::warn(format_args!(
                "{name}: the settings on these lines have no effect: {}",
                abridge(unused)
            ));
        }
        let servers = servers.or(self.bootstrap_server.as_deref()).or(file.get("bootstrap.servers"));
        Ok(Settings {
            servers: addresses(servers.unwrap_or(DEFAULT_SERVER))?,
            client_id: file.get("client.id").unwrap_or("klamm").chars().take(255).collect(),
            dialer: Arc::new(dialer),
            request_timeout: timeout("request.timeout.ms", 15)?,
            api_timeout: timeout("default.api.timeout.ms", 30)?,
        })
    }
}

fn addresses(list: &str) -> Result<Vec<Address>, Failure> {
    let parse = |item: &str| {
        let address = item.split_once("://").map_or(item, |(_, address)| address);
        address
            .parse()
            .map_err(|reason| Failure::usage(format!("{item:?} is not of the form HOST:PORT: {reason}")))
    };
    list.trim().trim_end_matches(',').split(',').map(str::trim).map(parse).collect()
}
