//! librdkafka's producer and consumer, on one node or on a cluster.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{Message, OwnedMessage};
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext, Offset, TopicPartitionList};

use super::{Node, PATIENCE, until};

/// What a client can be pointed at.
pub trait Servers {
    fn bootstrap(&self) -> String;
}

impl Servers for Node {
    fn bootstrap(&self) -> String {
        self.address()
    }
}

impl Servers for String {
    fn bootstrap(&self) -> String {
        self.clone()
    }
}

pub const POLL: Duration = Duration::from_millis(10);

pub fn client(servers: &impl Servers, settings: &[(&str, &str)]) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", servers.bootstrap());
    // Quicker than the defaults to notice a node that is back.
    config.set("reconnect.backoff.ms", "10").set("reconnect.backoff.max.ms", "100");
    for (key, value) in settings {
        config.set(*key, *value);
    }
    config
}

#[derive(Default)]
struct Deliveries {
    /// The offset or the error of each record that a producer has finished with.
    outcomes: Mutex<Vec<Result<i64, KafkaError>>>,
    last_offsets: Mutex<BTreeMap<i32, i64>>,
}

impl ClientContext for Deliveries {}

impl ProducerContext for Deliveries {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Ok(message) = result {
            self.last_offsets.lock().unwrap().insert(message.partition(), message.offset());
        }
        self.outcomes
            .lock()
            .unwrap()
            .push(result.as_ref().map(Message::offset).map_err(|(error, _)| error.clone()));
    }
}

pub struct Writer(ThreadedProducer<Deliveries>);

impl Writer {
    pub fn new(servers: &impl Servers, settings: &[(&str, &str)]) -> Self {
        Self(client(servers, settings).create_with_context(Deliveries::default()).unwrap())
    }

    pub fn send(&self, record: BaseRecord<'_, str, str>) {
        self.0.send(record).map_err(|(error, _)| error).unwrap();
    }

    pub fn send_all(&self, topic: &str, partition: i32, values: &[String]) {
        for value in values {
            self.send(BaseRecord::to(topic).partition(partition).payload(value));
        }
    }

    pub fn finished(&self) -> usize {
        self.0.context().outcomes.lock().unwrap().len()
    }

    /// Of the last record that a partition has acknowledged.
    pub fn last_offset(&self, partition: i32) -> Option<i64> {
        self.0.context().last_offsets.lock().unwrap().get(&partition).copied()
    }

    /// Waits for every record sent so far, and gives their outcomes.
    pub fn outcomes(&self) -> Vec<Result<i64, KafkaError>> {
        self.0.flush(PATIENCE).unwrap();
        std::mem::take(&mut self.0.context().outcomes.lock().unwrap())
    }

    /// As [`outcomes`](Self::outcomes), when all must have been acknowledged.
    pub fn offsets(&self) -> Vec<i64> {
        self.outcomes().into_iter().map(Result::unwrap).collect()
    }
}

/// The numbers in `range`, padded to `width` bytes.
pub fn numbered(range: std::ops::Range<usize>, width: usize) -> Vec<String> {
    range.map(|number| format!("{number:0width$}")).collect()
}

pub fn value_of(message: &impl Message) -> String {
    message.payload_view::<str>().unwrap().unwrap().to_owned()
}

/// Everything in one partition, with checksums verified.
pub fn read(servers: &impl Servers, topic: &str, partition: i32) -> Vec<OwnedMessage> {
    let settings = [
        ("group.id", "reader"),
        ("enable.auto.commit", "false"),
        ("enable.partition.eof", "true"),
        ("check.crcs", "true"),
        ("fetch.wait.max.ms", "10"),
    ];
    let consumer: BaseConsumer = client(servers, &settings).create().unwrap();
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

pub fn read_values(servers: &impl Servers, topic: &str, partition: i32) -> Vec<String> {
    read(servers, topic, partition).iter().map(value_of).collect()
}

/// The consumers of the group `g` on the topic `t`, and all that they have read.
pub struct Group {
    pub config: ClientConfig,
    pub members: Vec<BaseConsumer>,
    seen: Vec<String>,
}

impl Group {
    pub fn new(servers: &impl Servers, strategy: &str) -> Self {
        let settings = [
            ("group.id", "g"),
            ("partition.assignment.strategy", strategy),
            ("auto.offset.reset", "earliest"),
            ("heartbeat.interval.ms", "50"),
            ("fetch.wait.max.ms", "10"),
        ];
        Self { config: client(servers, &settings), members: Vec::new(), seen: Vec::new() }
    }

    pub fn join(&mut self, instance_id: Option<&str>) {
        let mut config = self.config.clone();
        if let Some(instance_id) = instance_id {
            config.set("group.instance.id", instance_id);
        }
        let consumer: BaseConsumer = config.create().unwrap();
        consumer.subscribe(&["t"]).unwrap();
        self.members.push(consumer);
    }

    /// Polls every member, and gives the number of partitions that each holds.
    pub fn shares(&mut self) -> Vec<usize> {
        for member in &self.members {
            // Errors are reports of a lost connection, which the client repairs by itself.
            let messages = std::iter::from_fn(|| member.poll(POLL)).flatten();
            self.seen.extend(messages.map(|message| value_of(&message)));
        }
        self.members.iter().map(|member| member.assignment().unwrap().count()).collect()
    }

    /// Reads until it has seen as many as `expected` holds, which must be just those, once each.
    pub fn expect(&mut self, expected: &[String]) {
        until("all is read", || !self.shares().is_empty() && self.seen.len() >= expected.len());
        self.seen.sort();
        assert_eq!(self.seen, expected);
    }
}

pub fn write_spread(servers: &impl Servers, values: &[String]) {
    let writer = Writer::new(servers, &[]);
    for (partition, share) in (0..).zip(values.chunks(values.len() / 4)) {
        writer.send_all("t", partition, share);
    }
    writer.offsets();
}
