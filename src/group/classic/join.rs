//! JoinGroup: who is let in, under which id, and whether that takes a rebalance.

use std::time::Duration;

use klamm_clock::millis;
use klamm_hooks::probe;
use klamm_protocol::ErrorCode;
use klamm_protocol::messages::{JoinGroupRequest, JoinGroupResponse, JoinGroupResponseMember};

use super::roster::{Member, Protocols, Terms};
use super::{ClassicGroup, MemberId, Phase, Timer};
use crate::{Settings, Ticket, Turn};

/// From this version a new member is first told its id, and joins with that (KIP-394).
pub(crate) const MEMBER_ID_COMES_FIRST: i16 = 4;
/// A new member cannot heartbeat while its first join is parked, so it gets this long instead.
const NEW_MEMBER_TIMEOUT: Duration = Duration::from_mins(5);
/// Ids handed out and not yet used, for each group. Beyond this a newcomer is told to retry.
const MAX_PENDING_MEMBERS: usize = 100_000;
/// The longest string of the protocol and of the records.
const MAX_STRING_BYTES: usize = i16::MAX as usize;

/// Who sent a request, as DescribeGroups shows it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Client {
    pub id: String,
    /// In Java's notation: `/127.0.0.1`.
    pub host: String,
}

/// A JoinGroup request, with the differences between its versions settled.
pub(crate) struct Joiner {
    pub(super) version: i16,
    pub(super) ticket: Ticket,
    pub(super) terms: Terms,
    member_id: String,
    instance_id: Option<String>,
    protocol_type: String,
    client: Client,
    entropy: u128,
}

impl Joiner {
    pub fn new(
        request: JoinGroupRequest,
        version: i16,
        client: Client,
        entropy: u128,
        ticket: Ticket,
    ) -> Self {
        let terms = Terms {
            session_timeout_ms: request.session_timeout_ms,
            rebalance_timeout_ms: if version == 0 {
                request.session_timeout_ms
            } else {
                request.rebalance_timeout_ms
            },
            protocols: Protocols::new(request.protocols.iter().map(|offer| (&*offer.name, &*offer.metadata))),
        };
        let JoinGroupRequest { member_id, group_instance_id: instance_id, protocol_type, .. } = request;
        Self { version, ticket, terms, member_id, instance_id, protocol_type, client, entropy }
    }

    /// The instance id or the client id, then a UUID as Java prints it.
    fn fresh_id(&self) -> MemberId {
        let hex = format!("{:032x}", self.entropy);
        let uuid = [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-");
        let name = self.instance_id.as_ref().unwrap_or(&self.client.id);
        let name = &name[..name.floor_char_boundary(MAX_STRING_BYTES - uuid.len() - 1)];
        format!("{name}-{uuid}").into()
    }
}

impl ClassicGroup {
    pub fn join(&mut self, joiner: Joiner, settings: &Settings, turn: &mut Turn) {
        if !self.has_room_for(&joiner.member_id, settings) {
            probe!("group.full");
            turn.refuse_join(joiner.ticket, "", ErrorCode::GROUP_MAX_SIZE_REACHED);
            self.expel(&joiner.member_id.into(), turn);
            return self.complete_join_if_ready(turn);
        }
        if !self.can_talk_to(&joiner) {
            return turn.refuse_join(
                joiner.ticket,
                &joiner.member_id,
                ErrorCode::INCONSISTENT_GROUP_PROTOCOL,
            );
        }
        if joiner.member_id.is_empty() {
            return self.join_without_id(joiner, settings, turn);
        }
        if let Some(id) = self.pending.get(joiner.member_id.as_str()).cloned() {
            if joiner.instance_id.is_some() {
                // The id was given to a dynamic member. Kafka has no better code for this either.
                return turn.refuse_join(joiner.ticket, "", ErrorCode::UNKNOWN_SERVER_ERROR);
            }
            return self.admit(id, joiner, settings, turn);
        }
        match self.roster.identify(&joiner.member_id, joiner.instance_id.as_deref()) {
            Ok(id) => self.rejoin(&id, joiner, settings, turn),
            Err(code) => turn.refuse_join(joiner.ticket, &joiner.member_id, code),
        }
    }

    fn has_room_for(&self, id: &str, settings: &Settings) -> bool {
        let member = self.roster.get(id);
        match self.phase {
            Phase::Empty => true,
            // Places go to those who join first, which is how a group that is too large shrinks.
            Phase::Joining(_) => {
                member.is_some_and(Member::has_joined) || self.roster.joined() < settings.max_group_size
            }
            Phase::Syncing | Phase::Stable => member.is_some() || self.roster.len() < settings.max_group_size,
        }
    }

    fn can_talk_to(&self, joiner: &Joiner) -> bool {
        let same_type = match self.phase {
            Phase::Empty => !joiner.protocol_type.is_empty(),
            _ => self.protocol_type() == Some(&joiner.protocol_type),
        };
        same_type && joiner.terms.protocols.names().any(|name| self.roster.all_speak(name))
    }

    fn join_without_id(&mut self, joiner: Joiner, settings: &Settings, turn: &mut Turn) {
        let id = joiner.fresh_id();
        let predecessor = joiner.instance_id.as_ref().and_then(|instance| self.roster.holder_of(instance));
        if let Some(predecessor) = predecessor.cloned() {
            self.replace_static_member(&predecessor, id, joiner, settings, turn);
        } else if joiner.instance_id.is_some() || joiner.version < MEMBER_ID_COMES_FIRST {
            self.admit(id, joiner, settings, turn);
        } else if self.pending.len() >= MAX_PENDING_MEMBERS {
            turn.refuse_join(joiner.ticket, "", ErrorCode::COORDINATOR_NOT_AVAILABLE);
        } else {
            turn.refuse_join(joiner.ticket, &id, ErrorCode::MEMBER_ID_REQUIRED);
            let deadline = turn.now.instant + millis(joiner.terms.session_timeout_ms);
            self.timers.set(Timer::Session(id.clone()), deadline);
            self.pending.insert(id);
        }
    }

    fn admit(&mut self, id: MemberId, joiner: Joiner, settings: &Settings, turn: &mut Turn) {
        if let Phase::Joining(Some(delay)) = &mut self.phase {
            delay.saw_newcomer = true;
        }
        self.protocol_type = Some(joiner.protocol_type);
        let mut member = Member::new(joiner.instance_id, joiner.client, joiner.terms);
        member.is_new = true;
        self.pending.remove(&id);
        self.roster.insert(id.clone(), member);
        self.timers.set(Timer::Session(id.clone()), turn.now.instant + NEW_MEMBER_TIMEOUT);
        self.park_join(&id, joiner.ticket, settings, turn);
    }

    fn rejoin(&mut self, id: &MemberId, joiner: Joiner, settings: &Settings, turn: &mut Turn) {
        let unchanged =
            self.roster.get(id).is_some_and(|member| member.terms().protocols == joiner.terms.protocols);
        let missed_the_reply = match self.phase {
            Phase::Syncing => unchanged,
            // A leader rejoins to have a new assignment made, for instance when a topic has grown.
            Phase::Stable => unchanged && !self.roster.is_leader(id),
            Phase::Empty | Phase::Joining(_) => false,
        };
        if missed_the_reply {
            probe!("group.join_repeated");
            return turn.answer_join(joiner.ticket, self.join_response(id));
        }
        self.roster.set_terms(id, joiner.terms);
        self.park_join(id, joiner.ticket, settings, turn);
    }

    /// Holds a member's join until the next generation, and sees to it that there is one.
    pub(super) fn park_join(&mut self, id: &str, ticket: Ticket, settings: &Settings, turn: &mut Turn) {
        if let Some(superseded) = self.roster.swap_join(id, Some(ticket)) {
            probe!("group.join_superseded");
            turn.refuse_join(superseded, id, ErrorCode::REBALANCE_IN_PROGRESS);
        }
        self.rebalance(settings, turn);
    }

    /// The current generation as `id` sees it. Only the leader learns of the other members.
    pub(super) fn join_response(&self, id: &str) -> JoinGroupResponse {
        let mut response = JoinGroupResponse {
            generation_id: self.generation,
            protocol_type: self.protocol_type.clone(),
            protocol_name: self.protocol.clone(),
            leader: self.roster.leader().unwrap_or_default().to_owned(),
            member_id: id.to_owned(),
            ..Default::default()
        };
        if self.roster.is_leader(id) {
            response.members.extend(self.roster.iter().map(|(id, member)| JoinGroupResponseMember {
                member_id: id.to_string(),
                group_instance_id: member.instance_id().map(str::to_owned),
                metadata: member.terms().protocols.metadata(self.protocol.as_deref()),
            }));
        }
        response
    }
}
