//! The checks of a cleaner's files: D3 for each step of a swap, D5 for what a segment has left, and L7.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use bytes::Bytes;
use klamm_protocol::batch::{self, RecordBatch};
use klamm_protocol::{NodeId, Offset};

use super::folder::{Folder, Segment, has_suffix};
use super::{Audit, synced_end};
use crate::ghost::{Entries, Held, History, Place, Remains, Verdict, Violation, require};
use crate::trace;

const SWAP_SUFFIX: &str = ".log.swap";

/// What a log's settings ask of its cleaner.
#[derive(Clone, Copy, Debug)]
pub struct Duty {
    pub min_dirty_ratio: f64,
    pub min_lag_ms: i64,
    /// Whether `delete.retention.ms` is short enough to be waited for.
    pub purges: bool,
}

pub fn is_swap(path: &Path) -> bool {
    has_suffix(path, SWAP_SUFFIX)
}

/// The offsets whose segments a `.swap` file among a folder's `names` stands for. It does once none is `.cleaned`.
pub fn swapped(names: &[String], read: impl FnOnce(&str) -> Option<Bytes>) -> Option<Range<Offset>> {
    let (name, digits) = names.iter().find_map(|name| Some((name, name.strip_suffix(SWAP_SUFFIX)?)))?;
    if names.iter().any(|other| other.ends_with(".cleaned") && other[..digits.len()] <= *digits) {
        return None;
    }
    let base = Offset(digits.parse().ok()?);
    let last = batch::batches(read(name)?).map_while(Result::ok).last();
    Some(base..last.map_or(base + 1, |last| last.header().next_offset()))
}

impl Audit<'_> {
    /// A `.swap` file has appeared, so from now on a recovery may take it for the segments that it covers.
    pub(super) fn swap_begun(&self, folder: &Folder) -> Verdict {
        let Some(covered) = folder.swap() else { return Ok(()) };
        trace::count_work("compacted segments swapped in", 1);
        let (log, segment) = (&folder.log, folder.segment(covered.start));
        let is_whole = segment.sound_len() == segment.len && segment.durable_len == segment.len;
        require!("D3", is_whole, "the cleaned segment of {log} for {covered:?} counts before it is synced");
        let next = folder.offsets("log").into_iter().find(|&base| base > covered.start);
        require!(
            "D5",
            next == Some(covered.end) || segment.len == 0,
            "the cleaned segment of {log} has {covered:?}, but the next begins at {next:?}"
        );
        let mut ghost = self.ghost.borrow_mut();
        let (history, node) = (ghost.log(log), self.spec.id);
        let synced = synced_end(folder, history.replica(node).held().onwards(covered.end));
        history.check_markers_synced(node, covered.end, synced)?;
        reconcile(&[segment], covered.end, history, node)
    }

    /// Says whether the segment at `base` is one that a swap replaces, which has to be durable by now.
    pub(super) fn is_swapped_out(&self, folder: &Folder, base: Offset) -> Verdict<bool> {
        let Some(covered) = folder.swap().filter(|covered| covered.contains(&base)) else { return Ok(false) };
        let is_safe = self.host.is_name_durable(&folder.file(covered.start, "log.swap"));
        require!(
            "D3",
            is_safe,
            "{} gives up its segment at {base} before the one to replace it is durable",
            folder.log
        );
        Ok(true)
    }

    /// How far the cleaners have come, over all logs. A test of progress.
    pub fn cleaned_in_all(&self) -> i64 {
        self.folders().iter().map(|folder| folder.cleaned().0).sum()
    }

    /// L7: no log is dirtier than its settings allow, or keeps a tombstone beyond its horizon.
    pub fn compaction_finished(&self, duty_of: impl Fn(&str) -> Option<Duty>) -> Verdict {
        let now_ms = self.host.wall_ms();
        for folder in self.folders() {
            let Some(duty) = duty_of(&folder.log.partition.topic) else { continue };
            let (path, cleaned, mut segments) = (&folder.path, folder.cleaned(), folder.segments());
            let names = folder.names();
            let leftover = names.iter().find(|name| name.ends_with(".cleaned") || name.ends_with(".swap"));
            require!("L7", leftover.is_none(), "{path:?} keeps {leftover:?}");

            segments.pop();
            let is_young = |it: &RecordBatch| {
                duty.min_lag_ms > 0 && now_ms - it.header().max_timestamp < duty.min_lag_ms
            };
            let is_ready =
                |it: &&Segment| it.end() <= cleaned || !it.batches.iter().any(|(_, batch)| is_young(batch));
            // A transaction hangs for good if its coordinator has lost it. Whether one may is for L5 to say.
            let open = first_open(self.ghost.borrow_mut().log(&folder.log).replica(self.spec.id).held());
            let is_stable = |it: &&Segment| open.is_none_or(|open| it.end() <= open);
            let (dirty, clean): (Vec<_>, Vec<_>) =
                segments.iter().take_while(is_stable).take_while(is_ready).partition(|it| it.end() > cleaned);
            let [dirty_bytes, clean_bytes] =
                [&dirty, &clean].map(|part| part.iter().map(|it| it.len).sum::<usize>());
            require!(
                "L7",
                dirty_bytes as f64 / (dirty_bytes + clean_bytes).max(1) as f64 <= duty.min_dirty_ratio,
                "{path:?} stays clean only up to {cleaned}, with {clean_bytes} bytes before and {dirty_bytes} after"
            );
            let is_overdue = |batch: &&RecordBatch| {
                batch.header().delete_horizon().is_none_or(|horizon| horizon <= now_ms)
                    && batch.records().map_while(Result::ok).any(|record| record.value.is_none())
            };
            let mut batches = clean.iter().flat_map(|it| &it.batches).map(|(_, batch)| batch);
            // The first offset counts as clean before any round.
            let overdue = batches
                .find(is_overdue)
                .map(RecordBatch::header)
                .filter(|_| duty.purges && cleaned > Offset(1));
            require!("L7", overdue.is_none(), "{path:?} keeps an expired tombstone in {overdue:?}");
        }
        Ok(())
    }
}

/// Where the earliest transaction begins that has no marker among `held`.
fn first_open(held: &[Held]) -> Option<Offset> {
    let mut open = BTreeMap::new();
    for header in held.iter().map(|it| it.header()).filter(|it| it.is_transactional()) {
        if header.is_control() {
            open.remove(&header.producer_id);
        } else {
            open.entry(header.producer_id).or_insert(header.base_offset);
        }
    }
    open.into_values().min()
}

/// D1 and D5: `segments` have what may be left of the batches that the node holds from their start up to `end`.
pub(super) fn reconcile(segments: &[Segment], end: Offset, history: &mut History, node: NodeId) -> Verdict {
    let Some(first) = segments.first() else { return Ok(()) };
    let (kept_from, replica) = (history.deletable_below(), history.replica(node));
    let (log, held) = (replica.name.clone(), replica.held());
    let mut index = held.len() - held.onwards(first.base).len();

    for segment in segments {
        for (position, found) in &segment.batches {
            let (base, place) =
                (found.header().base_offset, Place { segment: segment.base, end: position + found.size() });
            let next = |history: &mut History, index: usize| {
                history.replica(node).held().get(index).map(|it: &Held| it.entry.clone())
            };
            while let Some(skipped) = next(history, index).filter(|entry| entry.base() < base) {
                // Only a lost write leaves a gap between two segments.
                let is_cleaned = skipped.end() > segment.base && history.may_be_compacted();
                require!(
                    "D1",
                    is_cleaned || skipped.end() <= kept_from,
                    "{log} lacks the batch at {}",
                    skipped.base()
                );
                if is_cleaned {
                    history.holds_only(node, index, Remains::Nothing, place)?;
                }
                index += 1;
            }
            match next(history, index).and_then(|entry| history.remains_in(&entry, found)) {
                Some(remains) => history.holds_only(node, index, remains, place)?,
                None if found.header().next_offset() <= kept_from => continue,
                None => {
                    return Err(Violation::new(
                        "D1",
                        format!("{log} has a batch at {base} that was not written there"),
                    ));
                }
            }
            index += 1;
        }
    }
    let missing = history.replica(node).held()[index..].onwards(kept_from).first().map(|it| it.base());
    require!("D1", missing.is_none_or(|base| base >= end), "{log} lacks the batch at {missing:?}");
    Ok(())
}

/// D3: no two records share a key below the log's entry in `cleaner-offset-checkpoint`.
pub(super) fn check_cleaned(folder: &Folder, segments: &[Segment], kept_from: Offset) -> Verdict {
    let (cleaned, mut seen) = (folder.cleaned(), BTreeMap::new());
    let batches = segments.iter().flat_map(|it| &it.batches).map(|(_, batch)| batch);
    let data =
        batches.take_while(|it| it.header().base_offset < cleaned).filter(|it| !it.header().is_control());
    for record in data.flat_map(|batch| batch.records().map_while(Result::ok)) {
        let (log, offset) = (&folder.log, record.offset);
        let earlier = record
            .key
            .filter(|_| (kept_from..cleaned).contains(&offset))
            .and_then(|key| seen.insert(key, offset));
        require!(
            "D3",
            earlier.is_none(),
            "{log} is said to be clean up to {cleaned}, but {earlier:?} and {offset} share a key"
        );
    }
    Ok(())
}
