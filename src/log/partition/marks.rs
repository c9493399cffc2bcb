//! The offsets that a log shows to its directory, so that a checkpoint needs no partition's lock.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};

use klamm_protocol::Offset;

/// Each value stands alone: recovery clamps whatever mix of old and new it finds.
#[derive(Default)]
pub(crate) struct Marks {
    pub recovery_point: Mark,
    pub start: Mark,
    pub high_watermark: Mark,
    /// How far Kafka's cleaner had come. It is kept for Kafka, and tells that offsets may have gaps.
    pub cleaned: Mark,
    closed_cleanly: AtomicBool,
}

#[derive(Default)]
pub(crate) struct Mark(AtomicI64);

impl Marks {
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
