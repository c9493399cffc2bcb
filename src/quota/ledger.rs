//! A meter for each of many clients, in bounded memory.
//!
//! Clients choose their own names, so there may be no end to them. A meter is dropped once it has nothing to
//! remember. While the ledger is full, newcomers share one meter, so a new name is no way round a quota.

use std::collections::BTreeMap;
use std::time::Duration;

use klamm_clock::Instant;

/// Room for about 65,000 clients with short names.
pub(crate) const MAX_BYTES: usize = 32 << 20;
/// What an entry is reckoned to take beside its name.
pub(crate) const ENTRY_BYTES: usize = 512;
const SWEEP_INTERVAL: Duration = Duration::from_secs(10);

pub trait Meter: Default {
    /// Whether a new meter would behave the same from `now` on.
    fn is_as_new(&self, now: Instant) -> bool;
}

#[derive(Debug)]
pub struct Ledger<K, M> {
    /// Each with its size.
    meters: BTreeMap<K, (M, usize)>,
    bytes: usize,
    shared: M,
    next_sweep: Instant,
}

impl<K, M: Default> Default for Ledger<K, M> {
    fn default() -> Self {
        Self { meters: BTreeMap::new(), bytes: 0, shared: M::default(), next_sweep: Instant::ORIGIN }
    }
}

impl<K: Ord + Clone, M: Meter> Ledger<K, M> {
    /// `key_bytes` is what `key` holds on the heap.
    pub fn meter(&mut self, key: &K, key_bytes: usize, now: Instant) -> &mut M {
        self.sweep(now);
        if !self.meters.contains_key(key) && self.bytes + ENTRY_BYTES + key_bytes <= MAX_BYTES {
            self.bytes += ENTRY_BYTES + key_bytes;
            self.meters.insert(key.clone(), (M::default(), ENTRY_BYTES + key_bytes));
        }
        self.meters.get_mut(key).map_or(&mut self.shared, |(meter, _)| meter)
    }

    fn sweep(&mut self, now: Instant) {
        if now >= self.next_sweep {
            self.next_sweep = now + SWEEP_INTERVAL;
            self.meters.retain(|_, (meter, _)| !meter.is_as_new(now));
            self.bytes = self.meters.values().map(|(_, bytes)| bytes).sum();
        }
    }

    #[cfg(test)]
    pub(crate) fn count(&self) -> usize {
        self.meters.len()
    }
}
