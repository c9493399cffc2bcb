//! A group that consumes, transforms and produces: T5, and G2 for offsets that are part of a transaction.
//!
//! Each transaction says which stretch of its input it has turned into output. T1 holds that output and the new
//! offset to the transaction's outcome. So each input is copied once if the committed stretches join up.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Range, RangeInclusive};

use klamm_protocol::Offset;

use super::{Transactions, TxnId};
use crate::ghost::{LogId, Moment, Verdict, require};

#[derive(Clone, Debug)]
pub struct Stretch {
    pub group: String,
    pub partition: i32,
    pub offsets: Range<Offset>,
}

#[derive(Default)]
pub(super) struct Group {
    /// How far each partition of the input has been copied.
    copied: BTreeMap<i32, Offset>,
    /// For each partition, the last transaction whose offset was acknowledged.
    offered: BTreeMap<i32, TxnId>,
    /// The latest in which a member has got its assignment.
    generation: i32,
    /// Its input, and the log of its offsets.
    reads: BTreeSet<LogId>,
    /// One of its transactions was torn, or a loss has touched it.
    is_disturbed: bool,
    /// If it has to get through in the end, when its last committed transaction began.
    last_commit: Option<Moment>,
}

impl Transactions {
    fn group(&mut self, group: &str) -> &mut Group {
        self.groups.entry(group.to_owned()).or_default()
    }

    pub(super) fn disturb(&mut self, group: &str) {
        self.group(group).is_disturbed = true;
    }

    pub(super) fn disturb_group_of(&mut self, txn: TxnId) {
        if let Some(Stretch { group, .. }) = self.txns[txn.0].copies.clone() {
            self.disturb(&group);
        }
    }

    pub(super) fn disturb_readers_of(&mut self, log: &LogId) {
        self.groups.values_mut().for_each(|group| group.is_disturbed |= group.reads.contains(log));
    }

    /// The transactional id belongs to a member of the group, which may have to get through in the end.
    pub fn enrol(&mut self, id: &str, group: &str, is_expected: bool) {
        self.owner(id).group = Some(group.to_owned());
        if is_expected {
            self.group(group).last_commit = Some(Moment::default());
        }
    }

    pub fn relies_on(&mut self, group: &str, log: &LogId) {
        self.group(group).reads.insert(log.clone());
    }

    pub fn copies(&mut self, txn: TxnId, stretch: Stretch) {
        self.txns[txn.0].copies = Some(stretch);
    }

    pub fn copied(&mut self, group: &str, partition: i32) -> Offset {
        self.group(group).copied.get(&partition).copied().unwrap_or_default()
    }

    /// T5.
    pub(super) fn copy_committed(&mut self, txn: TxnId) -> Verdict {
        let Some(Stretch { group: name, partition, offsets }) = self.txns[txn.0].copies.clone() else {
            return Ok(());
        };
        let (begun, group) = (self.txns[txn.0].begun, self.group(&name));
        group.last_commit = group.last_commit.map(|last| last.max(begun));
        let copied = group.copied.insert(partition, offsets.end).unwrap_or_default();
        require!(
            "T5",
            group.is_disturbed || offsets.start == copied,
            "{txn:?} of {name} commits a copy of {offsets:?} of partition {partition}, where {copied} is next"
        );
        Ok(())
    }

    /// T5: a stable offset is one up to which the input had been copied, at some time while it was asked for.
    pub fn stable_offset_read(
        &mut self,
        group: &str,
        read: Offset,
        copied: RangeInclusive<Offset>,
    ) -> Verdict {
        let is_true = self.group(group).is_disturbed || copied.contains(&read);
        require!("T5", is_true, "{group} is told to go on from {read}, but has copied up to {copied:?}");
        Ok(())
    }

    /// The offset of a transaction that copies is acknowledged.
    pub fn offset_offered(&mut self, txn: TxnId) {
        if let Some(Stretch { group, partition, .. }) = self.txns[txn.0].copies.clone() {
            self.group(&group).offered.insert(partition, txn);
        }
    }

    pub fn last_offer(&mut self, group: &str, partition: i32) -> Option<TxnId> {
        self.group(group).offered.get(&partition).copied()
    }

    /// T5: an offset is called stable, having been asked for after `offer`. So that transaction is decided.
    pub fn found_stable(&mut self, group: &str, offer: Option<TxnId>) -> Verdict {
        let pending = offer.filter(|txn| self.txns[txn.0].outcome.is_none());
        require!(
            "T5",
            pending.is_none() || self.group(group).is_disturbed,
            "{group} is given a stable offset while {pending:?} has another pending"
        );
        Ok(())
    }

    pub fn generation_synced(&mut self, group: &str, generation: i32) {
        let latest = &mut self.group(group).generation;
        *latest = generation.max(*latest);
    }

    /// An empty group without offsets expires, and its successor counts generations from the start.
    pub fn group_removed(&mut self, group: &str) {
        if let Some(known) = self.groups.get_mut(group) {
            known.generation = 0;
        }
    }

    pub fn generation(&mut self, group: &str) -> i32 {
        self.group(group).generation
    }

    /// G2: offsets are accepted from `generation`, having been sent when `latest` had already synced.
    pub fn offsets_accepted(&mut self, group: &str, generation: i32, latest: i32) -> Verdict {
        require!(
            "G2",
            self.group(group).is_disturbed || generation >= latest,
            "{group} takes offsets into a transaction from generation {generation}, after {latest} has begun"
        );
        Ok(())
    }

    pub(super) fn check_copying_resumed(&self, since: Moment) -> Verdict {
        for (name, group) in self.groups.iter().filter(|(_, group)| !group.is_disturbed) {
            let has_resumed = group.last_commit.is_none_or(|begun| begun > since);
            require!("L5", has_resumed, "group {name} copies nothing after the last fault");
        }
        Ok(())
    }
}
