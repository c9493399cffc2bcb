//! librdkafka, as an application would use it.

mod admin;
mod groups;
mod records;

use std::sync::Mutex;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{Message, OwnedMessage};
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext, Offset, TopicPartitionList};

use crate::harness::{Node, PATIENCE};

const POLL: Duration = Duration::from_millis(10);

fn client(node: &Node, settings: &[(&str, &str)]) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", node.address());
    // Quicker than the defaults to notice a node that is back.
    config.set("reconnect.backoff.ms", "10").set("reconnect.backoff.max.ms", "100");
    for (key, value) in settings {
        config.set(*key, *value);
    }
    config
}

/// The offset or the error of each record that a producer has finished with.
#[derive(Default)]
struct Deliveries(Mutex<Vec<Result<i64, KafkaError>>>);

impl ClientContext for Deliveries {}

impl ProducerContext for Deliveries {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        self.0.lock().unwrap().push(result.as_ref().map(Message::offset).map_err(|(error, _)| error.clone()));
    }
}

struct Writer(ThreadedProducer<Deliveries>);

impl Writer {
    fn new(node: &Node, settings: &[(&str, &str)]) -> Self {
        Self(client(node, settings).create_with_context(Deliveries::default()).unwrap())
    }

    fn send(&self, record: BaseRecord<'_, str, str>) {
        self.0.send(record).map_err(|(error, _)| error).unwrap();
    }

    fn send_all(&self, topic: &str, partition: i32, values: &[String]) {
        for value in values {
            self.send(BaseRecord::to(topic).partition(partition).payload(value));
        }
    }

    fn finished(&self) -> usize {
        self.0.context().0.lock().unwrap().len()
    }

    /// Waits for every record sent so far, and gives their outcomes.
    fn outcomes(&self) -> Vec<Result<i64, KafkaError>> {
        self.0.flush(PATIENCE).unwrap();
        std::mem::take(&mut self.0.context().0.lock().unwrap())
    }

    /// As [`outcomes`](Self::outcomes), when all must have been acknowledged.
    fn offsets(&self) -> Vec<i64> {
        self.outcomes().into_iter().map(Result::unwrap).collect()
    }
}

/// The numbers in `range`, padded to `width` bytes.
fn numbered(range: std::ops::Range<usize>, width: usize) -> Vec<String> {
    range.map(|number| format!("{number:0width$}")).collect()
}

fn value_of(message: &impl Message) -> String {
    message.payload_view::<str>().unwrap().unwrap().to_owned()
}

/// Everything in one partition, with checksums verified.
fn read(node: &Node, topic: &str, partition: i32) -> Vec<OwnedMessage> {
    let settings = [
        ("group.id", "reader"),
        ("enable.auto.commit", "false"),
        ("enable.partition.eof", "true"),
        ("check.crcs", "true"),
        ("fetch.wait.max.ms", "10"),
    ];
    let consumer: BaseConsumer = client(node, &settings).create().unwrap();
    let mut assignment = TopicPartitionList::new();
    assignment.add_partition_offset(topic, partition, Offset::Beginning).unwrap();
    consumer.assign(&assignment).unwrap();

    let (mut messages, deadline) = (Vec::new(), Instant::now() + PATIENCE);
    loop {
        match consumer
            .poll(deadline.saturating_duration_since(Instant::now()))
            .expect("the end of the partition")
        {
            Ok(message) => messages.push(message.detach()),
            Err(KafkaError::PartitionEOF(_)) => return messages,
            Err(error) => panic!("reading {topic}-{partition}: {error}"),
        }
    }
}

fn read_values(node: &Node, topic: &str, partition: i32) -> Vec<String> {
    read(node, topic, partition).iter().map(value_of).collect()
}
