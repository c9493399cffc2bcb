//! SyncGroup: the leader's assignment is stored, and each member gets its part.

use bytes::Bytes;
use klamm_hooks::{mutant, probe};
use klamm_protocol::ErrorCode;
use klamm_protocol::messages::{SyncGroupRequest, SyncGroupResponse};
use tracing::info;

use super::{ClassicGroup, MemberId, Phase, Timer};
use crate::{Settings, Ticket, Turn};

impl ClassicGroup {
    pub fn sync(&mut self, request: &SyncGroupRequest, ticket: Ticket, settings: &Settings, turn: &mut Turn) {
        let id = match self.check_sync(request) {
            Ok(id) => id,
            Err(code) => return turn.refuse_sync(ticket, code),
        };
        self.unsynced.remove(&id);
        if self.unsynced.is_empty() {
            self.timers.cancel(&Timer::SyncPhase);
        }
        if self.phase == Phase::Stable {
            // As for those that had to wait, so that a member need not know whether it came before the leader.
            self.renew_session(&id, turn.now);
            return turn.answer_sync(ticket, self.sync_response(&id));
        }
        if let Some(superseded) =
            self.roster.get_mut(&id).and_then(|member| member.parked_sync.replace(ticket))
        {
            probe!("group.sync_superseded");
            turn.refuse_sync(superseded, ErrorCode::REBALANCE_IN_PROGRESS);
        }
        if self.roster.is_leader(&id) {
            self.assign(request, settings, turn);
        }
    }

    fn check_sync(&self, request: &SyncGroupRequest) -> Result<MemberId, ErrorCode> {
        let id = self.check_member(
            &request.member_id,
            request.group_instance_id.as_deref(),
            request.generation_id,
        )?;
        let differs = |claimed: &Option<String>, ours: &Option<String>| {
            claimed.is_some() && ours.is_some() && claimed != ours
        };
        if differs(&request.protocol_type, &self.protocol_type)
            || differs(&request.protocol_name, &self.protocol)
        {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        if matches!(self.phase, Phase::Joining(_)) {
            return Err(ErrorCode::REBALANCE_IN_PROGRESS);
        }
        Ok(id)
    }

    /// A member that the leader left out gets an empty assignment, and a stranger's is dropped.
    fn assign(&mut self, request: &SyncGroupRequest, settings: &Settings, turn: &mut Turn) {
        self.clear_assignments();
        for part in &request.assignments {
            if let Some(member) = self.roster.get_mut(&part.member_id) {
                member.assignment = Bytes::copy_from_slice(&part.assignment);
            }
        }
        self.enter(Phase::Stable, turn.now);
        if let Err(too_large) = self.store(turn) {
            probe!("group.assignment_too_large");
            self.clear_assignments();
            self.end_sync_phase(too_large.into(), turn);
            return self.rebalance(settings, turn);
        }
        for (id, ticket) in self.take_parked_syncs(turn) {
            turn.answer_sync(ticket, self.sync_response(&id));
        }
    }

    /// Members that never asked for their assignment are not consuming it.
    pub(super) fn sync_phase_expired(&mut self, settings: &Settings, turn: &mut Turn) {
        let silent = std::mem::take(&mut self.unsynced);
        if !silent.is_empty() {
            probe!("group.member_never_synced");
            for id in &silent {
                info!(
                    "group {:?} removes member {id:?}, which did not ask for its assignment in time",
                    self.id
                );
                self.expel(id, turn);
            }
            self.rebalance(settings, turn);
        }
    }

    /// Gives up on this generation, and refuses whoever waits for its assignment.
    pub(super) fn end_sync_phase(&mut self, code: ErrorCode, turn: &mut Turn) {
        self.unsynced.clear();
        self.timers.cancel(&Timer::SyncPhase);
        for (_, ticket) in self.take_parked_syncs(turn) {
            turn.refuse_sync(ticket, code);
        }
    }

    /// The members could not heartbeat while they waited, so their sessions start afresh.
    fn take_parked_syncs(&mut self, turn: &Turn) -> Vec<(MemberId, Ticket)> {
        let mut parked = Vec::new();
        for id in self.roster.ids() {
            if let Some(ticket) = self.roster.get_mut(&id).and_then(|member| member.parked_sync.take()) {
                if !mutant!("session-not-renewed") {
                    self.renew_session(&id, turn.now);
                }
                parked.push((id, ticket));
            }
        }
        parked
    }

    pub(super) fn clear_assignments(&mut self) {
        for id in self.roster.ids() {
            if let Some(member) = self.roster.get_mut(&id) {
                member.assignment = Bytes::new();
            }
        }
    }

    fn sync_response(&self, id: &str) -> SyncGroupResponse {
        SyncGroupResponse {
            protocol_type: self.protocol_type.clone(),
            protocol_name: self.protocol.clone(),
            assignment: self.roster.get(id).map(|member| member.assignment.clone()).unwrap_or_default(),
            ..Default::default()
        }
    }
}
