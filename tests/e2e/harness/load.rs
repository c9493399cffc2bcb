//! An idempotent producer that writes to every partition of a topic while a test does its worst.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::clients::{Servers, Writer, numbered, read_values};
use super::until;

const PACE: Duration = Duration::from_millis(5);
const WIDTH: usize = 50;
/// It waits rather than have more records than this unacknowledged.
const MAX_OUTSTANDING: usize = 1000;

pub struct Load {
    topic: String,
    partitions: usize,
    writer: Arc<Writer>,
    /// How many records each partition has been sent.
    sent: Arc<AtomicUsize>,
    /// Dropping it ends the thread.
    running: mpsc::Sender<()>,
    thread: JoinHandle<()>,
}

impl Load {
    /// Returns once writes are being acknowledged.
    pub fn start(servers: &impl Servers, topic: &str, partitions: usize) -> Self {
        Self::with_in_flight(servers, topic, partitions, "5")
    }

    /// For partitions whose lead passes to Kafka. With several batches in flight, librdkafka can then send a late one
    /// first, and at Kafka's refusal repeat an earlier one that is stored.
    pub fn start_without_pipelining(servers: &impl Servers, topic: &str, partitions: usize) -> Self {
        Self::with_in_flight(servers, topic, partitions, "1")
    }

    fn with_in_flight(servers: &impl Servers, topic: &str, partitions: usize, in_flight: &str) -> Self {
        let settings = [
            ("max.in.flight.requests.per.connection", in_flight),
            ("enable.idempotence", "true"),
            ("acks", "all"),
            ("retry.backoff.ms", "10"),
            // It would wait a minute for a frozen broker, also to ask who leads in its place.
            ("socket.timeout.ms", "3000"),
        ];
        let (writer, sent) = (Arc::new(Writer::new(servers, &settings)), Arc::new(AtomicUsize::new(0)));
        let (running, stop) = mpsc::channel();
        let thread = thread::spawn({
            let (writer, sent, topic) = (Arc::clone(&writer), Arc::clone(&sent), topic.to_owned());
            move || {
                while stop.recv_timeout(PACE) == Err(RecvTimeoutError::Timeout) {
                    if sent.load(Ordering::SeqCst) * partitions < writer.finished() + MAX_OUTSTANDING {
                        let next = sent.fetch_add(1, Ordering::SeqCst);
                        let value = numbered(next..next + 1, WIDTH);
                        (0..partitions)
                            .for_each(|partition| writer.send_all(&topic, partition as i32, &value));
                    }
                }
            }
        });
        let load = Self { topic: topic.into(), partitions, writer, sent, running, thread };
        load.await_progress();
        load
    }

    /// Waits until every partition has acknowledged a record that is yet to be sent.
    #[track_caller]
    pub fn await_progress(&self) {
        let sent = self.sent.load(Ordering::SeqCst) as i64;
        until("every partition takes writes", || {
            (0..self.partitions).all(|partition| self.writer.last_offset(partition as i32) >= Some(sent))
        });
    }

    /// Requires that every record was acknowledged, and is there once and in its place.
    #[track_caller]
    pub fn verify(self, servers: &impl Servers) {
        drop(self.running);
        self.thread.join().unwrap();
        let values = numbered(0..self.sent.load(Ordering::SeqCst), WIDTH);
        assert_eq!(self.writer.offsets().len(), self.partitions * values.len());
        for partition in 0..self.partitions {
            let found = read_values(servers, &self.topic, partition as i32);
            assert!(found == values, "partition {partition} has {} of {} records", found.len(), values.len());
        }
    }
}
