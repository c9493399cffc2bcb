//! What is known of one transactional id, and its record.

use std::collections::BTreeSet;
use std::sync::Arc;

use klamm_clock::Instant;
use klamm_hooks::mutant;
use klamm_protocol::records::transaction::{TransactionLogPartitions, TransactionLogValue};
use klamm_protocol::{ProducerEpoch, ProducerId, TopicPartition};

/// Kafka's status of an id that is being removed, and of one whose producer is being fenced. It stores neither.
const DEAD: i8 = 6;
const PREPARE_EPOCH_FENCE: i8 = 7;

/// One incarnation of a producer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Producer {
    pub id: ProducerId,
    pub epoch: ProducerEpoch,
}

impl Producer {
    pub(crate) fn first(id: ProducerId) -> Self {
        Self { id, epoch: ProducerEpoch(0) }
    }

    /// Whether the next epoch is the last, which is kept for the marker that fences this one (KAFKA-19367).
    pub(crate) fn is_exhausted(self) -> bool {
        self.epoch.0 >= i16::MAX - 1 && !mutant!("epoch-bumped-past-limit")
    }

    /// Whether this is the last epoch.
    pub(crate) fn is_spent(self) -> bool {
        self.is_exhausted() && self.epoch.0 == i16::MAX
    }

    pub(crate) fn bumped(self) -> Self {
        if self.is_spent() {
            self
        } else {
            Self { epoch: ProducerEpoch(self.epoch.0.wrapping_add(1)), ..self }
        }
    }
}

/// How a transaction is conducted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// The producer keeps its epoch, and adds partitions itself.
    KeepsEpoch,
    /// Each transaction has an epoch of its own, and its markers carry the next (KIP-890).
    BumpsEpoch,
}

impl Protocol {
    pub fn at_level(level: i16) -> Self {
        if level >= 2 { Self::BumpsEpoch } else { Self::KeepsEpoch }
    }

    pub fn level(self) -> i8 {
        match self {
            Self::KeepsEpoch => 0,
            Self::BumpsEpoch => 2,
        }
    }
}

/// The numbers are those of the record, and the names those that clients see.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Empty = 0,
    Ongoing = 1,
    PrepareCommit = 2,
    PrepareAbort = 3,
    CompleteCommit = 4,
    CompleteAbort = 5,
}

impl State {
    pub(crate) const ALL: [Self; 6] = [
        Self::Empty,
        Self::Ongoing,
        Self::PrepareCommit,
        Self::PrepareAbort,
        Self::CompleteCommit,
        Self::CompleteAbort,
    ];

    pub(crate) fn name(self) -> String {
        format!("{self:?}")
    }

    pub(crate) fn is_prepared(self) -> bool {
        matches!(self, Self::PrepareCommit | Self::PrepareAbort)
    }

    /// Whether the last transaction is a commit, once that is decided.
    pub(crate) fn outcome(self) -> Option<bool> {
        match self {
            Self::Empty | Self::Ongoing => None,
            Self::PrepareCommit | Self::CompleteCommit => Some(true),
            Self::PrepareAbort | Self::CompleteAbort => Some(false),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Transaction {
    pub producer: Producer,
    /// The id whose epochs ran out before this one.
    pub previous_id: Option<ProducerId>,
    /// The id that takes over once the prepared transaction is complete.
    pub next_id: Option<ProducerId>,
    pub timeout_ms: i32,
    pub state: State,
    pub protocol: Protocol,
    pub partitions: BTreeSet<TopicPartition>,
    pub updated_ms: i64,
    /// -1 before the first transaction.
    pub started_ms: i64,
    /// The incarnation that may not have heard of its successor, and may ask for it again. Kafka's record has no
    /// room for it, so after a load that request is refused.
    pub superseded: Option<Producer>,
    /// When an open transaction is aborted, or a write that failed is tried again.
    pub deadline: Option<Instant>,
}

impl Transaction {
    /// Who writes the next transaction.
    pub fn successor(&self) -> Producer {
        self.next_id.map_or(self.producer, Producer::first)
    }

    pub fn to_value(&self) -> TransactionLogValue {
        let partitions = by_topic(&self.partitions)
            .map(|(topic, partition_ids)| TransactionLogPartitions { topic, partition_ids });
        TransactionLogValue {
            producer_id: self.producer.id,
            previous_producer_id: self.previous_id.unwrap_or(ProducerId::NONE),
            next_producer_id: self.next_id.unwrap_or(ProducerId::NONE),
            producer_epoch: self.producer.epoch,
            next_producer_epoch: ProducerEpoch::NONE,
            transaction_timeout_ms: self.timeout_ms,
            transaction_status: self.state as i8,
            transaction_partitions: (self.state != State::Empty).then(|| partitions.collect()),
            transaction_last_update_timestamp_ms: self.updated_ms,
            transaction_start_timestamp_ms: self.started_ms,
            client_transaction_version: self.protocol.level().into(),
        }
    }

    /// `None` for an id that is as good as removed. The error is a status that Kafka does not have.
    pub fn from_value(value: TransactionLogValue) -> Result<Option<Self>, i8> {
        let state = match value.transaction_status {
            DEAD => return Ok(None),
            PREPARE_EPOCH_FENCE => State::Ongoing,
            status => State::ALL.into_iter().find(|&state| state as i8 == status).ok_or(status)?,
        };
        let is_unfinished = state == State::Ongoing || state.is_prepared();
        let topics = value.transaction_partitions.filter(|_| is_unfinished).unwrap_or_default();
        let partitions = topics.into_iter().flat_map(|TransactionLogPartitions { topic, partition_ids }| {
            let topic = Arc::<str>::from(topic);
            partition_ids.into_iter().map(move |index| TopicPartition::new(Arc::clone(&topic), index))
        });
        Ok(Some(Self {
            producer: Producer { id: value.producer_id, epoch: value.producer_epoch },
            previous_id: value.previous_producer_id.known(),
            next_id: value.next_producer_id.known().filter(|_| state.is_prepared()),
            timeout_ms: value.transaction_timeout_ms,
            state,
            protocol: Protocol::at_level(value.client_transaction_version),
            partitions: partitions.collect(),
            updated_ms: value.transaction_last_update_timestamp_ms,
            started_ms: value.transaction_start_timestamp_ms,
            superseded: None,
            deadline: None,
        }))
    }
}

/// Each topic with its partitions, as records and messages list them. Those of one topic must come together.
pub fn by_topic<'a>(
    partitions: impl IntoIterator<Item = &'a TopicPartition>,
) -> impl Iterator<Item = (String, Vec<i32>)> {
    let mut topics: Vec<(String, Vec<i32>)> = Vec::new();
    for TopicPartition { topic, partition } in partitions {
        match topics.last_mut().filter(|(name, _)| **name == **topic) {
            Some((_, indexes)) => indexes.push(*partition),
            None => topics.push((topic.to_string(), vec![*partition])),
        }
    }
    topics.into_iter()
}
