//! The other end of a connection.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use klamm_protocol::messages::DefaultPrincipalData;
use klamm_runtime::time::{self, Instant};

#[derive(Debug)]
pub struct Peer {
    /// The listener that it came through.
    pub listener: Arc<str>,
    pub address: SocketAddr,
    pub principal: DefaultPrincipalData,
    /// The clock's origin while it is not muted.
    muted_until: SharedInstant,
    pub(crate) active_at: SharedInstant,
}

impl Peer {
    pub fn new(listener: Arc<str>, address: SocketAddr, principal: DefaultPrincipalData) -> Self {
        let (muted_until, active_at) = (SharedInstant::default(), SharedInstant::default());
        active_at.set(time::instant());
        Self { listener, address, principal, muted_until, active_at }
    }

    /// Whom Kafka takes a client of a PLAINTEXT listener to be.
    pub fn anonymous() -> DefaultPrincipalData {
        DefaultPrincipalData { kind: "User".into(), name: "ANONYMOUS".into(), token_authenticated: false }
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
