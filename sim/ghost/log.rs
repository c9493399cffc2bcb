//! The history of one log: every batch that was appended, and what may have become of it.
//!
//! A batch leaves the history only through a power loss that came before it was synced. Retention
//! does not remove it: it moves a bound below which the node need not keep anything.

use klamm_protocol::batch::{BatchHeader, RecordBatch};
use klamm_protocol::{Offset, ProducerId, TopicPartition};

use super::{BatchId, Verdict, require};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Retention {
    pub ms: Option<i64>,
    pub bytes: Option<usize>,
}

/// Where a batch was written: in the segment with this base offset, up to this position.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place {
    pub segment: Offset,
    pub end: usize,
}

pub struct Entry {
    pub batch: RecordBatch,
    pub place: Place,
    pub timestamps: Vec<i64>,
    /// `None` for what a node writes of its own accord.
    pub sent_as: Option<BatchId>,
}

impl Entry {
    pub fn header(&self) -> &BatchHeader {
        self.batch.header()
    }
}

pub struct History {
    name: TopicPartition,
    retention: Retention,
    entries: Vec<Entry>,
    end: Offset,
    /// Since a power loss and until the recovery is seen, what lies beyond this may be gone.
    in_doubt_from: Option<Offset>,
    /// Clients have been told that the records below this are committed.
    pub(super) promised_end: Offset,
    /// Clients have been told that the records below this are deleted.
    pub(super) promised_start: Offset,
    /// A setting or a request allows the records below this to be deleted.
    deletable_below: Offset,
    /// The node has removed the segments below this.
    removed_below: Offset,
}

impl History {
    pub(super) fn new(name: TopicPartition, retention: Retention) -> Self {
        let zero = Offset(0);
        Self {
            name,
            retention,
            entries: Vec::new(),
            end: zero,
            in_doubt_from: None,
            promised_end: zero,
            promised_start: zero,
            deletable_below: zero,
            removed_below: zero,
        }
    }

    pub fn end(&self) -> Offset {
        self.end
    }

    pub fn deletable_below(&self) -> Offset {
        self.deletable_below
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The batch that holds `offset`, and all after it.
    pub fn entries_from(&self, offset: Offset) -> &[Entry] {
        &self.entries[self.entries.partition_point(|entry| entry.header().last_offset() < offset)..]
    }

    /// The batches whose segments the node has not removed.
    pub fn entries_on_disk(&self) -> &[Entry] {
        self.entries_from(self.removed_below)
    }

    pub fn entry_at(&self, offset: Offset) -> Option<&Entry> {
        self.entries_from(offset).first().filter(|entry| entry.header().base_offset <= offset)
    }

    /// Whether the node must still have this batch, and so must know its producer.
    pub fn must_keep(&self, entry: &Entry) -> bool {
        entry.header().base_offset >= self.deletable_below
    }

    pub fn last_of(&self, producer: ProducerId) -> Option<&Entry> {
        self.entries.iter().rfind(|entry| entry.header().producer_id == producer)
    }

    /// Each record's offset and timestamp, from the first that the node must have up to `end`.
    pub fn kept_records(&self, end: Offset) -> impl Iterator<Item = (Offset, i64)> {
        let records = self.entries_from(self.deletable_below).iter().flat_map(|entry| {
            entry
                .timestamps
                .iter()
                .zip(0..)
                .map(|(&timestamp, index)| (entry.header().base_offset + index, timestamp))
        });
        records.filter(move |(offset, _)| (self.deletable_below..end).contains(offset))
    }

    pub(super) fn push(&mut self, entry: Entry) {
        self.end = entry.header().next_offset();
        self.entries.push(entry);
    }

    /// D1: the node holds the log to end at `end`, which only a power loss can make differ from ours.
    pub fn ends_at(&mut self, end: Offset) -> Verdict {
        let (name, appended) = (&self.name, self.end);
        if let Some(synced) = self.in_doubt_from.take() {
            require!(
                "D1",
                end >= synced,
                "{name} was synced up to {synced}, but ends at {end} after the power loss"
            );
            let promised = self.promised_end;
            require!(
                "D1",
                end >= promised,
                "{name} was acknowledged or read up to {promised}, but now ends at {end}"
            );
            // A log that has lost all that was not deleted begins again at its start offset.
            require!(
                "D1",
                end <= appended.max(self.deletable_below),
                "{name} ends at {end}, not at {appended}"
            );
            self.entries.truncate(self.entries.partition_point(|entry| entry.header().next_offset() <= end));
            self.removed_below = self.removed_below.min(end);
            self.end = end;
        }
        require!(
            "D1",
            end == self.end,
            "{name} ends at {end}, but was written up to {appended} and lost no power"
        );
        Ok(())
    }

    pub(super) fn doubt_from(&mut self, synced_end: Offset, voids_promises: bool) {
        let synced_end = self.in_doubt_from.map_or(synced_end, |earlier| earlier.min(synced_end));
        self.in_doubt_from = Some(synced_end);
        if voids_promises {
            self.promised_end = self.promised_end.min(synced_end);
        }
    }

    pub fn allow_deletion_below(&mut self, offset: Offset) {
        self.deletable_below = self.deletable_below.max(offset);
    }

    /// Allows the deletion of the oldest batches, for as long as each is too old or the rest too big.
    pub(super) fn age(&mut self, wall_ms: i64) {
        let Retention { ms, bytes } = self.retention;
        if ms.is_none() && bytes.is_none() {
            return;
        }
        let kept = self.entries_from(self.deletable_below);
        let mut size_after: usize = kept.iter().map(|entry| entry.batch.size()).sum();
        let expired = kept.iter().take_while(|entry| {
            size_after -= entry.batch.size();
            ms.is_some_and(|ms| wall_ms - entry.header().max_timestamp > ms)
                || bytes.is_some_and(|bytes| size_after >= bytes)
        });
        if let Some(last) = expired.last() {
            self.deletable_below = last.header().next_offset();
        }
    }

    /// D4: the node removes a segment.
    pub fn segment_removed(&mut self, base: Offset) -> Verdict {
        let last = self.entries.iter().rfind(|entry| entry.place.segment == base);
        let Some(end) = last.map(|entry| entry.header().next_offset()) else { return Ok(()) };
        if end <= self.deletable_below {
            self.removed_below = self.removed_below.max(end);
            return Ok(());
        }
        let (name, allowed) = (&self.name, self.deletable_below);
        require!(
            "D4",
            self.in_doubt_from.is_some_and(|synced| synced <= base.max(allowed)),
            "the segment of {name} with offsets {base}..{end} is removed, but only those below {allowed} may be"
        );
        Ok(())
    }

    /// L7: an idle log has no segment that its size limit would delete.
    pub fn check_retention_caught_up(&self) -> Verdict {
        let (Some(limit), [first, rest @ ..]) = (self.retention.bytes, self.entries_on_disk()) else {
            return Ok(());
        };
        let later = rest.iter().filter(|entry| entry.place.segment != first.place.segment);
        let size: usize = later.map(|entry| entry.batch.size()).sum();
        require!(
            "L7",
            size <= limit,
            "{} has {size} bytes after its oldest segment, with a limit of {limit}",
            self.name
        );
        Ok(())
    }
}
