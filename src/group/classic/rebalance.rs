//! The join phase: how it starts, how long it lasts, and the generation that it ends in.

use std::time::Duration;

use klamm_hooks::{mutant, probe};
use klamm_protocol::ErrorCode;
use tracing::info;

use super::{ClassicGroup, InitialDelay, Phase, Timer};
use crate::{Settings, Turn};

/// The least wait between two looks for a leader, so that a timeout of zero cannot spin.
const MIN_LEADERLESS_WAIT: Duration = Duration::from_millis(100);

impl ClassicGroup {
    /// The membership has changed: starts a join phase, or ends the present one if it can.
    pub(super) fn rebalance(&mut self, settings: &Settings, turn: &mut Turn) {
        match self.phase {
            Phase::Empty => {
                let wait = settings.initial_rebalance_delay;
                let remaining = self.roster.rebalance_timeout().saturating_sub(wait);
                self.enter(Phase::Joining(Some(InitialDelay { remaining, saw_newcomer: false })), turn.now);
                self.timers.set(Timer::JoinPhase, turn.now.instant + wait);
            }
            Phase::Syncing | Phase::Stable => {
                if self.phase == Phase::Syncing {
                    self.clear_assignments();
                }
                self.end_sync_phase(ErrorCode::REBALANCE_IN_PROGRESS, turn);
                self.enter(Phase::Joining(None), turn.now);
                self.timers.set(Timer::JoinPhase, turn.now.instant + self.roster.rebalance_timeout());
            }
            Phase::Joining(_) => {}
        }
        self.complete_join_if_ready(turn);
    }

    pub(super) fn complete_join_if_ready(&mut self, turn: &mut Turn) {
        let all_joined = self.roster.joined() == self.roster.len() && self.pending.is_empty();
        if self.phase == Phase::Joining(None) && all_joined {
            self.complete_join(turn);
        }
    }

    pub(super) fn join_phase_expired(&mut self, settings: &Settings, turn: &mut Turn) {
        match &mut self.phase {
            Phase::Joining(Some(delay)) if delay.saw_newcomer && !delay.remaining.is_zero() => {
                let wait = settings.initial_rebalance_delay.min(delay.remaining);
                *delay = InitialDelay { remaining: delay.remaining - wait, saw_newcomer: false };
                self.timers.set(Timer::JoinPhase, turn.now.instant + wait);
            }
            Phase::Joining(_) => self.complete_join(turn),
            phase => unreachable!("the join timer ran on into {phase:?}"),
        }
    }

    fn complete_join(&mut self, turn: &mut Turn) {
        // A static member keeps its place until its session ends.
        let absent =
            self.roster.iter().filter(|(_, member)| !member.has_joined() && member.instance_id().is_none());
        for id in absent.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            info!("group {:?} removes member {id:?}, which did not rejoin in time", self.id);
            self.expel(&id, turn);
        }
        if !self.roster.is_empty() && !self.roster.elect_joined_leader() {
            probe!("group.only_absent_static_members");
            let wait = self.roster.rebalance_timeout().max(MIN_LEADERLESS_WAIT);
            return self.timers.set(Timer::JoinPhase, turn.now.instant + wait);
        }

        self.timers.cancel(&Timer::JoinPhase);
        // A negative generation would mean "not a member" in a commit.
        self.generation = self.generation.checked_add(1).unwrap_or(1);
        self.protocol = self.roster.elect_protocol();
        self.subscribed = self.read_subscriptions();
        info!(
            "group {:?} starts generation {} with {} member(s)",
            self.id,
            self.generation,
            self.roster.len()
        );
        if self.roster.is_empty() {
            self.enter(Phase::Empty, turn.now);
            // If it does not fit, the next coordinator gets here too, when the stored members' sessions end.
            let _ = self.store(turn);
            return;
        }

        self.enter(Phase::Syncing, turn.now);
        if !mutant!("sync-phase-has-no-deadline") {
            self.timers.set(Timer::SyncPhase, turn.now.instant + self.roster.rebalance_timeout());
        }
        for id in self.roster.ids() {
            if let Some(ticket) = self.roster.swap_join(&id, None) {
                turn.answer_join(ticket, self.join_response(&id));
            }
            if let Some(member) = self.roster.get_mut(&id) {
                member.is_new = false;
            }
            self.renew_session(&id, turn.now);
            self.unsynced.insert(id);
        }
    }
}
