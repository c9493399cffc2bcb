//! Limits on open connections and on the rate of new ones (KIP-402, KIP-612), shared by the listeners that count
//! against them.
//!
//! At a limit of the node or of a listener, new connections wait. At a limit of their address, they are closed.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use klamm_hooks::probe;
use klamm_quota::{Ledger, Rate, Window};
use klamm_runtime::select;
use klamm_runtime::sync::{Mutex, Notify, oneshot};
use klamm_runtime::time::{self, Cooldown, Instant};
use tracing::warn;

use crate::budget::{Account, Budget};
use crate::{Peer, QueuedBytes};

/// A limit that keeps being met is logged no more often than this.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limit {
    pub connections: usize,
    /// How many new ones a second.
    pub rate: Option<f64>,
}

impl Limit {
    pub const NONE: Self = Self { connections: usize::MAX, rate: None };
}

#[derive(Clone, Debug, PartialEq)]
pub struct GateLimits {
    /// The connections for which there are descriptors. No listener may pass it.
    pub descriptors: usize,
    /// While those are all taken, a connection that has been idle for this long gives way to a new one.
    pub crowded_idle: Option<Duration>,
    /// Of all listeners together. Connections beyond it are closed, the longest idle first.
    pub node: Limit,
    /// The listener that `node` does not hold back, and whose connections are not closed for it.
    pub protected: Option<String>,
    pub listeners: BTreeMap<String, Limit>,
    /// Of each address that is not among `addresses`.
    pub address: Limit,
    pub addresses: BTreeMap<IpAddr, Limit>,
    pub window: Window,
    /// The memory of the large requests of all connections, and of their replies. Both stay as the gate was made.
    pub request_bytes: usize,
    pub reply_bytes: usize,
}

impl GateLimits {
    pub fn only(descriptors: usize) -> Self {
        Self {
            descriptors,
            crowded_idle: None,
            node: Limit::NONE,
            protected: None,
            listeners: BTreeMap::new(),
            address: Limit::NONE,
            addresses: BTreeMap::new(),
            window: Window { samples: 1, sample_length: Duration::from_secs(1) },
            request_bytes: usize::MAX,
            reply_bytes: usize::MAX,
        }
    }

    fn of_listener(&self, name: &str) -> Limit {
        self.listeners.get(name).copied().unwrap_or(Limit::NONE)
    }

    fn protects(&self, listener: &str) -> bool {
        self.protected.as_deref() == Some(listener)
    }
}

#[derive(Clone)]
pub struct Gate(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    /// A connection has closed, or the limits have changed.
    changed: Notify,
    warnings: Mutex<Cooldown>,
    budget: Arc<Budget>,
}

struct State {
    limits: GateLimits,
    /// Dropping a sender closes its connection.
    open: BTreeMap<u64, (Arc<Peer>, oneshot::Sender<()>)>,
    admitted: u64,
    by_listener: BTreeMap<Arc<str>, usize>,
    by_address: BTreeMap<IpAddr, usize>,
    rates: Ledger<Source, Rate>,
    /// Apart, so that a crowd of addresses cannot take the others' meters.
    address_rates: Ledger<IpAddr, Rate>,
}

/// A listener, or with `None` the node.
type Source = Option<Arc<str>>;

/// One connection's place, given up when it is dropped.
pub(crate) struct Pass {
    gate: Gate,
    number: u64,
    revoked: oneshot::Receiver<()>,
}

impl Gate {
    pub fn new(limits: GateLimits) -> Self {
        let budget = Arc::new(Budget::new(limits.request_bytes, limits.reply_bytes));
        let state = State {
            limits,
            open: BTreeMap::new(),
            admitted: 0,
            by_listener: BTreeMap::new(),
            by_address: BTreeMap::new(),
            rates: Ledger::default(),
            address_rates: Ledger::default(),
        };
        Self(Arc::new(Shared {
            state: Mutex::new(state),
            changed: Notify::new(),
            warnings: Mutex::default(),
            budget,
        }))
    }

    /// Open connections count against the new limits. Only that of the node closes any.
    pub fn set_limits(&self, limits: GateLimits) {
        let mut state = self.0.state.lock();
        state.limits = limits;
        self.shed(&mut state);
        self.0.changed.notify_waiters();
    }

    /// How many connections are open, for each listener that it has limits for.
    pub fn connections(&self) -> Vec<(String, usize)> {
        let state = self.0.state.lock();
        let count = |name: &String| state.by_listener.get(name.as_str()).copied().unwrap_or(0);
        state.limits.listeners.keys().map(|name| (name.clone(), count(name))).collect()
    }

    pub fn queued_bytes(&self) -> QueuedBytes {
        self.0.budget.usage()
    }

    pub(crate) fn open_account(&self) -> Arc<Account> {
        self.0.budget.open_account()
    }

    /// The error is how long to hold the connection before closing it, which keeps its client from trying again.
    pub(crate) async fn admit(&self, peer: &Arc<Peer>) -> Result<Pass, Duration> {
        let pause = self.0.state.lock().pace(&peer.listener);
        if !pause.is_zero() {
            probe!("net.accepts_paced");
            self.warn(format_args!("new connections wait: max.connection.creation.rate is reached"));
            time::sleep(pause).await;
        }
        loop {
            let changed = self.0.changed.notified();
            if let Some(outcome) = self.try_admit(peer) {
                return outcome;
            }
            self.warn(format_args!(
                "new connections wait until others close: max.connections or the limit on open files is reached"
            ));
            let look_again = self.make_room().unwrap_or(Instant::NEVER);
            select! {
                () = changed => {}
                () = time::sleep_until(look_again) => {}
            }
        }
    }

    /// Closes the longest idle connection if it has to give way, or else says when it will have to.
    fn make_room(&self) -> Option<Instant> {
        let mut state = self.0.state.lock();
        let patience = state.limits.crowded_idle.filter(|_| state.open.len() >= state.limits.descriptors)?;
        let (active_at, number) =
            state.open.iter().map(|(&number, (peer, _))| (peer.active_at.get(), number)).min()?;
        if time::instant() < active_at + patience {
            return Some(active_at + patience);
        }
        state.leave(number);
        None
    }

    /// `None` if there is no room.
    fn try_admit(&self, peer: &Arc<Peer>) -> Option<Result<Pass, Duration>> {
        let (mut state, address) = (self.0.state.lock(), peer.address.ip());
        if !state.has_room(&peer.listener) {
            return None;
        }
        let Limit { connections, rate } =
            *state.limits.addresses.get(&address).unwrap_or(&state.limits.address);
        if let Some(rate) = rate {
            let (window, now) = (state.limits.window, time::instant());
            let meter = state.address_rates.meter(&address, 0, now);
            let pause = meter.excess(1.0, rate, window, now);
            if !pause.is_zero() {
                self.warn(format_args!(
                    "refused a connection from {address}: its connection_creation_rate is {rate} a second"
                ));
                return Some(Err(pause.min(window.sample_length)));
            }
            meter.record(1.0, window, now);
        }
        if state.by_address.get(&address).copied().unwrap_or(0) >= connections {
            self.warn(format_args!(
                "refused a connection from {address}: max.connections.per.ip allows it {connections}"
            ));
            return Some(Err(Duration::ZERO));
        }
        let (number, revoked) = state.enter(peer);
        self.shed(&mut state);
        Some(Ok(Pass { gate: self.clone(), number, revoked }))
    }

    fn shed(&self, state: &mut State) {
        let excess = state.open.len().saturating_sub(state.limits.node.connections);
        if excess == 0 {
            return;
        }
        let exposed = state.open.iter().filter(|(_, (peer, _))| !state.limits.protects(&peer.listener));
        let mut by_activity =
            Vec::from_iter(exposed.map(|(&number, (peer, _))| (peer.active_at.get(), number)));
        by_activity.sort_unstable();
        for (_, number) in by_activity.into_iter().take(excess) {
            self.warn(format_args!(
                "closing the connections that have been idle longest, to meet max.connections"
            ));
            state.leave(number);
        }
    }

    pub(crate) fn warn(&self, message: std::fmt::Arguments<'_>) {
        if self.0.warnings.lock().allows(time::instant(), WARNING_INTERVAL) {
            warn!("{message}");
        }
    }
}

impl State {
    /// Counts a new connection, and gives the pause before it is let in.
    fn pace(&mut self, listener: &Arc<str>) -> Duration {
        let (limits, now) = (&self.limits, time::instant());
        let of_node = limits.node.rate.filter(|_| !limits.protects(listener));
        let rates = [(None, of_node), (Some(Arc::clone(listener)), limits.of_listener(listener).rate)];
        let pauses = rates.into_iter().filter_map(|(source, rate)| {
            let (rate, meter) = (rate?, self.rates.meter(&source, listener.len(), now));
            meter.record(1.0, limits.window, now);
            Some(meter.excess(0.0, rate, limits.window, now))
        });
        pauses.max().unwrap_or_default().min(limits.window.sample_length)
    }

    fn has_room(&self, listener: &str) -> bool {
        let (limits, open) = (&self.limits, self.open.len());
        open < limits.descriptors
            && (open < limits.node.connections || limits.protects(listener))
            && self.by_listener.get(listener).copied().unwrap_or(0) < limits.of_listener(listener).connections
    }

    fn enter(&mut self, peer: &Arc<Peer>) -> (u64, oneshot::Receiver<()>) {
        let (sender, receiver) = oneshot::channel();
        self.admitted += 1;
        self.open.insert(self.admitted, (Arc::clone(peer), sender));
        *self.by_listener.entry(Arc::clone(&peer.listener)).or_default() += 1;
        *self.by_address.entry(peer.address.ip()).or_default() += 1;
        (self.admitted, receiver)
    }

    fn leave(&mut self, number: u64) {
        if let Some((peer, _)) = self.open.remove(&number) {
            count_down(&mut self.by_listener, &peer.listener);
            count_down(&mut self.by_address, &peer.address.ip());
        }
    }
}

fn count_down<K: Ord>(counts: &mut BTreeMap<K, usize>, key: &K) {
    match counts.get_mut(key) {
        Some(count) if *count > 1 => *count -= 1,
        _ => drop(counts.remove(key)),
    }
}

impl Pass {
    /// Ends if the connection has to make room.
    pub async fn revoked(mut self) {
        let _closed = (&mut self.revoked).await;
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        self.gate.0.state.lock().leave(self.number);
        self.gate.0.changed.notify_waiters();
    }
}

#[cfg(all(test, not(madsim)))]
mod tests {
    use super::*;

    #[test]
    fn the_rate_of_the_node_spares_the_protected_listener_and_that_of_a_listener_does_not() {
        // A quiet source may open two at once, and no pause is longer than a sample.
        let window = Window { samples: 2, sample_length: Duration::from_secs(3600) };
        let limit = |at_once: f64| Limit { rate: Some((at_once + 0.5) / 3600.0), ..Limit::NONE };
        let gate = Gate::new(GateLimits {
            node: limit(2.0),
            protected: Some("BROKERS".to_owned()),
            listeners: [("BROKERS".to_owned(), limit(3.0))].into(),
            window,
            ..GateLimits::only(100)
        });
        let waits = |name: &str| [(); 4].map(|()| !gate.0.state.lock().pace(&name.into()).is_zero());
        assert_eq!(waits("CLIENTS"), [false, false, true, true]);
        assert_eq!(waits("BROKERS"), [false, false, false, true]);
    }
}
