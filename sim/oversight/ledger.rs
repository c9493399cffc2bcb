//! A partition's committed records, and the certificates for those that it loses.
//!
//! Each era has a history of its own, forked from an earlier one when its first leader takes over. A deposed leader
//! can go on committing in its old era, so a loss can also come to light later.

use std::collections::{BTreeMap, BTreeSet};
use std::{fmt, slice};

use klamm_protocol::batch::RecordBatch;
use klamm_protocol::{LeaderEpoch, NodeId, Offset, TopicPartition};

use super::history::History;
use super::lineage::{Lineage, Name, name};
use super::model::{Cause, Partition};
use super::store;
use crate::ghost::{Verdict, require};

/// A certificate: these committed records are gone, and the rules allow it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loss {
    pub name: TopicPartition,
    pub from: Offset,
    pub to: Offset,
    /// Fewer than the offsets, if the log was moved to far offsets between them.
    pub records: i64,
    /// The leader that lacks them.
    pub winner: NodeId,
    cause: Cause,
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, from, to, winner, cause, .. } = self;
        write!(f, "{name} loses the committed offsets from {from} to {to}: broker {winner} ")?;
        f.write_str(match cause {
            Cause::LastReplica => "was the last candidate, and its copy was destroyed",
            Cause::Unclean => "was elected uncleanly, as the topic allows",
        })
    }
}

#[derive(Default)]
pub struct Era {
    pub history: History,
    /// The highest that its leaders have had.
    pub log_start: Offset,
    founder: Founder,
}

/// The first leader of an era, as it was when it took over.
#[derive(Default)]
pub struct Founder {
    pub id: NodeId,
    /// Its log. Once the era is founded, only the part that was not committed.
    pub log: Vec<RecordBatch>,
    pub destroyed: BTreeSet<Name>,
}

pub struct Ledger {
    /// Those in which somebody has led, and the first.
    pub eras: BTreeMap<usize, Era>,
    pub lineage: Lineage,
    /// Some replica has deleted what lies below this, by retention or on request.
    pub deleted_below: Offset,
    may_lose: bool,
}

impl Ledger {
    pub fn new(may_lose: bool) -> Self {
        Self {
            eras: [(0, Era::default())].into(),
            lineage: Lineage::default(),
            deleted_below: Offset(0),
            may_lose,
        }
    }

    pub fn newest(&self) -> &Era {
        self.eras.values().next_back().expect("there is always the first")
    }

    /// R1 for the first leader of an era: its history is as much of an earlier one as the founder has.
    pub fn found(
        &mut self,
        partition: &Partition,
        (era, log_start): (usize, Offset),
        mut founder: Founder,
    ) -> Verdict<Option<Loss>> {
        // Unclean elections can bring back records that an earlier one lost, so any era may be the nearest.
        let shared = |history: &History| history.agreement(&founder.log, log_start);
        let earlier = self.eras.range(..era).map(|(_, era)| &era.history);
        let nearest = earlier.max_by_key(|it| shared(it).min(it.end())).expect("there is always the first");
        let history = nearest.fork(shared(nearest));
        founder.log = store::from(&founder.log, history.end()).to_vec();
        self.eras.insert(era, Era { history, log_start, founder });

        let (&since, parent) = self.eras.range(..era).next_back().expect("there is always the first");
        let (before, after) = (parent.history.batches(), self.eras[&era].history.batches());
        let kept = before.iter().zip(after).take_while(|(old, new)| old.header() == new.header()).count();
        self.certify(partition, (since, era), &before[kept..])
    }

    /// The leader of `epoch` has committed `batch` in `era`. Later eras keep it only if their founders had it.
    pub fn pass_on(
        &mut self,
        partition: &Partition,
        (era, epoch): (usize, LeaderEpoch),
        batch: &RecordBatch,
    ) -> Verdict<Option<Loss>> {
        let (mut since, batches) = (era, slice::from_ref(batch));
        for (&later, Era { history, founder, .. }) in self.eras.range_mut(era + 1..) {
            if store::holds(&founder.log, batch) {
                history.commit(epoch, batches, batch.header().next_offset());
            }
            if !store::holds(history.batches(), batch) {
                return self.certify(partition, (since, later), batches);
            }
            since = later;
        }
        Ok(None)
    }

    fn certify(
        &self,
        partition: &Partition,
        (since, era): (usize, usize),
        lost: &[RecordBatch],
    ) -> Verdict<Option<Loss>> {
        let Some((first, last)) = lost.first().zip(lost.last()) else { return Ok(None) };
        let (from, to) = (first.header().base_offset, last.header().next_offset());
        let (founder, cause) = (&self.eras[&era].founder, partition.cause(since, era));
        let (name_of_partition, winner) = (&partition.name, founder.id);
        require!(
            "R1",
            self.may_lose,
            "broker {winner} leads {name_of_partition} without the committed offsets from {from} to {to}, under \
             faults that must lose nothing"
        );
        for batch in store::from(lost, self.deleted_below) {
            require!(
                "R1",
                cause == Cause::Unclean || founder.destroyed.contains(&name(batch)),
                "broker {winner} leads {name_of_partition} without the committed batch at offset {}, which no fault \
                 has destroyed on it",
                batch.header().base_offset
            );
        }
        // A leader that takes over only after its successor changes nothing for those who follow the successor.
        let is_gone = !store::holds(self.newest().history.batches(), last);
        let records =
            lost.iter().map(RecordBatch::header).map(|it| it.next_offset().0 - it.base_offset.0).sum();
        Ok(is_gone.then(|| Loss { name: name_of_partition.clone(), from, to, records, winner, cause }))
    }
}
