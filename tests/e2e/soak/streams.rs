//! The soak's clients. A writer sends each number to every partition of its topic, and a reader expects them in order.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use super::pick;
use crate::harness::clients::{client, read, value_of};
use crate::harness::*;

pub const PARTITIONS: usize = 3;
const KEYS: usize = 500;
const WIDTH: usize = 500;
const PACE: Duration = Duration::from_millis(10);
const TRANSACTION_SIZE: usize = 10;
/// A writer waits rather than be further ahead of its reader, whose records retention would then take.
const MAX_LEAD: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Idempotent,
    /// One transaction in five is aborted, and its numbers are sent again.
    Transactional,
    /// Each number replaces an earlier one.
    Compacted,
}

pub struct Stream {
    kind: Kind,
    state: Arc<State>,
    writer: JoinHandle<()>,
    reader: JoinHandle<()>,
}

#[derive(Default)]
struct State {
    /// How many numbers have been sent or, in transactions, committed.
    written: AtomicUsize,
    read: [AtomicUsize; PARTITIONS],
    stops_writing: AtomicBool,
    stops_reading: AtomicBool,
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::Idempotent, Self::Transactional, Self::Compacted];

    pub fn topic(self) -> &'static str {
        ["idempotent", "transactional", "compacted"][self as usize]
    }

    pub fn settings(self) -> &'static [(&'static str, &'static str)] {
        match self {
            // The lag keeps the cleaner behind the reader.
            Self::Compacted => {
                &[("cleanup.policy", "compact"), ("min.compaction.lag.ms", "200000"), ("segment.ms", "30000")]
            }
            Self::Idempotent | Self::Transactional => &[("retention.ms", "200000"), ("segment.ms", "30000")],
        }
    }
}

impl Stream {
    pub fn start(cluster: &Cluster, kind: Kind) -> Self {
        // It would wait a minute for a frozen broker.
        let (config, state) =
            (client(cluster, &[("socket.timeout.ms", "5000"), ("log_level", "0")]), Arc::<State>::default());
        let spawn = |work: fn(ClientConfig, Kind, &State)| {
            let (config, state) = (config.clone(), Arc::clone(&state));
            thread::spawn(move || work(config, kind, &state))
        };
        Self { kind, writer: spawn(write), reader: spawn(follow), state }
    }

    /// Waits until a number that is yet to be written has been read from every partition.
    pub fn await_progress(&self) {
        let written = self.state.written.load(SeqCst);
        until(&format!("{} flows", self.kind.topic()), || {
            assert!(!self.writer.is_finished() && !self.reader.is_finished(), "a client has failed");
            self.state.least_read() > written
        });
    }

    pub fn verify(self, cluster: &Cluster) {
        let (topic, state) = (self.kind.topic(), &self.state);
        state.stops_writing.store(true, SeqCst);
        self.writer.join().unwrap();
        let written = state.written.load(SeqCst);
        until(&format!("all of {topic} is read"), || state.least_read() == written);
        state.stops_reading.store(true, SeqCst);
        self.reader.join().unwrap();
        for partition in 0..PARTITIONS {
            let kept = Vec::from_iter(read(cluster, topic, partition as i32).iter().map(number_in));
            assert!(!kept.is_empty(), "{topic}-{partition} has lost even its latest records");
            assert!(kept.is_sorted_by(|one, next| one < next), "{topic}-{partition} is out of order");
            if self.kind == Kind::Compacted {
                let latest = |numbers: &mut dyn Iterator<Item = usize>| {
                    BTreeMap::from_iter(numbers.map(|number| (key_of(number), number)))
                };
                assert_eq!(latest(&mut kept.iter().copied()), latest(&mut (0..written)));
            } else {
                assert!(
                    kept.iter().copied().eq(written - kept.len()..written),
                    "{topic}-{partition} has a gap"
                );
            }
            println!("{topic}-{partition}: {written} records read once and in order, {} kept", kept.len());
        }
    }
}

impl State {
    fn least_read(&self) -> usize {
        self.read.iter().map(|it| it.load(SeqCst)).min().unwrap()
    }
}

/// The first few have keys of their own, and so have to outlast every cleaning.
fn key_of(number: usize) -> usize {
    if number < KEYS { KEYS + number } else { number % KEYS }
}

fn number_in(message: &impl Message) -> usize {
    value_of(message).parse().expect("a record of an aborted transaction is never read")
}

fn write(mut config: ClientConfig, kind: Kind, state: &State) {
    config.set("enable.idempotence", "true").set("retry.backoff.ms", "20");
    let is_transactional = kind == Kind::Transactional;
    if is_transactional {
        config.set("transactional.id", "soak");
    }
    let producer: ThreadedProducer<DefaultProducerContext> = config.create().unwrap();
    let send = |number: usize, mark: &str| {
        let (key, value) = (key_of(number).to_string(), format!("{number:0WIDTH$}{mark}"));
        thread::sleep(PACE);
        (0..PARTITIONS as i32).try_for_each(|partition| {
            let record = BaseRecord::to(kind.topic()).partition(partition).key(&key).payload(&value);
            producer.send(record).map_err(|(error, _)| error)
        })
    };
    if is_transactional {
        persist(|| producer.init_transactions(PATIENCE)).unwrap();
    }
    while !state.stops_writing.load(SeqCst) {
        let next = state.written.load(SeqCst);
        if next > state.least_read() + MAX_LEAD {
            thread::sleep(PACE);
        } else if is_transactional {
            let mark = pick(&["", "", "", "", " aborted"]);
            producer.begin_transaction().unwrap();
            let is_sent = (next..next + TRANSACTION_SIZE).all(|number| send(number, mark).is_ok());
            // So that there is something to abort. librdkafka would also abort what the coordinator has never heard of.
            let is_sent = flush_unless_failed(&producer) && is_sent;
            if is_sent && mark.is_empty() && persist(|| producer.commit_transaction(PATIENCE)).is_ok() {
                state.written.fetch_add(TRANSACTION_SIZE, SeqCst);
            } else {
                persist(|| producer.abort_transaction(PATIENCE)).unwrap();
            }
        } else {
            send(next, "").unwrap();
            state.written.fetch_add(1, SeqCst);
        }
    }
    producer.flush(PATIENCE).unwrap();
}

/// False if the transaction has failed. librdkafka then sends nothing more, and a batch that it has put back for a
/// retry would hold up a flush until the batch expires.
fn flush_unless_failed(producer: &ThreadedProducer<DefaultProducerContext>) -> bool {
    let mut has_failed = false;
    until("the transaction's records are answered", || {
        if producer.flush(Duration::from_secs(1)).is_ok() {
            return true;
        }
        // Within a transaction this changes nothing, and its error gives the state.
        if let Err(KafkaError::Transaction(error)) = producer.begin_transaction()
            && error.txn_requires_abort()
        {
            println!("a transaction has failed with records left over: {error}");
            has_failed = true;
        }
        has_failed
    });
    !has_failed
}

/// Repeats a step of a transaction while its outcome is unknown.
fn persist(mut step: impl FnMut() -> KafkaResult<()>) -> KafkaResult<()> {
    let is_unknown = |outcome: &KafkaResult<()>| match outcome {
        Err(KafkaError::Transaction(error)) => error.is_retriable(),
        _ => false,
    };
    std::iter::repeat_with(&mut step).take(5).find(|outcome| !is_unknown(outcome)).expect("an outcome")
}

fn follow(mut config: ClientConfig, kind: Kind, state: &State) {
    config.set("group.id", kind.topic()).set("check.crcs", "true").set("auto.offset.reset", "error");
    let (consumer, mut all): (BaseConsumer, _) = (config.create().unwrap(), TopicPartitionList::new());
    all.add_partition_range(kind.topic(), 0, PARTITIONS as i32 - 1);
    all.set_all_offsets(Offset::Offset(0)).unwrap();
    consumer.assign(&all).unwrap();
    while !state.stops_reading.load(SeqCst) {
        // An error that it does not get over shows as a lack of progress.
        if let Some(Ok(message)) = consumer.poll(Duration::from_millis(100)) {
            let expected = state.read[message.partition() as usize].fetch_add(1, SeqCst);
            let place = (kind.topic(), message.partition(), message.offset());
            assert_eq!(number_in(&message), expected, "at {place:?}");
        }
    }
}
