//! What the coordinators' log commits: each step is a legal one (T4), a commit was asked for (T1), and a
//! transaction is complete only when no partition has it open (T3).

use std::collections::BTreeSet;

use klamm_metadata::TRANSACTIONS_TOPIC;
use klamm_protocol::records::transaction::{TransactionLogValue, TransactionRecord};
use klamm_protocol::{ProducerEpoch, ProducerId, TopicPartition};

use super::{Identity, Outcome, Transactions, TxnId};
use crate::ghost::{Entry, Ghost, Verdict, Violation, require};

/// The last epoch that a producer is handed. The one after it is for markers alone.
const LAST_EPOCH: ProducerEpoch = ProducerEpoch(i16::MAX - 1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    Empty,
    Ongoing,
    Prepared(Outcome),
    Complete(Outcome),
}

#[derive(Clone, Debug)]
pub(super) struct State {
    pub stage: Stage,
    pub identity: Identity,
    /// The producer id that it moves to when it is complete.
    next: Option<ProducerId>,
    pub partitions: BTreeSet<TopicPartition>,
    /// The transaction that it has decided.
    decided: Option<TxnId>,
}

#[derive(Default)]
pub(super) struct Decision {
    pub partitions: BTreeSet<TopicPartition>,
    /// It was made under the old protocol, where a partition cannot tell a late marker from the next one.
    pub is_repeatable: bool,
}

impl State {
    fn read(value: &TransactionLogValue) -> Option<Self> {
        use {Outcome::*, Stage::*};

        let stages = [Empty, Ongoing, Prepared(Commit), Prepared(Abort), Complete(Commit), Complete(Abort)];
        let partitions = value.transaction_partitions.iter().flatten().flat_map(|topic| {
            topic.partition_ids.iter().map(|&index| TopicPartition::new(topic.topic.as_str(), index))
        });
        Some(Self {
            stage: *stages.get(usize::try_from(value.transaction_status).ok()?)?,
            identity: Identity { producer: value.producer_id, epoch: value.producer_epoch },
            next: value.next_producer_id.known(),
            partitions: partitions.collect(),
            decided: None,
        })
    }

    fn successor(&self) -> Option<Identity> {
        Some(Identity { producer: self.next?, epoch: ProducerEpoch(0) })
    }

    pub fn is_held_by(&self, identity: Identity) -> bool {
        self.identity == identity || self.successor() == Some(identity)
    }

    pub fn is_settled(&self) -> bool {
        matches!(self.stage, Stage::Empty | Stage::Complete(_))
    }

    pub fn committed(&self) -> Option<TxnId> {
        let commits =
            matches!(self.stage, Stage::Prepared(Outcome::Commit) | Stage::Complete(Outcome::Commit));
        self.decided.filter(|_| commits)
    }

    /// Whether `next` may follow. `is_new` says that its producer id has never been used.
    fn leads_to(&self, next: &Self, is_new: bool) -> bool {
        let (old, new) = (self.identity, next.identity);
        let is_same = new == old;
        let is_bumped = new.producer == old.producer && old.epoch.0.checked_add(1) == Some(new.epoch.0);
        let is_renewed = is_new && old.epoch >= LAST_EPOCH && new.epoch.0 == 0;
        let keeps_partitions = next.partitions.is_superset(&self.partitions);
        match (self.stage, next.stage) {
            (Stage::Ongoing, Stage::Ongoing) => is_same && keeps_partitions,
            (Stage::Ongoing, Stage::Prepared(_)) => (is_same || is_bumped) && keeps_partitions,
            (Stage::Prepared(decided), Stage::Complete(done)) => {
                decided == done && new == self.successor().unwrap_or(old)
            }
            (Stage::Ongoing | Stage::Prepared(_), _) => false,
            (_, Stage::Empty) => is_same || is_bumped || is_renewed,
            (_, Stage::Ongoing) => is_same,
            // Under KIP-890 a producer may abort what it cannot know to have begun.
            (_, Stage::Prepared(outcome)) => outcome == Outcome::Abort && fences(old, new),
            (_, Stage::Complete(_)) => false,
        }
    }
}

/// Whether no producer can write as `old` once the coordinator has `new`. The very last epoch is nobody's.
fn fences(old: Identity, new: Identity) -> bool {
    new.producer == old.producer && new.epoch.0 == old.epoch.0.saturating_add(1)
}

pub(super) fn records(entry: &Entry) -> Verdict<Vec<TransactionRecord>> {
    let decoded = entry.batch.records().map(|record| {
        let record = record.ok()?;
        TransactionRecord::decode(record.key?, record.value).ok()?
    });
    let unreadable = || Violation::new("T4", format!("{TRANSACTIONS_TOPIC} has junk at {}", entry.base()));
    decoded.collect::<Option<_>>().ok_or_else(unreadable)
}

impl Ghost {
    pub(super) fn state_logged(
        &mut self,
        TransactionRecord { transactional_id: id, value }: TransactionRecord,
    ) -> Verdict {
        let owner = self.txns.owner(&id);
        owner.changes += 1;
        let (old, is_touched) = (owner.state.take(), owner.is_touched);
        let Some(value) = value else {
            let is_idle = is_touched || old.as_ref().is_none_or(State::is_settled);
            require!("T4", is_idle, "{id} expires in the midst of a transaction: {old:?}");
            return Ok(());
        };
        let mut new =
            State::read(&value).ok_or_else(|| Violation::new("T4", format!("{id} logs {value:?}")))?;
        let is_new = !self.txns.owner_of.contains_key(&new.identity.producer);
        for identity in [Some(new.identity), new.successor()].into_iter().flatten() {
            let owner = self.txns.owner_of.get(&identity.producer);
            require!("T4", owner.is_none_or(|owner| *owner == id), "{id} takes {identity} from {owner:?}");
            if owner.is_none() {
                self.producer_id_issued(identity.producer)?;
                self.txns.owner_of.insert(identity.producer, id.clone());
            }
            self.txns.tenure(identity).is_logged = true;
        }
        if is_touched {
            return Ok(());
        }
        let keeps_epoch = value.client_transaction_version < 2;
        let is_legal = match &old {
            // The answer to a repeated EndTxn of the old protocol.
            Some(old) if keeps_epoch && matches!(old.stage, Stage::Complete(_)) && new.stage == old.stage => {
                new.identity == old.identity
            }
            Some(old) => old.leads_to(&new, is_new),
            None => new.stage == Stage::Empty && is_new,
        };
        require!("T4", is_legal && new.identity.epoch.0 >= 0, "{id} goes from {old:?} to {new:?}");
        match (old, new.stage) {
            (Some(old), Stage::Prepared(outcome)) => {
                let decision = self.txns.tenure(new.identity).decisions.entry(outcome).or_default();
                decision.partitions.extend(new.partitions.iter().cloned());
                decision.is_repeatable |= keeps_epoch;
                new.decided =
                    self.txns.decide(&id, old.identity, outcome, fences(old.identity, new.identity))?;
            }
            (Some(old), Stage::Complete(_)) => {
                self.check_none_open(&id, old.identity.producer)?;
                new.decided = old.decided;
            }
            _ => {}
        }
        self.txns.owner(&id).state = Some(new);
        Ok(())
    }

    /// T3.
    fn check_none_open(&self, id: &str, producer: ProducerId) -> Verdict {
        for (log, ledger) in self.txns.ledgers.iter().filter(|(log, _)| self.has_one_life(log)) {
            let first = ledger.open.get(&producer).map(|span| span.batches[0]);
            require!("T3", first.is_none(), "{id} is complete, but {log} has it open from {first:?}");
        }
        Ok(())
    }
}

impl Transactions {
    /// Gives the transaction whose outcome this is. A coordinator may abort one of its own accord, if it fences.
    fn decide(
        &mut self,
        owner: &str,
        by: Identity,
        outcome: Outcome,
        fences: bool,
    ) -> Verdict<Option<TxnId>> {
        self.has_decided = true;
        let tenure = self.tenure(by);
        let (current, may_be_late) =
            (tenure.current, tenure.unanswered.get(&outcome).is_some_and(|&n| n > 0));
        let is_asked = current.is_some_and(|id| self.txns[id.0].asked == Some(outcome));
        if !(is_asked || (fences && outcome == Outcome::Abort)) {
            let victim = current.filter(|id| may_be_late && !self.txns[id.0].is_bumping);
            require!(
                "T1",
                victim.is_some(),
                "{current:?} of {owner} ends in {outcome:?}, which it did not ask for"
            );
            victim.into_iter().for_each(|id| self.tear(id));
        }
        let Some(id) = current.filter(|id| self.txns[id.0].outcome.is_none()) else { return Ok(None) };
        self.txns[id.0].outcome = Some(outcome);
        if outcome == Outcome::Commit {
            self.copy_committed(id)?;
        }
        Ok(Some(id))
    }
}
