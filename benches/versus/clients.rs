//! librdkafka, and a bare connection for what is too many for it.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant, SystemTime};

use futures_executor::block_on;
use klamm_protocol::codec::{Reader, Request};
use klamm_protocol::frame::{decode_response, encode_request};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;
use rdkafka::producer::{BaseRecord, DeliveryResult, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext, Offset, TopicPartitionList};

use crate::servers::Cluster;

pub const PATIENCE: Duration = Duration::from_secs(900);
pub const GIB: f64 = (1 << 30) as f64;

pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// One that no earlier run on the same server has used.
pub fn fresh_name() -> String {
    format!("versus-{}", SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos())
}

fn config(cluster: &Cluster, settings: &[(&str, &str)]) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set_log_level(RDKafkaLogLevel::Emerg).set("bootstrap.servers", &cluster.bootstrap);
    config.set("socket.nagle.disable", "true").set("reconnect.backoff.max.ms", "100");
    config.extend(settings.iter().map(|&(key, value)| (key.into(), value.into())));
    config
}

pub fn brokers(cluster: &Cluster) -> usize {
    let consumer: BaseConsumer = config(cluster, &[]).create().expect("the settings are valid");
    consumer.fetch_metadata(None, Duration::from_secs(1)).map_or(0, |metadata| metadata.brokers().len())
}

pub fn create_topic(
    cluster: &Cluster,
    partitions: usize,
    replicas: i32,
    settings: &[(&str, &str)],
) -> String {
    let admin: AdminClient<DefaultClientContext> =
        config(cluster, &[]).create().expect("the settings are valid");
    let name = fresh_name();
    let topic = NewTopic {
        config: settings.to_vec(),
        ..NewTopic::new(&name, partitions as i32, TopicReplication::Fixed(replicas))
    };
    let options = AdminOptions::new().request_timeout(Some(PATIENCE)).operation_timeout(Some(PATIENCE));
    block_on(admin.create_topics([&topic], &options))
        .expect("the server answers")
        .remove(0)
        .expect("it is made");
    name
}

/// Text that compresses to about a half. Each call gives another.
pub fn payloads(size: usize) -> impl Fn(usize) -> Vec<u8> + Sync {
    let noise = std::iter::successors(Some(1_u64), |it| {
        Some(it.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1))
    });
    let text =
        Vec::from_iter(noise.take(1 << 20).flat_map(|it| format!("\"key\":{:04x},", it >> 48).into_bytes()));
    move |nth| text[nth * size % (text.len() - size)..][..size].to_vec()
}

#[derive(Default)]
pub struct Acknowledged(AtomicUsize);

impl ClientContext for Acknowledged {}

impl ProducerContext for Acknowledged {
    type DeliveryOpaque = Box<std::thread::Thread>;

    fn delivery(&self, result: &DeliveryResult<'_>, sender: Self::DeliveryOpaque) {
        if let Err((error, _)) = result {
            eprintln!("a record is not delivered: {error}");
            std::process::abort();
        }
        self.0.fetch_add(1, Ordering::Release);
        sender.unpark();
    }
}

/// Idempotent, with `acks=all`.
pub struct Writer {
    pub producer: ThreadedProducer<Acknowledged>,
    sent: usize,
}

impl Writer {
    pub fn new(cluster: &Cluster, settings: &[(&str, &str)]) -> Self {
        let usual = [("enable.idempotence", "true"), ("message.timeout.ms", "0"), ("retry.backoff.ms", "10")];
        let producer =
            config(cluster, &[&usual, settings].concat()).create_with_context(Acknowledged::default());
        Self { producer: producer.expect("the settings are valid"), sent: 0 }
    }

    pub fn send(&mut self, topic: &str, partition: usize, value: &[u8]) {
        let sender = Box::new(std::thread::current());
        let mut record =
            BaseRecord::<(), _, _>::with_opaque_to(topic, sender).partition(partition as i32).payload(value);
        while let Err((error, returned)) = self.producer.send(record) {
            assert_eq!(error, KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull));
            std::thread::sleep(Duration::from_millis(1));
            record = returned;
        }
        self.sent += 1;
    }

    pub fn finish(&self) {
        use rdkafka::producer::Producer;
        let deadline = Instant::now() + PATIENCE;
        while self.producer.context().0.load(Ordering::Acquire) < self.sent {
            assert!(Instant::now() < deadline, "gave up waiting for an acknowledgement");
            std::thread::park_timeout(Duration::from_millis(100));
        }
    }

    /// The milliseconds until one record is acknowledged.
    pub fn round_trip(&mut self, topic: &str) -> f64 {
        let began = Instant::now();
        self.send(topic, 0, &[b'x'; 100]);
        self.finish();
        began.elapsed().as_secs_f64() * 1e3
    }
}

/// A member of a new group. Without `is_member` it takes partition 0 by itself.
pub fn reader(cluster: &Cluster, topic: &str, is_member: bool) -> BaseConsumer {
    let group = fresh_name();
    let settings =
        [("group.id", &*group), ("auto.offset.reset", "earliest"), ("fetch.queue.backoff.ms", "5")];
    let consumer: BaseConsumer = config(cluster, &settings).create().expect("the settings are valid");
    let mut first = TopicPartitionList::new();
    first.add_partition_offset(topic, 0, Offset::Beginning).expect("the offset is valid");
    if is_member { consumer.subscribe(&[topic]) } else { consumer.assign(&first) }
        .expect("the name is valid");
    consumer
}

pub fn read(consumer: &BaseConsumer, count: usize, mut take: impl FnMut(BorrowedMessage<'_>)) {
    let deadline = Instant::now() + PATIENCE;
    let next = || {
        assert!(Instant::now() < deadline, "gave up waiting for a record");
        consumer.poll(Duration::from_secs(1))?.ok()
    };
    std::iter::repeat_with(next).flatten().take(count).for_each(&mut take);
}

pub fn percentile(samples: &mut [f64], share: f64) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[((samples.len() - 1) as f64 * share) as usize]
}

pub fn dial(address: &str) -> std::io::Result<TcpStream> {
    let stream = TcpStream::connect(address)?;
    stream.set_nodelay(true).and_then(|()| stream.set_read_timeout(Some(PATIENCE))).map(|()| stream)
}

pub fn call<R: Request>(stream: &mut TcpStream, request: &R, version: i16) -> std::io::Result<R::Response> {
    let mut size = [0; 4];
    stream.write_all(&encode_request(request, version, 0, Some("versus")).bytes)?;
    stream.read_exact(&mut size)?;
    let mut payload = vec![0; u32::from_be_bytes(size) as usize];
    stream.read_exact(&mut payload)?;
    Ok(decode_response::<R>(&mut Reader::new(payload.into()), version).map_err(std::io::Error::other)?.1)
}
