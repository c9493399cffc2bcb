//! Requests that move the first partition of a topic.

use std::path::Path;

use klamm_protocol::NodeId;
use klamm_protocol::messages::*;

use super::rest;

/// `None` cancels.
pub fn reassign_request(topic: &str, target: Option<&[i32]>) -> AlterPartitionReassignmentsRequest {
    let replicas = target.map(|ids| ids.iter().copied().map(NodeId).collect());
    let partitions = vec![ReassignablePartition { partition_index: 0, replicas }];
    AlterPartitionReassignmentsRequest {
        topics: vec![ReassignableTopic { name: topic.into(), partitions }],
        ..rest()
    }
}

pub fn change_disk_request(topic: &str, directory: &Path) -> AlterReplicaLogDirsRequest {
    let topics = vec![AlterReplicaLogDirTopic { name: topic.into(), partitions: vec![0] }];
    AlterReplicaLogDirsRequest {
        dirs: vec![AlterReplicaLogDir { path: directory.display().to_string(), topics }],
    }
}
