use klamm_protocol::LeaderEpoch;

use super::*;

fn delete_offset(bench: &mut Bench, topic: &str) -> Result<ErrorCode, ErrorCode> {
    let topic = OffsetDeleteRequestTopic { name: topic.into(), partitions: vec![Default::default()] };
    let request = OffsetDeleteRequest { group_id: GROUP.into(), topics: vec![topic] };
    Ok(bench.turn(|coordinator, turn| coordinator.delete_offsets(&request, turn))?[0].partitions[0]
        .error_code)
}

fn commit_partitions(bench: &mut Bench, count: i32) -> Vec<ErrorCode> {
    let mut request = bench.commit_request("a", 0);
    let partition = |partition_index| OffsetCommitRequestPartition { partition_index, ..Default::default() };
    request.topics[0].partitions = (0..count).map(partition).collect();
    bench.send_commit(&request, 9)
}

#[test]
fn what_was_committed_is_fetched_after_a_failover() {
    let mut bench = Bench::new();
    let mut request = bench.commit_request("a", 42);
    request.topics[0].partitions[0].committed_leader_epoch = LeaderEpoch(3);
    request.topics[0].partitions[0].committed_metadata = Some("note".into());
    bench.send_commit(&request, 9);
    bench.fail_over();
    let found = bench.fetch("a", true);
    assert_eq!((found.committed_offset, found.committed_leader_epoch), (Offset(42), LeaderEpoch(3)));
    assert_eq!(found.metadata.as_deref(), Some("note"));

    let missing = bench.fetch("b", true);
    assert_eq!((missing.committed_offset, missing.error_code), (Offset::NONE, ErrorCode::NONE));
    assert_eq!(missing.metadata.as_deref(), Some(""));
}

#[test]
fn only_a_member_of_the_current_generation_commits() {
    let mut bench = Bench::new();
    let [old] = bench.settle([newcomer()]);
    assert_eq!(bench.commit("a", 1), ErrorCode::UNKNOWN_MEMBER_ID);

    bench.send_join(newcomer(), 3);
    assert_eq!(bench.commit_as(&old, "a", 2), ErrorCode::NONE, "it saves its place before it rejoins");
    let new = bench.join_now(again(&old), 9);
    assert_eq!(bench.commit_as(&old, "a", 3), ErrorCode::ILLEGAL_GENERATION);
    assert_eq!(bench.commit_as(&new, "a", 4), ErrorCode::REBALANCE_IN_PROGRESS);
    assert_eq!(bench.offset("a"), 2);
}

#[test]
fn a_member_of_a_missing_group_is_refused_in_the_words_of_its_version() {
    let mut bench = Bench::new();
    let request = OffsetCommitRequest { generation_id_or_member_epoch: 1, ..bench.commit_request("a", 1) };
    assert_eq!(bench.send_commit(&request, 8), [ErrorCode::ILLEGAL_GENERATION]);
    assert_eq!(bench.send_commit(&request, 9), [ErrorCode::GROUP_ID_NOT_FOUND]);
}

#[test]
fn a_commit_counts_as_a_heartbeat() {
    let mut bench = Bench::new();
    let [member] = bench.settle([newcomer()]);
    for offset in 0..3 {
        bench.wait(SESSION - MOMENT);
        assert_eq!(bench.commit_as(&member, "a", offset), ErrorCode::NONE);
    }
}

#[test]
fn long_metadata_costs_only_its_own_partition() {
    let mut bench = Bench::with(|settings| settings.max_offset_metadata = 3);
    let mut request = bench.commit_request("a", 1);
    request.topics.extend(bench.commit_request("b", 2).topics);
    request.topics[0].partitions[0].committed_metadata = Some("four".into());
    request.topics[1].partitions[0].committed_metadata = Some("ééé".into());
    assert_eq!(bench.send_commit(&request, 9), [ErrorCode::OFFSET_METADATA_TOO_LARGE, ErrorCode::NONE]);
    assert_eq!((bench.offset("a"), bench.offset("b")), (-1, 2));
}

#[test]
fn a_commit_too_large_for_a_batch_leaves_no_trace() {
    let mut bench = Bench::new();
    bench.log.max_batch_bytes = 1000;
    assert_eq!(commit_partitions(&mut bench, 100), [ErrorCode::UNKNOWN_SERVER_ERROR]);
    assert_eq!((&*bench.state(), bench.log.records.len()), ("Dead", 0));
}

#[test]
fn offsets_are_not_deleted_from_under_their_consumers() {
    let mut bench = Bench::new();
    assert_eq!(delete_offset(&mut bench, "a"), Err(ErrorCode::GROUP_ID_NOT_FOUND));
    bench.commit("a", 1);
    bench.commit("b", 2);
    let [member] = bench.settle([newcomer()]);
    assert_eq!(delete_offset(&mut bench, "a"), Ok(ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC));
    assert_eq!(delete_offset(&mut bench, "b"), Ok(ErrorCode::NONE));
    assert_eq!((bench.offset("a"), bench.offset("b")), (1, -1));

    bench.leave(&[(&member.member_id, None)]);
    assert_eq!(delete_offset(&mut bench, "a"), Ok(ErrorCode::NONE));
    assert_eq!(bench.offset("a"), -1);
}

#[test]
fn members_whose_topics_are_unknown_protect_every_offset() {
    let mut garbled = newcomer();
    garbled.protocols[0].metadata = Bytes::from_static(&[0, 0, 0x7f, 0xff, 0xff, 0xff]);
    let connector = JoinGroupRequest { protocol_type: "connect".into(), ..newcomer() };
    for (request, answer) in
        [(garbled, Ok(ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC)), (connector, Err(ErrorCode::NON_EMPTY_GROUP))]
    {
        let mut bench = Bench::new();
        bench.settle([request]);
        assert_eq!(delete_offset(&mut bench, "b"), answer);
    }
}

#[test]
fn only_an_empty_group_is_deleted_however_many_batches_that_takes() {
    let mut bench = Bench::new();
    let delete = |bench: &mut Bench| bench.turn(|coordinator, turn| coordinator.delete(GROUP, turn));
    commit_partitions(&mut bench, 100);
    let [member] = bench.settle([newcomer()]);
    assert_eq!(delete(&mut bench), Err(ErrorCode::NON_EMPTY_GROUP));
    bench.leave(&[(&member.member_id, None)]);

    bench.log.max_batch_bytes = 100;
    assert_eq!(delete(&mut bench), Ok(()));
    assert_eq!((&*bench.state(), bench.offset("a")), ("Dead", -1));
    assert_eq!(delete(&mut bench), Err(ErrorCode::GROUP_ID_NOT_FOUND));
    assert_eq!(bench.coordinator.describe(GROUP, 6).error_code, ErrorCode::GROUP_ID_NOT_FOUND);
}

#[test]
fn a_topic_that_is_created_again_starts_without_offsets() {
    let mut bench = Bench::new();
    bench.commit("a", 1);
    bench.commit("b", 2);
    let late = bench.commit_request("a", 3);
    bench.topics.0.insert("a".into(), topic_id(3));
    bench.turn(|coordinator, turn| coordinator.topics_deleted(["a"], turn));
    assert_eq!(bench.send_commit(&late, 9), [ErrorCode::UNKNOWN_TOPIC_OR_PARTITION]);
    assert_eq!((bench.offset("a"), bench.offset("b")), (-1, 2));
}

#[test]
fn topics_that_went_while_nobody_coordinated_lose_their_offsets_at_the_next_load() {
    let mut bench = Bench::new();
    bench.commit("a", 1);
    bench.send_commit(
        &OffsetCommitRequest { retention_time_ms: 1_000_000, ..bench.commit_request("b", 2) },
        2,
    );
    bench.topics.0 = [("a".into(), topic_id(3))].into();
    bench.fail_over();
    bench.topics.0.insert("b".into(), topic_id(4));
    bench.fail_over();
    assert_eq!((bench.offset("a"), bench.offset("b")), (-1, -1));
}

#[test]
fn a_fetch_may_repeat_a_partition_but_not_without_end() {
    let mut bench = Bench::new();
    bench.commit("a", 1);
    let fetch = |times| {
        let topic = OffsetFetchRequestTopics {
            name: "a".into(),
            partition_indexes: vec![0; times],
            ..Default::default()
        };
        let request = OffsetFetchRequestGroup {
            group_id: GROUP.into(),
            topics: Some(vec![topic]),
            ..Default::default()
        };
        bench
            .coordinator
            .fetch_offsets(&request, false, &bench.topics)
            .map(|topics| topics[0].partitions.len())
    };
    assert_eq!((fetch(2), fetch(1000)), (Ok(2), Err(ErrorCode::INVALID_REQUEST)));
}
