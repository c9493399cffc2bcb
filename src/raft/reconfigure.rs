//! Changing the voters of a dynamic quorum (KIP-853).
//!
//! Any two majorities of successive voter sets must overlap. So a change adds or removes one voter, and begins
//! only when the change before it and an entry of the leader's own epoch are committed.

use std::collections::BTreeSet;
use std::time::Duration;

use klamm_clock::Instant;
use klamm_hooks::{mutant, probe};
use klamm_protocol::{ErrorCode, LeaderEpoch, NodeId, Offset, Refusal};

use crate::role::Role;
use crate::{
    Body, ControlRecord, Endpoint, Failure, Peer, Raft, ReplicaKey, Request, Response, Settings, Ticket,
    Voter, VoterSet, membership,
};

/// A change whose requester waits.
#[derive(Debug)]
pub(crate) struct Change {
    pub(crate) ticket: Ticket,
    deadline: Instant,
    stage: Stage,
}

#[derive(Debug)]
enum Stage {
    /// The new voter is being asked which levels of `kraft.version` it supports.
    Vetting {
        voter: Voter,
        wait_for_commit: bool,
    },
    /// The voters that a removal would leave are being asked whether they are still there.
    Polling {
        remaining: VoterSet,
        answered: BTreeSet<NodeId>,
    },
    Committing(Offset),
}

impl Change {
    /// Whether it waits for that voter to acknowledge the leader's announcement.
    pub(crate) fn polls(&self, id: NodeId) -> bool {
        matches!(&self.stage, Stage::Polling { remaining, answered }
            if remaining.get(id).is_some() && !answered.contains(&id))
    }

    pub(crate) fn note_answer(&mut self, id: NodeId) {
        if let Stage::Polling { answered, .. } = &mut self.stage {
            answered.insert(id);
        }
    }
}

fn invalid(message: impl Into<String>) -> Refusal {
    Refusal::new(ErrorCode::INVALID_REQUEST, message)
}

/// Kafka's code for whatever may succeed if it is tried again.
fn not_yet(message: impl Into<String>) -> Refusal {
    Refusal::new(ErrorCode::REQUEST_TIMED_OUT, message)
}

fn not_found(key: ReplicaKey) -> Refusal {
    Refusal::new(ErrorCode::VOTER_NOT_FOUND, format!("No voter has {key}."))
}

fn no_majority_without(silent: ReplicaKey) -> Refusal {
    not_yet(format!(
        "The other voters would have no majority, since the leader does not hear from the one with {silent}. \
         Start that one, or remove it first."
    ))
}

/// One of the voters that are not there, if the others are no majority.
fn missed_for_majority(voters: &VoterSet, is_there: impl Fn(ReplicaKey) -> bool) -> Option<ReplicaKey> {
    let (there, missed): (Vec<_>, Vec<_>) =
        voters.iter().map(|voter| voter.key).partition(|&key| is_there(key));
    missed.first().copied().filter(|_| there.len() < voters.majority())
}

impl Raft {
    pub(crate) fn handle_add_voter(
        &mut self,
        ticket: Ticket,
        voter: Voter,
        timeout: Duration,
        wait_for_commit: bool,
    ) {
        match self.check_addition(&voter) {
            Ok(endpoint) => {
                let peer = Peer::Node(voter.key.id);
                self.exchanges.reset(peer);
                self.send(peer, endpoint, Request::KRaftVersions);
                self.begin_change(ticket, timeout, Stage::Vetting { voter, wait_for_commit });
            }
            Err(refusal) => self.conclude(ticket, Err(refusal)),
        }
    }

    fn check_addition(&mut self, voter: &Voter) -> Result<Endpoint, Refusal> {
        self.check_request(self.epoch(), voter.key)?;
        let endpoint = self.check_endpoints(voter)?;
        match self.changeable_voters()?.get(voter.key.id) {
            Some(twin) => {
                let message = format!("A voter has {} already. To replace it, remove it first.", twin.key);
                Err(Refusal::new(ErrorCode::DUPLICATE_VOTER, message))
            }
            None => Ok(endpoint),
        }
    }

    pub(crate) fn vet_new_voter(&mut self, peer: Peer, outcome: Result<Response, Failure>) {
        self.exchanges.reset(peer);
        // The answer may be for an earlier change, which has timed out.
        let is_vetting = |change: &mut Change| matches!(&change.stage, Stage::Vetting { voter, .. } if Peer::Node(voter.key.id) == peer);
        let Some(Change { ticket, deadline, stage: Stage::Vetting { voter, wait_for_commit } }) =
            self.office().change.take_if(is_vetting)
        else {
            return;
        };
        match self.add(voter, outcome) {
            Ok(offset) if wait_for_commit => {
                self.office().change = Some(Change { ticket, deadline, stage: Stage::Committing(offset) })
            }
            outcome => self.conclude(ticket, outcome.map(drop)),
        }
    }

    fn add(&mut self, mut voter: Voter, versions: Result<Response, Failure>) -> Result<Offset, Refusal> {
        let (key, level) = (voter.key, self.membership.kraft_version());
        let Ok(Response { body: Body::KRaftVersions(supported), .. }) = versions else {
            return Err(not_yet(format!("The leader cannot reach node {} at the given endpoint.", key.id)));
        };
        if !supported.contains(&level) {
            return Err(invalid(format!("Node {} does not support kraft.version {level}.", key.id)));
        }
        // A voter that is far behind or gone would hold up commits, and might cost the quorum its majority.
        let (now, patience) = (self.now.instant, self.patience());
        let caught_up = self.office().replicas.get(&key).and_then(|replica| replica.caught_up);
        if caught_up.is_none_or(|when| now - when.instant > patience) {
            return Err(not_yet(format!(
                "No node with {key} has caught up with the leader. Start it, and try again."
            )));
        }
        probe!("raft.voter_added");
        voter.kraft_versions = supported;
        let voters = self.changeable_voters()?.with(voter);
        Ok(self.append_voters(&voters))
    }

    /// New voters count from when their record is written. If most of them are gone, no leader can ever undo it. So
    /// the record waits until a majority of them has answered a request that was sent after this one came.
    pub(crate) fn handle_remove_voter(&mut self, ticket: Ticket, key: ReplicaKey) {
        match self.check_removal(key) {
            Ok(remaining) => {
                remaining.iter().for_each(|voter| self.exchanges.reset(Peer::Node(voter.key.id)));
                self.begin_change(
                    ticket,
                    self.patience(),
                    Stage::Polling { remaining, answered: BTreeSet::new() },
                );
            }
            Err(refusal) => self.conclude(ticket, Err(refusal)),
        }
    }

    /// The voters that would remain. A removal that counts on voters who have long been silent is refused at once.
    fn check_removal(&mut self, key: ReplicaKey) -> Result<VoterSet, Refusal> {
        self.check_request(self.epoch(), key)?;
        let voters = self.changeable_voters()?;
        voters.find(key).ok_or_else(|| not_found(key))?;
        let last = || Refusal::new(ErrorCode::VOTER_NOT_FOUND, "The only voter cannot be removed.");
        let remaining = voters.without(key.id).ok_or_else(last)?;
        let (own, now, patience) = (self.id(), self.now.instant, self.patience());
        let replicas = &self.office().replicas;
        let fetches = |key: ReplicaKey| replicas.get(&key).is_some_and(|it| now - it.heard_at <= patience);
        match missed_for_majority(&remaining, |key| key.id == own || fetches(key)) {
            Some(silent) => Err(no_majority_without(silent)),
            None => Ok(remaining),
        }
    }

    /// Writes the removal once enough voters have answered, and refuses it if they do not in time.
    ///
    /// A leader that removes itself leads on, without counting itself, until the record is committed.
    fn step_poll(&mut self) {
        let own = self.id();
        let Some(Change { ticket, deadline, stage: Stage::Polling { ref remaining, ref answered } }) =
            self.office().change
        else {
            return;
        };
        let missed = missed_for_majority(remaining, |key| key.id == own || answered.contains(&key.id));
        match missed.filter(|_| !mutant!("removal-trusts-last-fetch")) {
            None => {
                probe!("raft.voter_removed");
                let remaining = remaining.clone();
                let stage = Stage::Committing(self.append_voters(&remaining));
                self.office().change = Some(Change { ticket, deadline, stage });
            }
            Some(silent) if self.is_due(deadline) => {
                probe!("raft.removal_unanswered");
                self.office().change = None;
                self.conclude(ticket, Err(no_majority_without(silent)));
            }
            Some(_) => {}
        }
    }

    pub(crate) fn handle_update_voter(&mut self, ticket: Ticket, epoch: LeaderEpoch, voter: Voter) {
        let outcome = self.update(epoch, voter);
        self.conclude(ticket, outcome);
    }

    fn update(&mut self, epoch: LeaderEpoch, voter: Voter) -> Result<(), Refusal> {
        self.check_request(epoch, voter.key)?;
        self.check_endpoints(&voter)?;
        let level = self.membership.kraft_version();
        if *voter.kraft_versions.start() < 0 || !voter.kraft_versions.contains(&level) {
            return Err(invalid(format!("The voter does not support kraft.version {level}.")));
        }
        let listed = self.voter(voter.key).ok_or_else(|| not_found(voter.key))?;
        if level == 0 {
            self.office().reported.insert(voter.key.id, voter);
        } else if !listed.agrees_with(&voter) {
            let voters = self.changeable_voters()?.with(voter);
            self.append_voters(&voters);
        }
        Ok(())
    }

    /// Why this static quorum cannot be made dynamic now, if it is static and cannot.
    pub fn upgrade_obstacle(&self) -> Option<String> {
        (self.membership.kraft_version() == 0).then(|| self.upgraded_voters().err())?
    }

    /// Raises `kraft.version` to 1, which [`Self::upgrade_obstacle`] has allowed. The same nodes vote.
    pub fn upgrade(&mut self) {
        if self.membership.kraft_version() == 0 {
            let voters = self.upgraded_voters().expect("nothing stands in the way of the upgrade");
            // What is known of each voter goes over to its new key, or it would seem never to have fetched.
            let replicas = &mut self.office().replicas;
            for key in voters.iter().map(|voter| voter.key) {
                let progress = replicas.remove(&ReplicaKey { directory: None, ..key });
                replicas.extend(progress.map(|progress| (key, progress)));
            }
            self.append(vec![ControlRecord::batch(&membership::records(1, &voters), self.now.wall_ms)]);
        }
    }

    /// The configured voters, each with the directory id and the endpoints that it has reported.
    fn upgraded_voters(&self) -> Result<VoterSet, String> {
        let Role::Leader(leader) = &self.role else {
            return Err("this node does not lead the quorum".into());
        };
        let complete = |listed: &Voter| {
            let (id, local) = (listed.key.id, &self.settings.local);
            match if id == self.id() { Some(local) } else { leader.reported.get(&id) } {
                None => Err(format!(
                    "voter {id} has not told the leader its directory id; start it, and try again"
                )),
                Some(voter) if !voter.kraft_versions.contains(&1) => {
                    Err(format!("voter {id} does not support it"))
                }
                Some(voter) if voter.endpoints.is_empty() => Ok(Voter { key: voter.key, ..listed.clone() }),
                Some(voter) => Ok(voter.clone()),
            }
        };
        VoterSet::new(self.voters().map(complete).collect::<Result<Vec<_>, _>>()?)
            .map_err(|error| error.to_string())
    }

    /// What this follower has to ask the leader about its own entry. The leader of a static quorum is told of it
    /// once, for the sake of an upgrade.
    pub(crate) fn own_change(&self, has_reported: bool) -> Option<Request> {
        let Settings { local, is_controller, auto_join, fetch_timeout, .. } = &self.settings;
        let is_static = self.membership.kraft_version() == 0;
        if local.endpoints.is_empty() || !is_controller {
            return None;
        }
        if self.is_voter() {
            let is_owed = (is_static && !has_reported) || self.is_listed_wrongly();
            return is_owed.then(|| Request::UpdateVoter { epoch: self.epoch(), voter: local.clone() });
        }
        if !auto_join || is_static || self.quorum_high_watermark? > self.high_watermark {
            return None;
        }
        Some(match self.membership.voters()?.get(self.id()) {
            Some(on_old_disk) => Request::RemoveVoter(on_old_disk.key),
            // The commit may need this node's next fetch, which waits for the reply.
            None => Request::AddVoter {
                voter: local.clone(),
                timeout: *fetch_timeout / 2,
                wait_for_commit: false,
            },
        })
    }

    /// Whether the voter set has this node's endpoints or versions wrong. A node that does not know its own
    /// endpoints keeps the ones that it is listed with.
    fn is_listed_wrongly(&self) -> bool {
        let local = &self.settings.local;
        self.membership.kraft_version() > 0
            && self.is_voter()
            && !local.endpoints.is_empty()
            && self.voter(local.key).is_some_and(|listed| !listed.agrees_with(local))
    }

    /// The records with which a new leader opens its epoch if the log lacks the voters, or has the leader wrong.
    /// Neither changes who votes.
    pub(crate) fn restate_voters(&self) -> Vec<ControlRecord> {
        let level = self.membership.kraft_version();
        match self.membership.voters() {
            Some(voters) if self.is_listed_wrongly() => {
                membership::records(level, &voters.with(self.settings.local.clone()))
            }
            Some(voters) if self.membership.changed_at() == Some(Offset::NONE) => {
                membership::records(level, voters)
            }
            _ => Vec::new(),
        }
    }

    pub(crate) fn step_change(&mut self) {
        self.step_poll();
        let high_watermark = self.high_watermark;
        let Some(Change { ticket, deadline, ref stage }) = self.office().change else { return };
        let outcome = match *stage {
            Stage::Committing(offset) if offset < high_watermark => Ok(()),
            Stage::Committing(_) => Err(not_yet("The change is not committed yet, but may still be.")),
            Stage::Vetting { .. } => Err(not_yet("The new voter did not answer in time.")),
            Stage::Polling { .. } => return,
        };
        if outcome.is_ok() || self.is_due(deadline) {
            self.office().change = None;
            self.conclude(ticket, outcome);
        }
    }

    fn check_request(&self, epoch: LeaderEpoch, key: ReplicaKey) -> Result<(), Refusal> {
        self.check_leading(epoch)
            .map_err(|code| Refusal::new(code, "This node does not lead the quorum."))?;
        if key.id.0 < 0 || key.directory.is_none() {
            return Err(invalid("A voter needs a node id and a directory id."));
        }
        Ok(())
    }

    fn check_endpoints(&self, voter: &Voter) -> Result<Endpoint, Refusal> {
        let listener = &self.settings.listener;
        let missing = || invalid(format!("The voter needs an endpoint for the listener {listener}."));
        Endpoint::named(&voter.endpoints, listener).cloned().ok_or_else(missing)
    }

    /// The voters, if they may be changed now.
    fn changeable_voters(&mut self) -> Result<&VoterSet, Refusal> {
        let busy = || not_yet("Another change of the voters is under way.");
        if self.office().change.is_some() {
            return Err(busy());
        }
        let committed = self
            .high_watermark_as_leader()
            .ok_or_else(|| not_yet("The leader has only just been elected."))?;
        match self.membership.voters() {
            Some(voters) if self.membership.kraft_version() > 0 => {
                if self.membership.changed_at() < Some(committed) { Ok(voters) } else { Err(busy()) }
            }
            _ => Err(Refusal::new(
                ErrorCode::UNSUPPORTED_VERSION,
                "The quorum is static (kraft.version 0), so controller.quorum.voters alone names its voters.",
            )),
        }
    }

    fn append_voters(&mut self, voters: &VoterSet) -> Offset {
        let offset = self.log.end().offset;
        self.append(vec![ControlRecord::batch(
            &[ControlRecord::Voters(voters.to_record())],
            self.now.wall_ms,
        )]);
        offset
    }

    fn begin_change(&mut self, ticket: Ticket, timeout: Duration, stage: Stage) {
        self.office().change = Some(Change { ticket, deadline: self.now.instant + timeout, stage });
    }

    fn conclude(&mut self, ticket: Ticket, outcome: Result<(), Refusal>) {
        match outcome {
            Ok(()) => self.reply(ticket, ErrorCode::NONE, Body::Empty),
            Err(refusal) => self.reply(ticket, refusal.code, Body::Reason(refusal.message)),
        }
    }
}
