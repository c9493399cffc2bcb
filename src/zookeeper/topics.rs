//! Topics, with the replicas, leader, epochs and ISR of each partition.

use std::collections::{BTreeMap, BTreeSet};

use klamm_config::abridge;
use klamm_metadata::{METADATA_TOPIC, check_topic_name};
use klamm_protocol::records::metadata::{PartitionRecord, TopicRecord};
use klamm_protocol::{DirectoryId, LeaderEpoch, NodeId, TopicId};
use serde::Deserialize;

use crate::draft::{Draft, derived_id};
use crate::tree::{Tree, malformed};

pub(crate) const TOPICS: &str = "/brokers/topics";
pub(crate) const DELETIONS: &str = "/admin/delete_topics";
/// Moves that were asked for through ZooKeeper. Those of the admin API show only in a topic's own znode.
pub(crate) const REASSIGNMENTS: &str = "/admin/reassign_partitions";

type Replicas = BTreeMap<i32, Vec<i32>>;

#[derive(Deserialize)]
struct Assignment {
    topic_id: Option<String>,
    partitions: Replicas,
    #[serde(default)]
    adding_replicas: Replicas,
    #[serde(default)]
    removing_replicas: Replicas,
}

#[derive(Deserialize)]
struct State {
    leader: i32,
    leader_epoch: i32,
    isr: Vec<i32>,
    #[serde(default)]
    leader_recovery_state: i8,
}

pub(crate) fn convert(tree: &Tree, cluster_id: &str, draft: &mut Draft) {
    let mut moving = BTreeSet::new();
    for (name, path) in tree.children(TOPICS) {
        if tree.get(&format!("{DELETIONS}/{name}")).is_some() {
            draft.note("these topics were being deleted, and are left out", name);
            continue;
        }
        draft.attempt(|draft| {
            let assignment: Assignment = tree.json(path)?.ok_or_else(|| malformed(path, "it is empty"))?;
            let mut changes =
                assignment.adding_replicas.values().chain(assignment.removing_replicas.values());
            if changes.any(|replicas| !replicas.is_empty()) {
                moving.insert(name.to_owned());
            }
            topic(tree, cluster_id, (name, path), assignment, draft)
        });
    }
    draft.attempt(|_| requested_moves(tree).map(|topics| moving.extend(topics)));
    if !moving.is_empty() {
        draft.refuse(format!(
            "a reassignment is under way for the topics {}. While Kafka runs, let it finish, or end it with \
             `kafka-reassign-partitions.sh --cancel`",
            abridge(moving.iter().map(|name| name.escape_debug()))
        ));
    }
}

fn requested_moves(tree: &Tree) -> Result<Vec<String>, String> {
    #[derive(Deserialize)]
    struct Plan {
        partitions: Vec<Move>,
    }
    #[derive(Deserialize)]
    struct Move {
        topic: String,
    }
    let moves = tree.json::<Plan>(REASSIGNMENTS)?.into_iter().flat_map(|plan| plan.partitions);
    Ok(moves.map(|one| one.topic).collect())
}

fn topic(
    tree: &Tree,
    cluster_id: &str,
    (name, path): (&str, &str),
    assignment: Assignment,
    draft: &mut Draft,
) -> Result<(), String> {
    if check_topic_name(name).is_err() || name == METADATA_TOPIC {
        return Err(malformed(path, "no topic can have this name in KRaft"));
    }
    let stored = assignment.topic_id.map(|text| text.parse::<TopicId>()).transpose();
    let stored = stored.map_err(|_| malformed(path, "topic_id is no id"))?.and_then(TopicId::known);
    let topic_id = stored.unwrap_or_else(|| {
        draft.note("these topics have no id, and get one", name);
        TopicId(derived_id(&["topic", cluster_id, name]))
    });
    if let Some(other) = draft.image().topic_by_id(topic_id) {
        return Err(malformed(path, format_args!("the topic {} has the same topic_id", other.name)));
    }
    if assignment.partitions.is_empty()
        || !(0..).zip(assignment.partitions.keys()).all(|(n, index)| n == *index)
    {
        return Err(malformed(path, "its partitions are not numbered from 0 without a gap"));
    }
    draft.add(path, TopicRecord { name: name.to_owned(), topic_id })?;
    for (partition_id, replicas) in assignment.partitions {
        let distinct = BTreeSet::from_iter(replicas.iter().filter(|id| **id >= 0));
        if replicas.is_empty() || distinct.len() < replicas.len() {
            return Err(malformed(
                path,
                format_args!("partition {partition_id} has no list of distinct brokers"),
            ));
        }
        let path = format!("{path}/partitions/{partition_id}/state");
        let record = PartitionRecord { topic_id, partition_id, ..partition(tree, &path, &replicas)? };
        if record.isr.is_empty() {
            let remark = "these partitions have no replica in sync, and will need an unclean election";
            draft.note(remark, &format!("{name}-{partition_id}"));
        }
        draft.add(&path, record)?;
    }
    Ok(())
}

fn partition(tree: &Tree, path: &str, replicas: &[i32]) -> Result<PartitionRecord, String> {
    // A partition gets its state with its first leader. Until then it is empty, so any replica may lead.
    let unborn = || State { leader: -1, leader_epoch: 0, isr: replicas.to_vec(), leader_recovery_state: 0 };
    let State { leader, leader_epoch, mut isr, leader_recovery_state } =
        tree.json(path)?.unwrap_or_else(unborn);
    // The znode's version is what KRaft calls the partition epoch.
    let partition_epoch = tree.get(path).map_or(0, |znode| znode.version);
    if [leader_epoch, partition_epoch].iter().any(|epoch| !(0..i32::MAX).contains(epoch)) {
        return Err(malformed(path, "an epoch is out of range"));
    }
    let mut unseen = BTreeSet::from_iter(replicas);
    isr.retain(|id| unseen.remove(id));
    Ok(PartitionRecord {
        replicas: replicas.iter().copied().map(NodeId).collect(),
        // Each broker reports where it keeps its replicas (KIP-858).
        directories: vec![DirectoryId::MIGRATING; replicas.len()],
        leader: if isr.contains(&leader) { NodeId(leader) } else { NodeId::NONE },
        isr,
        leader_recovery_state,
        leader_epoch: LeaderEpoch(leader_epoch),
        partition_epoch,
        ..Default::default()
    })
}
