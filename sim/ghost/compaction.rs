//! What compaction may take from a log, and D5: that each replica and each reply lacks nothing else.
//!
//! The history keeps every batch as its leader wrote it, and so does each replica's ghost. What a disk or a reply has
//! in its place is judged here. Whatever may be missing at one moment may be missing for ever after.
//!
//! | May be missing | If |
//! |---|---|
//! | A record | It is committed, and aborted, keyless, or decided and followed by a committed record of its key |
//! | A tombstone or a marker | It has been given a horizon that has passed, and every replica has held it |
//! | A whole batch | Its records may be, and it is neither its epoch's first nor its producer's last |
//!
//! A replica that lacks a tombstone or a marker must also lack all that it deletes or ends. Once a history has forked,
//! a cleaner may have gone by records that are lost, so then any part of any batch may be missing.

use std::collections::BTreeMap;
use std::rc::Rc;

use bytes::Bytes;
use klamm_protocol::batch::{BatchHeader, EndMarker, Record, RecordBatch};
use klamm_protocol::{LeaderEpoch, NodeId, Offset, ProducerId};

use super::{Entries, Entry, Ghost, Held, History, LogId, Place, Role, Verdict, Violation, require};

type Name = (LeaderEpoch, Offset);

fn name(header: &BatchHeader) -> Name {
    (header.leader_epoch, header.base_offset)
}

/// What is left of a batch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remains {
    Whole,
    /// Its header, and the records at these offsets.
    Part(Vec<Offset>),
    /// Its offsets and its epoch.
    Placeholder,
    Nothing,
}

impl Remains {
    /// `None` unless `found` is `original` with no more than records taken out and a horizon put in.
    pub fn of(original: &RecordBatch, found: &RecordBatch) -> Option<Self> {
        let (old, new) = (original.header(), found.header());
        if original == found {
            return Some(Self::Whole);
        }
        let place = |it: &BatchHeader| (name(it), it.last_offset(), it.timestamp_type());
        let sender = |it: &BatchHeader| {
            (it.producer_id, it.producer_epoch, it.base_sequence, it.is_transactional(), it.is_control())
        };
        if place(old) != place(new) || found.verify_crc().is_err() {
            return None;
        }
        if sender(old) != sender(new) {
            let is_blank = new.record_count == 0 && !new.has_producer_id() && !new.is_transactional();
            return is_blank.then_some(Self::Placeholder);
        }
        let kept: Vec<Record> = found.records().collect::<Result<_, _>>().ok()?;
        let mut originals = original.records().map_while(Result::ok);
        let newest = kept.iter().map(|record| record.timestamp).max();
        let is_part = kept.iter().all(|record| originals.any(|it| it == *record))
            && newest.is_none_or(|newest| newest == new.max_timestamp);
        is_part.then(|| Self::Part(kept.iter().map(|record| record.offset).collect()))
    }

    fn has(&self, offset: Offset) -> bool {
        matches!(self, Self::Whole) || matches!(self, Self::Part(kept) if kept.contains(&offset))
    }

    fn has_sender(&self) -> bool {
        matches!(self, Self::Whole | Self::Part(_))
    }
}

struct Line {
    offset: Offset,
    key: Option<Bytes>,
    is_tombstone: bool,
}

/// What matters of one batch.
struct Digest {
    lines: Vec<Line>,
    /// Outside a transaction, or followed by a commit marker in some leader's log.
    counts: bool,
    is_aborted: bool,
    /// The earliest that a cleaner has given it.
    horizon: Option<i64>,
}

/// An index of all that was written to a log that may be compacted.
#[derive(Default)]
pub struct Compaction {
    digests: BTreeMap<Name, Digest>,
    by_key: BTreeMap<Bytes, Vec<(Offset, Rc<Entry>)>>,
    by_producer: BTreeMap<ProducerId, Vec<Rc<Entry>>>,
    /// The furthest that each replica has ever reached.
    reached: BTreeMap<NodeId, Offset>,
    /// Once the replicas have changed, those that are not still being added. No other is waited for.
    members: Option<Vec<NodeId>>,
    /// Of the batches that a replica does not have whole.
    remains: BTreeMap<(NodeId, Name), Remains>,
    /// The furthest that any node's wall clock has got.
    pub(super) wall_ms: i64,
}

impl Compaction {
    /// Takes in the batch that a leader has just written at the end of `held`.
    fn learn(&mut self, held: &[Held]) {
        let Some((Held { entry, .. }, before)) = held.split_last() else { return };
        let (header, records) = (entry.header(), Vec::from_iter(entry.batch.records().map_while(Result::ok)));
        if header.has_producer_id() {
            self.by_producer.entry(header.producer_id).or_default().push(Rc::clone(entry));
        }
        if !header.is_control() {
            for (key, offset) in records.iter().filter_map(|it| Some((it.key.clone()?, it.offset))) {
                self.by_key.entry(key).or_default().push((offset, Rc::clone(entry)));
            }
        } else if let Some(marker) = records.first().and_then(|it| EndMarker::of(it).ok()?) {
            for ended in transaction_before(before, header.producer_id) {
                let digest = self.digests.get_mut(&name(ended.header())).expect("it was written before");
                *(if marker.committed { &mut digest.counts } else { &mut digest.is_aborted }) = true;
            }
        }
        let line = |it: Record| Line { offset: it.offset, key: it.key, is_tombstone: it.value.is_none() };
        let (lines, counts) = (records.into_iter().map(line).collect(), !header.is_transactional());
        self.digests.insert(name(header), Digest { lines, counts, is_aborted: false, horizon: None });
    }

    fn digest(&self, entry: &Entry) -> &Digest {
        &self.digests[&name(entry.header())]
    }

    fn remains(&self, node: NodeId, entry: &Entry) -> &Remains {
        self.remains.get(&(node, name(entry.header()))).unwrap_or(&Remains::Whole)
    }

    pub(super) fn has_nothing(&self, node: NodeId, entry: &Entry) -> bool {
        *self.remains(node, entry) == Remains::Nothing
    }

    fn is_superseded(&self, line: &Line) -> bool {
        let Some(key) = &line.key else { return true };
        let replaces = |(offset, entry): &(Offset, Rc<Entry>)| {
            *offset > line.offset && entry.committed_in.get().is_some() && self.digest(entry).counts
        };
        self.by_key[key].iter().rev().any(replaces)
    }

    /// Why a tombstone or a marker in this batch has to stay, if it does.
    fn why_not_purged(&self, entry: &Entry) -> Option<String> {
        if self.digest(entry).horizon.is_none_or(|horizon| horizon > self.wall_ms) {
            return Some("it has not outlived a delete horizon".to_owned());
        }
        let is_member = |node| self.members.as_ref().is_none_or(|members| members.contains(node));
        let (behind, _) =
            self.reached.iter().find(|&(node, &reached)| is_member(node) && reached < entry.end())?;
        Some(format!("node {behind} has never had it"))
    }

    /// Why the record has to stay, if it does.
    fn why_kept(&self, entry: &Entry, line: &Line) -> Option<String> {
        let digest = self.digest(entry);
        if entry.committed_in.get().is_none() {
            Some("it is not committed".to_owned())
        } else if entry.header().is_control() {
            self.why_not_purged(entry)
        } else if digest.is_aborted {
            None
        } else if !digest.counts {
            Some("its transaction is open".to_owned())
        } else if self.is_superseded(line) {
            None
        } else if line.is_tombstone {
            self.why_not_purged(entry)
        } else {
            Some("no committed record replaces it".to_owned())
        }
    }

    /// Whether a replica would need this batch to know its producer's epoch or sequence.
    fn is_last_of_producer(&self, entry: &Entry) -> bool {
        let header = entry.header();
        let outdates = |later: &Rc<Entry>| {
            let is_data = !later.header().is_control() && later.committed_in.get().is_some();
            later.base() > header.base_offset
                && (is_data || later.header().producer_epoch > header.producer_epoch)
        };
        let own = self.by_producer.get(&header.producer_id);
        !header.is_control()
            && header.base_sequence >= 0
            && own.is_some_and(|own| !own.iter().rev().any(outdates))
    }
}

/// The batches that a marker of `producer` would end if it came after `held`, the latest first.
fn transaction_before(held: &[Held], producer: ProducerId) -> impl Iterator<Item = &Held> {
    let own = held.iter().rev().filter(move |it| it.header().producer_id == producer);
    own.take_while(|it| !it.header().is_control()).filter(|it| it.header().is_transactional())
}

impl History {
    pub fn may_be_compacted(&self) -> bool {
        self.compaction.is_some()
    }

    pub fn set_members(&mut self, members: Vec<NodeId>) {
        self.compaction.iter_mut().for_each(|compaction| compaction.members = Some(members.clone()));
    }

    /// Whether a cleaner may have gone by records that have since been lost. A replay of the log as it was written
    /// then says nothing of what its leader has loaded.
    pub fn may_have_holes(&self) -> bool {
        self.has_forked() && self.compaction.as_ref().is_some_and(|it| !it.remains.is_empty())
    }

    /// Whether a replica may have nothing of this batch that tells its producer.
    pub fn may_be_gone(&self, entry: &Entry) -> bool {
        self.may_be_compacted() && self.check_loss(entry, &Remains::Placeholder).is_ok()
    }

    pub(super) fn may_lack(&self, entry: &Entry, offset: Offset) -> bool {
        self.compaction.as_ref().is_some_and(|compaction| {
            let line = compaction.digest(entry).lines.iter().find(|line| line.offset == offset);
            self.has_forked() || line.is_some_and(|line| compaction.why_kept(entry, line).is_none())
        })
    }

    /// Whether `node` was last seen to have nothing of this batch that tells its producer.
    pub fn is_gone_from(&self, node: NodeId, entry: &Entry) -> bool {
        self.compaction.as_ref().is_some_and(|it| !it.remains(node, entry).has_sender())
    }

    /// D5: a cleaner may leave as little as `remains` of a batch.
    pub(super) fn check_loss(&self, entry: &Entry, remains: &Remains) -> Verdict {
        let (log, base) = (&self.name, entry.base());
        let Some(compaction) = &self.compaction else {
            require!("D5", *remains == Remains::Whole, "{log} is not compacted, but lacks records at {base}");
            return Ok(());
        };
        if *remains == Remains::Whole || self.has_forked() || !self.must_keep(entry) {
            return Ok(());
        }
        for line in compaction.digest(entry).lines.iter().filter(|line| !remains.has(line.offset)) {
            if let Some(reason) = compaction.why_kept(entry, line) {
                let Line { offset, key, .. } = line;
                let detail =
                    format!("{log} loses the record at {offset} with the key {key:?}, although {reason}");
                return Err(Violation::new("D5", detail));
            }
        }
        require!(
            "D2",
            remains.has_sender() || !compaction.is_last_of_producer(entry) || !self.must_remember(entry),
            "{log} loses the batch at {base}, which is the last of producer {}",
            entry.header().producer_id
        );
        require!(
            "D2",
            *remains != Remains::Nothing || entry.follows.is_none_or(|before| before == entry.epoch()),
            "{log} loses the batch at {base}, which is the first of epoch {}",
            entry.epoch()
        );
        Ok(())
    }

    /// What is left of `entry` in `found`, if it can come of compaction.
    pub fn remains_in(&mut self, entry: &Entry, found: &RecordBatch) -> Option<Remains> {
        let remains =
            Remains::of(&entry.batch, found).filter(|it| *it == Remains::Whole || self.may_be_compacted())?;
        if let Some((compaction, horizon)) = self.compaction.as_mut().zip(found.header().delete_horizon()) {
            let known = &mut compaction.digests.get_mut(&name(entry.header()))?.horizon;
            *known = Some(known.map_or(horizon, |known| known.min(horizon)));
        }
        Some(remains)
    }

    /// D5: `node` has `remains` of the batch at `index` of its log. Those before it have been told of already.
    pub fn holds_only(&mut self, node: NodeId, index: usize, remains: Remains, place: Place) -> Verdict {
        let entry = Rc::clone(&self.replica(node).held()[index].entry);
        self.replica(node).move_to(index, place);
        let key = (node, name(entry.header()));
        if self.compaction.as_ref().map_or(&Remains::Whole, |it| it.remains(node, &entry)) == &remains {
            return Ok(());
        }
        let on_node = |it: Violation| Violation { detail: format!("on node {node}, {}", it.detail), ..it };
        self.check_loss(&entry, &remains).map_err(on_node)?;
        self.check_nothing_revives(node, index, &remains).map_err(on_node)?;
        if let Some(compaction) = &mut self.compaction {
            compaction.remains.insert(key, remains);
        }
        Ok(())
    }

    /// D3: a segment that ends at `cleaned` is being replaced, on a node whose log is durable up to `synced`.
    pub fn check_markers_synced(&self, node: NodeId, cleaned: Offset, synced: Offset) -> Verdict {
        if self.has_forked() {
            return Ok(());
        }
        let held = self.replicas[&node].held();
        let first_unsynced = held.len() - held.onwards(synced.max(cleaned)).len();
        for (index, marker) in
            held.iter().enumerate().skip(first_unsynced).filter(|(_, it)| it.header().is_control())
        {
            let ended = transaction_before(
                held[..index].onwards(self.deletable_below()),
                marker.header().producer_id,
            );
            // What the leader had cleaned away before this replica copied it begins no transaction here.
            let first = ended.filter(|it| !self.is_gone_from(node, it)).last();
            require!(
                "D3",
                first.is_none_or(|first| first.base() >= cleaned),
                "node {node} cleans {} up to {cleaned}, but the marker at {} that decides it is not synced",
                self.name,
                marker.base()
            );
        }
        Ok(())
    }

    fn check_nothing_revives(&self, node: NodeId, index: usize, remains: &Remains) -> Verdict {
        let Some(compaction) = self.compaction.as_ref().filter(|_| !self.has_forked()) else { return Ok(()) };
        let held = self.replicas[&node].held();
        let (entry, before) = (&held[index], held[..index].onwards(self.deletable_below()));
        let (log, header, digest) = (&self.name, entry.header(), compaction.digest(entry));
        if header.is_control() && !remains.has(header.base_offset) {
            let mut ended = transaction_before(before, header.producer_id);
            let left = ended.find(|it| compaction.remains(node, it).has_sender()).map(|it| it.base());
            let marker = header.base_offset;
            require!(
                "D5",
                left.is_none(),
                "{log} loses the marker at {marker}, but keeps its batch at {left:?}"
            );
            return Ok(());
        }
        let is_purged =
            |line: &&Line| !remains.has(line.offset) && digest.counts && !compaction.is_superseded(line);
        for Line { offset, key, .. } in digest.lines.iter().filter(is_purged) {
            let is_left = |(at, older): &&(Offset, Rc<Entry>)| {
                (self.deletable_below()..*offset).contains(at)
                    && held.at(*at).is_some_and(|it| std::ptr::eq(it, &**older))
                    && if older.base() == entry.base() { remains } else { compaction.remains(node, older) }
                        .has(*at)
            };
            let left = key.iter().flat_map(|key| &compaction.by_key[key]).find(is_left).map(|(at, _)| at);
            require!(
                "D5",
                left.is_none(),
                "{log} loses the tombstone at {offset}, but keeps {key:?} at {left:?}"
            );
        }
        Ok(())
    }

    /// The batches that came before `entry` in its leader's log and reach beyond `end`, in order.
    fn ancestors(&self, entry: &Entry, end: Offset) -> Option<Vec<Rc<Entry>>> {
        let (mut found, mut next) = (Vec::new(), (entry.follows, entry.base()));
        while next.1 > end {
            let (_, before) = self.written.range(..(next.0?, next.1)).next_back()?;
            next = (before.follows, Some(before.base()).filter(|_| before.end() == next.1)?);
            found.push(Rc::clone(before));
        }
        found.reverse();
        Some(found)
    }

    /// C1 and D5 for a batch that a reader gets when `next` is due. Says whether it is of the committed one.
    pub(super) fn serves(&mut self, next: Offset, found: &RecordBatch) -> Verdict<bool> {
        let base = found.header().base_offset;
        let due = self.committed().onwards(next.min(base));
        let (skipped, rest) = due.split_at(due.partition_point(|entry| entry.base() < base));
        skipped.iter().try_for_each(|entry| self.check_loss(entry, &Remains::Nothing))?;
        let Some(entry) = rest.first().cloned() else { return Ok(false) };
        let Some(remains) = self.remains_in(&entry, found) else { return Ok(false) };
        self.check_loss(&entry, &remains).map(|()| true)
    }

    /// Whether a replica may have no batch at all within `offsets`.
    pub(super) fn may_be_blank(&self, offsets: std::ops::Range<Offset>) -> bool {
        let mut due = self.committed().onwards(offsets.start).iter().take_while(|it| it.base() < offsets.end);
        self.may_be_compacted() && due.all(|entry| self.check_loss(entry, &Remains::Nothing).is_ok())
    }
}

impl Ghost {
    /// A node has written `batch` to a segment. In a compacted log it may be what is left of one, after a gap.
    pub fn stored(&mut self, log: &LogId, node: NodeId, batch: RecordBatch, place: Place) -> Verdict {
        if !self.topics.may_be_compacted(&log.partition.topic) {
            return self.appended(log, node, batch, place);
        }
        let history = self.log(log);
        history.compaction.get_or_insert_default();
        let Some(entry) = history.written.get(&name(batch.header())).cloned() else {
            self.appended(log, node, batch, place)?;
            let History { compaction: Some(compaction), replicas, .. } = self.log(log) else { return Ok(()) };
            compaction.learn(replicas[&node].held());
            compaction.note_append(node, replicas[&node].held());
            return Ok(());
        };
        let Some(remains) = history.remains_in(&entry, &batch) else {
            return self.appended(log, node, batch, place);
        };
        let (end, follows) =
            (history.replica(node).end(), matches!(history.replica(node).role, Some(Role::Follower(_))));
        let skipped = history.ancestors(&entry, end).filter(|_| follows).unwrap_or_default();
        let copies = skipped.into_iter().map(|it| (it, Remains::Nothing)).chain([(entry, remains)]);
        for (entry, remains) in copies {
            let replica = self.log(log).replica(node);
            // The log of a follower that starts afresh can begin inside a batch that is gone.
            if remains == Remains::Nothing && replica.held().is_empty() && entry.base() < end {
                replica.push(Held { entry, place });
            } else {
                self.appended(log, node, entry.batch.clone(), place)?;
            }
            let history = self.log(log);
            let held = history.replicas[&node].held();
            let index = held.len() - 1;
            history.compaction.get_or_insert_default().note_append(node, held);
            history.holds_only(node, index, remains, place)?;
        }
        Ok(())
    }
}

impl Compaction {
    fn note_append(&mut self, node: NodeId, held: &[Held]) {
        let Some(last) = held.last() else { return };
        let reached = self.reached.entry(node).or_default();
        *reached = last.end().max(*reached);
        self.remains.remove(&(node, name(last.header())));
    }
}
