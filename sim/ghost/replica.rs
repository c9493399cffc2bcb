//! One node's copy of a log, as its disk has been seen to change.
//!
//! A batch leaves it only by a cut that the node may make, or through a power loss that came before it
//! was synced. Retention does not remove it: that moves a bound below which the node need not keep anything. Nor does
//! compaction, of which `compaction` keeps its own account.

use std::ops::Deref;
use std::rc::Rc;

use klamm_protocol::{LeaderEpoch, Offset, ProducerId};

use super::{Entries, Entry, Moment, Verdict, require};

/// Where a batch was written: in the segment with this base offset, up to this position.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place {
    pub segment: Offset,
    pub end: usize,
}

pub struct Held {
    pub entry: Rc<Entry>,
    pub place: Place,
}

impl Deref for Held {
    type Target = Entry;

    fn deref(&self) -> &Entry {
        &self.entry
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Leader(LeaderEpoch),
    Follower(LeaderEpoch),
}

impl Role {
    pub fn epoch(self) -> LeaderEpoch {
        let (Self::Leader(epoch) | Self::Follower(epoch)) = self;
        epoch
    }

    /// Completes "while it ...".
    pub fn in_words(role: Option<Self>) -> String {
        match role {
            Some(Self::Leader(epoch)) => format!("leads in epoch {epoch}"),
            Some(Self::Follower(epoch)) => format!("follows in epoch {epoch}"),
            None => "has no role".to_owned(),
        }
    }
}

#[derive(Default)]
pub struct Replica {
    pub name: String,
    held: Vec<Held>,
    /// Where the log began when it was last empty.
    begin: Offset,
    end: Offset,
    /// What was cut since the last append. A power loss can undo a cut that is still under way.
    cut_off: Vec<Held>,
    /// Since a power loss and until the recovery is seen, what lies beyond this may be gone.
    in_doubt_from: Option<Offset>,
    /// The node has removed the segments below this.
    removed_below: Offset,
    /// The node has given its folder up. What it held counts until it makes another.
    pub is_set_aside: bool,
    /// Its folder has been a copy in the making, under another name.
    pub was_moved: bool,
    /// The role and the high watermark that the present process has shown.
    pub role: Option<Role>,
    pub(super) high_watermark: Offset,
    /// It has taken the records below this for committed, so it must not lose them by a fault of its own.
    pub(super) vouched_end: Offset,
    /// It has acknowledged that the records below this are deleted.
    pub(super) promised_start: Offset,
    /// The last epoch whose leader it was known to agree with, and since when.
    pub(super) confirmed: Option<(LeaderEpoch, Moment)>,
}

impl Replica {
    pub(super) fn new(name: String) -> Self {
        Self { name, ..Self::default() }
    }

    pub fn held(&self) -> &[Held] {
        &self.held
    }

    pub fn begin(&self) -> Offset {
        self.begin
    }

    pub fn end(&self) -> Offset {
        self.end
    }

    /// It is known to agree with the leader of `epoch`.
    pub(super) fn confirm(&mut self, epoch: LeaderEpoch, now: Moment) {
        if self.confirmed.is_none_or(|(confirmed, _)| confirmed < epoch) {
            self.confirmed = Some((epoch, now));
        }
    }

    pub fn set_aside(&mut self) {
        (self.is_set_aside, self.role, self.high_watermark) = (true, None, Offset(0));
        (self.vouched_end, self.promised_start) = Default::default();
    }

    pub fn is_in_doubt(&self) -> bool {
        self.in_doubt_from.is_some()
    }

    /// The batches whose segments the node has not removed.
    pub fn on_disk(&self) -> &[Held] {
        self.held.onwards(self.removed_below)
    }

    pub fn holds(&self, entry: &Entry) -> bool {
        self.held.at(entry.base()).is_some_and(|held| std::ptr::eq(held, entry))
    }

    pub fn last_of(&self, producer: ProducerId) -> Option<&Held> {
        self.held.iter().rfind(|entry| entry.header().producer_id == producer)
    }

    pub(super) fn push(&mut self, held: Held) {
        self.end = held.end();
        self.held.push(held);
        self.cut_off.clear();
    }

    /// A cleaner has put the batch at `index` elsewhere. One that is gone has the place of the next that is not.
    pub(super) fn move_to(&mut self, index: usize, place: Place) {
        self.held[index].place = place;
    }

    /// D1: the node holds the log to end at `end`, which only a power loss can make differ from ours.
    pub fn ends_at(&mut self, end: Offset, deletable_below: Offset) -> Verdict {
        let (name, written) = (&self.name, self.end);
        let Some(synced) = self.in_doubt_from.take() else {
            require!(
                "D1",
                end == written,
                "{name} ends at {end}, but was written up to {written} and lost no power"
            );
            return Ok(());
        };
        require!(
            "D1",
            end >= synced,
            "{name} was synced up to {synced}, but ends at {end} after the power loss"
        );
        let vouched = self.vouched_end;
        require!(
            "D1",
            end >= vouched,
            "{name} was acknowledged or read up to {vouched}, but now ends at {end}"
        );
        // A log that has lost all that was not deleted begins again at its start offset.
        require!("D1", end <= written.max(deletable_below), "{name} ends at {end}, not at {written}");
        self.shorten(end);
        self.cut_off.clear();
        Ok(())
    }

    pub(super) fn doubt_from(&mut self, synced_end: Offset, syncs_every_append: bool) {
        let synced_end = self.in_doubt_from.map_or(synced_end, |earlier| earlier.min(synced_end));
        self.in_doubt_from = Some(synced_end);
        if !syncs_every_append {
            self.vouched_end = self.vouched_end.min(synced_end);
        }
        self.held.append(&mut self.cut_off);
        self.end = self.end.max(self.held.last().map_or(self.end, |last| last.end()));
    }

    /// A snapshot takes the place of the metadata log, which may be longer on a branch that was given up. A start
    /// finishes that if a power loss has interrupted it. The checks of the quorum say whether the records may go.
    pub fn overtaken_at(&mut self, end: Offset) {
        self.in_doubt_from = self.in_doubt_from.map(|synced| synced.min(end));
    }

    /// The node cuts its log back to `end`. `may_go` says whether a replica with its role may give a batch up.
    pub(super) fn cut(&mut self, end: Offset, may_go: impl Fn(&Entry) -> bool) -> Verdict {
        let was_unsynced = |entry: &Entry| self.in_doubt_from.is_some_and(|synced| entry.base() >= synced);
        let missed = self.held.onwards(end).iter().find(|entry| !was_unsynced(entry) && !may_go(entry));
        if let Some(missed) = missed {
            let is_follower = matches!(self.role, Some(Role::Follower(_)));
            let (invariant, kind) = if is_follower { ("R4", "committed") } else { ("D1", "safe") };
            require!(
                invariant,
                false,
                "{} is cut at {end}, and loses the {kind} batch at {}",
                self.name,
                missed.base()
            );
        }
        if self.in_doubt_from.is_none() {
            self.vouched_end = self.vouched_end.min(end);
            self.high_watermark = self.high_watermark.min(end);
        }
        self.shorten(end.min(self.end));
        Ok(())
    }

    fn shorten(&mut self, end: Offset) {
        let kept = self.held.len() - self.held.onwards(end).len();
        self.cut_off.splice(..0, self.held.drain(kept..));
        (self.end, self.begin, self.removed_below) = (end, self.begin.min(end), self.removed_below.min(end));
    }

    /// The node makes a segment in a folder that has no other.
    pub(super) fn begins_at(&mut self, base: Offset, deletable_below: Offset) -> Verdict {
        if self.is_in_doubt() {
            self.ends_at(base, deletable_below)?;
        }
        let name = &self.name;
        let missed = self.held.onwards(deletable_below).first().map(|entry| entry.base());
        require!("D1", missed.is_none(), "{name} begins afresh at {base}, without its batch at {missed:?}");
        require!("D4", base <= deletable_below, "{name} begins afresh at {base}, above {deletable_below}");
        if matches!(self.role, Some(Role::Follower(_))) {
            // It may go back below what it has deleted, unless it can be elected, which is R2's concern.
            self.promised_start = self.promised_start.min(base);
            self.vouched_end = self.vouched_end.min(base);
            self.high_watermark = self.high_watermark.min(base);
        }
        self.held.clear();
        self.cut_off.clear();
        (self.begin, self.end, self.removed_below) = (base, base, base);
        Ok(())
    }

    /// Where the batches of a segment end, if it has any.
    fn end_of_segment(&self, base: Offset) -> Option<Offset> {
        self.held
            .onwards(base)
            .iter()
            .take_while(|entry| entry.place.segment == base)
            .last()
            .map(|last| last.end())
    }

    /// D4: the node removes a segment that is not its last.
    pub(super) fn segment_removed(&mut self, base: Offset, deletable_below: Offset) -> Verdict {
        let Some(end) = self.end_of_segment(base) else { return Ok(()) };
        if end <= deletable_below {
            self.removed_below = self.removed_below.max(end);
            return Ok(());
        }
        require!(
            "D4",
            self.in_doubt_from.is_some_and(|synced| synced <= base.max(deletable_below)),
            "the segment of {} with offsets {base}..{end} is removed, but only those below {deletable_below} may be",
            self.name
        );
        Ok(())
    }

    /// L7: an idle log has no segment that its size limit would delete.
    pub fn check_size(&self, limit: usize) -> Verdict {
        let [first, rest @ ..] = self.on_disk() else { return Ok(()) };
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
