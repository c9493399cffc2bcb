//! The members of a group, with the tallies that spare each request a walk over all of them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;
use klamm_clock::millis;
use klamm_protocol::ErrorCode;

use super::{Client, MemberId};
use crate::Ticket;

/// What a member asks for when it joins.
#[derive(Clone, Debug)]
pub(crate) struct Terms {
    pub session_timeout_ms: i32,
    pub rebalance_timeout_ms: i32,
    pub protocols: Protocols,
}

/// The protocols that a member speaks, each once, its favourite first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Protocols(Vec<(String, Bytes)>);

impl Protocols {
    pub fn new<'a>(offered: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> Self {
        let mut seen = BTreeSet::new();
        let distinct = offered.into_iter().filter(|(name, _)| seen.insert(*name));
        // Copied, so that a member does not keep alive the buffer that its request came in.
        Self(distinct.map(|(name, metadata)| (name.to_owned(), Bytes::copy_from_slice(metadata))).collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = &(String, Bytes)> {
        self.0.iter()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| name.as_str())
    }

    pub fn metadata(&self, protocol: Option<&str>) -> Bytes {
        let found = self.0.iter().find(|(name, _)| Some(name.as_str()) == protocol);
        found.map(|(_, metadata)| metadata.clone()).unwrap_or_default()
    }
}

#[derive(Debug)]
pub(super) struct Member {
    /// Set for a static member (KIP-345).
    instance_id: Option<String>,
    terms: Terms,
    pub client: Client,
    pub assignment: Bytes,
    /// Has not been in a generation yet.
    pub is_new: bool,
    pub parked_sync: Option<Ticket>,
    parked_join: Option<Ticket>,
}

impl Member {
    pub fn new(instance_id: Option<String>, client: Client, terms: Terms) -> Self {
        let assignment = Bytes::new();
        Self { instance_id, terms, client, assignment, is_new: false, parked_sync: None, parked_join: None }
    }

    pub fn instance_id(&self) -> Option<&str> {
        self.instance_id.as_deref()
    }

    pub fn terms(&self) -> &Terms {
        &self.terms
    }

    pub fn has_joined(&self) -> bool {
        self.parked_join.is_some()
    }
}

#[derive(Debug, Default)]
pub(super) struct Roster {
    members: BTreeMap<MemberId, Member>,
    /// A member, unless there is none.
    leader: Option<MemberId>,
    by_instance: BTreeMap<String, MemberId>,
    /// How many members speak each protocol.
    speakers: BTreeMap<String, usize>,
    /// How many members have a join parked.
    joined: usize,
}

impl Roster {
    pub fn len(&self) -> usize {
        self.members.len()
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub fn joined(&self) -> usize {
        self.joined
    }

    pub fn get(&self, id: &str) -> Option<&Member> {
        self.members.get(id)
    }

    pub fn get_mut(&mut self, id: &str) -> Option<&mut Member> {
        self.members.get_mut(id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&MemberId, &Member)> {
        self.members.iter()
    }

    pub fn ids(&self) -> Vec<MemberId> {
        self.members.keys().cloned().collect()
    }

    pub fn leader(&self) -> Option<&str> {
        self.leader.as_deref()
    }

    pub fn is_leader(&self, id: &str) -> bool {
        self.leader() == Some(id)
    }

    pub fn holder_of(&self, instance_id: &str) -> Option<&MemberId> {
        self.by_instance.get(instance_id)
    }

    /// Finds the member that a request speaks for. An instance id that has passed to another member
    /// fences the sender.
    pub fn identify(&self, id: &str, instance_id: Option<&str>) -> Result<MemberId, ErrorCode> {
        if let Some(instance_id) = instance_id {
            let holder = self.holder_of(instance_id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
            if **holder != *id {
                return Err(ErrorCode::FENCED_INSTANCE_ID);
            }
        }
        self.members.get_key_value(id).map(|(id, _)| id.clone()).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)
    }

    /// Adds a member. The first becomes the leader.
    pub fn insert(&mut self, id: MemberId, member: Member) {
        assert!(!self.members.contains_key(&id) && !member.has_joined());
        if let Some(instance_id) = &member.instance_id {
            self.by_instance.insert(instance_id.clone(), id.clone());
        }
        count_in(&mut self.speakers, &member.terms.protocols);
        self.leader.get_or_insert_with(|| id.clone());
        self.members.insert(id, member);
    }

    /// Removes a member whose join, if it had one parked, has been taken.
    pub fn remove(&mut self, id: &str) -> Option<Member> {
        let member = self.members.remove(id)?;
        assert!(!member.has_joined(), "a parked join would never be answered");
        count_out(&mut self.speakers, &member.terms.protocols);
        // A log written by an old Kafka can give one instance id to two members.
        if let Some(instance_id) = &member.instance_id
            && self.holder_of(instance_id).is_some_and(|holder| **holder == *id)
        {
            self.by_instance.remove(instance_id);
        }
        if self.is_leader(id) {
            self.leader = self.members.keys().next().cloned();
        }
        Some(member)
    }

    /// Gives a member another id. A leader stays the leader.
    pub fn rename(&mut self, old: &str, new: MemberId) {
        let was_leader = self.is_leader(old);
        let member = self.remove(old).expect("only a member is renamed");
        self.insert(new.clone(), member);
        if was_leader {
            self.leader = Some(new);
        }
    }

    /// Returns the terms that the member had before.
    pub fn set_terms(&mut self, id: &str, terms: Terms) -> Terms {
        let member = self.members.get_mut(id).expect("only a member has terms");
        count_out(&mut self.speakers, &member.terms.protocols);
        count_in(&mut self.speakers, &terms.protocols);
        std::mem::replace(&mut member.terms, terms)
    }

    /// Parks a member's join, or with `None` takes it. Returns the one that was parked before.
    pub fn swap_join(&mut self, id: &str, ticket: Option<Ticket>) -> Option<Ticket> {
        let before = std::mem::replace(&mut self.members.get_mut(id)?.parked_join, ticket);
        self.joined = self.joined + usize::from(ticket.is_some()) - usize::from(before.is_some());
        before
    }

    /// Makes `id` the leader, if it is a member.
    pub fn prefer_leader(&mut self, id: &str) {
        if let Some((id, _)) = self.members.get_key_value(id) {
            self.leader = Some(id.clone());
        }
    }

    /// Makes sure that the leader is a member that has joined. False if none has.
    pub fn elect_joined_leader(&mut self) -> bool {
        let incumbent = self.leader.as_ref().and_then(|id| self.members.get_key_value(id));
        let elected = incumbent.into_iter().chain(&self.members).find(|(_, member)| member.has_joined());
        let Some((id, _)) = elected else { return false };
        self.leader = Some(id.clone());
        true
    }

    pub fn all_speak(&self, protocol: &str) -> bool {
        self.speakers.get(protocol).copied().unwrap_or(0) == self.members.len()
    }

    /// Each member votes for its favourite among the protocols that all speak.
    pub fn elect_protocol(&self) -> Option<String> {
        let mut votes = BTreeMap::<&str, usize>::new();
        for member in self.members.values() {
            if let Some(name) = member.terms.protocols.names().find(|name| self.all_speak(name)) {
                *votes.entry(name).or_default() += 1;
            }
        }
        votes.into_iter().min_by_key(|(_, count)| Reverse(*count)).map(|(name, _)| name.to_owned())
    }

    /// The group waits as long as its slowest member needs.
    pub fn rebalance_timeout(&self) -> Duration {
        millis(self.members.values().map(|member| member.terms.rebalance_timeout_ms).max().unwrap_or(0))
    }
}

fn count_in(speakers: &mut BTreeMap<String, usize>, protocols: &Protocols) {
    for name in protocols.names() {
        *speakers.entry(name.to_owned()).or_default() += 1;
    }
}

fn count_out(speakers: &mut BTreeMap<String, usize>, protocols: &Protocols) {
    for name in protocols.names() {
        let count = speakers.get_mut(name).expect("every protocol of a member was counted");
        *count -= 1;
        if *count == 0 {
            speakers.remove(name);
        }
    }
}
