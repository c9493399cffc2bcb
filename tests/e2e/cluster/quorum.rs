//! The metadata log across nodes: what commits, snapshots, handing over, and controllers that do not belong.

use std::fs;

use klamm_protocol::messages::*;
use klamm_protocol::{ErrorCode, LeaderEpoch, NodeId, Offset};

use super::NEVER;
use crate::harness::*;

const METADATA: &str = "__cluster_metadata-0";
/// Snapshots follow each other closely, travel in several parts, and leave little log.
pub const FORGETFUL: [(&str, &str); 4] = [
    ("metadata.log.max.record.bytes.between.snapshots", "1000"),
    ("metadata.log.segment.ms", "100"),
    ("metadata.max.retention.bytes", "1"),
    ("controller.quorum.fetch.snapshot.max.bytes", "300"),
];

pub const AUTO_JOIN: (&str, &str) = ("controller.quorum.auto.join.enable", "true");

/// Creates topics until node `id` has deleted every segment that it has now.
pub fn outgrow_log(cluster: &Cluster, id: NodeId, prefix: &str) -> Vec<Topic> {
    let (newest, mut topics) = (cluster[id].files(METADATA, "log").pop().unwrap(), Vec::new());
    until("the log is trimmed", || {
        topics.push(cluster.create(&format!("{prefix}-{}", topics.len()), &[&[2]], &[]));
        std::thread::sleep(std::time::Duration::from_millis(100));
        !newest.exists()
    });
    topics
}

#[track_caller]
pub fn assert_knows(node: &Node, topics: &[Topic]) {
    let mut connection = node.connect();
    until("it knows the topics", || topics.iter().all(|it| connection.metadata(&it.name).topic_id == it.id));
}

fn knows(node: &Node, topic: &str) -> bool {
    node.connect().metadata(topic).error_code != ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
}

#[test]
fn a_decision_without_a_majority_is_never_shown_and_gives_way() {
    let mut cluster = Cluster::started(&[COMBINED; 3], &[]);
    let old = cluster.quorum().leader_id;
    let others = Vec::from_iter((1..=3).map(NodeId).filter(|&id| id != old));
    let holds_it = |cluster: &Cluster| {
        let log = fs::read(only(cluster[old].files(METADATA, "log"))).unwrap();
        log.windows(6).any(|window| window == b"doomed")
    };
    others.iter().for_each(|&id| cluster[id].kill());
    let answer = cluster[old].connect_to_controller().call(&new_topic("doomed", 1, &[]));
    assert_eq!(only(answer.topics).error_code, ErrorCode::NOT_CONTROLLER);
    assert!(holds_it(&cluster) && !knows(&cluster[old], "doomed"));

    cluster[old].pause();
    others.iter().for_each(|&id| cluster[id].launch());
    others.iter().for_each(|&id| cluster[id].await_serving());
    let kept = cluster.create("kept", &[&[others[0].0]], &[]);
    cluster[old].resume();
    assert_knows(&cluster[old], &[kept]);
    assert!(!holds_it(&cluster) && !knows(&cluster[old], "doomed"));
}

#[test]
fn a_leader_that_is_stopped_hands_over_without_a_timeout() {
    let patient = [("klamm.fast.failover", "false"), ("controller.quorum.fetch.timeout.ms", NEVER)];
    let mut cluster = Cluster::started(&[CONTROLLER, CONTROLLER, CONTROLLER, BROKER], &patient);
    let old = cluster.quorum().leader_id;
    cluster[old].stop();
    assert_ne!(cluster.quorum().leader_id, old);
}

#[test]
fn a_voter_that_was_away_gets_a_snapshot_which_replaces_all_that_it_knew() {
    let mut cluster = Cluster::started(&[COMBINED; 3], &FORGETFUL);
    let away = NodeId(3);
    cluster.create("deleted", &[&[1]], &[]);
    cluster[away].stop();
    let deletion = DeleteTopicsRequest { topic_names: vec!["deleted".into()], timeout_ms: 30_000, ..rest() };
    assert_eq!(only(cluster.connect().call_at(&deletion, 5).responses).error_code, ErrorCode::NONE);
    let topics = outgrow_log(&cluster, cluster.quorum().leader_id, "t");

    for _ in 0..2 {
        cluster[away].start();
        assert_knows(&cluster[away], &topics);
        assert!(!knows(&cluster[away], "deleted"));
        cluster[away].kill();
    }
    assert!(cluster[away].output().contains("the leader's snapshot"));
    until("old snapshots are deleted", || cluster[NodeId(1)].files(METADATA, "checkpoint").len() == 1);
}

#[test]
fn a_snapshot_is_taken_after_its_interval_and_served_only_within_its_bounds() {
    let node = Node::started(&[("metadata.log.max.snapshot.interval.ms", "100")]);
    until("there is a snapshot", || !node.files(METADATA, "checkpoint").is_empty());
    let path = node.files(METADATA, "checkpoint").remove(0);
    let (bytes, name) = (fs::read(&path).unwrap(), path.file_name().unwrap().to_str().unwrap());
    let end: i64 = name[..20].parse().unwrap();
    let fetch = |end, position| {
        let snapshot_id = FetchSnapshotRequestSnapshotId { end_offset: Offset(end), epoch: LeaderEpoch(1) };
        let current_leader_epoch = LeaderEpoch(1);
        let wanted =
            FetchSnapshotRequestPartitionSnapshot { current_leader_epoch, snapshot_id, position, ..rest() };
        let topic =
            FetchSnapshotRequestTopicSnapshot { name: "__cluster_metadata".into(), partitions: vec![wanted] };
        let request = FetchSnapshotRequest { max_bytes: i32::MAX, topics: vec![topic], ..rest() };
        let part = only(only(node.connect_to_controller().call(&request).topics).partitions);
        (part.error_code, part.unaligned_records.into_bytes().to_vec())
    };
    until("it is served", || fetch(end, 7) == (ErrorCode::NONE, bytes[7..].to_vec()));
    for position in [i64::MIN, -1, bytes.len() as i64, i64::MAX] {
        assert_eq!(fetch(end, position).0, ErrorCode::POSITION_OUT_OF_RANGE);
    }
    for end in [i64::MIN, 0, i64::MAX] {
        assert_eq!(fetch(end, 0).0, ErrorCode::SNAPSHOT_NOT_FOUND);
    }
}

/// Raises `kraft.version`, as soon as every voter has reported to the leader.
pub fn make_dynamic(cluster: &Cluster) {
    let update =
        FeatureUpdateKey { feature: "kraft.version".into(), max_version_level: 1, upgrade_type: 1, ..rest() };
    let request = UpdateFeaturesRequest { feature_updates: vec![update], timeout_ms: 30_000, ..rest() };
    until("kraft.version is raised", || cluster.connect().call(&request).error_code.is_ok());
    for voter in cluster.quorum().current_voters {
        assert_eq!(voter.replica_directory_id, cluster[voter.replica_id].directory_id());
    }
}

#[test]
fn a_static_quorum_becomes_dynamic_and_stays_so_after_a_restart() {
    let mut cluster = Cluster::started(&[COMBINED; 3], &[]);
    make_dynamic(&cluster);
    cluster.nodes.iter_mut().for_each(Node::kill);
    cluster.start();
    cluster.remove_voter(NodeId(3));
    assert_eq!(cluster.voter_ids(), [1, 2]);
}

#[test]
fn the_wrong_voter_cannot_be_removed_while_another_is_down() {
    let mut cluster = Cluster::new(Voters::Dynamic, &[COMBINED; 3], &[]);
    cluster.start();
    // So that the leader has never heard from node 3.
    cluster.nodes.iter_mut().for_each(Node::kill);
    [1, 2].into_iter().for_each(|id| cluster[NodeId(id)].launch());
    [1, 2].into_iter().for_each(|id| cluster[NodeId(id)].await_serving());
    until("the removal is refused", || {
        let answer = cluster.connect().call(&cluster.remove_voter_request(NodeId(2)));
        assert!(answer.error_code.is_error());
        answer
            .error_message
            .is_some_and(|message| message.contains("no majority") && message.contains("id 3"))
    });
    cluster.remove_voter(NodeId(3));
    assert_eq!(cluster.voter_ids(), [1, 2]);
}

#[test]
fn a_voter_that_has_only_just_died_is_no_reason_to_remove_another() {
    let mut cluster = Cluster::new(Voters::Dynamic, &[COMBINED; 3], &[]);
    cluster.start();
    cluster.create("t", &[&[1, 2, 3]], &[]);
    let leader = cluster.quorum().leader_id;
    let [dead, live] = [1, 2].map(|step| NodeId((leader.0 - 1 + step) % 3 + 1));
    let (mut admin, removal) = (cluster[leader].connect(), cluster.remove_voter_request(live));
    cluster[dead].kill();
    assert!(admin.call(&removal).error_code.is_error());
    assert_eq!(cluster.voter_ids(), [1, 2, 3]);
    cluster.remove_voter(dead);
}

#[test]
fn a_controller_that_is_told_to_join_becomes_a_voter() {
    let mut cluster = Cluster::new(Voters::Dynamic, &[COMBINED], &[AUTO_JOIN]);
    cluster.start();
    cluster.add(CONTROLLER);
    until("it votes", || cluster.voter_ids() == [1, 2]);
    cluster.create("t", &[&[1]], &[]);
}

#[test]
fn a_voter_of_another_cluster_stops_and_the_others_go_on() {
    let mut cluster = Cluster::new(Voters::Static, &[COMBINED, COMBINED, CONTROLLER], &[]);
    let mut stranger = cluster.nodes.pop().unwrap();
    fs::remove_dir_all(stranger.path("data")).unwrap();
    stranger.format_as("QW5vdGhlciBjbHVzdGVyIQ", &[]);
    cluster.start();
    let epoch = cluster.quorum().leader_epoch;
    let (code, printed) = stranger.refusal();
    assert!(code == 2 && printed.contains("belongs to another cluster"), "exit code {code}: {printed}");
    cluster.create("t", &[&[1, 2]], &[]);
    assert_eq!(cluster.quorum().leader_epoch, epoch);
}

#[test]
fn a_second_process_with_a_voters_id_stops_and_the_quorum_goes_on() {
    let cluster = Cluster::started(&[CONTROLLER, CONTROLLER, CONTROLLER, BROKER], &[]);
    let (leader, epoch) = (cluster.quorum().leader_id.0, cluster.quorum().leader_epoch);
    until("every voter fetches", || cluster.quorum().current_voters.iter().all(|it| it.log_end_offset.0 > 0));
    for id in [leader, leader % 3 + 1] {
        let mut twin = cluster.outsider(id, CONTROLLER);
        twin.format(&[]);
        let (code, printed) = twin.refusal();
        assert!(code == 2 && printed.contains("a node.id of its own"), "exit code {code}: {printed}");
    }
    assert_eq!(cluster.quorum().leader_epoch, epoch);
}
