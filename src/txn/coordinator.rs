//! The ids of one partition: loading them, storing their changes, and their timers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use klamm_clock::{Cooldown, Instant, millis};
use klamm_hooks::{observe, probe};
use klamm_protocol::ErrorCode;
use klamm_protocol::records::transaction::TransactionRecord;
use tracing::info;

use crate::transaction::Transaction;
use crate::{Markers, Protocol, Setback, State, TooLarge, Transition, Turn};

/// A record grows by less than this when its transaction is prepared, and that must not be what overfills it.
const ENDING_BYTES: usize = 48;
/// When a timer's record is too large, which takes an operator to mend, it is tried again after this long.
const RETRY_DELAY: Duration = Duration::from_secs(10);
/// One turn looks at this many ids for expiry, and the next follows after a pause.
const SWEEP_SIZE: usize = 1000;
const SWEEP_PAUSE: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub max_timeout: Duration,
    pub max_ids: usize,
    /// How long an id is kept after its last transaction.
    pub id_expiration: Duration,
    pub expiry_check_interval: Duration,
}

/// A record has a status that Kafka does not have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnknownState(pub i8);

pub struct Coordinator {
    pub(crate) settings: Settings,
    pub(crate) transactions: BTreeMap<Arc<str>, Transaction>,
    deadlines: BTreeSet<(Instant, Arc<str>)>,
    /// When to look for expired ids, and from which on.
    next_sweep: (Instant, Arc<str>),
    /// Of a full partition.
    pub(crate) warnings: Cooldown,
}

/// An id must fit the key of its record.
pub fn check_transactional_id(id: &str) -> Result<(), ErrorCode> {
    if (1..=i16::MAX as usize).contains(&id.len()) { Ok(()) } else { Err(ErrorCode::INVALID_REQUEST) }
}

impl Coordinator {
    pub fn new(settings: Settings) -> Self {
        let next_sweep = (Instant::NEVER, Arc::default());
        Self {
            settings,
            transactions: BTreeMap::new(),
            deadlines: BTreeSet::new(),
            next_sweep,
            warnings: Cooldown::default(),
        }
    }

    /// A record holds all of its id's state, so whatever compaction leaves can be replayed.
    pub fn replay(&mut self, record: TransactionRecord) -> Result<(), UnknownState> {
        match record.value.map(Transaction::from_value).transpose().map_err(UnknownState)?.flatten() {
            Some(transaction) => self.transactions.insert(record.transactional_id.into(), transaction),
            None => self.transactions.remove(&*record.transactional_id),
        };
        Ok(())
    }

    /// Takes up the transactions that the last coordinator left.
    pub fn finish_loading(&mut self, turn: &mut Turn) {
        for (id, transaction) in &mut self.transactions {
            if transaction.state == State::Ongoing {
                // However the clocks differ, it waits no longer than its timeout.
                let age = millis(turn.now.wall_ms.saturating_sub(transaction.started_ms));
                let deadline = turn.now.instant + millis(transaction.timeout_ms).saturating_sub(age);
                transaction.deadline = Some(deadline);
                self.deadlines.insert((deadline, Arc::clone(id)));
            } else if transaction.state.is_prepared() {
                probe!("txn.resumed_after_load");
                turn.markers.push(markers_of(id, transaction));
            }
        }
        self.next_sweep.0 = turn.now.instant + self.settings.expiry_check_interval;
    }

    pub fn next_deadline(&self) -> Instant {
        self.deadlines.first().map_or(Instant::NEVER, |(deadline, _)| *deadline).min(self.next_sweep.0)
    }

    pub fn tick(&mut self, turn: &mut Turn) {
        while let Some((_, id)) = self.deadlines.first().filter(|(due, _)| *due <= turn.now.instant).cloned()
        {
            let Transaction { state, producer, timeout_ms, .. } = self.transactions[&id];
            if state.is_prepared() {
                self.complete(&id, turn);
                continue;
            }
            probe!("txn.timed_out");
            // Where every transaction ends in a new epoch, the producer is no zombie for having missed one.
            let superseded = (Protocol::at_level(turn.level) == Protocol::BumpsEpoch).then_some(producer);
            match self.fence(&id, superseded, turn) {
                Ok(()) => {
                    info!("aborting the transaction of {id:?}, which has been open for over {timeout_ms} ms")
                }
                Err(TooLarge) => self.retry_later(&id, turn),
            }
        }
        if self.next_sweep.0 <= turn.now.instant {
            self.sweep(turn);
        }
    }

    fn sweep(&mut self, turn: &mut Turn) {
        let is_expired = |transaction: &Transaction| {
            let idle = millis(turn.now.wall_ms.saturating_sub(transaction.updated_ms));
            transaction.state != State::Ongoing
                && !transaction.state.is_prepared()
                && idle >= self.settings.id_expiration
        };
        let mut rest = self.transactions.range(Arc::clone(&self.next_sweep.1)..);
        let expired = rest.by_ref().take(SWEEP_SIZE).filter(|(_, transaction)| is_expired(transaction));
        let expired = Vec::from_iter(expired.map(|(id, _)| Arc::clone(id)));
        self.next_sweep = match rest.next() {
            Some((id, _)) => (turn.now.instant + SWEEP_PAUSE, Arc::clone(id)),
            None => (turn.now.instant + self.settings.expiry_check_interval, Arc::default()),
        };
        for id in expired {
            let tombstone = TransactionRecord { transactional_id: id.to_string(), value: None };
            if turn.journal.write(tombstone, 0, 0).is_ok() {
                probe!("txn.id_expired");
                self.replace(&id, None);
            }
        }
    }

    /// Writes the new state of `id` and takes it on. If that is a decision, its markers are asked for.
    pub(crate) fn store(&mut self, id: &str, mut new: Transaction, turn: &mut Turn) -> Result<(), TooLarge> {
        new.updated_ms = turn.now.wall_ms;
        // Clients go on with the new protocol for a while after a downgrade, and it needs the tagged fields.
        let version = i16::from(turn.level >= 1 || new.protocol == Protocol::BumpsEpoch);
        let spare_bytes = if new.state.outcome().is_some() { 0 } else { ENDING_BYTES };
        let record = TransactionRecord { transactional_id: id.to_owned(), value: Some(new.to_value()) };
        turn.journal.write(record, version, spare_bytes)?;
        let id = Arc::from(id);
        if new.state.is_prepared() {
            turn.markers.push(markers_of(&id, &new));
        }
        self.replace(&id, Some(new));
        Ok(())
    }

    /// Says yes to a request that changes nothing.
    ///
    /// Where the epoch is kept, a request for a later transaction looks just the same to a coordinator that has been
    /// deposed and does not know it. So the state is written again, which only the true coordinator can commit.
    pub(crate) fn confirm(&mut self, id: &str, protocol: Protocol, turn: &mut Turn) -> Result<(), Setback> {
        if protocol == Protocol::KeepsEpoch {
            probe!("txn.confirmed_by_writing");
            self.store(id, self.transactions[id].clone(), turn)?;
        }
        Ok(())
    }

    pub(crate) fn retry_later(&mut self, id: &str, turn: &Turn) {
        let (id, transaction) =
            (Arc::<str>::from(id), self.transactions.get_mut(id).expect("the id is known"));
        let deadline = turn.now.instant + RETRY_DELAY;
        if let Some(earlier) = transaction.deadline.replace(deadline) {
            self.deadlines.remove(&(earlier, Arc::clone(&id)));
        }
        self.deadlines.insert((deadline, id));
    }

    fn replace(&mut self, id: &Arc<str>, new: Option<Transaction>) {
        let old = self.transactions.remove(id);
        observe!(Transition {
            transactional_id: Arc::clone(id),
            from: old.as_ref().map(|old| (old.state, old.producer)),
            to: new.as_ref().map(|new| (new.state, new.producer)),
            partitions: new.as_ref().map(|new| new.partitions.clone()).unwrap_or_default(),
        });
        if let Some(deadline) = old.and_then(|old| old.deadline) {
            self.deadlines.remove(&(deadline, Arc::clone(id)));
        }
        if let Some(new) = new {
            self.deadlines.extend(new.deadline.map(|deadline| (deadline, Arc::clone(id))));
            self.transactions.insert(Arc::clone(id), new);
        }
    }
}

fn markers_of(id: &Arc<str>, prepared: &Transaction) -> Markers {
    Markers {
        transactional_id: Arc::clone(id),
        producer: prepared.producer,
        committed: prepared.state == State::PrepareCommit,
        protocol: prepared.protocol,
        partitions: prepared.partitions.clone(),
    }
}
