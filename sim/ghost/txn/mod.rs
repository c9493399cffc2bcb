//! Transactions: what clients asked and were told, against what the logs commit. T1-T5 and L5.
//!
//! A transaction is known by its client's own number, and never by a producer epoch, which the old protocol
//! keeps from one to the next. Its outcome is the first decision that its coordinator's log commits for
//! it. Every marker, and every answer to the client, is held to that.
//!
//! There are two excuses. A transaction of the old protocol is *torn* when a request that was given up on
//! is seen to end it. An id is *touched* when a log forks and loses one of its records.

mod accounts;
mod coordinator;
mod copies;
mod ledger;
mod partitions;
mod reads;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;

use coordinator::{Decision, State};
pub use copies::Stretch;
use klamm_protocol::{ErrorCode, ProducerEpoch, ProducerId};
use ledger::Ledger;
pub use ledger::Outcome;
pub use partitions::Marker;

use super::{BatchId, LogId, Moment, Verdict, require};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TxnId(pub usize);

/// What a coordinator hands to one instance of a producer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Identity {
    pub producer: ProducerId,
    pub epoch: ProducerEpoch,
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "producer {} at epoch {}", self.producer, self.epoch)
    }
}

#[derive(Default)]
pub struct Transactions {
    txns: Vec<Txn>,
    /// By transactional id.
    owners: BTreeMap<String, Owner>,
    owner_of: BTreeMap<ProducerId, String>,
    tenures: BTreeMap<Identity, Tenure>,
    /// The transaction that each batch was sent in, and whether a log has committed the batch.
    batches: BTreeMap<BatchId, (TxnId, bool)>,
    ledgers: BTreeMap<LogId, Ledger>,
    groups: BTreeMap<String, copies::Group>,
    has_decided: bool,
}

struct Txn {
    identity: Identity,
    /// It has an epoch of its own (KIP-890).
    is_bumping: bool,
    begun: Moment,
    asked: Option<Outcome>,
    outcome: Option<Outcome>,
    is_torn: bool,
    copies: Option<Stretch>,
}

#[derive(Default)]
struct Owner {
    /// The last that its coordinator's log has committed.
    state: Option<State>,
    changes: usize,
    is_touched: bool,
    /// If it has to get through in the end, when its last committed transaction began.
    last_commit: Option<Moment>,
    group: Option<String>,
}

/// All that has happened under one identity.
#[derive(Default)]
struct Tenure {
    is_logged: bool,
    is_granted: bool,
    current: Option<TxnId>,
    /// The EndTxn requests that have had no answer, and so can still arrive.
    unanswered: BTreeMap<Outcome, usize>,
    /// The markers that may carry this identity.
    decisions: BTreeMap<Outcome, Decision>,
}

impl Transactions {
    fn owner(&mut self, id: &str) -> &mut Owner {
        self.owners.entry(id.to_owned()).or_default()
    }

    fn tenure(&mut self, identity: Identity) -> &mut Tenure {
        self.tenures.entry(identity).or_default()
    }

    /// `None` for a producer that is not transactional, or that a loss has touched.
    fn judged_owner(&self, producer: ProducerId) -> Option<(&str, &Owner)> {
        let id = self.owner_of.get(&producer)?;
        Some((id.as_str(), self.owners.get(id).filter(|owner| !owner.is_touched)?))
    }

    /// Whether a loss may have made the coordinator and the partitions disagree about this producer.
    pub fn is_touched(&self, producer: ProducerId) -> bool {
        self.owner_of.contains_key(&producer) && self.judged_owner(producer).is_none()
    }

    fn touch(&mut self, id: &str) {
        let owner = self.owner(id);
        owner.is_touched = true;
        if let Some(group) = owner.group.clone() {
            self.disturb(&group);
        }
    }

    fn tear(&mut self, txn: TxnId) {
        self.txns[txn.0].is_torn = true;
        self.disturb_group_of(txn);
    }

    pub fn expect_commits(&mut self, id: &str) {
        self.owner(id).last_commit = Some(Moment::default());
    }

    /// T4: a producer is handed an identity, which must be usable, logged, and nobody's before.
    pub fn granted(&mut self, id: &str, identity: Identity) -> Verdict {
        self.owner_of.entry(identity.producer).or_insert_with(|| id.to_owned());
        let is_usable = identity.producer.0 >= 0 && (0..i16::MAX).contains(&identity.epoch.0);
        require!("T4", is_usable, "{id} is made {identity}, which leaves no epoch to fence it with");
        if self.owner(id).is_touched {
            return Ok(());
        }
        let is_its_own = self.owner_of[&identity.producer] == id;
        let tenure = self.tenure(identity);
        require!("T4", is_its_own && tenure.is_logged, "{id} is made {identity}, which its log lacks");
        require!("T4", !tenure.is_granted, "{id} is made {identity} for a second time");
        tenure.is_granted = true;
        Ok(())
    }

    /// T4: a producer that has said which identity it holds gets a new epoch only if nobody has replaced it.
    pub fn renewed(&self, claimed: Identity, granted: Identity) -> Verdict {
        let is_renewal = claimed.producer == granted.producer && claimed < granted;
        let Some((id, _)) = self.judged_owner(claimed.producer).filter(|_| is_renewal) else { return Ok(()) };
        let mut between = self.tenures.range(claimed..granted).filter(|(it, _)| **it != claimed);
        let successor = between.find(|(_, tenure)| tenure.is_granted).map(|(it, _)| it);
        require!(
            "T4",
            successor.is_none(),
            "{id} goes from {claimed} to {granted}, past its successor {successor:?}"
        );
        Ok(())
    }

    pub fn begin(&mut self, identity: Identity, is_bumping: bool, begun: Moment) -> TxnId {
        let id = TxnId(self.txns.len());
        let (asked, outcome, copies) = Default::default();
        self.txns.push(Txn { identity, is_bumping, begun, asked, outcome, is_torn: false, copies });
        self.tenure(identity).current = Some(id);
        id
    }

    pub fn include(&mut self, txn: TxnId, batch: BatchId) {
        self.batches.insert(batch, (txn, false));
    }

    pub fn end_sent(&mut self, txn: TxnId, outcome: Outcome) {
        self.txns[txn.0].asked = Some(outcome);
        *self.tenure(self.txns[txn.0].identity).unanswered.entry(outcome).or_default() += 1;
    }

    /// One EndTxn has been answered, in whatever way.
    pub fn end_answered(&mut self, txn: TxnId, outcome: Outcome) {
        *self.tenure(self.txns[txn.0].identity).unanswered.entry(outcome).or_default() -= 1;
    }

    /// T1 and T4: a client is told that its transaction has ended as it asked.
    pub fn ended(&mut self, id: TxnId, told: Outcome) -> Verdict {
        let Txn { identity, begun, outcome, is_torn, .. } = self.txns[id.0];
        let Some((owner, _)) = self.judged_owner(identity.producer) else { return Ok(()) };
        let owner = owner.to_owned();
        if !is_torn {
            let is_unlogged = told == Outcome::Commit && outcome.is_none();
            require!("T4", !is_unlogged, "{id:?} of {owner} is reported committed before that is logged");
            require!(
                "T1",
                outcome.is_none_or(|outcome| outcome == told),
                "{id:?} of {owner} is reported to end in {told:?}, against the decision {outcome:?}"
            );
        }
        if let Some(last) = self.owner(&owner).last_commit.as_mut().filter(|_| told == Outcome::Commit) {
            *last = begun.max(*last);
        }
        Ok(())
    }

    /// T4: a coordinator that is up to date turns a producer away only if it has really been replaced. It also
    /// knows the retry of a commit, until something else happens to the id.
    pub fn turned_away(&self, identity: Identity, code: ErrorCode, is_committing: bool) -> Verdict {
        let Some((id, Owner { state: Some(state), .. })) = self.judged_owner(identity.producer) else {
            return Ok(());
        };
        let current = self.tenures.get(&identity).and_then(|tenure| tenure.current);
        let is_torn = current.is_some_and(|txn| self.txns[txn.0].is_torn);
        let is_retry = is_committing && current.is_some() && state.committed() == current;
        require!(
            "T4",
            is_torn || !(state.is_held_by(identity) || is_retry),
            "{id} gets {code} as {identity}, although its coordinator has {state:?}"
        );
        Ok(())
    }

    /// L5: each id and each group that is expected to has committed a transaction that it began after `since`.
    pub fn check_resumed(&self, since: Moment) -> Verdict {
        for (id, owner) in self.owners.iter().filter(|(_, owner)| !owner.is_touched) {
            let has_resumed = owner.last_commit.is_none_or(|begun| begun > since);
            require!("L5", has_resumed, "{id} commits nothing after the last fault: {:?}", owner.state);
        }
        self.check_copying_resumed(since)
    }

    /// Whether a decision has been committed since the last call.
    pub fn take_news_of_decision(&mut self) -> bool {
        std::mem::take(&mut self.has_decided)
    }

    /// L5: with the clients gone, every transaction ends. T3 has then seen to the partitions.
    pub fn check_ended(&self) -> Verdict {
        for (id, owner) in self.owners.iter().filter(|(_, owner)| !owner.is_touched) {
            let has_ended = owner.state.as_ref().is_none_or(State::is_settled);
            require!("L5", has_ended, "the transaction of {id} does not end: {:?}", owner.state);
        }
        Ok(())
    }
}
