//! Faults overlap, so what they do to a node is counted, and ends with the last of them.

use std::cell::Cell;

#[derive(Default)]
pub(super) struct Count(Cell<u32>);

/// One fault's part in a count, which ends when this is dropped.
#[must_use]
pub(super) struct Share<'a>(&'a Count);

impl Count {
    pub fn join(&self) -> Share<'_> {
        self.0.update(|count| count + 1);
        Share(self)
    }

    pub fn is_any(&self) -> bool {
        self.0.get() > 0
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        self.0.0.update(|count| count - 1);
    }
}
