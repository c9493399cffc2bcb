//! `klamm storage import-zookeeper`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use klamm_config::{NodeConfig, StaticConfig, abridge, decode_text};
use klamm_metadata::{BROKER_RESOURCE, TOPIC_RESOURCE};
use klamm_runtime::fs::Disk;
use klamm_runtime::task::Pool;
use klamm_server::storage::InitialController;
use klamm_server::storage::import::Import;
use klamm_zookeeper::{Cluster, Login, ReadError};

use crate::failure::Failure;
use crate::output::{self, counted, print, safe};
use crate::{settings, storage};

const EXAMPLES: &str = "\
Examples:
  klamm storage import-zookeeper --zookeeper zk-1:2181,zk-2:2181/kafka -c kraft.properties --dry-run
  klamm storage import-zookeeper --zookeeper zk-1:2181 -c kraft.properties --jaas kafka_jaas.conf

Stop every broker, leave ZooKeeper running, and run this on each node as the user that owns its directories.
It never writes to ZooKeeper, and is safe to interrupt and repeat.";

/// Obstacles beyond these are only counted.
const MAX_LISTED: usize = 20;
const DISK_THREADS: usize = 16;

/// All of `klamm storage`.
#[derive(Subcommand)]
pub enum Storage {
    #[command(flatten)]
    Local(storage::Storage),
    ImportZookeeper(ImportZookeeper),
}

/// Make a stopped broker of a ZooKeeper cluster, or a new controller for it, into a KRaft node
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct ImportZookeeper {
    /// The brokers' zookeeper.connect
    #[arg(long, value_name = "HOST:PORT[/CHROOT]")]
    zookeeper: String,

    /// The node's new server.properties, for KRaft
    #[arg(short, long, value_name = "FILE")]
    config: PathBuf,

    /// Check everything and show what would be imported, but write nothing
    #[arg(long)]
    dry_run: bool,

    /// Refuse unless the import has this fingerprint, which the first node has printed
    #[arg(long, value_name = "FINGERPRINT")]
    expect: Option<i64>,

    /// Log in with SASL DIGEST-MD5, as the Client section of this JAAS file says
    #[arg(long, value_name = "FILE", group = "login")]
    jaas: Option<PathBuf>,

    /// Log in with ZooKeeper's digest scheme, as the USER:PASSWORD in this file
    #[arg(long, value_name = "FILE", group = "login")]
    digest: Option<PathBuf>,

    /// Also decode passwords with the password.encoder.secret of this broker's file; may be repeated
    #[arg(long, value_name = "FILE")]
    secrets_from: Vec<PathBuf>,

    /// Start a dynamic quorum with these voters; give every node the same list
    #[arg(short = 'I', long, value_name = "ID@HOST:PORT:DIRECTORY_ID,...", value_delimiter = ',')]
    initial_controllers: Option<Vec<InitialController>>,
}

impl Storage {
    pub async fn run(self) -> Result<(), Failure> {
        match self {
            Self::Local(command) => command.run().await,
            Self::ImportZookeeper(import) => import.run().await,
        }
    }
}

impl ImportZookeeper {
    async fn run(self) -> Result<(), Failure> {
        let file = settings::of_node(Some(&self.config), &[]).await?;
        let config = NodeConfig::new(file.clone())?;
        config.literal_warnings().iter().for_each(output::warn);
        let cluster = self.read(&file).await?;

        let disk = Disk::new(Pool::start("io", DISK_THREADS).map_err(Failure::failed)?);
        let metadata = (cluster.id.as_str(), &cluster.image);
        let mut import = Import::plan(&disk, &config, metadata, self.initial_controllers).await?;
        let mut obstacles = [&cluster.obstacles, import.obstacles()].concat();
        obstacles.extend(cluster.listeners.get(&config.node_id).and_then(|it| file.lacking_listeners(it)));
        if let Some(expected) = self.expect.filter(|it| obstacles.is_empty() && *it != import.fingerprint()) {
            obstacles.push(format!(
                "the fingerprint is {}, not {expected}. Either ZooKeeper has changed since, so import on every node \
                 again, or the nodes differ in --zookeeper, in --initial-controllers or in their release of Klamm",
                import.fingerprint()
            ));
        }
        if obstacles.is_empty() && import.is_done() {
            return print("This node has been imported, and has run since. Nothing was changed.\n");
        }
        if obstacles.is_empty() || self.dry_run {
            print(summary(&cluster, &import))?;
            warnings(&cluster, &import, &config).iter().for_each(output::warn);
        }
        if !obstacles.is_empty() {
            return Err(refusal(obstacles));
        }
        print(format_args!("Fingerprint: {} (the same on every node)\n", import.fingerprint()))?;
        if self.dry_run {
            return print("Nothing stands in the way. This was a dry run, so nothing was written.\n");
        }
        // Before the first write, so that an interrupted import has shown it.
        let way_back: String = import.way_back().iter().map(|line| format!("  {}\n", safe(line))).collect();
        print(format_args!(
            "\nZooKeeper stays unchanged. To go back before any Klamm node has logged that it \"is ready for clients\", \
             run this, and start Kafka with its old file:\n\
             {way_back}\
             After that, go back by starting Kafka 3.9 or later on the same directories, with the new file.\n"
        ))?;
        import.carry_out(&disk).await?.map_err(refusal)?;
        print(format_args!(
            "\nNode {} is imported. Import the other nodes, and then start each with `klamm server`.\n",
            config.node_id
        ))
    }

    async fn read(&self, file: &StaticConfig) -> Result<Cluster, Failure> {
        let mut secrets = file.encoder_secrets();
        for path in &self.secrets_from {
            let found = settings::of_node(Some(path), &[]).await?.encoder_secrets();
            if found.is_empty() {
                return Err(Failure::usage(format!("{} has no password.encoder.secret", path.display())));
            }
            secrets.extend(found);
        }
        let tree = klamm_zookeeper::read(&self.zookeeper, self.login().await?).await;
        let tree = tree.map_err(|error| match error {
            ReadError::Address(_) => Failure::usage(error),
            _ => Failure::failed(error),
        })?;
        klamm_zookeeper::convert(&tree, &secrets).map_err(Failure::failed)
    }

    async fn login(&self) -> Result<Login, Failure> {
        let Some(path) = self.jaas.as_ref().or(self.digest.as_ref()) else { return Ok(Login::Anonymous) };
        let text = decode_text(&settings::read_bytes(path).await?);
        let login = if self.jaas.is_some() { Login::from_jaas(&text) } else { Login::from_pair(&text) };
        login.map_err(|problem| Failure::usage(format!("{}: {problem}", path.display())))
    }
}

fn summary(Cluster { id, image, .. }: &Cluster, import: &Import<'_>) -> String {
    let settings = |kind| image.configured(kind).map(|name| image.config(kind, &name).len()).sum();
    let lines = [
        format!(
            "{} with {}",
            counted(image.topics().count(), "topic"),
            counted(image.partitions().count(), "partition")
        ),
        format!("{} on this node", counted(import.replicas(), "replica")),
        counted(settings(TOPIC_RESOURCE), "topic setting"),
        counted(settings(BROKER_RESOURCE), "broker setting"),
        counted(image.quotas().count(), "quota"),
        counted(image.scram_credentials().count(), "SCRAM credential"),
        counted(image.delegation_tokens().count(), "delegation token"),
        counted(image.acls().count(), "ACL"),
        format!("producer ids from {} on", image.next_producer_id()),
    ];
    format!("Cluster {}:\n  {}\n", safe(id), lines.join("\n  "))
}

fn warnings(cluster: &Cluster, import: &Import<'_>, config: &NodeConfig) -> Vec<String> {
    let (image, mut warnings) = (&cluster.image, cluster.notes.clone());
    if !import.strays().is_empty() {
        let folders = abridge(import.strays());
        warnings
            .push(format!("a start will set these folders aside, as they are not this node's: {folders}"));
    }
    let in_force =
        config.with_overrides(image.broker_config(None), image.broker_config(Some(config.node_id)));
    warnings.extend(in_force.left_out.iter().map(|setting| format!("this node will run without {setting}")));
    if image.acls().count() > 0 && config.security.authorizer.is_none() {
        warnings
            .push("the cluster has ACLs, but without authorizer.class.name this node enforces none".into());
    }
    if image.delegation_tokens().next().is_some() && config.security.tokens.is_none() {
        warnings
            .push("the cluster has tokens, which work only with the old delegation.token.secret.key".into());
    }
    warnings
}

fn refusal(obstacles: Vec<String>) -> Failure {
    let listed: String =
        obstacles.iter().take(MAX_LISTED).map(|obstacle| format!("\n- {obstacle}")).collect();
    let unlisted = obstacles.len().saturating_sub(MAX_LISTED);
    let rest = if unlisted > 0 { format!("\n- and {unlisted} more") } else { String::new() };
    Failure::failed(format!("this node cannot be imported yet, and nothing was changed:{listed}{rest}"))
}
