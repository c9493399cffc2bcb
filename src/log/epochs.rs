//! Where each leader epoch begins in a log (KIP-101, KIP-279).
//!
//! Epochs and their start offsets both rise strictly. The last entry may have no records yet. Such
//! an entry is not saved: Kafka drops it on loading, and an idle partition then has nothing to write.

use std::ops::Range;

use klamm_hooks::mutant;
use klamm_protocol::batch::BatchHeader;
use klamm_protocol::{LeaderEpoch, Offset};

use crate::formats::checkpoint;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    epoch: LeaderEpoch,
    start: Offset,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Epochs(Vec<Entry>);

impl Epochs {
    pub fn parse(contents: &[u8]) -> Option<Self> {
        let entries = checkpoint::parse(contents, |words| {
            let [epoch, start] = words else { return None };
            let epoch = LeaderEpoch(epoch.parse().ok()?).known()?;
            Some(Entry { epoch, start: Offset(start.parse().ok()?).known()? })
        })?;
        let mut epochs = Self::default();
        for Entry { epoch, start } in entries {
            epochs.assign(epoch, start);
        }
        Some(epochs)
    }

    pub fn render(&self) -> String {
        checkpoint::render(self.0.iter().map(|entry| format!("{} {}", entry.epoch, entry.start)))
    }

    /// Notes that `epoch` has begun by `start`. Entries that contradict this are dropped.
    pub fn assign(&mut self, epoch: LeaderEpoch, start: Offset) {
        let known = self.0.last().is_some_and(|last| last.epoch == epoch && last.start <= start);
        if known || epoch.known().is_none() {
            return;
        }
        while self.0.pop_if(|last| last.epoch >= epoch || last.start >= start).is_some() {}
        self.0.push(Entry { epoch, start });
    }

    /// Takes from `saved` the epochs that begin among `offsets`, whose records cannot tell, and are not above `limit`.
    pub fn adopt(&mut self, saved: &Self, offsets: Range<Offset>, limit: LeaderEpoch) {
        for &Entry { epoch, start } in &saved.before(offsets.end)[saved.before(offsets.start).len()..] {
            if self.latest() < Some(epoch) && epoch <= limit {
                self.0.push(Entry { epoch, start });
            }
        }
    }

    /// Puts the epochs of the records before its first entry in front.
    pub fn prepend(&mut self, mut earlier: Self) {
        self.0.iter().for_each(|entry| earlier.assign(entry.epoch, entry.start));
        *self = earlier;
    }

    pub fn first_start(&self) -> Option<Offset> {
        self.0.first().map(|entry| entry.start)
    }

    pub fn latest(&self) -> Option<LeaderEpoch> {
        self.0.last().map(|entry| entry.epoch)
    }

    pub fn at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.before(offset + 1).last().map(|entry| entry.epoch)
    }

    pub fn start_of(&self, epoch: LeaderEpoch) -> Option<Offset> {
        self.0.binary_search_by_key(&epoch, |entry| entry.epoch).ok().map(|index| self.0[index].start)
    }

    /// The epoch that a batch should have, if its own, which no checksum covers, is out of order between those of the
    /// batches around it. This history has no checksum either, so it never speaks against a batch by itself.
    pub fn correction(
        &self,
        batch: &BatchHeader,
        previous: Option<LeaderEpoch>,
        next: Option<LeaderEpoch>,
    ) -> Option<LeaderEpoch> {
        let (epoch, known) = (batch.leader_epoch, self.at(batch.last_offset()));
        let least = previous.or(next.and(self.at(batch.base_offset - 1)));
        let order = least.unwrap_or(LeaderEpoch::NONE)..=next.unwrap_or(LeaderEpoch(i32::MAX));
        // If the history agrees with this batch and not with the next, that is the one out of order.
        let is_backed = known == Some(epoch) && self.at(batch.next_offset()) != next;
        if order.is_empty() || order.contains(&epoch) || is_backed {
            return None;
        }
        known.filter(|known| order.contains(known)).or(least).or(next)
    }

    /// The largest epoch that is not above `asked`, and the offset after its last record.
    pub fn end_of(&self, asked: LeaderEpoch, log_end: Offset) -> Option<(LeaderEpoch, Offset)> {
        if self.latest() == Some(asked.known()?) {
            return Some((asked, log_end));
        }
        let (up_to, later) = self.0.split_at(self.0.partition_point(|entry| entry.epoch <= asked));
        let nearest = up_to.last().filter(|_| !mutant!("end-offset-without-its-epoch"));
        Some((nearest.map_or(asked, |entry| entry.epoch), later.first()?.start))
    }

    /// The epochs that begin before `offset`.
    pub fn before(&self, offset: Offset) -> &[Entry] {
        &self.0[..self.0.partition_point(|entry| entry.start < offset)]
    }

    /// Forgets the epochs that begin at or after `end`.
    pub fn truncate(&mut self, end: Offset) {
        while self.0.pop_if(|last| last.start >= end).is_some() {}
    }

    pub fn truncated(&self, end: Offset) -> Self {
        Self(self.before(end).to_vec())
    }

    pub fn entries(&self) -> &[Entry] {
        &self.0
    }

    /// Forgets what lies before the log's new start.
    pub fn start_at(&mut self, start: Offset) {
        if let Some(current) = self.before(start + 1).len().checked_sub(1) {
            self.0.drain(..current);
            self.0[0].start = start;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn history(entries: &[(i32, i64)]) -> Epochs {
        let mut epochs = Epochs::default();
        for &(epoch, start) in entries {
            epochs.assign(LeaderEpoch(epoch), Offset(start));
        }
        epochs
    }

    #[test]
    fn an_unknown_epoch_is_answered_with_the_nearest_known_one_below_it() {
        let epochs = history(&[(2, 10), (5, 20), (7, 30)]);
        let ends = [-1, 0, 2, 4, 5, 7, 8]
            .map(|asked| epochs.end_of(LeaderEpoch(asked), Offset(35)).map(|(epoch, end)| (epoch.0, end.0)));
        let expected =
            [None, Some((0, 10)), Some((2, 20)), Some((2, 20)), Some((5, 30)), Some((7, 35)), None];
        assert_eq!(ends, expected);
    }

    #[test]
    fn elections_without_writes_leave_only_the_last_epoch() {
        assert_eq!(history(&[(0, 0), (1, 5), (2, 5), (3, 5), (3, 9)]).render(), "0\n2\n0 0\n3 5\n");
    }

    #[test]
    fn the_epoch_around_a_new_log_start_begins_there() {
        let mut epochs = history(&[(0, 0), (1, 5), (2, 9)]);
        epochs.start_at(Offset(7));
        assert_eq!(epochs, history(&[(1, 7), (2, 9)]));
        assert_eq!([6, 7, 9].map(|offset| epochs.at(Offset(offset)).map(|e| e.0)), [None, Some(1), Some(2)]);
    }
}
