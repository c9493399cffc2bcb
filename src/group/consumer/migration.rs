//! A live group's move from the classic protocol, and back. Offsets stay, and so do members and their partitions.
//!
//! Each move is one batch: the tombstones of the one kind of group, then the records of the other.

use std::cmp::Reverse;
use std::sync::Arc;

use bytes::Bytes;
use klamm_hooks::probe;
use klamm_protocol::messages::{ConsumerProtocolAssignment, ConsumerProtocolSubscription};
use klamm_protocol::records::consumer_group::{
    ClassicMemberMetadata, ConsumerGroupMetadataValue, ConsumerGroupTargetAssignmentMetadataValue,
};
use klamm_protocol::{ErrorCode, Refusal};
use tracing::info;

use super::classic_member::{classic_protocols, owned_by, read_embedded};
use super::member::{Grants, Holding, Partitions, Profile, Subscription, of_topic};
use super::{Change, ConsumerGroup, Draft, MemberId, Timer};
use crate::classic::{ClassicGroup, Migrant, Protocols, Terms};
use crate::{Coordinator, Record, Settings, Topics, Turn};

impl Coordinator {
    /// A group to take the place of the classic one of this id, if there is one. Nothing is written yet.
    pub(super) fn found_consumer_group(
        &self,
        id: &str,
        turn: &Turn,
    ) -> Result<(ConsumerGroup, Draft), Refusal> {
        let (mut group, mut draft) = (ConsumerGroup::new(id.into()), Draft::default());
        let Some(classic) = self.groups.get(id) else { return Ok((group, draft)) };
        draft.records.push(Record::Group { group: Arc::clone(classic.id()), value: None });
        if !classic.is_empty() {
            group.adopt(classic, &self.settings, turn.topics, &mut draft).map_err(|reason| {
                let message =
                    format!("Cannot upgrade classic group {id:.255} to consumer group because {reason}.");
                // librdkafka shows only the code.
                info!("group {id:?} cannot move to the consumer protocol, because {reason}");
                Refusal::new(ErrorCode::GROUP_ID_NOT_FOUND, message)
            })?;
        }
        Ok((group, draft))
    }

    /// Once its first records are written.
    pub(super) fn install_consumer_group(&mut self, mut group: ConsumerGroup, turn: &mut Turn) {
        self.start_retention_timer(turn.now);
        let id = Arc::clone(group.id());
        if let Some(classic) = self.groups.remove(&id).filter(|classic| !classic.is_empty()) {
            probe!("group.upgraded");
            info!("group {id:?} moves to the consumer protocol");
            classic.dissolve(turn);
        }
        group.start_sessions(turn);
        self.consumer_groups.insert(Arc::clone(&id), group);
        self.with_consumer_group(&id, |_, _| ());
    }

    /// Makes the group a classic one, if its members allow it and `leaver` is on its way out or nothing is in flux.
    pub(super) fn downgrade(&mut self, id: &str, leaver: Option<&MemberId>, turn: &mut Turn) -> bool {
        let group = &self.consumer_groups[id];
        let Some(mut classic) = group.as_classic(leaver, &self.settings, turn) else { return false };
        let mut records = group.tombstones();
        records.push(classic.record());
        if turn.journal.write(&records).is_err() {
            return false;
        }
        probe!("group.downgraded");
        info!("group {id:?} moves to the classic protocol");
        classic.resume(&self.settings, turn);
        if let Some(leaver) = leaver {
            classic.see_off(leaver, &self.settings, turn);
        }
        self.consumer_groups.remove(id);
        self.groups.insert(Arc::clone(classic.id()), classic);
        self.with_group(id, |_, _| ());
        true
    }
}

impl ConsumerGroup {
    fn adopt(
        &mut self,
        classic: &ClassicGroup,
        settings: &Settings,
        topics: &dyn Topics,
        draft: &mut Draft,
    ) -> Result<(), &'static str> {
        if !settings.allows_upgrade {
            return Err("group.consumer.migration.policy does not allow it");
        }
        if !classic.is_of_consumers() {
            return Err("its members are not consumers");
        }
        if classic.size() > settings.max_consumer_group_size {
            return Err("it has more members than group.consumer.max.size");
        }
        let (epoch, mut members, mut claimed) = (classic.generation(), Vec::new(), Partitions::new());
        for migrant in classic.migrants() {
            let subscription = read_subscription(&migrant, classic.protocol())?;
            let mut target = read_assignment(&migrant.assignment, topics)?;
            target.retain(|partition| claimed.insert(*partition));
            members.push((migrant, subscription, target));
        }

        // Of two that say they own a partition, one has been away.
        members.sort_by_key(|(_, subscription, _)| Reverse(subscription.generation_id));
        for (migrant, subscription, target) in members {
            // A cooperative member goes on consuming through a rebalance, which has no assignment to show for it.
            let kept =
                owned_by(&subscription, topics).into_iter().filter(|partition| claimed.insert(*partition));
            let assigned = target.iter().copied().chain(kept).map(|partition| (partition, epoch)).collect();
            let holding = Holding {
                epoch,
                previous_epoch: epoch,
                assigned,
                revoking: Grants::new(),
                is_waiting: false,
            };
            let profile = Profile {
                instance_id: migrant.instance_id,
                rack_id: subscription.rack_id.filter(|rack| !rack.is_empty()),
                client: migrant.client,
                subscription: Arc::new(Subscription::new(&subscription.topics, None)),
                rebalance_timeout_ms: migrant.terms.rebalance_timeout_ms,
                assignor: None,
                classic: Some(ClassicMemberMetadata {
                    session_timeout_ms: migrant.terms.session_timeout_ms,
                    supported_protocols: classic_protocols(&migrant.terms.protocols),
                }),
            };
            self.change(Change::Member(migrant.id.clone(), Some(profile)), draft);
            self.change(Change::Target(migrant.id.clone(), Some(target)), draft);
            self.change(Change::Holding(migrant.id, Some(holding)), draft);
        }
        // A hash that says "no topics", so that a new epoch follows even if the newcomer changes nothing.
        self.change(Change::Epoch(Some(ConsumerGroupMetadataValue { epoch, metadata_hash: 0 })), draft);
        let target_epoch =
            ConsumerGroupTargetAssignmentMetadataValue { assignment_epoch: epoch, assignment_timestamp: 0 };
        self.change(Change::TargetEpoch(Some(target_epoch)), draft);
        Ok(())
    }

    /// The leaver is still in it, as the record of a classic group has a leaver until the next generation settles.
    /// That way a successor of this coordinator rebalances too.
    fn as_classic(
        &self,
        leaver: Option<&MemberId>,
        settings: &Settings,
        turn: &Turn,
    ) -> Option<ClassicGroup> {
        let members = &self.stored.members;
        let leaving = leaver.map(|id| &members[id]);
        let staying = members.len() - usize::from(leaver.is_some());
        let classic =
            self.tallies.classic_members - usize::from(leaving.is_some_and(|one| one.classic.is_some()));
        let is_at_rest =
            || self.is_stable() && !members.keys().any(|id| self.timers.is_set(&Timer::Sync(id.clone())));
        if !settings.allows_downgrade
            || classic != staying
            || !(1..=settings.max_group_size).contains(&staying)
            || !(leaver.is_some() || is_at_rest())
        {
            return None;
        }
        let migrant = |(id, profile): (&MemberId, &Profile)| {
            let offered = profile.classic.iter().flat_map(|terms| &terms.supported_protocols);
            let session_timeout = self.session_timeout(profile, turn);
            Migrant {
                id: id.clone(),
                instance_id: profile.instance_id.clone(),
                client: profile.client.clone(),
                terms: Terms {
                    session_timeout_ms: session_timeout.as_millis().try_into().unwrap_or(i32::MAX),
                    rebalance_timeout_ms: profile.rebalance_timeout_ms,
                    protocols: Protocols::new(offered.map(|protocol| (&*protocol.name, &*protocol.metadata))),
                },
                assignment: self.classic_assignment(id, turn.topics),
            }
        };
        let stayers = members.iter().filter(|(id, _)| Some(*id) != leaver).map(migrant).collect();
        let leaver = leaver.zip(leaving).map(migrant);
        ClassicGroup::of_migrants(Arc::clone(&self.id), self.epoch(), stayers, leaver, turn.now)
    }
}

const MALFORMED: &str = "a member's subscription or assignment is malformed";

/// In a rebalance, a member may no longer offer the protocol of the last generation.
fn read_subscription(
    migrant: &Migrant,
    protocol: Option<&str>,
) -> Result<ConsumerProtocolSubscription, &'static str> {
    let protocols = &migrant.terms.protocols;
    let name = protocols.names().find(|name| Some(*name) == protocol).or_else(|| protocols.names().next());
    read_embedded(&protocols.metadata(name)).ok_or(MALFORMED)
}

fn read_assignment(bytes: &Bytes, topics: &dyn Topics) -> Result<Partitions, &'static str> {
    if bytes.is_empty() {
        return Ok(Partitions::new());
    }
    let assignment: ConsumerProtocolAssignment = read_embedded(bytes).ok_or(MALFORMED)?;
    if assignment.user_data.is_some_and(|data| !data.is_empty()) {
        return Err(
            "its assignor sends data of its own, which would be lost; move to a standard assignor first",
        );
    }
    let assigned = assignment.assigned_partitions.iter();
    Ok(assigned
        .filter_map(|one| Some(of_topic(topics.id_of(&one.topic)?, &one.partitions)))
        .flatten()
        .collect())
}
