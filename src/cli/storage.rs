//! `klamm storage`, with the flags of `kafka-storage.sh`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use klamm_config::NodeConfig;
use klamm_protocol::Uuid;
use klamm_runtime::fs::Disk;
use klamm_runtime::random;
use klamm_server::storage::{self, Depth, FirstVoters, FormatOptions, InitialController, Successor};

use crate::failure::Failure;
use crate::output::{self, print};
use crate::settings;

const FORMAT_EXAMPLES: &str = "\
Examples:
  klamm storage format --standalone -t \"$(klamm storage random-uuid)\" -c server.properties
  klamm storage format --ignore-formatted --standalone -t MkU3OEVBNTcwNTJENDM2Qk -c server.properties

A controller needs one of --standalone, --initial-controllers and --no-initial-controllers, unless its file
sets controller.quorum.voters.";

const CHECK_EXAMPLES: &str = "\
Examples:
  klamm storage check -c server.properties
  klamm storage check --for-kafka -c server.properties

Run it on each node, as the user that runs the node. It exits with 1 if something blocks the swap.";

#[derive(Subcommand)]
pub enum Storage {
    /// Print a new id, for a cluster or a directory
    RandomUuid,
    Format(Format),
    /// Show whose the directories are, and any that are missing, unformatted or foreign
    Info(ConfigFile),
    Check(Check),
    Repair(Repair),
}

/// List what blocks a swap from Kafka to Klamm, or back. It only reads, so the node may be running
#[derive(Args)]
#[command(after_help = CHECK_EXAMPLES)]
pub struct Check {
    #[command(flatten)]
    file: ConfigFile,

    /// Set a setting, over the file's value; may be repeated
    #[arg(long = "override", value_name = "KEY=VALUE")]
    overrides: Vec<String>,

    /// Check the way back: what Kafka would refuse or misread
    #[arg(long)]
    for_kafka: bool,

    /// Search every batch for message formats from before Kafka 0.11, and not only each segment's first
    #[arg(long, conflicts_with = "for_kafka")]
    every_batch: bool,
}

/// Take the damaged batches out of a partition of a stopped node, so that the rest can be read
#[derive(Args)]
#[command(after_help = "Examples:\n  klamm storage repair -c server.properties __consumer_offsets-7")]
pub struct Repair {
    /// The node's server.properties. Without it: the node that `klamm server` runs with no file
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Set a setting, over the file's value; may be repeated
    #[arg(long = "override", value_name = "KEY=VALUE")]
    overrides: Vec<String>,

    /// The name of the partition's folder
    partition: String,
}

#[derive(Args)]
pub struct ConfigFile {
    /// The node's server.properties
    #[arg(short, long, value_name = "FILE")]
    config: PathBuf,
}

/// Prepare the directories for a node's first start
#[derive(Args)]
#[command(after_help = FORMAT_EXAMPLES)]
pub struct Format {
    #[command(flatten)]
    file: ConfigFile,

    /// The cluster's id, the same on every node
    #[arg(short = 't', long, value_name = "ID", allow_hyphen_values = true)]
    cluster_id: String,

    /// Start a dynamic quorum with this controller as its only voter
    #[arg(short, long, group = "voters")]
    standalone: bool,

    /// Start a dynamic quorum with these voters
    #[arg(
        short = 'I',
        long,
        group = "voters",
        value_name = "ID@HOST:PORT:DIRECTORY_ID,...",
        value_delimiter = ','
    )]
    initial_controllers: Option<Vec<InitialController>>,

    /// Join a dynamic quorum that exists
    #[arg(short = 'N', long, group = "voters")]
    no_initial_controllers: bool,

    /// Start at the metadata.version of this Kafka release, from 3.9 on [default: the latest]
    #[arg(short, long, value_name = "RELEASE")]
    release_version: Option<String>,

    /// Start a feature at this level; may be repeated
    #[arg(short, long, value_name = "NAME=LEVEL", value_parser = feature_level)]
    feature: Vec<(String, i16)>,

    /// Store a credential, as 'SCRAM-SHA-256=[name=NAME,password=PASSWORD]'; may be repeated
    #[arg(short = 'S', long, value_name = "CREDENTIAL")]
    add_scram: Vec<String>,

    /// Skip the directories that are formatted already
    #[arg(short = 'g', long)]
    ignore_formatted: bool,
}

impl Storage {
    pub async fn run(self) -> Result<(), Failure> {
        match self {
            Self::RandomUuid => print(format_args!("{}\n", Uuid::from_random(random::u128()))),
            Self::Format(format) => format.run().await,
            Self::Check(check) => check.run().await,
            Self::Repair(repair) => repair.run().await,
            Self::Info(file) => {
                let info = storage::info(&Disk::inline(), &file.read().await?).await;
                print(&info)?;
                if info.problems.is_empty() {
                    Ok(())
                } else {
                    Err(Failure::failed("the directories are not ready"))
                }
            }
        }
    }
}

impl ConfigFile {
    async fn read(&self) -> Result<NodeConfig, Failure> {
        let config = NodeConfig::new(settings::of_node(Some(&self.config), &[]).await?)?;
        config.literal_warnings().iter().for_each(output::warn);
        Ok(config)
    }
}

impl Check {
    async fn run(self) -> Result<(), Failure> {
        let (path, depth) =
            (&self.file.config, if self.every_batch { Depth::EveryBatch } else { Depth::FirstBatch });
        let successor = if self.for_kafka { Successor::Kafka } else { Successor::Klamm };
        let mut report =
            storage::check(settings::of_node(Some(path), &self.overrides).await?, successor, depth).await;
        if self.for_kafka && hides_first_setting(&settings::read_bytes(path).await?) {
            report.blockers.push(format!(
                "{} begins with a byte order mark, which Kafka takes for part of the first setting's name. Save the \
                 file without it, or put an empty line first",
                path.display()
            ));
        }
        report.to_string().lines().try_for_each(|line| print(format_args!("{}\n", output::safe(line))))?;
        match report.blockers.len() {
            0 => Ok(()),
            count => Err(Failure::failed(format!("{count} problem(s) block the swap to {successor:?}"))),
        }
    }
}

fn hides_first_setting(file: &[u8]) -> bool {
    let rest = file.strip_prefix("\u{feff}".as_bytes()).unwrap_or_default();
    rest.iter().find(|byte| !b" \t".contains(byte)).is_some_and(|first| !b"#!\r\n".contains(first))
}

impl Repair {
    async fn run(self) -> Result<(), Failure> {
        let config = NodeConfig::new(settings::of_node(self.config.as_deref(), &self.overrides).await?)?;
        // It tells of each batch that is put right.
        output::start_logging(tracing::Level::ERROR, output::LogFormat::Text);
        let excisions = storage::repair(&config, &self.partition).await.map_err(Failure::failed)?;
        if excisions.is_empty() {
            return print(format_args!("{} has no damaged batch.\n", self.partition));
        }
        excisions.iter().try_for_each(|excision| {
            let until = excision.until.map_or("the end".to_owned(), |offset| offset.to_string());
            let (from, path) = (excision.from, excision.kept_in.display());
            print(format_args!(
                "Took out the offsets from {from} up to {until}. Their bytes are in {path}.\n"
            ))
        })
    }
}

impl Format {
    async fn run(self) -> Result<(), Failure> {
        let options = FormatOptions {
            cluster_id: self.cluster_id.trim().to_owned(),
            voters: match self.initial_controllers {
                Some(controllers) => FirstVoters::Listed(controllers),
                None if self.standalone => FirstVoters::Standalone,
                None if self.no_initial_controllers => FirstVoters::Joining,
                None => FirstVoters::Unstated,
            },
            release: self.release_version,
            features: self.feature,
            // Not parsed by clap, whose errors would quote the password.
            credentials: self.add_scram.iter().map(|text| text.parse()).collect::<Result<_, _>>()?,
            ignore_formatted: self.ignore_formatted,
        };
        let formatted = storage::format(&Disk::inline(), &self.file.read().await?, &options).await?;
        if formatted.dirs.is_empty() {
            return print("Every directory is already formatted.\n");
        }
        formatted.dirs.iter().try_for_each(|dir| {
            print(format_args!("Formatted {} with metadata.version {}.\n", dir.display(), formatted.version))
        })
    }
}

fn feature_level(text: &str) -> Result<(String, i16), &'static str> {
    let pair = text
        .split_once('=')
        .and_then(|(name, level)| Some((name.trim().to_owned(), level.trim().parse().ok()?)));
    pair.ok_or("expected a name and a number, such as metadata.version=30")
}
