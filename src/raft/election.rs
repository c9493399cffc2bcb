//! Elections, from both sides.
//!
//! A voter first asks for pre-votes, which change nobody's state (KIP-996). Only with a majority of those does
//! it open a new epoch, so a voter that is cut off cannot unseat a leader that the others still hear from.

use std::collections::BTreeMap;
use std::time::Duration;

use klamm_clock::Instant;
use klamm_hooks::{mutant, probe};
use klamm_protocol::{ErrorCode, LeaderEpoch, NodeId};
use rand::RngExt;

use crate::role::Role;
use crate::{Ballot, Body, Failure, Notice, Peer, Raft, ReplicaKey, Request, Response, Ticket, VoterSet};

/// What `quorum-state` remembers across restarts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ElectionState {
    pub epoch: LeaderEpoch,
    pub leader: Option<NodeId>,
    pub vote: Option<ReplicaKey>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Answer {
    Yes,
    No,
    /// It refuses connections, and is asked again.
    Down,
}

/// One round of asking.
#[derive(Debug)]
pub(crate) struct Tally {
    answers: BTreeMap<NodeId, Answer>,
    deadline: Instant,
}

impl Tally {
    fn count(&self, answer: Answer) -> usize {
        self.answers.values().filter(|&&given| given == answer).count()
    }

    fn supporters(&self) -> Vec<NodeId> {
        self.answers.iter().filter(|(_, answer)| **answer == Answer::Yes).map(|(&id, _)| id).collect()
    }
}

impl Raft {
    /// A voter whose removal is not known to be committed still stands, though its own vote does not count. It
    /// may hold the only copy of that record, and then nobody else could win.
    pub(crate) fn may_stand(&self) -> bool {
        let is_leaving = self.membership.changed_at() >= Some(self.high_watermark)
            && self.membership.previous().is_some_and(|voters| voters.find(self.key()).is_some());
        let has_epochs_left = self.epoch().0 < i32::MAX - 1;
        (self.is_voter() || (is_leaving && self.settings.is_controller)) && has_epochs_left && !self.retiring
    }

    /// How long a voter without a leader waits before it stands.
    pub(crate) fn election_delay(&mut self) -> Duration {
        if self.membership.is_only_voter(self.key()) {
            Duration::ZERO
        } else if self.haste.is_on() {
            self.turn_to_stand()
        } else {
            self.election_timeout()
        }
    }

    pub(crate) fn election_timeout(&mut self) -> Duration {
        self.between_once_and_twice(self.settings.election_timeout)
    }

    pub(crate) fn between_once_and_twice(&mut self, span: Duration) -> Duration {
        span + self.random.random_range(Duration::ZERO..=span)
    }

    pub(crate) fn ask_for_pre_votes(&mut self) {
        self.haste.count_round();
        let tally = self.new_tally();
        self.enter(Role::Prospective(tally));
    }

    fn ask_for_votes(&mut self) {
        self.open_epoch(LeaderEpoch(self.epoch().0 + 1));
        self.state.vote = Some(self.key());
        let tally = self.new_tally();
        self.enter(Role::Candidate(tally));
    }

    fn new_tally(&mut self) -> Tally {
        let own = self.is_voter().then_some((self.id(), Answer::Yes));
        Tally { answers: own.into_iter().collect(), deadline: self.now.instant + self.election_timeout() }
    }

    pub(crate) fn step_election(&mut self) {
        let (Role::Prospective(tally) | Role::Candidate(tally)) = &self.role else { return };
        let pre_vote = matches!(self.role, Role::Prospective(_));
        let majority = self.membership.voters().map_or(usize::MAX, VoterSet::majority);
        let has_won = tally.count(Answer::Yes) >= majority;
        let has_lost = self.voters().count() - tally.count(Answer::No) < majority;
        let (supporters, deadline) = (tally.supporters(), tally.deadline);
        let mut unanswered = self.other_voters();
        unanswered
            .retain(|voter| tally.answers.get(&voter.key.id).is_none_or(|&answer| answer == Answer::Down));

        let is_over = self.is_due(deadline);
        match (pre_vote, has_won) {
            _ if !self.may_stand() => self.stand_down(),
            (true, _) if has_won || mutant!("no-pre-vote") => self.ask_for_votes(),
            (false, true) => self.take_office(&supporters),
            (true, false) if has_lost || is_over => self.stand_down(),
            (false, false) if is_over => self.ask_for_pre_votes(),
            _ => {
                for voter in unanswered {
                    let (epoch, candidate, log_end) = (self.epoch(), self.key(), self.log.end());
                    let ballot = Ballot { epoch, candidate, voter: Some(voter.key), log_end, pre_vote };
                    self.send_to_voter(&voter, Request::Vote(ballot));
                }
                if pre_vote && self.membership.kraft_version() > 0 {
                    self.ask_bootstrap_servers();
                }
            }
        }
    }

    fn stand_down(&mut self) {
        if self.leader().is_some() { self.follow() } else { self.wait_unattached() }
    }

    pub(crate) fn count_vote(&mut self, peer: Peer, outcome: Result<Response, Failure>) {
        let Peer::Node(voter) = peer else { return };
        let answer = match outcome {
            Ok(response) if !self.learn_from(&response) => return,
            Ok(response) if response.error == ErrorCode::INVALID_VOTER_KEY => {
                self.notice(Notice::WrongVoter(ReplicaKey { id: voter, directory: None }));
                Answer::No
            }
            Ok(response) if response.error.is_error() || response.epoch != self.epoch() => return,
            // This node knows that it has not won the epoch.
            Ok(response) if response.leader == Some(self.id()) => {
                self.notice(Notice::DuplicateId(self.id()));
                Answer::No
            }
            Ok(response) if response.body == Body::VoteGranted => Answer::Yes,
            Ok(response) if response.leader == Some(voter) && self.leader() == Some(voter) => {
                probe!("raft.suspected_leader_answered");
                return self.follow();
            }
            Ok(_) => Answer::No,
            Err(Failure::Unsupported) if matches!(self.role, Role::Prospective(_)) => {
                return self.ask_for_votes();
            }
            Err(Failure::Refused | Failure::Absent) => Answer::Down,
            Err(_) => return,
        };
        let voters = self.voters().count();
        let retry_at = self.haste.is_on().then(|| self.now.instant + self.pause_between_rounds());
        let (Role::Prospective(tally) | Role::Candidate(tally)) = &mut self.role else { return };
        tally.answers.insert(voter, answer);
        // A split vote among those who are up would otherwise sit out the whole election timeout.
        let (against, down) = (tally.count(Answer::No), tally.count(Answer::Down));
        if let Some(retry_at) = retry_at.filter(|_| against > 0 && 2 * (against + down) >= voters) {
            probe!("raft.round_stalled");
            tally.deadline = tally.deadline.min(retry_at);
        }
    }

    pub(crate) fn handle_ballot(&mut self, ticket: Ticket, ballot: Ballot) {
        let Ballot { epoch, log_end, .. } = ballot;
        // Nobody has written in an epoch whose election is still open.
        let is_possible = if ballot.pre_vote { log_end.epoch <= epoch } else { log_end.epoch < epoch };
        if log_end.offset.0 < 0 || log_end.epoch.0 < 0 || !is_possible {
            return self.reply(ticket, ErrorCode::INVALID_REQUEST, Body::Empty);
        }
        if let Err(error) = self.check_sender(epoch, ballot.candidate.id) {
            return self.reply(ticket, error, Body::Empty);
        }
        self.learn(epoch, None, Vec::new());
        if !self.is_addressee(ballot.voter) {
            return self.reply(ticket, ErrorCode::INVALID_VOTER_KEY, Body::Empty);
        }
        if !self.hold_to_try_leader(ticket, ballot) {
            self.decide_ballot(ticket, ballot);
        }
    }

    /// Observers vote too: they may have been made voters by a record that has not reached them.
    pub(crate) fn decide_ballot(&mut self, ticket: Ticket, ballot: Ballot) {
        if ballot.epoch != self.epoch() {
            return self.reply(ticket, ErrorCode::FENCED_LEADER_EPOCH, Body::Empty);
        }
        let is_up_to_date = match mutant!("vote-by-log-length") {
            false => !ballot.log_end.is_behind(self.log.end()),
            true => ballot.log_end.offset >= self.log.end().offset,
        };
        let granted = match self.state {
            // Only first-hand contact is a reason to refuse, or two followers could keep pointing each other
            // at a dead leader (KIP-996).
            _ if ballot.pre_vote => is_up_to_date && !self.is_in_touch(),
            ElectionState { leader: Some(_), .. } => false,
            ElectionState { vote: Some(vote), .. } => vote.admits(ballot.candidate) && vote.id != self.id(),
            ElectionState { vote: None, .. } => is_up_to_date,
        };
        if granted && !ballot.pre_vote && self.state.vote.is_none() {
            self.state.vote = Some(ballot.candidate);
            let stand_at = self.now.instant + self.election_timeout();
            self.enter(Role::Unattached { stand_at });
        } else if !is_up_to_date {
            self.stand_soon();
        }
        self.reply(ticket, ErrorCode::NONE, if granted { Body::VoteGranted } else { Body::Empty });
    }
}
