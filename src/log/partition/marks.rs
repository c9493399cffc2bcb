//! The offsets that a log shows to its directory, so that a checkpoint needs no partition's lock.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};

use klamm_protocol::Offset;

/// The least entry in `cleaner-offset-checkpoint`. It is no cleaner's word, and says only that the log may have gaps.
const ONLY_GAPS: Offset = Offset(1);

/// Each value stands alone: recovery clamps whatever mix of old and new it finds.
#[derive(Default)]
pub(crate) struct Marks {
    pub recovery_point: Mark,
    pub start: Mark,
    pub high_watermark: Mark,
    /// No two records before this offset share a key. Above zero, it also tells that offsets may have gaps.
    pub cleaned: Mark,
    closed_cleanly: AtomicBool,
    /// The checkpoint must be written before the records change.
    owes_checkpoint: AtomicBool,
}

#[derive(Default)]
pub(crate) struct Mark(AtomicI64);

impl Marks {
    /// Takes back what a mark claims beyond `offset`.
    pub fn lower(&self, mark: fn(&Self) -> &Mark, offset: Offset) {
        if mark(self).get() > offset {
            mark(self).set(offset);
            self.owe_checkpoint();
        }
    }

    pub fn may_have_gaps(&self) -> bool {
        self.cleaned.get() >= ONLY_GAPS
    }

    /// Notes that the log may have gaps, whatever its topic's policy becomes. The checkpoint is then owed.
    pub fn allow_gaps(&self) {
        if !self.may_have_gaps() {
            self.cleaned.set(ONLY_GAPS);
            self.owe_checkpoint();
        }
    }

    /// How far a cleaner has been, if one has.
    pub fn cleaned_until(&self) -> Option<Offset> {
        Some(self.cleaned.get()).filter(|&cleaned| cleaned > ONLY_GAPS)
    }

    /// Takes back what a cleaner has claimed beyond `end`, and keeps the word that there may be gaps.
    pub fn lower_cleaned(&self, end: Offset) {
        self.lower(|marks| &marks.cleaned, end.max(ONLY_GAPS));
    }

    /// The same, but of all that a cleaner has claimed.
    pub fn forget_cleaning_if_beyond(&self, end: Offset) {
        if self.cleaned_until().is_some_and(|cleaned| cleaned > end) {
            self.cleaned.set(ONLY_GAPS);
        }
    }

    pub fn copy_from(&self, other: &Self) {
        self.recovery_point.set(other.recovery_point.get());
        self.start.set(other.start.get());
        self.high_watermark.set(other.high_watermark.get());
        self.cleaned.set(other.cleaned.get());
    }

    pub fn owe_checkpoint(&self) {
        self.owes_checkpoint.store(true, Ordering::Release);
    }

    pub fn owes_checkpoint(&self) -> bool {
        self.owes_checkpoint.load(Ordering::Acquire)
    }

    pub fn note_checkpoint(&self) {
        self.owes_checkpoint.store(false, Ordering::Release);
    }

    pub fn set_closed_cleanly(&self) {
        self.closed_cleanly.store(true, Ordering::Release);
    }

    pub fn is_closed_cleanly(&self) -> bool {
        self.closed_cleanly.load(Ordering::Acquire)
    }
}

impl Mark {
    pub fn get(&self) -> Offset {
        Offset(self.0.load(Ordering::Acquire))
    }

    pub fn set(&self, offset: Offset) {
        self.0.store(offset.0, Ordering::Release);
    }
}
