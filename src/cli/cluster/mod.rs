//! `klamm cluster`.

mod history;
mod metadata_log;
mod sentences;
mod status;

use clap::{Args, Subcommand, value_parser};
use klamm_metadata::METADATA_TOPIC;
use klamm_protocol::NodeId;
use klamm_protocol::messages::{
    DescribeQuorumNode, DescribeQuorumRequest, DescribeQuorumRequestPartitionData,
    DescribeQuorumRequestTopicData, DescribeQuorumResponse, DescribeQuorumResponsePartitionData,
};

use crate::client::{Cluster, Options, Setback};
use crate::failure::Failure;
use crate::moves::{self, Goal, MoveOptions};

const EXAMPLES: &str = "\
Examples:
  klamm cluster status -b broker-1:9092
  klamm cluster drain 4 --dry-run
  klamm cluster rebalance --throttle 100MB
  klamm cluster history --topic events";

/// Inspect a cluster, and move replicas between its brokers
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct ClusterCommand {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    options: Options,
}

#[derive(Subcommand)]
enum Action {
    /// Show the quorum, the brokers, and what is under-replicated or offline
    #[command(after_help = "Examples:\n  klamm cluster status\n  klamm cluster status --json | jq .healthy")]
    Status,
    /// Move every replica off a broker, and wait until that is done
    #[command(
        after_help = "Examples:\n  klamm cluster drain 4 --dry-run\n  klamm cluster drain 4 --throttle 20MB"
    )]
    Drain {
        /// The broker's node.id
        #[arg(value_parser = value_parser!(i32).range(0..))]
        id: i32,
        #[command(flatten)]
        how: MoveOptions,
    },
    /// Even out replicas and leaders over the brokers, and wait until that is done
    #[command(
        after_help = "Examples:\n  klamm cluster rebalance --dry-run\n  klamm cluster rebalance --exclude 4"
    )]
    Rebalance {
        /// Leave this broker's replicas alone, and give it none; may be repeated
        #[arg(long, value_name = "ID")]
        exclude: Vec<i32>,
        #[command(flatten)]
        how: MoveOptions,
    },
    History(history::History),
}

impl ClusterCommand {
    pub async fn run(self) -> Result<(), Failure> {
        let options = &self.options;
        let (goal, how) = match self.action {
            Action::History(history) => return history.run(options).await,
            Action::Status => return status::show(&mut Cluster::connect(options).await?, options).await,
            Action::Drain { id, how } => (Goal::Drain(NodeId(id)), how),
            Action::Rebalance { exclude, how } => {
                (Goal::Balance { excluded: exclude.into_iter().map(NodeId).collect() }, how)
            }
        };
        moves::reach(&mut Cluster::connect(options).await?, options, &goal, &how).await
    }
}

fn quorum_request() -> DescribeQuorumRequest {
    let partitions = vec![DescribeQuorumRequestPartitionData { partition_index: 0 }];
    DescribeQuorumRequest {
        topics: vec![DescribeQuorumRequestTopicData { topic_name: METADATA_TOPIC.into(), partitions }],
    }
}

/// Also gives the voters' addresses.
fn read_quorum(
    mut response: DescribeQuorumResponse,
) -> Result<(DescribeQuorumResponsePartitionData, Vec<DescribeQuorumNode>), Setback> {
    Setback::check(response.error_code, response.error_message.as_deref(), "describe the quorum")?;
    let quorum = response.topics.pop().and_then(|mut topic| topic.partitions.pop()).unwrap_or_default();
    Setback::check(quorum.error_code, quorum.error_message.as_deref(), "describe the quorum")?;
    Ok((quorum, response.nodes))
}
