//! What partitions commit for transactions: data only while the coordinator has it open (T3), and markers only
//! as it has decided (T1, T4).
//!
//! A batch is judged when it is committed. A deposed leader may take in anything that it cannot know better.

use std::rc::Rc;

use bytes::Buf;
use klamm_metadata::{OFFSETS_TOPIC, TRANSACTIONS_TOPIC};
use klamm_protocol::codec::Message;
use klamm_protocol::records::group::OffsetCommitValue;
use klamm_protocol::{LeaderEpoch, NodeId, Offset, ProducerId};

use super::coordinator::{self, Stage};
use super::{Identity, Outcome, TxnId};
use crate::ghost::{Entries, Entry, Ghost, LogId, Promise, Verdict, require};

#[derive(Clone, Copy)]
pub struct Marker {
    pub identity: Identity,
    pub outcome: Outcome,
    pub coordinator_epoch: i32,
}

impl Ghost {
    /// Judges what a log has committed since the last call.
    pub(in crate::ghost) fn follow_transactions(&mut self, log: &LogId, has_forked: bool) -> Verdict {
        if has_forked {
            self.excuse_loss(log)?;
        }
        let taken = self.txns.ledgers.entry(log.clone()).or_default().taken();
        for index in taken..self.logs[log].committed().len() {
            let entry = Rc::clone(&self.logs[log].committed()[index]);
            let txn = self.judge_entry(log, &entry)?;
            self.txns.ledgers.get_mut(log).expect("it was just added").take(entry, txn);
        }
        Ok(())
    }

    /// Touches the ids that have a batch or a state on a branch that is given up.
    fn excuse_loss(&mut self, log: &LogId) -> Verdict {
        self.txns.ledgers.entry(log.clone()).or_default().rewind();
        self.txns.disturb_readers_of(log);
        let history = &self.logs[log];
        let is_lost =
            |entry: &&Rc<Entry>| entry.committed_in.get().is_none() && entry.epoch() < history.latest_epoch();
        for entry in history.written.values().filter(is_lost) {
            if *log.partition.topic == *TRANSACTIONS_TOPIC {
                coordinator::records(entry)?
                    .iter()
                    .for_each(|record| self.txns.touch(&record.transactional_id));
            } else if let Some(id) = self.txns.owner_of.get(&entry.header().producer_id).cloned() {
                self.txns.touch(&id);
            }
        }
        Ok(())
    }

    /// Markers go by name, so they can miss a topic that is deleted, or reach its successor.
    pub(super) fn has_one_life(&self, log: &LogId) -> bool {
        !self.topics.may_be_deleted(&log.partition.topic, None)
    }

    /// Gives the transaction whose outcome the batch has to share.
    fn judge_entry(&mut self, log: &LogId, entry: &Entry) -> Verdict<Option<TxnId>> {
        let header = entry.header();
        if *log.partition.topic == *TRANSACTIONS_TOPIC {
            coordinator::records(entry)?.into_iter().try_for_each(|record| self.state_logged(record))?;
            return Ok(None);
        }
        let was_in_one = entry.sent_as.map(|batch| self.txns.batches.contains_key(&batch));
        require!(
            "C1",
            was_in_one.is_none_or(|was| was == header.is_transactional()),
            "{log} is wrong about whether its batch at {} is part of a transaction",
            entry.base()
        );
        if !header.is_transactional() || self.txns.is_touched(header.producer_id) || !self.has_one_life(log) {
            return Ok(None);
        }
        match Outcome::marked_by(&entry.batch) {
            Some((outcome, coordinator_epoch)) => {
                self.check_not_fenced(log, entry, coordinator_epoch)?;
                self.judge_marker(log, entry, outcome).map(|()| None)
            }
            None => self.check_open(log, entry).map(|()| self.attribute(log, entry)),
        }
    }

    /// T3.
    fn check_open(&self, log: &LogId, entry: &Entry) -> Verdict {
        let identity = Identity::of(entry.header());
        let state = self.txns.judged_owner(identity.producer).and_then(|(_, owner)| owner.state.as_ref());
        let is_open = state.is_some_and(|state| {
            let is_its_own = match state.stage {
                Stage::Ongoing => state.identity == identity,
                Stage::Prepared(_) => {
                    state.identity.producer == identity.producer
                        && (0..=1).contains(&(state.identity.epoch.0 - identity.epoch.0))
                }
                Stage::Empty | Stage::Complete(_) => false,
            };
            is_its_own && state.partitions.contains(&log.partition)
        });
        require!(
            "T3",
            is_open,
            "{log} commits {} for {identity}, whose coordinator has {state:?}",
            entry.base()
        );
        Ok(())
    }

    fn attribute(&mut self, log: &LogId, entry: &Entry) -> Option<TxnId> {
        if let Some(batch) = entry.sent_as {
            // P1 allows a second copy once the first may be deleted, and that belongs to nothing.
            let (txn, was_committed) = self.txns.batches.get_mut(&batch)?;
            return (!std::mem::replace(was_committed, true)).then_some(*txn);
        }
        let id = named_by_offsets(entry).filter(|_| *log.partition.topic == *OFFSETS_TOPIC)?;
        let (txn, span) =
            (self.txns.txns.get(id.0)?, self.txns.ledgers[log].open.get(&entry.header().producer_id));
        // Offsets have no sequence, so the old protocol cannot keep a late request out of the next transaction.
        if !txn.is_bumping && txn.outcome.is_some() && span.is_none_or(|span| !span.txns.contains(&id)) {
            self.txns.disturb_group_of(id);
            return None;
        }
        Some(id)
    }

    /// T4: neither a fenced producer's marker nor a deposed coordinator's gets in.
    fn check_not_fenced(&self, log: &LogId, marker: &Entry, coordinator_epoch: i32) -> Verdict {
        let (identity, ledger) = (Identity::of(marker.header()), &self.txns.ledgers[log]);
        let (offset, history) = (marker.base(), &self.logs[log]);
        let is_known =
            |at: Offset| history.committed().at(at).is_some_and(|entry| history.must_remember(entry));
        let later =
            ledger.epochs.get(&identity.producer).filter(|&&(at, it)| it > identity.epoch && is_known(at));
        require!("T4", later.is_none(), "{log} has a marker for {identity} at {offset}, after {later:?}");
        let later = ledger
            .coordinators
            .get(&identity.producer)
            .filter(|&&(at, it)| it > coordinator_epoch && is_known(at));
        require!(
            "T4",
            later.is_none(),
            "{log} has a marker from coordinator epoch {coordinator_epoch} at {offset}, after {later:?}"
        );
        Ok(())
    }

    fn judge_marker(&mut self, log: &LogId, marker: &Entry, outcome: Outcome) -> Verdict {
        let (identity, offset, txns) = (Identity::of(marker.header()), marker.base(), &mut self.txns);
        let decision = txns.tenures.get(&identity).and_then(|tenure| tenure.decisions.get(&outcome));
        let decision = decision.filter(|decision| decision.partitions.contains(&log.partition));
        require!(
            "T4",
            decision.is_some(),
            "{log} has {outcome:?} for {identity} at {offset}, which is not logged"
        );

        let state = txns.judged_owner(identity.producer).and_then(|(_, owner)| owner.state.as_ref());
        let is_due = state.is_some_and(|it| (it.stage, it.identity) == (Stage::Prepared(outcome), identity));
        let ledger = &txns.ledgers[log];
        let is_late = !is_due
            && ledger.markers.contains(&(identity, outcome))
            && decision.is_some_and(|decision| decision.is_repeatable);
        for id in ledger.open.get(&identity.producer).map(|span| span.txns.clone()).unwrap_or_default() {
            if is_late {
                txns.tear(id);
            }
            let (decided, is_torn) = (txns.txns[id.0].outcome, txns.txns[id.0].is_torn);
            require!(
                "T1",
                is_torn || decided == Some(outcome),
                "{log} ends {id:?} of {identity} with {outcome:?} at {offset}, but the decision is {decided:?}"
            );
        }
        Ok(())
    }

    /// A producer's last marker in a log, if a partition can tell a late copy of it from the next (KIP-890).
    pub fn last_strict_marker(&self, log: &LogId, producer: ProducerId) -> Option<Marker> {
        let &(offset, _) = self.txns.ledgers.get(log)?.coordinators.get(&producer)?;
        let entry = self.logs[log].committed().at(offset)?;
        let (identity, (outcome, coordinator_epoch)) =
            (Identity::of(entry.header()), Outcome::marked_by(&entry.batch)?);
        let decision = self.txns.tenures.get(&identity)?.decisions.get(&outcome)?;
        (!decision.is_repeatable).then_some(Marker { identity, outcome, coordinator_epoch })
    }

    /// What `node` owes as the coordinator of `key`. `None` until its log has been seen.
    pub fn promise_for_key(
        &mut self,
        (topic, partitions): (&str, i32),
        key: &str,
        node: NodeId,
    ) -> Option<Promise> {
        let hash = key.bytes().fold(0_i32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
        let is_its = |log: &&LogId| {
            *log.partition.topic == *topic && log.partition.partition == (hash % partitions).abs()
        };
        let log = self.logs.keys().find(is_its)?.clone();
        Some(self.promise(&log, node))
    }

    /// Whether no coordinator of transactions has ever been deposed, so that none can give a stale answer.
    pub fn coordinators_have_stayed(&self) -> bool {
        let mut own = self.logs.iter().filter(|(log, _)| *log.partition.topic == *TRANSACTIONS_TOPIC);
        own.all(|(_, history)| history.latest_epoch() <= LeaderEpoch(0))
    }
}

/// A client puts the number of its transaction into the metadata of the offsets that it commits there.
fn named_by_offsets(entry: &Entry) -> Option<TxnId> {
    let mut value = entry.batch.records().next()?.ok()?.value?;
    let version = value.try_get_i16().ok()?;
    OffsetCommitValue::from_bytes(value, version).ok()?.metadata.parse().ok().map(TxnId)
}
