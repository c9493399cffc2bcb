//! The other end of a connection.

use std::any::Any;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use klamm_runtime::time::{self, Instant};
use klamm_security::Principal;

#[derive(Debug)]
pub struct Peer {
    /// The listener that it came through.
    pub listener: Arc<str>,
    pub address: SocketAddr,
    principal: OnceLock<Principal>,
    /// The clock's origin while it is not muted.
    muted_until: SharedInstant,
    pub(crate) active_at: SharedInstant,
    notes: OnceLock<Box<dyn Any + Send + Sync>>,
}

impl Peer {
    pub fn new(listener: Arc<str>, address: SocketAddr) -> Self {
        let (muted_until, active_at) = (SharedInstant::default(), SharedInstant::default());
        active_at.set(time::instant());
        Self { listener, address, principal: OnceLock::new(), muted_until, active_at, notes: OnceLock::new() }
    }

    /// What the service remembers from one request to the next. It must always ask for the same type.
    pub fn notes<T: Any + Default + Send + Sync>(&self) -> &T {
        self.notes
            .get_or_init(|| Box::new(T::default()))
            .downcast_ref()
            .expect("a service has one kind of notes")
    }

    pub fn principal(&self) -> &Principal {
        self.principal.get().unwrap_or_else(|| Principal::anonymous())
    }

    /// A peer is one principal for good. False if it is another already.
    #[must_use]
    pub fn identify(&self, principal: &Principal) -> bool {
        self.principal.get_or_init(|| principal.clone()) == principal
    }

    pub fn is_identified(&self) -> bool {
        self.principal.get().is_some()
    }

    /// Starts none of its requests for at least `pause` (KIP-219). Those in flight are still answered.
    pub fn mute(&self, pause: Duration) {
        if !pause.is_zero() {
            self.muted_until.set(self.muted_until.get().max(time::instant() + pause));
        }
    }

    pub fn unmute(&self) {
        self.muted_until.set(Instant::ORIGIN);
    }

    /// Reads no clock unless it has been muted.
    pub fn muted_until(&self) -> Option<Instant> {
        let until = Some(self.muted_until.get()).filter(|&until| until != Instant::ORIGIN)?;
        if until <= time::instant() {
            self.unmute();
            return None;
        }
        Some(until)
    }
}

/// Only the connection's own task writes it.
#[derive(Debug, Default)]
pub(crate) struct SharedInstant(AtomicU64);

impl SharedInstant {
    pub fn get(&self) -> Instant {
        Instant::after_origin(Duration::from_nanos(self.0.load(Ordering::Relaxed)))
    }

    pub fn set(&self, instant: Instant) {
        self.0.store(u64::try_from(instant.since_origin().as_nanos()).unwrap_or(u64::MAX), Ordering::Relaxed);
    }
}
