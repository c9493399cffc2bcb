//! `klamm cluster status`. It shows what it can while there is no controller.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use klamm_config::{Address, abridge};
use klamm_protocol::messages::{
    DescribeClusterRequest, DescribeLogDirsRequest, DescribeQuorumReplicaState, DescribeQuorumResponse,
    DescribeQuorumResponsePartitionData,
};
use klamm_protocol::{ErrorCode, NodeId, TopicPartition};
use klamm_runtime::time;
use serde_json::{Value, json};

use super::{quorum_request, read_quorum};
use crate::client::{CONTROLLER_PATIENCE, Cluster, Options, Reassignments, Setback, address_of};
use crate::failure::Failure;
use crate::output::{list, safe, table};

const DISK_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Member {
    address: Option<Address>,
    rack: Option<String>,
    is_running: bool,
    replicas: usize,
    leaders: usize,
    /// The share of its fullest disk that is in use, in percent.
    fullest_disk: Option<i64>,
    failed_dirs: Vec<String>,
}

#[derive(Default)]
struct Status {
    id: String,
    quorum: Option<DescribeQuorumResponsePartitionData>,
    brokers: BTreeMap<NodeId, Member>,
    topics: usize,
    partitions: usize,
    offline: Vec<TopicPartition>,
    under_replicated: Vec<TopicPartition>,
    moving: Vec<TopicPartition>,
}

pub(super) async fn show(cluster: &mut Cluster, options: &Options) -> Result<(), Failure> {
    let status = Status::take(cluster).await?;
    options.print(&status.json(), || status.text())
}

impl Status {
    async fn take(cluster: &mut Cluster) -> Result<Self, Failure> {
        let described = cluster
            .ask_any(&DescribeClusterRequest { include_fenced_brokers: true, ..Default::default() })
            .await?;
        let mut status = Self { id: described.cluster_id, ..Self::default() };
        for broker in described.brokers {
            let address = Some(address_of(broker.host, broker.port));
            let member =
                Member { address, rack: broker.rack, is_running: !broker.is_fenced, ..Member::default() };
            status.brokers.insert(broker.broker_id, member);
        }
        status.look_at_disks(cluster).await;
        let answer = time::timeout(CONTROLLER_PATIENCE, cluster.ask_any(&quorum_request())).await;
        if let Ok(Ok(DescribeQuorumResponse {
            error_code: code @ ErrorCode::CLUSTER_AUTHORIZATION_FAILED,
            ..
        })) = answer
        {
            // Such a user would be shown no topics, and so nothing amiss.
            Setback::check(code, None, "describe the cluster")?;
        }
        status.quorum =
            answer.ok().and_then(|answer| answer.and_then(read_quorum).ok()).map(|(quorum, _)| quorum);
        let moves = if status.quorum.is_some() {
            cluster.reassignments_if_quick().await
        } else {
            Reassignments::new()
        };
        for topic in cluster.topics().await? {
            status.topics += 1;
            for partition in topic.partitions {
                let name = TopicPartition::new(&*topic.name, partition.partition_index);
                let adding = moves.get(&name).map_or(0, |moving| moving.adding_replicas.len());
                status.partitions += 1;
                partition
                    .replica_nodes
                    .iter()
                    .for_each(|&id| status.brokers.entry(id).or_default().replicas += 1);
                let Some(leader) = partition.leader_id.known() else {
                    status.offline.push(name);
                    continue;
                };
                status.brokers.entry(leader).or_default().leaders += 1;
                if partition.isr_nodes.len() + adding < partition.replica_nodes.len() {
                    status.under_replicated.push(name);
                }
            }
        }
        Ok(Self { moving: moves.into_keys().collect(), ..status })
    }

    /// A broker that does not answer soon is left out.
    async fn look_at_disks(&mut self, cluster: &mut Cluster) {
        let request = DescribeLogDirsRequest { topics: Some(Vec::new()) };
        let requests = cluster.brokers().keys().map(|&id| (id, request.clone())).collect();
        for (id, response) in
            time::timeout(DISK_PATIENCE, cluster.ask_each(requests)).await.unwrap_or_default()
        {
            let (member, dirs) = (self.brokers.entry(id).or_default(), response.unwrap_or_default().results);
            let used = dirs.iter().filter(|dir| dir.total_bytes > 0 && dir.usable_bytes >= 0);
            member.fullest_disk =
                used.map(|dir| 100 - dir.usable_bytes.saturating_mul(100) / dir.total_bytes).max();
            member.failed_dirs =
                dirs.into_iter().filter(|dir| dir.error_code.is_error()).map(|dir| dir.log_dir).collect();
        }
    }

    /// Each with how many records it is behind, if it has been heard from.
    fn voters(&self) -> impl Iterator<Item = (NodeId, Option<i64>)> {
        self.quorum.iter().flat_map(|quorum| {
            let lag = |voter: &DescribeQuorumReplicaState| {
                Some((quorum.high_watermark - voter.log_end_offset.known()?).max(0))
            };
            quorum.current_voters.iter().map(move |voter| (voter.replica_id, lag(voter)))
        })
    }

    fn json(&self) -> Value {
        let names = |partitions: &[TopicPartition]| {
            Value::from_iter(
                partitions.iter().map(|it| json!({"topic": &*it.topic, "partition": it.partition})),
            )
        };
        let quorum = self.quorum.as_ref().map(|quorum| {
            let voters = Value::from_iter(self.voters().map(|(id, lag)| json!({"id": id.0, "lag": lag})));
            json!({"leader": quorum.leader_id.0, "epoch": quorum.leader_epoch.0, "high_watermark": quorum.high_watermark.0, "voters": voters})
        });
        let brokers = self.brokers.iter().map(|(id, it)| {
            json!({
                "id": id.0, "address": it.address.as_ref().map(Address::to_string), "rack": it.rack,
                "fenced": !it.is_running, "replicas": it.replicas, "leaders": it.leaders,
                "fullest_disk_percent": it.fullest_disk, "failed_dirs": it.failed_dirs,
            })
        });
        json!({
            "cluster_id": self.id, "quorum": quorum, "brokers": Value::from_iter(brokers),
            "topics": self.topics, "partitions": self.partitions, "offline": names(&self.offline),
            "under_replicated": names(&self.under_replicated), "moving": names(&self.moving),
            "healthy": self.quorum.is_some() && self.offline.is_empty() && self.under_replicated.is_empty(),
        })
    }

    fn text(&self) -> String {
        let mut text = format!("Cluster {}\n", safe(&self.id));
        text += &match &self.quorum {
            Some(quorum) => {
                format!("Node {} is the controller, in epoch {}.\n\n", quorum.leader_id, quorum.leader_epoch)
            }
            None => "No controller answers. What follows may be out of date.\n".to_owned(),
        };
        let lag = |lag: Option<i64>| lag.map_or("not heard from".to_owned(), |lag| lag.to_string());
        text += &table(
            ["VOTER", "RECORDS BEHIND"],
            self.voters().map(|(id, behind)| [id.to_string(), lag(behind)]),
        );
        let rows = self.brokers.iter().map(|(id, it)| {
            let state = if it.is_running { "running" } else { "fenced" };
            [
                id.to_string(),
                state.into(),
                list(&it.address),
                list(&it.rack),
                it.replicas.to_string(),
                it.leaders.to_string(),
                list(it.fullest_disk.map(|percent| format!("{percent}%"))),
                list(&it.failed_dirs),
            ]
        });
        let brokers = table(
            ["BROKER", "STATE", "ADDRESS", "RACK", "REPLICAS", "LEADERS", "FULLEST DISK", "FAILED"],
            rows,
        );
        _ = write!(text, "\n{brokers}\nTopics: {}\nPartitions: {}\n", self.topics, self.partitions);
        for (title, names) in [
            ("Offline", &self.offline),
            ("Under-replicated", &self.under_replicated),
            ("Moving", &self.moving),
        ] {
            let which =
                if names.is_empty() { String::new() } else { format!(" ({})", safe(&abridge(names))) };
            _ = writeln!(text, "{title}: {}{which}", names.len());
        }
        text
    }
}
