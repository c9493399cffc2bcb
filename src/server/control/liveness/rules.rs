//! What a voter may conclude from its connections to brokers. No I/O happens here.
//!
//! Invariants:
//! - Only a refusal condemns, and only from an address that accepted this voter during the same incarnation.
//!   Silence proves nothing, and an advertised address may never have been reachable from here.
//! - A condemned incarnation that sends a heartbeat is never condemned by this voter again.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use klamm_clock::Instant;
use klamm_hooks::probe;
use klamm_protocol::{BrokerEpoch, NodeId};

/// A connection that lasted this long was sound, so its end is news: an idle timeout, or a death.
const SOUND_CONNECTION: Duration = Duration::from_millis(50);
const MIN_PAUSE: Duration = Duration::from_millis(1);
const MAX_PAUSE: Duration = Duration::from_secs(2);
/// A listener that is closing can drop a SYN, which the kernel would send again only after a second.
const MIN_PATIENCE: Duration = Duration::from_millis(100);
const MAX_PATIENCE: Duration = Duration::from_secs(10);

/// One run of a broker's process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Incarnation {
    pub broker: NodeId,
    pub epoch: BrokerEpoch,
}

/// How an attempt to connect ended.
#[derive(Clone, Copy, Debug)]
pub(super) enum Contact {
    Accepted(SocketAddr),
    Refused,
    /// A timeout, a reset, no route, no such name, no descriptor.
    Inconclusive,
}

/// The next attempt to connect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Attempt {
    pub after: Duration,
    /// How long to wait for its outcome.
    pub patience: Duration,
    /// The address that has accepted before. Without one, the advertised name is resolved.
    pub address: Option<SocketAddr>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Unheard,
    Alive(SocketAddr),
    Condemned(SocketAddr),
    /// It has outlived a refusal, so its refusals mean nothing.
    Exempt,
}

struct Watched {
    standing: Standing,
    fenced: bool,
    /// The attempts made since `trouble_since`.
    attempts: u32,
    /// Since when there has been no sound connection.
    trouble_since: Instant,
    connected_at: Instant,
}

#[derive(Default)]
pub(super) struct Lookout(BTreeMap<Incarnation, Watched>);

impl Lookout {
    /// Takes in the registrations of the committed metadata, each with whether it is fenced.
    pub fn follow(&mut self, registered: impl Iterator<Item = (Incarnation, bool)>, now: Instant) {
        let mut before = std::mem::take(&mut self.0);
        for (who, fenced) in registered {
            let fresh = Watched {
                standing: Standing::Unheard,
                fenced,
                attempts: 0,
                trouble_since: now,
                connected_at: now,
            };
            let mut watched = before.remove(&who).unwrap_or(fresh);
            let unfenced = watched.fenced && !fenced;
            watched.fenced = fenced;
            if unfenced {
                (watched.attempts, watched.trouble_since) = (0, now);
            }
            self.0.insert(who, watched);
            // Only a heartbeat unfences, whichever controller it went to.
            if unfenced {
                self.heard_from(who);
            }
        }
    }

    /// It has registered another endpoint, and may close the old one. What that one did proves nothing now.
    pub fn moved(&mut self, who: Incarnation, now: Instant) {
        if let Some(watched) = self.0.get_mut(&who).filter(|it| it.standing != Standing::Exempt) {
            (watched.standing, watched.attempts, watched.trouble_since) = (Standing::Unheard, 0, now);
        }
    }

    /// Gives whether this heartbeat disproves a refusal.
    pub fn heard_from(&mut self, who: Incarnation) -> bool {
        let condemned = self.0.get_mut(&who).filter(|it| matches!(it.standing, Standing::Condemned(_)));
        let Some(watched) = condemned else { return false };
        probe!("liveness.refusal_disproved");
        watched.standing = Standing::Exempt;
        true
    }

    /// Those to which a connection is to be kept.
    pub fn to_watch(&self) -> impl Iterator<Item = Incarnation> {
        self.unfenced(|standing| standing != Standing::Exempt)
    }

    /// Those that are dead, and that the metadata does not show as fenced yet.
    pub fn to_fence(&self) -> impl Iterator<Item = Incarnation> {
        self.unfenced(|standing| matches!(standing, Standing::Condemned(_)))
    }

    /// The first attempt after a sound connection is made at once. The pauses then grow with the length of the
    /// trouble, so a listener that is just closing, or just about to be bound, is tried again within moments,
    /// and one that stays away costs next to nothing.
    pub fn next_attempt(&self, who: Incarnation, now: Instant) -> Option<Attempt> {
        let watched = self.0.get(&who)?;
        let address = match watched.standing {
            Standing::Unheard => None,
            Standing::Alive(address) | Standing::Condemned(address) => Some(address),
            Standing::Exempt => return None,
        };
        let trouble = now - watched.trouble_since;
        let after =
            if watched.attempts == 0 { Duration::ZERO } else { (trouble / 4).clamp(MIN_PAUSE, MAX_PAUSE) };
        Some(Attempt { after, patience: trouble.clamp(MIN_PATIENCE, MAX_PATIENCE), address })
    }

    /// Gives whether this contact condemns `who`.
    pub fn record(&mut self, who: Incarnation, contact: Contact, now: Instant) -> bool {
        let Some(watched) = self.0.get_mut(&who) else { return false };
        watched.attempts = watched.attempts.saturating_add(1);
        match (watched.standing, contact) {
            (Standing::Exempt, _) => {}
            (_, Contact::Accepted(address)) => {
                watched.standing = Standing::Alive(address);
                watched.connected_at = now;
            }
            (Standing::Alive(address), Contact::Refused) => {
                watched.standing = Standing::Condemned(address);
                return true;
            }
            (_, Contact::Refused | Contact::Inconclusive) => {}
        }
        false
    }

    /// The connection that was last accepted has ended.
    pub fn dropped(&mut self, who: Incarnation, now: Instant) {
        match self.0.get_mut(&who) {
            Some(watched) if now - watched.connected_at >= SOUND_CONNECTION => {
                (watched.attempts, watched.trouble_since) = (0, now);
            }
            _ => probe!("liveness.accepted_and_dropped"),
        }
    }

    fn unfenced(&self, wanted: impl Fn(Standing) -> bool) -> impl Iterator<Item = Incarnation> {
        self.0.iter().filter(move |(_, it)| !it.fenced && wanted(it.standing)).map(|(&who, _)| who)
    }
}
