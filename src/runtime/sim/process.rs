//! What a simulated process knows about itself.

use std::io;

use super::world::World;

/// Small, so that a cache of descriptors has to evict.
const OPEN_FILE_LIMIT: u64 = 256;

/// There are no signals: a simulation stops a node through the latch that it started it with.
pub(crate) fn termination() -> io::Result<impl Future<Output = ()> + Send + 'static> {
    Ok(std::future::pending())
}

pub(crate) fn raise_open_file_limit() -> u64 {
    OPEN_FILE_LIMIT
}

pub(crate) fn hostname() -> String {
    World::with(|world| {
        let (_, host) = world.caller();
        world.machine(host).name.clone()
    })
}
