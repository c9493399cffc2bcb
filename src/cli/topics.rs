//! `klamm topics`.

use clap::{Args, Subcommand, value_parser};
use klamm_config::{ResourceKind, Source};
use klamm_metadata::check_topic_name;
use klamm_protocol::messages::{
    CreatableTopic, CreatableTopicConfig, CreatePartitionsRequest, CreatePartitionsTopic,
    CreateTopicsRequest, DeleteTopicState, DeleteTopicsRequest,
};
use klamm_protocol::{ErrorCode, NodeId, TopicPartition};
use serde_json::{Map, Value, json};

use crate::client::{Cluster, Options, Setback};
use crate::failure::Failure;
use crate::moves::{self, Goal, MoveOptions};
use crate::output::{counted, list, safe, table};
use crate::{configs, settings};

const EXAMPLES: &str = "\
Examples:
  klamm topics list -b broker-1:9092
  klamm topics create events --partitions 6 --replicas 3 --config retention.ms=86400000
  klamm topics describe events --json
  klamm topics set-replicas events 2";

/// List, create, change and delete topics
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Topics {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    options: Options,
}

#[derive(Subcommand)]
enum Action {
    /// Show each topic with its numbers of partitions and replicas
    #[command(after_help = "Examples:\n  klamm topics list --all")]
    List {
        /// Also the brokers' own topics
        #[arg(long)]
        all: bool,
    },
    /// Create a topic
    #[command(
        after_help = "Examples:\n  klamm topics create users --partitions 6 --config cleanup.policy=compact"
    )]
    Create {
        /// The topic
        name: String,
        /// [default: the cluster's num.partitions]
        #[arg(long, value_name = "N", value_parser = value_parser!(i32).range(1..))]
        partitions: Option<i32>,
        /// [default: the cluster's default.replication.factor]
        #[arg(long, alias = "replication-factor", value_name = "N", value_parser = value_parser!(i16).range(1..))]
        replicas: Option<i16>,
        /// A setting of the topic; may be repeated
        #[arg(long, value_name = "KEY=VALUE")]
        config: Vec<String>,
        /// Succeed if the topic exists already
        #[arg(long)]
        if_not_exists: bool,
    },
    /// Show a topic's settings, and each partition's leader and replicas
    #[command(after_help = "Examples:\n  klamm topics describe events")]
    Describe {
        /// The topic
        name: String,
    },
    /// Give a topic more partitions. Keys then map to other partitions than before
    #[command(
        after_help = "Examples:\n  klamm topics add-partitions events 2\n  klamm topics add-partitions events --partitions 12"
    )]
    AddPartitions {
        /// The topic
        name: String,
        /// How many to add
        #[arg(required_unless_present = "partitions", value_parser = value_parser!(i32).range(1..))]
        more: Option<i32>,
        /// How many to have in all
        #[arg(long, value_name = "N", conflicts_with = "more", value_parser = value_parser!(i32).range(1..))]
        partitions: Option<i32>,
    },
    /// Change a topic's replication factor, and wait until that is done
    #[command(after_help = "Examples:\n  klamm topics set-replicas events 3 --throttle 20MB")]
    SetReplicas {
        /// The topic
        name: String,
        /// The replicas that each partition is to have
        #[arg(value_name = "N", value_parser = value_parser!(u16).range(1..))]
        replicas: u16,
        #[command(flatten)]
        how: MoveOptions,
    },
    /// Delete a topic and all of its records
    #[command(after_help = "Examples:\n  klamm topics delete events")]
    Delete {
        /// The topic
        name: String,
    },
}

impl Topics {
    pub async fn run(self) -> Result<(), Failure> {
        let (options, cluster) = (&self.options, &mut Cluster::connect(&self.options).await?);
        match self.action {
            Action::List { all } => show_all(cluster, options, all).await,
            Action::Create { name, partitions, replicas, config, if_not_exists } => {
                let configs = settings::pairs("--config", &config)?.into_iter().map(|(key, value)| {
                    CreatableTopicConfig { name: key.trim().to_owned(), value: Some(value.to_owned()) }
                });
                let topic = CreatableTopic {
                    name,
                    num_partitions: partitions.unwrap_or(-1),
                    replication_factor: replicas.unwrap_or(-1),
                    assignments: Vec::new(),
                    configs: configs.collect(),
                };
                create(cluster, options, topic, if_not_exists).await
            }
            Action::Describe { name } => describe(cluster, options, &name).await,
            Action::AddPartitions { name, more, partitions } => {
                let present = cluster.topic(&name).await?.partitions.len() as i32;
                grow(cluster, options, name, partitions.unwrap_or(present.saturating_add(more.unwrap_or(0))))
                    .await
            }
            Action::SetReplicas { name, replicas, how } => {
                cluster.topic(&name).await?;
                moves::reach(cluster, options, &Goal::Replicas { topic: name, count: replicas.into() }, &how)
                    .await
            }
            Action::Delete { name } => delete(cluster, options, name).await,
        }
    }
}

async fn show_all(cluster: &mut Cluster, options: &Options, all: bool) -> Result<(), Failure> {
    let topics = cluster.topics().await?;
    let rows = Vec::from_iter(topics.iter().filter(|topic| all || !topic.is_internal).map(|topic| {
        let replicas = topic.partitions.iter().map(|it| it.replica_nodes.len()).min().unwrap_or(0);
        (topic, topic.partitions.len(), replicas)
    }));
    let json = rows.iter().map(|(topic, partitions, replicas)| {
        json!({"name": topic.name, "partitions": partitions, "replicas": replicas, "internal": topic.is_internal})
    });
    options.print(&json.collect(), || {
        let rows =
            rows.iter().map(|(topic, one, other)| [topic.name.clone(), one.to_string(), other.to_string()]);
        table(["TOPIC", "PARTITIONS", "REPLICAS"], rows)
    })
}

async fn create(
    cluster: &mut Cluster,
    options: &Options,
    topic: CreatableTopic,
    may_exist: bool,
) -> Result<(), Failure> {
    let name = topic.name.clone();
    check_topic_name(&name).map_err(|refusal| Failure::usage(format!("{name:?}: {}", refusal.message)))?;
    configs::check_lengths(topic.configs.iter().flat_map(|it| [&it.name].into_iter().chain(&it.value)))?;
    let request =
        CreateTopicsRequest { topics: vec![topic], timeout_ms: cluster.timeout_ms(), validate_only: false };
    let result = cluster.ask_any(&request).await?.topics.pop().unwrap_or_default();
    if may_exist && result.error_code == ErrorCode::TOPIC_ALREADY_EXISTS {
        return options
            .print(&json!({"name": name, "created": false}), || format!("Topic {name} exists already.\n"));
    }
    Setback::check(result.error_code, result.error_message.as_deref(), format_args!("create topic {name}"))?;
    let (partitions, replicas) = (result.num_partitions, result.replication_factor);
    wait_to_see(cluster, &name, partitions).await;
    options.print(
        &json!({"name": name, "created": true, "partitions": partitions, "replicas": replicas}),
        || {
            let (partitions, replicas) =
                (counted(partitions as usize, "partition"), counted(replicas as usize, "replica"));
            format!("Created topic {name}, with {partitions} of {replicas}.\n")
        },
    )
}

/// Kafka answers before its brokers know. The change is made even if they never show it.
async fn wait_to_see(cluster: &mut Cluster, name: &str, partitions: i32) {
    let look = async |cluster: &mut Cluster| {
        let seen = cluster.topic(name).await.and_then(|topic| topic.partition(partitions - 1).map(drop));
        seen.map_err(|_| Setback::new(ErrorCode::LEADER_NOT_AVAILABLE, ""))
    };
    _ = cluster.persist(look).await;
}

async fn describe(cluster: &mut Cluster, options: &Options, name: &str) -> Result<(), Failure> {
    let topic = cluster.topic(name).await?;
    let described = configs::describe(cluster, ResourceKind::Topic, name, None).await?;
    let mut own = Vec::from_iter(described.into_iter().filter(|it| it.config_source == Source::Topic as i8));
    own.sort_by(|one, other| one.name.cmp(&other.name));
    let moves = cluster.reassignments_if_quick().await;
    let moving = |index| moves.get(&TopicPartition::new(name, index)).cloned().unwrap_or_default();
    let ids = |nodes: &[NodeId]| Vec::from_iter(nodes.iter().map(|id| id.0));
    let partitions = topic.partitions.iter().map(|it| {
        let moving = moving(it.partition_index);
        json!({
            "partition": it.partition_index, "leader": it.leader_id.known().map(|id| id.0),
            "leader_epoch": it.leader_epoch.0, "replicas": ids(&it.replica_nodes), "isr": ids(&it.isr_nodes),
            "offline": ids(&it.offline_replicas),
            "adding": ids(&moving.adding_replicas), "removing": ids(&moving.removing_replicas),
        })
    });
    let settings: Map<_, _> = own.iter().map(|it| (it.name.clone(), json!(it.value))).collect();
    let json = json!({
        "name": name, "id": topic.id.to_string(), "internal": topic.is_internal, "configs": settings,
        "partitions": Value::from_iter(partitions),
    });
    options.print(&json, || {
        let settings = own
            .iter()
            .map(|it| format!("  {}={}\n", safe(&it.name), safe(it.value.as_deref().unwrap_or(""))));
        let rows = topic.partitions.iter().map(|it| {
            let moving = moving(it.partition_index);
            let signed = |sign, ids: &[NodeId]| Vec::from_iter(ids.iter().map(|id| format!("{sign}{id}")));
            [
                it.partition_index.to_string(),
                list(it.leader_id.known()),
                list(&it.replica_nodes),
                list(&it.isr_nodes),
                list(&it.offline_replicas),
                list([signed('+', &moving.adding_replicas), signed('-', &moving.removing_replicas)].concat()),
            ]
        });
        let table = table(["PARTITION", "LEADER", "REPLICAS", "ISR", "OFFLINE", "MOVING"], rows);
        format!("Topic {name} ({})\n{}\n{table}", topic.id, String::from_iter(settings))
    })
}

async fn grow(cluster: &mut Cluster, options: &Options, name: String, count: i32) -> Result<(), Failure> {
    let topics = vec![CreatePartitionsTopic { name: name.clone(), count, assignments: None }];
    let request = CreatePartitionsRequest { topics, timeout_ms: cluster.timeout_ms(), validate_only: false };
    let result = cluster.ask_any(&request).await?.results.pop().unwrap_or_default();
    Setback::check(
        result.error_code,
        result.error_message.as_deref(),
        format_args!("add partitions to {name}"),
    )?;
    wait_to_see(cluster, &name, count).await;
    options.print(&json!({"name": name, "partitions": count}), || {
        format!("Topic {name} has {count} partitions.\n")
    })
}

async fn delete(cluster: &mut Cluster, options: &Options, name: String) -> Result<(), Failure> {
    let topic_id = cluster.topic(&name).await?.id;
    let topics = vec![DeleteTopicState { name: None, topic_id }];
    let request =
        DeleteTopicsRequest { topics, topic_names: vec![name.clone()], timeout_ms: cluster.timeout_ms() };
    let result = cluster.ask_any(&request).await?.responses.pop().unwrap_or_default();
    Setback::check(result.error_code, result.error_message.as_deref(), format_args!("delete topic {name}"))?;
    options.print(&json!({"name": name, "deleted": true}), || format!("Deleted topic {name}.\n"))
}
