//! What one decision sees of the world, and where its effects go.

use std::collections::BTreeSet;
use std::sync::Arc;

use klamm_clock::Now;
use klamm_protocol::records::transaction::TransactionRecord;
use klamm_protocol::{ErrorCode, ProducerId, TopicPartition};

use crate::{Producer, Protocol, State};

/// The surroundings of one call to the coordinator.
pub struct Turn<'a> {
    pub now: Now,
    /// The cluster's `transaction.version`.
    pub level: i16,
    /// An id that nobody has had, if the host has drawn one. See [`Setback::NeedsProducerId`].
    pub fresh_id: Option<ProducerId>,
    pub journal: &'a mut dyn Journal,
    pub markers: &'a mut Vec<Markers>,
}

/// Collects the records that the host appends after the turn.
pub trait Journal {
    /// Takes a record whose value has `version`, if it would still fit a batch with `spare_bytes` more.
    fn write(&mut self, record: TransactionRecord, version: i16, spare_bytes: usize) -> Result<(), TooLarge>;
}

/// The record does not fit in one batch of the transaction log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TooLarge;

/// The markers that end one transaction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Markers {
    pub transactional_id: Arc<str>,
    pub producer: Producer,
    pub committed: bool,
    pub protocol: Protocol,
    pub partitions: BTreeSet<TopicPartition>,
}

/// Why a request was not carried out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setback {
    Refused(ErrorCode),
    /// Ask again once the id's transaction is complete.
    Ending,
    /// Ask again with a [`Turn::fresh_id`]. Nothing has changed.
    NeedsProducerId,
}

impl From<ErrorCode> for Setback {
    fn from(code: ErrorCode) -> Self {
        Self::Refused(code)
    }
}

impl From<TooLarge> for Setback {
    /// Kafka's answer: the client cannot retry its way out, and MESSAGE_TOO_LARGE is for its records.
    fn from(_: TooLarge) -> Self {
        Self::Refused(ErrorCode::UNKNOWN_SERVER_ERROR)
    }
}

/// What the simulator is shown of each change. `None` is an id that is not known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transition {
    pub transactional_id: Arc<str>,
    pub from: Option<(State, Producer)>,
    pub to: Option<(State, Producer)>,
    pub partitions: BTreeSet<TopicPartition>,
}

impl Turn<'_> {
    pub(crate) fn take_fresh_id(&mut self) -> Result<ProducerId, Setback> {
        self.fresh_id.take().ok_or(Setback::NeedsProducerId)
    }
}
