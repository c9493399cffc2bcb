//! How a leader learns from the coordinator that a write belongs to an open transaction (KIP-890).

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use klamm_hooks::{buggify, mutant};
use klamm_metadata::TRANSACTIONS_TOPIC;
use klamm_protocol::messages::{
    AddPartitionsToTxnRequest, AddPartitionsToTxnResponse, AddPartitionsToTxnTopic,
    AddPartitionsToTxnTransaction,
};
use klamm_protocol::{ErrorCode, LeaderEpoch, ProducerEpoch, ProducerId, Refusal, TopicPartition};
use klamm_runtime::time;
use klamm_txn::{Producer, Protocol, by_topic, check_transactional_id};

use super::courier::{Errand, Outcomes};
use super::transactions::{Enlistment, enlist};
use super::{Groups, Intent, Mailbox, partition_for};
use crate::broker::Broker;

/// The transaction that a request says its writes belong to.
#[derive(Clone, Debug)]
pub(crate) struct Claim {
    pub transactional_id: String,
    pub producer_id: ProducerId,
    pub producer_epoch: ProducerEpoch,
    /// Whether the write itself adds its partition to the transaction, as from `transaction.version` 2 on.
    pub joins: bool,
}

impl Claim {
    pub fn producer(&self) -> Producer {
        Producer { id: self.producer_id, epoch: self.producer_epoch }
    }

    /// Whether the coordinator has to be asked at all.
    pub fn is_checked(&self, broker: &Broker) -> bool {
        self.joins || broker.view().config.transactions.verifies_partitions
    }
}

/// The partitions that the claim does not hold for. Each code is final, or else one of two that ask for a retry:
/// CONCURRENT_TRANSACTIONS and COORDINATOR_NOT_AVAILABLE. No coordinator from before `least_epoch` is asked.
pub(crate) async fn verify(
    broker: &Broker,
    claim: &Claim,
    partitions: BTreeSet<TopicPartition>,
    least_epoch: LeaderEpoch,
) -> BTreeMap<TopicPartition, Refusal> {
    let settings = broker.view().config.transactions.clone();
    let deadline = time::instant() + settings.add_patience;
    let is_ending =
        |outcomes: &Outcomes| outcomes.values().any(|&code| code == ErrorCode::CONCURRENT_TRANSACTIONS);
    let mut outcomes = ask_coordinator(broker, claim, &partitions, least_epoch).await;
    while claim.joins
        && outcomes.as_ref().is_ok_and(is_ending)
        && time::instant() + settings.add_backoff <= deadline
    {
        time::sleep(settings.add_backoff).await;
        outcomes = ask_coordinator(broker, claim, &partitions, least_epoch).await;
    }
    if buggify!("txn.slow_after_verification") {
        time::sleep(Duration::from_millis(100)).await;
    }
    let refusal_of = |partition: &TopicPartition| match &outcomes {
        Ok(outcomes) => explain(outcomes.get(partition).copied().unwrap_or(ErrorCode::UNKNOWN_SERVER_ERROR)),
        Err(refusal) => Some(unverified(&refusal.message)),
    };
    partitions
        .into_iter()
        .filter_map(|partition| refusal_of(&partition).map(|refusal| (partition, refusal)))
        .collect()
}

fn explain(code: ErrorCode) -> Option<Refusal> {
    let (code, message) = match code {
        ErrorCode::NONE => return None,
        ErrorCode::PRODUCER_FENCED | ErrorCode::INVALID_PRODUCER_EPOCH => {
            (ErrorCode::INVALID_PRODUCER_EPOCH, "the transactional id has moved on to a later epoch")
        }
        ErrorCode::TRANSACTION_ABORTABLE | ErrorCode::INVALID_TXN_STATE => {
            (code, "the partition was not added to an open transaction")
        }
        ErrorCode::INVALID_PRODUCER_ID_MAPPING => {
            (code, "the transactional id has expired, or has another producer id")
        }
        ErrorCode::INVALID_REQUEST => (code, "the transactional id is empty or too long"),
        ErrorCode::CONCURRENT_TRANSACTIONS => (code, "the producer's last transaction is still ending"),
        ErrorCode::UNKNOWN_SERVER_ERROR => {
            (code, "the coordinator cannot add the partition: its log says why")
        }
        _ => return Some(unverified(&format!("its coordinator answers {code}"))),
    };
    Some(Refusal::new(code, message))
}

fn unverified(cause: &str) -> Refusal {
    Refusal::new(
        ErrorCode::COORDINATOR_NOT_AVAILABLE,
        format!("the transaction cannot be verified now: {cause}"),
    )
}

async fn ask_coordinator(
    broker: &Broker,
    claim: &Claim,
    partitions: &BTreeSet<TopicPartition>,
    least_epoch: LeaderEpoch,
) -> Result<Outcomes, Refusal> {
    let (view, id) = (broker.view(), &claim.transactional_id);
    if let Err(code) = check_transactional_id(id) {
        return Ok(partitions.iter().map(|partition| (partition.clone(), code)).collect());
    }
    let home =
        view.image.topic(TRANSACTIONS_TOPIC).and_then(|topic| topic.partition(partition_for(id, topic)?));
    let coordinator = (home.filter(|it| it.leader_epoch >= least_epoch).and_then(|it| it.leader))
        .ok_or_else(|| Refusal::new(ErrorCode::COORDINATOR_NOT_AVAILABLE, "its coordinator is not known"))?;
    if coordinator == view.config.node_id {
        let how = if claim.joins { Enlistment::Add(Protocol::BumpsEpoch) } else { Enlistment::Verify };
        let patience = view.config.transactions.add_patience;
        return Ok(enlist(broker, id, claim.producer(), partitions.clone(), how, patience).await);
    }
    let errand = AddPartitionsToTxnTransaction {
        transactional_id: id.clone(),
        producer_id: claim.producer_id,
        producer_epoch: claim.producer_epoch,
        verify_only: !claim.joins,
        topics: by_topic(partitions)
            .map(|(name, partitions)| AddPartitionsToTxnTopic { name, partitions })
            .collect(),
    };
    broker.couriers.verifications.send(broker, coordinator, errand).await
}

/// The shard of a group, for a decision that writes offsets in a transaction. It is made only if the transaction is
/// still open when its turn comes. The errors are those of TxnOffsetCommit.
pub(crate) async fn offsets_in_transaction(
    broker: &Broker,
    group_id: &str,
    claim: Claim,
) -> Result<Mailbox<Groups>, ErrorCode> {
    let shard = broker.groups.shard_for(group_id, Intent::Write)?;
    if claim.producer_id.known().is_none() {
        return Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING);
    }
    let seat = shard.seat();
    let pass = seat.partition.issue_pass(claim.producer(), None).await.map_err(offset_commit_code)?;
    if pass.needs_verifying()
        && claim.is_checked(broker)
        && !mutant!("offsets-unverified")
        && let Some((_, refusal)) =
            verify(broker, &claim, [seat.name.clone()].into(), pass.coordinator_epoch).await.pop_first()
    {
        return Err(offset_commit_code(refusal));
    }
    Ok(shard.with_pass(pass))
}

pub(super) fn offset_commit_code(refusal: Refusal) -> ErrorCode {
    match refusal.code {
        ErrorCode::NOT_LEADER_OR_FOLLOWER => ErrorCode::NOT_COORDINATOR,
        // The one code that every client retries without looking for the group's coordinator again.
        ErrorCode::COORDINATOR_NOT_AVAILABLE
        | ErrorCode::CONCURRENT_TRANSACTIONS
        | ErrorCode::NOT_ENOUGH_REPLICAS => ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
        code => code,
    }
}

impl Errand for AddPartitionsToTxnTransaction {
    type Request = AddPartitionsToTxnRequest;
    type Key = String;

    fn key(&self) -> String {
        self.transactional_id.clone()
    }

    fn request(transactions: Vec<Self>) -> AddPartitionsToTxnRequest {
        AddPartitionsToTxnRequest { transactions, ..Default::default() }
    }

    fn answers(response: AddPartitionsToTxnResponse) -> Result<BTreeMap<String, Outcomes>, ErrorCode> {
        if response.error_code.is_error() {
            return Err(response.error_code);
        }
        let mut answers = BTreeMap::<_, Outcomes>::new();
        for result in response.results_by_transaction {
            let outcomes = answers.entry(result.transactional_id).or_default();
            for topic in result.topic_results {
                let name = Arc::<str>::from(topic.name);
                for it in topic.results_by_partition {
                    outcomes.insert(
                        TopicPartition::new(Arc::clone(&name), it.partition_index),
                        it.partition_error_code,
                    );
                }
            }
        }
        Ok(answers)
    }
}
