//! Produce. Validating and appending are the ordered stage; only the wait for the acknowledgement overlaps.
//!
//! The batches that begin a transaction in their partitions are put aside, and verified together (KIP-890).

use bytes::Bytes;
use klamm_clock::millis;
use klamm_hooks::mutant;
use klamm_metadata::Topic;
use klamm_protocol::batch::{self, Invalid, Rules, TimestampType, ValidBatch};
use klamm_protocol::messages::{
    BatchIndexAndErrorMessage, PartitionProduceResponse, ProduceLeaderIdAndEpoch, ProduceNodeEndpoint,
    ProduceRequest, ProduceResponse, TopicProduceResponse,
};
use klamm_protocol::{ApiKey, ErrorCode, Offset, Refusal, TopicPartition};
use klamm_runtime::time::{self, Now};
use klamm_txn::Producer;

use super::call::Responder;
use super::leader_hints::LeaderHints;
use super::rights::{Operation, Resource};
use super::{Arc, Broker, Call, Outcome};
use crate::broker::{Acks, Commit, Partition, Pass, Receipt, Source, View};
use crate::coordinator::{Claim, verify};

/// Older clients do not know KAFKA_STORAGE_ERROR, and would not retry it.
const FIRST_VERSION_WITH_STORAGE_ERROR: i16 = 4;
const FIRST_VERSION_WITH_ZSTD: i16 = 7;
const FIRST_VERSION_WITH_TRANSACTION_ABORTABLE: i16 = 11;
/// A transactional producer sends it only if it has seen `transaction.version` 2, and then adds no partitions itself.
const FIRST_VERSION_THAT_JOINS_TRANSACTIONS: i16 = 12;
const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 13;
/// The one client that may write to Kafka's own topics.
const ADMIN_CLIENT_ID: &str = "__admin_client";

pub(super) async fn handle(broker: Arc<Broker>, call: Call, request: ProduceRequest) -> Outcome {
    let (view, responder) = (broker.view(), call.responder());
    let writer = Writer {
        broker: &broker,
        view: &view,
        call: &call,
        acks: request.acks,
        transactional_id: request.transactional_id.as_deref(),
    };
    let (mut response, mut commits, mut unverified) = (ProduceResponse::default(), Vec::new(), Vec::new());
    let owns_transaction = check_transactional_id(&call, &request);
    let may_write = |name: &str| call.rights.need(Operation::Write, Resource::Topic(name));
    let gaps = &call.notes().gaps;
    for data in request.topic_data {
        let topic = owns_transaction.and_then(|()| match call.version {
            FIRST_VERSION_WITH_TOPIC_IDS.. => {
                view.topic_by_id(data.topic_id).and_then(|topic| may_write(&topic.name).map(|()| topic))
            }
            _ => may_write(&data.name).and_then(|()| view.topic(&data.name)),
        });
        let mut answers = Vec::with_capacity(data.partition_data.len());
        for partition in data.partition_data {
            let records = partition.records.unwrap_or_default().into_bytes();
            let place = (response.responses.len(), answers.len());
            let turn = gaps.place((&data.name, data.topic_id), partition.index, &records);
            let (mut answer, commit) = match writer.prepare(topic, partition.index, records).await {
                Ok(write) if write.pass.is_some_and(|pass| pass.needs_verifying()) => {
                    unverified.push((place, write));
                    Written::default()
                }
                Ok(write) => {
                    writer.append(write, turn.as_ref().is_some_and(|turn| turn.may_have_overtaken)).await
                }
                Err(answer) => (answer, None),
            };
            if let Some(turn) = turn {
                gaps.settle(turn, &mut answer);
            }
            commits.extend(commit.map(|commit| (place, commit)));
            answers.push(answer);
        }
        response.responses.push(TopicProduceResponse {
            name: data.name,
            topic_id: data.topic_id,
            partition_responses: answers,
        });
    }
    if !unverified.is_empty() {
        for (place @ (topic, partition), (answer, commit)) in
            Box::pin(writer.verify_and_append(unverified)).await
        {
            response.responses[topic].partition_responses[partition] = answer;
            commits.extend(commit.map(|commit| (place, commit)));
        }
    }
    if request.acks == 0 {
        count_errors(&broker, &response);
        return unanswered(&response);
    }
    let listener = Arc::clone(&call.peer.listener);
    if commits.is_empty() {
        return reply(&broker, responder, response, LeaderHints::new(view, &listener));
    }
    let deadline = time::instant() + millis(request.timeout_ms);
    Outcome::Pending(Box::pin(async move {
        for ((topic, partition), commit) in commits {
            if let Err(code) = commit.wait_until(deadline).await {
                response.responses[topic].partition_responses[partition].error_code =
                    code_at(responder.version, code);
            }
        }
        reply(&broker, responder, response, LeaderHints::new(broker.view(), &listener))
    }))
}

/// A valid request has one batch for each partition.
fn check_transactional_id(call: &Call, request: &ProduceRequest) -> Result<(), ErrorCode> {
    let Some(id) = request.transactional_id.as_ref().filter(|_| call.rights.is_restricted()) else {
        return Ok(());
    };
    let records =
        request.topic_data.iter().flat_map(|topic| &topic.partition_data).filter_map(|it| it.records.clone());
    let mut batches = records.filter_map(|records| batch::batches(records.into_bytes()).next()?.ok());
    match batches.any(|batch| batch.header().is_transactional()) {
        true => call.rights.need(Operation::Write, Resource::TransactionalId(id)),
        false => Ok(()),
    }
}

fn count_errors(broker: &Broker, response: &ProduceResponse) {
    let answers = response.responses.iter().flat_map(|topic| &topic.partition_responses);
    answers.for_each(|answer| broker.counters.note_answer(ApiKey::PRODUCE, answer.error_code));
}

fn reply(
    broker: &Broker,
    responder: Responder,
    mut response: ProduceResponse,
    mut hints: LeaderHints,
) -> Outcome {
    count_errors(broker, &response);
    for TopicProduceResponse { name, topic_id, partition_responses } in &mut response.responses {
        for answer in partition_responses {
            let hint = hints.find(
                answer.error_code,
                |image| image.topic_by_id(*topic_id).or(image.topic(name)),
                answer.index,
            );
            if let Some((leader_id, leader_epoch)) = hint {
                answer.current_leader = ProduceLeaderIdAndEpoch { leader_id, leader_epoch };
            }
        }
    }
    response.node_endpoints =
        hints.endpoints(|node_id, host, port, rack| ProduceNodeEndpoint { node_id, host, port, rack });
    responder.reply::<ProduceRequest>(&response)
}

struct Writer<'a> {
    broker: &'a Broker,
    view: &'a View,
    call: &'a Call,
    acks: i16,
    transactional_id: Option<&'a str>,
}

/// A partition's answer, and the wait that has to end well before it is sent.
type Written = (PartitionProduceResponse, Option<Commit>);

/// Which topic of the response, and which of its partitions.
type Place = (usize, usize);

/// A valid batch, and where it goes.
struct Write<'a> {
    topic: &'a Topic,
    index: i32,
    partition: &'a Arc<Partition>,
    acks: Acks,
    batch: ValidBatch,
    pass: Option<Pass>,
    now: Now,
}

impl<'a> Writer<'a> {
    async fn prepare(
        &self,
        topic: Result<&'a Topic, ErrorCode>,
        index: i32,
        records: Bytes,
    ) -> Result<Write<'a>, PartitionProduceResponse> {
        let (topic, partition, acks) = self
            .admit(topic, index, &records)
            .map_err(|refusal| answer_of(index, refusal, self.call.version))?;
        let now = time::now();
        match self.validate(partition, records, now).await {
            Ok((batch, pass)) => Ok(Write { topic, index, partition, acks, batch, pass, now }),
            Err(refusal) => Err(self.refuse(partition, index, refusal).await),
        }
    }

    async fn refuse(
        &self,
        partition: &Partition,
        index: i32,
        refusal: impl Into<Invalid>,
    ) -> PartitionProduceResponse {
        // Tells an idempotent producer whether retention explains its error (KIP-360).
        let log_start_offset = partition.log_start().await;
        PartitionProduceResponse { log_start_offset, ..answer_of(index, refusal.into(), self.call.version) }
    }

    /// The checks that need no look at the records, in Kafka's order.
    fn admit(
        &self,
        topic: Result<&'a Topic, ErrorCode>,
        index: i32,
        records: &[u8],
    ) -> Result<(&'a Topic, &'a Arc<Partition>, Acks), Invalid> {
        let topic = topic?;
        let partition = self.view.partition_of(topic, index)?;
        batch::check_framing(records, self.allows_zstd())?;
        let acks = match self.acks {
            0 | 1 => Acks::Leader,
            -1 => Acks::All,
            _ => return Err(ErrorCode::INVALID_REQUIRED_ACKS.into()),
        };
        if topic.is_internal() && self.call.client_id != ADMIN_CLIENT_ID {
            let message = format!("{} is an internal topic, which only brokers write to", topic.name);
            return Err(Refusal::new(ErrorCode::INVALID_TOPIC_EXCEPTION, message).into());
        }
        if topic.partition(index).and_then(|partition| partition.leader) != Some(self.view.config.node_id) {
            return Err(ErrorCode::NOT_LEADER_OR_FOLLOWER.into());
        }
        Ok((topic, partition, acks))
    }

    /// The pass is there if the batch is part of a transaction.
    async fn validate(
        &self,
        partition: &Partition,
        records: Bytes,
        now: Now,
    ) -> Result<(ValidBatch, Option<Pass>), Invalid> {
        let rules = Rules { allow_zstd: self.allows_zstd(), ..partition.rules() };
        let batch = self.broker.inflation.validate(records, rules, now.wall_ms).await?;
        if !batch.header().is_transactional() {
            return Ok((batch, None));
        }
        if self.transactional_id.is_none() {
            let message = "a transactional batch needs a transactional id";
            return Err(Refusal::new(ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED, message).into());
        }
        // With an epoch for each transaction, each begins at sequence 0.
        let first_sequence = if self.joins_transactions() { 0 } else { batch.header().base_sequence };
        let pass = partition.issue_pass(producer_of(&batch), Some(first_sequence)).await?;
        Ok((batch, Some(pass)))
    }

    async fn verify_and_append(&self, writes: Vec<(Place, Write<'a>)>) -> Vec<(Place, Written)> {
        let producer = producer_of(&writes[0].1.batch);
        let claim = Claim {
            transactional_id: self.transactional_id.unwrap_or_default().to_owned(),
            producer_id: producer.id,
            producer_epoch: producer.epoch,
            joins: self.joins_transactions(),
        };
        let name_of = |write: &Write| TopicPartition::new(Arc::clone(&write.topic.name), write.index);
        let mut refusals = Default::default();
        if claim.is_checked(self.broker) && (claim.joins || !mutant!("transaction-unverified")) {
            let passes = writes.iter().filter_map(|(_, write)| write.pass);
            let least_epoch = passes.map(|pass| pass.coordinator_epoch).max().unwrap_or_default();
            let partitions = writes.iter().map(|(_, write)| name_of(write)).collect();
            refusals = verify(self.broker, &claim, partitions, least_epoch).await;
        }
        let mut written = Vec::with_capacity(writes.len());
        for (place, write) in writes {
            let refusal = if producer_of(&write.batch) == producer {
                refusals.get(&name_of(&write)).cloned()
            } else {
                let message = "the batches of a request must all be of one producer id and epoch";
                Some(Refusal::new(ErrorCode::INVALID_PRODUCER_ID_MAPPING, message))
            };
            written.push(match refusal {
                Some(refusal) => (place, (self.refuse(write.partition, write.index, refusal).await, None)),
                None => (place, self.append(write, false).await),
            });
        }
        written
    }

    async fn append(&self, write: Write<'a>, may_have_overtaken: bool) -> Written {
        let Write { index, partition, acks, batch, pass, now, .. } = write;
        let source = if may_have_overtaken { Source::ProducerOutOfTurn } else { Source::Producer(pass) };
        let is_stamped = batch.header().timestamp_type() == TimestampType::LogAppendTime;
        let Receipt { appended, log_start, commit } =
            match partition.append(source, batch, acks, None, now).await {
                Ok(receipt) => receipt,
                Err(refusal) => return (self.refuse(partition, index, refusal).await, None),
            };
        let answer = PartitionProduceResponse {
            index,
            base_offset: appended.base_offset,
            log_append_time_ms: if is_stamped { appended.max_timestamp } else { -1 },
            log_start_offset: log_start,
            ..Default::default()
        };
        (answer, commit)
    }

    fn joins_transactions(&self) -> bool {
        self.call.version >= FIRST_VERSION_THAT_JOINS_TRANSACTIONS
    }

    fn allows_zstd(&self) -> bool {
        self.call.version >= FIRST_VERSION_WITH_ZSTD
    }
}

fn producer_of(batch: &ValidBatch) -> Producer {
    Producer { id: batch.header().producer_id, epoch: batch.header().producer_epoch }
}

fn answer_of(index: i32, refusal: Invalid, version: i16) -> PartitionProduceResponse {
    let record_errors = refusal.record_errors.into_iter().map(|error| BatchIndexAndErrorMessage {
        batch_index: error.index,
        batch_index_error_message: Some(error.message),
    });
    PartitionProduceResponse {
        index,
        error_code: code_at(version, refusal.code),
        error_message: Some(refusal.message).filter(|message| !message.is_empty()),
        record_errors: record_errors.collect(),
        base_offset: Offset::NONE,
        ..Default::default()
    }
}

fn code_at(version: i16, code: ErrorCode) -> ErrorCode {
    match code {
        ErrorCode::KAFKA_STORAGE_ERROR if version < FIRST_VERSION_WITH_STORAGE_ERROR => {
            ErrorCode::NOT_LEADER_OR_FOLLOWER
        }
        ErrorCode::TRANSACTION_ABORTABLE if version < FIRST_VERSION_WITH_TRANSACTION_ABORTABLE => {
            ErrorCode::INVALID_TXN_STATE
        }
        // A code that every producer retries, and without asking for metadata.
        ErrorCode::COORDINATOR_NOT_AVAILABLE => ErrorCode::NOT_ENOUGH_REPLICAS,
        ErrorCode::CONCURRENT_TRANSACTIONS if version < FIRST_VERSION_THAT_JOINS_TRANSACTIONS => {
            ErrorCode::NOT_ENOUGH_REPLICAS
        }
        _ => code,
    }
}

/// With acks=0, closing the connection is the only way to make the producer look at the metadata again.
fn unanswered(response: &ProduceResponse) -> Outcome {
    let mut answers = response
        .responses
        .iter()
        .flat_map(|topic| topic.partition_responses.iter().map(move |answer| (topic, answer)));
    answers.find(|(_, answer)| answer.error_code.is_error()).map_or(Outcome::Silent, |(topic, answer)| {
        let name = topic.topic_id.known().map_or_else(|| format!("{:?}", topic.name), |id| id.to_string());
        Outcome::Close(format!(
            "its write with acks=0 to partition {} of {name} failed with {}",
            answer.index, answer.error_code
        ))
    })
}
