//! Transaction markers: writing them as a partition's leader, and getting every leader to as the coordinator.
//!
//! A marker is sent until it is committed, whoever leads its partition by then. Only a partition that no longer
//! exists goes without: one that is offline is waited for (KAFKA-20734).

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use klamm_hooks::{buggify, mutant, probe};
use klamm_metadata::{OFFSETS_TOPIC, TRANSACTIONS_TOPIC};
use klamm_protocol::batch::{EndMarker, ValidBatch};
use klamm_protocol::messages::{
    WritableTxnMarker, WritableTxnMarkerTopic, WriteTxnMarkersRequest, WriteTxnMarkersResponse,
};
use klamm_protocol::{ErrorCode, NodeId, ProducerId, Refusal, TopicPartition};
use klamm_runtime::time::{self, Instant};
use klamm_txn::{Producer, Protocol, by_topic};
use tracing::warn;

use super::courier::{Errand, Outcomes};
use crate::broker::{Acks, Backoff, Broker, Source};

/// How long a leader waits for markers to be committed. After that the coordinator sends them again.
const COMMIT_TIMEOUT: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// Markers of one request that wait for their commit at a time.
const AT_ONCE: usize = 1024;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Marker {
    pub producer: Producer,
    pub end: EndMarker,
    pub protocol: Protocol,
}

impl Marker {
    pub(super) fn to_batch(self, wall_ms: i64) -> (Source, ValidBatch) {
        let source = Source::Marker { bumps_epoch: self.protocol == Protocol::BumpsEpoch };
        (source, self.end.to_batch(self.producer.id, self.producer.epoch, wall_ms))
    }
}

/// Writes markers to partitions that this broker leads, and gives an outcome for each, in order.
pub(crate) async fn write_markers(broker: &Broker, markers: &[(Marker, TopicPartition)]) -> Vec<ErrorCode> {
    let (deadline, mut outcomes) = (time::instant() + COMMIT_TIMEOUT, Vec::with_capacity(markers.len()));
    for some in markers.chunks(AT_ONCE) {
        let writes = Vec::from_iter(some.iter().map(|(marker, to)| write(broker, *marker, to, deadline)));
        outcomes.extend(join_all(writes).await.into_iter().map(|outcome| match outcome {
            Ok(()) => ErrorCode::NONE,
            Err(
                code @ (ErrorCode::INVALID_PRODUCER_EPOCH
                | ErrorCode::TRANSACTION_COORDINATOR_FENCED
                | ErrorCode::INVALID_REQUEST
                | ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
                | ErrorCode::NOT_ENOUGH_REPLICAS
                | ErrorCode::REQUEST_TIMED_OUT
                | ErrorCode::KAFKA_STORAGE_ERROR),
            ) => code,
            // A code that Kafka's coordinator does not expect stops its process.
            Err(_) => ErrorCode::NOT_LEADER_OR_FOLLOWER,
        }));
    }
    outcomes
}

async fn write(
    broker: &Broker,
    marker: Marker,
    to: &TopicPartition,
    deadline: Instant,
) -> Result<(), ErrorCode> {
    let is_anonymous = marker.producer.id.known().is_none() || marker.producer.epoch.known().is_none();
    if is_anonymous || *to.topic == *TRANSACTIONS_TOPIC {
        return Err(ErrorCode::INVALID_REQUEST);
    }
    let partition = Arc::clone(broker.view().partition(&to.topic, to.partition)?);
    if *to.topic == *OFFSETS_TOPIC {
        return broker.groups.shard_at(to.partition)?.write_marker(marker).await;
    }
    let now = time::now();
    let (source, batch) = marker.to_batch(now.wall_ms);
    let receipt =
        partition.append(source, batch, Acks::All, None, now).await.map_err(|refusal| refusal.code)?;
    match receipt.commit {
        Some(commit) => commit.wait_until(deadline).await,
        None => Ok(()),
    }
}

/// Returns once every one of the partitions has committed the marker.
pub(super) async fn send_markers(
    broker: &Broker,
    id: &str,
    marker: Marker,
    mut missing: BTreeSet<TopicPartition>,
) {
    let mut backoff = Backoff::default();
    loop {
        let (view, mut by_leader) = (broker.view(), BTreeMap::<_, Vec<_>>::new());
        for partition in std::mem::take(&mut missing) {
            match view.image.topic(&partition.topic).and_then(|topic| topic.partition(partition.partition)) {
                Some(state) => by_leader.entry(state.leader).or_default().push(partition),
                None => probe!("txn.marker_for_deleted_topic"),
            }
        }
        let visits =
            Vec::from_iter(by_leader.iter().map(|(&leader, led)| visit(broker, leader, marker, led)));
        let mut trouble = None;
        for (led, outcomes) in by_leader.values().zip(join_all(visits).await) {
            for partition in led {
                match outcomes.as_ref().map(|outcomes| outcomes.get(partition).copied()) {
                    // As when the answer is lost.
                    Ok(Some(ErrorCode::NONE)) if buggify!("txn.marker_sent_again") => {}
                    Ok(Some(ErrorCode::NONE)) => continue,
                    // It will never be taken, and to wait for it would stop the id for good.
                    Ok(Some(ErrorCode::INVALID_PRODUCER_EPOCH)) if !mutant!("marker-retry-refused") => {
                        warn!(
                            "{partition} needs no marker for {id:?}: it has a later epoch of that producer"
                        );
                        continue;
                    }
                    Ok(Some(code)) => trouble = Some(format!("{partition} answers {code}")),
                    Ok(None) => {
                        trouble = Some(format!("the leader of {partition} left it out of its answer"))
                    }
                    Err(refusal) => {
                        trouble = Some(format!("{partition} has no marker yet: {}", refusal.message))
                    }
                }
                missing.insert(partition.clone());
            }
        }
        if missing.is_empty() {
            return;
        }
        probe!("txn.marker_retried");
        let pause = backoff.next(LONGEST_PAUSE);
        if let Some(trouble) = trouble.filter(|_| backoff.has_just_persisted()) {
            warn!("the transaction of {id:?} cannot end, and its markers are sent until it can: {trouble}");
        }
        time::sleep(pause).await;
    }
}

async fn visit(
    broker: &Broker,
    leader: Option<NodeId>,
    marker: Marker,
    partitions: &[TopicPartition],
) -> Result<Outcomes, Refusal> {
    let leader = leader.ok_or_else(|| Refusal::new(ErrorCode::LEADER_NOT_AVAILABLE, "it has no leader"))?;
    if leader == broker.view().config.node_id {
        let markers = Vec::from_iter(partitions.iter().map(|partition| (marker, partition.clone())));
        return Ok(partitions.iter().cloned().zip(write_markers(broker, &markers).await).collect());
    }
    let topics = by_topic(partitions)
        .map(|(name, partition_indexes)| WritableTxnMarkerTopic { name, partition_indexes });
    let errand = WritableTxnMarker {
        producer_id: marker.producer.id,
        producer_epoch: marker.producer.epoch,
        transaction_result: marker.end.committed,
        topics: topics.collect(),
        coordinator_epoch: marker.end.coordinator_epoch,
        transaction_version: marker.protocol.level(),
    };
    broker.couriers.markers.send(broker, leader, errand).await
}

impl Errand for WritableTxnMarker {
    type Request = WriteTxnMarkersRequest;
    type Key = ProducerId;

    fn key(&self) -> ProducerId {
        self.producer_id
    }

    fn request(markers: Vec<Self>) -> WriteTxnMarkersRequest {
        WriteTxnMarkersRequest { markers }
    }

    fn answers(response: WriteTxnMarkersResponse) -> Result<BTreeMap<ProducerId, Outcomes>, ErrorCode> {
        let mut answers = BTreeMap::<_, Outcomes>::new();
        for marker in response.markers {
            for topic in marker.topics {
                let name = Arc::<str>::from(topic.name);
                let outcomes = (topic.partitions.iter())
                    .map(|it| (TopicPartition::new(Arc::clone(&name), it.partition_index), it.error_code));
                answers.entry(marker.producer_id).or_default().extend(outcomes);
            }
        }
        Ok(answers)
    }
}
