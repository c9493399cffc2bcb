use bytes::Bytes;
use klamm_protocol::batch::{BatchBuilder, Compression, EndMarker, RecordBatch};
use klamm_protocol::messages::*;
use klamm_protocol::{ErrorCode, LeaderEpoch, Offset, ProducerEpoch, ProducerId};

use crate::harness::*;

#[test]
fn a_bad_batch_is_refused_with_kafkas_code_and_leaves_no_trace() {
    let node = Node::started(&[]);
    let mut connection = node.connect();
    let topic = connection.create("t", 1, &[("max.message.bytes", "2000"), ("cleanup.policy", "compact")]);
    let good = stamped(Compression::None, &[now_ms(); 2]);
    let marker =
        EndMarker { committed: true, coordinator_epoch: 0 }.to_batch(ProducerId(1), ProducerEpoch(0), 0);
    let control = altered(&marker.to_bytes(), |header, _| header.attributes = 0x20);
    let bad: [(Bytes, ErrorCode); 8] = [
        ([&good[..good.len() - 2], b"!\0"].concat().into(), ErrorCode::CORRUPT_MESSAGE),
        (good.slice(..good.len() - 1), ErrorCode::INVALID_RECORD),
        ([&good[..], &good].concat().into(), ErrorCode::INVALID_RECORD),
        (altered(&good, |header, _| header.record_count = 3), ErrorCode::INVALID_RECORD),
        (control, ErrorCode::INVALID_RECORD),
        (batch(&["no key"]), ErrorCode::INVALID_RECORD),
        (stamped(Compression::None, &[now_ms(); 200]), ErrorCode::MESSAGE_TOO_LARGE),
        (stamped(Compression::Gzip, &[i64::MAX]), ErrorCode::INVALID_TIMESTAMP),
    ];
    for (index, (records, code)) in bad.into_iter().enumerate() {
        let answer = connection.produce(&topic, records);
        assert_eq!((answer.error_code, answer.base_offset), (code, Offset::NONE), "batch {index}");
    }
    assert_eq!(connection.append(&topic, good.clone()), 0);
    assert_eq!(only(node.files("t-0", "log")).metadata().unwrap().len(), good.len() as u64);
}

#[test]
fn a_refusal_names_the_records_at_fault() {
    let node = Node::started(&[]);
    let mut connection = node.connect();
    let topic = connection.create("t", 1, &[("message.timestamp.before.max.ms", "600000")]);
    let answer = connection.produce(&topic, stamped(Compression::Zstd, &[now_ms(), 5, now_ms(), 6]));

    assert_eq!(answer.error_code, ErrorCode::INVALID_TIMESTAMP);
    assert_eq!(answer.record_errors.iter().map(|error| error.batch_index).collect::<Vec<_>>(), [1, 3]);
}

#[test]
fn each_partition_of_a_request_has_its_own_outcome() {
    let node = Node::started(&[]);
    let mut connection = node.connect();
    let topic = connection.create("t", 2, &[]);
    let mut request = produce_request(&topic, batch(&["good"]));
    for (index, records) in [(1, "junk".into()), (2, batch(&["nowhere"]))] {
        request.topic_data[0]
            .partition_data
            .push(PartitionProduceData { index, records: Some(records.into()) });
    }
    let mut answers = only(connection.call(&request).responses).partition_responses;
    answers.sort_by_key(|answer| answer.index);

    let codes: Vec<_> = answers.iter().map(|answer| answer.error_code).collect();
    assert_eq!(codes, [ErrorCode::NONE, ErrorCode::INVALID_RECORD, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION]);
}

#[test]
fn a_request_that_breaks_the_protocols_rules_writes_nothing() {
    let node = Node::started(&[]);
    let mut connection = node.connect();
    let topic = connection.create("t", 1, &[]);
    let mut code_of = |request: ProduceRequest, version| {
        only(only(connection.call_at(&request, version).responses).partition_responses).error_code
    };
    let zstd = produce_request(&topic, stamped(Compression::Zstd, &[now_ms()]));

    assert_eq!(code_of(zstd.clone(), 6), ErrorCode::UNSUPPORTED_COMPRESSION_TYPE);
    assert_eq!(code_of(ProduceRequest { acks: 2, ..zstd }, 7), ErrorCode::INVALID_REQUIRED_ACKS);
    assert_eq!(connection.list_offset(&topic, LATEST).offset, Offset(0));
}

#[test]
fn snappy_is_taken_framed_as_java_sends_it_and_bare_as_librdkafka_does() {
    let node = Node::started(&[]);
    let mut connection = node.connect();
    let topic = connection.create("t", 1, &[("compression.type", "uncompressed")]);
    let framed = stamped(Compression::Snappy, &[now_ms()]);
    // What is left without the stream's header and the block's length.
    let bare = altered(&framed, |_, body| drop(body.drain(..20)));

    assert_eq!([framed, bare].map(|records| connection.append(&topic, records)), [0, 1]);
    assert_eq!(connection.values(&topic), ["value", "value"]);
}

/// Older releases of sarama leave the first unset and send 0 for the second.
#[test]
fn the_broker_sets_the_largest_timestamp_and_the_leader_epoch() {
    let node = Node::started(&[]);
    let mut connection = node.connect();
    for compression in Compression::ALL {
        let (topic, now) = (connection.create(compression.name(), 1, &[]), now_ms());
        let careless = altered(&stamped(compression, &[now - 9, now, now - 5]), |header, _| {
            (header.max_timestamp, header.leader_epoch) = (-1, LeaderEpoch(77));
        });
        connection.append(&topic, careless);

        let stored =
            RecordBatch::parse(connection.fetch(&topic, 0, 1).records.unwrap().into_bytes()).unwrap();
        assert_eq!((stored.header().max_timestamp, stored.header().leader_epoch), (now, LeaderEpoch(0)));
        assert_eq!(connection.list_offset(&topic, now - 7).offset, Offset(1));
    }
}

#[test]
fn an_unknown_producer_may_start_anywhere_once_the_partition_has_held_data() {
    let node = Node::started(&[]);
    let mut connection = node.connect();
    let topic = connection.create("t", 1, &[]);
    let overtaker = connection.produce(&topic, idempotent(7, 0, 1, &["second"]));
    assert_eq!(overtaker.error_code, ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER);

    connection.append(&topic, idempotent(7, 0, 0, &["first"]));
    assert_eq!(connection.append(&topic, idempotent(8, 3, 500, &["long forgotten"])), 1);
}

#[test]
fn a_producer_may_bump_its_own_epoch_and_so_fences_the_old_one() {
    let node = Node::started(&[]);
    let mut connection = node.connect();
    let topic = connection.create("t", 1, &[]);
    connection.append(&topic, idempotent(7, 0, 0, &["a"]));
    let mut code_of = |records| connection.produce(&topic, records).error_code;

    assert_eq!(code_of(idempotent(7, 1, 1, &["b"])), ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER);
    assert_eq!(code_of(idempotent(7, 1, 0, &["b"])), ErrorCode::NONE);
    assert_eq!(code_of(idempotent(7, 0, 1, &["c"])), ErrorCode::INVALID_PRODUCER_EPOCH);
}

#[test]
fn a_retry_of_any_of_the_last_five_batches_gets_its_first_answer_even_after_a_crash() {
    let mut node = Node::started(&[]);
    let topic = node.connect().create("t", 1, &[]);
    let sent: Vec<_> = (0..6).map(|n| idempotent(7, 0, 2 * n, &["x", "y"])).collect();
    for records in &sent {
        node.connect().append(&topic, records.clone());
    }
    let retry_all = |mut connection: Connection| {
        connection.await_leader(&topic);
        let offsets: Vec<_> =
            sent[1..].iter().map(|records| connection.append(&topic, records.clone())).collect();
        assert_eq!(offsets, [2, 4, 6, 8, 10]);
        for stray in [sent[0].clone(), idempotent(7, 0, 13, &["after a gap"])] {
            assert_eq!(connection.produce(&topic, stray).error_code, ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER);
        }
        assert_eq!(connection.values(&topic).len(), 12);
    };
    retry_all(node.connect());
    node.kill();
    node.start();
    retry_all(node.connect());
}

#[test]
fn a_sequence_wraps_to_zero() {
    let node = Node::started(&[]);
    let mut connection = node.connect();
    let topic = connection.create("t", 1, &[]);
    connection.append(&topic, batch(&["data"]));

    connection.append(&topic, idempotent(7, 0, i32::MAX, &["last"]));
    assert_eq!(connection.append(&topic, idempotent(7, 0, 0, &["first"])), 2);
    connection.append(&topic, idempotent(8, 0, i32::MAX, &["last", "first"]));
    assert_eq!(connection.append(&topic, idempotent(8, 0, 1, &["second"])), 5);
}

#[test]
fn a_producer_id_is_never_given_out_twice() {
    let new_id = |node: &Node| {
        let mut id = ProducerId::NONE;
        until("an id is given", || {
            id = node.connect().call(&InitProducerIdRequest { transactional_id: None, ..rest() }).producer_id;
            id != ProducerId::NONE
        });
        id
    };
    let mut node = Node::started(&[]);
    let (first, second) = (new_id(&node), new_id(&node));
    node.kill();
    node.start();
    assert!(first < second && second < new_id(&node));
}

#[cfg(target_os = "linux")]
#[test]
fn a_batch_that_inflates_a_thousandfold_holds_little_memory() {
    let node = Node::started(&[]);
    let mut connection = node.connect();
    let topic = connection.create("t", 1, &[("compression.type", "zstd")]);
    let before = node.peak_memory();
    let inflating_to = |mebibytes: usize| {
        let mut builder = BatchBuilder::new().compression(Compression::Zstd);
        builder.push(now_ms(), None, Some(&vec![0; mebibytes << 20])).build().to_bytes()
    };

    connection.append(&topic, inflating_to(90));
    assert_eq!(connection.list_offset(&topic, 0).offset, Offset(0));
    assert_eq!(connection.produce(&topic, inflating_to(101)).error_code, ErrorCode::MESSAGE_TOO_LARGE);
    assert!(node.peak_memory() - before < 30 << 20, "{before} bytes became {}", node.peak_memory());
}
