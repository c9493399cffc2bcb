//! Keeps the ISRs of the partitions that this broker leads: finds laggards, and carries proposals to the controller.
//!
//! One AlterPartition is in flight at a time, with all that is pending. Each attempt is sent exactly once,
//! because a leader must know whether an earlier one could still arrive.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::join;
use klamm_metadata::Image;
use klamm_protocol::messages::{
    AlterPartitionRequest, AlterPartitionRequestPartitionData, AlterPartitionRequestTopicData,
    AlterPartitionResponse, BrokerState,
};
use klamm_protocol::{BrokerEpoch, ErrorCode, NodeId};
use klamm_replication::{IsrAnswer, IsrProposal, PartitionId};
use klamm_runtime::sync::{Mutex, Notify};
use klamm_runtime::time;
use tracing::{debug, info};

use super::backoff::Backoff;
use super::view::name_of;
use super::{Broker, Partition};

/// The partitions in one request. Others wait for the next.
const MAX_PROPOSALS: usize = 5000;
/// The partitions that one log line names. The rest are counted.
const MAX_NAMED: usize = 10;
/// After this long a broker gives up on a request to change an ISR, and sends it again.
pub const ISR_CHANGE_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_BACKOFF: Duration = Duration::from_millis(500);
/// A tiny `replica.lag.time.max.ms` must not keep a thread busy.
const SHORTEST_CHECK_INTERVAL: Duration = Duration::from_millis(10);

/// The partitions that have a proposal to send, each at most once.
#[derive(Default)]
pub(super) struct Proposals {
    queued: Mutex<BTreeMap<PartitionId, Weak<Partition>>>,
    added: Notify,
}

impl Proposals {
    pub fn add(&self, partition: &Arc<Partition>) {
        self.queued.lock().insert(partition.id(), Arc::downgrade(partition));
        self.added.notify_one();
    }

    async fn take(&self) -> Vec<Arc<Partition>> {
        while self.queued.lock().is_empty() {
            self.added.notified().await;
        }
        let mut queued = self.queued.lock();
        let taken = std::iter::from_fn(|| queued.pop_first()).take(MAX_PROPOSALS);
        taken.filter_map(|(_, partition)| partition.upgrade()).collect()
    }
}

/// Runs until it is dropped.
pub(crate) async fn keep_isrs(broker: Arc<Broker>) {
    join(find_laggards(&broker), carry_proposals(&broker)).await;
}

async fn find_laggards(broker: &Broker) {
    let max_lag = broker.view().config.replication.max_lag;
    loop {
        time::sleep((max_lag / 2).max(SHORTEST_CHECK_INTERVAL)).await;
        let partitions: Vec<_> = broker.view().hosted.values().cloned().collect();
        for partition in partitions {
            partition.shrink_isr(max_lag).await;
        }
    }
}

async fn carry_proposals(broker: &Broker) {
    let mut backoff = Backoff::default();
    loop {
        let mut attempts = Vec::new();
        for partition in broker.proposals.take().await {
            attempts.extend(partition.attempt_proposal().await.map(|proposal| (partition, proposal)));
        }
        if attempts.is_empty() {
            continue;
        }
        let own = (broker.view().config.node_id, broker.lifecycle.epoch().unwrap_or(BrokerEpoch::NONE));
        let mut answers = match broker
            .channel
            .call_once(request(own, &attempts), time::instant() + ISR_CHANGE_TIMEOUT)
            .await
        {
            Ok(response) => answers(response, &attempts),
            Err(error) => {
                debug!("AlterPartition failed: {error}");
                BTreeMap::new()
            }
        };
        log_changes(&broker.view().image, &answers);
        let has_progressed = answers.values().any(|answer| !matches!(answer, IsrAnswer::Ineligible));
        for (partition, sent) in &attempts {
            partition.conclude_attempt(sent, answers.remove(&partition.id())).await;
        }
        if has_progressed {
            backoff = Backoff::default();
        } else {
            // The controller is away, or knows something that the metadata has yet to bring here.
            time::sleep(backoff.next(MAX_BACKOFF)).await;
        }
    }
}

/// Logs the ISRs that the controller has committed.
fn log_changes(image: &Image, answers: &BTreeMap<PartitionId, IsrAnswer>) {
    let changes = answers.iter().filter_map(|(&id, answer)| match answer {
        IsrAnswer::Committed { isr, .. } => Some((id, isr)),
        IsrAnswer::Superseded | IsrAnswer::Ineligible => None,
    });
    let count = changes.clone().count();
    let named = changes.take(MAX_NAMED).map(|(id, isr)| format!("{isr:?} for {}", name_of(image, id)));
    let named = named.collect::<Vec<_>>().join(", ");
    match count {
        0 => {}
        1..=MAX_NAMED => info!("the ISR is now {named}"),
        _ => info!("the ISR is now {named}, and has changed for {} more partitions", count - MAX_NAMED),
    }
}

fn request(
    (broker_id, broker_epoch): (NodeId, BrokerEpoch),
    attempts: &[(Arc<Partition>, IsrProposal)],
) -> AlterPartitionRequest {
    let member = |&(id, epoch): &(NodeId, Option<BrokerEpoch>)| BrokerState {
        broker_id: id,
        broker_epoch: if id == broker_id { broker_epoch } else { epoch.unwrap_or(BrokerEpoch::NONE) },
    };
    let partition =
        |(partition, proposal): &(Arc<Partition>, IsrProposal)| AlterPartitionRequestPartitionData {
            partition_index: partition.id().1,
            leader_epoch: proposal.leader_epoch,
            partition_epoch: proposal.partition_epoch,
            new_isr: proposal.isr.iter().map(|&(id, _)| id).collect(),
            new_isr_with_epochs: proposal.isr.iter().map(member).collect(),
            ..Default::default()
        };
    let topics = attempts.chunk_by(|(one, _), (next, _)| one.id().0 == next.id().0).map(|of_topic| {
        AlterPartitionRequestTopicData {
            topic_id: of_topic[0].0.id().0,
            partitions: of_topic.iter().map(partition).collect(),
        }
    });
    AlterPartitionRequest { broker_id, broker_epoch, topics: topics.collect() }
}

/// Any other error says nothing sure about the proposal, which newer metadata or another attempt will settle.
fn answers(
    response: AlterPartitionResponse,
    attempts: &[(Arc<Partition>, IsrProposal)],
) -> BTreeMap<PartitionId, IsrAnswer> {
    let epochs =
        BTreeMap::from_iter(attempts.iter().map(|(partition, sent)| (partition.id(), sent.leader_epoch)));
    let mut answers = BTreeMap::new();
    for topic in response.topics.into_iter().filter(|_| response.error_code.is_ok()) {
        for partition in topic.partitions {
            let id = (topic.topic_id, partition.partition_index);
            let answer = match partition.error_code {
                ErrorCode::NONE if epochs.get(&id) != Some(&partition.leader_epoch) => IsrAnswer::Superseded,
                ErrorCode::NEW_LEADER_ELECTED => IsrAnswer::Superseded,
                ErrorCode::NONE => {
                    IsrAnswer::Committed { isr: partition.isr, partition_epoch: partition.partition_epoch }
                }
                ErrorCode::INELIGIBLE_REPLICA => IsrAnswer::Ineligible,
                _ => continue,
            };
            answers.insert(id, answer);
        }
    }
    answers
}
