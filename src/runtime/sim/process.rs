//! What a simulated process knows about itself.

use std::io;

use super::world::World;

/// There are no signals: a simulation stops a node through the latch that it started it with.
pub(crate) fn termination() -> io::Result<impl Future<Output = ()> + Send + 'static> {
    Ok(std::future::pending())
}

pub(crate) fn raise_open_file_limit() -> u64 {
    World::with(|world| world.conditions.open_file_limit)
}

pub(crate) fn share_heaps() {}

pub(crate) fn trim_heaps() -> io::Result<()> {
    Ok(())
}

pub(crate) fn variable(_: &str) -> Option<String> {
    None
}

pub(crate) fn variables() -> std::collections::BTreeMap<String, String> {
    Default::default()
}

pub(crate) fn hostname() -> String {
    World::with(|world| {
        let (_, host) = world.caller();
        world.machine(host).name.clone()
    })
}

pub(crate) fn footprint() -> Option<crate::process::Footprint> {
    None
}
