//! What the folders of one log directory share, and whether its disk can still be used.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use klamm_runtime::fs::Disk;

use super::{Descriptors, Trash};
use crate::Error;

pub(crate) struct Volume {
    pub disk: Disk,
    pub descriptors: Arc<Descriptors>,
    pub trash: Trash,
    /// Why it is out of service, which it then is until the node restarts.
    failure: OnceLock<String>,
    has_faulted: AtomicBool,
}

impl Volume {
    pub fn new(disk: Disk, descriptors: Arc<Descriptors>) -> Arc<Self> {
        let (trash, failure, has_faulted) = Default::default();
        Arc::new(Self { disk, descriptors, trash, failure, has_faulted })
    }

    pub fn failure(&self) -> Option<&str> {
        self.failure.get().map(String::as_str)
    }

    pub fn fail(&self, cause: impl ToString) {
        self.failure.get_or_init(|| cause.to_string());
    }

    /// Counts an error against the disk, if it is the disk's.
    pub fn note(&self, error: &Error) {
        if error.is_disk_fault() {
            self.has_faulted.store(true, Ordering::Relaxed);
        }
    }

    /// Whether there has been such an error since the last call.
    pub fn take_fault(&self) -> bool {
        self.has_faulted.swap(false, Ordering::Relaxed)
    }
}
