//! JoinGroup, SyncGroup, Heartbeat and LeaveGroup: the checks that need no group, then the way to it.

use klamm_protocol::ErrorCode;
use klamm_protocol::messages::{
    HeartbeatRequest, JoinGroupRequest, LeaveGroupRequest, LeaveGroupResponse, MemberIdentity,
    MemberResponse, SyncGroupRequest,
};

use crate::any_group::AnyGroup;
use crate::classic::{Client, Joiner, empty_group_record};
use crate::{Coordinator, Settings, Ticket, Turn};

/// From this version SyncGroup must name the protocol (KIP-559).
const SYNC_NAMES_PROTOCOL: i16 = 5;
/// From this version LeaveGroup carries a list of members (KIP-345).
const LEAVE_IS_BATCHED: i16 = 3;

/// Only offsets may be kept under the empty group id. Any broker says so, coordinator or not.
pub fn check_group_id(id: &str) -> Result<(), ErrorCode> {
    if id.is_empty() { Err(ErrorCode::INVALID_GROUP_ID) } else { Ok(()) }
}

/// What a JoinGroup must pass before it is given to a coordinator.
pub fn check_join(request: &JoinGroupRequest, settings: &Settings) -> Result<(), ErrorCode> {
    check_group_id(&request.group_id)?;
    let allowed = settings.min_session_timeout..=settings.max_session_timeout;
    if request.session_timeout_ms < 0 || !allowed.contains(&klamm_clock::millis(request.session_timeout_ms)) {
        return Err(ErrorCode::INVALID_SESSION_TIMEOUT);
    }
    Ok(())
}

/// What a SyncGroup must pass before it is given to a coordinator.
pub fn check_sync(request: &SyncGroupRequest, version: i16) -> Result<(), ErrorCode> {
    if version >= SYNC_NAMES_PROTOCOL && (request.protocol_type.is_none() || request.protocol_name.is_none())
    {
        return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
    }
    check_group_id(&request.group_id)
}

impl Coordinator {
    /// Answers `ticket`, usually once the other members have joined too. A new member's id is made
    /// from `entropy`.
    pub fn join(
        &mut self,
        request: JoinGroupRequest,
        version: i16,
        client: Client,
        entropy: u128,
        ticket: Ticket,
        turn: &mut Turn,
    ) {
        let group_id = request.group_id.clone();
        if self.consumer_groups.get(group_id.as_str()).is_some_and(|group| !group.is_empty()) {
            let joined = self.with_consumer_group(&group_id, |group, settings| {
                group.classic_join(&request, version, client, entropy, settings, turn)
            });
            return match joined.expect("the group was just found") {
                Ok(response) => turn.answer_join(ticket, response),
                Err(code) => turn.refuse_join(ticket, &request.member_id, code),
            };
        }
        if !self.groups.contains_key(group_id.as_str()) {
            if !request.member_id.is_empty() {
                return turn.refuse_join(ticket, &request.member_id, ErrorCode::UNKNOWN_MEMBER_ID);
            }
            if let Err(refusal) = self.check_room(&group_id, turn.now) {
                return turn.refuse_join(ticket, "", refusal.code);
            }
            // An empty group of the consumer protocol makes way.
            let mut records = self.group(&group_id).map(AnyGroup::tombstones).unwrap_or_default();
            records.push(empty_group_record(group_id.as_str().into(), turn.now));
            if let Err(too_large) = self.write(records, turn) {
                return turn.refuse_join(ticket, "", too_large.into());
            }
        }
        let joiner = Joiner::new(request, version, client, entropy, ticket);
        self.with_group(&group_id, |group, settings| group.join(joiner, settings, turn))
            .expect("the group was just found or created");
    }

    /// Answers `ticket` once the leader has sent the assignment.
    pub fn sync(&mut self, request: &SyncGroupRequest, ticket: Ticket, turn: &mut Turn) {
        if self.consumer_groups.contains_key(request.group_id.as_str()) {
            return match self.sync_with_consumer_group(request, turn) {
                Ok(response) => turn.answer_sync(ticket, response),
                Err(code) => turn.refuse_sync(ticket, code),
            };
        }
        let found =
            self.with_group(&request.group_id, |group, settings| group.sync(request, ticket, settings, turn));
        if found.is_none() {
            turn.refuse_sync(ticket, ErrorCode::UNKNOWN_MEMBER_ID);
        }
    }

    pub fn heartbeat(&mut self, request: &HeartbeatRequest, turn: &mut Turn) -> Result<(), ErrorCode> {
        self.with_group(&request.group_id, |group, _| group.heartbeat(request, turn.now))
            .or_else(|| {
                self.with_consumer_group(&request.group_id, |group, _| group.classic_heartbeat(request, turn))
            })
            .unwrap_or(Err(ErrorCode::UNKNOWN_MEMBER_ID))
    }

    pub fn leave(&mut self, request: LeaveGroupRequest, version: i16, turn: &mut Turn) -> LeaveGroupResponse {
        let leavers = if version >= LEAVE_IS_BATCHED {
            request.members
        } else {
            vec![MemberIdentity { member_id: request.member_id, ..Default::default() }]
        };
        let (id, mut codes) = (request.group_id.as_str(), Vec::with_capacity(leavers.len()));
        // Any of them may be the one whose leaving makes it a classic group.
        while let Some(leaver) = leavers.get(codes.len()).filter(|_| self.consumer_groups.contains_key(id)) {
            codes.push(self.leave_consumer_group(id, leaver, turn).err().unwrap_or(ErrorCode::NONE));
        }
        let rest = &leavers[codes.len()..];
        let left = self.with_group(id, |group, settings| group.leave(rest, settings, turn));
        codes.extend(left.unwrap_or_else(|| vec![ErrorCode::UNKNOWN_MEMBER_ID; rest.len()]));
        if version < LEAVE_IS_BATCHED {
            return LeaveGroupResponse { error_code: codes[0], ..Default::default() };
        }
        let members = leavers.into_iter().zip(codes).map(|(leaver, error_code)| MemberResponse {
            member_id: leaver.member_id,
            group_instance_id: leaver.group_instance_id,
            error_code,
        });
        LeaveGroupResponse { members: members.collect(), ..Default::default() }
    }
}
