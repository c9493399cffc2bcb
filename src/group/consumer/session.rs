//! Being a member: the right to commit and to read offsets, the deadlines, and removal.

use std::sync::Arc;
use std::time::Duration;

use klamm_clock::{Instant, Now, millis};
use klamm_hooks::{mutant, probe};
use klamm_protocol::messages::{OffsetCommitRequest, OffsetFetchRequestGroup};
use klamm_protocol::{ErrorCode, Refusal};
use tracing::info;

use super::member::Profile;
use super::{Change, ConsumerGroup, Draft, MemberId};
use crate::offsets::{Committer, is_anonymous};
use crate::{Coordinator, Settings, TooLarge, Turn};

/// The first OffsetCommit that can be told STALE_MEMBER_EPOCH.
const COMMIT_KNOWS_EPOCHS: i16 = 9;
/// After a removal that did not fit a batch.
const RETRY_PAUSE: Duration = Duration::from_secs(10);

/// No heartbeat extends any but a session.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Timer {
    Session(MemberId),
    Revocation(MemberId),
    /// A classic member has been told to join again.
    Join(MemberId),
    /// A classic member has joined, and must ask for its assignment.
    Sync(MemberId),
    /// For work that no heartbeat of the consumer protocol can be counted on for.
    Review,
}

impl Coordinator {
    pub(crate) fn tick_consumer_group(&mut self, id: &str, turn: &mut Turn) {
        // A removal may make it a classic group.
        while let Some(Some(timer)) =
            self.with_consumer_group(id, |group, _| group.timers.pop_due(turn.now.instant))
        {
            let (member, why) = match &timer {
                Timer::Review => {
                    self.with_consumer_group(id, |group, settings| group.review_alone(settings, turn));
                    continue;
                }
                Timer::Session(member) => (member, "whose session has timed out"),
                Timer::Revocation(member) => {
                    probe!("group.member_never_revoked");
                    (member, "which did not give up its partitions in time")
                }
                Timer::Join(member) => (member, "which did not rejoin in time"),
                Timer::Sync(member) => (member, "which did not ask for its assignment in time"),
            };
            if self.evict(id, member, turn).is_ok() {
                info!("group {id:?} removes member {member:?}, {why}");
            } else {
                self.with_consumer_group(id, |group, _| {
                    group.timers.set(timer, turn.now.instant + RETRY_PAUSE)
                });
            }
        }
    }

    /// Removes a member. If only classic ones remain, the group goes back to their protocol.
    pub(super) fn evict(&mut self, id: &str, member: &MemberId, turn: &mut Turn) -> Result<(), TooLarge> {
        if self.downgrade(id, Some(member), turn) {
            return Ok(());
        }
        let evict = |group: &mut ConsumerGroup, _: &Settings| {
            let mut draft = Draft::default();
            group.remove_member(member, &mut draft);
            group.review_epoch(true, turn, &mut draft);
            group.commit(draft, turn)
        };
        self.with_consumer_group(id, evict).expect("only a group has members")
    }
}

impl ConsumerGroup {
    pub fn next_deadline(&self) -> Option<Instant> {
        self.timers.next()
    }

    /// Gives every loaded member a whole session in which to find its new coordinator.
    pub fn resume(&mut self, turn: &mut Turn) {
        // Keys without a member are left only by a load that outlasted tombstones, but would hold partitions for ever.
        let mut draft = Draft::default();
        let keyed = self.stored.holdings.keys().chain(self.stored.targets.keys());
        for id in keyed.filter(|id| !self.stored.members.contains_key(*id)).cloned().collect::<Vec<_>>() {
            self.erase_member(&id, &mut draft);
        }
        for pattern in self.stored.matches.keys().cloned().collect::<Vec<_>>() {
            self.drop_if_unused(Some(&pattern), &mut draft);
        }
        if !draft.records.is_empty() {
            self.review_epoch(true, turn, &mut draft);
            let _ = self.commit(draft, turn);
        }
        self.start_sessions(turn);
    }

    pub(super) fn start_sessions(&mut self, turn: &Turn) {
        for id in self.stored.members.keys().cloned().collect::<Vec<_>>() {
            self.renew_session(&id, turn);
            self.align_timers(&id, turn.now);
        }
    }

    fn review_alone(&mut self, settings: &Settings, turn: &mut Turn) {
        let mut draft = Draft::default();
        self.review(false, settings, turn, &mut draft);
        if self.commit(draft, turn).is_err() {
            // The host reports it, and the next heartbeat asks again.
            self.timers.cancel(&Timer::Review);
        }
    }

    pub(super) fn renew_session(&mut self, id: &MemberId, turn: &Turn) {
        if let Some(profile) = self.stored.members.get(id) {
            self.timers
                .set(Timer::Session(id.clone()), turn.now.instant + self.session_timeout(profile, turn));
        }
    }

    pub(super) fn session_timeout(&self, profile: &Profile, turn: &Turn) -> Duration {
        match &profile.classic {
            Some(terms) => millis(terms.session_timeout_ms),
            None => (turn.timing)(&self.id).session_timeout,
        }
    }

    /// Starts and stops the timers that follow from what is stored of a member.
    pub(super) fn align_timers(&mut self, id: &MemberId, now: Now) {
        let profile = self.stored.members.get(id);
        if profile.is_none() {
            self.timers.cancel(&Timer::Session(id.clone()));
        }
        if profile.is_none_or(|profile| profile.classic.is_none()) {
            self.timers.cancel(&Timer::Join(id.clone()));
            self.timers.cancel(&Timer::Sync(id.clone()));
        }
        let timer = Timer::Revocation(id.clone());
        match profile.filter(|_| !self.holding(id).revoking.is_empty()) {
            None => self.timers.cancel(&timer),
            Some(profile) => {
                // A classic member hears of it in a sync, and reports in a join.
                let phases = if profile.classic.is_some() { 2 } else { 1 };
                self.timers.start(timer, now.instant + millis(profile.rebalance_timeout_ms) * phases);
            }
        }
    }

    /// Finds the member that a request speaks for. An instance id that has passed on fences the sender.
    pub(super) fn identify(&self, id: &str, instance_id: Option<&str>) -> Result<MemberId, Refusal> {
        let found = match instance_id {
            Some(instance_id) => self.holder_of(instance_id),
            None => self.stored.members.get_key_value(id).map(|(id, _)| id),
        };
        match found {
            Some(found) if **found == *id => Ok(Arc::clone(found)),
            Some(other) => {
                let message = format!("The instance id has passed to member {other:.255}.");
                Err(Refusal::new(ErrorCode::FENCED_INSTANCE_ID, message))
            }
            None => {
                let message = format!("Member {id:.255} is not a member of group {:.255}.", self.id);
                Err(Refusal::new(ErrorCode::UNKNOWN_MEMBER_ID, message))
            }
        }
    }

    /// A commit may come with an older epoch, for partitions that the member has held ever since (KIP-1251).
    pub fn admit_commit(&self, request: &OffsetCommitRequest, committer: Committer) -> Result<(), ErrorCode> {
        let epoch = request.generation_id_or_member_epoch;
        if (epoch < 0 && self.is_empty()) || (committer.is_transactional() && is_anonymous(request)) {
            return Ok(());
        }
        let profile =
            self.stored.members.get(request.member_id.as_str()).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        let stale = match committer {
            Committer::Plain { .. } if profile.classic.is_some() => ErrorCode::ILLEGAL_GENERATION,
            Committer::Plain { version: COMMIT_KNOWS_EPOCHS.. } => ErrorCode::STALE_MEMBER_EPOCH,
            Committer::Plain { .. } => return Err(ErrorCode::UNSUPPORTED_VERSION),
            Committer::Transactional(_) => ErrorCode::ILLEGAL_GENERATION,
        };
        let holding = self.holding(&request.member_id);
        let has_held_all = || {
            request.topics.iter().all(|topic| {
                let granted_at = |index| holding.granted_at(&(topic.topic_id, index));
                topic
                    .partitions
                    .iter()
                    .all(|one| granted_at(one.partition_index).is_some_and(|at| at <= epoch))
            })
        };
        let is_valid = epoch == holding.epoch
            || (epoch < holding.epoch && (has_held_all() || mutant!("any-older-epoch-commits")));
        if is_valid { Ok(()) } else { Err(stale) }
    }

    /// Only a member that names itself is checked.
    pub fn admit_fetch(&self, request: &OffsetFetchRequestGroup) -> Result<(), ErrorCode> {
        let id = request.member_id.as_deref().unwrap_or_default();
        match self.stored.members.get(id) {
            None if id.is_empty() && request.member_epoch < 0 => Ok(()),
            None => Err(ErrorCode::UNKNOWN_MEMBER_ID),
            Some(_) if request.member_epoch == self.holding(id).epoch => Ok(()),
            Some(profile) if profile.classic.is_some() => Err(ErrorCode::ILLEGAL_GENERATION),
            Some(_) => Err(ErrorCode::STALE_MEMBER_EPOCH),
        }
    }

    /// The caller sees to the epoch.
    pub(super) fn remove_member(&mut self, id: &MemberId, draft: &mut Draft) {
        let pattern = self.stored.members.get(id).and_then(|profile| profile.subscription.pattern.clone());
        self.erase_member(id, draft);
        self.drop_if_unused(pattern.as_ref(), draft);
    }

    /// In the order that Kafka's replay insists on.
    pub(super) fn erase_member(&mut self, id: &MemberId, draft: &mut Draft) {
        self.change(Change::Holding(id.clone(), None), draft);
        self.change(Change::Target(id.clone(), None), draft);
        self.change(Change::Member(id.clone(), None), draft);
        self.answered_on.remove(id);
    }
}
