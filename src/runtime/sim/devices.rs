//! The devices behind a host's directories: each can break, or be filled up by another program.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::world::{ProcessId, World};
use super::{Host, disk::Volume};
use crate::fs::Space;

/// What each says that it holds. Only a fault makes one run out of room.
const TOTAL_BYTES: u64 = 16 << 20;

#[derive(Default)]
pub(super) struct Devices {
    broken: Vec<PathBuf>,
    /// The bytes that the files and the ballast below each of these may take.
    limits: BTreeMap<PathBuf, u64>,
    ballasts: BTreeMap<(PathBuf, ProcessId), u64>,
}

/// Room that is set aside until this is dropped, or its process dies.
pub(crate) struct Ballast(Host, (PathBuf, ProcessId));

impl Devices {
    pub fn check(&self, path: &Path) -> io::Result<()> {
        match self.broken.iter().any(|directory| path.starts_with(directory)) {
            true => Err(io::Error::other("input/output error")),
            false => Ok(()),
        }
    }

    /// By how much the files on the device of `path` may grow, if there is a limit.
    pub fn room(&self, volume: &Volume, path: &Path) -> Option<u64> {
        let (directory, limit) = self.limits.iter().find(|(directory, _)| path.starts_with(directory))?;
        Some(limit.saturating_sub(volume.bytes_below(directory) + self.ballast(directory)))
    }

    fn ballast(&self, directory: &Path) -> u64 {
        self.ballasts.iter().filter(|((path, _), _)| path == directory).map(|(_, bytes)| bytes).sum()
    }

    pub fn release(&mut self, process: ProcessId) {
        self.ballasts.retain(|(_, owner), _| *owner != process);
    }
}

impl Host {
    /// While it is broken, every call below `directory` fails. Its files stay as they are.
    pub fn set_broken(self, directory: &Path, is_broken: bool) {
        World::with(|world| {
            let broken = &mut world.machine(self).devices.broken;
            broken.retain(|other| other != directory);
            broken.extend(is_broken.then(|| directory.to_owned()));
        });
    }

    /// Another program takes all but `left` bytes of the device. It does so only if a program here has set room
    /// aside, and if it is not full already.
    pub fn fill(self, directory: &Path, left: u64) -> bool {
        World::with(|world| {
            let machine = world.machine(self);
            let (used, ballast) = (machine.volume.bytes_below(directory), machine.devices.ballast(directory));
            let strikes = ballast > 0 && !machine.devices.limits.contains_key(directory);
            machine.devices.limits.extend(strikes.then(|| (directory.to_owned(), used + ballast + left)));
            strikes
        })
    }

    /// Undoes [`Self::fill`].
    pub fn make_room(self, directory: &Path) {
        World::with(|world| world.machine(self).devices.limits.remove(directory));
    }
}

pub(crate) fn space(directory: &Path) -> io::Result<Space> {
    World::with(|world| {
        let (_, host) = world.caller();
        let machine = world.machine(host);
        machine.devices.check(directory)?;
        let available = machine.devices.room(&machine.volume, directory).unwrap_or(TOTAL_BYTES / 2);
        Ok(Space { total: TOTAL_BYTES, available })
    })
}

pub(crate) fn set_aside(directory: &Path, bytes: u64) -> io::Result<Ballast> {
    if space(directory)?.available < bytes {
        return Err(ErrorKind::StorageFull.into());
    }
    World::with(|world| {
        let (process, host) = world.caller();
        let key = (directory.to_owned(), process);
        if world.is_alive(process) {
            world.machine(host).devices.ballasts.insert(key.clone(), bytes);
        }
        Ok(Ballast(host, key))
    })
}

impl Drop for Ballast {
    fn drop(&mut self) {
        World::if_running(|world| _ = world.machine(self.0).devices.ballasts.remove(&self.1));
    }
}
