//! A producer with up to five requests in flight, which retries as Java's does.
//!
//! After an error it hears out the requests in flight, and then sends again all that is not
//! acknowledged, in order. After a sequence error it gives those up and takes a new epoch (KIP-360).

use std::collections::VecDeque;

use bytes::Bytes;
use klamm_protocol::batch::{BatchBuilder, Compression, add_to_sequence};
use klamm_protocol::messages::{
    InitProducerIdRequest, PartitionProduceData, PartitionProduceResponse, ProduceRequest, TopicProduceData,
};
use klamm_protocol::{ErrorCode, ProducerEpoch, TopicPartition};
use klamm_runtime::sim::Rng;
use klamm_runtime::time;

use super::{NO_SUCH_PARTITION, Role};
use crate::client::{Attempt, Client, Setback};
use crate::ghost::{Batch, LogId, Moment, Sequence, require};
use crate::report::ACKED_RECORDS;
use crate::trace;

pub const FIRST_VERSION_WITH_ZSTD: i16 = 7;
const ACKS_ALL: i16 = -1;
const SEQUENCE_ERRORS: [ErrorCode; 2] =
    [ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER, ErrorCode::UNKNOWN_PRODUCER_ID];
/// These can follow an append.
const INDEFINITE_ERRORS: [ErrorCode; 2] = [ErrorCode::NOT_LEADER_OR_FOLLOWER, ErrorCode::REQUEST_TIMED_OUT];

pub struct Producer {
    topic: &'static str,
    acks: i16,
    is_idempotent: bool,
    most_in_flight: usize,
    longest_pause_ms: u64,
    partition: Option<TopicPartition>,
    /// For the next batch.
    sequence: Option<Sequence>,
    /// From the oldest batch that is not acknowledged, each with whether it is.
    window: VecDeque<(Batch, bool)>,
}

impl Producer {
    pub fn draw(rng: &mut Rng, topic: &'static str) -> Self {
        let is_idempotent = !rng.one_in(3);
        Self {
            topic,
            acks: if is_idempotent { ACKS_ALL } else { rng.pick(&[0, 1, ACKS_ALL]) },
            is_idempotent,
            most_in_flight: rng.pick(&[1, 2, 5, 5]),
            longest_pause_ms: rng.pick(&[100, 400, 1_000]),
            partition: None,
            sequence: None,
            window: VecDeque::new(),
        }
    }

    async fn init_producer_id(&mut self, client: &mut Client) -> Attempt {
        use ErrorCode as E;

        let request = InitProducerIdRequest { transactional_id: None, ..Default::default() };
        let (response, _) = client.call(&request).await?;
        client.expect::<InitProducerIdRequest>(response.error_code, &[E::COORDINATOR_LOAD_IN_PROGRESS])?;
        if response.error_code.is_error() {
            return Err(Setback::Retry);
        }
        client.simulation.ghost().producer_id_issued(response.producer_id)?;
        // A producer that a log has never seen may start anywhere, as after the expiry of its state.
        let first = if client.misbehaves(4) { i32::MAX - client.rng.range(0..=30) } else { 0 };
        self.sequence = Some(Sequence {
            producer: response.producer_id,
            epoch: response.producer_epoch,
            first,
            after: None,
        });
        Ok(())
    }

    fn fill_window(&mut self, client: &mut Client, partition: &TopicPartition) {
        for _ in self.window.len()..client.rng.range(1..=self.most_in_flight) {
            let batch = compose(client, partition, self.sequence);
            if let Some(sequence) = &mut self.sequence {
                let next = add_to_sequence(sequence.first, batch.records.len() as i32);
                trace::count_work("sequences that wrap", usize::from(next < sequence.first));
                (sequence.first, sequence.after) = (next, Some(batch.id));
            }
            self.window.push_back((batch, false));
        }
    }

    /// Sends the window, and hears all the replies.
    async fn fly(&mut self, client: &mut Client, log: &LogId, acks: i16) -> Attempt {
        let flight: Vec<_> = (0..self.window.len()).filter(|&index| !self.window[index].1).collect();
        for &index in &flight {
            let batch = &self.window[index].0;
            let request = request(acks, vec![(log, encode(client, batch))]);
            client.simulation.ghost().attempted(batch.id);
            client.send(&request, acks != 0).await?;
        }
        if acks == 0 {
            self.window.clear();
            return Ok(());
        }
        let mut first_error = None;
        for index in flight {
            let (response, asked) = client.receive::<ProduceRequest>().await?;
            let answers: Vec<_> =
                response.responses.iter().flat_map(|topic| &topic.partition_responses).collect();
            require!("X1", answers.len() == 1, "a write to {log} has {} answers", answers.len());
            let (code, (batch, is_acked)) = (answers[0].error_code, &mut self.window[index]);
            judge(client, batch, acks, answers[0], asked)?;
            *is_acked = !code.is_error();
            if first_error.is_none() && SEQUENCE_ERRORS.contains(&code) {
                client.simulation.ghost().sequence_refused(batch.id, log, asked)?;
            }
            first_error = first_error.or(code.is_error().then_some(code));
        }
        if first_error.is_some_and(|code| SEQUENCE_ERRORS.contains(&code)) {
            self.window.clear();
            self.bump_epoch();
        }
        first_error.map_or(Ok(()), |_| Err(Setback::Retry))
    }

    fn bump_epoch(&mut self) {
        if let Some(sequence) = &mut self.sequence {
            (sequence.epoch, sequence.first, sequence.after) = (ProducerEpoch(sequence.epoch.0 + 1), 0, None);
        }
    }

    fn slide_window(&mut self) {
        while self.window.pop_front_if(|(_, is_acked)| *is_acked).is_some() {}
    }
}

impl Role for Producer {
    async fn round(&mut self, client: &mut Client) -> Attempt {
        self.slide_window();
        // A topic that was made anew may have fewer partitions, so it cannot insist for ever.
        if client.rng.one_in(if self.window.is_empty() { 4 } else { 30 }) {
            (self.partition, self.sequence) = (None, None);
            self.window.clear();
        }
        let is_wanted = |name: &TopicPartition| {
            *name.topic == *self.topic && self.partition.as_ref().is_none_or(|own| own == name)
        };
        let log = client.connect_to_leader(is_wanted).await?;
        self.partition = Some(log.partition.clone());
        if self.is_idempotent && self.sequence.is_none() {
            self.init_producer_id(client).await?;
        }
        // In the end every topic must be seen to take writes.
        let acks = if client.simulation.healed.get() { ACKS_ALL } else { self.acks };
        for _ in 0..client.rng.range(1..=20) {
            self.fill_window(client, &log.partition);
            self.fly(client, &log, acks).await?;
            self.slide_window();
            if client.rng.one_in(50) {
                self.bump_epoch();
            }
            client.pause(self.longest_pause_ms).await;
        }
        if acks == 0 {
            // The node may have closed it, which is its only way to report an error.
            client.disconnect();
        }
        Ok(())
    }
}

/// A batch that is small enough for any topic, with timestamps that are not in order.
pub fn compose(client: &mut Client, partition: &TopicPartition, sequence: Option<Sequence>) -> Batch {
    let rng = &mut client.rng;
    let (count, spread_ms, padding) = (rng.range(1..=6), rng.pick(&[0, 50, 3_000]), rng.pick(&[0, 20, 110]));
    let shape: Vec<_> = (0..count)
        .map(|_| (time::wall_ms() + rng.range(-spread_ms..=spread_ms), rng.range(0..=padding)))
        .collect();
    client.simulation.ghost().compose(partition, sequence, &shape)
}

pub fn builder(batch: &Batch, compression: Compression) -> BatchBuilder {
    let mut builder = BatchBuilder::new().compression(compression);
    if let Some(Sequence { producer, epoch, first, .. }) = batch.sequence {
        builder = builder.producer(producer, epoch, first);
    }
    for (timestamp, value) in &batch.records {
        builder.push(*timestamp, (value.len() % 2 == 0).then_some(b"key"), Some(value));
    }
    builder
}

pub fn encode(client: &mut Client, batch: &Batch) -> Bytes {
    let has_zstd = client.version::<ProduceRequest>() >= FIRST_VERSION_WITH_ZSTD;
    let compression = match client.rng.pick(&Compression::ALL) {
        Compression::Zstd if !has_zstd => Compression::None,
        _ if client.rng.one_in(2) => Compression::None,
        compression => compression,
    };
    builder(batch, compression).build().to_bytes()
}

pub fn request(acks: i16, batches: Vec<(&LogId, Bytes)>) -> ProduceRequest {
    let topic_data = batches.into_iter().map(|(log, records)| TopicProduceData {
        name: log.partition.topic.to_string(),
        topic_id: log.topic_id,
        partition_data: vec![PartitionProduceData {
            index: log.partition.partition,
            records: Some(records.into()),
        }],
    });
    ProduceRequest { transactional_id: None, acks, timeout_ms: 1_500, topic_data: topic_data.collect() }
}

/// Tells the ghost what became of one attempt to write a good batch.
pub fn judge(
    client: &Client,
    batch: &Batch,
    acks: i16,
    answer: &PartitionProduceResponse,
    asked: Moment,
) -> Attempt {
    let (code, mut ghost) = (answer.error_code, client.simulation.ghost());
    if !code.is_error() {
        trace::count_work(ACKED_RECORDS, batch.records.len());
        ghost.acknowledged(batch.id, asked, answer.base_offset, acks == ACKS_ALL)?;
    } else if NO_SUCH_PARTITION.contains(&code)
        || (SEQUENCE_ERRORS.contains(&code) && batch.sequence.is_some())
    {
        ghost.refused(batch.id)?;
    } else {
        client.expect::<ProduceRequest>(code, &INDEFINITE_ERRORS)?;
    }
    Ok(())
}
