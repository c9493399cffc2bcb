//! The leader's term of office: opening an epoch, deciding what is committed, and leaving.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use klamm_clock::Instant;
use klamm_hooks::{mutant, probe};
use klamm_protocol::batch::{RecordBatch, ValidBatch};
use klamm_protocol::records::control::{LeaderChangeMessage, LeaderChangeVoter};
use klamm_protocol::{ErrorCode, LeaderEpoch, NodeId, Offset};

use crate::failover::TURN;
use crate::reconfigure::Change;
use crate::role::Role;
use crate::serve::{Parked, Progress};
use crate::{
    Body, ControlRecord, Effect, Failure, Notice, Peer, Raft, ReplicaKey, Request, Response, Voter, VoterSet,
};

#[derive(Debug)]
pub(crate) struct Leader {
    epoch_start: Offset,
    since: Instant,
    /// When each voter last acknowledged this leader's announcement.
    announced: BTreeMap<NodeId, Instant>,
    /// Voters by their key in the voter set, and observers by their own.
    pub(crate) replicas: BTreeMap<ReplicaKey, Progress>,
    pub(crate) parked: Parked,
    pub(crate) change: Option<Change>,
    /// What the voters of a static quorum have said of themselves.
    pub(crate) reported: BTreeMap<NodeId, Voter>,
}

#[derive(Debug)]
pub(crate) struct Resigned {
    /// The other voters, longest log first.
    successors: Vec<ReplicaKey>,
    unaware: BTreeSet<NodeId>,
    deadline: Instant,
}

impl Raft {
    pub(crate) fn take_office(&mut self, supporters: &[NodeId]) {
        self.state.leader = Some(self.id());
        // That this node has won rules out any further vote in the epoch.
        self.state.vote = None;
        self.leader_endpoints = self.settings.local.endpoints.clone();
        self.haste.end();
        self.enter(Role::Leader(Leader {
            epoch_start: self.log.end().offset,
            since: self.now.instant,
            announced: BTreeMap::new(),
            replicas: BTreeMap::new(),
            parked: Parked::default(),
            change: None,
            reported: BTreeMap::new(),
        }));
        let entry = |voter_id| LeaderChangeVoter { voter_id, ..Default::default() };
        let mut opening = vec![ControlRecord::LeaderChange(LeaderChangeMessage {
            leader_id: self.id(),
            voters: self.voters().map(|voter| entry(voter.key.id)).collect(),
            granting_voters: supporters.iter().copied().map(entry).collect(),
            ..Default::default()
        })];
        opening.extend(self.restate_voters());
        self.append(vec![ControlRecord::batch(&opening, self.now.wall_ms)]);
    }

    /// Appends as the leader. Each batch is synced before the next is written, which lets recovery tell a
    /// leader's torn tail from damage.
    pub fn append(&mut self, batches: Vec<ValidBatch>) {
        assert!(matches!(self.role, Role::Leader(_)), "only a leader appends");
        for mut batch in batches {
            if self.synced < self.log.end().offset {
                self.outbox.push_back(Effect::Sync);
            }
            batch.assign(self.log.end().offset, self.epoch());
            let bytes = batch.to_bytes();
            let batch = RecordBatch::parse(bytes.clone()).expect("a batch that was built here parses");
            self.admit(&batch).expect("a leader's batch continues its log");
            self.outbox.push_back(Effect::Write(bytes));
        }
    }

    /// The high watermark of a leader that has committed in its own epoch, and so knows all that is committed.
    pub fn high_watermark_as_leader(&self) -> Option<Offset> {
        let Role::Leader(leader) = &self.role else { return None };
        Some(self.high_watermark).filter(|&end| end > leader.epoch_start)
    }

    pub(crate) fn office(&mut self) -> &mut Leader {
        let Role::Leader(leader) = &mut self.role else { unreachable!("only a leader gets here") };
        leader
    }

    /// How long a leader stays without fetches from a majority.
    pub(crate) fn patience(&self) -> Duration {
        self.settings.fetch_timeout * 3 / 2
    }

    pub(crate) fn step_leader(&mut self) {
        self.advance_high_watermark();
        self.step_change();
        self.answer_parked();

        let is_removed = !self.is_voter() && self.membership.changed_at() < Some(self.high_watermark);
        // A leader that is cut off has to find out by itself (KAFKA-15489).
        let since = self.office().since;
        let heard =
            self.reached_by_majority(Instant::NEVER, |replica| replica.map_or(since, |it| it.heard_at));
        if is_removed || self.is_due(heard + self.patience()) && !mutant!("isolated-leader-stays") {
            probe!("raft.leader_resigned");
            return self.resign();
        }
        self.announce();
    }

    /// An entry of an earlier epoch can sit on a majority and still be overwritten by a later leader, so
    /// nothing is committed until an entry of this leader's own epoch is (KAFKA-12619).
    fn advance_high_watermark(&mut self) {
        let held = self.reached_by_majority(Some(self.synced), |replica| replica?.end);
        let first_own = self.office().epoch_start - i64::from(mutant!("commit-before-own-epoch"));
        if let Some(end) = held.filter(|&end| end > first_own) {
            self.commit(end);
            self.quorum_high_watermark = Some(self.high_watermark);
        }
    }

    /// The highest value that a majority of the voters has reached.
    fn reached_by_majority<T: Ord + Copy>(&self, own: T, of: impl Fn(Option<&Progress>) -> T) -> T {
        let Role::Leader(leader) = &self.role else { unreachable!("only a leader counts") };
        let value =
            |key: ReplicaKey| if key.admits(self.key()) { own } else { of(leader.replicas.get(&key)) };
        let mut values: Vec<_> = self.voters().map(|voter| value(voter.key)).collect();
        values.sort_unstable();
        values[values.len() - self.membership.voters().map_or(0, VoterSet::majority)]
    }

    /// Voters that do not fetch are told again and again, since they may have missed it or have restarted.
    /// So are those whose answer a removal waits for.
    fn announce(&mut self) {
        for voter in self.other_voters() {
            let Leader { announced, replicas, change, .. } = self.office();
            let is_polled = change.as_ref().is_some_and(|change| change.polls(voter.key.id));
            let fetched = replicas.get(&voter.key).map(|replica| replica.heard_at);
            let last = announced.get(&voter.key.id).copied().max(fetched);
            if is_polled || last.is_none_or(|last| self.is_due(last + self.settings.fetch_timeout / 2)) {
                let (epoch, leader, endpoints) =
                    (self.epoch(), self.id(), self.endpoints_of_leader().to_vec());
                self.send_to_voter(
                    &voter,
                    Request::BeginEpoch { epoch, leader, endpoints, voter: Some(voter.key) },
                );
            }
        }
    }

    pub(crate) fn note_announced(&mut self, peer: Peer, outcome: Result<Response, Failure>) {
        let (Peer::Node(id), Ok(response)) = (peer, outcome) else { return };
        if self.learn_from(&response) {
            let now = self.now.instant;
            self.office().announced.insert(id, now);
            if response.error == ErrorCode::INVALID_VOTER_KEY {
                self.notice(Notice::WrongVoter(ReplicaKey { id, directory: None }));
            } else if let (ErrorCode::NONE, Some(change)) = (response.error, &mut self.office().change) {
                change.note_answer(id);
            }
        }
    }

    /// Tells those who wait on a leader that it is one no longer.
    pub(crate) fn dismiss(&mut self, leader: Leader) {
        for ticket in leader.parked.into_tickets().chain(leader.change.map(|change| change.ticket)) {
            self.reply(ticket, ErrorCode::NOT_LEADER_OR_FOLLOWER, Body::Empty);
        }
    }

    pub(crate) fn resign(&mut self) {
        let mut successors: Vec<_> = self.other_voters().iter().map(|voter| voter.key).collect();
        if let Role::Leader(leader) = &self.role {
            successors.sort_by_key(|key| Reverse(leader.replicas.get(key).and_then(|replica| replica.end)));
        }
        // The successors have their turns first.
        let wait = match successors.len() {
            0 => Duration::ZERO,
            count if self.haste.is_on() => TURN * count as u32,
            _ => self.election_timeout(),
        };
        let unaware = successors.iter().map(|key| key.id).collect();
        self.enter(Role::Resigned(Resigned { successors, unaware, deadline: self.now.instant + wait }));
    }

    pub(crate) fn step_resigned(&mut self) {
        let Role::Resigned(Resigned { successors, unaware, deadline }) = &self.role else { return };
        let (successors, unaware, deadline) = (successors.clone(), unaware.clone(), *deadline);
        // One that has been removed takes no turn, and its broker needs the metadata from the next leader.
        let has_left = !self.is_voter() && unaware.is_empty();
        if !self.retiring && self.epoch().0 < i32::MAX - 1 && (has_left || self.is_due(deadline)) {
            // The only voter stands at once, which opens the next epoch anyway.
            if self.may_stand() && successors.is_empty() {
                return self.ask_for_pre_votes();
            }
            // It must not go on as one who knows this epoch's leader. No healthy leader has a lower epoch.
            self.open_epoch(LeaderEpoch(self.epoch().0 + 1));
            return self.wait_unattached();
        }
        for voter in self.other_voters().iter().filter(|voter| unaware.contains(&voter.key.id)) {
            let (epoch, leader, endpoints) = (self.epoch(), self.id(), self.endpoints_of_leader().to_vec());
            self.send_to_voter(
                voter,
                Request::EndEpoch { epoch, leader, endpoints, successors: successors.clone() },
            );
        }
    }

    pub(crate) fn note_resignation_heard(&mut self, peer: Peer, outcome: Result<Response, Failure>) {
        let is_settled = match outcome {
            Ok(response) => self.learn_from(&response),
            Err(_) => self.retiring,
        };
        if let (true, Peer::Node(id), Role::Resigned(resigned)) = (is_settled, peer, &mut self.role) {
            resigned.unaware.remove(&id);
        }
    }

    /// The node is stopping. A leader resigns, and the node stands in no more elections.
    pub fn retire(&mut self) {
        self.retiring = true;
        if matches!(self.role, Role::Leader(_)) {
            self.resign();
        }
    }

    /// Whether there is nobody left to tell of a resignation.
    pub fn has_retired(&self) -> bool {
        self.retiring && !matches!(&self.role, Role::Resigned(resigned) if !resigned.unaware.is_empty())
    }
}
