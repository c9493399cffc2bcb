//! Fetch: long polls and sessions. The reply names ranges of files, which the network sends without a copy.

use std::pin::pin;

use klamm_clock::millis;
use klamm_log::Bound;
use klamm_protocol::codec::Records;
use klamm_protocol::messages::{
    AbortedTransaction, FetchEpochEndOffset, FetchLeaderIdAndEpoch, FetchNodeEndpoint, FetchPartitionData,
    FetchRequest, FetchResponse, FetchableTopicResponse,
};
use klamm_protocol::{ApiKey, ErrorCode, NodeId, Offset};
use klamm_quota::Kind;
use klamm_replication::{Answer, FetchKey, FetchPlan, TopicRef};
use klamm_runtime::{random, time};

use super::call::LogSource;
use super::leader_hints::LeaderHints;
use super::quota_tab::{Tab, timed};
use super::rights::{Operation, Resource};
use super::topology::Topology;
use super::{Arc, Broker, Call, Outcome};
use crate::broker::{Fetcher, Poll, Read, Reader, View};

/// Older clients do not know KAFKA_STORAGE_ERROR, and would not retry it.
const FIRST_VERSION_WITH_STORAGE_ERROR: i16 = 6;
const FIRST_VERSION_WITH_FOLLOWER_READS: i16 = 11;
const FIRST_VERSION_WITH_LEADER_HINTS: i16 = 16;
pub(super) const READ_COMMITTED: i8 = 1;

pub(super) async fn handle(broker: Arc<Broker>, call: Call, request: FetchRequest) -> Outcome {
    // Before it gets a follower's freedom from quotas, or a follower's place among the sessions.
    if follower(&request).is_some() && call.rights.need(Operation::ClusterAction, Resource::Cluster).is_err()
    {
        return call.responder().reply::<FetchRequest>(&refuse_follower(request));
    }
    let tab = match follower(&request) {
        None => Tab::open(&broker.quotas, &call.peer, &call.client_id, Some(Kind::Fetch)),
        Some(_) => None,
    };
    let (response, sources) =
        match timed(tab.as_ref(), pin!(fetch(&broker, &request, &call, tab.as_ref()))).await {
            Ok(answered) => answered,
            Err(error_code) => (FetchResponse { error_code, ..Default::default() }, Vec::new()),
        };
    let has_records = !sources.is_empty();
    let outcome = call.responder().reply_with_records::<FetchRequest>(&response, sources);
    // The records have been charged, and this is the rest. As in Kafka, a reply that only says to pause is free.
    if let (Some(tab), Outcome::Reply(reply)) = (tab, &outcome)
        && (has_records || call.peer.muted_until().is_none())
    {
        tab.charge_bytes(reply.frame.bytes.len());
    }
    outcome
}

async fn fetch(
    broker: &Broker,
    request: &FetchRequest,
    call: &Call,
    tab: Option<&Tab>,
) -> Result<(FetchResponse, Vec<LogSource>), ErrorCode> {
    let (now, version) = (time::instant(), call.version);
    let FetchPlan { partitions, ticket } = broker.sessions.lock().plan(request, version, now, random::u64)?;
    let size = |bytes: i32| usize::try_from(bytes).unwrap_or(0);
    let poll = Poll {
        partitions: &partitions,
        denials: &match follower(request) {
            None if call.rights.is_restricted() => {
                denials(&broker.view(), partitions.iter().map(|it| &it.0), call)
            }
            _ => Vec::new(),
        },
        fetcher: fetcher(&broker.view(), request, call),
        min_bytes: size(request.min_bytes),
        max_bytes: size(request.max_bytes).min(tab.map_or(usize::MAX, Tab::burst)),
        deadline: now + millis(request.max_wait_ms),
    };
    let mut reads = poll.run(broker).await;
    let ranges = reads.iter().flatten().filter_map(|read| read.range.as_ref());
    if tab.is_some_and(|tab| !tab.grant(ranges.map(|range| range.len()).sum())) {
        reads.iter_mut().flatten().for_each(|read| read.range = None);
    }
    let keys = partitions.iter().map(|(key, _)| key);
    let is_news = broker.sessions.lock().answer(ticket, keys.clone().zip(reads.iter().map(answer)))?;

    let mut response = FetchResponse { session_id: ticket.session_id(), ..Default::default() };
    let (mut sources, mut last_topic) = (Vec::new(), None);
    let mut hints = LeaderHints::new(broker.view(), &call.peer.listener);
    for ((key, read), _) in keys.zip(reads).zip(is_news).filter(|(_, is_news)| *is_news) {
        if last_topic.replace(&key.topic) != Some(&key.topic) {
            response.responses.push(topic_response(key));
        }
        if let Ok(Read { range: Some(range), traffic, .. }) = &read {
            let count =
                if follower(request).is_some() { &traffic.sent_bytes } else { &traffic.consumed_bytes };
            count.add(range.len());
        }
        let mut data = partition_data(read, &mut sources, version);
        data.partition_index = key.partition;
        broker.counters.note_answer(ApiKey::FETCH, data.error_code);
        if let TopicRef::Id(topic) = key.topic
            && version >= FIRST_VERSION_WITH_LEADER_HINTS
            && let Some(hint) = hints.find(data.error_code, |image| image.topic_by_id(topic), key.partition)
        {
            data.current_leader = FetchLeaderIdAndEpoch { leader_id: hint.0, leader_epoch: hint.1 };
        }
        data.aborted_transactions
            .take_if(|_| request.isolation_level != READ_COMMITTED || data.error_code.is_error());
        response.responses.last_mut().expect("the topic was just added").partitions.push(data);
    }
    response.node_endpoints =
        hints.endpoints(|node_id, host, port, rack| FetchNodeEndpoint { node_id, host, port, rack });
    Ok((response, sources))
}

/// Every partition of a session is judged at every request. An id that is unknown now may be known before the poll ends.
fn denials<'a>(view: &View, keys: impl Iterator<Item = &'a FetchKey>, call: &Call) -> Vec<Option<ErrorCode>> {
    let judge = |topic: &TopicRef| {
        let name = match topic {
            TopicRef::Name(name) => name,
            TopicRef::Id(id) => &view.topic_by_id(*id)?.name,
        };
        call.rights.need(Operation::Read, Resource::Topic(name))
    };
    let mut last = None;
    keys.map(|key| {
        last.take_if(|(topic, _)| *topic != &key.topic);
        last.get_or_insert_with(|| (&key.topic, judge(&key.topic).err())).1
    })
    .collect()
}

fn refuse_follower(request: FetchRequest) -> FetchResponse {
    let responses = request.topics.into_iter().map(|asked| {
        let partitions = asked.partitions.iter().map(|it| FetchPartitionData {
            partition_index: it.partition,
            ..partition_data(Err(ErrorCode::TOPIC_AUTHORIZATION_FAILED), &mut Vec::new(), 0)
        });
        FetchableTopicResponse {
            partitions: partitions.collect(),
            topic: asked.topic,
            topic_id: asked.topic_id,
        }
    });
    FetchResponse { responses: responses.collect(), ..Default::default() }
}

fn follower(request: &FetchRequest) -> Option<NodeId> {
    request.replica_id.known().or(request.replica_state.replica_id.known())
}

fn fetcher(view: &View, request: &FetchRequest, call: &Call) -> Fetcher {
    if let Some(id) = follower(request) {
        return Fetcher::Follower { id, broker_epoch: request.replica_state.replica_epoch.known() };
    }
    let bound =
        if request.isolation_level == READ_COMMITTED { Bound::LastStable } else { Bound::HighWatermark };
    if call.version < FIRST_VERSION_WITH_FOLLOWER_READS {
        return Fetcher::Consumer(Reader::OfLeader { bound });
    }
    let near = (view.config.replication.rack_aware_reads && !request.rack_id.is_empty()).then(|| {
        let brokers = Topology { image: &view.image, listener: &call.peer.listener }.unfenced_brokers();
        brokers
            .filter(|(broker, _)| broker.rack.as_ref() == Some(&request.rack_id))
            .map(|(broker, _)| broker.id)
            .collect()
    });
    Fetcher::Consumer(Reader::OfAnyReplica { bound, near })
}

fn answer(read: &Result<Read, ErrorCode>) -> Answer {
    match read {
        Ok(Read { range, log_start, high_watermark, diverging: None, read_replica: None, .. }) => {
            Answer::Served {
                has_records: range.is_some(),
                log_start: *log_start,
                high_watermark: *high_watermark,
            }
        }
        _ => Answer::Trouble,
    }
}

fn topic_response(key: &FetchKey) -> FetchableTopicResponse {
    match &key.topic {
        TopicRef::Name(name) => FetchableTopicResponse { topic: name.to_string(), ..Default::default() },
        TopicRef::Id(id) => FetchableTopicResponse { topic_id: *id, ..Default::default() },
    }
}

/// The records are empty and never null, also with an error: librdkafka and sarama fail on null.
fn partition_data(
    read: Result<Read, ErrorCode>,
    sources: &mut Vec<LogSource>,
    version: i16,
) -> FetchPartitionData {
    let read = match read {
        Ok(read) => read,
        Err(code) => {
            let unknown =
                code == ErrorCode::KAFKA_STORAGE_ERROR && version < FIRST_VERSION_WITH_STORAGE_ERROR;
            let error_code = if unknown { ErrorCode::NOT_LEADER_OR_FOLLOWER } else { code };
            return FetchPartitionData { error_code, high_watermark: Offset::NONE, ..Default::default() };
        }
    };
    let aborted = (read.aborted.iter())
        .map(|it| AbortedTransaction { producer_id: it.producer_id, first_offset: it.first_offset });
    let records = read.range.map_or_else(Records::default, |range| {
        let spliced = Records::Spliced { slot: sources.len(), len: range.len() };
        sources.push(LogSource(range));
        spliced
    });
    FetchPartitionData {
        high_watermark: read.high_watermark,
        last_stable_offset: read.last_stable,
        aborted_transactions: Some(aborted.collect()),
        log_start_offset: read.log_start,
        diverging_epoch: read
            .diverging
            .map_or_else(Default::default, |(epoch, end_offset)| FetchEpochEndOffset { epoch, end_offset }),
        preferred_read_replica: read.read_replica.unwrap_or(NodeId::NONE),
        records: Some(records),
        ..Default::default()
    }
}
