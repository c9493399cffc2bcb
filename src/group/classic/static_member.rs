//! A static member that restarts takes over from its former self, if it can without a rebalance
//! (KIP-345).

use klamm_hooks::probe;
use klamm_protocol::ErrorCode;

use super::{ClassicGroup, Joiner, MemberId, Phase, Timer};
use crate::{Settings, Turn};

/// From this version a returning leader can be told to lead without assigning (KIP-814).
const CAN_SKIP_ASSIGNMENT: i16 = 9;

impl ClassicGroup {
    pub(super) fn replace_static_member(
        &mut self,
        old: &MemberId,
        new: MemberId,
        joiner: Joiner,
        settings: &Settings,
        turn: &mut Turn,
    ) {
        self.refuse_parked(old, old, ErrorCode::FENCED_INSTANCE_ID, turn);
        let old_terms = self.roster.set_terms(old, joiner.terms);
        self.hand_over(old, &new, turn);

        // While syncing, the leader may be assigning partitions to the old id.
        if self.phase != Phase::Stable || self.roster.elect_protocol() != self.protocol {
            return self.park_join(&new, joiner.ticket, settings, turn);
        }
        // Unless the new id is stored, the next coordinator would fence it and welcome the old one.
        if let Err(too_large) = self.store(turn) {
            probe!("group.static_replacement_undone");
            self.roster.set_terms(&new, old_terms);
            self.hand_over(&new, old, turn);
            return turn.refuse_join(joiner.ticket, "", too_large.into());
        }
        let mut response = self.join_response(&new);
        if self.roster.is_leader(&new) {
            if joiner.version >= CAN_SKIP_ASSIGNMENT {
                response.skip_assignment = true;
            } else {
                // An older client would make an assignment that nobody gets. Let it think it follows.
                response.leader = old.to_string();
                response.members.clear();
            }
        }
        turn.answer_join(joiner.ticket, response);
    }

    fn hand_over(&mut self, from: &MemberId, to: &MemberId, turn: &Turn) {
        self.roster.rename(from, to.clone());
        if self.unsynced.remove(from) {
            self.unsynced.insert(to.clone());
        }
        self.timers.cancel(&Timer::Session(from.clone()));
        self.renew_session(to, turn.now);
    }
}
