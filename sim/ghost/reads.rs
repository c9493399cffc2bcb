//! What readers are told, against the history: C1, C3, C4, D2 and D4.
//!
//! A reply may show any state between its request and its arrival. So lower bounds are taken as the
//! request is sent, and upper bounds as the reply arrives.

use std::ops::Range;

use bytes::Bytes;
use klamm_protocol::batch::{self, BatchError};
use klamm_protocol::{LeaderEpoch, Offset};

use super::{Ghost, History, LogId, Moment, Verdict, Violation, require};

/// What clients had been told of a log when a request was sent.
#[derive(Clone, Debug)]
pub struct Promise {
    pub log: LogId,
    pub committed: Range<Offset>,
    asked: Moment,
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
    pub fn promise(&mut self, log: &LogId) -> Promise {
        let (asked, history) = (self.now(), self.log(log));
        Promise { log: log.clone(), committed: history.promised_start..history.promised_end, asked }
    }

    /// `None` if the reply is from before a power loss that may have taken what it tells of.
    fn history_for(&mut self, promise: &Promise) -> Option<&mut History> {
        self.now.no_loss_since(promise.asked).then(|| self.log(&promise.log))
    }

    /// Checks a fetch from `offset`, and gives the offset to fetch next.
    pub fn fetched(&mut self, promise: &Promise, offset: Offset, fetched: &Fetched) -> Verdict<Offset> {
        let (log, Fetched { log_start, last_stable, high_watermark, records }) = (&promise.log, fetched);
        let in_order = log_start.unwrap_or_default() <= *last_stable && last_stable <= high_watermark;
        require!(
            "D4",
            in_order,
            "{log} has start {log_start:?}, stable offset {last_stable} and end {high_watermark}"
        );
        log_start.map_or(Ok(()), |start| self.start_shown(promise, start))?;
        self.end_shown(promise, *high_watermark)?;
        let Some(history) = self.history_for(promise) else { return Ok(offset) };

        let (mut next, mut expected) = (offset, history.entries_from(offset).iter());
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
                (base..end).contains(&next),
                "{log} serves offsets {base}..{end} where {next} is due"
            );
            let is_original = expected.next().is_some_and(|entry| entry.batch == batch);
            require!("C1", is_original, "{log} serves other bytes at {base} than were written there");
            require!(
                "D4",
                end <= *high_watermark,
                "{log} serves up to {end}, beyond its end {high_watermark}"
            );
            next = end;
        }
        Ok(next)
    }

    /// C3: however small the limits, a fetch gives a batch if one of its partitions has one.
    pub fn fetched_nothing(&mut self, promise: &Promise, offset: Offset) -> Verdict {
        let Promise { log, committed, .. } = promise;
        let has_more = self.history_for(promise).is_some() && offset < committed.end;
        require!("C3", !has_more, "a fetch gives nothing, although {log} has {offset}..{}", committed.end);
        Ok(())
    }

    pub fn out_of_range(&mut self, promise: &Promise, offset: Offset) -> Verdict {
        let Some(history) = self.history_for(promise) else { return Ok(()) };
        let kept = history.deletable_below()..=promise.committed.end;
        require!(
            "D4",
            !kept.contains(&offset),
            "{} lacks offset {offset}, but must have {kept:?}",
            promise.log
        );
        Ok(())
    }

    pub fn start_shown(&mut self, promise: &Promise, start: Offset) -> Verdict {
        let Some(history) = self.history_for(promise) else { return Ok(()) };
        let allowed = promise.committed.start..=history.deletable_below();
        require!("D4", allowed.contains(&start), "{} starts at {start}, outside {allowed:?}", promise.log);
        Ok(())
    }

    pub fn end_shown(&mut self, promise: &Promise, end: Offset) -> Verdict {
        let Some(history) = self.history_for(promise) else { return Ok(()) };
        let Promise { log, committed, .. } = promise;
        require!("C4", end >= committed.end, "the end of {log} falls from {} to {end}", committed.end);
        require!("D4", end <= history.end(), "{log} shows its end at {end}, but has only {}", history.end());
        history.promised_end = history.promised_end.max(end);
        Ok(())
    }

    /// DeleteRecords is acknowledged, so the start never falls below it again.
    pub fn records_deleted(&mut self, promise: &Promise, below: Offset, new_start: Offset) -> Verdict {
        require!(
            "D4",
            new_start >= below,
            "{} starts at {new_start} after a deletion below {below}",
            promise.log
        );
        self.start_shown(promise, new_start)?;
        if let Some(history) = self.history_for(promise) {
            history.promised_start = history.promised_start.max(below);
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
        let searched = found.map_or(promise.committed.end, |(offset, _)| offset);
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
        let missed = history.kept_records(promise.committed.end).find(|&(_, timestamp)| timestamp > found.1);
        require!(
            "D2",
            missed.is_none(),
            "the latest record of {log} is said to be {found:?}, not {missed:?}"
        );
        Ok(())
    }

    /// D2: an epoch ends where the first batch of a later one starts, or else at the log's end.
    pub fn epoch_end_found(&mut self, promise: &Promise, epoch: LeaderEpoch, end: Offset) -> Verdict {
        let Some(history) = self.history_for(promise) else { return Ok(()) };
        let kept = history.entries_from(history.deletable_below());
        let Some(last) = kept.iter().rfind(|entry| entry.header().leader_epoch == epoch) else {
            return Ok(());
        };
        let expected = last.header().next_offset();
        let allowed = expected.min(promise.committed.end)..=expected;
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
    let entry = history.entry_at(offset);
    let stored = entry.map(|entry| entry.timestamps[(offset - entry.header().base_offset) as usize]);
    require!(
        "D2",
        stored == Some(timestamp),
        "offset {offset} of {log} is stamped {stored:?}, not {timestamp}"
    );
    Ok(())
}
