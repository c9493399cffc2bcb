use klamm_protocol::batch::Compression;
use klamm_protocol::codec::Records;
use klamm_protocol::messages::*;
use klamm_protocol::{ErrorCode, LeaderEpoch, Offset, TopicId, Uuid};

use crate::harness::*;

const MAX_TIMESTAMP: i64 = -3;

#[test]
fn records_are_empty_and_never_null_also_beside_an_error() {
    let node = Node::started(&[]);
    let mut connection = node.connect();
    let topic = connection.create("t", 1, &[]);
    let unknown = Topic { name: "unknown".into(), id: TopicId(Uuid(1 << 100)) };
    let cases = [
        (&topic, 0, 18, ErrorCode::NONE),
        (&topic, 1, 18, ErrorCode::OFFSET_OUT_OF_RANGE),
        (&unknown, 0, 12, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
        (&unknown, 0, 13, ErrorCode::UNKNOWN_TOPIC_ID),
    ];
    for (topic, offset, version, code) in cases {
        let answer =
            only(only(connection.call_at(&fetch_request(topic, offset, 1), version).responses).partitions);
        assert_eq!((answer.error_code, answer.records), (code, Some(Records::default())));
    }
}

#[test]
fn an_offset_inside_a_batch_gets_that_whole_batch_whatever_the_limits() {
    let node = Node::started(&[]);
    let mut connection = node.connect();
    let topic = connection.create("t", 1, &[]);
    for values in [&["a"][..], &["b", "c", "d"], &["e"]] {
        connection.append(&topic, batch(values));
    }
    assert_eq!(values_in(&connection.fetch(&topic, 2, 1000)), ["b", "c", "d", "e"]);
    assert_eq!(values_in(&connection.fetch(&topic, 2, 1)), ["b", "c", "d"]);

    let tiny = FetchRequest { max_bytes: 1, ..fetch_request(&topic, 3, 1000) };
    assert_eq!(values_in(&only(only(connection.call(&tiny).responses).partitions)), ["b", "c", "d"]);
}

#[test]
fn only_the_first_partition_with_data_may_exceed_the_limit() {
    let node = Node::started(&[]);
    let mut connection = node.connect();
    let topics = ["empty", "first", "second"].map(|name| connection.create(name, 1, &[]));
    connection.append(&topics[1], batch(&["x"]));
    connection.append(&topics[2], batch(&["y"]));

    let topics = topics.iter().flat_map(|topic| fetch_request(topic, 0, 1000).topics).collect();
    let answer = connection.call(&FetchRequest { max_bytes: 1, topics, ..rest() });
    let counts: Vec<_> = answer.responses.iter().map(|topic| values_in(&topic.partitions[0]).len()).collect();
    assert_eq!(counts, [0, 1, 0]);
}

#[test]
fn a_limit_that_falls_inside_a_sealed_segment_skips_nothing() {
    let node = Node::started(&[]);
    let mut connection = node.connect();
    let topic = connection.create("t", 1, &[("segment.bytes", "1048576")]);
    // The third would fit the limit where the second does not, and lies in the next segment.
    let values = [("a", 100_000), ("b", 900_000), ("c", 100_000)].map(|(letter, count)| letter.repeat(count));
    for value in &values {
        connection.append(&topic, batch(&[value]));
    }
    assert_eq!(node.files("t-0", "log").len(), 2);

    assert!(values_in(&connection.fetch(&topic, 0, 300_000)) == values[..1]);
    assert!(values_in(&connection.fetch(&topic, 1, 300_000)) == values[1..2]);
    assert!(connection.values(&topic) == values);
}

/// Compaction leaves such batches. A client that is given nothing else fetches them for ever.
#[test]
fn an_emptied_batch_keeps_its_offsets_and_comes_with_the_data_after_it() {
    let mut node = Node::started(&[]);
    let topic = node.connect().create("t", 1, &[("cleanup.policy", "compact")]);
    node.kill();
    let emptied = altered(&batch(&["a", "b", "c"]), |header, body| {
        (header.record_count, header.leader_epoch) = (0, LeaderEpoch(0));
        body.clear();
    });
    let after_a_gap = altered(&batch(&["kept"]), |header, _| {
        (header.base_offset, header.leader_epoch) = (Offset(7), LeaderEpoch(0));
    });
    let log = [emptied, after_a_gap.clone()].concat();
    std::fs::write(only(node.files("t-0", "log")), &log).unwrap();
    node.start();

    let mut connection = node.connect();
    connection.await_leader(&topic);
    assert_eq!(connection.fetch(&topic, 1, 1000).records.unwrap().into_bytes(), log);
    assert_eq!(connection.fetch(&topic, 4, 1000).records.unwrap().into_bytes(), after_a_gap);
    assert_eq!(connection.append(&topic, stamped(Compression::None, &[now_ms()])), 8);
}

#[test]
fn only_a_reader_of_committed_records_gets_a_list_of_aborted_transactions() {
    let node = Node::started(&[]);
    let mut connection = node.connect();
    let topic = connection.create("t", 1, &[]);
    connection.append(&topic, batch(&["a"]));
    for (isolation_level, aborted) in [(0, None), (1, Some(vec![]))] {
        let request = FetchRequest { isolation_level, ..fetch_request(&topic, 0, 1000) };
        let answer = only(only(connection.call(&request).responses).partitions);
        assert_eq!((answer.aborted_transactions, answer.last_stable_offset), (aborted, Offset(1)));
    }
}

#[test]
fn a_long_poll_ends_when_enough_has_arrived_or_its_time_is_up() {
    let node = Node::started(&[]);
    let (mut reader, mut writer) = (node.connect(), node.connect());
    let topic = writer.create("t", 1, &[]);
    let poll = |max_wait_ms| FetchRequest { max_wait_ms, min_bytes: 500, ..fetch_request(&topic, 0, 10_000) };
    assert!(values_in(&only(only(reader.call(&poll(50)).responses).partitions)).is_empty());

    // Longer than the connection waits, so only the records can end it.
    let id = reader.send(&poll(600_000), 18).unwrap();
    writer.append(&topic, batch(&["too little"]));
    writer.append(&topic, batch(&[&"x".repeat(500)]));
    let answer = reader.receive::<FetchRequest>(id, 18).unwrap();
    assert_eq!(values_in(&only(only(answer.responses).partitions)).len(), 2);
}

#[test]
fn a_session_reports_only_what_changed_and_checks_its_epoch() {
    let node = Node::started(&[]);
    let mut connection = node.connect();
    let [quiet, busy] = ["quiet", "busy"].map(|name| connection.create(name, 1, &[]));
    let topics = [&quiet, &busy].iter().flat_map(|topic| fetch_request(topic, 0, 1000).topics).collect();
    let opened = connection.call(&FetchRequest { session_epoch: 0, topics, ..rest() });
    assert!(opened.session_id != 0 && opened.responses.len() == 2, "{opened:?}");
    let next = |session_id, session_epoch| FetchRequest { session_id, session_epoch, ..rest() };

    connection.append(&busy, batch(&["news"]));
    let changed = only(connection.call(&next(opened.session_id, 1)).responses);
    assert_eq!((changed.topic_id, values_in(&changed.partitions[0])), (busy.id, vec!["news".into()]));

    assert_eq!(
        connection.call(&next(opened.session_id, 1)).error_code,
        ErrorCode::INVALID_FETCH_SESSION_EPOCH
    );
    assert_eq!(
        connection.call(&next(opened.session_id ^ 1, 2)).error_code,
        ErrorCode::FETCH_SESSION_ID_NOT_FOUND
    );
}

#[test]
fn a_lookup_by_time_finds_the_first_match_or_says_that_there_is_none() {
    let node = Node::started(&[]);
    let mut connection = node.connect();
    let (topic, base) = (connection.create("t", 1, &[]), now_ms() - 1000);
    connection.append(&topic, stamped(Compression::Lz4, &[base + 10, base + 20, base + 90]));
    connection.append(&topic, stamped(Compression::None, &[base + 30, base + 90]));
    let mut find = |timestamp| {
        let found = connection.list_offset_at(&topic, timestamp, 7);
        (found.offset.0, found.timestamp)
    };
    assert_eq!(find(base + 15), (1, base + 20));
    assert_eq!(find(base + 25), (2, base + 90));
    assert_eq!(find(base + 91), (-1, -1));
    assert_eq!(find(MAX_TIMESTAMP), (2, base + 90));
    assert_eq!((find(EARLIEST), find(LATEST)), ((0, -1), (5, -1)));
}

#[test]
fn the_log_start_and_the_leader_epoch_are_real_and_survive_a_restart() {
    let mut node = Node::started(&[]);
    let mut connection = node.connect();
    let topic = connection.create("t", 1, &[]);
    for value in ["a", "b", "c"] {
        connection.append(&topic, batch(&[value]));
    }
    assert_eq!(connection.delete_records(&topic, 4, 2).error_code, ErrorCode::OFFSET_OUT_OF_RANGE);
    assert_eq!(connection.delete_records(&topic, 2, 2).low_watermark, Offset(2));
    node.stop();
    node.start();

    let mut connection = node.connect();
    connection.await_leader(&topic);
    assert_eq!(connection.fetch(&topic, 2, 1000).log_start_offset, Offset(2));
    assert_eq!(connection.fetch(&topic, 1, 1000).error_code, ErrorCode::OFFSET_OUT_OF_RANGE);

    let epoch = only(connection.metadata("t").partitions).leader_epoch;
    assert!(epoch > LeaderEpoch(0));
    assert_eq!(connection.list_offset(&topic, LATEST).leader_epoch, epoch);
    for (believed, code) in
        [(0, ErrorCode::FENCED_LEADER_EPOCH), (epoch.0 + 1, ErrorCode::UNKNOWN_LEADER_EPOCH)]
    {
        let mut request = fetch_request(&topic, 2, 1000);
        request.topics[0].partitions[0].current_leader_epoch = LeaderEpoch(believed);
        assert_eq!(only(only(connection.call(&request).responses).partitions).error_code, code);
    }
}
