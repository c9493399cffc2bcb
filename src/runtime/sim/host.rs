//! Machines and the programs on them, as a fault injector and a checker see them.

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use madsim::runtime::Handle;

use super::disk::{Damage, DiskCalls, DiskEvent, StoredFile};
use super::elapsed;
use super::world::{ProcessId, World};
use crate::fs::Entry;

/// A machine, reachable under its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Host(pub(super) usize);

impl Host {
    /// Where the future given to [`run`](super::run) runs.
    pub const CLIENTS: Self = Self(0);

    /// The host whose code is running. `None` for the last steps of a process that has been killed.
    pub fn current() -> Option<Self> {
        World::with(|world| {
            let (process, host) = world.caller();
            world.is_alive(process).then_some(host)
        })
    }

    pub fn name(self) -> String {
        World::with(|world| world.machine(self).name.clone())
    }

    /// A new machine, switched on, with an empty disk.
    pub fn add(name: &str) -> Self {
        World::with(|world| world.add_machine(name))
    }

    /// Starts a program. When `main` returns the process exits, whatever else it was doing.
    pub fn start(self, main: impl Future<Output = ()> + Send + 'static) -> Process {
        let number = World::with(|world| world.processes.len());
        let node = Handle::current().create_node().name(number.to_string()).build();
        let process = Process { id: node.id(), number };
        World::with(|world| {
            assert!(world.machine(self).powered, "a host without power runs nothing");
            world.add_process(process.id, self);
        });
        node.spawn(async move {
            main.await;
            process.kill();
        });
        process
    }

    /// Pulls the plug. Peers hear nothing, and what was not synced is at the mercy of the disk.
    pub fn lose_power(self) -> Damage {
        let (victims, damage) = World::with(|world| {
            let victims: Vec<_> = world
                .processes
                .iter()
                .filter(|(_, process)| process.host == self)
                .map(|(&id, _)| id)
                .collect();
            world.network.vanish(self);
            let machine = &mut world.machines[self.0];
            machine.powered = false;
            (victims, machine.volume.lose_power(&mut world.chance, world.conditions.loses_all_unsynced))
        });
        victims.into_iter().for_each(kill);
        damage
    }

    pub fn power_on(self) {
        World::with(|world| {
            world.machine(self).powered = true;
            world.network.reappear(self);
        });
    }

    /// Resets each of this host's connections with the given odds, at any byte. Says how many.
    pub fn reset_connections(self, one_in: u32) -> usize {
        World::with(|world| {
            world.network.reset_some(self, one_in, world.conditions.network, &mut world.chance)
        })
    }

    /// Ends each of this host's connections with the given odds, but tells only one of its ends. Says how many.
    pub fn half_close_connections(self, one_in: u32) -> usize {
        World::with(|world| world.network.forget_some(self, one_in, &mut world.chance))
    }

    /// Whether a request of one of its dead processes can still arrive.
    pub fn has_orphaned_requests(self) -> bool {
        World::with(|world| world.network.awaited_callers(self).into_iter().any(|id| !world.is_alive(id)))
    }

    /// Holds up, for `span` from now, the jobs of those of its pools whose names are `wanted`.
    pub fn stall_pools(self, span: Duration, wanted: fn(&str) -> bool) {
        World::with(|world| world.machine(self).stalls.push((elapsed() + span, wanted)));
    }

    /// For `span` from now, a write that an executor makes in place blocks that executor's thread.
    pub fn stall_writes(self, span: Duration) {
        World::with(|world| {
            let until = &mut world.machine(self).writes_stalled_until;
            *until = (elapsed() + span).max(*until);
        });
    }

    /// Makes the next `count` of these calls to its disk fail.
    pub fn fail_disk(self, calls: DiskCalls, count: u32) {
        World::with(|world| world.machine(self).failures = (calls, count));
    }

    /// Lets new jobs through again. Those that are being held up wait on.
    pub fn end_stalls(self) {
        World::with(|world| {
            let machine = world.machine(self);
            (machine.stalls, machine.writes_stalled_until) = Default::default();
        });
    }

    /// Flips `bits` of a synced byte, for programs but not for [`Self::inspect`]. A file has one such byte at most,
    /// and `None` restores it.
    pub fn set_rot(self, path: &Path, rot: Option<(usize, u8)>) {
        World::with(|world| {
            world.record((path, rot));
            let volume = &mut world.machine(self).volume;
            let file = volume.find_file(path).expect("only a file can rot");
            let contents = volume.contents(file);
            assert!(rot.is_none_or(|(position, _)| position < contents.synced_len()), "the byte is synced");
            contents.set_rot(rot);
        });
    }

    /// Whether a byte of the file that has this name now reads back wrong.
    pub fn is_rotten(self, path: &Path) -> bool {
        World::with(|world| {
            let volume = &mut world.machine(self).volume;
            volume.find_file(path).is_ok_and(|file| volume.contents(file).rot().is_some())
        })
    }

    pub fn wall_ms(self) -> i64 {
        World::with(|world| world.machine(self).clock.read())
    }

    /// Steps the wall clock, forwards or back, and sets how fast it gains from now on.
    pub fn adjust_clock(self, jump_ms: i64, drift_ppm: i64) {
        World::with(|world| world.machine(self).clock.adjust(jump_ms, drift_ppm));
    }

    /// Makes everything durable, as the kernel does by itself when it is left alone for a while.
    pub fn write_back(self) {
        World::with(|world| world.machine(self).volume.write_back());
    }

    /// Calls `watcher` right after each change to the disk, before the program goes on.
    pub fn watch_disk(self, watcher: impl Fn(&DiskEvent) + 'static) {
        World::with(|world| world.machine(self).watchers.push(Rc::new(watcher)));
    }

    /// A directory's entries, or none if there is no such directory.
    pub fn list(self, directory: &Path) -> Vec<Entry> {
        World::with(|world| world.machine(self).volume.list(directory).unwrap_or_default())
    }

    /// Whether `path` is sure to name the same thing after a power loss, or to stay absent.
    pub fn is_name_durable(self, path: &Path) -> bool {
        World::with(|world| world.machine(self).volume.is_name_durable(path))
    }

    /// How many of a file's first bytes are on the device.
    pub fn synced_len(self, path: &Path) -> usize {
        World::with(|world| {
            let volume = &mut world.machine(self).volume;
            volume.find_file(path).map_or(0, |file| volume.contents(file).synced_len())
        })
    }

    pub fn inspect(self, path: &Path) -> Option<StoredFile> {
        World::with(|world| world.machine(self).volume.inspect(path))
    }
}

/// One run of a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process {
    id: ProcessId,
    number: usize,
}

impl Process {
    /// As `kill -9`: the kernel closes its sockets and drops its locks, and the page cache survives.
    pub fn kill(self) {
        kill(self.id);
    }

    /// Kills it part of the way through its next write to a file.
    pub fn kill_in_next_write(self) {
        World::with(|world| world.process(self.id).dies_in_next_write = true);
    }

    /// As SIGSTOP: its kernel still takes connections and bytes.
    pub fn pause(self) {
        Handle::current().pause(self.id);
    }

    pub fn resume(self) {
        Handle::current().resume(self.id);
    }

    pub fn is_alive(self) -> bool {
        World::with(|world| world.is_alive(self.id))
    }

    pub async fn ended(self) {
        World::with(|world| world.process(self.id).dead.clone()).wait().await;
    }

    pub fn open_files(self) -> usize {
        World::with(|world| world.process(self.id).open_files)
    }

    /// The host at the other end of each connection that it has made or accepted and not closed, or `None` where
    /// it is half open.
    pub fn peers(self) -> Vec<Option<Host>> {
        World::with(|world| world.network.peers(self.id))
    }

    pub fn tasks(self) -> usize {
        Handle::current().metrics().num_tasks_by_node().get(&self.number.to_string()).copied().unwrap_or(0)
    }
}

pub(super) fn kill(id: ProcessId) {
    let was_alive = World::with(|world| {
        let was_alive = world.is_alive(id);
        let process = world.process(id);
        let host = process.host;
        process.dead.set();
        world.machine(host).volume.unlock_all(id);
        world.machine(host).devices.release(id);
        world.network.close_all(id, world.conditions.network, &mut world.chance);
        was_alive
    });
    if was_alive {
        // Madsim would drop the tasks of a paused process here, while it holds its own lock.
        Handle::current().resume(id);
        Handle::current().kill(id);
    }
}
