//! What a coordinator says, against a replay of its log: G3 and G4.

use std::fmt::Debug;

use klamm_protocol::Offset;
use klamm_protocol::messages::{DescribedAssignment, DescribedConsumerGroup};

use super::{Partitions, Progress, State, partitions};
use crate::ghost::{Ghost, Promise, Verdict, require};

impl Ghost {
    /// The reply must fit a state of the group since the request was sent. A deposed coordinator may lag.
    fn check_shown(
        &self,
        invariant: &str,
        group: &str,
        promise: Option<&Promise>,
        reply: &dyn Debug,
        fits: impl Fn(&State) -> bool,
    ) -> Verdict {
        let Some(promise) = promise.filter(|promise| self.binds(promise) && self.can_replay(group)) else {
            return Ok(());
        };
        let states = &self.subscriptions.groups[group].states;
        let past =
            if promise.is_current { states.partition_point(|(end, _)| *end <= promise.end) } else { 0 };
        let is_shown = (past == 0 && fits(&State::default()))
            || states[past.saturating_sub(1)..].iter().any(|(_, state)| fits(state));
        let node = promise.node;
        require!(
            invariant,
            is_shown,
            "node {node} says {reply:?} of {group}, whose log has {:?}",
            states.last()
        );
        Ok(())
    }

    /// A member of the consumer protocol is told its epoch, and perhaps its partitions.
    pub fn consumer_told(
        &self,
        group: &str,
        promise: Option<&Promise>,
        member_id: &str,
        epoch: i32,
        assigned: Option<&Partitions>,
    ) -> Verdict {
        self.check_shown("G4", group, promise, &(member_id, epoch, assigned), |state| {
            let holding = state.holdings.get(member_id);
            holding.is_some_and(|it| it.epoch == epoch && assigned.is_none_or(|all| *all == it.assigned))
        })
    }

    /// `None` says that there is no such group, or that it is a classic one.
    pub fn group_described(
        &self,
        group: &str,
        promise: Option<&Promise>,
        shown: Option<&DescribedConsumerGroup>,
    ) -> Verdict {
        // Topics that have been deleted are left out.
        let kept = self.kept_partitions();
        let agree = |shown: &DescribedAssignment, stored: Partitions| {
            let shown = partitions(shown.topic_partitions.iter().map(|it| (it.topic_id, &it.partitions)));
            shown.is_subset(&stored) && stored.difference(&shown).all(|it| !kept.contains_key(it))
        };
        self.check_shown("G4", group, promise, &shown, |state| {
            let Some(shown) = shown else { return state.epoch.is_none() };
            (state.epoch, state.target_epoch) == (Some(shown.group_epoch), Some(shown.assignment_epoch))
                && state.members.keys().eq(shown.members.iter().map(|it| &it.member_id))
                && shown.members.iter().all(|it| {
                    let (member, holding) = (&state.members[&it.member_id], &state.holdings[&it.member_id]);
                    (&it.instance_id, &it.subscribed_topic_names, it.member_epoch)
                        == (&member.instance_id, &member.subscribed_topic_names, holding.epoch)
                        && (it.member_type == -1
                            || (it.member_type == 0) == member.classic_member_metadata.0.is_some())
                        && agree(&it.assignment, holding.held.keys().copied().collect())
                        && agree(
                            &it.target_assignment,
                            state.targets.get(&it.member_id).cloned().unwrap_or_default(),
                        )
                })
        })
    }

    /// The offsets of a topic's partitions, as one reply gives them.
    pub fn offsets_shown(
        &self,
        group: &str,
        promise: Option<&Promise>,
        topic: &str,
        shown: &[(i32, Option<Offset>)],
    ) -> Verdict {
        self.check_shown("G3", group, promise, &shown, |state| {
            shown.iter().all(|&(index, offset)| {
                state.offsets.get(&(topic.to_owned(), index)).map(|it| it.offset) == offset
            })
        })
    }

    /// G2 and G3: a commit is in the log if it is acknowledged, and never if it is refused.
    pub fn commit_decided(
        &mut self,
        group: &str,
        promise: Option<&Promise>,
        offset: Offset,
        is_accepted: bool,
    ) -> Verdict {
        let binds = promise.is_some_and(|promise| self.binds(promise)) && self.can_replay(group);
        let (_, progress) = &mut self.subscriptions.group(group).commits[offset.0 as usize];
        let is_logged = *progress == Progress::Logged;
        if is_accepted {
            require!(
                "G3",
                is_logged || !binds,
                "commit {offset} of {group} is acknowledged, but not in the log"
            );
        } else {
            require!("G2", !is_logged, "commit {offset} of {group} is refused, but in the log");
            *progress = Progress::Refused;
        }
        Ok(())
    }
}
