//! A producer with up to five requests in flight, which retries as Java's does.
//!
//! After an error it hears out the requests in flight, and then sends again all that is not
//! acknowledged, in order. After a sequence error it gives those up and takes a new epoch (KIP-360).

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use klamm_protocol::batch::{BatchBuilder, Compression, add_to_sequence};
use klamm_protocol::messages::{
    ApiVersionsRequest, InitProducerIdRequest, PartitionProduceData, PartitionProduceResponse,
    ProduceRequest, TopicProduceData,
};
use klamm_protocol::{ErrorCode, NodeId, ProducerEpoch, TopicPartition};
use klamm_runtime::sim::Rng;
use klamm_runtime::time;

use super::{NO_SUCH_PARTITION, Role};
use crate::client::{Attempt, Client, Route, Setback};
use crate::ghost::{Batch, LogId, Moment, Sequence, require};
use crate::plan::Profile;
use crate::report::ACKED_RECORDS;
use crate::timeline::{self, What};
use crate::trace;

pub const FIRST_VERSION_WITH_ZSTD: i16 = 7;
const FIRST_VERSION_WITH_SOFTWARE: i16 = 3;
pub const ACKS_ALL: i16 = -1;
pub const SEQUENCE_ERRORS: [ErrorCode; 2] =
    [ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER, ErrorCode::UNKNOWN_PRODUCER_ID];
/// These can follow an append.
const INDEFINITE_ERRORS: [ErrorCode; 3] = [
    ErrorCode::NOT_LEADER_OR_FOLLOWER,
    ErrorCode::REQUEST_TIMED_OUT,
    ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND,
];
/// How often, and how many times, an eager producer looks whether its topic has been created.
const EAGER_LOOKS: (Duration, usize) = (Duration::from_millis(2), 250);

pub struct Producer {
    topic: String,
    acks: i16,
    is_idempotent: bool,
    most_in_flight: usize,
    longest_pause_ms: u64,
    /// Between the requests of one flight, in which time a leader can come or go.
    longest_gap_ms: u64,
    /// It writes to a topic the moment that it is created, before the leader knows of it.
    is_eager: bool,
    partition: Option<TopicPartition>,
    /// For the next batch.
    sequence: Option<Sequence>,
    /// From the oldest batch that is not acknowledged, each with whether it is.
    window: VecDeque<(Batch, bool)>,
}

impl Producer {
    pub fn draw(rng: &mut Rng, topic: &str) -> Self {
        let is_idempotent = !rng.one_in(3);
        Self {
            topic: topic.to_owned(),
            acks: if is_idempotent { ACKS_ALL } else { rng.pick(&[0, 1, ACKS_ALL]) },
            is_idempotent,
            most_in_flight: rng.pick(&[1, 2, 5, 5]),
            longest_pause_ms: rng.pick(&[150, 500, 1_000]),
            longest_gap_ms: rng.pick(&[0, 0, 3, 20]),
            is_eager: rng.one_in(2),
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

    /// Waits for a life of its topic that it has not heard of, and says whether one came.
    async fn await_creation(&self, client: &mut Client) -> bool {
        let (interval, looks) = EAGER_LOOKS;
        let simulation = client.simulation.clone();
        let exists = || simulation.oversight.borrow().image().topic(&self.topic).is_some();
        for _ in 0..if exists() { 0 } else { looks } {
            time::sleep(interval).await;
            if exists() {
                client.hear_first();
                return true;
            }
        }
        false
    }

    /// Sends the window, and hears all the replies. Says whether the leader was another, and was named.
    async fn fly(&mut self, client: &mut Client, log: &LogId, acks: i16) -> Attempt<bool> {
        let flight: Vec<_> = (0..self.window.len()).filter(|&index| !self.window[index].1).collect();
        let promise = client.promise(log);
        for &index in &flight {
            let batch = &self.window[index].0;
            let records = encode(client, batch);
            let request = request(client, acks, vec![(log, records)]);
            client.simulation.ghost().attempted(batch.id);
            client.send(&request, acks != 0).await?;
            if self.longest_gap_ms > 0 {
                client.pause(self.longest_gap_ms).await;
            }
        }
        if acks == 0 {
            self.window.clear();
            return Ok(false);
        }
        let (mut first_error, mut is_redirected, mut behind_gap) = (None, false, None);
        for index in flight {
            let (response, asked) = client.receive::<ProduceRequest>().await?;
            let answers: Vec<_> =
                response.responses.iter().flat_map(|topic| &topic.partition_responses).collect();
            require!("X1", answers.len() == 1, "a write to {log} has {} answers", answers.len());
            let (code, (batch, is_acked)) = (answers[0].error_code, &mut self.window[index]);
            judge(client, batch, acks, answers[0], asked)?;
            *is_acked = !code.is_error();
            require!(
                "P4",
                behind_gap != Some(index) || !SEQUENCE_ERRORS.contains(&code),
                "{:?} gets {code} from {log}, which has just put off the batch before it",
                batch.id
            );
            let is_put_off = code == ErrorCode::NOT_ENOUGH_REPLICAS || NO_SUCH_PARTITION.contains(&code);
            behind_gap = is_put_off.then_some(index + 1);
            if first_error.is_none() && SEQUENCE_ERRORS.contains(&code) {
                client.simulation.ghost().sequence_refused(batch.id, &promise)?;
            }
            let hint = &answers[0].current_leader;
            is_redirected |= client.take_hint(log, hint.leader_id, hint.leader_epoch);
            first_error = first_error.or(code.is_error().then_some(code));
        }
        if first_error.is_some_and(|code| SEQUENCE_ERRORS.contains(&code)) {
            self.window.clear();
            self.bump_epoch();
        }
        if first_error.is_none() || is_redirected { Ok(is_redirected) } else { Err(Setback::Retry) }
    }

    /// Sends the newest batch before its predecessor has ever been sent, as librdkafka can when the leader changes.
    async fn race(&self, client: &mut Client, log: &LogId) -> Attempt {
        let Some((batch, _)) = self.window.back() else { return Ok(()) };
        if batch.sequence.is_none_or(|sequence| sequence.first == 0) {
            return Ok(());
        }
        trace::count_work("batches sent ahead of their turn", 1);
        introduce(client, "librdkafka").await?;
        let records = encode(client, batch);
        client.simulation.ghost().attempted(batch.id);
        let (response, asked) = client.call(&request(client, ACKS_ALL, vec![(log, records)])).await?;
        for answer in response.responses.iter().flat_map(|topic| &topic.partition_responses) {
            let code = answer.error_code;
            let is_put_off = code.is_error() && !SEQUENCE_ERRORS.contains(&code);
            require!("P4", is_put_off, "{:?} is ahead of its turn, and gets {code} from {log}", batch.id);
            judge(client, batch, ACKS_ALL, answer, asked)?;
        }
        // Under that name, a sequence error without a reason would come a retry later.
        if client.rng.one_in(2) { introduce(client, "plain").await } else { Ok(()) }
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
        if self.is_idempotent && self.sequence.is_none() {
            client.connect_to_any().await?;
            self.init_producer_id(client).await?;
        }
        if self.is_eager && self.await_creation(client).await {
            trace::count_work("writes that race a topic's creation", 1);
        }
        let is_wanted = |Route { log: LogId { partition: name, .. }, .. }: &Route| {
            *name.topic == *self.topic && self.partition.as_ref().is_none_or(|own| own == name)
        };
        let log = client.connect_to_leader(is_wanted).await?;
        self.partition = Some(log.partition.clone());
        // In the end every topic must be seen to take writes.
        let acks = if client.simulation.healed.is_set() { ACKS_ALL } else { self.acks };
        for _ in 0..client.rng.range(1..=20) {
            let sent = self.window.len();
            self.fill_window(client, &log.partition);
            if self.window.len() >= sent + 2 && client.misbehaves(20) {
                self.race(client, &log).await?;
            }
            if self.fly(client, &log, acks).await? {
                break;
            }
            self.slide_window();
            if client.rng.one_in(50) {
                self.bump_epoch();
            }
            // In the end it must not outrun a follower that copies one batch at a time.
            let is_healed = client.simulation.healed.is_set();
            if is_healed && acks != ACKS_ALL {
                break;
            }
            client.pause(if is_healed { client.healed_pause_ms() } else { self.longest_pause_ms }).await;
        }
        if acks == 0 {
            // The node may have closed it, which is its only way to report an error.
            client.disconnect();
        }
        Ok(())
    }
}

async fn introduce(client: &mut Client, software: &str) -> Attempt {
    client.use_version::<ApiVersionsRequest>(FIRST_VERSION_WITH_SOFTWARE);
    let request =
        ApiVersionsRequest { client_software_name: software.into(), client_software_version: "1".into() };
    client.call(&request).await.map(drop)
}

/// L2: a leader takes one write, and commits it.
pub async fn write_once(client: &mut Client, log: &LogId, leader: NodeId) -> Attempt {
    client.connect_to(leader).await?;
    let mut producer = Producer::draw(&mut client.rng, &log.partition.topic);
    producer.window.push_back((compose(client, &log.partition, None), false));
    let is_redirected = producer.fly(client, log, ACKS_ALL).await?;
    if is_redirected { Err(Setback::Retry) } else { Ok(()) }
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
    for record in (0..batch.records.len()).map(|index| batch.record(index)) {
        builder.push_with_headers(
            record.timestamp,
            record.key.as_deref(),
            record.value.as_deref(),
            &record.headers,
        );
    }
    builder
}

pub fn any_compression(client: &mut Client) -> Compression {
    let has_zstd = client.version::<ProduceRequest>() >= FIRST_VERSION_WITH_ZSTD;
    match client.rng.pick(&Compression::ALL) {
        Compression::Zstd if !has_zstd => Compression::None,
        _ if client.rng.one_in(2) => Compression::None,
        compression => compression,
    }
}

pub fn encode(client: &mut Client, batch: &Batch) -> Bytes {
    builder(batch, any_compression(client)).build().to_bytes()
}

pub fn request(client: &Client, acks: i16, batches: Vec<(&LogId, Bytes)>) -> ProduceRequest {
    let topic_data = batches.into_iter().map(|(log, records)| TopicProduceData {
        name: log.partition.topic.to_string(),
        topic_id: log.topic_id,
        partition_data: vec![PartitionProduceData {
            index: log.partition.partition,
            records: Some(records.into()),
        }],
    });
    let timeout_ms = 1_500 + 2 * client.simulation.plan.cluster.replication_hold().as_millis() as i32;
    ProduceRequest { transactional_id: None, acks, timeout_ms, topic_data: topic_data.collect() }
}

/// Tells the ghost what became of one attempt to write a good batch.
pub fn judge(
    client: &mut Client,
    batch: &Batch,
    acks: i16,
    answer: &PartitionProduceResponse,
    asked: Moment,
) -> Attempt {
    let (code, simulation) = (answer.error_code, client.simulation.clone());
    timeline::about(client.node(), &batch.partition, || {
        let outcome = if code.is_error() { Err(code) } else { Ok(answer.base_offset) };
        What::Answered { client: client.name.clone(), acks, records: batch.records.len(), outcome }
    });
    let is_slow = code == ErrorCode::REQUEST_TIMED_OUT && simulation.plan.profile == Profile::Calm;
    require!("L2", !is_slow, "a write to {} times out, with no faults", batch.partition);
    if !code.is_error() {
        trace::count_work(ACKED_RECORDS, batch.records.len());
        let mut ghost = simulation.ghost();
        ghost.writer_got_through(&client.name, asked);
        return Ok(ghost.acknowledged(
            batch.id,
            (client.node(), asked),
            answer.base_offset,
            acks == ACKS_ALL,
        )?);
    }
    let is_definite = NO_SUCH_PARTITION.contains(&code)
        || (code == ErrorCode::NOT_ENOUGH_REPLICAS && acks == ACKS_ALL)
        || (SEQUENCE_ERRORS.contains(&code) && batch.sequence.is_some());
    if is_definite {
        simulation.ghost().refused(batch.id)?;
    }
    client.expect::<ProduceRequest>(
        code,
        if is_definite { std::slice::from_ref(&code) } else { &INDEFINITE_ERRORS },
    )
}
