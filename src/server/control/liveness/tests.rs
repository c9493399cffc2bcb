use std::net::SocketAddr;
use std::time::Duration;

use klamm_clock::Instant;
use klamm_protocol::{BrokerEpoch, NodeId};

use super::rules::{Contact, Incarnation, Lookout};

const FIRST: Incarnation = Incarnation { broker: NodeId(1), epoch: BrokerEpoch(10) };
const SECOND: Incarnation = Incarnation { broker: NodeId(1), epoch: BrokerEpoch(20) };
const MINUTE: Duration = Duration::from_secs(60);

fn accepted() -> Contact {
    Contact::Accepted(SocketAddr::from(([10, 0, 0, 1], 9092)))
}

/// A voter, and the incarnation that its metadata shows.
struct Voter {
    lookout: Lookout,
    who: Incarnation,
    now: Instant,
}

impl Voter {
    fn new() -> Self {
        let mut voter = Self { lookout: Lookout::default(), who: FIRST, now: Instant::ORIGIN };
        voter.sees(FIRST, false);
        voter
    }

    /// One that had been connected for a minute, and has just lost the connection.
    fn cut_off() -> Self {
        let mut voter = Self::new();
        voter.tries(accepted());
        voter.loses_it_after(MINUTE);
        voter
    }

    fn sees(&mut self, who: Incarnation, fenced: bool) {
        self.who = who;
        self.lookout.follow([(who, fenced)].into_iter(), self.now);
    }

    /// Gives the pause that came before the attempt.
    fn tries(&mut self, contact: Contact) -> Duration {
        let pause = self.lookout.next_attempt(self.who, self.now).unwrap().after;
        self.now += pause;
        self.lookout.record(self.who, contact, self.now);
        pause
    }

    fn loses_it_after(&mut self, span: Duration) {
        self.now += span;
        self.lookout.dropped(self.who, self.now);
    }

    fn condemns(&self) -> bool {
        self.lookout.to_fence().eq([self.who])
    }

    fn watches(&self) -> bool {
        self.lookout.to_watch().eq([self.who])
    }
}

#[test]
fn a_killed_broker_is_condemned_at_once_even_through_its_dying_backlog() {
    let mut voter = Voter::cut_off();
    let died = voter.now;
    voter.tries(accepted());
    voter.loses_it_after(Duration::ZERO);
    voter.tries(Contact::Inconclusive);
    assert!(!voter.condemns());
    voter.tries(Contact::Refused);
    assert!(voter.condemns());
    assert!(voter.now - died <= Duration::from_millis(2));

    voter.sees(FIRST, true);
    assert!(!voter.condemns() && !voter.watches(), "nothing is left to do once it is fenced");
}

#[test]
fn silence_condemns_nobody() {
    let mut voter = Voter::cut_off();
    for _ in 0..100 {
        voter.tries(Contact::Inconclusive);
    }
    assert!(!voter.condemns());
}

#[test]
fn an_address_counts_only_for_the_incarnation_that_answered_there() {
    let mut voter = Voter::cut_off();
    assert!(voter.lookout.next_attempt(FIRST, voter.now).unwrap().address.is_some());
    voter.sees(SECOND, false);
    assert_eq!(voter.lookout.next_attempt(SECOND, voter.now).unwrap().address, None);
    voter.tries(Contact::Refused);
    assert!(!voter.condemns());
}

#[test]
fn a_broker_that_binds_after_it_is_unfenced_is_found_soon() {
    let mut voter = Voter::new();
    voter.sees(SECOND, true);
    voter.now += MINUTE;
    voter.sees(SECOND, false);
    let bound = voter.now + Duration::from_millis(40);
    while voter.now < bound {
        voter.tries(Contact::Refused);
    }
    assert!(!voter.condemns() && voter.now - bound <= Duration::from_millis(10));
}

#[test]
fn a_broker_that_hangs_up_at_once_is_not_hammered() {
    let (mut voter, mut attempts) = (Voter::cut_off(), 0);
    let end = voter.now + MINUTE;
    while voter.now < end {
        voter.tries(accepted());
        voter.loses_it_after(Duration::ZERO);
        attempts += 1;
    }
    assert!(attempts < 100, "{attempts}");

    voter.tries(accepted());
    voter.loses_it_after(MINUTE);
    assert_eq!(voter.tries(accepted()), Duration::ZERO, "an idle timeout is no trouble");
}

#[test]
fn a_heartbeat_turns_the_shortcut_off_for_a_condemned_incarnation_only() {
    let mut voter = Voter::cut_off();
    assert!(!voter.lookout.heard_from(FIRST));
    voter.tries(Contact::Refused);
    assert!(!voter.lookout.heard_from(SECOND));
    assert!(voter.lookout.heard_from(FIRST));
    voter.lookout.record(FIRST, accepted(), voter.now);
    voter.lookout.record(FIRST, Contact::Refused, voter.now);
    assert!(!voter.condemns() && !voter.watches());

    voter.sees(SECOND, false);
    assert!(voter.watches());
}

#[test]
fn a_voter_that_gets_no_heartbeats_still_learns_that_it_was_wrong() {
    let mut voter = Voter::cut_off();
    voter.tries(Contact::Refused);
    voter.tries(accepted());
    assert!(!voter.condemns(), "the address answers again");

    voter.tries(Contact::Refused);
    voter.sees(FIRST, true);
    voter.sees(FIRST, false);
    assert!(!voter.condemns() && !voter.watches(), "another controller has heard from it");
}

#[test]
fn a_broker_that_has_moved_its_listener_is_condemned_only_by_the_new_one() {
    let mut voter = Voter::cut_off();
    voter.tries(Contact::Refused);
    voter.lookout.moved(FIRST, voter.now);
    voter.tries(Contact::Refused);
    assert!(!voter.condemns());
    voter.tries(accepted());
    voter.tries(Contact::Refused);
    assert!(voter.condemns());
}
