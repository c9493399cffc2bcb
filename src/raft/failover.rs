//! Replacing a leader that is plainly gone, without waiting for a timeout.
//!
//! Everything here only moves the moment at which a voter asks for pre-votes or answers one. Who may win is
//! decided elsewhere, so a false alarm costs at worst an election.

use std::time::Duration;

use klamm_clock::Instant;
use klamm_hooks::probe;
use klamm_protocol::NodeId;

use crate::follower::Contact;
use crate::role::Role;
use crate::{Ballot, Failure, Peer, Raft, Ticket};

/// Voters stand this far apart, which is enough for one election on a local network.
pub(crate) const TURN: Duration = Duration::from_millis(40);
/// How long a pre-vote waits while the leader is tried. After that, the leader's silence counts as life.
const HOLD: Duration = Duration::from_millis(100);
/// Further pre-votes are answered at once.
const MAX_HELD: usize = 16;

/// On while there is reason to think that nobody leads: after a start, and after a leader was seen to be gone.
/// It counts the rounds in which this node has stood since, so that it slows down if they keep failing.
#[derive(Debug)]
pub(crate) struct Haste(Option<u32>);

impl Haste {
    pub(crate) fn at_start(fast_failover: bool) -> Self {
        Self(fast_failover.then_some(0))
    }

    pub(crate) fn is_on(&self) -> bool {
        self.0.is_some()
    }

    pub(crate) fn count_round(&mut self) {
        self.0 = self.0.map(|rounds| rounds.saturating_add(1));
    }

    pub(crate) fn end(&mut self) {
        self.0 = None;
    }
}

/// Pre-votes that wait for a sign of the leader.
#[derive(Debug, Default)]
pub(crate) struct Held {
    ballots: Vec<(Ticket, Ballot)>,
    since: Instant,
}

impl Held {
    pub(crate) fn deadline(&self) -> Option<Instant> {
        (!self.ballots.is_empty()).then(|| self.since + HOLD)
    }
}

impl Raft {
    pub(crate) fn begin_haste(&mut self) {
        if self.settings.fast_failover {
            self.haste.0.get_or_insert(0);
        }
    }

    /// How long until it is this voter's turn, by its rank among those that might succeed the leader.
    pub(crate) fn turn_to_stand(&mut self) -> Duration {
        let is_ahead = |id: NodeId| id < self.id() && Some(id) != self.state.leader;
        let rank = self.voters().filter(|voter| is_ahead(voter.key.id)).count();
        TURN * rank as u32 + self.pause_between_rounds()
    }

    pub(crate) fn pause_between_rounds(&mut self) -> Duration {
        match self.haste.0 {
            None | Some(0) => Duration::ZERO,
            Some(rounds) => {
                let longest = self.settings.election_backoff_max.min(TURN * (1 << rounds.min(16)));
                self.between_once_and_twice(longest / 2)
            }
        }
    }

    /// A request to the leader had no response.
    pub(crate) fn note_leader_failure(&mut self, failure: Failure) {
        if failure == Failure::Refused && self.settings.fast_failover {
            probe!("raft.leader_refused");
            self.begin_haste();
        }
        if self.haste.is_on() && matches!(failure, Failure::Refused | Failure::Absent) {
            let delay = self.turn_to_stand();
            self.lose_leader(delay);
        }
    }

    /// A voter with a shorter log is looking for a leader, and this one would make a better.
    pub(crate) fn stand_soon(&mut self) {
        let soon = self.now.instant + TURN;
        match &mut self.role {
            // After a vote, the candidate that got it has its time.
            _ if !self.haste.is_on() || (self.state.leader.is_none() && self.state.vote.is_some()) => {}
            Role::Unattached { stand_at } => *stand_at = soon.min(*stand_at),
            Role::Follower(follower) => {
                if let Contact::Lost { stand_at } = &mut follower.contact {
                    *stand_at = soon.min(*stand_at);
                }
            }
            _ => {}
        }
    }

    /// A follower that would refuse a pre-vote only for its leader's sake first makes sure of that leader, with
    /// a fetch that does not wait. Says whether the ballot is being held for it.
    pub(crate) fn hold_to_try_leader(&mut self, ticket: Ticket, ballot: Ballot) -> bool {
        let (Role::Follower(follower), Some(leader)) = (&mut self.role, self.state.leader) else {
            return false;
        };
        let depends_on_leader = ballot.pre_vote
            && follower.contact == Contact::Heard
            && !ballot.log_end.is_behind(self.log.end());
        if !self.settings.fast_failover || !depends_on_leader || follower.held.ballots.len() >= MAX_HELD {
            return false;
        }
        probe!("raft.pre_vote_held");
        if follower.held.ballots.is_empty() {
            follower.held.since = self.now.instant;
            self.exchanges.reset(Peer::Node(leader));
        }
        follower.held.ballots.push((ticket, ballot));
        true
    }

    pub(crate) fn release_held(&mut self) {
        if let Role::Follower(follower) = &mut self.role {
            let held = std::mem::take(&mut follower.held);
            self.decide_held(held);
        }
    }

    pub(crate) fn decide_held(&mut self, held: Held) {
        for (ticket, ballot) in held.ballots {
            self.decide_ballot(ticket, ballot);
        }
    }
}
