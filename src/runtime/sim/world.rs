//! The state of every simulated machine.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::rc::Rc;
use std::time::Duration;

pub(super) use madsim::task::NodeId as ProcessId;
use rustc_hash::FxHasher;

use super::disk::{DiskCalls, DiskEvent, Volume};
use super::tcp::Network;
use super::time::WallClock;
use super::{Conditions, Host, Rng, elapsed};
use crate::sync::Latch;

thread_local! {
    static WORLD: RefCell<Option<World>> = const { RefCell::new(None) };
}

pub(super) struct World {
    pub conditions: Conditions,
    /// Drives the hardware.
    pub chance: Rng,
    /// What programs get when they ask for randomness.
    pub entropy: Rng,
    pub machines: Vec<Machine>,
    /// Each start of a program is a madsim node of its own, so its id is its incarnation.
    pub processes: BTreeMap<ProcessId, ProcessState>,
    pub network: Network,
    history: FxHasher,
}

pub(super) type DiskWatcher = Rc<dyn Fn(&DiskEvent)>;

/// Until when pools are held up, and which, by name.
type Stall = (Duration, fn(&str) -> bool);

pub(super) struct Machine {
    pub name: String,
    pub powered: bool,
    pub volume: Volume,
    pub devices: super::devices::Devices,
    /// Each rename of a directory, which the files that are open in it follow.
    pub moved_directories: Vec<(std::path::PathBuf, std::path::PathBuf)>,
    pub clock: WallClock,
    pub watchers: Vec<DiskWatcher>,
    pub stalls: Vec<Stall>,
    pub writes_stalled_until: Duration,
    /// Which calls to the disk are to fail, and how many more times.
    pub failures: (DiskCalls, u32),
}

pub(super) struct ProcessState {
    pub host: Host,
    pub started: Duration,
    pub dead: Latch,
    pub open_files: usize,
    pub dies_in_next_write: bool,
}

impl World {
    pub fn create(seed: u64) {
        let mut world = Self {
            conditions: Conditions::default(),
            chance: Rng::stream(seed, "hardware"),
            entropy: Rng::stream(seed, "entropy"),
            machines: Vec::new(),
            processes: BTreeMap::new(),
            network: Network::default(),
            history: FxHasher::default(),
        };
        let clients = world.add_machine("clients");
        world.add_process(madsim::plugin::node(), clients);
        // An earlier simulation on this thread may have left handles, whose destructors look here.
        drop(WORLD.take());
        WORLD.set(Some(world));
    }

    pub fn with<T>(action: impl FnOnce(&mut Self) -> T) -> T {
        WORLD.with_borrow_mut(|world| action(world.as_mut().expect("no simulation is running")))
    }

    /// For destructors, which can run after the simulation has ended.
    pub fn if_running(action: impl FnOnce(&mut Self)) {
        if madsim::time::TimeHandle::try_current().is_some() && !std::thread::panicking() {
            WORLD.with_borrow_mut(|world| world.as_mut().map(action));
        }
    }

    pub fn add_machine(&mut self, name: &str) -> Host {
        self.machines.push(Machine {
            name: name.to_owned(),
            powered: true,
            volume: Volume::default(),
            devices: Default::default(),
            moved_directories: Vec::new(),
            clock: WallClock::default(),
            watchers: Vec::new(),
            stalls: Vec::new(),
            writes_stalled_until: Duration::ZERO,
            failures: (DiskCalls::Syncs, 0),
        });
        Host(self.machines.len() - 1)
    }

    pub fn add_process(&mut self, id: ProcessId, host: Host) {
        let (started, dead) = (elapsed(), Latch::new());
        self.processes
            .insert(id, ProcessState { host, started, dead, open_files: 0, dies_in_next_write: false });
    }

    pub fn machine(&mut self, host: Host) -> &mut Machine {
        &mut self.machines[host.0]
    }

    pub fn process(&mut self, id: ProcessId) -> &mut ProcessState {
        self.processes.get_mut(&id).expect("processes are never forgotten")
    }

    pub fn is_alive(&self, id: ProcessId) -> bool {
        !self.processes[&id].dead.is_set()
    }

    /// The process whose code is running, and its host.
    pub fn caller(&self) -> (ProcessId, Host) {
        let id = madsim::plugin::node();
        (id, self.processes[&id].host)
    }

    pub fn record(&mut self, event: impl Hash) {
        (elapsed(), event).hash(&mut self.history);
    }

    pub fn fingerprint(&self) -> u64 {
        self.history.finish()
    }
}
