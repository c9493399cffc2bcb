//! Produce. Validating and appending are the ordered stage; only the wait for the acknowledgement overlaps.

use bytes::Bytes;
use klamm_clock::millis;
use klamm_metadata::Topic;
use klamm_protocol::batch::{self, Invalid, Rules, TimestampType};
use klamm_protocol::messages::{
    BatchIndexAndErrorMessage, PartitionProduceResponse, ProduceLeaderIdAndEpoch, ProduceNodeEndpoint,
    ProduceRequest, ProduceResponse, TopicProduceResponse,
};
use klamm_protocol::{ErrorCode, Offset, Refusal};
use klamm_runtime::time;

use super::call::Responder;
use super::leader_hints::LeaderHints;
use super::{Arc, Broker, Call, Outcome};
use crate::broker::{Acks, Commit, Partition, Receipt, View};

/// Older clients do not know KAFKA_STORAGE_ERROR, and would not retry it.
const FIRST_VERSION_WITH_STORAGE_ERROR: i16 = 4;
const FIRST_VERSION_WITH_ZSTD: i16 = 7;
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
        names_transaction: request.transactional_id.is_some(),
    };
    let (mut response, mut commits) = (ProduceResponse::default(), Vec::new());
    for data in request.topic_data {
        let by_id = call.version >= FIRST_VERSION_WITH_TOPIC_IDS;
        let topic = if by_id { view.topic_by_id(data.topic_id) } else { view.topic(&data.name) };
        let mut answers = Vec::with_capacity(data.partition_data.len());
        for partition in data.partition_data {
            let records = partition.records.unwrap_or_default().into_bytes();
            let (answer, commit) = writer.write(topic, partition.index, records).await;
            commits.extend(commit.map(|commit| (response.responses.len(), answers.len(), commit)));
            answers.push(answer);
        }
        response.responses.push(TopicProduceResponse {
            name: data.name,
            topic_id: data.topic_id,
            partition_responses: answers,
        });
    }
    if request.acks == 0 {
        return unanswered(&response);
    }
    let listener = Arc::clone(&call.peer.listener);
    if commits.is_empty() {
        return reply(responder, response, LeaderHints::new(view, &listener));
    }
    let deadline = time::instant() + millis(request.timeout_ms);
    Outcome::Pending(Box::pin(async move {
        for (topic, partition, commit) in commits {
            if let Err(code) = commit.wait_until(deadline).await {
                response.responses[topic].partition_responses[partition].error_code =
                    code_at(responder.version, code);
            }
        }
        reply(responder, response, LeaderHints::new(broker.view(), &listener))
    }))
}

fn reply(responder: Responder, mut response: ProduceResponse, mut hints: LeaderHints) -> Outcome {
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
    names_transaction: bool,
}

/// A partition's answer, and the wait that has to end well before it is sent.
type Written = (PartitionProduceResponse, Option<Commit>);

impl Writer<'_> {
    async fn write(&self, topic: Result<&Topic, ErrorCode>, index: i32, records: Bytes) -> Written {
        let (partition, acks) = match self.admit(topic, index, &records) {
            Ok(admitted) => admitted,
            Err(refusal) => return (refused(index, refusal, self.call.version), None),
        };
        match self.append(partition, acks, index, records).await {
            Ok(written) => written,
            Err(refusal) => {
                // Tells an idempotent producer whether retention explains its error (KIP-360).
                let log_start_offset = partition.log_start().await;
                (
                    PartitionProduceResponse {
                        log_start_offset,
                        ..refused(index, refusal, self.call.version)
                    },
                    None,
                )
            }
        }
    }

    /// The checks that need no look at the records, in Kafka's order.
    fn admit(
        &self,
        topic: Result<&Topic, ErrorCode>,
        index: i32,
        records: &[u8],
    ) -> Result<(&Arc<Partition>, Acks), Invalid> {
        let topic = topic.map_err(bare)?;
        let partition = self.view.partition_of(topic, index).map_err(bare)?;
        batch::check_framing(records, self.allows_zstd())?;
        let acks = match self.acks {
            0 | 1 => Acks::Leader,
            -1 => Acks::All,
            _ => return Err(bare(ErrorCode::INVALID_REQUIRED_ACKS)),
        };
        if topic.is_internal() && self.call.client_id != ADMIN_CLIENT_ID {
            let message = format!("{} is an internal topic, which only brokers write to", topic.name);
            return Err(explained(Refusal::new(ErrorCode::INVALID_TOPIC_EXCEPTION, message)));
        }
        if topic.partition(index).and_then(|partition| partition.leader) != Some(self.view.config.node_id) {
            return Err(bare(ErrorCode::NOT_LEADER_OR_FOLLOWER));
        }
        Ok((partition, acks))
    }

    async fn append(
        &self,
        partition: &Arc<Partition>,
        acks: Acks,
        index: i32,
        records: Bytes,
    ) -> Result<Written, Invalid> {
        let (rules, now) = (Rules { allow_zstd: self.allows_zstd(), ..partition.rules() }, time::now());
        let batch = if batch::is_heavy(&records, &rules) {
            self.broker.pool.run(move || batch::validate(records, &rules, now.wall_ms)).await?
        } else {
            batch::validate(records, &rules, now.wall_ms)?
        };
        if batch.header().is_transactional() && !self.names_transaction {
            let message = "a transactional batch needs a transactional id";
            return Err(explained(Refusal::new(ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED, message)));
        }
        let Receipt { appended, log_start, commit } =
            partition.append(batch, acks, None, now).await.map_err(explained)?;
        let answer = PartitionProduceResponse {
            index,
            base_offset: appended.base_offset,
            log_append_time_ms: match rules.timestamp_type {
                TimestampType::CreateTime => -1,
                TimestampType::LogAppendTime => appended.max_timestamp,
            },
            log_start_offset: log_start,
            ..Default::default()
        };
        Ok((answer, commit))
    }

    fn allows_zstd(&self) -> bool {
        self.call.version >= FIRST_VERSION_WITH_ZSTD
    }
}

fn bare(code: ErrorCode) -> Invalid {
    explained(Refusal::new(code, ""))
}

fn explained(Refusal { code, message }: Refusal) -> Invalid {
    Invalid { code, message, record_errors: Vec::new() }
}

fn refused(index: i32, refusal: Invalid, version: i16) -> PartitionProduceResponse {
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
