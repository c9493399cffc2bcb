//! The simulated side of the seam, and the controls through which a simulation injects faults.
//!
//! Madsim gives the scheduler, virtual time and the killing of tasks. The machines are ours: each
//! [`Host`] has a disk, a wall clock and TCP, and runs [`Process`]es. The future given to [`run`]
//! is a process too, on a host named `clients` that never fails.
//!
//! All of it lives in one `World` on the simulation's thread. Handles into it carry the id of the
//! process that made them, and do nothing once that process is dead: a killed task's destructors
//! run late, and must not touch what its successor owns.

mod blocking;
mod conditions;
mod devices;
mod disk;
pub(crate) mod fs;
mod host;
pub(crate) mod net;
pub(crate) mod pool;
pub(crate) mod process;
mod rng;
pub(crate) mod task;
mod tcp;
pub(crate) mod time;
mod world;

use std::cell::RefCell;
use std::pin::Pin;
use std::time::Duration;

pub use blocking::ThreadBlocked;
pub use conditions::{Conditions, Delay};
pub use disk::{Damage, DiskCalls, DiskEvent, StoredFile};
pub use host::{Host, Process};
use madsim::time::TimeHandle;
pub use rng::Rng;
pub use tcp::{Blockage, Obstacle, Route};
use world::World;

use crate::task::Task;

thread_local! {
    /// Kept at hand, because the time is read at nearly every step.
    static CLOCK: RefCell<Option<TimeHandle>> = const { RefCell::new(None) };
}

/// Runs a whole simulation. The same seed and the same future always give the same run.
pub fn run<F: Future>(seed: u64, future: F) -> F::Output {
    let runtime = madsim::runtime::Runtime::with_seed_and_config(seed, madsim::Config::default());
    // Tasks that are still alive cannot be dropped outside the simulation, so they never are.
    std::mem::ManuallyDrop::new(runtime).block_on(async {
        CLOCK.set(Some(TimeHandle::current()));
        World::create(seed);
        future.await
    })
}

/// Starts a task that shares state with the rest of the simulation without being `Send`.
pub fn spawn_local<F: Future + 'static>(future: F) -> Task<F::Output> {
    let future: Pin<Box<dyn Future<Output = F::Output>>> = Box::pin(future);
    Task::from_join(madsim::task::spawn_local(future))
}

/// True time since the simulation began, which no host's clock faults affect.
pub fn elapsed() -> Duration {
    with_clock(TimeHandle::elapsed)
}

fn with_clock<T>(action: impl FnOnce(&TimeHandle) -> T) -> T {
    CLOCK.with_borrow(|clock| action(clock.as_ref().expect("no simulation is running")))
}

pub fn set_conditions(conditions: Conditions) {
    World::with(|world| {
        if conditions.socket_buffer > world.conditions.socket_buffer {
            world.network.ring_all();
        }
        world.conditions = conditions;
    });
}

/// A hash of every byte that was sent or stored so far, and of when.
pub fn fingerprint() -> u64 {
    World::with(|world| world.fingerprint())
}

/// Adds something to the fingerprint, with the time and the process that it comes from.
pub fn record(event: impl std::hash::Hash) {
    World::with(|world| world.record((madsim::plugin::node(), event)));
}

pub(crate) fn random() -> u64 {
    World::with(|world| world.entropy.u64())
}
