//! What a leader knows of each follower, all of it from that follower's fetches.
//!
//! Progress is bound to the broker epoch that reported it, and both are read together (KIP-903). A follower
//! that has restarted may have lost what its earlier incarnation held.

use std::time::Duration;

use klamm_clock::Instant;
use klamm_hooks::{mutant, probe};
use klamm_protocol::{BrokerEpoch, ErrorCode, NodeId, Offset};

use super::Leadership;

/// How long the high watermark waits for a follower that keeps pace from outside the ISR. Under steady
/// writes it would otherwise always be one fetch short of the high watermark, and never join.
const JOINING_GRACE: Duration = Duration::from_millis(500);

/// A broker as the leader's metadata shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Registration {
    pub epoch: BrokerEpoch,
    /// Neither fenced nor shutting down.
    pub is_active: bool,
}

/// A fetch whose log was found to agree with the leader's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FollowerFetch {
    pub id: NodeId,
    /// As the fetch gives it, which it does from version 15.
    pub broker_epoch: Option<BrokerEpoch>,
    pub registration: Option<Registration>,
    pub log_start: Option<Offset>,
    pub log_end: Offset,
}

impl FollowerFetch {
    /// Only the running incarnation of an active broker may join the ISR (KIP-841).
    fn is_eligible(&self) -> bool {
        self.registration.is_some_and(|registered| {
            let is_current = self.broker_epoch.is_none_or(|epoch| epoch == registered.epoch);
            is_current && (registered.is_active || mutant!("fenced-broker-joins-isr"))
        })
    }

    /// Whether it has no records, and can be told to go back, which an older fetch may not.
    fn can_start_afresh(&self) -> bool {
        self.log_start == Some(self.log_end) && self.broker_epoch.is_some()
    }
}

#[derive(Clone, Debug)]
pub(super) struct Progress {
    pub id: NodeId,
    pub broker_epoch: Option<BrokerEpoch>,
    pub log_start: Option<Offset>,
    pub log_end: Option<Offset>,
    /// The last moment for which it is known to have had all that the leader had.
    caught_up: Option<Instant>,
    /// When it last fetched, and where the leader's log ended then.
    last_fetch: Option<(Instant, Offset)>,
    joining_until: Instant,
    told_high_watermark: Option<Offset>,
    /// Where the records began that it was last given.
    given_from: Option<Offset>,
}

impl Progress {
    pub fn unknown(id: NodeId) -> Self {
        Self {
            id,
            broker_epoch: None,
            log_start: None,
            log_end: None,
            caught_up: None,
            last_fetch: None,
            joining_until: Instant::ORIGIN,
            told_high_watermark: None,
            given_from: None,
        }
    }

    /// A new member of the ISR gets the whole of `replica.lag.time.max.ms`.
    pub fn admit(&mut self, now: Instant) {
        self.caught_up = Some(now);
    }

    pub fn is_joining(&self, now: Instant) -> bool {
        now < self.joining_until
    }

    /// One that has everything is in sync however long it has been silent: its fencing is the controller's job.
    pub fn is_in_sync(&self, leader_end: Offset, now: Instant, max_lag: Duration) -> bool {
        self.log_end == Some(leader_end) || self.caught_up.is_some_and(|caught_up| now - caught_up <= max_lag)
    }

    /// Says whether the follower has all that the leader had at its previous fetch.
    fn advance(&mut self, fetch: &FollowerFetch, leader_end: Offset, now: Instant) -> bool {
        let previous = self.last_fetch.replace((now, leader_end));
        let matched =
            [Some((now, leader_end)), previous].into_iter().flatten().find(|&(_, end)| fetch.log_end >= end);
        self.caught_up = self.caught_up.max(matched.map(|(when, _)| when));
        (self.broker_epoch, self.log_start, self.log_end) =
            (fetch.broker_epoch, fetch.log_start, Some(fetch.log_end));
        matched.is_some()
    }
}

impl Leadership {
    /// Whether `id` may fetch as a follower. One that knows its epoch may just know more than we do.
    pub fn check_follower(&self, id: NodeId, names_epoch: bool) -> Result<(), ErrorCode> {
        match self.followers.iter().any(|follower| follower.id == id) {
            true => Ok(()),
            false if names_epoch => Err(ErrorCode::UNKNOWN_LEADER_EPOCH),
            false => Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
        }
    }

    /// Whether a follower that names no epoch for its last record has to copy the log anew from `log_start`.
    ///
    /// An empty log names none after a restart or a cut, so nothing shows whether its end is of this history, or of a branch that
    /// an unclean election has given up. One that may be elected keeps its end: it has to cover what is committed.
    pub fn must_copy_anew(&self, fetch: &FollowerFetch, log_start: Offset, elr: &[NodeId]) -> bool {
        let is_candidate = self.may_be_in_isr(fetch.id) || elr.contains(&fetch.id);
        fetch.can_start_afresh() && fetch.log_end > log_start && !is_candidate
    }

    /// Where an empty log that names no epoch has to go back to, even if it may be elected.
    ///
    /// It starts at an offset that was committed. If that is beyond all that can be committed here, we have lost records.
    pub fn parting_of_emptied(&self, fetch: &FollowerFetch, high_watermark: Offset) -> Option<Offset> {
        let is_beyond = fetch.log_end > high_watermark.max(self.epoch_start);
        (fetch.can_start_afresh() && is_beyond).then_some(self.epoch_start)
    }

    /// Notes a follower's progress, and proposes it for the ISR once it holds all that may be committed.
    ///
    /// If the high watermark starts to wait for it on trial, the result says until when.
    pub fn note_fetch(
        &mut self,
        fetch: FollowerFetch,
        [log_start, high_watermark, leader_end]: [Offset; 3],
        now: Instant,
    ) -> Result<Option<Instant>, ErrorCode> {
        let is_outside = !self.may_be_in_isr(fetch.id);
        let follower = self.followers.iter_mut().find(|follower| follower.id == fetch.id);
        let follower = follower.ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)?;
        let newest = follower.broker_epoch.max(fetch.registration.map(|registered| registered.epoch));
        if fetch.broker_epoch.is_some() && fetch.broker_epoch < newest {
            probe!("replication.fetch_from_old_incarnation");
            return Err(ErrorCode::NOT_LEADER_OR_FOLLOWER);
        }
        let keeps_pace = follower.advance(&fetch, leader_end, now);
        // No record of ours is left to compare its own with. It gives them up on hearing where our log starts.
        let is_unproven = fetch.log_end == log_start && fetch.log_start.is_some_and(|own| own < log_start);
        if !is_outside || !fetch.is_eligible() || is_unproven {
            return Ok(None);
        }
        // A new leader's high watermark may trail what was committed before it (KAFKA-7128).
        let has_epoch_start = fetch.log_end >= self.epoch_start || mutant!("join-below-epoch-start");
        if fetch.log_end >= high_watermark && has_epoch_start {
            self.propose_adding(fetch.id);
        } else if keeps_pace && !follower.is_joining(now) {
            probe!("replication.high_watermark_waits_for_joiner");
            follower.joining_until = now + JOINING_GRACE;
            return Ok(Some(follower.joining_until));
        }
        Ok(None)
    }

    /// Whether the high watermark waits for a follower, or may be about to. Such a one is never throttled.
    pub fn depends_on(&self, id: NodeId, now: Instant) -> bool {
        self.may_be_in_isr(id) || self.followers.iter().any(|it| it.id == id && it.is_joining(now))
    }

    /// Notes that a follower is given the records from `offset`, and says whether it has been given those before.
    pub fn give_records(&mut self, id: NodeId, offset: Offset) -> bool {
        let follower = self.followers.iter_mut().find(|follower| follower.id == id);
        follower.is_some_and(|follower| follower.given_from.replace(offset) == Some(offset))
    }

    /// Notes the high watermark in a reply to a follower, and says whether it is new to it.
    pub fn tell_high_watermark(&mut self, id: NodeId, high_watermark: Offset) -> bool {
        let follower = self.followers.iter_mut().find(|follower| follower.id == id);
        follower.is_some_and(|follower| {
            follower.told_high_watermark.replace(high_watermark) != Some(high_watermark)
        })
    }
}
