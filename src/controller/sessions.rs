//! Which brokers the controller has heard from lately.
//!
//! This is the only state that is not in the log. Every unfenced broker has a session, so every one that
//! falls silent is fenced in the end.

use std::collections::BTreeMap;
use std::time::Duration;

use klamm_clock::Instant;
use klamm_hooks::probe;
use klamm_metadata::Image;
use klamm_protocol::{NodeId, Offset, Uuid};

pub(crate) struct Sessions {
    timeout: Duration,
    by_broker: BTreeMap<NodeId, Session>,
}

#[derive(Clone, Copy)]
pub(crate) struct Session {
    expires: Instant,
    /// It is that of an earlier process of this very node.
    pub is_predecessor: bool,
    /// How much of the metadata log the broker has applied.
    pub metadata_offset: Offset,
    /// In a controlled shutdown, the offset by which the broker's leadership had moved.
    pub handed_over_at: Offset,
}

impl Sessions {
    /// A new controller has heard from nobody, so it gives each unfenced broker a full timeout. The exception
    /// is an earlier incarnation of `local`, whose session is over at once.
    pub fn resume(image: &Image, timeout: Duration, local: Option<(NodeId, Uuid)>, now: Instant) -> Self {
        let sessions = image.brokers().filter(|broker| !broker.fenced).map(|broker| {
            let dead = local.is_some_and(|(id, ours)| id == broker.id && ours != broker.incarnation);
            if dead {
                probe!("controller.own_previous_incarnation");
            }
            let expires = if dead { now } else { now + timeout };
            let (metadata_offset, handed_over_at) = (Offset::NONE, image.offset());
            (broker.id, Session { expires, is_predecessor: dead, metadata_offset, handed_over_at })
        });
        Self { timeout, by_broker: sessions.collect() }
    }

    pub fn get(&self, broker: NodeId) -> Option<&Session> {
        self.by_broker.get(&broker)
    }

    pub fn is_live(&self, broker: NodeId, now: Instant) -> bool {
        self.get(broker).is_some_and(|session| session.expires > now)
    }

    pub fn renew(&mut self, broker: NodeId, metadata_offset: Offset, now: Instant) {
        let handed_over_at = self.get(broker).map_or(Offset::NONE, |session| session.handed_over_at);
        let expires = now + self.timeout;
        self.by_broker
            .insert(broker, Session { expires, is_predecessor: false, metadata_offset, handed_over_at });
    }

    pub fn note_handover(&mut self, broker: NodeId, offset: Offset) {
        if let Some(session) = self.by_broker.get_mut(&broker) {
            session.handed_over_at = offset;
        }
    }

    pub fn end(&mut self, broker: NodeId) {
        self.by_broker.remove(&broker);
    }

    pub fn next_expiry(&self) -> Instant {
        self.by_broker.values().map(|session| session.expires).min().unwrap_or(Instant::NEVER)
    }

    /// Ends the expired session that has been silent for longest.
    pub fn pop_expired(&mut self, now: Instant) -> Option<(NodeId, Session)> {
        let (&broker, &session) = self.by_broker.iter().min_by_key(|(_, session)| session.expires)?;
        (session.expires <= now).then(|| {
            self.end(broker);
            (broker, session)
        })
    }
}
