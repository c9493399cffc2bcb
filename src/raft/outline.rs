//! The shape of the local log: where it starts and ends, and where each epoch begins. Two logs that hold the
//! same epoch at an offset are the same up to there, so this is all that it takes to compare them.

use klamm_protocol::{LeaderEpoch, Offset};

/// The offset after a log's last record, and that record's epoch. It also names a snapshot of that log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogEnd {
    pub offset: Offset,
    pub epoch: LeaderEpoch,
}

impl LogEnd {
    pub const EMPTY: Self = Self { offset: Offset(0), epoch: LeaderEpoch(0) };

    /// Whether this names the snapshot with which a cluster came from ZooKeeper. No leader writes in epoch 0, and the
    /// offset is a fingerprint of the contents.
    pub fn is_import(self) -> bool {
        self.epoch == Self::EMPTY.epoch && self.offset > Offset(0)
    }

    pub(crate) fn is_behind(self, other: Self) -> bool {
        (self.epoch, self.offset) < (other.epoch, other.offset)
    }
}

/// How another log's end relates to this log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fit {
    Prefix,
    Diverges(LogEnd),
    NeedsSnapshot(LogEnd),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outline {
    /// The log's start, and then the end of each epoch. Never empty; both fields rise.
    marks: Vec<LogEnd>,
    snapshot: Option<LogEnd>,
}

impl Outline {
    /// An empty log that follows `start`, which is [`LogEnd::EMPTY`] or a snapshot.
    pub fn starting_at(start: LogEnd) -> Self {
        Self { marks: vec![start], snapshot: Some(start).filter(|id| id.offset > Offset(0)) }
    }

    pub fn start(&self) -> LogEnd {
        self.marks[0]
    }

    pub fn end(&self) -> LogEnd {
        self.marks[self.marks.len() - 1]
    }

    /// The newest snapshot.
    pub fn snapshot(&self) -> Option<LogEnd> {
        self.snapshot
    }

    /// A batch that ends at `end` has been appended.
    pub fn extend(&mut self, end: LogEnd) {
        let before = self.end();
        assert!(end.offset > before.offset && end.epoch >= before.epoch, "a log grows forwards");
        if self.marks.len() > 1 && before.epoch == end.epoch {
            self.marks.pop();
        }
        self.marks.push(end);
    }

    pub fn note_snapshot(&mut self, id: LogEnd) {
        if self.snapshot.is_none_or(|newest| newest.offset < id.offset) {
            self.snapshot = Some(id);
        }
    }

    pub(crate) fn truncate(&mut self, offset: Offset) {
        assert!(offset >= self.start().offset, "what was trimmed is committed, and is never cut");
        let first_cut = self.marks.partition_point(|mark| mark.offset < offset);
        if let Some(mark) = self.marks.get_mut(first_cut) {
            mark.offset = offset;
            self.marks.truncate(first_cut + 1);
        }
    }

    pub(crate) fn trim(&mut self, start: LogEnd) {
        assert!(self.holds(start), "the log starts where one of its snapshots ends");
        self.marks.retain(|mark| mark.offset > start.offset);
        self.marks.insert(0, start);
    }

    /// The highest epoch that is not above `epoch`, and where it ends. `None` if that has been trimmed away.
    pub(crate) fn end_of(&self, epoch: LeaderEpoch) -> Option<LogEnd> {
        self.marks[..self.marks.partition_point(|mark| mark.epoch <= epoch)].last().copied()
    }

    /// Whether a log that ends at `end` is known to be a prefix of this one.
    pub fn holds(&self, end: LogEnd) -> bool {
        let covering = self.marks.get(self.marks.partition_point(|mark| mark.offset < end.offset));
        end.offset >= self.start().offset && covering.is_some_and(|mark| mark.epoch == end.epoch)
    }

    pub(crate) fn fit(&self, other: LogEnd) -> Fit {
        let start = self.start();
        let is_empty = other.offset == Offset(0);
        let out_of_reach = other.epoch < start.epoch || (other.offset <= start.offset && other != start);
        match self.snapshot {
            // A later snapshot would hide that the two began differently.
            _ if other.is_import() && start.epoch == other.epoch && other != start => Fit::Diverges(start),
            // For an empty log the snapshot is the shorter way.
            Some(id) if is_empty || out_of_reach => Fit::NeedsSnapshot(id),
            _ if is_empty || self.holds(other) => Fit::Prefix,
            _ => {
                // If the epoch is here but begins later, the logs part before it.
                let same = self
                    .end_of(other.epoch)
                    .filter(|end| end.epoch < other.epoch || end.offset < other.offset);
                let earlier = || self.end_of(LeaderEpoch(other.epoch.0.saturating_sub(1)));
                Fit::Diverges(same.or_else(earlier).unwrap_or(start))
            }
        }
    }
}
