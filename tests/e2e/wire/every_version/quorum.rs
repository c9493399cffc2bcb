//! KRaft's own APIs.

use std::fs;

use klamm_protocol::batch::batches;
use klamm_protocol::messages::*;
use klamm_protocol::{ApiKey, ErrorCode, LeaderEpoch, NodeId, Offset, TopicId};

use super::{Exercise, LEADER, OK, SPARE};
use crate::harness::*;

const METADATA: &str = "__cluster_metadata";
const OBSERVER: NodeId = NodeId(9);
/// The voters of [`lone_voter`] that the test speaks for.
const RIVALS: [NodeId; 2] = [NodeId(2), NodeId(3)];
const EPOCH: LeaderEpoch = LeaderEpoch(5);

pub fn exercise_of(key: ApiKey) -> Option<Exercise> {
    Some(match key {
        ApiKey::VOTE => vote,
        ApiKey::BEGIN_QUORUM_EPOCH => begin_quorum_epoch,
        ApiKey::END_QUORUM_EPOCH => end_quorum_epoch,
        ApiKey::FETCH => fetch,
        ApiKey::FETCH_SNAPSHOT => fetch_snapshot,
        ApiKey::DESCRIBE_QUORUM => describe_quorum,
        ApiKey::ADD_RAFT_VOTER => add_raft_voter,
        ApiKey::REMOVE_RAFT_VOTER => remove_raft_voter,
        ApiKey::UPDATE_RAFT_VOTER => update_raft_voter,
        _ => return None,
    })
}

/// The only one of three voters that runs, so that it can win no election by itself.
fn lone_voter() -> (Cluster, Connection) {
    let mut cluster = Cluster::new(Voters::Static, &[CONTROLLER; 3], &[]);
    cluster[NodeId(1)].start();
    let connection = cluster[NodeId(1)].connect_to_controller();
    (cluster, connection)
}

fn vote(_: &Cluster, _: &mut Connection, version: i16) {
    let (_cluster, mut voter) = lone_voter();
    let granted = RIVALS.map(|replica_id| {
        let partitions = vec![VoteRequestPartitionData { replica_epoch: EPOCH.0, replica_id, ..rest() }];
        let topics = vec![VoteRequestTopicData { topic_name: METADATA.into(), partitions }];
        let request = VoteRequest { cluster_id: Some(CLUSTER_ID.into()), voter_id: NodeId(1), topics };
        let answer = only(only(voter.call_at(&request, version).topics).partitions);
        assert_eq!((answer.error_code, answer.leader_epoch), (OK, EPOCH));
        answer.vote_granted
    });
    assert_eq!(granted, [true, false]);
}

fn announce(voter: &mut Connection, leader_epoch: LeaderEpoch, version: i16) -> (ErrorCode, LeaderEpoch) {
    let partitions =
        vec![BeginQuorumEpochRequestPartitionData { leader_id: RIVALS[0], leader_epoch, ..rest() }];
    let topics = vec![BeginQuorumEpochRequestTopicData { topic_name: METADATA.into(), partitions }];
    let request = BeginQuorumEpochRequest { voter_id: NodeId(1), topics, ..rest() };
    let answer = only(only(voter.call_at(&request, version).topics).partitions);
    assert!(answer.error_code != OK || answer.leader_id == RIVALS[0], "{answer:?}");
    (answer.error_code, answer.leader_epoch)
}

fn begin_quorum_epoch(_: &Cluster, _: &mut Connection, version: i16) {
    let (_cluster, mut voter) = lone_voter();
    assert_eq!(announce(&mut voter, EPOCH, version), (OK, EPOCH));
    assert_eq!(announce(&mut voter, LeaderEpoch(4), version), (ErrorCode::FENCED_LEADER_EPOCH, EPOCH));
}

fn end_quorum_epoch(_: &Cluster, _: &mut Connection, version: i16) {
    let (_cluster, mut voter) = lone_voter();
    let outcomes = [EPOCH, LeaderEpoch(4)].map(|leader_epoch| {
        let partitions = vec![EndQuorumEpochRequestPartitionData {
            partition_index: 0,
            leader_id: RIVALS[0],
            leader_epoch,
            preferred_successors: vec![1],
            preferred_candidates: vec![ReplicaInfo { candidate_id: NodeId(1), ..rest() }],
        }];
        let topics = vec![EndQuorumEpochRequestTopicData { topic_name: METADATA.into(), partitions }];
        let answer =
            only(only(voter.call_at(&EndQuorumEpochRequest { topics, ..rest() }, version).topics).partitions);
        (answer.error_code, answer.leader_epoch)
    });
    assert_eq!(outcomes, [(OK, EPOCH), (ErrorCode::FENCED_LEADER_EPOCH, EPOCH)]);
}

fn fetch(cluster: &Cluster, connection: &mut Connection, version: i16) {
    let quorum = cluster.quorum();
    cluster.create(&format!("fetched-{version}"), &[&[1]], &[]);
    let topic = Topic { name: METADATA.into(), id: TopicId::METADATA };
    let mut request = fetch_request(&topic, quorum.high_watermark.0, 1 << 20);
    (request.replica_id, request.replica_state.replica_id) = (OBSERVER, OBSERVER);
    let wanted = &mut request.topics[0].partitions[0];
    (wanted.current_leader_epoch, wanted.last_fetched_epoch) = (quorum.leader_epoch, quorum.leader_epoch);
    let answer = only(only(connection.call_at(&request, version).responses).partitions);
    assert_eq!(answer.error_code, OK);
    let first = batches(answer.records.unwrap().into_bytes()).next().unwrap().unwrap();
    assert_eq!(first.header().base_offset, quorum.high_watermark);
}

fn fetch_snapshot(cluster: &Cluster, connection: &mut Connection, version: i16) {
    cluster.create(&format!("snapshotted-{version}"), &[&[1][..]; 40], &[]);
    // The first holds only the first voters.
    let snapshots = || cluster[LEADER].files("__cluster_metadata-0", "checkpoint");
    until("there is a snapshot", || snapshots().len() > 1);
    let file = snapshots().swap_remove(1);
    let (end_offset, epoch) = file.file_stem().unwrap().to_str().unwrap().split_once('-').unwrap();
    let (end_offset, epoch) = (Offset(end_offset.parse().unwrap()), LeaderEpoch(epoch.parse().unwrap()));

    let (expected, mut fetched) = (fs::read(&file).unwrap(), Vec::new());
    while fetched.len() < expected.len() {
        let partitions = vec![FetchSnapshotRequestPartitionSnapshot {
            current_leader_epoch: cluster.quorum().leader_epoch,
            snapshot_id: FetchSnapshotRequestSnapshotId { end_offset, epoch },
            position: fetched.len() as i64,
            ..rest()
        }];
        let topics = vec![FetchSnapshotRequestTopicSnapshot { name: METADATA.into(), partitions }];
        let request = FetchSnapshotRequest { cluster_id: None, replica_id: OBSERVER, max_bytes: 500, topics };
        let part = only(only(connection.call_at(&request, version).topics).partitions);
        assert_eq!((part.error_code, part.size), (OK, expected.len() as i64));
        let bytes = part.unaligned_records.into_bytes();
        assert!((1..=500).contains(&bytes.len()));
        fetched.extend(bytes);
    }
    assert!(fetched == expected);
}

fn describe_quorum(_: &Cluster, connection: &mut Connection, version: i16) {
    until("the spare controller is an observer", || {
        let quorum = only(only(connection.describe_quorum(version).topics).partitions);
        assert_eq!((quorum.leader_id, only(quorum.current_voters).replica_id), (LEADER, LEADER));
        quorum.observers.iter().any(|observer| observer.replica_id == SPARE)
    });
}

fn add_raft_voter(cluster: &Cluster, connection: &mut Connection, version: i16) {
    cluster.change_voters(|| connection.call_at(&cluster.add_voter_request(SPARE), version).error_code);
    assert_eq!(cluster.voter_ids(), [1, 2]);
    cluster.remove_voter(SPARE);
}

fn remove_raft_voter(cluster: &Cluster, connection: &mut Connection, version: i16) {
    cluster.add_voter(SPARE);
    let request = cluster.remove_voter_request(SPARE);
    cluster.change_voters(|| connection.call_at(&request, version).error_code);
    assert_eq!(cluster.voter_ids(), [1]);
    assert_eq!(connection.call_at(&request, version).error_code, ErrorCode::VOTER_NOT_FOUND);
}

fn update_raft_voter(cluster: &Cluster, connection: &mut Connection, version: i16) {
    cluster.add_voter(SPARE);
    let (name, host, port) = ("CONTROLLER".into(), "localhost".into(), cluster[SPARE].controller_port);
    let request = UpdateRaftVoterRequest {
        cluster_id: Some(CLUSTER_ID.into()),
        current_leader_epoch: cluster.quorum().leader_epoch,
        voter_id: SPARE,
        voter_directory_id: cluster[SPARE].directory_id(),
        listeners: vec![UpdateRaftVoterListener { name, host, port }],
        kraft_version_feature: UpdateRaftVoterKRaftVersionFeature {
            min_supported_version: 0,
            max_supported_version: 1,
        },
    };
    // The voter itself may be quick to put its own address back.
    until("the new address is listed", || {
        cluster.change_voters(|| connection.call_at(&request, version).error_code);
        let nodes = connection.describe_quorum(2).nodes;
        nodes.iter().any(|node| node.node_id == SPARE && node.listeners[0].host == "localhost")
    });
    cluster.remove_voter(SPARE);
}
