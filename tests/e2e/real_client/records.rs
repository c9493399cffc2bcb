use klamm_protocol::batch::{Compression, RecordBatch};
use rdkafka::Timestamp;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::message::{Header, Headers, Message, OwnedHeaders};
use rdkafka::producer::BaseRecord;

use crate::harness::clients::*;
use crate::harness::*;

/// The codec of the largest batch on disk. librdkafka sends a small one uncompressed if that is shorter.
fn stored_codec(node: &Node, partition: &str) -> Compression {
    let log = std::fs::read(only(node.files(partition, "log"))).unwrap();
    let batches = klamm_protocol::batch::batches(log.into()).map(Result::unwrap);
    batches
        .max_by_key(|batch: &RecordBatch| batch.header().record_count)
        .unwrap()
        .header()
        .compression()
        .unwrap()
}

#[test]
fn records_come_back_as_they_were_sent_in_every_codec() {
    let (node, now) = (Node::started(&[]), now_ms());
    let sent: Vec<_> = (0..2000_usize)
        .map(|n| {
            let value = [None, Some(String::new()), Some("v".repeat(n))][n % 5 % 3].clone();
            ([None, Some(""), Some("k")][n % 3], value, now - n as i64)
        })
        .collect();
    for compression in Compression::ALL {
        // The producer's first request for metadata creates the topic.
        let topic = compression.name();
        let writer = Writer::new(&node, &[("compression.type", topic), ("enable.idempotence", "true")]);
        for (key, value, timestamp) in &sent {
            let headers = OwnedHeaders::new().insert(Header { key: "h", value: Some("1") });
            let headers = headers.insert(Header { key: "h", value: None::<&str> });
            let record = BaseRecord::to(topic).timestamp(*timestamp).headers(headers);
            writer.send(BaseRecord { key: *key, payload: value.as_deref(), ..record });
        }
        assert!(writer.offsets().into_iter().eq(0..2000));
        assert_eq!(stored_codec(&node, &format!("{topic}-0")), compression);

        let messages = read(&node, topic, 0);
        assert_eq!(messages.len(), sent.len());
        for (message, (key, value, timestamp)) in messages.iter().zip(&sent) {
            assert_eq!(message.key(), key.map(str::as_bytes));
            assert_eq!(message.payload(), value.as_deref().map(str::as_bytes));
            assert_eq!(message.timestamp(), Timestamp::CreateTime(*timestamp));
            let headers: Vec<_> =
                message.headers().unwrap().iter().map(|header| (header.key, header.value)).collect();
            assert_eq!(headers, [("h", Some(&b"1"[..])), ("h", None)]);
        }
    }
}

#[test]
fn a_topic_can_impose_its_codec_and_its_clock() {
    let (node, values) = (Node::started(&[]), numbered(0..1000, 100));
    let writer = Writer::new(&node, &[("compression.type", "gzip")]);
    for compression in Compression::ALL {
        let topic = if compression == Compression::None { "uncompressed" } else { compression.name() };
        node.connect().create(
            topic,
            1,
            &[("compression.type", topic), ("message.timestamp.type", "LogAppendTime")],
        );
        let before = now_ms();
        for value in &values {
            writer.send(BaseRecord::to(topic).timestamp(1000).payload(value));
        }
        writer.offsets();

        let messages = read(&node, topic, 0);
        assert_eq!(messages.iter().map(value_of).collect::<Vec<_>>(), values);
        assert!(
            matches!(messages[0].timestamp(), Timestamp::LogAppendTime(at) if (before..=now_ms()).contains(&at))
        );
        assert_eq!(stored_codec(&node, &format!("{topic}-0")), compression);
    }
}

#[test]
fn every_mode_of_acknowledgement_delivers() {
    let (node, values) = (Node::started(&[]), numbered(0..500, 10));
    for acks in ["0", "1", "all"] {
        let topic = node.connect().create(acks, 1, &[]);
        let writer = Writer::new(&node, &[("acks", acks), ("batch.num.messages", "20")]);
        writer.send_all(acks, 0, &values);
        assert_eq!(writer.offsets().len(), values.len());
        until("all has arrived", || node.connect().list_offset(&topic, LATEST).offset.0 == 500);
        assert_eq!(read_values(&node, acks, 0), values);
    }
}

#[test]
fn a_producer_is_told_why_its_record_was_refused() {
    let node = Node::started(&[]);
    node.connect().create("t", 1, &[("max.message.bytes", "2000"), ("cleanup.policy", "compact")]);
    let (writer, large) = (Writer::new(&node, &[]), "x".repeat(3000));
    let refusal_of = |record| {
        writer.send(record);
        only(writer.outcomes()).unwrap_err().rdkafka_error_code().unwrap()
    };
    assert_eq!(
        refusal_of(BaseRecord::to("t").key("k").payload(&large)),
        RDKafkaErrorCode::MessageSizeTooLarge
    );
    assert_eq!(refusal_of(BaseRecord::to("t").payload("no key")), RDKafkaErrorCode::InvalidRecord);
    assert!(read(&node, "t", 0).is_empty());
}

#[test]
fn retention_removes_old_segments_by_size_and_by_age() {
    let node =
        Node::started(&[("log.retention.check.interval.ms", "50"), ("log.initial.task.delay.ms", "0")]);
    let mut connection = node.connect();
    let by_size =
        connection.create("size", 1, &[("segment.bytes", "1048576"), ("retention.bytes", "2097152")]);
    let by_age = connection.create("age", 1, &[("retention.ms", "3600000")]);
    let (writer, values) = (Writer::new(&node, &[("batch.size", "50000")]), numbered(0..6000, 1000));
    writer.send_all("size", 0, &values);
    writer.send(BaseRecord::to("age").timestamp(now_ms() - 3_700_000).payload("stale"));
    writer.offsets();

    until("three segments are left", || node.files("size-0", "log").len() <= 3);
    let kept = read_values(&node, "size", 0);
    assert!((2000..3200).contains(&kept.len()) && values.ends_with(&kept), "{} are left", kept.len());
    assert_eq!(connection.list_offset(&by_size, EARLIEST).offset.0 as usize, values.len() - kept.len());

    until("the stale record is gone", || connection.list_offset(&by_age, EARLIEST).offset.0 == 1);
    assert_eq!(connection.append(&by_age, batch(&["fresh"])), 1);
    assert_eq!(read_values(&node, "age", 0), ["fresh"]);
}

#[test]
fn kills_and_restarts_in_mid_stream_lose_and_repeat_nothing() {
    const ROUND: usize = 3000;
    let mut node = Node::started(&[]);
    node.connect().create("t", 2, &[("segment.bytes", "1048576")]);
    let settings = [("enable.idempotence", "true"), ("batch.num.messages", "10"), ("retry.backoff.ms", "10")];
    let writer = Writer::new(&node, &settings);
    let endings = [Node::kill, Node::stop, Node::kill, Node::kill];
    let values = numbered(0..ROUND * endings.len(), 300);

    for (round, end) in endings.into_iter().enumerate() {
        for partition in 0..2 {
            writer.send_all("t", partition, &values[round * ROUND..][..ROUND]);
        }
        until("this round is under way", || writer.finished() > 2 * round * ROUND);
        end(&mut node);
        node.start();
    }
    assert_eq!(writer.offsets().len(), 2 * values.len());
    for partition in 0..2 {
        assert!(read_values(&node, "t", partition) == values, "partition {partition} differs");
    }
}
