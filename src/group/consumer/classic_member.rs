//! Members that speak the classic protocol in a group of the consumer protocol.
//!
//! The coordinator plays a rebalance for each alone. A heartbeat tells it to join again, the join reports what it
//! owns, and the sync brings its assignment. Its generation is its member epoch, and it never leads.

use std::sync::Arc;

use bytes::Bytes;
use klamm_clock::millis;
use klamm_protocol::codec::Message;
use klamm_protocol::messages::{
    ConsumerProtocolAssignment, ConsumerProtocolAssignmentTopicPartition, ConsumerProtocolSubscription,
    HeartbeatRequest, JoinGroupRequest, JoinGroupResponse, MemberIdentity, SyncGroupRequest,
    SyncGroupResponse,
};
use klamm_protocol::records::consumer_group::{ClassicMemberMetadata, ClassicProtocol};
use klamm_protocol::{ErrorCode, Uuid};

use super::member::{Partitions, Profile, Subscription, by_topic, of_topic};
use super::{ConsumerGroup, Draft, MemberId, Timer};
use crate::classic::{CONSUMER, MEMBER_ID_COMES_FIRST, Protocols};
use crate::record::{prefixed, take_prefix};
use crate::{Client, Coordinator, Settings, Topics, Turn};

impl Coordinator {
    /// The group must exist.
    pub(crate) fn sync_with_consumer_group(
        &mut self,
        request: &SyncGroupRequest,
        turn: &mut Turn,
    ) -> Result<SyncGroupResponse, ErrorCode> {
        let synced =
            self.with_consumer_group(&request.group_id, |group, _| group.classic_sync(request, turn));
        let response = synced.expect("the caller has found the group")?;
        self.downgrade(&request.group_id, None, turn);
        Ok(response)
    }

    /// The group must exist. It may be a classic one afterwards.
    pub(crate) fn leave_consumer_group(
        &mut self,
        id: &str,
        leaver: &MemberIdentity,
        turn: &mut Turn,
    ) -> Result<(), ErrorCode> {
        let (group, instance_id) = (&self.consumer_groups[id], leaver.group_instance_id.as_deref());
        let member = match instance_id.and_then(|instance_id| group.holder_of(instance_id)) {
            // An operator removes a static member by its instance id alone.
            Some(holder) if leaver.member_id.is_empty() => Arc::clone(holder),
            _ => group.identify(&leaver.member_id, instance_id).map_err(|refusal| refusal.code)?,
        };
        Ok(self.evict(id, &member, turn)?)
    }
}

impl ConsumerGroup {
    pub fn classic_join(
        &mut self,
        request: &JoinGroupRequest,
        version: i16,
        client: Client,
        entropy: u128,
        settings: &Settings,
        turn: &mut Turn,
    ) -> Result<JoinGroupResponse, ErrorCode> {
        let (instance_id, is_new) = (request.group_instance_id.as_deref(), request.member_id.is_empty());
        let id: MemberId = if is_new {
            Uuid::from_random(entropy).to_string().into()
        } else {
            request.member_id.as_str().into()
        };
        self.check_room(&id, instance_id, settings).map_err(|refusal| refusal.code)?;
        let protocols =
            Protocols::new(request.protocols.iter().map(|offer| (&*offer.name, &*offer.metadata)));
        let is_shared =
            |name: &str| self.tallies.classic_protocols.count(name) >= self.tallies.classic_members;
        if request.protocol_type != CONSUMER || !protocols.names().any(is_shared) {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        let protocols = classic_protocols(&protocols);
        let subscription: ConsumerProtocolSubscription =
            read_embedded(&protocols[0].metadata).ok_or(ErrorCode::INCONSISTENT_GROUP_PROTOCOL)?;
        if is_new && instance_id.is_none() && version >= MEMBER_ID_COMES_FIRST {
            let (error_code, member_id) = (ErrorCode::MEMBER_ID_REQUIRED, id.to_string());
            return Ok(JoinGroupResponse { error_code, member_id, ..Default::default() });
        }
        if !is_new && instance_id.is_some() {
            self.identify(&id, instance_id).map_err(|refusal| refusal.code)?;
        }

        let mut draft = Draft::default();
        self.take_over(&id, instance_id, &mut draft);
        let protocol_name = Some(protocols[0].name.clone());
        let rebalance_timeout_ms =
            if version == 0 { request.session_timeout_ms } else { request.rebalance_timeout_ms };
        let before = self.stored.members.get(&id);
        let profile = Profile {
            instance_id: request.group_instance_id.clone().or_else(|| before?.instance_id.clone()),
            rack_id: subscription.rack_id.clone().filter(|rack| !rack.is_empty()),
            client,
            subscription: Arc::new(Subscription::new(&subscription.topics, None)),
            rebalance_timeout_ms,
            assignor: None,
            classic: Some(ClassicMemberMetadata {
                session_timeout_ms: request.session_timeout_ms,
                supported_protocols: protocols,
            }),
        };
        let resubscribed = self.set_profile(&id, profile, &mut draft);
        self.review(resubscribed, settings, turn, &mut draft);
        self.reconcile(
            &id,
            Some(&owned_by(&subscription, turn.topics)),
            resubscribed,
            turn.topics,
            &mut draft,
        );
        self.commit(draft, turn)?;

        self.renew_session(&id, turn);
        self.timers.cancel(&Timer::Join(id.clone()));
        self.timers.set(Timer::Sync(id.clone()), turn.now.instant + millis(rebalance_timeout_ms));
        Ok(JoinGroupResponse {
            generation_id: self.holding(&id).epoch,
            protocol_type: Some(CONSUMER.to_owned()),
            protocol_name,
            member_id: id.to_string(),
            ..Default::default()
        })
    }

    fn classic_sync(
        &mut self,
        request: &SyncGroupRequest,
        turn: &Turn,
    ) -> Result<SyncGroupResponse, ErrorCode> {
        let id = self.check_classic(
            &request.member_id,
            request.group_instance_id.as_deref(),
            request.generation_id,
        )?;
        let profile = &self.stored.members[&id];
        // Any of its own: a sync may follow a join that the group answered before it changed protocols.
        let is_spoken = |name: &str| profile.classic_protocols().any(|spoken| spoken == name);
        if request.protocol_type.as_deref().is_some_and(|kind| kind != CONSUMER)
            || request.protocol_name.as_deref().is_some_and(|name| !is_spoken(name))
        {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        self.timers.cancel(&Timer::Sync(id.clone()));
        self.renew_session(&id, turn);
        let holding = self.holding(&id);
        if holding.epoch != self.target_epoch() && holding.revoking.is_empty() {
            return Err(self.call_to_rejoin(&id, turn));
        }
        Ok(SyncGroupResponse {
            protocol_type: request.protocol_type.clone(),
            protocol_name: request.protocol_name.clone(),
            assignment: self.classic_assignment(&id, turn.topics),
            ..Default::default()
        })
    }

    /// Writes nothing, so it is answered even while the log cannot commit.
    pub fn classic_heartbeat(&mut self, request: &HeartbeatRequest, turn: &Turn) -> Result<(), ErrorCode> {
        let id = self.check_classic(
            &request.member_id,
            request.group_instance_id.as_deref(),
            request.generation_id,
        )?;
        self.renew_session(&id, turn);
        if self.needs_review(turn.topics) {
            self.timers.start(Timer::Review, turn.now.instant);
        }
        let holding = self.holding(&id);
        if holding.epoch != self.target_epoch() || !holding.revoking.is_empty() || self.has_waited_enough(&id)
        {
            return Err(self.call_to_rejoin(&id, turn));
        }
        Ok(())
    }

    fn check_classic(
        &self,
        id: &str,
        instance_id: Option<&str>,
        generation: i32,
    ) -> Result<MemberId, ErrorCode> {
        let id = self.identify(id, instance_id).map_err(|refusal| refusal.code)?;
        if self.stored.members[&id].classic.is_none() {
            return Err(ErrorCode::UNKNOWN_MEMBER_ID);
        }
        if generation == self.holding(&id).epoch { Ok(id) } else { Err(ErrorCode::ILLEGAL_GENERATION) }
    }

    fn call_to_rejoin(&mut self, id: &MemberId, turn: &Turn) -> ErrorCode {
        let timeout = millis(self.stored.members[id].rebalance_timeout_ms);
        self.timers.start(Timer::Join(id.clone()), turn.now.instant + timeout);
        ErrorCode::REBALANCE_IN_PROGRESS
    }

    /// In the version that the member's subscription has.
    pub(super) fn classic_assignment(&self, id: &str, topics: &dyn Topics) -> Bytes {
        let offered =
            self.stored.members[id].classic.iter().flat_map(|terms| &terms.supported_protocols).next();
        let version =
            offered.and_then(|protocol| take_prefix(&mut protocol.metadata.clone()).ok()).unwrap_or(0);
        let version = version.clamp(0, ConsumerProtocolAssignment::SCHEMA.versions.max);
        let assigned =
            by_topic(self.holding(id).assigned.keys()).into_iter().filter_map(|(topic, partitions)| {
                Some(ConsumerProtocolAssignmentTopicPartition {
                    topic: topics.name_of(topic)?.to_owned(),
                    partitions,
                })
            });
        let assignment =
            ConsumerProtocolAssignment { assigned_partitions: assigned.collect(), user_data: None };
        prefixed(version, &assignment, version)
    }
}

pub(super) fn classic_protocols(protocols: &Protocols) -> Vec<ClassicProtocol> {
    protocols
        .iter()
        .map(|(name, metadata)| ClassicProtocol { name: name.clone(), metadata: metadata.clone() })
        .collect()
}

/// A version after ours starts like our newest.
pub(super) fn read_embedded<M: Message>(bytes: &Bytes) -> Option<M> {
    let mut body = bytes.clone();
    let version = take_prefix(&mut body).ok()?;
    M::from_bytes(body, version.min(M::SCHEMA.versions.max)).ok()
}

pub(super) fn owned_by(subscription: &ConsumerProtocolSubscription, topics: &dyn Topics) -> Partitions {
    let owned = subscription.owned_partitions.iter();
    owned.filter_map(|one| Some(of_topic(topics.id_of(&one.topic)?, &one.partitions))).flatten().collect()
}
