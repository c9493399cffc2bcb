//! The history of one log: every batch that a leader wrote, those that are committed, and each replica.
//!
//! The committed history grows when a leader moves its high watermark, by the batches on that leader's
//! disk. It only ever shrinks in a run that may lose records, when a new leader lacks some: it then forks.
//! A replica may go on serving the lost branch until it has heard from the new leader, and is not judged
//! until then. Whether the loss was legal is for `oversight` to say.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use klamm_protocol::{LeaderEpoch, NodeId, Offset, TopicPartition};
use klamm_replication::Fact;

use super::compaction::Compaction;
use super::lapses::Lapses;
use super::{Durability, Entries, Entry, Moment, Replica, Role, Verdict, require};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Retention {
    pub ms: Option<i64>,
    pub bytes: Option<usize>,
}

pub struct History {
    pub(super) name: TopicPartition,
    pub retention: Retention,
    pub lapses: Lapses,
    /// `None` unless the log may be compacted, and has been written to.
    pub(super) compaction: Option<Compaction>,
    durability: Durability,
    pub(super) written: BTreeMap<(LeaderEpoch, Offset), Rc<Entry>>,
    committed: Vec<Rc<Entry>>,
    end: Offset,
    /// The furthest that any branch was committed.
    furthest_end: Offset,
    /// A setting or a request allows the records below this to be deleted.
    deletable_below: Offset,
    /// The highest epoch in which a node has led.
    latest_epoch: LeaderEpoch,
    /// The epoch from which the present branch counts, and when another was last seen.
    fork: Option<(LeaderEpoch, Moment)>,
    pub(super) replicas: BTreeMap<NodeId, Replica>,
    /// When each node last made an empty replica in place of one that it had given up.
    begun_again: BTreeMap<NodeId, Moment>,
    /// Each time that a follower has emptied its log, with the offset from which it went on.
    fresh_starts: Vec<(Moment, NodeId, Offset)>,
}

impl History {
    pub(super) fn new(name: TopicPartition, retention: Retention, durability: Durability) -> Self {
        Self {
            name,
            retention,
            lapses: Lapses::default(),
            compaction: None,
            durability,
            written: BTreeMap::new(),
            committed: Vec::new(),
            end: Offset(0),
            furthest_end: Offset(0),
            deletable_below: Offset(0),
            latest_epoch: LeaderEpoch::NONE,
            fork: None,
            replicas: BTreeMap::new(),
            begun_again: BTreeMap::new(),
            fresh_starts: Vec::new(),
        }
    }

    pub fn committed(&self) -> &[Rc<Entry>] {
        &self.committed
    }

    /// Where the committed history ends.
    pub fn end(&self) -> Offset {
        self.end
    }

    pub fn deletable_below(&self) -> Offset {
        self.deletable_below
    }

    /// The committed offsets that every replica in sync must have.
    pub fn kept(&self) -> Range<Offset> {
        self.deletable_below.min(self.end)..self.end
    }

    pub(super) fn latest_epoch(&self) -> LeaderEpoch {
        self.latest_epoch
    }

    pub fn replica(&mut self, node: NodeId) -> &mut Replica {
        self.replicas.entry(node).or_insert_with(|| Replica::new(format!("{} on node {node}", self.name)))
    }

    pub fn replicas(&self) -> impl Iterator<Item = (NodeId, &Replica)> {
        self.replicas.iter().map(|(&node, replica)| (node, replica))
    }

    /// Whether a node that has this batch must keep it.
    pub fn must_keep(&self, entry: &Entry) -> bool {
        entry.base() >= self.deletable_below
    }

    pub(super) fn has_forked(&self) -> bool {
        self.fork.is_some()
    }

    pub(super) fn has_forked_since(&self, moment: Moment) -> bool {
        self.fork.is_some_and(|(_, at)| at > moment)
    }

    /// Whether a later unclean election may have brought `entry` back, after the present branch had ended at `end`.
    pub(super) fn may_have_regained(&self, entry: &Entry, end: Offset) -> bool {
        entry.base() >= end && self.fork.is_some_and(|(first_epoch, _)| entry.epoch() < first_epoch)
    }

    pub(super) fn begin_again(&mut self, node: NodeId, now: Moment) {
        if self.replicas.get(&node).is_some_and(|replica| replica.is_set_aside) {
            self.replicas.remove(&node);
            self.begun_again.insert(node, now);
        }
    }

    /// What is left of a bound that `node` had reached when it was `asked`, if it has since gone back below it.
    pub(super) fn still_owed(&self, node: NodeId, asked: Moment, bound: Offset) -> Offset {
        let since = self.fresh_starts.iter().rev().take_while(|(at, ..)| *at > asked);
        since.filter(|(_, id, _)| *id == node).fold(bound, |bound, &(.., base)| bound.min(base))
    }

    /// Whether `node` has had the same replica, on the present branch, ever since `asked`.
    pub(super) fn trusts(&self, node: NodeId, asked: Moment) -> bool {
        if self.begun_again.get(&node).is_some_and(|&begun| begun > asked) {
            return false;
        }
        let Some((first_epoch, forked)) = self.fork else { return true };
        let confirmed = self.replicas.get(&node).and_then(|replica| replica.confirmed);
        forked < asked && confirmed.is_some_and(|(epoch, since)| epoch >= first_epoch && since < asked)
    }

    /// Each committed record's offset and timestamp, from the first that must be kept up to `end`.
    pub fn kept_records(&self, end: Offset) -> impl Iterator<Item = (Offset, i64)> {
        let records = self
            .committed
            .onwards(self.deletable_below)
            .iter()
            .filter(|entry| !self.lapses.is_rotten(entry))
            .flat_map(|entry| {
                let records =
                    entry.timestamps.iter().zip(0..).map(|(&time, index)| (entry.base() + index, time));
                records.filter(|&(offset, _)| !self.may_lack(entry, offset))
            });
        records.filter(move |(offset, _)| (self.deletable_below..end).contains(offset))
    }

    /// Every replica is about to be replaced by an empty one at `offset`.
    pub fn skip_to(&mut self, offset: Offset) {
        (self.end, self.furthest_end, self.deletable_below) = (offset, offset, offset);
    }

    pub fn allow_deletion_below(&mut self, offset: Offset) {
        self.deletable_below = self.deletable_below.max(offset);
    }

    /// Allows the deletion of the oldest committed batches, while on some replica each is too old or the rest too big.
    pub(super) fn age(&mut self, wall_ms: i64) {
        self.compaction.iter_mut().for_each(|compaction| compaction.wall_ms = wall_ms);
        let Retention { ms, bytes } = self.retention;
        if ms.is_none() && bytes.is_none() {
            return;
        }
        for replica in self.replicas.values() {
            let kept = replica.held().onwards(self.deletable_below);
            let mut size_after =
                bytes.map_or(0, |_| kept.iter().map(|entry| entry.batch.size()).sum::<usize>());
            let expired = kept.iter().take_while(|entry| {
                size_after = size_after.saturating_sub(entry.batch.size());
                let is_old = ms.is_some_and(|ms| wall_ms - entry.header().max_timestamp > ms);
                entry.end() <= self.furthest_end && (is_old || bytes.is_some_and(|bytes| size_after >= bytes))
            });
            if let Some(last) = expired.last() {
                self.deletable_below = last.end();
            }
        }
    }

    pub fn ends_at(&mut self, node: NodeId, end: Offset) -> Verdict {
        let deletable = self.deletable_below;
        self.replica(node).ends_at(end, deletable)
    }

    pub fn begins_at(&mut self, node: NodeId, base: Offset, now: Moment) -> Verdict {
        let deletable = self.deletable_below;
        if matches!(self.replica(node).role, Some(Role::Follower(_))) {
            self.fresh_starts.push((now, node, base));
        }
        self.replica(node).begins_at(base, deletable)
    }

    pub fn segment_removed(&mut self, node: NodeId, base: Offset) -> Verdict {
        let deletable = self.deletable_below;
        self.replica(node).segment_removed(base, deletable)
    }

    /// R4: a node cuts its log. A follower may give up what was not committed by the epoch that it follows.
    pub fn cut(&mut self, node: NodeId, end: Offset, is_excused: bool) -> Verdict {
        let (deletable, latest, may_fork) =
            (self.deletable_below, self.latest_epoch, self.durability == Durability::Lossy);
        let role = self.replica(node).role;
        // A cut inside a cleaner's gap ends the log where the gap begins.
        let is_in_gap =
            |entry: &Entry| self.compaction.as_ref().is_some_and(|it| it.has_nothing(node, entry));
        let replica = self.replicas.get_mut(&node).expect("it has just been seen");
        replica.cut(end, |entry| match role {
            _ if is_excused || entry.end() <= deletable || is_in_gap(entry) => true,
            Some(Role::Follower(epoch)) => {
                entry.committed_in.get().is_none_or(|committed| committed > epoch)
                    || (may_fork && epoch < latest)
            }
            Some(Role::Leader(_)) | None => false,
        })
    }

    /// Takes what a replica says of itself.
    pub(super) fn hear(&mut self, node: NodeId, fact: &Fact, now: Moment) -> Verdict {
        match *fact {
            Fact::Leads { epoch, high_watermark, .. } => {
                self.replica(node).role = Some(Role::Leader(epoch));
                if epoch > self.latest_epoch {
                    self.latest_epoch = epoch;
                    self.hand_over(node, now)?;
                }
                if self.durability == Durability::Lossy {
                    self.commit(node, epoch, high_watermark, now)?;
                }
                self.vouch(node, high_watermark, now)
            }
            Fact::Follows { epoch, .. } => {
                self.replica(node).role = Some(Role::Follower(epoch));
                Ok(())
            }
            Fact::Committed { epoch, high_watermark, .. } => {
                self.commit(node, epoch, high_watermark, now)?;
                self.vouch(node, high_watermark, now)
            }
            Fact::Learnt { high_watermark } => self.vouch(node, high_watermark, now),
            // A follower whose high watermark has nowhere to rise to learns nothing, so its leader speaks for it.
            Fact::Fetched { claimed: Some(epoch), fetch }
                if epoch == self.latest_epoch && fetch.log_end == self.end =>
            {
                let follower =
                    self.replicas.get_mut(&fetch.id).filter(|it| it.role == Some(Role::Follower(epoch)));
                follower.into_iter().for_each(|follower| follower.confirm(epoch, now));
                Ok(())
            }
            // The disk tells of appends and cuts.
            _ => Ok(()),
        }
    }

    /// R1: the leader of the latest epoch has all that is committed.
    fn hand_over(&mut self, node: NodeId, now: Moment) -> Verdict {
        let (heir, may_fork) = (&self.replicas[&node], self.durability == Durability::Lossy);
        let is_due = |entry: &Entry| {
            entry.end() > self.deletable_below.min(heir.end()) || (may_fork && entry.base() >= heir.begin())
        };
        let lost = self.committed.iter().position(|entry| is_due(entry) && !heir.holds(entry));
        if lost.is_none() && heir.end() >= self.end {
            return Ok(());
        }
        let kept_end = lost.map_or(self.end, |index| self.committed[index].base()).min(heir.end());
        require!(
            "R1",
            may_fork,
            "{} leads epoch {} without the committed offsets {kept_end}..{}",
            heir.name,
            self.latest_epoch,
            self.end
        );
        let kept = lost.unwrap_or(self.committed.len());
        self.committed.drain(kept..).for_each(|entry| entry.committed_in.set(None));
        (self.end, self.fork) = (kept_end, Some((self.latest_epoch, now)));
        Ok(())
    }

    fn commit(&mut self, node: NodeId, epoch: LeaderEpoch, end: Offset, now: Moment) -> Verdict {
        self.furthest_end = self.furthest_end.max(end);
        if self.durability == Durability::Lossy && epoch < self.latest_epoch {
            // A deposed leader's last commits may be on a branch of their own.
            self.fork = Some((self.latest_epoch, now));
            return Ok(());
        }
        let (leader, known) = (&self.replicas[&node], self.end);
        require!(
            "D4",
            end <= leader.end(),
            "{} commits up to {end}, but ends at {}",
            leader.name,
            leader.end()
        );
        let last = self.committed.at(known.min(end) - 1).filter(|last| self.must_keep(last));
        let agrees = last.is_none_or(|last| leader.holds(last));
        require!(
            "R3",
            agrees,
            "{} commits up to {end}, but differs from what is committed below {known}",
            leader.name
        );
        for held in leader.held().onwards(known).iter().take_while(|held| held.end() <= end) {
            held.committed_in.set(Some(epoch));
            self.committed.push(Rc::clone(&held.entry));
        }
        self.end = known.max(end);
        Ok(())
    }

    /// R4: a replica's high watermark covers only what is committed.
    fn vouch(&mut self, node: NodeId, high_watermark: Offset, now: Moment) -> Verdict {
        let (end, first_epoch) = (self.end, self.fork.map_or(LeaderEpoch::NONE, |(epoch, _)| epoch));
        let replica = self.replica(node);
        replica.high_watermark = high_watermark;
        replica.vouched_end = replica.vouched_end.max(high_watermark);
        let Some(epoch) = replica.role.map(Role::epoch).filter(|&epoch| epoch >= first_epoch) else {
            return Ok(());
        };
        replica.confirm(epoch, now);
        require!(
            "R4",
            high_watermark <= end,
            "{} has its high watermark at {high_watermark}, but only {end} is committed",
            replica.name
        );
        Ok(())
    }
}
