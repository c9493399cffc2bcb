//! Limits on open connections, shared by the listeners that count against them.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use klamm_runtime::sync::{Mutex, OwnedSemaphorePermit, Semaphore};
use klamm_runtime::time::{self, Instant};
use tracing::warn;

/// A limit that keeps being met is logged no more often than this.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub struct GateLimits {
    /// At this many, a new connection waits until another closes.
    pub connections: usize,
    /// Past this many from one address, a new connection is closed.
    pub per_address: usize,
    pub per_address_overrides: BTreeMap<IpAddr, usize>,
}

#[derive(Clone)]
pub struct Gate {
    shared: Arc<Shared>,
    /// The slots of this clone alone, which a connection needs as well as a shared one.
    own: Arc<Semaphore>,
}

struct Shared {
    limits: GateLimits,
    slots: Arc<Semaphore>,
    open: Mutex<BTreeMap<IpAddr, usize>>,
    quiet_until: Mutex<Instant>,
}

/// One connection's place, given up when it is dropped.
pub(crate) struct Pass {
    gate: Gate,
    address: IpAddr,
    _slots: [OwnedSemaphorePermit; 2],
}

impl Gate {
    pub fn new(limits: GateLimits) -> Self {
        let slots = semaphore(limits.connections);
        let shared = Shared { limits, slots, open: Mutex::default(), quiet_until: Mutex::default() };
        Self { shared: Arc::new(shared), own: semaphore(usize::MAX) }
    }

    /// The same limits, and besides them at most `connections` through the result.
    pub fn narrowed(&self, connections: usize) -> Self {
        Self { shared: Arc::clone(&self.shared), own: semaphore(connections) }
    }

    /// `None` if the address has all the connections that it may have.
    pub(crate) async fn admit(&self, address: IpAddr) -> Option<Pass> {
        let Shared { limits, slots, open, .. } = &*self.shared;
        if slots.available_permits() == 0 || self.own.available_permits() == 0 {
            self.warn(format_args!(
                "new connections wait until others close: max.connections or the limit on open files is reached"
            ));
        }
        let own = Arc::clone(&self.own).acquire_owned().await.ok()?;
        let shared = Arc::clone(slots).acquire_owned().await.ok()?;
        let limit = limits.per_address_overrides.get(&address).copied().unwrap_or(limits.per_address);
        let mut open = open.lock();
        if open.get(&address).copied().unwrap_or(0) >= limit {
            self.warn(format_args!(
                "refused a connection from {address}: max.connections.per.ip allows it {limit}"
            ));
            return None;
        }
        *open.entry(address).or_default() += 1;
        Some(Pass { gate: self.clone(), address, _slots: [own, shared] })
    }

    pub(crate) fn warn(&self, message: std::fmt::Arguments<'_>) {
        let (now, mut quiet_until) = (time::instant(), self.shared.quiet_until.lock());
        if now >= *quiet_until {
            *quiet_until = now + WARNING_INTERVAL;
            warn!("{message}");
        }
    }
}

fn semaphore(slots: usize) -> Arc<Semaphore> {
    Arc::new(Semaphore::new(slots.min(Semaphore::MAX_PERMITS)))
}

impl Drop for Pass {
    fn drop(&mut self) {
        let mut open = self.gate.shared.open.lock();
        match open.get_mut(&self.address) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(open.remove(&self.address)),
        }
    }
}
