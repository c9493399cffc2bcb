//! What readers are told of transactions: the last stable offset (D4), and what `read_committed` yields (T2).
//!
//! A replica that has restarted takes the markers in its own log for final, also those above its high
//! watermark. They are, since a marker follows a committed decision.

use std::collections::BTreeSet;

use klamm_protocol::messages::AbortedTransaction;
use klamm_protocol::{Offset, ProducerId, batch};

use super::Outcome;
use crate::ghost::{Fetched, Ghost, LogId, Promise, Verdict, require};

impl Ghost {
    /// The least last stable offset that goes with this high watermark.
    pub fn stable(&self, log: &LogId, high_watermark: Offset) -> Offset {
        self.txns.ledgers.get(log).map_or(high_watermark, |ledger| ledger.stable(high_watermark))
    }

    /// What the markers say that leaders have written for a producer after `offset`.
    fn markers_after(
        &self,
        log: &LogId,
        producer: ProducerId,
        offset: Offset,
    ) -> impl Iterator<Item = Outcome> {
        let written = self.logs[log].written.values().rev();
        let own =
            written.filter(move |entry| entry.header().producer_id == producer && entry.base() > offset);
        own.filter_map(|entry| Some(Outcome::marked_by(&entry.batch)?.0))
    }

    /// D4: `shown` is the last stable offset of a replica whose high watermark is at least `reached`.
    pub fn stable_shown(&mut self, promise: &Promise, shown: Offset, reached: Offset) -> Verdict {
        let Promise { log, node, .. } = promise;
        if !self.binds(promise) {
            return Ok(());
        }
        let (kept_from, end) = (self.log(log).deletable_below(), self.log(log).end());
        let allowed = self.stable(log, reached)..=end;
        require!(
            "D4",
            allowed.contains(&shown),
            "node {node} has {log} stable below {shown}, outside {allowed:?}"
        );
        for (&producer, span) in self.txns.ledgers.get(log).into_iter().flat_map(|ledger| &ledger.open) {
            // A replica need not know of batches that may be deleted.
            let passed =
                span.batches.iter().find(|&&offset| offset >= kept_from).filter(|&&offset| offset < shown);
            require!(
                "D4",
                passed.is_none_or(|&offset| self.markers_after(log, producer, offset).next().is_some()),
                "node {node} has {log} stable below {shown}, but producer {producer} is undecided at {passed:?}"
            );
        }
        Ok(())
    }

    /// T2: a consumer that sifts a reply as Java's does keeps all that is committed, and nothing else.
    pub fn read_committed(
        &self,
        promise: &Promise,
        fetched: &Fetched,
        aborted: &[AbortedTransaction],
    ) -> Verdict {
        let Promise { log, node, .. } = promise;
        let Some(ledger) = self.txns.ledgers.get(log).filter(|_| self.binds(promise)) else { return Ok(()) };
        let is_sorted = aborted.is_sorted_by_key(|it| it.first_offset);
        require!("T2", is_sorted, "node {node} lists the aborts of {log} out of order: {aborted:?}");
        let (mut listed, mut dropped) = (aborted.iter().peekable(), BTreeSet::new());
        for batch in batch::batches(fetched.records.clone()).map_while(Result::ok) {
            let (header, stable) = (batch.header(), fetched.last_stable);
            let (offset, producer) = (header.base_offset, header.producer_id);
            require!(
                "T2",
                offset < stable,
                "node {node} serves {offset} of {log}, which is stable below {stable}"
            );
            while let Some(begun) = listed.next_if(|it| it.first_offset <= header.last_offset()) {
                dropped.insert(begun.producer_id);
            }
            if let Some((Outcome::Abort, _)) = Outcome::marked_by(&batch) {
                dropped.remove(&producer);
            }
            if header.is_control() || !header.is_transactional() || header.record_count == 0 {
                continue;
            }
            let taken = if dropped.contains(&producer) { Outcome::Abort } else { Outcome::Commit };
            let truth = ledger.outcome_at(producer, offset);
            let agrees = match truth {
                Some(outcome) => outcome == taken,
                // The last stable offset does not stay below the log's start.
                None if offset < self.logs[log].deletable_below() => true,
                None => self.markers_after(log, producer, offset).any(|outcome| outcome == taken),
            };
            require!(
                "T2",
                agrees,
                "node {node} has a consumer {taken:?} the batch at {offset} of {log}, whose outcome is {truth:?}"
            );
        }
        Ok(())
    }
}
