//! Compacted topics, as librdkafka writes and reads them.

use std::fs;

use rdkafka::Message;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::BaseRecord;

use crate::harness::clients::{Writer, read, value_of};
use crate::harness::*;

const BUSY_CLEANER: (&str, &str) = ("log.cleaner.backoff.ms", "20");
const COMPACTED: [(&str, &str); 4] = [
    ("cleanup.policy", "compact"),
    ("segment.ms", "1"),
    ("min.cleanable.dirty.ratio", "0"),
    ("delete.retention.ms", "0"),
];

/// Writes a record for each key and value, and then one that closes their segment.
fn write(writer: &Writer, topic: &str, records: &[(String, Option<String>)]) {
    let (record, now_ms) = (|| BaseRecord::<str, str>::to(topic).partition(0), now_ms());
    for (key, value) in records {
        writer.send(BaseRecord { payload: value.as_deref(), ..record().key(key).timestamp(now_ms) });
    }
    writer.offsets();
    writer.send(record().key("last").payload("").timestamp(now_ms + 10));
    writer.offsets();
}

/// A hundred values for each of ten keys.
fn counters() -> Vec<(String, Option<String>)> {
    (0..1000).map(|number| ((number % 10).to_string(), Some(number.to_string()))).collect()
}

fn offsets(node: &Node, topic: &str) -> Vec<i64> {
    read(node, topic, 0).iter().map(Message::offset).collect()
}

#[test]
fn a_cleaner_that_is_given_threads_keeps_each_keys_last_value_and_drops_tombstones() {
    let mut node = Node::started(&[BUSY_CLEANER, ("log.cleaner.threads", "0")]);
    node.connect().create("t", 1, &COMPACTED);
    let writer = Writer::new(&node, &[("enable.idempotence", "true"), ("compression.type", "zstd")]);
    write(&writer, "t", &[counters(), vec![("3".to_owned(), None)]].concat());
    assert_eq!(offsets(&node, "t").len(), 1002);

    // The map has room for three keys.
    node.connect()
        .tune(1, &[("log.cleaner.threads", "1"), ("log.cleaner.dedupe.buffer.size", "100")])
        .unwrap();
    let kept = Vec::from_iter((990..1000).filter(|&offset| offset != 993).chain([1001]));
    until("each key has one value", || offsets(&node, "t") == kept);
    node.kill();
    node.start();
    let values = Vec::from_iter(read(&node, "t", 0).iter().map(value_of));
    assert_eq!(values, ["990", "991", "992", "994", "995", "996", "997", "998", "999", ""]);

    let writer = Writer::new(&node, &[]);
    writer.send(BaseRecord::to("t").payload("no key"));
    assert_eq!(writer.outcomes(), [Err(KafkaError::MessageProduction(RDKafkaErrorCode::InvalidRecord))]);
}

#[test]
fn a_damaged_batch_sets_its_partition_aside_and_the_others_are_compacted() {
    let mut node = Node::started(&[("log.cleaner.threads", "0")]);
    let writer = Writer::new(&node, &[]);
    for topic in ["damaged", "sound"] {
        node.connect().create(topic, 1, &COMPACTED);
        write(&writer, topic, &counters());
    }
    drop(writer);
    node.stop();
    let segment = node.files("damaged-0", "log").remove(0);
    let mut bytes = fs::read(&segment).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(&segment, &bytes).unwrap();

    node.set("log.cleaner.threads", 1);
    node.set(BUSY_CLEANER.0, BUSY_CLEANER.1);
    node.start();
    until("the sound topic is compacted", || offsets(&node, "sound").len() == 11);
    until("the other is reported", || node.output().contains("damaged-0 is set aside"));
    assert!(node.output().contains(&format!("{} is corrupt at byte", segment.display())));
    assert_eq!(fs::read(&segment).unwrap(), bytes);
}
