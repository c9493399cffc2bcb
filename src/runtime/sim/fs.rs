//! The calls behind `fs`, on the simulated disk of the calling process's host.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use bytes::Bytes;

pub(crate) use super::blocking::before_write_in_place;
pub(crate) use super::devices::{Ballast, set_aside, space};
use super::disk::{DiskCalls, DiskEvent, Inode, Volume};
use super::world::{ProcessId, World};
use super::{Host, host};
use crate::fs::{Access, Entry, Metadata, Mode};

pub(crate) struct File {
    pub(super) host: Host,
    pub(super) inode: Inode,
    owner: ProcessId,
    opened_as: PathBuf,
    /// How many directories had been renamed by then.
    earlier_moves: usize,
    writable: bool,
}

pub(crate) struct Lock(File);

/// Gives `call` the caller's disk and wall clock.
fn on_disk<T>(call: impl FnOnce(&mut Volume, i64) -> io::Result<T>) -> io::Result<T> {
    World::with(|world| {
        let (process, host) = world.caller();
        if !world.is_alive(process) {
            return Err(io::Error::other("the process is dead"));
        }
        let machine = world.machine(host);
        call(&mut machine.volume, machine.clock.read())
    })
}

/// Whether the disk is to fail at this change.
fn check_health(event: &DiskEvent) -> io::Result<()> {
    fail_if(event.path(), |calls| calls.include(event))
}

fn check_readable(path: &Path) -> io::Result<()> {
    fail_if(path, |calls| calls == DiskCalls::Reads)
}

fn check_device(path: &Path) -> io::Result<()> {
    fail_if(path, |_| false)
}

fn fail_if(path: &Path, is_among: impl FnOnce(DiskCalls) -> bool) -> io::Result<()> {
    World::with(|world| {
        let (_, host) = world.caller();
        world.machine(host).devices.check(path)?;
        match &mut world.machine(host).failures {
            (calls, left @ 1..) if is_among(*calls) => {
                *left -= 1;
                Err(match calls {
                    DiskCalls::Writes => ErrorKind::StorageFull.into(),
                    _ => io::Error::other("input/output error"),
                })
            }
            _ => Ok(()),
        }
    })
}

fn change<T>(event: DiskEvent, call: impl FnOnce(&mut Volume, i64) -> io::Result<T>) -> io::Result<T> {
    check_health(&event)?;
    apply(event, call)
}

/// Makes a change, and tells the watchers of it.
fn apply<T>(event: DiskEvent, call: impl FnOnce(&mut Volume, i64) -> io::Result<T>) -> io::Result<T> {
    let output = on_disk(call)?;
    let watchers = World::with(|world| {
        world.record(&event);
        let (_, host) = world.caller();
        world.machine(host).watchers.clone()
    });
    watchers.iter().for_each(|watcher| watcher(&event));
    Ok(output)
}

pub(crate) fn open(path: &Path, mode: Mode) -> io::Result<File> {
    check_device(path)?;
    let may_create = matches!(mode, Mode::WriteOrCreate | Mode::Replace);
    let (inode, is_new) = match on_disk(|volume, _| volume.find_file(path)) {
        Err(error) if may_create && error.kind() == ErrorKind::NotFound => (
            change(DiskEvent::Created(path.into()), |volume, now_ms| volume.create_file(path, now_ms))?,
            true,
        ),
        found => (found?, false),
    };
    let file = World::with(|world| {
        let (owner, host) = world.caller();
        world.process(owner).open_files += 1;
        let earlier_moves = world.machine(host).moved_directories.len();
        File { host, inode, owner, opened_as: path.into(), earlier_moves, writable: mode != Mode::Read }
    });
    if mode == Mode::Replace && !is_new {
        file.set_len(0)?;
    }
    Ok(file)
}

pub(crate) fn read(path: &Path) -> io::Result<Vec<u8>> {
    open(path, Mode::Read)?.read_at(0, usize::MAX)
}

pub(crate) fn list(path: &Path) -> io::Result<Vec<Entry>> {
    check_readable(path)?;
    on_disk(|volume, _| volume.list(path))
}

pub(crate) fn metadata(path: &Path) -> io::Result<Metadata> {
    check_device(path)?;
    on_disk(|volume, _| volume.metadata(path))
}

/// The simulated disk has no links.
pub(crate) fn canonicalize(path: &Path) -> io::Result<PathBuf> {
    metadata(path).map(|_| path.to_owned())
}

/// The simulated disk has no permissions.
pub(crate) fn check_access(path: &Path, _access: Access) -> io::Result<()> {
    metadata(path).map(drop)
}

pub(crate) fn create_dir_all(path: &Path) -> io::Result<()> {
    change(DiskEvent::Created(path.into()), |volume, _| volume.create_dir_all(path))
}

pub(crate) fn rename(from: &Path, to: &Path) -> io::Result<()> {
    let is_dir = metadata(from)?.is_dir;
    change(DiskEvent::Renamed { from: from.into(), to: to.into() }, |volume, _| volume.rename(from, to))?;
    World::with(|world| {
        let (_, host) = world.caller();
        world.machine(host).moved_directories.extend(is_dir.then(|| (from.into(), to.into())));
    });
    Ok(())
}

pub(crate) fn remove(path: &Path) -> io::Result<()> {
    change(DiskEvent::Removed(path.into()), |volume, _| volume.remove(path))
}

pub(crate) fn remove_dir_all(path: &Path) -> io::Result<()> {
    change(DiskEvent::Removed(path.into()), |volume, _| volume.remove_dir_all(path))
}

pub(crate) fn sync_dir(path: &Path) -> io::Result<()> {
    change(DiskEvent::Synced(path.into()), |volume, _| volume.sync_dir(path))
}

pub(crate) fn try_lock(path: &Path) -> io::Result<Option<Lock>> {
    let file = open(path, Mode::WriteOrCreate)?;
    let locked = on_disk(|volume, _| Ok(volume.try_lock(file.inode, file.owner)))?;
    Ok(locked.then(|| Lock(file)))
}

impl Lock {
    pub(crate) fn file_system_sync_covers(&self, _path: &Path) -> io::Result<bool> {
        Ok(true)
    }

    pub(crate) fn sync_file_system(&self) -> io::Result<()> {
        change(DiskEvent::Synced(self.0.path()), |volume, _| {
            volume.write_back();
            Ok(())
        })
    }
}

impl File {
    fn path(&self) -> PathBuf {
        World::with(|world| {
            let moves = world.machine(self.host).moved_directories[self.earlier_moves..].iter();
            moves.fold(self.opened_as.clone(), |path, (from, to)| {
                let name =
                    path.as_os_str().as_encoded_bytes().strip_prefix(from.as_os_str().as_encoded_bytes());
                match name.filter(|name| name.starts_with(b"/")).and(path.file_name()) {
                    Some(name) => to.join(name),
                    None => path,
                }
            })
        })
    }

    /// Fails unless the device has room for the file to reach `end`.
    fn check_room(&self, path: &Path, end: usize) -> io::Result<()> {
        let growth = (end as u64).saturating_sub(self.len()?);
        let room = World::with(|world| {
            let machine = world.machine(self.host);
            machine.devices.room(&machine.volume, path)
        });
        if room.is_some_and(|room| room < growth) { Err(ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    pub(crate) fn write_at(&self, position: u64, slices: &[&[u8]]) -> io::Result<()> {
        self.check_writable()?;
        let position = usize::try_from(position).map_err(io::Error::other)?;
        let mut bytes = Bytes::from(slices.concat());
        let mut event = DiskEvent::Written { path: self.path(), position, bytes: bytes.clone() };
        check_device(event.path())?;
        let outcome =
            check_health(&event).and_then(|()| self.check_room(event.path(), position + bytes.len()));
        let (is_alive, is_fatal) = World::with(|world| {
            let is_fatal = world.process(self.owner).dies_in_next_write;
            if is_fatal || outcome.is_err() {
                bytes.truncate(world.chance.range(0..=bytes.len().saturating_sub(usize::from(!is_fatal))));
                event = DiskEvent::Written { path: event.path().into(), position, bytes: bytes.clone() };
            }
            (world.is_alive(self.owner), is_fatal)
        });
        // A task that died in a write runs on to its next wait. It is told nothing, and changes nothing.
        if is_alive {
            apply(event, |volume, now_ms| {
                let contents = volume.contents(self.inode);
                contents.write(position, &bytes);
                contents.modified_ms = now_ms;
                Ok(())
            })?;
        }
        if is_fatal {
            host::kill(self.owner);
        }
        outcome
    }

    pub(crate) fn read_at(&self, position: u64, len: usize) -> io::Result<Vec<u8>> {
        check_readable(&self.opened_as)?;
        on_disk(|volume, _| Ok(volume.contents(self.inode).read(position, len).to_vec()))
    }

    pub(crate) fn read_cached(&self, position: u64, len: usize) -> Option<Vec<u8>> {
        self.is_cached(position, len).then(|| self.read_at(position, len).ok())?
    }

    pub(crate) fn is_cached(&self, _position: u64, _len: usize) -> bool {
        World::with(|world| {
            let is_due_to_fail = matches!(world.machine(self.host).failures, (DiskCalls::Reads, 1..));
            let is_broken = world.machine(self.host).devices.check(&self.opened_as).is_err();
            !is_due_to_fail && !is_broken && !world.chance.one_in(world.conditions.cold_read_one_in)
        })
    }

    pub(crate) fn load(&self, _position: u64, _len: usize) -> io::Result<()> {
        check_readable(&self.opened_as)
    }

    pub(crate) fn sync(&self) -> io::Result<()> {
        check_device(&self.opened_as)?;
        if let Err(error) = fail_if(&self.opened_as, |calls| calls == DiskCalls::WriteBacks) {
            return on_disk(|volume, _| {
                volume.contents(self.inode).drop_dirty();
                Err(error)
            });
        }
        change(DiskEvent::Synced(self.path()), |volume, _| {
            volume.contents(self.inode).sync();
            Ok(())
        })
    }

    /// No program can see that it has happened, so the watchers are not told.
    pub(crate) fn rewrite(&self, position: u64, len: usize) -> io::Result<()> {
        self.check_writable()?;
        let position = usize::try_from(position).map_err(io::Error::other)?;
        on_disk(|volume, _| {
            volume.contents(self.inode).rewrite(position..position + len);
            Ok(())
        })
    }

    pub(crate) fn set_len(&self, len: u64) -> io::Result<()> {
        self.check_writable()?;
        change(DiskEvent::Truncated(self.path()), |volume, now_ms| {
            let contents = volume.contents(self.inode);
            contents.set_len(usize::try_from(len).map_err(io::Error::other)?);
            contents.modified_ms = now_ms;
            Ok(())
        })
    }

    pub(crate) fn len(&self) -> io::Result<u64> {
        Ok(World::with(|world| world.machine(self.host).volume.contents(self.inode).cached().len() as u64))
    }

    fn check_writable(&self) -> io::Result<()> {
        if self.writable { Ok(()) } else { Err(io::Error::other("the file is open for reading only")) }
    }
}

impl Drop for File {
    fn drop(&mut self) {
        World::if_running(|world| world.process(self.owner).open_files -= 1);
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let File { host, inode, owner, .. } = self.0;
        World::if_running(|world| world.machine(host).volume.unlock(inode, owner));
    }
}
