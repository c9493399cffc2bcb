//! What an operator is told of transactions (KIP-664) is what the logs have committed: T3 and T4.

use std::collections::BTreeSet;

use klamm_protocol::messages::DescribedTransaction;
use klamm_protocol::{Offset, ProducerId, TopicPartition};

use super::coordinator::{Stage, State};
use super::{Identity, Owner, Transactions, TxnId};
use crate::ghost::{Ghost, Promise, Verdict, require};

/// What a coordinator says of an id.
#[derive(Debug, PartialEq, Eq)]
pub struct Account {
    pub state: String,
    pub identity: Identity,
    pub partitions: BTreeSet<TopicPartition>,
}

impl From<&DescribedTransaction> for Account {
    fn from(described: &DescribedTransaction) -> Self {
        let partitions = described.topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|&index| TopicPartition::new(topic.topic.as_str(), index))
        });
        Self {
            state: described.transaction_state.clone(),
            identity: Identity { producer: described.producer_id, epoch: described.producer_epoch },
            partitions: partitions.collect(),
        }
    }
}

impl Account {
    fn logged(state: &State) -> Self {
        let name = match state.stage {
            Stage::Prepared(outcome) => format!("Prepare{outcome:?}"),
            Stage::Complete(outcome) => format!("Complete{outcome:?}"),
            stage => format!("{stage:?}"),
        };
        Self { state: name, identity: state.identity, partitions: state.partitions.clone() }
    }
}

impl Transactions {
    /// How many records of `id` are committed.
    pub fn changes(&self, id: &str) -> usize {
        self.owners.get(id).map_or(0, |owner| owner.changes)
    }

    fn unchanged(&self, id: &str, changes: usize) -> Option<&Owner> {
        self.owners.get(id).filter(|owner| !owner.is_touched && owner.changes == changes)
    }

    /// T4: the present coordinator describes an id that had seen so many `changes` when it was asked.
    pub fn described(&self, id: &str, changes: usize, told: Option<Account>) -> Verdict {
        let Some(owner) = self.unchanged(id, changes) else { return Ok(()) };
        let logged = owner.state.as_ref().map(Account::logged);
        require!("T4", told == logged, "{id} is described as {told:?}, but its log has {logged:?}");
        Ok(())
    }

    /// T4: any coordinator says that it has added `partitions`, for an id that had seen so many `changes` when asked.
    pub fn added(&self, id: &str, changes: usize, by: Identity, partitions: &[TopicPartition]) -> Verdict {
        let Some(Owner { state, .. }) = self.unchanged(id, changes) else { return Ok(()) };
        let has_them = |it: &State| {
            (it.stage, it.identity) == (Stage::Ongoing, by)
                && partitions.iter().all(|name| it.partitions.contains(name))
        };
        require!(
            "T4",
            state.as_ref().is_some_and(has_them),
            "{id} is told of adding {partitions:?} as {by}, but its log has {state:?}"
        );
        Ok(())
    }

    /// T4: likewise for a line of its list.
    pub fn listed(&self, id: &str, changes: usize, producer: ProducerId, state: &str) -> Verdict {
        let Some(owner) = self.unchanged(id, changes) else { return Ok(()) };
        let logged = owner.state.as_ref().map(Account::logged);
        require!(
            "T4",
            logged.as_ref().is_some_and(|it| it.identity.producer == producer && it.state == state),
            "{id} is listed as {state} with producer {producer}, but its log has {logged:?}"
        );
        Ok(())
    }
}

impl Ghost {
    /// T3: a leader that has acknowledged a write of `txn` gives the epoch and the first offset of what its producer
    /// has `open`. Under the old protocol a late marker may have ended that, and not be committed yet.
    pub fn producer_described(&self, promise: &Promise, txn: TxnId, open: Option<(i32, Offset)>) -> Verdict {
        let (Promise { log, node, .. }, known) = (promise, &self.txns.txns[txn.0]);
        let Identity { producer, epoch } = known.identity;
        let is_judged = promise.leads
            && self.binds(promise)
            && self.has_one_life(log)
            && known.outcome.is_none()
            && !self.txns.is_touched(producer);
        let span = self.txns.ledgers.get(log).and_then(|ledger| ledger.open.get(&producer));
        let Some(first) = span.map(|span| span.batches[0]).filter(|_| is_judged) else { return Ok(()) };
        // A replica need not know of batches that may be deleted.
        require!(
            "T3",
            open == Some((epoch.0.into(), first))
                || (open.is_none() && !known.is_bumping)
                || first < self.logs[log].deletable_below(),
            "node {node} has {open:?} open for {} in {log}, where {txn:?} begins at {first}",
            known.identity
        );
        Ok(())
    }
}
