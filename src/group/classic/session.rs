//! Being a member: heartbeats, the right to commit, leaving, and falling silent.

use klamm_clock::{Now, millis};
use klamm_hooks::probe;
use klamm_protocol::ErrorCode;
use klamm_protocol::messages::{HeartbeatRequest, MemberIdentity, OffsetCommitRequest};
use tracing::info;

use super::{ClassicGroup, MemberId, Phase, Timer};
use crate::offsets::{Committer, is_anonymous};
use crate::{Settings, Turn};

impl ClassicGroup {
    pub fn heartbeat(&mut self, request: &HeartbeatRequest, now: Now) -> Result<(), ErrorCode> {
        let id = self.check_member(
            &request.member_id,
            request.group_instance_id.as_deref(),
            request.generation_id,
        )?;
        self.renew_session(&id, now);
        match self.phase {
            Phase::Joining(_) => Err(ErrorCode::REBALANCE_IN_PROGRESS),
            _ => Ok(()),
        }
    }

    /// Decides whether a commit may go ahead. A plain one from a member also counts as its heartbeat.
    pub fn admit_commit(
        &mut self,
        request: &OffsetCommitRequest,
        committer: Committer,
        now: Now,
    ) -> Result<(), ErrorCode> {
        let generation = request.generation_id_or_member_epoch;
        if (generation < 0 && self.is_empty()) || (committer.is_transactional() && is_anonymous(request)) {
            // A tool, or a consumer that picks its own partitions.
            return Ok(());
        }
        let id = self.check_member(&request.member_id, request.group_instance_id.as_deref(), generation)?;
        if committer.is_transactional() {
            // A producer has no way to act on REBALANCE_IN_PROGRESS.
            return Ok(());
        }
        // While `Joining`, members commit what they are about to give up. Now they own nothing.
        if self.phase == Phase::Syncing {
            return Err(ErrorCode::REBALANCE_IN_PROGRESS);
        }
        self.renew_session(&id, now);
        Ok(())
    }

    /// Gives one code for each of `leavers`. However many go, there is one rebalance.
    pub fn leave(
        &mut self,
        leavers: &[MemberIdentity],
        settings: &Settings,
        turn: &mut Turn,
    ) -> Vec<ErrorCode> {
        let members_before = self.roster.len();
        let mut codes = Vec::with_capacity(leavers.len());
        for leaver in leavers {
            let outcome = self.identify_leaver(leaver).map(|id| self.expel(&id, turn));
            codes.push(outcome.err().unwrap_or(ErrorCode::NONE));
        }
        if self.roster.len() < members_before {
            self.rebalance(settings, turn);
        } else {
            self.complete_join_if_ready(turn);
        }
        codes
    }

    fn identify_leaver(&self, leaver: &MemberIdentity) -> Result<MemberId, ErrorCode> {
        let instance_id = leaver.group_instance_id.as_deref();
        if leaver.member_id.is_empty() {
            // An operator removes a static member by its instance id alone.
            let holder = instance_id.and_then(|instance_id| self.roster.holder_of(instance_id));
            return holder.cloned().ok_or(ErrorCode::UNKNOWN_MEMBER_ID);
        }
        match self.pending.get(leaver.member_id.as_str()) {
            Some(id) => Ok(id.clone()),
            None => self.roster.identify(&leaver.member_id, instance_id),
        }
    }

    /// The sender must be a member, and of this generation.
    pub(super) fn check_member(
        &self,
        id: &str,
        instance_id: Option<&str>,
        generation: i32,
    ) -> Result<MemberId, ErrorCode> {
        let id = self.roster.identify(id, instance_id)?;
        if generation == self.generation { Ok(id) } else { Err(ErrorCode::ILLEGAL_GENERATION) }
    }

    pub(super) fn renew_session(&mut self, id: &MemberId, now: Now) {
        if let Some(member) = self.roster.get(id) {
            self.timers
                .set(Timer::Session(id.clone()), now.instant + millis(member.terms().session_timeout_ms));
        }
    }

    pub(super) fn session_expired(&mut self, id: &MemberId, settings: &Settings, turn: &mut Turn) {
        match self.roster.get(id) {
            // It is waiting for us. Its session starts again with our reply.
            Some(member) if !member.is_new && (member.has_joined() || member.parked_sync.is_some()) => {
                probe!("group.session_outlasted_by_wait");
            }
            Some(_) => {
                info!("group {:?} removes member {id:?}, whose session has timed out", self.id);
                self.expel(id, turn);
                self.rebalance(settings, turn);
            }
            None => {
                self.pending.remove(id);
                self.complete_join_if_ready(turn);
            }
        }
    }

    /// Forgets a member or a pending id. The caller sees to the rebalance.
    pub(super) fn expel(&mut self, id: &MemberId, turn: &mut Turn) {
        self.refuse_parked(id, "", ErrorCode::UNKNOWN_MEMBER_ID, turn);
        self.roster.remove(id);
        self.pending.remove(id);
        self.unsynced.remove(id);
        self.timers.cancel(&Timer::Session(id.clone()));
    }

    /// Refuses whatever `id` is waiting for. A join's reply names the member `reply_id`.
    pub(super) fn refuse_parked(&mut self, id: &str, reply_id: &str, code: ErrorCode, turn: &mut Turn) {
        if let Some(ticket) = self.roster.swap_join(id, None) {
            turn.refuse_join(ticket, reply_id, code);
        }
        if let Some(ticket) = self.roster.get_mut(id).and_then(|member| member.parked_sync.take()) {
            turn.refuse_sync(ticket, code);
        }
    }
}
