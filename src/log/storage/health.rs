//! A log directory as the broker sees it, and when it counts as failed (KIP-112).
//!
//! One error does not fail a directory. It fails when it is no longer there, when errors keep coming, or when one of
//! its logs cannot be written any more. A full disk has not failed.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use klamm_clock::Instant;
use klamm_protocol::DirectoryId;
use klamm_runtime::fs::{Room, Space};

use super::directory::Directory;
use crate::formats::names::META_PROPERTIES;

/// A directory fails at this many examinations that find new errors, unless there was a lull between two of them.
const STRIKES: u32 = 3;
const LULL: Duration = Duration::from_secs(10);

/// One of `log.dirs`.
#[derive(Clone)]
pub struct LogDir(pub(super) Arc<Directory>);

/// What the examinations of one directory have found of late.
#[derive(Default)]
pub struct Strikes {
    count: u32,
    last: Instant,
}

impl LogDir {
    pub fn id(&self) -> DirectoryId {
        self.0.id()
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Why it is out of service.
    pub fn failure(&self) -> Option<&str> {
        self.0.volume.failure()
    }

    pub fn is_full(&self) -> bool {
        self.0.disk().room() < Room::Plenty
    }

    pub fn is_cordoned(&self) -> bool {
        self.0.is_cordoned.load(Ordering::Relaxed)
    }

    /// A cordoned directory gets a new replica only if no other can (KIP-1066).
    pub fn set_cordoned(&self, is_cordoned: bool) {
        self.0.is_cordoned.store(is_cordoned, Ordering::Relaxed);
    }

    /// As of the last examination, so that asking never waits for the disk.
    pub fn space(&self) -> Option<Space> {
        *self.0.space.lock()
    }

    /// Call it every second or so, until the directory has failed.
    pub async fn examine(&self, strikes: &mut Strikes, now: Instant) {
        let (volume, disk) = (&self.0.volume, self.0.disk());
        // Files that are open stay writable on a disk that has been unmounted or moved away.
        let look = async {
            disk.metadata(&self.path().join(META_PROPERTIES)).await?;
            self.0.review_room().await
        };
        if let Err(error) = look.await {
            volume.fail(error);
        }
        if volume.take_fault() {
            *strikes =
                Strikes { count: if now - strikes.last < LULL { strikes.count + 1 } else { 1 }, last: now };
            if strikes.count >= STRIKES {
                volume.fail("its errors, which are logged above, keep coming");
            }
        }
    }

    /// For a directory that has failed, once its logs are abandoned: nothing of it stays open.
    pub async fn release(&self) {
        self.0.volume.trash.forget();
        self.0.disk().give_up_reserve().await;
    }
}
