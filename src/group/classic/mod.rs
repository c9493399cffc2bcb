//! One group under the classic protocol, in which the members' leader makes the assignment.
//!
//! ```text
//! Empty --join--> Joining --all joined, or timeout--> Syncing --leader's assignment--> Stable
//!   ^               |  ^                                 |                               |
//!   +--nobody left--+  +------a member comes, goes or changes, or never syncs------------+
//! ```
//!
//! Eager and cooperative rebalancing (KIP-429) differ only in what the members send.
//!
//! Invariants:
//!
//! - A generation has one leader, one protocol and one assignment.
//! - All members share at least one protocol.
//! - Joins are parked only while `Joining`, and syncs only while `Syncing`.
//! - Both of those phases have a deadline that heartbeats cannot extend (KAFKA-12890).
//! - The group is written to the log whenever it becomes `Stable` or `Empty`.

mod describe;
mod join;
mod migration;
mod rebalance;
mod roster;
mod session;
mod static_member;
mod stored;
mod subscription;
mod sync;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use klamm_clock::{Instant, Now};

pub(crate) use self::describe::STATE_NAMES;
pub use self::join::Client;
pub(crate) use self::join::{Joiner, MEMBER_ID_COMES_FIRST};
pub(crate) use self::migration::Migrant;
use self::roster::Roster;
pub(crate) use self::roster::{Protocols, Terms};
pub(crate) use self::stored::empty_group_record;
pub(crate) use self::subscription::{CONSUMER, Retention};
use crate::deadlines::Deadlines;
use crate::{Settings, Turn};

type MemberId = Arc<str>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    /// No members. The group may still have offsets.
    Empty,
    /// Waiting for the members to join. A group that was empty first waits for more to turn up.
    Joining(Option<InitialDelay>),
    /// Waiting for the leader's assignment.
    Syncing,
    Stable,
}

/// The wait that lets consumers which start together share their first generation (KIP-134).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct InitialDelay {
    /// By how much newcomers may still prolong it.
    remaining: Duration,
    saw_newcomer: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    /// Of a member, or of an id that was handed out and not yet used.
    Session(MemberId),
    JoinPhase,
    SyncPhase,
}

#[derive(Debug)]
pub(crate) struct ClassicGroup {
    id: Arc<str>,
    phase: Phase,
    /// When the phase began, on the wall clock. Old records do not say.
    phase_since_ms: Option<i64>,
    generation: i32,
    /// `None` while the group has only ever stored offsets.
    protocol_type: Option<String>,
    protocol: Option<String>,
    roster: Roster,
    /// Ids handed out with MEMBER_ID_REQUIRED whose owners have not come back yet (KIP-394).
    pending: BTreeSet<MemberId>,
    /// The members that have not asked for this generation's assignment.
    unsynced: BTreeSet<MemberId>,
    /// The topics that this generation consumes, if its metadata could be read.
    subscribed: Option<BTreeSet<String>>,
    timers: Deadlines<Timer>,
}

impl ClassicGroup {
    /// A group that nobody has ever joined.
    pub fn new(id: Arc<str>) -> Self {
        Self {
            id,
            phase: Phase::Empty,
            phase_since_ms: None,
            generation: 0,
            protocol_type: None,
            protocol: None,
            roster: Roster::default(),
            pending: BTreeSet::new(),
            unsynced: BTreeSet::new(),
            subscribed: None,
            timers: Deadlines::default(),
        }
    }

    pub fn id(&self) -> &Arc<str> {
        &self.id
    }

    pub fn protocol_type(&self) -> Option<&str> {
        self.protocol_type.as_deref()
    }

    pub fn is_empty(&self) -> bool {
        self.phase == Phase::Empty
    }

    /// Empty, and nobody is about to join.
    pub fn is_abandoned(&self) -> bool {
        self.is_empty() && self.pending.is_empty()
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.timers.next()
    }

    pub fn tick(&mut self, settings: &Settings, turn: &mut Turn) {
        while let Some(timer) = self.timers.pop_due(turn.now.instant) {
            match timer {
                Timer::Session(id) => self.session_expired(&id, settings, turn),
                Timer::JoinPhase => self.join_phase_expired(settings, turn),
                Timer::SyncPhase => self.sync_phase_expired(settings, turn),
            }
        }
    }

    fn enter(&mut self, phase: Phase, now: Now) {
        self.phase = phase;
        self.phase_since_ms = Some(now.wall_ms);
    }
}
