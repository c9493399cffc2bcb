//! What readers are told, against the history: C1, C3, C4, D2, D4, R4 and M6.
//!
//! A reply may show any state between its request and its arrival. So lower bounds are taken as the
//! request is sent, and upper bounds as the reply arrives. A follower or a deposed leader may lag, and is
//! held only to its own high watermark.

use bytes::Bytes;
use klamm_protocol::batch::{self, BatchError};
use klamm_protocol::{LeaderEpoch, NodeId, Offset};

use super::{Entries, Ghost, History, LogId, Moment, Role, Verdict, Violation, require};

/// What a node owed to a reader of a log when a request was sent to it.
#[derive(Clone, Debug)]
pub struct Promise {
    pub log: LogId,
    pub node: NodeId,
    pub asked: Moment,
    pub start: Offset,
    /// Its own high watermark.
    pub readable: Offset,
    /// The least end that it may give as a leader.
    pub end: Offset,
    /// If it answers as a leader, no other had led a later epoch.
    pub is_current: bool,
    /// It was that leader already.
    pub leads: bool,
}

/// One partition's part of a Fetch response.
#[derive(Clone, Debug, Default)]
pub struct Fetched {
    pub log_start: Option<Offset>,
    pub last_stable: Offset,
    pub high_watermark: Offset,
    pub records: Bytes,
}

impl Ghost {
    pub fn promise(&mut self, log: &LogId, node: NodeId) -> Promise {
        let (asked, history) = (self.now(), self.log(log));
        let (role, start, readable) = (history.replicas.get(&node))
            .map_or_else(Default::default, |replica| {
                (replica.role, replica.promised_start, replica.high_watermark)
            });
        let latest = history.latest_epoch();
        let leads = role == Some(Role::Leader(latest));
        // A follower can lead only in a later epoch.
        let is_current = leads
            || match role {
                Some(Role::Follower(epoch)) => epoch.0 + 1 >= latest.0,
                Some(Role::Leader(_)) | None => false,
            };
        let end = if is_current { history.end() } else { readable };
        Promise { log: log.clone(), node, asked, start, readable, end, is_current, leads }
    }

    /// Whether the reply is from the present branch of the history.
    pub fn binds(&self, promise: &Promise) -> bool {
        self.logs.get(&promise.log).is_some_and(|history| history.trusts(promise.node, promise.asked))
    }

    /// One of the promise's bounds, lowered if the node has since gone back below it as a follower.
    pub fn still_owed(&self, promise: &Promise, bound: Offset) -> Offset {
        self.logs
            .get(&promise.log)
            .map_or(bound, |history| history.still_owed(promise.node, promise.asked, bound))
    }

    fn history_for(&mut self, promise: &Promise) -> Option<&mut History> {
        self.binds(promise).then(|| self.log(&promise.log))
    }

    /// Checks a fetch from `offset`, and gives the offset to fetch next.
    pub fn fetched(&mut self, promise: &Promise, offset: Offset, fetched: &Fetched) -> Verdict<Offset> {
        let Promise { log, node, readable, .. } = promise;
        let Fetched { log_start, last_stable, high_watermark, records } = fetched;
        let in_order = log_start.unwrap_or_default() <= *last_stable && last_stable <= high_watermark;
        require!(
            "D4",
            in_order,
            "{log} has start {log_start:?}, stable offset {last_stable} and end {high_watermark}"
        );
        log_start.map_or(Ok(()), |start| self.start_shown(promise, start))?;
        self.check_end(promise, self.still_owed(promise, *readable), *high_watermark)?;
        if !self.binds(promise) {
            return Ok(offset);
        }
        let mut next = offset;
        for batch in batch::batches(records.clone()) {
            let batch = match batch {
                Ok(batch) => batch,
                Err(BatchError::Truncated { .. }) => break,
                Err(error) => {
                    return Err(Violation::new("D1", format!("{log} serves junk after {next}: {error}")));
                }
            };
            let (base, end) = (batch.header().base_offset, batch.header().next_offset());
            require!(
                "C3",
                next < end && (base <= next || self.logs[log].may_be_compacted()),
                "{log} serves offsets {base}..{end} where {next} is due"
            );
            require!(
                "R4",
                end <= *high_watermark,
                "{log} serves up to {end}, beyond its end {high_watermark}"
            );
            if !self.log(log).serves(next, &batch)? {
                let is_stale = self.is_of_another_life(log, &batch);
                require!(
                    "M6",
                    !is_stale,
                    "node {node} serves at {base} of {log} a batch of an earlier topic"
                );
                require!(
                    "C1",
                    false,
                    "node {node} serves other bytes at {base} of {log} than are committed there"
                );
            }
            next = end;
        }
        Ok(next)
    }

    /// C3: however small the limits, a fetch gives a batch if one of its partitions has one that is `visible` to it.
    pub fn fetched_nothing(&mut self, promise: &Promise, visible: std::ops::Range<Offset>) -> Verdict {
        let (log, visible) = (&promise.log, visible.start..self.still_owed(promise, visible.end));
        let has_more =
            self.binds(promise) && !visible.is_empty() && !self.log(log).may_be_blank(visible.clone());
        require!("C3", !has_more, "a fetch gives nothing, although {log} has {visible:?}");
        Ok(())
    }

    /// C4: a leader tells a consumer that has read up to `offset`, last in `epoch`, if and only if that is lost.
    pub fn position_judged(
        &mut self,
        promise: &Promise,
        offset: Offset,
        epoch: LeaderEpoch,
        diverges: bool,
    ) -> Verdict {
        let Some(history) = self.history_for(promise).filter(|_| promise.leads && offset <= promise.end)
        else {
            return Ok(());
        };
        let Some(last) = history.committed().at(offset - 1).filter(|last| history.must_keep(last)) else {
            return Ok(());
        };
        let (log, stored) = (&promise.log, last.epoch());
        let told = if diverges { "is told that it has diverged" } else { "is not told of the truncation" };
        require!(
            "C4",
            diverges == (stored != epoch),
            "a consumer of {log} at {offset} in epoch {epoch} {told}, where the log has epoch {stored}"
        );
        Ok(())
    }

    pub fn out_of_range(&mut self, promise: &Promise, offset: Offset) -> Verdict {
        let end = self.still_owed(promise, if promise.leads { promise.end } else { promise.readable });
        let Some(history) = self.history_for(promise) else { return Ok(()) };
        let kept = history.deletable_below()..=end;
        let Promise { log, node, .. } = promise;
        require!(
            "D4",
            !kept.contains(&offset),
            "node {node} lacks offset {offset} of {log}, but must have {kept:?}"
        );
        Ok(())
    }

    pub fn start_shown(&mut self, promise: &Promise, start: Offset) -> Verdict {
        let least = self.still_owed(promise, promise.start);
        let Some(history) = self.history_for(promise) else { return Ok(()) };
        let allowed = least..=history.deletable_below();
        require!("D4", allowed.contains(&start), "{} starts at {start}, outside {allowed:?}", promise.log);
        Ok(())
    }

    /// C4: a leader gives the latest offset.
    pub fn end_shown(&mut self, promise: &Promise, end: Offset) -> Verdict {
        self.check_end(promise, promise.end, end)
    }

    fn check_end(&mut self, promise: &Promise, least: Offset, end: Offset) -> Verdict {
        let Some(history) = self.history_for(promise) else { return Ok(()) };
        let (Promise { log, node, .. }, committed) = (promise, history.end());
        require!("C4", end >= least, "the end of {log} falls from {least} to {end}, on node {node}");
        require!(
            "R4",
            end <= committed,
            "node {node} shows the end of {log} at {end}, but {committed} is committed"
        );
        Ok(())
    }

    /// DeleteRecords is acknowledged, so that node's start never falls below it again.
    pub fn records_deleted(&mut self, promise: &Promise, below: Offset, lowest_start: Offset) -> Verdict {
        let Some(history) = self.history_for(promise) else { return Ok(()) };
        let allowed = below..=history.deletable_below();
        require!(
            "D4",
            allowed.contains(&lowest_start),
            "{} starts at {lowest_start} after a deletion, outside {allowed:?}",
            promise.log
        );
        // The reply can outlive the disk that it speaks of.
        let replica = history.replica(promise.node);
        if replica.end() >= below {
            replica.promised_start = replica.promised_start.max(below);
        }
        Ok(())
    }

    /// D2: the time index leads to the first record that is stamped `wanted` or later.
    pub fn time_found(&mut self, promise: &Promise, wanted: i64, found: Option<(Offset, i64)>) -> Verdict {
        let Some(history) = self.history_for(promise) else { return Ok(()) };
        let log = &promise.log;
        if let Some(found) = found {
            check_stamp(log, history, found)?;
            require!(
                "D2",
                found.1 >= wanted,
                "the search of {log} for time {wanted} gives the earlier {found:?}"
            );
        }
        let searched = found.map_or(promise.end, |(offset, _)| offset);
        let missed = history.kept_records(searched).find(|&(_, timestamp)| timestamp >= wanted);
        require!(
            "D2",
            missed.is_none(),
            "the search of {log} for time {wanted} gives {found:?}, not {missed:?}"
        );
        Ok(())
    }

    /// D2: no committed record has a later timestamp than the one found (KIP-734).
    pub fn latest_time_found(&mut self, promise: &Promise, found: (Offset, i64)) -> Verdict {
        let Some(history) = self.history_for(promise) else { return Ok(()) };
        let log = &promise.log;
        check_stamp(log, history, found)?;
        let missed = history.kept_records(promise.end).find(|&(_, timestamp)| timestamp > found.1);
        require!(
            "D2",
            missed.is_none(),
            "the latest record of {log} is said to be {found:?}, not {missed:?}"
        );
        Ok(())
    }

    /// D2: an epoch ends where the first batch of a later one starts, or else at the log's end.
    pub fn epoch_end_found(&mut self, promise: &Promise, epoch: LeaderEpoch, end: Offset) -> Verdict {
        let Some(history) = self.history_for(promise).filter(|_| promise.is_current) else { return Ok(()) };
        let kept = history.committed().onwards(history.deletable_below());
        let Some(last) = kept.iter().rfind(|entry| entry.epoch() == epoch) else { return Ok(()) };
        let expected = last.end();
        let mut of_epoch = history.written.range((epoch, Offset(0))..=(epoch, Offset(i64::MAX)));
        let written = of_epoch.next_back().map_or(expected, |(_, entry)| entry.end());
        // Until a later epoch is committed, a leader may have more of this one.
        let allowed = expected.min(promise.end)..=if expected < promise.end { expected } else { written };
        require!(
            "D2",
            allowed.contains(&end),
            "epoch {epoch} of {} ends at {expected}, not at {end}",
            promise.log
        );
        Ok(())
    }
}

fn check_stamp(log: &LogId, history: &History, (offset, timestamp): (Offset, i64)) -> Verdict {
    let entry = history.committed().at(offset);
    let stored = entry.map(|entry| entry.timestamps[(offset - entry.base()) as usize]);
    require!(
        "D2",
        stored == Some(timestamp),
        "offset {offset} of {log} is stamped {stored:?}, not {timestamp}"
    );
    Ok(())
}
