//! Room on a disk that is kept for when it fills.
//!
//! The reserve is a file without a name, so it is freed when the process ends and no other program ever sees it. The
//! first call that finds the disk full gives it up and is made again. From then on [`Room`] tells those who can wait
//! to leave what is left to those who cannot.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::atomic::{AtomicU8, Ordering};

use klamm_hooks::probe;

use crate::host;
use crate::sync::Mutex;

const LARGEST_RESERVE: u64 = 32 << 20;
/// The reserve takes no more than one in this many of a small disk's bytes.
const SHARE: u64 = 16;

/// Of a file system, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Space {
    pub total: u64,
    /// To a user other than root.
    pub available: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Room {
    /// Less than half of the reserve is left.
    Exhausted,
    /// Only the reserve is left.
    Reserve,
    Plenty,
}

pub(super) struct Reserve {
    ballast: Mutex<Option<host::fs::Ballast>>,
    room: AtomicU8,
}

impl Default for Reserve {
    fn default() -> Self {
        Self { ballast: Mutex::new(None), room: AtomicU8::new(Room::Plenty as u8) }
    }
}

impl Reserve {
    pub fn room(&self) -> Room {
        [Room::Exhausted, Room::Reserve, Room::Plenty][usize::from(self.room.load(Ordering::Relaxed))]
    }

    /// Makes a call that can be repeated, and once more with the reserve if the disk is full.
    pub fn draw_on<T>(&self, call: impl Fn() -> io::Result<T>) -> io::Result<T> {
        match call() {
            Err(error) if is_full(&error) => {
                probe!("disk.reserve_given_up");
                // Under the lock, so that another caller tries again only once the room is there.
                let mut ballast = self.ballast.lock();
                self.room.fetch_min(Room::Reserve as u8, Ordering::Relaxed);
                *ballast = None;
                drop(ballast);
                call()
            }
            outcome => outcome,
        }
    }

    /// Takes the reserve if there is room for it and half as much again, which keeps a full disk from flapping.
    pub fn review(&self, dir: &Path) -> io::Result<Space> {
        let mut ballast = self.ballast.lock();
        let space @ Space { total, available } = host::fs::space(dir)?;
        if ballast.is_some() {
            return Ok(space);
        }
        let size = (total / SHARE).min(LARGEST_RESERVE);
        let room = if available < size / 2 {
            Room::Exhausted
        } else if available < size + size / 2 {
            Room::Reserve
        } else {
            match host::fs::set_aside(dir, size) {
                Err(error) if is_full(&error) => Room::Reserve,
                // A file system that cannot set room aside has only these reviews to go by.
                outcome => {
                    *ballast = outcome.ok();
                    Room::Plenty
                }
            }
        };
        self.room.store(room as u8, Ordering::Relaxed);
        Ok(space)
    }

    pub fn give_up(&self) {
        *self.ballast.lock() = None;
    }
}

pub fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}
