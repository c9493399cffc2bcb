//! Reassignments, elections and log directories, as far as one broker with one directory shows them.

use klamm_protocol::messages::*;
use klamm_protocol::{ApiKey, ErrorCode, NodeId};

use super::{Exercise, OK};
use crate::harness::*;

pub fn exercise_of(key: ApiKey) -> Option<Exercise> {
    Some(match key {
        ApiKey::ALTER_PARTITION_REASSIGNMENTS => alter_reassignments,
        ApiKey::LIST_PARTITION_REASSIGNMENTS => list_reassignments,
        ApiKey::ELECT_LEADERS => elect_leaders,
        ApiKey::DESCRIBE_LOG_DIRS => describe_log_dirs,
        ApiKey::ALTER_REPLICA_LOG_DIRS => alter_replica_log_dirs,
        _ => return None,
    })
}

fn alter_reassignments(cluster: &Cluster, connection: &mut Connection, version: i16) {
    let topic = cluster.create(&format!("reassigned-{version}"), &[&[1]], &[]);
    for (target, code) in [(1, OK), (9, ErrorCode::INVALID_REPLICA_ASSIGNMENT)] {
        let reply = connection.call_at(&reassign_request(&topic.name, Some(&[target])), version);
        assert_eq!(only(only(reply.responses).partitions).error_code, code);
    }
}

fn list_reassignments(_: &Cluster, connection: &mut Connection, version: i16) {
    let reply = connection.call_at(&ListPartitionReassignmentsRequest::default(), version);
    assert_eq!((reply.error_code, reply.topics), (OK, Vec::new()));
}

fn elect_leaders(cluster: &Cluster, connection: &mut Connection, version: i16) {
    let topic = cluster.create(&format!("elected-{version}"), &[&[1]], &[]).name;
    let topic_partitions = Some(vec![ElectLeadersTopicPartitions { topic, partitions: vec![0] }]);
    let reply = connection.call_at(&ElectLeadersRequest { topic_partitions, ..rest() }, version);
    let answer = only(only(reply.replica_election_results).partition_result);
    assert_eq!(answer.error_code, ErrorCode::ELECTION_NOT_NEEDED);
}

fn describe_log_dirs(cluster: &Cluster, connection: &mut Connection, version: i16) {
    let (topic, records) = (connection.create(&format!("measured-{version}"), 1, &[]), batch(&["a"]));
    connection.append(&topic, records.clone());
    let topics = Some(vec![DescribableLogDirTopic { topic: topic.name, partitions: vec![0] }]);
    let directory = only(connection.call_at(&DescribeLogDirsRequest { topics }, version).results);
    assert_eq!(directory.log_dir, cluster[NodeId(1)].settings["log.dirs"]);
    assert_eq!(directory.total_bytes > 0, version >= 4);
    assert_eq!(only(only(directory.topics).partitions).partition_size, records.len() as i64);
}

fn alter_replica_log_dirs(cluster: &Cluster, connection: &mut Connection, version: i16) {
    let topic = connection.create(&format!("placed-{version}"), 1, &[]);
    for (directory, code) in [("data", OK), ("nowhere", ErrorCode::LOG_DIR_NOT_FOUND)] {
        let request = change_disk_request(&topic.name, &cluster[NodeId(1)].path(directory));
        assert_eq!(only(only(connection.call_at(&request, version).results).partitions).error_code, code);
    }
}
