//! D2: the aborted index, and the transactions in a producer snapshot, agree with the segments beside them.
//!
//! Deletion and cleaning can take a transaction's first batches away, so it may be said to begin anywhere from its
//! producer's marker before to the first of its batches that is left.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use bytes::{Buf, Bytes};
use klamm_protocol::{Offset, ProducerId};

use super::folder::Segment;
use crate::ghost::{Outcome, Verdict, require};

const INDEX_ENTRY: usize = 34;
const SNAPSHOT_HEADER: usize = 10;
const SNAPSHOT_ENTRY: usize = 46;

/// What the batches so far show of one transactional producer.
#[derive(Clone, Copy, Default)]
struct Trail {
    /// The offset after its last marker.
    after_marker: Offset,
    /// Its first batch with records since then.
    first: Option<Offset>,
    /// Its epoch and its coordinator's, if its last batch is a marker.
    marked: Option<(i16, i32)>,
}

impl Trail {
    fn beginnings(&self, at_latest: Offset) -> RangeInclusive<Offset> {
        self.after_marker..=self.first.unwrap_or(at_latest)
    }
}

struct Abort {
    segment: Offset,
    producer: ProducerId,
    trail: Trail,
    /// No transaction that is open after it begins below this.
    stable: Offset,
}

#[derive(Default)]
pub struct Transactions {
    trails: BTreeMap<ProducerId, Trail>,
    /// By the offsets of their markers.
    aborts: BTreeMap<Offset, Abort>,
}

impl Transactions {
    /// Those of the batches that begin within `offsets`.
    pub fn of(segments: &[Segment], offsets: std::ops::Range<Offset>) -> Self {
        let mut found = Self::default();
        for segment in segments {
            for (_, batch) in segment.batches.iter().filter(|(_, batch)| batch.header().is_transactional()) {
                let (header, offset) = (batch.header(), batch.header().base_offset);
                if !offsets.contains(&offset) {
                    continue;
                }
                let trail = found.trails.entry(header.producer_id).or_default();
                let Some((outcome, coordinator_epoch)) = Outcome::marked_by(batch) else {
                    trail.first = trail.first.or((header.record_count > 0).then_some(offset));
                    trail.marked = None;
                    continue;
                };
                let marked = Some((header.producer_epoch.0, coordinator_epoch));
                let trail = std::mem::replace(trail, Trail { after_marker: offset + 1, first: None, marked });
                if outcome == Outcome::Abort {
                    let stable =
                        found.trails.values().filter_map(|it| it.first).fold(offset + 1, Offset::min);
                    let abort = Abort { segment: segment.base, producer: header.producer_id, trail, stable };
                    found.aborts.insert(offset, abort);
                }
            }
        }
        found
    }

    /// The index of the segment at `base` has each abort that has records, and nothing but aborts.
    pub fn check_index(&self, log: &str, base: Offset, kept_from: Offset, index: Bytes) -> Verdict {
        let is_whole = index.len().is_multiple_of(INDEX_ENTRY);
        require!("D2", is_whole, "the aborted index of {log} at {base} ends inside an entry");
        let mut listed = Vec::new();
        for mut entry in index.chunks(INDEX_ENTRY) {
            entry.advance(size_of::<i16>());
            let producer = ProducerId(entry.get_i64());
            let [first, marker, stable] = [(); 3].map(|()| Offset(entry.get_i64()));
            let is_true = self.aborts.get(&marker).is_some_and(|abort| {
                (abort.segment, abort.producer) == (base, producer)
                    && abort.trail.beginnings(marker).contains(&first)
                    && stable <= abort.stable
            });
            require!(
                "D2",
                (is_true || marker < kept_from) && listed.last() < Some(&marker),
                "the aborted index of {log} at {base} wrongly has {first}..={marker} of producer {producer}, stable below {stable}"
            );
            listed.push(marker);
        }
        let mut due = self.aborts.range(base..).take_while(|(_, abort)| abort.segment == base);
        let missing = due.find(|(marker, abort)| abort.trail.first.is_some() && !listed.contains(marker));
        let missing = missing.map(|(marker, _)| marker);
        require!(
            "D2",
            missing.is_none(),
            "the aborted index of {log} at {base} lacks the abort at {missing:?}"
        );
        Ok(())
    }

    /// A snapshot that was taken after these batches has the open transactions, and the markers' epochs.
    ///
    /// A log that `may_have_holes` can have lost the marker for which a cleaner has removed a transaction's records.
    pub fn check_snapshot(&self, log: &str, snapshot: Bytes, may_have_holes: bool) -> Verdict {
        let entries = snapshot[SNAPSHOT_HEADER..].chunks(SNAPSHOT_ENTRY).map(|mut entry| {
            let (producer, epoch) = (ProducerId(entry.get_i64()), entry.get_i16());
            entry.advance(entry.len() - size_of::<i32>() - size_of::<i64>());
            (producer, (epoch, entry.get_i32(), Offset(entry.get_i64()).known()))
        });
        let stored: BTreeMap<_, _> = entries.collect();
        for (producer, trail) in &self.trails {
            let found = stored.get(producer);
            let agrees = match (trail.first, trail.marked, found) {
                (Some(first), _, Some(&(.., Some(open)))) => trail.beginnings(first).contains(&open),
                (None, Some((epoch, coordinator)), Some(&(own, last, open))) => {
                    let may_be_open = |open| may_have_holes && open >= trail.after_marker;
                    own >= epoch && last >= coordinator && open.is_none_or(may_be_open)
                }
                // A producer with nothing open may have expired.
                (None, None, _) | (None, _, None) => true,
                _ => false,
            };
            require!(
                "D2",
                agrees,
                "the producer snapshot of {log} has {found:?} for producer {producer}, which is open from {:?} and marked {:?}",
                trail.first,
                trail.marked
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use bytes::BufMut;
    use klamm_protocol::batch::{BatchBuilder, EndMarker};
    use klamm_protocol::{LeaderEpoch, ProducerEpoch};

    use super::*;
    use crate::ghost::tests::broken;

    /// Producer 1 writes at 0 and aborts at 2. Producer 2 writes at 1, and stays open.
    fn transactions() -> Transactions {
        let data = |producer| {
            let builder = BatchBuilder::new().producer(ProducerId(producer), ProducerEpoch(0), 0);
            builder.transactional().push(1, None, Some(b"value")).build()
        };
        let abort =
            EndMarker { committed: false, coordinator_epoch: 7 }.to_batch(ProducerId(1), ProducerEpoch(1), 1);
        let stored = [data(1), data(2), abort].into_iter().zip(0..).flat_map(|(mut batch, offset)| {
            batch.assign(Offset(offset), LeaderEpoch(0));
            batch.to_batch().bytes().to_vec()
        });
        Transactions::of(&[Segment::parse(Offset(0), &stored.collect(), 0)], Offset(0)..Offset(3))
    }

    #[test]
    fn the_aborted_index_has_each_abort_and_no_other() {
        let check = |entries: &[[i64; 4]]| {
            let mut index = Vec::new();
            for fields in entries {
                index.put_i16(0);
                fields.iter().for_each(|&field| index.put_i64(field));
            }
            transactions().check_index("t-0", Offset(0), Offset(0), index.into())
        };
        check(&[[1, 0, 2, 1]]).unwrap();
        for wrong in
            [&[][..], &[[1, 1, 2, 1]], &[[1, 0, 2, 3]], &[[2, 1, 2, 1]], &[[1, 0, 2, 1], [1, 0, 2, 1]]]
        {
            assert_eq!(broken(check(wrong)), "D2");
        }
    }

    #[test]
    fn a_snapshot_has_the_open_transactions_and_what_the_markers_fence() {
        let check = |entries: [(i16, i32, i64); 2], may_have_holes| {
            let mut snapshot = vec![0; SNAPSHOT_HEADER];
            for ((epoch, coordinator_epoch, open), producer) in entries.into_iter().zip(1..) {
                snapshot.put_i64(producer);
                snapshot.put_i16(epoch);
                snapshot.put_bytes(0, 24);
                snapshot.put_i32(coordinator_epoch);
                snapshot.put_i64(open);
            }
            transactions().check_snapshot("t-0", snapshot.into(), may_have_holes)
        };
        let (aborted, open) = ((1, 7, -1), (0, -1, 1));
        check([aborted, open], false).unwrap();
        for wrong in [[(1, 7, 0), open], [(0, 7, -1), open], [(1, -1, -1), open], [aborted, (0, -1, -1)]] {
            assert_eq!([false, true].map(|may_have_holes| broken(check(wrong, may_have_holes))), ["D2"; 2]);
        }
        let emptied = [(1, 7, 100), open];
        check(emptied, true).unwrap();
        assert_eq!(broken(check(emptied, false)), "D2");
    }
}
