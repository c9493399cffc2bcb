//! The batches of a transaction. Those for one leader fly together, in as many requests as one partition has.

use klamm_protocol::batch::add_to_sequence;
use klamm_protocol::messages::{PartitionProduceResponse, ProduceRequest, ProduceResponse};
use klamm_protocol::{ErrorCode, NodeId};

use super::session::{Session, Transaction};
use super::{FENCED, Failure, NOT_OPEN, Progress, back_off, late, watch};
use crate::client::{Attempt, Client, Setback};
use crate::ghost::{Batch, Identity, LogId, Moment, Sequence, Violation};
use crate::trace;
use crate::workload::producer::{self, ACKS_ALL, SEQUENCE_ERRORS};

const FIRST_PRODUCE_THAT_ADDS: i16 = 12;
/// After so many setbacks the delivery has timed out.
const MOST_SETBACKS: u32 = 8;
/// A delivery that times out in flight does so within this long, while the leader may still be verifying it.
const LONGEST_OVERDUE_MS: u64 = 60;

/// In the order of their sequences.
type Pending = Vec<(LogId, Batch)>;

impl Session {
    /// Writes a batch to each of `logs`.
    pub async fn write(&mut self, client: &mut Client, txn: &mut Transaction, logs: &[LogId]) -> Progress {
        self.add_partitions(client, txn, logs).await?;
        let mut pending: Pending =
            logs.iter().map(|log| (log.clone(), self.compose(client, txn, log))).collect();
        let mut setbacks = 0;
        while !pending.is_empty() {
            let goes_on = match self.fly(client, txn, &mut pending).await {
                Ok(goes_on) => goes_on,
                Err(setback) => {
                    setbacks += 1;
                    back_off(client, setback, setbacks).await?;
                    setbacks < MOST_SETBACKS
                }
            };
            if !goes_on {
                self.needs_new_epoch = true;
                return Err(Failure::Abortable);
            }
        }
        Ok(())
    }

    fn compose(&mut self, client: &mut Client, txn: &Transaction, log: &LogId) -> Batch {
        let Identity { producer, epoch } = txn.identity;
        let sequence = self.sequences.entry(log.partition.clone()).or_insert_with(|| {
            // Under the old protocol, a producer that a log has never seen may start anywhere.
            let is_late = !txn.is_bumping && client.misbehaves(12);
            let first = if is_late { i32::MAX - client.rng.range(0..=10) } else { 0 };
            Sequence { producer, epoch, first, after: None }
        });
        let batch = producer::compose(client, &log.partition, Some(*sequence));
        let next = add_to_sequence(sequence.first, batch.records.len() as i32);
        (sequence.first, sequence.after) = (next, Some(batch.id));
        client.simulation.ghost().txns.include(txn.id, batch.id);
        batch
    }

    /// Sends what is pending for one leader, and drops what it acknowledges. Says whether the transaction can go on.
    async fn fly(&mut self, client: &mut Client, txn: &Transaction, pending: &mut Pending) -> Attempt<bool> {
        let leader = client.connect_to_leader_of(&pending[0].0).await?;
        let requests = in_requests(client, leader, pending);
        // Under the old protocol no epoch fences a write that the abort then overtakes.
        if client.misbehaves(if txn.is_bumping { 40 } else { 5 }) {
            trace::count_fault("transactional writes given up in flight", 1);
            let send = self.lone_flight(client, txn, &requests[0]);
            self.stragglers.leave_behind(client, 0, send);
            client.pause(LONGEST_OVERDUE_MS).await;
            return Ok(false);
        }
        if self.stragglers.is_due(client) {
            let send = self.lone_flight(client, txn, &requests[0]);
            self.stragglers.hold_back(client, send);
            // Its delivery may time out without a retry.
            if client.rng.one_in(2) {
                return Ok(false);
            }
            client.connect_to(leader).await?;
        }

        if client.misbehaves(5) {
            self.onlooker = Some(watch::tail(client, leader, requests[0][0].0.clone()).await?);
        }

        let promises: Vec<_> = requests[0].iter().map(|(log, _)| client.promise(log)).collect();
        for batches in &requests {
            let request = self.request(client, txn, batches);
            batches.iter().for_each(|(_, batch)| client.simulation.ghost().attempted(batch.id));
            client.send(&request, true).await?;
        }
        // The first error of each partition. Those after it only follow from it.
        let mut errors = vec![ErrorCode::NONE; promises.len()];
        for batches in &requests {
            let (response, asked) = client.receive::<ProduceRequest>().await?;
            for (log, batch) in batches {
                let answer = answer(&response, log)?;
                judge(client, batch, answer, asked)?;
                pending.retain(|(_, other)| other.id != batch.id || answer.error_code.is_error());
                let index =
                    promises.iter().position(|it| it.log == *log).expect("the first request has each log");
                if errors[index].is_ok() {
                    errors[index] = answer.error_code;
                    let mut ghost = client.simulation.ghost();
                    if SEQUENCE_ERRORS.contains(&errors[index])
                        && !ghost.txns.is_touched(txn.identity.producer)
                    {
                        ghost.sequence_refused(batch.id, &promises[index])?;
                    }
                }
            }
        }
        let is_final =
            |code| FENCED.contains(code) || NOT_OPEN.contains(code) || SEQUENCE_ERRORS.contains(code);
        if errors.iter().any(is_final) {
            return Ok(false);
        } else if errors.iter().any(|code| code.is_error()) {
            return Err(Setback::Retry);
        }
        let log = promises[0].log.clone();
        if client.misbehaves(12) {
            watch::describe_producer(client, &log, txn.id, txn.identity).await?;
        }
        // The marker that gave this transaction its epoch is the hardest to tell from its own.
        let marker = client.simulation.ghost().last_strict_marker(&log, txn.identity.producer);
        if let Some(marker) = marker
            && (self.stragglers.is_due(client) || (marker.identity == txn.identity && client.misbehaves(2)))
        {
            self.stragglers
                .hold_back(client, async move |client| late::repeat_marker(client, log, marker).await);
        }
        Ok(true)
    }

    /// One request, for a connection that is left behind.
    fn lone_flight(
        &self,
        client: &mut Client,
        txn: &Transaction,
        batches: &Pending,
    ) -> impl AsyncFnOnce(&mut Client) -> Attempt + use<> {
        let (request, batches) = (self.request(client, txn, batches), batches.clone());
        async move |client: &mut Client| {
            batches.iter().for_each(|(_, batch)| client.simulation.ghost().attempted(batch.id));
            let (response, asked) = client.call(&request).await?;
            batches.iter().try_for_each(|(log, batch)| judge(client, batch, answer(&response, log)?, asked))
        }
    }

    fn request(&self, client: &mut Client, txn: &Transaction, batches: &Pending) -> ProduceRequest {
        client.keep_version_in::<ProduceRequest>(txn.versions(FIRST_PRODUCE_THAT_ADDS));
        let mut encode = |batch| {
            producer::builder(batch, producer::any_compression(client)).transactional().build().to_bytes()
        };
        let batches = batches.iter().map(|(log, batch)| (log, encode(batch))).collect();
        ProduceRequest {
            transactional_id: Some(self.id.clone()),
            ..producer::request(client, ACKS_ALL, batches)
        }
    }
}

/// The nth request has the nth batch of each partition that `leader` is taken to lead.
fn in_requests(client: &Client, leader: NodeId, pending: &Pending) -> Vec<Pending> {
    let mut requests = vec![Pending::new(); pending.len()];
    for (index, (log, batch)) in pending.iter().enumerate() {
        if client.route(log).is_some_and(|route| route.leader == Some(leader)) {
            let nth = pending[..index].iter().filter(|(earlier, _)| earlier == log).count();
            requests[nth].push((log.clone(), batch.clone()));
        }
    }
    requests.retain(|batches| !batches.is_empty());
    requests
}

fn answer<'a>(response: &'a ProduceResponse, log: &LogId) -> Result<&'a PartitionProduceResponse, Violation> {
    let topics = response
        .responses
        .iter()
        .filter(|it| it.topic_id == log.topic_id || *it.name == *log.partition.topic);
    let found =
        topics.flat_map(|topic| &topic.partition_responses).find(|it| it.index == log.partition.partition);
    found.ok_or_else(|| Violation::new("X1", format!("a write to {log} has no answer")))
}

fn judge(client: &mut Client, batch: &Batch, answer: &PartitionProduceResponse, asked: Moment) -> Attempt {
    let Sequence { producer, epoch, .. } = batch.sequence.expect("it is transactional");
    let (code, simulation) = (answer.error_code, client.simulation.clone());
    if FENCED.contains(&code) || NOT_OPEN.contains(&code) || code == ErrorCode::CONCURRENT_TRANSACTIONS {
        trace::count_work("transactional writes refused", 1);
        let mut ghost = simulation.ghost();
        // The leader may have asked any node that took itself for the coordinator.
        if FENCED.contains(&code) && ghost.coordinators_have_stayed() {
            ghost.txns.turned_away(Identity { producer, epoch }, code, false)?;
        }
        return Ok(ghost.refused(batch.id)?);
    }
    // After a loss an epoch can be handed out again, and then a batch can pass for another's retry.
    if code.is_ok() && simulation.ghost().txns.is_touched(producer) {
        return Ok(());
    }
    producer::judge(client, batch, ACKS_ALL, answer, asked)
}
