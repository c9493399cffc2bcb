//! A broker's fetch sessions (KIP-227).
//!
//! A session is only a cache. When there is no room the fetcher is served without one, and when one is
//! lost the fetcher starts again with a full request.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use klamm_clock::Instant;
use klamm_hooks::{buggify, probe};
use klamm_protocol::ErrorCode;
use klamm_protocol::messages::FetchRequest;

use crate::session::{Answer, FetchKey, Session, Wanted};

/// The partitions of all sessions together.
const MAX_PARTITIONS: usize = 1_000_000;
/// A session that has been unused for this long gives way to a new one.
const STALE_AFTER: Duration = Duration::from_secs(120);
const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 13;
const NO_SESSION: i32 = 0;
const OPENING_EPOCH: i32 = 0;
const CLOSING_EPOCH: i32 = -1;

/// The partitions to read for one request, in order.
#[derive(Debug)]
pub struct FetchPlan {
    pub partitions: Vec<(FetchKey, Wanted)>,
    pub ticket: Ticket,
}

/// Ties a reply to the session that its request was made in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket {
    id: i32,
    next_epoch: i32,
    incremental: bool,
}

impl Ticket {
    const SESSIONLESS: Self = Self { id: NO_SESSION, next_epoch: CLOSING_EPOCH, incremental: false };

    /// The id for the reply: 0 when there is no session.
    pub fn session_id(self) -> i32 {
        self.id
    }
}

#[derive(Debug)]
struct Cached {
    session: Session,
    next_epoch: i32,
    last_used: Instant,
}

#[derive(Debug)]
pub struct FetchSessions {
    slots: usize,
    sessions: BTreeMap<i32, Cached>,
    by_last_use: BTreeSet<(Instant, i32)>,
    partitions: usize,
}

impl FetchSessions {
    /// `slots` is `max.incremental.fetch.session.cache.slots`.
    pub fn new(slots: usize) -> Self {
        Self { slots, sessions: BTreeMap::new(), by_last_use: BTreeSet::new(), partitions: 0 }
    }

    /// Works out what a request asks for. `entropy` names a new session, so that a client from before a
    /// restart does not land in another's.
    pub fn plan(
        &mut self,
        request: &FetchRequest,
        version: i16,
        now: Instant,
        entropy: impl FnOnce() -> u64,
    ) -> Result<FetchPlan, ErrorCode> {
        let by_id = version >= FIRST_VERSION_WITH_TOPIC_IDS;
        if !matches!(request.session_epoch, OPENING_EPOCH | CLOSING_EPOCH) {
            return self.resume(request, by_id, now);
        }
        self.remove(request.session_id);
        let mut session = Session::new(by_id);
        session.follow(request);
        let mut plan = FetchPlan { partitions: session.in_order(), ticket: Ticket::SESSIONLESS };
        if request.session_epoch == OPENING_EPOCH && self.make_room(session.len(), now) {
            plan.ticket = Ticket { id: self.unused_id(entropy()), next_epoch: 1, incremental: false };
            self.insert(plan.ticket, session, now);
        }
        Ok(plan)
    }

    /// Notes the answers to a plan, and says for each whether the reply must carry it.
    pub fn answer<'a>(
        &mut self,
        ticket: Ticket,
        answers: impl Iterator<Item = (&'a FetchKey, Answer)>,
    ) -> Result<Vec<bool>, ErrorCode> {
        match self.sessions.get_mut(&ticket.id) {
            Some(cached) if cached.next_epoch == ticket.next_epoch => Ok(answers
                .map(|(key, answer)| cached.session.tell(key, answer) || !ticket.incremental)
                .collect()),
            // A later request has overtaken this one, whose reply nobody is waiting for.
            Some(_) if ticket.incremental => Err(ErrorCode::INVALID_FETCH_SESSION_EPOCH),
            _ => Ok(answers.map(|_| true).collect()),
        }
    }

    fn resume(&mut self, request: &FetchRequest, by_id: bool, now: Instant) -> Result<FetchPlan, ErrorCode> {
        let id = request.session_id;
        let cached = self.sessions.get(&id).ok_or(ErrorCode::FETCH_SESSION_ID_NOT_FOUND)?;
        if cached.next_epoch != request.session_epoch {
            return Err(ErrorCode::INVALID_FETCH_SESSION_EPOCH);
        }
        if cached.session.by_id != by_id {
            return Err(ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR);
        }
        let mut session = self.remove(id).ok_or(ErrorCode::FETCH_SESSION_ID_NOT_FOUND)?;
        session.follow(request);
        session.forget(request);
        if session.len() == 0 {
            return Ok(FetchPlan { partitions: Vec::new(), ticket: Ticket::SESSIONLESS });
        }
        if !self.make_room(session.len(), now) {
            return Err(ErrorCode::FETCH_SESSION_ID_NOT_FOUND);
        }
        let ticket =
            Ticket { id, next_epoch: request.session_epoch.checked_add(1).unwrap_or(1), incremental: true };
        let plan = FetchPlan { partitions: session.in_order(), ticket };
        self.insert(ticket, session, now);
        Ok(plan)
    }

    fn make_room(&mut self, partitions: usize, now: Instant) -> bool {
        while self.sessions.len() >= self.slots || self.partitions + partitions > MAX_PARTITIONS {
            match self.by_last_use.first() {
                Some(&(last_used, id))
                    if now - last_used > STALE_AFTER || buggify!("replication.session_goes_stale") =>
                {
                    probe!("replication.stale_session_evicted");
                    self.remove(id);
                }
                _ => return false,
            }
        }
        true
    }

    fn unused_id(&self, entropy: u64) -> i32 {
        let mut id = (entropy % i32::MAX as u64) as i32 + 1;
        while self.sessions.contains_key(&id) {
            id = id.checked_add(1).unwrap_or(1);
        }
        id
    }

    fn insert(&mut self, ticket: Ticket, session: Session, now: Instant) {
        self.partitions += session.len();
        self.by_last_use.insert((now, ticket.id));
        self.sessions.insert(ticket.id, Cached { session, next_epoch: ticket.next_epoch, last_used: now });
    }

    fn remove(&mut self, id: i32) -> Option<Session> {
        let cached = self.sessions.remove(&id)?;
        self.partitions -= cached.session.len();
        self.by_last_use.remove(&(cached.last_used, id));
        Some(cached.session)
    }
}
