//! A group as its record holds it: one settled generation, with members and their assignments.
//!
//! A rebalance under way is not stored. A coordinator that takes over starts from the last settled
//! generation, and members that are further on are told to join again.

use std::sync::Arc;

use bytes::Bytes;
use klamm_clock::Now;
use klamm_hooks::probe;
use klamm_protocol::records::group::{GroupMetadataValue, MemberMetadata};

use super::roster::{Member, Protocols, Terms};
use super::{ClassicGroup, Client, Phase};
use crate::{Record, Settings, TooLarge, Turn};

/// The record that brings a group into being.
pub(crate) fn empty_group_record(id: Arc<str>, now: Now) -> Record {
    let mut group = ClassicGroup::new(id);
    group.enter(Phase::Empty, now);
    group.record()
}

impl ClassicGroup {
    pub(super) fn store(&self, turn: &mut Turn) -> Result<(), TooLarge> {
        assert!(matches!(self.phase, Phase::Empty | Phase::Stable));
        turn.journal.write(&[self.record()])
    }

    pub fn record(&self) -> Record {
        let members = self.roster.iter().map(|(id, member)| MemberMetadata {
            member_id: id.to_string(),
            group_instance_id: member.instance_id().map(str::to_owned),
            client_id: member.client.id.clone(),
            client_host: member.client.host.clone(),
            rebalance_timeout: member.terms().rebalance_timeout_ms,
            session_timeout: member.terms().session_timeout_ms,
            subscription: member.terms().protocols.metadata(self.protocol.as_deref()),
            assignment: member.assignment.clone(),
        });
        let value = GroupMetadataValue {
            protocol_type: self.protocol_type.clone().unwrap_or_default(),
            generation: self.generation,
            protocol: self.protocol.clone(),
            leader: self.roster.leader().map(str::to_owned),
            current_state_timestamp: self.phase_since_ms.unwrap_or(-1),
            members: members.collect(),
        };
        Record::Group { group: self.id.clone(), value: Some(value) }
    }

    /// The group that a record describes. No timer runs until [`resume`](Self::resume).
    pub fn restore(id: Arc<str>, value: GroupMetadataValue) -> Self {
        let mut group = Self::new(id);
        group.generation = value.generation;
        group.protocol_type = Some(value.protocol_type).filter(|name| !name.is_empty());
        group.phase_since_ms = Some(value.current_state_timestamp).filter(|ms| *ms != -1);
        let protocol = value.protocol.unwrap_or_default();
        for stored in value.members {
            let terms = Terms {
                session_timeout_ms: stored.session_timeout,
                rebalance_timeout_ms: match stored.rebalance_timeout {
                    -1 => stored.session_timeout,
                    timeout => timeout,
                },
                protocols: Protocols::new([(&*protocol, &*stored.subscription)]),
            };
            let client = Client { id: stored.client_id, host: stored.client_host };
            let mut member = Member::new(stored.group_instance_id, client, terms);
            member.assignment = Bytes::copy_from_slice(&stored.assignment);
            group.roster.remove(&stored.member_id);
            group.roster.insert(stored.member_id.into(), member);
        }
        if !group.roster.is_empty() {
            group.phase = Phase::Stable;
            group.protocol = Some(protocol);
            group.roster.prefer_leader(&value.leader.unwrap_or_default());
        }
        group.subscribed = group.read_subscriptions();
        group
    }

    /// Gives every restored member a whole session in which to find its new coordinator.
    pub fn resume(&mut self, settings: &Settings, turn: &mut Turn) {
        for id in self.roster.ids() {
            self.renew_session(&id, turn.now);
        }
        if self.roster.len() > settings.max_group_size {
            probe!("group.loaded_too_large");
            self.rebalance(settings, turn);
        }
    }
}
