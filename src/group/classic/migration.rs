//! A classic group's side of the move to the consumer protocol, and back (KIP-848).

use std::sync::Arc;

use bytes::Bytes;
use klamm_clock::Now;
use klamm_protocol::ErrorCode;
use klamm_protocol::messages::ConsumerProtocolSubscription;

use super::roster::Member;
use super::{CONSUMER, ClassicGroup, Client, MemberId, Phase, Protocols, Terms};
use crate::record::prefixed;
use crate::{Settings, Turn};

/// A member on its way from one kind of group to the other.
pub(crate) struct Migrant {
    pub id: MemberId,
    pub instance_id: Option<String>,
    pub client: Client,
    pub terms: Terms,
    pub assignment: Bytes,
}

impl ClassicGroup {
    pub fn generation(&self) -> i32 {
        self.generation
    }

    pub fn protocol(&self) -> Option<&str> {
        self.protocol.as_deref()
    }

    pub fn size(&self) -> usize {
        self.roster.len()
    }

    pub fn migrants(&self) -> impl Iterator<Item = Migrant> {
        self.roster.iter().map(|(id, member)| Migrant {
            id: id.clone(),
            instance_id: member.instance_id().map(str::to_owned),
            client: member.client.clone(),
            terms: member.terms().clone(),
            assignment: member.assignment.clone(),
        })
    }

    /// Tells whoever waits to join again, which will be with the group that has taken this one's place.
    pub fn dissolve(mut self, turn: &mut Turn) {
        for id in self.roster.ids() {
            self.refuse_parked(&id, &id, ErrorCode::REBALANCE_IN_PROGRESS, turn);
        }
    }

    /// A stable group of consumers, unless the `stayers` share no protocol.
    pub fn of_migrants(
        id: Arc<str>,
        generation: i32,
        stayers: Vec<Migrant>,
        leaver: Option<Migrant>,
        now: Now,
    ) -> Option<Self> {
        let mut group = Self { generation, protocol_type: Some(CONSUMER.to_owned()), ..Self::new(id) };
        stayers.into_iter().for_each(|migrant| group.settle(migrant));
        let protocol = group.roster.elect_protocol()?;
        if let Some(mut leaver) = leaver {
            // It may never have spoken this protocol, but every member of a record does.
            let nothing = prefixed(0, &ConsumerProtocolSubscription::default(), 0);
            leaver.terms.protocols = Protocols::new([(&*protocol, &*nothing)]);
            group.settle(leaver);
        }
        group.protocol = Some(protocol);
        group.subscribed = group.read_subscriptions();
        group.enter(Phase::Stable, now);
        Some(group)
    }

    fn settle(&mut self, migrant: Migrant) {
        let mut member = Member::new(migrant.instance_id, migrant.client, migrant.terms);
        member.assignment = migrant.assignment;
        self.roster.insert(migrant.id, member);
    }

    pub fn see_off(&mut self, leaver: &MemberId, settings: &Settings, turn: &mut Turn) {
        self.expel(leaver, turn);
        self.rebalance(settings, turn);
    }
}
